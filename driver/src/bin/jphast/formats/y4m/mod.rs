//! YUV4MPEG2 (Y4M): a header line, and for each frame a line that starts with `FRAME`, followed by its planes.
//!
//! The `y4m` crate is not used, because it lacks the 9-, 14- and 16-bit formats and cannot write interlacing.

mod header;
mod read;
mod write;

pub(super) use header::{Y4mHeader, name_colour_space};
pub use read::count_frames;
pub(super) use read::read_frame_line;
pub use write::make_header_line;

use super::source_record::{SourceRecord, Y4M_PARAMETERS};
use jphast::{Colour, Format, Metadata};

pub(super) const SIGNATURE: &str = "YUV4MPEG2";

pub struct Y4m;

/// Whether the image of `format` came from a Y4M file in which black is 16 and white is 235, scaled to the depth.
pub fn has_narrow_range(format: &Format, metadata: &Metadata) -> bool {
    let record = SourceRecord::from_metadata(metadata);
    let Some(parameters) = record.get(Y4M_PARAMETERS) else { return false };
    let has_parameter = |expected: &[u8]| parameters.split(|&byte| byte == b' ').any(|actual| actual == expected);
    // Like FFmpeg, assume the narrow range for YCbCr and the full range for grey.
    has_parameter(b"XCOLORRANGE=LIMITED") || (format.colour != Colour::Grey && !has_parameter(b"XCOLORRANGE=FULL"))
}
