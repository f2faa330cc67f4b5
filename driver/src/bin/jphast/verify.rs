//! `--verify`: reads an output back from disk and compares it with its input.

use crate::formats::{self, InputImage, StreamedImage};
use crate::input::{self, CompressedInput};
use crate::raster::{Raster, SampleSink, count_samples, ensure_buffer_len, open_strip_decoder, sum_squared_errors};
use anyhow::{Result, ensure};
use jphast::{Backend, Container, Decoder, Format, Metadata};
use std::path::Path;

/// The image that an output was encoded from.
pub enum ReferenceImage<'a> {
    /// Its rows are read again.
    Streamed(&'a mut StreamedImage),
    /// Its rows had these checksums when they were encoded losslessly.
    Checksums(&'a StreamedImage, &'a RowChecksums),
    InMemory(&'a Raster),
}

impl<'a> From<&'a mut InputImage> for ReferenceImage<'a> {
    fn from(image: &'a mut InputImage) -> Self {
        match image {
            InputImage::Streamed(image) => Self::Streamed(image),
            InputImage::InMemory(raster) => Self::InMemory(raster),
        }
    }
}

/// Checks that the file at `path` has the format and metadata of `reference`, and returns the mean squared error of
/// its samples.
pub fn compare_encoded(reference: ReferenceImage, path: &Path, thread_count: usize) -> Result<f64> {
    let encoded = &input::open_compressed(path)?;
    let decoder = &mut Decoder::new().threads(thread_count).max_memory(u64::MAX).backend(Backend::Cpu);
    match reference {
        ReferenceImage::Streamed(image) => {
            compare_headers(encoded, &image.format, &image.metadata)?;
            Ok(compare_strips(image, decoder, encoded)? / count_samples(&image.format) as f64)
        }
        ReferenceImage::Checksums(image, expected) => {
            compare_headers(encoded, &image.format, &image.metadata)?;
            let mut actual = RowChecksums::default();
            decode_strips(decoder, encoded, &image.stored_format, &mut |rows| {
                actual.push_rows(rows, image.row_len());
                Ok(())
            })?;
            ensure!(actual == *expected, "its samples differ");
            Ok(0.0)
        }
        ReferenceImage::InMemory(raster) => {
            compare_headers(encoded, raster.format(), raster.metadata())?;
            let mut decoded = raster.allocate_like()?;
            decoded.decode_from(decoder, encoded)?;
            let squared_error = sum_squared_errors(raster.sample_type(), raster.bytes(), decoded.bytes());
            Ok(squared_error / count_samples(raster.format()) as f64)
        }
    }
}

/// Checks that the file at `path` has the bytes `transcoded`, and decodes to the same samples as `original`.
pub fn compare_transcoded(
    original: &[u8],
    transcoded: &[u8],
    path: &Path,
    create_decoder: &dyn Fn() -> Decoder,
) -> Result<()> {
    ensure!(std::fs::read(path)? == transcoded, "its bytes differ from the result of transcoding");
    let format = jphast::info(original)?.format;
    ensure!(jphast::info(transcoded)?.format.components == format.components, "its components differ");
    let mut original_decoder = create_decoder();
    let mut transcoded_decoder = create_decoder();
    let original = CompressedInput::InMemory(original.to_vec());
    let written = input::open_compressed(path)?;
    let mut expected_strips = open_strip_decoder(&mut original_decoder, &original, &format)?;
    let mut actual_strips = open_strip_decoder(&mut transcoded_decoder, &written, &format)?;
    while let Some(expected) = expected_strips.decode_strip()? {
        ensure!(actual_strips.decode_strip()? == Some(expected), "its samples differ");
    }
    Ok(())
}

/// The metadata includes the source record, and thereby everything else that is preserved of the input file.
fn compare_headers(encoded: &CompressedInput, expected_format: &Format, expected_metadata: &Metadata) -> Result<()> {
    let info = jphast::info(encoded)?;
    let mut actual_format = info.format;
    // A bare codestream declares neither a colour space nor alpha.
    if info.container == Container::Codestream {
        actual_format.colour = expected_format.colour;
        actual_format.alpha = expected_format.alpha;
    }
    ensure!(actual_format == *expected_format, "its size, components or colour space differ");
    let mut actual_metadata = jphast::metadata(encoded)?;
    if let Some((actual, expected)) = actual_metadata.resolution.zip(expected_metadata.resolution)
        && formats::is_same_resolution(actual, expected)
    {
        actual_metadata.resolution = Some(expected);
    }
    ensure!(actual_metadata == *expected_metadata, "its metadata differs");
    Ok(())
}

/// Returns the sum of squared errors, with only one strip of each image in memory.
fn compare_strips(image: &mut StreamedImage, decoder: &mut Decoder, encoded: &CompressedInput) -> Result<f64> {
    let sample_type = image.sample_type();
    let mut expected = Vec::new();
    let mut squared_error = 0.0;
    image.rows.rewind()?;
    decode_strips(decoder, encoded, &image.stored_format, &mut |actual| {
        let expected = ensure_buffer_len(&mut expected, actual.len())?;
        image.rows.read_rows(expected)?;
        squared_error += sum_squared_errors(sample_type, expected, actual);
        Ok(())
    })?;
    Ok(squared_error)
}

fn decode_strips(
    decoder: &mut Decoder,
    encoded: &CompressedInput,
    format: &Format,
    sink: &mut SampleSink,
) -> Result<()> {
    let mut strips = open_strip_decoder(decoder, encoded, format)?;
    while let Some(strip) = strips.decode_strip()? {
        sink(strip)?;
    }
    Ok(())
}

/// The CRC-32 of each row of an image. They verify a lossless output without decompressing its input again.
#[derive(Default, PartialEq)]
pub struct RowChecksums(Vec<u32>);

impl RowChecksums {
    /// Appends the checksums of `rows`, each of which has `row_len` bytes.
    pub fn push_rows(&mut self, rows: &[u8], row_len: usize) {
        self.0.extend(rows.chunks(row_len).map(crc32fast::hash));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::RowReader;
    use jphast::{Component, Image, Settings};

    struct UnreadableRows;

    impl RowReader for UnreadableRows {
        fn read_rows(&mut self, _samples: &mut [u8]) -> Result<()> {
            anyhow::bail!("the input was read again")
        }

        fn rewind(&mut self) -> Result<()> {
            Ok(())
        }
    }

    #[test]
    fn row_checksums_detect_one_changed_sample() {
        let format = Format::new(5, 4, vec![Component::unsigned(8)]);
        let mut samples: Vec<u8> = (0..20).collect();
        let encoded = jphast::encode(&Image::interleaved(format.clone(), &samples[..]).unwrap(), &Settings::default());
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, encoded.unwrap()).unwrap();
        let InputImage::Streamed(image) = InputImage::from_rows(format, Box::new(UnreadableRows)) else { panic!() };
        let verify_against = |samples: &[u8]| {
            let mut checksums = RowChecksums::default();
            checksums.push_rows(samples, 5);
            compare_encoded(ReferenceImage::Checksums(&image, &checksums), file.path(), 1)
                .map_err(|error| error.to_string())
        };
        assert_eq!(verify_against(&samples), Ok(0.0));
        samples[19] ^= 1;
        assert_eq!(verify_against(&samples), Err("its samples differ".into()));
    }
}
