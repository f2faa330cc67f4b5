//! Runs the lanes, each on its own stripe and at its own column.
//!
//! Lanes access memory only between rounds. A round has eight steps, so a lane needs at most eight columns. Those are
//! transposed to eight vectors before the round, and the new flags are transposed back after it.

use super::LaneBytes;
use super::mq::LaneDecoders;
use super::scan::{LaneScans, get_magref_mask};
use crate::block::part1::block::PassType;
use crate::block::part1::state::{Columns, ROWS_MASK, StripeReader};
use crate::simd::{ByteLaneBackend, MAX_BYTE_LANES, Vector, spill_to_memory, unrolled};

/// The maximum width of a stripe.
pub const MAX_WIDTH: usize = 128;
const STEPS_PER_ROUND: usize = 8;
/// The number of columns from a lane's current column to the next one that it loads.
const LOOKAHEAD: usize = 2;
/// The number of empty columns after a stripe.
const PADDING_LEN: usize = 16;
/// The distance between the buffers of two lanes, in columns.
const PITCH: usize = MAX_WIDTH + MAX_BYTE_LANES;
/// The length of the buffers of all lanes. It has padding for any `u8` position, so no access needs a bounds check.
const BUFFER_LEN: usize = MAX_BYTE_LANES * PITCH + 128;
/// [`Columns::significant`] and [`Columns::negative`] of a column outside the block.
const EMPTY_COLUMN: [u8; 2] = [0, ROWS_MASK];

/// The state of all lanes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Lanes {
    pub decoders: LaneDecoders,
    pub scans: LaneScans,
    /// The index in its stripe of the next column that each lane loads.
    positions: LaneBytes,
    /// The position at which each lane has decoded its stripe.
    end_positions: LaneBytes,
    /// The columns from `positions` at the start of the round: `significant` and `negative` alternate.
    round_columns: [LaneBytes; 2 * STEPS_PER_ROUND],
    /// The new flags of the columns from the current one at the start of the round.
    round_flags: [LaneBytes; STEPS_PER_ROUND],
    /// The stripe of each lane, in the format of [`EMPTY_COLUMN`].
    columns: [[u8; 2]; BUFFER_LEN],
    /// The new flags of each column, [`LOOKAHEAD`] bytes after its index in `columns`.
    new_flags: [u8; BUFFER_LEN],
}

/// Interleaves the first and the second half of `vectors`. That rotates the bits of the concatenation of vector index
/// and byte index within a 128-bit block left by 1, so repeating it transposes.
#[inline(always)]
fn shuffle_vectors<S: ByteLaneBackend, const LEN: usize>(vectors: [Vector<S, 8>; LEN]) -> [Vector<S, 8>; LEN] {
    let mut shuffled = vectors;
    for index in 0..LEN / 2 {
        [shuffled[2 * index], shuffled[2 * index + 1]] = S::zip_blocks(vectors[index], vectors[index + LEN / 2]);
    }
    shuffled
}

impl Lanes {
    /// Makes all lanes idle.
    pub fn initialise(&mut self) {
        self.decoders = bytemuck::Zeroable::zeroed();
        self.scans = bytemuck::Zeroable::zeroed();
        self.scans.initialise();
        self.positions = [0; _];
        self.end_positions = [0; _];
        self.columns.chunks_exact_mut(PITCH).for_each(|buffer| buffer[..PADDING_LEN].fill(EMPTY_COLUMN));
    }

    /// Gives the idle `lane` a stripe of `width` columns. Returns `false`, and leaves the lane idle, if it is certain
    /// that the stripe has no members.
    #[inline(always)]
    pub fn start_stripe<S: ByteLaneBackend>(
        &mut self,
        backend: S,
        lane: usize,
        reader: &StripeReader<S>,
        width: usize,
        pass_type: PassType,
    ) -> bool {
        let magref_mask = Vector::splat(backend, get_magref_mask(pass_type).into());
        let buffer = &mut self.columns[lane * PITCH..][..PITCH];
        let mut candidates = Vector::zero(backend);
        let mut significant = Vector::zero(backend);
        let lane_count = Vector::<S, 8>::LEN;
        for (flags, destination) in reader.chunks().zip(buffer.chunks_exact_mut(lane_count)) {
            let columns = reader.convert_flags(flags);
            let [low, high] = columns.significant.interleave(columns.negative);
            low.store(destination);
            high.store(&mut destination[lane_count / 2..]);
            candidates = candidates | columns.find_candidates_or_refined(magref_mask);
            significant = significant | columns.significant;
        }
        buffer[width..][..PADDING_LEN].fill(EMPTY_COLUMN);
        let has_members = candidates.gt(0).any() & ((pass_type != PassType::SigProp) | (!significant.eq(0)).any());
        self.end_positions[lane] = (width + LOOKAHEAD) as u8;
        self.positions[lane] = if has_members { 0 } else { self.end_positions[lane] };
        has_members
    }

    /// Returns the new flags of the stripe that `lane` has decoded, followed by padding.
    #[inline(always)]
    pub fn new_flags(&self, lane: usize) -> &[u8] {
        &self.new_flags[lane * PITCH + LOOKAHEAD..]
    }

    /// Runs one round on the codeword segments in `memory`. Returns a mask with one bit for each lane that is idle.
    #[inline(always)]
    pub fn run_round<S: ByteLaneBackend>(&mut self, backend: S, memory: &[u8]) -> u32 {
        self.decoders.start_round(backend, memory);
        self.gather_columns(backend);
        let mut column_counts = Vector::<S, 8>::zero(backend);
        for step in 0..STEPS_PER_ROUND {
            let current = self.scans.decode_step(backend, &mut self.decoders);
            let incoming = self.exchange_columns(current.to_flags(), column_counts, step);
            column_counts = column_counts - self.scans.advance(current, incoming);
        }
        self.decoders.finish_round(backend);
        self.scatter_flags(backend);

        let end_positions = Vector::load(backend, &self.end_positions);
        let positions = (column_counts + Vector::load(backend, &self.positions)).min_unsigned(end_positions);
        positions.store(&mut self.positions);
        positions.eq(end_positions).bitmask() as u32
    }

    /// Stores `flags`, and loads a column, at the index `column_counts` of each lane, which is at most `step`.
    #[inline(always)]
    fn exchange_columns<S: ByteLaneBackend>(
        &mut self,
        flags: Vector<S, 8>,
        column_counts: Vector<S, 8>,
        step: usize,
    ) -> Columns<S> {
        let backend = flags.backend();
        let mut incoming = Columns { significant: Vector::zero(backend), negative: Vector::zero(backend) };
        let mut index = Vector::zero(backend);
        let slots = self.round_flags.iter_mut().zip(self.round_columns.as_chunks().0);
        for (stored_flags, [significant, negative]) in slots.take(step + 1) {
            let is_selected = column_counts.eq(index);
            is_selected.select(flags, Vector::load(backend, stored_flags)).store(stored_flags);
            incoming.significant = incoming.significant | (is_selected & Vector::load(backend, significant));
            incoming.negative = incoming.negative | (is_selected & Vector::load(backend, negative));
            index = index + 1;
        }
        incoming
    }

    /// Returns the index in `columns` of the next column that `lane` loads.
    #[inline(always)]
    fn locate_column(&self, lane: usize) -> usize {
        lane * PITCH + usize::from(self.positions[lane])
    }

    /// Fills `round_columns`.
    #[inline(always)]
    fn gather_columns<S: ByteLaneBackend>(&mut self, backend: S) {
        let get_columns = |lane: usize| self.columns[self.locate_column(lane)..][..STEPS_PER_ROUND].as_flattened();
        let rows = unrolled!(row in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => {
            backend.load_blocks([get_columns(row), get_columns(row + 16)])
        });
        let transposed = shuffle_vectors(shuffle_vectors(shuffle_vectors(shuffle_vectors(rows))));
        for (vector, destination) in transposed.into_iter().zip(&mut self.round_columns) {
            vector.store(destination);
        }
    }

    /// Copies `round_flags` to `new_flags`. Later rounds overwrite the columns that a lane has not finished.
    #[inline(always)]
    fn scatter_flags<S: ByteLaneBackend>(&mut self, backend: S) {
        let rows = unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => Vector::load(backend, &self.round_flags[i]));
        let transposed = shuffle_vectors(shuffle_vectors(shuffle_vectors(rows)));
        let transposed = spill_to_memory(&transposed);
        for block in 0..Vector::<S, 8>::LEN / 16 {
            for row in 0..16 {
                let flags = transposed[row / 2].as_slice::<[u8; STEPS_PER_ROUND]>()[2 * block + row % 2];
                let position = self.locate_column(16 * block + row);
                self.new_flags[position..position + STEPS_PER_ROUND].copy_from_slice(&flags);
            }
        }
    }
}
