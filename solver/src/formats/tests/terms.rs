use super::*;
use crate::formats::Request;
use crate::model::{Defragment, Job, Rules, Team, Terms};
use crate::predict::{PastJob, Predictor, Submission};

const MARCH_1_MS: i64 = 1_709_251_200_000;

fn jobs(columns: &str, rows: &[&str]) -> Result<Vec<Job>> {
    let rows: String = rows.iter().enumerate().map(|(number, cells)| format!("j{number},1,1,1,{cells}\n")).collect();
    let (problem, warnings) = read(NODES, format!("name,cpu,memory_mib,gpus,{columns}\n{rows}"))?;
    assert_eq!(warnings, [""; 0]);
    Ok(problem.jobs().to_vec())
}

fn teams(text: &str) -> Result<Vec<Team>> {
    Origin::File(&Source::from_text(text)).teams(&mut Vec::new())
}

fn request(jobs: &str, options: &str, model: Option<&Predictor>) -> Result<Request> {
    let nodes = r#"[{"name": "n", "cpu": 1, "memory_mib": 1, "gpus": 1, "model": "T4"}]"#;
    Request::from_json(format!(r#"{{"nodes": {nodes}, "jobs": [{jobs}], "options": {{{options}}}}}"#).into(), model)
}

#[test]
fn every_term_is_read_from_a_table_and_from_json() {
    let expected = Terms {
        team: "vision".into(),
        priority: -3,
        submit_ms: Some(-1_500),
        start_ms: Some(MARCH_1_MS),
        duration_ms: Some(5_400_000),
        deadline_ms: Some(MARCH_1_MS + 3_600_000),
        preemptible: false,
        movable: true,
        exclusive: true,
        pipeline: None,
        max_cpu_milli: None,
        min_workers: Some(1),
        gang: Some("g".into()),
        require_same: Some("zone".into()),
        prefer_same: Some("rack".into()),
        ..Terms::NONE
    };
    let columns = "team,priority,submit,start,duration,deadline,preemptible,movable,exclusive,min_workers,gang,\
        require_same,prefer_same,user,project";
    let row = "vision,-3,-1.5,2024-03-01,1h 30m,2024-03-01T03:00+02:00,no,yes,true,1,g,zone,rack,ann,p";
    let from_table = jobs(columns, &[row, ",,,,,,,,,,,,,bob,"]).unwrap();
    assert_eq!((from_table[0].terms(), &from_table[1].terms), (&expected, &None));
    let members = columns.split(',').zip(row.split(',')).map(|(name, value)| format!(", {name:?}: {value:?}"));
    let json = format!(r#"[{{"name": "j", "cpu": 1, "memory_mib": 1{}}}]"#, members.collect::<String>());
    assert_eq!(read(NODES, json).unwrap().0.jobs()[0].terms(), &expected);
}

#[test]
fn a_time_limit_stands_in_for_a_missing_duration() {
    let read = jobs("duration,time_limit", &["5,2h", ",2h", ",UNLIMITED", ",0"]).unwrap();
    assert_eq!(
        read.iter().map(|job| job.terms().duration_ms).collect::<Vec<_>>(),
        [Some(5_000), Some(7_200_000), None, None]
    );
}

#[test]
fn one_plain_date_settles_the_order_of_all() {
    assert_eq!(
        jobs("submit,deadline", &["01/03/2024,", ",13/03/2024"]).unwrap()[0].terms().submit_ms,
        Some(MARCH_1_MS)
    );
    assert_eq!(position(&refusal(jobs("submit", &["01/03/2024"]))), ("ambiguous_date", 2, "submit"));
}

#[test]
fn a_bad_term_is_named_by_its_line_and_column() {
    for (columns, rows, expected) in [
        ("priority", ["1", "high"], ("invalid_number", 3, "priority")),
        ("priority", ["-2147483648", "2147483648"], ("out_of_range", 3, "priority")),
        ("duration", ["0", "-1"], ("invalid_duration", 3, "duration")),
        ("submit", ["1e11", "1709251200000"], ("out_of_range", 3, "submit")),
        ("preemptible", ["no", "maybe"], ("invalid_value", 3, "preemptible")),
        ("require_same", ["rack", "rack=1"], ("invalid_label", 3, "require_same")),
        ("workers,min_workers", ["2,2", "2,3"], ("invalid_value", 3, "min_workers")),
        ("min_workers", ["1", "0"], ("invalid_value", 3, "min_workers")),
        ("gang,min_workers", ["g,3", "g,3"], ("invalid_value", 2, "min_workers")),
        ("gang,team", ["g,a", "g,b"], ("conflicting_fields", 3, "team")),
    ] {
        assert_eq!(position(&refusal(jobs(columns, &rows))), expected, "{rows:?}");
    }
    jobs("gang,min_workers", &["g,2", "g,2"]).unwrap();
}

#[test]
fn a_history_keeps_no_term_but_exclusive() {
    let source = Source::from_text("gpus,team,priority,duration,exclusive\n1,a,high,5,\n1,a,,5,yes\n");
    let history = Origin::File(&source).history(&mut Vec::new()).unwrap();
    assert_eq!((&history[0].terms, history[1].terms()), (&None, &Terms { exclusive: true, ..Terms::NONE }));
}

#[test]
fn nodes_have_links_and_a_cool_down() {
    let nodes = |text: &str| read(text, "[]").map(|(problem, _)| problem.nodes().to_vec());
    let table = |links| nodes(&format!("name,cpu,memory_mib,gpus,gpu_links,cooldown_until\nn,1,1,2,{links},2.5"));
    let json =
        r#"[{"name": "n", "cpu": 1, "memory_mib": 1, "cooldown_until": 2.5, "devices": [{"link": 0}, {"link": 255}]}]"#;
    let read = table("0|255").unwrap();
    assert_eq!((read[0].devices[1].link, read[0].cooldown_until_ms), (Some(255), Some(2_500)));
    assert_eq!(read, nodes(json).unwrap());
    assert_eq!(position(&refusal(table("0|256"))), ("out_of_range", 2, "gpu_links"));
    assert_eq!(position(&refusal(table("0"))), ("conflicting_fields", 2, "gpu_links"));
}

#[test]
fn teams_are_a_table_a_list_or_part_of_a_request() {
    let expected = [Team { weight_milli: 1_500, quota_gpu_milli: Some(500), limit_gpu_milli: None, ..Team::new("a") }];
    let list = r#"[{"name": "a", "weight": 1.5, "quota_gpus": 0.5}]"#;
    for text in [
        "name,weight,quota_gpus,limit_gpus\na,1.5,0.5,\n",
        "Team;Weight;Quota;Limit\na;1,5;0,5;unlimited\n",
        list,
        &format!(r#"{{"teams": {list}}}"#),
        &format!(r#"{{"nodes": [], "options": {{"seed": 1, "teams": {list}}}}}"#),
    ] {
        assert_eq!(teams(text).unwrap(), expected, "{text}");
    }
    for (row, code, column) in [
        ("a", "duplicate_name", "name"),
        ("b,0", "out_of_range", "weight"),
        ("b,1000001", "out_of_range", "weight"),
        ("b,1,3,2", "conflicting_fields", "quota_gpus"),
        (",1", "missing_value", "name"),
    ] {
        let error = refusal(teams(&format!("name,weight,quota_gpus,limit_gpus\na,1000000,2,2\n{row}\n")));
        assert_eq!(position(&error), (code, 3, column));
    }
}

#[test]
fn a_requests_options_hold_the_rules() {
    let job = r#"{"name": "j", "cpu": 1, "memory_mib": 1, "team": "b"}"#;
    let options = r#""teams": [{"name": "a"}], "speeds": {"T4": 0.5, "H100": 3}, "fragmentation_weight": 2, "now": "2024-03-01",
        "preempt": true, "preempt_equal": true, "cooldown": "5min", "patience": "1d", "checkpoint": 4, "restart": 0,
        "max_moves": 3, "make_room_for": "j""#;
    let Request { options, warnings, .. } = request(job, options, None).unwrap();
    let expected = Rules {
        now_ms: Some(MARCH_1_MS),
        teams: vec![Team::new("a")],
        speeds_milli: [("T4".into(), 500), ("H100".into(), 3_000)].into(),
        fragmentation_weight_ms: 2_000,
        preempt: true,
        preempt_equal: true,
        cooldown_ms: 300_000,
        patience_ms: 86_400_000,
        checkpoint_ms: 4_000,
        restart_ms: 0,
        defragment: Some(Defragment::Fit("j".into())),
        max_moves: 3,
        ..Rules::default()
    };
    assert_eq!(options.rules, expected);
    assert!(warnings[0].ends_with(": \"b\"") && warnings[1].ends_with(": \"H100\""), "{warnings:?}");
    for option in [
        r#""make_room_for": "k""#,
        r#""free_nodes": 0"#,
        r#""checkpoint": 0"#,
        r#""max_moves": 10001"#,
        r#""speeds": {"T4": 0}"#,
        r#""speeds": {"T4": 1000.001}"#,
    ] {
        assert_eq!(refusal(request(job, option, None)).code, "invalid_option", "{option}");
    }
}

#[test]
fn a_model_fills_missing_durations_and_allows_for_the_time_already_run() {
    let past =
        |number: u32| PastJob::new(Submission::new(Job::new("p", 1_000, 1), "ann", f64::from(number) * 1e4), 600.0);
    let model = Predictor::train(&(0..20).map(past).collect::<Vec<_>>(), &["framework".into()]).unwrap();
    let jobs = [r#""duration": 5"#, r#""framework": "jax""#, r#""node": "n", "start": 299000"#];
    let jobs: Vec<String> = (jobs.iter().enumerate())
        .map(|(number, rest)| format!(r#"{{"name": "{number}", "cpu": 1, "memory_mib": 1, "user": "ann", {rest}}}"#))
        .collect();
    let problem = request(&jobs.join(","), r#""predict": true, "now": 300000"#, Some(&model)).unwrap().problem;
    let durations_s: Vec<i64> = problem.jobs().iter().map(|job| job.terms().duration_ms.unwrap() / 1000).collect();
    assert!(durations_s[0] == 5 && (550..700).contains(&durations_s[1]) && durations_s[2] > 1_000, "{durations_s:?}");
    assert_eq!(request(&jobs[2], "", Some(&model)).unwrap().problem.jobs()[0].terms().duration_ms, None);
    assert_eq!(request(&jobs[2], r#""predict": true"#, None).unwrap().warnings.len(), 1);
}
