//! Encodes a block, and exposes the bit streams and the quads of its cleanup pass.

use super::Portable;
use crate::block::bits::{BACKWARD, FORWARD, initial_previous_byte, is_stuffed_byte};
use crate::block::mel::next_byte_bit_count;
use crate::block::segment::{CleanupStreamLens, SCUP_NIBBLE};
use crate::block::trace::{CleanupSamples, QuadTrace, Tracer};
use crate::block::{Block, Coding, Coefficient, Error, Segments, Slot};
use bitvec::order::{BitOrder, Lsb0, Msb0};
use bitvec::slice::BitSlice;
use core::iter::{once, repeat};
use core::mem::replace;

/// The three parts of a cleanup segment, in the order of the segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanupBytes<'a> {
    /// The bytes before Pcup.
    pub magsgn: &'a [u8],
    /// The MEL bytes. The last may contain the last bits of VLC too.
    pub mel: &'a [u8],
    /// The VLC bytes, which run backwards from the 12 bits of Scup at their end.
    pub vlc: &'a [u8],
}

/// The streams of a cleanup pass in coding order, without stuffing, padding or Scup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanupBits<'a> {
    /// The MagSgn bits of all samples.
    pub magsgn: &'a BitSlice<u8, Lsb0>,
    /// The MEL codewords, followed by a 1 if the last run is incomplete.
    pub mel: &'a BitSlice<u8, Msb0>,
    /// The CxtVLC and U-VLC codewords.
    pub vlc: &'a BitSlice<u8, Lsb0>,
}

/// The result of [`Portable::trace`].
#[derive(Debug)]
pub struct BlockTrace<'a, T> {
    /// The result of [`Portable::encode`].
    pub segments: Segments<'a>,
    /// The parts of `segments.cleanup`.
    pub bytes: CleanupBytes<'a>,
    /// The bits that those parts contain.
    pub bits: CleanupBits<'a>,
    block: &'a Block<&'a [T]>,
    plane: u8,
}

impl<T: Coefficient> BlockTrace<'_, T> {
    /// Iterates over the quads in raster order. A block without significant samples has no segments, and so no quads.
    pub fn quads(&self) -> impl ExactSizeIterator<Item = QuadTrace> {
        let samples = CleanupSamples { block: self.block, plane: self.plane };
        let mut tracer = Tracer::default();
        (0..count_coded_quads(self.block, self.segments)).map(move |index| tracer.trace_quad(&samples, index))
    }
}

fn count_coded_quads<T>(block: &Block<&[T]>, segments: Segments) -> usize {
    if segments.cleanup.is_empty() { 0 } else { block.shape.quad_column_count() * block.shape.quad_row_count() }
}

impl Portable {
    /// Encodes `block` into the first of `slots` like [`Self::encode`], and copies the bits of its cleanup pass to the
    /// second.
    ///
    /// ```
    /// use jphast_core::block::{Block, Coding, Portable, SLOT_LEN, Shape};
    ///
    /// let samples: [i32; 8] = [9, 0, -20, 3, 1, 2, 0, 17];
    /// let block = Block::new(&samples[..], Shape::new(4, 2)?, 4)?;
    /// let mut slots = [[0; SLOT_LEN]; 2];
    /// let trace = Portable::new().trace(&block, Coding::lossless(6), &mut slots)?;
    /// let quad = trace.quads().next().unwrap();
    /// assert_eq!(quad.rho, 0b1011);
    /// assert_eq!(quad.exponents, [5, 1, 0, 2]);
    /// assert_eq!(trace.bits.magsgn[quad.magsgn[3].range()].iter_ones().next(), Some(1));
    /// # Ok::<(), jphast_core::block::Error>(())
    /// ```
    ///
    /// # Errors
    /// The errors of [`Self::encode`].
    pub fn trace<'a, T: Coefficient>(
        &mut self,
        block: &'a Block<&'a [T]>,
        coding: Coding,
        [slot, bit_buffer]: &'a mut [Slot; 2],
    ) -> Result<BlockTrace<'a, T>, Error> {
        let (segments, lens) = self.encode_with_lens(block, coding, slot)?;
        let samples = CleanupSamples { block, plane: coding.cleanup_plane };
        let mut tracer = Tracer::default();
        (0..count_coded_quads(block, segments)).for_each(|index| _ = tracer.trace_quad(&samples, index));
        let bytes = CleanupBytes::new(segments.cleanup, lens);
        let bits = CleanupBits::unstuff(bytes, tracer.stream_lens(), bit_buffer);
        Ok(BlockTrace { segments, bytes, bits, block, plane: coding.cleanup_plane })
    }
}

impl<'a> CleanupBytes<'a> {
    fn new(cleanup: &'a [u8], lens: CleanupStreamLens) -> Self {
        let (magsgn, suffix) = cleanup.split_at(lens.magsgn);
        let (mel, vlc) = suffix.split_at(lens.mel);
        Self { magsgn, mel, vlc }
    }
}

impl<'a> CleanupBits<'a> {
    /// Copies the data bits of `bytes` to `buffer`. `bit_counts` are the lengths of the streams.
    fn unstuff(bytes: CleanupBytes, bit_counts: [usize; 3], buffer: &'a mut Slot) -> Self {
        let (magsgn_buffer, suffix_buffer) = buffer.split_at_mut(bit_counts[0].div_ceil(8));
        let (mel_buffer, vlc_buffer) = suffix_buffer.split_at_mut(bit_counts[1].div_ceil(8));
        // The encoder omits a final 0xFF from MagSgn.
        let mut magsgn = iter_data_bits(FORWARD, bytes.magsgn.iter().copied().chain([0xFF]));
        let mut previous = 0;
        let mut mel = bytes.mel.iter().flat_map(|&byte| {
            (0..next_byte_bit_count(replace(&mut previous, byte))).rev().map(move |bit| byte >> bit & 1 == 1)
        });
        // The nibble of Scup counts as ones for the stuffing. VLC may end in the last byte of MEL.
        let scup_masks = once(SCUP_NIBBLE.bits as u8).chain(repeat(0));
        let vlc_bytes = bytes.mel.iter().chain(bytes.vlc).rev().skip(1).zip(scup_masks).map(|(byte, mask)| byte | mask);
        let mut vlc = iter_data_bits(BACKWARD, vlc_bytes).skip(SCUP_NIBBLE.len as usize);
        Self {
            magsgn: collect_bits(&mut magsgn, bit_counts[0], magsgn_buffer),
            mel: collect_bits(&mut mel, bit_counts[1], mel_buffer),
            vlc: collect_bits(&mut vlc, bit_counts[2], vlc_buffer),
        }
    }
}

/// Iterates over the bits of an LSB-first stream without its stuffing bits. `bytes` are in stream order.
fn iter_data_bits(is_forward: bool, bytes: impl Iterator<Item = u8>) -> impl Iterator<Item = bool> {
    let mut previous = initial_previous_byte(is_forward);
    bytes.flat_map(move |byte| {
        let bit_count = 8 - u32::from(is_stuffed_byte(is_forward, replace(&mut previous, byte), byte));
        (0..bit_count).map(move |bit| byte >> bit & 1 == 1)
    })
}

/// Stores the first `count` of `bits` at the start of `buffer`, and zeros in the rest of their last byte.
fn collect_bits<'a, O: BitOrder>(
    bits: &mut dyn Iterator<Item = bool>,
    count: usize,
    buffer: &'a mut [u8],
) -> &'a BitSlice<u8, O> {
    buffer[..count.div_ceil(8)].fill(0);
    let stream = &mut BitSlice::from_slice_mut(buffer)[..count];
    (0..count).zip(bits).for_each(|(index, bit)| stream.set(index, bit));
    stream
}
