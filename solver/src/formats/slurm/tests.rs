use super::gres::Resources;
use super::*;
use crate::model::{GpuRequest, Job, Outcome, Problem};
use crate::{Options, Policy, Solver};

// Slurm 22.05.8 wrote these, with device files standing in for the GPUs.
const SCONTROL: &str = include_str!("../../../fixtures/slurm-22.05/scontrol.txt");
const SQUEUE: &str = include_str!("../../../fixtures/slurm-22.05/squeue.txt");
const SQUEUE_ALL: &str = include_str!("../../../fixtures/slurm-22.05/squeue-all.txt");

const TWO_NODES: &str = "\
NodeName=a CPUTot=16 RealMemory=64000 State=IDLE Gres=gpu:4 GresUsed=gpu:0 Partitions=p AvailableFeatures=x
NodeName=b CPUTot=16 RealMemory=64000 State=IDLE+CLOUD+POWERED_DOWN Gres=gpu:4 GresUsed=gpu:0 Partitions=p AvailableFeatures=y,z
";

fn read(nodes: &str, jobs: &str) -> Result<(Problem, Vec<String>)> {
    let mut import = Import::default();
    import.read(&Source::from_text(nodes), Take::Nodes)?;
    import.read(&Source::from_text(jobs), Take::Jobs)?;
    let Imported { nodes, jobs, warnings, .. } = import.finish()?;
    Ok((Problem::new(nodes, jobs)?, warnings))
}

fn job<'a>(problem: &'a Problem, name: &str) -> &'a Job {
    problem.jobs().iter().find(|job| job.name == name).unwrap_or_else(|| panic!("no job {name}"))
}

/// For each waiting row, its nodes or why it waits.
fn answers(problem: &Problem) -> HashMap<&str, String> {
    let solution = Solver::new(Options { policy: Policy::FirstFit, ..Options::default() }).solve(problem).unwrap();
    assert_eq!(solution.warnings, [""; 0]);
    let answer = |outcome: &Outcome| match outcome {
        Outcome::Placed(places) => {
            Some(places.iter().map(|place| &*problem.nodes()[place.node].name).collect::<Vec<_>>().join(","))
        }
        Outcome::Unplaced(reason) => Some(reason.message.clone()),
        _ => None,
    };
    problem
        .jobs()
        .iter()
        .zip(&solution.outcomes)
        .filter_map(|(job, outcome)| Some((job.name.as_str(), answer(outcome)?)))
        .collect()
}

fn answer_to(fields: &str) -> String {
    let (problem, _) = read(TWO_NODES, &format!("JobId=1 JobState=PENDING Partition=p {fields} NumCPUs=1")).unwrap();
    let mut answers: Vec<String> = answers(&problem).into_values().collect();
    answers.sort();
    answers.join(",")
}

#[test]
fn running_jobs_hold_exactly_what_scontrol_shows() {
    let (problem, warnings) = read(SCONTROL, SCONTROL).unwrap();
    assert_eq!(warnings, [""; 0]);
    let held = |name| {
        let job = job(&problem, name);
        let at = job.running.as_ref().unwrap();
        (at.node.as_str(), job.cpu_milli, job.memory_mib, job.gpus.share_milli, at.gpu_indices.clone())
    };
    assert_eq!(held("1@gpu02"), ("gpu02", 4000, 32768, 1000, vec![0, 1]));
    assert_eq!(held("3"), ("gpu02", 2000, 8192, 1000, vec![2]));
    assert_eq!(held("5"), ("mix01", 4000, 8192, 1000, vec![2]));
    assert_eq!(held("6"), ("shard01", 1000, 1024, 750, vec![0]));
    let node = |name| problem.nodes().iter().find(|node| node.name == name).unwrap();
    assert!(node("gpu03").cordoned && !node("gpu04").cordoned);
    assert_eq!((node("mix01").memory_mib, node("mix01").devices[2].model.as_str()), (126_000, "v100"));
}

#[test]
fn waiting_jobs_ask_for_what_was_submitted() {
    let (problem, _) = read(SCONTROL, SCONTROL).unwrap();
    let asked = |name| {
        let job = job(&problem, name);
        (job.workers, job.cpu_milli, job.memory_mib, job.gpus)
    };
    assert_eq!(asked("8"), (2, 16_000, 256_000, GpuRequest::whole(4)), "--mem=0 is all of it");
    assert_eq!(asked("9"), (1, 6000, 30_720, GpuRequest::whole(3)), "its name and comment are no fields");
    assert_eq!(asked("13"), (1, 2000, 2048, GpuRequest::whole(2)));
    assert_eq!(asked("17"), (1, 32_000, 1024, GpuRequest::whole(1)), "--exclusive takes every CPU");
    assert_eq!(job(&problem, "20+1").terms().gang.as_deref(), Some("20"));
}

#[test]
fn slurms_rules_are_honoured_and_named() {
    let (problem, _) = read(SCONTROL, SCONTROL).unwrap();
    let answers = answers(&problem);
    assert!(answers["10_2"].starts_with("no node has room now"), "gpu03 is drained and gpu04 reserved");
    for (name, expected) in [
        ("10_3", "reason JobArrayTaskLimit"),
        ("11", "reason JobHeldUser"),
        ("12", "reason Dependency"),
        ("14", "is not reserved for course or upgrade"),
        ("15", "its partition closed is not up"),
        ("19", "shard01, has 0 idle GPUs"),
    ] {
        assert!(answers[name].contains(expected), "{name}: {}", answers[name]);
    }
}

#[test]
fn squeue_gives_the_same_use_of_each_node() {
    let used = |jobs| {
        let (problem, _) = read(SCONTROL, jobs).unwrap();
        let mut used: std::collections::BTreeMap<String, (u32, u32)> = Default::default();
        for (job, at) in problem.jobs().iter().filter_map(|job| Some((job, job.running.as_ref()?))) {
            let node = used.entry(at.node.clone()).or_default();
            *node = (node.0 + job.cpu_milli, node.1 + job.gpus.count * job.gpus.share_milli);
        }
        used
    };
    assert_eq!(used(SQUEUE), used(SCONTROL));
    assert_eq!(used(SQUEUE_ALL), used(SCONTROL));
}

#[test]
fn what_unlisted_jobs_hold_stays_taken() {
    let (problem, warnings) = read(SCONTROL, "No jobs in the system\n").unwrap();
    let rest = job(&problem, "unlisted@gpu02");
    assert_eq!((rest.cpu_milli, &rest.running.as_ref().unwrap().gpu_indices), (6000, &vec![0, 1, 2]));
    assert!(warnings[0].contains("jobs that are not listed"), "{warnings:?}");
}

#[test]
fn sacct_rows_are_jobs_and_its_steps_are_not() {
    let sacct = "JobID|JobName|State|Partition|NodeList|ReqTRES|AllocTRES\n\
        1|a|b|RUNNING|p|a|cpu=2,mem=1G,node=1|cpu=2,gres/gpu=3,mem=1G,node=1\n1.batch|batch|RUNNING||a||cpu=2\n\
        2|c|CANCELLED by 5|p|None assigned|cpu=1|\n3_[4-8:4]|d|PENDING|p|None assigned|cpu=2,gres/gpu=4,mem=1G,node=1|\n";
    let (problem, _) = read(TWO_NODES, sacct).unwrap();
    assert_eq!(problem.jobs().iter().map(|job| job.name.as_str()).collect::<Vec<_>>(), ["1", "3_4", "3_8"]);
    assert_eq!(answers(&problem)["3_4"], "b");
}

#[test]
fn workers_keep_to_different_nodes_and_a_large_job_spreads() {
    assert_eq!(answer_to("NumNodes=2-2 TresPerNode=gres/gpu:1"), "a,b");
    assert_eq!(answer_to("NumNodes=1 TresPerJob=gres/gpu:8"), "a,b");
    assert!(answer_to("NumNodes=3-3").contains("the 2 that it may use, since it asks for 3"));
}

#[test]
fn features_and_node_lists_choose_nodes() {
    assert_eq!(answer_to("Features=y&z"), "b");
    assert_eq!(answer_to("Features=(x&z)|(y&z)"), "b");
    assert_eq!(answer_to("Features=x|y&z"), "b", "Slurm reads from left to right");
    assert_eq!(answer_to("ExcNodeList=a"), "b");
    assert_eq!(answer_to("ReqNodeList=b"), "b");
    assert!(answer_to("Features=x&y").contains("has the features x&y"));
}

#[test]
fn lists_expand_within_limits() {
    assert_eq!(hostlist::names("r[1-2]n[09-10],x").unwrap(), ["r1n09", "r1n10", "r2n09", "r2n10", "x"]);
    for list in ["n[1-", "n[2-1]", "n[]", "n[0-4000000000]", "n[1-999][1-999]"] {
        assert_eq!(hostlist::names(list), None, "{list}");
    }
}

#[test]
fn every_spelling_of_gpus_is_counted_once() {
    for text in [
        "gpu:2",
        "gres:gpu:a100:2",
        "gres/gpu=2,gres/gpu:a100=2",
        "gres/gpu:3090=2",
        "gpu:t4:1(S:0,1),gpu:v100",
        "gpu:(null):2(IDX:0,3)",
        "cpu=8,gres/gpumem=9G,gres/gpu:2",
    ] {
        assert_eq!(Resources::parse(text).unwrap().total("gpu"), Some(2), "{text}");
    }
    let shards = Resources::parse("gpu:0(IDX:N/A),shard:8(-/5,5/5,3/5,0/5)").unwrap();
    assert_eq!((shards.indices("gpu"), shards.indices("shard")), (Some(vec![]), Some(vec![1, 2])));
}

#[test]
fn output_that_cannot_serve_is_refused_with_its_line() {
    let error = |jobs| read(TWO_NODES, jobs).unwrap_err().to_string();
    assert!(error("  JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n").contains("scontrol -d show job"));
    assert!(error("\nJobId=1;reboot JobState=PENDING NumCPUs=1").starts_with("line 2, column JobId"));
    assert!(error("JOBID|STATE|TRES_ALLOC\n1|PENDING").contains("3 columns"));
}

#[test]
fn short_lists_cannot_expand_without_end() {
    let jobs = "JobId=1 JobState=RUNNING NumCPUs=1 NodeList=n[1-99999]\n".repeat(11);
    assert!(
        read(TWO_NODES, &jobs).unwrap_err().to_string().starts_with("line 11, column NodeList: there are more than")
    );
}

#[test]
fn any_line_ending_is_recognised() {
    assert_eq!(layout(&SQUEUE.replace('\n', "\r")), Some(Layout::Present));
}

#[test]
fn a_list_of_node_counts_is_kept_to() {
    assert_eq!(answer_to("NumNodes=1,5,9,13 TresPerNode=gres/gpu:4"), "a");
    assert!(answer_to("NumNodes=1,3 TresPerJob=gres/gpu:8").contains("needs 3 workers"));
}

#[test]
fn a_job_may_use_any_of_its_reservations() {
    let reservation =
        |name: &str, node: &str, state: &str| format!("ReservationName={name} Nodes={node} State={state}\n");
    let nodes = [TWO_NODES.into(), reservation("later", "a", "INACTIVE"), reservation("now", "b", "ACTIVE")].concat();
    let (problem, _) = read(&nodes, "JobId=1 JobState=PENDING Partition=p NumCPUs=1 Reservation=later,now").unwrap();
    assert_eq!(answers(&problem)["1"], "b");
}

#[test]
fn squeues_oversubscribe_is_read_as_its_version_means_it() {
    let cpus = |column: &str, cells: [&str; 2]| {
        let rows = format!(
            "JOBID|STATE|PARTITION|TRES_ALLOC|{column}\n1|PENDING|p|cpu=1|{}\n2|PENDING|p|cpu=1|{}\n",
            cells[0], cells[1]
        );
        Vec::from_iter(read(TWO_NODES, &rows).unwrap().0.jobs().iter().map(|job| job.cpu_milli / 1000))
    };
    assert_eq!(cpus("OVER_SUBSCRIBE", ["OK", "NO"]), [1, 16]);
    assert_eq!(cpus("OVER_SUBSCRIBE", ["NO", "NO"]), [1, 1]);
    assert_eq!(cpus("OVER_SUBSCRIBE|EXCLUSIVE", ["NO|NO", "NO|NODE"]), [1, 16]);
}

#[test]
fn a_reason_that_sacct_has_kept_holds_no_job() {
    let (problem, _) =
        read(TWO_NODES, "JobID|State|Reason|Partition|ReqTRES\n1|PENDING|Dependency|p|cpu=1,node=1\n").unwrap();
    assert_eq!(answers(&problem)["1"], "a");
}

#[test]
fn shards_mps_and_interleaved_types_go_to_their_own_gpus() {
    let node = |name: &str, gres: &str, used: &str| {
        format!("NodeName={name} CPUTot=16 RealMemory=64000 State=IDLE Partitions=p Gres={gres} GresUsed={used}\n")
    };
    let nodes = [
        node("mps", "gpu:2,mps:200", "gpu:0"),
        node("shards", "gpu:t4:1,gpu:a40:1,shard:a40:4", "gpu:0"),
        node("mixed", "gpu:k80:2,gpu:v100:2", "gpu:k80:1(IDX:2),gpu:v100:1(IDX:1)"),
    ];
    for (gres, expected) in
        [("mps:50", (0, 0, 500)), ("shard:1", (1, 1, 250)), ("gpu:v100:1", (2, 3, 1000)), ("gpu:k80:1", (2, 0, 1000))]
    {
        let (problem, _) =
            read(&nodes.concat(), &format!("JobId=1 JobState=PENDING Partition=p NumCPUs=1 TresPerNode=gres/{gres}"))
                .unwrap();
        let outcomes =
            Solver::new(Options { policy: Policy::FirstFit, ..Options::default() }).solve(&problem).unwrap().outcomes;
        let place = outcomes
            .iter()
            .find_map(|outcome| if let Outcome::Placed(places) = outcome { places.first() } else { None })
            .unwrap();
        assert_eq!((place.node, place.gpu_indices[0], job(&problem, "1").gpus.share_milli), expected, "{gres}");
    }
}

#[test]
fn older_spellings_of_gres_are_read() {
    for gres in ["GRES_IDX=gpu(IDX:1,3)", "GRES=gpu(IDX:1,3)", "GRES=gpu:2(IDX:1,3)"] {
        let running =
            format!("JobId=1 JobState=RUNNING NumCPUs=1 NodeList=a Nodes=a CPU_IDs=0 Mem=1 {gres} Gres=gpu:2");
        assert_eq!(
            job(&read(TWO_NODES, &running).unwrap().0, "1").running.as_ref().unwrap().gpu_indices,
            [1, 3],
            "{gres}"
        );
    }
    assert_eq!(answer_to("NumNodes=1-1 Gres=gpu:5"), answer_to("NumNodes=1-1 TresPerNode=gres/gpu:5"));
}

#[test]
fn one_odd_record_is_a_warning_that_names_it() {
    let jobs = "JobId=1 JobState=PENDING Partition=p NumCPUs=many\nJobId=2 JobState=PENDING Partition=p NumCPUs=1\n";
    let (problem, warnings) = read(&TWO_NODES.replacen("CPUTot=16", "CPUTot=?", 1), jobs).unwrap();
    assert!(
        warnings[0].starts_with("node \"a\" cannot") && warnings[1].starts_with("job \"1\" cannot"),
        "{warnings:?}"
    );
    assert_eq!((problem.nodes().len(), answers(&problem)), (2, [("2", "b".to_owned())].into()));
}
