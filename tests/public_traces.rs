//! Alibaba's openb lists, as they are published, and the headline figures on them and on philly.

use swarmfit_benches::openb::Openb;
use swarmfit_solver::{Options, Policy, Solver};

use crate::support::{Folder, public_data};

const POD_LISTS: [&str; 6] = ["default", "cpu250", "gpushare60", "gpushare100", "gpuspec33", "multigpu50"];

#[test]
fn every_openb_list_is_read_with_no_warning_and_placed_within_the_rules() {
    let Some(data) = public_data("the openb lists") else { return };
    let folder = Folder::new();
    let copy = |list: String, name: &str| {
        let path = data.join("openb").join(list);
        folder.write(name, std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())));
    };
    for (pods, nodes) in POD_LISTS.into_iter().zip(["gpu_node", "all_node"].into_iter().cycle()) {
        copy(format!("openb_node_list_{nodes}.csv"), "nodes.csv");
        copy(format!("openb_pod_list_{pods}.csv"), "jobs.csv");
        assert_eq!(folder.succeed("solve --nodes nodes.csv --jobs jobs.csv --out out.csv --steps 0").stderr, "");
        folder.succeed("check --nodes nodes.csv --jobs jobs.csv --placements out.csv");
    }
}

#[test]
fn the_headline_allocations_hold_with_and_without_a_term_that_changes_nothing() {
    let Some(_) = public_data("the openb lists") else { return };
    let plain = Openb::open().unwrap().problem("default", 1);
    let mut jobs = plain.jobs().to_vec();
    jobs.iter_mut().for_each(|job| job.terms_mut().priority = 1);
    let with_priority = swarmfit_solver::model::Problem::new(plain.nodes().to_vec(), jobs).unwrap();
    for (policy, window, steps, least_percent) in
        [(Policy::Fgd, Some(1), 0, 95.01), (Policy::Swarm, Some(1), 0, 96.04), (Policy::Swarm, None, 10, 96.5)]
    {
        let mut options = Options::default();
        (options.policy, options.window, options.particles, options.steps) = (policy, window, Some(24), Some(steps));
        let [plain, with_priority] =
            [&plain, &with_priority].map(|problem| Solver::new(options.clone()).solve(problem).unwrap());
        assert!(plain.summary.gpu_allocated_percent >= least_percent, "{policy} {window:?}: {:?}", plain.summary);
        assert!(plain.outcomes == with_priority.outcomes, "{policy} {window:?}");
    }
}

#[test]
fn the_headline_completion_times_on_philly_hold() {
    let Some(data) = public_data("the philly trace") else { return };
    let folder = Folder::new();
    let nodes = String::from_iter((0..80).map(|node| format!("n{node},96,786432,8\n")));
    folder.write("nodes.csv", format!("name,cpu,memory_mib,gpus\n{nodes}"));
    folder.write("jobs.csv", std::fs::read(data.join("philly/philly.csv")).unwrap());
    for (policy, expected_s) in [("fifo", 123_510.0), ("fifo-skip", 24_853.0), ("smallest-first", 19_038.0)] {
        let printed = folder.succeed(&format!("simulate --nodes nodes.csv --jobs jobs.csv --json --policy {policy}"));
        let figures: serde_json::Value = serde_json::from_str(&printed.stdout).unwrap();
        assert_eq!(figures["runs"][0]["mean_completion_s"].as_f64().map(f64::round), Some(expected_s), "{figures}");
    }
}

/// Here a holder that cannot evict and a gang that a reservation bars each lead the walk to the other.
#[test]
fn a_replay_of_philly_with_evictions_between_equals_ends() {
    let Some(data) = public_data("the philly trace") else { return };
    let folder = Folder::new();
    let nodes = String::from_iter((0..80).map(|node| format!("n{node},96,786432,8\n")));
    folder.write("nodes.csv", format!("name,cpu,memory_mib,gpus\n{nodes}"));
    let trace = std::fs::read_to_string(data.join("philly/philly.csv")).unwrap();
    folder.write("jobs.csv", String::from_iter(trace.split_inclusive('\n').take(8000)));
    let printed =
        folder.succeed("simulate --nodes nodes.csv --jobs jobs.csv --json --split-large --preempt-equal --steps 0");
    let figures: serde_json::Value = serde_json::from_str(&printed.stdout).unwrap();
    assert_eq!(figures["runs"][0]["finished_jobs"], 7999, "{figures}");
    assert!(figures["runs"][0]["evictions"].as_u64() > Some(0), "{figures}");
}
