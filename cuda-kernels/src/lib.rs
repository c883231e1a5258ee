//! CUDA kernels of swarmfit, as PTX.
