//! Encoder configuration.
//!
//! [`Settings`] are the user's options. [`Config::new`] validates them against an image, so code that has a [`Config`]
//! needs no further checks.

mod error;
mod profile;
mod settings;
mod steps;
mod validate;

pub use crate::writer::Framing;
pub use error::ConfigError;
pub use profile::{Profile, photometric_interpretation};
pub(crate) use settings::{CAMERA_BLOCK_WIDTH, DEFAULT_CAMERA_LEVELS, DEFAULT_CAMERA_STRIPE_HEIGHT};
pub use settings::{Precincts, Settings};

use crate::block::BlockStyle;
use crate::geometry::Grid;
use crate::io::output::count_bytes;
use crate::quantise::{Quantisation, Step, Subband};
use crate::rate_control::{StepIndex, StepTable};
use crate::tile::{CodingParameters, ComponentStyle, MAX_LEVELS, TileComponent, TileStyle, build_resolutions};
use crate::workspace::saturating_sum;
use crate::writer::{CodestreamWriter, FileHeader, compute_max_packets_len};
use crate::{Bayer, Colour, Component, Container, DepthMeter, ImageInfo, MAX_DEPTH, Metadata, Output, OutputFull};
use error::require;
use steps::{IrreversibleSteps, StepComponent, StepSource};
use validate::PrecinctExponents;

/// The description of an image with settings that have been validated for it.
#[derive(Clone, Debug)]
pub struct Config<'a> {
    image_info: ImageInfo<&'a [Component]>,
    container: Container,
    framing: Framing,
    grid: Grid,
    tile_style: TileStyle,
    levels: u8,
    block_size_log2: [u8; 2],
    precincts: PrecinctExponents,
    /// `None` in lossless coding.
    irreversible_steps: Option<IrreversibleSteps<'a>>,
    max_bytes: Option<u64>,
    profile: Option<Profile>,
    has_alpha: bool,
    metadata: Option<Metadata<&'a [u8]>>,
}

/// Construction and validation.
impl<'a> Config<'a> {
    /// Validates `settings` for an image.
    ///
    /// # Errors
    /// If the image or a setting is out of range, or they violate `settings.profile`.
    pub fn new(image_info: ImageInfo<&'a [Component]>, settings: &Settings) -> Result<Self, ConfigError> {
        let mut config = Self::new_lossless(image_info, settings)?;
        if let Some(profile) = settings.profile {
            profile.check(&image_info, settings).map_err(|rule| ConfigError::Profile { profile, rule })?;
            config.profile = Some(profile);
            config.levels = config.levels.max(profile.min_levels(&image_info));
            config.precincts = validate::encode_precinct_sizes(&settings.precincts, config.levels)?;
        }
        config.max_bytes = steps::compute_max_bytes(&image_info, settings.quantisation)?;
        config.irreversible_steps = config.build_irreversible_steps(settings.quantisation)?;
        Ok(config)
    }

    /// Ignores `settings.quantisation` and `settings.profile`, so that firmware links no code for them.
    pub(crate) fn new_lossless(
        image_info: ImageInfo<&'a [Component]>,
        settings: &Settings,
    ) -> Result<Self, ConfigError> {
        let Settings { framing, order, levels, container, .. } = *settings;
        image_info.check()?;
        require(levels <= MAX_LEVELS, ConfigError::Levels(levels))?;
        let block_size_log2 = validate::compute_block_size_log2(settings.block)?;
        validate::check_framing(framing, order)?;
        // The colour transform needs three components of one depth and subsampling (T.800 Annex G).
        let components = image_info.components;
        let is_rgb = image_info.colour.bayer_pattern().is_some()
            || (image_info.colour == Colour::Srgb && components[1..3].iter().all(|other| *other == components[0]));
        Ok(Self {
            image_info,
            container,
            framing,
            grid: validate::build_grid(&image_info, settings)?,
            tile_style: TileStyle { order, layer_count: 1, colour_transform: settings.colour_transform && is_rgb },
            levels,
            block_size_log2,
            precincts: validate::encode_precinct_sizes(&settings.precincts, levels)?,
            irreversible_steps: None,
            max_bytes: None,
            profile: None,
            has_alpha: image_info.alpha,
            metadata: None,
        })
    }

    /// Selects the 9/7 wavelet with the steps of a valid `quality`, relative to the declared depth.
    pub(crate) fn set_quality(&mut self, quality: u8) {
        self.irreversible_steps = Some(IrreversibleSteps::from_quality(quality));
    }

    /// Returns `None` unless `quantisation` is a quality or a step size.
    fn build_irreversible_steps(
        &self,
        quantisation: Quantisation,
    ) -> Result<Option<IrreversibleSteps<'a>>, ConfigError> {
        let Some(weights) = steps::compute_weights(quantisation, self.levels)? else { return Ok(None) };
        steps::check_lossy_support(self.image_info.components)?;
        let max_magnitude_bound = self.max_magnitude_bound();
        if let (Quantisation::Step(step), Some(bound)) = (quantisation, max_magnitude_bound) {
            steps::check_magnitude_bound(step, bound, self.image_info.components[0].depth, self.levels)?;
        }
        let mut steps = IrreversibleSteps::new(StepSource::Weighted { weights, max_magnitude_bound });
        // All frames of an IMF sequence have the same steps, so these must not depend on the samples.
        if matches!(quantisation, Quantisation::Quality(_)) && !self.is_imf() {
            steps.set_used_depth(MAX_DEPTH);
        }
        Ok(Some(steps))
    }

    /// Adds `metadata`, which is written to the boxes of a JPH file.
    ///
    /// # Errors
    /// If `metadata` is invalid for the image, or adds premultiplied alpha to lossy IMF.
    pub fn with_metadata(self, metadata: Metadata<&'a [u8]>) -> Result<Self, ConfigError> {
        metadata.validate(&self.image_info).map_err(ConfigError::Metadata)?;
        let has_alpha = self.image_info.alpha || metadata.is_premultiplied;
        let is_lossy = self.irreversible_steps.is_some() || self.max_bytes.is_some();
        if has_alpha && is_lossy && self.is_imf() {
            return Err(ConfigError::Profile { profile: Profile::Imf, rule: Profile::IMF_ALPHA_RULE });
        }
        Ok(Self { metadata: Some(metadata), has_alpha, ..self })
    }
}

/// Properties of the image and the settings.
impl<'a> Config<'a> {
    /// Returns the description of the image, as it was given to [`Self::new`].
    pub const fn image_info(&self) -> &ImageInfo<&'a [Component]> {
        &self.image_info
    }

    /// Returns the pattern of a Bayer image. The codestream then has four components, with a sample for each 2x2 cell.
    pub const fn bayer_pattern(&self) -> Option<Bayer> {
        self.image_info.colour.bayer_pattern()
    }

    /// Returns whether the last component is opacity, straight or premultiplied.
    pub const fn has_alpha(&self) -> bool {
        self.has_alpha
    }

    /// Returns whether [`Self::with_metadata`] has been called.
    pub const fn has_metadata(&self) -> bool {
        self.metadata.is_some()
    }

    /// Returns [`Settings::framing`].
    pub const fn framing(&self) -> Framing {
        self.framing
    }

    /// Returns all components except alpha.
    fn colour_components(&self) -> &'a [Component] {
        let components = self.image_info.components;
        &components[..components.len() - usize::from(self.has_alpha)]
    }

    fn is_imf(&self) -> bool {
        self.profile == Some(Profile::Imf)
    }
}

/// Quantisation and rate control.
impl<'a> Config<'a> {
    /// Returns a meter for the image's samples if the steps depend on the number of bits that they use. Pass its result
    /// to [`Self::with_used_depth`].
    pub fn depth_meter(&self) -> Option<DepthMeter> {
        self.used_depth().and_then(|_| DepthMeter::new(self.colour_components()))
    }

    /// Makes [`Quantisation::Quality`] relative to a range of `used_depth` bits, rather than to the declared depth.
    /// Other kinds of quantisation, and IMF, ignore it.
    #[must_use]
    pub fn with_used_depth(mut self, used_depth: u8) -> Self {
        if let Some(steps) = &mut self.irreversible_steps
            && steps.used_depth().is_some()
        {
            steps.set_used_depth(used_depth);
        }
        self
    }

    /// Returns the value of [`Self::with_used_depth`], which is 32 by default, or `None` if the steps ignore it.
    pub const fn used_depth(&self) -> Option<u8> {
        match &self.irreversible_steps {
            Some(steps) => steps.used_depth(),
            None => None,
        }
    }

    /// Returns the index of the alpha component in lossy coding. It uses the 5/3 wavelet while the others use 9/7.
    pub const fn lossless_component_index(&self) -> Option<usize> {
        if self.irreversible_steps.is_some() && self.has_alpha {
            Some(self.image_info.components.len() - 1)
        } else {
            None
        }
    }

    /// Returns the target size of the file in bytes. With one, the config describes lossless coding until
    /// [`Self::with_step_table`] is called.
    pub const fn max_bytes(&self) -> Option<u64> {
        self.max_bytes
    }

    /// Returns whether lossless coding is used if it meets the target size. In IMF it is not, because all frames of a
    /// sequence must use one wavelet.
    pub fn prefers_lossless(&self) -> bool {
        !self.is_imf()
    }

    /// Returns the steps among which rate control selects.
    ///
    /// # Errors
    /// [`ConfigError::TooDeepForLoss`] if a component supports only lossless coding.
    pub fn build_step_table(&self) -> Result<StepTable<'static>, ConfigError> {
        steps::check_lossy_support(self.image_info.components)?;
        let has_colour_transform = self.tile_style.colour_transform;
        let is_bayer = self.bayer_pattern().is_some();
        let step_table = StepTable::new(self.colour_components(), self.levels, has_colour_transform, is_bayer);
        Ok(step_table.with_max_magnitude_bound(self.max_magnitude_bound()))
    }

    /// Returns the config for lossy coding with group `i` of `step_table` at `step_indices[i]`.
    #[must_use]
    pub fn with_step_table(&self, step_table: StepTable, step_indices: &'a [StepIndex]) -> Self {
        let source = StepSource::Table(step_table.with_step_indices(step_indices));
        Self { irreversible_steps: Some(IrreversibleSteps::new(source)), ..self.clone() }
    }

    fn max_magnitude_bound(&self) -> Option<u8> {
        self.profile?.max_magnitude_bound(self.image_info.components[0].depth, self.tile_style.colour_transform)
    }
}

/// The output and the bounds on its length.
impl Config<'_> {
    /// Writes the boxes and the main header, and returns the writer that completes the file.
    ///
    /// # Errors
    /// If `output` is full.
    pub fn start_codestream(&self, output: &mut dyn Output) -> Result<CodestreamWriter, OutputFull> {
        self.file_header().write(|| self.metadata, output)
    }

    #[inline]
    pub(crate) fn file_header(&self) -> FileHeader<'_, Self> {
        FileHeader {
            parameters: self,
            image_info: &self.image_info,
            container: self.container,
            framing: self.framing,
            lossless_component_index: self.lossless_component_index(),
            has_tight_magnitude_bound: self.is_imf(),
        }
    }

    /// Returns an upper bound on the length of the file, for any sample values.
    pub fn max_output_len(&self) -> u64 {
        let empty_len = count_bytes(|output| {
            self.start_codestream(output)?;
            CodestreamWriter::write_end(output)
        });
        let tile_lens = (0..self.grid.tile_count() as u32).map(|tile_index| self.max_tile_len(tile_index));
        saturating_sum(tile_lens.chain([empty_len]))
    }

    /// Returns an upper bound on the total length of a tile's tile-parts, for any sample values.
    pub fn max_tile_len(&self, tile_index: u32) -> u64 {
        let resolutions = || build_resolutions(self, tile_index);
        let packets_len = saturating_sum(resolutions().map(|resolution| compute_max_packets_len(&resolution)));
        let packet_count = saturating_sum(resolutions().map(|resolution| resolution.precincts.area()));
        packets_len.saturating_add(self.max_framing_len(packet_count))
    }

    /// Returns an upper bound on the bytes of the markers in a tile of `packet_count` packets.
    pub fn max_framing_len(&self, packet_count: u64) -> u64 {
        self.framing.max_marker_len(self.levels, packet_count)
    }
}

impl CodingParameters for Config<'_> {
    fn grid(&self) -> &Grid {
        &self.grid
    }

    fn component_count(&self) -> usize {
        if self.bayer_pattern().is_some() { 4 } else { self.image_info.components.len() }
    }

    fn component(&self, index: usize) -> Component {
        let components = self.image_info.components;
        if self.bayer_pattern().is_some() { Bayer::components(components[0])[index] } else { components[index] }
    }

    fn tile_style(&self) -> TileStyle {
        self.tile_style
    }

    fn tile_components(&self) -> impl Iterator<Item = TileComponent<'_, impl Fn(Subband) -> Step + Copy>> {
        let Self { levels, block_size_log2, .. } = *self;
        (0..self.component_count()).map(move |index| {
            let irreversible_steps =
                self.irreversible_steps.as_ref().filter(|_| self.lossless_component_index() != Some(index));
            let style = ComponentStyle {
                levels,
                block_size_log2,
                reversible: irreversible_steps.is_none(),
                block_style: BlockStyle::ht(false),
                precincts: &self.precincts,
            };
            let format = self.component(index);
            let is_transformed = self.tile_style.colour_transform && index < 3;
            let steps = move |subband| match irreversible_steps {
                // Only chroma needs the extra bit of the RCT, but luma takes it too, so that one QCD serves all three.
                None => Step::reversible(format.depth + u8::from(is_transformed), subband),
                Some(steps) => {
                    let ict_channel = if is_transformed { index } else { 0 };
                    steps.compute_step(StepComponent { index, ict_channel, depth: format.depth }, subband)
                }
            };
            TileComponent { format, style, steps, roi_shift: 0 }
        })
    }
}
