//! Decoding on the CPU.

mod blocks;
mod convert;
mod downscale;
mod region;
mod stages;
mod strips;

pub(super) use blocks::decode_block_list;
pub(crate) use strips::{compute_strip_height, find_next_strip_rows};

use crate::image::ImageViewMut;
use crate::memory::Pool;

use crate::parse::{InputParser, OpenedInput, TilePackets};
use crate::{Completeness, Error, Simd};
use jphast_core::internal::geometry::Rect;
use region::RegionDecoder;
use stages::StageBuffers;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

#[derive(Default)]
pub(crate) struct CpuDecoder {
    portable_block_count: AtomicU64,
    stage_buffers: Pool<StageBuffers>,
}

/// A rectangle of a file, and the resources that decode it.
#[derive(Clone, Copy)]
pub(crate) struct AreaRequest<'a> {
    pub parser: &'a InputParser,
    pub input: OpenedInput<'a>,
    /// Within the area of the input's window.
    pub area: Rect,
    pub simd: Simd,
    pub thread_count: usize,
}

impl CpuDecoder {
    /// Returns the number of code-blocks whose cleanup pass has been decoded without vector instructions.
    pub fn portable_block_count(&self) -> u64 {
        self.portable_block_count.load(Ordering::Relaxed)
    }

    /// Decodes the area of `request` into `output`, and converts it if the parser's conversion applies. Returns the
    /// input's completeness, or [`Completeness::Partial`] if the area lacks packets.
    ///
    /// With a `strip_cache`, the area must be within one row of tiles. Their packets are cached for the next strip.
    pub fn decode_area(
        &self,
        request: AreaRequest,
        strip_cache: Option<&mut Vec<TilePackets>>,
        output: ImageViewMut,
    ) -> Result<Completeness, Error> {
        let output_bytes = output.bytes.as_bytes();
        if output_bytes.device().is_some() {
            // The image is decoded to host memory first.
            request.parser.limits.check_memory(output_bytes.len() as u64)?;
        }
        let is_partial = match request.parser.plan_conversion(request.input.codestream)? {
            Some(plan) => self.decode_converted(request, &plan, strip_cache.unwrap_or(&mut Vec::new()), output)?,
            None => self.decode_stored(request, strip_cache, output)?,
        };
        Ok(if is_partial { Completeness::Partial } else { request.input.completeness })
    }

    /// As [`Self::decode_area`], without a conversion. Returns whether the area lacks packets.
    fn decode_stored(
        &self,
        request: AreaRequest,
        strip_cache: Option<&mut Vec<TilePackets>>,
        output: ImageViewMut,
    ) -> Result<bool, Error> {
        let ImageViewMut { format, layout, .. } = output;
        output.with_output(|output| {
            let decoder = RegionDecoder {
                request,
                output,
                components: &format.components,
                layout,
                is_partial: AtomicBool::new(false),
                cpu: self,
            };
            match strip_cache {
                Some(strip_cache) => decoder.decode_strip(strip_cache)?,
                None => decoder.decode_tiles()?,
            }
            Ok(decoder.is_partial.into_inner())
        })
    }
}
