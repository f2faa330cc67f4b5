//! The Netpbm formats PBM, PGM, PPM and PAM. Samples are read as they are stored, without scaling.

mod header;
mod read;
mod write;

pub use header::{PnmEncoding, PnmHeader};
pub use read::PnmReader;
pub use write::PnmWriter;

use super::source_record::{PNM_MAX_VALUE, SourceRecord};
use jphast::Metadata;

/// PAM's TUPLTYPE for 1 to 4 channels.
const TUPLE_TYPES: [&str; 4] = ["GRAYSCALE", "GRAYSCALE_ALPHA", "RGB", "RGB_ALPHA"];

/// Returns the bit depth of samples from 0 to `max_value`.
fn count_bits(max_value: u16) -> u8 {
    (u16::BITS - max_value.leading_zeros()) as u8
}

/// Returns the maximum value of the PNM file that the image came from, if it is irregular and has `depth` bits.
pub fn find_max_value(metadata: &Metadata, depth: u8) -> Option<u16> {
    let max_value = SourceRecord::from_metadata(metadata).get_array(PNM_MAX_VALUE).map(u16::from_be_bytes);
    max_value.filter(|&max_value| count_bits(max_value) == depth)
}

/// Returns each comment in `text` as a line that starts with `#`.
fn extract_comments(text: &[u8]) -> Vec<u8> {
    let lines = text.split(|byte| matches!(byte, b'\n' | b'\r'));
    let comments = lines.filter_map(|line| line.iter().position(|&byte| byte == b'#').map(|index| &line[index..]));
    comments.flat_map(|comment| comment.iter().chain(b"\n")).copied().collect()
}
