//! Replaces the crate with which cust's build scripts find a CUDA toolkit and link to its driver.

/// Links to nothing. jphast defines the driver's functions itself, and forwards them if there is a driver.
pub fn include_cuda() {}
