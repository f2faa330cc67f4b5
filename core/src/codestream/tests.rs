//! Checks the complete error messages for corrupted copies of a minimal file.

extern crate std;

use crate::boxes::SIGNATURE;
use crate::packet::BlockContribution;
use crate::{Arena, Codestream, DecodeError};
use std::string::{String, ToString};
use std::vec::Vec;

/// A codestream of one 8x8 tile with one 8-bit component, no decomposition and one empty packet.
#[rustfmt::skip]
const CODESTREAM: [u8; 82] = [
    // SOC at byte 0.
    0xFF, 0x4F,
    // SIZ at byte 2.
    0xFF, 0x51, 0, 41, 0x40, 0,
    0, 0, 0, 8,  0, 0, 0, 8,  0, 0, 0, 0,  0, 0, 0, 0,
    0, 0, 0, 8,  0, 0, 0, 8,  0, 0, 0, 0,  0, 0, 0, 0,
    0, 1, 7, 1, 1,
    // COD at byte 45.
    0xFF, 0x52, 0, 12, 0, 0, 0, 1, 0, 0, 4, 4, 0x40, 1,
    // QCD at byte 59.
    0xFF, 0x5C, 0, 4, 0x20, 0x40,
    // SOT at byte 65, and SOD.
    0xFF, 0x90, 0, 10, 0, 0, 0, 0, 0, 15, 0, 1, 0xFF, 0x93,
    // The packet at byte 79, and EOC.
    0, 0xFF, 0xD9,
];

/// Parses the headers and the packets of a `file` that has one tile with one code-block.
fn parse_file(file: &[u8]) -> Result<(), DecodeError> {
    let codestream = Codestream::open(file)?;
    let window = codestream.resolve_request(0)?;
    let mut parts = Vec::new();
    codestream.find_tile_parts(&window, |part| {
        parts.push(part);
        Ok(())
    })?;
    let reader = codestream.open_tile(0, parts.first(), &window)?;
    let resolutions: Vec<_> = reader.resolutions().collect();
    let sizes = reader.compute_buffer_sizes(reader.resolutions(), file.len() as u64)?;
    let tables = (&mut [0][..], &mut [BlockContribution::default(); 2][..]);
    reader.read_packets(&reader.make_tile(&resolutions), &parts, &sizes, tables, &mut Arena::new(&mut [0; 1024]))?;
    Ok(())
}

fn get_error_message(file: &[u8]) -> String {
    parse_file(file).expect_err("the file is corrupted").to_string()
}

#[test]
fn accepts_the_uncorrupted_codestream() {
    assert_eq!(parse_file(&CODESTREAM), Ok(()));
}

#[test]
fn reports_offset_marker_and_values_of_corrupted_field() {
    let cases = [
        (41, 0, "invalid SIZ marker segment at byte 2: Csiz is 0, expected 1 to 16384"),
        (19, 8, "invalid SIZ marker segment at byte 2: XOsiz is 8, expected 0 to 7"),
        (31, 0, "invalid SIZ marker segment at byte 2: YTsiz is 0, expected at least 1"),
        (42, 32, "unsupported feature in the SIZ marker segment at byte 2: samples of more than 32 bits"),
        (46, 0x64, "invalid main header at byte 0: the COD marker segment is missing"),
        (48, 1, "invalid COD marker segment at byte 45: the length is 1, expected at least 2"),
        (50, 5, "invalid COD marker segment at byte 45: the progression order is 5, expected 0 to 4"),
        (55, 5, "invalid COD marker segment at byte 45: xcb + ycb is 13, expected 4 to 12"),
        (54, 1, "invalid main header at byte 0: QCD or QCC gives no quantisation step for subband 1 of component 0"),
        (59, 0x12, "invalid data at byte 59: found 0x125C, expected a marker segment of a header"),
        (63, 0x23, "invalid QCD marker segment at byte 59: the quantisation style is 3, expected 0 to 2"),
        (68, 11, "invalid tile-part at byte 65: Lsot is 11, expected 10"),
        (70, 3, "invalid tile-part at byte 65: Isot is 3, expected 0"),
        (74, 5, "invalid tile-part at byte 65: Psot is 5, expected at least 12"),
        (79, 0xC0, "invalid packet at byte 79: the header extends beyond the end of the data"),
    ];
    for (offset, value, expected) in cases {
        let mut file = CODESTREAM;
        file[offset] = value;
        assert_eq!(get_error_message(&file), expected, "byte {offset} set to {value}");
    }
}

#[test]
fn reports_structure_that_is_truncated() {
    assert_eq!(get_error_message(&CODESTREAM[..50]), "the file is truncated in the main header at byte 0");
    assert_eq!(get_error_message(&CODESTREAM[..70]), "the file is truncated in the tile-part at byte 65");
}

#[test]
fn reports_offset_and_type_of_invalid_box() {
    let make_file = |header_box: &[u8]| [&SIGNATURE, header_box, b"\0\0\0\0jp2c", &CODESTREAM].concat();
    assert_eq!(
        get_error_message(&make_file(b"\0\0\0\x0Bpclr\0\0\0")),
        "invalid 'pclr' box at byte 12: NE is 0, expected at least 1"
    );
    assert_eq!(
        get_error_message(&make_file(b"\0\0\0\x0Dpclr\0\x03\x01\x07\0")),
        "invalid 'pclr' box at byte 12: its length is too short: 3 more bytes are required, but 1 remain"
    );
}

/// The parser returns a `Result` for each field and each packet.
#[test]
fn error_has_at_most_48_bytes() {
    assert!(size_of::<DecodeError>() <= 48, "DecodeError has {} bytes", size_of::<DecodeError>());
}
