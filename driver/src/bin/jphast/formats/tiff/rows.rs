//! Reading a TIFF image row by row, with at most one row of strips or tiles in memory.

use super::UNREADABLE;
use super::conversion::PixelConversion;
use super::samples::SampleReader;
use crate::formats::input_image::{InputImage, MAX_SMALL_IMAGE_LEN, RowReader};
use crate::formats::packing::count_sample_bytes;
use crate::raster::{Arrangement, Raster, count_image_bytes, ensure_buffer_len};
use anyhow::{Context, Result};
use jphast::Format;
use std::ops::Range;

/// Uncompressed planes are interleaved in portions of about this many bytes, which stay in the cache.
const INTERLEAVED_PORTION_LEN: usize = 1 << 20;

struct TiffRows {
    reader: SampleReader,
    conversion: Option<PixelConversion>,
    next_row: usize,
    /// The planes of `buffered_rows`, one after another.
    row_buffer: Vec<u8>,
    buffered_rows: Range<usize>,
    tile_buffer: Vec<u8>,
}

/// Returns the image of `format` that `reader` decodes, with `conversion` applied.
pub fn open_rows(reader: SampleReader, conversion: Option<PixelConversion>, format: Format) -> Result<InputImage> {
    // The encoder takes complete planes as they are, but strips only if they are interleaved.
    if reader.layout.plane_count > 1 && conversion.is_none() && count_image_bytes(&format) <= MAX_SMALL_IMAGE_LEN {
        return read_planes(&reader, format).map(InputImage::InMemory);
    }
    Ok(stream_rows(reader, conversion, format))
}

/// As [`open_rows`], and the image is always interleaved.
pub fn stream_rows(reader: SampleReader, conversion: Option<PixelConversion>, format: Format) -> InputImage {
    let rows = TiffRows {
        reader,
        conversion,
        next_row: 0,
        row_buffer: Vec::new(),
        buffered_rows: 0..0,
        tile_buffer: Vec::new(),
    };
    InputImage::from_rows(format, Box::new(rows))
}

fn read_planes(reader: &SampleReader, format: Format) -> Result<Raster> {
    let mut raster = Raster::allocate(format, Arrangement::Planar)?;
    let height = reader.layout.height;
    let row_len = reader.plane_row_len();
    let mut tile_buffer = Vec::new();
    let mut next_row = 0;
    while next_row < height {
        let rows = reader.layout.select_rows(next_row, height);
        let samples = &mut raster.bytes_mut()[next_row * row_len..];
        next_row = rows.end;
        reader.decode_rows(rows, samples, height * row_len, &mut tile_buffer)?;
    }
    Ok(raster)
}

impl RowReader for TiffRows {
    fn read_rows(&mut self, mut samples: &mut [u8]) -> Result<()> {
        while !samples.is_empty() {
            let row_count = self.read_some_rows(samples).context(UNREADABLE)?;
            let (rows, remainder) = samples.split_at_mut(row_count * self.row_len());
            if let Some(conversion) = &self.conversion {
                conversion.convert_from_tiff(rows);
            }
            self.next_row += row_count;
            samples = remainder;
        }
        Ok(())
    }

    fn rewind(&mut self) -> Result<()> {
        self.next_row = 0;
        Ok(())
    }

    fn is_compressed(&self) -> bool {
        !self.reader.layout.has_addressable_rows()
    }
}

impl TiffRows {
    /// The bytes of an interleaved row.
    fn row_len(&self) -> usize {
        self.reader.plane_row_len() * self.reader.layout.plane_count
    }

    /// Fills the start of `samples` with at least one row, and returns their number.
    fn read_some_rows(&mut self, samples: &mut [u8]) -> Result<usize> {
        let row_len = self.row_len();
        let max_row_count = samples.len() / row_len;
        if !self.buffered_rows.contains(&self.next_row) {
            let is_planar = self.reader.layout.plane_count > 1;
            let preferred_count = if is_planar { INTERLEAVED_PORTION_LEN.div_ceil(row_len) } else { max_row_count };
            let rows = self.reader.layout.select_rows(self.next_row, preferred_count);
            let plane_len = rows.len() * self.reader.plane_row_len();
            if !is_planar && rows.len() <= max_row_count {
                self.reader.decode_rows(rows.clone(), samples, plane_len, &mut self.tile_buffer)?;
                return Ok(rows.len());
            }
            let planes = ensure_buffer_len(&mut self.row_buffer, rows.len() * row_len)?;
            self.reader.decode_rows(rows.clone(), planes, plane_len, &mut self.tile_buffer)?;
            self.buffered_rows = rows;
        }
        let row_count = max_row_count.min(self.buffered_rows.end - self.next_row);
        for (y, row) in (self.next_row..).zip(samples.chunks_mut(row_len).take(row_count)) {
            self.copy_buffered_row(y, row);
        }
        Ok(row_count)
    }

    /// Interleaves the planes of row `y` into `row`.
    fn copy_buffered_row(&self, y: usize, row: &mut [u8]) {
        let plane_row_len = self.reader.plane_row_len();
        let planes = self.row_buffer.chunks(self.buffered_rows.len() * plane_row_len);
        let offset = (y - self.buffered_rows.start) * plane_row_len;
        let plane_rows: Vec<_> =
            planes.take(self.reader.layout.plane_count).map(|plane| &plane[offset..][..plane_row_len]).collect();
        match count_sample_bytes(self.reader.sample) {
            1 => interleave_row::<1>(&plane_rows, row),
            2 => interleave_row::<2>(&plane_rows, row),
            _ => interleave_row::<4>(&plane_rows, row),
        }
    }
}

fn interleave_row<const SAMPLE_LEN: usize>(plane_rows: &[&[u8]], row: &mut [u8]) {
    match *plane_rows {
        [only] => row.copy_from_slice(only),
        [first, second, third] => {
            let [first, second, third] = [first, second, third].map(|plane| plane.as_chunks::<SAMPLE_LEN>().0);
            let pixels = row.as_chunks_mut().0.as_chunks_mut().0;
            for (pixel, ((first, second), third)) in pixels.iter_mut().zip(first.iter().zip(second).zip(third)) {
                *pixel = [*first, *second, *third];
            }
        }
        _ => {
            let samples = row.as_chunks_mut::<SAMPLE_LEN>().0;
            for (index, plane) in plane_rows.iter().enumerate() {
                for (pixel, sample) in samples.chunks_exact_mut(plane_rows.len()).zip(plane.as_chunks().0) {
                    pixel[index] = *sample;
                }
            }
        }
    }
}
