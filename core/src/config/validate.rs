//! Checks an image and its settings against the limits of the SIZ and COD marker segments (T.800 A.5.1 and A.6.1).

use super::error::require;
use super::settings::MAX_RESOLUTIONS;
use super::{ConfigError, Precincts, Settings};
use crate::geometry::{Grid, MAX_TILES};
use crate::image_info::MAX_BAYER_DEPTH;
use crate::marker::MAX_MIXED_COMPONENTS;
use crate::tile::Order;
use crate::writer::Framing;
use crate::{Component, ImageInfo, MAX_COMPONENTS, MAX_DEPTH};
use core::ops::RangeInclusive;

const BLOCK_SIDES: RangeInclusive<u32> = 4..=1024;
const MAX_BLOCK_AREA_LOG2: u8 = 12;
const MAX_PRECINCT_SIDE: u32 = 1 << 15;

/// The precinct size of each resolution as in COD: PPx in the low four bits and PPy in the high four.
pub(super) type PrecinctExponents = heapless::Vec<u8, MAX_RESOLUTIONS>;

impl<Components: AsRef<[Component]>> ImageInfo<Components> {
    /// Checks that a codestream can represent this image.
    ///
    /// # Errors
    /// If the size or a component is out of range, or the components do not suit `colour` and `alpha`.
    pub fn check(&self) -> Result<(), ConfigError> {
        let ImageInfo { width, height, components, colour, alpha, origin, .. } = self.as_ref();
        // The area is clipped to the reference grid.
        let area = self.area();
        let is_valid_size = !area.is_empty() && area.x.len() == width && area.y.len() == height;
        require(is_valid_size, ConfigError::Size { width, height })?;
        let component_count = components.len();
        require((1..=MAX_COMPONENTS).contains(&component_count), ConfigError::Components(component_count))?;
        let required = colour.components() + usize::from(alpha);
        require(required <= component_count, ConfigError::Colour { component_count, required })?;
        if colour.bayer_pattern().is_some() {
            check_bayer_components(components)?;
            check_bayer_alignment("size", [width, height])?;
            check_bayer_alignment("origin", origin)?;
        }
        check_components(components)
    }
}

#[inline]
fn check_components(components: &[Component]) -> Result<(), ConfigError> {
    // One NLT marker segment can mark all components as floating-point.
    let is_uniform_float = components.iter().all(|other| other.float && other.depth == components[0].depth);
    for (component, &Component { depth, signed, float, subsampling }) in components.iter().enumerate() {
        require(!float || signed, ConfigError::Float { component })?;
        require(!float || is_uniform_float || component < MAX_MIXED_COMPONENTS, ConfigError::MixedFloat { component })?;
        require((1..=MAX_DEPTH).contains(&depth), ConfigError::Depth { component, depth })?;
        require(!subsampling.contains(&0), ConfigError::Subsampling { component })?;
    }
    Ok(())
}

#[inline]
fn check_bayer_components(components: &[Component]) -> Result<(), ConfigError> {
    let &[Component { depth, float, subsampling, .. }] = components else {
        return Err(ConfigError::BayerComponentCount(components.len()));
    };
    let is_supported = depth <= MAX_BAYER_DEPTH && !float && subsampling == [1, 1];
    require(is_supported, ConfigError::BayerComponent { depth, float, subsampling })
}

#[inline]
fn check_bayer_alignment(parameter: &'static str, value: [u32; 2]) -> Result<(), ConfigError> {
    require((value[0] | value[1]).is_multiple_of(2), ConfigError::BayerAlignment { parameter, value })
}

pub(super) fn check_framing(framing: Framing, order: Order) -> Result<(), ConfigError> {
    let interleaves_resolutions = matches!(order, Order::Pcrl | Order::Cprl);
    require(!(framing.tile_parts && interleaves_resolutions), ConfigError::TileParts(order))?;
    require(!(framing.tlm && framing.open_ended), ConfigError::OpenEnded)
}

/// Returns the tile grid (T.800 B.3). That of a Bayer image counts 2x2 cells.
pub(super) fn build_grid(image_info: &ImageInfo<&[Component]>, settings: &Settings) -> Result<Grid, ConfigError> {
    let image = image_info.area();
    let tile_origin = settings.tile_origin;
    let single_tile_size = [image.x.end.saturating_sub(tile_origin[0]), image.y.end.saturating_sub(tile_origin[1])];
    let tile_size = settings.tile.unwrap_or(single_tile_size);
    let grid = Grid { image, tile_origin, tile_size };
    require(grid.is_valid(), ConfigError::FirstTile { image_origin: image_info.origin, tile_origin, tile_size })?;
    require(grid.tile_count() <= MAX_TILES, ConfigError::Tiles(grid.tile_count()))?;
    if image_info.colour.bayer_pattern().is_none() {
        return Ok(grid);
    }
    check_bayer_alignment("tile origin", tile_origin)?;
    check_bayer_alignment("tile size", tile_size)?;
    Ok(Grid {
        image: image.reduce_levels(1),
        tile_origin: tile_origin.map(|coordinate| coordinate / 2),
        tile_size: tile_size.map(|side| side / 2),
    })
}

/// Returns the base-2 logarithms of `size`, or `None` unless both sides are powers of two within `sides`.
fn compute_size_log2(size: [u32; 2], sides: RangeInclusive<u32>) -> Option<[u8; 2]> {
    let is_valid = size.iter().all(|side| side.is_power_of_two() && sides.contains(side));
    is_valid.then(|| size.map(|side| side.ilog2() as u8))
}

pub(super) fn compute_block_size_log2(size: [u32; 2]) -> Result<[u8; 2], ConfigError> {
    compute_size_log2(size, BLOCK_SIDES).filter(|[x, y]| x + y <= MAX_BLOCK_AREA_LOG2).ok_or(ConfigError::Block(size))
}

/// Returns an entry for each resolution, or none if `sizes` is empty.
pub(super) fn encode_precinct_sizes(sizes: &Precincts, levels: u8) -> Result<PrecinctExponents, ConfigError> {
    let given = sizes.len();
    let resolutions = usize::from(levels) + 1;
    require(given <= resolutions, ConfigError::PrecinctCount { given, resolutions })?;
    let repeated_last = sizes.last().into_iter().cycle();
    let all_sizes = sizes.iter().chain(repeated_last).take(resolutions);
    let exponents = all_sizes.enumerate().map(|(resolution, &size)| {
        let min_side = 1 + u32::from(resolution > 0);
        let [ppx, ppy] = compute_size_log2(size, min_side..=MAX_PRECINCT_SIDE).ok_or(ConfigError::Precinct(size))?;
        Ok(ppy << 4 | ppx)
    });
    exponents.collect()
}
