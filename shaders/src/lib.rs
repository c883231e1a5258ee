//! WGSL compute shaders of swarmfit. An internal part of `swarmfit-solver`, with no stable interface.
//!
//! To add a module, write `kernels/NAME.wgsl` and name it at the end of this file. WGSL cannot include a
//! file, so a module that shares one lists it too: `NAME = "name" + "shared";`.

/// One shader module.
#[derive(Debug)]
#[non_exhaustive]
pub struct Module {
    /// The main source file's name, without `.wgsl`.
    pub name: &'static str,
    /// That file, followed by those that it shares.
    pub source: &'static str,
}

macro_rules! modules {
    ($($item:ident = $name:literal $(+ $shared:literal)*;)*) => {
        $(
            #[doc = concat!("`kernels/", $name, ".wgsl`.")]
            pub static $item: Module = Module {
                name: $name,
                source: concat!(
                    include_str!(concat!("../kernels/", $name, ".wgsl")),
                    $(include_str!(concat!("../kernels/", $shared, ".wgsl")),)*
                ),
            };
        )*
        /// Every module.
        pub static ALL: &[&Module] = &[$(&$item),*];
    };
}

modules! {
    HILBERT = "hilbert";
    PREDICT_TREES = "predict_trees";
    PROBE = "probe";
    SEQUENCE = "sequence" + "swarm_motion";
    SWARM = "swarm" + "swarm_cost" + "swarm_motion";
    QUERY = "query";
}
