//! Decoding with a [`Conversion`](crate::Conversion): the stored samples are decoded in strips, converted, and
//! downscaled if necessary.

use super::downscale::Downscaler;
use super::{AreaRequest, CpuDecoder, compute_strip_height, find_next_strip_rows};
use crate::colour::{ConversionPlan, RowConverter, RowWriter};
use crate::image::ImageViewMut;
use crate::memory::ensure_len;
use crate::parallel::max_task_count;
use crate::parse::{OpenedInput, TilePackets};
use crate::{Destination, Error, Format, Image, Sample, SampleType, with_sample_type};
use jphast_core::internal::codestream::DecodeWindow;
use jphast_core::internal::geometry::Rect;
use jphast_core::internal::tile::CodingParameters;

/// The converter holds an input row and an output row of `f32` for each component.
const CONVERTER_BYTES_PER_SAMPLE: usize = 2 * size_of::<f32>();

/// Returns the request that decodes the stored samples for `request`, and the area of the pixels that are converted.
/// Both are at the size before the `downscale_levels`.
fn plan_stored_area(request: AreaRequest<'_>, downscale_levels: u8) -> (AreaRequest<'_>, Rect) {
    let OpenedInput { codestream, window, .. } = request.input;
    let reduction = window.reduction - downscale_levels;
    let image_area = codestream.defaults().grid().image.reduce_levels(reduction);
    let scale_up = |area: Rect| area.to_grid_coordinates([downscale_levels; 2]).intersect(image_area);
    // Pixels at the edges repeat subsampled components that lie outside the area.
    let max_subsampling = codestream.components().flat_map(|component| component.subsampling).fold(1, u8::max);
    let add_margin = |area: Rect| area.expand((max_subsampling - 1).into()).intersect(image_area);
    let window = DecodeWindow { reduction, area: add_margin(scale_up(window.area)), ..window };
    let converted_area = scale_up(request.area);
    (
        AreaRequest { input: OpenedInput { window, ..request.input }, area: add_margin(converted_area), ..request },
        converted_area,
    )
}

impl CpuDecoder {
    /// Decodes the area of `request`, and converts it into `output` by `plan`. Returns whether the area lacks packets.
    pub(super) fn decode_converted(
        &self,
        request: AreaRequest,
        plan: &ConversionPlan,
        strip_cache: &mut Vec<TilePackets>,
        output: ImageViewMut,
    ) -> Result<bool, Error> {
        let AreaRequest { parser, input, .. } = request;
        let downscale_levels = parser.count_downscale_levels(input.codestream, &input.window);
        let (stored_request, converted_area) = plan_stored_area(request, downscale_levels);
        let component_count = plan.output_format.components.len();
        let samples_per_row = u64::from(stored_request.area.x.len()) * component_count as u64;
        parser.limits.check_memory(samples_per_row * CONVERTER_BYTES_PER_SAMPLE as u64)?;

        let mut converter = RowConverter::new(plan, converted_area)?;
        let mut downscaler = match downscale_levels {
            0 => None,
            levels => Some(Downscaler::new(converted_area, levels, component_count)?),
        };
        let stored_format = parser.build_stored_format(input.codestream)?;
        let ImageViewMut { format, layout, .. } = output;
        output.with_output(|output| {
            let mut writer = RowWriter { format, layout, output };
            let mut write_row = |y: u32, rows: &[Vec<f32>]| {
                let output_rows = downscaler.as_mut().map_or(Some(rows), |downscaler| downscaler.add_row(y, rows));
                if let Some(rows) = output_rows {
                    writer.write_row(y.unbounded_shr(downscale_levels.into()) - request.area.y.start, rows);
                }
            };
            with_sample_type!(SampleType::from_components(&stored_format.components), T => {
                self.decode_strips::<T>(stored_request, &stored_format, strip_cache, &mut |strip| {
                    converter.convert_strip(strip, &mut write_row);
                })
            })
        })
    }

    /// Calls `visit_strip` with each strip of the stored samples of `request`, which have the components of `format`.
    /// Returns whether any strip lacks packets.
    fn decode_strips<T: Sample>(
        &self,
        request: AreaRequest,
        format: &Format,
        strip_cache: &mut Vec<TilePackets>,
        visit_strip: &mut dyn FnMut(&Image<&mut [T]>),
    ) -> Result<bool, Error> {
        let AreaRequest { parser, input, area, .. } = request;
        let row_len = u64::from(area.x.len()) * (format.components.len() * size_of::<T>()) as u64;
        // With twice the height, a strip of a `RowDecoder` and its margins are decoded at once.
        let height = 2 * compute_strip_height(row_len, request.thread_count, parser.limits);
        let mut samples = Vec::new();
        let mut remaining_rows = area.y;
        let mut is_partial = false;
        while !remaining_rows.is_empty() {
            let rows = find_next_strip_rows(input.codestream, &input.window, remaining_rows, height);
            let origin = [area.x.start, rows.start];
            let strip_format = Format { origin, width: area.x.len(), height: rows.len(), ..format.clone() };
            let sample_count = parser.check_buffer_len(&strip_format, size_of::<T>())?;
            let mut strip = Image::packed(strip_format, ensure_len(&mut samples, sample_count)?)?;
            let thread_count = request.thread_count.min(max_task_count(sample_count)).max(1);
            let strip_request = AreaRequest { area: Rect { y: rows, ..area }, thread_count, ..request };
            is_partial |= self.decode_stored(strip_request, Some(strip_cache), strip.as_view_mut())?;
            visit_strip(&strip);
            remaining_rows.start = rows.end;
        }
        Ok(is_partial)
    }
}
