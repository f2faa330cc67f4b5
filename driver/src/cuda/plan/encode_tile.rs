//! Plans the encoding jobs of one tile from the core's geometry.

use super::encode::{BlockGrid, HeaderFormat};
use super::layout::{SubbandBuffer, group_components, locate_components};
use super::{DeviceRows, EncodeKernelJobs, ItemMarkers, ItemPlan, PlannedAnalysis};
use crate::image::ImageView;
use crate::memory::VecOutput;
use crate::{EncodeError, Error};
use jphast_core::internal::tile::{CodingParameters, Progression, Resolution, Tile, build_resolutions};
use jphast_core::internal::writer::{CodestreamWriter, TilePartWriter};
use jphast_core::{Arena, Config};
use jphast_kernels::AnalysisJob;
use std::ops::Range;

/// The indexes of a Bayer image's greens in the result of [`locate_components`]. In the codestream, the same components
/// are the mean and the difference of the greens.
const FIRST_GREEN_INDEX: usize = 1;
const SECOND_GREEN_INDEX: usize = 3;

/// The green transform of a Bayer image.
#[derive(Clone, Copy)]
struct GreenTransform {
    /// The value of [`AnalysisJob::green_mode`].
    mode: u8,
    second_greens: DeviceRows,
}

impl GreenTransform {
    /// Returns the transform for the components `group` of a Bayer image, or `None` if they include no green. `sources`
    /// is the result of [`locate_components`].
    fn for_bayer_group(group: &Range<usize>, sources: &[Option<DeviceRows>]) -> Option<Self> {
        let mode = if group.contains(&FIRST_GREEN_INDEX) {
            AnalysisJob::GREEN_MODE_MEAN
        } else if group.contains(&SECOND_GREEN_INDEX) {
            AnalysisJob::GREEN_MODE_DIFFERENCE
        } else {
            return None;
        };
        Some(Self { mode, second_greens: sources[SECOND_GREEN_INDEX]? })
    }
}

/// The input samples of an [`AnalysisJob`], for one component or for three with the same format.
struct AnalysisSource {
    sources: [DeviceRows; 3],
    green_transform: Option<GreenTransform>,
    sample_stride: u32,
    bytes_per_sample: u8,
    depth: u8,
    is_signed: bool,
    is_float: bool,
}

impl ItemPlan<EncodeKernelJobs> {
    /// Plans tile `tile_index` of `image`. `config` must be for the format of `image`.
    pub fn for_tile(image: ImageView, config: &Config, tile_index: u32) -> Result<Self, Error> {
        let resolutions: Vec<_> = build_resolutions(config, tile_index).collect();
        let tile = Tile::new(config, tile_index, &resolutions);
        let mut plan = Self::default();
        plan.memory.allows_slices = config.bayer_pattern().is_none();
        plan.add_components(image, &tile);
        plan.jobs.bands.sort_unstable_by_key(|band| band.job.first_block);
        plan.add_packets(config, &tile)?;
        Ok(plan)
    }

    /// Adds the tile's packets in progression order (T.800 B.12), and the markers around them.
    fn add_packets(&mut self, config: &Config, tile: &Tile) -> Result<(), EncodeError> {
        let mut markers = ItemMarkers {
            tile_part_writer: Some(TilePartWriter::new(config.framing(), tile)),
            has_end_marker: u64::from(tile.index) + 1 == config.grid().tile_count(),
            ..ItemMarkers::default()
        };
        if tile.index == 0 {
            config.start_codestream(&mut VecOutput(&mut markers.file_header))?;
        }
        let arena_len = Progression::arena_len(tile.resolutions.len() as u64) + Arena::MAX_ALIGN_PADDING;
        let mut scratch = vec![0; arena_len as usize];
        for packet in Progression::new(tile, &mut Arena::new(&mut scratch))? {
            self.add_packet(&packet.bands(), HeaderFormat::Packet);
            markers.packet_resolutions.push(packet.resolution.index);
        }
        self.memory.output_len += config.max_framing_len(self.jobs.packets.len() as u64);
        self.memory.output_len += (markers.file_header.len() + CodestreamWriter::END_LEN) as u64;
        self.jobs.markers = markers.into();
        Ok(())
    }

    /// Adds the wavelet and block jobs of all components.
    fn add_components(&mut self, image: ImageView, tile: &Tile) {
        let components: Vec<_> = tile.components().collect();
        let sources =
            locate_components(image, tile.rect, tile.image, |range| self.memory.map_input(image.bytes, 0, range));
        let sample_len = image.layout.sample.bytes();
        let is_bayer = image.layout.bayer_pattern.is_some();
        let channel_count = if is_bayer { 2 } else { components.len() / image.planes.len() };
        for group in group_components(components.len(), tile.style.colour_transform) {
            let Some(source) = sources[group.start] else { continue };
            let format = image.format.components[if is_bayer { 0 } else { group.start }];
            let green_transform = if is_bayer { GreenTransform::for_bayer_group(&group, &sources) } else { None };
            // The source of the difference is the first green, like that of the mean.
            let is_difference = green_transform.is_some_and(|green| green.mode == AnalysisJob::GREEN_MODE_DIFFERENCE);
            let first_index = if is_difference { FIRST_GREEN_INDEX } else { group.start };
            let samples = AnalysisSource {
                sources: [0, 1, 2].map(|i| sources.get(first_index + i).copied().flatten().unwrap_or(source)),
                green_transform,
                sample_stride: (sample_len * channel_count) as u32,
                bytes_per_sample: sample_len as u8,
                depth: format.depth,
                is_signed: format.signed,
                is_float: false,
            };
            self.add_levels(&components[group], samples);
        }
    }

    /// Adds one job for the highest resolution of all `components`, and recursively the lower resolutions of each.
    fn add_levels(&mut self, components: &[&[Resolution]], samples: AnalysisSource) {
        let split_resolutions = || components.iter().filter_map(|resolutions| resolutions.split_last());
        let Some((highest, _)) = split_resolutions().next().filter(|(highest, _)| !highest.rect.is_empty()) else {
            return;
        };
        let is_i16 = split_resolutions().all(|(highest, _)| highest.has_i16_coefficients());
        let is_reversible = highest.is_reversible();
        let quantised_len = if is_i16 { 2 } else { 4 };
        // Above the lowest resolution LL is not quantised, so with 9/7 it is `f32`.
        let ll_len = if is_reversible || highest.index == 0 { quantised_len } else { 4 };
        let subbands = SubbandBuffer::new(highest, highest.rect, components.len(), ll_len, &mut self.memory);
        let mut job = AnalysisJob {
            rect: subbands.relative_rect(highest.rect),
            target: subbands.rows,
            is_reversible: is_reversible.into(),
            is_lowest_resolution: (highest.index == 0).into(),
            is_i16: is_i16.into(),
            ..samples.make_job(components.len() as u8)
        };
        let is_synthesis = false;
        for (component_index, (highest, lower_resolutions)) in split_resolutions().enumerate() {
            job.scales[component_index] = bytemuck::cast(highest.compute_scales(is_synthesis));
            self.add_subbands(highest, &subbands, component_index, quantised_len);
            if let Some(next) = lower_resolutions.last() {
                let ll_rows = subbands.locate_subband(component_index, 0, next.rect, ll_len);
                let ll_source = AnalysisSource::for_subband(ll_rows, ll_len as u8, !is_reversible);
                self.add_levels(&[lower_resolutions], ll_source);
            }
        }
        let source_base = samples.sources[0].base;
        self.jobs.levels.push(PlannedAnalysis { job, reduction: highest.reduction.into(), source_base });
    }

    /// Adds the block jobs of `resolution`, which is component `component_index` of `subbands` and has quantised
    /// coefficients of `coefficient_len` bytes.
    fn add_subbands(
        &mut self,
        resolution: &Resolution,
        subbands: &SubbandBuffer,
        component_index: usize,
        coefficient_len: u64,
    ) {
        // Above the lowest resolution, `bands` starts with HL.
        let first_band_index = usize::from(resolution.index > 0);
        for (band_index, band) in (first_band_index..).zip(resolution.bands()).filter(|(_, band)| !band.rect.is_empty())
        {
            self.add_blocks(BlockGrid {
                first_block: band.first_block_index as u32,
                rect: band.rect,
                block_size_log2: resolution.block_size_log2,
                source: subbands.locate_subband(component_index, band_index, band.rect, coefficient_len),
                is_i16: coefficient_len == 2,
                coding: band.coding(),
            });
        }
    }
}

impl AnalysisSource {
    /// Returns the source for an LL subband at `rows`, with coefficients of `coefficient_len` bytes.
    fn for_subband(rows: DeviceRows, coefficient_len: u8, is_float: bool) -> Self {
        Self {
            sources: [rows; 3],
            green_transform: None,
            sample_stride: coefficient_len.into(),
            bytes_per_sample: coefficient_len,
            depth: 8 * coefficient_len,
            is_signed: true,
            is_float,
        }
    }

    /// Returns a job in which only the fields that describe this source are set.
    fn make_job(&self, component_count: u8) -> AnalysisJob {
        AnalysisJob {
            component_count,
            is_packed: (self.sample_stride == u32::from(self.bytes_per_sample) * u32::from(component_count)).into(),
            sources: self.sources.map(|source| source.rows),
            second_greens: self.green_transform.map(|transform| transform.second_greens.rows).unwrap_or_default(),
            green_mode: self.green_transform.map_or(AnalysisJob::GREEN_MODE_NONE, |transform| transform.mode),
            sample_stride: self.sample_stride,
            sign_offset: u32::from(self.is_signed) << (self.depth - 1),
            depth: self.depth.into(),
            bytes_per_sample: self.bytes_per_sample,
            is_float: self.is_float.into(),
            ..AnalysisJob::default()
        }
    }
}
