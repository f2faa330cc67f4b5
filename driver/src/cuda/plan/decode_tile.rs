//! Plans the decoding jobs of one tile from the core's geometry and the tile's parsed packets.
//!
//! For a region, each resolution is synthesised in a window that adds the filter support around the required samples,
//! as on the CPU. The kernels extend symmetrically at the window's edges, which affects only that margin.

use super::layout::{SubbandBuffer, group_components, locate_components};
use super::{DecodeKernelJobs, DeviceRows, ItemPlan, MAX_BLOCK_SIZE_LOG2, MemoryBudget, PlannedSynthesis};
use crate::image::ImageView;
use crate::{Error, GpuError, Source};
use jphast_core::Layout;
use jphast_core::internal::codestream::DecodeWindow;
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::packet::ParsedPackets;
use jphast_core::internal::tile::{Resolution, Tile};
use jphast_kernels::{HtSetJob, StridedOffset, SynthesisJob, SynthesisOutput};

/// The destination of a [`SynthesisJob`], for one component or for three.
struct SynthesisTarget {
    /// The location of the first required sample of each component.
    rows: [DeviceRows; 3],
    /// A job in which only the fields that describe the target samples are set.
    job_template: SynthesisJob,
    /// See [`PlannedSynthesis::launch_order`].
    launch_order: usize,
}

struct TilePlanner<'a> {
    plan: ItemPlan<DecodeKernelJobs>,
    parsed_packets: ParsedPackets<'a>,
    /// The part of the decode window in this tile, on the grid that is halved `reduction` times.
    area: Rect,
    reduction: u8,
}

impl ItemPlan<DecodeKernelJobs> {
    /// Plans the part of `window` that is in `tile`. `parsed_packets` locates the tile's blocks in `source`.
    pub fn for_tile(
        tile: &Tile,
        parsed_packets: ParsedPackets,
        source: &dyn Source,
        window: &DecodeWindow,
        image: ImageView,
        budget: &MemoryBudget,
    ) -> Result<Self, Error> {
        let levels_len = tile.resolutions.len() * size_of::<SynthesisJob>();
        budget.reserve(tile.block_count() * size_of::<HtSetJob>() as u64 + levels_len as u64)?;
        let mut plan = Self::default();
        plan.memory.allows_slices = window.bayer_pattern.is_none();
        plan.jobs.sample_len = image.layout.sample.bytes() as u64;
        plan.jobs.coded_blocks.reserve(tile.block_count() as usize);
        plan.jobs.levels.reserve(tile.resolutions.len());
        let area = tile.rect.reduce_levels(window.reduction).intersect(window.area);
        let mut planner = TilePlanner { plan, parsed_packets, area, reduction: window.reduction };
        let layout = Layout { bayer_pattern: window.bayer_pattern, ..image.layout };
        planner.add_components(tile, window, ImageView { layout, ..image })?;
        planner.plan.add_segments(source, budget)?;
        Ok(planner.plan)
    }
}

impl TilePlanner<'_> {
    fn add_components(&mut self, tile: &Tile, window: &DecodeWindow, image: ImageView) -> Result<(), Error> {
        let sample_len = image.layout.sample.bytes();
        let is_bayer = window.bayer_pattern.is_some();
        let outputs =
            locate_components(image, self.area, window.area, |range| self.plan.memory.map_output(image.bytes, range));
        let components: Vec<_> = tile
            .components()
            .take(window.component_count)
            .map(|resolutions| &resolutions[..resolutions.len() - usize::from(window.reduction)])
            .collect();
        let channel_count = if is_bayer { 2 } else { components.len() / image.planes.len() };
        for group in group_components(components.len(), tile.style.colour_transform) {
            let Some(first_output) = outputs[group.start] else { continue };
            // The difference of the greens is synthesised last, after their mean has been stored as the first green.
            let is_greens = is_bayer && group.start == 3;
            let component_indexes = [0, 1, 2].map(|i| group.start + i % group.len());
            let format_indexes = if is_greens { [3, 1, 1] } else { component_indexes };
            let formats = format_indexes.map(|index| components[index][0].format());
            let job = SynthesisJob {
                sample_stride: (sample_len * channel_count) as u64,
                depths: formats.map(|format| format.depth),
                is_signed: formats.map(|format| format.signed.into()),
                bytes_per_sample: sample_len as u8,
                is_packed: (channel_count == group.len()).into(),
                output_kind: if is_greens { SynthesisOutput::BayerGreens } else { SynthesisOutput::Samples } as u16,
                ..SynthesisJob::default()
            };
            let output_indexes = if is_greens { [1, 3, 3] } else { component_indexes };
            let rows = output_indexes.map(|index| outputs[index].unwrap_or(first_output));
            let launch_order = DecodeKernelJobs::OUTPUT_LAUNCH_ORDER - usize::from(is_greens);
            self.add_levels(&components[group], SynthesisTarget { rows, job_template: job, launch_order })?;
        }
        Ok(())
    }

    /// Adds one job for the highest resolution of all `components`, and recursively the lower resolutions of each.
    fn add_levels(&mut self, components: &[&[Resolution]], target: SynthesisTarget) -> Result<(), Error> {
        let split_resolutions = || components.iter().filter_map(|resolutions| resolutions.split_last());
        let Some((highest, _)) = split_resolutions().next() else { return Ok(()) };
        let [required, window] = highest.compute_synthesis_rects(self.area, self.reduction);
        if required.is_empty() {
            return Ok(());
        }
        if split_resolutions().any(|(other, _)| (other.index == 0) != (highest.index == 0)) {
            return Err(GpuError::MixedLevelCounts.into());
        }
        let extent = split_resolutions()
            .map(|(highest, _)| highest.align_to_blocks(window))
            .fold(window, |extent, blocks| Rect { x: extent.x.union(blocks.x), y: extent.y.union(blocks.y) });
        let ll_coefficient_len = if highest.is_reversible() { highest.coefficient_len() as u64 } else { 4 };
        let subbands = SubbandBuffer::new(highest, extent, components.len(), ll_coefficient_len, &mut self.plan.memory);
        let mut job = SynthesisJob {
            rect: subbands.relative_rect(window),
            source: subbands.rows,
            component_count: components.len() as u8,
            is_reversible: highest.is_reversible().into(),
            is_lowest_resolution: (highest.index == 0).into(),
            ..target.make_job(subbands.relative_rect(required))
        };
        let is_synthesis = true;
        for (component_index, (highest, lower_resolutions)) in split_resolutions().enumerate() {
            job.scales[component_index] = bytemuck::cast(highest.compute_scales(is_synthesis));
            job.is_i16[component_index] = highest.has_i16_coefficients().into();
            let locate = |band, rect, len| subbands.locate_subband(component_index, band, rect, len).rows;
            self.add_blocks(highest, locate)?;
            let Some(next) = lower_resolutions.last() else { continue };
            self.add_absent_bands(highest, window, ll_coefficient_len, locate)?;
            let [next_required, _] = next.compute_synthesis_rects(self.area, self.reduction);
            if !next_required.is_empty() {
                let launch_order = target.launch_order.max(DecodeKernelJobs::OUTPUT_LAUNCH_ORDER) + 1;
                let ll_rows = subbands.locate_subband(component_index, 0, next_required, ll_coefficient_len);
                self.add_levels(
                    &[lower_resolutions],
                    SynthesisTarget::for_subband(ll_rows, ll_coefficient_len, launch_order),
                )?;
            }
        }
        self.plan.jobs.levels.push(PlannedSynthesis {
            job,
            launch_order: target.launch_order,
            target_base: target.rows[0].base,
        });
        Ok(())
    }

    /// Adds the required blocks of `resolution`. `locate` is [`SubbandBuffer::locate_subband`] for its component.
    fn add_blocks(
        &mut self,
        resolution: &Resolution,
        locate: impl Fn(usize, Rect, u64) -> StridedOffset,
    ) -> Result<(), Error> {
        let len = resolution.coefficient_len() as u64;
        for (band_index, band) in (usize::from(resolution.index > 0)..).zip(resolution.bands()) {
            for position in band.blocks.positions() {
                let rect = resolution.block_rect(band, position);
                let segments = self.parsed_packets.locate_segments(band.block_index(position), resolution, band)?;
                self.plan.add_block(segments, locate(band_index, rect, len), len == 2, [rect.x.len(), rect.y.len()])?;
            }
        }
        Ok(())
    }

    /// Adds empty blocks for the subbands that `resolution` lacks if it is one sample wide or high.
    fn add_absent_bands(
        &mut self,
        resolution: &Resolution,
        window: Rect,
        ll_coefficient_len: u64,
        locate: impl Fn(usize, Rect, u64) -> StridedOffset,
    ) -> Result<(), GpuError> {
        let Rect { x, y } = window;
        let loaded_span =
            |span: Span, is_high| if span.len() == 1 { Span::single(span.start / 2) } else { span.to_subband(is_high) };
        for band_index in 0..4 {
            let is_high = [band_index % 2 == 1, band_index / 2 == 1];
            if x.to_subband(is_high[0]).is_empty() || y.to_subband(is_high[1]).is_empty() {
                let band = Rect { x: loaded_span(x, is_high[0]), y: loaded_span(y, is_high[1]) };
                let len = if band_index == 0 { ll_coefficient_len } else { resolution.coefficient_len() as u64 };
                for position in band.to_grid_indices(MAX_BLOCK_SIZE_LOG2).positions() {
                    let rect = Rect::single(position).to_grid_coordinates(MAX_BLOCK_SIZE_LOG2).intersect(band);
                    self.plan.add_block(None, locate(band_index, rect, len), len == 2, [rect.x.len(), rect.y.len()])?;
                }
            }
        }
        Ok(())
    }
}

impl SynthesisTarget {
    /// Returns the target for an LL subband at `rows`, with coefficients of `coefficient_len` bytes.
    fn for_subband(rows: DeviceRows, coefficient_len: u64, launch_order: usize) -> Self {
        let job = SynthesisJob {
            sample_stride: coefficient_len,
            bytes_per_sample: coefficient_len as u8,
            depths: [8 * coefficient_len as u8; 3],
            is_packed: 1,
            output_kind: SynthesisOutput::Subband as u16,
            ..SynthesisJob::default()
        };
        Self { rows: [rows; 3], job_template: job, launch_order }
    }

    /// Returns a job with the fields that store `output` in this target.
    fn make_job(&self, output: Rect) -> SynthesisJob {
        let column_offset = u64::from(output.x.start) * self.job_template.sample_stride;
        // The kernels take the location of sample (0, 0), which may lie before the buffer.
        let targets = self.rows.map(|DeviceRows { rows, .. }| {
            let row_offset = u64::from(output.y.start).wrapping_mul(rows.stride);
            StridedOffset { offset: rows.offset.wrapping_sub(row_offset).wrapping_sub(column_offset), ..rows }
        });
        SynthesisJob { output_rect: output, targets, ..self.job_template }
    }
}
