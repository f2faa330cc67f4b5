//! Decoding one file: configures the decoder, adapts the metadata, writes the output and prints the notes.

use super::conversion;
use super::decimation::Decimation;
use super::pixels::DecodedPixels;
use super::rendering::Rendering;
use crate::arguments::DecodeArgs;
use crate::conversions::FileConversion;
use crate::decode_errors::ErrorContext;
use crate::errors::PathContext;
use crate::formats::{self, OutputFormat, OutputImage, PixelSource, Window};
use crate::input::{self, CompressedInput};
use crate::raster::Arrangement;
use crate::terminal::{note_irregularities, print_note};
use anyhow::{Context, Result, ensure};
use jphast::{Backend, Colour, Completeness, Container, Decoder, Error, Format, Info, Metadata};
use std::path::Path;

/// Colour conversion and the PNG writer buffer several copies of a row, so its width in pixels is limited.
const MAX_BUFFERED_WIDTH: u32 = 1 << 24;
/// The lowest quality at which the encoder does not subsample chroma.
const DEFAULT_JPEG_QUALITY: u8 = 90;

pub fn decode_file(
    conversion: &FileConversion,
    output_format: OutputFormat,
    decoder: &mut Decoder,
    arguments: &DecodeArgs,
) -> Result<()> {
    decode_image(&conversion.input, &conversion.output, output_format, decoder, arguments, &mut |image| {
        let writer = output_format.writer();
        let output_paths = writer.list_paths(&conversion.output, image.format.components.len());
        let outputs = conversion.check_output_paths(output_paths, &arguments.files)?;
        outputs.write_temporary(&mut |file_index, file| writer.write(image, file_index, file))?.persist()
    })
}

/// Passes the image in the file at `path` to `write_image`, in a form that `output_format` can store at `output_path`.
pub fn decode_image(
    path: &Path,
    output_path: &Path,
    output_format: OutputFormat,
    decoder: &mut Decoder,
    arguments: &DecodeArgs,
    write_image: &mut dyn FnMut(&mut OutputImage) -> Result<()>,
) -> Result<()> {
    let input = &input::open_compressed(path).with_path(path)?;
    let error_context = ErrorContext { path, source: &input, allows_truncation: arguments.partial };
    let name_input = |error| error_context.explain(error);
    let info = jphast::info(input).map_err(name_input)?;
    let stored_metadata = jphast::metadata(input).map_err(name_input)?;
    let conversion = conversion::select_conversion(output_format, &info, &stored_metadata);
    conversion::check_convertible(output_format, &info).with_path(path)?;

    decoder.set_reduce(arguments.reduce);
    decoder.set_region(arguments.region);
    decoder.set_conversion(conversion);
    let mut decoded_format = decoder.format(input).map_err(name_input)?;
    let decimation = select_decimation(&info, &stored_metadata, &decoded_format, arguments.reduce).with_path(path)?;
    if let Some(Decimation { region, .. }) = decimation {
        decoder.set_reduce(0);
        decoder.set_region(region);
        decoded_format.components = decoder.format(input).map_err(name_input)?.components;
    }

    let rendering = Rendering::select(output_format, &info, &decoded_format, &stored_metadata, arguments.reduce);
    let written_format = rendering.as_ref().map_or(&decoded_format, Rendering::format).clone();
    let changes = conversion::describe_changes(&info, &stored_metadata, &decoded_format, output_format);
    if !changes.is_empty() || output_format == OutputFormat::Png {
        check_buffered_width(written_format.width).with_path(path)?;
    }
    if matches!(output_format, OutputFormat::Yuv | OutputFormat::Y4m) {
        check_not_rgb(&info, &decoded_format).with_path(path)?;
    }

    let mut metadata = adapt_metadata(path, input, stored_metadata.clone(), &decoded_format).map_err(name_input)?;
    formats::import_gml(&mut metadata, path, input, output_format).with_path(path)?;
    Window::new(&info.format, &decoded_format, arguments.reduce).adjust_metadata(&mut metadata).with_path(path)?;
    if let Some(frame_rate) = arguments.frame_rate {
        formats::set_frame_rate(&mut metadata, frame_rate);
    }
    output_format.check_image(output_path, &written_format, &metadata).with_path(output_path)?;

    let mut decoded_pixels = DecodedPixels {
        decoder,
        input,
        error_context,
        max_memory: arguments.limits.max_memory_bytes(),
        format: &decoded_format,
        stored_metadata: &stored_metadata,
        conversion,
        decimation,
        requires_gpu: arguments.execution.backend == Backend::Cuda,
        raster: None,
    };
    let mut rendered;
    let pixels: &mut dyn PixelSource = match rendering {
        Some(rendering) => {
            rendered = rendering.apply(path, decoded_pixels.read_raster(Arrangement::Interleaved)?, &mut metadata)?;
            &mut rendered
        }
        None => &mut decoded_pixels,
    };
    let jpeg_quality = arguments.quality.unwrap_or(DEFAULT_JPEG_QUALITY);
    write_image(&mut OutputImage { format: &written_format, metadata: &metadata, pixels, jpeg_quality })?;

    if !changes.is_empty() && output_format.is_rendered() {
        print_note(path, &format!("{}; .pgx and .raw preserve the stored samples", changes.join("; ")));
    }
    note_decoder_status(path, decoder, arguments.verbose);
    Ok(())
}

/// Returns the decimation that replaces wavelet reduction if the image has a nodata value.
fn select_decimation(info: &Info, metadata: &Metadata, reduced: &Format, reduce: u8) -> Result<Option<Decimation>> {
    if reduce == 0 || !formats::has_nodata(metadata) {
        return Ok(None);
    }
    let decimation = Decimation::new(&info.format, reduced, reduce);
    decimation.context("--reduce would blend its nodata value with valid samples").map(Some)
}

fn check_buffered_width(width: u32) -> Result<()> {
    ensure!(
        width <= MAX_BUFFERED_WIDTH,
        "a PNG or converted image must be at most {MAX_BUFFERED_WIDTH} wide, got {width}; use --region"
    );
    Ok(())
}

fn check_not_rgb(info: &Info, decoded_format: &Format) -> Result<()> {
    let is_declared_rgb = info.container == Container::Jph && decoded_format.colour == Colour::Srgb;
    ensure!(!info.colour_transform && !is_declared_rgb, "the image is RGB, not YUV; use .raw");
    Ok(())
}

/// Returns the part of `metadata`, which is that of `input`, that applies to an image of `decoded_format`.
fn adapt_metadata(
    path: &Path,
    input: &CompressedInput,
    mut metadata: Metadata,
    decoded_format: &Format,
) -> Result<Metadata, Error> {
    let box_types = jphast::other_boxes(input)?;
    if !box_types.is_empty() {
        let names: Vec<_> = box_types.iter().map(|box_type| format!("'{}'", box_type.escape_ascii())).collect();
        print_note(path, &format!("boxes of type {} are dropped", names.join(", ")));
    }
    if decoded_format.colour != Colour::Lab {
        metadata.lab_encoding = None;
    }
    // `alpha` stands for straight alpha, which a conversion may have produced.
    metadata.is_premultiplied &= !decoded_format.alpha;
    formats::losses::drop_mismatched_profile(path, decoded_format, &mut metadata);
    Ok(metadata)
}

fn note_decoder_status(path: &Path, decoder: &Decoder, is_verbose: bool) {
    note_irregularities(path, "but its samples are unambiguous", decoder.irregularities());
    if is_verbose && let Some(route) = decoder.route() {
        print_note(path, &format!("decoded on {route}"));
    }
    match decoder.completeness() {
        Completeness::Complete => {}
        Completeness::Sufficient => print_note(path, "the file is truncated, but has all data for this output"),
        Completeness::Partial => print_note(path, "the image is partial, because the file is truncated"),
    }
}
