//! Decoding the strips or tiles of a TIFF image.

use super::compression::{ByteCodec, ChunkShape};
use super::layout::{ChunkCodec, ChunkLayout, ChunkPosition, Predictor};
use crate::formats::byte_order::ByteOrder;
use crate::formats::packing::{count_sample_bytes, is_packed, load_sample, store_sample, unpack_row};
use crate::input::Stream;
use crate::raster::{allocate_zeroed, ensure_buffer_len};
use anyhow::{Context, Result, ensure};
use jphast::{Component, Seekable, Source};
use std::ops::Range;

pub struct SampleReader {
    pub file: Seekable<Box<dyn Stream>>,
    pub layout: ChunkLayout,
    pub sample: Component,
    pub chunk_ranges: Vec<Range<u64>>,
    /// The bits of each sample in a sparse chunk.
    pub fill_value: u32,
}

impl SampleReader {
    /// The bytes of a decoded row in one plane.
    pub fn plane_row_len(&self) -> usize {
        self.layout.width * self.layout.channel_count * count_sample_bytes(self.sample)
    }

    /// Decodes `rows`, which [`ChunkLayout::select_rows`] has returned, in native byte order. The planes start
    /// `plane_stride` bytes apart in `samples`. `tile_buffer` is scratch memory.
    pub fn decode_rows(
        &self,
        rows: Range<usize>,
        samples: &mut [u8],
        plane_stride: usize,
        tile_buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let &ChunkLayout { width, is_tiled, .. } = &self.layout;
        let row_len = self.plane_row_len();
        let pixel_len = row_len / width;
        for index in self.layout.list_chunks_in_row(rows.start) {
            let ChunkPosition { plane, left, top, shape } = self.layout.locate_chunk(index);
            let context = || format!("{} {index}", if is_tiled { "tile" } else { "strip" });
            let range = self.locate_rows(index, shape, rows.start - top..rows.end - top).with_context(context)?;
            let shape = ChunkShape { row_count: rows.len(), ..shape };
            let destination = &mut samples[plane * plane_stride..][..rows.len() * row_len];
            if shape.width == width {
                self.decode_chunk(&range, shape, destination).with_context(context)?;
                continue;
            }
            let tile = ensure_buffer_len(tile_buffer, shape.width * rows.len() * pixel_len)?;
            self.decode_chunk(&range, shape, tile).with_context(context)?;
            let visible_len = shape.width.min(width - left) * pixel_len;
            for (source, target) in tile.chunks(shape.width * pixel_len).zip(destination.chunks_mut(row_len)) {
                target[left * pixel_len..][..visible_len].copy_from_slice(&source[..visible_len]);
            }
        }
        Ok(())
    }

    /// Returns the bytes in the file that `rows` of the chunk at `index` are decoded from. The chunk has `shape`.
    fn locate_rows(&self, index: usize, shape: ChunkShape, rows: Range<usize>) -> Result<Range<u64>> {
        let range = self.chunk_ranges[index].clone();
        if range.is_empty() || !self.layout.has_addressable_rows() {
            return Ok(range);
        }
        let actual_len = range.end - range.start;
        let expected_len = self.layout.count_stored_bytes(shape, self.sample.depth) as u64;
        ensure!(actual_len >= expected_len, "it is truncated: {actual_len} bytes, expected {expected_len}");
        let row_len = expected_len / shape.row_count as u64;
        Ok(range.start + rows.start as u64 * row_len..range.start + rows.end as u64 * row_len)
    }

    fn decode_chunk(&self, range: &Range<u64>, shape: ChunkShape, output: &mut [u8]) -> Result<()> {
        let sample_len = count_sample_bytes(self.sample);
        let row_len = output.len() / shape.row_count;
        match self.layout.codec {
            _ if range.is_empty() => {
                output.chunks_mut(sample_len).for_each(|bytes| store_sample(self.fill_value, bytes))
            }
            ChunkCodec::Image(ref codec) => codec.decompress(&self.read_range(range)?, shape, output)?,
            ChunkCodec::Bytes(codec) if is_packed(self.sample) || self.layout.subsampling != [1, 1] => {
                let mut stored = allocate_zeroed(self.layout.count_stored_bytes(shape, self.sample.depth) as u128)?;
                self.decompress(codec, range, &mut stored)?;
                self.expand_samples(&mut stored, shape, output);
            }
            ChunkCodec::Bytes(codec) => {
                self.decompress(codec, range, output)?;
                if self.layout.predictor == Predictor::FloatingPoint {
                    output
                        .chunks_mut(row_len)
                        .for_each(|row| undo_float_prediction(row, shape.channel_count, sample_len));
                    return Ok(());
                }
                self.layout.byte_order.convert_samples(output, sample_len);
                if self.layout.predictor == Predictor::Horizontal {
                    output.chunks_mut(row_len).for_each(|row| undo_differencing(row, shape.channel_count, sample_len));
                }
            }
        }
        Ok(())
    }

    fn read_range(&self, range: &Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = allocate_zeroed::<u8>((range.end - range.start).into())?;
        self.file.read_at(range.start, &mut bytes)?;
        if self.layout.is_low_bit_first {
            bytes.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        Ok(bytes)
    }

    fn decompress(&self, codec: ByteCodec, range: &Range<u64>, output: &mut [u8]) -> Result<()> {
        let is_verbatim = codec == ByteCodec::Uncompressed && !self.layout.is_low_bit_first;
        if is_verbatim && range.end - range.start >= output.len() as u64 {
            return Ok(self.file.read_at(range.start, output)?);
        }
        codec.decompress(&self.read_range(range)?, output)
    }

    /// Unpacks the samples in `stored`, or repeats their chroma.
    fn expand_samples(&self, stored: &mut [u8], shape: ChunkShape, output: &mut [u8]) {
        if self.layout.subsampling != [1, 1] {
            return repeat_chroma(stored, self.layout.subsampling, shape.width, output);
        }
        // Unlike other packed depths, 24 bits follow the file's byte order.
        if self.sample.depth == 24 && self.layout.byte_order == ByteOrder::LittleEndian {
            stored.chunks_mut(3).for_each(<[u8]>::reverse);
        }
        let rows = stored.chunks(stored.len() / shape.row_count).zip(output.chunks_mut(output.len() / shape.row_count));
        rows.for_each(|(packed, samples)| unpack_row(packed, self.sample, samples));
    }
}

/// Expands data units, each a block of luma followed by Cb and Cr (TIFF 6.0 section 21), to pixels of three samples.
fn repeat_chroma(units: &[u8], subsampling: [usize; 2], width: usize, output: &mut [u8]) {
    let [columns, rows] = subsampling;
    let luma_count = columns * rows;
    for (y, row) in output.chunks_mut(3 * width).enumerate() {
        for (x, pixel) in row.chunks_mut(3).enumerate() {
            let unit = &units[(y / rows * width.div_ceil(columns) + x / columns) * (luma_count + 2)..];
            pixel.copy_from_slice(&[unit[y % rows * columns + x % columns], unit[luma_count], unit[luma_count + 1]]);
        }
    }
}

/// Undoes Predictor 2 (TIFF 6.0 section 14) in one row.
fn undo_differencing(row: &mut [u8], channel_count: usize, sample_len: usize) {
    fn accumulate<const SAMPLE_LEN: usize>(row: &mut [u8], channel_count: usize) {
        let samples = row.as_chunks_mut::<SAMPLE_LEN>().0;
        for mut index in 0..channel_count {
            let mut sum = 0u32;
            while index < samples.len() {
                sum = sum.wrapping_add(load_sample(&samples[index]));
                store_sample(sum, &mut samples[index]);
                index += channel_count;
            }
        }
    }
    match sample_len {
        1 => accumulate::<1>(row, channel_count),
        2 => accumulate::<2>(row, channel_count),
        _ => accumulate::<4>(row, channel_count),
    }
}

/// Undoes Predictor 3 (TIFF TechNote 3) in one row, which has differenced byte planes, most significant first.
fn undo_float_prediction(row: &mut [u8], channel_count: usize, sample_len: usize) {
    undo_differencing(row, channel_count, 1);
    let planes = row.to_vec();
    for (byte_index, plane) in planes.chunks(planes.len() / sample_len).enumerate() {
        row.chunks_mut(sample_len).zip(plane).for_each(|(sample, byte)| sample[byte_index] = *byte);
    }
    ByteOrder::BigEndian.convert_samples(row, sample_len);
}
