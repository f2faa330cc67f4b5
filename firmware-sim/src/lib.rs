//! Camera firmware that streams a sensor through jphast-core in fixed memory.
//!
//! [`firmware`] is the module for a product, and all that remains with `default-features = false`. It accesses the
//! hardware only through traits, mostly those of embedded-hal, embedded-storage and embedded-io. `board` simulates that
//! hardware. Both are `no_std`, and behave identically on the host and on an emulated Cortex-M.

#![no_std]

// `Fault` derives `clap::ValueEnum` on the host.
#[cfg(all(feature = "simulator", not(target_os = "none")))]
extern crate std;

#[cfg(feature = "simulator")]
pub mod board;
pub mod firmware;
