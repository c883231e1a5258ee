use proptest::prelude::*;

use super::*;
use crate::model::GpuRequest;

const CLEAN: &str = "name,cpu,memory_mib,gpus,models\nzoë,0.5,16384,0.25,H100|T4\nb,2,512,2,\n";

#[test]
fn files_as_people_save_them_read_the_same() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', ";").replace('.', ","),
        format!("sep=;\r\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace(',', "\t"),
        CLEAN.replace("H100|T4", "\"H100|T4\"").replace(',', "|"),
        CLEAN.replace(',', " , ").replace("zoë", " \"zoë\""),
        CLEAN.replace("name,cpu,memory_mib,gpus", "Name,CPU,Memory (MiB),GPUs"),
        CLEAN.replace('\n', ",\n\n  \n,,,\n"),
        CLEAN.replace("16384", "16Gi").replace("0.5", "500m").replace(",2,\n", ",2"),
        format!("[draft] \"Jobs; by name, for Monday\nname,weekly export\n\n{CLEAN}# end\n"),
    ];
    let windows_1252 = encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned();
    let (clean, _) = read(NODES, CLEAN).unwrap();
    assert_eq!((clean.jobs()[0].cpu_milli, clean.jobs()[0].gpus), (500, GpuRequest::share(250)));
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16(CLEAN), windows_1252]) {
        assert_eq!(read(NODES, &bytes).unwrap().0.jobs(), clean.jobs(), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn openb_lists_read_without_warnings() {
    let nodes = "sn,cpu_milli,memory_mib,gpu,model\nn1,64000,262144,2,P100\nn2,32000,1024,0,\n";
    let jobs = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time\n\
                a,3152,100,1,460,T4|P100,LS,Running,0,9,0\nb,1,0,0,0,,BE,Pending,0,9,\nc,1,1,2,1000,,LS,Failed,0,9,0\n";
    let (problem, warnings) = read(nodes, jobs).unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!((problem.nodes()[0].cpu_milli, problem.nodes()[0].devices.len()), (64_000, 2));
    let requests: Vec<_> = problem.jobs().iter().map(|job| job.gpus).collect();
    assert_eq!(requests, [GpuRequest::share(460), GpuRequest::NONE, GpuRequest::whole(2)]);
}

#[test]
fn each_way_to_ask_for_gpus() {
    for (cells, count, share_milli, memory_mib) in [
        (",,", 0, 0, None),
        ("0.9999,,", 1, 1000, None),
        ("2,0.6,", 2, 600, None),
        (",0.6,", 1, 600, None),
        (",,2Gi", 1, 0, Some(2048)),
        ("2,0,100", 2, 0, Some(100)),
        ("0.5,,100", 1, 500, Some(100)),
        ("1,,100", 1, 1000, Some(100)),
    ] {
        let (problem, _) =
            read(NODES, format!("name,cpu,memory_mib,gpus,gpu_share,gpu_memory_mib\na,1,1,{cells}")).unwrap();
        assert_eq!(problem.jobs()[0].gpus, GpuRequest { count, share_milli, memory_mib }, "{cells}");
    }
}

#[test]
fn a_bad_row_is_named_by_its_true_line_and_column() {
    let head = "Title\r\n\r\nname,cpu,memory_mib,gpus,gpu_share,selector,workers,node,gpu_indices\r\n\"two\nlines\",1,1,1\r\n\r\n";
    for (row, code, column) in [
        ("a,x,1,1", "invalid_number", "cpu"),
        ("a,,1,1", "missing_value", "cpu"),
        ("a,1,1", "missing_value", "gpus"),
        (",1,1,1", "missing_value", "name"),
        ("a,4294967.297,1,1", "limit_exceeded", "cpu"),
        ("a,1,4096Ti,1", "limit_exceeded", "memory_mib"),
        ("a,1,1,4294968", "limit_exceeded", "gpus"),
        ("a,1,1,1.5", "invalid_gpu_request", "gpus"),
        ("a,1,1,1,50", "invalid_gpu_request", "gpu_share"),
        ("a,1,1,1,0", "invalid_gpu_request", "gpu_share"),
        ("a,1,1,0,0.5", "conflicting_fields", "gpus"),
        ("a,1,1,1,,zone", "invalid_label", "selector"),
        ("a,1,1,1,,zone!=east", "invalid_label", "selector"),
        ("a,1,1,1,,a=1;b=2", "invalid_value", "selector"),
        ("a,1,1,1,,,0", "invalid_value", "workers"),
        ("a,1,1,1,,,1000000", "limit_exceeded", "workers"),
        ("a,1,1,1,,,,n9,0", "invalid_running_job", "node"),
        ("a,1,1,1,,,,n1,2", "invalid_running_job", "gpu_indices"),
        ("a,1,1,2,,,,n1,1|1", "invalid_running_job", "gpu_indices"),
        ("a,1,1,1,,,,n1,", "invalid_running_job", "gpu_indices"),
        ("a,1,1,1,,,,,,extra", "malformed_csv", "10"),
        ("a,1,1,1,,\"zone=east\nb,1,1,1", "malformed_csv", "selector"),
        ("\"two\nlines\",1,1,1", "duplicate_name", "name"),
    ] {
        let error = refusal(read(NODES, format!("{head}{row}\r\n")));
        assert_eq!((error.file.as_deref(), position(&error)), (Some("jobs"), (code, 7, column)), "{error}");
    }
}

#[test]
fn a_bad_file_is_named_for_what_it_is() {
    for (nodes, expected) in [
        ("", ("missing_header", 1, "")),
        ("n1,8,1024,2\n", ("missing_header", 1, "")),
        ("PK\x03\x04", ("not_text", 0, "")),
        ("name,cpu,memory,gpus\n", ("missing_column", 1, "memory_mib")),
        ("name,cpu,memory_mib,gpus,CPU\n", ("duplicate_column", 1, "CPU")),
        ("name,cpu,memory_mib,gpus\nn1,1,1,65\n", ("limit_exceeded", 2, "gpus")),
        ("name,cpu,memory_mib,gpus\nn1,1,1,1\nn2,1,2,1\nTotal,2,3,2\n", ("totals_row", 4, "name")),
    ] {
        assert_eq!(position(&refusal(read(nodes, CLEAN))), expected, "{nodes}");
    }
}

#[test]
fn each_limit_admits_its_own_value_and_no_more() {
    let labels = |count: usize| (0..count).map(|n| format!("k{n}=v")).collect::<Vec<_>>().join("|");
    let rows = |past: usize| {
        let text = "x".repeat(1024 + past);
        [
            format!("{text},1,1,1"),
            format!("n,1000000.00{past},1,1"),
            format!("n,1,{},1", (1 << 30) + past),
            format!("n,1,1,{}", 64 + past),
            format!("n,1,1,1,{text}"),
            format!("n,1,1,1,A,{}", (1 << 20) + past),
            format!("n,1,1,1,A,1,k={text}"),
            format!("n,1,1,1,A,1,{}", labels(1024 + past)),
        ]
    };
    let nodes = |row: &str| read(format!("name,cpu,memory_mib,gpus,model,gpu_memory_mib,labels\n{row}"), CLEAN);
    for (at_limit, past_limit) in rows(0).iter().zip(rows(1)) {
        nodes(at_limit).unwrap();
        assert_eq!(refusal(nodes(&past_limit)).code, "limit_exceeded");
    }
}

#[test]
fn an_unknown_column_earns_a_warning() {
    let (_, warnings) = read(NODES, "name,cpu,memory_mib,gpus,modles\na,1,1,1,T4\n").unwrap();
    assert_eq!(warnings, ["jobs: unknown columns ignored: \"modles\""]);
}

#[test]
fn history_needs_only_gpus_and_may_repeat_names() {
    let source = Source::from_text("name,gpus,submit,duration,node\na,1,2024-01-01 10:00,5,gone\na,0.5,x,,\n");
    let mut warnings = Vec::new();
    let history = Origin::File(&source).history(&mut warnings).unwrap();
    assert_eq!((history.len(), history[1].gpus, history[0].running.is_none()), (2, GpuRequest::share(500), true));
    assert_eq!(warnings, [""; 0]);
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn a_damaged_file_is_read_or_refused_by_name(
        json in any::<bool>(),
        edits in proptest::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\",;|\r\n\\{}[]:0.e-\0\xc3\xff"[..])), 1..5),
    ) {
        let mut bytes = if json { super::documents::JOBS } else { CLEAN }.as_bytes().to_vec();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        if let result @ Err(_) = read(NODES, bytes) {
            prop_assert_eq!(refusal(result).file, Some("jobs".into()));
        }
    }
}
