//! The public decoder: single files here, and its options, streams of files, strips and individual code-blocks in the
//! submodules.

mod batch;
mod blocks;
mod rows;
mod setters;

pub use batch::Decoded;
pub use rows::RowDecoder;

use crate::backend::{Decode, DecodeFrameIo, DecodeWork};
use crate::dispatch::{Dispatcher, Frame};
use crate::image::ImageViewMut;
use crate::memory::{allocate_zeroed, request_huge_pages};
use crate::parse::{DecodeInput, InputParser, OpenedInput};
use crate::source::with_codestream;
use crate::{BufferMut, Completeness, Destination, Error, Format, Image, Irregularities, Sample, Source};
use jphast_core::Codestream;
use jphast_core::internal::codestream::{DecodeWindow, TilePart};
use std::fmt;

/// Decodes any number of JPEG 2000 files and codestreams, and reuses its memory for them.
///
/// ```
/// # use jphast::{Component, Decoder, Format, Image, Settings};
/// # let grey = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
/// # let file = jphast::encode(&grey, &Settings::default())?;
/// let thumbnail = Decoder::new().reduce(3).decode::<u8>(&file)?;
/// assert_eq!((thumbnail.format().width, thumbnail.format().height), (40, 30));
/// # Ok::<(), jphast::Error>(())
/// ```
pub struct Decoder {
    pub(crate) dispatcher: Dispatcher<Decode>,
    /// The tile-parts of the last file that was opened, sorted by tile.
    pub(crate) tile_parts: Vec<TilePart>,
    pub(crate) completeness: Completeness,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Decoder")
            .field("request", &self.parser().request)
            .field("conversion", &self.parser().conversion)
            .field("limits", &self.parser().limits)
            .field("options", self.dispatcher.options())
            .field("route", &self.route())
            .finish_non_exhaustive()
    }
}

/// A frame that only borrows its input and its output.
struct BorrowedFrame<'a> {
    work: DecodeWork<'a>,
    completeness: Completeness,
}

impl Frame<Decode> for BorrowedFrame<'_> {
    fn as_io(&mut self) -> Result<DecodeFrameIo<'_>, Error> {
        Ok(DecodeFrameIo { work: self.work.reborrow(), completeness: &mut self.completeness })
    }
}

/// Allocates the image that `parser` decodes `codestream` to, within its memory limit.
fn allocate_image<T: Sample>(parser: &InputParser, codestream: &Codestream) -> Result<Image<Vec<T>>, Error> {
    let format = parser.build_output_format(codestream)?;
    let sample_count = parser.check_buffer_len(&format, size_of::<T>())?;
    let mut samples = allocate_zeroed(sample_count)?;
    request_huge_pages(&mut samples);
    Image::packed(format, samples)
}

impl Decoder {
    /// Creates a decoder that uses all cores, [`default_simd`](crate::default_simd) and
    /// [`Backend::Auto`](crate::Backend::Auto).
    pub fn new() -> Self {
        Self { dispatcher: Dispatcher::default(), tile_parts: Vec::new(), completeness: Completeness::default() }
    }

    /// Returns how much of the requested data the last file had.
    pub fn completeness(&self) -> Completeness {
        self.completeness
    }

    /// Returns how the last file deviates from the standard, in the parts that were read. After a batch, it is the
    /// union for its files and the file before it.
    ///
    /// ```
    /// # use jphast::{Component, Decoder, Format, Image, Irregularity, Settings};
    /// # let grey = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
    /// # let file = jphast::encode(&grey, &Settings::default())?;
    /// let mut decoder = Decoder::new();
    /// decoder.decode::<u8>(&file[..file.len() - 2])?;
    /// assert!(decoder.irregularities().iter().eq([Irregularity::MissingEoc]));
    /// # Ok::<(), jphast::Error>(())
    /// ```
    pub fn irregularities(&self) -> Irregularities {
        self.parser().irregularities.get()
    }

    /// Returns the number of code-blocks, in all files so far, whose cleanup pass was decoded without vector
    /// instructions, which takes several times as long. With a vector instruction set, those are the blocks with
    /// magnitudes of more than 27 bits.
    pub fn portable_blocks(&self) -> u64 {
        self.dispatcher.cpu.portable_block_count()
    }

    /// Returns the format that decoding `file` gives with the current options.
    ///
    /// # Errors
    /// If the headers cannot be read or are invalid, or the region or the reduction does not fit the image.
    pub fn format(&self, file: impl Source) -> Result<Format, Error> {
        with_codestream(&file, |codestream| self.parser().build_output_format(codestream))
    }

    /// Decodes `file`. The image is interleaved if all components have the same size, and planar otherwise. Sample
    /// values are never scaled to `T`.
    ///
    /// # Errors
    /// If `file` cannot be read, is invalid, unsupported or truncated, or exceeds a limit; if `T` cannot hold its
    /// samples; if the region or the reduction does not fit the image; or if the backend is
    /// [`Backend::Cuda`](crate::Backend::Cuda) and the GPU fails.
    pub fn decode<T: Sample>(&mut self, file: impl Source) -> Result<Image<Vec<T>>, Error> {
        self.decode_to_new_image(&file)
    }

    fn decode_to_new_image<T: Sample>(&mut self, source: &dyn Source) -> Result<Image<Vec<T>>, Error> {
        self.dispatcher.last_route = None;
        with_codestream(source, |codestream| {
            let window = self.open_input(source, codestream)?;
            let mut image = allocate_image(self.parser(), codestream)?;
            self.decode_opened(source, codestream, window, image.as_view_mut())?;
            Ok(image)
        })
    }

    /// Decodes `file` into `image`, which may have any layout and may be in host memory or device memory.
    ///
    /// # Errors
    /// As for [`Self::decode`], and [`Error::FormatMismatch`] unless `image` has the size and the components of
    /// [`Self::format`]. After an error its samples are unspecified.
    pub fn decode_into<T: Sample>(
        &mut self,
        file: impl Source,
        image: &mut Image<impl BufferMut<Sample = T>>,
    ) -> Result<(), Error> {
        self.decode_to_view(&file, image.as_view_mut())
    }

    /// As [`Self::decode_into`], for any [`Destination`], such as a [`RawImage`](crate::RawImage).
    ///
    /// # Errors
    /// As for [`Self::decode_into`].
    pub fn decode_to(&mut self, file: impl Source, image: &mut impl Destination) -> Result<(), Error> {
        self.decode_to_view(&file, image.as_view_mut())
    }

    fn decode_to_view(&mut self, source: &dyn Source, output: ImageViewMut) -> Result<(), Error> {
        self.dispatcher.last_route = None;
        with_codestream(source, |codestream| {
            let window = self.open_input(source, codestream)?;
            self.parser().check_format(codestream, output.format)?;
            self.decode_opened(source, codestream, window, output)
        })
    }

    pub(crate) fn parser(&self) -> &InputParser {
        &self.dispatcher.parameters
    }

    /// Starts a new file: checks the request, sets `tile_parts` and `completeness`, and returns the window to decode.
    fn open_input(&mut self, source: &dyn Source, codestream: &Codestream) -> Result<DecodeWindow, Error> {
        let parser = &mut self.dispatcher.parameters;
        parser.irregularities = Default::default();
        let input = parser.open_input(source, codestream, &mut self.tile_parts)?;
        self.completeness = input.completeness;
        Ok(input.window)
    }

    /// Decodes the file for which [`Self::open_input`] has just returned `window`.
    fn decode_opened(
        &mut self,
        source: &dyn Source,
        codestream: &Codestream,
        window: DecodeWindow,
        mut output: ImageViewMut,
    ) -> Result<(), Error> {
        let completeness = self.completeness;
        let input = OpenedInput { source, codestream, window, tile_parts: &self.tile_parts, completeness };
        let work = DecodeWork::Image { input: DecodeInput::Opened(input), output: output.reborrow() };
        let mut frame = BorrowedFrame { work, completeness };
        self.dispatcher.run_frame(&mut frame)?;
        self.completeness = frame.completeness;
        Ok(())
    }
}
