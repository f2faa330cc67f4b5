//! The parameters of the camera encoder, and the choices that follow from them.

use super::{Error, Packing, Pixels};
use crate::config::{DEFAULT_CAMERA_LEVELS, DEFAULT_CAMERA_STRIPE_HEIGHT};
use crate::{Component, ConfigError, Container, ImageInfo, Quantisation, Settings};

/// The wavelet and the colour transform of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Wavelet {
    /// The 5/3 wavelet and the RCT. A frame is lossless unless a limit prevents it.
    Reversible,
    /// The 9/7 wavelet and the ICT, in fixed-point arithmetic. A frame is never lossless, but is better at low rates.
    Irreversible,
}

/// The format of a sensor's frames, and the options for encoding them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Setup {
    /// The number of pixels in a line.
    pub width: u32,
    /// The number of pixels in a column.
    pub height: u32,
    /// The meaning and the order of the samples in a line.
    pub pixels: Pixels,
    /// How the samples are packed into bytes.
    pub packing: Packing,
    /// The number of significant bits in a sample. It is an error if any other bit is set.
    pub depth: u8,
    /// Whether the significant bits are the highest of the packing's bits. By default they are the lowest.
    pub is_msb_aligned: bool,
    /// The distance between the starts of two lines in the input, in bytes. The default, 0, means no padding.
    pub line_stride: u32,
    /// The maximum size of an encoded frame in bytes.
    pub limit: Option<u64>,
    /// A constant quality from 1 to 100, as in [`Quantisation::Quality`]. A `limit` takes precedence over it, and so
    /// does the size of the workspace in rows that are as noisy as no photograph. See
    /// [`Encoder::has_reduced_quality`](super::Encoder::has_reduced_quality).
    pub quality: Option<u8>,
    /// The default, `None`, leaves the choice to [`Self::select_wavelet`].
    pub wavelet: Option<Wavelet>,
    /// The number of decomposition levels: 1 to 3, or to 4 with the 9/7 wavelet. The default, 0, leaves the choice to
    /// [`Self::select_levels`].
    pub levels: u8,
    /// The number of rows in a stripe: 4, 8, 16 or 32. In Bayer and 4:2:0 images, a row is two lines. The default, 0,
    /// leaves the choice to [`Self::select_stripe`].
    pub stripe: u8,
    /// Whether the defaults of `levels` and `stripe` favour a small workspace over small files.
    pub is_low_memory: bool,
    /// The file format. The default is a bare codestream.
    pub container: Container,
    /// The maximum number of bytes that a frame's metadata adds to it.
    pub metadata_capacity: u32,
}

impl Setup {
    /// The maximum width and height. Up to it, all sizes in memory fit in 32 bits.
    pub const MAX_SIDE: u32 = 1 << 20;
    /// Up to this depth, `i16` leaves the 9/7 wavelet at least two fractional bits.
    const MAX_I16_IRREVERSIBLE_DEPTH: u8 = 10;
    /// Up to this many bits for each sample, a limit is too low for lossless photographs.
    const LOW_RATE_BITS: u64 = 2;

    /// Returns the setup for lossless coding of all the bits of `packing`.
    pub const fn new(width: u32, height: u32, pixels: Pixels, packing: Packing) -> Self {
        Self {
            width,
            height,
            pixels,
            packing,
            depth: packing.bits(),
            is_msb_aligned: false,
            line_stride: 0,
            limit: None,
            quality: None,
            wavelet: None,
            levels: 0,
            stripe: 0,
            is_low_memory: false,
            container: Container::Codestream,
            metadata_capacity: 0,
        }
    }

    /// Returns this setup with a [`Self::limit`].
    pub const fn with_limit(self, limit: u64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Returns this setup with a [`Self::quality`].
    pub const fn with_quality(self, quality: u8) -> Self {
        Self { quality: Some(quality), ..self }
    }

    /// Returns this setup with [`Self::is_low_memory`], which about halves the workspace of lossless coding.
    pub const fn with_low_memory(self) -> Self {
        Self { is_low_memory: true, ..self }
    }

    /// Checks every field except `limit`. The lengths that an invalid setup returns are 0.
    ///
    /// # Errors
    /// The first field that is out of range.
    #[inline(never)] // Otherwise `Config::new_lossless` is not inlined for the fixed settings: 5 KB more flash.
    pub const fn check(&self) -> Result<(), Error> {
        match self.check_format() {
            Ok(()) => self.check_coding(),
            error => error,
        }
    }

    const fn check_format(&self) -> Result<(), Error> {
        let Self { width, height, depth, line_stride, .. } = *self;
        let bits = self.packing.bits();
        let [horizontal_subsampling, vertical_subsampling] = self.pixels.max_subsampling();
        if width == 0 || height == 0 {
            Err(Error::Config(ConfigError::Size { width, height }))
        } else if width > Self::MAX_SIDE || height > Self::MAX_SIDE {
            Err(Error::Size { width, height })
        } else if self.pixels.is_bayer() && (width | height) % 2 == 1 {
            Err(Error::Config(ConfigError::BayerAlignment { parameter: "size", value: [width, height] }))
        } else if width % horizontal_subsampling != 0 {
            Err(Error::OddWidth(width))
        } else if height % vertical_subsampling != 0 {
            Err(Error::OddHeight(height))
        } else if depth == 0 || depth > bits {
            Err(Error::Depth { depth, bits })
        } else if self.packing.is_rgb565() && (!matches!(self.pixels, Pixels::Rgb) || depth < 6) {
            Err(Error::Rgb565 { pixels: self.pixels, depth })
        } else if line_stride != 0 && (line_stride as usize) < self.packing.len(self.line_sample_count()) {
            Err(Error::LineStride { line_stride, line_len: self.packing.len(self.line_sample_count()) })
        } else {
            Ok(())
        }
    }

    const fn check_coding(&self) -> Result<(), Error> {
        if !matches!(self.stripe, 0 | 4 | 8 | 16 | 32) {
            Err(Error::Stripe(self.stripe))
        } else if self.levels > self.max_levels() {
            Err(Error::Levels { levels: self.levels, max: self.max_levels() })
        } else if let Some(quality @ (0 | 101..)) = self.quality {
            Err(Error::Config(ConfigError::Quality(quality)))
        } else if self.quality.is_some() && self.is_reversible() {
            Err(Error::ReversibleQuality)
        } else {
            Ok(())
        }
    }

    /// Returns [`Self::wavelet`] or its default. That is 9/7 with a `quality`, or for samples of up to 10 bits with a
    /// `limit` of at most 2 bits for each sample. It is 5/3 otherwise.
    pub const fn select_wavelet(&self) -> Wavelet {
        let is_lossy =
            self.quality.is_some() || (self.has_low_rate() && self.depth <= Self::MAX_I16_IRREVERSIBLE_DEPTH);
        match self.wavelet {
            Some(wavelet) => wavelet,
            None if is_lossy => Wavelet::Irreversible,
            None => Wavelet::Reversible,
        }
    }

    /// Returns [`Self::levels`] or its default. That is the maximum that the stripe allows with the 9/7 wavelet, or with
    /// a `limit` of at most 2 bits for each sample. It is otherwise 2, or 1 for low memory.
    pub const fn select_levels(&self) -> u8 {
        match self.levels {
            0 if self.is_reversible() && !self.has_low_rate() => DEFAULT_CAMERA_LEVELS - self.is_low_memory as u8,
            0 => self.max_levels(),
            levels => levels,
        }
    }

    /// Returns [`Self::stripe`] or its default, which is 16 for the 5/3 wavelet, 32 for 9/7, and 8 for low memory.
    pub const fn select_stripe(&self) -> u8 {
        match self.stripe {
            0 if self.is_low_memory => DEFAULT_CAMERA_STRIPE_HEIGHT / 2,
            0 if self.is_reversible() => DEFAULT_CAMERA_STRIPE_HEIGHT,
            0 => 2 * DEFAULT_CAMERA_STRIPE_HEIGHT,
            stripe => stripe,
        }
    }

    /// More levels would overflow `i16`, or leave a stripe without a row of the lowest resolution.
    const fn max_levels(&self) -> u8 {
        match self.select_stripe() {
            ..8 => 2,
            16.. if !self.is_reversible() => 4,
            _ => 3,
        }
    }

    pub(super) const fn sample_count(&self) -> u64 {
        (self.line_sample_count() as u64).saturating_mul(self.line_count() as u64)
    }

    const fn has_low_rate(&self) -> bool {
        matches!(self.limit, Some(limit) if limit <= self.sample_count() / (8 / Self::LOW_RATE_BITS))
    }

    pub(super) const fn is_reversible(&self) -> bool {
        matches!(self.select_wavelet(), Wavelet::Reversible)
    }

    /// Returns whether all coefficients fit in `i16`. With the 5/3 wavelet, they do up to a depth of 12, or 13 without
    /// a colour transform. With the 9/7 wavelet, they do up to a depth of 10.
    pub const fn has_i16_coefficients(&self) -> bool {
        // Three levels of 5/3 have a gain of at most 7.57, and the margin up to 8 covers the rounding.
        let max_reversible_depth = 13 - self.pixels.has_colour_transform() as u8;
        self.depth <= if self.is_reversible() { max_reversible_depth } else { Self::MAX_I16_IRREVERSIBLE_DEPTH }
    }

    /// Returns the description of the image that a frame decodes to.
    pub fn image_info(&self) -> ImageInfo<heapless::Vec<Component, 3>> {
        let colour = self.pixels.colour();
        let components = (0..colour.components()).map(|index| {
            // To the caller, a Bayer image is one component of the full size.
            let subsampling = if self.pixels.is_bayer() { [1, 1] } else { self.pixels.subsampling(index) };
            Component { subsampling: subsampling.map(|factor| factor as u8), ..Component::unsigned(self.depth) }
        });
        ImageInfo { colour, ..ImageInfo::new(self.width, self.height, components.collect()) }
    }

    /// Returns the settings with which the other encoders write the same headers. If frames are lossless, they write
    /// the same bytes throughout.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::for_stripes(self.select_levels(), self.select_stripe(), self.max_block_height());
        settings.container = self.container;
        if !self.is_reversible() {
            settings.quantisation = Quantisation::Quality(self.base_quality());
        }
        settings
    }

    /// Returns the quality of the 9/7 steps in the header. Rate control only makes them coarser.
    pub(super) fn base_quality(&self) -> u8 {
        self.quality.unwrap_or(100)
    }

    /// Returns whether a frame of `max_bytes` has chroma at half the resolution, like 4:2:0. Below a third of a bit for
    /// each sample, the finest chroma would get almost no bytes, and omitting it saves a tenth of the instructions.
    pub(super) fn omits_finest_chroma(&self, max_bytes: u64) -> bool {
        let has_only_limit = !self.is_reversible() && self.quality.is_none();
        self.pixels == Pixels::Rgb && has_only_limit && max_bytes < self.sample_count() / 24
    }

    /// Returns whether rate control must weight the components. The steps of a quality below 100 already do.
    pub(super) fn has_component_weights(&self) -> bool {
        self.pixels.has_colour_transform() && self.base_quality() == 100
    }

    /// Returns the height of the tallest code-blocks. With the 9/7 wavelet, a row of them is encoded as soon as it is
    /// complete, so low ones save memory.
    pub(crate) const fn max_block_height(&self) -> u32 {
        let band_height = self.select_stripe() as u32 / 2;
        if self.is_reversible() || band_height < 4 { band_height } else { 4 }
    }

    pub(super) const fn line_sample_count(&self) -> usize {
        (self.width as usize).saturating_mul(self.pixels.samples_per_pixel())
    }

    /// Returns the number of bytes in a line, without the padding up to [`Self::line_stride`]. Its last group of packed
    /// samples is padded with arbitrary bits.
    pub const fn line_len(&self) -> usize {
        if self.check().is_ok() { self.packing.len(self.line_sample_count()) } else { 0 }
    }

    /// Returns the number of lines in the input of a frame: the height, plus the lines of chroma in 4:2:0.
    pub const fn line_count(&self) -> u32 {
        if matches!(self.pixels, Pixels::Yuv420) { self.height.saturating_add(self.height / 2) } else { self.height }
    }

    /// Returns the number of lines in the input for each row of a stripe.
    pub(super) const fn input_lines_per_row(&self) -> u32 {
        if matches!(self.pixels, Pixels::Yuv420) { 3 } else { self.pixels.max_subsampling()[1] }
    }

    /// Returns the number of image lines in a stripe.
    pub const fn stripe_lines(&self) -> u32 {
        self.select_stripe() as u32 * self.pixels.max_subsampling()[1]
    }

    pub(super) const fn stripe_count(&self) -> u32 {
        self.height.div_ceil(self.stripe_lines())
    }
}
