//! Writes the marker segments that both the encoder and the transcoder need.

use super::{CAP, LENGTH_FIELD_LEN, TLM};
use crate::Output;
use crate::io::output::{WriteResult, count_bytes, write_fields};

/// Writes `marker`, the length field and the body. Calls `write_body` twice: first to measure it.
pub fn write_segment(
    out: &mut dyn Output,
    marker: u16,
    write_body: impl Fn(&mut dyn Output) -> WriteResult,
) -> WriteResult {
    write_fields!(out, marker, count_bytes(&write_body) as u16 + LENGTH_FIELD_LEN)?;
    write_body(out)
}

/// Writes the TLM marker segments (T.800 A.7.1) for `tile_count` tiles of `parts_per_tile` tile-parts each.
///
/// `part_lens` has the Psot of each tile-part. Missing entries are written as 0, so the length of the output does not
/// depend on `part_lens`.
pub fn write_tlm([tile_count, parts_per_tile]: [usize; 2], part_lens: &[u32], out: &mut dyn Output) -> WriteResult {
    /// ST = 2 and SP = 1: each entry has a 16-bit Ttlm and a 32-bit Ptlm.
    const STLM: u8 = 0x60;
    const ENTRY_LEN: usize = 6;
    /// Ltlm, Ztlm and Stlm.
    const FIXED_FIELDS_LEN: usize = 4;
    const ENTRIES_PER_SEGMENT: usize = (u16::MAX as usize - FIXED_FIELDS_LEN) / ENTRY_LEN;

    let part_count = tile_count * parts_per_tile;
    (0..part_count).step_by(ENTRIES_PER_SEGMENT).try_for_each(|first_part| {
        write_segment(out, TLM, |out| {
            let ztlm = (first_part / ENTRIES_PER_SEGMENT) as u8;
            out.write(&[ztlm, STLM])?;
            for part in first_part..part_count.min(first_part + ENTRIES_PER_SEGMENT) {
                let ttlm = (part / parts_per_tile) as u16;
                let ptlm = part_lens.get(part).unwrap_or(&0);
                write_fields!(out, ttlm, ptlm)?;
            }
            Ok(())
        })
    })
}

/// Writes the CAP marker segment of HTJ2K (T.814 A.3) for code-blocks of up to `magnitude_bit_planes`. `flags` has the
/// other bits of Ccap15.
pub fn write_cap(magnitude_bit_planes: u8, flags: u16, out: &mut dyn Output) -> WriteResult {
    /// Pcap has one bit for each part of the standard, with Part 1 in the most significant bit.
    const PCAP: u32 = 1 << (32 - 15);
    // Bits 0 to 4 code the magnitude bound B in steps of 1 from 8 to 27, and in steps of 4 above that.
    let magnitude_bound = match magnitude_bit_planes {
        ..=27 => magnitude_bit_planes.saturating_sub(8),
        _ => 19 + (magnitude_bit_planes - 27).div_ceil(4),
    };
    write_segment(out, CAP, |out| write_fields!(out, PCAP, flags | u16::from(magnitude_bound)))
}
