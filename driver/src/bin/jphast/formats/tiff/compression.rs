//! Decompressing one strip or tile.

use crate::formats::jpeg;
use crate::raster::allocate_zeroed;
use anyhow::{Context, Result, bail, ensure};
use hayro_ccitt::{DecodeSettings, EncodingMode};
use std::io::{self, Read};
use weezl::{BitOrder, LzwStatus};
use zune_jpeg::zune_core::colorspace::ColorSpace;

const MAX_LZMA_MEMORY_KIB: u32 = 256 << 10;
/// At most this many bytes are decompressed beyond the visible rows of a tile, to reach the checksum.
const MAX_PADDING_LEN: u64 = 16 << 20;
/// The maximum width and height of a JPEG minimum coded unit.
const MAX_MCU_SIZE: usize = 32;

/// Schemes that compress the stored bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ByteCodec {
    Uncompressed,
    PackBits,
    Lzw,
    Deflate,
    Lzma,
    Zstandard,
}

/// Schemes that compress an image. They yield one byte for each sample.
#[derive(Clone, PartialEq, Eq)]
pub enum ImageCodec {
    Fax { encoding: EncodingMode, is_byte_aligned: bool },
    Jpeg { tables: Vec<u8>, converts_ycbcr: bool },
    WebP,
}

/// The part of a strip or tile that is decoded: all its columns, and those of its rows that are in the image.
#[derive(Clone, Copy)]
pub struct ChunkShape {
    pub width: usize,
    pub row_count: usize,
    pub channel_count: usize,
    /// The rows of a complete strip or tile.
    pub max_row_count: usize,
}

impl ByteCodec {
    /// Fills `output` from the start of the data that `input` decompresses to.
    pub fn decompress(self, input: &[u8], output: &mut [u8]) -> Result<()> {
        let len = match self {
            Self::Uncompressed => read_stream(&mut &*input, output)?,
            Self::PackBits => decompress_packbits(input, output),
            Self::Lzw => decompress_lzw(input, output)?,
            Self::Deflate => read_stream(&mut flate2::bufread::ZlibDecoder::new(input), output)?,
            Self::Lzma => {
                read_stream(&mut lzma_rust2::XzReader::new_mem_limit(input, false, MAX_LZMA_MEMORY_KIB), output)?
            }
            Self::Zstandard => decompress_zstandard(input, output)?,
        };
        ensure!(len == output.len(), "it is truncated: {len} bytes, expected {}", output.len());
        Ok(())
    }
}

/// Returns the bytes that were read into `output`.
fn read_stream(stream: &mut dyn Read, output: &mut [u8]) -> Result<usize> {
    let mut len = 0;
    while len < output.len() {
        match stream.read(&mut output[len..])? {
            0 => return Ok(len),
            count => len += count,
        }
    }
    // Reading on, through the padding of a tile, verifies the checksum. A stream that lacks it has all its samples.
    match io::copy(&mut stream.take(MAX_PADDING_LEN), &mut io::sink()) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error.into()),
        _ => Ok(len),
    }
}

fn decompress_zstandard(input: &[u8], output: &mut [u8]) -> Result<usize> {
    // The messages of `ruzstd` contain debug output.
    const INVALID_DATA: &str = "invalid or truncated Zstandard data";
    let mut stream = ruzstd::decoding::StreamingDecoder::new(input).ok().context(INVALID_DATA)?;
    let len = read_stream(&mut stream, output).ok().context(INVALID_DATA)?;
    let frame = stream.into_frame_decoder();
    if let Some(expected) = frame.get_checksum_from_data().filter(|_| frame.can_collect() == 0) {
        ensure!(frame.get_calculated_checksum() == Some(expected), "its Zstandard checksum does not match");
    }
    Ok(len)
}

/// TIFF 6.0 section 9. Returns the bytes that were written to `output`.
fn decompress_packbits(mut input: &[u8], output: &mut [u8]) -> usize {
    let mut len = 0;
    while let [header, remainder @ ..] = input
        && !remainder.is_empty()
        && len < output.len()
    {
        let (input_len, run_len) = match usize::from(*header) {
            header @ ..128 => ((header + 1).min(remainder.len()), (header + 1).min(remainder.len())),
            128 => (0, 0),
            header => (1, 257 - header),
        };
        let run_len = run_len.min(output.len() - len);
        match input_len {
            1 => output[len..][..run_len].fill(remainder[0]),
            _ => output[len..][..run_len].copy_from_slice(&remainder[..run_len]),
        }
        len += run_len;
        input = &remainder[input_len..];
    }
    len
}

fn decompress_lzw(mut input: &[u8], output: &mut [u8]) -> Result<usize> {
    // Before TIFF 5.0, codes were stored low bit first, which shows in the initial clear code.
    let configuration = match input {
        [0, second, ..] if second & 1 == 1 => weezl::decode::Configuration::new(BitOrder::Lsb, 8),
        _ => weezl::decode::Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
    };
    let mut decoder = configuration.with_yield_on_full_buffer(true).build();
    let mut len = 0;
    while len < output.len() {
        let result = decoder.decode_bytes(input, &mut output[len..]);
        input = &input[result.consumed_in..];
        len += result.consumed_out;
        let has_progress = result.consumed_in + result.consumed_out > 0;
        if len < output.len()
            && (matches!(result.status.context("invalid LZW data")?, LzwStatus::Done) || !has_progress)
        {
            break;
        }
    }
    Ok(len)
}

impl ImageCodec {
    /// Fills `output`, which has the given `shape`.
    pub fn decompress(&self, input: &[u8], shape: ChunkShape, output: &mut [u8]) -> Result<()> {
        match self {
            &Self::Fax { encoding, is_byte_aligned } => {
                let settings = DecodeSettings {
                    columns: shape.width as u32,
                    rows: shape.row_count as u32,
                    end_of_block: true,
                    end_of_line: false,
                    rows_are_byte_aligned: is_byte_aligned,
                    encoding,
                    strict: true,
                    cancel: None,
                };
                decompress_fax(input, &settings, output)
            }
            Self::Jpeg { tables, converts_ycbcr } => {
                // The tables end in EOI and the strip starts with SOI; the joined stream has neither (TIFF TechNote 2).
                let tables = tables.strip_suffix(b"\xFF\xD9").unwrap_or(tables);
                let stream = [tables, input.get(if tables.is_empty() { 0 } else { 2 }..).unwrap_or_default()].concat();
                decompress_jpeg(&stream, *converts_ycbcr, shape, output)
            }
            Self::WebP => decompress_webp(input, shape, output),
        }
    }
}

/// Writes each decoded row as one byte for each pixel, where 1 is black.
struct FaxRows<'a> {
    remaining_rows: std::slice::ChunksMut<'a, u8>,
}

impl hayro_ccitt::Decoder for FaxRows<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        let Some(row) = self.remaining_rows.next() else { return };
        row.fill(0);
        for black_run in changes.chunks(2) {
            let end = black_run.get(1).map_or(row.len(), |&end| end as usize);
            row.get_mut(black_run[0] as usize..end).unwrap_or_default().fill(1);
        }
    }
}

fn decompress_fax(input: &[u8], settings: &DecodeSettings, output: &mut [u8]) -> Result<()> {
    let mut rows = FaxRows { remaining_rows: output.chunks_mut(settings.columns as usize) };
    let result = hayro_ccitt::decode(input, &mut rows, settings);
    let missing_count = rows.remaining_rows.len();
    if missing_count > 0 {
        result.context("invalid CCITT data")?;
        bail!("it is truncated: {missing_count} of {} rows are missing", settings.rows);
    }
    Ok(())
}

fn decompress_jpeg(stream: &[u8], converts_ycbcr: bool, shape: ChunkShape, output: &mut [u8]) -> Result<()> {
    let mut decoder = jpeg::create_decoder(stream)?;
    let colour_space = decoder.input_colorspace().context("the JPEG data has no frame header")?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    shape.check_size(width, height)?;
    let component_count = colour_space.num_components();
    ensure!(
        component_count == shape.channel_count,
        "it has {component_count} JPEG components, expected {}",
        shape.channel_count
    );
    // libtiff follows PhotometricInterpretation, and other readers the markers in the stream.
    let is_jfif = stream.windows(6).take(2048).any(|bytes| bytes == b"\x10JFIF\0");
    let has_conflict = match colour_space {
        ColorSpace::YCbCr => is_jfif && !converts_ycbcr,
        ColorSpace::YCCK => true,
        _ => converts_ycbcr,
    };
    ensure!(!has_conflict, "its JPEG colour space {colour_space:?} contradicts PhotometricInterpretation");
    let output_space = if converts_ycbcr { ColorSpace::RGB } else { colour_space };
    decoder.set_options(decoder.options().jpeg_set_out_colorspace(output_space));
    let mut pixels = allocate_zeroed(decoder.output_buffer_size().map_or(u128::MAX, |len| len as u128))?;
    jpeg::decode_complete_image(&mut decoder, stream, &mut pixels)?;
    let rows = output.chunks_mut(shape.width * component_count).zip(pixels.chunks(width * component_count));
    rows.for_each(|(target, source)| target.copy_from_slice(&source[..target.len()]));
    Ok(())
}

fn decompress_webp(input: &[u8], shape: ChunkShape, output: &mut [u8]) -> Result<()> {
    let mut decoder = image_webp::WebPDecoder::new(io::Cursor::new(input)).context("invalid WebP data")?;
    let (width, height) = decoder.dimensions();
    shape.check_size(width as usize, height as usize)?;
    let channel_count = if decoder.has_alpha() { 4 } else { 3 };
    ensure!(
        (channel_count..=4).contains(&shape.channel_count),
        "it has {channel_count} WebP channels, expected {}",
        shape.channel_count
    );
    let mut pixels = allocate_zeroed(decoder.output_buffer_size().map_or(u128::MAX, |len| len as u128))?;
    decoder.read_image(&mut pixels).context("invalid WebP data")?;
    // The encoder omits an alpha channel that is opaque.
    output.fill(u8::MAX);
    let rows = output.chunks_mut(shape.width * shape.channel_count).zip(pixels.chunks(width as usize * channel_count));
    for (target, source) in
        rows.flat_map(|(target, source)| target.chunks_mut(shape.channel_count).zip(source.chunks(channel_count)))
    {
        target[..channel_count].copy_from_slice(source);
    }
    Ok(())
}

impl ChunkShape {
    /// Checks that an embedded image covers the chunk, and exceeds it by less than one JPEG minimum coded unit.
    fn check_size(self, width: usize, height: usize) -> Result<()> {
        ensure!(
            (self.width..self.width + MAX_MCU_SIZE).contains(&width)
                && (self.row_count..self.max_row_count + MAX_MCU_SIZE).contains(&height),
            "its compressed image is {width}x{height}, expected {}x{}",
            self.width,
            self.row_count
        );
        Ok(())
    }
}
