//! WGSL compute shaders of swarmfit. An internal part of `swarmfit-solver`, with no stable interface.
//!
//! To add a module, write `kernels/NAME.wgsl` and name it at the end of this file. WGSL cannot include a
//! file, so a module that shares one lists it too: `NAME = "name" + "shared";`. A module that works in warps
//! ends its line with `, warp`, which adds `kernels/warp.wgsl` in both of its forms.

/// One shader module.
#[derive(Debug)]
#[non_exhaustive]
pub struct Module {
    /// The main source file's name, without `.wgsl`.
    pub name: &'static str,
    /// That file, followed by those that it shares.
    pub source: &'static str,
    /// The same, for an adapter that has subgroups.
    pub subgroup_source: &'static str,
}

macro_rules! source {
    ($($file:literal)* ; $form:literal) => { concat!($(include_str!(concat!("../kernels/", $file, ".wgsl")),)*) };
    ($($file:literal)* ; $form:literal warp) => { source!($($file)* "warp" $form ; $form) };
}

macro_rules! modules {
    ($($item:ident = $name:literal $(+ $shared:literal)* $(, $warp:ident)?;)*) => {
        $(
            #[doc = concat!("`kernels/", $name, ".wgsl`.")]
            pub static $item: Module = Module {
                name: $name,
                source: source!($name $($shared)* ; "warp_no_subgroups" $($warp)?),
                subgroup_source: source!($name $($shared)* ; "warp_subgroups" $($warp)?),
            };
        )*
        /// Every module.
        pub static ALL: &[&Module] = &[$(&$item),*];
    };
}

modules! {
    CHURN = "churn", warp;
    HILBERT = "hilbert";
    PREDICT_TREES = "predict_trees";
    PROBE = "probe", warp;
    SEQUENCE = "sequence" + "swarm_motion";
    SWARM = "swarm" + "swarm_cost" + "swarm_nodes" + "swarm_motion", warp;
    QUERY = "query";
}
