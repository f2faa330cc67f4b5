//! The input and the output of a frame to encode, and the configuration that both backends derive from an image.

use super::{Direction, WorkSize};
use crate::image::{ImageView, count_samples, plane_sizes};

use crate::{Buffer, CodeBlock, ConfigError, DepthMeter, Error, Format, GpuError, Image, Metadata, RawImage, Settings};
use jphast_core::Config;
use jphast_core::internal::pipeline::RowSource;
use jphast_core::internal::writer::{CodestreamWriter, TlmLayout};

/// Rows are measured in this many interlaced passes, so that a full-range image saturates the meter after few of them.
const INTERLACE_PASS_COUNT: u32 = 64;

/// The [`Direction`] of an encoder.
pub(crate) enum Encode {}

impl Direction for Encode {
    type Parameters = EncodeParameters;
    type FrameIo<'a> = EncodeFrameIo<'a>;
    const PARSES_INPUT: bool = false;

    fn measure_frame(io: &EncodeFrameIo) -> WorkSize {
        let measure_block = |block: &CodeBlock| {
            WorkSize::new((block.shape.width() * block.shape.height()) as u64, block.coefficient_len, block.bytes)
        };
        match io.work {
            EncodeWork::Image(image) => {
                WorkSize::new(count_samples(image.format), image.layout.sample.bytes(), image.bytes)
            }
            EncodeWork::Blocks(blocks) => blocks.iter().map(measure_block).fold(WorkSize::default(), WorkSize::combine),
        }
    }
}

/// The options of an encoder that determine its output.
#[derive(Debug, Default)]
pub(crate) struct EncodeParameters {
    pub settings: Settings,
    /// See [`Encoder::stream_limit`](crate::Encoder::stream_limit).
    pub stream_limit: Option<u64>,
}

pub(crate) struct EncodeFrameIo<'a> {
    pub work: EncodeWork<'a>,
    pub output: &'a mut EncodeOutput,
}

/// An image or a block list to encode.
#[derive(Clone, Copy, Debug)]
pub enum EncodeWork<'a> {
    Image(ImageView<'a>),
    Blocks(&'a [CodeBlock<'a>]),
}

/// The encoded bytes of a frame, which are in `shared` if that is set, and otherwise in `owned`.
#[derive(Default)]
pub(crate) struct EncodeOutput {
    pub owned: Vec<u8>,
    /// A reference to a pinned buffer of the GPU backend, which avoids a copy.
    pub shared: Option<bytes::Bytes>,
    /// Whether a backend may set `shared`.
    pub allows_sharing: bool,
    /// Only a GPU backend uses this, since it may receive the tiles of a frame in several batches.
    pub tlm_entries: TlmEntries,
}

/// The entries of a frame's TLM marker segments (T.800 A.7.1), as far as its tiles have been received.
#[derive(Default)]
pub(crate) struct TlmEntries {
    main_header_len: usize,
    tile_count: usize,
    part_lens: Vec<u32>,
}

impl TlmEntries {
    /// Adds the next tile. `main_header_len` is 0 for all tiles but the first, whose output starts with that header.
    pub fn add_tile(&mut self, main_header_len: usize, part_lens: &[u32]) {
        self.main_header_len += main_header_len;
        self.tile_count += 1;
        self.part_lens.extend_from_slice(part_lens);
    }

    /// Fills in the TLM of `codestream`, if there are entries.
    pub fn write(&self, codestream: &mut [u8]) {
        if !self.part_lens.is_empty() {
            let layout =
                TlmLayout { tile_count: self.tile_count, parts_per_tile: self.part_lens.len() / self.tile_count };
            CodestreamWriter::resume(self.main_header_len, Some(layout)).fill_tlm(codestream, &self.part_lens);
        }
    }
}

/// An input of [`Encoder::encode_all`](crate::Encoder::encode_all): an [`Image`], or a pointer to one. For images with
/// different sample types, use `Box<dyn EncodeInput>` or `&dyn EncodeInput`.
pub trait EncodeInput {
    #[doc(hidden)]
    fn as_work(&self) -> EncodeWork<'_>;
}

impl<Samples: Buffer> EncodeInput for Image<Samples> {
    fn as_work(&self) -> EncodeWork<'_> {
        EncodeWork::Image(self.as_view())
    }
}

impl EncodeInput for RawImage {
    fn as_work(&self) -> EncodeWork<'_> {
        EncodeWork::Image(self.as_view())
    }
}

impl<Pointer: std::ops::Deref<Target: EncodeInput>> EncodeInput for Pointer {
    fn as_work(&self) -> EncodeWork<'_> {
        (**self).as_work()
    }
}

impl EncodeInput for EncodeWork<'_> {
    fn as_work(&self) -> EncodeWork<'_> {
        *self
    }
}

/// Checks `settings` for an image of `format` with `metadata`.
pub(crate) fn build_config<'a>(
    format: &'a Format,
    metadata: Option<&'a Metadata>,
    settings: &Settings,
) -> Result<Config<'a>, ConfigError> {
    let config = Config::new(format.as_ref(), settings)?;
    match metadata {
        Some(metadata) => config.with_metadata(metadata.map(|bytes| bytes)),
        None => Ok(config),
    }
}

impl<'a> ImageView<'a> {
    /// Checks `settings` for this image. Scans the samples if the quantisation steps depend on the depth that they use.
    pub(crate) fn build_config(&self, settings: &Settings) -> Result<Config<'a>, Error> {
        let config = build_config(self.format, self.metadata, settings)?;
        let Some(mut meter) = config.depth_meter() else { return Ok(config) };
        self.measure_depth(config.has_alpha(), &mut meter)?;
        Ok(config.with_used_depth(meter.used_depth()))
    }

    /// Adds the samples of all components but alpha to `meter`, and stops once that is saturated.
    pub(crate) fn measure_depth(&self, has_alpha: bool, meter: &mut DepthMeter) -> Result<(), GpuError> {
        let sample_len = self.layout.sample.bytes();
        let colour_count = self.format.components.len() - usize::from(has_alpha);
        self.with_reader(|reader| {
            for first_row in 0..INTERLACE_PASS_COUNT {
                let sizes = plane_sizes(self.format, self.layout.interleaved).take(colour_count).enumerate();
                for (plane, size) in sizes.filter(|(_, size)| size.width > 0) {
                    for y in (first_row..size.height as u32).step_by(INTERLACE_PASS_COUNT as usize) {
                        if meter.is_saturated() {
                            return;
                        }
                        self.measure_row(reader.row(plane, y, 0..size.width as usize * sample_len), has_alpha, meter);
                    }
                }
            }
        })
    }

    fn measure_row(&self, row: &[u8], has_alpha: bool, meter: &mut DepthMeter) {
        let sample = self.layout.sample;
        if has_alpha && self.layout.interleaved {
            let pixel_len = self.format.components.len() * sample.bytes();
            for pixel in row.chunks_exact(pixel_len) {
                meter.add_samples(sample, &pixel[..pixel_len - sample.bytes()]);
            }
        } else {
            meter.add_samples(sample, row);
        }
    }
}
