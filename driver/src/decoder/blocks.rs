//! Decoding individual code-blocks, for callers that have their own wavelet transform.

use super::{BorrowedFrame, Decoder};
use crate::backend::{Decode, DecodeWork};
use crate::dispatch::FrameQueue;
use crate::image::{BLOCKS_PER_LIST, BytesMut, offset_block_index};
use crate::{BufferMut, CodedBlock, Coefficient, Completeness, Error, Route, Sample};

fn count_coefficients(blocks: &[CodedBlock]) -> usize {
    blocks.iter().map(|block| block.shape.width() * block.shape.height()).sum()
}

impl Decoder {
    /// Decodes `blocks` to the same coefficients as [`jphast_core::block::Portable`], and returns the backend that
    /// decoded each. `output` holds `i16` or `i32`, and receives one block after another in raster order, without gaps.
    ///
    /// ```
    /// use jphast::{CodeBlock, CodedBlock, Coding, Decoder, Encoder, Shape};
    ///
    /// let shape = Shape::new(64, 64)?;
    /// let coding = Coding::lossless(4);
    /// let band: Vec<i16> = (0..64 * 64).map(|i| i % 23 - 11).collect();
    /// let coded = Encoder::default().encode_blocks(&[CodeBlock::new(&band, (0, 64), shape, coding)?])?;
    /// let blocks: Vec<_> = coded.segments().map(|segments| CodedBlock { segments, shape, coding }).collect();
    /// let mut decoded = vec![0i16; 64 * 64];
    /// Decoder::new().decode_blocks(&blocks, &mut decoded)?;
    /// assert_eq!(decoded, band);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::BufferLength`] unless `output` has exactly the blocks' number of coefficients, [`Error::Block`] with
    /// the index of the first invalid block, or [`Error::Gpu`] if the backend is
    /// [`Backend::Cuda`](crate::Backend::Cuda) and the GPU fails.
    pub fn decode_blocks<T: Coefficient + Sample>(
        &mut self,
        blocks: &[CodedBlock],
        output: &mut impl BufferMut<Sample = T>,
    ) -> Result<Vec<Route>, Error> {
        self.decode_blocks_to_bytes(blocks, size_of::<T>(), output.bytes_mut())
    }

    fn decode_blocks_to_bytes(
        &mut self,
        blocks: &[CodedBlock],
        coefficient_len: usize,
        mut output: BytesMut,
    ) -> Result<Vec<Route>, Error> {
        let expected = count_coefficients(blocks);
        let actual = output.as_bytes().len() / coefficient_len;
        if actual != expected {
            return Err(Error::BufferLength { expected: expected as u64, actual });
        }
        let mut remaining_output = output.reborrow();
        let frames = blocks.chunks(BLOCKS_PER_LIST).map(|blocks| {
            let output = remaining_output.split_off_front(count_coefficients(blocks) * coefficient_len);
            let work = DecodeWork::Blocks { blocks, coefficient_len, output };
            BorrowedFrame { work, completeness: Completeness::Complete }
        });
        let mut queue = FrameQueue::<Decode, _, _>::new(frames, |_, frame| frame);
        let results = std::iter::from_fn(|| queue.next(|state, frames| self.decode_next_frame(state, frames)));
        let mut routes = Vec::with_capacity(blocks.len());
        for (list_index, (block_list, result)) in blocks.chunks(BLOCKS_PER_LIST).zip(results).enumerate() {
            let (_, route) = result.map_err(|error| offset_block_index(error, list_index))?;
            routes.extend(std::iter::repeat_n(route, block_list.len()));
        }
        Ok(routes)
    }
}
