//! Builds and crops the table of a tile's resolutions, which is ordered by component and then from the lowest.

use super::{CodingParameters, Resolution, TileComponent, TileStyle};
use crate::geometry::Rect;
use crate::quantise::{Orientation, Step, Subband, count_reversible_bit_planes};
use crate::wavelet::Precision;
use crate::workspace::saturating_sum;

/// A tile and the table of its resolutions.
#[derive(Clone, Copy, Debug)]
pub struct Tile<'a> {
    /// The tile's index in raster order.
    pub index: u32,
    /// The image area on the reference grid.
    pub image: Rect,
    /// The tile's area on the reference grid.
    pub rect: Rect,
    /// The parameters that apply to all of its components.
    pub style: TileStyle,
    /// The result of [`build_resolutions`] or [`build_cropped_resolutions`].
    pub resolutions: &'a [Resolution],
}

impl<'a> Tile<'a> {
    /// Describes tile `index`, whose table is `resolutions`.
    pub fn new(parameters: &impl CodingParameters, index: u32, resolutions: &'a [Resolution]) -> Self {
        let grid = parameters.grid();
        let style = parameters.tile_style();
        Self { index, image: grid.image, rect: grid.tile_rect(index), style, resolutions }
    }

    /// Iterates over the components, and yields the resolutions of each from the lowest.
    pub fn components(&self) -> impl Iterator<Item = &'a [Resolution]> + use<'a> {
        self.resolutions.chunk_by(|_, next| next.index > 0)
    }

    /// Returns the tile with only `components`, for a pipeline. They must have all or none of the components of a
    /// colour transform.
    #[must_use]
    pub fn select_components(&self, components: core::ops::Range<usize>) -> Self {
        let find_start = |index| self.resolutions.partition_point(|entry| usize::from(entry.component) < index);
        let style = TileStyle { colour_transform: self.style.colour_transform && components.start == 0, ..self.style };
        Self {
            style,
            resolutions: &self.resolutions[find_start(components.start)..find_start(components.end)],
            ..*self
        }
    }

    /// The number of code-blocks in the table.
    pub fn block_count(&self) -> u64 {
        saturating_sum(self.resolutions.iter().map(Resolution::block_count))
    }
}

/// Returns the number of entries that [`build_resolutions`] yields.
pub fn count_resolutions(parameters: &impl CodingParameters) -> u64 {
    parameters.count_resolutions()
}

/// Yields the resolutions of tile `tile_index`, by component and then from the lowest.
pub fn build_resolutions(parameters: &impl CodingParameters, tile_index: u32) -> impl Iterator<Item = Resolution> {
    generate_resolutions(parameters, parameters.grid().tile_rect(tile_index), |_| {})
}

/// As [`build_resolutions`], with only the code-blocks that are required to decode `area` of the first
/// `component_count` components. `area` is on the reference grid reduced by `reduction` levels.
pub fn build_cropped_resolutions(
    parameters: &impl CodingParameters,
    tile_index: u32,
    area: Rect,
    reduction: u8,
    component_count: usize,
) -> impl Iterator<Item = Resolution> {
    let tile_rect = parameters.grid().tile_rect(tile_index);
    let area = area.intersect(tile_rect.reduce_levels(reduction));
    let is_full_tile = reduction == 0 && area == tile_rect;
    generate_resolutions(parameters, tile_rect, move |resolution| {
        let is_decoded = usize::from(resolution.component) < component_count;
        if !is_decoded || !is_full_tile {
            resolution.crop(if is_decoded { area } else { Rect::default() }, reduction);
        }
    })
}

/// Yields the resolutions of the tile at `tile_rect`. Calls `crop` for each, and then assigns consecutive indexes to
/// its code-blocks and its precincts. A chain of adapters would copy each resolution several times.
#[inline]
fn generate_resolutions(
    parameters: &impl CodingParameters,
    tile_rect: Rect,
    crop: impl Fn(&mut Resolution),
) -> impl Iterator<Item = Resolution> {
    // The three components of a colour transform share one precision, and the RCT adds one bit to their range.
    let transformed_count = if parameters.tile_style().colour_transform { 3 } else { 0 };
    let transformed_components = parameters.tile_components().take(transformed_count);
    let shared_precision = transformed_components.map(|component| select_precision(&component, 1)).max();
    let mut components = parameters.tile_components().enumerate().map(move |(component_index, component)| {
        let precision = match shared_precision {
            Some(precision) if component_index < transformed_count => precision,
            _ => select_precision(&component, 0),
        };
        (component, component_index as u16, component.format.within(tile_rect), precision)
    });
    let mut current_component = None;
    let mut index = 0;
    let mut block_count = 0u64;
    let mut precinct_count = 0u64;
    core::iter::from_fn(move || {
        if index == 0 {
            current_component = components.next();
        }
        let (component, component_index, component_rect, precision) = current_component.as_ref()?;
        let mut resolution = Resolution::new(component, *component_index, *component_rect, *precision, index);
        index = if index < component.style.levels { index + 1 } else { 0 };
        crop(&mut resolution);
        for band in &mut resolution.bands {
            band.first_block_index = block_count;
            block_count = block_count.saturating_add(band.blocks.area());
        }
        resolution.first_precinct_index = precinct_count;
        precinct_count = precinct_count.saturating_add(resolution.precincts.area());
        Some(resolution)
    })
}

/// Returns `F32` for the 9/7 wavelet. For 5/3, returns the smallest integer type that can store every coefficient of
/// `component`, after a colour transform has added `extra_bits` to its depth.
fn select_precision(component: &TileComponent<impl Fn(Subband) -> Step + Copy>, extra_bits: u8) -> Precision {
    if !component.style.reversible {
        return Precision::F32;
    }
    let worst_subband = Subband { level: component.style.levels, orientation: Orientation::HH, index: 0 };
    let required_bit_planes = count_reversible_bit_planes(component.format.depth + extra_bits, worst_subband);
    let declared_bit_planes = component.all_steps().map(Step::bit_planes).fold(0, u8::max);
    match declared_bit_planes.saturating_add(component.roi_shift).max(required_bit_planes) {
        ..16 => Precision::I16,
        16..32 => Precision::I32,
        _ => Precision::I64,
    }
}
