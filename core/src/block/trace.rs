//! A record of every decision of the cleanup pass, for comparing another implementation with this one quad by quad.

use super::mel::{MelCodeword, RunState};
use super::quad::{BitString, Quad, QuadNeighbours, drop_bit_planes, encode_u_pair, magnitude_exponent};
use super::{Block, Coefficient};
use core::ops::Range;

/// Consecutive bits of one of the [`CleanupBits`](super::CleanupBits).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamField {
    /// The index of the first bit in the stream. For an empty field, it is the index of the stream's next bit.
    pub position: usize,
    /// The number of bits, 0 to 32.
    pub len: u32,
    /// The bits, with the first at bit 0. That also holds for MEL, so its run lengths appear bit-reversed.
    pub bits: u32,
}

impl StreamField {
    /// Returns the indices of the bits in the stream.
    pub const fn range(self) -> Range<usize> {
        self.position..self.position + self.len as usize
    }
}

/// One step of the MEL coder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MelStep {
    /// The symbol.
    pub symbol: bool,
    /// The coder's state before the symbol, 0 to 12.
    pub state: u32,
    /// The number of zero symbols between the last codeword and this symbol.
    pub run_len: u32,
    /// The codeword, which is empty unless the symbol ends a run.
    pub codeword: StreamField,
}

/// The decisions and the output for one quad. Sample `n` is at index `n` of an array and at bit `n` of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuadTrace {
    /// The quad's column: its left samples are in column `2 * column`.
    pub column: usize,
    /// The quad's row: its top samples are in row `2 * row`.
    pub row: usize,
    /// The significance pattern.
    pub rho: u8,
    /// c_q.
    pub context: u8,
    /// The exponent E of each sample.
    pub exponents: [u8; 4],
    /// The exponent predictor.
    pub kappa: u8,
    /// U_q, the maximum of `kappa` and `exponents`.
    pub exponent_bound: u8,
    /// u_q, which is `exponent_bound - kappa`.
    pub u: u8,
    /// The samples whose exponent is `exponent_bound`, or 0 if `u` is 0.
    pub eps: u8,
    /// The samples whose top MagSgn bit the codeword gives.
    pub e_k: u8,
    /// The samples of `e_k` for which that bit is 1.
    pub e_1: u8,
    /// The MagSgn bits of each sample.
    pub magsgn: [StreamField; 4],
    /// The MEL symbol of a quad in context 0.
    pub mel: Option<MelStep>,
    /// The CxtVLC codeword, which is empty if `mel` has a symbol of 0.
    pub codeword: StreamField,
    /// For the last quad of a pair in the first row, if both have a `u` above 0: whether both are above 2.
    pub pair_mel: Option<MelStep>,
    /// For the last quad of a pair: the U-VLC prefixes of both quads, and then their suffixes. Otherwise it is empty.
    pub pair_u_code: StreamField,
}

/// The length of a stream so far, in bits.
#[derive(Clone, Copy, Default)]
struct StreamPosition(usize);

impl StreamPosition {
    fn append(&mut self, BitString { bits, len }: BitString) -> StreamField {
        let field = StreamField { position: self.0, len, bits };
        self.0 = field.range().end;
        field
    }
}

/// The samples of a block without the bit-planes below the cleanup pass, and with zeros around it.
pub(super) struct CleanupSamples<'a, T> {
    pub block: &'a Block<&'a [T]>,
    pub plane: u8,
}

impl<T: Coefficient> CleanupSamples<'_, T> {
    /// Returns the quad at `column` and `row`. An index of -1 has wrapped to `usize::MAX`.
    fn get_quad(&self, column: usize, row: usize) -> Quad {
        Quad::new([0, 1, 2, 3].map(|n| {
            let samples = self.block.row(row.wrapping_mul(2) + n % 2);
            let sample = samples.get(column.wrapping_mul(2) + n / 2).copied().unwrap_or_default();
            drop_bit_planes(sample.into(), self.plane.into())
        }))
    }

    /// Returns what the coder keeps in its line buffer and from the previous quad.
    fn get_neighbours(&self, column: usize, row: usize) -> QuadNeighbours {
        let left_column = column.wrapping_sub(1);
        let above = [left_column, column, column + 1].map(|i| self.get_quad(i, row.wrapping_sub(1)).bottom_row());
        QuadNeighbours {
            is_first_row: row == 0,
            left_context: self.get_quad(left_column, row).context_for_next(row == 0),
            exponents_above: [0, 1].map(|i| magnitude_exponent(above[i][1] | above[i + 1][0])),
        }
    }
}

/// Applies the encoder's rules to the quads of a block, in raster order.
#[derive(Clone, Copy, Default)]
pub(super) struct Tracer {
    magsgn: StreamPosition,
    mel: StreamPosition,
    vlc: StreamPosition,
    mel_run: RunState,
    /// u_q of the previous quad.
    previous_u: u32,
}

impl Tracer {
    /// Returns the trace of the next quad, which has `index` in raster order.
    pub fn trace_quad<T: Coefficient>(&mut self, samples: &CleanupSamples<T>, index: usize) -> QuadTrace {
        let column_count = samples.block.shape.quad_column_count();
        let column = index % column_count;
        let row = index / column_count;
        let quad = samples.get_quad(column, row);
        self.record(quad, samples.get_neighbours(column, row), [column, row], column + 1 == column_count)
    }

    /// Returns the lengths of MagSgn, MEL and VLC in bits. MEL ends with a 1 if its last run is incomplete.
    pub fn stream_lens(&self) -> [usize; 3] {
        [self.magsgn.0, self.mel.0 + usize::from(self.mel_run.zero_run_len > 0), self.vlc.0]
    }

    fn record(
        &mut self,
        quad: Quad,
        neighbours: QuadNeighbours,
        [column, row]: [usize; 2],
        ends_row: bool,
    ) -> QuadTrace {
        let code = quad.encode(neighbours);
        let entry = code.entry;
        let exponents = [0, 1, 2, 3].map(|n| magnitude_exponent(quad.values[n] | quad.rho >> n & 1));
        let kappa = neighbours.kappa(quad.rho);
        let bound = kappa + entry.u();
        let eps = to_pattern(|n| entry.u() > 0 && exponents[n] == bound);
        let e_k = to_pattern(|n| entry.e_k_bytes() >> (8 * n) & 1 == 1);
        let [pair_symbol, u_code] = match column % 2 {
            1 => encode_u_pair(row == 0, [self.previous_u, entry.u()]),
            _ if ends_row => encode_u_pair(row == 0, [entry.u(), 0]),
            _ => [BitString::EMPTY; 2],
        };
        self.previous_u = entry.u();
        QuadTrace {
            column,
            row,
            rho: quad.rho as u8,
            context: neighbours.context() as u8,
            exponents: exponents.map(|exponent| exponent as u8),
            kappa: kappa as u8,
            exponent_bound: bound as u8,
            u: entry.u() as u8,
            eps,
            e_k,
            e_1: eps & e_k,
            magsgn: [0, 1, 2, 3].map(|n| self.magsgn.append(quad.sample_magsgn(&code, n))),
            mel: self.record_mel(entry.mel_symbol()),
            codeword: self.vlc.append(entry.vlc_codeword()),
            pair_mel: self.record_mel(pair_symbol),
            pair_u_code: self.vlc.append(u_code),
        }
    }

    fn record_mel(&mut self, symbol: BitString) -> Option<MelStep> {
        let symbol = (symbol.len == 1).then_some(symbol.bits == 1)?;
        let RunState { state, zero_run_len } = self.mel_run;
        let MelCodeword { bits, len } = self.mel_run.encode_symbol(symbol);
        let codeword = self.mel.append(BitString { bits: bits.reverse_bits().unbounded_shr(32 - len), len });
        Some(MelStep { symbol, state, run_len: zero_run_len, codeword })
    }
}

/// Returns the pattern of the samples for which `predicate` is true.
fn to_pattern(predicate: impl Fn(usize) -> bool) -> u8 {
    (0..4).map(|n| u8::from(predicate(n)) << n).sum()
}
