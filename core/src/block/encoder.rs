//! The block encoder that pipelines use. It runs the vector coder if the instruction set and the block's magnitudes
//! allow, and otherwise the portable coder.

use super::segment::{I64_SLOT_LEN, MAX_I64_BIT_PLANES};
use super::vector::{EncodeScratch, I32BlockBuffer, encode_cleanup, scratch_count};
use super::{AnyBlock, Block, Coding, Coefficient, Error, Portable, Segments, Slot};
use crate::simd::dispatch;
use crate::{Arena, Simd, WorkspaceTooSmall};
use bytemuck::cast_slice;
use core::fmt;

/// Encodes blocks to the same bytes as [`Portable`].
pub struct Encoder<'w> {
    simd: Simd,
    portable: &'w mut Portable,
    slot: &'w mut [u8; I64_SLOT_LEN],
    /// `None` for [`Simd::Scalar`].
    vector_buffers: Option<EncodeBuffers<'w>>,
    portable_block_count: u64,
}

/// The memory of the vector encoder.
struct EncodeBuffers<'w> {
    scratch: &'w mut EncodeScratch,
    i32_samples: &'w mut I32BlockBuffer,
}

impl fmt::Debug for Encoder<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Encoder").field("simd", &self.simd).finish_non_exhaustive()
    }
}

impl<'w> Encoder<'w> {
    /// Returns the number of bytes that [`Self::new`] allocates from its arena.
    pub const fn arena_len(simd: Simd) -> u64 {
        Arena::allocation_len::<Portable>(1)
            + Arena::allocation_len::<u8>(I64_SLOT_LEN as u64)
            + Arena::allocation_len::<EncodeScratch>(scratch_count(simd))
            + Arena::allocation_len::<I32BlockBuffer>(scratch_count(simd))
    }

    /// Creates an encoder, which can be reused for any number of blocks.
    ///
    /// # Errors
    /// [`WorkspaceTooSmall`] if `arena` has fewer than [`Self::arena_len`] free bytes.
    pub fn new(simd: Simd, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let portable = &mut arena.allocate(1)?[0];
        let slot = &mut arena.allocate(1)?[0];
        let scratch = arena.allocate(scratch_count(simd))?.first_mut();
        let i32_samples = arena.allocate(scratch_count(simd))?.first_mut();
        let vector_buffers =
            scratch.zip(i32_samples).map(|(scratch, i32_samples)| EncodeBuffers { scratch, i32_samples });
        Ok(Self { simd, portable, slot, vector_buffers, portable_block_count: 0 })
    }

    /// Returns the number of blocks whose cleanup pass ran in the portable coder. With a vector instruction set, those
    /// are only the blocks that are invalid or have magnitudes of more than 27 bit-planes.
    pub const fn portable_block_count(&self) -> u64 {
        self.portable_block_count
    }

    /// Encodes `block` like [`Portable::encode`], into the encoder's internal slot.
    ///
    /// # Errors
    /// The errors of [`Portable::encode`].
    pub fn encode<T: Coefficient>(&mut self, block: &Block<&[T]>, coding: Coding) -> Result<Segments<'_>, Error> {
        if !coding.check_block(block)? {
            return Ok(Segments::default());
        }
        let slot = self.slot.first_chunk_mut().expect("I64_SLOT_LEN exceeds SLOT_LEN");
        let vector_lcup = self
            .vector_buffers
            .as_mut()
            .and_then(|buffers| encode_cleanup_simd(self.simd, buffers.scratch, block, coding, slot));
        self.portable_block_count += u64::from(vector_lcup.is_none());
        let lcup = match vector_lcup {
            Some(lcup) => lcup,
            None => self.portable.encode_cleanup(block, coding, slot)?.lcup(),
        };
        Ok(self.portable.encode_refinement(block, coding, slot, lcup))
    }

    /// Encodes a `block` of any sample type.
    ///
    /// # Errors
    /// The errors of [`Portable::encode`]. For [`AnyBlock::I64`], [`Error::Planes`] unless `coding` is
    /// [`Coding::lossless`] with 1 to 37 bit-planes.
    pub fn encode_any(&mut self, block: &AnyBlock, coding: Coding) -> Result<Segments<'_>, Error> {
        match block {
            AnyBlock::I16(block) => self.encode(block, coding),
            AnyBlock::I32(block) => self.encode(block, coding),
            AnyBlock::I64(block) => {
                let lcup = self.encode_i64(block, coding)?;
                Ok(Segments { cleanup: &self.slot[..lcup], ..Segments::default() })
            }
        }
    }

    /// Writes the cleanup segment to `self.slot`, and returns Lcup.
    fn encode_i64(&mut self, block: &Block<&[i64]>, coding: Coding) -> Result<usize, Error> {
        if coding != Coding::lossless(coding.planes.clamp(1, MAX_I64_BIT_PLANES)) {
            return Err(Error::Planes { planes: coding.planes, max: MAX_I64_BIT_PLANES });
        }
        let magnitude_bits =
            block.rows().fold(0, |bits, row| row.iter().fold(bits, |bits, sample| bits | sample.unsigned_abs()));
        if !coding.is_significant(magnitude_bits)? {
            return Ok(0);
        }
        let fits_i32 = magnitude_bits >> 31 == 0;
        let vector_lcup = if fits_i32 { self.encode_as_i32(block) } else { None };
        self.portable_block_count += u64::from(vector_lcup.is_none());
        Ok(vector_lcup.unwrap_or_else(|| self.portable.write_cleanup_i64(block, self.slot)))
    }

    /// Runs the vector coder on an `i32` copy of `block`. Returns Lcup, or `None` if the portable coder is required.
    fn encode_as_i32(&mut self, block: &Block<&[i64]>) -> Option<usize> {
        let buffers = self.vector_buffers.as_mut()?;
        let stride = block.shape.width();
        for (i32_row, row) in buffers.i32_samples.chunks_mut(stride).zip(block.rows()) {
            i32_row.iter_mut().zip(row).for_each(|(copy, sample)| *copy = *sample as i32);
        }
        let i32_block = Block { samples: &buffers.i32_samples[..], shape: block.shape, stride };
        encode_cleanup_simd(self.simd, buffers.scratch, &i32_block, Coding::lossless(31), self.slot.first_chunk_mut()?)
    }
}

/// Returns Lcup, or `None` if the portable coder is required.
///
/// It forwards to non-generic functions, so that the vector coder is compiled only in this crate.
fn encode_cleanup_simd<T: Coefficient>(
    simd: Simd,
    scratch: &mut EncodeScratch,
    block: &Block<&[T]>,
    coding: Coding,
    slot: &mut Slot,
) -> Option<usize> {
    let Block { samples, shape, stride } = *block;
    if size_of::<T>() == size_of::<i16>() {
        encode_cleanup_i16(simd, scratch, &Block { samples: cast_slice(samples), shape, stride }, coding, slot)
    } else {
        encode_cleanup_i32(simd, scratch, &Block { samples: cast_slice(samples), shape, stride }, coding, slot)
    }
}

fn encode_cleanup_i16(
    simd: Simd,
    scratch: &mut EncodeScratch,
    block: &Block<&[i16]>,
    coding: Coding,
    slot: &mut Slot,
) -> Option<usize> {
    dispatch!(simd, backend => encode_cleanup::<_, 16, _>(backend, simd, scratch, block, coding, slot), else None)
}

fn encode_cleanup_i32(
    simd: Simd,
    scratch: &mut EncodeScratch,
    block: &Block<&[i32]>,
    coding: Coding,
    slot: &mut Slot,
) -> Option<usize> {
    dispatch!(simd, backend => encode_cleanup::<_, 32, _>(backend, simd, scratch, block, coding, slot), else None)
}
