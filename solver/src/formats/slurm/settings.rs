//! What Slurm's configuration or version must be, where the same output means different things.

use super::entry::{Entry, Memory};
use super::host::Host;
use crate::formats::notes::Notes;

pub(super) fn infer(hosts: &[Host], entries: &mut [Entry], notes: &mut Notes) {
    infer_memory_tracking(hosts, entries, notes);
    infer_exclusive(entries, notes);
}

/// A request for no memory is one for a node's whole memory, unless Slurm tracks none. Then every job shows that.
fn infer_memory_tracking(hosts: &[Host], entries: &mut [Entry], notes: &mut Notes) {
    let (used, asks_for_none) =
        (|| hosts.iter().flat_map(|host| &host.used), |entry: &Entry| entry.request.memory == Memory::PerNode(0));
    let is_shown = used().any(|used| used.cpu_milli > 0 && used.memory_mib == Some(0));
    let is_likely = entries.len() > 1 && entries.iter().all(asks_for_none);
    if used().all(|used| used.memory_mib.unwrap_or(0) == 0) && (is_shown || is_likely) {
        for entry in entries.iter_mut().filter(|entry| asks_for_none(entry)) {
            entry.request.memory = Memory::Total(0);
            if !is_shown {
                notes.add(
                    "job",
                    "that ask for no memory, which is taken to be untracked since all do",
                    &entry.id.name(),
                );
            }
        }
    }
}

/// Before 26.05, `squeue` prints `OK` for an ordinary job and `NO` for an exclusive one. From then on, `NO` for both.
fn infer_exclusive(entries: &mut [Entry], notes: &mut Notes) {
    let is_older = entries.iter().any(|entry| entry.request.oversubscribe_cell.as_deref() == Some("OK"));
    for entry in entries.iter_mut().filter(|entry| entry.request.oversubscribe_cell.as_deref() == Some("NO")) {
        entry.request.is_exclusive = is_older;
        if !is_older {
            notes.add(
                "job",
                "with OVER_SUBSCRIBE NO and no column EXCLUSIVE, taken to share their nodes",
                &entry.id.name(),
            );
        }
    }
}
