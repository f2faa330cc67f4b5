//! The SigProp and MagRef passes (T.814 7.4 and 7.5), which code the bit-plane below the cleanup pass.
//!
//! Both scan stripes of four rows, column by column, so one loop over [`SigPropGroup`]s codes both.

use super::Portable;
use crate::block::bits::{BACKWARD, BitReader, BitWriter, FORWARD};
use crate::block::decode_rules::{reconstruct_magref, reconstruct_sigprop};
use crate::block::segment::terminate_refinement;
use crate::block::sigprop_group::{SigPropGroup, iter_set_bits};
use crate::block::{Block, Coding, Segments, Shape, SignMagnitude, Slot};
use core::ops::Deref;
use num_traits::One;

/// The maximum length of a MagRef stream in bytes: 4096 bits with worst-case stuffing.
const MAX_MAGREF_LEN: usize = 547;

/// The position of a group's top left sample.
#[derive(Clone, Copy)]
struct GroupOrigin {
    x: usize,
    y: usize,
}

impl GroupOrigin {
    /// Iterates over the groups of a block in scan order.
    fn iter_block(shape: Shape) -> impl Iterator<Item = Self> {
        (0..shape.height()).step_by(4).flat_map(move |y| (0..shape.width()).step_by(4).map(move |x| Self { x, y }))
    }

    /// Returns `(x, y)` of the sample at index `bit` of a pattern.
    fn sample_position(self, bit: u32) -> (usize, usize) {
        (self.x + bit as usize / 4, self.y + bit as usize % 4)
    }

    /// Iterates over the positions of the samples of `pattern`, in scan order.
    fn sample_positions(self, pattern: u32) -> impl Iterator<Item = (usize, usize)> {
        iter_set_bits(pattern).map(move |bit| self.sample_position(bit))
    }
}

impl<T: SignMagnitude, Samples: Deref<Target = [T]>> Block<Samples> {
    fn sign_magnitude_at(&self, (x, y): (usize, usize)) -> (T::Magnitude, bool) {
        self.samples[y * self.stride + x].to_sign_magnitude()
    }

    /// Sets bit `row` of `columns[x]` if sample `(x, y + row)` is significant in a cleanup pass at bit-plane `plane`.
    fn mark_significant(&self, columns: &mut [u8], y: usize, row: usize, plane: u8) {
        let min_magnitude = T::Magnitude::one() << usize::from(plane);
        for (column, &sample) in columns.iter_mut().zip(self.row(y + row)) {
            *column |= u8::from(sample.to_sign_magnitude().0 >= min_magnitude) << row;
        }
    }
}

/// The significant samples of a group, by the pass in which they become significant.
struct GroupSignificance {
    cleanup: u32,
    sigprop: u32,
}

/// The state of the SigProp scan of a block.
struct SigPropScan<'a> {
    depot: &'a mut [u16; 513],
    coding: Coding,
    left_neighbour_mask: u32,
    /// For each column: the cleanup significance of the stripe's rows in bits 0 to 3, and of the row below in bit 4.
    column_significance: [u8; 1024 + 8],
}

impl<'a> SigPropScan<'a> {
    fn new(depot: &'a mut [u16; 513], shape: Shape, coding: Coding) -> Self {
        depot[..=shape.width().div_ceil(4)].fill(0);
        Self { depot, coding, left_neighbour_mask: 0, column_significance: [0; _] }
    }

    fn start_stripe<T: SignMagnitude>(&mut self, block: &Block<impl Deref<Target = [T]>>, y: usize) {
        let columns = &mut self.column_significance[..block.shape.width()];
        columns.fill(0);
        let row_count = 5 - usize::from(self.coding.causal);
        (0..row_count).for_each(|row| block.mark_significant(columns, y, row, self.coding.cleanup_plane));
        self.left_neighbour_mask = 0;
    }

    /// Calls `code_bit` with the position of each SigProp member of the group at `origin`. It must return whether the
    /// sample becomes significant.
    #[inline(always)]
    fn scan_group<T: SignMagnitude>(
        &mut self,
        block: &Block<impl Deref<Target = [T]>>,
        origin: GroupOrigin,
        mut code_bit: impl FnMut((usize, usize)) -> bool,
    ) -> GroupSignificance {
        if origin.x == 0 {
            self.start_stripe(block, origin.y);
        }
        let group_index = origin.x / 4;
        let eight_columns =
            u64::from_le_bytes(bytemuck::pod_read_unaligned(&self.column_significance[origin.x..][..8]));
        if eight_columns
            | u64::from(self.left_neighbour_mask | u32::from(self.depot[group_index] | self.depot[group_index + 1]))
            == 0
        {
            return GroupSignificance { cleanup: 0, sigprop: 0 };
        }
        // Packs the low nibbles of eight columns into the 16-bit patterns of this group and the next.
        let patterns = |bytes: u64| {
            let nibbles = bytes & 0x0F0F_0F0F_0F0F_0F0F;
            let pairs = (nibbles | nibbles >> 4) & 0x00FF_00FF_00FF_00FF;
            [0, 32].map(|shift| u32::from(((pairs | pairs >> 8) >> shift) as u16))
        };
        let group = SigPropGroup {
            remaining_size: [(block.shape.width() - origin.x) as u32, (block.shape.height() - origin.y) as u32],
            cleanup_significance: patterns(eight_columns),
            significance_above: [self.depot[group_index].into(), self.depot[group_index + 1].into()],
            significance_below: patterns(eight_columns >> 4),
        };
        let cleanup = group.cleanup_significance[0];
        let sigprop = group.scan_members(self.left_neighbour_mask, |bit| code_bit(origin.sample_position(bit)));
        self.depot[group_index] = (cleanup | sigprop) as u16;
        self.left_neighbour_mask = group.mask_for_next(sigprop);
        GroupSignificance { cleanup, sigprop }
    }
}

impl Portable {
    /// Appends the refinement segment, if any, to a cleanup segment of `lcup` bytes.
    pub(in crate::block) fn encode_refinement<'s, T: SignMagnitude>(
        &mut self,
        block: &Block<&[T]>,
        coding: Coding,
        slot: &'s mut Slot,
        lcup: usize,
    ) -> Segments<'s> {
        let (cleanup, output) = slot.split_at_mut(lcup);
        let lref = if lcup > 0 && coding.passes > 1 { self.write_refinement(block, coding, output) } else { 0 };
        Segments { cleanup, refinement: [&output[..lref], &[]] }
    }

    /// Writes the refinement segment to the start of `output`, and returns Lref.
    fn write_refinement<T: SignMagnitude>(&mut self, block: &Block<&[T]>, coding: Coding, output: &mut [u8]) -> usize {
        let refinement_bit = |position| {
            block.sign_magnitude_at(position).0 >> usize::from(coding.cleanup_plane - 1) & One::one() == One::one()
        };
        let mut magref_bytes = [0; MAX_MAGREF_LEN];
        let mut sigprop = BitWriter::<FORWARD>::new(output);
        let mut magref = BitWriter::<BACKWARD>::new(&mut magref_bytes);
        let mut scan = SigPropScan::new(&mut self.depot, block.shape, coding);
        for group in GroupOrigin::iter_block(block.shape) {
            let significance = scan.scan_group(block, group, |position| {
                sigprop.write_bits(refinement_bit(position).into(), 1);
                refinement_bit(position)
            });
            // A group's sign bits follow all its SigProp magnitude bits.
            group
                .sample_positions(significance.sigprop)
                .for_each(|position| sigprop.write_bits(block.sign_magnitude_at(position).1.into(), 1));
            if coding.passes == 3 {
                group
                    .sample_positions(significance.cleanup)
                    .for_each(|position| magref.write_bits(refinement_bit(position).into(), 1));
            }
        }
        let [sigprop_len, magref_len] = terminate_refinement(sigprop, magref);
        output[sigprop_len..][..magref_len].copy_from_slice(&magref_bytes[MAX_MAGREF_LEN - magref_len..]);
        sigprop_len + magref_len
    }

    /// Applies the refinement passes, if any, to `block`, which must contain the result of the cleanup pass.
    #[inline]
    pub(in crate::block) fn decode_refinement<T: SignMagnitude>(
        &mut self,
        segments: Segments,
        coding: Coding,
        block: &mut Block<&mut [T]>,
    ) {
        if coding.passes > 1 && segments.refinement_len() > 0 {
            self.read_refinement(segments, coding, block);
        }
    }

    fn read_refinement<T: SignMagnitude>(&mut self, segments: Segments, coding: Coding, block: &mut Block<&mut [T]>) {
        let mut sigprop = BitReader::<_, FORWARD>::new(segments.refinement_bytes());
        let mut magref = BitReader::<_, BACKWARD>::new(segments.refinement_bytes().rev());
        let mut scan = SigPropScan::new(&mut self.depot, block.shape, coding);
        for group in GroupOrigin::iter_block(block.shape) {
            let significance = scan.scan_group(block, group, |_| sigprop.read_bits(1) == 1);
            for (x, y) in group.sample_positions(significance.sigprop) {
                block.row_mut(y)[x] = reconstruct_sigprop(sigprop.read_bits(1) == 1, coding.cleanup_plane);
            }
            for (x, y) in group.sample_positions(if coding.passes == 3 { significance.cleanup } else { 0 }) {
                let sample = &mut block.row_mut(y)[x];
                *sample = reconstruct_magref(*sample, magref.read_bits(1) == 1, coding.cleanup_plane);
            }
        }
    }
}
