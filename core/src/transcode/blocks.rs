//! Converts a code-block to one HT set that decodes to the same coefficients.

use crate::block::{self, Block, BlockBatch, BlockDecodeJob, Coding, Segments, Shape};
use crate::packet::{BlockData, HtSet, Part1Block};
use crate::pipeline::TileData;
use crate::tile::Resolution;
use crate::{Arena, DecodeError, Location, Simd, SyntaxElement, WorkspaceTooSmall};

/// The maximum number of samples in a code-block (T.800 Table A.18).
const MAX_BLOCK_AREA: usize = 4096;

/// Transcodes code-blocks one at a time.
pub struct BlockTranscoder<'w> {
    decoder: block::Decoder<'w>,
    encoder: block::Encoder<'w>,
    /// The samples of an HT code-block. For a Part 1 code-block, two `i32` arrays: its samples and its HT set's.
    samples: &'w mut [i64],
}

impl core::fmt::Debug for BlockTranscoder<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.debug_struct("BlockTranscoder").finish_non_exhaustive()
    }
}

impl<'w> BlockTranscoder<'w> {
    /// Returns the number of bytes that [`Self::new`] allocates from its arena.
    pub const fn arena_len(simd: Simd) -> u64 {
        block::Decoder::arena_len(simd)
            + block::Encoder::arena_len(simd)
            + Arena::allocation_len::<i64>(MAX_BLOCK_AREA as u64)
    }

    /// Returns a transcoder for any number of code-blocks.
    ///
    /// # Errors
    /// If `arena` has fewer bytes than [`Self::arena_len`].
    pub fn new(simd: Simd, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        Ok(Self {
            decoder: block::Decoder::new(simd, arena)?,
            encoder: block::Encoder::new(simd, arena)?,
            samples: arena.allocate(MAX_BLOCK_AREA as u64)?,
        })
    }

    /// Returns the HT set of the code-block at `position` in the subband `band_index` of `resolution`. An HT code-block
    /// keeps the bytes of its last set.
    ///
    /// # Errors
    /// If the code-block is invalid or cannot be read, or no HT set represents it exactly.
    pub fn transcode_block<'a>(
        &'a mut self,
        resolution: &Resolution,
        band_index: usize,
        position: [u32; 2],
        data: TileData<'a>,
    ) -> Result<(Segments<'a>, Coding), DecodeError> {
        let band = &resolution.bands()[band_index];
        let Some(block) = data.packets.load_block(band.block_index(position), data.codestream.input())? else {
            return Ok((Segments::default(), band.coding()));
        };
        let rect = resolution.block_rect(band, position);
        let make_shape = |offset| {
            Shape::new(rect.x.len() as usize, rect.y.len() as usize)
                .map_err(|cause| DecodeError::Block { cause, offset })
        };
        match block {
            BlockData::Ht(set) => {
                let coding = set.compute_coding(resolution, band.bit_planes, 0)?;
                Ok((self.validate_ht_set(&set, coding, make_shape(set.cleanup_offset)?)?, coding))
            }
            BlockData::Part1(block) => {
                self.transcode_part1_block(&block, resolution, band_index, make_shape(block.offset())?)
            }
        }
    }

    /// Returns the segments of `set` that `coding` uses, after checking that they decode and fit a packet header.
    fn validate_ht_set<'a>(
        &mut self,
        set: &HtSet<Segments<'a>>,
        coding: Coding,
        shape: Shape,
    ) -> Result<Segments<'a>, DecodeError> {
        let make_error = |cause| DecodeError::Block { cause, offset: set.cleanup_offset };
        // Decoding ignores refinement passes below bit-plane 0, and the new packet header does not list them.
        let segments = if coding.passes > 1 { set.segments } else { Segments { refinement: [&[]; 2], ..set.segments } };
        if segments.refinement_len() > u16::MAX.into() {
            return Err(make_error(block::Error::RefinementLength { lref: segments.refinement_len() }));
        }
        let batch = make_batch(segments, coding, shape);
        self.decoder.start(&batch).finish_i64(0, self.samples, shape.width()).map_err(make_error)?;
        Ok(segments)
    }

    fn transcode_part1_block(
        &mut self,
        block: &Part1Block,
        resolution: &Resolution,
        band_index: usize,
        shape: Shape,
    ) -> Result<(Segments<'_>, Coding), DecodeError> {
        /// With this bit, the samples include the midpoint that the decoder adds to a truncated coefficient.
        const FRACTION_BITS: u8 = 1;
        let make_error = |cause| block.make_error(cause);
        let (samples, round_trip) = bytemuck::cast_slice_mut::<_, i32>(self.samples).split_at_mut(MAX_BLOCK_AREA);
        let (decoder, simd) = self.decoder.part1_decoder();
        let params = block.make_params(resolution, band_index, shape, FRACTION_BITS);
        let decoded = block.load(decoder, params)?.decode(simd).map_err(make_error)?;
        let coding = decoded.coding;
        decoded.write_samples(samples, shape.width()).map_err(make_error)?;

        let fractional_coding = Coding {
            planes: coding.planes + FRACTION_BITS,
            cleanup_plane: coding.cleanup_plane + FRACTION_BITS,
            ..coding
        };
        let source = Block::new(&samples[..], shape, shape.width()).map_err(make_error)?;
        let mut segments = self.encoder.encode(&source, fractional_coding).map_err(make_error)?;
        if segments.cleanup.is_empty() {
            return Ok((Segments::default(), resolution.bands()[band_index].coding()));
        }
        if coding.passes == 1 {
            return Ok((segments, coding));
        }

        // Refinement passes without bytes count as absent, so passes whose bits are all 0 need one byte.
        segments.refinement[1] = if segments.refinement_len() == 0 { &[0] } else { &[] };
        // HT refinement passes may cover other samples than those of Part 1, so the result must be compared.
        let batch = make_batch(segments, fractional_coding, shape);
        self.decoder.start(&batch).finish(0, round_trip, shape.width()).map_err(make_error)?;
        let sample_count = shape.width() * shape.height();
        if round_trip[..sample_count] != samples[..sample_count] {
            let location = Location::new(SyntaxElement::CodeBlock, block.offset());
            return Err(location.make_unsupported_error("coefficients that no HT set represents exactly"));
        }
        Ok((segments, coding))
    }
}

/// Returns a batch that decodes all rows of one code-block.
fn make_batch(segments: Segments<'_>, coding: Coding, shape: Shape) -> BlockBatch<'_> {
    let mut batch = BlockBatch::default();
    _ = batch.push(BlockDecodeJob { segments, coding, shape, required_row_count: shape.height() });
    batch
}
