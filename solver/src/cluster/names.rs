//! Finds things by name.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::Booking;
use crate::model::Node;

/// Callers choose the names, so the hash is seeded at random.
pub(super) type ByName<T> = HashMap<String, T, RandomState>;

/// Records and their numbers. A record is its own key, so no name is copied.
pub(super) struct NameIndex<T>(HashMap<Key<T>, u64, RandomState>);

pub(super) trait Named {
    fn name(&self) -> &str;
}

struct Key<T>(Arc<T>);

impl<T> Default for NameIndex<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Named> NameIndex<T> {
    pub fn get(&self, name: &str) -> Option<(u64, &Arc<T>)> {
        self.0.get_key_value(name).map(|(key, &number)| (number, &key.0))
    }

    /// No record may have its name.
    pub fn insert(&mut self, number: u64, record: &Arc<T>) {
        self.0.insert(Key(Arc::clone(record)), number);
    }

    pub fn remove(&mut self, record: &T) {
        self.0.remove(record.name());
    }
}

impl Named for Node {
    fn name(&self) -> &str {
        &self.name
    }
}

impl Named for Booking {
    fn name(&self) -> &str {
        &self.job.name
    }
}

impl<T: Named> Borrow<str> for Key<T> {
    fn borrow(&self) -> &str {
        self.0.name()
    }
}

impl<T: Named> Hash for Key<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.name().hash(hasher);
    }
}

impl<T: Named> PartialEq for Key<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.name() == other.0.name()
    }
}

impl<T: Named> Eq for Key<T> {}
