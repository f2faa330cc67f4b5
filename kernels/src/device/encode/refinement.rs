//! Encoding of the SigProp and MagRef passes (T.814 7.4, 7.5), with a group of 4x4 samples in each lane.

use super::block::{BlockSlot, SharedScratch};
use crate::SlotRegion;
use crate::device::common::coefficients::BlockView;
use crate::device::common::stripes::{self, GroupIteration};
use crate::device::common::warp;
use jphast_core::internal::block::{BitString, SigPropGroup, iter_set_bits};

/// Returns the bits of `pattern` that `mask` selects, in scan order.
#[inline(always)]
fn extract_bits(pattern: u32, mask: u32) -> BitString {
    iter_set_bits(mask)
        .fold(BitString::EMPTY, |code, bit_index| code.concat(BitString { bits: pattern >> bit_index & 1, len: 1 }))
}

/// Scans each lane's group. Returns the magnitude bits that SigProp codes, and the mask of newly significant samples.
///
/// A group depends on its left neighbour. Each lane first assumes that no sample there becomes significant, and all
/// lanes scan again until no assumption changes. Significance is monotonic, so this converges to the serial result.
#[inline(always)]
fn encode_sigprop_group(group: &SigPropGroup, bits: u32, carry_in: u32) -> (BitString, u32) {
    let shuffle_from_left = |right_mask| warp::previous_with_carry(right_mask, carry_in);
    let mut assumed_left_mask = shuffle_from_left(group.mask_for_next(0));
    loop {
        let mut code = BitString::EMPTY;
        let newly_significant = group.scan_members(assumed_left_mask, |bit_index| {
            code = code.concat(BitString { bits: bits >> bit_index & 1, len: 1 });
            bits >> bit_index & 1 == 1
        });
        let left_mask = shuffle_from_left(group.mask_for_next(newly_significant));
        if !warp::any(left_mask != assumed_left_mask) {
            return (code, newly_significant);
        }
        assumed_left_mask = left_mask;
    }
}

/// Writes both passes, and returns the number of SigProp bits and of MagRef bits.
#[inline(always)]
pub fn encode_refinement(block: &BlockView, slot: &BlockSlot, scratch: &SharedScratch) -> [u32; 2] {
    warp::sync();
    let mut sigprop = slot.make_writer(SlotRegion::SigProp, scratch.forward_ring);
    let mut magref = slot.make_writer(SlotRegion::MagRef, scratch.backward_ring);
    stripes::for_each_group(
        block,
        scratch.previous_row,
        #[inline(always)]
        |GroupIteration { masks, group, magref_mask, carry_in, .. }| {
            let (bits, newly_significant) = encode_sigprop_group(group, masks.refinement_bits, *carry_in);
            let sigprop_code = bits.concat(extract_bits(masks.signs, newly_significant));
            let magref_code = extract_bits(masks.refinement_bits, *magref_mask);
            // One prefix sum serves both streams, with 16 bits for each length.
            let (prefix, total) = warp::exclusive_prefix_sum(sigprop_code.len | magref_code.len << 16);
            sigprop.put_u32(prefix & 0xFFFF, sigprop_code.bits);
            magref.put_u32(prefix >> 16, magref_code.bits);
            sigprop.advance(total & 0xFFFF);
            magref.advance(total >> 16);
            newly_significant
        },
    );
    [sigprop.finish(), magref.finish()]
}
