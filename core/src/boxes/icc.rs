//! The few fields of an ICC profile (ICC.1, clause 7) that the `colr` box depends on.

use super::colour::{METHOD_ANY_ICC, METHOD_RESTRICTED_ICC};
use crate::Colour;
use crate::io::fields::parse_big_endian;
use core::ops::Range;

/// The device class, the data colour space and the profile connection space, of 4 bytes each.
const CLASS_AND_SPACES: Range<usize> = 12..24;
const COLOUR_SPACE_OFFSET: usize = 16;
/// The file signature, `acsp`.
pub(super) const FILE_SIGNATURE: Range<usize> = 36..40;
const TAG_COUNT: Range<usize> = 128..132;
const TAG_ENTRY_LEN: usize = 12;

/// Returns the signature of the data colour space, or `None` if `profile` does not start like an ICC profile.
pub(super) fn get_colour_space(profile: &[u8]) -> Option<&[u8; 4]> {
    let has_file_signature = profile.get(FILE_SIGNATURE) == Some(b"acsp");
    profile.get(COLOUR_SPACE_OFFSET..)?.first_chunk().filter(|_| has_file_signature)
}

/// Returns the [`Colour`] whose components a profile with the data colour space `signature` describes.
pub(super) fn parse_colour_space(signature: &[u8; 4]) -> Colour {
    match signature {
        b"GRAY" => Colour::Grey,
        b"RGB " => Colour::Srgb,
        b"CMYK" => Colour::Cmyk,
        _ => Colour::Unknown,
    }
}

/// Returns the METH for `profile`, which must have passed [`get_colour_space`].
///
/// JP2 readers support only the restricted method: monochrome and matrix-based profiles (T.800 I.3.2).
pub(crate) fn select_method(profile: &[u8]) -> u8 {
    let tag_count = profile.get(TAG_COUNT).map_or(0, parse_big_endian) as usize;
    let mut tags = profile.get(TAG_COUNT.end..).unwrap_or_default().chunks(TAG_ENTRY_LEN).take(tag_count);
    let has_lookup_table = tags.any(|tag| tag.starts_with(b"A2B"));
    let has_restricted_class =
        matches!(&profile[CLASS_AND_SPACES], b"mntrRGB XYZ " | b"scnrRGB XYZ " | b"mntrGRAYXYZ " | b"scnrGRAYXYZ ");
    if has_restricted_class && !has_lookup_table { METHOD_RESTRICTED_ICC } else { METHOD_ANY_ICC }
}
