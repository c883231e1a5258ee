//! Answers with a plan: each rule passes a right one, and catches a wrong one.

use super::*;
use crate::model::{Action, Defragment, Step, Team, Terms};

/// A cluster, and an answer whose steps are taken in the order of its jobs.
#[derive(Clone)]
struct Case {
    nodes: Vec<Node>,
    rules: Rules,
    answers: Vec<(Job, Outcome)>,
}

impl Case {
    fn new(gpus: usize, answers: impl IntoIterator<Item = (Job, Outcome)>) -> Self {
        let rules = Rules { preempt: true, cooldown_ms: 0, ..Rules::default() };
        Self { nodes: vec![node("n", gpus)], rules, answers: answers.into_iter().collect() }
    }

    /// Evictions and moves are for the last job.
    fn plan(&self) -> Plan {
        let step = |(job, (_, outcome)): (usize, &(Job, Outcome))| {
            let action = match outcome {
                Outcome::Placed(_) => Action::Start,
                Outcome::Evicted => Action::Evict,
                Outcome::Moved(_) => Action::Move,
                _ => return None,
            };
            Some(Step { action, job, for_job: (action != Action::Start).then(|| self.answers.len() - 1) })
        };
        Plan { steps: self.answers.iter().enumerate().filter_map(step).collect(), ..Plan::default() }
    }

    fn broken_by(&self, plan: &Plan) -> Vec<Rule> {
        let (jobs, outcomes): (Vec<_>, Vec<_>) = self.answers.iter().cloned().unzip();
        rules(check_plan(&Problem::new(self.nodes.clone(), jobs).unwrap(), &self.rules, &outcomes, Some(plan)))
    }

    fn broken(&self) -> Vec<Rule> {
        self.broken_by(&self.plan())
    }

    fn broken_if(&self, change: impl FnOnce(&mut Self)) -> Vec<Rule> {
        let mut changed = self.clone();
        change(&mut changed);
        changed.broken()
    }

    fn terms(&mut self, job: usize) -> &mut Terms {
        self.answers[job].0.terms_mut()
    }
}

fn one_gpu(name: &str, terms: Terms) -> Job {
    Job { terms: Some(Box::new(terms)), ..job(name, GpuRequest::whole(1)) }
}

fn urgent() -> Job {
    one_gpu("urgent", Terms { priority: 1, ..Terms::NONE })
}

fn of_gang(name: &str, min_workers: Option<u32>) -> Job {
    one_gpu(name, Terms { gang: Some("g".into()), min_workers, ..Terms::NONE })
}

fn team(name: &str, quota_gpu_milli: Option<u64>, limit_gpu_milli: Option<u64>) -> Team {
    Team { quota_gpu_milli, limit_gpu_milli, ..Team::new(name) }
}

fn waits_for(code: ReasonCode) -> Outcome {
    Outcome::Unplaced(Arc::new(Reason::new(code, false, "why")))
}

fn eviction() -> Case {
    Case::new(1, [(running(one_gpu("low", Terms::NONE), &[0]), Outcome::Evicted), (urgent(), on(&[0]))])
}

#[test]
fn steps_match_the_outcomes_and_come_in_a_safe_order() {
    let (case, steps) = (eviction(), eviction().plan().steps);
    let with = |steps: &[Step]| case.broken_by(&Plan { steps: steps.to_vec(), ..Plan::default() });
    assert_eq!(with(&steps), []);
    assert_eq!(with(&[steps[1], steps[0]]), [Rule::Overcommit]);
    assert_eq!(with(&steps[..1]), [Rule::Steps]);
    assert_eq!(with(&[steps[0], steps[1], steps[1]]), [Rule::Steps]);
    assert_eq!(with(&[steps[0], steps[1], Step { action: Action::Move, ..steps[0] }]), [Rule::Steps]);
    assert_eq!(with(&[steps[0], steps[1], Step { job: 2, ..steps[0] }]), [Rule::Steps]);
}

#[test]
fn a_victim_is_preemptible_outranked_and_not_cooling_down() {
    let case = eviction();
    assert_eq!(case.broken_if(|case| case.rules.preempt = false), [Rule::Eviction]);
    assert_eq!(case.broken_if(|case| case.terms(0).preemptible = false), [Rule::Eviction]);
    assert_eq!(case.broken_if(|case| case.terms(0).priority = 1), [Rule::Eviction]);
    assert_eq!(case.broken_if(|case| (case.terms(0).priority, case.rules.preempt_equal) = (1, true)), []);
    assert_eq!(case.broken_if(|case| case.nodes[0].cooldown_until_ms = Some(0)), []);
    assert_eq!(case.broken_if(|case| case.nodes[0].cooldown_until_ms = Some(1)), [Rule::Cooldown]);
    assert_eq!(case.broken_if(|case| case.rules.cooldown_ms = 1), [Rule::Cooldown]);
}

#[test]
fn a_borrower_yields_only_to_a_job_within_its_own_quota() {
    let mut case = eviction();
    (case.terms(0).priority, case.terms(0).team, case.terms(1).team) = (5, "borrower".into(), "owner".into());
    let with = |borrower, owner| {
        case.broken_if(|case| case.rules.teams = vec![team("borrower", borrower, None), team("owner", owner, None)])
    };
    assert_eq!(with(Some(999), Some(1000)), []);
    for (borrower, owner) in [(Some(1000), Some(1000)), (None, Some(1000)), (Some(0), Some(999)), (Some(0), None)] {
        assert_eq!(with(borrower, owner), [Rule::Eviction], "{borrower:?} {owner:?}");
    }
}

#[test]
fn a_victim_that_could_have_stayed_is_caught() {
    let spare_gpu = |case: &mut Case| (case.nodes[0], case.answers[1].1) = (node("n", 2), on(&[1]));
    assert_eq!(eviction().broken_if(spare_gpu), [Rule::UselessEviction]);
    let mut at_its_limit = eviction();
    at_its_limit.rules.teams = vec![team("", None, Some(1000))];
    assert_eq!(at_its_limit.broken_if(spare_gpu), []);
}

#[test]
fn a_rigid_gang_is_evicted_whole_and_an_elastic_one_no_further_than_needed() {
    let broken = |min_workers, second| {
        let [a, b] = [("a", 0), ("b", 1)].map(|(name, gpu)| running(of_gang(name, min_workers), &[gpu]));
        Case::new(2, [(a, Outcome::Evicted), (b, second), (urgent(), on(&[0]))]).broken()
    };
    assert_eq!(broken(None, Outcome::Evicted), []);
    assert_eq!(broken(None, Outcome::Running), [Rule::Gang]);
    assert_eq!(broken(Some(1), Outcome::Running), []);
    assert_eq!(broken(Some(1), Outcome::Evicted), [Rule::UselessEviction]);
    assert_eq!(broken(Some(2), Outcome::Running), [Rule::Elastic]);
}

#[test]
fn a_gang_of_rows_starts_whole_and_waits_only_if_it_must() {
    let broken = |gpus, min_workers, first, second| {
        Case::new(gpus, [(of_gang("a", min_workers), first), (of_gang("b", min_workers), second)]).broken()
    };
    assert_eq!(broken(1, None, on(&[0]), waits(false)), [Rule::Gang]);
    assert_eq!(broken(1, Some(1), on(&[0]), waits(false)), []);
    assert_eq!(broken(1, None, waits(true), waits(true)), []);
    assert_eq!(broken(1, None, waits(false), waits(false)), [Rule::Reason; 2]);
    assert_eq!(broken(2, None, waits_for(ReasonCode::Gang), waits_for(ReasonCode::Gang)), [Rule::LeftOut; 2]);
}

#[test]
fn an_elastic_job_starts_with_at_least_its_minimum() {
    let elastic = |least| Job { workers: 3, ..one_gpu("e", Terms { min_workers: Some(least), ..Terms::NONE }) };
    assert_eq!(Case::new(1, [(elastic(1), on(&[0]))]).broken(), []);
    assert_eq!(Case::new(1, [(elastic(2), on(&[0]))]).broken(), [Rule::Elastic]);
    assert_eq!(Case::new(1, [(elastic(1), waits(false))]).broken(), [Rule::LeftOut]);
}

#[test]
fn workers_share_the_label_that_they_require() {
    let pair = Job { workers: 2, ..one_gpu("p", Terms { require_same: Some("rack".into()), ..Terms::NONE }) };
    let broken = |racks: [&str; 2], outcome| {
        let racked = |at: usize| Node { labels: [("rack".into(), racks[at].into())].into(), ..node(["n", "m"][at], 1) };
        Case { nodes: vec![racked(0), racked(1)], ..Case::new(0, [(pair.clone(), outcome)]) }.broken()
    };
    let on_both = || Outcome::Placed([0, 1].map(|node| Placement { node, gpu_indices: vec![0] }).into());
    assert_eq!(broken(["1", "1"], on_both()), []);
    assert_eq!(broken(["1", "2"], on_both()), [Rule::Topology]);
    assert_eq!(broken(["1", "2"], waits(true)), []);
    assert_eq!(broken(["1", "1"], waits_for(ReasonCode::Topology)), [Rule::LeftOut]);
}

#[test]
fn an_exclusive_share_takes_the_whole_gpu() {
    let mut case = Case::new(1, ["a", "b"].map(|name| (job(name, GpuRequest::share(100)), on(&[0]))));
    assert_eq!(case.broken(), []);
    case.terms(0).exclusive = true;
    assert_eq!(case.broken(), [Rule::Overcommit]);
}

#[test]
fn quotas_count_fractions_and_excuse_only_what_they_forbid() {
    let broken = |gpus, preemptible, team, outcome| {
        let mut case = Case::new(2, [(job("a", gpus), outcome)]);
        (case.terms(0).preemptible, case.rules.teams) = (preemptible, vec![team]);
        case.broken()
    };
    let (two_shares, quota) = (GpuRequest { count: 2, ..GpuRequest::share(600) }, |milli| team("", Some(milli), None));
    assert_eq!(broken(two_shares, false, quota(1200), on(&[0, 1])), []);
    assert_eq!(broken(two_shares, false, quota(1199), on(&[0, 1])), [Rule::Quota]);
    assert_eq!(broken(two_shares, true, quota(1199), on(&[0, 1])), []);
    assert_eq!(broken(two_shares, true, team("", None, Some(1199)), on(&[0, 1])), [Rule::Quota]);
    assert_eq!(broken(two_shares, false, quota(1199), waits_for(ReasonCode::Quota)), []);
    assert_eq!(broken(two_shares, false, quota(1200), waits_for(ReasonCode::Quota)), [Rule::LeftOut]);
    assert_eq!(broken(GpuRequest::memory(501), false, quota(500), on(&[0])), [Rule::Quota]);
}

#[test]
fn only_another_jobs_reservation_excuses_a_job_that_fits() {
    let small = (job("small", GpuRequest::NONE), waits_for(ReasonCode::Reserved));
    let case = Case::new(1, [small, (running(urgent(), &[0]), Outcome::Running), (of_gang("big", None), waits(false))]);
    let held_by =
        |job: Option<usize>| case.broken_by(&Plan { reservation: job.map(|job| (job, vec![0])), ..Plan::default() });
    assert_eq!([Some(2), Some(0), None].map(held_by), [vec![], vec![Rule::LeftOut], vec![Rule::LeftOut]]);
}

#[test]
fn moves_are_asked_for_allowed_and_few() {
    let moved = Outcome::Moved(Placement { node: 0, gpu_indices: vec![1] });
    let mover = running(one_gpu("mover", Terms { movable: true, ..Terms::NONE }), &[0]);
    let mut case = Case::new(2, [(mover, moved), (urgent(), on(&[0]))]);
    assert_eq!(case.broken(), [Rule::Move]);
    case.rules.defragment = Some(Defragment::Fit("urgent".into()));
    assert_eq!(case.broken(), []);
    assert_eq!(case.broken_if(|case| case.terms(0).movable = false), [Rule::Move]);
    assert_eq!(case.broken_if(|case| case.terms(0).gang = Some("g".into())), [Rule::Move]);
    assert_eq!(case.broken_if(|case| case.rules.max_moves = 0), [Rule::Move]);
    assert_eq!(case.broken_if(|case| case.rules.defragment = Some(Defragment::FreeNodes(1))), [Rule::Move]);
    assert_eq!(case.broken_by(&Plan { freed_nodes: vec![0], ..case.plan() }), [Rule::Move]);
}
