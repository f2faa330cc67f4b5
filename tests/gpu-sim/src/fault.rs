//! The errors that the simulator detects in kernels and in driver calls.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The category of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FaultKind {
    /// An access outside every variable and live allocation. A load yields an uninitialised value, and a store is
    /// discarded.
    OutOfBounds,
    /// An access whose address is not a multiple of its size.
    Misaligned,
    /// An uninitialised value determines a branch or an address, or is copied to the host.
    Uninitialised,
    /// Threads of one block wait at different barriers.
    DivergentBarrier,
    /// The lanes in the member mask of a shuffle, a vote or a warp barrier do not all reach it. Aborts the launch.
    DivergentWarp,
    /// Two threads access the same byte without a barrier in between, and at least one of them writes.
    Race,
    /// A race in which both threads store the same value.
    SameValueStore,
    /// A launch exceeds the limits of the hardware or of the kernel.
    Launch,
    /// The kernel executed `trap`. Aborts the launch.
    Trap,
    /// A thread block exceeded the instruction limit. Aborts the launch.
    Hang,
    /// The kernel reached a barrier with a non-zero ID or a thread count, which is not simulated. Aborts the launch.
    Unsupported,
    /// A driver call violates the contract of the CUDA driver API.
    Misuse,
}

/// The first occurrence of a kind of fault at one instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// The category.
    pub kind: FaultKind,
    /// The name of the kernel or of the driver call.
    pub origin: String,
    /// The line number in the PTX source, or 0 if no instruction caused the fault.
    pub line: usize,
    /// A description with the threads, addresses or values involved.
    pub detail: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?} in {}, line {}: {}", self.kind, self.origin, self.line, self.detail)
    }
}
