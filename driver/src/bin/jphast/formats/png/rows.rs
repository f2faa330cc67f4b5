//! Decoding the pixels of a PNG file, row by row unless it is interlaced.

use super::chunks::{IEND, READ_BUFFER_LEN};
use crate::formats::byte_order::ByteOrder;
use crate::formats::input_image::{InputImage, RowReader};
use crate::formats::make_unsigned_format;
use crate::formats::packing::{count_sample_bytes, is_packed, unpack_row};
use crate::input::Stream;
use crate::raster::{Arrangement, Raster, allocate_zeroed, ensure_buffer_len};
use anyhow::{Result, anyhow};
use jphast::{Component, Format, Seekable, Source};
use png::{DecodeOptions, Decoder, DecodingError, Transformations};
use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::rc::Rc;

/// Deflate expands a byte to at most this many.
const MAX_DEFLATE_RATIO: u64 = 1032;

pub type PixelReader = png::Reader<BufReader<PixelFile>>;

/// Reads as a copy of a file that has only the chunks which determine the samples.
#[derive(Clone)]
pub struct PixelFile {
    /// The signature and the chunks before IDAT.
    pub prefix: Vec<u8>,
    pub file: Rc<Seekable<Box<dyn Stream>>>,
    /// The IDAT chunks in `file`.
    pub image_data_ranges: VecDeque<Range<u64>>,
    pub has_colour_key: bool,
}

impl PixelFile {
    pub fn open_reader(&self) -> Result<PixelReader, DecodingError> {
        let mut options = DecodeOptions::default();
        options.set_ignore_adler32(false);
        // `read_chunks` has checked the CRCs.
        options.set_ignore_crc(true);
        let buffer_len = READ_BUFFER_LEN.min(self.file.size() as usize);
        let mut decoder = Decoder::new_with_options(BufReader::with_capacity(buffer_len, self.clone()), options);
        decoder.set_transformations(if self.has_colour_key {
            Transformations::EXPAND
        } else {
            Transformations::IDENTITY
        });
        decoder.read_info()
    }
}

impl Read for PixelFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(range) = self.image_data_ranges.front_mut().filter(|_| self.prefix.is_empty()) else {
            let len = self.prefix.as_slice().read(buffer)?;
            self.prefix.drain(..len);
            return Ok(len);
        };
        let len = (range.end - range.start).min(buffer.len() as u64) as usize;
        self.file.read_at(range.start, &mut buffer[..len])?;
        range.start += len as u64;
        if range.is_empty() {
            self.image_data_ranges.pop_front();
        }
        if self.image_data_ranges.is_empty() {
            self.prefix = IEND.into();
        }
        Ok(len)
    }
}

/// The `png` crate requires this trait, but never seeks.
impl Seek for PixelFile {
    fn seek(&mut self, _position: SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Returns the samples that `reader`, which `file` has opened, decodes to one or two bytes each.
pub fn open_rows(file: PixelFile, reader: PixelReader) -> Result<InputImage> {
    let (colour_type, depth) = reader.output_color_type();
    let info @ &png::Info { width, height, interlaced, .. } = reader.info();
    let format = make_unsigned_format(width, height, colour_type.samples(), depth as u8);
    let compressed_len: u64 = file.image_data_ranges.iter().map(|range| range.end - range.start).sum();
    let min_len = (u64::from(width) * u64::from(height) / 8).saturating_mul(info.bits_per_pixel() as u64);
    if min_len / MAX_DEFLATE_RATIO > compressed_len {
        return Err(describe_invalid_data(&reader));
    }
    if interlaced {
        return read_interlaced(reader, format).map(InputImage::InMemory);
    }
    let rows = PngRows { file, reader, component: format.components[0], next_row: 0, packed_row: Vec::new() };
    Ok(InputImage::from_rows(format, Box::new(rows)))
}

/// The messages of the `png` crate contain debug output.
fn describe_invalid_data(reader: &PixelReader) -> anyhow::Error {
    let &png::Info { width, height, .. } = reader.info();
    anyhow!("invalid PNG: its IDAT data is corrupt, or too short for {width}x{height} pixels")
}

fn read_interlaced(mut reader: PixelReader, format: Format) -> Result<Raster> {
    let Format { width, height, .. } = format;
    let component = format.components[0];
    let mut raster = Raster::allocate(format, Arrangement::Interleaved)?;
    let stored_len = reader.output_buffer_size().map_or(u128::MAX, |len| len as u128);
    let mut decode_frame = |rows: &mut [u8]| {
        reader.next_frame(rows).and_then(|_| reader.finish()).map_err(|_| describe_invalid_data(&reader))
    };
    if !is_packed(component) {
        decode_frame(raster.bytes_mut())?;
        ByteOrder::BigEndian.convert_samples(raster.bytes_mut(), count_sample_bytes(component));
        return Ok(raster);
    }
    let mut packed = allocate_zeroed(stored_len)?;
    decode_frame(&mut packed)?;
    let packed_rows = packed.chunks(packed.len() / height as usize);
    for (packed_row, row) in packed_rows.zip(raster.bytes_mut().chunks_mut(width as usize)) {
        unpack_row(packed_row, component, row);
    }
    Ok(raster)
}

struct PngRows {
    file: PixelFile,
    reader: PixelReader,
    component: Component,
    next_row: u32,
    /// A row of fewer than 8 bits per sample, as it is stored.
    packed_row: Vec<u8>,
}

impl RowReader for PngRows {
    fn read_rows(&mut self, samples: &mut [u8]) -> Result<()> {
        let &png::Info { width, height, .. } = self.reader.info();
        let sample_len = count_sample_bytes(self.component);
        let row_len = width as usize * self.reader.output_color_type().0.samples() * sample_len;
        for row in samples.chunks_mut(row_len) {
            if is_packed(self.component) {
                let packed_row = ensure_buffer_len(&mut self.packed_row, row_len)?;
                self.reader.read_row(packed_row).map_err(|_| describe_invalid_data(&self.reader))?;
                unpack_row(packed_row, self.component, row);
            } else {
                self.reader.read_row(row).map_err(|_| describe_invalid_data(&self.reader))?;
                ByteOrder::BigEndian.convert_samples(row, sample_len);
            }
            self.next_row += 1;
            if self.next_row == height {
                // Reading beyond the last row checks the zlib checksum.
                let result = self.reader.read_row(&mut []).and_then(|_| self.reader.finish());
                result.map_err(|_| describe_invalid_data(&self.reader))?;
            }
        }
        Ok(())
    }

    fn rewind(&mut self) -> Result<()> {
        if self.next_row > 0 {
            self.reader = self.file.open_reader()?;
            self.next_row = 0;
        }
        Ok(())
    }

    fn is_compressed(&self) -> bool {
        true
    }
}
