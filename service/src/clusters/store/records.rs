//! The stored format.
//!
//! A key is a cluster's name, a zero, a letter for the kind of record, and a number in eight big-endian bytes. The
//! store's own records have the empty name, and so come first.

use std::collections::BTreeMap;

use swarmfit_solver::cluster::{self, Booking, Cluster, Edit, Settings};
use swarmfit_solver::model::Node;

use super::disk::{Disk, Error, Sink};
use crate::clusters::contents::{Contents, Finished};
use crate::clusters::handle::{Change, State};

/// Raise it, and migrate, with any change that an earlier release would misread.
const FORMAT_VERSION: u64 = 1;

/// The store's own, each a number in decimal.
const FORMAT: u8 = b'#';
const HIGHEST_DELETED_VERSION: u8 = b'd';
/// A cluster's. The version is a number in decimal, and the rest are JSON.
const VERSION: u8 = b'v';
const SETTINGS: u8 = b's';
const NODE: u8 = b'n';
const JOB: u8 = b'j';
const FINISHED: u8 = b'f';
const ANSWER: u8 = b'a';

fn key(name: &str, kind: u8, number: u64) -> Vec<u8> {
    [name.as_bytes(), &[0, kind], &number.to_be_bytes()].concat()
}

fn split_key(key: &[u8]) -> Option<(&str, u8, u64)> {
    let (rest, number) = key.split_last_chunk()?;
    let (name, [0, kind]) = rest.split_last_chunk()? else { return None };
    Some((str::from_utf8(name).ok()?, *kind, u64::from_be_bytes(*number)))
}

fn set_number(sink: &mut Sink, name: &str, kind: u8, number: u64) -> Result<(), Error> {
    sink.set(&key(name, kind, 0), Some(number.to_string().as_bytes()))
}

fn number(value: &[u8]) -> Result<u64, Error> {
    Ok(str::from_utf8(value)?.parse()?)
}

pub fn write(sink: &mut Sink, changes: &[Change]) -> Result<(), Error> {
    for change in changes {
        let name = &change.handle.name;
        if change.deleted.is_some() {
            sink.replace_between(&key(name, 0, 0), &key(name, u8::MAX, 0), [])?;
            let highest = sink.get(&key("", HIGHEST_DELETED_VERSION, 0))?.map_or(Ok(0), |value| number(&value))?;
            set_number(sink, "", HIGHEST_DELETED_VERSION, highest.max(change.version))?;
        } else {
            write_records(sink, name, records_of(change)?)?;
            set_number(sink, name, VERSION, change.version)?;
        }
    }
    Ok(())
}

/// One of a cluster's records. With an empty value, it is removed.
struct Record {
    kind: u8,
    number: u64,
    value: Vec<u8>,
}

impl Record {
    fn stored(&self) -> Option<&[u8]> {
        Some(&self.value[..]).filter(|value| !value.is_empty())
    }
}

fn records_of(change: &Change) -> Result<Vec<Record>, Error> {
    let (mut records, mut buffer) = (Vec::with_capacity(change.edits.len()), Vec::new());
    // Copying out of one buffer is quicker than growing one for each record.
    let mut record = |kind, number, write: &dyn Fn(&mut Vec<u8>)| {
        buffer.clear();
        write(&mut buffer);
        Record { kind, number, value: buffer.clone() }
    };
    records.extend(change.edits.cluster.iter().map(|edit| match edit {
        Edit::Node { number, after, .. } => {
            record(NODE, *number, &|out| after.iter().for_each(|node| cluster::write_node(out, node)))
        }
        Edit::Job { number, after, .. } => {
            record(JOB, *number, &|out| after.iter().for_each(|job| cluster::write_job(out, job)))
        }
        Edit::Settings { after, .. } => record(SETTINGS, 0, &|out| out.extend(after.to_json())),
    }));
    records.extend(change.edits.finished.iter().map(|edit| {
        let added = edit.is_added.then_some(&edit.entry);
        record(FINISHED, edit.number, &|out| {
            added.iter().for_each(|job| cluster::write_finished(out, &job.booking, job.ending));
        })
    }));
    for edit in &change.edits.answers {
        let value = edit.is_added.then(|| serde_json::to_vec(&*edit.entry)).transpose()?.unwrap_or_default();
        records.push(Record { kind: ANSWER, number: edit.number, value });
    }
    Ok(records)
}

/// Of records with one key, the last counts. A batch's jobs have consecutive numbers, so they go in as one run.
fn write_records(sink: &mut Sink, name: &str, mut records: Vec<Record>) -> Result<(), Error> {
    records.reverse();
    records.sort_by_key(|record| (record.kind, record.number));
    records.dedup_by_key(|record| (record.kind, record.number));
    let key_of = |record: &Record| key(name, record.kind, record.number);
    for run in records.chunk_by(|record, next| record.kind == next.kind && record.number + 1 == next.number) {
        if let [first, .., last] = run {
            let stored = run.iter().filter_map(|record| record.stored().map(|value| (key_of(record), value)));
            sink.replace_between(&key_of(first), &key(name, last.kind, last.number + 1), stored)?;
        } else {
            sink.set(&key_of(&run[0]), run[0].stored())?;
        }
    }
    Ok(())
}

#[derive(Default)]
pub struct Recovered {
    pub states: BTreeMap<String, State>,
    pub highest_deleted_version: u64,
}

/// One cluster's records.
#[derive(Default)]
struct Parts {
    version: u64,
    settings: Settings,
    nodes: Vec<(u64, Node)>,
    jobs: Vec<(u64, Booking)>,
    contents: Contents,
}

/// Reads every cluster back as it was stored; nothing is placed again. An empty store is given its format version.
pub fn recover(disk: &mut Disk) -> Result<Recovered, Error> {
    let (mut recovered, mut format) = (Recovered::default(), None);
    let mut clusters: BTreeMap<String, Parts> = BTreeMap::new();
    disk.scan(|key, value| {
        match split_key(key).ok_or("it holds a record that swarmfit did not write")? {
            ("", FORMAT, _) => format = Some(check_format(number(value)?)?),
            _ if format.is_none() => return Err("it has no format version".into()),
            ("", HIGHEST_DELETED_VERSION, _) => recovered.highest_deleted_version = number(value)?,
            (name, kind, number) => {
                let parts = clusters.entry(name.into()).or_default();
                parts.read(kind, number, value).map_err(|error| damaged(name, &error))?;
            }
        }
        Ok(())
    })?;
    if format.is_none() {
        disk.commit(|sink| set_number(sink, "", FORMAT, FORMAT_VERSION))?;
    }
    for (name, parts) in clusters {
        let state = parts.into_state().map_err(|error| damaged(&name, &error))?;
        recovered.states.insert(name, state);
    }
    Ok(recovered)
}

fn check_format(version: u64) -> Result<u64, Error> {
    if version == FORMAT_VERSION {
        return Ok(version);
    }
    let cause = format!("it has format version {version}, and this swarmfit reads version {FORMAT_VERSION}");
    Err(format!("{cause}; use the swarmfit that wrote it").into())
}

fn damaged(name: &str, error: &Error) -> Error {
    format!("cluster {name:?} cannot be read: {error}").into()
}

impl Parts {
    fn read(&mut self, kind: u8, position: u64, value: &[u8]) -> Result<(), Error> {
        match kind {
            VERSION => self.version = number(value)?,
            SETTINGS => self.settings = Settings::from_json(value.into())?,
            NODE => self.nodes.push((position, cluster::read_node(value.into())?)),
            JOB => self.jobs.push((position, cluster::read_job(value)?)),
            ANSWER => self.contents.answers.recover(position, serde_json::from_slice(value)?),
            FINISHED => {
                let (booking, ending) = cluster::read_finished(value)?;
                self.contents.finished.recover(position, Finished { booking, ending });
            }
            _ => return Err("it has a record of an unknown kind".into()),
        }
        Ok(())
    }

    fn into_state(self) -> Result<State, Error> {
        let Self { version, settings, nodes, jobs, mut contents } = self;
        contents.cluster = Cluster::recover(nodes, jobs, settings)?;
        let now_ms = crate::clusters::now_ms();
        contents.cluster.warm_up(now_ms)?;
        for (number, booking) in &contents.cluster.view().jobs {
            crate::clusters::recent_jobs::note_start(&mut contents.retuner, *number, booking, now_ms);
        }
        Ok(State { contents: Some(contents), version, receipt: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_written_in_runs_are_those_written_one_by_one() {
        let folder = tempfile::tempdir().unwrap();
        let mut disk = Disk::open(folder.path()).unwrap();
        let (mut random, mut expected) = (fastrand::Rng::with_seed(1), BTreeMap::new());
        for _ in 0..40 {
            let name = ["a", "ab"][random.usize(..2)];
            let mut records = Vec::new();
            for _ in 0..random.usize(..8) {
                let (kind, first, most_bytes) =
                    ([JOB, NODE][random.usize(..2)], random.u64(..400), random.usize(..4) * 99);
                for number in first..=first + random.u64(..3).pow(8) {
                    let value = vec![random.u8(..); random.usize(..=most_bytes)];
                    expected.insert(key(name, kind, number), value.clone());
                    records.push(Record { kind, number, value });
                }
            }
            expected.retain(|_, value| !value.is_empty());
            disk.commit(|sink| write_records(sink, name, records)).unwrap();
            let mut found = BTreeMap::new();
            disk.scan(|key, value| {
                found.insert(key.to_vec(), value.to_vec());
                Ok(())
            })
            .unwrap();
            assert_eq!(found, expected);
        }
        assert!(expected.len() > 500);
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let mut disk = Disk::open(folder.path()).unwrap();
        disk.commit(|sink| set_number(sink, "", FORMAT, FORMAT_VERSION + 1)).unwrap();
        assert!(recover(&mut disk).err().unwrap().to_string().contains("format version 2"));
    }
}
