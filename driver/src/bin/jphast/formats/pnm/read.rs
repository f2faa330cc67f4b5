//! Reading the samples of a PBM, PGM, PPM or PAM file.

use super::{PnmEncoding, PnmHeader, extract_comments};
use crate::formats::byte_order::ByteOrder;
use crate::formats::input_image::{InputImage, RowReader};
use crate::formats::packing::{load_sample, store_sample, unpack_row};
use crate::formats::reader::{ImageReader, NotePrinter};
use crate::formats::source_record::{PNM_COMMENTS, PNM_MAX_VALUE, SourceRecord};
use crate::input::{Stream, read_remaining};
use crate::raster::{Arrangement, Raster, count_samples};
use anyhow::{Context, Result, bail, ensure};
use jphast::{Component, Format, Metadata};
use std::io::{BufRead, Read, Seek, SeekFrom};

pub struct PnmReader;

impl ImageReader for PnmReader {
    fn matches_signature(&self, prefix: &[u8]) -> bool {
        matches!(prefix, [b'P', b'1'..=b'7', ..])
    }

    fn read(&self, mut stream: Box<dyn Stream>, _print_note: &NotePrinter) -> Result<InputImage> {
        let header = PnmHeader::parse(&mut stream)?;
        let header_text = reread_header(&mut stream)?;
        let read_body = match header.encoding {
            PnmEncoding::Binary => return open_binary(header, &header_text, stream),
            PnmEncoding::PackedBitmap => read_packed_bitmap,
            PnmEncoding::AsciiBitmap => read_ascii_bitmap,
            PnmEncoding::Ascii => read_ascii_samples,
        };
        let body = read_remaining(&mut stream)?;
        let raster = read_body(&header, &body)?;
        // ASCII samples may have comments between them.
        let text = if header.encoding == PnmEncoding::Ascii { [header_text, body].concat() } else { header_text };
        Ok(InputImage::InMemory(raster.with_metadata(make_metadata(&header, &text))))
    }
}

/// Returns all bytes before the position of `stream`, and leaves that position unchanged.
fn reread_header(stream: &mut dyn Stream) -> Result<Vec<u8>> {
    let mut text = vec![0; stream.stream_position()? as usize];
    stream.rewind()?;
    stream.read_exact(&mut text)?;
    Ok(text)
}

/// Returns the maximum value of `header`, unless it is the maximum of its bit depth.
fn find_irregular_max_value(header: &PnmHeader) -> Option<u16> {
    Some(header.max_value).filter(|&max_value| !(u32::from(max_value) + 1).is_power_of_two())
}

/// Returns the metadata that preserves the maximum value of `header`, and the comments in `text`.
fn make_metadata(header: &PnmHeader, text: &[u8]) -> Metadata {
    let mut record = SourceRecord::default();
    if let Some(max_value) = find_irregular_max_value(header) {
        record.push(PNM_MAX_VALUE, max_value.to_be_bytes());
    }
    let comments = extract_comments(text);
    if !comments.is_empty() {
        record.push(PNM_COMMENTS, comments);
    }
    record.to_metadata()
}

fn check_sample(sample: u32, max_value: u16) -> Result<()> {
    ensure!(sample <= max_value.into(), "a sample is {sample}, but the header's maximum value is {max_value}");
    Ok(())
}

/// Some writers end the file with a newline. Anything else in the `trailer_len` bytes of `trailer` would be lost.
fn check_trailer(trailer: &mut dyn BufRead, trailer_len: u128) -> Result<()> {
    for byte in trailer.bytes() {
        ensure!(byte?.is_ascii_whitespace(), "{trailer_len} bytes follow the samples; only one image can be preserved");
    }
    Ok(())
}

fn check_body_len(actual_len: u128, expected_len: u128) -> Result<()> {
    ensure!(
        actual_len >= expected_len,
        "the file is truncated: {actual_len} bytes of samples, expected {expected_len}"
    );
    Ok(())
}

fn read_packed_bitmap(header: &PnmHeader, body: &[u8]) -> Result<Raster> {
    let Format { width, height, .. } = header.format;
    let packed_row_len = width.div_ceil(8) as usize;
    check_body_len(body.len() as u128, packed_row_len as u128 * u128::from(height))?;
    let (packed_rows, mut trailer) = body.split_at(packed_row_len * height as usize);
    let trailer_len = trailer.len() as u128;
    check_trailer(&mut trailer, trailer_len)?;
    let mut raster = Raster::allocate(header.format.clone(), Arrangement::Interleaved)?;
    for (packed_row, row) in packed_rows.chunks(packed_row_len).zip(raster.bytes_mut().chunks_mut(width as usize)) {
        unpack_row(packed_row, Component::unsigned(1), row);
        // In PBM, 1 is black.
        row.iter_mut().for_each(|sample| *sample ^= 1);
    }
    Ok(raster)
}

fn read_ascii_bitmap(header: &PnmHeader, body: &[u8]) -> Result<Raster> {
    let digits: Vec<u8> = body.iter().copied().filter(|byte| !matches!(byte, b' ' | b'\t'..=b'\r')).collect();
    let mut raster = allocate_for_ascii(header, digits.len())?;
    for (index, (sample, digit)) in raster.bytes_mut().iter_mut().zip(digits).enumerate() {
        *sample = match digit {
            b'0' => 1,
            b'1' => 0,
            _ => bail!("sample {index} is '{}', expected 0 or 1", digit.escape_ascii()),
        };
    }
    Ok(raster)
}

fn read_ascii_samples(header: &PnmHeader, body: &[u8]) -> Result<Raster> {
    let text = String::from_utf8_lossy(body);
    let words = text.lines().flat_map(|line| line.split('#').take(1)).flat_map(str::split_ascii_whitespace);
    let parse_word =
        |(index, word): (usize, &str)| word.parse().with_context(|| format!("sample {index} is {word:.20}"));
    let values = words.enumerate().map(parse_word).collect::<Result<Vec<u16>>>()?;
    let mut raster = allocate_for_ascii(header, values.len())?;
    for (sample, value) in raster.bytes_mut().chunks_mut(header.sample_len()).zip(values) {
        check_sample(value.into(), header.max_value)?;
        store_sample(value.into(), sample);
    }
    Ok(raster)
}

/// Allocates the image of `header`, if it has `sample_count` samples.
fn allocate_for_ascii(header: &PnmHeader, sample_count: usize) -> Result<Raster> {
    let expected = count_samples(&header.format);
    ensure!(sample_count as u128 == expected, "it has {sample_count} samples, expected {expected}");
    Raster::allocate(header.format.clone(), Arrangement::Interleaved)
}

/// The samples of a binary PGM, PPM or PAM file.
struct BinaryRows {
    header: PnmHeader,
    stream: Box<dyn Stream>,
    /// The offset of the first sample in `stream`.
    data_offset: u64,
}

/// Checks that `stream`, which starts with `header_text`, has exactly the samples that `header` declares.
fn open_binary(header: PnmHeader, header_text: &[u8], mut stream: Box<dyn Stream>) -> Result<InputImage> {
    let data_offset = header_text.len() as u64;
    let expected_len = header.count_binary_bytes();
    let actual_len = u128::from(stream.seek(SeekFrom::End(0))? - data_offset);
    check_body_len(actual_len, expected_len)?;
    if actual_len > expected_len {
        stream.seek(SeekFrom::Start(data_offset))?;
        // One byte of white space ends the header, so the LF would be read as a sample and shift all the others.
        let ends_in_crlf = header_text.ends_with(b"\r") && stream.fill_buf()?.starts_with(b"\n");
        ensure!(!ends_in_crlf, "a binary PNM header cannot end in CR LF");
        stream.seek(SeekFrom::Start(data_offset + expected_len as u64))?;
        check_trailer(&mut stream, actual_len - expected_len)?;
    }
    stream.seek(SeekFrom::Start(data_offset))?;
    let metadata = make_metadata(&header, header_text);
    let format = header.format.clone();
    Ok(InputImage::from_rows(format, Box::new(BinaryRows { header, stream, data_offset })).with_metadata(metadata))
}

impl RowReader for BinaryRows {
    fn read_rows(&mut self, samples: &mut [u8]) -> Result<()> {
        self.stream.read_exact(samples)?;
        ByteOrder::BigEndian.convert_samples(samples, self.header.sample_len());
        // The encoder checks only the bit depth, and the writer would clamp a sample above the maximum value.
        let Some(max_value) = find_irregular_max_value(&self.header) else { return Ok(()) };
        let max_sample = match self.header.sample_len() {
            1 => samples.iter().copied().max().map(u32::from),
            _ => samples.as_chunks::<2>().0.iter().map(|sample| load_sample(sample)).max(),
        };
        check_sample(max_sample.unwrap_or(0), max_value)
    }

    fn rewind(&mut self) -> Result<()> {
        self.stream.seek(SeekFrom::Start(self.data_offset))?;
        Ok(())
    }
}
