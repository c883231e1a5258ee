//! WGSL compute shaders of swarmfit.
