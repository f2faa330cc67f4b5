//! Encoding individual code-blocks, for callers that have their own wavelet transform.

use super::{Encoded, Encoder};
use crate::backend::EncodeWork;
use crate::image::{BLOCKS_PER_LIST, LENGTH_ENTRY_BYTES, offset_block_index};
use crate::{CodeBlock, Error, Route, Segments};

/// The result of [`Encoder::encode_blocks`].
#[derive(Clone, Debug)]
pub struct CodedBlocks {
    block_lists: Vec<EncodedBlockList>,
}

#[derive(Clone, Debug)]
struct EncodedBlockList {
    block_count: usize,
    /// See [`LENGTH_ENTRY_BYTES`] for the layout.
    encoded: Encoded,
}

impl EncodedBlockList {
    fn segments(&self) -> impl Iterator<Item = Segments<'_>> {
        let (entries, mut remaining_bytes) = self.encoded.file.split_at(LENGTH_ENTRY_BYTES * self.block_count);
        let mut take_segment =
            move |len: [u8; 2]| remaining_bytes.split_off(..usize::from(u16::from_le_bytes(len))).unwrap_or_default();
        entries.as_chunks::<LENGTH_ENTRY_BYTES>().0.iter().map(move |entry| {
            let cleanup = take_segment([entry[0], entry[1]]);
            let refinement = take_segment([entry[2], entry[3]]);
            Segments { cleanup, refinement: [refinement, &[]] }
        })
    }
}

impl CodedBlocks {
    /// Returns the segments of each block, in order.
    pub fn segments(&self) -> impl Iterator<Item = Segments<'_>> {
        self.block_lists.iter().flat_map(EncodedBlockList::segments)
    }

    /// Returns the backend that encoded each block, in order.
    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.block_lists
            .iter()
            .flat_map(|block_list| std::iter::repeat_n(&block_list.encoded.route, block_list.block_count))
    }
}

impl Encoder {
    /// Encodes `blocks` to the same bytes as [`jphast_core::block::Portable`]. The encoder's settings are not used.
    ///
    /// ```
    /// use jphast::{CodeBlock, Coding, Encoder, Shape};
    ///
    /// let band: Vec<i16> = (0..128 * 64).map(|i| i % 23 - 11).collect();
    /// let block_at = |x| CodeBlock::new(&band, (x, 128), Shape::new(64, 64)?, Coding::lossless(4));
    /// let coded = Encoder::default().encode_blocks(&[block_at(0)?, block_at(64)?])?;
    /// assert!(coded.segments().all(|segments| segments.cleanup.len() > 2000));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Block`] with the index of the first block that has a coefficient too large for its coding, or
    /// [`Error::Gpu`] if the backend is [`Backend::Cuda`](crate::Backend::Cuda) and the GPU fails.
    pub fn encode_blocks(&mut self, blocks: &[CodeBlock]) -> Result<CodedBlocks, Error> {
        let input_lists = blocks.chunks(BLOCKS_PER_LIST);
        let results = self.encode_all(input_lists.clone().map(EncodeWork::Blocks));
        let mut block_lists = Vec::new();
        for (list_index, (block_list, result)) in input_lists.zip(results).enumerate() {
            let encoded = result.map_err(|error| offset_block_index(error, list_index))?;
            block_lists.push(EncodedBlockList { block_count: block_list.len(), encoded });
        }
        Ok(CodedBlocks { block_lists })
    }
}
