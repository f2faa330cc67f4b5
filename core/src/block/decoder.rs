//! The block decoder that pipelines use. It runs the vector coder if the instruction set and the block's data allow,
//! and otherwise the portable coder, which also reports every error.

#[cfg(feature = "part1")]
use super::part1::Part1Decoder;
use super::vector::{
    BlockBytes, I32BlockBuffer, MagSgnScratch, RefinementScratch, VlcScratch, decode_magsgn, decode_refinement,
    decode_vlc, scratch_count,
};
use super::{Block, BlockBatch, BlockDecodeJob, Coefficient, Error, Portable, SignMagnitude};
use crate::simd::dispatch;
use crate::{Arena, Simd, WorkspaceTooSmall};
use bytemuck::cast_slice_mut;
use core::fmt;

/// Narrower rows do not fill a vector, and the portable coder refines them with less set-up.
const MIN_VECTOR_REFINEMENT_WIDTH: usize = 16;

/// Decodes batches of blocks to the same samples and errors as [`Portable`].
pub struct Decoder<'w> {
    simd: Simd,
    portable: &'w mut Portable,
    /// `None` for [`Simd::Scalar`].
    vector_buffers: Option<DecodeBuffers<'w>>,
    /// `None` for [`Simd::Scalar`].
    i32_buffer: Option<&'w mut I32BlockBuffer>,
    #[cfg(feature = "part1")]
    part1_decoder: &'w mut Part1Decoder,
    portable_block_count: u64,
}

/// The memory of the vector decoder.
struct DecodeBuffers<'w> {
    vlc: &'w mut VlcScratch,
    magsgn: &'w mut MagSgnScratch,
    refinement: &'w mut RefinementScratch,
}

impl DecodeBuffers<'_> {
    fn decode_magsgn(&mut self, simd: Simd, index: usize, job: &BlockDecodeJob, block: BlockBytes) -> Option<()> {
        let Self { vlc, magsgn, .. } = self;
        let quads = vlc.decoded_quads(index);
        dispatch!(simd, backend => decode_magsgn(backend, magsgn, job, quads, block), else None)
    }

    fn refine_i16(&mut self, simd: Simd, job: &BlockDecodeJob, block: &mut Block<&mut [i16]>) {
        dispatch!(simd, backend => decode_refinement::<_, _, 16>(backend, self.refinement, job, block), else ());
    }

    fn refine_i32(&mut self, simd: Simd, job: &BlockDecodeJob, block: &mut Block<&mut [i32]>) {
        dispatch!(simd, backend => decode_refinement::<_, _, 32>(backend, self.refinement, job, block), else ());
    }
}

impl fmt::Debug for Decoder<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Decoder").field("simd", &self.simd).finish_non_exhaustive()
    }
}

impl<'w> Decoder<'w> {
    /// Returns the number of bytes that [`Self::new`] allocates from its arena.
    pub const fn arena_len(simd: Simd) -> u64 {
        let len = Arena::allocation_len::<Portable>(1)
            + Arena::allocation_len::<VlcScratch>(scratch_count(simd))
            + Arena::allocation_len::<MagSgnScratch>(scratch_count(simd))
            + Arena::allocation_len::<RefinementScratch>(scratch_count(simd))
            + Arena::allocation_len::<I32BlockBuffer>(scratch_count(simd));
        #[cfg(feature = "part1")]
        let len = len + Arena::allocation_len::<Part1Decoder>(1);
        len
    }

    /// Creates a decoder, which can be reused for any number of batches.
    ///
    /// # Errors
    /// [`WorkspaceTooSmall`] if `arena` has fewer than [`Self::arena_len`] free bytes.
    pub fn new(simd: Simd, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let portable = &mut arena.allocate(1)?[0];
        let vlc = arena.allocate(scratch_count(simd))?.first_mut();
        let magsgn = arena.allocate(scratch_count(simd))?.first_mut();
        let refinement = arena.allocate(scratch_count(simd))?.first_mut();
        Ok(Self {
            simd,
            portable,
            vector_buffers: vlc.zip(magsgn).zip(refinement).map(|((vlc, magsgn), refinement)| DecodeBuffers {
                vlc,
                magsgn,
                refinement,
            }),
            i32_buffer: arena.allocate(scratch_count(simd))?.first_mut(),
            #[cfg(feature = "part1")]
            part1_decoder: &mut arena.allocate(1)?[0],
            portable_block_count: 0,
        })
    }

    /// Returns the number of blocks whose cleanup pass ran in the portable coder. With a vector instruction set, those
    /// are only the blocks that are invalid or have magnitudes too large for 32-bit lanes.
    pub const fn portable_block_count(&self) -> u64 {
        self.portable_block_count
    }

    /// Returns the decoder for Part 1 blocks, and the instruction set to run it with.
    #[cfg(feature = "part1")]
    pub(crate) fn part1_decoder(&mut self) -> (&mut Part1Decoder, Simd) {
        (self.part1_decoder, self.simd)
    }

    /// Decodes the MEL and VLC streams of all blocks of `batch` in parallel, if the instruction set has vectors.
    pub fn start<'d>(&'d mut self, batch: &'d BlockBatch<'d>) -> StartedBatch<'d, 'w> {
        let vlc_decoded_mask = match &mut self.vector_buffers {
            Some(buffers) => dispatch!(self.simd, backend => decode_vlc(backend, buffers.vlc, &batch.jobs), else 0),
            None => 0,
        };
        StartedBatch { decoder: self, batch, vlc_decoded_mask }
    }
}

/// A batch whose blocks can be finished individually, each into a separate output buffer.
#[derive(Debug)]
pub struct StartedBatch<'d, 'w> {
    decoder: &'d mut Decoder<'w>,
    batch: &'d BlockBatch<'d>,
    /// Bit `i` is set if the vector code has decoded the MEL and VLC streams of job `i`.
    vlc_decoded_mask: u32,
}

impl StartedBatch<'_, '_> {
    /// Decodes job `index` into `samples`, whose rows are `stride` apart.
    ///
    /// # Errors
    /// The errors of [`Block::new`] and [`Portable::decode`].
    ///
    /// # Panics
    /// If `index` is not less than the number of jobs.
    pub fn finish<T: Coefficient>(&mut self, index: usize, samples: &mut [T], stride: usize) -> Result<(), Error> {
        let job = &self.batch.jobs[index];
        let block = &mut Block::new(samples, job.shape, stride)?;
        let is_cleanup_decoded = job.coding.check::<T>().is_ok() && self.finish_cleanup_simd(index, block).is_some();
        if !is_cleanup_decoded || (job.coding.passes > 1 && job.shape.width() < MIN_VECTOR_REFINEMENT_WIDTH) {
            return self.decode_remaining_passes(index, is_cleanup_decoded, block);
        }
        if job.coding.passes > 1 && job.segments.refinement_len() > 0 {
            self.refine_simd(job, block);
        }
        Ok(())
    }

    /// Decodes the refinement passes of `job`, whose cleanup pass the vector coder has decoded.
    fn refine_simd<T: Coefficient>(&mut self, job: &BlockDecodeJob, block: &mut Block<&mut [T]>) {
        let Some(buffers) = &mut self.decoder.vector_buffers else { return };
        let Block { ref mut samples, shape, stride } = *block;
        if size_of::<T>() == size_of::<i16>() {
            buffers.refine_i16(self.decoder.simd, job, &mut Block { samples: cast_slice_mut(samples), shape, stride });
        } else {
            buffers.refine_i32(self.decoder.simd, job, &mut Block { samples: cast_slice_mut(samples), shape, stride });
        }
    }

    /// Calls [`Self::finish`] with `i16` if `coefficient_len` is 2, and otherwise with `i32`. As this is not generic,
    /// the calling crate does not compile the block decoder again.
    #[doc(hidden)]
    #[inline(never)]
    pub fn finish_bytes(
        &mut self,
        index: usize,
        bytes: &mut [u8],
        coefficient_len: usize,
        stride: usize,
    ) -> Result<(), Error> {
        match coefficient_len {
            2 => self.finish::<i16>(index, bytemuck::cast_slice_mut(bytes), stride),
            _ => self.finish::<i32>(index, bytemuck::cast_slice_mut(bytes), stride),
        }
    }

    /// Decodes job `index` like [`Self::finish`], for a block that may have more than 31 bit-planes.
    ///
    /// # Errors
    /// The errors of [`Self::finish`].
    pub fn finish_i64(&mut self, index: usize, samples: &mut [i64], stride: usize) -> Result<(), Error> {
        let job = &self.batch.jobs[index];
        let block = &mut Block::new(samples, job.shape, stride)?;
        let is_cleanup_decoded = job.coding.check::<i64>().is_ok() && self.finish_cleanup_as_i32(index, block);
        self.decode_remaining_passes(index, is_cleanup_decoded, block)
    }

    /// Runs [`Self::finish_cleanup_simd`] on an `i32` buffer and copies the result to `block`. Returns `false` if the
    /// portable coder is required.
    fn finish_cleanup_as_i32(&mut self, index: usize, block: &mut Block<&mut [i64]>) -> bool {
        let Some(buffer) = self.decoder.i32_buffer.take() else { return false };
        let job = &self.batch.jobs[index];
        let stride = job.shape.width();
        let mut i32_block = Block { samples: &mut buffer[..], shape: job.shape, stride };
        let is_decoded = self.finish_cleanup_simd(index, &mut i32_block).is_some();
        if is_decoded {
            for (y, i32_row) in buffer.chunks(stride).take(2 * job.quad_row_count()).enumerate() {
                block.row_mut(y).iter_mut().zip(i32_row).for_each(|(sample, decoded)| *sample = (*decoded).into());
            }
        }
        self.decoder.i32_buffer = Some(buffer);
        is_decoded
    }

    /// Decodes the MagSgn stream of job `index` in vector code. Returns `None` if the portable coder is required.
    ///
    /// It forwards to a non-generic function, so that the vector coder is compiled only in this crate.
    fn finish_cleanup_simd<T: Coefficient>(&mut self, index: usize, block: &mut Block<&mut [T]>) -> Option<()> {
        let buffers = self.decoder.vector_buffers.as_mut()?;
        if self.vlc_decoded_mask >> index & 1 == 0 {
            return None;
        }
        buffers.decode_magsgn(self.decoder.simd, index, &self.batch.jobs[index], BlockBytes::new(block))
    }

    /// Runs the portable coder for the refinement passes, and for the cleanup pass unless `is_cleanup_decoded`.
    fn decode_remaining_passes<T: SignMagnitude>(
        &mut self,
        index: usize,
        is_cleanup_decoded: bool,
        block: &mut Block<&mut [T]>,
    ) -> Result<(), Error> {
        let Decoder { portable, portable_block_count, .. } = &mut *self.decoder;
        let job = &self.batch.jobs[index];
        if !is_cleanup_decoded {
            *portable_block_count += u64::from(!job.segments.cleanup.is_empty());
            return portable.decode_segments(job.segments, job.coding, block);
        }
        portable.decode_refinement(job.segments, job.coding, block);
        Ok(())
    }
}
