//! Draws a stretch of a cluster's life from its history.

use fastrand::Rng;

use super::model::Model;
use crate::state::lifetime::Lifetime;

/// A scenario lasts for the model's turnovers, within these numbers of requests.
const MIN_REQUESTS: f64 = 4096.0;
const MAX_REQUESTS: usize = 1 << 15;
/// A scenario's length in the kernels' unit of time. An expected end then fits in 22 bits.
const TICKS: i32 = 1 << 21;
/// The expected end of a job of which nothing is expected.
const NEVER: i32 = 2 * TICKS - 1;
const DEPARTURE: u16 = 1 << 15;

/// One job of a scenario.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Arrival {
    /// Its position in the history.
    pub run: usize,
    pub workers: u32,
    pub submit_s: f64,
    pub duration_s: f64,
    pub expected_s: Option<f64>,
    request: u16,
    requests: u32,
}

/// A request arrives or ends. The kernels read these as four words.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Event {
    /// With [`DEPARTURE`] added if it ends.
    request: u16,
    /// Where a replay keeps the place of this request while it runs.
    pub entry: u16,
    pub lifetime: Lifetime,
}

impl Event {
    pub fn request(self) -> usize {
        usize::from(self.request & !DEPARTURE)
    }

    pub fn is_departure(self) -> bool {
        self.request & DEPARTURE != 0
    }
}

pub(super) struct Scenario {
    pub events: Vec<Event>,
    /// The most requests that run at once.
    pub entries: usize,
    /// The loss if every request were dropped.
    pub worth_milli: u64,
}

/// Jobs of the history at random times, on a cluster that is as busy at the start as it is later.
pub(super) fn arrivals(model: &Model, rate_per_s: f64, seed: u64) -> Vec<Arrival> {
    let (jobs, rng, mut arrivals) = (&model.jobs, &mut Rng::with_seed(seed), Vec::new());
    let arrival = |job: usize, submit_s: f64, part_left: f64| {
        let super::model::Job { run, workers, request, requests, duration_s, expected_s } = jobs[job];
        Arrival { run, workers, submit_s, duration_s: duration_s * part_left, expected_s, request, requests }
    };
    // A job is found running in proportion to its duration. Even steps through them keep the load near its mean.
    let mut credit = rng.f64();
    for (at, job) in jobs.iter().enumerate() {
        credit += rate_per_s * job.duration_s / jobs.len() as f64;
        let copies = (credit as usize).min(MAX_REQUESTS - arrivals.len());
        arrivals.extend((0..copies).map(|_| arrival(at, 0.0, 1.0 - rng.f64())));
        credit = credit.fract();
    }
    rng.shuffle(&mut arrivals);

    let mut wanted = (model.turnovers * model.running_requests(rate_per_s)).clamp(MIN_REQUESTS, MAX_REQUESTS as f64);
    let (mut deck, mut now_s) = (Vec::from_iter(0..jobs.len()), 0.0);
    for dealt in (0..jobs.len()).cycle() {
        // Dealing each job once before any comes again keeps the mix close to the history's.
        deck.swap(dealt, rng.usize(dealt..jobs.len()));
        now_s -= (1.0 - rng.f64()).ln() / rate_per_s;
        arrivals.push(arrival(deck[dealt], now_s, 1.0));
        wanted -= f64::from(jobs[deck[dealt]].requests);
        if wanted <= 0.0 {
            break;
        }
    }
    let mut requests = 0;
    arrivals.retain(|arrival| {
        requests += arrival.requests;
        requests <= u16::MAX.into()
    });
    arrivals
}

impl Scenario {
    pub fn draw(model: &Model, rate_per_s: f64, seed: u64) -> Self {
        let arrivals = arrivals(model, rate_per_s, seed);
        let length_s = arrivals.last().map_or(0.0, |last| last.submit_s).max(f64::MIN_POSITIVE);
        let ticks = |time_s: f64| ((time_s / length_s * f64::from(TICKS)) as i32).min(TICKS);
        let mut ends: Vec<(i32, u32)> = (0..)
            .zip(&arrivals)
            .map(|(at, arrival)| (ticks(arrival.submit_s + arrival.duration_s).max(ticks(arrival.submit_s) + 1), at))
            .collect();
        ends.sort_unstable();

        let mut scenario = Self { events: Vec::with_capacity(2 * arrivals.len()), entries: 0, worth_milli: 0 };
        let (mut ends, mut first_events, mut free_entries) = (ends.into_iter().peekable(), Vec::new(), Vec::new());
        for arrival in &arrivals {
            let now = ticks(arrival.submit_s);
            while let Some((_, ended)) = ends.next_if(|end| end.0 <= now) {
                let first: usize = first_events[ended as usize];
                for start in first..first + arrivals[ended as usize].requests as usize {
                    let start = scenario.events[start];
                    free_entries.push(start.entry);
                    scenario.events.push(Event { request: start.request | DEPARTURE, ..start });
                }
            }
            let run = arrival.expected_s.map(|expected_s| ticks(expected_s).clamp(1, TICKS - 1));
            let lifetime = run.map_or(Lifetime::unknown(NEVER), |run| Lifetime::new(now, run));
            first_events.push(scenario.events.len());
            for _ in 0..arrival.requests {
                let entry = free_entries.pop().unwrap_or(scenario.entries as u16);
                scenario.entries = scenario.entries.max(usize::from(entry) + 1);
                scenario.worth_milli += u64::from(model.requests[usize::from(arrival.request)].worth_milli);
                scenario.events.push(Event { request: arrival.request, entry, lifetime });
            }
        }
        scenario
    }
}
