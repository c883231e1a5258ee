//! What the ledger asks to have done to the cluster.

use std::sync::Arc;

use swarmfit_solver::formats::kubernetes::{ClaimWrite, Pod};

#[derive(Debug, Default)]
pub struct Orders {
    pub evictions: Vec<Evictions>,
    pub notes: Vec<Note>,
    pub withdrawals: Vec<ClaimWrite>,
    /// The pods that the scheduler must be made to try again.
    pub woken: Vec<Arc<Pod>>,
    /// How many moves were planned, whether or not they are made.
    pub moves: usize,
}

/// All of them go, or none.
#[derive(Debug)]
pub struct Evictions {
    pub victims: Vec<Arc<Pod>>,
    /// The reason of their events, and what follows "since" there.
    pub reason: &'static str,
    pub why: String,
}

/// An event of a pod, which `kubectl describe` shows.
#[derive(Debug)]
pub struct Note {
    pub pod: Arc<Pod>,
    pub reason: &'static str,
    pub text: String,
}
