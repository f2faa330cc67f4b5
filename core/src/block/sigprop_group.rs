//! The SigProp scan (T.814 7.4) of one group: four columns of a four-row stripe. The encoder and the decoder share it.
//!
//! A pattern has bit `4 * column + row` for each sample, so bit order is scan order. A member is a sample that is
//! insignificant after the cleanup pass and has a significant neighbour; SigProp codes one bit for each member.

const TOP_ROW_MASK: u32 = 0x1111_1111;
const BOTTOM_ROW_MASK: u32 = TOP_ROW_MASK << 3;

/// Adds to `pattern` the samples above and below each of its samples, within the stripe.
#[inline(always)]
const fn dilate_vertically(pattern: u32) -> u32 {
    pattern | (pattern & !BOTTOM_ROW_MASK) << 1 | (pattern & !TOP_ROW_MASK) >> 1
}

/// Adds to `pattern` the samples to the left and right of each of its samples.
#[inline(always)]
const fn dilate_horizontally(pattern: u32) -> u32 {
    pattern | pattern << 4 | pattern >> 4
}

/// Iterates over the indexes of the set bits of `pattern`, in scan order.
#[inline(always)]
pub fn iter_set_bits(mut pattern: u32) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let bit = (pattern != 0).then(|| pattern.trailing_zeros())?;
        pattern &= pattern - 1;
        Some(bit)
    })
}

/// The inputs of a group's scan. Each significance array has the pattern of this group and of the group to its right.
#[derive(Clone, Copy, Debug)]
pub struct SigPropGroup {
    /// The number of columns and rows from the group's top left sample to the block's right and bottom edges.
    pub remaining_size: [u32; 2],
    /// The samples that the cleanup pass made significant.
    pub cleanup_significance: [u32; 2],
    /// Significance in the stripe above, after SigProp: the depot's entries.
    pub significance_above: [u32; 2],
    /// Cleanup significance in the first row of the stripe below, or 0 in vertically causal mode.
    pub significance_below: [u32; 2],
}

impl SigPropGroup {
    /// Returns the samples of both groups that have a significant sample directly above or below in another stripe.
    #[inline(always)]
    const fn adjacent_stripe_mask(&self) -> u32 {
        ((self.significance_above[0] | self.significance_above[1] << 16) & BOTTOM_ROW_MASK) >> 3
            | (self.significance_below[0] | self.significance_below[1] << 16) << 3
    }

    /// Calls `code_bit` with the bit index of each member, in scan order, and returns the members for which it returns
    /// `true`. `left_neighbour_mask` is the result of [`Self::mask_for_next`] for the group to the left.
    #[inline(always)]
    pub fn scan_members(&self, left_neighbour_mask: u32, mut code_bit: impl FnMut(u32) -> bool) -> u32 {
        let row_mask = TOP_ROW_MASK * ((1 << self.remaining_size[1].min(4)) - 1);
        let column_mask = (1 << (4 * self.remaining_size[0].min(4))) - 1;
        let insignificant = row_mask & column_mask & !self.cleanup_significance[0];
        let dilated = dilate_vertically(self.cleanup_significance[0] | self.cleanup_significance[1] << 16);
        let mut members =
            (dilate_horizontally(dilated | self.adjacent_stripe_mask()) | left_neighbour_mask) & insignificant;
        let mut newly_significant = 0;
        while members != 0 {
            let bit = members & members.wrapping_neg();
            if code_bit(members.trailing_zeros()) {
                newly_significant |= bit;
                // Its neighbours become members if they are later in the scan: `-bit` masks off the lower bits.
                members |= dilate_horizontally(dilate_vertically(bit)) & insignificant & bit.wrapping_neg();
            }
            members &= !bit;
        }
        newly_significant
    }

    /// Returns the samples in the next group's first column that have a significant neighbour in this group's last
    /// column. `newly_significant` is the result of [`Self::scan_members`].
    #[inline(always)]
    pub const fn mask_for_next(&self, newly_significant: u32) -> u32 {
        (dilate_vertically(self.cleanup_significance[0] | newly_significant) | self.adjacent_stripe_mask()) >> 12 & 15
    }
}
