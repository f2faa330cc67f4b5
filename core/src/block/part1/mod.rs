//! The block decoder of JPEG 2000 Part 1 (T.800 Annex D), with all code-block style options.
//!
//! [`Part1Decoder`] loads a block, and can decode it in scalar code, which defines the results. A [`LockstepBatch`]
//! decodes many loaded blocks faster, one in each SIMD lane.

mod block;
mod codeword;
mod contexts;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused, reason = "no SIMD backend"))]
mod lockstep;
mod mq;
mod passes;
mod state;
#[cfg(test)]
mod tests;

pub use lockstep::{LockstepBatch, LockstepMemory};

use super::{Block, BlockStyle, Coding, Error, Shape, SignMagnitude};
use crate::Simd;
use crate::quantise::Orientation;
use crate::simd::dispatch_byte_lanes;
use crate::workspace::ALIGN;
use block::BlockDecoder;
use bytemuck::{Pod, Zeroable};
use codeword::{Contributions, MAX_UNSTUFFED_LEN};
use num_traits::AsPrimitive;
use passes::StripeBuffer;
use state::{MAX_STATE_LEN, StateLayout, write_samples};

/// The maximum number of magnitude bit-planes. With a fractional bit and the sign, a sample then has 32 bits.
pub const MAX_BIT_PLANES: u8 = 30;
const MAX_PASSES: usize = 3 * MAX_BIT_PLANES as usize - 2;
/// The maximum total length of a block's codeword segments: twice the length for noise in all bit-planes.
pub const MAX_BLOCK_BYTES: usize = 1 << 15;

/// The bytes that one packet contributes to one codeword segment of a block.
#[derive(Clone, Copy, Debug)]
pub struct Part1Contribution<'a> {
    pub bytes: &'a [u8],
    /// The number of coding passes in this contribution and all earlier ones.
    pub cumulative_pass_count: u16,
}

/// The parameters of a block, from its subband and its packet headers.
#[derive(Clone, Copy, Debug)]
pub struct Part1BlockParams {
    pub shape: Shape,
    pub style: BlockStyle,
    pub orientation: Orientation,
    /// Mb, the subband's number of magnitude bit-planes.
    pub bit_planes: u8,
    /// The number of most significant bit-planes that are zero and not coded.
    pub zero_bit_planes: u16,
    /// The number of fractional bits of the decoded samples: 0 or 1.
    pub fraction_bits: u8,
}

/// The decoder's memory. It needs no initialisation.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Part1Decoder {
    /// See [`BlockDecoder`].
    memory: [u8; MAX_UNSTUFFED_LEN.next_multiple_of(ALIGN) + MAX_STATE_LEN],
    stripe_buffer: StripeBuffer,
    contributions: Contributions,
}

impl Part1Decoder {
    /// Copies a block's data. `reversed_contributions` must yield its contributions from the last to the first.
    ///
    /// # Errors
    /// [`Error::Planes`], [`Error::ZeroPlanes`] or [`Error::SegmentLength`] if `params.bit_planes`,
    /// `params.zero_bit_planes` or the total length is out of range.
    pub fn load<'c>(
        &mut self,
        params: Part1BlockParams,
        reversed_contributions: impl Iterator<Item = Part1Contribution<'c>>,
    ) -> Result<LoadedPart1Block<'_>, Error> {
        let planes = params.bit_planes;
        if planes > MAX_BIT_PLANES {
            return Err(Error::Planes { planes, max: MAX_BIT_PLANES });
        }
        let top_plane =
            u32::from(planes).checked_sub(u32::from(params.zero_bit_planes) + 1).ok_or(Error::ZeroPlanes)?;
        let pass_count = self.contributions.gather(reversed_contributions)?;
        let segments_len = self.contributions.unstuff_segments(params.style, &mut self.memory);
        let decoder = BlockDecoder::new(params, top_plane, pass_count, segments_len);
        Ok(LoadedPart1Block { decoder, memory: &mut self.memory, stripe_buffer: &mut self.stripe_buffer })
    }
}

/// A block that is ready for [`Self::decode`] or [`LockstepBatch::try_push`].
pub struct LoadedPart1Block<'a> {
    decoder: BlockDecoder,
    memory: &'a mut [u8],
    stripe_buffer: &'a mut StripeBuffer,
}

impl<'a> LoadedPart1Block<'a> {
    /// Decodes the block in scalar code.
    ///
    /// # Errors
    /// [`Error::SegmentationSymbol`] if the data is corrupt.
    pub fn decode(mut self, simd: Simd) -> Result<DecodedPart1Block<'a>, Error> {
        self.decoder.start(self.memory);
        self.decoder.finish(simd, self.memory, self.stripe_buffer)
    }
}

/// The samples of a decoded block, borrowed from the decoder. Each is at the midpoint of the interval that its coded
/// bit-planes define, rounded towards zero.
pub struct DecodedPart1Block<'a> {
    simd: Simd,
    state: &'a [u8],
    layout: StateLayout,
    magnitude_shift: u32,
    /// The parameters of the HT set that codes the same bit-planes and passes.
    pub coding: Coding,
}

impl DecodedPart1Block<'_> {
    /// Writes the samples in rows that are `stride` apart. `T` must be able to represent Mb +
    /// [`Part1BlockParams::fraction_bits`] bit-planes.
    ///
    /// # Errors
    /// The errors of [`Block::new`].
    pub fn write_samples<T: SignMagnitude>(&self, samples: &mut [T], stride: usize) -> Result<(), Error>
    where
        i32: AsPrimitive<T>,
    {
        let Self { simd, state, layout, magnitude_shift, .. } = *self;
        let block = &mut Block::new(samples, layout.shape, stride)?;
        dispatch_byte_lanes!(simd, backend => match const { size_of::<T>() } {
            2 => write_samples::<_, T, 16>(backend, state, layout, magnitude_shift, block),
            _ => write_samples::<_, T, 32>(backend, state, layout, magnitude_shift, block),
        });
        Ok(())
    }
}
