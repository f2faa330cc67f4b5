//! Encodes a block list on the CPU. See [`LENGTH_ENTRY_BYTES`] for the layout of the output.

use crate::image::{CodeBlock, LENGTH_ENTRY_BYTES, TransferCache};
use crate::memory::VecOutput;
use crate::{EncodeError, Error};
use jphast_core::block::{self, AnyBlock, Block};

/// Encodes `blocks` into the empty `output`.
pub(super) fn encode_block_list(
    blocks: &[CodeBlock],
    encoder: &mut block::Encoder,
    output: &mut Vec<u8>,
) -> Result<(), Error> {
    output.resize(LENGTH_ENTRY_BYTES * blocks.len(), 0);
    let mut transfers = TransferCache::default();
    for (index, block) in blocks.iter().enumerate() {
        let result =
            block.bytes.with_host_bytes_using(&mut transfers, |bytes| encode_block(block, bytes, encoder, output))?;
        let segment_lens = result.map_err(|error| match error {
            EncodeError::Block(cause) => Error::Block { index, cause },
            other => other.into(),
        })?;
        let length_entry = &mut output[LENGTH_ENTRY_BYTES * index..][..LENGTH_ENTRY_BYTES];
        length_entry.copy_from_slice(segment_lens.map(u16::to_le_bytes).as_flattened());
    }
    Ok(())
}

/// Appends the segments of `block`, whose coefficients are `bytes`. Returns Lcup and Lref.
fn encode_block(
    block: &CodeBlock,
    bytes: &[u8],
    encoder: &mut block::Encoder,
    output: &mut Vec<u8>,
) -> Result<[u16; 2], EncodeError> {
    // The generic `encode` would compile the block coder again in this crate.
    let coefficients = match block.coefficient_len {
        2 => AnyBlock::I16(Block::new(bytemuck::cast_slice(bytes), block.shape, block.stride)?),
        _ => AnyBlock::I32(Block::new(bytemuck::cast_slice(bytes), block.shape, block.stride)?),
    };
    let segments = encoder.encode_any(&coefficients, block.coding)?;
    segments.write(&mut VecOutput(output))?;
    Ok([segments.cleanup.len() as u16, segments.refinement_len() as u16])
}
