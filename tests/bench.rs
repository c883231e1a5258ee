//! `swarmfit bench`. No test asserts how long anything takes.

use serde_json::{Value, json};

use crate::support::{Folder, TIMINGS_FILE};

/// Stops after the smallest size, but unlike `--quick` it stores its timings.
const BRIEF: &str = "bench --backends cpu --run-limit 1ms --kernels";

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn column<'a>(objects: &'a Value, field: &str) -> Vec<&'a Value> {
    list(objects).iter().map(|object| &object[field]).collect()
}

fn assert_is_a_spread(spread: &Value) {
    let times = ["lower_quartile_s", "median_s", "upper_quartile_s"].map(|field| spread[field].as_f64().unwrap());
    assert!(times[0] > 0.0 && times.is_sorted() && spread["samples"].as_u64() >= Some(1), "{spread}");
}

#[test]
fn every_kernel_runs_on_every_back_end_present() {
    let folder = Folder::new();
    let report: Value = serde_json::from_str(&folder.succeed("bench --quick --json --html page.html").stdout).unwrap();
    assert_eq!(report["version"], 1);
    assert_eq!(column(&report["kernels"], "kernel"), ["swarm", "replay", "hilbert", "queries", "predict"]);
    let present = Vec::from_iter(list(&report["devices"]).iter().filter(|device| device["unavailable"].is_null()));
    let backends = Vec::from_iter(present.iter().map(|device| &device["backend"]));
    let software = Vec::from_iter(present.iter().filter(|one| one["software"] == true).map(|one| &one["backend"]));
    assert_eq!(backends.len(), folder.succeed("devices").stdout.matches(" available").count());

    for kernel in list(&report["kernels"]) {
        assert_eq!(column(&kernel["rows"][0]["figures"], "backend"), backends);
        assert_eq!(column(&kernel["crossovers"], "backend"), backends[..backends.len() - 1]);
        for row in list(&kernel["rows"]).iter().filter(|row| row["figures"] != json!([])) {
            for figure in list(&row["figures"]) {
                assert_is_a_spread(&figure["with_transfers"]);
                assert_eq!(figure["without_transfers"].is_null(), figure["backend"] == "cpu");
            }
            assert_is_a_spread(&row["auto"]["with_transfers"]);
            assert!(!software.contains(&&row["auto"]["chose"]), "{row}");
        }
    }
    assert!(backends.iter().all(|backend| column(&report["allocation"], "backend").contains(backend)));

    let page = folder.read("page.html");
    assert_eq!(page.matches("<svg").count(), 6);
    assert_eq!(page.contains("its times are not GPU figures"), !software.is_empty());
    assert!(!["<script", "src=", "href=", "NaN"].iter().any(|text| page.contains(text)));
    assert!(!folder.path(TIMINGS_FILE).exists(), "a quick run stores nothing");
}

#[test]
fn the_table_names_the_threads_and_what_was_skipped() {
    let output = Folder::new().command(&format!("{BRIEF} hilbert")).env("RAYON_NUM_THREADS", "3").output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let largest = table.lines().find(|line| line.starts_with("10,000,000")).unwrap();
    assert!(table.contains(", 3 threads") && largest.ends_with("skipped") && table.contains("--run-limit"), "{table}");
    assert!(!table.contains("wgpu") && !table.contains("swarm:"), "{table}");
}

#[test]
fn timings_are_stored_kernel_by_kernel_and_a_damaged_file_fails_nothing() {
    let folder = Folder::new();
    folder.write(TIMINGS_FILE, "{\"version\": 1, \"records\": [{");
    folder.succeed("solve --nodes nodes.csv --jobs jobs.csv --out out.csv --steps 5");
    let stored = |flags: &str| {
        folder.succeed(&format!("{BRIEF} {flags}"));
        let file: Value = serde_json::from_str(&folder.read(TIMINGS_FILE)).unwrap();
        Vec::from_iter(column(&file["records"], "timing").iter().map(|timing| timing["kernel"].clone()))
    };
    assert_eq!(stored("predict"), ["predict"]);
    assert_eq!(stored("hilbert --no-save"), ["predict"]);
    assert_eq!(stored("hilbert"), ["predict", "hilbert"]);
}

#[test]
fn timings_of_a_gpu_that_is_not_there_fail_no_solve() {
    let folder = Folder::new();
    folder.succeed(&format!("{BRIEF} predict"));
    let host = serde_json::from_str::<Value>(&folder.read(TIMINGS_FILE)).unwrap()["records"][0]["host"].clone();
    let record = |(backend, seconds): (&str, f64)| {
        json!({"host": host, "timing": {"kernel": "swarm", "backend": backend, "device": "gone", "opening_s": 0.0,
                                        "depth": 1, "seconds_by_size": [[1, seconds]]}})
    };
    let records = [("cpu", 1.0), ("cuda", 1e-6), ("wgpu", 1e-6)].map(record);
    folder.write(TIMINGS_FILE, json!({"version": 1, "records": records}).to_string());
    let summary =
        folder.succeed("solve --nodes nodes.csv --jobs jobs.csv --out out.csv --particles 4 --steps 1").stdout;
    assert!(summary.lines().any(|line| line.starts_with("back end") && line.contains("cpu")), "{summary}");
}

#[test]
fn timings_that_cannot_be_stored_earn_a_warning() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path(TIMINGS_FILE)).unwrap();
    assert!(
        folder.succeed(&format!("{BRIEF} predict")).stderr.contains("warning: the timings for auto were not stored")
    );
}

#[test]
fn bad_flags_and_a_missing_back_end_are_refused() {
    let folder = Folder::new();
    folder.refuse("bench --kernels swarm,sort", "there is no kernel \"sort\"");
    folder.refuse("bench --backends tpu", "there is no back end \"tpu\"");
    folder.refuse("bench --run-limit 0", "at most 60 seconds");
    folder.refuse("bench --run-limit 61", "at most 60 seconds");
    folder.refuse("bench --html absent/page.html", "cannot be written");
    folder.refuse("bench --json --html -", "room for only one");
    let output = folder.command("bench --backends wgpu").env("WGPU_ADAPTER_NAME", "no such adapter").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("the wgpu back end failed"));
}
