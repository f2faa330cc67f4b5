//! Writing PNG.

use super::{Png, XMP_KEYWORD, depends_on_pixel_format, make_palette, parse_resolution};
use crate::formats::byte_order::ByteOrder;
use crate::formats::ifd::TiffVariant;
use crate::formats::packing::pack_rows;
use crate::formats::palette::Palette;
use crate::formats::source_record::{
    GENERATED_PROFILE, Key, PALETTE_INDICES, PNG_PIXEL_FORMAT, PNG_TRAILER, SourceRecord,
};
use crate::formats::writer::{ImageWriter, OutputImage, select_stored_depth};
use crate::formats::{exif, geotiff};
use anyhow::{Context, Result};
use jphast::{Component, Format, Metadata};
use png::{BitDepth, ColorType, Compression, Encoder, chunk::ChunkType};
use std::io::Write;

const IDAT_CHUNK_LEN: usize = 64 << 10;
/// The colour types for 1 to 4 components.
const COLOUR_TYPES: [ColorType; 4] = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];

impl ImageWriter for Png {
    fn write(&self, image: &mut OutputImage, _file_index: usize, output: &mut dyn Write) -> Result<()> {
        let OutputImage { format, metadata, .. } = *image;
        let record = SourceRecord::from_metadata(metadata);
        let index_data = record.get(PALETTE_INDICES).unwrap_or_default();
        let mut palette = find_source_palette(&record, format);
        if let Some(candidate) = &palette
            && !candidate.can_restore_indices(index_data, image.pixels)?
        {
            palette = None;
        }
        let (colour_type, depth) = match &palette {
            Some(palette) => (ColorType::Indexed, palette.index.depth),
            None => (COLOUR_TYPES[format.components.len() - 1], select_stored_depth(format)),
        };
        let [width, height] = image.size();
        let mut encoder = Encoder::new(&mut *output, width, height);
        encoder.set_color(colour_type);
        encoder.set_depth(BitDepth::from_u8(depth).with_context(|| format!("PNG has no depth of {depth} bits"))?);
        encoder.set_compression(Compression::Fast);
        let mut writer = encoder.write_header()?;
        let has_source_format = record.get(PNG_PIXEL_FORMAT) == Some(&[depth, colour_type as u8]);
        for (chunk_type, data) in list_chunks(metadata)? {
            if has_source_format || !depends_on_pixel_format(chunk_type) {
                writer.write_chunk(ChunkType(chunk_type), &data)?;
            }
        }

        let mut stream = writer.stream_writer_with_size(IDAT_CHUNK_LEN)?;
        let mut write_rows = |samples: &[u8]| match depth {
            ..8 => Ok(stream.write_all(&pack_rows(samples, width as usize, Component::unsigned(depth)))?),
            _ => ByteOrder::BigEndian.write_samples(samples, usize::from(depth / 8), &mut stream),
        };
        match palette {
            Some(palette) => palette.restore_indices(index_data, image.pixels, &mut write_rows)?,
            None => image.pixels.read_strips(&mut write_rows)?,
        }
        stream.finish()?;
        writer.finish()?;
        Ok(output.write_all(record.get(PNG_TRAILER).unwrap_or_default())?)
    }
}

/// Returns the palette of the PNG that the image came from, if one is recorded and matches `format`.
fn find_source_palette(record: &SourceRecord, format: &Format) -> Option<Palette> {
    let &[depth @ (1 | 2 | 4 | 8), colour_type] = record.get(PNG_PIXEL_FORMAT)? else { return None };
    let palette = make_palette(record, depth).filter(|_| colour_type == ColorType::Indexed as u8)?;
    (palette.list_components() == format.components).then_some(palette)
}

/// Returns the chunks that precede IDAT, in a valid order.
fn list_chunks(metadata: &Metadata) -> Result<Vec<(Key, Vec<u8>)>> {
    let (exif, mut record) = SourceRecord::split(&metadata.exif);
    let is_generated = record.get(GENERATED_PROFILE) == Some(&crc32fast::hash(&metadata.icc_profile).to_be_bytes());
    if !metadata.icc_profile.is_empty() && !is_generated {
        let mut encoder = flate2::write::ZlibEncoder::new(b"ICC profile\0\0".to_vec(), flate2::Compression::default());
        encoder.write_all(&metadata.icc_profile)?;
        record.remove(*b"iCCP");
        record.push(*b"iCCP", encoder.finish()?);
    }
    if let Some(expected) = metadata.resolution {
        let recorded = record.get(*b"pHYs").and_then(parse_resolution);
        if !recorded.is_some_and(|actual| exif::is_same_resolution(actual, expected)) {
            record.remove(*b"pHYs");
            let values = expected.map(|pixels| (pixels.round() as u32).to_be_bytes());
            record.push(*b"pHYs", [values.as_flattened(), &[1]].concat());
        }
    }
    if !metadata.geotiff.is_empty() {
        let mut directory = exif::parse_directory(metadata);
        geotiff::merge_box(&metadata.geotiff, &mut directory)?;
        record.push(*b"eXIf", directory.serialise(TiffVariant::Standard));
    } else if !exif.is_empty() {
        record.push(*b"eXIf", exif);
    }
    if !metadata.xmp.is_empty() {
        record.entries.insert(0, (*b"iTXt", [XMP_KEYWORD, &[0; 4], &metadata.xmp].concat()));
    }
    // PNG section 5.6: the colour space precedes PLTE, and the chunks that refer to PLTE follow it.
    let [mut chunks, mut palette, mut later_chunks] = [const { Vec::new() }; 3];
    for entry in record.entries {
        match &entry.0 {
            b"iCCP" | b"sRGB" | b"gAMA" | b"cHRM" | b"cICP" | b"mDCV" | b"cLLI" | b"sBIT" => chunks.push(entry),
            b"PLTE" => palette.push(entry),
            [b'a'..=b'z', ..] => later_chunks.push(entry),
            // The record's other keys start with an underscore.
            _ => {}
        }
    }
    chunks.append(&mut palette);
    chunks.append(&mut later_chunks);
    Ok(chunks)
}
