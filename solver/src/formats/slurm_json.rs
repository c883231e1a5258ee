//! Rewrites what `scontrol`, `squeue` and `sacct` print under `--json` as the text that they print without it.

use std::fmt::Write;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::malformed;
use super::source::Source;
use crate::{InputError, Result};

/// Slurm's own marks for a value that is absent or has no end, as versions before 23.02 print them.
const NO_VALUE: [u64; 4] = [u32::MAX as u64 - 1, u32::MAX as u64, u64::MAX - 1, u64::MAX];
const SACCT_HEADER: &str = "JobID|JobName|User|Account|Partition|State|Submit|Start|End|Elapsed|Timelimit|NNodes|NTasks|\
    NodeList|ReqTRES|AllocTRES|Priority|TotalCPU|TRESUsageInTot";

/// The keys of `scontrol` whose values need no conversion, each with its member.
const NODE_KEYS: [(&str, &str); 13] = [
    ("NodeName", "name"),
    ("CPUTot", "cpus"),
    ("CPUEfctv", "effective_cpus"),
    ("CPUAlloc", "alloc_cpus"),
    ("RealMemory", "real_memory"),
    ("AllocMem", "alloc_memory"),
    ("MemSpecLimit", "specialized_memory"),
    ("Gres", "gres"),
    ("GresUsed", "gres_used"),
    ("AvailableFeatures", "features"),
    ("Partitions", "partitions"),
    ("CfgTRES", "tres"),
    ("AllocTRES", "tres_used"),
];
const JOB_KEYS: [(&str, &str); 23] = [
    ("UserId", "user_name"),
    ("Account", "account"),
    ("Priority", "priority"),
    ("Reason", "state_reason"),
    ("Requeue", "requeue"),
    ("BatchFlag", "batch_flag"),
    ("Partition", "partition"),
    ("NodeList", "nodes"),
    ("NumCPUs", "cpus"),
    ("NumTasks", "tasks"),
    ("MinCPUsNode", "minimum_cpus_per_node"),
    ("MinMemoryCPU", "memory_per_cpu"),
    ("ReqTRES", "tres_req_str"),
    ("AllocTRES", "tres_alloc_str"),
    ("TresPerNode", "tres_per_node"),
    ("TresPerJob", "tres_per_job"),
    ("TresPerTask", "tres_per_task"),
    ("TresPerSocket", "tres_per_socket"),
    ("CpusPerTres", "cpus_per_tres"),
    ("MemPerTres", "memory_per_tres"),
    ("Features", "features"),
    ("Reservation", "resv_name"),
    ("ExcNodeList", "excluded_nodes"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document<'a> {
    meta: Value,
    last_update: Value,
    #[serde(borrow)]
    nodes: Vec<&'a RawValue>,
    #[serde(borrow)]
    jobs: Vec<&'a RawValue>,
    partitions: Vec<Value>,
    reservations: Vec<Value>,
}

/// Any other text is left alone. The outputs of several commands may follow each other.
pub(super) fn rewrite(source: &mut Source) -> Result<()> {
    if !(source.text.trim_start().starts_with('{')
        && source.text.contains("\"meta\"")
        && source.text.contains("\"plugin\""))
    {
        return Ok(());
    }
    let fault =
        |error: serde_json::Error| source.error(InputError { line: Some(error.line() as u64), ..malformed(&error) });
    let (mut records, mut rows) = (String::new(), String::new());
    for document in serde_json::Deserializer::from_str(&source.text).into_iter::<Document>() {
        let Document { meta, last_update, nodes, jobs, partitions, reservations } = document.map_err(fault)?;
        if meta["plugin"].is_null() {
            return Ok(());
        }
        let parse = |raw: &RawValue| serde_json::from_str::<Value>(raw.get()).map_err(fault);
        for raw in nodes {
            records += &node(&parse(raw)?);
        }
        for raw in jobs {
            match parse(raw)? {
                own if own["tres"].is_object() => rows += &accounted(&own),
                own => records += &job(&own),
            }
        }
        records.extend(partitions.iter().map(partition));
        records.extend(reservations.iter().map(|own| reservation(own, number(&last_update))));
    }
    source.rewrite(match (records.is_empty(), rows.is_empty()) {
        (true, true) => "No jobs in the system\n".into(),
        (_, true) => records,
        _ => format!("{records}{SACCT_HEADER}\n{rows}"),
    });
    Ok(())
}

/// From 23.02 on, most numbers are objects that say whether they are set.
fn number(value: &Value) -> Option<u64> {
    let plain = || value["number"].as_u64().filter(|_| value["set"] != false && value["infinite"] != true);
    value.as_u64().or_else(plain).filter(|number| !NO_VALUE.contains(number))
}

fn positive(value: &Value) -> Option<u64> {
    number(value).filter(|&number| number > 0)
}

/// As one word. A list is joined by commas.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace(char::is_whitespace, "_"),
        Value::Bool(truth) => u8::from(*truth).to_string(),
        Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(","),
        _ => shown(number(value)),
    }
}

fn shown(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn time(value: &Value) -> String {
    let time = positive(value).and_then(|seconds| jiff::Timestamp::from_second(seconds.try_into().ok()?).ok());
    shown(time.map(|time| time.strftime("%Y-%m-%dT%H:%M:%S")))
}

fn clock(seconds: Option<u64>) -> String {
    shown(seconds.map(|all| format!("{}-{:02}:{:02}:{:02}", all / 86_400, all / 3600 % 24, all / 60 % 60, all % 60)))
}

fn minutes(value: &Value) -> String {
    clock(number(value).map(|minutes| minutes.saturating_mul(60)))
}

fn state(value: &Value) -> String {
    text(value.get(0).unwrap_or(value))
}

/// The first field tells the record's kind, and so stands even if it is empty.
fn line<'k>(fields: impl IntoIterator<Item = (&'k str, String)>) -> String {
    let stated = fields.into_iter().enumerate().filter(|(at, field)| *at == 0 || !field.1.is_empty());
    stated.map(|(_, (key, value))| [key, "=", &value, " "].concat()).chain(["\n".into()]).collect()
}

fn node(own: &Value) -> String {
    let states = format!("{},{}", text(&own["state"]), text(&own["state_flags"])).to_uppercase();
    let plain = NODE_KEYS.map(|(key, member)| (key, text(&own[member])));
    line(plain.into_iter().chain([("State", states.trim_matches(',').replace(',', "+"))]))
}

fn partition(own: &Value) -> String {
    line([("PartitionName", text(&own["name"])), ("State", state(&own.get("partition").unwrap_or(own)["state"]))])
}

fn reservation(own: &Value, now_s: Option<u64>) -> String {
    let is_active = now_s.is_some()
        && number(&own["start_time"]) <= now_s
        && positive(&own["end_time"]).is_none_or(|end_s| Some(end_s) > now_s);
    line([
        ("ReservationName", text(&own["name"])),
        ("Nodes", text(&own["node_list"])),
        ("Flags", text(&own["flags"])),
        ("StartTime", time(&own["start_time"])),
        ("EndTime", time(&own["end_time"])),
        ("State", shown(is_active.then_some("ACTIVE"))),
    ])
}

/// Such as `7`, `7_2`, `7_[3-9%2]` or `7+1`.
fn id(own: &Value, [array, task, tasks]: [&Value; 3], [parts, offset]: [&Value; 2]) -> String {
    match (positive(array), number(task), text(tasks), positive(parts)) {
        (Some(array), Some(task), ..) => format!("{array}_{task}"),
        (Some(array), None, tasks, _) if !tasks.is_empty() => format!("{array}_[{tasks}]"),
        (.., Some(first)) => format!("{first}+{}", number(offset).unwrap_or(0)),
        _ => text(&own["job_id"]),
    }
}

fn job(own: &Value) -> String {
    let array = ["array_job_id", "array_task_id", "array_task_string"].map(|member| &own[member]);
    let is_exclusive = state(&own["shared"]) == "none" || state(&own["exclusive"]) == "true";
    let (least, most) = (text(&own["node_count"]), positive(&own["max_nodes"]));
    let listed = Some(text(&own["job_size_str"])).filter(|counts| !counts.is_empty() && text(&own["nodes"]).is_empty());
    let per_node = Some(&own["memory_per_node"]).filter(|_| positive(&own["memory_per_cpu"]).is_none());
    let mut fields = vec![
        ("JobId", id(own, array, [&own["het_job_id"], &own["het_job_offset"]])),
        ("JobState", state(&own["job_state"])),
        ("SubmitTime", time(&own["submit_time"])),
        ("StartTime", time(&own["start_time"])),
        ("TimeLimit", minutes(&own["time_limit"])),
        ("NumNodes", listed.or(most.map(|most| format!("{least}-{most}"))).unwrap_or(least)),
        ("MinMemoryNode", shown(per_node.map(text))),
        ("ReqNodeList", text(&own["required_nodes"])),
        ("Exclusive", if is_exclusive { "NODE" } else { "NO" }.into()),
    ];
    fields.extend(JOB_KEYS.map(|(key, member)| (key, text(&own[member]))));
    let resources = &own["job_resources"];
    let nodes = resources["nodes"]["allocation"].as_array().or(resources["allocated_nodes"].as_array());
    for (at, node) in nodes.into_iter().flatten().enumerate() {
        let cpus = positive(&node["cpus"]["count"]).or(positive(&node["cpus"])).unwrap_or(1);
        fields.extend([
            ("Nodes", text(node.get("name").unwrap_or(&node["nodename"]))),
            ("CPU_IDs", format!("1-{cpus}")),
            ("Mem", text(node.get("memory_allocated").unwrap_or(&node["memory"]["allocated"]))),
            ("GRES", text(&own["gres_detail"][at])),
        ]);
    }
    line(fields)
}

/// Memory is in MiB where it is asked for, and in bytes where it is measured.
fn tres(list: &Value, memory_unit: &str) -> String {
    let entry = |own: &Value| {
        let (kind, name) = (text(&own["type"]), text(&own["name"]));
        let unit = if kind == "mem" { memory_unit } else { "" };
        Some(format!("{kind}{}{name}={}{unit}", if name.is_empty() { "" } else { "/" }, number(&own["count"])?))
    };
    Vec::from_iter(list.as_array().into_iter().flatten().filter_map(entry)).join(",")
}

/// A row of `sacct`, and one for each of its steps.
fn accounted(own: &Value) -> String {
    let (array, het, times) = (&own["array"], &own["het"], &own["time"]);
    let id = id(own, [&array["job_id"], &array["task_id"], &array["task"]], [&het["job_id"], &het["job_offset"]]);
    let [name, user, account, partition, nodes, priority] =
        ["name", "user", "account", "partition", "nodes", "priority"]
            .map(|member| text(&own[member]).replace('|', "_"));
    let [submit, start, end] = ["submission", "start", "end"].map(|member| time(&times[member]));
    let [asked, held] = ["requested", "allocated"].map(|member| tres(&own["tres"][member], "M"));
    let (state, limit) = (state(&own["state"]["current"]), minutes(&times["limit"]));
    let [elapsed, cpu] = [&times["elapsed"], &times["total"]["seconds"]].map(|seconds| clock(number(seconds)));
    let mut rows = format!(
        "{id}|{name}|{user}|{account}|{partition}|{state}|{submit}|{start}|{end}|{elapsed}|{limit}|||{nodes}|{asked}|{held}|{priority}|{cpu}|\n"
    );
    for (at, step) in own["steps"].as_array().into_iter().flatten().enumerate() {
        let [nodes, tasks] = ["nodes", "tasks"].map(|member| text(&step[member]["count"]));
        let _ = writeln!(
            rows,
            "{id}.{at}|||||{state}||||||{nodes}|{tasks}||||||{}",
            tres(&step["tres"]["requested"]["total"], "")
        );
    }
    rows
}
