//! Writes JP2 boxes (T.800 Annex I) independently of the codec's writer.

use crate::images::{TestImage, codestream_settings, encode_image};
use jphast::Settings;

/// The signature box.
pub const SIGNATURE: &[u8] = b"\0\0\0\x0CjP  \r\n\x87\n";

/// Returns a box of type `kind`.
pub fn make_box(kind: &[u8; 4], body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 8).to_be_bytes(), kind, body].concat()
}

/// Returns a `colr` box for the enumerated colour space `code`, with further `parameters`.
pub fn make_colr(code: u32, parameters: &[u32]) -> Vec<u8> {
    let words = [code].into_iter().chain(parameters.iter().copied()).flat_map(u32::to_be_bytes);
    make_box(b"colr", &[1, 0, 0].into_iter().chain(words).collect::<Vec<_>>())
}

/// Returns an `ihdr` box that describes `codestream`, whose components must have equal depths.
pub fn make_ihdr(codestream: &[u8]) -> Vec<u8> {
    make_box(b"ihdr", &[&codestream[12..16], &codestream[8..12], &codestream[40..43], &[7, 0, 0]].concat())
}

/// Returns `pclr` and `cmap` boxes that map component 0 to `entries`.
pub fn make_palette(entries: &[[u8; 3]]) -> [Vec<u8>; 2] {
    let body = [&(entries.len() as u16).to_be_bytes()[..], &[3, 7, 7, 7], entries.as_flattened()].concat();
    [make_box(b"pclr", &body), make_box(b"cmap", &[0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 1, 2])]
}

/// Returns a JP2 file of these top-level `boxes`, after the signature and the file type.
pub fn make_file(boxes: &[&[u8]]) -> Vec<u8> {
    [SIGNATURE, &make_box(b"ftyp", b"jp2 \0\0\0\0jp2 "), &boxes.concat()].concat()
}

/// Returns a JP2 file of `codestream`, whose header has `ihdr` and then `children`.
pub fn wrap_codestream(codestream: &[u8], children: &[&[u8]]) -> Vec<u8> {
    let header = make_box(b"jp2h", &[make_ihdr(codestream), children.concat()].concat());
    make_file(&[&header, &make_box(b"jp2c", codestream)])
}

/// Returns a `cdef` box. Each entry has a channel index, a channel type and a colour association (T.800 I.5.3.6).
pub fn make_cdef(entries: &[[u16; 3]]) -> Vec<u8> {
    let words = [entries.len() as u16].into_iter().chain(entries.as_flattened().iter().copied());
    make_box(b"cdef", &words.flat_map(u16::to_be_bytes).collect::<Vec<_>>())
}

/// Returns a tiled, lossless file of `image` whose header has an sRGB `colr` box and then `children`. The file omits
/// `ftyp` and `ihdr`, and has an XML box before the codestream.
pub fn encode_with_boxes(image: &TestImage, children: &[Vec<u8>]) -> Vec<u8> {
    const SRGB: u32 = 16;
    let codestream = encode_image(image, &Settings { tile: Some([16, 16]), ..codestream_settings() });
    let header = make_box(b"jp2h", &[make_colr(SRGB, &[]), children.concat()].concat());
    [SIGNATURE, &header, &make_box(b"xml ", &[0; 999]), &make_box(b"jp2c", &codestream)].concat()
}
