//! The options of a decoder. Each has a builder method, and a `set_` method for a decoder that is reused.

use super::Decoder;
use crate::dispatch::define_execution_methods;
use crate::options::DecodeLimits;
use crate::{Conversion, Region};

impl Decoder {
    /// The default for [`Self::max_memory`]: 4 GiB.
    pub const DEFAULT_MAX_MEMORY: u64 = DecodeLimits::DEFAULT.max_memory;

    /// The default for [`Self::max_samples`]: 2^37, which is twice a slide of 200,000 x 100,000 RGB pixels.
    pub const DEFAULT_MAX_SAMPLES: u64 = DecodeLimits::DEFAULT.max_samples;

    /// Discards the highest `levels` resolutions, each of which halves the width and the height. A reduced Bayer image
    /// has the sensor's red, green and blue as components. See also [`Conversion::downscale`].
    #[must_use]
    pub fn reduce(mut self, levels: u8) -> Self {
        self.set_reduce(levels);
        self
    }

    /// Sets [`Self::reduce`] in place.
    pub fn set_reduce(&mut self, levels: u8) {
        self.dispatcher.parameters.request.reduce = levels;
    }

    /// Decodes only `region`, whose coordinates are at the reduced size. The result has the region's origin.
    ///
    /// ```
    /// # use jphast::{Component, Decoder, Format, Image, Region, Settings};
    /// # let grey = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
    /// # let file = jphast::encode(&grey, &Settings::default())?;
    /// let mut decoder = Decoder::new().region(Region { x: 100, y: 50, width: 20, height: 10 });
    /// assert_eq!(decoder.decode::<u8>(&file)?.samples().len(), 20 * 10);
    /// decoder.set_region(None);
    /// assert_eq!(decoder.decode::<u8>(&file)?.samples().len(), 320 * 240);
    /// # Ok::<(), jphast::Error>(())
    /// ```
    #[must_use]
    pub fn region(mut self, region: impl Into<Option<Region>>) -> Self {
        self.set_region(region);
        self
    }

    /// Sets [`Self::region`] in place.
    pub fn set_region(&mut self, region: impl Into<Option<Region>>) {
        self.dispatcher.parameters.request.region = region.into();
    }

    /// Accepts a file that is truncated anywhere after the start of its first tile, and decodes the data that it has.
    /// Missing tiles are mid-grey. [`Self::completeness`] reports whether data was missing.
    ///
    /// ```
    /// # use jphast::{Completeness, Component, Decoder, Format, Image, Settings};
    /// # let samples: Vec<u8> = (0..320 * 240u32).map(|i| (i % 251) as u8).collect();
    /// # let file = jphast::encode(
    /// #     &Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), samples)?,
    /// #     &Settings::default(),
    /// # )?;
    /// let mut decoder = Decoder::new().partial(true);
    /// let blurred = decoder.decode::<u8>(&file[..file.len() / 10])?;
    /// assert_eq!((blurred.format().width, decoder.completeness()), (320, Completeness::Partial));
    /// # Ok::<(), jphast::Error>(())
    /// ```
    #[must_use]
    pub fn partial(mut self, allows_truncation: bool) -> Self {
        self.set_partial(allows_truncation);
        self
    }

    /// Sets [`Self::partial`] in place.
    pub fn set_partial(&mut self, allows_truncation: bool) {
        self.dispatcher.parameters.request.partial = allows_truncation;
    }

    /// Applies `conversion` to the samples, on the CPU, in every decoding method. [`Self::format`] then describes the
    /// converted image.
    #[must_use]
    pub fn conversion(mut self, conversion: Conversion) -> Self {
        self.set_conversion(conversion);
        self
    }

    /// Sets [`Self::conversion`] in place.
    pub fn set_conversion(&mut self, conversion: Conversion) {
        self.dispatcher.parameters.conversion = conversion;
    }

    /// Rejects a file if the image or strip, or any one kind of working memory, needs more than `max_bytes`. A header
    /// of a few bytes can declare a huge image.
    #[must_use]
    pub fn max_memory(mut self, max_bytes: u64) -> Self {
        self.set_max_memory(max_bytes);
        self
    }

    /// Sets [`Self::max_memory`] in place.
    pub fn set_max_memory(&mut self, max_bytes: u64) {
        self.dispatcher.parameters.limits.max_memory = max_bytes;
    }

    /// Rejects a request for more than `max_samples` samples of one file, which bounds the time of [`Self::rows`].
    #[must_use]
    pub fn max_samples(mut self, max_samples: u64) -> Self {
        self.set_max_samples(max_samples);
        self
    }

    /// Sets [`Self::max_samples`] in place.
    pub fn set_max_samples(&mut self, max_samples: u64) {
        self.dispatcher.parameters.limits.max_samples = max_samples;
    }

    define_execution_methods!();
}
