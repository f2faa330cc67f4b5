//! Reading PNG. A palette is read as its colours, and a transparent colour as alpha.

use super::chunks::{Chunk, ChunkList, SIGNATURE, push_chunk, read_chunks};
use super::rows::{PixelFile, PixelReader, open_rows};
use super::{Png, XMP_KEYWORD, colour, depends_on_pixel_format, make_palette, parse_resolution};
use crate::formats::input_image::InputImage;
use crate::formats::reader::{ImageReader, NotePrinter};
use crate::formats::source_record::{GENERATED_PROFILE, PALETTE_INDICES, PNG_PIXEL_FORMAT, PNG_TRAILER, SourceRecord};
use crate::formats::{exif, geotiff};
use crate::input::Stream;
use anyhow::{Context, Result, anyhow, bail, ensure};
use jphast::{Format, Metadata, Seekable, Source};
use png::ColorType;
use std::io::Read;
use std::rc::Rc;

/// The limit for an inflated profile or XMP packet.
const MAX_INFLATED_LEN: u64 = 64 << 20;
/// Chunk types that may occur only once, and that decide what the samples mean or have a box in JPH.
const UNIQUE_CHUNK_TYPES: [&[u8; 4]; 10] =
    [b"IHDR", b"PLTE", b"tRNS", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"eXIf", b"pHYs"];

impl ImageReader for Png {
    fn matches_signature(&self, prefix: &[u8]) -> bool {
        // The other four bytes detect a file whose line endings were converted, which gets a specific message.
        prefix.starts_with(&SIGNATURE[..4])
    }

    fn read(&self, mut stream: Box<dyn Stream>, print_note: &NotePrinter) -> Result<InputImage> {
        let list = read_chunks(&mut stream).context("invalid PNG")?;
        let file = Seekable::new(stream)?;
        let mut record = SourceRecord::default();
        let mut metadata =
            read_ancillary_chunks(&list.chunks, &mut record, print_note).context("cannot read this PNG")?;
        let read_trailer = |buffer: &mut [u8]| Ok(file.read_at(list.trailer.start, buffer)?);
        record.push_trailer(PNG_TRAILER, list.trailer.end - list.trailer.start, read_trailer)?;
        let (pixel_file, reader) = open_pixels(file, list)?;

        let is_grey = matches!(reader.info().color_type, ColorType::Grayscale | ColorType::GrayscaleAlpha);
        let image = read_pixels(pixel_file, reader, &mut record, print_note)?;
        if metadata.icc_profile.is_empty()
            && let Some(profile) = colour::generate_profile(&record, is_grey)?
        {
            record.push(GENERATED_PROFILE, crc32fast::hash(&profile).to_be_bytes());
            metadata.icc_profile = profile;
        }
        metadata.exif = record.append_to(metadata.exif);
        geotiff::store_if_georeferenced(exif::parse_directory(&metadata), &mut metadata);
        Ok(image.with_metadata(metadata))
    }
}

/// Returns the chunks that have a box in JPH, wherever they are in the file, and adds all others to `record`.
fn read_ancillary_chunks(chunks: &[Chunk], record: &mut SourceRecord, print_note: &NotePrinter) -> Result<Metadata> {
    let mut metadata = Metadata::default();
    let mut unique_chunks = [None; UNIQUE_CHUNK_TYPES.len()];
    for &Chunk { chunk_type, ref data } in chunks {
        let mut data = &data[..];
        let name = chunk_type.escape_ascii();
        if let Some(index) = UNIQUE_CHUNK_TYPES.iter().position(|&unique_type| *unique_type == chunk_type)
            && let Some(earlier_data) = unique_chunks[index].replace(data)
        {
            ensure!(earlier_data == data, "chunk {name} occurs twice with different data");
            continue;
        }
        match &chunk_type {
            // iDOT contains offsets within IDAT.
            b"IHDR" | b"iDOT" => {}
            b"acTL" | b"fdAT" => bail!("it is animated, and only one frame can be preserved"),
            b"iCCP" => match skip_string(data).and_then(|remainder| inflate(remainder.strip_prefix(b"\0")?)) {
                Some(profile) => metadata.icc_profile = profile,
                None => {
                    print_note("its iCCP chunk is invalid, so it is preserved as it is, and not as a profile");
                    record.push(chunk_type, data);
                }
            },
            b"eXIf" => {
                while let Some(remainder) = data.strip_prefix(b"Exif\0\0") {
                    data = remainder;
                }
                metadata.exif = data.into();
            }
            b"iTXt" if metadata.xmp.is_empty() && data.starts_with(XMP_KEYWORD) => {
                metadata.xmp = parse_text(&data[XMP_KEYWORD.len()..]).context("its XMP chunk is invalid")?;
            }
            b"pHYs" => {
                metadata.resolution = parse_resolution(data);
                // The resolution box stores only absolute resolutions, as 16-bit fractions.
                if metadata.resolution.is_none_or(|resolution| resolution.iter().any(|&pixels| pixels > 65_535.0)) {
                    record.push(chunk_type, data);
                }
            }
            [b'A'..=b'Z', ..] if &chunk_type != b"PLTE" => bail!("it has the unknown critical chunk {name}"),
            _ => record.push(chunk_type, data),
        }
    }
    Ok(metadata)
}

/// Returns the bytes after the first NUL.
fn skip_string(bytes: &[u8]) -> Option<&[u8]> {
    bytes.splitn(2, |&byte| byte == 0).nth(1)
}

/// Returns the text of an iTXt chunk, given the `data` after its keyword.
fn parse_text(data: &[u8]) -> Option<Vec<u8>> {
    let ([is_compressed, _], remainder) = data.split_first_chunk()?;
    let text = skip_string(skip_string(remainder)?)?;
    if *is_compressed == 0 { Some(text.into()) } else { inflate(text) }
}

fn inflate(compressed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let len = flate2::bufread::ZlibDecoder::new(compressed).take(MAX_INFLATED_LEN).read_to_end(&mut bytes).ok()?;
    ((len as u64) < MAX_INFLATED_LEN).then_some(bytes)
}

/// Describes the IHDR chunk with `data`, which the `png` crate has rejected. That crate's messages contain debug output.
fn describe_invalid_header(data: &[u8]) -> anyhow::Error {
    let (&[width, height, [depth, colour_type, compression, filter]], &[interlace]) = data.as_chunks() else {
        return anyhow!("invalid PNG: IHDR has {} bytes, expected 13", data.len());
    };
    let [width, height] = [width, height].map(u32::from_be_bytes);
    anyhow!(
        "invalid or unsupported PNG: IHDR has size {width}x{height}, bit depth {depth}, colour type {colour_type}, \
         compression method {compression}, filter method {filter} and interlace method {interlace}"
    )
}

/// Checks the chunks in `list` that determine the samples of `file`, and starts decoding them.
fn open_pixels(file: Seekable<Box<dyn Stream>>, list: ChunkList) -> Result<(PixelFile, PixelReader)> {
    let find = |chunk_type| list.chunks.iter().find(|chunk| &chunk.chunk_type == chunk_type);
    let header = find(b"IHDR").context("invalid PNG: it has no IHDR chunk")?;
    ensure!(!list.image_data_ranges.is_empty(), "invalid PNG: it has no IDAT chunk");
    let colour_type = header.data.get(9).and_then(|&code| ColorType::from_u8(code));
    let key_len = match colour_type {
        Some(ColorType::Grayscale) => Some(2),
        Some(ColorType::Rgb) => Some(6),
        _ => None,
    };
    let colour_key = find(b"tRNS").filter(|_| key_len.is_some());
    if let Some((chunk, expected)) = colour_key.zip(key_len) {
        ensure!(chunk.data.len() == expected, "invalid PNG: tRNS has {} bytes, expected {expected}", chunk.data.len());
    }
    let palette = find(b"PLTE").filter(|_| colour_type == Some(ColorType::Indexed));
    if let Some(len) = palette.map(|chunk| chunk.data.len()) {
        ensure!(
            len % 3 == 0 && (3..=768).contains(&len),
            "invalid PNG: PLTE has {len} bytes, expected 1 to 256 triples"
        );
    }
    let mut prefix = SIGNATURE.to_vec();
    for chunk in [Some(header), palette].into_iter().flatten() {
        push_chunk(&mut prefix, &chunk.chunk_type, &chunk.data);
    }
    if let Some(chunk) = colour_key {
        // Decoders must ignore the key's bits beyond the depth (PNG third edition, section 11.3.1.1).
        let mask = u16::MAX >> (16 - header.data[8].clamp(1, 16));
        let samples = chunk.data.as_chunks().0.iter().map(|sample| u16::from_be_bytes(*sample) & mask);
        push_chunk(&mut prefix, b"tRNS", &samples.flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    }
    let image_data_ranges = list.image_data_ranges.into();
    let pixel_file = PixelFile { prefix, file: Rc::new(file), image_data_ranges, has_colour_key: colour_key.is_some() };
    let reader = pixel_file.open_reader().map_err(|_| describe_invalid_header(&header.data))?;
    Ok((pixel_file, reader))
}

fn read_pixels(
    pixel_file: PixelFile,
    reader: PixelReader,
    record: &mut SourceRecord,
    print_note: &NotePrinter,
) -> Result<InputImage> {
    let (colour_type, depth) = reader.output_color_type();
    let &png::Info { width, height, bit_depth: stored_depth, .. } = reader.info();
    if colour_type != ColorType::Indexed {
        replace_colour_key(record, &reader);
    }
    if record.entries.iter().any(|(chunk_type, _)| depends_on_pixel_format(*chunk_type)) {
        record.push(PNG_PIXEL_FORMAT, [depth as u8, colour_type as u8]);
    }
    if stored_depth != depth {
        let stored_depth = stored_depth as u8;
        print_note(&format!(
            "{stored_depth}-bit grey with a transparent value is scaled to 8 bits, the minimum for PNG alpha"
        ));
    }
    let stored = open_rows(pixel_file, reader)?;
    if colour_type != ColorType::Indexed {
        return Ok(stored);
    }
    let palette = make_palette(record, depth as u8).context("invalid PNG: it has no PLTE chunk")?;
    let format = Format::new(width, height, palette.list_components());
    let (image, index_data) = palette.expand(stored.into_raster()?, format)?;
    record.push(PALETTE_INDICES, index_data);
    Ok(image)
}

/// Removes tRNS from `record`, and adapts sBIT and bKGD to the alpha channel that replaces it.
fn replace_colour_key(record: &mut SourceRecord, reader: &PixelReader) {
    record.remove(*b"tRNS");
    let (colour_type, depth) = reader.output_color_type();
    let stored_depth = reader.info().bit_depth as u8;
    for (chunk_type, data) in record.entries.iter_mut().filter(|_| colour_type != reader.info().color_type) {
        match (&*chunk_type, &mut data[..]) {
            (b"sBIT", _) => data.push(depth as u8),
            (b"bKGD", [_, grey]) if stored_depth < 8 => *grey = grey.wrapping_mul(u8::MAX / ((1 << stored_depth) - 1)),
            _ => {}
        }
    }
}
