//! A commit appends its changes to a journal, in a few large pages. Now and then a checkpoint merges those into the
//! records, which costs less than each commit doing so: only a record's last value is written, in the order of the keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::disk::{Error, Sink};
use super::keys::{HIGHEST_DELETED_VERSION, JOURNAL, key, number, set_number};

/// With its key, a page fits a block of 64 KiB. The file's blocks come in powers of two.
const PAGE_BYTES: usize = 63 << 10;
/// These bound a checkpoint's time, during which commits wait.
const CHECKPOINT_BYTES: usize = 4 << 20;
const CHECKPOINT_PAGES: usize = 1024;

/// A page is a run of these in the postcard encoding, so their order and their fields are a stored format.
#[derive(Serialize, Deserialize)]
pub enum Entry<'a> {
    /// The entries that follow are this cluster's.
    Cluster { name: &'a str },
    /// All its records go.
    Deleted { version: u64 },
    /// With an empty value, the record goes.
    Record { kind: u8, number: u64, value: &'a str },
}

#[derive(Default)]
pub struct Journal {
    last_number: u64,
    /// Since a checkpoint was last tried.
    pages: usize,
    bytes: usize,
}

/// Takes the entries of one commit.
pub struct Entries<'a, 't> {
    journal: &'a mut Journal,
    sink: &'a mut Sink<'t>,
    page: Vec<u8>,
}

impl Journal {
    pub fn count_page(&mut self, number: u64, page: &[u8]) {
        (self.last_number, self.pages, self.bytes) = (number, self.pages + 1, self.bytes + page.len());
    }

    pub fn append(
        &mut self,
        sink: &mut Sink,
        write: impl FnOnce(&mut Entries) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut entries = Entries { journal: self, sink, page: Vec::new() };
        write(&mut entries)?;
        entries.store(entries.page.len())
    }

    /// Whether to try a checkpoint now. If that fails, the next is due after as many commits again.
    pub fn take_due(&mut self) -> bool {
        let is_due = self.bytes >= CHECKPOINT_BYTES || self.pages >= CHECKPOINT_PAGES;
        if is_due {
            (self.pages, self.bytes) = (0, 0);
        }
        is_due
    }
}

impl Entries<'_, '_> {
    pub fn push(&mut self, entry: Entry) -> Result<(), Error> {
        let bytes_before = self.page.len();
        self.page = postcard::to_extend(&entry, std::mem::take(&mut self.page))?;
        if self.page.len() > PAGE_BYTES && bytes_before > 0 { self.store(bytes_before) } else { Ok(()) }
    }

    /// Makes a page of the first bytes.
    fn store(&mut self, bytes: usize) -> Result<(), Error> {
        let (number, page) = (self.journal.last_number + 1, &self.page[..bytes]);
        self.sink.set(&key("", JOURNAL, number), Some(page))?;
        self.journal.count_page(number, page);
        self.page.drain(..bytes);
        Ok(())
    }
}

/// What a journal changes in all.
#[derive(Default)]
pub struct Overlay<'a> {
    clusters: BTreeMap<&'a str, ClusterOverlay<'a>>,
    pub highest_deleted_version: u64,
}

#[derive(Default)]
struct ClusterOverlay<'a> {
    was_deleted: bool,
    /// By kind and number, with one value for each.
    records: Vec<((u8, u64), &'a [u8])>,
}

impl<'a> Overlay<'a> {
    pub fn of(pages: &'a [Vec<u8>]) -> Result<Self, Error> {
        let (mut overlay, mut current) = (Self::default(), None);
        for mut rest in pages.iter().map(Vec::as_slice) {
            while !rest.is_empty() {
                let entry;
                (entry, rest) = postcard::take_from_bytes(rest)?;
                match (entry, &mut current) {
                    (Entry::Cluster { name }, _) => current = Some(overlay.clusters.entry(name).or_default()),
                    (_, None) => return Err("an entry belongs to no cluster".into()),
                    (Entry::Deleted { version }, Some(cluster)) => {
                        **cluster = ClusterOverlay { was_deleted: true, records: Vec::new() };
                        overlay.highest_deleted_version = overlay.highest_deleted_version.max(version);
                    }
                    (Entry::Record { kind, number, value }, Some(cluster)) => {
                        cluster.records.push(((kind, number), value.as_bytes()));
                    }
                }
            }
        }
        for ClusterOverlay { records, .. } in overlay.clusters.values_mut() {
            // The sort is stable, so the last value comes first and stays.
            records.reverse();
            records.sort_by_key(|record| record.0);
            records.dedup_by_key(|record| record.0);
        }
        Ok(overlay)
    }

    /// Whether it changes or removes this record.
    pub fn replaces(&self, name: &str, kind: u8, number: u64) -> bool {
        self.clusters.get(name).is_some_and(|cluster| {
            cluster.was_deleted || cluster.records.binary_search_by_key(&(kind, number), |record| record.0).is_ok()
        })
    }

    /// The cluster's name, the kind, the number and the value of each record that it sets.
    pub fn records(&self) -> impl Iterator<Item = (&'a str, u8, u64, &'a [u8])> {
        self.clusters.iter().flat_map(|(&name, cluster)| {
            let set = cluster.records.iter().filter(|(_, value)| !value.is_empty());
            set.map(move |&((kind, number), value)| (name, kind, number, value))
        })
    }
}

/// Merges the journal into the records, and empties it.
pub fn checkpoint(sink: &mut Sink) -> Result<(), Error> {
    let pages = sink.take_between(&key("", JOURNAL, 0), &key("", JOURNAL + 1, 0))?;
    let overlay = Overlay::of(&pages)?;
    for (name, cluster) in &overlay.clusters {
        if cluster.was_deleted {
            sink.replace_between(&key(name, 0, 0), &key(name, u8::MAX, 0), [])?;
        }
        // A batch's jobs have consecutive numbers, so they go in as one run.
        for run in cluster.records.chunk_by(|&((kind, number), _), next| next.0 == (kind, number + 1)) {
            let ((kind, first), value) = run[0];
            if run.len() == 1 {
                sink.set(&key(name, kind, first), Some(value).filter(|value| !value.is_empty()))?;
            } else {
                let set = run.iter().filter(|(_, value)| !value.is_empty());
                let records = set.map(|&((_, number), value)| (key(name, kind, number), value));
                sink.replace_between(&key(name, kind, first), &key(name, kind, first + run.len() as u64), records)?;
            }
        }
    }
    let highest = sink.get(&key("", HIGHEST_DELETED_VERSION, 0))?.map_or(Ok(0), |value| number(&value))?;
    if overlay.highest_deleted_version > highest {
        set_number(sink, "", HIGHEST_DELETED_VERSION, overlay.highest_deleted_version)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::disk::Disk;
    use super::super::keys::{JOB, NODE, split_key};
    use super::*;

    type Records = BTreeMap<Vec<u8>, Vec<u8>>;

    /// The clusters' records as a start would see them, and the number of the journal's pages.
    fn read(disk: &Disk) -> (Records, usize) {
        let (mut records, mut pages) = (Records::new(), Vec::new());
        disk.scan(.., |key, value| {
            match split_key(key).unwrap() {
                ("", JOURNAL, _) => pages.push(value.to_vec()),
                ("", ..) => {}
                _ => drop(records.insert(key.to_vec(), value.to_vec())),
            }
            Ok(())
        })
        .unwrap();
        let overlay = Overlay::of(&pages).unwrap();
        records.retain(|key, _| split_key(key).is_some_and(|(name, kind, at)| !overlay.replaces(name, kind, at)));
        records.extend(overlay.records().map(|(name, kind, number, value)| (key(name, kind, number), value.to_vec())));
        (records, pages.len())
    }

    #[test]
    fn the_records_are_those_written_one_by_one_before_and_after_a_checkpoint() {
        let folder = tempfile::tempdir().unwrap();
        let (mut disk, mut journal) = (Disk::open(folder.path()).unwrap(), Journal::default());
        let (mut random, mut expected, mut max_records) = (fastrand::Rng::with_seed(1), Records::new(), 0);
        for version in 1..=60 {
            let name = ["a", "ab"][random.usize(..2)];
            let write = |entries: &mut Entries| {
                entries.push(Entry::Cluster { name })?;
                if version % 23 == 0 {
                    expected.retain(|key, _| split_key(key).unwrap().0 != name);
                    entries.push(Entry::Deleted { version })?;
                }
                for _ in 0..random.usize(..8) {
                    let (kind, first, max_bytes) =
                        ([JOB, NODE][random.usize(..2)], random.u64(..400), random.usize(..4) * 299);
                    for number in first..=first + random.u64(..3).pow(8) {
                        let value = random.alphanumeric().to_string().repeat(random.usize(..=max_bytes));
                        entries.push(Entry::Record { kind, number, value: &value })?;
                        expected.insert(key(name, kind, number), value.into());
                    }
                }
                Ok(())
            };
            disk.commit(|sink| journal.append(sink, write)).unwrap();
            expected.retain(|_, value| !value.is_empty());
            max_records = expected.len().max(max_records);
            assert_eq!(read(&disk).0, expected);
            if version % 5 == 0 {
                disk.commit(checkpoint).unwrap();
                assert_eq!(read(&disk), (expected.clone(), 0));
            }
        }
        assert!(max_records > 500 && journal.last_number > 70);
        let mut highest = None;
        disk.commit(|sink| sink.get(&key("", HIGHEST_DELETED_VERSION, 0)).map(|found| highest = found)).unwrap();
        assert_eq!(highest.unwrap(), b"46");
    }
}
