//! The portable cleanup pass decoder (T.814 7.3), which processes one quad pair at a time.

use super::cleanup_reader::{CleanupCursor, CleanupReader, ReadSegmentFn};
use super::{Portable, QuadRowScan, scan_quad_rows};
use crate::block::decode_rules::{Codeword, UVlcMode, reconstruct_cleanup};
use crate::block::quad::QuadNeighbours;
use crate::block::tables::UVlcPrefix;
use crate::block::{Block, Coding, Error, Segments, Shape, SignMagnitude};
use crate::simd::unrolled;
use num_traits::{One, Zero};

/// Identifies a row of quads, and gives the parameters of its block.
#[derive(Clone, Copy)]
pub(crate) struct QuadRow {
    pub shape: Shape,
    pub coding: Coding,
    pub index: usize,
}

impl Portable {
    pub(in crate::block) fn decode_cleanup<T: SignMagnitude>(
        &mut self,
        segments: Segments,
        coding: Coding,
        block: &mut Block<&mut [T]>,
    ) -> Result<(), Error> {
        let read = &|offset: usize, bytes: &mut [u8]| bytes.copy_from_slice(&segments.cleanup[offset..][..bytes.len()]);
        let mut cursor = CleanupCursor::new([segments.cleanup.len(), segments.refinement_len()], read)?;
        let shape = block.shape;
        block.clear();
        cursor.read_with(read, |reader| {
            scan_quad_rows(&mut self.e, &mut self.cx, shape, |scan, index| {
                decode_quads(reader, scan, QuadRow { shape, coding, index }, |x, y, sample| {
                    block.samples[(2 * index + y) * block.stride + x] = sample;
                })
            })
        })
    }
}

impl CleanupCursor {
    /// Decodes `row`, which must be the next one. Calls `store` with the column, the row (0 or 1) and the value of each
    /// significant sample.
    ///
    /// `exponents` has one entry more than the row has quads. The call for the previous row must have left it as it is.
    #[inline(always)]
    pub fn decode_quad_row(
        &mut self,
        read: &ReadSegmentFn,
        row: QuadRow,
        exponents: &mut [u8; 513],
        store: impl FnMut(usize, usize, i32),
    ) -> Result<(), Error> {
        let quad_count = row.shape.quad_column_count();
        if row.index == 0 {
            exponents[..=quad_count].fill(0);
        }
        let scan = &mut QuadRowScan { e: exponents, is_first_row: row.index == 0, previous_bottom_right: 0 };
        self.read_with(read, |reader| decode_quads(reader, scan, row, store))?;
        scan.store_exponent(quad_count, [0; 2]);
        Ok(())
    }
}

/// Decodes the quads of `row`, and passes their significant samples to `store`.
#[inline(always)]
fn decode_quads<T: SignMagnitude>(
    reader: &mut CleanupReader,
    scan: &mut QuadRowScan<T::Magnitude>,
    row: QuadRow,
    mut store: impl FnMut(usize, usize, T),
) -> Result<(), Error> {
    let quad_count = row.shape.quad_column_count();
    let mut left_context = 0;
    let mut q = 0;
    loop {
        // Zero quads without significant neighbours change neither the context nor the exponents.
        while left_context == 0
            && q + 1 < quad_count
            && scan.e[q] | scan.e[q + 1] | scan.e[q + 2] == 0
            && reader.mel.skip_zero_pair()
        {
            q += 2;
        }
        if q >= quad_count {
            return Ok(());
        }
        let has_second_quad = q + 1 < quad_count;
        let first = decode_codeword(reader, scan.neighbours(q, left_context));
        let second = match has_second_quad {
            true => decode_codeword(reader, scan.neighbours(q + 1, first.context_for_next())),
            false => Codeword::default(),
        };
        left_context = second.context_for_next();
        let is_outside = |codeword: Codeword, q| codeword.rho() as u8 & row.shape.out_of_block_mask(q, row.index) != 0;
        let is_at_edge = q + 2 >= quad_count || 2 * row.index + 1 >= row.shape.height();
        if is_at_edge && (is_outside(first, q) || is_outside(second, q + 1)) {
            return Err(Error::OutsideBlock);
        }
        let u = decode_u_vlc::<T>(reader, scan.is_first_row, [first.u_off(), second.u_off()]);
        decode_quad(reader, scan, q, first, u[0], row.coding, &mut store)?;
        if has_second_quad {
            decode_quad(reader, scan, q + 1, second, u[1], row.coding, &mut store)?;
        }
        q += 2;
    }
}

/// Decodes a quad's CxtVLC codeword. In context 0, a MEL symbol of 0 signals an all-zero quad without a codeword.
#[inline(always)]
fn decode_codeword(reader: &mut CleanupReader, neighbours: QuadNeighbours) -> Codeword {
    if neighbours.context() == 0 && !reader.read_mel_symbol() {
        return Codeword::default();
    }
    let codeword = Codeword::from_bits(neighbours.is_first_row, neighbours.context(), reader.vlc.peek_bits(7));
    reader.vlc.skip_bits(codeword.bit_count());
    codeword
}

/// Decodes u_q of both quads of a pair. The stream has both prefixes, then both suffixes, then both extensions.
#[inline(always)]
fn decode_u_vlc<T: SignMagnitude>(reader: &mut CleanupReader, is_first_row: bool, u_off: [bool; 2]) -> [u32; 2] {
    if u_off == [false; 2] {
        return [0; 2];
    }
    let mode = UVlcMode::new(is_first_row, u_off, || reader.read_mel_symbol());
    let vlc = &mut reader.vlc;
    if T::MAX_BIT_PLANES <= i32::MAX_BIT_PLANES {
        let (u, bit_count) = mode.decode_u_pair(vlc.peek_bits(16));
        vlc.skip_bits(bit_count);
        return u;
    }
    let prefixes = mode.decode_prefixes(vlc.peek_bits(6));
    vlc.skip_bits((prefixes[0].len + prefixes[1].len).into());
    let values = prefixes.map(|prefix| u32::from(prefix.base) + vlc.read_bits::<u32>(prefix.suffix_len.into()));
    values.map(|value| {
        let extension_len = if value < UVlcPrefix::MIN_EXTENDED_VALUE { 0 } else { 4 };
        value + 4 * vlc.read_bits::<u32>(extension_len) + mode.u_offset()
    })
}

/// Reads the MagSgn bits of the quad in column `q`, and passes its significant samples to `store`.
#[inline(always)]
fn decode_quad<T: SignMagnitude>(
    reader: &mut CleanupReader,
    scan: &mut QuadRowScan<T::Magnitude>,
    q: usize,
    codeword: Codeword,
    u: u32,
    coding: Coding,
    store: &mut impl FnMut(usize, usize, T),
) -> Result<(), Error> {
    let exponent_bound = scan.neighbours(q, 0).kappa(codeword.rho()) + u;
    if exponent_bound > coding.max_exponent_bound() {
        return Err(Error::Magnitude { planes: coding.planes });
    }
    let one = T::Magnitude::one();
    let odd_values = unrolled!(n in [0, 1, 2, 3] => {
        let state = codeword.sample_states() >> (2 * n) & 3;
        if state == 0 {
            Zero::zero()
        } else {
            // In states 2 and 3 the codeword gives the top bit, which is 1 in state 3.
            let len = exponent_bound - state / 2;
            let bits: T::Magnitude = reader.magsgn.read_bits(len);
            let value = if state == 3 { bits | one << len as usize } else { bits };
            store(2 * q + n / 2, n % 2, reconstruct_cleanup(value, coding.cleanup_plane));
            value | one
        }
    });
    scan.store_exponent(q, [odd_values[1], odd_values[3]]);
    Ok(())
}
