//! `swarmfit tune`, and the commands that take its result.

use serde_json::Value;

use crate::support::Folder;

const TUNE: &str = "tune --nodes nodes.csv --history week-1.csv --backend cpu";

fn json(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&folder.succeed(&format!("{arguments} --json")).stdout).unwrap()
}

#[test]
fn what_is_tuned_on_one_week_shortens_the_waits_of_the_next() {
    let folder = Folder::new();
    let report = json(&folder, &format!("{TUNE} --out tuned.json --particles 32 --steps 30"));
    let policies = Vec::from_iter(report["waits"].as_array().unwrap().iter().map(|row| &row["policy"]));
    assert_eq!(policies, ["tuned", "start", "fgd", "best-fit"]);
    assert!(report["improved"] == true && report["scenarios"] == 8 && report["steps"] == 30, "{report}");

    let mean_wait_s = |flags: &str| {
        json(&folder, &format!("simulate --nodes nodes.csv --jobs week-2.csv {flags}"))["runs"][0]["mean_wait_s"]
            .as_f64()
    };
    let waits_s = ["--params tuned.json --steps 0", "--steps 0", "--policy fgd", "--policy best-fit"].map(mean_wait_s);
    assert!(waits_s[0] != waits_s[1] && waits_s[0] < waits_s[2] && waits_s[0] < waits_s[3], "{waits_s:?}");

    for flags in ["", "--window 1", "--steps 0 --preempt"] {
        folder
            .succeed(&format!("solve --nodes nodes.csv --jobs jobs.csv --out placed.csv --params tuned.json {flags}"));
        folder.succeed("check --nodes nodes.csv --jobs jobs.csv --placements placed.csv");
    }
}

#[test]
fn a_replay_retunes_on_its_past_and_its_history_unless_it_takes_no_steps() {
    let folder = Folder::new();
    let replay = "simulate --nodes nodes.csv --jobs week-2.csv --backend cpu";
    let run = |flags: &str| json(&folder, &format!("{replay} {flags}"))["runs"][0].take();
    let [plain, fixed, fgd] = ["", "--steps 0", "--policy fgd"].map(run);
    assert!(plain["retunings"].as_u64() > Some(0) && fixed["retunings"] == 0 && fgd["retunings"] == 0, "{plain}");
    assert_eq!(run("")["mean_wait_s"], plain["mean_wait_s"]);

    // One job waits for nothing, so only the history is tuned on.
    folder.write("one.csv", "name,gpus,submit,duration\na,1,0,60\n");
    let one = "simulate --nodes nodes.csv --jobs one.csv --backend cpu --history week-1.csv";
    assert!(folder.succeed(one).stdout.contains("swarm retuned 1 time,"));
    folder.refuse(&format!("{one} --out week-1.csv"), "week-1.csv");

    let only_predicts = folder.succeed(&format!("{replay} --history week-1.csv --steps 0 --json"));
    assert!(only_predicts.stderr.contains("nothing is tuned on --history"), "{only_predicts:?}");
    let predicted: Value = serde_json::from_str(&only_predicts.stdout).unwrap();
    assert_ne!(predicted["runs"][0]["mean_wait_s"], fixed["mean_wait_s"]);
}

#[test]
fn a_replay_in_which_nobody_waits_never_retunes() {
    let folder = Folder::new();
    let rows = String::from_iter((0..1000).map(|number| format!("j{number},1,{},50\n", number * 100)));
    folder.write("calm.csv", format!("name,gpus,submit,duration\n{rows}"));
    assert_eq!(json(&folder, "simulate --nodes nodes.csv --jobs calm.csv")["runs"][0]["retunings"], 0);
}

#[test]
fn a_queue_or_a_snapshot_serves_as_a_history_with_a_note() {
    let folder = Folder::new();
    let run = folder.succeed("tune --nodes nodes.csv --history jobs.csv --out - --particles 2 --steps 1");
    assert!(run.stderr.contains("no durations") && run.stderr.contains("best-fit"), "{run:?}");
    assert_eq!(serde_json::from_str::<Value>(&run.stdout).unwrap()["version"], 2);
    for snapshot in ["kubernetes.json", "slurm.txt", "request.json"] {
        let run = folder.succeed(&format!("tune --nodes {snapshot} --history {snapshot} --out tuned.json --steps 1"));
        assert!(run.stderr.contains("jobs") && run.stdout.contains("kept"), "{run:?}");
    }
}

#[test]
fn bad_input_is_refused_and_changes_no_file() {
    let folder = Folder::new();
    let week = folder.read("week-1.csv");
    folder.write("tuned.json", "kept");
    folder.write("bad.csv", "name,gpus,submit,duration\na,1,0,soon\n");
    folder.refuse(&format!("{TUNE} --out week-1.csv"), "week-1.csv");
    folder.refuse(&format!("{TUNE} --out - --json"), "only one of");
    folder.refuse(&format!("{TUNE} --out tuned.json --particles 0"), "particles");
    folder.refuse(&format!("{TUNE} --out tuned.json --params tuned.json"), "cannot be read");
    folder.refuse("tune --nodes nodes.csv --history bad.csv --out tuned.json", "soon");
    folder.refuse("simulate --nodes nodes.csv --jobs week-2.csv --policy fgd --params tuned.json", "only swarm");
    assert_eq!((folder.read("tuned.json"), folder.read("week-1.csv")), ("kept".into(), week));
}
