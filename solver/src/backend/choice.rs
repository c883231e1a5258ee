use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::InputError;
use crate::base::text::by_name;

/// Where kernels run. Every back end gives the same results.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// The CPU for small work, and a real GPU, if there is one, for large work.
    #[default]
    Auto,
    /// An NVIDIA GPU.
    Cuda,
    /// A Vulkan, Metal or Direct3D 12 adapter.
    Wgpu,
    /// Every core of the CPU.
    Cpu,
}

impl Backend {
    /// Every choice.
    pub const ALL: &[Self] = &[Self::Auto, Self::Cuda, Self::Wgpu, Self::Cpu];

    /// The name used on the command line and over HTTP.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cuda => "cuda",
            Self::Wgpu => "wgpu",
            Self::Cpu => "cpu",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        by_name("back end", text, Self::ALL, Self::name)
    }
}
