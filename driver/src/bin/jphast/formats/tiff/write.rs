//! Writing TIFF: uncompressed, interleaved strips, and BigTIFF where 32-bit offsets would overflow.

use super::conversion::PixelConversion;
use super::pixel_format::{PixelFormat, select_default_depth};
use super::stack::remove_stack_description;
use super::{Tiff, photometric};
use crate::formats::byte_order::ByteOrder;
use crate::formats::exif;
use crate::formats::ifd::{Directory, Field, TiffVariant, field_type, tag};
use crate::formats::packing::{count_sample_bytes, is_packed, pack_rows};
use crate::formats::source_record::{PALETTE_INDICES, SourceRecord, TIFF_PIXEL_FORMAT, TIFF_TRAILER};
use crate::formats::writer::{ImageWriter, OutputImage};
use anyhow::{Context, Result, ensure};
use jphast::{Component, Format, Metadata};
use nojson::{RawJson, RawJsonValue};
use std::io::Write;

const TARGET_STRIP_LEN: u64 = 256 << 10;

/// Whether TIFF can represent the colour space of `format`.
pub fn can_store(format: &Format, metadata: &Metadata) -> bool {
    find_source_format(format, metadata).or_else(|| PixelFormat::default_for(format, metadata)).is_some()
}

/// Whether the image came from a TIFF whose pixel layout is recorded, so that the writer needs unconverted samples.
pub fn has_source_layout(format: &Format, metadata: &Metadata) -> bool {
    find_source_format(format, metadata).is_some()
}

/// Returns the number of alpha channels in the TIFF that the image came from; 0 if its pixel layout is not recorded.
pub fn count_source_alphas(format: &Format, metadata: &Metadata) -> usize {
    find_source_format(format, metadata).map_or(0, |source| source.count_alphas())
}

/// Returns the bits that the writer gives to each component's samples.
pub fn select_depth(format: &Format, metadata: &Metadata) -> u8 {
    if has_source_layout(format, metadata) {
        format.components[0].depth
    } else {
        select_default_depth(format, metadata)
    }
}

/// Returns the pixel format of the TIFF that the image came from, if one is recorded and matches `format`.
fn find_source_format(format: &Format, metadata: &Metadata) -> Option<PixelFormat> {
    let record = SourceRecord::from_metadata(metadata);
    let source = PixelFormat::parse(&Directory::parse(record.get(TIFF_PIXEL_FORMAT)?).ok()?).ok()?;
    let is_match = Format { origin: format.origin, ..source.to_format(format.width, format.height) } == *format
        && source.is_premultiplied() == metadata.is_premultiplied
        && source.lab_encoding() == metadata.lab_encoding;
    is_match.then_some(source)
}

impl ImageWriter for Tiff {
    fn write(&self, image: &mut OutputImage, _file_index: usize, output: &mut dyn Write) -> Result<()> {
        let OutputImage { format, metadata, .. } = *image;
        let record = SourceRecord::from_metadata(metadata);
        let index_data = record.get(PALETTE_INDICES).unwrap_or_default();
        let mut source_format = find_source_format(format, metadata);
        if let Some(palette) = source_format.as_ref().and_then(PixelFormat::make_palette)
            && !palette.can_restore_indices(index_data, image.pixels)?
        {
            source_format = None;
        }
        let pixel_format = source_format.or_else(|| PixelFormat::default_for(format, metadata));
        let pixel_format = pixel_format.context("TIFF cannot represent the colour space")?;

        let [width, height] = image.size();
        let mut directory = exif::merge_tags(metadata)?;
        let loses_indices = pixel_format.photometric != photometric::PALETTE && record.get(PALETTE_INDICES).is_some();
        ensure!(
            !(loses_indices && directory.contains(tag::GDAL_NODATA)),
            "its nodata value is a palette index, which only the full image restores"
        );
        directory.is_big_endian &= directory.has_opaque_data();
        pixel_format.write_tags(&mut directory);
        remove_stack_description(&mut directory, &record);
        update_shape(&mut directory, [height, width, pixel_format.sample_count() as u32]);
        let row_sample_count = width as usize * pixel_format.sample_count();
        let row_len = (row_sample_count as u64 * u64::from(pixel_format.sample.depth)).div_ceil(8);
        output.write_all(&serialise_header(&mut directory, [width, height], row_len))?;

        let conversion = PixelConversion::new(&pixel_format);
        let mut writer =
            RowWriter { output, sample: pixel_format.sample, row_sample_count, byte_order: directory.byte_order() };
        let mut write_rows = |pixels: &[u8]| {
            let Some(conversion) = &conversion else { return writer.write_rows(pixels) };
            let mut pixels = pixels.to_vec();
            conversion.convert_to_tiff(&mut pixels);
            writer.write_rows(&pixels)
        };
        match pixel_format.make_palette() {
            Some(palette) => palette.restore_indices(index_data, image.pixels, &mut write_rows)?,
            None => image.pixels.read_strips(&mut write_rows)?,
        }
        Ok(output.write_all(record.get(TIFF_TRAILER).unwrap_or_default())?)
    }
}

/// Adds the tags of the size and the strips to `directory`, and returns all bytes that precede the first strip.
pub fn serialise_header(directory: &mut Directory, size: [u32; 2], row_len: u64) -> Vec<u8> {
    let [width, height] = size;
    let rows_per_strip = (TARGET_STRIP_LEN / row_len).clamp(1, height.into());
    directory.insert(tag::IMAGE_WIDTH, Field::from_longs(field_type::LONG, &[width]));
    directory.insert(tag::IMAGE_LENGTH, Field::from_longs(field_type::LONG, &[height]));
    directory.insert(tag::COMPRESSION, Field::from_shorts(&[1]));
    directory.insert(tag::ROWS_PER_STRIP, Field::from_longs(field_type::LONG, &[rows_per_strip as u32]));
    let first_rows = (0..u64::from(height)).step_by(rows_per_strip as usize);
    let mut serialise = |variant: TiffVariant, data_offset: u64| {
        let offsets = first_rows.clone().map(|first_row| data_offset + first_row * row_len);
        let lens = first_rows.clone().map(|first_row| rows_per_strip.min(u64::from(height) - first_row) * row_len);
        directory.insert(tag::STRIP_OFFSETS, variant.make_offset_field(offsets));
        directory.insert(tag::STRIP_BYTE_COUNTS, variant.make_offset_field(lens));
        let mut header = directory.serialise(variant);
        // Aligned samples can be memory-mapped.
        header.resize(header.len().next_multiple_of(16), 0);
        header
    };
    let file_len = serialise(TiffVariant::Standard, 0).len() as u64 + row_len * u64::from(height);
    let variant = if file_len > u32::MAX.into() { TiffVariant::Big } else { TiffVariant::Standard };
    let data_offset = serialise(variant, 0).len() as u64;
    serialise(variant, data_offset)
}

/// tifffile stores the array's shape in ImageDescription. Sets it to `shape` if interleaving or resizing changed it.
fn update_shape(directory: &mut Directory, shape: [u32; 3]) {
    if let Some(text) = replace_shape(&directory.get_text(tag::IMAGE_DESCRIPTION), shape) {
        directory.insert(tag::IMAGE_DESCRIPTION, Field::new(field_type::ASCII, text.bytes().chain([0])));
    }
}

/// Returns the JSON object `description` with `shape` and without axes, or `None` if it has no shape or the right one.
fn replace_shape(description: &str, shape: [u32; 3]) -> Option<String> {
    let json = RawJson::parse(description).ok()?;
    let get_member = |name| json.value().to_member(name).ok()?.optional();
    let old_sizes = get_member("shape")?.to_array().ok()?.filter_map(|size| size.as_raw_str().parse::<u32>().ok());
    let is_planar = get_member("axes").is_some_and(|axes| axes.as_raw_str().ends_with("SYX\""));
    if !is_planar && old_sizes.filter(|&size| size != 1).eq(shape.into_iter().filter(|&size| size != 1)) {
        return None;
    }
    let new_shape = nojson::Json(&shape[..if shape[2] == 1 { 2 } else { 3 }]);
    let format_member = |(name, value): (RawJsonValue, RawJsonValue)| match name.as_raw_str() {
        r#""shape""# => Some(format!("{name}:{new_shape}")),
        r#""axes""# | r#""truncated""# => None,
        _ => Some(format!("{name}:{value}")),
    };
    let members: Vec<_> = json.value().to_object().ok()?.filter_map(format_member).collect();
    Some(format!("{{{}}}", members.join(",")))
}

struct RowWriter<'a> {
    output: &'a mut dyn Write,
    sample: Component,
    row_sample_count: usize,
    byte_order: ByteOrder,
}

impl RowWriter<'_> {
    fn write_rows(&mut self, samples: &[u8]) -> Result<()> {
        if !is_packed(self.sample) {
            return self.byte_order.write_samples(samples, count_sample_bytes(self.sample), self.output);
        }
        let mut packed = pack_rows(samples, self.row_sample_count, self.sample);
        // Unlike other packed depths, 24 bits follow the file's byte order.
        if self.sample.depth == 24 && self.byte_order == ByteOrder::LittleEndian {
            packed.chunks_mut(3).for_each(<[u8]>::reverse);
        }
        Ok(self.output.write_all(&packed)?)
    }
}
