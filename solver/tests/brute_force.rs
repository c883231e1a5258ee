//! Small problems against an exhaustive search: `never` is always true, and a plan is found when one exists.

use std::collections::BTreeSet;

use fastrand::Rng;
use swarmfit_solver::backend::Backend;
use swarmfit_solver::check::check_plan;
use swarmfit_solver::model::{Device, GpuRequest, Job, Node, Outcome, Problem, Rules, Running, Team};
use swarmfit_solver::{Options, Policy, Solution, Solver};

const CARDS: [(&str, u32); 3] = [("small", 16_000), ("large", 40_000), ("other", 40_000)];
const TEAMS: [&str; 2] = ["a", "b"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn nodes(rng: &mut Rng) -> Vec<Node> {
    let node = |number| {
        let cards = (0..rng.usize(1..=4)).map(|_| CARDS[rng.usize(..3)]);
        let devices = cards.map(|(model, memory_mib)| Device::new(model).with_memory_mib(memory_mib)).collect();
        let mut node = Node::new(format!("n{number}"), 1000 * rng.u32(4..=10), 1000).with_devices(devices);
        node.labels.insert("rack".into(), rng.u32(..2).to_string());
        node.resources.insert("nic".into(), rng.u64(..4));
        node
    };
    (0..3).map(node).collect()
}

fn job(rng: &mut Rng, name: String) -> Job {
    let mut job = Job::new(name, 1000 * rng.u32(..=4), 1).with_gpus(GpuRequest::whole(pick(rng, &[0, 1, 1, 1, 2, 2])));
    if job.gpus.count > 0 {
        job.gpus.share_milli = pick(rng, &[1000, 1000, 600, 400]);
        job.gpus.memory_mib = pick(rng, &[None, None, None, Some(8_000), Some(20_000)]);
        job.models = Vec::from_iter((rng.u32(..4) == 0).then(|| pick(rng, &CARDS).0.into()));
    }
    let terms = job.terms_mut();
    (terms.team, terms.priority, terms.preemptible) = (pick(rng, &TEAMS).into(), rng.i32(0..3), rng.u32(..5) > 0);
    terms.resources.extend((rng.u32(..6) == 0).then(|| ("nic".into(), 1)));
    terms.min_runtime_ms = (rng.u32(..10) == 0).then_some(1);
    if rng.u32(..4) == 0 {
        terms.group = Some("group".into());
        terms.max_per.extend(rng.bool().then(|| (pick(rng, &["node", "rack"]).into(), rng.u32(1..=2))));
    }
    job
}

fn rules(rng: &mut Rng) -> Rules {
    let mut rules = Rules::default();
    for name in TEAMS {
        let mut team = Team::new(name);
        team.quota_gpu_milli = (rng.u32(..3) == 0).then(|| 1000 * rng.u64(1..=4));
        team.limit_gpu_milli = (rng.u32(..3) == 0).then(|| team.quota_gpu_milli.unwrap_or(1000) + 1000 * rng.u64(..=2));
        rules.teams.push(team);
    }
    rules
}

fn solve(problem: &Problem, policy: Policy, rules: &Rules) -> Solution {
    let mut options = Options::default();
    (options.policy, options.backend, options.rules) = (policy, Backend::Cpu, rules.clone());
    (options.particles, options.steps) = (Some(2), Some(1));
    let solution = Solver::new(options).solve(problem).unwrap();
    assert_eq!(check_plan(problem, rules, &solution.outcomes, solution.plan.as_ref()), [], "{problem:#?} {rules:?}");
    solution
}

/// Some random jobs, running where they fit.
fn running(rng: &mut Rng, nodes: &[Node]) -> Vec<Job> {
    let jobs = Vec::from_iter((0..rng.u32(..8)).map(|number| job(rng, format!("running{number}"))));
    let outcomes =
        solve(&Problem::new(nodes.to_vec(), jobs.clone()).unwrap(), Policy::Spread, &Rules::default()).outcomes;
    let run = |(mut job, outcome): (Job, Outcome)| {
        let Outcome::Placed(places) = outcome else { return None };
        job.running = Some(Running::new(&nodes[places[0].node].name, places[0].gpu_indices.clone()));
        Some(job)
    };
    jobs.into_iter().zip(outcomes).filter_map(run).collect()
}

/// The rows of one gang.
fn gang(rng: &mut Rng) -> Vec<Job> {
    let mut rows = Vec::from_iter((0..rng.u32(1..=3)).map(|number| job(rng, format!("row{number}"))));
    rows[0].workers = rng.u32(1..=2);
    let (workers, mut terms) = (rows.iter().map(|row| row.workers).sum(), rows[0].terms().clone());
    terms.gang = (rows.len() > 1).then(|| "gang".into());
    terms.require_same = (rng.u32(..3) == 0).then(|| "rack".into());
    terms.min_workers = (rng.u32(..4) == 0).then(|| rng.u32(1..=workers));
    rows.iter_mut().for_each(|row| *row.terms_mut() = terms.clone());
    rows
}

/// A node's free CPU, and each GPU's free compute and thousandths of a MiB.
type Free = (i64, Vec<(i64, i64)>);

/// Books a worker, and says whether it fitted.
fn book(free: &mut Free, node: &Node, job: &Job, gpus: &[u32]) -> bool {
    free.0 -= i64::from(job.cpu_milli);
    let has_room = |&gpu: &u32| {
        let (device, left) = (&node.devices[gpu as usize], &mut free.1[gpu as usize]);
        let (card_mib, share) = (device.memory_mib.unwrap(), job.gpus.share_milli);
        let memory = job.gpus.memory_mib.filter(|_| share < 1000).map_or(share * card_mib, |mib| 1000 * mib);
        *left = (left.0 - i64::from(share), left.1 - i64::from(memory));
        let suits = job.gpus.memory_mib <= Some(card_mib) && job.models.iter().all(|model| *model == device.model);
        suits && left.0 >= 0 && left.1 >= 0
    };
    gpus.iter().all(has_room) && free.0 >= 0
}

fn subsets<T: Copy>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    (0..1 << items.len()).map(|set| (0..items.len()).filter(|at| set >> at & 1 == 1).map(|at| items[at]).collect())
}

/// Whether a worker may join those that have their nodes.
fn may_join(worker: &Job, node: &Node, placed: &[(&Job, &Node)]) -> bool {
    let nics = |job: &Job| job.terms().resources.get("nic").copied().unwrap_or(0);
    let taken: u64 = placed.iter().filter(|other| other.1.name == node.name).map(|other| nics(other.0)).sum();
    let keeps = |key: &str| {
        let is_near = |other: &Node| other.name == node.name || key == "rack" && other.labels[key] == node.labels[key];
        let near =
            placed.iter().filter(|other| is_near(other.1) && other.0.terms().group.is_some()).map(|other| other.0);
        let group = Vec::from_iter(near.chain([worker]));
        group.iter().filter_map(|job| job.terms().max_per.get(key)).all(|&most| group.len() <= most as usize)
    };
    taken + nics(worker) <= node.resources["nic"] && (worker.terms().group.is_none() || keeps("node") && keeps("rack"))
}

fn all_fit(nodes: &[Node], free: &[Free], workers: &[&Job], placed: &[(&Job, &Node)], rack: Option<&String>) -> bool {
    let [worker, rest @ ..] = workers else { return true };
    nodes.iter().enumerate().filter(|(_, node)| rack.is_none_or(|rack| node.labels["rack"] == *rack)).any(
        |(at, node)| {
            let rack = worker.terms().require_same.as_ref().map(|key| &node.labels[key]);
            let gpus = Vec::from_iter(0..node.devices.len() as u32);
            subsets(&gpus).filter(|gpus| gpus.len() == worker.gpus.count as usize).any(|gpus| {
                let mut free = free.to_vec();
                may_join(worker, node, placed)
                    && book(&mut free[at], node, worker, &gpus)
                    && all_fit(nodes, &free, rest, &[placed, &[(worker, node)]].concat(), rack)
            })
        },
    )
}

struct Oracle<'a> {
    nodes: &'a [Node],
    rules: &'a Rules,
}

impl Oracle<'_> {
    fn team(&self, job: &Job) -> &Team {
        self.rules.teams.iter().find(|team| team.name == job.terms().team).unwrap()
    }

    /// What these workers of a job's team count for.
    fn gpu_milli<'j>(&self, like: &Job, workers: impl IntoIterator<Item = &'j &'j Job>) -> u64 {
        let of = |job: &&Job| {
            let cards = self.nodes.iter().flat_map(|node| &node.devices);
            let suited = cards.filter(|card| {
                card.memory_mib >= job.gpus.memory_mib && job.models.iter().all(|model| *model == card.model)
            });
            let by_memory = job.gpus.memory_mib.zip(suited.filter_map(|card| card.memory_mib).min());
            u64::from(
                job.gpus.count * job.gpus.share_milli.max(by_memory.map_or(0, |(mib, of)| (1000 * mib).div_ceil(of))),
            )
        };
        workers.into_iter().filter(|job| job.terms().team == like.terms().team).map(of).sum()
    }

    /// Whether these workers can start beside the jobs that stay.
    fn starts(&self, workers: &[&Job], staying: &[&Job]) -> bool {
        let idle = |node: &Node| {
            (
                node.cpu_milli.into(),
                node.devices.iter().map(|card| (1000, 1000 * i64::from(card.memory_mib.unwrap()))).collect(),
            )
        };
        let mut free: Vec<Free> = self.nodes.iter().map(idle).collect();
        let mut placed = Vec::new();
        for (job, place) in staying.iter().map(|job| (job, job.running.as_ref().unwrap())) {
            let at = self.nodes.iter().position(|node| node.name == place.node).unwrap();
            assert!(book(&mut free[at], &self.nodes[at], job, &place.gpu_indices));
            placed.push((*job, &self.nodes[at]));
        }
        let (first, need) = (workers[0], self.gpu_milli(workers[0], workers));
        let is_within = |most: Option<u64>, held: u64| need == 0 || most.is_none_or(|most| held + need <= most);
        let pinned = self.gpu_milli(first, staying.iter().filter(|job| !job.terms().preemptible));
        is_within(self.team(first).limit_gpu_milli, self.gpu_milli(first, staying))
            && (first.terms().preemptible || is_within(self.team(first).quota_gpu_milli, pinned))
            && all_fit(self.nodes, &free, workers, &placed, None)
    }

    /// By priority, though never from a team within its quota for one past it; or to take back what was lent.
    fn may_evict(&self, workers: &[&Job], victims: &[&Job], running: &[&Job]) -> bool {
        let first = workers[0];
        let borrows = |job: &Job, more: u64| {
            self.team(job).quota_gpu_milli.map(|quota| self.gpu_milli(job, running) + more > quota)
        };
        let (own, is_lower) =
            (borrows(first, self.gpu_milli(first, workers)), |job: &Job| job.terms().priority < first.terms().priority);
        victims.iter().all(|&victim| {
            let reclaimed = || victims.iter().filter(|other| !is_lower(other));
            let largest = reclaimed().map(|other| self.gpu_milli(victim, [other])).max().unwrap_or(0);
            let left = self.gpu_milli(victim, running) - self.gpu_milli(victim, reclaimed()) + largest;
            victim.terms().preemptible
                && victim.terms().min_runtime_ms.is_none()
                && match (own, borrows(victim, 0)) {
                    _ if victim.terms().team == first.terms().team => is_lower(victim),
                    (Some(false), Some(true)) => is_lower(victim) || Some(left) > self.team(victim).quota_gpu_milli,
                    (Some(true), Some(false)) => false,
                    _ => is_lower(victim),
                }
        })
    }

    fn has_plan(&self, rows: &[Job], running: &[Job]) -> bool {
        let workers = Vec::from_iter(rows.iter().flat_map(|row| std::iter::repeat_n(row, row.workers as usize)));
        let (fewest, running) =
            (rows[0].terms().min_workers.map_or(workers.len(), |n| n as usize), Vec::from_iter(running));
        subsets(&workers).filter(|workers| workers.len() == fewest).any(|workers| {
            subsets(&running).filter(|victims| victims.is_empty() || self.rules.preempt).any(|victims| {
                let staying = Vec::from_iter(
                    running.iter().copied().filter(|job| victims.iter().all(|gone| gone.name != job.name)),
                );
                self.may_evict(&workers, &victims, &running) && self.starts(&workers, &staying)
            })
        })
    }
}

#[test]
fn a_gang_starts_if_any_plan_exists_and_is_told_never_only_if_none_could() {
    let (mut evictions, mut nevers, mut waits) = (0, 0, 0);
    for seed in 0..5000 {
        let rng = &mut Rng::with_seed(seed);
        let (nodes, mut rules, rows) = (nodes(rng), rules(rng), gang(rng));
        let running = running(rng, &nodes);
        rules.preempt = rng.u32(..4) > 0;
        let problem = Problem::new(nodes.clone(), [&rows[..], &running].concat()).unwrap();
        let outcomes = solve(&problem, pick(rng, Policy::ALL), &rules).outcomes;
        let oracle = Oracle { nodes: &nodes, rules: &rules };
        let starts = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Placed(_)));
        assert_eq!(starts, oracle.has_plan(&rows, &running), "seed {seed}: {outcomes:?} {problem:?} {rules:?}");
        if let (Outcome::Unplaced(reason), false) = (&outcomes[0], starts) {
            assert_eq!(reason.permanent, !oracle.has_plan(&rows, &[]), "seed {seed}: {reason:?} {problem:?} {rules:?}");
            (nevers, waits) = (nevers + usize::from(reason.permanent), waits + usize::from(!reason.permanent));
        }
        evictions += usize::from(outcomes.contains(&Outcome::Evicted));
    }
    assert!([evictions, nevers, waits].iter().all(|&count| count > 200), "{evictions} {nevers} {waits}");
}

#[test]
fn of_a_queue_with_teams_and_run_times_no_job_that_could_start_is_left_out() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let (nodes, mut rules) = (nodes(rng), rules(rng));
        let mut jobs = running(rng, &nodes);
        jobs.extend((0..12).map(|number| job(rng, format!("waiting{number}"))).collect::<Vec<_>>());
        jobs.extend(gang(rng));
        jobs.iter_mut().for_each(|job| job.terms_mut().duration_ms = Some(1000 * rng.i64(1..5000)));
        (rules.preempt, rules.preempt_equal) = (rng.bool(), rng.u32(..4) == 0);
        let problem = Problem::new(nodes.clone(), jobs.clone()).unwrap();
        let outcomes = solve(&problem, Policy::Swarm, &rules).outcomes;

        let (mut after, mut left_out) = (Vec::new(), Vec::new());
        for (job, outcome) in jobs.iter().zip(&outcomes) {
            match outcome {
                Outcome::Running => after.push(job.clone()),
                Outcome::Placed(places) => after.extend(places.iter().map(|place| {
                    let mut worker = job.clone();
                    worker.running = Some(Running::new(&nodes[place.node].name, place.gpu_indices.clone()));
                    worker
                })),
                Outcome::Unplaced(reason) if reason.code.name() != "reserved" && job.name.starts_with("waiting") => {
                    left_out.push(job)
                }
                _ => {}
            }
        }
        let oracle = Oracle { nodes: &nodes, rules: &rules };
        for job in left_out {
            assert!(!oracle.starts(&[job], &Vec::from_iter(&after)), "seed {seed}: {} could start", job.name);
        }
    }
}

#[test]
fn a_gang_spans_the_fewest_zones_and_then_the_fewest_racks() {
    let mut conflicts_of_levels = 0;
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let node = |number: u32| {
            let mut node =
                Node::new(format!("n{number}"), 1000, 1000).with_devices(vec![Device::new("A"); rng.usize(1..=6)]);
            node.labels.extend(["zone", "rack"].map(|key| (key.into(), rng.u32(..3).to_string())));
            node
        };
        let nodes = Vec::from_iter((0..9).map(node));
        let mut gang = Job::new("gang", 1, 1).with_gpus(GpuRequest::whole(1));
        gang.workers = rng.u32(2..=nodes.iter().map(|node| node.devices.len() as u32).sum());
        let path = |node: &Node| (node.labels["zone"].clone(), node.labels["rack"].clone());
        let span = |used: &[&Node]| {
            let racks = BTreeSet::from_iter(used.iter().map(|node| path(node)));
            [BTreeSet::from_iter(racks.iter().map(|rack| &rack.0)).len(), racks.len()]
        };
        let all = Vec::from_iter(&nodes);
        let enough = subsets(&all)
            .filter(|used| used.iter().map(|node| node.devices.len()).sum::<usize>() >= gang.workers as usize);
        let spans = BTreeSet::from_iter(enough.map(|used| span(&used)));
        let fewest = *spans.first().unwrap();
        conflicts_of_levels += usize::from(spans.iter().any(|other| other[1] < fewest[1]));

        let mut rules = Rules::default();
        rules.topology = vec!["zone".into(), "rack".into()];
        let solution = solve(&Problem::new(nodes.clone(), vec![gang]).unwrap(), pick(rng, Policy::ALL), &rules);
        let Outcome::Placed(places) = &solution.outcomes[0] else { panic!("seed {seed}") };
        let used = Vec::from_iter(places.iter().map(|place| &nodes[place.node]));
        assert_eq!(span(&used), fewest, "seed {seed}");
        assert!(
            used.is_sorted_by_key(|node| (path(node), &node.name)),
            "seed {seed}: consecutive workers are neighbours"
        );
        assert_eq!(solution.plan.unwrap().spans[0].domains, [("zone".into(), fewest[0]), ("rack".into(), fewest[1])]);
    }
    assert!(conflicts_of_levels > 2, "the levels seldom disagree");
}

/// Kueue has had several such loops: with large weights, nested teams, and priorities beside shares.
#[test]
fn evictions_by_share_come_to_rest_and_no_two_teams_take_turns() {
    let mut evictions = 0;
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let nodes = Vec::from_iter(
            (0..2).map(|n| Node::new(format!("n{n}"), 1000, 1000).with_devices(vec![Device::new("A"); 6])),
        );
        let mut rules = Rules::default();
        for name in ["p", "a", "b", "c"] {
            let mut team = Team::new(name);
            team.weight_milli = pick(rng, &[1, 1000, 1000, 3000, 1_000_000_000]);
            team.parent = (name != "p" && rng.bool()).then(|| "p".into());
            team.quota_gpu_milli = (name != "p" && rng.u32(..4) == 0).then(|| 1000 * rng.u64(..4));
            rules.teams.push(team);
        }
        (rules.preempt_fair, rules.preempt_equal, rules.cooldown_ms) = (true, rng.bool(), 0);
        let has_priorities = rng.bool();
        let mut jobs = Vec::<Job>::new();
        for team in ["a", "b", "c"] {
            jobs.extend((0..6).map(|number| {
                let mut job = Job::new(format!("{team}{number}"), 1, 1).with_gpus(GpuRequest::whole(rng.u32(1..=3)));
                let terms = job.terms_mut();
                (terms.team, terms.priority, terms.duration_ms) =
                    (team.into(), rng.i32(0..=has_priorities.into()), Some(1 << rng.u32(10..20)));
                job
            }));
            let mut pairs = BTreeSet::new();
            for round in 0.. {
                assert!(round < 20, "seed {seed}: it never comes to rest");
                let solution = solve(&Problem::new(nodes.clone(), jobs.clone()).unwrap(), Policy::BestFit, &rules);
                let steps = solution.plan.unwrap().steps;

                for (victim, winner) in steps.iter().filter_map(|step| Some((step.job, step.for_job?))) {
                    assert!(!pairs.contains(&(winner, victim)), "seed {seed}: {victim} and {winner} take turns");
                    evictions += usize::from(pairs.insert((victim, winner)));
                }
                for (job, outcome) in jobs.iter_mut().zip(solution.outcomes) {
                    match outcome {
                        Outcome::Placed(places) => {
                            job.running = Some(Running::new(&nodes[places[0].node].name, places[0].gpu_indices.clone()))
                        }
                        Outcome::Evicted => job.running = None,
                        _ => {}
                    }
                }
                if steps.is_empty() {
                    break;
                }
            }
        }
    }
    assert!(evictions > 1000, "{evictions}");
}
