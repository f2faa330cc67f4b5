//! One MQ decoder (T.800 C.3) in each 8-bit lane.
//!
//! A step shifts the registers by at most 4 bits. A lane that needs more is stalled: it decodes no decision until
//! further steps have completed its renormalisation. It also stalls if it may exhaust the 16 bits that it has for a
//! round. Both cases are rare.

use super::{LaneArray, LaneBytes};
use crate::block::part1::block::{BlockDecoder, PassType};
use crate::block::part1::codeword::SEGMENT_PADDING;
use crate::block::part1::contexts::{FIRST_MAGREF_CONTEXT, RUN_LENGTH_CONTEXT};
use crate::block::part1::mq::{ContextState, QE_TABLE, Registers, UNIFORM_ROW};
use crate::simd::{ByteLaneBackend, Vector, unrolled};

/// The number of adaptive contexts that significance propagation and cleanup passes use.
const CONTEXT_COUNT: usize = FIRST_MAGREF_CONTEXT as usize + 1;
/// The bit of a context's state that is its more probable symbol. The other bits are its row of [`QE_TABLE`].
const MPS_BIT: u32 = 0x80;
/// The state for the uniform context, which needs no storage.
pub const UNIFORM_STATE: u8 = UNIFORM_ROW;
/// A state whose Qe is 0, so that its decision is 0 and leaves the decoder unchanged.
pub const IDLE_STATE: u8 = QE_TABLE.len() as u8;
/// The maximum renormalisation shift of one step.
const MAX_SHIFT: u32 = 4;

/// The label that selects each element of [`LaneDecoders::contexts`].
const LABELS: [u8; CONTEXT_COUNT] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, RUN_LENGTH_CONTEXT];
/// The contexts that labels 0 to 2 stand for in a magnitude refinement pass.
const MAGREF_LABELS: [u8; 3] = [FIRST_MAGREF_CONTEXT, FIRST_MAGREF_CONTEXT + 1, FIRST_MAGREF_CONTEXT + 0x11];

/// Returns the contexts that a lane stores for the current pass of `block`.
#[inline(always)]
fn get_labels(block: &BlockDecoder) -> &'static [u8] {
    if block.pass_type() == Some(PassType::MagRef) { &MAGREF_LABELS } else { &LABELS }
}

/// The columns of [`QE_TABLE`], for [`ByteLaneBackend::look_up_48`].
struct StateTables {
    qe_low: [[u8; 16]; 3],
    qe_high: [[u8; 16]; 3],
    after_mps: [[u8; 16]; 3],
    /// Includes [`MPS_BIT`] if the more probable symbol changes.
    after_lps: [[u8; 16]; 3],
}

const STATE_TABLES: StateTables = {
    let empty = [[0; 16]; 3];
    let mut tables = StateTables { qe_low: empty, qe_high: empty, after_mps: empty, after_lps: empty };
    let mut row = 0;
    while row < QE_TABLE.len() {
        let (qe, after_mps, after_lps, switch) = QE_TABLE[row];
        tables.qe_low[row / 16][row % 16] = qe as u8;
        tables.qe_high[row / 16][row % 16] = (qe >> 8) as u8;
        tables.after_mps[row / 16][row % 16] = after_mps;
        tables.after_lps[row / 16][row % 16] = after_lps | (switch * MPS_BIT as u8);
        row += 1;
    }
    tables
};

/// Returns the index of `lane` in the two vectors of 16-bit lanes that [`ByteLaneBackend::zip_blocks`] produces.
#[inline(always)]
const fn get_wide_index<S: ByteLaneBackend>(lane: usize) -> usize {
    lane / 8 % 2 * Vector::<S, 16>::LEN + lane / 16 * 8 + lane % 8
}

/// Loads one of the two vectors of `array`.
#[inline(always)]
fn load_half<S: ByteLaneBackend>(backend: S, array: &LaneArray<u16>, half: usize) -> Vector<S, 16> {
    Vector::load(backend, &array[half * Vector::<S, 16>::LEN..])
}

/// The state of the decoders. The arrays of wider elements are indexed by [`get_wide_index`].
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct LaneDecoders {
    contexts: [LaneBytes; CONTEXT_COUNT],
    /// The number of bits that each lane has shifted out of `next_bits` in this round.
    shifted_bit_counts: LaneBytes,
    a: LaneArray<u16>,
    c: LaneArray<u16>,
    next_bits: LaneArray<u16>,
    /// The position of the first bit after `c` at the start of the round, in the memory of all lanes.
    bit_positions: LaneArray<u32>,
    /// The position of the padding of each lane's codeword segment.
    max_bit_positions: LaneArray<u32>,
}

impl LaneDecoders {
    /// Copies the decoder of `block`, whose memory starts at `memory_offset`, to `lane`.
    #[inline(always)]
    pub fn import<S: ByteLaneBackend>(&mut self, lane: usize, block: &mut BlockDecoder, memory_offset: usize) {
        for (states, &label) in self.contexts.iter_mut().zip(get_labels(block)) {
            let state = block.contexts.get_mut(label);
            states[lane] = state.row() | (state.mps() * MPS_BIT as u8);
        }
        let index = get_wide_index::<S>(lane);
        self.a[index] = block.registers.a;
        self.c[index] = block.registers.c;
        self.max_bit_positions[index] = 8 * (memory_offset + block.segment.end - SEGMENT_PADDING) as u32;
        let bit_position = 8 * (memory_offset + block.segment.start) as u32 + block.registers.bit_position;
        self.bit_positions[index] = bit_position.min(self.max_bit_positions[index]);
    }

    /// The inverse of [`Self::import`].
    #[inline(always)]
    pub fn export<S: ByteLaneBackend>(&self, lane: usize, block: &mut BlockDecoder, memory_offset: usize) {
        for (states, &label) in self.contexts.iter().zip(get_labels(block)) {
            let state = states[lane];
            *block.contexts.get_mut(label) = ContextState::new(state % MPS_BIT as u8, state / MPS_BIT as u8);
        }
        let index = get_wide_index::<S>(lane);
        let bit_position = self.bit_positions[index] - 8 * (memory_offset + block.segment.start) as u32;
        block.registers = Registers { a: self.a[index], c: self.c[index], bit_position };
    }

    /// Loads the next 16 bits of each lane from `memory`.
    #[inline(always)]
    pub fn start_round<S: ByteLaneBackend>(&mut self, backend: S, memory: &[u8]) {
        let lane_count = Vector::<S, 32>::LEN;
        let quarters = unrolled!(quarter in [0, 1, 2, 3] => {
            let positions = Vector::<S, 32>::load(backend, &self.bit_positions[quarter * lane_count..]);
            ((S::gather_big_endian(memory, positions >> 3) << (positions & 7)) >> 16).cast::<16>()
        });
        for half in 0..2 {
            let [bits, _] = quarters[2 * half].deinterleave(quarters[2 * half + 1]);
            bits.store(&mut self.next_bits[half * Vector::<S, 16>::LEN..]);
        }
        Vector::<S, 8>::zero(backend).store(&mut self.shifted_bit_counts);
    }

    /// Advances each lane's position by the bits that it has used.
    #[inline(always)]
    pub fn finish_round<S: ByteLaneBackend>(&mut self, backend: S) {
        let counts = S::zip_blocks(Vector::load(backend, &self.shifted_bit_counts), Vector::zero(backend));
        let lane_count = Vector::<S, 32>::LEN;
        for quarter in 0..4 {
            let counts = &counts[quarter / 2].as_slice::<i16>()[quarter % 2 * lane_count..];
            let positions = &mut self.bit_positions[quarter * lane_count..];
            let max_positions = Vector::<S, 32>::load(backend, &self.max_bit_positions[quarter * lane_count..]);
            (Vector::load_values(backend, counts) + Vector::load(backend, positions))
                .min(max_positions)
                .store(positions);
        }
    }

    /// Returns the mask of the lanes that may have too few bits left for one step.
    #[inline(always)]
    fn find_exhausted<S: ByteLaneBackend>(&self, backend: S) -> Vector<S, 8> {
        Vector::load(backend, &self.shifted_bit_counts).gt(16 - MAX_SHIFT)
    }

    /// Returns the mask of the lanes that cannot decode a decision in the next step.
    #[inline(always)]
    pub fn find_stalled<S: ByteLaneBackend>(&self, backend: S) -> Vector<S, 8> {
        let a = S::narrow_blocks(unrolled!(half in [0, 1] => load_half(backend, &self.a, half)));
        a.gt(0xFF) | self.find_exhausted(backend)
    }

    /// Decodes a decision in each lane, and returns it in the lane's top bit. A lane whose label is not that of an
    /// adaptive context uses its lane of `default_states`, which must be [`IDLE_STATE`] if the lane is stalled.
    #[inline(always)]
    pub fn decode_symbols<S: ByteLaneBackend>(
        &mut self,
        labels: Vector<S, 8>,
        default_states: Vector<S, 8>,
    ) -> Vector<S, 8> {
        let backend = labels.backend();
        let mut states = default_states;
        for (context, &label) in self.contexts.iter().zip(&LABELS) {
            states = states | (labels.eq(u32::from(label)) & Vector::load(backend, context));
        }
        let rows = states & (MPS_BIT - 1);
        let qe = S::zip_blocks(S::look_up_48(STATE_TABLES.qe_low, rows), S::look_up_48(STATE_TABLES.qe_high, rows));
        let [low, high] = unrolled!(half in [0, 1] => self.select_subinterval(qe[half].cast(), half));
        let is_lps = S::narrow_blocks([low.is_lps, high.is_lps]);
        let top_bits = S::narrow_blocks([low.a >> 12, high.a >> 12]);

        // The state changes only on a renormalisation, that is, if A is below 0x8000.
        let next_states =
            is_lps.select(S::look_up_48(STATE_TABLES.after_lps, rows), S::look_up_48(STATE_TABLES.after_mps, rows));
        let changed_bits = (next_states ^ rows) & top_bits.lt(8);
        for (context, &label) in self.contexts.iter_mut().zip(&LABELS) {
            ((labels.eq(u32::from(label)) & changed_bits) ^ Vector::load(backend, context)).store(context);
        }
        self.renormalise([low, high], top_bits);
        is_lps ^ states
    }

    #[inline(always)]
    fn select_subinterval<S: ByteLaneBackend>(&self, qe: Vector<S, 16>, half: usize) -> Subinterval<S> {
        let c = load_half(qe.backend(), &self.c, half);
        let upper_size = load_half(qe.backend(), &self.a, half) - qe;
        let is_upper = qe.saturating_sub(c).eq(0);
        // The lower subinterval, of size Qe, is the LPS unless it is the larger one (conditional exchange).
        let is_lps = is_upper ^ qe.saturating_sub(upper_size).eq(0);
        Subinterval { a: is_upper.select(upper_size, qe), c: c - (qe & is_upper), is_lps }
    }

    /// Shifts the registers by up to [`MAX_SHIFT`] bits, and stores them. `top_bits` are the top 4 bits of A.
    #[inline(always)]
    fn renormalise<S: ByteLaneBackend>(&mut self, subintervals: [Subinterval<S>; 2], top_bits: Vector<S, 8>) {
        let backend = top_bits.backend();
        let top_bits = top_bits | (self.find_exhausted(backend) & 8);
        let shifts = top_bits.look_up([4, 3, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
        (shifts + Vector::load(backend, &self.shifted_bit_counts)).store(&mut self.shifted_bit_counts);
        // AVX2 has no variable 16-bit shift.
        let factors =
            S::zip_blocks(top_bits.look_up([16, 8, 4, 4, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1]), Vector::zero(backend));
        for (half, Subinterval { a, c, .. }) in subintervals.into_iter().enumerate() {
            let factor = factors[half].cast::<16>();
            let next_bits = load_half(backend, &self.next_bits, half);
            let offset = half * Vector::<S, 16>::LEN;
            (a * factor).store(&mut self.a[offset..]);
            ((c * factor) | S::multiply_high(next_bits, factor)).store(&mut self.c[offset..]);
            (next_bits * factor).store(&mut self.next_bits[offset..]);
        }
    }
}

/// The registers of half of the lanes after a decision, before renormalisation.
#[derive(Clone, Copy)]
struct Subinterval<S: ByteLaneBackend> {
    a: Vector<S, 16>,
    c: Vector<S, 16>,
    is_lps: Vector<S, 16>,
}
