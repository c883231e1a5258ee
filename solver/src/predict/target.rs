//! The quantities predicted. Each has its own history and trees, and all share one method.

use super::{Estimate, PastJob, Prediction, Submission};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    RunTime,
    Cpu,
    Memory,
    Gpu,
    GpuMemory,
}

impl Target {
    /// The order is part of the model file.
    pub const ALL: [Self; 5] = [Self::RunTime, Self::Cpu, Self::Memory, Self::Gpu, Self::GpuMemory];

    pub fn applies_to(self, submission: &Submission) -> bool {
        !matches!(self, Self::Gpu | Self::GpuMemory) || submission.job.gpus.count > 0
    }

    /// What the user asked for.
    pub fn request(self, submission: &Submission) -> Option<f64> {
        let job = &submission.job;
        let amount = match self {
            Self::RunTime => submission.time_limit_s?,
            Self::Cpu => job.cpu_milli.into(),
            Self::Memory => job.memory_mib.into(),
            Self::Gpu => job.gpus.share_milli.into(),
            Self::GpuMemory => job.gpus.memory_mib?.into(),
        };
        (amount > 0.0).then_some(amount)
    }

    /// What really happened.
    pub fn outcome(self, past: &PastJob) -> Option<f64> {
        let outcome = match self {
            Self::RunTime => past.duration_s,
            Self::Cpu => past.used.cpu_milli?.into(),
            Self::Memory => past.used.memory_mib?.into(),
            Self::Gpu => past.used.gpu_milli?.into(),
            Self::GpuMemory => past.used.gpu_memory_mib?.into(),
        };
        self.applies_to(&past.submission).then_some(outcome)
    }

    pub fn estimate_in(self, prediction: &Prediction) -> Option<Estimate> {
        match self {
            Self::RunTime => prediction.run_time_s.filter(|_| prediction.remaining_s.is_none()),
            Self::Cpu => prediction.cpu_milli,
            Self::Memory => prediction.memory_mib,
            Self::Gpu => prediction.gpu_milli,
            Self::GpuMemory => prediction.gpu_memory_mib,
        }
    }
}

/// ln(1 + amount): the scale on which everything is learned, so that errors are relative.
pub(super) fn level(amount: f64) -> f32 {
    amount.ln_1p() as f32
}

/// The inverse of [`level`], kept finite and not negative.
pub(super) fn amount(level: f32) -> f64 {
    f64::from(level).exp_m1().clamp(0.0, super::MAX_SECONDS)
}
