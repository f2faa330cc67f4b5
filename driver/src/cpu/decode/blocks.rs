//! Decoding a block list.

use crate::image::{BytesMut, StridedRange};
use crate::memory::Pool;
use crate::{CodedBlock, Error, Simd};
use jphast_core::block::{self, BlockBatch, BlockDecodeJob};

/// Decodes `blocks` to consecutive coefficients of `coefficient_len` bytes, which exactly fill `output`.
pub(crate) fn decode_block_list(
    blocks: &[CodedBlock],
    coefficient_len: usize,
    output: BytesMut,
    simd: Simd,
    workspaces: &Pool<Vec<u8>>,
) -> Result<(), Error> {
    let output_range = StridedRange::from_range(0..output.as_bytes().len());
    output.write_via_host(std::iter::once(output_range), |bytes| {
        workspaces.with_sized_arena(block::Decoder::arena_len(simd), |arena| {
            decode_blocks(blocks, coefficient_len, &mut block::Decoder::new(simd, arena)?, bytes)
        })
    })
}

fn decode_blocks(
    blocks: &[CodedBlock],
    coefficient_len: usize,
    decoder: &mut block::Decoder,
    mut output: &mut [u8],
) -> Result<(), Error> {
    let mut decoded_count = 0;
    while decoded_count < blocks.len() {
        let mut batch = BlockBatch::default();
        for &CodedBlock { segments, shape, coding } in &blocks[decoded_count..] {
            if !batch.push(BlockDecodeJob { segments, coding, shape, required_row_count: shape.height() }) {
                break;
            }
        }
        let mut started_batch = decoder.start(&batch);
        for (index, BlockDecodeJob { shape, .. }) in batch.jobs().iter().enumerate() {
            let coefficients =
                output.split_off_mut(..shape.width() * shape.height() * coefficient_len).unwrap_or_default();
            started_batch
                .finish_bytes(index, coefficients, coefficient_len, shape.width())
                .map_err(|cause| Error::Block { index: decoded_count + index, cause })?;
        }
        decoded_count += batch.jobs().len();
    }
    Ok(())
}
