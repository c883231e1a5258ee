//! Finds places for all the workers of a unit at once: of any shapes, on the best speed, and under one label.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::backtrack::{self, Search};
use super::unit::{FULL_RATE, time_for};
use crate::engine::Engine;
use crate::engine::finder::Finder;
use crate::engine::fleet::{Fleet, members};
use crate::engine::lifetime::Lifetime;
use crate::engine::room::{NodeRoom, Room};
use crate::engine::rules::{Bfe, Choice, Chooser, FirstFit};
use crate::engine::shapes::{Demand, Shape, Shapes};
use crate::model::{Rules, Terms};

/// What an unknown run time counts as, in choosing between speeds.
const USUAL_WORK_MS: i64 = 3_600_000;

/// The workers to place, as shapes, and what their unit asks of them together.
#[derive(Clone, Copy)]
pub(super) struct Ask<'a> {
    pub shapes: &'a [u32],
    pub terms: &'a Terms,
    pub work_ms: Option<i64>,
    /// A node on which the unit already runs.
    pub beside: Option<usize>,
}

/// The nodes grouped by their value of one label.
struct Domains {
    /// For each node, its position in `labels`.
    of_node: Vec<Option<u32>>,
    /// Each value's label id, and the GPU capacity free under it.
    labels: Vec<(u32, i64)>,
}

pub(super) struct Floor<'a> {
    pub engine: Engine<'a, Box<dyn Chooser + 'a>>,
    pub shapes: Shapes,
    pub free_milli: i64,
    /// Set when a search for a mixed gang ran out of steps, so that its "no" is not certain.
    pub gave_up: bool,
    /// Prices fragmentation when speeds differ.
    pub fragmentation: Option<Bfe>,
    weight_ms: i64,
    /// Each model's speed, and the distinct speeds from the fastest down.
    speeds: Vec<i64>,
    tiers: Vec<i64>,
    domains: FxHashMap<String, Domains>,
}

impl<'a> Floor<'a> {
    /// It places by first-fit until it is given another chooser.
    pub fn new(fleet: &'a Fleet<'a>, room: Room, shapes: Shapes, rules: &Rules) -> Self {
        let chooser = Box::new(Finder::new(fleet, &room, FirstFit));
        let speed = |model: &&str| rules.speeds_milli.get(*model).map_or(FULL_RATE, |&speed| speed.into());
        let speeds: Vec<i64> = fleet.models.iter().map(speed).collect();
        let mut tiers = speeds.clone();
        tiers.sort_unstable_by_key(|&speed| Reverse(speed));
        tiers.dedup();
        Self {
            free_milli: room.free_milli() as i64,
            engine: Engine { fleet, room, chooser },
            shapes,
            gave_up: false,
            fragmentation: None,
            weight_ms: rules.fragmentation_weight_ms,
            speeds,
            tiers,
            domains: FxHashMap::default(),
        }
    }

    /// Lets speeds set run times, and no longer choose nodes.
    pub fn ignore_speeds(&mut self) {
        self.tiers.clear();
    }

    pub fn speeds_differ(&self) -> bool {
        self.tiers.len() > 1
    }

    pub fn model_speed(&self, model: u32) -> i64 {
        self.speeds[model as usize]
    }

    /// The speed of the slowest GPU among these places.
    pub fn speed(&self, places: impl Iterator<Item = Choice>) -> i64 {
        let cards =
            places.flat_map(|place| members(place.gpus).map(move |gpu| self.engine.fleet.cards_of(place.node)[gpu]));
        cards.map(|card| self.model_speed(card.model)).min().unwrap_or(FULL_RATE)
    }

    pub fn take(&mut self, shape: u32, place: Choice) {
        self.change(place.node, |floor| floor.engine.take(floor.shapes.get(shape), place));
    }

    pub fn give_back(&mut self, shape: u32, place: Choice) {
        self.change(place.node, |floor| floor.engine.give_back(floor.shapes.get(shape), place));
    }

    /// Replaces what a node has free, and gives what it had.
    pub fn swap(&mut self, node: usize, room: &NodeRoom) -> NodeRoom {
        let before = self.engine.room.of_node(self.engine.fleet, node);
        self.change(node, |floor| floor.engine.set_node(node, room));
        before
    }

    fn change(&mut self, node: usize, change: impl FnOnce(&mut Self)) {
        let free = |floor: &Self| i64::from(floor.engine.room.summary(floor.engine.fleet, node).total_milli);
        let before = free(self);
        change(self);
        let gained = free(self) - before;
        self.free_milli += gained;
        for domains in self.domains.values_mut() {
            domains.of_node[node].into_iter().for_each(|domain| domains.labels[domain as usize].1 += gained);
        }
    }

    /// A place for each worker, in order. Nothing is booked.
    pub fn find(&mut self, ask: Ask) -> Option<Vec<Choice>> {
        let within = |floor: &mut Self, key: &str| {
            let labels = floor.domains_for(key, ask, true);
            labels.into_iter().find_map(|label| {
                let shapes = floor.under_label(ask.shapes, label);
                floor.find_preferring(Ask { shapes: &shapes, ..ask })
            })
        };
        match &ask.terms.require_same {
            Some(key) => within(self, key),
            None => self.find_preferring(ask),
        }
    }

    fn find_preferring(&mut self, ask: Ask) -> Option<Vec<Choice>> {
        let anywhere = self.find_by_speed(ask)?;
        let labels = ask.terms.prefer_same.as_ref().map_or_else(Vec::new, |key| self.domains_for(key, ask, true));
        let together = labels.into_iter().find_map(|label| {
            let shapes = self.under_label(ask.shapes, label);
            self.find_by_speed(Ask { shapes: &shapes, ..ask })
        });
        together.or(Some(anywhere))
    }

    /// BFE's cost decides between speeds: the run time, plus the weighted rise in fragmentation.
    fn find_by_speed(&mut self, ask: Ask) -> Option<Vec<Choice>> {
        let mut found = vec![self.find_anywhere(ask.shapes, ask.work_ms)?];
        if !self.speeds_differ() {
            return found.pop();
        }
        for tier in self.tiers.clone() {
            let speeds = self.speeds.clone();
            let fast_enough = |model: &u32| speeds[*model as usize] >= tier;
            let shapes = self.narrowed(ask.shapes, |demand| {
                let models = demand.models.take().unwrap_or_else(|| (0..speeds.len() as u32).collect());
                demand.models = (demand.count > 0).then(|| models.into_iter().filter(fast_enough).collect());
            });
            found.extend(self.find_anywhere(&shapes, ask.work_ms));
        }
        let (fleet, room) = (self.engine.fleet, &self.engine.room);
        found.into_iter().min_by_key(|places| {
            let rise = |(&shape, &place): (&u32, &Choice)| {
                self.fragmentation
                    .as_ref()
                    .map_or(0, |rule| rule.rise_milli(fleet, room, place, self.shapes.get(shape).demand))
            };
            let rise_milli: i64 = ask.shapes.iter().zip(places).map(|worker| i64::from(rise(worker))).sum();
            let time_ms = time_for(ask.work_ms.unwrap_or(USUAL_WORK_MS), self.speed(places.iter().copied()));
            i128::from(time_ms) + i128::from(self.weight_ms) * i128::from(rise_milli) / 1000
        })
    }

    /// Equal workers fit one by one if they fit at all. Mixed ones go largest first, and then by search.
    pub fn find_anywhere(&mut self, shapes: &[u32], work_ms: Option<i64>) -> Option<Vec<Choice>> {
        let lifetime = Lifetime::from_now(work_ms);
        if let [only] = shapes {
            return self.engine.choose(Shape { lifetime, ..self.shapes.get(*only) }).map(|place| vec![place]);
        }
        if self.least_milli(shapes) > self.free_milli {
            return None;
        }
        let mut order: Vec<usize> = (0..shapes.len()).collect();
        order.sort_by_key(|&at| (Reverse(self.shapes.get(shapes[at]).size()), shapes[at]));
        let sorted: Vec<u32> = order.iter().map(|&at| shapes[at]).collect();
        let mut places = Vec::with_capacity(shapes.len());
        let fits = sorted.chunk_by(u32::eq).all(|run| {
            self.engine.place(Shape { lifetime, ..self.shapes.get(run[0]) }, run.len() as u32, &mut places).is_ok()
        });
        sorted.iter().zip(&places).for_each(|(&shape, &place)| self.engine.give_back(self.shapes.get(shape), place));
        if !fits {
            // A shape that does not fit by itself settles what the search would give up on.
            let mixed = sorted.first() != sorted.last()
                && sorted.chunk_by(u32::eq).all(|run| self.find_anywhere(run, None).is_some());
            match mixed.then(|| backtrack::search(self.engine.fleet, &mut self.engine.room, &self.shapes, &sorted))? {
                Search::Found(found) => places = found,
                Search::Impossible => return None,
                Search::GaveUp => {
                    self.gave_up = true;
                    return None;
                }
            }
        }
        let mut in_order = places.clone();
        order.into_iter().zip(places).for_each(|(at, place)| in_order[at] = place);
        Some(in_order)
    }

    /// GPU capacity that these workers are sure to need.
    pub fn least_milli(&self, shapes: &[u32]) -> i64 {
        let sure = |demand: &Demand| if demand.takes_stated_memory() { 0 } else { demand.count * demand.share_milli };
        shapes.iter().map(|&shape| i64::from(sure(self.shapes.get(shape).demand))).sum()
    }

    /// The labels with this key that the workers might go under: the fullest with room first, and if room is not
    /// needed then the others, emptiest first.
    pub fn domains_for(&mut self, key: &str, ask: Ask, needs_room: bool) -> Vec<u32> {
        let need_milli = self.least_milli(ask.shapes);
        if !self.domains.contains_key(key) {
            self.domains.insert(key.to_owned(), Domains::new(self.engine.fleet, &self.engine.room, key));
        }
        let domains = &self.domains[key];
        let mut labels = match ask.beside {
            Some(node) => Vec::from_iter(domains.of_node[node].map(|domain| domains.labels[domain as usize])),
            None => domains.labels.iter().copied().filter(|label| !needs_room || label.1 >= need_milli).collect(),
        };
        labels.sort_by_key(|&(_, free_milli)| (free_milli < need_milli, (free_milli - need_milli).abs()));
        labels.into_iter().map(|label| label.0).collect()
    }

    pub fn under_label(&mut self, shapes: &[u32], label: u32) -> Vec<u32> {
        let fleet = self.engine.fleet;
        self.narrowed(shapes, |demand| demand.add_label(fleet, label))
    }

    fn narrowed(&mut self, shapes: &[u32], narrow: impl Fn(&mut Demand)) -> Vec<u32> {
        let runs = shapes.chunk_by(u32::eq);
        runs.flat_map(|run| std::iter::repeat_n(self.shapes.derive(run[0], &narrow), run.len())).collect()
    }
}

impl Domains {
    fn new(fleet: &Fleet, room: &Room, key: &str) -> Self {
        let (mut labels, mut positions) = (Vec::new(), FxHashMap::default());
        let domain = |node: usize| {
            let label = fleet.label_id(key, fleet.nodes[node].labels.get(key)?)?;
            let position = *positions.entry(label).or_insert_with(|| {
                labels.push((label, 0));
                labels.len() - 1
            });
            labels[position].1 += i64::from(room.summary(fleet, node).total_milli);
            Some(position as u32)
        };
        Self { of_node: (0..fleet.len()).map(domain).collect(), labels }
    }
}
