//! The stripe-oriented scan of SigProp and MagRef (T.814 7.4, 7.5), for both directions. A warp processes one stripe of
//! four rows at a time, with a group of 4x4 samples in each lane.

use super::coefficients::BlockView;
use super::shared_memory::SharedArray;
use super::warp::{self, lane_index};
use crate::WARP_SIZE;
use crate::device::for_each;
use jphast_core::internal::block::SigPropGroup;

/// The groups in one iteration. The last lane only supplies the right neighbour of the last group.
const GROUPS_PER_ITERATION: u32 = WARP_SIZE - 1;
/// The bits of a group's top row in a mask.
const TOP_ROW_MASK: u32 = 0x1111;

/// Masks of a group's samples, with bit `4 * column + row` for each sample.
#[derive(Default)]
pub struct GroupMasks {
    /// The samples that are significant after the cleanup pass.
    pub cleanup_significance: u32,
    /// The magnitude bits in the bit plane below the cleanup pass.
    pub refinement_bits: u32,
    /// The negative samples.
    pub signs: u32,
}

impl GroupMasks {
    /// Loads the masks of the first `2 * row_pair_count` rows of the group at `(x, y)`.
    #[inline(always)]
    fn load(block: &BlockView, x: u32, y: u32, row_pair_count: u32) -> Self {
        let mut masks = Self::default();
        for pair in 0..row_pair_count {
            let rows = block.load_quad_pair(x, y + 2 * pair);
            for_each!(n in [0, 1, 2, 3, 4, 5, 6, 7] => {
                let sample = rows[n % 2][n / 2];
                let bit_index = (4 * (n / 2) + n % 2) as u32 + 2 * pair;
                let magnitude = sample.unsigned_abs() >> (block.coding.cleanup_plane - 1);
                masks.cleanup_significance |= u32::from(magnitude > 1) << bit_index;
                masks.refinement_bits |= (magnitude & 1) << bit_index;
                masks.signs |= u32::from(sample < 0) << bit_index;
            });
        }
        masks
    }
}

/// A lane's group in one iteration of [`for_each_group`].
pub struct GroupIteration {
    /// The position of the group's top left sample in the block.
    pub origin: [u32; 2],
    pub masks: GroupMasks,
    /// The group's SigProp context. Its remaining width is 0 if the lane has no group.
    pub group: SigPropGroup,
    /// The samples that MagRef refines.
    pub magref_mask: u32,
    /// The significance that the last group of the previous iteration propagates to lane 0.
    pub carry_in: u32,
}

/// Calls `scan` in all lanes for each iteration. `scan` returns the mask of samples that SigProp makes significant.
/// `depot` is the buffer that carries context from one stripe to the next: it stores the significance of the previous
/// stripe, 16 bits for each group.
#[inline(always)]
pub fn for_each_group(block: &BlockView, depot: SharedArray<512>, mut scan: impl FnMut(&GroupIteration) -> u32) {
    let group_count = block.width.div_ceil(4);
    for y in (0..block.height.div_ceil(4)).map(|stripe| 4 * stripe) {
        let mut carry_in = 0;
        let iterations = 0..group_count.div_ceil(GROUPS_PER_ITERATION);
        for group_index in iterations.map(|iteration| GROUPS_PER_ITERATION * iteration + lane_index()) {
            warp::sync();
            let masks = GroupMasks::load(block, 4 * group_index, y, 2);
            let is_active = group_index < group_count && lane_index() < GROUPS_PER_ITERATION;
            let row_pairs_below = u32::from(!block.coding.causal);
            let below =
                GroupMasks::load(block, 4 * group_index, y + 4, row_pairs_below).cleanup_significance & TOP_ROW_MASK;
            let significance = masks.cleanup_significance;
            let above = if y > 0 && group_index < group_count { depot.load_u16(group_index) } else { 0 };
            let group = SigPropGroup {
                remaining_size: [if is_active { block.width - 4 * group_index } else { 0 }, block.height - y],
                cleanup_significance: [significance, warp::shuffle_from_next(significance)],
                significance_above: [above, warp::shuffle_from_next(above)],
                significance_below: [below, warp::shuffle_from_next(below)],
            };
            warp::sync();
            let magref_mask = if is_active && block.coding.passes == 3 { significance } else { 0 };
            let newly_significant =
                scan(&GroupIteration { origin: [4 * group_index, y], masks, group, magref_mask, carry_in });
            carry_in = warp::shuffle_from(GROUPS_PER_ITERATION - 1, group.mask_for_next(newly_significant));
            if is_active {
                depot.store_u16(group_index, significance | newly_significant);
            }
        }
    }
}
