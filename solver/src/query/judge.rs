//! Turns lists of candidates into answers: a gang must fit as a whole, and a job that does not fit needs a reason.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Answer;
use super::candidates::Lists;
use super::scoring::Batch;
use crate::engine::Engine;
use crate::engine::reasons::Explainer;
use crate::engine::shapes::Shape;
use crate::hilbert::nearest::Nearest;
use crate::model::{Profiles, Reason};
use crate::placing::{Entry, Scene};

pub(super) struct Judge<'a> {
    batch: &'a Batch<'a>,
    profiles: &'a Profiles,
    candidates: &'a mut Lists,
    explainer: Explainer,
    /// Tries gangs out. Most queries have none.
    engine: Option<Engine<'a, Nearest>>,
    /// By shape and workers: whether they all fit, or else how many.
    gangs: FxHashMap<(u32, u32), Result<(), u32>>,
}

impl<'a> Judge<'a> {
    pub fn new(batch: &'a Batch<'a>, profiles: &'a Profiles, candidates: &'a mut Lists) -> Self {
        Self { batch, profiles, candidates, explainer: Explainer::default(), engine: None, gangs: FxHashMap::default() }
    }

    pub fn answer(&mut self, entry: &Entry) -> Answer {
        let Scene { fleet, room, shapes, .. } = self.batch.scene;
        let fit = match self.candidates.take(entry.shape) {
            None => Err(0),
            Some(best) if best.len() >= entry.workers as usize => Ok(best),
            Some(best) => self.try_gang(shapes.get(entry.shape), entry.workers).map(|()| best),
        };
        match fit {
            Ok(best) => Answer::Fits(best),
            Err(fit_now) => {
                let reason = self.explainer.explain(fleet, room, entry.job, shapes.get(entry.shape), fit_now);
                Answer::Unplaced(self.by_bounds(entry, reason.permanent).unwrap_or(reason))
            }
        }
    }

    fn by_bounds(&mut self, entry: &Entry, never: bool) -> Option<Arc<Reason>> {
        let scene = self.batch.scene;
        scene.room.company.as_ref()?;
        let (engine, workers) = (self.engine.get_or_insert_with(|| engine(scene)), entry.workers as usize);
        let clash = self.explainer.clash(engine, &scene.shapes, &vec![entry.shape; workers], never)?;
        Some(clash.reason(
            &scene.fleet,
            self.profiles,
            workers,
            never,
            clash.running_neighbour(&scene.fleet, &scene.room, self.profiles),
        ))
    }

    fn try_gang(&mut self, shape: Shape, workers: u32) -> Result<(), u32> {
        *self.gangs.entry((shape.id, workers)).or_insert_with(|| {
            let (engine, mut places) = (self.engine.get_or_insert_with(|| engine(self.batch.scene)), Vec::new());
            let fit = engine.place(shape, workers, &mut places);
            places.into_iter().for_each(|choice| engine.give_back(shape, choice));
            fit
        })
    }
}

fn engine<'a>(Scene { fleet, room, .. }: &'a Scene<'a>) -> Engine<'a, Nearest> {
    Engine { fleet, room: room.clone(), chooser: Nearest::by_resources(fleet, room) }
}
