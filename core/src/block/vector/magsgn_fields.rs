//! Locates and reads the MagSgn fields of one vector of quads (T.814 7.3.7 and 7.3.8).
//!
//! Lengths and masks come from byte table lookups, whatever the lane width. For that, a bit count is held as *byte
//! counts*: byte `i` of its lane has `max(count - 8 * i, 0)`.

use super::byte_fields::{read_byte_fields, sum_segments};
use super::{MAGSGN_CAPACITY, compute_kappa};
use crate::simd::{BitWindow, MAX_VECTOR_BYTES, SimdBackend, Vector, unrolled};

/// Builds the tables for the first and the second sample of a quad's column. Their index is the column's two sample
/// states (see `entry::STATES_SHIFT`), and `values` has the entry for each state.
const fn build_state_tables(values: [u8; 4]) -> [[u8; 16]; 2] {
    let mut tables = [[0; 16]; 2];
    let mut states = 0;
    while states < 16 {
        tables[0][states] = values[states & 3];
        tables[1][states] = values[states >> 2];
        states += 1;
    }
    tables
}

/// The amount by which a sample's length is less than U_q. It saturates to 0 for an insignificant sample.
const LEN_REDUCTIONS: [[u8; 16]; 2] = build_state_tables([u8::MAX, 0, 1, 1]);
/// A mask that is set if a sample's `e_1` is.
const TOP_BIT_MASKS: [[u8; 16]; 2] = build_state_tables([0, 0, 0, u8::MAX]);
/// The number of significant samples in a column.
const SIGNIFICANT_COUNTS: [u8; 16] = [0, 1, 1, 1, 1, 2, 2, 2, 1, 2, 2, 2, 1, 2, 2, 2];
/// `2^min(count, 8) - 1`.
const BYTE_MASKS: [u8; 16] = [0, 1, 3, 7, 15, 31, 63, 127, 255, 255, 255, 255, 255, 255, 255, 255];

/// A power of two above the length of any stream, so that a mask replaces the bounds check.
const MAX_WINDOW_OFFSET: usize = MAGSGN_CAPACITY.next_power_of_two();

/// An unstuffed MagSgn stream, with padding for the window of [`SimdBackend::read_fields`].
pub(super) type MagSgnStream = [u8; MAX_WINDOW_OFFSET + 5 * MAX_VECTOR_BYTES];

/// The position of a stream's first bit. Its predecessor must be addressable too.
pub(super) const FIRST_BIT_POSITION: usize = 8;

/// Returns the bytes of `stream` from the one that contains `bit_position`.
#[inline(always)]
pub(super) fn get_window(stream: &MagSgnStream, bit_position: usize) -> &BitWindow {
    stream[bit_position / 8 % MAX_WINDOW_OFFSET..].first_chunk().expect("the stream has padding for a window")
}

// The layout of a stored `MagSgnFields`, in vectors.
const LENS_INDEX: usize = 0;
const STATES_INDEX: usize = 4;
const TOP_BIT_INDEX: usize = 6;
const STARTS_INDEX: usize = 7;
const ENDS_INDEX: usize = 8;
pub(super) const FIELD_VECTOR_COUNT: usize = 9;

/// What the VLC stream gives for one vector of quads.
#[derive(Clone, Copy)]
pub(super) struct QuadVector<S: SimdBackend, const BITS: usize> {
    /// The sample states, in every byte of the lane.
    states: Vector<S, 8>,
    /// u_q.
    u: Vector<S, BITS>,
}

impl<S: SimdBackend, const BITS: usize> QuadVector<S, BITS> {
    /// Loads the lanes of `mask` from `fields`, which has the format of
    /// [`DecodedQuads::fields`](super::decode_vlc::DecodedQuads::fields). With 8-bit lanes, it loads all lanes.
    #[inline(always)]
    pub fn load(fields: &[u16], mask: Vector<S, BITS>) -> Self {
        let backend = mask.backend();
        if BITS == 8 {
            let second_half = Vector::load(backend, &fields[Vector::<S, 16>::LEN..]);
            let [states, u] = Vector::<S, 8>::load(backend, fields).deinterleave(second_half);
            return Self { states, u: u.cast() };
        }
        let fields = Vector::<S, BITS>::load_values(backend, fields) & mask;
        Self { states: fields.repeat_low_byte(), u: fields >> 8 }
    }

    /// Whether no sample is significant.
    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.states.is_zero()
    }
}

/// The positions of the MagSgn fields of one vector of quads, and the bits that the VLC stream gives.
pub(super) struct MagSgnFields<S: SimdBackend, const BITS: usize> {
    /// The number of MagSgn bits of each sample, as byte counts.
    lens: [Vector<S, 8>; 4],
    /// The sample states of the left and the right column, in every byte of the lane.
    column_states: [Vector<S, 8>; 2],
    /// `2^(U_q - 1)`.
    top_bit: Vector<S, BITS>,
    /// The bit range of each quad, relative to the start of the vector's first quad.
    starts: Vector<S, BITS>,
    ends: Vector<S, BITS>,
}

/// The four samples of one vector of quads.
pub(super) struct DecodedSamples<S: SimdBackend, const BITS: usize> {
    /// `2 * mu - 1`, or 0 for an insignificant sample.
    pub odd_values: [Vector<S, BITS>; 4],
    /// The reconstructed signed values.
    pub samples: [Vector<S, BITS>; 4],
}

impl<S: SimdBackend, const BITS: usize> MagSgnFields<S, BITS> {
    const BYTES: usize = Vector::<S, BITS>::BYTES;

    /// The bit length of `above` must be E^max. Returns `None` if an exponent bound exceeds `max_bound`, or if the
    /// fields are too long for 8-bit lanes.
    #[inline(always)]
    pub fn from_quads(quads: QuadVector<S, BITS>, above: Vector<S, BITS>, max_bound: u32) -> Option<Self> {
        let QuadVector { states, u } = quads;
        let column_states = [states & 15, states >> 4];
        let significant_count =
            column_states[0].look_up(SIGNIFICANT_COUNTS) + column_states[1].look_up(SIGNIFICANT_COUNTS);
        let exponent_bound = compute_kappa(above, significant_count.gt(1).cast()) + u;
        let byte_offsets = Vector::<S, BITS>::splat(u.backend(), 0x1810_0800).cast::<8>();
        let bound_counts = exponent_bound.repeat_low_byte().saturating_sub(byte_offsets);
        let lens = unrolled!(n in [0, 1, 2, 3] => {
            bound_counts.saturating_sub(column_states[n / 2].look_up(LEN_REDUCTIONS[n % 2]))
        });
        let quad_len = (lens[0] + lens[1] + (lens[2] + lens[3])).cast::<BITS>() & 0xFF;
        let ends = if BITS == 8 { sum_segments(quad_len.cast())?.cast() } else { S::prefix_sum(quad_len) };
        let top_bit = Self::to_mask(bound_counts.saturating_sub(1)) + 1;
        let is_valid = !exponent_bound.gt(max_bound).any();
        is_valid.then_some(Self { lens, column_states, top_bit, starts: ends - quad_len, ends })
    }

    /// Returns `2^count - 1` for the byte counts `counts`.
    #[inline(always)]
    fn to_mask(counts: Vector<S, 8>) -> Vector<S, BITS> {
        let indexes = if BITS == 32 { counts.min(8) } else { counts };
        indexes.look_up(BYTE_MASKS).cast()
    }

    #[inline(always)]
    pub fn store(self, destination: &mut [u8]) {
        let destination = &mut destination[..FIELD_VECTOR_COUNT * Self::BYTES];
        let [len_0, len_1, len_2, len_3] = self.lens;
        let [left, right] = self.column_states;
        let vectors =
            [len_0, len_1, len_2, len_3, left, right, self.top_bit.cast(), self.starts.cast(), self.ends.cast()];
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] => vectors[i].store(&mut destination[i * Self::BYTES..]));
    }

    /// Reads from `stream` the samples whose fields [`Self::store`] wrote to `stored`, and advances `bit_position`.
    /// Each field is loaded where it is needed, as there are too few registers for all of them.
    #[inline(always)]
    pub fn read_samples(
        backend: S,
        stored: &[u8],
        stream: &MagSgnStream,
        bit_position: &mut usize,
        plane: u32,
    ) -> DecodedSamples<S, BITS> {
        let stored = &stored[..FIELD_VECTOR_COUNT * Self::BYTES];
        let lens = unrolled!(n in [0, 1, 2, 3] => Self::load_field(backend, stored, LENS_INDEX + n) & 0xFF);
        let starts = Self::load_field(backend, stored, STARTS_INDEX);
        let fields = if BITS == 8 {
            let lens = unrolled!(n in [0, 1, 2, 3] => lens[n].cast());
            let ends = &stored[ENDS_INDEX * Self::BYTES..];
            let fields = read_byte_fields(stream, bit_position, starts.cast(), ends, lens);
            unrolled!(n in [0, 1, 2, 3] => fields[n].cast())
        } else {
            let origin = *bit_position;
            *bit_position += Self::load_field(backend, stored, ENDS_INDEX).last_lane() as usize;
            S::read_fields(get_window(stream, origin), starts + (origin % 8) as u32, lens)
        };
        // A significant sample has at least one bit, its sign, because `e_k` implies that U_q exceeds 1.
        let odd_values = unrolled!(n in [0, 1, 2, 3] => {
            let states = Self::load_field(backend, stored, STATES_INDEX + n / 2);
            let implicit_bit = states.look_up(TOP_BIT_MASKS[n % 2]) & Self::load_field(backend, stored, TOP_BIT_INDEX);
            let mask = Self::to_mask(Self::load_field(backend, stored, LENS_INDEX + n).cast());
            ((fields[n] | 1) & mask) | implicit_bit
        });
        // Bit 0 of a field is the sign. For an insignificant sample it is arbitrary, and has no effect.
        let signs = unrolled!(n in [0, 1, 2, 3] => fields[n].has_bit(0));
        let magnitudes = match plane {
            0 => unrolled!(n in [0, 1, 2, 3] => (odd_values[n] + 1) >> 1),
            // The midpoint of the interval is `(2 * mu + 1) << (plane - 1)`.
            _ => unrolled!(n in [0, 1, 2, 3] => (odd_values[n] + (odd_values[n].gt(0) & 2)) << (plane - 1)),
        };
        let samples = unrolled!(n in [0, 1, 2, 3] => (magnitudes[n] ^ signs[n]) - signs[n]);
        DecodedSamples { odd_values, samples }
    }

    #[inline(always)]
    fn load_field(backend: S, stored: &[u8], index: usize) -> Vector<S, BITS> {
        Vector::load(backend, &stored[index * Self::BYTES..])
    }
}
