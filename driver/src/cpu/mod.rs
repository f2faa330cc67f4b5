//! The CPU backend: the core's stages, scheduled over threads. It finishes each frame before it returns.

pub(crate) mod decode;
pub(crate) mod encode;
pub(crate) mod transcode;

use crate::Error;
use crate::backend::{
    CodecBackend, Decode, DecodeFrameIo, DecodeWork, DevicePlan, Encode, EncodeFrameIo, EncodeParameters,
    FrameResources,
};
use crate::parse::InputParser;
use decode::{AreaRequest, CpuDecoder, decode_block_list};
use encode::CpuEncoder;

impl CodecBackend<Encode> for CpuEncoder {
    fn process_frame(
        &self,
        parameters: &EncodeParameters,
        io: &mut EncodeFrameIo,
        resources: FrameResources,
    ) -> Result<Vec<DevicePlan>, Error> {
        // The GPU may have produced part of the output before it failed.
        io.output.shared = None;
        io.output.owned.clear();
        self.encode_work(parameters, io.work, resources.simd?, resources.thread_count, &mut io.output.owned)?;
        Ok(Vec::new())
    }
}

impl CodecBackend<Decode> for CpuDecoder {
    fn process_frame(
        &self,
        parser: &InputParser,
        io: &mut DecodeFrameIo,
        resources: FrameResources,
    ) -> Result<Vec<DevicePlan>, Error> {
        let simd = resources.simd?;
        let thread_count = resources.thread_count;
        match io.work.reborrow() {
            DecodeWork::Image { input, output } => {
                *io.completeness = parser.with_opened_input(input, output.format, |input| {
                    let request = AreaRequest { parser, input, area: input.window.area, simd, thread_count };
                    self.decode_area(request, None, output)
                })?;
            }
            DecodeWork::Blocks { blocks, coefficient_len, output } => {
                decode_block_list(blocks, coefficient_len, output, simd, &parser.workspaces)?;
            }
        }
        Ok(Vec::new())
    }
}
