//! Encodes an image in memory to a target size.
//!
//! Lossless coding is tried first. If it does not fit, the image is transformed into a [`CoefficientStore`], and the
//! core's [`RateController`] selects the steps and the coding passes.

mod backend;
mod coefficients;

pub(super) use coefficients::BufferingContext;

use super::image::{ImageEncoder, ImageInput};
use super::tile::{BlockDestination, EncodeContext};
use crate::Error;
use crate::memory::create_arena;
use backend::{PendingCodestream, ThreadedBackend};
use coefficients::CoefficientStore;
use jphast_core::internal::rate_control::{RateController, SizeTarget, StepTable};
use std::sync::atomic::{AtomicI64, Ordering};

/// The memory for one image at a time.
#[derive(Default)]
pub(super) struct RateControlBuffers {
    coefficients: CoefficientStore,
    codestream: PendingCodestream,
    controller_workspace: Vec<u8>,
}

/// Writes a file of at most `max_bytes` to the empty `output`.
pub(super) fn encode_to_size(
    encoder: &ImageEncoder,
    context: &EncodeContext,
    input: ImageInput,
    max_bytes: u64,
    buffers: &mut RateControlBuffers,
    output: &mut Vec<u8>,
) -> Result<(), Error> {
    let Ok(step_table) = context.config.build_step_table() else {
        // The samples support only lossless coding.
        encoder.encode(context, input, output)?;
        let min_bytes = output.len() as u64;
        return if min_bytes <= max_bytes { Ok(()) } else { Err(Error::LosslessTargetSize { max_bytes, min_bytes }) };
    };
    if try_lossless(encoder, context, input, max_bytes, output)?.is_some_and(|len| len <= max_bytes) {
        return Ok(());
    }
    output.clear();

    let RateControlBuffers { coefficients, codestream, controller_workspace } = buffers;
    let finest_config = context.config.with_step_table(step_table, &[]);
    codestream.reset(&finest_config)?;
    let empty_len = codestream.lay_out(&finest_config, context.workspaces, input.thread_count)?;
    buffer_coefficients(
        encoder,
        &EncodeContext { config: &finest_config, ..*context },
        input,
        step_table,
        coefficients,
    )?;
    coefficients.sort_blocks(codestream.first_block_indices(), step_table.group_count());
    let min_bytes = if context.config.has_alpha() {
        codestream.add_lossless_blocks(coefficients)?;
        codestream.lay_out(&finest_config, context.workspaces, input.thread_count)?
    } else {
        empty_len
    };
    if max_bytes < min_bytes {
        // The lossless file of a very simple image is shorter, because its main header is.
        let lossless_len = try_lossless(encoder, context, input, min_bytes, output)?;
        let min_bytes = lossless_len.map_or(min_bytes, |len| len.min(min_bytes));
        return Err(if max_bytes < empty_len {
            Error::TargetSize { max_bytes, min_bytes }
        } else {
            Error::AlphaTargetSize { max_bytes, min_bytes }
        });
    }

    let arena_len = RateController::<Error>::arena_len(context.simd, &step_table, coefficients.block_count());
    let mut arena = create_arena(controller_workspace, arena_len)?;
    let mut backend =
        ThreadedBackend { context, step_table, thread_count: input.thread_count, coefficients, codestream };
    RateController::run(&mut backend, step_table, SizeTarget { min_bytes, max_bytes }, context.simd, &mut arena)?;
    codestream.write_file(input.thread_count, output)
}

/// Encodes the image losslessly into the empty `output`, and returns the length of the file.
///
/// Returns `None` if the profile excludes lossless coding, or as soon as the coded blocks exceed `max_block_bytes`.
/// Unlike a prediction, that test is never wrong, and it takes little time if the limit is low.
fn try_lossless(
    encoder: &ImageEncoder,
    context: &EncodeContext,
    input: ImageInput,
    max_block_bytes: u64,
    output: &mut Vec<u8>,
) -> Result<Option<u64>, Error> {
    if !context.config.prefers_lossless() {
        return Ok(None);
    }
    let remaining_bytes = AtomicI64::new(max_block_bytes.try_into().unwrap_or(i64::MAX));
    let destination = BlockDestination::Encode { remaining_bytes: Some(&remaining_bytes) };
    match encoder.encode(&EncodeContext { destination, ..*context }, input, output) {
        Ok(()) => Ok(Some(output.len() as u64)),
        Err(_) if remaining_bytes.load(Ordering::Relaxed) < 0 => Ok(None),
        Err(error) => Err(error),
    }
}

/// Transforms the image with the steps of `context.config`, and replaces the contents of `coefficients` with its
/// blocks.
fn buffer_coefficients(
    encoder: &ImageEncoder,
    context: &EncodeContext,
    input: ImageInput,
    step_table: StepTable,
    coefficients: &mut CoefficientStore,
) -> Result<(), Error> {
    coefficients.clear();
    let buffering = BufferingContext {
        coefficients,
        step_table,
        sample_count: input.sample_count,
        lossless_component_index: context.config.lossless_component_index(),
        simd: context.simd,
    };
    let context = EncodeContext { destination: BlockDestination::Buffer(&buffering), ..*context };
    // With this destination, there are no tile-parts to receive.
    encoder.encode_tiles(&context, input, &mut Vec::new(), &mut Vec::new())
}
