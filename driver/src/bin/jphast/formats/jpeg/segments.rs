//! Splitting a JPEG file into marker segments (T.81 B.1.1).

use anyhow::{Context, Result, ensure};

pub const SOI: &[u8] = b"\xFF\xD8";
/// The second bytes of markers.
pub const APP0: u8 = 0xE0;
pub const APP1: u8 = 0xE1;
pub const APP2: u8 = 0xE2;
pub const APP14: u8 = 0xEE;
pub const APP15: u8 = 0xEF;
pub const COM: u8 = 0xFE;
pub const SOS: u8 = 0xDA;
pub const PROGRESSIVE_SOF: u8 = 0xC2;
pub const RST0: u8 = 0xD0;
pub const EOI: u8 = 0xD9;

/// The length field counts itself.
const LENGTH_FIELD_LEN: usize = 2;
pub const MAX_DATA_LEN: usize = u16::MAX as usize - LENGTH_FIELD_LEN;

#[derive(Clone, Copy)]
pub struct Segment<'a> {
    /// The position of the marker in the file.
    pub offset: usize,
    pub marker: u8,
    pub data: &'a [u8],
}

/// Returns the marker segments of `file`, without the entropy-coded data, and the bytes that follow EOI.
pub fn split_segments(file: &[u8]) -> Result<(Vec<Segment<'_>>, &[u8])> {
    let describe_truncation = || format!("it is truncated: its {} bytes have no EOI marker", file.len());
    let mut remainder = file.strip_prefix(SOI).context("it does not start with SOI")?;
    let mut segments = Vec::new();
    loop {
        // `skip_until` has a vectorised search.
        std::io::BufRead::skip_until(&mut remainder, 0xFF)?;
        match *remainder.first().with_context(describe_truncation)? {
            EOI => return Ok((segments, &remainder[1..])),
            // A stuffed zero, a fill byte, or a marker without a segment.
            0x00 | 0x01 | 0xD0..=0xD8 | 0xFF => {}
            marker => {
                let offset = file.len() - remainder.len() - 1;
                let (len, after_len) = remainder[1..].split_first_chunk().with_context(describe_truncation)?;
                let len = usize::from(u16::from_be_bytes(*len));
                ensure!(
                    len >= LENGTH_FIELD_LEN,
                    "the segment at offset {offset} has length {len}, expected at least 2"
                );
                remainder = after_len;
                let data = remainder.split_off(..len - LENGTH_FIELD_LEN).with_context(describe_truncation)?;
                segments.push(Segment { offset, marker, data });
            }
        }
    }
}

/// Appends a segment to `file`, unless the concatenated `parts` of its data exceed [`MAX_DATA_LEN`].
pub fn push_segment(file: &mut Vec<u8>, marker: u8, parts: &[&[u8]]) {
    let data = parts.concat();
    if let Ok(len) = u16::try_from(data.len() + LENGTH_FIELD_LEN) {
        file.extend([0xFF, marker]);
        file.extend(len.to_be_bytes());
        file.extend(data);
    }
}
