use super::*;
use crate::InputError;
use crate::model::{GpuRequest, Terms};
use crate::predict::{State, Usage};

const MARCH_1: f64 = 1_709_251_200.0;
const SACCT: &str = "\
JobID|JobName|User|Account|Submit|Start|End|Elapsed|Timelimit|State|ReqTRES|AllocTRES|TotalCPU|MaxRSS|TRESUsageInTot
7|\"a|b|ann|vision|2024-03-01T00:00:00|2024-03-01T00:10:00|2024-03-02T00:10:00|1-00:00:00|2-00:00:00|COMPLETED|cpu=16,mem=64G,node=2,gres/gpu:a100=4,gres/gpu=4||4-00:00:00||
7.batch|batch||vision|2024-03-01T00:10:00|2024-03-01T00:10:00|2024-03-02T00:10:00|1-00:00:00||COMPLETED||cpu=8,node=1|00:01.500|10240K|
7.0|python||vision|2024-03-01T00:10:00|2024-03-01T00:10:00|2024-03-02T00:10:00|1-00:00:00||COMPLETED||cpu=16,node=2|3-23:59:58|3G|cpu=3-23:59:58,gres/gpumem=40G,gres/gpuutil=200,mem=8G
8_4|sweep|bob|nlp|2024-03-01T01:00:00|2024-03-01T01:00:00|2024-03-01T01:12:30|12:30|UNLIMITED|CANCELLED by 1001||cpu=1,mem=500M,gres/gpu:t4=1,gres/gpumem=0,gres/gpuutil=0|00:00:00||
9+0|het|bob|nlp|2024-03-01T02:00:00|2024-03-01T02:00:00|2024-03-01T03:00:20|01:00:20|01:00:00|TIMEOUT|cpu=1||00:00:00||
10|never|bob|nlp|2024-03-01T02:00:00|None|2024-03-01T02:30:00|00:00:00|Partition_Limit|CANCELLED by 0|cpu=1||00:00:00||
11|live|ann|vision|2024-03-01T03:00:00|2024-03-01T03:00:00|Unknown|00:20:00|01:00:00|RUNNING|cpu=1||00:00:00||
12_[1-9%2]|queued|ann|vision|2024-03-01T04:00:00|Unknown|Unknown|00:00:00|INVALID|PENDING|cpu=1||00:00:00||
";

fn history(text: &str) -> Result<Loaded<Vec<PastJob>>> {
    past_jobs(Source::from_text(text), &TraceOptions::default())
}

fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> InputError {
    match outcome {
        Err(Error::Input(error)) => *error,
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn sacct_is_read_as_it_comes() {
    let Loaded { value: jobs, warnings } = history(SACCT).unwrap();
    let outcomes: Vec<_> =
        jobs.iter().map(|job| (job.submission.job.name.as_str(), job.duration_s, job.state)).collect();
    assert_eq!(
        outcomes,
        [("7", 86_400.0, State::Completed), ("8_4", 750.0, State::Cancelled), ("9+0", 3_620.0, State::TimedOut)]
    );
    assert!(
        warnings.iter().any(|warning| warning.contains("3 of 6 jobs never started or have not ended")),
        "{warnings:?}"
    );

    let Submission { job, user, project, submit_s, time_limit_s, .. } = &jobs[0].submission;
    assert_eq!(
        (user.as_str(), project.as_str(), *submit_s, *time_limit_s),
        ("ann", "vision", Some(MARCH_1), Some(172_800.0))
    );
    assert_eq!((job.workers, job.cpu_milli, job.memory_mib, job.gpus), (2, 8_000, 32_768, GpuRequest::whole(2)));
    assert_eq!((jobs[0].wait_s, &job.models[..]), (600.0, &["a100".to_owned()][..]));
    let used =
        Usage { cpu_milli: Some(2_000), memory_mib: Some(4_096), gpu_milli: Some(500), gpu_memory_mib: Some(10_240) };
    assert_eq!(jobs[0].used, used);
    assert_eq!(
        (jobs[1].submission.job.gpus.count, jobs[1].submission.time_limit_s, jobs[1].used),
        (1, None, Usage::default())
    );

    assert_eq!(history(&SACCT.replace('\n', "|\r\n")).unwrap().value, jobs, "--parsable");
}

#[test]
fn sacct_gives_a_running_job_its_elapsed_time() {
    let options = TraceOptions { attributes: vec!["JobName".into()], ..TraceOptions::default() };
    let jobs = submissions(Source::from_text(SACCT), &options).unwrap().value;
    assert_eq!(jobs.iter().map(|job| job.elapsed_s).collect::<Vec<_>>(), [0.0, 0.0, 0.0, 0.0, 1_200.0, 0.0]);
    assert_eq!(jobs[0].attributes["JobName"], "\"a|b");
}

#[test]
fn sacct_is_read_in_padded_columns_and_raw_units() {
    let text = "\
JobID           JobName              Submit ElapsedRaw TimelimitRaw  NCPUS   NNodes     ReqMem      State
------------ ---------- ------------------- ---------- ------------ ------ -------- ---------- ----------
5             two words 2024-03-01T00:00:00         90           30      8        2     1000Mc CANCELLED+
5.batch           batch 2024-03-01T00:00:00         90                   4        1     1000Mc  CANCELLED
";
    let [past] = &history(text).unwrap().value[..] else { panic!("one job") };
    let job = &past.submission.job;
    assert_eq!((past.duration_s, past.submission.time_limit_s, past.state), (90.0, Some(1_800.0), State::Cancelled));
    assert_eq!((job.workers, job.cpu_milli, job.memory_mib), (2, 4_000, 4_000));
}

#[test]
fn a_table_and_json_give_the_same_jobs() {
    let table = "name,gpus,user,submit,wait,duration,time_limit,state,gpu_used\na,0.5,ann,2024-03-01,1m,1:00:00,2h,Failed,35%\n";
    let json = r#"[{"name": "a", "gpus": 0.5, "user": "ann", "submit": 1709251200, "wait": 60, "duration": 3600,
        "time_limit": 7200, "state": "failed", "gpu_used": 0.35}]"#;
    let jobs = history(table).unwrap().value;
    assert_eq!(jobs, history(json).unwrap().value);
    assert_eq!(
        (jobs[0].state, jobs[0].used.gpu_milli, jobs[0].submission.job.gpus),
        (State::Failed, Some(350), GpuRequest::share(500))
    );
}

#[test]
fn one_plain_date_settles_the_order_of_all() {
    let text = "submit,duration\n01/03/2024,5\n";
    let error = refusal(history(text));
    assert_eq!((error.code, error.line, error.column.as_deref()), (AMBIGUOUS_DATE, Some(2), Some("submit")));
    assert_eq!(history(&format!("{text}13/03/2024,5\n")).unwrap().value[0].submission.submit_s, Some(MARCH_1));
    assert_eq!(refusal(history(&format!("{text}13/03/2024,5\n03/14/2024,5\n"))).line, Some(4));
    let options = TraceOptions { date_order: Some(DateOrder::DayFirst), ..TraceOptions::default() };
    assert_eq!(past_jobs(Source::from_text(text), &options).unwrap().value[0].submission.submit_s, Some(MARCH_1));
}

#[test]
fn a_spreadsheets_day_numbers_earn_a_warning() {
    assert!(history("submit,duration\n45717.01,5\n45718.5,5\n").unwrap().warnings[0].contains("day numbers"));
    assert!(history("submit,duration\n0,5\n45718.5,5\n").unwrap().warnings.is_empty());
}

#[test]
fn bad_input_is_refused_with_its_place() {
    let cases = [
        ("user,duration\nann,5\n", "missing_column", 1, "submit"),
        ("user,submit\nann,5\n", "missing_column", 1, "duration"),
        ("submit,duration\n1,5\n,5\n", "missing_value", 3, "submit"),
        ("submit,duration\n1,5\n2\n", "missing_value", 3, "duration"),
        ("submit,duration\n1,-5\n", "invalid_duration", 2, "duration"),
        ("start,end\n9,5\n", "out_of_range", 2, "end"),
        ("submit,duration,gpu_used\n1,5,35\n", "out_of_range", 2, "gpu_used"),
        ("submit,duration,workers\n1,5,0\n", "invalid_value", 2, "workers"),
        ("JobID|Submit|Elapsed|ReqTRES\n1|5|00:05|cpu=1,me+\n", "invalid_value", 2, "ReqTRES"),
    ];
    for (text, code, line, column) in cases {
        let error = refusal(history(text));
        assert_eq!((error.code, error.line, error.column.as_deref()), (code, Some(line), Some(column)), "{text}");
    }
}

#[test]
fn a_feature_must_exist_and_be_known_beforehand() {
    let with = |name: &str| {
        let options = TraceOptions { attributes: vec![name.into()], ..TraceOptions::default() };
        past_jobs(Source::from_text("submit,duration,gpu_time,Framework\n1,5,5,JAX\n"), &options)
    };
    assert_eq!(with("framework").unwrap().value[0].submission.attributes["framework"], "jax");
    assert_eq!(refusal(with("dataset")).code, "missing_column");
    ["duration", "GPU time", "state"]
        .into_iter()
        .for_each(|name| assert_eq!(refusal(with(name)).code, "invalid_feature"));
}

#[test]
fn written_jobs_read_back_the_same() {
    let text = "name,cpu,memory_mib,gpus,gpu_memory_mib,models,selector,user,submit,node,gpu_indices\n\
        a,0.5,64,2,,A|B,zone=east,ann,5,n1,0|1\nb,1,64,,512,,,bob,,,\nc,1,64,0,,,,,,,\n";
    let read = |text: &str| submissions(Source::from_text(text), &TraceOptions::default()).unwrap().value;
    let mut written = Vec::new();
    write_submissions_csv(&mut written, &read(text)).unwrap();
    assert_eq!(read(&String::from_utf8(written).unwrap()), read(text));
}

#[test]
fn a_trace_gives_every_term_but_its_times() {
    let text =
        "submit,start,duration,time_limit,team,priority,deadline,gang,min_workers\n1,2,3,4,a,5,6,g,2\n1,2,3,4,,,,,\n";
    let jobs: Vec<Submission> = history(text).unwrap().value.into_iter().map(|past| past.submission).collect();
    let (team, gang, min_workers) = ("a".into(), Some("g".into()), Some(2));
    let expected = Terms { team, priority: 5, deadline_ms: Some(6_000), gang, min_workers, ..Terms::NONE };
    assert_eq!((jobs[0].job.terms(), &jobs[1].job.terms), (&expected, &None));

    let mut written = Vec::new();
    write_submissions_csv(&mut written, &jobs).unwrap();
    let read_back = submissions(Source::from_text(String::from_utf8(written).unwrap()), &TraceOptions::default());
    assert_eq!(read_back.unwrap().value, jobs);
}
