//! Drivers and a reference model for tests of the HT block coders.

use jphast::Simd;
use jphast_core::Arena;
use jphast_core::block::{self, Block, BlockBatch, BlockDecodeJob, Coding, Coefficient, Error, Segments, Shape};

/// The largest number of bit-planes that the vector coders support.
const MAX_VECTOR_BIT_PLANES: u8 = 27;

/// The coefficients of a code-block.
#[derive(Clone, Debug)]
pub struct BlockSamples {
    /// The rows, including the padding between them.
    pub values: Vec<i32>,
    /// The width and the height.
    pub shape: Shape,
    /// The distance between the starts of two rows, in samples.
    pub stride: usize,
}

/// The codeword segments of a code-block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OwnedSegments {
    /// The HT cleanup segment.
    pub cleanup: Vec<u8>,
    /// The HT refinement segment.
    pub refinement: Vec<u8>,
}

impl From<Segments<'_>> for OwnedSegments {
    fn from(segments: Segments) -> Self {
        Self { cleanup: segments.cleanup.into(), refinement: segments.refinement.concat() }
    }
}

impl OwnedSegments {
    /// Borrows the segments, with the refinement segment split in two as if two packets had contributed to it.
    pub fn segments(&self) -> Segments<'_> {
        Segments { cleanup: &self.cleanup, refinement: self.refinement.split_at(self.refinement.len() / 2).into() }
    }

    /// Returns a job that decodes all rows of the block.
    pub fn to_job(&self, coding: Coding, shape: Shape) -> BlockDecodeJob<'_> {
        BlockDecodeJob { segments: self.segments(), coding, shape, required_row_count: shape.height() }
    }
}

/// Allocates a workspace of non-zero bytes, to expose reads of uninitialised memory.
fn allocate_dirty_workspace(arena_len: u64) -> Vec<u8> {
    vec![0xA7; (arena_len + Arena::MAX_ALIGN_PADDING) as usize]
}

/// Whether a valid block must use the vector coder. Comparing outputs cannot detect a fallback to the portable coder.
fn requires_vector_coder(simd: Simd, coding: Coding) -> bool {
    !matches!(simd, Simd::Scalar) && coding.planes <= MAX_VECTOR_BIT_PLANES
}

/// Encodes `block` with the encoder that the pipelines use.
pub fn encode_block<T: Coefficient>(simd: Simd, block: &Block<&[T]>, coding: Coding) -> Result<OwnedSegments, Error> {
    let mut workspace = allocate_dirty_workspace(block::Encoder::arena_len(simd));
    let mut encoder = block::Encoder::new(simd, &mut Arena::new(&mut workspace)).unwrap();
    let segments = encoder.encode(block, coding)?.into();
    if requires_vector_coder(simd, coding) {
        assert_eq!(encoder.portable_block_count(), 0, "{simd:?} fell back to the portable encoder");
    }
    Ok(segments)
}

/// Decodes `jobs` in as few batches as possible, and checks that no store goes past the right edge of a block.
pub fn decode_blocks<T>(simd: Simd, mut jobs: &[BlockDecodeJob]) -> Vec<Result<Vec<i32>, Error>>
where
    T: Coefficient + From<i8>,
{
    let mut workspace = allocate_dirty_workspace(block::Decoder::arena_len(simd));
    let mut decoder = block::Decoder::new(simd, &mut Arena::new(&mut workspace)).unwrap();
    let guard = T::from(-77);
    let mut results = Vec::new();
    let mut allowed_fallback_count = 0;
    while !jobs.is_empty() {
        let mut batch = BlockBatch::default();
        let batch_len = jobs.iter().take_while(|job| batch.push(**job)).count();
        jobs = &jobs[batch_len..];
        let mut started = decoder.start(&batch);
        for (index, job) in batch.jobs().iter().enumerate() {
            let width = job.shape.width();
            let stride = width + 1;
            let mut samples = vec![guard; stride * job.shape.height()];
            let result = started.finish(index, &mut samples, stride);
            assert!(samples.chunks(stride).all(|row| row[width] == guard), "a store went past the block");
            allowed_fallback_count += u64::from(result.is_err() || !requires_vector_coder(simd, job.coding));
            let rows = samples.chunks(stride).take(job.required_row_count);
            results.push(result.map(|()| rows.flat_map(|row| &row[..width]).map(|&sample| sample.into()).collect()));
        }
    }
    assert!(decoder.portable_block_count() <= allowed_fallback_count, "{simd:?} fell back to the portable decoder");
    results
}

impl BlockSamples {
    /// Borrows the samples as input for an encoder.
    pub fn block(&self) -> Block<&[i32]> {
        Block::new(&self.values[..], self.shape, self.stride).unwrap()
    }

    /// Returns the samples that encoding with `coding` and decoding must give. This model applies the rules of T.814 to
    /// each sample, and shares no code with the coders.
    pub fn predict_decoded(&self, coding: Coding) -> Vec<i32> {
        let width = self.shape.width();
        let height = self.shape.height();
        let cleanup_plane = u32::from(coding.cleanup_plane);
        let values: Vec<_> = self.values.chunks(self.stride).take(height).flat_map(|row| &row[..width]).collect();
        let in_cleanup: Vec<_> = values.iter().map(|value| value.unsigned_abs() >> cleanup_plane != 0).collect();
        let mut significant = in_cleanup.clone();

        // SigProp scans stripes of four rows, column by column, and codes the neighbours of significant samples.
        for stripe_top in (0..height).step_by(4).filter(|_| coding.passes > 1) {
            for x in 0..width {
                for y in stripe_top..height.min(stripe_top + 4) {
                    let last_row = if coding.causal && y % 4 == 3 { y } else { (y + 1).min(height - 1) };
                    let columns = x.saturating_sub(1)..(x + 2).min(width);
                    let has_significant_neighbour = (y.saturating_sub(1)..=last_row)
                        .any(|row| significant[row * width..][columns.clone()].contains(&true));
                    let has_next_bit = values[y * width + x].unsigned_abs() >> (cleanup_plane - 1) != 0;
                    significant[y * width + x] |= has_significant_neighbour && has_next_bit;
                }
            }
        }

        // Decoders reconstruct to the midpoint of the interval that the coded bit-planes leave.
        let reconstruct = |index: usize| {
            let lowest_plane = cleanup_plane - u32::from(!in_cleanup[index] || coding.passes == 3);
            let truncated = values[index].abs() >> lowest_plane << lowest_plane;
            values[index].signum() * (truncated + (1 << lowest_plane >> 1))
        };
        (0..values.len()).map(|index| if significant[index] { reconstruct(index) } else { 0 }).collect()
    }
}
