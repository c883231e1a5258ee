//! Which options have an effect where. One that is given and has none earns a warning.

use super::option_set::{BATCH, DISRUPTION, LEARNING, ONE_ANSWER, PLACING, QUERY, REPLAY};
use crate::Policy::{Bfe, Fgd, Swarm};
use crate::backend::Backend;
use crate::model::Defragment;
use crate::option_set::OptionSet;
use crate::simulate::Discipline;

/// A command, or a kind of request, that takes options.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consumer {
    Solve,
    Check,
    Query,
    Advise,
    Simulate,
    Tune,
    Server,
    Kubernetes,
    Request,
    WhatIf,
    Cluster,
}

impl Consumer {
    /// Its name in a warning, and the options that it takes.
    fn row(self) -> (&'static str, &'static [&'static [&'static str]]) {
        match self {
            Self::Solve => ("solve", &[PLACING, DISRUPTION, ONE_ANSWER, BATCH, &["history", "parameters", "past_use"]]),
            Self::Check => (
                "check",
                &[
                    ONE_ANSWER,
                    &[
                        "teams",
                        "profiles",
                        "preempt",
                        "preempt_equal",
                        "preempt_fair",
                        "cooldown",
                        "max_moves",
                        "defragment",
                        "checkpoint",
                        "restart",
                    ],
                ],
            ),
            Self::Query => ("a query", &[QUERY, &["teams", "profiles", "topology", "preference_weight", "backend"]]),
            Self::Advise => (
                "advise",
                &[
                    PLACING,
                    BATCH,
                    &["max_moves", "checkpoint", "restart", "free_nodes", "now", "parameters", "past_use"],
                ],
            ),
            Self::Simulate => ("simulate", &[PLACING, DISRUPTION, REPLAY, &["parameters", "past_use"]]),
            Self::Tune => ("tune", &[&["backend", "seed", "particles", "steps", "time_limit", "parameters"]]),
            Self::Server => ("the server", &[PLACING, DISRUPTION, BATCH, LEARNING, QUERY, &["predict", "stop_grace"]]),
            Self::Kubernetes => (
                "Kubernetes mode",
                &[
                    DISRUPTION,
                    &[
                        "policy",
                        "teams",
                        "speeds",
                        "fragmentation_weight",
                        "patience",
                        "topology",
                        "preference_weight",
                        "usage_half_life",
                        "seed",
                        "parameters",
                        "run_times",
                    ],
                ],
            ),
            Self::Request => {
                ("a placement request", &[PLACING, DISRUPTION, ONE_ANSWER, BATCH, LEARNING, &["predict", "past_use"]])
            }
            Self::WhatIf => ("a what-if", &[PLACING, DISRUPTION, ONE_ANSWER, BATCH, LEARNING, &["past_use"]]),
            Self::Cluster => (
                "a stored cluster",
                &[PLACING, DISRUPTION, QUERY, &["time_limit", "parameters", "predict", "past_use", "stop_grace"]],
            ),
        }
    }

    pub(super) fn takes(self, option: &str) -> bool {
        self.row().1.iter().any(|group| group.contains(&option))
    }
}

impl OptionSet {
    /// Drops the options that would mislead this consumer, and warns of all that were given in vain.
    pub fn restrict_to(&mut self, consumer: Consumer) -> Vec<String> {
        let unused = self.listing(|option| !consumer.takes(option));
        let mut warnings = Vec::from_iter(unused.map(|names| format!("{} has no use for {names}", consumer.row().0)));
        self.given.retain(|option, _| consumer.takes(option));
        self.drop_all_but(consumer);
        for (options, _, why) in self.combinations(consumer).into_iter().filter(|row| row.1) {
            let names = self.listing(|option| options.contains(&option));
            warnings.extend(names.map(|names| format!("no effect from {names}: {why}")));
            self.given.retain(|option, _| !options.contains(option));
        }
        if consumer != Consumer::Simulate
            && self.given.contains_key("policy")
            && let [order] = self.policies[..]
            && !matches!(order, Discipline::Placing(_))
        {
            warnings.push(format!("only simulate orders a queue by {order}; here it stands for best-fit"));
        }
        warnings
    }

    /// The options that others cancel: which, whether they do so here, and why.
    #[rustfmt::skip]
    fn combinations(&self, consumer: Consumer) -> [(&'static [&'static str], bool, &'static str); 15] {
        use Consumer::{Advise, Cluster, Kubernetes, Query, Server, Simulate, Tune};
        let (solver, rules) = (&self.solver, &self.solver.rules);
        let has_policy = ![Query, Tune, Server].contains(&consumer);
        // A request may turn on what a server or a cluster leaves off.
        let is_final = ![Server, Cluster].contains(&consumer);
        let uses = |policy| self.policies.contains(&Discipline::Placing(policy));
        let is_baseline = has_policy && !uses(Swarm);
        let weighs_speeds = uses(Bfe) && !rules.speeds_milli.is_empty();
        let by_work = uses(Swarm) || rules.preempt_equal || (consumer == Simulate && self.shortest_first);
        let replays = |discipline| consumer == Simulate && self.policies.contains(&discipline);
let evicts = rules.evicts() || replays(Discipline::LeastAttained) || consumer == Kubernetes;
let by_time = replays(Discipline::ShortestFirst) || replays(Discipline::EasyBackfill);
        let moves = rules.defragment.is_some() || consumer == Advise || self.defragment;
        let searches_moves = moves && (consumer == Advise || !matches!(rules.defragment, Some(Defragment::FreeNodes(_))));
        // A summary gives `--particles 1 --steps 0` to repeat an answer.
        let particles_idle = solver.steps == Some(0) && solver.particles > Some(1);
        let names_gpu = ![Backend::Auto, Backend::Cpu].contains(&solver.backend);
        [
            (&["seed", "particles", "steps", "refine", "parameters", "return_parameters"], is_baseline && !searches_moves,
                "only the policy swarm searches"),
            (&["particles", "refine", "parameters", "return_parameters"], is_baseline, "only the policy swarm searches"),
            (&["defragment"], self.defragment && rules.defragment.as_ref().is_some_and(|goal| *goal != Defragment::StartWaiting),
                "make_room_for or free_nodes says what the moves are for"),
            (&["time_limit"], is_baseline && consumer == Cluster, "only the policy swarm is retuned"),
            (&["backend"], is_baseline && names_gpu && is_final, "only the policy swarm runs on a GPU"),
            (&["history"], is_baseline && !uses(Fgd) && !uses(Bfe), "only swarm, fgd and bfe learn from past jobs"),
            (&["particles"], particles_idle && consumer != Server, "the search has 0 steps"),
            (&["refine"], solver.window.is_some() && solver.refine == 0,
                "it needs the whole queue, and a window is set"),
            (&["fragmentation_weight"], is_baseline && !weighs_speeds,
                "only swarm, and bfe with speeds, weigh fragmentation"),
            (&["patience"], is_final && !by_work, "jobs age only under swarm, shortest_first or preempt_equal"),
            (&["run_times"], !by_work && !by_time && !weighs_speeds && !moves, "no policy here uses run times"),
            (&["past_use"], rules.usage_half_life_ms.is_none(), "it counts only with usage_half_life"),
            (&["cooldown"], is_final && !evicts, "nothing is evicted without preempt"),
            (&["max_moves"], is_final && !moves, "no moves are asked for"),
            (&["checkpoint", "restart"], is_final && !evicts && !moves, "nothing is evicted or moved"),
        ]
    }

    /// The others reach only the code that takes them.
    fn drop_all_but(&mut self, consumer: Consumer) {
        let (solver, lacks) = (&mut self.solver, |option| !consumer.takes(option));
        if lacks("preempt") {
            solver.rules.override_preemption(Some(false), None, None);
        }
        if lacks("past_use") {
            solver.rules.past_use_nano.clear();
        }
        if lacks("refine") {
            (solver.refine, solver.window) = (0, None);
        }
        self.defragment &= !lacks("defragment");
        solver.rules.defragment.take_if(|goal| match goal {
            Defragment::Fit(_) => lacks("make_room_for"),
            Defragment::FreeNodes(_) => lacks("free_nodes"),
            Defragment::StartWaiting => true,
        });
        if self.defragment {
            solver.rules.defragment.get_or_insert(Defragment::StartWaiting);
        }
        solver.rules.now_ms.take_if(|_| lacks("now"));
        if lacks("history") {
            self.history = Default::default();
        }
    }

    /// The given options that pass a test, as in `a, b and c`.
    fn listing(&self, test: impl Fn(&str) -> bool) -> Option<String> {
        let names = Vec::from_iter(self.given.iter().filter(|entry| test(entry.0)).map(|entry| entry.1.as_str()));
        let (last, others) = names.split_last()?;
        Some(if others.is_empty() { (*last).into() } else { format!("{} and {last}", others.join(", ")) })
    }
}
