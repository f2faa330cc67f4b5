//! The portable HT block coder. It defines the bytes, samples and errors of the vector and GPU coders, and is the coder
//! that microcontrollers run.

mod cleanup_reader;
mod decode;
mod dense;
mod encode;
mod encode_i64;
mod inspect;
mod packed_quad;
mod quad_batch;
mod quad_pairs;
mod refinement;
mod row_writer;
mod streams;
mod word_writer;

pub(crate) use cleanup_reader::CleanupCursor;
pub(crate) use decode::QuadRow;
pub(crate) use encode::CleanupState;
pub use inspect::{BlockTrace, CleanupBits, CleanupBytes};

use super::quad::QuadNeighbours;
use super::segment::CleanupStreamLens;
use super::{Block, Coding, Coefficient, Error, Segments, Shape, SignMagnitude, Slot};
use core::mem::offset_of;
use num_traits::PrimInt;

/// The state of the portable coder, with the memory layout of the reference CUDA kernel.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(4))]
pub struct Portable {
    depot: [u16; 513],
    e: [u8; 513],
    cx: [u8; 513],
}

const _: () = assert!(offset_of!(Portable, e) == 1026 && offset_of!(Portable, cx) == 1026 + 513);
const _: () = assert!(size_of::<Portable>() == 1026 + 513 + 513);

impl Default for Portable {
    fn default() -> Self {
        Self::new()
    }
}

impl Portable {
    /// Creates a coder. Neither the result for a block nor the line buffers after it depend on earlier blocks.
    pub const fn new() -> Self {
        Self { depot: [0; 513], e: [0; 513], cx: [0; 513] }
    }

    /// Encodes `block` into the start of `slot`.
    ///
    /// SigProp codes only the neighbours of significant samples, so the refinement passes may lose a magnitude that is
    /// below `2^cleanup_plane`. Only [`Coding::lossless`] is exact for all data.
    ///
    /// # Errors
    /// The errors of [`Coding::check`], and [`Error::Magnitude`] if a magnitude exceeds `coding.planes` bit-planes. An
    /// all-zero block has no passes, so it never causes [`Error::CleanupPlane`].
    pub fn encode<'s, T: Coefficient>(
        &mut self,
        block: &Block<&[T]>,
        coding: Coding,
        slot: &'s mut Slot,
    ) -> Result<Segments<'s>, Error> {
        Ok(self.encode_with_lens(block, coding, slot)?.0)
    }

    /// As [`Self::encode`]. Also returns the lengths of the three parts of the cleanup segment.
    fn encode_with_lens<'s, T: Coefficient>(
        &mut self,
        block: &Block<&[T]>,
        coding: Coding,
        slot: &'s mut Slot,
    ) -> Result<(Segments<'s>, CleanupStreamLens), Error> {
        *self = Self::new();
        if !coding.check_block(block)? {
            return Ok(Default::default());
        }
        let lens = self.encode_cleanup(block, coding, slot)?;
        self.erase_scratch();
        Ok((self.encode_refinement(block, coding, slot, lens.lcup()), lens))
    }

    /// Replaces the scratch data that a cleanup pass leaves in the depot and in `cx`.
    fn erase_scratch(&mut self) {
        self.depot.fill(0);
        self.cx.iter_mut().zip(&self.e).for_each(|(cx, &e)| *cx = u8::from(e != 0));
    }

    /// Decodes `segments` into `block`.
    ///
    /// # Errors
    /// The errors of [`Coding::check`], or an error that describes how `segments` is invalid. The samples of `block`
    /// are then unspecified.
    pub fn decode<T: SignMagnitude>(
        &mut self,
        segments: Segments,
        coding: Coding,
        block: &mut Block<&mut [T]>,
    ) -> Result<(), Error> {
        *self = Self::new();
        self.decode_segments(segments, coding, block)
    }

    /// As [`Self::decode`], but entries of the line buffers that the block does not use keep their values.
    pub(super) fn decode_segments<T: SignMagnitude>(
        &mut self,
        segments: Segments,
        coding: Coding,
        block: &mut Block<&mut [T]>,
    ) -> Result<(), Error> {
        if segments == Segments::default() {
            block.clear();
            return Ok(());
        }
        coding.check::<T>()?;
        self.decode_cleanup(segments, coding, block)?;
        self.decode_refinement(segments, coding, block);
        Ok(())
    }

    /// Returns the exponent line buffer. After a block, entry `i` is the maximum exponent of columns `2i - 1` and `2i`
    /// in the bottom samples of the last quad row. Entries beyond the block are 0.
    pub const fn e(&self) -> &[u8; 513] {
        &self.e
    }

    /// Returns the significance line buffer. After a block, an entry is 1 where [`Self::e`] is not 0.
    pub const fn cx(&self) -> &[u8; 513] {
        &self.cx
    }

    /// Returns the SigProp line buffer. After SigProp, entry `i` is the significance of the 4x4 group `i` of the last
    /// stripe, at bit `4 * column + row`. All other entries, and all after a block without SigProp, are 0.
    pub const fn depot(&self) -> &[u16; 513] {
        &self.depot
    }
}

/// The state of a left-to-right scan of one quad row. It reads the exponents of the row above from `e`, and overwrites
/// them with those of the current row. `M` is the magnitude type.
struct QuadRowScan<'a, M = u32> {
    e: &'a mut [u8; 513],
    is_first_row: bool,
    /// `2 * mu - 1` of the previous quad's bottom right sample, or 0 if it is insignificant.
    previous_bottom_right: M,
}

impl<M: PrimInt> QuadRowScan<'_, M> {
    /// Returns the neighbours of the quad in column `q`.
    #[inline(always)]
    fn neighbours(&self, q: usize, left_context: u32) -> QuadNeighbours {
        QuadNeighbours {
            is_first_row: self.is_first_row,
            left_context,
            exponents_above: [self.e[q].into(), self.e[q + 1].into()],
        }
    }

    /// Updates `e[q]` from the `bottom` samples of quad `q`. Does not write `e[q + 1]`, which the next quad must read.
    #[inline(always)]
    fn store_exponent(&mut self, q: usize, bottom: [M; 2]) {
        let exponent = M::zero().leading_zeros() - (self.previous_bottom_right | bottom[0]).leading_zeros();
        self.e[q] = exponent as u8;
        self.previous_bottom_right = bottom[1];
    }
}

/// Calls `code_row` with the scan state and the index of each quad row, from the top.
#[inline(always)]
fn scan_quad_rows<M: PrimInt, E>(
    e: &mut [u8; 513],
    cx: &mut [u8; 513],
    shape: Shape,
    mut code_row: impl FnMut(&mut QuadRowScan<M>, usize) -> Result<(), E>,
) -> Result<(), E> {
    let used_len = (shape.quad_column_count() + 2).min(e.len());
    e[..used_len].fill(0);
    for row in 0..shape.quad_row_count() {
        let mut scan = QuadRowScan { e, is_first_row: row == 0, previous_bottom_right: M::zero() };
        code_row(&mut scan, row)?;
        scan.store_exponent(shape.quad_column_count(), [M::zero(); 2]);
    }
    // The contexts are derived from `e`, so `cx` needs an update only at the end of the block.
    cx.iter_mut().zip(&e[..used_len]).for_each(|(cx, &e)| *cx = u8::from(e != 0));
    Ok(())
}
