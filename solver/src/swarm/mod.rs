//! The particle swarm.

/// Tuned parameters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameters;

impl Parameters {
    /// Reads what [`Self::to_json`] wrote.
    pub fn from_json(_text: &str) -> Result<Self, crate::InputError> {
        Ok(Self)
    }

    /// The versioned file format.
    pub fn to_json(&self) -> String {
        "{}".into()
    }
}
