//! The vector MEL and VLC decoder, with one block in each lane.
//!
//! A codeword's position depends on the previous codeword, so one block has no data parallelism. The blocks of a batch
//! are independent, and are decoded in lockstep, one quad pair at a time.

use super::QuadArray;
use super::stuffing::{LEADING_PADDING, max_stuffed_len, remove_stuffing};
use super::vlc_cursor::{U16Vector, VlcCursor, WideLanes};
use crate::block::batch::MAX_BATCH_LEN;
use crate::block::bits::BACKWARD;
use crate::block::segment::{CleanupParts, SCUP_NIBBLE};
use crate::block::{BlockDecodeJob, MAX_QUADS, MAX_ROW_QUADS, mel};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector, prefetch, unrolled};
use crate::workspace::ALIGN;

/// Returns the maximum number of VLC bits for `quad_count` quads. A quad has a codeword of up to 7 bits, a U-VLC prefix
/// of up to 3 and a suffix of up to 5. A u_q with an extension is too large for the vector coder.
const fn max_vlc_bits(quad_count: usize) -> usize {
    SCUP_NIBBLE.len as usize + 15 * quad_count
}

const MAX_VLC_BITS: usize = max_vlc_bits(MAX_QUADS);
const STREAM_WORD_COUNT: usize = (MAX_BATCH_LEN * MAX_VLC_BITS.div_ceil(32)).next_power_of_two();

type U32Vector<S> = Vector<S, 32>;

/// The maximum number of lanes in a [`U32Vector`].
const MAX_U32_LANES: usize = MAX_VECTOR_BYTES / 4;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::block) struct VlcScratch {
    /// [`DecodedQuads::fields`] of each block.
    quads: [QuadArray; MAX_BATCH_LEN],
    /// [`DecodedQuads::pitch`] of each block.
    pitches: [u16; MAX_BATCH_LEN],
    /// The unstuffed VLC streams of all blocks. Each starts at a word boundary.
    streams: [u32; STREAM_WORD_COUNT],
    /// The portable coder's `cx`, indexed by quad column and then by lane, in the position of a table index.
    cx: [u16; (MAX_ROW_QUADS + 1) * MAX_BATCH_LEN],
    /// The input of [`remove_stuffing`].
    staging_buffer:
        [u8; LEADING_PADDING + max_stuffed_len(MAX_VLC_BITS).next_multiple_of(MAX_VECTOR_BYTES) + MAX_VECTOR_BYTES],
}

/// The result of decoding the MEL and VLC streams of one block.
#[derive(Clone, Copy)]
pub(in crate::block) struct DecodedQuads<'a> {
    /// `u_q << 8 | states` for each quad. `entry::STATES_SHIFT` describes the sample states.
    pub fields: &'a QuadArray,
    /// The distance between quad rows in `fields`.
    pub pitch: usize,
}

impl VlcScratch {
    /// Returns the result of [`decode_vlc`] for job `index`.
    #[inline(always)]
    pub fn decoded_quads(&self, index: usize) -> DecodedQuads<'_> {
        DecodedQuads { fields: &self.quads[index], pitch: self.pitches[index].into() }
    }
}

/// The inputs of each lane. A lane without a valid block has no quads.
#[derive(Default)]
struct LaneInputs<'a> {
    mel_readers: [mel::MelReader<'a>; MAX_BATCH_LEN],
    /// The bit range of the block's VLC data in [`VlcScratch::streams`].
    start_positions: [u32; MAX_BATCH_LEN],
    end_positions: [u32; MAX_BATCH_LEN],
    quad_column_counts: [u16; MAX_BATCH_LEN],
    quad_row_counts: [u16; MAX_BATCH_LEN],
}

/// Decodes the MEL and VLC streams of `jobs` into `scratch`. Returns a mask with bit `i` set if job `i` has valid
/// segment lengths and enough VLC bits.
#[inline(always)]
pub(in crate::block) fn decode_vlc<S: SimdBackend>(
    backend: S,
    scratch: &mut VlcScratch,
    jobs: &[BlockDecodeJob],
) -> u32 {
    let mut inputs = LaneInputs::default();
    // The blocks' segments are far apart in the codestream. Prefetching all of them overlaps their cache misses.
    jobs.iter().flat_map(|job| job.segments.cleanup.rchunks(ALIGN).take(8)).for_each(|line| prefetch(line.as_ptr()));
    let mut word_index = 0;
    let mut valid_mask = 0;
    for (lane, job) in jobs.iter().enumerate() {
        let Some(CleanupParts { suffix, .. }) = job.segments.split_cleanup() else { continue };
        let max_len = max_stuffed_len(max_vlc_bits(job.quad_count()));
        let vlc_bytes = &suffix[suffix.len().saturating_sub(max_len)..];
        let len = copy_reversed(backend, vlc_bytes, &mut scratch.staging_buffer[LEADING_PADDING..]);
        let stream = bytemuck::cast_slice_mut(&mut scratch.streams[word_index..]);
        let bit_count =
            remove_stuffing::<S, BACKWARD>(backend, &mut scratch.staging_buffer, len, stream).min(MAX_VLC_BITS);
        inputs.start_positions[lane] = 32 * word_index as u32 + SCUP_NIBBLE.len;
        inputs.end_positions[lane] = (32 * word_index + bit_count) as u32;
        inputs.quad_column_counts[lane] = job.shape.quad_column_count() as u16;
        inputs.quad_row_counts[lane] = job.quad_row_count() as u16;
        inputs.mel_readers[lane] = mel::MelReader::new(suffix);
        word_index += bit_count.div_ceil(32);
        valid_mask |= 1 << lane;
    }
    let mut first_lane = 0;
    while first_lane < jobs.len() {
        // A second vector hides the latency of the gathers, but runs for as many steps as the first. Use it only if its
        // largest block has at least half as many quads.
        let max_quad_count = |v: usize| {
            jobs.iter()
                .skip(first_lane + v * U16Vector::<S>::LEN)
                .take(U16Vector::<S>::LEN)
                .map(BlockDecodeJob::quad_count)
                .max()
        };
        let uses_two_vectors = const { 2 * U16Vector::<S>::LEN <= MAX_BATCH_LEN }
            && max_quad_count(1).map(|count| 2 * count) >= max_quad_count(0);
        let (overrun_mask, vector_count) = match uses_two_vectors {
            true => (decode_lanes::<S, 2>(backend, scratch, &mut inputs, first_lane), 2),
            false => (decode_lanes::<S, 1>(backend, scratch, &mut inputs, first_lane), 1),
        };
        valid_mask &= !(overrun_mask << first_lane);
        first_lane += vector_count * U16Vector::<S>::LEN;
    }
    valid_mask
}

/// Copies `suffix` to `destination` in reverse, which is VLC stream order, and sets the nibble of Scup to ones. Returns
/// the number of bytes.
#[inline(always)]
fn copy_reversed<S: SimdBackend>(backend: S, suffix: &[u8], destination: &mut [u8]) -> usize {
    let vector_len = Vector::<S, 8>::LEN;
    if let Some(last_offset) = suffix.len().checked_sub(vector_len) {
        // The last vector may overlap the previous one.
        for offset in (0..last_offset).step_by(vector_len).chain([last_offset]) {
            Vector::<S, 8>::load(backend, &suffix[last_offset - offset..]).reverse().store(&mut destination[offset..]);
        }
    } else {
        destination.iter_mut().zip(suffix.iter().rev()).for_each(|(copy, byte)| *copy = *byte);
    }
    destination[0] |= SCUP_NIBBLE.bits as u8;
    suffix.len()
}

/// Decodes the blocks of `VECTOR_COUNT` vectors, starting at `first_lane`. Returns a mask with bit `i` set if lane
/// `first_lane + i` read past the end of its VLC stream.
#[inline(always)]
fn decode_lanes<S: SimdBackend, const VECTOR_COUNT: usize>(
    backend: S,
    scratch: &mut VlcScratch,
    inputs: &mut LaneInputs,
    first_lane: usize,
) -> u32 {
    let lane_count = U16Vector::<S>::LEN;
    let lanes = first_lane..first_lane + VECTOR_COUNT * lane_count;
    let VlcScratch { quads, pitches, streams, cx, .. } = scratch;
    let start_positions = &inputs.start_positions[lanes.clone()];
    let row_counts = &inputs.quad_row_counts[lanes.clone()];
    let column_counts = &inputs.quad_column_counts[lanes.clone()];
    let mel_readers = &mut inputs.mel_readers[lanes.clone()];
    let mut cursors = [VlcCursor::new(WideLanes::load(backend, start_positions), streams); VECTOR_COUNT];
    for (v, cursor) in cursors.iter_mut().enumerate().skip(1) {
        *cursor = VlcCursor::new(WideLanes::load(backend, &start_positions[v * lane_count..]), streams);
    }
    let row_count = row_counts.iter().fold(0, |max, &count| count.max(max));
    let pair_column_count = usize::from(column_counts.iter().fold(0, |max, &count| count.max(max))).div_ceil(2);
    pitches[lanes.clone()].fill(2 * pair_column_count as u16);
    let mut results = PairTransposer::<S, VECTOR_COUNT>::new(backend, &mut quads[lanes.clone()]);
    for row in 0..row_count {
        for (v, cursor) in cursors.iter_mut().enumerate() {
            let has_row = U16Vector::load(backend, &row_counts[v * lane_count..]).gt(u32::from(row));
            cursor.start_row(U16Vector::load(backend, &column_counts[v * lane_count..]) & has_row);
        }
        for pair in 0..pair_column_count {
            unrolled!(v in [0, 1] => if v < VECTOR_COUNT {
                cursors[v].refill_mel(&mut mel_readers[v * lane_count..][..lane_count]);
            });
            let cx = &mut cx[2 * pair * lanes.len()..][..3 * lanes.len()];
            let fields = match row {
                0 => decode_pair::<S, VECTOR_COUNT, true>(&mut cursors, streams, cx),
                _ => decode_pair::<S, VECTOR_COUNT, false>(&mut cursors, streams, cx),
            };
            results.push(fields, row + 1 == row_count && pair + 1 == pair_column_count);
        }
        for (v, cursor) in cursors.iter().enumerate() {
            cursor.finish_row(&mut cx[2 * pair_column_count * lanes.len() + v * lane_count..]);
        }
    }
    let mut overrun_mask = 0;
    for (v, cursor) in cursors.iter().enumerate() {
        let end_positions = WideLanes::load(backend, &inputs.end_positions[first_lane + v * lane_count..]);
        overrun_mask |= cursor.find_overruns(end_positions) << (v * lane_count);
    }
    overrun_mask
}

/// Collects the results of quad pairs until there are enough for a square transposition, and writes them to the blocks.
struct PairTransposer<'a, S: SimdBackend, const VECTOR_COUNT: usize> {
    /// For each half of each vector of blocks, one vector for each pair.
    pairs: [[[U32Vector<S>; MAX_U32_LANES]; 2]; VECTOR_COUNT],
    pair_count: usize,
    quads: &'a mut [QuadArray],
}

impl<'a, S: SimdBackend, const VECTOR_COUNT: usize> PairTransposer<'a, S, VECTOR_COUNT> {
    #[inline(always)]
    fn new(backend: S, quads: &'a mut [QuadArray]) -> Self {
        Self { pairs: [[[Vector::zero(backend); _]; 2]; VECTOR_COUNT], pair_count: 0, quads }
    }

    #[inline(always)]
    fn push(&mut self, fields: [[U16Vector<S>; 2]; VECTOR_COUNT], is_last: bool) {
        let side = U32Vector::<S>::LEN;
        let index = self.pair_count % side;
        unrolled!(v in [0, 1] => if v < VECTOR_COUNT {
            let halves = fields[v][0].interleave(fields[v][1]);
            unrolled!(i in [0, 1] => self.pairs[v][i][index] = halves[i].cast());
        });
        if index == side - 1 || is_last {
            for (pairs, quads) in self.pairs.as_flattened().iter().zip(self.quads.chunks_mut(side)) {
                store_transposed(pairs, quads, 2 * (self.pair_count - index));
            }
        }
        self.pair_count += 1;
    }
}

/// Transposes `pairs`, which has one vector for each quad pair, to one vector for each block, and stores those at index
/// `first_quad` of the blocks' `quads`.
#[inline(always)]
fn store_transposed<S: SimdBackend>(pairs: &[U32Vector<S>; MAX_U32_LANES], quads: &mut [QuadArray], first_quad: usize) {
    let lane_count = U32Vector::<S>::LEN;
    let mut vectors = *pairs;
    for _ in 0..lane_count.ilog2() {
        let previous = vectors;
        for i in 0..lane_count / 2 {
            [vectors[2 * i], vectors[2 * i + 1]] = previous[i].interleave(previous[i + lane_count / 2]);
        }
    }
    for (vector, quads) in vectors.iter().zip(&mut quads[..lane_count]) {
        vector.store(&mut quads[first_quad..]);
    }
}

/// Decodes the next quad pair of every block, and returns [`DecodedQuads::fields`] of both quads. The steps alternate
/// between the vectors, so that their latencies overlap.
#[inline(always)]
fn decode_pair<S: SimdBackend, const VECTOR_COUNT: usize, const IS_FIRST_ROW: bool>(
    cursors: &mut [VlcCursor<S>; VECTOR_COUNT],
    streams: &[u32; STREAM_WORD_COUNT],
    cx: &mut [u16],
) -> [[U16Vector<S>; 2]; VECTOR_COUNT] {
    let lane_count = U16Vector::<S>::LEN;
    let mut pairs = [cursors[0].start_pair(); VECTOR_COUNT];
    pairs[VECTOR_COUNT - 1] = cursors[VECTOR_COUNT - 1].start_pair();
    // The compiler does not reliably unroll loops of this size, and the cursors then stay in memory.
    unrolled!(q in [0, 1] => unrolled!(v in [0, 1] => if v < VECTOR_COUNT {
        let cx = &mut cx[(q * VECTOR_COUNT + v) * lane_count..];
        cursors[v].decode_codeword::<IS_FIRST_ROW>(&mut pairs[v], q, cx, VECTOR_COUNT * lane_count);
    }));
    let mut fields = [cursors[0].finish_pair::<IS_FIRST_ROW, _>(pairs[0], streams); VECTOR_COUNT];
    unrolled!(v in [1] => if v < VECTOR_COUNT {
        fields[v] = cursors[v].finish_pair::<IS_FIRST_ROW, _>(pairs[v], streams);
    });
    fields
}
