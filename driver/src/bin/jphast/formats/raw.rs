//! Samples without a header, including planar YUV. A file may have several frames.

use super::byte_order::ByteOrder;
use super::input_image::InputImage;
use super::reader::{DIRECTORY_HINT, ImageReader, NotePrinter, PartReader};
use super::writer::{ImageWriter, OutputImage};
use crate::arguments::{RawArgs, RawLayout};
use crate::input::Stream;
use crate::raster::{Arrangement, Raster, count_image_bytes};
use anyhow::{Result, anyhow, ensure};
use jphast::{Colour, Component, Format};
use std::io::{SeekFrom, Write};

/// Reads samples whose format is already known, from options or from a PFM, PGX or Y4M header.
pub struct RawReader {
    /// All components have the same depth and sign.
    pub format: Format,
    pub arrangement: Arrangement,
    pub byte_order: ByteOrder,
}

impl RawReader {
    /// Returns `None` without `--raw`.
    pub fn new(options: &RawArgs) -> Option<Self> {
        let [width, height] = options.size?;
        let component = options.sample_type.component();
        let make_format = |component_count| Format::new(width, height, vec![component; component_count]);
        let make_yuv_format = |subsampling| {
            let chroma = Component { subsampling, ..component };
            Format { colour: Colour::Sycc, ..Format::new(width, height, vec![component, chroma, chroma]) }
        };
        let (format, arrangement) = match options.layout {
            RawLayout::Grey => (make_format(1), Arrangement::Interleaved),
            RawLayout::Rgb => (make_format(3), Arrangement::Interleaved),
            RawLayout::Rgba => (make_format(4), Arrangement::Interleaved),
            RawLayout::RgbPlanar => (make_format(3), Arrangement::Planar),
            RawLayout::Yuv444 => (make_yuv_format([1, 1]), Arrangement::Planar),
            RawLayout::Yuv422 => (make_yuv_format([2, 1]), Arrangement::Planar),
            RawLayout::Yuv420 => (make_yuv_format([2, 2]), Arrangement::Planar),
        };
        Some(Self { format, arrangement, byte_order: ByteOrder::from_big_endian_flag(options.big_endian) })
    }

    pub fn count_frame_bytes(&self) -> u128 {
        count_image_bytes(&self.format)
    }

    /// Returns the length of the frame at `index`, if that is within the `available_len` bytes that remain.
    pub fn check_frame_len(&self, index: usize, available_len: u64) -> Result<u64> {
        let frame_len = self.count_frame_bytes();
        ensure!(
            frame_len <= available_len.into(),
            "it is truncated: frame {} has {available_len} bytes of samples, expected {frame_len}",
            index + 1
        );
        Ok(frame_len as u64)
    }

    /// Reads the samples, which must be exactly the remainder of `stream`.
    pub fn read_raster(&self, stream: &mut dyn Stream) -> Result<Raster> {
        let expected_len = self.count_frame_bytes();
        let actual_len = count_remaining_bytes(stream)?;
        ensure!(expected_len == actual_len.into(), "it has {actual_len} bytes of samples, expected {expected_len}");
        self.read_frame(stream)
    }

    /// Reads the next samples of `stream`.
    pub fn read_frame(&self, stream: &mut dyn Stream) -> Result<Raster> {
        let mut raster = Raster::allocate(self.format.clone(), self.arrangement)?;
        stream.read_exact(raster.bytes_mut())?;
        let sample_len = raster.sample_type().bytes();
        self.byte_order.convert_samples(raster.bytes_mut(), sample_len);
        Ok(raster)
    }

    /// Returns the number of frames in `stream`, if it consists of several complete ones.
    fn count_frames(&self, stream: &mut dyn Stream) -> Result<Option<u64>> {
        let file_len = u128::from(count_remaining_bytes(stream)?);
        let frame_len = self.count_frame_bytes();
        Ok((file_len > frame_len && file_len % frame_len == 0).then(|| (file_len / frame_len) as u64))
    }
}

fn count_remaining_bytes(stream: &mut dyn Stream) -> Result<u64> {
    let offset = stream.stream_position()?;
    let file_len = stream.seek(SeekFrom::End(0))?;
    stream.seek(SeekFrom::Start(offset))?;
    Ok(file_len - offset)
}

impl ImageReader for RawReader {
    fn matches_signature(&self, _prefix: &[u8]) -> bool {
        true
    }

    fn read(&self, mut stream: Box<dyn Stream>, _print_note: &NotePrinter) -> Result<InputImage> {
        let frame_count = self.count_frames(&mut stream)?;
        self.read_raster(&mut stream).map(InputImage::InMemory).map_err(|error| match frame_count {
            Some(count) => anyhow!("{error}; if these are {count} frames, {DIRECTORY_HINT}"),
            None => error,
        })
    }

    fn as_part_reader(&self) -> Option<&dyn PartReader> {
        Some(self)
    }
}

impl PartReader for RawReader {
    fn locate_parts(&self, mut stream: Box<dyn Stream>) -> Result<Vec<u64>> {
        let frame_count = self.count_frames(&mut stream)?.unwrap_or(0);
        Ok((0..frame_count).map(|index| index * self.count_frame_bytes() as u64).collect())
    }

    fn read_part(
        &self,
        mut stream: Box<dyn Stream>,
        _index: usize,
        offset: u64,
        _: &NotePrinter,
    ) -> Result<InputImage> {
        stream.seek(SeekFrom::Start(offset))?;
        self.read_frame(&mut stream).map(InputImage::InMemory)
    }
}

/// Writes little-endian samples. Components of different sizes are always planar.
pub struct RawWriter {
    pub arrangement: Arrangement,
}

impl ImageWriter for RawWriter {
    fn write(&self, image: &mut OutputImage, _file_index: usize, output: &mut dyn Write) -> Result<()> {
        let raster = image.pixels.read_raster(self.arrangement)?;
        let sample_len = raster.sample_type().bytes();
        let mut write_samples = |samples: &[u8]| ByteOrder::LittleEndian.write_samples(samples, sample_len, output);
        match self.arrangement {
            Arrangement::Interleaved => write_samples(raster.bytes()),
            Arrangement::Planar => (0..raster.format().components.len())
                .try_for_each(|index| raster.copy_component(index, &mut write_samples)),
        }
    }
}
