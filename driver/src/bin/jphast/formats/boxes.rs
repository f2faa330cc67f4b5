//! The box structure of JP2 and JPH files (T.800 I.4). The library reports neither nested boxes nor truncated ones.

use jphast::Source;
use std::io::{self, ErrorKind};
use std::ops::Range;

/// The JPEG 2000 Signature box (T.800 I.5.1).
pub const BOX_SIGNATURE: &[u8] = b"\0\0\0\x0CjP  \r\n\x87\n";
/// The markers SOC and SIZ.
pub const CODESTREAM_SIGNATURE: &[u8] = b"\xFF\x4F\xFF\x51";

pub struct BoxHeader {
    pub box_type: [u8; 4],
    /// The byte range of the contents as the header declares it. It may extend past the end of the file.
    pub contents: Range<u64>,
}

/// Reads the header of the first box in `range`, which extends to the end of the file or of the enclosing box.
///
/// Fails with `UnexpectedEof` if the file ends within the header, and with `InvalidData` for an impossible length.
pub fn read_box_header(source: &dyn Source, range: &Range<u64>) -> io::Result<BoxHeader> {
    let offset = range.start;
    let (header_len, box_len) = match u32::from_be_bytes(read_array(source, offset)?) {
        0 => (8, range.end - offset),
        1 => (16, u64::from_be_bytes(read_array(source, offset + 8)?)),
        box_len => (8, box_len.into()),
    };
    let box_type = read_array(source, offset + 4)?;
    if box_len < header_len {
        let message = format!("the box at offset {offset} has length {box_len}, expected at least {header_len}");
        return Err(io::Error::new(ErrorKind::InvalidData, message));
    }
    Ok(BoxHeader { box_type, contents: offset + header_len..offset.saturating_add(box_len) })
}

/// Fails with `UnexpectedEof`, and a message that has both lengths, if `file_len` is below `required_len`.
pub fn check_min_len(file_len: u64, required_len: u64) -> io::Result<()> {
    if file_len < required_len {
        let message = format!("it has {file_len} bytes, expected at least {required_len}");
        return Err(io::Error::new(ErrorKind::UnexpectedEof, message));
    }
    Ok(())
}

/// Reads `LEN` bytes at `offset`. Fails with `UnexpectedEof` if they extend past the end of `source`.
pub fn read_array<const LEN: usize>(source: &dyn Source, offset: u64) -> io::Result<[u8; LEN]> {
    check_min_len(source.size(), offset.saturating_add(LEN as u64))?;
    let mut bytes = [0; LEN];
    source.read_at(offset, &mut bytes)?;
    Ok(bytes)
}
