//! The input and output descriptions of a work item, which is a tile or a block list.

use super::plan::ItemPlan;
use crate::CodeBlock;
use crate::image::Bytes;
use jphast_core::internal::writer::TilePartLens;
use std::ops::Range;

/// The caller's buffers from which an item's input is uploaded.
#[derive(Clone, Copy)]
pub(crate) enum HostInput<'a> {
    /// An image's samples, or an encoded input.
    Single(Bytes<'a>),
    /// A buffer for each block.
    Blocks(&'a [CodeBlock<'a>]),
}

impl<'a> HostInput<'a> {
    /// Returns buffer `index`, which is empty if it is in device memory.
    pub fn buffer(self, index: usize) -> &'a [u8] {
        let bytes = match self {
            Self::Single(bytes) => bytes,
            Self::Blocks(blocks) => blocks[index].bytes,
        };
        if let Bytes::Host(bytes) = bytes { bytes } else { &[] }
    }
}

/// An item to submit.
pub(crate) struct WorkItem<'a, J> {
    pub plan: &'a ItemPlan<J>,
    /// The index of its frame within the batch.
    pub frame_index: usize,
    pub input: HostInput<'a>,
    /// The frame's host buffer, if the device may write to that directly. Submission only checks whether it is pinned.
    pub output: &'a [u8],
}

/// The result of one item of a finished batch.
#[derive(Clone, Default)]
pub(crate) struct ItemOutput {
    /// Its bytes in the batch's download buffer. In encoding, those of consecutive items are adjacent.
    pub range: Range<usize>,
    /// False if the kernels found a sample out of range or a corrupt block.
    pub is_valid: bool,
    /// In encoding, the number of bytes before the first tile-part.
    pub main_header_len: usize,
    /// In encoding, the Psot of each tile-part (T.800 A.4.2).
    pub part_lens: TilePartLens,
}
