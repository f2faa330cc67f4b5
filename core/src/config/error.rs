//! The errors of validating an image and its settings.

use super::Profile;
use crate::geometry::MAX_TILES;
use crate::image_info::{MAX_BAYER_DEPTH, MAX_LOSSY_DEPTH};
use crate::marker::MAX_MIXED_COMPONENTS;
use crate::tile::{MAX_LEVELS, Order};
use crate::{MAX_COMPONENTS, MAX_DEPTH};

/// The reason why an image cannot be encoded with the given settings.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum ConfigError {
    #[error("the image size must be at least 1x1, and end below 2^32 on the reference grid, got {width}x{height}")]
    Size { width: u32, height: u32 },
    #[error("the component count must be 1 to {MAX_COMPONENTS}, got {0}")]
    Components(usize),
    #[error("`depth` of component {component} must be 1 to {MAX_DEPTH}, got {depth}")]
    Depth { component: usize, depth: u8 },
    #[error("`subsampling` of component {component} must be 1 to 255, got 0")]
    Subsampling { component: usize },
    #[error("floating-point component {component} must be signed, got unsigned")]
    Float { component: usize },
    #[error(
        "component {component} is floating-point, which from index {MAX_MIXED_COMPONENTS} on requires all components \
        to be floating-point with one depth"
    )]
    MixedFloat { component: usize },
    #[error(
        "lossy coding requires integer samples of at most {MAX_LOSSY_DEPTH} bits, but component {component} has \
        {depth}-bit {} samples",
        name_sample_kind(*float)
    )]
    TooDeepForLoss { component: usize, depth: u8, float: bool },
    #[error("{} needs {rule}", profile.name())]
    Profile { profile: Profile, rule: &'static str },
    #[error("invalid metadata: {0}")]
    Metadata(&'static str),
    #[error("the rate in bits per pixel must be above 0, got {0}")]
    BitsPerPixel(f32),
    #[error("`colour` and `alpha` require at least {required} components, got {component_count}")]
    Colour { component_count: usize, required: usize },
    #[error("a Bayer image must have 1 component, got {0}")]
    BayerComponentCount(usize),
    #[error(
        "a Bayer image must have integer samples of at most {MAX_BAYER_DEPTH} bits and subsampling 1x1, got \
        {depth}-bit {} samples and subsampling {}x{}",
        name_sample_kind(*float), subsampling[0], subsampling[1]
    )]
    BayerComponent { depth: u8, float: bool, subsampling: [u8; 2] },
    #[error("a Bayer image consists of 2x2 cells, so its {parameter} must be even, got {}x{}", value[0], value[1])]
    BayerAlignment { parameter: &'static str, value: [u32; 2] },
    #[error("`levels` must be at most {MAX_LEVELS}, got {0}")]
    Levels(u8),
    #[error(
        "`block` sides must be powers of two from 4 to 1024, with at most 4096 samples, got {}x{}",
        .0[0], .0[1]
    )]
    Block([u32; 2]),
    #[error(
        "`precincts` sides must be powers of two from 2 to 32768 (or 1, if only the lowest resolution uses that size), got {}x{}",
        .0[0], .0[1]
    )]
    Precinct([u32; 2]),
    #[error("`precincts` must have at most {resolutions} sizes, one for each resolution, got {given}")]
    PrecinctCount { given: usize, resolutions: usize },
    #[error(
        "the first tile must contain the image origin ({}, {}), got `tile` {}x{} at `tile_origin` ({}, {})",
        image_origin[0], image_origin[1], tile_size[0], tile_size[1], tile_origin[0], tile_origin[1]
    )]
    FirstTile { image_origin: [u32; 2], tile_origin: [u32; 2], tile_size: [u32; 2] },
    #[error("the tile count must be at most {MAX_TILES}, got {0}")]
    Tiles(u64),
    #[error("a tile-part for each resolution requires `order` RPCL, RLCP or LRCP, got {}", .0.name())]
    TileParts(Order),
    #[error("`tlm` and `open_ended` cannot both be set: TLM requires the length of every tile-part")]
    OpenEnded,
    #[error("the quality must be 1 to 100, got {0}")]
    Quality(u8),
    #[error("the step must be above 0 and below 2, got {0}")]
    StepRange(f32),
    #[error("a step of {step} is too fine for {levels} levels: a subband would have more than 30 bit-planes")]
    StepTooFine { step: f32, levels: u8 },
    #[error(
        "IMF limits the magnitude bound of {depth}-bit samples to {bound}, so the step must be at least \
        {min_step:.2e}, got {step}"
    )]
    MagnitudeBound { step: f32, min_step: f32, depth: u8, bound: u8 },
    #[error("the preset camera does not support {0}, because the firmware's encoder does not")]
    Camera(&'static str),
}

const fn name_sample_kind(is_float: bool) -> &'static str {
    if is_float { "floating-point" } else { "integer" }
}

/// Returns `error` unless `condition` holds.
pub(super) fn require(condition: bool, error: ConfigError) -> Result<(), ConfigError> {
    if condition { Ok(()) } else { Err(error) }
}
