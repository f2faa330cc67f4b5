//! The coding parameters of a tile, independent of whether they come from settings or from marker segments.

use super::Order;
use crate::block::BlockStyle;
use crate::geometry::Grid;
use crate::image_info::Component;
use crate::quantise::{Step, Subband};

/// The maximum number of decomposition levels (T.800 A.6.1).
pub const MAX_LEVELS: u8 = 32;

/// The parameters of COD that apply to all components of a tile (SGcod, T.800 A.6.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileStyle {
    /// The progression order.
    pub order: Order,
    /// The number of quality layers.
    pub layer_count: u16,
    /// Whether the RCT or the ICT is applied to the first three components.
    pub colour_transform: bool,
}

/// The parameters of COD or COC for one tile-component (SPcod and SPcoc, T.800 A.6.1 and A.6.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ComponentStyle<'a> {
    /// The number of decomposition levels.
    pub levels: u8,
    /// The base-2 logarithms of the nominal code-block width and height.
    pub block_size_log2: [u8; 2],
    /// True for the 5/3 wavelet, and false for the 9/7 wavelet.
    pub reversible: bool,
    /// The block coder and its options.
    pub block_style: BlockStyle,
    /// `PPy << 4 | PPx` for each resolution, from the lowest. An empty slice selects the maximum precinct size.
    pub precincts: &'a [u8],
}

/// All coding parameters of one tile-component.
#[derive(Clone, Copy, Debug)]
pub struct TileComponent<'a, Steps> {
    /// The depth, sign and subsampling of its samples.
    pub format: Component,
    /// Its wavelet, and its partition into precincts and code-blocks.
    pub style: ComponentStyle<'a>,
    /// A function that returns the quantisation step of a subband.
    pub steps: Steps,
    /// The number of bit-planes by which a region of interest is scaled up (SPrgn, T.800 A.6.3).
    pub roi_shift: u8,
}

impl<Steps: Fn(Subband) -> Step + Copy> TileComponent<'_, Steps> {
    /// The steps of all subbands, in the order of QCD.
    pub(crate) fn all_steps(&self) -> impl Iterator<Item = Step> + use<Steps> {
        Subband::all(self.style.levels).map(self.steps)
    }
}

/// The coding parameters that apply to a tile: an encoder's configuration, or the contents of a codestream's headers.
pub trait CodingParameters {
    /// The image area and the tile grid.
    fn grid(&self) -> &Grid;
    /// The number of components.
    fn component_count(&self) -> usize;
    /// The format of component `index`.
    fn component(&self, index: usize) -> Component;
    /// The parameters that apply to all components.
    fn tile_style(&self) -> TileStyle;
    /// The parameters of each component, in order.
    fn tile_components(&self) -> impl Iterator<Item = TileComponent<'_, impl Fn(Subband) -> Step + Copy>>;
    /// The number of resolutions of all components together.
    fn count_resolutions(&self) -> u64 {
        self.tile_components().map(|component| u64::from(component.style.levels) + 1).sum()
    }
}
