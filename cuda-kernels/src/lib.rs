//! CUDA kernels of swarmfit, as PTX. An internal part of `swarmfit-solver`, with no stable interface.
//!
//! To add a module, write `kernels/NAME.cu`, run `build-ptx`, and name it at the end of this file.

/// The PTX built from one `.cu` file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Module {
    /// The source file's name, without `.cu`.
    pub name: &'static str,
    /// For compute capability 7.0 and later.
    pub ptx_70: &'static str,
    /// For compute capability 8.0 and later, which reduces a warp in one instruction.
    pub ptx_80: &'static str,
}

macro_rules! modules {
    ($($item:ident = $name:literal;)*) => {
        $(
            #[doc = concat!("`kernels/", $name, ".cu`.")]
            pub static $item: Module = Module {
                name: $name,
                ptx_70: include_str!(concat!("../ptx/", $name, ".70.ptx")),
                ptx_80: include_str!(concat!("../ptx/", $name, ".80.ptx")),
            };
        )*
        /// Every module.
        pub static ALL: &[&Module] = &[$(&$item),*];
    };
}

modules! {
    CHURN = "churn";
    HILBERT = "hilbert";
    PREDICT_TREES = "predict_trees";
    PROBE = "probe";
    SEQUENCE = "sequence";
    STRESS = "stress";
    SWARM = "swarm";
    QUERY = "query";
}
