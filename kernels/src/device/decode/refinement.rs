//! The `refine_blocks` kernel: SigProp and MagRef decoding (T.814 7.4, 7.5), with a group of 4x4 samples in each lane.

use super::bit_reader::WarpBitReader;
use crate::device::common::bits::StreamKind;
use crate::device::common::coefficients::BlockView;
use crate::device::common::memory::GlobalPointer;
use crate::device::common::shared_memory::shared_array;
use crate::device::common::stripes::{self, GroupIteration};
use crate::device::common::warp::{self, lane_index};
use crate::device::unrolled;
use crate::{BatchParams, HtSetJob, WARP_SIZE};
use jphast_core::block::Coefficient;
use jphast_core::internal::block::{iter_set_bits, reconstruct_magref, reconstruct_sigprop};

/// Applies SigProp and MagRef to the coefficients of block `index`, if it has those passes.
#[inline(always)]
pub fn decode_refinement(memory: GlobalPointer, batch: &BatchParams, index: u32) {
    let job = memory.table_entry::<HtSetJob>(batch.sets, index).read::<HtSetJob>();
    let block = &job.block_view(memory);
    let lref = job.segment_lens[1].wrapping_add(job.segment_lens[2]);
    if block.coding.passes == 1 || lref == 0 || job.read_suffix_len(memory).is_none() {
        return;
    }
    let load_byte = |position: u32| {
        let (chunk_offset, offset) = if position < job.segment_lens[1] {
            (job.segment_offsets[1], position)
        } else {
            (job.segment_offsets[2], position - job.segment_lens[1])
        };
        if position < lref { memory.byte_add(chunk_offset + u64::from(offset)).read() } else { 0 }
    };
    let load_forward =
        |position: u32| u32::from_le_bytes(unrolled!(i in [0, 1, 2, 3] => load_byte(position + i as u32)));
    let load_backward = |position: u32| {
        u32::from_le_bytes(unrolled!(i in [0, 1, 2, 3] => load_byte((lref - 1 - position).wrapping_sub(i as u32))))
    };
    let mut sigprop = WarpBitReader::new(StreamKind::Forward, shared_array!(128), lref, load_forward);
    let mut magref = WarpBitReader::new(StreamKind::Backward, shared_array!(128), lref, load_backward);
    stripes::for_each_group(
        block,
        shared_array!(512),
        #[inline(always)]
        |iteration| {
            let (newly_significant, signs) = decode_sigprop_group(iteration, &mut sigprop);
            let (bit_offset, total_bits) = warp::exclusive_prefix_sum(iteration.magref_mask.count_ones());
            magref.ensure_bits(total_bits);
            let magref_bits = magref.peek_u32(bit_offset);
            magref.skip_bits(total_bits);
            if block.is_i16 {
                apply_refinement::<i16>(block, iteration, newly_significant, signs, magref_bits)
            } else {
                apply_refinement::<i32>(block, iteration, newly_significant, signs, magref_bits)
            }
            newly_significant
        },
    );
}

/// Returns the mask of newly significant samples in the lane's group, and their signs in scan order. A group's bit
/// position depends on all earlier groups, so the lanes decode one after another.
#[inline(always)]
fn decode_sigprop_group(
    GroupIteration { group, carry_in, .. }: &GroupIteration,
    stream: &mut WarpBitReader<impl Fn(u32) -> u32, 128>,
) -> (u32, u32) {
    // A group takes at most a bit and a sign for each sample.
    stream.ensure_bits(32 * WARP_SIZE);
    let mut left_mask = *carry_in;
    let mut newly_significant = 0;
    let mut signs = 0;
    for active_lane in 0..warp::ballot(group.remaining_size[0] > 0).count_ones() {
        let mut consumed_bits = 0;
        if lane_index() == active_lane {
            let bits = stream.peek_u32(0);
            newly_significant = group.scan_members(left_mask, |_| {
                consumed_bits += 1;
                bits >> (consumed_bits - 1) & 1 == 1
            });
            signs = bits >> consumed_bits;
        }
        // One shuffle broadcasts the number of bits consumed and the 4-bit mask for the next group.
        let broadcast = warp::shuffle_from(
            active_lane,
            (consumed_bits + newly_significant.count_ones()) << 4 | group.mask_for_next(newly_significant),
        );
        stream.skip_bits(broadcast >> 4);
        left_mask = broadcast & 0b1111;
    }
    (newly_significant, signs)
}

/// Writes the `newly_significant` samples with their `signs`, and refines the MagRef samples with `magref_bits`.
#[inline(always)]
fn apply_refinement<T: Coefficient>(
    block: &BlockView,
    iteration: &GroupIteration,
    newly_significant: u32,
    signs: u32,
    magref_bits: u32,
) {
    let sample_pointer = |bit| block.pointer_at::<T>(iteration.origin[0] + bit / 4, iteration.origin[1] + bit % 4);
    let bit_plane = block.coding.cleanup_plane;
    for (i, bit) in (0u32..).zip(iter_set_bits(newly_significant)) {
        sample_pointer(bit).write(reconstruct_sigprop::<T>(signs >> i & 1 == 1, bit_plane));
    }
    for (i, bit) in (0u32..).zip(iter_set_bits(iteration.magref_mask)) {
        sample_pointer(bit).write(reconstruct_magref::<T>(
            sample_pointer(bit).read(),
            magref_bits >> i & 1 == 1,
            bit_plane,
        ));
    }
}
