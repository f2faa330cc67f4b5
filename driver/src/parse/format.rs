//! The window, the conversion and the output format that follow from a file's main header and a decoder's request.

use super::{InputParser, OpenedInput};
use crate::colour::ConversionPlan;
use crate::image::count_samples;
use crate::{Colour, Component, Conversion, Error, Format};
use jphast_core::Codestream;
use jphast_core::internal::codestream::DecodeWindow;
use jphast_core::internal::tile::CodingParameters;

/// At this depth or less, the rounding error of the 5/3 wavelet is as large as the samples' contrast.
const MAX_LOW_BIT_DEPTH: u8 = 3;

fn has_low_bit_depth(codestream: &Codestream) -> bool {
    codestream.components().all(|component| component.depth <= MAX_LOW_BIT_DEPTH && !component.signed)
}

/// Returns whether the low resolutions of `codestream` are unusable as images, so that a reduced size has to be
/// averaged from the full size.
pub(crate) fn needs_downscaling(codestream: &Codestream) -> bool {
    let is_bayer = codestream.resolve_request(0).is_ok_and(|window| window.bayer_pattern.is_some());
    !is_bayer && (codestream.has_palette() || has_low_bit_depth(codestream))
}

impl InputParser {
    /// Returns whether the request is for a reduced size that is averaged from the full size.
    pub fn should_downscale(&self, codestream: &Codestream) -> bool {
        self.conversion.downscale && self.request.reduce > 0 && needs_downscaling(codestream)
    }

    /// Returns the number of levels of `window`'s reduction that downscaling does in place of the wavelet.
    pub fn count_downscale_levels(&self, codestream: &Codestream, window: &DecodeWindow) -> u8 {
        if self.should_downscale(codestream) { window.reduction } else { 0 }
    }

    /// Returns about how many samples of `input` are decoded to produce `output_sample_count`: four times as many for
    /// each level of downscaling.
    pub fn count_decoded_samples(&self, input: &OpenedInput, output_sample_count: u64) -> u64 {
        let levels = self.count_downscale_levels(input.codestream, &input.window);
        output_sample_count.saturating_mul(4u64.saturating_pow(levels.into()))
    }

    /// Returns the window of the request, after checking its sample count against the limit.
    pub fn resolve_window(&self, codestream: &Codestream) -> Result<DecodeWindow, Error> {
        let window = codestream.resolve_request(self.request)?;
        let sample_count = match self.plan_conversion(codestream)? {
            // A conversion removes the subsampling, and downscaling decodes the full size.
            Some(plan) => {
                let decoded_area = match self.count_downscale_levels(codestream, &window) {
                    0 => window.pixel_rect(),
                    levels => {
                        window.area.to_grid_coordinates([levels; 2]).intersect(codestream.defaults().grid().image)
                    }
                };
                decoded_area.area().saturating_mul(plan.output_format.components.len() as u64)
            }
            None => {
                let components = codestream.components_at(self.request.reduce);
                components.map(|component| component.within(window.pixel_rect()).area()).fold(0, u64::saturating_add)
            }
        };
        self.limits.check_samples(sample_count)?;
        Ok(window)
    }

    /// Returns the format of the requested samples before any conversion.
    pub fn build_stored_format(&self, codestream: &Codestream) -> Result<Format, Error> {
        Ok(codestream.image_info(self.request, codestream.components_at(self.request.reduce).collect())?)
    }

    /// Returns the format of the decoded image.
    pub fn build_output_format(&self, codestream: &Codestream) -> Result<Format, Error> {
        match self.plan_conversion(codestream)? {
            Some(plan) => Ok(plan.output_format),
            None => self.build_stored_format(codestream),
        }
    }

    /// Returns the number of samples in `format`, after checking that they fit `max_memory` at `sample_len` bytes each.
    pub fn check_buffer_len(&self, format: &Format, sample_len: usize) -> Result<u64, Error> {
        let sample_count = count_samples(format);
        self.limits.check_memory(sample_count.saturating_mul(sample_len as u64))?;
        Ok(sample_count)
    }

    /// Checks that the decoded image has the size and the components of `format`. Without a conversion, a successful
    /// check does not allocate.
    pub fn check_format(&self, codestream: &Codestream, format: &Format) -> Result<(), Error> {
        let is_match = if let Some(ConversionPlan { output_format: expected, .. }) = self.plan_conversion(codestream)? {
            expected.width == format.width
                && expected.height == format.height
                && expected.components == format.components
        } else {
            let expected = codestream.image_info(self.request, ())?;
            let mut components = codestream.components_at(self.request.reduce);
            components.clone().eq(format.components.iter().copied())
                && components.all(|component| expected.size_of(component) == format.size_of(component))
        };
        if is_match { Ok(()) } else { Err(Error::format_mismatch(&self.build_output_format(codestream)?, format)) }
    }

    /// Returns the conversion from the stored samples to the requested ones, or `None` if they are the same.
    pub fn plan_conversion(&self, codestream: &Codestream) -> Result<Option<ConversionPlan>, Error> {
        let downscales = self.should_downscale(codestream);
        let may_convert_pixels = Conversion { downscale: false, ..self.conversion } != Conversion::NONE;
        if !downscales && !may_convert_pixels {
            return Ok(None);
        }
        let format = self.build_stored_format(codestream)?;
        let lab_encoding = match format.colour {
            Colour::Lab => jphast_core::Metadata::read(codestream.input(), &mut drop)?.lab_encoding,
            _ => None,
        };
        let plan = self.conversion.create_plan(&format, codestream.is_premultiplied(), lab_encoding);
        if !downscales {
            return Ok(plan);
        }
        let mut plan = plan.unwrap_or_else(|| ConversionPlan::for_upsampling(&format));
        if has_low_bit_depth(codestream) {
            plan.output_format.components.fill(Component::unsigned(8));
        }
        Ok(Some(plan))
    }
}
