//! Device code that both directions use: memory access, warp primitives, bit stuffing and the traversal orders.

pub mod bits;
pub mod coefficients;
pub mod container;
pub mod memory;
pub mod shared_memory;
pub mod stripes;
pub mod warp;
pub mod warp_region;

use crate::BatchParams;
use memory::GlobalPointer;

/// Sets the error flag of work item `item_index`. The host then repeats the frame on the CPU, which reports the cause.
#[inline(always)]
pub fn flag_error(memory: GlobalPointer, batch: &BatchParams, item_index: u32) {
    memory.table_entry::<u64>(batch.error_flags, item_index).atomic_or(1);
}
