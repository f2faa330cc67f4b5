//! PFM: grey or RGB 32-bit floats, from the bottom row up. The header has the size, and a scale that is positive for
//! big-endian samples.

use super::byte_order::ByteOrder;
use super::input_image::InputImage;
use super::raw::RawReader;
use super::reader::{ImageReader, NotePrinter};
use super::source_record::{PFM_SCALE, SourceRecord};
use super::writer::{ImageWriter, OutputImage};
use crate::input::Stream;
use crate::raster::Arrangement;
use anyhow::{Context, Result};
use jphast::{Component, Format};
use std::io::{BufRead, Read, Write};

const MAX_HEADER_LEN: u64 = 256;
const HEADER_FIELD_COUNT: usize = 4;

pub struct Pfm;

struct PfmHeader {
    format: Format,
    scale: f32,
}

fn parse_header(stream: &mut dyn Stream) -> Option<PfmHeader> {
    let mut text = String::new();
    let mut stream = stream.take(MAX_HEADER_LEN);
    while text.split_ascii_whitespace().count() < HEADER_FIELD_COUNT {
        stream.read_line(&mut text).ok().filter(|&line_len| line_len > 0)?;
    }
    let [signature, width, height, scale] = text.split_ascii_whitespace().collect::<Vec<_>>().try_into().ok()?;
    let components = vec![Component::float(32); if signature == "PF" { 3 } else { 1 }];
    let format = Format::new(width.parse().ok()?, height.parse().ok()?, components);
    Some(PfmHeader { format, scale: scale.parse().ok()? })
}

impl ImageReader for Pfm {
    fn matches_signature(&self, prefix: &[u8]) -> bool {
        matches!(prefix, [b'P', b'f' | b'F', ..])
    }

    fn read(&self, mut stream: Box<dyn Stream>, _print_note: &NotePrinter) -> Result<InputImage> {
        let PfmHeader { format, scale } = parse_header(&mut stream).context("invalid PFM header")?;
        let mut record = SourceRecord::default();
        if scale.abs() != 1.0 {
            record.push(PFM_SCALE, scale.abs().to_be_bytes());
        }
        let row_count = format.height as usize;
        let byte_order = ByteOrder::from_big_endian_flag(scale > 0.0);
        let mut raster =
            RawReader { format, arrangement: Arrangement::Interleaved, byte_order }.read_raster(&mut stream)?;
        flip_vertically(raster.bytes_mut(), row_count);
        Ok(InputImage::InMemory(raster.with_metadata(record.to_metadata())))
    }
}

fn flip_vertically(samples: &mut [u8], row_count: usize) {
    let mut rows = samples.chunks_mut(samples.len() / row_count);
    while let Some((top_row, bottom_row)) = rows.next().zip(rows.next_back()) {
        top_row.swap_with_slice(bottom_row);
    }
}

impl ImageWriter for Pfm {
    fn write(&self, image: &mut OutputImage, _file_index: usize, output: &mut dyn Write) -> Result<()> {
        let [width, height] = image.size();
        let signature = if image.format.components.len() == 3 { "PF" } else { "Pf" };
        let record = SourceRecord::from_metadata(image.metadata);
        let scale = record.get_array(PFM_SCALE).map_or(1.0, f32::from_be_bytes).abs();
        writeln!(output, "{signature}\n{width} {height}\n-{scale:?}")?;
        let samples = image.pixels.read_raster(Arrangement::Interleaved)?.bytes();
        let mut rows = samples.rchunks(samples.len() / height as usize);
        rows.try_for_each(|row| ByteOrder::LittleEndian.write_samples(row, size_of::<f32>(), output))
    }
}
