//! Decoding a stream of files.

use super::{Decoder, allocate_image};
use crate::backend::{Decode, DecodeFrameIo, DecodeWork};
use crate::dispatch::{Frame, FrameQueue, FrameStore, QueueState};
use crate::parse::{DecodeInput, InputParser};
use crate::source::with_codestream;
use crate::{Completeness, Destination, Error, Image, Region, Route, Sample, Source};

/// The result for one file of [`Decoder::decode_all`] or [`Decoder::decode_all_into`].
#[derive(Clone, Debug)]
pub struct Decoded<Output> {
    /// The decoded image.
    pub image: Output,
    /// The backend that decoded it.
    pub route: Route,
    /// How much of the requested data the file had.
    pub completeness: Completeness,
}

struct FileFrame<File, Output> {
    file: File,
    /// `None` selects the decoder's region.
    region: Option<Region>,
    /// An error if the image could not be allocated.
    image: Result<Output, Error>,
    completeness: Completeness,
}

impl<File: Source, Output: Destination> Frame<Decode> for FileFrame<File, Output> {
    fn as_io(&mut self) -> Result<DecodeFrameIo<'_>, Error> {
        let output = self.image.as_mut().map_err(|error| error.clone())?.as_view_mut();
        let work = DecodeWork::Image { input: DecodeInput::Unparsed(&self.file, self.region), output };
        Ok(DecodeFrameIo { work, completeness: &mut self.completeness })
    }
}

struct DecodeResults<'d, Items: Iterator, File, Output> {
    decoder: &'d mut Decoder,
    queue: FrameQueue<Decode, Items, FileFrame<File, Output>>,
}

impl<Items: Iterator, File: Source, Output: Destination> Iterator for DecodeResults<'_, Items, File, Output> {
    type Item = Result<Decoded<Output>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let result = self.queue.next(|state, frames| self.decoder.decode_next_frame(state, frames))?;
        Some(result.and_then(|(frame, route)| {
            self.decoder.completeness = frame.completeness;
            Ok(Decoded { image: frame.image?, route, completeness: frame.completeness })
        }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.queue.size_hint()
    }
}

/// Reads the main header of `source`, and allocates its image.
///
/// The backend reads that header again. The scheduler needs the size of the image before it selects a backend, and a
/// frame cannot retain the parsed header, which borrows from the `file` in that same frame.
fn allocate_image_for_source<T: Sample>(parser: &InputParser, source: &dyn Source) -> Result<Image<Vec<T>>, Error> {
    with_codestream(source, |codestream| {
        parser.resolve_window(codestream)?;
        allocate_image(parser, codestream)
    })
}

impl Decoder {
    /// Decodes a batch or an unbounded stream of files of any sizes, and gives a result for each, in order. The images
    /// and the errors are those of [`Self::decode`]. A file that fails does not stop the others.
    ///
    /// This is the fastest method for small files, which are decoded in parallel, and for the GPU, which decodes some
    /// while the host reads the packet headers of the next. It takes files ahead as
    /// [`Encoder::encode_all`](crate::Encoder::encode_all) does, but once the GPU runs, a group may be 16 times as
    /// large so that each thread has a file.
    ///
    /// ```
    /// # use jphast::{Component, Decoder, Format, Image, Settings};
    /// # let format = Format::new(64, 64, vec![Component::unsigned(8)]);
    /// # let encode_level = |level| jphast::encode(
    /// #     &Image::interleaved(format.clone(), vec![level; 64 * 64])?,
    /// #     &Settings::default(),
    /// # );
    /// let files = (0..100u8).map(encode_level).collect::<Result<Vec<_>, _>>()?;
    /// for (level, decoded) in (0..).zip(Decoder::new().decode_all::<u8>(&files)) {
    ///     assert_eq!(decoded?.image.samples()[0], level);
    /// }
    /// # Ok::<(), jphast::Error>(())
    /// ```
    pub fn decode_all<T: Sample>(
        &mut self,
        files: impl IntoIterator<Item: Source>,
    ) -> impl Iterator<Item = Result<Decoded<Image<Vec<T>>>, Error>> {
        let queue = FrameQueue::<Decode, _, _>::new(files.into_iter(), |parser, file| {
            let image = allocate_image_for_source(parser, &file);
            FileFrame { file, region: None, image, completeness: Completeness::Complete }
        });
        DecodeResults { decoder: self, queue }
    }

    /// As [`Self::decode_all`], into the caller's images in host memory or device memory. Each image has the
    /// requirements of [`Self::decode_into`], and is returned in its result.
    ///
    /// The GPU reads large files in pinned memory without a copy, and writes directly to large pinned images of one
    /// tile.
    pub fn decode_all_into<File: Source, Output: Destination>(
        &mut self,
        pairs: impl IntoIterator<Item = (File, Output)>,
    ) -> impl Iterator<Item = Result<Decoded<Output>, Error>> {
        self.queue_items(pairs.into_iter().map(|(file, image)| (file, None, image)))
    }

    /// As [`Self::decode_all_into`], with a region for each file, or `None` for the complete image. It resets
    /// [`Self::region`] to `None`.
    ///
    /// ```
    /// # use jphast::{Component, Decoder, Format, Image, Region, Settings};
    /// let format = |width| Format::new(width, 1, vec![Component::unsigned(8)]);
    /// let file = jphast::encode(&Image::interleaved(format(6), vec![0u8, 1, 2, 3, 4, 5])?, &Settings::default())?;
    /// let output = Image::interleaved(format(2), vec![0u8; 2])?;
    /// let items = [1, 4].map(|x| (&file, Some(Region { x, y: 0, width: 2, height: 1 }), output.clone()));
    /// let crops = Decoder::new().decode_regions_into(items).collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!([crops[0].image.samples(), crops[1].image.samples()], [[1, 2], [4, 5]]);
    /// # Ok::<(), jphast::Error>(())
    /// ```
    pub fn decode_regions_into<File: Source, Output: Destination>(
        &mut self,
        items: impl IntoIterator<Item = (File, Option<Region>, Output)>,
    ) -> impl Iterator<Item = Result<Decoded<Output>, Error>> {
        self.set_region(None);
        self.queue_items(items.into_iter())
    }

    fn queue_items<File: Source, Output: Destination>(
        &mut self,
        items: impl Iterator<Item = (File, Option<Region>, Output)>,
    ) -> impl Iterator<Item = Result<Decoded<Output>, Error>> {
        let queue = FrameQueue::<Decode, _, _>::new(items, |_, (file, region, image)| FileFrame {
            file,
            region,
            image: Ok(image),
            completeness: Completeness::Complete,
        });
        DecodeResults { decoder: self, queue }
    }

    /// Not generic, so that the scheduler is compiled in this crate and not in each caller's.
    pub(super) fn decode_next_frame(
        &mut self,
        state: &mut QueueState,
        frames: &mut dyn FrameStore<Decode>,
    ) -> Option<Result<Route, Error>> {
        let outcome = self.dispatcher.run_queued_frame(state, frames)?;
        // The completeness of the previous file no longer applies, even if this frame has failed.
        self.completeness = Completeness::Complete;
        Some(outcome)
    }
}
