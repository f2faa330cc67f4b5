//! Reading TIFF.

use super::compression::ImageCodec;
use super::conversion::PixelConversion;
use super::layout::{ChunkCodec, ChunkLayout};
use super::pages::Contents;
use super::pixel_format::PixelFormat;
use super::rows::{open_rows, stream_rows};
use super::samples::SampleReader;
use super::stack::ContiguousStack;
use super::{Tiff, UNREADABLE, inventory, photometric};
use crate::formats::exif;
use crate::formats::ifd::{Directory, Field, IfdReader, TiffVariant, tag};
use crate::formats::input_image::InputImage;
use crate::formats::reader::{DIRECTORY_HINT, ImageReader, NotePrinter, PartReader};
use crate::formats::source_record::{PALETTE_INDICES, SourceRecord, TIFF_PAGE_NUMBER, TIFF_PIXEL_FORMAT, TIFF_TRAILER};
use crate::input::Stream;
use anyhow::{Context, Result, bail, ensure};
use jphast::{Component, Format, Metadata, Seekable, Source};
use std::ops::Range;

impl ImageReader for Tiff {
    fn matches_signature(&self, prefix: &[u8]) -> bool {
        matches!(prefix, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
    }

    fn read(&self, stream: Box<dyn Stream>, print_note: &NotePrinter) -> Result<InputImage> {
        open_page(stream, None, print_note)
    }

    fn as_part_reader(&self) -> Option<&dyn PartReader> {
        Some(self)
    }
}

impl PartReader for Tiff {
    fn unit(&self) -> &'static str {
        "page"
    }

    fn locate_parts(&self, stream: Box<dyn Stream>) -> Result<Vec<u64>> {
        let source = &&Seekable::new(stream)?;
        let (mut reader, first_offset) = IfdReader::open(source)?;
        let (directory, next_offset) = reader.read_directory(first_offset)?;
        let offsets = Contents::scan(&mut reader, &directory, first_offset, next_offset)?.page_offsets;
        Ok(if offsets.len() > 1 { offsets } else { Vec::new() })
    }

    fn read_part(
        &self,
        stream: Box<dyn Stream>,
        index: usize,
        offset: u64,
        print_note: &NotePrinter,
    ) -> Result<InputImage> {
        open_page(stream, Some(PagePosition { index, directory_offset: offset }), print_note)
    }
}

/// A page of a file that has several.
#[derive(Clone, Copy)]
struct PagePosition {
    index: usize,
    directory_offset: u64,
}

/// Everything about a page except its samples.
struct Page {
    directory: Directory,
    layout: ChunkLayout,
    pixel_format: PixelFormat,
    chunk_ranges: Vec<Range<u64>>,
    /// The bits of each sample in a sparse chunk.
    fill_value: u32,
    format: Format,
    record: SourceRecord,
}

/// Opens the page at `position`, or else the file's only one.
fn open_page(stream: Box<dyn Stream>, position: Option<PagePosition>, print_note: &NotePrinter) -> Result<InputImage> {
    let file = Seekable::new(stream)?;
    let page = parse_page(&&file, position, print_note).context(UNREADABLE)?;
    let Page { directory, layout, pixel_format, chunk_ranges, fill_value, format, mut record } = page;
    let reader = SampleReader { file, layout, sample: pixel_format.sample, chunk_ranges, fill_value };
    let conversion = PixelConversion::new(&pixel_format);
    let image = match pixel_format.make_palette() {
        Some(palette) => {
            let components = vec![pixel_format.sample; pixel_format.sample_count()];
            let indices = stream_rows(reader, conversion, Format::new(format.width, format.height, components));
            let (image, index_data) = palette.expand(indices.into_raster()?, format).context(UNREADABLE)?;
            record.push(PALETTE_INDICES, index_data);
            image
        }
        None => open_rows(reader, conversion, format).context(UNREADABLE)?,
    };
    let metadata = extract_metadata(directory, &pixel_format, image.format(), record);
    Ok(image.with_metadata(metadata))
}

/// The first page also accounts for the rest of the file, and records the bytes that belong to no image.
fn parse_page(source: &dyn Source, position: Option<PagePosition>, print_note: &NotePrinter) -> Result<Page> {
    let (mut reader, first_offset) = IfdReader::open(source)?;
    let PagePosition { index, directory_offset } =
        position.unwrap_or(PagePosition { index: 0, directory_offset: first_offset });
    let (mut directory, next_offset) = reader.read_directory(directory_offset)?;
    let dangling_tags = reader.dangling_tags.clone();
    let contents =
        (index == 0).then(|| Contents::scan(&mut reader, &directory, first_offset, next_offset)).transpose()?;
    if let Some(contents) = contents.as_ref().filter(|_| position.is_none()) {
        check_single_page(contents)?;
    }
    let layout = ChunkLayout::parse(&directory)?;
    let pixel_format = parse_pixel_format(&mut directory, &layout)?;
    let sample = pixel_format.sample;
    let mut chunk_ranges =
        layout.find_chunk_ranges(&directory, sample.depth, &reader.referenced_ranges, source.size())?;
    if index > 0 && directory_offset == first_offset {
        let distance = ContiguousStack::new(&directory)?.slice_len * index as u64;
        chunk_ranges.iter_mut().for_each(|range| *range = range.start + distance..range.end + distance);
    }

    let mut record = SourceRecord::default();
    if let Some(contents) = &contents {
        let gaps = inventory::find_gaps([&reader.referenced_ranges[..], &chunk_ranges].concat(), source.size());
        inventory::check_private_pointers(&contents.private_offsets, &gaps)?;
        record_gaps(source, &inventory::select_data_gaps(source, gaps)?, &mut record)?;
    }
    if position.is_some() {
        record.push(TIFF_PAGE_NUMBER, (index as u32 + 1).to_be_bytes());
    }
    let is_sparse = chunk_ranges.iter().any(|range| range.is_empty());
    let fill_value = if is_sparse { parse_fill_value(&directory, sample)? } else { 0 };
    let format = pixel_format.to_format(layout.width as u32, layout.height as u32);
    format.check()?;
    note_dropped(contents.map_or(0, |contents| contents.preview_count), &dangling_tags, print_note);
    Ok(Page { directory, layout, pixel_format, chunk_ranges, fill_value, format, record })
}

fn check_single_page(contents: &Contents) -> Result<()> {
    match contents.page_offsets.len() {
        1 => Ok(()),
        count if contents.is_contiguous_stack => bail!("it is a stack of {count} slices; {DIRECTORY_HINT}"),
        count => bail!("it has further pages, {count} in all; {DIRECTORY_HINT}"),
    }
}

fn note_dropped(preview_count: usize, dangling_tags: &[u16], print_note: &NotePrinter) {
    if preview_count > 0 {
        print_note(&format!(
            "its previews or overviews ({preview_count}) are dropped; decode --reduce gives smaller sizes"
        ));
    }
    if !dangling_tags.is_empty() {
        print_note(&format!("tags {dangling_tags:?} are dropped, because their values are not in the file"));
    }
}

/// Returns the format of the pixels that decompression yields.
fn parse_pixel_format(directory: &mut Directory, layout: &ChunkLayout) -> Result<PixelFormat> {
    let implied_photometric = match layout.codec {
        ChunkCodec::Image(ImageCodec::Jpeg { converts_ycbcr: true, .. }) => Some(photometric::RGB),
        ChunkCodec::Image(ImageCodec::Fax { .. }) if !directory.contains(tag::PHOTOMETRIC) => {
            Some(photometric::WHITE_IS_ZERO)
        }
        _ => None,
    };
    if let Some(value) = implied_photometric {
        directory.insert(tag::PHOTOMETRIC, Field::from_shorts(&[value]));
    }
    let pixel_format = PixelFormat::parse(directory)?;
    layout.check_sample_type(pixel_format.sample)?;
    Ok(pixel_format)
}

/// Returns the bits of the samples in sparse strips and tiles: the nodata value, or else 0.
fn parse_fill_value(directory: &Directory, sample: Component) -> Result<u32> {
    if !directory.contains(tag::GDAL_NODATA) {
        return Ok(0);
    }
    let text = directory.get_text(tag::GDAL_NODATA);
    let context = || format!("it is sparse, and its nodata value {text:.40} does not fit its samples");
    let value: f64 = text.trim().parse().ok().with_context(context)?;
    if sample == Component::float(32) {
        return Ok((value as f32).to_bits());
    }
    let (min, max) = sample.range();
    ensure!(
        value == 0.0 || (!sample.float && value.fract() == 0.0 && (min..=max).contains(&(value as i64))),
        context()
    );
    Ok(value as i64 as u32)
}

/// Adds the concatenated bytes in `gaps` to `record`.
fn record_gaps(source: &dyn Source, gaps: &[Range<u64>], record: &mut SourceRecord) -> Result<()> {
    let total_len = gaps.iter().map(|gap| gap.end - gap.start).sum();
    record.push_trailer(TIFF_TRAILER, total_len, |mut buffer| {
        for gap in gaps {
            let (gap_bytes, remainder) = buffer.split_at_mut((gap.end - gap.start) as usize);
            source.read_at(gap.start, gap_bytes)?;
            buffer = remainder;
        }
        Ok(())
    })
}

/// Returns the descriptive tags of `directory` and `record` as metadata for an image of `format`.
fn extract_metadata(
    mut directory: Directory,
    pixel_format: &PixelFormat,
    format: &Format,
    mut record: SourceRecord,
) -> Metadata {
    if pixel_format.photometric == photometric::PALETTE {
        directory.fields.remove(&tag::COLOR_MAP);
    }
    let mut metadata = exif::split_tags(directory);
    metadata.is_premultiplied = pixel_format.is_premultiplied();
    metadata.lab_encoding = pixel_format.lab_encoding();
    // Without a record, an output converts these colour spaces to RGB.
    let is_converted = matches!(pixel_format.photometric, photometric::YCBCR | photometric::ITU_LAB);
    let is_default = PixelFormat::default_for(format, &metadata).as_ref() == Some(pixel_format);
    if is_converted || !is_default {
        let mut tags = Directory::default();
        pixel_format.write_tags(&mut tags);
        record.push(TIFF_PIXEL_FORMAT, tags.serialise(TiffVariant::Standard));
    }
    metadata.exif = record.append_to(metadata.exif);
    metadata
}
