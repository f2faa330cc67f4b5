//! Tests of the CUDA backend, on the simulator or, with `JPHAST_REAL_GPU`, on a device.
#![cfg(target_os = "linux")]

mod decode;
mod device;
mod driver;
mod encode;
mod injection;
mod ptx_corpus;
mod reference_kernel;
