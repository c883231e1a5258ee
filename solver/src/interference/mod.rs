//! How much jobs that share a GPU slow each other, and where their profiles come from.
//!
//! ```
//! use swarmfit_solver::interference::predict;
//! use swarmfit_solver::model::{Channel, Load, Profile, Profiles, Sharing};
//!
//! let load = |channel| if channel == Channel::L2 { Load::new(500, 800) } else { Load::new(0, 0) };
//! let mut profiles = Profiles::new(Sharing::Mps);
//! profiles.by_name.insert("embed".into(), Profile::new(Channel::ALL.iter().map(|&channel| (channel, load(channel)))));
//!
//! let slowdowns = predict(&profiles, Sharing::Mps, &[Some("embed"), Some("embed")])?;
//! assert_eq!((slowdowns[0].expected_milli, slowdowns[0].channel), (1_400, Some(Channel::L2)));
//! # Ok::<(), swarmfit_solver::InputError>(())
//! ```

mod descent;
mod fit;
mod guest;
mod measure;
mod rig;
mod stress;
#[cfg(test)]
mod tests;

pub use self::fit::{Fit, Pair, fit};
pub(crate) use self::guest::{Guest, Pressure};
pub use self::measure::{Measurement, Trial, measure};
use crate::InputError;
use crate::model::limits::{MAX_JOBS, MAX_SLOWDOWN_MILLI};
use crate::model::{Channel, Profiles, Sharing, too_many};

/// The margin of a profile that rests on counters alone, or on too few pairs to hold any out.
pub(crate) const WIDE_MARGIN_MILLI: u32 = 2000;

/// A job's time in a group over its time alone, in thousandths.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slowdown {
    /// The best guess, from what the profiles state.
    pub expected_milli: u64,
    /// The cautious estimate, which is what a job's `max_slowdown` is held against.
    pub upper_milli: u64,
    /// What adds most to the cautious estimate, if anything does.
    pub channel: Option<Channel>,
}

/// The slowdown of each job of a group on one GPU. A job is the name of its profile, if it has one that is known.
pub fn predict(profiles: &Profiles, sharing: Sharing, group: &[Option<&str>]) -> Result<Vec<Slowdown>, InputError> {
    profiles.validate()?;
    if group.len() > MAX_JOBS {
        return Err(too_many("jobs", MAX_JOBS));
    }
    let stranger = Guest::stranger(profiles);
    let guest = |name: &Option<&str>| stranger.with_profile(name.and_then(|name| profiles.by_name.get(name)));
    let guests: Vec<Guest> = group.iter().map(guest).collect();
    let all = guests.iter().fold(Pressure::default(), |sum, guest| sum.plus(guest, 1));
    let slowdown = |guest: &Guest| {
        let others = all.without(guest);
        Slowdown {
            expected_milli: guest.expected_milli(&others, sharing),
            upper_milli: guest.upper_milli(&others, sharing),
            channel: guest.worst_channel(&others, sharing),
        }
    };
    Ok(guests.iter().map(slowdown).collect())
}

/// A number for a profile, in thousandths and within the limit.
pub(crate) fn thousandths(value: f64) -> u32 {
    ((value * 1000.0).round() as u32).min(MAX_SLOWDOWN_MILLI)
}
