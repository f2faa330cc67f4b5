//! The kernels' entry points. Where a worker is a warp, all lanes take the same branches around every shuffle.
//!
//! Every function that leads to a shuffle is `#[inline(always)]`, because Rust 1.95 does not mark calls as convergent
//! for LLVM. Loops over arrays use [`unrolled`] or `for_each`, because LLVM would otherwise put some arrays in local
//! memory.

mod common;
mod decode;
mod encode;

use crate::{BatchParams, THREADS_PER_BLOCK, WARP_SIZE};
use common::memory::GlobalPointer;
use common::warp;
use core::arch::nvptx::{_block_idx_x, _thread_idx_x, trap};
use decode::synthesis;
use encode::{analysis, block, gather, headers};
use jphast_core::internal::wavelet::{STEPS_53, STEPS_97};
use jphast_core::unrolled;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `trap` only ends the launch with an error.
    unsafe { trap() }
}

/// Repeats `$statement` with `$index` set to each of `$values`. It is [`unrolled`] without a result.
macro_rules! for_each {
    ($index:ident in $values:tt => $statement:expr) => {{
        #[allow(unused_assignments, reason = "the last copy may update what only another copy would read")]
        let _: [(); _] = $crate::device::unrolled!($index in $values => $statement);
    }
    };
}
use for_each;

/// Defines entry points. Each evaluates `$work` for every worker, which has `$threads` threads.
macro_rules! define_entry_points {
    ($($name:ident: $threads:expr, |$memory:ident, $batch:ident, $worker:ident| $work:expr;)+) => {$(
        /// # Safety
        /// `batch` and its jobs must describe `memory` correctly, and the kernels before this one must have run.
        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn $name(memory: *mut u8, $batch: BatchParams, worker_count: u32) {
            // SAFETY: the caller guarantees that the jobs describe `memory`.
            let $memory = unsafe { GlobalPointer::new(memory) };
            // SAFETY: this only reads a special register.
            let block_index = unsafe { _block_idx_x() };
            // SAFETY: this only reads a special register.
            let thread_index = unsafe { _thread_idx_x() };
            let $worker = block_index * (THREADS_PER_BLOCK / $threads) + thread_index / $threads;
            // The shuffle tells the driver's compiler that all lanes have the same job, and so take the same branches.
            let $worker = if $threads == WARP_SIZE { warp::shuffle_from(0, $worker) } else { $worker };
            if $worker < worker_count {
                $work
            }
        }
    )+};
}

// The wavelet kernels are generic over the component count, the lifting steps and, in synthesis, the arithmetic's bits.
define_entry_points! {
    transform_53: WARP_SIZE, |memory, batch, region|
        analysis::transform_warp_region::<1, STEPS_53>(memory, &batch, region);
    transform_53_colour: WARP_SIZE, |memory, batch, region|
        analysis::transform_warp_region::<3, STEPS_53>(memory, &batch, region);
    transform_97: WARP_SIZE, |memory, batch, region|
        analysis::transform_warp_region::<1, STEPS_97>(memory, &batch, region);
    transform_97_colour: WARP_SIZE, |memory, batch, region|
        analysis::transform_warp_region::<3, STEPS_97>(memory, &batch, region);
    code_blocks: WARP_SIZE, |memory, batch, block| block::encode_block(memory, &batch, block);
    finish_blocks: 1, |memory, batch, block| block::finish_block(memory, &batch, block);
    build_tag_trees: 1, |memory, batch, index| headers::build_tag_trees(memory, &batch, index);
    code_headers: 1, |memory, batch, index| headers::encode_block_header(memory, &batch, index);
    join_headers: WARP_SIZE, |memory, batch, packet| headers::join_block_headers(memory, &batch, packet);
    gather: WARP_SIZE, |memory, batch, index| gather::gather_output(memory, &batch, index);

    read_quads: WARP_SIZE, |memory, batch, group| decode::quads::decode_quads(memory, &batch, group);
    read_magsgn: WARP_SIZE, |memory, batch, set| decode::magsgn::decode_magsgn(memory, &batch, set);
    refine_blocks: WARP_SIZE, |memory, batch, set| decode::refinement::decode_refinement(memory, &batch, set);
    synthesise_53_short: WARP_SIZE, |memory, batch, region|
        synthesis::synthesise_warp_region::<1, STEPS_53, 16>(memory, &batch, region);
    synthesise_53_short_colour: WARP_SIZE, |memory, batch, region|
        synthesis::synthesise_warp_region::<3, STEPS_53, 16>(memory, &batch, region);
    synthesise_53: WARP_SIZE, |memory, batch, region|
        synthesis::synthesise_warp_region::<1, STEPS_53, 32>(memory, &batch, region);
    synthesise_53_colour: WARP_SIZE, |memory, batch, region|
        synthesis::synthesise_warp_region::<3, STEPS_53, 32>(memory, &batch, region);
    synthesise_97: WARP_SIZE, |memory, batch, region|
        synthesis::synthesise_warp_region::<1, STEPS_97, 32>(memory, &batch, region);
    synthesise_97_colour: WARP_SIZE, |memory, batch, region|
        synthesis::synthesise_warp_region::<3, STEPS_97, 32>(memory, &batch, region);
}
