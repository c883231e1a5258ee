//! Alibaba's openb cluster, and job lists that ask for all of its GPUs.

use std::path::PathBuf;

use swarmfit_solver::formats::{read_history, read_nodes};
use swarmfit_solver::model::{Job, Node, Problem, WHOLE_GPU_MILLI};

/// The six pod lists.
pub const TRACES: [&str; 6] = ["default", "cpu250", "gpushare60", "gpushare100", "gpuspec33", "multigpu50"];

/// The 1,213 nodes, and where the pod lists lie.
pub struct Openb {
    folder: PathBuf,
    nodes: Vec<Node>,
}

impl Openb {
    /// Reads the cluster from `SWARMFIT_DATA`. If that is unset, says so and gives `None`.
    pub fn open() -> Option<Self> {
        let folder = crate::public_data()?.join("openb");
        let nodes = read_nodes(folder.join("openb_node_list_gpu_node.csv")).expect("the node list").value;
        Some(Self { folder, nodes })
    }

    /// The trace shuffled, then drawn from at random, until one more job would ask for more GPUs than there are.
    pub fn arrivals(&self, trace: &str, seed: u32) -> Vec<Job> {
        let pods = read_history(self.folder.join(format!("openb_pod_list_{trace}.csv"))).expect("the pod list").value;
        let (mut random, mut shuffled) = (PythonRandom::new(seed), pods.clone());
        (1..shuffled.len()).rev().for_each(|at| shuffled.swap(at, random.below(at + 1)));
        let drawn = std::iter::repeat_with(|| pods[random.below(pods.len())].clone());
        let mut room_milli = self.nodes.iter().map(|node| node.devices.len() as u32 * WHOLE_GPU_MILLI).sum::<u32>();
        let within_capacity = |(index, mut job): (usize, Job)| {
            room_milli = room_milli.checked_sub(job.gpus.count * job.gpus.share_milli)?;
            job.name = format!("job-{index:06}");
            Some(job)
        };
        shuffled.into_iter().chain(drawn).enumerate().map_while(within_capacity).collect()
    }

    /// The idle cluster with those arrivals.
    pub fn problem(&self, trace: &str, seed: u32) -> Problem {
        Problem::new(self.nodes.clone(), self.arrivals(trace, seed)).expect("a valid problem")
    }
}

/// Draws as Python's `random.Random(seed)` does, so that a script can make the same lists.
struct PythonRandom(rand_mt::Mt);

impl PythonRandom {
    fn new(seed: u32) -> Self {
        Self(rand_mt::Mt::new_with_key([seed]))
    }

    fn below(&mut self, bound: usize) -> usize {
        let unused_bits = (bound as u32).leading_zeros();
        std::iter::repeat_with(|| (self.0.next_u32() >> unused_bits) as usize)
            .find(|&drawn| drawn < bound)
            .expect("endless")
    }
}
