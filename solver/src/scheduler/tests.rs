use std::ops::ControlFlow;
use std::time::Duration;

use crate::check::check_plan;
use crate::model::{Action, Defragment, Device, GpuRequest, Job, Node, Outcome, Problem, Rules, Running, Team, Terms};
use crate::{Options, Policy, Solution, Solver};

const HOUR_MS: i64 = 3_600_000;

fn node(name: &str, gpus: usize) -> Node {
    Node::new(name, 64_000, 1 << 18).with_devices(vec![Device::new("A100"); gpus])
}

fn job(name: &str, gpus: u32, terms: Terms) -> Job {
    Job { terms: Some(terms.into()), ..Job::new(name, 1_000, 1_024).with_gpus(GpuRequest::whole(gpus)) }
}

fn on(node: &str, first_gpu: u32, job: Job) -> Job {
    Job { running: Some(Running::new(node, (first_gpu..first_gpu + job.gpus.count).collect())), ..job }
}

fn lasting(seconds: i64) -> Terms {
    Terms { duration_ms: Some(seconds * 1000), ..Terms::NONE }
}

fn priority(priority: i32) -> Terms {
    Terms { priority, ..Terms::NONE }
}

fn of_team(team: &str) -> Terms {
    Terms { team: team.into(), ..Terms::NONE }
}

fn preempting() -> Rules {
    Rules { preempt: true, ..Rules::default() }
}

struct Answer(Problem, Solution);

fn solve(nodes: &[Node], jobs: &[Job], rules: Rules) -> Answer {
    let problem = Problem::new(nodes.to_vec(), jobs.to_vec()).unwrap();
    let solution = Solver::new(Options { rules, ..Options::default() }).solve(&problem).unwrap();
    Answer(problem, solution)
}

impl Answer {
    fn position(&self, name: &str) -> usize {
        self.0.jobs().iter().position(|job| job.name == name).unwrap()
    }

    /// The job's nodes, or the code of its reason.
    fn fate(&self, name: &str) -> String {
        match &self.1.outcomes[self.position(name)] {
            Outcome::Placed(places) => {
                Vec::from_iter(places.iter().map(|place| self.0.nodes()[place.node].name.as_str())).join(" ")
            }
            Outcome::Unplaced(reason) => {
                format!("{}{}", reason.code.name(), if reason.permanent { " for ever" } else { "" })
            }
            other => format!("{other:?}"),
        }
    }

    fn steps(&self, action: Action) -> Vec<&str> {
        let steps = self.1.plan.as_ref().unwrap().steps.iter().filter(|step| step.action == action);
        steps.map(|step| self.0.jobs()[step.job].name.as_str()).collect()
    }

    fn expected_start_ms(&self, name: &str) -> Option<i64> {
        self.1.plan.as_ref().unwrap().expected_start_ms[self.position(name)]
    }
}

#[test]
fn priority_goes_first_then_the_least_work_and_the_rest_are_told_when() {
    let urgent = Terms { priority: 1, ..lasting(500) };
    let answer = solve(
        &[node("n", 1)],
        &[job("long", 1, lasting(900)), job("short", 1, lasting(100)), job("urgent", 1, urgent)],
        Rules::default(),
    );
    assert_eq!(answer.steps(Action::Start), ["urgent"]);
    assert!(answer.expected_start_ms("long").min(answer.expected_start_ms("short")) == Some(500_000));
    let answer =
        solve(&[node("n", 1)], &[job("long", 1, lasting(90_000)), job("short", 1, lasting(10_000))], Rules::default());
    assert_eq!((answer.steps(Action::Start), answer.expected_start_ms("long")), (vec!["short"], Some(10_000_000)));
    assert_eq!(answer.1.plan.unwrap().mean_completion_ms, Some(55_000_000));
}

#[test]
fn a_job_out_of_patience_goes_before_any_priority_and_reserves() {
    let old = Terms { submit_ms: Some(0), ..Terms::NONE };
    let jobs = [on("n", 0, job("endless", 1, Terms::NONE)), job("new", 1, priority(9)), job("old", 2, old)];
    let at = |now_ms| {
        solve(&[node("n", 2)], &jobs, Rules { now_ms: Some(now_ms), patience_ms: HOUR_MS, ..Rules::default() })
            .fate("new")
    };
    assert_eq!([at(HOUR_MS - 1), at(HOUR_MS)], ["n", "reserved"]);
}

#[test]
fn a_long_job_may_use_what_the_reservation_leaves_spare() {
    let jobs = [
        on("n", 0, job("busy", 5, lasting(100))),
        job("large", 7, lasting(10)),
        job("a", 1, lasting(900)),
        job("b", 1, lasting(901)),
    ];
    let answer = solve(&[node("n", 8)], &jobs, Rules::default());
    assert_eq!(["a", "b"].map(|name| answer.fate(name)), ["n", "reserved"]);
    assert_eq!(answer.expected_start_ms("large"), Some(100_000));
}

#[test]
fn teams_share_by_weight_and_their_dominant_resources() {
    let jobs = Vec::from_iter(
        ["a", "b"].iter().flat_map(|team| (0..8).map(move |n| job(&format!("{team}{n}"), 1, of_team(team)))),
    );
    let teams = vec![Team { weight_milli: 3000, ..Team::new("a") }];
    let answer = solve(&[node("n", 8)], &jobs, Rules { teams, ..Rules::default() });
    assert_eq!(answer.steps(Action::Start).iter().filter(|name| name.starts_with('a')).count(), 6);

    // Team b's jobs take a quarter of the CPU each, which counts as much as two GPUs.
    let hungry =
        jobs.iter().map(|job| Job { cpu_milli: if job.name.starts_with('b') { 16_000 } else { 0 }, ..job.clone() });
    let answer = solve(&[node("n", 8)], &Vec::from_iter(hungry), Rules::default());
    assert_eq!(answer.steps(Action::Start).iter().filter(|name| name.starts_with('b')).count(), 3);
}

#[test]
fn idle_quota_is_lent_and_taken_back_as_far_as_the_quota() {
    let teams = Vec::from(["a", "b"].map(|name| Team { quota_gpu_milli: Some(2000), ..Team::new(name) }));
    let lent = Vec::from_iter((0..4).map(|n| job(&format!("a{n}"), 1, of_team("a"))));
    assert_eq!(
        solve(&[node("n", 4)], &lent, Rules { teams: teams.clone(), ..Rules::default() }).steps(Action::Start).len(),
        4
    );

    let running = lent.into_iter().zip(0..).map(|(job, gpu)| on("n", gpu, job));
    let jobs = Vec::from_iter(running.chain((0..3).map(|n| job(&format!("b{n}"), 1, of_team("b")))));
    let answer = solve(&[node("n", 4)], &jobs, Rules { teams, ..preempting() });
    assert_eq!((answer.steps(Action::Evict).len(), answer.steps(Action::Start)), (2, vec!["b0", "b1"]));
}

#[test]
fn the_fewest_victims_go_and_among_them_those_that_lose_least() {
    let since = |start_ms| Terms { start_ms: Some(start_ms), ..Terms::NONE };
    let nodes = [node("many", 2), node("old", 2), node("young", 2)];
    let small = |gpu| on("many", gpu, job(&format!("small{gpu}"), 1, since(999_000)));
    let jobs = [
        small(0),
        small(1),
        on("old", 0, job("old", 2, since(0))),
        on("young", 0, job("young", 2, since(900_000))),
        job("urgent", 2, priority(1)),
    ];
    assert_eq!(solve(&nodes, &jobs, preempting()).steps(Action::Evict), ["young"]);
    assert_eq!(solve(&nodes, &jobs, Rules::default()).steps(Action::Evict), [""; 0]);

    let mut cooling = nodes.clone();
    cooling[2].cooldown_until_ms = Some(1_000_000);
    let answer = solve(&cooling, &jobs, preempting());
    assert_eq!(answer.steps(Action::Evict), ["old"]);
    assert_eq!(answer.1.plan.unwrap().cooldowns, [(1, 999_000 + Rules::default().cooldown_ms)]);
}

#[test]
fn equals_evict_each_other_only_when_allowed() {
    let jobs = [on("n", 0, job("long", 1, lasting(90_000))), job("short", 1, lasting(100))];
    assert_eq!(solve(&[node("n", 1)], &jobs, preempting()).fate("long"), "Running");
    assert_eq!(
        solve(&[node("n", 1)], &jobs, Rules { preempt_equal: true, ..Rules::default() }).fate("long"),
        "Evicted"
    );
}

#[test]
fn an_elastic_job_takes_what_the_others_leave() {
    let elastic = Job { workers: 8, ..job("elastic", 1, Terms { min_workers: Some(2), ..Terms::NONE }) };
    let answer = solve(&[node("n", 6)], &[elastic, job("rigid", 3, Terms::NONE)], Rules::default());
    assert_eq!(["elastic", "rigid"].map(|name| answer.fate(name)), ["n n n", "n"]);
}

#[test]
fn a_gang_requires_or_prefers_one_rack() {
    let racked = |name: &str| Node { labels: [("rack".into(), name[..1].into())].into(), ..node(name, 1) };
    let nodes = ["a1", "b1", "c1", "c2", "d1"].map(racked);
    let fate =
        |workers, terms| solve(&nodes, &[Job { workers, ..job("gang", 1, terms) }], Rules::default()).fate("gang");
    let (required, preferred) = (
        Terms { require_same: Some("rack".into()), ..Terms::NONE },
        Terms { prefer_same: Some("rack".into()), ..Terms::NONE },
    );
    assert_eq!([fate(2, required.clone()), fate(2, preferred.clone())], ["c1 c2"; 2]);
    assert_eq!([fate(3, required), fate(3, preferred)], ["topology for ever", "a1 b1 c1"]);
}

#[test]
fn a_mixed_gang_is_found_where_largest_first_fails() {
    // Only 5 + 3 + 2 and 4 + 3 + 3 fill the two nodes.
    let worker = |(n, cores): (usize, u32)| Job {
        cpu_milli: cores * 1000,
        ..job(&format!("w{n}"), 0, Terms { gang: Some("g".into()), ..Terms::NONE })
    };
    let jobs = Vec::from_iter([5, 4, 3, 3, 3, 2].into_iter().enumerate().map(worker));
    let nodes = ["a", "b"].map(|name| Node::new(name, 10_000, 1 << 18));
    assert_eq!(solve(&nodes, &jobs, Rules::default()).steps(Action::Start).len(), 6);
}

#[test]
fn a_job_of_several_gpus_takes_linked_ones() {
    let mut linked = node("n", 4);
    linked.devices.iter_mut().zip([0, 0, 1, 1]).for_each(|(device, link)| device.link = Some(link));
    for &policy in Policy::ALL {
        let jobs = vec![on("n", 0, job("one", 1, Terms::NONE)), job("pair", 2, Terms::NONE)];
        let solution = Solver::new(Options { policy, ..Options::default() })
            .solve(&Problem::new(vec![linked.clone()], jobs).unwrap())
            .unwrap();
        assert!(
            matches!(&solution.outcomes[1], Outcome::Placed(places) if places[0].gpu_indices == [2, 3]),
            "{policy}"
        );
    }
}

#[test]
fn the_longer_job_gets_the_faster_gpu() {
    let nodes = [node("slow", 1), Node { devices: vec![Device::new("H100")], ..node("fast", 1) }];
    let rules = Rules { speeds_milli: [("H100".into(), 2500)].into(), ..Rules::default() };
    let answer = solve(&nodes, &[job("short", 1, lasting(100)), job("long", 1, lasting(10_000))], rules);
    assert_eq!(["short", "long"].map(|name| answer.fate(name)), ["slow", "fast"]);
}

#[test]
fn moves_make_room_or_free_nodes_within_their_budget() {
    let movable = |name: &str, node, gpu| on(node, gpu, job(name, 1, Terms { movable: true, ..Terms::NONE }));
    let nodes = [node("a", 4), node("b", 4), node("c", 4)];
    let mut jobs = vec![
        movable("a0", "a", 0),
        movable("a1", "a", 1),
        movable("b0", "b", 0),
        on("c", 0, job("fixed", 1, Terms::NONE)),
    ];
    let freeing = |max_moves| {
        let answer =
            solve(&nodes, &jobs, Rules { defragment: Some(Defragment::FreeNodes(3)), max_moves, ..Rules::default() });
        answer.1.plan.unwrap().freed_nodes
    };
    assert_eq!([freeing(0), freeing(1), freeing(3)], [vec![], vec![1], vec![1, 0]]);

    jobs.push(job("large", 4, Terms::NONE));
    let fitting = |max_moves| {
        solve(&nodes, &jobs, Rules { defragment: Some(Defragment::Fit("large".into())), max_moves, ..Rules::default() })
    };
    assert_eq!((fitting(5).steps(Action::Move), fitting(5).fate("large")), (vec!["b0"], "b".into()));
    assert_eq!((fitting(0).steps(Action::Move), fitting(0).fate("large")), (vec![], "gpu_count".into()));
}

#[test]
fn a_short_queue_goes_by_arrival_and_a_backlog_by_least_work() {
    let nodes = [node("free", 2), node("full", 38)];
    let at = |submit_ms, seconds| Terms { submit_ms: Some(submit_ms), ..lasting(seconds) };
    let fates = |small: Terms, later_gpus: u32| {
        let running = on("full", 0, job("running", 38, lasting(90_000)));
        let jobs =
            [running, job("wide", 2, at(0, 9_000)), job("small", 1, small), job("later", later_gpus, at(2, 9_000))];
        let answer = solve(&nodes, &jobs, Rules::default());
        ["wide", "small"].map(|name| answer.fate(name) == "free")
    };
    assert_eq!(fates(at(1, 60), 6), [true, false]);
    assert_eq!(fates(at(1, 60), 7), [false, true], "a quarter of the GPUs are asked for");
    assert_eq!(fates(at(0, 60), 6), [false, true], "they came together");
    assert_eq!(fates(Terms { deadline_ms: Some(HOUR_MS), ..at(1, 60) }, 6), [false, true]);
}

fn at(submit_s: i64, terms: Terms) -> Terms {
    Terms { submit_ms: Some(1000 * submit_s), ..terms }
}

impl Answer {
    /// Each holder, its nodes, and its start in seconds.
    fn reservations(&self) -> Vec<(&str, Vec<usize>, i64)> {
        let all = self.1.plan.as_ref().unwrap().reservations.iter();
        all.map(|held| (self.0.jobs()[held.job].name.as_str(), held.nodes.clone(), held.start_ms.unwrap() / 1000))
            .collect()
    }
}

#[test]
fn a_reservation_does_not_depend_on_the_length_of_the_queue() {
    for others in [1, 8, 9, 200] {
        let mut jobs = vec![on("n", 0, job("busy", 1, lasting(100))), job("wide", 2, at(-1, lasting(9000)))];
        jobs.extend((0..others).map(|n| job(&format!("long{n}"), 1, at(0, lasting(200)))));
        let answer = solve(&[node("n", 2)], &jobs, Rules::default());
        assert_eq!(
            (answer.fate("long0"), answer.expected_start_ms("wide")),
            ("reserved".into(), Some(100_000)),
            "{others}"
        );
    }
}

#[test]
fn several_blocked_jobs_each_hold_their_own_reservation() {
    let urgent = Terms { priority: 1, ..lasting(9000) };
    let jobs = [
        on("a", 0, job("first", 1, lasting(10_000))),
        on("b", 0, job("second", 1, lasting(20_000))),
        job("wide1", 2, urgent.clone()),
        job("wide2", 2, urgent),
        job("long", 1, lasting(30_000)),
        job("between", 1, lasting(15_000)),
    ];
    let answer = solve(&[node("a", 2), node("b", 2)], &jobs, Rules::default());
    assert_eq!(answer.reservations(), [("wide1", vec![0], 10_000), ("wide2", vec![1], 20_000)]);
    assert_eq!(["long", "between"].map(|name| answer.fate(name)), ["reserved", "b"]);
    assert_eq!(answer.1.plan.unwrap().reservation, Some((2, vec![0])));
}

#[test]
fn a_reservation_leaves_others_whichever_gpus_and_nodes_it_can_do_without() {
    let jobs = [on("n", 3, job("busy", 5, lasting(100))), job("large", 7, lasting(10)), job("long", 1, lasting(900))];
    assert_eq!(solve(&[node("n", 8)], &jobs, Rules::default()).fate("long"), "n");

    for (partly, full) in [("a", "b"), ("b", "a")] {
        let jobs = [
            on(partly, 0, job("half", 1, lasting(100))),
            on(full, 0, job("whole", 2, lasting(100))),
            job("wide", 2, at(-1, lasting(10))),
            job("long", 1, at(0, lasting(900))),
        ];
        let answer = solve(&[node("a", 2), node("b", 2)], &jobs, Rules::default());
        assert_eq!((answer.fate("long"), answer.expected_start_ms("wide")), (partly.into(), Some(100_000)));
    }
}

#[test]
fn a_reservation_bars_an_eviction_only_if_that_delays_its_holder() {
    let fates = |seconds| {
        let jobs = [
            on("n", 0, job("pinned", 1, Terms { preemptible: false, ..lasting(100) })),
            on("n", 1, job("low", 1, lasting(90))),
            job("wide", 2, Terms { priority: 9, ..lasting(10) }),
            job("middle", 1, Terms { priority: 5, ..lasting(seconds) }),
        ];
        let answer = solve(&[node("n", 2)], &jobs, preempting());
        assert_eq!(answer.reservations(), [("wide", vec![0], 100)][..], "{seconds}");
        ["low", "middle"].map(|name| answer.fate(name))
    };
    assert_eq!(fates(50), ["Evicted", "n"]);
    assert_eq!(fates(500), ["Running", "reserved"]);
}

#[test]
fn a_passed_deadline_or_a_cancellation_ends_every_search_and_leaves_a_valid_plan() {
    let movable = Terms { movable: true, ..lasting(100) };
    let jobs =
        [on("a", 0, job("a0", 1, movable.clone())), on("b", 0, job("b0", 1, movable)), job("wide", 2, priority(1))];
    let problem = Problem::new(
        vec![node("a", 2), node("b", 2), node("c", 0)],
        [&jobs[..], &[job("small", 0, Terms::NONE)]].concat(),
    )
    .unwrap();
    let moving = |goal| Rules { defragment: Some(goal), ..Rules::default() };
    for rules in [preempting(), moving(Defragment::Fit("wide".into())), moving(Defragment::FreeNodes(1))] {
        let options = Options { rules: rules.clone(), ..Options::default() };
        let is_disturbed =
            |solution: &Solution| solution.outcomes[..2].iter().any(|outcome| *outcome != Outcome::Running);
        let late =
            Solver::new(Options { time_limit: Some(Duration::ZERO), ..options.clone() }).solve(&problem).unwrap();
        let cancelled = Solver::new(options.clone()).observer(&|_| ControlFlow::Break(())).solve(&problem).unwrap();
        for cut in [late, cancelled] {
            assert!(
                !is_disturbed(&cut) && cut.summary.placed_jobs == 1 && cut.warnings[0].contains("cut short"),
                "{cut:?}"
            );
            assert_eq!(check_plan(&problem, &rules, &cut.outcomes, cut.plan.as_ref()), []);
        }
        let whole = Solver::new(options).solve(&problem).unwrap();
        assert!(whole.warnings.is_empty() && (is_disturbed(&whole) || !whole.plan.unwrap().reservations.is_empty()));
    }
}
