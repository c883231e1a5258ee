//! Takes a queue through the engine, and turns the result into outcomes.

use crate::engine::Engine;
use crate::engine::fleet::Fleet;
use crate::engine::reasons::Explainer;
use crate::engine::room::Room;
use crate::engine::rules::{Choice, Chooser};
use crate::engine::shapes::{Shape, Shapes};
use crate::model::{Job, Outcome, Placement, Problem, Profiles};

/// Every job is compared with each of these, which must cost less than a search.
const MOST_SMALLEST_REFUSED: usize = 1024;

/// A job, ready to place.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub job: &'a Job,
    pub shape: u32,
    pub workers: u32,
}

/// A problem, compiled.
pub(crate) struct Scene<'a> {
    pub fleet: Fleet<'a>,
    /// What the running jobs leave.
    pub room: Room,
    pub shapes: Shapes,
    pub history: Vec<Entry<'a>>,
    pub running: Vec<Entry<'a>>,
    pub waiting: Vec<Entry<'a>>,
}

impl<'a> Scene<'a> {
    pub fn new(problem: &'a Problem, history: &'a [Job], fleet: Fleet<'a>) -> Self {
        let mut shapes = Shapes::default();
        let mut intern = shapes.interner(&fleet, problem.jobs().len());
        let mut entry = move |job: &'a Job| Entry { job, shape: intern(job), workers: job.workers };
        let history = history.iter().map(&mut entry).collect();
        let running: Vec<Entry> = problem.jobs().iter().filter(|job| job.running.is_some()).map(&mut entry).collect();
        let mut waiting = Vec::with_capacity(problem.jobs().len() - running.len());
        waiting.extend(problem.jobs().iter().filter(|job| job.running.is_none()).map(entry));
        Self { room: Room::new(&fleet), fleet, shapes, history, running, waiting }
    }

    /// Makes the room and the waiting jobs' shapes keep the bounds on slowdown, for a caller with no scheduler.
    pub fn heed_bounds(&mut self, profiles: &Profiles) {
        self.room.heed_bounds(&self.fleet, profiles, self.running.iter().chain(&self.waiting).map(|entry| entry.job));
        for entry in self.waiting.iter_mut().filter(|_| self.room.company.is_some()) {
            entry.shape = self.shapes.intern_in(&self.fleet, &self.room, profiles, entry.job);
        }
    }

    /// The shapes of these jobs, each with its number of workers.
    pub fn tally<'e>(&self, entries: impl IntoIterator<Item = &'e Entry<'e>>) -> Vec<(Shape<'_>, u64)> {
        self.shapes.tally(entries.into_iter().map(|entry| (entry.shape, entry.workers)))
    }

    /// The same for the history, the running jobs and these.
    pub fn known(&self, seen: &[Entry]) -> Vec<(Shape<'_>, u64)> {
        self.tally(self.history.iter().chain(&self.running).chain(seen))
    }

    /// What the caller should know of the cluster.
    pub fn warnings(&self) -> Vec<String> {
        overcommit_warnings(&self.fleet, &self.room)
    }

    /// Places the waiting jobs a window at a time.
    ///
    /// `learn` makes a chooser from the jobs known. If it `relearns`, it is called again whenever they have doubled.
    pub fn place_in_windows<C: Chooser>(
        &self,
        window: usize,
        relearns: bool,
        mut learn: impl FnMut(&Room, &[Entry]) -> C,
        mut arrange: impl FnMut(&mut Placer<C>, &[Entry]) -> Attempt,
    ) -> Placed {
        let (mut seen, mut learnt) = (0, window.min(self.waiting.len()));
        let mut placer = Placer::new(&self.fleet, &self.shapes, &self.room, learn(&self.room, &self.waiting[..learnt]));
        let mut outcomes = Vec::with_capacity(self.waiting.len());
        for entries in self.waiting.chunks(window) {
            seen += entries.len();
            if relearns && seen >= 2 * learnt + self.history.len() + self.running.len() {
                placer.engine.chooser = learn(&placer.engine.room, &self.waiting[..seen]);
                learnt = seen;
            }
            let attempt = arrange(&mut placer, entries);
            placer.settle(entries, &attempt, &mut outcomes);
        }
        Placed { outcomes, room: placer.engine.room }
    }
}

pub(crate) fn overcommit_warnings(fleet: &Fleet, room: &Room) -> Vec<String> {
    let mut nodes: Vec<_> = room.overcommitted.iter().collect();
    nodes.sort_unstable_by_key(|(node, _)| fleet.input_index[*node]);
    let warning = |(node, resource): &(usize, String)| {
        let name = &fleet.nodes[*node].name;
        format!("node {name:?} is overcommitted and takes no new jobs: its running jobs exceed its {resource}")
    };
    nodes.into_iter().map(warning).collect()
}

/// Outcomes, and the room that is left.
pub(crate) struct Placed {
    pub outcomes: Vec<Outcome>,
    pub room: Room,
}

/// Placements that can still be taken back.
#[derive(Clone)]
pub(crate) struct Attempt {
    places: Vec<Choice>,
    /// For each entry that was placed, where its workers start in `places`.
    starts: Vec<Option<u32>>,
}

impl Attempt {
    /// The entries that were placed, with their workers' places.
    pub fn placed<'e>(&self, entries: &'e [Entry<'e>]) -> impl Iterator<Item = (&'e Entry<'e>, &[Choice])> {
        entries.iter().enumerate().filter_map(|(at, entry)| Some((entry, self.places_of(at, entry)?)))
    }

    pub fn is_complete(&self) -> bool {
        self.starts.iter().all(Option::is_some)
    }

    /// Replaces an entry's places. With none it is left out.
    pub fn set(&mut self, at: usize, places: &[Choice]) {
        self.starts[at] = (!places.is_empty()).then_some(self.places.len() as u32);
        self.places.extend(places);
    }

    pub fn places_of(&self, at: usize, entry: &Entry) -> Option<&[Choice]> {
        self.starts[at].map(|start| &self.places[start as usize..][..entry.workers as usize])
    }
}

pub(crate) struct Placer<'a, C> {
    pub engine: Engine<'a, C>,
    shapes: &'a Shapes,
    /// The shapes that are known to fit nowhere.
    refused: Vec<bool>,
    /// Those refused since the last settlement, which may fit once an attempt is undone.
    doubted: Vec<u32>,
    /// The smallest refused shapes. They rule out larger ones with no search.
    smallest_refused: Vec<Shape<'a>>,
    explainer: Explainer,
}

impl<'a, C: Chooser> Placer<'a, C> {
    pub fn new(fleet: &'a Fleet<'a>, shapes: &'a Shapes, room: &Room, chooser: C) -> Self {
        let engine = Engine { fleet, room: room.clone(), chooser };
        Self {
            engine,
            shapes,
            refused: vec![false; shapes.len()],
            doubted: Vec::new(),
            smallest_refused: Vec::new(),
            explainer: Explainer::default(),
        }
    }

    /// Places each entry that fits, taking them by these positions.
    pub fn attempt(&mut self, entries: &[Entry], order: impl IntoIterator<Item = usize>) -> Attempt {
        let mut attempt = Attempt { places: Vec::new(), starts: vec![None; entries.len()] };
        self.top_up(entries, order, &mut attempt);
        attempt
    }

    /// Adds to an attempt each entry that it left out and that fits, taking them by these positions.
    pub fn top_up(&mut self, entries: &[Entry], order: impl IntoIterator<Item = usize>, attempt: &mut Attempt) {
        for at in order {
            let start = attempt.places.len() as u32;
            if attempt.starts[at].is_none() && self.place(&entries[at], &mut attempt.places).is_ok() {
                attempt.starts[at] = Some(start);
            }
        }
    }

    pub fn as_they_come(&mut self, entries: &[Entry]) -> Attempt {
        self.attempt(entries, 0..entries.len())
    }

    pub fn largest_first(&mut self, entries: &[Entry]) -> Attempt {
        let mut order: Vec<usize> = (0..entries.len()).collect();
        order.sort_by_key(|&at| std::cmp::Reverse(self.shapes.get(entries[at].shape).size()));
        self.attempt(entries, order)
    }

    fn place(&mut self, entry: &Entry, places: &mut Vec<Choice>) -> Result<(), u32> {
        if self.refused[entry.shape as usize] {
            return Err(0);
        }
        let shape = self.shapes.get(entry.shape);
        let is_ruled_out = self.smallest_refused.iter().any(|refused| shape.covers(refused));
        let placed = if is_ruled_out { Err(0) } else { self.engine.place(shape, entry.workers, places) };
        if placed == Err(0) && !is_ruled_out {
            self.smallest_refused.retain(|refused| !refused.covers(&shape));
            if self.smallest_refused.len() < MOST_SMALLEST_REFUSED {
                self.smallest_refused.push(shape);
            }
        }
        if placed == Err(0) {
            self.refused[entry.shape as usize] = true;
            self.doubted.push(entry.shape);
        }
        placed
    }

    pub fn undo(&mut self, entries: &[Entry], attempt: &Attempt) {
        for (entry, places) in attempt.placed(entries) {
            places.iter().for_each(|&choice| self.engine.give_back(self.shapes.get(entry.shape), choice));
            self.smallest_refused.clear();
            self.doubted.drain(..).for_each(|shape| self.refused[shape as usize] = false);
        }
    }

    /// Repeats an attempt that was undone.
    pub fn redo(&mut self, entries: &[Entry], attempt: &Attempt) {
        for (entry, places) in attempt.placed(entries) {
            places.iter().for_each(|&choice| self.engine.take(self.shapes.get(entry.shape), choice));
        }
    }

    /// Makes an attempt final, and appends each entry's outcome.
    pub fn settle(&mut self, entries: &[Entry], attempt: &Attempt, outcomes: &mut Vec<Outcome>) {
        let fleet = self.engine.fleet;
        let placement = |&Choice { node, gpus }: &Choice| Placement {
            node: fleet.input_index[node],
            gpu_indices: fleet.gpu_indices(node, gpus),
        };
        for (at, entry) in entries.iter().enumerate() {
            let mut again = Vec::new();
            // A second try counts the workers of a gang that fit now, after the jobs that came behind it.
            let places = match attempt.places_of(at, entry) {
                Some(places) => Ok(places),
                None => self.place(entry, &mut again).map(|()| again.as_slice()),
            };
            outcomes.push(match places {
                Ok(places) => Outcome::Placed(places.iter().map(placement).collect()),
                Err(fit_now) => {
                    let shape = self.shapes.get(entry.shape);
                    Outcome::Unplaced(self.explainer.explain(fleet, &self.engine.room, entry.job, shape, fit_now))
                }
            });
        }
        self.doubted.clear();
    }
}
