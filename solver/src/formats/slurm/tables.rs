//! The tables of `squeue` and `sacct`, whose columns get the keys that `scontrol` uses.

use crate::InputError;

/// The key, then the titles of `squeue` and `sacct` that mean it.
const COLUMNS: [(&str, &[&str]); 31] = [
    ("JobId", &["JOBID", "JobID", "JobIDRaw"]),
    ("JobName", &["NAME", "JobName"]),
    ("JobState", &["STATE", "ST", "State"]),
    // That of `sacct` is one that the job once had.
    ("Reason", &["REASON"]),
    ("Partition", &["PARTITION", "Partition"]),
    ("NodeList", &["NODELIST", "NodeList"]),
    ("NodeListOrReason", &["NODELIST(REASON)"]),
    ("NumNodes", &["NODES", "NNodes", "ReqNodes"]),
    ("NumCPUs", &["CPUS", "NCPUS", "ReqCPUS"]),
    ("NumTasks", &["TASKS"]),
    ("MinCPUsNode", &["MIN_CPUS"]),
    ("MinMemory", &["MIN_MEMORY"]),
    ("AllocTRES", &["TRES_ALLOC", "AllocTRES"]),
    ("ReqTRES", &["ReqTRES"]),
    ("TresPerNode", &["TRES_PER_NODE", "GRES", "ReqGRES"]),
    ("TresPerJob", &["TRES_PER_JOB"]),
    ("TresPerTask", &["TRES_PER_TASK"]),
    ("CpusPerTres", &["CPUS_PER_TRES"]),
    ("TimeLimit", &["TIME_LIMIT", "Timelimit"]),
    ("RunTime", &["TIME", "Elapsed"]),
    ("SubmitTime", &["SUBMIT_TIME", "Submit"]),
    ("StartTime", &["START_TIME", "Start"]),
    ("Priority", &["PRIORITY", "Priority"]),
    ("Reservation", &["RESERVATION", "Reservation"]),
    ("Features", &["FEATURES", "Constraints"]),
    ("ReqNodeList", &["REQ_NODES"]),
    ("ExcNodeList", &["EXC_NODES"]),
    ("OverSubscribeCell", &["OVER_SUBSCRIBE"]),
    ("Exclusive", &["EXCLUSIVE"]),
    ("UserId", &["USER", "User"]),
    ("Account", &["ACCOUNT", "Account"]),
];
/// Without one of these, nothing says what a job asks for.
const AMOUNTS: [&str; 3] = ["AllocTRES", "ReqTRES", "TresPerNode"];
const MAX_COLUMNS: usize = 256;

pub(super) struct Table {
    pub layout: Layout,
    /// Each column's key, or nothing for one that is not used.
    keys: Vec<&'static str>,
    /// Where each title starts, if the columns are padded and not joined by `|`.
    starts: Option<Vec<usize>>,
}

impl Table {
    /// `None` if the line is not the header of such a table. One of our own tables has `memory_mib`.
    pub fn with_header(line: &str) -> Option<Self> {
        if !line.contains("JOBID") && !line.contains("JobID") || line.contains([',', ';', '\t', '"', '=']) {
            return None;
        }
        let is_joined = line.contains('|');
        let titles: Vec<&str> = if is_joined { line.split('|').collect() } else { line.split_whitespace().collect() };
        let key =
            |title: &&str| COLUMNS.iter().find(|column| column.1.contains(&title.trim())).map_or("", |column| column.0);
        let keys: Vec<&str> = titles.iter().map(key).collect();
        let has_any = |names: &[&str]| titles.iter().any(|title| names.contains(&title.trim().to_lowercase().as_str()));
        let is_ours = has_any(&["memory_mib", "duration"]);
        let is_squeue = line.contains("JOBID") && !has_any(&["elapsed", "submit", "start"]);
        let starts = titles.iter().map(|title| title.as_ptr().addr() - line.as_ptr().addr());
        (keys.contains(&"JobId") && keys.contains(&"JobState") && keys.len() <= MAX_COLUMNS && !is_ours).then(|| Self {
            layout: if is_squeue { Layout::Present } else { Layout::Sacct },
            starts: (!is_joined).then(|| starts.collect()),
            keys,
        })
    }

    pub fn check(&self) -> Result<(), InputError> {
        let refuse = |code, cause, remedy| Err(InputError::new(code, cause, remedy));
        match self.layout {
            Layout::Sacct if self.starts.is_some() => {
                refuse("invalid_value", "sacct cuts its padded columns short", "run sacct with --parsable2")
            }
            _ if AMOUNTS.iter().any(|key| self.keys.contains(key)) => Ok(()),
            Layout::Sacct => refuse(
                "missing_column",
                "no column says what the jobs ask for",
                "add ReqTRES and AllocTRES to sacct's --format",
            ),
            Layout::Present => refuse(
                "missing_column",
                "no column says what the jobs ask for",
                "give the output of `scontrol -d show job`, or of `squeue -o %all`",
            ),
        }
    }

    pub fn row<'a>(&self, line: &'a str) -> Result<Vec<(&'a str, &'a str)>, InputError> {
        let cells = match &self.starts {
            Some(starts) => padded_cells(line, starts),
            None => self.joined_cells(line),
        };
        let cells = cells.ok_or_else(|| {
            let cause = format!("the row does not have the header's {} columns", self.keys.len());
            InputError::new(
                "invalid_value",
                cause,
                "check that it is not cut short, and that the columns are joined by |",
            )
        })?;
        Ok(self
            .keys
            .iter()
            .copied()
            .zip(cells.into_iter().map(str::trim))
            .filter(|field| !field.0.is_empty())
            .collect())
    }

    /// Nothing is quoted, so a row with too many cells has a `|` in its features or its name.
    fn joined_cells<'a>(&self, line: &'a str) -> Option<Vec<&'a str>> {
        let mut cells: Vec<&str> = line.split('|').collect();
        let extra = cells.len().checked_sub(self.keys.len())?;
        if extra > 0 {
            let [features, name] = ["Features", "JobName"].map(|key| self.keys.iter().position(|other| *other == key));
            let is_unset = |at: usize| {
                ["(null)", ""].contains(&cells[if name.is_some_and(|name| name < at) { at + extra } else { at }])
            };
            let first = features.filter(|&at| !is_unset(at)).or(name)?;
            let start = cells[first].as_ptr().addr() - line.as_ptr().addr();
            let length: usize = cells.drain(first..=first + extra).map(|cell| cell.len() + 1).sum();
            cells.insert(first, &line[start..start + length - 1]);
        }
        Some(cells)
    }
}

/// `squeue` pads on the right unless told otherwise, so an empty cell can be found under its title.
fn padded_cells<'a>(line: &'a str, starts: &[usize]) -> Option<Vec<&'a str>> {
    let words: Vec<&str> = line.split_whitespace().collect();
    if words.len() == starts.len() {
        return Some(words);
    }
    let ends = starts.iter().skip(1).copied().chain([line.len()]);
    starts.iter().zip(ends).map(|(&start, end)| line.get(start.min(line.len())..end.min(line.len()))).collect()
}

/// Which of Slurm's commands wrote a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::formats) enum Layout {
    /// `scontrol show` or `squeue`.
    Present,
    Sacct,
}
