//! Encoding a stream of images.

use super::Encoder;
use crate::backend::{Encode, EncodeFrameIo, EncodeOutput, EncodeWork};
use crate::dispatch::{Frame, FrameQueue, FrameStore, QueueState};
use crate::{EncodeInput, Error, Route};
use std::fmt;

/// The result for one image of [`Encoder::encode_all`].
#[derive(Clone, Debug)]
pub struct Encoded {
    /// The JPH file or codestream.
    ///
    /// From the GPU, this may refer to the pinned buffer that the device wrote, which avoids a copy. It then keeps that
    /// entire buffer and the CUDA context alive, and must not outlive a reset of the device. While it exists, later
    /// files may be copied instead. `Vec::from` copies such a file, and takes any other without a copy.
    pub file: bytes::Bytes,
    /// The backend that encoded it.
    pub route: Route,
}

pub(super) struct EncodeFrame<Input> {
    pub input: Input,
    pub output: EncodeOutput,
}

impl<Input: EncodeInput> EncodeFrame<Input> {
    fn new(input: Input) -> Self {
        // All block lists are retained until the last is done, so they would occupy the pinned buffers.
        let allows_sharing = matches!(input.as_work(), EncodeWork::Image(_));
        Self { input, output: EncodeOutput { allows_sharing, ..EncodeOutput::default() } }
    }
}

impl<Input: EncodeInput> Frame<Encode> for EncodeFrame<Input> {
    fn as_io(&mut self) -> Result<EncodeFrameIo<'_>, Error> {
        Ok(EncodeFrameIo { work: self.input.as_work(), output: &mut self.output })
    }
}

/// The iterator of [`Encoder::encode_all`], which gives a result for each image, in order.
pub struct EncodeResults<'e, Images: Iterator> {
    encoder: &'e mut Encoder,
    queue: FrameQueue<Encode, Images, EncodeFrame<Images::Item>>,
}

impl<Images: Iterator> fmt::Debug for EncodeResults<'_, Images> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("EncodeResults").field("encoder", &self.encoder).finish_non_exhaustive()
    }
}

impl<Images: Iterator<Item: EncodeInput>> Iterator for EncodeResults<'_, Images> {
    type Item = Result<Encoded, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let result = self.queue.next(|state, frames| self.encoder.encode_next_frame(state, frames))?;
        Some(result.map(|(frame, route)| {
            let EncodeOutput { owned, shared, .. } = frame.output;
            Encoded { file: shared.unwrap_or_else(|| owned.into()), route }
        }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.queue.size_hint()
    }
}

impl Encoder {
    /// Encodes a batch or an unbounded stream of images, and gives a result for each, in order. An image that fails, as
    /// it would in [`Self::encode`], does not stop the others.
    ///
    /// This is the fastest method for small images, which are encoded in parallel, and for the GPU, whose transfers
    /// overlap its kernels. It therefore takes images ahead: on the CPU a group of up to 1024 images or 16 million
    /// samples for each thread, and on the GPU up to four batches and a group. For the lowest latency, call
    /// [`Self::encode`] instead.
    ///
    /// ```
    /// use jphast::{Component, Encoder, Format, Image};
    ///
    /// let format = Format::new(64, 64, vec![Component::unsigned(8)]);
    /// let images = (0..100).map(|level| Image::interleaved(format.clone(), vec![level; 64 * 64]).unwrap());
    /// for (level, encoded) in (0u8..).zip(Encoder::default().encode_all(images)) {
    ///     assert_eq!(jphast::decode::<u8>(&encoded?.file)?.samples()[0], level);
    /// }
    /// # Ok::<(), jphast::Error>(())
    /// ```
    pub fn encode_all<Images: IntoIterator<Item: EncodeInput>>(
        &mut self,
        images: Images,
    ) -> EncodeResults<'_, Images::IntoIter> {
        EncodeResults { encoder: self, queue: FrameQueue::new(images.into_iter(), |_, input| EncodeFrame::new(input)) }
    }

    /// Not generic, so that the scheduler is compiled in this crate and not in each caller's.
    fn encode_next_frame(
        &mut self,
        state: &mut QueueState,
        frames: &mut dyn FrameStore<Encode>,
    ) -> Option<Result<Route, Error>> {
        self.dispatcher.run_queued_frame(state, frames)
    }
}
