//! The public encoder: single images here, streams of images in `batch`, and individual code-blocks in `blocks`.

mod batch;
mod blocks;

pub use batch::{EncodeResults, Encoded};
pub use blocks::CodedBlocks;

use crate::backend::{Encode, EncodeOutput, EncodeWork, build_config};
use crate::dispatch::{Dispatcher, define_execution_methods};
use crate::{Buffer, EncodeInput, Error, Format, GpuError, Image, Metadata, RowEncoder, Sample, Settings};
use batch::EncodeFrame;
use std::fmt;
use std::io::{Seek, Write};

/// Encodes any number of images with the same settings, and reuses its memory for them.
///
/// ```
/// use jphast::{Component, Encoder, Format, Image, Quantisation, Settings};
///
/// let mut encoder = Encoder::new(Settings { quantisation: Quantisation::Quality(85), ..Settings::default() });
/// let mut frame = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![0u8; 320 * 240])?;
/// let mut file = Vec::new();
/// for level in [10, 20, 30] {
///     frame.samples_mut().fill(level);
///     encoder.encode_into(&frame, &mut file)?;
///     assert_eq!(jphast::decode::<u8>(&file)?, frame);
/// }
/// # Ok::<(), jphast::Error>(())
/// ```
pub struct Encoder {
    dispatcher: Dispatcher<Encode>,
}

impl Default for Encoder {
    fn default() -> Self {
        Self::new(Settings::default())
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Encoder")
            .field("parameters", &self.dispatcher.parameters)
            .field("options", self.dispatcher.options())
            .field("route", &self.route())
            .finish_non_exhaustive()
    }
}

impl Encoder {
    /// Creates an encoder that uses all cores, [`default_simd`](crate::default_simd) and
    /// [`Backend::Auto`](crate::Backend::Auto).
    ///
    /// With [`Settings::camera`], a target size acts as the firmware's [stream limit](Self::stream_limit).
    pub fn new(settings: Settings) -> Self {
        let mut encoder = Self { dispatcher: Dispatcher::default() };
        encoder.set_settings(settings);
        encoder
    }

    /// Replaces the settings for later images. The encoder's memory and a running GPU are retained.
    pub fn set_settings(&mut self, settings: Settings) {
        if settings != self.dispatcher.parameters.settings {
            self.dispatcher.cpu.invalidate_caches();
        }
        self.dispatcher.parameters.settings = settings;
    }

    define_execution_methods!();

    /// Limits each file to `max_bytes` as the firmware does: in one pass, and with the same output. The settings must
    /// be [`Settings::camera`], with any container. Each image uses one thread. A target size in the settings applies
    /// too, whatever `max_bytes` is.
    #[must_use]
    pub fn stream_limit(mut self, max_bytes: Option<u64>) -> Self {
        self.set_stream_limit(max_bytes);
        self
    }

    /// Sets [`Self::stream_limit`] in place.
    pub fn set_stream_limit(&mut self, max_bytes: Option<u64>) {
        self.dispatcher.parameters.stream_limit = max_bytes;
    }

    /// Encodes `image`, and returns the file.
    ///
    /// # Errors
    /// If the settings are invalid for `image`, a sample is outside its component's range, the target size is too
    /// small, memory cannot be allocated, or the backend is [`Backend::Cuda`](crate::Backend::Cuda) and the GPU fails.
    pub fn encode<T: Sample>(&mut self, image: &Image<impl Buffer<Sample = T>>) -> Result<Vec<u8>, Error> {
        let mut file = Vec::new();
        self.encode_into(image, &mut file)?;
        Ok(file)
    }

    /// Encodes `image`, and replaces the contents of `file` with the result.
    ///
    /// # Errors
    /// As for [`Self::encode`]. `file` is then empty.
    pub fn encode_into(&mut self, image: &impl EncodeInput, file: &mut Vec<u8>) -> Result<(), Error> {
        self.encode_work(image.as_work(), file)
    }

    /// Returns an upper bound on the length of the file for any image of `format` with `metadata`. With a target size,
    /// that is the bound.
    ///
    /// # Errors
    /// If the settings are invalid for `format` or `metadata`.
    pub fn max_output_len(&self, format: &Format, metadata: Option<&Metadata>) -> Result<u64, Error> {
        /// The lowest used depth, which gives the smallest steps of a quality setting.
        const MIN_USED_DEPTH: u8 = 8;
        let parameters = &self.dispatcher.parameters;
        let config = build_config(format, metadata, &parameters.settings)?;
        let target_size = config.max_bytes().into_iter().chain(parameters.stream_limit).min();
        Ok(target_size.unwrap_or_else(|| config.with_used_depth(MIN_USED_DEPTH).max_output_len()))
    }

    fn encode_work(&mut self, work: EncodeWork, file: &mut Vec<u8>) -> Result<(), Error> {
        file.clear();
        let output = EncodeOutput { owned: std::mem::take(file), ..EncodeOutput::default() };
        let mut frame = EncodeFrame { input: work, output };
        let result = self.dispatcher.run_frame(&mut frame);
        *file = frame.output.owned;
        result.inspect_err(|_| file.clear())
    }

    /// Starts an image that the caller supplies in strips from the top. The CPU encodes it, to the same bytes as
    /// [`Self::encode`].
    ///
    /// The encoder buffers one strip, and the code-blocks of one row of tiles: see [`RowEncoder::spill`]. It seeks only
    /// to fill in TLM, and `output` needs no buffering. With a quality setting, samples of high bit depth need
    /// [`RowEncoder::measure`] to give the same bytes.
    ///
    /// ```
    /// use jphast::{Component, Encoder, Format};
    ///
    /// let mut encoder = Encoder::default();
    /// let mut file = std::io::Cursor::new(Vec::new());
    /// let mut rows = encoder.rows::<u8, _>(Format::new(640, 4000, vec![Component::unsigned(8)]), &mut file)?;
    /// while let Some(mut strip) = rows.next_strip()? {
    ///     strip.samples_mut().fill(7);
    /// }
    /// drop(rows);
    /// assert_eq!(jphast::decode::<u8>(file.get_ref())?.samples(), [7; 640 * 4000]);
    /// # Ok::<(), jphast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the settings are invalid for `format`, there is a target size or a stream limit, or the backend is
    /// [`Backend::Cuda`](crate::Backend::Cuda).
    pub fn rows<T: Sample, Out: Write + Seek>(
        &mut self,
        format: Format,
        output: Out,
    ) -> Result<RowEncoder<'_, T, Out>, Error> {
        self.rows_with(format, Metadata::default(), output)
    }

    /// As [`Self::rows`], and writes `metadata` to the JPH file.
    ///
    /// # Errors
    /// As for [`Self::rows`], and if `metadata` is invalid for `format` or the container.
    pub fn rows_with<T: Sample, Out: Write + Seek>(
        &mut self,
        format: Format,
        metadata: Metadata,
        output: Out,
    ) -> Result<RowEncoder<'_, T, Out>, Error> {
        let route = self.dispatcher.select_fallback(GpuError::RowStreaming)?;
        let Dispatcher { cpu, cpu_context, parameters, last_route, .. } = &mut self.dispatcher;
        *last_route = None;
        let rows = RowEncoder::new(cpu, cpu_context, parameters, format, metadata, output)?;
        *last_route = Some(route);
        Ok(rows)
    }
}
