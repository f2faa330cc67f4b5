//! PNG. The `png` crate codes the pixels; it skips or repairs chunks silently, so this module parses all chunks.

pub mod chunks;
mod cicp;
mod colour;
mod icc;
mod read;
mod rows;
mod write;

use super::palette::Palette;
use super::source_record::SourceRecord;
use jphast::Component;

pub struct Png;

/// The start of the iTXt chunk that contains XMP.
const XMP_KEYWORD: &[u8] = b"XML:com.adobe.xmp\0";

/// Whether chunks of `chunk_type` are valid only for one depth and colour type.
fn depends_on_pixel_format(chunk_type: [u8; 4]) -> bool {
    matches!(&chunk_type, b"PLTE" | b"tRNS" | b"bKGD" | b"hIST" | b"sBIT")
}

/// Returns the palette that the PLTE and tRNS chunks in `record` give to indices of `index_depth` bits.
fn make_palette(record: &SourceRecord, index_depth: u8) -> Option<Palette> {
    let colours = record.get(*b"PLTE")?.as_chunks::<3>().0;
    let alphas = record.get(*b"tRNS");
    let mut entries = Vec::new();
    for (index, colour) in colours.iter().take(1 << index_depth).enumerate() {
        entries.extend(colour);
        entries.extend(alphas.map(|alphas| alphas.get(index).unwrap_or(&u8::MAX)));
    }
    Some(Palette {
        entries,
        channel_count: if alphas.is_some() { 4 } else { 3 },
        channel: Component::unsigned(8),
        index: Component::unsigned(index_depth),
        extra_sample_count: 0,
    })
}

/// Returns the pixels per metre in a pHYs chunk, or `None` if it gives no absolute resolution.
fn parse_resolution(chunk: &[u8]) -> Option<[f64; 2]> {
    let (&[horizontal, vertical], [1]) = chunk.as_chunks() else { return None };
    let resolution = [horizontal, vertical].map(|pixels| f64::from(u32::from_be_bytes(pixels)));
    (!resolution.contains(&0.0)).then_some(resolution)
}
