//! A quad of `i16` samples, with two samples in each 32-bit word, so that one instruction processes both.

use crate::block::quad::{Quad, QuadCode, QuadEntry, QuadNeighbours, select_kappa};
use crate::block::tables::compute_left_context;

/// Bit 0 of both 16-bit lanes.
const LANE_LSB_MASK: u32 = 0x0001_0001;

/// The largest exponent of an `i16` sample.
const MAX_EXPONENT: u32 = 16;

/// Returns a distinct index for each two exponents, from one 16-bit load in two instructions.
#[inline(always)]
const fn hash_exponents([left, right]: [u32; 2]) -> usize {
    let bytes = left | right << 8;
    (bytes + (bytes >> 3)) as usize % ABOVE_TABLE_LEN
}

const ABOVE_TABLE_LEN: usize = 1024;

/// `context << 5 | kappa` of a quad with several significant samples and a left context of 0, indexed by the hash of
/// its `exponents_above`.
const ABOVE_TABLE: &[u8; ABOVE_TABLE_LEN] = &{
    let mut table = [0; ABOVE_TABLE_LEN];
    let mut i = 0;
    while i < (MAX_EXPONENT + 1).pow(2) {
        let exponents_above = [i % (MAX_EXPONENT + 1), i / (MAX_EXPONENT + 1)];
        let neighbours = QuadNeighbours { is_first_row: false, left_context: 0, exponents_above };
        let entry = &mut table[hash_exponents(exponents_above)];
        assert!(*entry == 0, "the hash has a collision");
        *entry = (neighbours.context() << 5 | neighbours.kappa(15)) as u8;
        i += 1;
    }
    table
};

/// Returns the context and kappa of a quad. A lookup needs fewer instructions than the comparisons.
#[inline(always)]
pub(super) fn look_up_neighbours(neighbours: QuadNeighbours, rho_bytes: u32) -> (u32, u32) {
    if neighbours.is_first_row {
        return (neighbours.left_context, 1);
    }
    let fields = u32::from(ABOVE_TABLE[hash_exponents(neighbours.exponents_above)]);
    (fields >> 5 | neighbours.left_context, select_kappa(rho_bytes, fields % 32))
}

/// A [`Quad`] whose MagSgn values have at most 16 bits.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackedQuad {
    /// The MagSgn values of the top and the bottom row, with the left sample in the low lane.
    pub values: [u32; 2],
    /// The significance of sample `n` at bit 0 of byte `n`.
    pub rho_bytes: u32,
}

/// Returns the MagSgn values of two samples, and their significance at bit 0 of each lane.
#[inline(always)]
fn convert_pair(word: u32) -> (u32, u32) {
    let signs = word >> 15 & LANE_LSB_MASK;
    let magnitudes = (word ^ (signs * 0xFFFF)) + signs;
    let sigma = (magnitudes + 0x7FFF * LANE_LSB_MASK) >> 15 & LANE_LSB_MASK;
    (2 * (magnitudes - sigma) + signs, sigma)
}

/// As [`convert_pair`], with the DSP instructions of a Cortex-M.
#[cfg(arm_dsp)]
#[inline(always)]
fn convert_pair_scalar(word: u32) -> (u32, u32) {
    let values: u32;
    let sigma: u32;
    // SAFETY: `arm_dsp` guarantees the instructions. They access only these registers and the flags.
    unsafe {
        core::arch::asm!(
            "uqsub16 {values}, {word}, {ones}",
            "sub {sigma}, {word}, {values}",
            // `2 * (sample - 1)` is the value of a positive sample, and `!(2 * sample)` that of a negative one.
            "uadd16 {values}, {values}, {values}",
            "sadd16 {word}, {word}, {word}",
            "mvn {word}, {word}",
            "sel {values}, {values}, {word}",
            word = inout(reg) word => _,
            ones = in(reg) LANE_LSB_MASK,
            values = out(reg) values,
            sigma = out(reg) sigma,
            options(pure, nomem, nostack),
        );
        // Each lane of `sigma` is `min(sample, 1)` as unsigned values. This removes masks from the callers.
        core::hint::assert_unchecked(sigma & !LANE_LSB_MASK == 0);
    }
    (values, sigma)
}
#[cfg(not(arm_dsp))]
use convert_pair as convert_pair_scalar;

impl PackedQuad {
    /// Creates a quad from the samples of its top and bottom row.
    #[inline(always)]
    pub fn new(rows: [[i16; 2]; 2]) -> Self {
        Self::from_rows(rows, convert_pair_scalar)
    }

    /// As [`Self::new`], without inline assembly, which would prevent vectorisation.
    #[inline(always)]
    pub fn new_vectorisable(rows: [[i16; 2]; 2]) -> Self {
        Self::from_rows(rows, convert_pair)
    }

    #[inline(always)]
    fn from_rows([top, bottom]: [[i16; 2]; 2], convert: impl Fn(u32) -> (u32, u32)) -> Self {
        let lane_rotation = if cfg!(target_endian = "big") { 16 } else { 0 };
        let (top_values, top_sigma) = convert(bytemuck::cast::<_, u32>(top).rotate_left(lane_rotation));
        let (bottom_values, bottom_sigma) = convert(bytemuck::cast::<_, u32>(bottom).rotate_left(lane_rotation));
        Self { values: [top_values, bottom_values], rho_bytes: top_sigma | bottom_sigma << 8 }
    }

    /// Returns the quad with one sample in each word.
    #[inline(always)]
    pub const fn unpack(self) -> Quad {
        let [top, bottom] = self.values;
        // The product has bit 0 of byte `n` at bit `24 + n`.
        let rho = self.rho_bytes.wrapping_mul(0x0102_0408) >> 24;
        Quad { values: [top & 0xFFFF, bottom & 0xFFFF, top >> 16, bottom >> 16], rho }
    }

    /// Returns the two bottom samples as arguments for `magnitude_exponent`.
    #[inline(always)]
    pub const fn bottom_row(self) -> [u32; 2] {
        let odd_values = self.values[1] | self.rho_bytes >> 8 & LANE_LSB_MASK;
        [odd_values & 0xFFFF, odd_values >> 16]
    }

    /// Returns the quad's contribution to the context of the quad to its right.
    #[inline(always)]
    pub const fn context_for_next(self, is_first_row: bool) -> u32 {
        // Below the first row it matters only whether `rho` exceeds 3.
        let rho = if is_first_row { self.unpack().rho } else { self.rho_bytes >> 14 };
        compute_left_context(is_first_row, rho as usize) as u32
    }

    /// As [`Quad::encode`].
    #[inline(always)]
    pub fn encode(self, neighbours: QuadNeighbours) -> QuadCode {
        let Self { values: [top, bottom], rho_bytes } = self;
        let (context, kappa) = look_up_neighbours(neighbours, rho_bytes);
        let column_bits = top | bottom;
        // The bit-plane of the largest value's top bit, which is its exponent minus 1.
        let top_bit = 15 - (column_bits | column_bits << 16).leading_zeros() as i32;
        let (eps_bytes, bound) = if top_bit >= kappa as i32 {
            (top >> top_bit & LANE_LSB_MASK | (bottom >> top_bit & LANE_LSB_MASK) << 8, top_bit as u32 + 1)
        } else {
            (0, kappa)
        };
        let entry = QuadEntry::look_up(neighbours.is_first_row, context, [rho_bytes, eps_bytes]);
        QuadCode { entry: entry.with_u(bound - kappa), magsgn_lens: bound * rho_bytes - entry.e_k_bytes() }
    }
}
