//! JPEG. `zune-jpeg` and `jpeg-encoder` code the pixels. They know only some of the metadata segments, so this module
//! parses and writes all of them.

mod progressive;
mod read;
mod segments;
mod write;

pub use read::{create_decoder, decode_complete_image};
pub use segments::split_segments;
pub use write::{MAX_SIZE, list_oversized_metadata};

use super::exif::METRES_PER_INCH;

pub struct Jpeg;

/// The identifiers at the start of application segments.
const JFIF_IDENTIFIER: &[u8] = b"JFIF\0";
const EXIF_IDENTIFIER: &[u8] = b"Exif\0\0";
const XMP_IDENTIFIER: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";
const ICC_IDENTIFIER: &[u8] = b"ICC_PROFILE\0";
const ADOBE_IDENTIFIER: &[u8] = b"Adobe";
/// CIPA's Multi-Picture Format, which gives the offsets of further images after EOI.
const MPF_IDENTIFIER: &[u8] = b"MPF\0";

/// The values of JFIF's density unit.
const PER_INCH: u8 = 1;
const PER_CENTIMETRE: u8 = 2;
