//! What a cluster's lock guards, and a change to that.

use std::sync::Arc;

use parking_lot::Mutex;

use super::contents::{Contents, Edits};
use super::receipt::Receipt;

#[derive(Default)]
pub struct State {
    pub contents: Option<Contents>,
    pub version: u64,
    /// That of the latest change. Whoever has seen the state waits for it, so nobody is told what a crash could undo.
    pub receipt: Option<Receipt>,
}

/// One request's change, on its way to the store.
pub struct Change {
    /// The cluster's.
    pub name: String,
    pub state: Arc<Mutex<State>>,
    pub edits: Edits,
    pub version: u64,
    pub is_creation: bool,
    /// The cluster that it deleted.
    pub deleted: Option<Contents>,
    /// The version and the receipt that it replaced.
    pub before: (u64, Option<Receipt>),
}

impl Change {
    /// Takes it back from its state, which the caller has locked. Every later change has been taken back already.
    pub fn undo(self, state: &mut State) {
        (state.version, state.receipt) = self.before;
        state.contents = self.deleted.or(state.contents.take()).filter(|_| !self.is_creation);
        state.contents.iter_mut().for_each(|contents| contents.undo(&self.edits));
    }
}
