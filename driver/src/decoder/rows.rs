//! Decoding an image that is larger than memory, one strip of rows at a time.

use super::Decoder;
use crate::cpu::decode::{AreaRequest, compute_strip_height, find_next_strip_rows};
use crate::dispatch::Dispatcher;
use crate::image::{BytesMut, ImageViewMut, check_planes, count_samples, has_uniform_subsampling, packed_planes};
use crate::memory::ensure_aligned_bytes;
use crate::parallel::{max_task_count, run_concurrently, run_outside_team};
use crate::parse::{OpenedInput, TilePackets};
use crate::source::{Fetcher, ReadCache};
use crate::{Completeness, Error, Format, GpuError, Image, Sample, SampleType, Source};
use jphast_core::Codestream;
use jphast_core::internal::codestream::DecodeWindow;
use jphast_core::internal::geometry::{Rect, Span};
use std::fmt;
use std::marker::PhantomData;

/// The strips of one file, from [`Decoder::rows`].
pub struct RowDecoder<'d, T, File> {
    source: File,
    /// Retains the main header between strips.
    header_cache: ReadCache,
    strips: StripDecoder<'d>,
    sample_type: PhantomData<T>,
}

impl<T, File> fmt::Debug for RowDecoder<'_, T, File> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("RowDecoder")
            .field("format", &self.strips.format)
            .field("remaining_rows", &self.strips.remaining_rows)
            .finish_non_exhaustive()
    }
}

impl Decoder {
    /// Starts decoding `file` in strips from the top, on the CPU, in memory that does not depend on the image's height.
    ///
    /// ```
    /// # use jphast::{Component, Decoder, Format, Image, Seekable, Settings};
    /// # let grey = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
    /// # let reader = std::io::Cursor::new(jphast::encode(&grey, &Settings::default())?);
    /// let file = Seekable::new(reader)?;
    /// let mut decoder = Decoder::new();
    /// let mut rows = decoder.rows::<u8, _>(&file)?;
    /// let mut sum = 0;
    /// while let Some(strip) = rows.next_strip()? {
    ///     sum += strip.samples().iter().map(|&sample| u64::from(sample)).sum::<u64>();
    /// }
    /// assert_eq!(sum, 7 * 320 * 240);
    /// # Ok::<(), jphast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the headers cannot be read, are invalid or exceed a limit, the region or the reduction does not fit the
    /// image, or the backend is [`Backend::Cuda`](crate::Backend::Cuda).
    pub fn rows<T: Sample, File: Source>(&mut self, file: File) -> Result<RowDecoder<'_, T, File>, Error> {
        let header_cache = ReadCache::default();
        let strips = StripDecoder::new(self, Fetcher { source: &file, cache: &header_cache }, T::TYPE)?;
        Ok(RowDecoder { source: file, header_cache, strips, sample_type: PhantomData })
    }
}

impl<T: Sample, File: Source> RowDecoder<'_, T, File> {
    /// Returns the format of the complete image.
    pub fn format(&self) -> &Format {
        &self.strips.format
    }

    /// Returns how much of the requested data the file had, for the strips so far.
    pub fn completeness(&self) -> Completeness {
        self.strips.decoder.completeness
    }

    /// Returns the next strip, in the layout of [`Decoder::decode`], or `None` after the last. The strip's origin is
    /// its position in the image.
    ///
    /// # Errors
    /// As for [`Decoder::decode`]. The next call tries the same rows again.
    pub fn next_strip(&mut self) -> Result<Option<Image<&[T]>>, Error> {
        let fetcher = Fetcher { source: &self.source, cache: &self.header_cache };
        let Some(format) = self.strips.decode_next_strip(fetcher)? else { return Ok(None) };
        view_strip(format, &self.strips.words).map(Some)
    }

    /// Calls `visit` with each strip that [`Self::next_strip`] would return.
    ///
    /// `visit` runs on the calling thread while the other threads decode the next strip, so writing the output overlaps
    /// decoding. That takes the memory for a second strip.
    ///
    /// # Errors
    /// The first error of `visit` or of decoding, in the order of the strips. After an error of `visit`, the next call
    /// continues with the strip after the one that failed.
    pub fn for_each_strip<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(Image<&[T]>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut result = Ok(());
        let fetcher = Fetcher { source: &self.source, cache: &self.header_cache };
        self.strips.visit_strips_while(fetcher, &mut |format, words| {
            result = view_strip(format, words).map_err(E::from).and_then(&mut visit);
            result.is_ok()
        })?;
        result
    }
}

fn view_strip<T: Sample>(format: Format, words: &[u32]) -> Result<Image<&[T]>, Error> {
    let samples = &bytemuck::cast_slice(words)[..count_samples(&format) as usize];
    Image::packed(format, samples)
}

/// The part of a [`RowDecoder`] that is not generic.
struct StripDecoder<'d> {
    decoder: &'d mut Decoder,
    format: Format,
    sample_type: SampleType,
    window: DecodeWindow,
    /// The rows of `window` that have not been decoded.
    remaining_rows: Span,
    /// The packets of the current row of tiles.
    strip_cache: Vec<TilePackets>,
    /// The samples of the last strip, as `u32` so that every sample type is aligned.
    words: Vec<u32>,
}

impl<'d> StripDecoder<'d> {
    fn new(decoder: &'d mut Decoder, fetcher: Fetcher, sample_type: SampleType) -> Result<Self, Error> {
        decoder.dispatcher.last_route = None;
        let route = decoder.dispatcher.select_fallback(GpuError::RowStreaming)?;
        fetcher.with_codestream(|codestream| {
            let window = decoder.open_input(fetcher.source, codestream)?;
            let format = decoder.parser().build_output_format(codestream)?;
            decoder.dispatcher.last_route = Some(route);
            Ok(Self {
                decoder,
                format,
                sample_type,
                window,
                remaining_rows: window.area.y,
                strip_cache: Vec::new(),
                words: Vec::new(),
            })
        })
    }

    /// Decodes the next strip into `words`, and returns its format. Returns `None` after the last strip.
    fn decode_next_strip(&mut self, fetcher: Fetcher) -> Result<Option<Format>, Error> {
        if self.remaining_rows.is_empty() {
            return Ok(None);
        }
        fetcher.with_codestream(|codestream| {
            let area = self.find_next_area(codestream);
            let pixel_rows = DecodeWindow { area, ..self.window }.pixel_rect().y;
            let origin = [self.format.origin[0], pixel_rows.start];
            let strip_format = Format { origin, height: pixel_rows.len(), ..self.format.clone() };
            self.decode_area(fetcher.source, codestream, area, &strip_format)?;
            self.remaining_rows.start = area.y.end;
            Ok(Some(strip_format))
        })
    }

    /// Calls `visit` with the format and the words of each strip until it returns `false`, and meanwhile decodes the
    /// next strip.
    fn visit_strips_while(
        &mut self,
        fetcher: Fetcher,
        visit: &mut dyn FnMut(Format, &[u32]) -> bool,
    ) -> Result<(), Error> {
        let mut visited_words = Vec::new();
        let mut next_strip = self.decode_next_strip(fetcher);
        while let Some(format) = std::mem::replace(&mut next_strip, Ok(None))? {
            let remaining_rows = self.remaining_rows;
            let thread_count = self.decoder.dispatcher.cpu_context.thread_count();
            let mut continues = true;
            if thread_count == 1 || remaining_rows.is_empty() {
                continues = visit(format, &self.words);
                if continues {
                    next_strip = self.decode_next_strip(fetcher);
                }
            } else {
                std::mem::swap(&mut self.words, &mut visited_words);
                let mut visit_strip = || continues = visit(format.clone(), &visited_words);
                let mut decode_strip = || next_strip = self.decode_next_strip(fetcher);
                run_concurrently(thread_count, &mut || run_outside_team(&mut visit_strip), &mut decode_strip);
            }
            if !continues {
                self.remaining_rows = remaining_rows;
                break;
            }
        }
        Ok(())
    }

    fn find_next_area(&self, codestream: &Codestream) -> Rect {
        let samples_per_row = count_samples(&self.format) / u64::from(self.window.area.y.len());
        let row_len = samples_per_row * self.sample_type.bytes() as u64;
        let thread_count = self.decoder.dispatcher.cpu_context.thread_count();
        let height = compute_strip_height(row_len, thread_count, self.decoder.parser().limits);
        Rect { y: find_next_strip_rows(codestream, &self.window, self.remaining_rows, height), ..self.window.area }
    }

    /// Decodes `area` into `words`, as a packed image of `format`.
    fn decode_area(
        &mut self,
        source: &dyn Source,
        codestream: &Codestream,
        area: Rect,
        format: &Format,
    ) -> Result<(), Error> {
        let Decoder { dispatcher, tile_parts, completeness } = self.decoder;
        let Dispatcher { parameters: parser, cpu, cpu_context, .. } = dispatcher;
        let sample_len = self.sample_type.bytes();
        let sample_count = parser.check_buffer_len(format, sample_len)?;
        let bytes = ensure_aligned_bytes(&mut self.words, sample_count * sample_len as u64)?;
        let planes: Vec<_> = packed_planes(format, has_uniform_subsampling(format)).collect();
        let layout = check_planes(format, &planes, self.sample_type, sample_count as usize)?;
        let output = ImageViewMut { format, planes: &planes, layout, bytes: BytesMut::Host(bytes), raw_planes: None };

        let input = OpenedInput { source, codestream, window: self.window, tile_parts, completeness: *completeness };
        let simd = cpu_context.simd()?;
        let task_count = max_task_count(parser.count_decoded_samples(&input, sample_count));
        let request =
            AreaRequest { parser, input, area, simd, thread_count: cpu_context.select_thread_count(task_count) };
        *completeness = cpu.decode_area(request, Some(&mut self.strip_cache), output)?;
        Ok(())
    }
}
