//! The encoding options that do not depend on the image.

use super::error::require;
use super::{Config, ConfigError, Profile};
use crate::quantise::Quantisation;
use crate::tile::{MAX_LEVELS, Order};
use crate::writer::Framing;
use crate::{Component, Container, ImageInfo};

pub(super) const MAX_RESOLUTIONS: usize = MAX_LEVELS as usize + 1;

/// The code-block width of the camera encoder. A precinct is one block wide in each subband, so a packet has at most
/// three blocks. Wider precincts would save only 0.3% of the bytes.
pub(crate) const CAMERA_BLOCK_WIDTH: u32 = 256;
pub(crate) const DEFAULT_CAMERA_LEVELS: u8 = 2;
pub(crate) const DEFAULT_CAMERA_STRIPE_HEIGHT: u8 = 16;

/// Precinct sizes as `[width, height]`, from the lowest resolution up.
pub type Precincts = heapless::Vec<[u32; 2], MAX_RESOLUTIONS>;

/// Encoding options. Sizes are `[width, height]`. In a Bayer image, code-block and precinct sizes count 2x2 cells.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings {
    /// Lossless coding, which is the default, or a quality, a step size or a target size.
    pub quantisation: Quantisation,
    /// The number of wavelet decomposition levels, from 0 to 32. The default is 5.
    pub levels: u8,
    /// The code-block size: powers of two from 4 to 1024, with at most 4096 samples. The default is 64x64.
    pub block: [u32; 2],
    /// The tile size. The default, `None`, makes the image one tile.
    pub tile: Option<[u32; 2]>,
    /// The top left corner of the first tile on the reference grid. That tile must contain the image's origin.
    pub tile_origin: [u32; 2],
    /// Powers of two up to 32768. The last size also applies to all higher resolutions. The default, an empty list,
    /// selects the maximum size.
    pub precincts: Precincts,
    /// The progression order. The default is RPCL.
    pub order: Order,
    /// Whether an RGB image is coded as luma and chroma (RCT or ICT). The default is `true`.
    pub colour_transform: bool,
    /// The file format. The default is JPH.
    pub container: Container,
    /// Optional markers and tile-parts. The default has none.
    pub framing: Framing,
    /// Constraints on the image and the other settings. [`Profile::settings`] returns settings that satisfy them.
    pub profile: Option<Profile>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            quantisation: Quantisation::Lossless,
            levels: 5,
            block: [64, 64],
            tile: None,
            tile_origin: [0, 0],
            precincts: Precincts::new(),
            order: Order::Rpcl,
            colour_transform: true,
            container: Container::Jph,
            framing: Framing::default(),
            profile: None,
        }
    }
}

impl Settings {
    /// The names that [`Self::preset`] accepts.
    pub const PRESETS: [&str; 4] = ["camera", "dicom", "iiif", "imf"];

    /// Returns [`Self::camera`] or the settings of a [`Profile`], or `None` for an unknown `name`. Case is ignored.
    pub fn preset(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("camera") {
            return Some(Self::camera());
        }
        Profile::ALL.into_iter().find(|profile| profile.name().eq_ignore_ascii_case(name)).map(Profile::settings)
    }

    /// Returns the settings of a default [`camera::Setup`](crate::camera::Setup), but with the JPH container.
    pub fn camera() -> Self {
        Self::for_stripes(
            DEFAULT_CAMERA_LEVELS,
            DEFAULT_CAMERA_STRIPE_HEIGHT,
            u32::from(DEFAULT_CAMERA_STRIPE_HEIGHT) / 2,
        )
    }

    /// Returns settings in which each stripe of `stripe_height` rows has complete precincts, whose packets are
    /// consecutive in the PCRL order. A precinct has one code-block of at most `block_height` rows in each subband.
    pub(crate) fn for_stripes(levels: u8, stripe_height: u8, block_height: u32) -> Self {
        let precinct_size = |resolution: u8| {
            // Above the lowest resolution, a subband has half the size of its precinct (T.800 B.6).
            let band_shift = resolution.min(1);
            let height = u32::from(stripe_height) >> (levels - resolution).min(5);
            [CAMERA_BLOCK_WIDTH << band_shift, height.min(block_height << band_shift)]
        };
        // The nominal size of a code-block is at least 4.
        let block = [CAMERA_BLOCK_WIDTH, block_height.max(4)];
        let precincts = (0..=levels.min(MAX_LEVELS)).map(precinct_size).collect();
        let framing = Framing { open_ended: true, ..Framing::default() };
        Self { levels, block, precincts, order: Order::Pcrl, framing, ..Self::default() }
    }

    /// Checks the constraints that do not depend on the image.
    ///
    /// # Errors
    /// If no image can be encoded with these settings.
    pub fn check(&self) -> Result<(), ConfigError> {
        // 16-bit RGB allows the finest steps in every profile.
        let components = [const { Component::unsigned(16) }; 3];
        let one_pixel = ImageInfo { origin: self.tile_origin, ..ImageInfo::new(1, 1, &components[..]) };
        Config::new(one_pixel, self).map(drop)
    }

    /// Checks that the camera encoder supports `quantisation` and `colour_transform`. The preset `camera` needs that,
    /// because it guarantees the same bytes as the firmware.
    ///
    /// # Errors
    /// [`ConfigError::Camera`], which names the unsupported option.
    pub fn check_camera(&self) -> Result<(), ConfigError> {
        require(!matches!(self.quantisation, Quantisation::Quality(_)), ConfigError::Camera("a quality"))?;
        require(!matches!(self.quantisation, Quantisation::Step(_)), ConfigError::Camera("a step"))?;
        require(self.colour_transform, ConfigError::Camera("disabling the colour transform"))
    }
}
