//! Kubernetes and Slurm snapshots through every command that reads a cluster.

use serde_json::{Value, json};

use crate::support::Folder;

const KUBERNETES: &str = "--nodes kubernetes.json --jobs kubernetes.json";
const SLURM: &str = "--nodes slurm.txt --jobs slurm.txt";

fn advice(folder: &Folder, files: &str) -> Value {
    serde_json::from_str(&folder.succeed(&format!("advise {files} --json")).stdout).unwrap()
}

fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap().to_owned()).collect()
}

fn placements(folder: &Folder, files: &str) -> String {
    folder.succeed(&format!("solve {files} --policy best-fit --out -")).stdout
}

#[test]
fn every_command_reads_both_schedulers() {
    let folder = Folder::new();
    for files in [KUBERNETES, SLURM] {
        folder.succeed(&format!("solve {files} --out placements.csv"));
        assert!(folder.succeed(&format!("check {files} --placements placements.csv")).stdout.starts_with("valid"));
        assert!(folder.succeed(&format!("query {files} --out best.csv")).stdout.contains("could start"));
        assert!(folder.succeed(&format!("simulate {files} --out rows.csv")).stderr.contains("a snapshot and no trace"));
    }
    assert!(folder.read("rows.csv").contains("\n108,1,"), "the job of two nodes runs once they are free");
}

#[test]
fn advice_on_kubernetes_accounts_for_every_gpu() {
    let folder = Folder::new();
    let advice = advice(&folder, KUBERNETES);
    let gpus = |part: &str| advice["gpus"][part].as_f64().unwrap();
    let parts: f64 = ["allocated", "closed", "startable", "stranded", "usable"].map(gpus).iter().sum();
    assert_eq!((gpus("total"), gpus("closed")), (56.0, 6.0));
    assert!((parts - 56.0).abs() < 1e-9 && gpus("stranded") > 0.0, "{advice:#}");
    let waiting = |job: &str| advice["waiting"].as_array().unwrap().iter().find(|entry| entry["job"] == job).unwrap();
    assert!(waiting("ml/render")["barred_from"]["lacks"][0].as_str().unwrap().contains("taint("));
    assert_eq!(waiting("ml/too-large")["reason"]["permanent"], true);
    assert!(column(&advice["packing"]["starts"], "job").contains(&"ml/pretrain".into()), "{advice:#}");
    assert!(advice["warnings"][0].as_str().unwrap().contains("DRA claims"));
    assert_eq!(advice["commands"], json!([]));
}

#[test]
fn advice_on_slurm_ends_in_commands() {
    let folder = Folder::new();
    let advice = advice(&folder, SLURM);
    assert_eq!(column(&advice["starts"], "job"), ["110_1"]);
    assert_eq!(column(&advice["packing"]["starts"], "job")[0], "108");
    let targets = column(&advice["packing"]["moves"], "to");
    assert!(!targets.contains(&"gpu06".into()) && !targets.contains(&"gpu08".into()), "drained and reserved");
    let text = folder.succeed(&format!("advise {SLURM}")).stdout;
    assert!(
        text.contains("scontrol update JobId=108 ReqNodeList=gpu0") && text.contains("scontrol requeuehold"),
        "{text}"
    );
    assert!(!folder.succeed(&format!("advise {SLURM} --max-moves 0")).stdout.contains("requeuehold"));
}

#[test]
fn advice_names_what_strands_a_gpu_and_clears_nodes() {
    let folder = Folder::new();
    folder.write("n.csv", "name,cpu,memory_mib,gpus,model\na,8,100,2,X\nb,8,100,2,X\nc,8,100,2,X\nd,8,100,2,X\n");
    let jobs = "name,cpu,memory_mib,gpus,node,gpu_indices,movable\n\
        hog,8,1,1,a,0,false\nfat,1,100,1,b,0,false\none,1,1,1,c,0,true\ntwo,1,1,1,d,0,true\n";
    folder.write("j.csv", jobs.replace("true", "false"));
    assert_eq!(advice(&folder, "--nodes n.csv --jobs j.csv --free-nodes 4")["packing"]["freed_gpus"], 0);
    assert_eq!(advice(&folder, "--nodes n.csv --jobs j.csv --free-nodes 4 --move-any")["packing"]["freed_gpus"], 2);
    folder.write("j.csv", jobs);
    assert_eq!(advice(&folder, "--nodes n.csv --jobs j.csv")["packing"]["moves"], json!([]), "nobody asked");
    let advice = advice(&folder, "--nodes n.csv --jobs j.csv --free-nodes 4");
    let expected =
        json!([{"cause": "cpu", "gpus": 1.0, "nodes": ["a"]}, {"cause": "memory", "gpus": 1.0, "nodes": ["b"]}]);
    assert_eq!(advice["stranded"], expected);
    assert_eq!(
        (&advice["packing"]["freed_gpus"], advice["packing"]["moves"].as_array().unwrap().len()),
        (&json!(2), 1)
    );
}

#[test]
fn kubectl_output_reads_the_same_however_it_was_saved() {
    let folder = Folder::new();
    let (text, expected) = (folder.read("kubernetes.json"), placements(&folder, KUBERNETES));
    let items = serde_json::from_str::<Value>(&text).unwrap()["items"].as_array().unwrap().clone();
    let api_list = |kind: &str| {
        let mut items: Vec<Value> = items.iter().filter(|item| item["kind"] == kind).cloned().collect();
        items.iter_mut().for_each(|item| drop(item.as_object_mut().unwrap().remove("kind")));
        format!(r#"{{"kind": "{kind}List", "items": {}}}"#, json!(items))
    };
    let mut padded = items.clone();
    padded.iter_mut().for_each(|item| item["metadata"]["managedFields"] = json!(vec![-1.5e-7; 10_000]));
    let utf16: Vec<u8> =
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [
        utf16,
        (api_list("Pod") + &api_list("Node")).into(),
        items.iter().map(Value::to_string).collect::<String>().into(),
        json!({"items": padded}).to_string().into(),
    ] {
        folder.write("saved", content);
        assert_eq!(placements(&folder, "--nodes saved --jobs saved"), expected);
    }
    folder.write("pods", api_list("Pod"));
    assert_eq!(placements(&folder, "--nodes kubernetes.json --jobs pods"), expected);
    folder.refuse("solve --nodes pods --jobs pods --out -", "it lists no node");
}

#[test]
fn bad_kubectl_output_is_refused_with_its_cause() {
    let folder = Folder::new();
    let text = folder.read("kubernetes.json");
    for (content, message) in [
        (text[..text.len() / 2].to_owned(), "check that it is complete"),
        ("apiVersion: v1\nitems:\n- a: [\n".into(), "the YAML is malformed"),
    ] {
        folder.write("bad", content);
        folder.refuse("advise --nodes bad --jobs bad", message);
    }
}

#[test]
fn one_odd_object_is_a_warning_and_its_node_stays() {
    let folder = Folder::new();
    folder.write("odd", folder.read("kubernetes.json").replacen("1024Gi", "1GB", 1));
    let advice = advice(&folder, "--nodes odd --jobs odd");
    let warning = advice["warnings"][0].as_str().unwrap();
    assert!(warning.starts_with("Node \"") && warning.contains("line 7: \"1GB\" is not a quantity"), "{warning}");
    assert!(folder.succeed("advise --nodes odd --jobs odd").stdout.starts_with("10 nodes"));
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let folder = Folder::new();
    for (content, name) in [
        (&b"\xFD7zXZ\0\0\x04"[..], "with xz"),
        (b"BZh51AY&SY\x01", "with bzip2"),
        (b"\x28\xB5\x2F\xFD\x24", "with zstd"),
        (b"{\"name\": \"a\"}\n{\"name\": \"b\"}\n", "JSON Lines"),
    ] {
        folder.write("other", content);
        for command in [
            "solve --nodes other --jobs other --out -",
            "simulate --nodes slurm.txt --jobs other",
            "predict backtest --history other",
        ] {
            folder.refuse(command, name);
        }
    }
}

#[test]
fn solve_warns_of_a_spreadsheets_day_numbers() {
    let folder = Folder::new();
    folder.write("days.csv", include_str!("fixtures/cases/day-numbers.csv"));
    let run = folder.succeed("solve --nodes slurm.txt --jobs days.csv --out -");
    assert!(run.stderr.contains("spreadsheet"), "{run:?}");
}

#[test]
fn our_own_jobs_meet_what_runs_on_an_imported_cluster() {
    let folder = Folder::new();
    folder.write("mine.csv", "name,cpu,memory_mib,gpus\nwhole-node,1,1,4\n");
    assert!(placements(&folder, "--nodes slurm.txt --jobs mine.csv").contains("has 3 idle GPUs"));
}

#[test]
fn a_plain_snapshot_replays_from_its_present() {
    let folder = Folder::new();
    let node = |name| json!({"name": name, "cpu": 8, "memory_mib": 100, "gpus": 1, "model": "X"});
    let jobs = json!([
        {"name": "old", "cpu": 1, "memory_mib": 1, "gpus": 1, "node": "b", "gpu_indices": [0], "start": 0, "duration": 100},
        {"name": "new", "cpu": 1, "memory_mib": 1, "gpus": 1, "workers": 2, "submit": 40},
    ]);
    folder.write("now.json", json!({"nodes": [node("a"), node("b")], "jobs": jobs}).to_string());
    let run = folder.succeed("simulate --nodes now.json --jobs now.json --assume-duration 10min --out -");
    assert!(run.stderr.contains("1 job with no duration, taken to run for 600 s"), "{run:?}");
    assert!(run.stdout.contains("old,0,40,40,100,b,0") && run.stdout.contains("new,1,41,100,700,"), "{run:?}");
}

#[test]
fn sacct_jobs_replay_in_their_partitions() {
    let folder = Folder::new();
    folder.write(
        "site.txt",
        folder
            .read("slurm.txt")
            .replace("State=MIXED\n   Partitions=train", "State=MIXED\n   Partitions=Other")
            .replace("IDLE+RESERVED", "IDLE"),
    );
    let row = |id: u32, partition: &str| {
        format!("{id}|{partition}|COMPLETED|2026-03-02T08:00:00|60|cpu=1,gres/gpu=4,mem=1G,node=1\n")
    };
    folder.write(
        "sacct.txt",
        "JobID|Partition|State|Submit|ElapsedRaw|ReqTRES\n".to_owned()
            + &row(1, "train")
            + &row(2, "train")
            + &row(3, "Other"),
    );
    let rows = folder.succeed("simulate --nodes site.txt --jobs sacct.txt --out -").stdout;
    assert_eq!(rows.matches("gpu08").count(), 2, "{rows}");
}
