//! PGX, the format of the T.803 conformance tests: one component of any depth and sign, after a header line such as
//! `PG ML +12 640 480`.

use super::byte_order::ByteOrder;
use super::input_image::InputImage;
use super::packing::load_sample;
use super::raw::RawReader;
use super::reader::{ImageReader, NotePrinter};
use super::writer::{ImageWriter, OutputImage};
use crate::input::{Stream, is_standard_stream};
use crate::raster::Arrangement;
use anyhow::{Context, Result};
use jphast::{Component, Format, SampleType};
use std::io::{BufRead, Read, Write};
use std::path::{Path, PathBuf};

const MAX_HEADER_LEN: u64 = 256;

pub struct Pgx;

/// Returns the reader for the samples that follow the header `line`.
fn parse_header(line: &[u8]) -> Option<RawReader> {
    let (order, fields) = str::from_utf8(line).ok()?.strip_prefix("PG")?.trim_start().split_at_checked(2)?;
    let byte_order = match order {
        "ML" => ByteOrder::BigEndian,
        "LM" => ByteOrder::LittleEndian,
        _ => return None,
    };
    let signed = fields.trim_start().starts_with('-');
    let numbers = fields.trim_start().trim_start_matches(['+', '-']);
    let [depth, width, height] = numbers.split_ascii_whitespace().collect::<Vec<_>>().try_into().ok()?;
    let depth = depth.parse().ok().filter(|depth| (1..=32).contains(depth))?;
    let component = Component { signed, ..Component::unsigned(depth) };
    let format = Format::new(width.parse().ok()?, height.parse().ok()?, vec![component]);
    Some(RawReader { format, arrangement: Arrangement::Interleaved, byte_order })
}

impl ImageReader for Pgx {
    fn matches_signature(&self, prefix: &[u8]) -> bool {
        prefix.starts_with(b"PG")
    }

    fn read(&self, mut stream: Box<dyn Stream>, _print_note: &NotePrinter) -> Result<InputImage> {
        let mut line = Vec::new();
        (&mut stream).take(MAX_HEADER_LEN).read_until(b'\n', &mut line)?;
        parse_header(&line).context("invalid PGX header")?.read_raster(&mut stream).map(InputImage::InMemory)
    }
}

impl ImageWriter for Pgx {
    /// `x.pgx` stands for `x_0.pgx`, `x_1.pgx` and so on.
    fn list_paths(&self, path: &Path, component_count: usize) -> Vec<PathBuf> {
        if is_standard_stream(path) {
            return vec![path.into()];
        }
        let make_path = |component_index| {
            let mut name = path.file_stem().unwrap_or_default().to_owned();
            name.push(format!("_{component_index}."));
            name.push(path.extension().unwrap_or_default());
            path.with_file_name(name)
        };
        (0..component_count).map(make_path).collect()
    }

    fn write(&self, image: &mut OutputImage, component_index: usize, output: &mut dyn Write) -> Result<()> {
        let raster = image.pixels.read_raster(Arrangement::Planar)?;
        let component = raster.format().components[component_index];
        let [width, height] = raster.format().size_of(component);
        let sign = if component.signed { '-' } else { '+' };
        writeln!(output, "PG ML {sign}{} {width} {height}", component.depth)?;
        // The raster's type represents all components, so it may be wider than this one needs.
        let raster_sample_len = raster.sample_type().bytes();
        let file_sample_len = SampleType::from_component(component).bytes();
        raster.copy_component(component_index, &mut |samples| {
            if file_sample_len == raster_sample_len {
                return ByteOrder::BigEndian.write_samples(samples, file_sample_len, output);
            }
            for sample in samples.chunks(raster_sample_len) {
                output.write_all(&load_sample(sample).to_be_bytes()[size_of::<u32>() - file_sample_len..])?;
            }
            Ok(())
        })
    }
}
