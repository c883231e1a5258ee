//! `swarmfit predict` and `POST /v1/predictions`.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{Folder, Server, public_data};

const PREDICTIONS: &str = "/v1/predictions";

fn trained() -> Folder {
    let folder = Folder::new();
    folder.succeed("predict train --history trace.csv --features framework,dataset --out model");
    folder
}

fn rows(csv: &str) -> Vec<HashMap<&str, &str>> {
    let mut lines = csv.lines().map(|line| line.split(','));
    let header = lines.next().unwrap();
    lines.map(|cells| header.clone().zip(cells).collect()).collect()
}

fn number(row: &HashMap<&str, &str>, column: &str) -> f64 {
    row[column].parse().unwrap()
}

#[test]
fn a_trained_model_predicts_the_queue_and_right_sizes_it_when_asked() {
    let folder = trained();
    let run = folder.succeed("predict run --model model --jobs queue.csv --right-size smaller.csv");
    let answers = rows(&run.stdout);
    let bases: Vec<&str> = answers.iter().map(|answer| answer["basis"]).collect();
    assert_eq!(bases, [&["similar_jobs"; 5][..], &["user", "workload"]].concat());
    // The generator gives the first job about 144 s and 6,000 MiB, and the fifth has run for two hours.
    assert!((115.0..175.0).contains(&number(&answers[0], "p50_s")), "{:?}", answers[0]);
    assert!((5_000.0..7_000.0).contains(&number(&answers[0], "memory_used_p50_mib")), "{:?}", answers[0]);
    assert!((number(&answers[4], "p50_s") - number(&answers[4], "remaining_p50_s") - 7_200.0).abs() < 0.01);

    let smaller = folder.read("smaller.csv");
    let smaller = rows(&smaller);
    assert_eq!(smaller[0]["memory_mib"], answers[0]["right_size_memory_mib"]);
    assert_eq!((smaller[4]["memory_mib"], smaller[6]["memory_mib"]), ("262144", "65536"), "running, and unfamiliar");
    let solved = folder.succeed("solve --nodes nodes.csv --jobs smaller.csv --policy best-fit --out placed.csv");
    assert!(solved.stdout.contains("7 of 7 jobs"), "{solved:?}");

    let direct = folder.succeed("predict run --history trace.csv --features framework,dataset --jobs queue.csv");
    assert_eq!(direct.stdout, run.stdout);
}

#[test]
fn newer_history_joins_a_model_and_a_damaged_model_is_refused() {
    let folder = trained();
    folder.write("new.csv", format!("user,submit,duration,framework,dataset\n{}", "eve,2025-04-01,500,,\n".repeat(5)));
    folder.write("job.csv", "name,user,time_limit\n=cmd(),eve,1h\n");
    assert!(
        folder
            .succeed("predict run --model model --jobs job.csv")
            .stdout
            .contains("'=cmd(),3600,3600,3600,3600,request")
    );
    assert!(folder.succeed("predict run --model model --jobs job.csv --history new.csv").stdout.contains(",user,5,"));

    let model = std::fs::read(folder.path("model")).unwrap();
    folder.refuse("predict train --history nodes.csv --out model", "no column submit");
    assert!(std::fs::read(folder.path("model")).unwrap() == model, "a failed run leaves the old model");
    folder.write("model", &model[..model.len() / 2]);
    folder.refuse("predict run --model model --jobs queue.csv", "model: the model is damaged: it is cut short");
    folder.refuse("serve --listen 127.0.0.1:0 --model model", "cut short");
    folder.refuse("predict train --history trace.csv --out trace.csv", "trace.csv");
}

#[test]
fn the_backtest_writes_its_rows_its_baselines_and_a_plot() {
    let folder = Folder::new();
    let run = folder.succeed("predict backtest --history history.csv --out tested.csv --plot plot.svg");
    let tested = folder.read("tested.csv");
    assert!(tested.starts_with("job,actual_s,p10_s,p50_s,p90_s\n"));
    let errors: Vec<f64> = rows(&tested)
        .iter()
        .map(|row| (number(row, "actual_s").ln_1p() - number(row, "p50_s").ln_1p()).abs())
        .collect();
    assert_eq!(errors.len(), 180);
    let ours = run.stdout.lines().find(|line| line.starts_with("swarmfit")).unwrap();
    assert!(ours.contains(&format!("{:.3}", errors.iter().sum::<f64>() / 180.0)), "{ours}");
    assert!(run.stdout.contains("median of the last five similar jobs"));
    assert!(folder.read("plot.svg").contains("180 jobs"));

    folder.write("dates.csv", "submit,duration\n01/02/2024,5\n");
    folder.refuse("predict backtest --history dates.csv", "line 2, column submit: \"01/02/2024\" is ambiguous");
    folder.refuse("predict backtest --history dates.csv --date-order dmy", "give a longer history");
}

#[test]
fn the_server_answers_as_the_command_does() {
    let folder = trained();
    let server = Server::start(&format!("--model {}", folder.path("model").display()));
    let job = json!({"name": "a", "user": "team-5", "project": "search", "framework": "pytorch", "dataset": "small",
        "cpu": 8, "memory_mib": "32Gi", "gpus": 1, "time_limit": "1h"});
    let request = json!({"jobs": [job]});
    folder.write("jobs.json", request.to_string());
    let printed: Value =
        serde_json::from_str(&folder.succeed("predict run --model model --jobs jobs.json --format json").stdout)
            .unwrap();
    assert_eq!(printed["predictions"][0]["run_time_s"]["basis"], "similar_jobs");
    assert_eq!(server.post(PREDICTIONS, &request).body, printed);

    let mut past = job.clone();
    (past["submit"], past["duration"]) = (json!("2025-04-01"), json!(900));
    let informed = server.post(PREDICTIONS, &json!({"jobs": [job], "history": vec![past; 32]})).body;
    assert!(informed["predictions"][0]["run_time_s"]["p50"].as_f64() > Some(600.0), "{informed}");
    assert_eq!(server.post(PREDICTIONS, &request).body, printed, "one request's history is not another's");

    server.post(PREDICTIONS, &json!({"jobs": [{"colour": "red"}]})).assert_problem(422, "unknown_field");
    server
        .post(PREDICTIONS, &json!({"jobs": [], "options": {"features": ["x"]}}))
        .assert_problem(422, "invalid_feature");
}

#[test]
fn a_server_with_no_model_learns_from_the_request() {
    let server = Server::start("");
    let history: Vec<Value> = (0..4).map(|job| json!({"user": "ann", "submit": job, "duration": 60})).collect();
    let jobs = json!([{"user": "ann"}, {"user": "bob", "time_limit": 500, "elapsed": 100}]);
    let answers = &server.post(PREDICTIONS, &json!({"jobs": jobs, "history": history})).body["predictions"];
    assert_eq!((&answers[0]["run_time_s"]["p50"], &answers[1]["remaining_s"]["p90"]), (&json!(60.0), &json!(400.0)));
    assert_eq!(
        server.post(PREDICTIONS, &json!({"jobs": jobs})).body["predictions"][0],
        json!({"job": "1", "run_time_s": null})
    );
}

#[test]
fn the_public_traces_are_predicted_within_their_targets() {
    let Some(data) = public_data("philly and mira") else { return };
    let folder = Folder::new();
    for (file, jobs, most_error) in [("philly/philly.csv", 24_675, 0.99), ("mira/data_mira.csv", 6_753, 0.57)] {
        let run = folder.command("predict backtest --out - --history").arg(data.join(file)).output().unwrap();
        assert!(run.status.success(), "{run:?}");
        let tested = String::from_utf8(run.stdout).unwrap();
        let (tested, mut error, mut by_p90) = (rows(&tested), 0.0, 0.0);
        for row in &tested {
            error += (number(row, "actual_s").ln_1p() - number(row, "p50_s").ln_1p()).abs() / jobs as f64;
            by_p90 += f64::from(number(row, "actual_s") <= number(row, "p90_s")) / jobs as f64;
        }
        assert!(
            tested.len() == jobs && error <= most_error && (0.88..=0.92).contains(&by_p90),
            "{file}: {error}, {by_p90}"
        );
    }
}
