//! Encoding one image on the CPU. A streamed input is read in strips, so it may be larger than memory.

use super::context::EncodeCommand;
use crate::conversions::FileConversion;
use crate::errors::{InputError, PathContext, StripError};
use crate::formats::{InputImage, StreamedImage};
use crate::outputs::{OutputWriter, select_temporary_directory};
use crate::raster::ensure_buffer_len;
use crate::verify::{ReferenceImage, RowChecksums};
use anyhow::Result;
use jphast::{Encoder, Error, Format, Image, RowEncoder, Sample, with_sample_type};
use std::io::Write;

/// Coded bytes beyond this many are buffered in a temporary file.
const SPILL_THRESHOLD_BYTES: u64 = 32 << 20;
/// About this many samples are read at a time to measure the bit depth that they use.
const SAMPLES_PER_SCAN: usize = 1 << 16;

/// `thread_count` is that of `encoder`.
pub fn encode_file(
    command: &EncodeCommand,
    conversion: &FileConversion,
    encoder: &mut Encoder,
    thread_count: usize,
) -> Result<()> {
    let outputs = command.check_output_path(conversion)?;
    let mut image = command.open_input(conversion, Some(encoder))?;
    let is_verified = command.arguments.verify;
    let is_lossy = command.arguments.coding.is_lossy();
    // Verification reads the samples again, and so does lossy coding if it measures their depth.
    let may_read_twice = is_verified || (is_lossy && image.format().components[0].depth > 8);
    if !command.allows_strips() || (may_read_twice && image.is_small_and_compressed()) {
        image = InputImage::InMemory(image.into_raster().with_path(&conversion.name_input())?);
    }
    let mut checksums = None;
    let pending = match &mut image {
        InputImage::Streamed(image) => {
            checksums = (is_verified && !is_lossy && image.rows.is_compressed()).then(RowChecksums::default);
            let mut job = StripJob { conversion, image, checksums: checksums.as_mut() };
            outputs.write_temporary(&mut |_, writer| job.encode(encoder, writer))?
        }
        InputImage::InMemory(raster) => {
            let encoded = raster.encode(encoder).with_path(&conversion.name_input())?;
            outputs.write_temporary(&mut |_, writer| Ok(writer.write_all(&encoded)?))?
        }
    };
    pending.verify(&mut |path| {
        let reference = match (&mut image, &checksums) {
            (InputImage::Streamed(image), Some(checksums)) => ReferenceImage::Checksums(image, checksums),
            (image, _) => image.into(),
        };
        command.verify_output(conversion, reference, path, thread_count)
    })?;
    pending.persist()?;
    if let Some(route) = encoder.route() {
        command.report_backend(conversion, route, None);
    }
    command.report_dicom_attributes(conversion, image.format());
    Ok(())
}

/// The encoding of a streamed image.
struct StripJob<'a> {
    conversion: &'a FileConversion,
    image: &'a mut StreamedImage,
    /// Receives the checksums of the rows, if there is one.
    checksums: Option<&'a mut RowChecksums>,
}

impl StripJob<'_> {
    fn encode(&mut self, encoder: &mut Encoder, writer: &mut OutputWriter) -> Result<()> {
        let spill_file = (self.image.count_bytes() > SPILL_THRESHOLD_BYTES.into())
            .then(|| tempfile::tempfile_in(select_temporary_directory(&self.conversion.output)))
            .transpose()?;
        let result = with_sample_type!(self.image.sample_type(), T => self.encode_as::<T>(encoder, writer, spill_file));
        result.map_err(|error| {
            let error = match error {
                // The encoder does I/O only on the output.
                StripError::Codec(error @ Error::Io(_)) => return error.into(),
                StripError::Codec(error) => error.into(),
                StripError::Closure(error) => error,
            };
            InputError(error.context(self.conversion.name_input().display().to_string())).into()
        })
    }

    /// `T` is the sample type of the image.
    fn encode_as<T: Sample>(
        &mut self,
        encoder: &mut Encoder,
        writer: &mut OutputWriter,
        spill_file: Option<std::fs::File>,
    ) -> Result<(), StripError> {
        let mut row_encoder =
            encoder.rows_with::<T, _>(self.image.format.clone(), self.image.metadata.clone(), writer)?;
        if let Some(file) = spill_file {
            row_encoder = row_encoder.spill(file, SPILL_THRESHOLD_BYTES);
        }
        measure_depth(self.image, &mut row_encoder).map_err(StripError::Closure)?;
        row_encoder.fill_strips(|mut strip| self.fill_strip(bytemuck::cast_slice_mut(strip.samples_mut())))
    }

    fn fill_strip(&mut self, rows: &mut [u8]) -> Result<(), StripError> {
        self.image.rows.read_rows(rows).map_err(StripError::Closure)?;
        if let Some(checksums) = &mut self.checksums {
            checksums.push_rows(rows, self.image.row_len());
        }
        Ok(())
    }
}

/// Scans `image` until `row_encoder` knows the bit depth that the samples use, and then rewinds it.
fn measure_depth<T: Sample>(
    image: &mut StreamedImage,
    row_encoder: &mut RowEncoder<T, &mut OutputWriter>,
) -> Result<()> {
    let format = image.format.clone();
    let samples_per_row = format.width as usize * format.components.len();
    let mut samples = Vec::new();
    let mut remaining_rows = format.height;
    while remaining_rows > 0 && row_encoder.needs_measuring() {
        // An even height does not split the 2x2 cells of a Bayer image.
        let max_height = SAMPLES_PER_SCAN.div_ceil(samples_per_row).next_multiple_of(2);
        let height = remaining_rows.min(max_height as u32);
        let samples = ensure_buffer_len::<T>(&mut samples, samples_per_row * height as usize)?;
        image.rows.read_rows(bytemuck::cast_slice_mut(samples))?;
        row_encoder.measure(&Image::interleaved(Format { height, ..format.clone() }, &*samples)?)?;
        remaining_rows -= height;
    }
    image.rows.rewind()
}
