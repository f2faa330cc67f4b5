//! Pass truncation: removes the last excess bytes of a file where that adds the least distortion.
//!
//! An HT cleanup pass cannot be truncated, so a block is encoded again with its cleanup pass one bit-plane higher:
//! alone, with SigProp, and with SigProp and MagRef (T.814 7.3 to 7.5). Each trial is decoded, so its distortion is
//! exact.

use super::controller::SubbandGroup;
use super::size_model::estimate_block_bits;
use super::{
    BlockCoefficients, BufferedBlock, RateControlBackend, Requantisation, RequantisingEncoder, SizeTarget, StepTable,
};
use crate::block::{self, BlockBatch, BlockDecodeJob, Coding, Segments};
use crate::packet::BlockHeaderInfo;
use crate::workspace::saturating_sum;
use crate::{Arena, EncodeError, Simd, WorkspaceTooSmall};

/// The search stops once the candidates can save this many times the excess, which leaves a choice among them.
const CANDIDATE_SAVINGS_FACTOR: u64 = 3;
/// Cleanup, SigProp and MagRef.
const MAX_PASS_COUNT: u8 = 3;

/// The best shorter version of one block.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct TruncationCandidate {
    /// The added squared error for each saved bit. Bits beyond the excess do not count.
    distortion_per_bit: i128,
    saved_bits: u64,
    table_index: u64,
    header_info: BlockHeaderInfo,
}

/// One encoded version of a block.
struct Trial<'a> {
    segments: Segments<'a>,
    squared_error: i128,
}

/// Encodes and decodes a block to measure its distortion.
struct TrialCodec<'w> {
    encoder: RequantisingEncoder<'w>,
    decoder: block::Decoder<'w>,
    decoded: &'w mut [i32; BufferedBlock::MAX_WORD_COUNT],
}

impl TrialCodec<'_> {
    fn run_trial(
        &mut self,
        coefficients: BlockCoefficients,
        requantisation: Requantisation,
    ) -> Result<Trial<'_>, EncodeError> {
        let segments = self.encoder.encode_block(coefficients, requantisation)?;
        let Requantisation { ratio, coding } = requantisation;
        // One more bit-plane gives the decoded values a fractional bit, as in the image decoder.
        let coding = Coding { planes: coding.planes + 1, cleanup_plane: coding.cleanup_plane + 1, ..coding };
        let shape = coefficients.block.shape();
        let mut batch = BlockBatch::default();
        let is_added = batch.push(BlockDecodeJob { segments, coding, shape, required_row_count: shape.height() });
        debug_assert!(is_added, "an empty batch accepts any job");
        self.decoder.start(&batch).finish(0, self.decoded, shape.width())?;
        let squared_error = coefficients.block.compute_squared_error(coefficients.words, ratio, self.decoded);
        Ok(Trial { segments, squared_error: squared_error as i128 })
    }
}

/// The scratch memory and the parameters of pass truncation for one image.
pub(super) struct PassTruncator<'w> {
    codec: TrialCodec<'w>,
    /// Has capacity for one candidate of each buffered block.
    candidates: &'w mut [TruncationCandidate],
    /// A candidate that saves this many bits more than the excess leaves too much of the target unused.
    max_unused_bits: u64,
}

impl<'w> PassTruncator<'w> {
    pub fn arena_len(simd: Simd, block_count: usize) -> u64 {
        saturating_sum([
            RequantisingEncoder::arena_len(simd),
            block::Decoder::arena_len(simd),
            Arena::allocation_len::<i32>(BufferedBlock::MAX_WORD_COUNT as u64),
            Arena::allocation_len::<TruncationCandidate>(block_count as u64),
        ])
    }

    pub fn new(
        simd: Simd,
        block_count: usize,
        target: SizeTarget,
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        let codec = TrialCodec {
            encoder: RequantisingEncoder::new(simd, arena)?,
            decoder: block::Decoder::new(simd, arena)?,
            decoded: &mut arena.allocate(1)?[0],
        };
        let candidates = arena.allocate(block_count as u64)?;
        Ok(Self { codec, candidates, max_unused_bits: target.max_bytes.saturating_mul(8) / 128 })
    }

    /// Replaces entries of the block table to save about `excess_bytes`. At least one block becomes shorter, unless all
    /// are empty. `step_table` has the step indices that the blocks were encoded with.
    pub fn truncate_passes<E: From<EncodeError>>(
        &mut self,
        backend: &mut dyn RateControlBackend<Error = E>,
        groups: &[SubbandGroup],
        step_table: &StepTable,
        excess_bytes: u64,
    ) -> Result<(), E> {
        let mut excess_bits = 8 * excess_bytes;
        let candidate_count = self.find_candidates(backend, groups, step_table, excess_bits)?;
        let candidates = &mut self.candidates[..candidate_count];
        candidates.sort_unstable_by_key(|candidate| (candidate.distortion_per_bit, candidate.table_index));
        for candidate in candidates {
            backend.block_table()[candidate.table_index as usize] = candidate.header_info;
            excess_bits = excess_bits.saturating_sub(candidate.saved_bits);
            if excess_bits == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Fills the start of `self.candidates`, and returns their number.
    ///
    /// Each round tries one block of every group, and a group's blocks come in bit-reversed order. An early stop thus
    /// leaves candidates from all subbands and from all parts of the image.
    fn find_candidates<E: From<EncodeError>>(
        &mut self,
        backend: &mut dyn RateControlBackend<Error = E>,
        groups: &[SubbandGroup],
        step_table: &StepTable,
        excess_bits: u64,
    ) -> Result<usize, E> {
        let max_group_len = groups.iter().map(|group| backend.group_blocks(group.index()).len()).fold(1, usize::max);
        let round_count = max_group_len.next_power_of_two();
        let mut candidate_count = 0;
        let mut available_bits = 0;
        for round in 0..round_count {
            let index_in_group = round.reverse_bits().unbounded_shr(usize::BITS - round_count.ilog2());
            for group in groups {
                let Some(index) = backend.group_blocks(group.index()).nth(index_in_group) else { continue };
                let step_index = step_table.selected_step_index(group.index());
                let requantisation = Requantisation::new(step_table, group.index(), step_index);
                if let Some(candidate) = self.find_best_truncation(backend, index, requantisation, excess_bits)? {
                    // A candidate that saves far too much is a last resort, so it does not end the search.
                    if candidate.saved_bits <= excess_bits + self.max_unused_bits {
                        available_bits += candidate.saved_bits.min(excess_bits);
                    }
                    self.candidates[candidate_count] = candidate;
                    candidate_count += 1;
                }
                if available_bits >= CANDIDATE_SAVINGS_FACTOR * excess_bits {
                    return Ok(candidate_count);
                }
            }
        }
        Ok(candidate_count)
    }

    /// Returns the shorter version of buffered block `index` with the least distortion for each saved bit, or `None` if
    /// the block is empty. `untruncated` encodes all bit-planes at the block's step.
    fn find_best_truncation<E: From<EncodeError>>(
        &mut self,
        backend: &mut dyn RateControlBackend<Error = E>,
        index: usize,
        untruncated: Requantisation,
        excess_bits: u64,
    ) -> Result<Option<TruncationCandidate>, E> {
        let table_index = backend.buffered_block(index).table_index;
        let current_info = backend.block_table()[table_index];
        if current_info.pass_count == 0 {
            return Ok(None);
        }
        let current = Coding {
            cleanup_plane: untruncated.coding.planes - 1 - current_info.zero_bit_planes as u8,
            passes: current_info.pass_count as u8,
            ..untruncated.coding
        };
        let with_coding = |coding| Requantisation { coding, ..untruncated };
        let current_error = self.codec.run_trial(backend.buffered_block(index), with_coding(current))?.squared_error;
        let current_bits = estimate_block_bits(current_info.data_len());

        let mut best: Option<TruncationCandidate> = None;
        for coding in list_truncated_codings(current) {
            // Cleanup passes more than one bit-plane higher are tried only while nothing has saved a bit.
            if best.is_some() && coding.passes == 1 && coding.cleanup_plane > current.cleanup_plane + 1 {
                break;
            }
            let Trial { segments, squared_error } =
                self.codec.run_trial(backend.buffered_block(index), with_coding(coding))?;
            let data_len = BlockHeaderInfo::new(segments, coding, 0).data_len();
            let saved_bits = current_bits.saturating_sub(estimate_block_bits(data_len));
            if saved_bits == 0 {
                continue;
            }
            let distortion_per_bit = (squared_error - current_error) / i128::from(saved_bits.min(excess_bits));
            if best.is_none_or(|best| distortion_per_bit < best.distortion_per_bit) {
                // An empty block still has a leaf in the tag tree of zero bit-planes (T.800 B.10.5). It costs least
                // with the value of the untruncated blocks.
                let signalled = if segments.cleanup.is_empty() { untruncated.coding } else { coding };
                let header_info = backend.store_segments(segments, signalled)?;
                let table_index = table_index as u64;
                best = Some(TruncationCandidate { distortion_per_bit, saved_bits, table_index, header_info });
            }
        }
        Ok(best)
    }
}

/// Returns the codings that carry less information than `current`: those with fewer passes, and then those with each
/// higher cleanup plane, up to the one that leaves the block empty.
fn list_truncated_codings(current: Coding) -> impl Iterator<Item = Coding> {
    let with_fewer_passes = (1..current.passes).map(move |passes| Coding { passes, ..current });
    let with_higher_cleanup = (current.cleanup_plane + 1..=current.planes).flat_map(move |cleanup_plane| {
        (1..=MAX_PASS_COUNT).map(move |passes| Coding { cleanup_plane, passes, ..current })
    });
    with_fewer_passes.chain(with_higher_cleanup)
}
