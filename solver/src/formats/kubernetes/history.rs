//! The GPU pods that have ended on a live cluster: how long such pods run, what their teams have used, and their trace.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};

use super::objects::Pod;
use crate::InputError;
use crate::base::time::seconds;
use crate::formats::snapshot::{Fields, NodeObject};
use crate::model::limits::{MAX_TEAMS, MAX_TIME_MS};
use crate::model::{GpuRequest, Job, Node, Rules};
use crate::predict::{PastJob, Predictor, Submission};
use crate::simulate::estimates::{FIRST_TRAINING, expected_total_ms};

/// Raise it with any change to the stored types.
const VERSION: u32 = 2;
/// How long a move is remembered.
const HOUR_MS: i64 = 3_600_000;

const TIMES_MS: std::ops::RangeInclusive<i64> = 0..=MAX_TIME_MS;

/// One pod's life. Its fields are a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    name: String,
    namespace: String,
    /// What it has in common with the earlier runs of the same work.
    workload: String,
    pub team: String,
    pub gang: Option<String>,
    priority: i32,
    cpu_milli: u32,
    memory_mib: u32,
    gpus: u32,
    gpu_share_milli: u32,
    movable: bool,
    limit_ms: Option<i64>,
    pub submit_ms: i64,
    pub start_ms: Option<i64>,
    end_ms: Option<i64>,
}

/// The faded mean of the GPUs that a team's ended pods held, and when that was so.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct PastUse {
    gpus: f64,
    at_ms: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<Runs, Uses> {
    version: u32,
    runs: Runs,
    past_use: Uses,
    /// Since version 2.
    #[serde(default)]
    moves_ms: Vec<i64>,
}

pub struct History {
    /// The oldest first.
    runs: VecDeque<Run>,
    max_runs: usize,
    past_use: BTreeMap<String, PastUse>,
    /// When consolidation last evicted pods, once for each.
    moves_ms: Vec<i64>,
    predictor: Predictor,
    /// How many runs the trees were fitted on, and how many have ended since.
    fitted_runs: usize,
    unfitted_runs: usize,
    /// Counts the changes to what is stored.
    pub changes: u64,
}

impl Run {
    pub fn of(pod: &Pod, submit_ms: i64) -> Self {
        let (job, owner) =
            (pod.to_job(), pod.metadata.owner_references.first().map_or(&pod.metadata.name, |owner| &owner.name));
        let numbered = owner.rsplit_once('-').filter(|(_, last)| last.contains(|c: char| c.is_ascii_digit()));
        let mut run = Self {
            name: pod.metadata.name.clone(),
            namespace: pod.namespace().into(),
            workload: numbered.map_or(owner.as_str(), |(stem, _)| stem).into(),
            priority: pod.spec.priority,
            cpu_milli: job.cpu_milli,
            memory_mib: job.memory_mib,
            movable: pod.is_replaceable(),
            limit_ms: pod.time_limit_ms(),
            submit_ms: submit_ms.clamp(*TIMES_MS.start(), *TIMES_MS.end()),
            ..Self::default()
        };
        run.set_gpus(GpuRequest::whole(pod.device_request().map_or(0, |request| request.1)));
        run
    }

    pub fn set_gpus(&mut self, gpus: GpuRequest) {
        (self.gpus, self.gpu_share_milli) = (gpus.count, gpus.share_milli);
    }

    pub fn held_gpus(&self) -> f64 {
        f64::from(self.gpus) * f64::from(self.gpu_share_milli) / 1000.0
    }

    pub fn ran_ms(&self, now_ms: i64) -> i64 {
        self.start_ms.map_or(0, |start_ms| (self.end_ms.unwrap_or(now_ms) - start_ms).max(0))
    }

    pub fn job(&self, name: String) -> Job {
        Job::new(name, self.cpu_milli, self.memory_mib).with_gpus(GpuRequest {
            count: self.gpus,
            share_milli: self.gpu_share_milli,
            memory_mib: None,
        })
    }

    /// By its count of GPUs alone, since its share is known only once it has a node.
    fn submission(&self) -> Submission {
        let job = self.job(self.workload.clone()).with_gpus(GpuRequest::whole(self.gpus));
        let submission = Submission::new(job, &self.namespace, seconds(self.submit_ms));
        Submission { project: self.workload.clone(), time_limit_s: self.limit_ms.map(seconds), ..submission }
    }

    fn past_job(&self) -> PastJob {
        let wait_s = seconds((self.start_ms.unwrap_or(0) - self.submit_ms).max(0));
        PastJob { wait_s, ..PastJob::new(self.submission(), seconds(self.ran_ms(0))) }
    }
}

impl History {
    pub fn new(max_runs: usize) -> Self {
        Self {
            runs: VecDeque::new(),
            max_runs,
            past_use: BTreeMap::new(),
            moves_ms: Vec::new(),
            predictor: Predictor::default(),
            fitted_runs: 0,
            unfitted_runs: 0,
            changes: 0,
        }
    }

    /// Charges its team, and learns from it unless it was cut short.
    pub fn end(&mut self, mut run: Run, is_whole: bool, rules: &Rules, now_ms: i64) {
        let gpus = run.held_gpus() * (1.0 - rules.unfaded(run.ran_ms(now_ms)));
        if gpus > 0.0 && (self.past_use.len() < MAX_TEAMS || self.past_use.contains_key(&run.team)) {
            let before = self.past_use.get(&run.team).map_or(0.0, |own| own.gpus * rules.unfaded(now_ms - own.at_ms));
            self.past_use.insert(run.team.clone(), PastUse { gpus: gpus + before, at_ms: now_ms });
        }
        run.end_ms = Some(now_ms);
        if is_whole && run.ran_ms(now_ms) > 0 {
            self.learn(run);
        }
        self.changes += 1;
    }

    fn learn(&mut self, run: Run) {
        // One that the predictor refuses only goes unlearnt.
        _ = self.predictor.record(&run.past_job(), None);
        self.runs.push_back(run);
        self.runs.drain(..self.runs.len().saturating_sub(self.max_runs));
        self.unfitted_runs += 1;
    }

    pub fn note_moves(&mut self, count: usize, now_ms: i64) {
        self.moves_ms.retain(|made_ms| now_ms - made_ms < HOUR_MS);
        self.moves_ms.extend(std::iter::repeat_n(now_ms, count));
        self.changes += 1;
    }

    pub fn moves_in_last_hour(&self, now_ms: i64) -> usize {
        self.moves_ms.iter().filter(|&made_ms| now_ms - made_ms < HOUR_MS).count()
    }

    /// Sets the teams' past use, as it is at the rules' present.
    pub fn add_past_use(&self, rules: &mut Rules) {
        let faded =
            |own: &PastUse| (own.gpus * rules.unfaded(rules.now_ms.unwrap_or(0) - own.at_ms) * 1e9).round() as u64;
        rules.past_use_nano =
            self.past_use.iter().map(|(team, own)| (team.clone(), faded(own))).filter(|own| own.1 > 0).collect();
    }

    /// The whole run time to expect of a pod that has not ended.
    pub fn expected_ms(&self, run: &Run, rules: &Rules, now_ms: i64) -> Option<i64> {
        let submission =
            Submission { elapsed_s: seconds(run.ran_ms(now_ms)), submit_s: Some(seconds(now_ms)), ..run.submission() };
        Some(expected_total_ms(
            self.predictor.predict(&submission).ok()?.schedulable_run_time_s()?,
            run.ran_ms(now_ms),
            rules.preempt_equal,
        ))
    }

    /// The jobs to fit new trees on, if enough have ended.
    pub fn training(&mut self) -> Option<Vec<PastJob>> {
        (self.unfitted_runs >= FIRST_TRAINING.max(self.fitted_runs)).then(|| {
            (self.fitted_runs, self.unfitted_runs) = (self.runs.len(), 0);
            self.runs.iter().map(Run::past_job).collect()
        })
    }

    pub fn conclude_training(&mut self, predictor: Predictor) {
        self.predictor = predictor;
        self.runs
            .iter()
            .skip(self.runs.len().saturating_sub(self.unfitted_runs))
            .for_each(|run| _ = self.predictor.record(&run.past_job(), None));
    }

    pub fn to_json(&self) -> Vec<u8> {
        let moves_ms = self.moves_ms.clone();
        serde_json::to_vec(&Stored { version: VERSION, runs: &self.runs, past_use: &self.past_use, moves_ms })
            .expect("its keys are text")
    }

    /// Takes in what [`Self::to_json`] wrote.
    pub fn restore(&mut self, json: &[u8]) -> Result<(), InputError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged =
            |cause: String| InputError::new("corrupt_state", format!("the history is damaged: {cause}"), "empty it");
        let Versioned { version } = serde_json::from_slice(json).map_err(|error| damaged(error.to_string()))?;
        if !(1..=VERSION).contains(&version) {
            let cause = format!("the history has format version {version}, and this swarmfit reads 1 to {VERSION}");
            return Err(InputError::new("unsupported_version", cause, "use the swarmfit that wrote it"));
        }
        let stored: Stored<Vec<Run>, BTreeMap<String, PastUse>> =
            serde_json::from_slice(json).map_err(|error| damaged(error.to_string()))?;
        let times = stored.runs.iter().flat_map(|run| [Some(run.submit_ms), run.start_ms, run.end_ms]).flatten();
        let mut times =
            times.chain(stored.past_use.values().map(|own| own.at_ms)).chain(stored.moves_ms.iter().copied());
        if !times.all(|time_ms| TIMES_MS.contains(&time_ms)) {
            return Err(damaged("a time is out of range".into()));
        }
        stored.runs.into_iter().for_each(|run| self.learn(run));
        self.past_use.extend(stored.past_use);
        self.moves_ms.extend(stored.moves_ms);
        Ok(())
    }

    /// These nodes, and the pods that have ended or still run, as one file that a replay reads.
    pub fn trace(&self, nodes: &[Node], running: &[Run], now_ms: i64) -> String {
        #[derive(Serialize)]
        struct Trace<'a> {
            nodes: Vec<NodeObject<'a>>,
            jobs: Vec<Row<'a>>,
        }
        let mut runs = Vec::from_iter(self.runs.iter().chain(running));
        runs.sort_by_key(|run| run.submit_ms);
        // Names come back. A gang's is another gang's once one of its pods has ended.
        let (mut names, mut gangs) = (HashMap::<String, u32>::new(), HashMap::<&String, (usize, &Run, i64)>::new());
        let jobs = Vec::from_iter(runs.into_iter().enumerate().map(|(at, run)| {
            let key = format!("{}/{}", run.namespace, run.name);
            let count = *names.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
            let (mut job, own) = (
                run.job(if count > 1 { format!("{key} ({count})") } else { key }),
                (at, run, run.end_ms.unwrap_or(i64::MAX)),
            );
            let gang = run.gang.as_ref().map(|name| {
                let known = gangs.entry(name).or_insert(own);
                *known = if run.submit_ms >= known.2 { own } else { (known.0, known.1, known.2.min(own.2)) };
                (format!("{name} ({})", known.0 + 1), known.1)
            });
            let (terms, first) = (job.terms_mut(), gang.as_ref().map_or(run, |gang| gang.1));
            (terms.team, terms.priority, terms.movable) = (first.team.clone(), first.priority, run.movable);
            (terms.submit_ms, terms.duration_ms, terms.gang) =
                (Some(run.submit_ms), Some(run.ran_ms(now_ms)), gang.map(|gang| gang.0));
            Row(job, run)
        }));
        serde_json::to_string(&Trace { nodes: nodes.iter().map(NodeObject).collect(), jobs })
            .expect("its keys are text")
    }
}

struct Row<'a>(Job, &'a Run);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(job, run), mut fields) = (self, Fields(serializer.serialize_map(None)?));
        fields.job(job)?;
        fields.put_named("user", Some(&run.namespace))?;
        fields.put_named("project", Some(&run.workload))?;
        fields.put_named("time_limit", run.limit_ms.map(seconds))?;
        fields.put_named("wait", Some(run.past_job().wait_s))?;
        fields.put_named("state", Some(if run.end_ms.is_some() { "completed" } else { "running" }))?;
        fields.0.end()
    }
}
