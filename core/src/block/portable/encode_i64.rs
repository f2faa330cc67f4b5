//! The cleanup pass encoder for magnitudes of more than 31 bit-planes, which 32-bit samples can produce.

use super::{Portable, QuadRowScan, scan_quad_rows};
use crate::block::Block;
use crate::block::quad::{BitString, Quad, QuadEntry, encode_u_pair};
use crate::block::segment::{CleanupStreams, SCUP_NIBBLE};
use core::convert::Infallible;

impl Portable {
    /// Encodes all bit-planes of `block`, which must have a significant sample, into `slot`. Returns Lcup.
    pub(in crate::block) fn write_cleanup_i64(&mut self, block: &Block<&[i64]>, slot: &mut [u8]) -> usize {
        let mut streams = CleanupStreams::new(slot);
        streams.vlc.write_bits(SCUP_NIBBLE.bits, SCUP_NIBBLE.len);
        let Ok(()) = scan_quad_rows::<u64, Infallible>(&mut self.e, &mut self.cx, block.shape, |scan, row| {
            let sample_rows = [block.row(2 * row), block.row(2 * row + 1)];
            let mut left_context = 0;
            for pair in block.shape.quad_pairs() {
                let mut entries = [QuadEntry::default(); 2];
                for q in pair {
                    let samples = [0, 1, 2, 3].map(|n| sample_rows[n % 2].get(2 * q + n / 2).copied().unwrap_or(0));
                    entries[q % 2] = encode_quad_i64(scan, q, &mut left_context, samples, &mut streams);
                }
                let [mel, vlc] = encode_u_pair(scan.is_first_row, entries.map(QuadEntry::u));
                for BitString { bits, len } in [entries[0].mel_symbol(), entries[1].mel_symbol(), mel] {
                    streams.mel.write_symbols(bits.into(), len);
                }
                for BitString { bits, len } in [entries[0].vlc_codeword().concat(entries[1].vlc_codeword()), vlc] {
                    streams.vlc.write_bits(bits, len);
                }
            }
            Ok(())
        });
        streams.terminate().concatenate_streams(slot)
    }
}

/// Writes the MagSgn bits of the quad in column `q`, and returns its VLC and MEL fields. The choice of codeword depends
/// only on the most significant bits, so [`Quad`] receives the values shifted right to fit in 32 bits.
fn encode_quad_i64(
    scan: &mut QuadRowScan<u64>,
    q: usize,
    left_context: &mut u32,
    samples: [i64; 4],
    streams: &mut CleanupStreams,
) -> QuadEntry {
    let odd_values = samples.map(|sample| (2 * sample.unsigned_abs()).saturating_sub(1));
    let values = [0, 1, 2, 3].map(|n| odd_values[n] & !1 | u64::from(samples[n] < 0));
    let shift =
        u32::BITS.saturating_sub((odd_values[0] | odd_values[1] | odd_values[2] | odd_values[3]).leading_zeros());
    let rho = (0..4).map(|n| u32::from(samples[n] != 0) << n).sum();
    let shifted_quad = Quad { values: values.map(|value| (value >> shift) as u32), rho };
    let code = shifted_quad.encode_shifted(scan.neighbours(q, *left_context), shift);
    for (value, len) in values.into_iter().zip(code.magsgn_lens.to_le_bytes().map(u32::from)) {
        streams.magsgn.write_bits(value as u32, len.min(32));
        if len > 32 {
            streams.magsgn.write_bits((value >> 32) as u32, len - 32);
        }
    }
    *left_context = shifted_quad.context_for_next(scan.is_first_row);
    scan.store_exponent(q, [odd_values[1], odd_values[3]]);
    code.entry
}
