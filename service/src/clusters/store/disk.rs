//! Keys and values in one redb file.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use redb::{Database, KeyRange, ReadableDatabase, ReadableTable, Table, TableDefinition};

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("records");
/// Everything is in memory anyway, so the cache only serves the pages that change.
const CACHE_BYTES: usize = 32 << 20;

const REMEDY: &str = "restore it from a backup, or move it away to start with no clusters";

pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub struct Disk {
    path: PathBuf,
    /// `None` after a failure, from which redb recovers only by opening the file again.
    database: Option<Database>,
    /// What the failed commit replaced, in order. It may have reached the disk all the same.
    replaced: Replaced,
    /// redb's own lock would lapse while the file is closed.
    _lock: File,
}

type Replaced = Vec<(Vec<u8>, Option<Vec<u8>>)>;

/// Takes the writes of one commit.
pub struct Sink<'t> {
    table: Table<'t, &'static [u8], &'static [u8]>,
    replaced: &'t mut Replaced,
}

impl Disk {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let to_sync = folders_to_sync(folder)?;
        std::fs::create_dir_all(folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::from("another swarmfit is using it; give each server a folder of its own")
            }
            TryLockError::Error(error) => error.into(),
        })?;
        let mut disk = Self { path: folder.join("state.redb"), database: None, replaced: Vec::new(), _lock: lock };
        match std::fs::metadata(&disk.path) {
            Ok(file) if file.len() == 0 => return Err(format!("state.redb is empty; {REMEDY}").into()),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => create(&disk.path)?,
            Err(error) => return Err(error.into()),
        }
        disk.mend()
            .map_err(|error| format!("state.redb cannot be opened ({error}); if it is cut or damaged, {REMEDY}"))?;
        for folder in to_sync.iter().filter(|_| cfg!(unix)) {
            File::open(folder)?.sync_all()?;
        }
        Ok(disk)
    }

    /// Visits the records of these keys, in order.
    pub fn scan(
        &self,
        keys: impl KeyRange<&'static [u8]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let table = match self.database()?.begin_read()?.open_table(RECORDS) {
            Err(redb::TableError::TableDoesNotExist(_)) => return Ok(()),
            table => table?,
        };
        for record in table.range(keys)? {
            let (key, value) = record?;
            visit(key.value(), value.value())?;
        }
        Ok(())
    }

    /// After a failure, nothing works until [`Self::mend`] has.
    pub fn commit(&mut self, write: impl FnOnce(&mut Sink) -> Result<(), Error>) -> Result<(), Error> {
        let mut replaced = Vec::new();
        let outcome = self.database().and_then(|database| {
            let transaction = database.begin_write()?;
            write(&mut Sink { table: transaction.open_table(RECORDS)?, replaced: &mut replaced })?;
            Ok(transaction.commit()?)
        });
        if outcome.is_err() {
            self.database = None;
            if self.replaced.is_empty() {
                self.replaced = replaced;
            }
        }
        outcome
    }

    /// Opens the file, as it was before any commit that failed.
    pub fn mend(&mut self) -> Result<(), Error> {
        self.database = None;
        let mut builder = Database::builder();
        self.database = Some(builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).open(&self.path)?);
        let Some(astray) = Some(self.astray()?).filter(|astray| !astray.is_empty()) else { return Ok(()) };
        self.commit(|sink| astray.iter().try_for_each(|(key, value)| sink.set(key, value.as_deref())))?;
        self.replaced.clear();
        Ok(())
    }

    /// The records that a failed commit did change, with what they should be. A full disk has usually changed none.
    fn astray(&mut self) -> Result<Replaced, Error> {
        let mut astray = Vec::new();
        let first_values: std::collections::BTreeMap<_, _> = self.replaced.iter().rev().cloned().collect();
        if !first_values.is_empty() {
            let table = self.database()?.begin_read()?.open_table(RECORDS)?;
            for (key, value) in first_values {
                if table.get(key.as_slice())?.as_ref().map(|found| found.value()) != value.as_deref() {
                    astray.push((key, value));
                }
            }
        }
        self.replaced.clone_from(&astray);
        Ok(astray)
    }

    fn database(&self) -> Result<&Database, Error> {
        self.database.as_ref().ok_or_else(|| "the file is closed".into())
    }
}

/// The file appears whole, so that an empty one is known to have lost its content.
fn create(path: &Path) -> Result<(), Error> {
    let partial = path.with_extension("new");
    File::create(&partial)?;
    drop(Database::create(&partial)?);
    Ok(std::fs::rename(partial, path)?)
}

impl Sink<'_> {
    /// `None` removes the record.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        let before = match value {
            Some(value) => self.table.insert(key, value)?,
            None => self.table.remove(key)?,
        };
        self.replaced.push((key.to_vec(), before.map(|before| before.value().to_vec())));
        Ok(())
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.table.get(key)?.map(|value| value.value().to_vec()))
    }

    /// Removes the records from `first` to before `end`, and gives their values in order.
    pub fn take_between(&mut self, first: &[u8], end: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let known = self.replaced.len();
        self.replace_between(first, end, [])?;
        self.replaced[known..].sort_unstable();
        Ok(self.replaced[known..].iter().filter_map(|(_, value)| value.clone()).collect())
    }

    /// Makes `records`, which ascend, the only ones from `first` to before `end`. Each page is rewritten once, where
    /// [`Self::set`] would rewrite it for each record.
    pub fn replace_between<'r>(
        &mut self,
        first: &[u8],
        end: &[u8],
        records: impl IntoIterator<Item = (Vec<u8>, &'r [u8])>,
    ) -> Result<(), Error> {
        self.table.retain_in(first..end, |key, value| {
            self.replaced.push((key.to_vec(), Some(value.to_vec())));
            false
        })?;
        let mut gap = self.table.lower_bound_mut(Bound::Included(first))?;
        for (key, value) in records {
            gap.insert_before(key.as_slice(), value)?;
            self.replaced.push((key, None));
        }
        Ok(gap.close()?)
    }
}

/// A new file or folder is durable only once its parent is synced. So these are the folder, and the parent of each
/// part of its path that is yet to be made.
fn folders_to_sync(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|part| !part.exists()).count();
    Ok(folder.ancestors().take(missing + 1).map(Path::to_path_buf).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_that_was_reported_as_failed_is_taken_back_even_if_it_landed() {
        let folder = tempfile::tempdir().unwrap();
        let mut disk = Disk::open(folder.path()).unwrap();
        disk.commit(|sink| [b"a", b"b", b"d", b"e"].iter().try_for_each(|key| sink.set(*key, Some(b"1")))).unwrap();
        let mut replaced = Vec::new();
        disk.commit(|sink| {
            for (key, value) in [(b"a", Some(&b"2"[..])), (b"a", Some(b"3")), (b"b", None), (b"c", Some(b"2"))] {
                sink.set(key, value)?;
            }
            sink.replace_between(b"c", b"g", [(b"e".to_vec(), &b"2"[..]), (b"f".to_vec(), b"2")])?;
            replaced.clone_from(sink.replaced);
            Ok(())
        })
        .unwrap();

        disk.replaced = replaced;
        disk.mend().unwrap();
        let mut records = Vec::new();
        disk.scan(.., |key, value| {
            records.push([key, value].concat());
            Ok(())
        })
        .unwrap();
        assert_eq!(records, [b"a1", b"b1", b"d1", b"e1"]);
    }

    #[test]
    fn the_parent_of_each_new_folder_is_synced() {
        let root = tempfile::tempdir().unwrap();
        let [outer, inner] = ["a", "a/b"].map(|path| root.path().join(path));
        assert_eq!(folders_to_sync(&inner).unwrap(), [&inner, &outer, root.path()]);
        assert_eq!(folders_to_sync(root.path()).unwrap(), [root.path()]);
    }
}
