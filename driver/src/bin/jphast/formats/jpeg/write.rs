//! Writing baseline JPEG from 8-bit grey, RGB or CMYK.

use super::segments::{APP0, APP1, APP2, APP15, COM, MAX_DATA_LEN, SOI, push_segment};
use super::*;
use crate::formats::exif;
use crate::formats::ifd::{TiffVariant, tag};
use crate::formats::source_record::{JPEG_SEGMENT, SourceRecord};
use crate::formats::writer::{ImageWriter, OutputImage};
use crate::raster::Arrangement;
use anyhow::Result;
use jpeg_encoder::{Encoder, ImageBuffer, JpegColorType, rgb_to_ycbcr};
use jphast::Metadata;
use std::io::Write;

/// The largest width and height that libjpeg reads.
pub const MAX_SIZE: u32 = 65_500;
/// The encoder starts its output with SOI and a JFIF segment of this total length.
const ENCODER_PREFIX_LEN: usize = 20;

impl ImageWriter for Jpeg {
    fn write(&self, image: &mut OutputImage, _index: usize, output: &mut dyn Write) -> Result<()> {
        let [width, height] = image.size().map(|size| size as u16);
        let component_count = image.format.components.len();
        let mut encoded = Vec::new();
        let mut encoder = Encoder::new(&mut encoded, image.jpeg_quality);
        encoder.set_chroma_subsampling_method(jpeg_encoder::ChromaSubsamplingMethod::Average);
        if component_count != 3 {
            encoder.set_sampling_factor(jpeg_encoder::SamplingFactor::F_1_1);
        }
        encoder.add_icc_profile(&image.metadata.icc_profile)?;
        let samples = image.pixels.read_raster(Arrangement::Interleaved)?.bytes();
        encoder.encode_image(InterleavedImage { samples, width, height, component_count })?;
        output.write_all(&serialise_header(image.metadata))?;
        Ok(output.write_all(&encoded[ENCODER_PREFIX_LEN..])?)
    }
}

/// Replaces the encoder's own image types, for each of which its generic code would be compiled again.
struct InterleavedImage<'a> {
    samples: &'a [u8],
    width: u16,
    height: u16,
    component_count: usize,
}

impl ImageBuffer for InterleavedImage<'_> {
    fn get_jpeg_color_type(&self) -> JpegColorType {
        match self.component_count {
            1 => JpegColorType::Luma,
            3 => JpegColorType::Ycbcr,
            _ => JpegColorType::Cmyk,
        }
    }

    fn width(&self) -> u16 {
        self.width
    }

    fn height(&self) -> u16 {
        self.height
    }

    fn fill_buffers(&self, y: u16, buffers: &mut [Vec<u8>; 4]) {
        let row_len = usize::from(self.width) * self.component_count;
        let row = &self.samples[usize::from(y) * row_len..][..row_len];
        let convert_pixels = || row.as_chunks().0.iter().map(|&[red, green, blue]| rgb_to_ycbcr(red, green, blue));
        match self.component_count {
            1 => buffers[0].extend(row),
            3 => {
                buffers[0].extend(convert_pixels().map(|(luma, _, _)| luma));
                buffers[1].extend(convert_pixels().map(|(_, blue_difference, _)| blue_difference));
                buffers[2].extend(convert_pixels().map(|(_, _, red_difference)| red_difference));
            }
            // In Adobe's files, 255 is no ink.
            _ => (0..4).for_each(|ink| buffers[ink].extend(row.as_chunks::<4>().0.iter().map(|pixel| !pixel[ink]))),
        }
    }
}

/// Returns SOI and the segments for all of `metadata` except the ICC profile.
fn serialise_header(metadata: &Metadata) -> Vec<u8> {
    let (exif, record) = SourceRecord::split(&metadata.exif);
    let recorded_values = record.entries.iter().filter(|(key, _)| *key == JPEG_SEGMENT);
    let mut recorded: Vec<_> = recorded_values.filter_map(|(_, value)| value.split_first()).collect();
    // The images that MPF points to are not written.
    recorded.retain(|&(&marker, data)| {
        matches!(marker, APP0..=APP15 | COM) && !(marker == APP2 && data.starts_with(MPF_IDENTIFIER))
    });
    let jfif_index = recorded.iter().position(|&(&marker, data)| marker == APP0 && data.starts_with(JFIF_IDENTIFIER));
    let recorded_jfif = jfif_index.map(|index| recorded.remove(index).1);

    let mut header = SOI.to_vec();
    push_segment(&mut header, APP0, &[&make_jfif(metadata.resolution, recorded_jfif)]);
    if !fits_segment(EXIF_IDENTIFIER, exif) {
        let orientation = exif::parse_directory(metadata).split_off(&[tag::ORIENTATION]);
        push_segment(&mut header, APP1, &[EXIF_IDENTIFIER, &orientation.serialise(TiffVariant::Standard)]);
    }
    for (identifier, data) in [(EXIF_IDENTIFIER, exif), (XMP_IDENTIFIER, &metadata.xmp)] {
        if !data.is_empty() {
            push_segment(&mut header, APP1, &[identifier, data]);
        }
    }
    recorded.into_iter().for_each(|(&marker, data)| push_segment(&mut header, marker, &[data]));
    header
}

/// Returns the data of a JFIF segment: `recorded` if there is one, with the density of `pixels_per_metre`.
fn make_jfif(pixels_per_metre: Option<[f64; 2]>, recorded: Option<&[u8]>) -> Vec<u8> {
    /// Version 1.02, square pixels and no thumbnail.
    const DEFAULT_JFIF: &[u8] = b"JFIF\0\x01\x02\0\0\x01\0\x01\0\0";
    const DENSITY_FIELDS: std::ops::Range<usize> = 7..12;
    let mut jfif = recorded.filter(|data| data.len() >= DEFAULT_JFIF.len()).unwrap_or(DEFAULT_JFIF).to_vec();
    if let Some(density) = pixels_per_metre.and_then(convert_to_density) {
        jfif[DENSITY_FIELDS].copy_from_slice(&[&[PER_INCH], density.map(u16::to_be_bytes).as_flattened()].concat());
    }
    jfif
}

/// Returns the pixels per inch, or `None` if JFIF cannot store them.
fn convert_to_density(pixels_per_metre: [f64; 2]) -> Option<[u16; 2]> {
    let density = pixels_per_metre.map(|pixels| (pixels * METRES_PER_INCH).round());
    density.iter().all(|pixels| (1.0..=u16::MAX.into()).contains(pixels)).then(|| density.map(|pixels| pixels as u16))
}

fn fits_segment(identifier: &[u8], data: &[u8]) -> bool {
    identifier.len() + data.len() <= MAX_DATA_LEN
}

/// Names the parts of `metadata` that are too large for their segments.
pub fn list_oversized_metadata(metadata: &Metadata) -> impl Iterator<Item = &'static str> {
    let (exif, _) = SourceRecord::split(&metadata.exif);
    let names = [
        (!fits_segment(EXIF_IDENTIFIER, exif)).then_some("EXIF above 64 KiB, except for the orientation"),
        (!fits_segment(XMP_IDENTIFIER, &metadata.xmp)).then_some("XMP above 64 KiB"),
        metadata.resolution.filter(|&resolution| convert_to_density(resolution).is_none()).map(|_| "resolution"),
    ];
    names.into_iter().flatten()
}
