//! When a caller stops waiting for its answer.

use std::time::{Duration, Instant};

use axum::http::{HeaderMap, HeaderName, StatusCode};
use swarmfit_solver::{InputError, formats};

use super::Problem;

const REQUEST_TIMEOUT: HeaderName = HeaderName::from_static("request-timeout");
/// Longer times are cut to this, so that adding one to the clock cannot overflow.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadline {
    pub arrived: Instant,
    pub allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { arrived: Instant::now(), allowed: allowed.min(FOREVER) }
    }

    /// The same, or a sooner one if the request asks for it.
    pub fn shortened_by(self, headers: &HeaderMap) -> Result<Self, Problem> {
        let Some(value) = headers.get(REQUEST_TIMEOUT) else { return Ok(self) };
        let asked = value.to_str().ok().and_then(|text| match formats::parse_duration(text) {
            // Some clients say "no limit" with the largest number that they have.
            Err(error) if error.code == "limit_exceeded" && !text.starts_with('-') => Some(FOREVER),
            asked => asked.ok(),
        });
        let asked = asked.filter(|asked| !asked.is_zero()).ok_or_else(|| {
            let cause = "the header Request-Timeout is not a time above zero";
            Problem::new(StatusCode::BAD_REQUEST, "invalid_header", cause, "give seconds, such as 0.5")
        })?;
        Ok(Self { allowed: self.allowed.min(asked), ..self })
    }

    pub fn end(self) -> Instant {
        self.arrived + self.allowed
    }

    /// Work that began later would likely be done for a caller that has given up.
    pub fn latest_start(self) -> Instant {
        self.arrived + self.allowed / 2
    }

    /// A search ends here, which leaves time to place the jobs and to answer.
    pub fn latest_search(self) -> Instant {
        self.arrived + self.allowed * 4 / 5
    }

    pub fn exceeded(self) -> Problem {
        let cause = format!("there was no answer within the deadline of {} s", self.allowed.as_secs_f64());
        Problem::new(StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded", &cause, "allow more time, or ask for less")
    }
}

pub(super) fn parse_timeout(text: &str) -> Result<Duration, InputError> {
    let time = formats::parse_duration(text)?;
    if time.is_zero() {
        return Err(InputError::new("invalid_option", "nothing can be done in no time", "give more than zero"));
    }
    Ok(time.min(FOREVER))
}
