//! Reading JPEG, as grey, RGB or CMYK. The samples are never rotated, because EXIF keeps the orientation.

use super::progressive::{check_progression, extend_scans};
use super::segments::{APP0, APP1, APP2, APP14, APP15, COM, Segment, split_segments};
use super::*;
use crate::formats::input_image::InputImage;
use crate::formats::reader::{ImageReader, NotePrinter};
use crate::formats::source_record::{JPEG_SEGMENT, JPEG_TRAILER, SourceRecord};
use crate::formats::{exif, make_unsigned_format};
use crate::input::{Stream, read_remaining};
use crate::raster::{Arrangement, Raster};
use anyhow::{Context, Result, anyhow, bail, ensure};
use jphast::{Colour, Format, Metadata};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

impl ImageReader for Jpeg {
    fn matches_signature(&self, prefix: &[u8]) -> bool {
        prefix.starts_with(b"\xFF\xD8\xFF")
    }

    fn read(&self, mut stream: Box<dyn Stream>, print_note: &NotePrinter) -> Result<InputImage> {
        let file = read_remaining(&mut stream)?;
        read_image(&file, print_note).map(InputImage::InMemory).context("cannot read this JPEG")
    }
}

fn read_image(file: &[u8], print_note: &NotePrinter) -> Result<Raster> {
    let (segments, trailer) = split_segments(file)?;
    segments.iter().try_for_each(check_coding_process)?;
    let raster = decode_pixels(&file[..file.len() - trailer.len()], &segments)?;
    let mut record = SourceRecord::default();
    let mut metadata = read_metadata(&segments, &mut record, print_note);
    record.push_trailer(JPEG_TRAILER, trailer.len() as u64, |buffer| {
        buffer.copy_from_slice(trailer);
        Ok(())
    })?;
    if record.contains(JPEG_TRAILER) {
        let len = trailer.len();
        print_note(&format!(
            "the {len} bytes after its first image are preserved in the source record, but not decoded"
        ));
    }
    metadata.exif = record.append_to(metadata.exif);
    Ok(raster.with_metadata(metadata))
}

/// Rejects the frame header of a process other than 8-bit DCT with Huffman coding (T.81 table B.1).
fn check_coding_process(segment: &Segment) -> Result<()> {
    let process = match (segment.marker, segment.data) {
        (0xC0..=0xC2, [precision, ..]) if *precision != 8 => bail!("{precision}-bit JPEG is not supported"),
        (0xC3 | 0xCB, _) => "lossless JPEG",
        (0xC5..=0xC7 | 0xCD..=0xCF | 0xDE, _) => "hierarchical JPEG",
        (0xC9 | 0xCA, _) => "arithmetic coding",
        (0xF7, _) => "JPEG-LS",
        _ => return Ok(()),
    };
    bail!("{process} is not supported")
}

/// Returns a decoder that has read the headers of `stream`.
pub fn create_decoder(stream: &[u8]) -> Result<JpegDecoder<ZCursor<&[u8]>>> {
    // Without strict mode, the decoder synthesises the remainder of a truncated scan.
    let options = DecoderOptions::default().set_strict_mode(true).set_max_width(1 << 16).set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(stream), options);
    decoder.decode_headers().map_err(describe_decoder_error)?;
    Ok(decoder)
}

/// Fills `pixels` from `decoder`, which [`create_decoder`] has returned for `stream`. Fails if any coded data is missing.
pub fn decode_complete_image(
    decoder: &mut JpegDecoder<ZCursor<&[u8]>>,
    stream: &[u8],
    pixels: &mut [u8],
) -> Result<()> {
    decoder.decode_into(pixels).map_err(describe_decoder_error)?;
    if decoder.info().is_some_and(|info| info.sof.is_progressive()) {
        let (segments, trailer) = split_segments(stream)?;
        check_progression(&segments)?;
        // Even in strict mode, the decoder completes a progressive scan with zeros, and does not report that.
        let checksum = crc32fast::hash(pixels);
        let extended = extend_scans(&stream[..stream.len() - trailer.len()], &segments);
        let result = JpegDecoder::new_with_options(ZCursor::new(&extended[..]), *decoder.options()).decode_into(pixels);
        let is_complete = result.is_ok() && crc32fast::hash(pixels) == checksum;
        ensure!(is_complete, "it is truncated: a progressive scan ends before its last block");
    }
    Ok(())
}

fn describe_decoder_error(error: DecodeErrors) -> anyhow::Error {
    anyhow!("invalid or truncated JPEG data: {}", format!("{error}").trim())
}

fn decode_pixels(stream: &[u8], segments: &[Segment]) -> Result<Raster> {
    let mut decoder = create_decoder(stream)?;
    let (colour_space, colour) = match decoder.input_colorspace().context("it has no frame header")? {
        ColorSpace::Luma => (ColorSpace::Luma, Colour::Grey),
        ColorSpace::YCbCr | ColorSpace::RGB => (ColorSpace::RGB, Colour::Srgb),
        ColorSpace::CMYK | ColorSpace::YCCK => (ColorSpace::CMYK, Colour::Cmyk),
        other => bail!("it has {} components, expected 1, 3 or 4", other.num_components()),
    };
    let is_adobe = segments.iter().any(|segment| segment.marker == APP14 && segment.data.starts_with(ADOBE_IDENTIFIER));
    ensure!(
        is_adobe || colour != Colour::Cmyk,
        "CMYK without an Adobe segment is ambiguous: some readers invert its samples"
    );
    decoder.set_options(decoder.options().jpeg_set_out_colorspace(colour_space));
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let format = make_unsigned_format(width as u32, height as u32, colour_space.num_components(), 8);
    let mut raster = Raster::allocate(Format { colour, alpha: false, ..format }, Arrangement::Interleaved)?;
    decode_complete_image(&mut decoder, stream, raster.bytes_mut())?;
    if colour == Colour::Cmyk {
        // In Adobe's files, 255 is no ink.
        raster.bytes_mut().iter_mut().for_each(|sample| *sample = !*sample);
    }
    Ok(raster)
}

/// Returns the contents of the segments that have a box in JPH, and adds all other descriptive ones to `record`.
fn read_metadata(segments: &[Segment], record: &mut SourceRecord, print_note: &NotePrinter) -> Metadata {
    let profile = assemble_profile(segments);
    if profile.is_none() {
        print_note("its ICC segments are incomplete, so they are preserved as they are, and not as a profile");
    }
    let mut metadata = Metadata { icc_profile: profile.unwrap_or_default(), ..Metadata::default() };
    for &Segment { marker, data, .. } in segments {
        let is_stored = match marker {
            APP0 if data.starts_with(JFIF_IDENTIFIER) => {
                let (resolution, is_complete) = parse_jfif(&data[JFIF_IDENTIFIER.len()..]);
                metadata.resolution = metadata.resolution.or(resolution);
                is_complete
            }
            APP1 if metadata.exif.is_empty() && data.starts_with(EXIF_IDENTIFIER) => {
                metadata.exif = data[EXIF_IDENTIFIER.len()..].into();
                true
            }
            APP1 if metadata.xmp.is_empty() && data.starts_with(XMP_IDENTIFIER) => {
                metadata.xmp = data[XMP_IDENTIFIER.len()..].into();
                true
            }
            APP2 if data.starts_with(ICC_IDENTIFIER) => !metadata.icc_profile.is_empty(),
            // It describes only the colour transform.
            APP14 if data.starts_with(ADOBE_IDENTIFIER) => true,
            _ => !matches!(marker, APP0..=APP15 | COM),
        };
        if !is_stored {
            record.push(JPEG_SEGMENT, [&[marker], data].concat());
        }
    }
    metadata.resolution = metadata.resolution.or_else(|| exif::find_resolution(&metadata));
    metadata
}

/// Returns the pixels per metre in a JFIF segment, given the `data` after its identifier, and whether that is all it
/// tells. It may also have a pixel aspect ratio or a thumbnail.
fn parse_jfif(data: &[u8]) -> (Option<[f64; 2]>, bool) {
    let &[_, _, unit, x_high, x_low, y_high, y_low, _, _, ref thumbnail @ ..] = data else { return (None, false) };
    let density = [[x_high, x_low], [y_high, y_low]].map(|bytes| f64::from(u16::from_be_bytes(bytes)));
    let metres_per_unit = match unit {
        PER_INCH if !density.contains(&0.0) => METRES_PER_INCH,
        PER_CENTIMETRE if !density.contains(&0.0) => 0.01,
        _ => return (None, density[0] == density[1] && thumbnail.is_empty()),
    };
    (Some(density.map(|pixels| pixels / metres_per_unit)), thumbnail.is_empty())
}

/// Joins the numbered parts of the ICC profile (ICC.1 annex B.4). It is empty without any, and `None` if one is missing.
fn assemble_profile(segments: &[Segment]) -> Option<Vec<u8>> {
    let app2_segments = segments.iter().filter(|segment| segment.marker == APP2);
    let parts: Vec<_> = app2_segments.filter_map(|segment| segment.data.strip_prefix(ICC_IDENTIFIER)).collect();
    let part_count = u8::try_from(parts.len()).ok()?;
    let mut profile = Vec::new();
    for number in 1..=part_count {
        profile.extend(parts.iter().find_map(|part| part.strip_prefix(&[number, part_count]))?);
    }
    Some(profile)
}
