//! Shares each device among the work of the whole process, shortest remaining time first.
//!
//! Work yields between tasks or launches. What goes first starts at once, and what must wait is owed a slice within
//! a fixed time, so no one ever waits for another to return. Only the time of a result changes, never the result.

mod queue;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::iter::{ParallelExtend, repeat_n};

#[cfg(any(test, feature = "bench-support"))]
pub use self::queue::Discipline;
pub(crate) use self::queue::Outlook;
use self::queue::{Entry, Lanes, MAX_QUEUED, Queue};
use super::driver::lock;
use super::{Backend, Gpu};

/// How often waiting work asks whether to go on.
const POLL: Duration = Duration::from_millis(5);

static CPU: LazyLock<Arbiter> = LazyLock::new(|| Arbiter::new(rayon::current_num_threads()));
static CUDA: LazyLock<Arbiter> = LazyLock::new(|| Arbiter::new(1));
static WGPU: LazyLock<Arbiter> = LazyLock::new(|| Arbiter::new(1));

type GoOn<'a> = &'a (dyn Fn() -> bool + Sync);

struct Arbiter {
    queue: Mutex<Queue>,
    dealt: Condvar,
    began: Instant,
}

impl Arbiter {
    fn new(lanes: usize) -> Self {
        Self { queue: Mutex::new(Queue::new(lanes)), dealt: Condvar::new(), began: Instant::now() }
    }

    /// Changes the queue as of now, and deals the lanes again.
    fn change<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = lock(&self.queue);
        queue.pass_to(self.began.elapsed());
        let result = change(&mut queue);
        if queue.deal() {
            self.dealt.notify_all();
        }
        result
    }
}

/// Orders all work from now on by this discipline.
#[cfg(any(test, feature = "bench-support"))]
pub fn set_discipline(discipline: Discipline) {
    [&CPU, &CUDA, &WGPU].into_iter().for_each(|arbiter| arbiter.change(|queue| queue.discipline = discipline));
}

/// One piece of work's place on a device, until it is dropped.
pub(crate) struct Turns {
    /// `None` for CPU work that starts on a thread of a pool. That thread may hold other work below it on its stack,
    /// so it never waits; and whoever made a pool of their own has chosen how to share it.
    place: Option<(&'static Arbiter, Lanes)>,
    width: usize,
}

impl Turns {
    /// For work that has this many tasks at a time.
    pub fn on_cpu(tasks: usize, outlook: Outlook) -> Self {
        let width = tasks.clamp(1, rayon::current_num_threads());
        if rayon::current_thread_index().is_some() {
            Self { place: None, width }
        } else {
            Self::join(&CPU, width, outlook)
        }
    }

    pub fn on_gpu(gpu: &Gpu, outlook: Outlook) -> Self {
        Self::join(if gpu.backend() == Backend::Cuda { &CUDA } else { &WGPU }, 1, outlook)
    }

    fn join(arbiter: &'static Arbiter, width: usize, outlook: Outlook) -> Self {
        Self { place: Some((arbiter, arbiter.change(|queue| queue.join(width, outlook)))), width }
    }

    /// Replaces the count of steps still to come, and the time by which it will have stopped whatever is left.
    pub fn expect(&self, steps: u64, deadline: Option<Instant>) {
        self.update(|entry, began| {
            entry.outlook.steps = steps;
            entry.deadline = deadline.map(|deadline| deadline.saturating_duration_since(began));
        });
    }

    pub fn step_ended(&self) {
        self.update(|entry, _| entry.step_ended());
    }

    /// How much work it may queue on a GPU, which cannot take any back: none past its deadline, and none while others
    /// want the device.
    pub fn time_to_queue(&self) -> Duration {
        self.place.as_ref().map_or(MAX_QUEUED, |(arbiter, _)| arbiter.change(|queue| queue.time_to_queue()))
    }

    /// Waits until it may use the device. False if `go_on` turned false, which is asked only while it waits.
    pub fn wait(&self, go_on: GoOn) -> bool {
        self.wait_for_lanes(go_on).is_some()
    }

    /// Runs every task, on as many threads as it has lanes, and pauses between tasks while it has none.
    /// False if a task returned false, or `go_on` did; tasks are then left undone.
    pub fn run_all<T>(
        &self,
        tasks: impl Iterator<Item = T> + Send,
        go_on: GoOn,
        run: impl Fn(T) -> bool + Sync,
    ) -> bool {
        let (tasks, is_over, has_failed) = (Mutex::new(tasks.fuse()), AtomicBool::new(false), AtomicBool::new(false));
        while !is_over.load(Ordering::Relaxed) {
            let Some(lanes) = self.wait_for_lanes(go_on) else { return false };
            let lane = || {
                while !is_over.load(Ordering::Relaxed) && self.lanes() == lanes {
                    let task = lock(&tasks).next();
                    match task.map(&run) {
                        Some(true) => continue,
                        Some(false) => has_failed.store(true, Ordering::Relaxed),
                        None => {}
                    }
                    is_over.store(true, Ordering::Relaxed);
                }
            };
            if lanes == 1 {
                lane();
            } else {
                rayon::in_place_scope(|scope| {
                    (1..lanes).for_each(|_| scope.spawn(|_| lane()));
                    lane();
                });
            }
        }
        !has_failed.into_inner()
    }

    fn lanes(&self) -> usize {
        self.place.as_ref().map_or(self.width, |(_, lanes)| lanes.load(Ordering::Relaxed))
    }

    fn wait_for_lanes(&self, go_on: GoOn) -> Option<usize> {
        loop {
            match (self.lanes(), &self.place) {
                (0, Some((arbiter, _))) => {
                    if !go_on() {
                        return None;
                    }
                    let waited = arbiter.dealt.wait_timeout_while(lock(&arbiter.queue), POLL, |_| self.lanes() == 0);
                    drop(waited.unwrap_or_else(PoisonError::into_inner));
                    arbiter.change(|_| ());
                }
                (lanes, _) => return Some(lanes),
            }
        }
    }

    fn update(&self, update: impl FnOnce(&mut Entry, Instant)) {
        if let Some((arbiter, lanes)) = &self.place {
            arbiter.change(|queue| queue.entry(lanes).map(|entry| update(entry, arbiter.began)));
        }
    }
}

impl Drop for Turns {
    fn drop(&mut self) {
        if let Some((arbiter, lanes)) = &self.place {
            arbiter.change(|queue| queue.leave(lanes));
        }
    }
}

impl Outlook {
    /// Work with no estimate counts as short until its first steps show otherwise.
    pub fn of_steps(steps: usize) -> Self {
        Self { steps: steps as u64, step_time: Duration::from_micros(100) }
    }
}

/// Runs short tasks on the CPU in turn with other work, and leaves the rest undone once `go_on` turns false.
pub(crate) fn for_each_while<T>(tasks: impl ExactSizeIterator<Item = T> + Send, go_on: GoOn, run: impl Fn(T) + Sync) {
    // A single task has nowhere to yield, and is over before a wait would be.
    if tasks.len() <= 1 {
        return tasks.filter(|_| go_on()).for_each(run);
    }
    let turns = Turns::on_cpu(tasks.len(), Outlook::of_steps(tasks.len()));
    turns.run_all(tasks, go_on, |task| go_on().then(|| run(task)).inspect(|()| turns.step_ended()).is_some());
}

/// The same, to the end.
pub(crate) fn for_each<T>(tasks: impl ExactSizeIterator<Item = T> + Send, run: impl Fn(T) + Sync) {
    for_each_while(tasks, &|| true, run);
}

/// `make` of each position below `count`, in order, in tasks of `per_task`.
pub(crate) fn map<T: Send>(count: usize, per_task: usize, make: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let mut parts: Vec<Vec<T>> = std::iter::repeat_with(Vec::new).take(count.div_ceil(per_task)).collect();
    for_each(parts.iter_mut().enumerate(), |(task, part)| {
        *part = (task * per_task..count.min((task + 1) * per_task)).map(&make).collect();
    });
    let mut all = Vec::with_capacity(count);
    parts.into_iter().for_each(|part| all.extend(part));
    all
}

/// `count` copies of a value. Every core writes some, since the first touch of fresh memory is slow.
pub(crate) fn filled<T: Clone + Send>(count: usize, value: T) -> Vec<T> {
    const BYTES_PER_STEP: usize = 16 << 20;
    let per_step = BYTES_PER_STEP / size_of::<T>().max(1);
    if count < per_step {
        return vec![value; count];
    }
    let (mut all, turns) = (Vec::with_capacity(count), Turns::on_cpu(count, Outlook::of_steps(count / per_step)));
    while all.len() < count && turns.wait(&|| true) {
        all.par_extend(repeat_n(value.clone(), per_step.min(count - all.len())));
        turns.step_ended();
    }
    all
}
