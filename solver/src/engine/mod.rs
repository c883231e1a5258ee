//! The one engine that makes every placement and every reason, whatever the policy.

pub(crate) mod board;
pub(crate) mod company;
pub(crate) mod figures;
pub(crate) mod finder;
pub(crate) mod fleet;
mod gang;
pub(crate) mod lifetime;
mod links;
pub(crate) mod reasons;
pub(crate) mod room;
pub(crate) mod rules;
pub(crate) mod shapes;
#[cfg(test)]
mod tests;

use self::fleet::Fleet;
use self::room::{NodeRoom, Room};
use self::rules::{Choice, Chooser};
use self::shapes::Shape;

/// A room, and a chooser kept in step with it.
pub(crate) struct Engine<'a, C> {
    pub fleet: &'a Fleet<'a>,
    pub room: Room,
    pub chooser: C,
}

impl<C: Chooser> Engine<'_, C> {
    /// Where one worker should go. Nothing is booked.
    pub fn choose(&mut self, shape: Shape) -> Option<Choice> {
        let choice = self.chooser.choose(self.fleet, &self.room, shape)?;
        let linked = links::linked(self.fleet, &self.room, shape, choice);
        Some(linked.or_else(|| company::complementary(self.fleet, &self.room, shape, choice)).unwrap_or(choice))
    }

    /// Replaces what a node has free.
    pub fn set_node(&mut self, node: usize, room: &NodeRoom) {
        self.room.set_node(self.fleet, node, room);
        self.chooser.node_changed(self.fleet, &self.room, node);
    }

    /// Places one worker as the kernels do, if it fits anywhere.
    #[inline]
    pub fn place_worker(&mut self, shape: Shape) -> Option<Choice> {
        let choice = self.chooser.choose(self.fleet, &self.room, shape)?;
        self.take(shape, choice);
        Some(choice)
    }

    /// Places all the workers and appends their places, or else changes nothing and says how many would fit.
    pub fn place(&mut self, shape: Shape, workers: u32, places: &mut Vec<Choice>) -> Result<(), u32> {
        let shares_several = workers > 1 && shape.demand.count > 1 && !shape.demand.is_whole();
        for placed in 0..workers {
            let Some(mut choice) = self.choose(shape) else {
                for choice in places.drain(places.len() - placed as usize..) {
                    self.give_back(shape, choice);
                }
                return Err(placed);
            };
            if shares_several {
                choice.gpus = gang::roomiest_gpus(self.fleet, &self.room, choice.node, shape).unwrap_or(choice.gpus);
            }
            self.take(shape, choice);
            places.push(choice);
        }
        Ok(())
    }

    /// Books a worker where it is known to fit.
    #[inline]
    pub fn take(&mut self, shape: Shape, choice: Choice) {
        self.room.take(self.fleet, choice.node, shape, choice.gpus);
        self.chooser.node_changed(self.fleet, &self.room, choice.node);
    }

    /// Undoes one worker's placement.
    pub fn give_back(&mut self, shape: Shape, choice: Choice) {
        self.room.give_back(self.fleet, choice.node, shape, choice.gpus);
        self.chooser.node_changed(self.fleet, &self.room, choice.node);
    }
}
