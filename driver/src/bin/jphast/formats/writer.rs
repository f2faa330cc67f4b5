//! The writer interface.

use crate::raster::{Arrangement, Raster, SampleSink};
use anyhow::Result;
use jphast::{Component, Format, Metadata, SampleType};
use std::io::Write;
use std::path::{Path, PathBuf};

/// The writer of one file format.
pub trait ImageWriter {
    /// Returns the paths of the files for an image of `component_count` components, given the output argument `path`.
    fn list_paths(&self, path: &Path, _component_count: usize) -> Vec<PathBuf> {
        vec![path.into()]
    }

    /// Writes the file at `index` in [`Self::list_paths`], or in a video the frame at `index`. `image` has passed
    /// [`OutputFormat::check_image`](super::OutputFormat::check_image).
    fn write(&self, image: &mut OutputImage, index: usize, output: &mut dyn Write) -> Result<()>;
}

/// An image to write.
pub struct OutputImage<'a> {
    pub format: &'a Format,
    pub metadata: &'a Metadata,
    pub pixels: &'a mut dyn PixelSource,
    /// From 1 to 100. The other formats are lossless.
    pub jpeg_quality: u8,
}

/// Supplies an image's samples, in native byte order and in the smallest type that represents all components.
pub trait PixelSource {
    /// Passes the interleaved rows to `sink`, several at a time. Each call starts again at the top.
    fn read_strips(&mut self, sink: &mut SampleSink) -> Result<()>;

    /// Returns the complete image, for formats that do not store interleaved rows from the top. With a planar
    /// `arrangement`, it may be interleaved nevertheless. Components of different sizes are always planar.
    fn read_raster(&mut self, arrangement: Arrangement) -> Result<&Raster>;
}

/// The raster must be interleaved.
impl PixelSource for Raster {
    fn read_strips(&mut self, sink: &mut SampleSink) -> Result<()> {
        sink(self.bytes())
    }

    fn read_raster(&mut self, _arrangement: Arrangement) -> Result<&Raster> {
        Ok(self)
    }
}

impl OutputImage<'_> {
    /// The width and height in samples, if all components have the same subsampling.
    pub fn size(&self) -> [u32; 2] {
        self.format.size_of(self.format.components[0])
    }
}

/// Returns the bits in which PNG and TIFF store a sample: 8, 16 or 32, or for a single component also 1, 2 or 4.
pub fn select_stored_depth(format: &Format) -> u8 {
    match format.components[..] {
        [Component { depth: depth @ (1 | 2 | 4), signed: false, .. }] => depth,
        _ => SampleType::from_component(format.components[0]).component().depth,
    }
}
