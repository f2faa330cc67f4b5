//! Encoding on the CPU. The core computes every byte, and this module supplies its memory and its threads.
//!
//! | Input | Module |
//! |---|---|
//! | an image in memory | [`image`] |
//! | an image in memory, with a target size | [`rate_control`] |
//! | an image in memory, with a stream limit | [`camera`] |
//! | an image in strips | [`strips`] |
//! | individual code-blocks | [`blocks`] |

mod blocks;
mod cache;
mod camera;
mod headers;
mod image;
mod rate_control;
mod spill;
pub(super) mod store;
mod strips;
mod tile;

pub use strips::RowEncoder;

use crate::Error;
use crate::backend::{EncodeParameters, EncodeWork};
use crate::image::{ImageView, count_samples};
use crate::memory::Pool;

use image::{ImageEncoder, ImageInput};
use jphast_core::{Simd, block};
use rate_control::RateControlBuffers;
use tile::{BlockDestination, EncodeContext};

/// The reusable memory of one `Encoder`. Several threads may encode different frames with it at the same time.
///
/// Headers and geometry are cached by the image format alone, so a change of settings needs
/// [`Self::invalidate_caches`].
#[derive(Default)]
pub(crate) struct CpuEncoder {
    image_encoder: ImageEncoder,
    rate_control_buffers: Pool<RateControlBuffers>,
    workspaces: Pool<Vec<u8>>,
}

impl CpuEncoder {
    /// Discards everything that was derived from the settings. The buffers are retained.
    pub fn invalidate_caches(&mut self) {
        self.image_encoder.invalidate_caches();
    }

    /// Encodes `work` into the empty `output`, on at most `thread_count` threads.
    pub fn encode_work(
        &self,
        parameters: &EncodeParameters,
        work: EncodeWork,
        simd: Simd,
        thread_count: usize,
        output: &mut Vec<u8>,
    ) -> Result<(), Error> {
        match work {
            EncodeWork::Image(image) => self.encode_image(parameters, image, simd, thread_count, output),
            EncodeWork::Blocks(blocks) => self.workspaces.with_sized_arena(block::Encoder::arena_len(simd), |arena| {
                blocks::encode_block_list(blocks, &mut block::Encoder::new(simd, arena)?, output)
            }),
        }
    }

    fn encode_image(
        &self,
        parameters: &EncodeParameters,
        image: ImageView,
        simd: Simd,
        thread_count: usize,
        output: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if let Some(setup) = camera::select_camera_setup(image, parameters)? {
            return self.workspaces.with_item(|workspace| camera::encode_frame(image, &setup, simd, workspace, output));
        }
        let config = image.build_config(&parameters.settings)?;
        let context = EncodeContext {
            config: &config,
            layout: image.layout,
            simd,
            workspaces: &self.workspaces,
            destination: BlockDestination::UNLIMITED,
        };
        image.with_reader(|samples| {
            let input = ImageInput { samples, sample_count: count_samples(image.format), thread_count };
            match config.max_bytes() {
                Some(max_bytes) => self.rate_control_buffers.with_item(|buffers| {
                    rate_control::encode_to_size(&self.image_encoder, &context, input, max_bytes, buffers, output)
                }),
                None => self.image_encoder.encode(&context, input, output),
            }
        })?
    }
}
