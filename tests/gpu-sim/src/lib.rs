//! A PTX interpreter that is stricter than hardware. It executes one warp at a time, records each [`Fault`], and counts
//! instructions and memory traffic. The counts do not predict execution time.
//!
//! [`Device`] runs kernels directly. The crate in `libcuda/` exposes it through the CUDA driver API, and tests control
//! that library through [`MockDriver`].

mod alu;
mod counts;
mod device;
mod fault;
mod kernel;
mod launch;
mod lexer;
mod memory;
mod mock_driver;
mod module;
mod parse;
mod races;
mod types;
mod warp;

pub use counts::{Counts, Traffic};
pub use device::Device;
pub use fault::{Fault, FaultKind};
pub use kernel::Kernel;
pub use launch::Launch;
pub use mock_driver::{DriverReport, InjectedError, MockConfig, MockDriver};
pub use module::Module;
