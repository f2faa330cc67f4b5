//! Finds the end of a codestream when no valid length field gives it.

use super::{EOC, EOC_BYTES, MARKER_LEN, MIN_MARKER, MIN_SEGMENT_MARKER, SOC, SOT, SOT_LEN};
use crate::DecodeError;
use crate::io::fields::parse_big_endian;
use crate::io::range::{InputRange, SEARCH_CHUNK_LEN};

/// The number of bytes that may follow the EOC marker of an open-ended tile-part.
const MAX_PADDING_LEN: u64 = 1 << 20;

/// Returns the offset of the last EOC marker in `data`, if it is within [`MAX_PADDING_LEN`] of the end.
pub(crate) fn find_last_eoc(data: InputRange) -> Result<Option<u64>, DecodeError> {
    let buffer = &mut [0; SEARCH_CHUNK_LEN];
    let mut chunk_end = data.end_offset();
    while chunk_end > data.offset + 1 && data.end_offset() - chunk_end <= MAX_PADDING_LEN {
        let chunk_start = chunk_end.saturating_sub(SEARCH_CHUNK_LEN as u64);
        let chunk = data.ending_at(chunk_end).starting_at(chunk_start).peek(buffer)?;
        if let Some(index) = chunk.remaining.windows(EOC_BYTES.len()).rposition(|pair| pair == EOC_BYTES) {
            return Ok(Some(chunk.offset + index as u64));
        }
        // Chunks overlap by one byte, so that the marker may span two of them.
        chunk_end = chunk.offset + 1;
    }
    Ok(None)
}

/// Returns the end offset of the codestream at the start of `remaining`.
///
/// Follows the lengths of the marker segments and tile-parts up to EOC, or up to the first unexpected bytes.
pub(crate) fn find_codestream_end(mut remaining: InputRange) -> Result<u64, DecodeError> {
    let marker_len = u64::from(MARKER_LEN);
    if remaining.starting_at(remaining.end_offset().saturating_sub(marker_len)).starts_with(&EOC_BYTES)? {
        return Ok(remaining.end_offset());
    }
    let mut is_in_main_header = true;
    loop {
        let mut bytes = [0; SOT_LEN as usize];
        remaining.copy_to(&mut bytes)?;
        let marker = u16::from_be_bytes([bytes[0], bytes[1]]);
        let segment_len = u64::from(parse_big_endian(&bytes[2..4]));
        let psot = u64::from(parse_big_endian(&bytes[6..10]));
        let skip_len = match marker {
            EOC => return Ok(remaining.offset + marker_len),
            SOT if psot == 0 || psot > remaining.len => {
                let eoc_offset = find_last_eoc(remaining)?;
                return Ok(eoc_offset.map_or(remaining.end_offset(), |offset| offset + marker_len));
            }
            SOT => psot,
            SOC | MIN_MARKER..MIN_SEGMENT_MARKER if is_in_main_header => marker_len,
            MIN_SEGMENT_MARKER.. if is_in_main_header => marker_len + segment_len,
            _ => return Ok(remaining.offset),
        };
        is_in_main_header &= marker != SOT;
        remaining = remaining.skipping(skip_len);
    }
}

/// Returns whether the bytes on both sides of `offset` are all 0x00 or all 0xFF, as in a preallocated file whose
/// writer stopped before `offset`.
pub(crate) fn is_within_fill(data: InputRange, offset: u64) -> Result<bool, DecodeError> {
    /// These bytes reach into TBox, so no box header at `offset` counts as fill.
    const MAX_COMPARED_LEN: usize = 6;
    /// A single byte after `offset` may be padding to an even length.
    const MIN_COMPARED_LEN: usize = 3;
    let buffer = &mut [0; MAX_COMPARED_LEN];
    let bytes = data.starting_at(offset.saturating_sub(1)).peek(buffer)?.remaining;
    let is_filled_with = |fill: u8| bytes.iter().all(|&byte| byte == fill);
    Ok(bytes.len() >= MIN_COMPARED_LEN && (is_filled_with(0) || is_filled_with(0xFF)))
}
