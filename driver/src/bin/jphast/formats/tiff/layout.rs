//! Where a TIFF image's strips or tiles, both called chunks here, are stored, and how they are compressed.

use super::compression::{ByteCodec, ChunkShape, ImageCodec};
use super::photometric::{ITU_LAB, YCBCR};
use crate::formats::byte_order::ByteOrder;
use crate::formats::ifd::{Directory, IfdReader, tag};
use crate::formats::packing::is_packed;
use anyhow::{Context, Result, bail, ensure};
use hayro_ccitt::EncodingMode;
use jphast::{Component, Source};
use std::ops::Range;

#[derive(Clone, PartialEq, Eq)]
pub enum ChunkCodec {
    Bytes(ByteCodec),
    Image(ImageCodec),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Predictor {
    None,
    Horizontal,
    FloatingPoint,
}

pub struct ChunkLayout {
    pub width: usize,
    pub height: usize,
    chunk_width: usize,
    chunk_height: usize,
    pub is_tiled: bool,
    /// SamplesPerPixel if the samples are stored separately, and otherwise 1.
    pub plane_count: usize,
    /// The samples of a pixel in one chunk.
    pub channel_count: usize,
    pub codec: ChunkCodec,
    pub predictor: Predictor,
    pub is_low_bit_first: bool,
    pub byte_order: ByteOrder,
    /// The horizontal and vertical chroma subsampling factors. They are 1 if the codec upsamples the chroma.
    pub subsampling: [usize; 2],
}

/// The position of a strip or tile in the image.
pub struct ChunkPosition {
    pub plane: usize,
    pub left: usize,
    pub top: usize,
    pub shape: ChunkShape,
}

impl ChunkLayout {
    pub fn parse(directory: &Directory) -> Result<Self> {
        let get_size = |tag, name| {
            let size = directory.get_integer::<u32>(tag)?.filter(|&size| size > 0);
            size.map(|size| size as usize).with_context(|| format!("{name} is missing or 0"))
        };
        let width = get_size(tag::IMAGE_WIDTH, "ImageWidth")?;
        let height = get_size(tag::IMAGE_LENGTH, "ImageLength")?;
        let is_tiled = directory.contains(tag::TILE_WIDTH);
        let (chunk_width, chunk_height) = match is_tiled {
            true => (get_size(tag::TILE_WIDTH, "TileWidth")?, get_size(tag::TILE_LENGTH, "TileLength")?),
            false => (width, get_size(tag::ROWS_PER_STRIP, "RowsPerStrip").unwrap_or(height)),
        };
        let sample_count = usize::from(directory.get_integer::<u16>(tag::SAMPLES_PER_PIXEL)?.unwrap_or(1).max(1));
        let plane_count = if get_two_valued_tag(directory, tag::PLANAR_CONFIGURATION)? == 2 { sample_count } else { 1 };
        let photometric = directory.get_integer::<u16>(tag::PHOTOMETRIC)?;
        let codec = parse_codec(directory, photometric == Some(YCBCR) && plane_count == 1)?;
        let subsampling = match (photometric, &codec, &directory.get_integers::<u8>(tag::YCBCR_SUBSAMPLING)?[..]) {
            (_, ChunkCodec::Image(ImageCodec::Jpeg { converts_ycbcr: true, .. }), _) => [1, 1],
            (Some(YCBCR | ITU_LAB), _, &[horizontal, vertical]) => [horizontal.into(), vertical.into()],
            (Some(YCBCR), ..) => [2, 2],
            _ => [1, 1],
        };
        let is_jpeg = matches!(codec, ChunkCodec::Image(ImageCodec::Jpeg { .. }));
        Ok(Self {
            width,
            height,
            chunk_width,
            chunk_height,
            is_tiled,
            plane_count,
            channel_count: sample_count / plane_count,
            predictor: parse_predictor(directory, &codec)?,
            codec,
            is_low_bit_first: get_two_valued_tag(directory, tag::FILL_ORDER)? == 2 && !is_jpeg,
            byte_order: directory.byte_order(),
            subsampling,
        })
    }

    /// Checks that the compression, the predictor and the subsampling apply to samples of the type `sample`.
    pub fn check_sample_type(&self, sample: Component) -> Result<()> {
        let depth = sample.depth;
        if let ChunkCodec::Image(codec) = &self.codec {
            let expected = if matches!(codec, ImageCodec::Fax { .. }) { 1 } else { 8 };
            ensure!(depth == expected, "its compression is supported for {expected}-bit samples, not {depth}-bit ones");
            ensure!(depth == 8 || self.channel_count == 1, "CCITT compression requires one sample for each pixel");
        }
        match self.predictor {
            Predictor::None => {}
            Predictor::Horizontal => {
                ensure!(!is_packed(sample), "Predictor 2 is not supported for {depth}-bit samples")
            }
            Predictor::FloatingPoint => ensure!(sample.float, "Predictor 3 requires floating-point samples"),
        }
        let is_unpredicted_bytes = matches!(self.codec, ChunkCodec::Bytes(_)) && self.predictor == Predictor::None;
        let are_factors_valid = self.subsampling.iter().all(|factor| matches!(factor, 1 | 2 | 4));
        ensure!(
            self.subsampling == [1, 1]
                || (are_factors_valid && is_unpredicted_bytes && depth == 8 && self.channel_count == 3),
            "YCbCrSubSampling {:?} is supported only for three interleaved 8-bit samples without a predictor",
            self.subsampling
        );
        let chunk_sample_count = [self.chunk_width, self.chunk_height.min(self.height), self.channel_count];
        let chunk_sample_count: u128 = chunk_sample_count.iter().map(|&size| size as u128).product();
        ensure!(
            chunk_sample_count < isize::MAX as u128 / 64,
            "a strip or tile of {chunk_sample_count} samples is too large"
        );
        Ok(())
    }

    /// Whether any rows of a chunk can be read without the others.
    pub fn has_addressable_rows(&self) -> bool {
        self.codec == ChunkCodec::Bytes(ByteCodec::Uncompressed) && self.subsampling == [1, 1]
    }

    /// Returns the rows from `first_row` on that are decoded together: those of one row of chunks, but at most
    /// `preferred_count` if they are addressable. Otherwise `first_row` must be the top of a chunk.
    pub fn select_rows(&self, first_row: usize, preferred_count: usize) -> Range<usize> {
        let remaining_count = (self.chunk_height - first_row % self.chunk_height).min(self.height - first_row);
        first_row
            ..first_row
                + if self.has_addressable_rows() { remaining_count.min(preferred_count) } else { remaining_count }
    }

    /// Returns the indices of the chunks that contain row `y`, in all planes.
    pub fn list_chunks_in_row(&self, y: usize) -> impl Iterator<Item = usize> {
        let column_count = self.width.div_ceil(self.chunk_width);
        let chunks_per_plane = column_count * self.height.div_ceil(self.chunk_height);
        let first_index = y / self.chunk_height * column_count;
        (0..self.plane_count).flat_map(move |plane| (plane * chunks_per_plane + first_index..).take(column_count))
    }

    /// Returns the chunk at `index` in StripOffsets or TileOffsets.
    pub fn locate_chunk(&self, index: usize) -> ChunkPosition {
        let column_count = self.width.div_ceil(self.chunk_width);
        let chunk_row_count = self.height.div_ceil(self.chunk_height);
        let top = index / column_count % chunk_row_count * self.chunk_height;
        let shape = ChunkShape {
            width: self.chunk_width,
            row_count: self.chunk_height.min(self.height - top),
            channel_count: self.channel_count,
            max_row_count: self.chunk_height,
        };
        ChunkPosition {
            plane: index / column_count / chunk_row_count,
            left: index % column_count * self.chunk_width,
            top,
            shape,
        }
    }

    /// Returns the bytes of a chunk of `shape` before compression.
    pub fn count_stored_bytes(&self, shape: ChunkShape, depth: u8) -> usize {
        match self.subsampling {
            [1, 1] => (shape.width * shape.channel_count * usize::from(depth)).div_ceil(8) * shape.row_count,
            [columns, rows] => shape.width.div_ceil(columns) * shape.row_count.div_ceil(rows) * (columns * rows + 2),
        }
    }

    /// Returns the bytes of each chunk in the file; an empty range if it is sparse. `other_ranges` are the bytes that
    /// belong to directories and their values.
    pub fn find_chunk_ranges(
        &self,
        directory: &Directory,
        depth: u8,
        other_ranges: &[Range<u64>],
        file_len: u64,
    ) -> Result<Vec<Range<u64>>> {
        let mut ranges = list_declared_ranges(directory)?;
        let counts = [self.width.div_ceil(self.chunk_width), self.height.div_ceil(self.chunk_height), self.plane_count];
        let expected: u128 = counts.iter().map(|&count| count as u128).product();
        while ranges.len() as u128 > expected && ranges.pop_if(|range| range.is_empty()).is_some() {}
        ensure!(ranges.len() as u128 == expected, "it has {} strips or tiles, expected {expected}", ranges.len());

        let occupied = other_ranges.iter().chain(&ranges).filter(|range| !range.is_empty());
        let mut boundaries: Vec<_> = occupied.clone().map(|range| range.start).collect();
        boundaries.sort_unstable();
        let is_uncompressed = self.codec == ChunkCodec::Bytes(ByteCodec::Uncompressed);
        let is_single = ranges.len() == 1;
        for (index, range) in ranges.iter_mut().enumerate() {
            let stored_len = self.count_stored_bytes(self.locate_chunk(index).shape, depth) as u64;
            // Like libtiff, estimate a byte count that is missing, or too small for the only strip.
            let is_too_small = is_single && is_uncompressed && range.end - range.start < stored_len;
            if range.start != 0 && (range.is_empty() || is_too_small) {
                let next_index =
                    boundaries.partition_point(|&start| start < range.start + u64::from(!range.is_empty()));
                range.end = boundaries.get(next_index).copied().unwrap_or(file_len);
                if is_uncompressed {
                    range.end = range.end.min(range.start.saturating_add(stored_len));
                }
            }
            ensure!(range.start != 0 || range.is_empty(), "strip or tile {index} has offset 0, but is not empty");
            ensure!(
                range.start < file_len,
                "it is truncated: it has {file_len} bytes, but strip or tile {index} ends at {}",
                range.end
            );
            range.end = range.end.min(file_len);
        }
        Ok(ranges)
    }
}

/// Returns the bytes of each strip or tile as the tags give them.
pub fn list_declared_ranges(directory: &Directory) -> Result<Vec<Range<u64>>> {
    let get_either =
        |tile_tag, strip_tag| directory.get_integers(if directory.contains(tile_tag) { tile_tag } else { strip_tag });
    let offsets: Vec<u64> = get_either(tag::TILE_OFFSETS, tag::STRIP_OFFSETS)?;
    let lens = get_either(tag::TILE_BYTE_COUNTS, tag::STRIP_BYTE_COUNTS)?.into_iter().chain(std::iter::repeat(0));
    Ok(offsets.into_iter().zip(lens).map(|(offset, len)| offset..offset.saturating_add(len)).collect())
}

/// Returns the offset at which the last strip or tile of the first image in `source` ends, or `None` if it is not a
/// TIFF.
pub fn find_data_end(source: &dyn Source) -> Option<u64> {
    let (mut reader, offset) = IfdReader::open(source).ok()?;
    let (directory, _) = reader.read_directory(offset).ok()?;
    list_declared_ranges(&directory).ok()?.iter().map(|range| range.end).max()
}

/// Returns the value of a tag that is 1, its default, or 2.
fn get_two_valued_tag(directory: &Directory, tag: u16) -> Result<u16> {
    let value = directory.get_integer(tag)?.unwrap_or(1);
    ensure!(value <= 2, "tag {tag} is {value}, expected 1 or 2");
    Ok(value)
}

fn parse_codec(directory: &Directory, is_interleaved_ycbcr: bool) -> Result<ChunkCodec> {
    let make_fax = |encoding, is_byte_aligned| ChunkCodec::Image(ImageCodec::Fax { encoding, is_byte_aligned });
    let compression = directory.get_integer::<u16>(tag::COMPRESSION)?.unwrap_or(1);
    Ok(match compression {
        1 => ChunkCodec::Bytes(ByteCodec::Uncompressed),
        2 => make_fax(EncodingMode::Group3_1D, true),
        3 if directory.get_integer::<u32>(tag::T4_OPTIONS)?.unwrap_or(0) & 1 == 1 => {
            make_fax(EncodingMode::Group3_2D, false)
        }
        3 => make_fax(EncodingMode::Group3_1D, false),
        4 => make_fax(EncodingMode::Group4, false),
        5 => ChunkCodec::Bytes(ByteCodec::Lzw),
        7 => ChunkCodec::Image(ImageCodec::Jpeg {
            tables: directory.get_bytes(tag::JPEG_TABLES).into(),
            converts_ycbcr: is_interleaved_ycbcr,
        }),
        8 | 32946 => ChunkCodec::Bytes(ByteCodec::Deflate),
        32773 => ChunkCodec::Bytes(ByteCodec::PackBits),
        34925 => ChunkCodec::Bytes(ByteCodec::Lzma),
        34926 | 50000 => ChunkCodec::Bytes(ByteCodec::Zstandard),
        34927 | 50001 => ChunkCodec::Image(ImageCodec::WebP),
        _ => bail!("Compression {compression} ({}) is not supported", name_compression(compression)),
    })
}

fn name_compression(compression: u16) -> &'static str {
    match compression {
        6 => "old-style JPEG",
        32766 => "NeXT",
        32771 => "word-aligned CCITT",
        32809 => "ThunderScan",
        32909 => "PixarLog",
        33003..=33005 | 34712 => "JPEG 2000",
        34661 => "JBIG",
        34676 | 34677 => "SGILog",
        34887 => "LERC",
        34933 => "PNG",
        50002 | 52546 => "JPEG XL",
        _ => "unknown",
    }
}

fn parse_predictor(directory: &Directory, codec: &ChunkCodec) -> Result<Predictor> {
    match (directory.get_integer::<u16>(tag::PREDICTOR)?.unwrap_or(1), codec) {
        (0 | 1, _) | (_, ChunkCodec::Image(_)) => Ok(Predictor::None),
        (predictor, ChunkCodec::Bytes(ByteCodec::Uncompressed | ByteCodec::PackBits)) => bail!(
            "Predictor {predictor} on uncompressed or PackBits data is ambiguous: libtiff ignores it, and tifffile \
             applies it"
        ),
        (2, _) => Ok(Predictor::Horizontal),
        (3, _) => Ok(Predictor::FloatingPoint),
        (predictor, _) => bail!("Predictor {predictor} is not supported, expected 1, 2 or 3"),
    }
}
