//! Derives the quantisation steps of the 9/7 wavelet (T.800 E.1.1), or the target size, from a [`Quantisation`].

use super::ConfigError;
use super::error::require;
use crate::image_info::MAX_LOSSY_DEPTH;
use crate::quantise::{Quantisation, Step, StepWeights, Subband};
use crate::rate_control::StepTable;
use crate::{Component, ImageInfo, MAX_DEPTH};

/// A profile's magnitude bound may make a requested step coarser by this factor. Beyond it, the step is rejected.
const STEP_TOLERANCE: f32 = 1.1;

#[derive(Clone, Copy, Debug)]
#[allow(clippy::large_enum_variant, reason = "the core has no heap; only 32-bit targets exceed the threshold")]
pub(super) enum StepSource<'a> {
    /// A quality or a step size, limited by the profile's magnitude bound.
    Weighted { weights: StepWeights, max_magnitude_bound: Option<u8> },
    /// The steps that rate control has selected.
    Table(StepTable<'a>),
}

/// The properties of a component that its steps depend on.
#[derive(Clone, Copy)]
pub(super) struct StepComponent {
    pub index: usize,
    /// 0 for Y, 1 for Cb and 2 for Cr. It is 0 for a component outside the colour transform.
    pub ict_channel: usize,
    pub depth: u8,
}

impl StepSource<'_> {
    fn compute_step(&self, component: StepComponent, subband: Subband) -> Step {
        match self {
            Self::Table(step_table) => step_table.selected_step(component.index, subband),
            Self::Weighted { weights, max_magnitude_bound } => {
                let step = weights.compute_step(component.ict_channel, component.depth, subband);
                let step = step.unwrap_or_else(|nearest| nearest);
                max_magnitude_bound.map_or(step, |bound| step.limit_magnitude(bound, subband))
            }
        }
    }
}

/// The steps of all subbands in lossy coding.
#[derive(Clone, Copy, Debug)]
pub(super) struct IrreversibleSteps<'a> {
    source: StepSource<'a>,
}

impl<'a> IrreversibleSteps<'a> {
    pub fn new(source: StepSource<'a>) -> Self {
        Self { source }
    }

    pub fn from_quality(quality: u8) -> Self {
        Self::new(StepSource::Weighted { weights: StepWeights::from_quality(quality), max_magnitude_bound: None })
    }

    #[inline(never)]
    pub fn compute_step(&self, component: StepComponent, subband: Subband) -> Step {
        self.source.compute_step(component, subband)
    }

    /// Returns the bit depth that the steps are relative to, or `None` if that is the declared depth.
    pub const fn used_depth(&self) -> Option<u8> {
        match &self.source {
            StepSource::Weighted { weights, .. } => weights.used_depth,
            StepSource::Table(_) => None,
        }
    }

    pub const fn set_used_depth(&mut self, used_depth: u8) {
        if let StepSource::Weighted { weights, .. } = &mut self.source {
            weights.used_depth = Some(used_depth);
        }
    }
}

pub(super) fn check_lossy_support(components: &[Component]) -> Result<(), ConfigError> {
    components.iter().enumerate().try_for_each(|(component, &Component { depth, float, .. })| {
        require(!float && depth <= MAX_LOSSY_DEPTH, ConfigError::TooDeepForLoss { component, depth, float })
    })
}

/// Returns the weights for a quality or a step size, and `None` for any other `quantisation`.
pub(super) fn compute_weights(quantisation: Quantisation, levels: u8) -> Result<Option<StepWeights>, ConfigError> {
    match quantisation {
        Quantisation::Lossless | Quantisation::Bytes(_) | Quantisation::BitsPerPixel(_) => Ok(None),
        Quantisation::Quality(quality @ 1..=100) => Ok(Some(StepWeights::from_quality(quality))),
        Quantisation::Quality(quality) => Err(ConfigError::Quality(quality)),
        Quantisation::Step(step) => {
            require(step > 0.0 && step < 2.0, ConfigError::StepRange(step))?;
            let weights = StepWeights::from_step(step);
            // A step that is too coarse is clamped to exponent 0, which is harmless.
            let is_too_fine =
                |subband| weights.compute_step(0, MAX_DEPTH, subband).is_err_and(|nearest| nearest.exponent > 0);
            require(!Subband::all(levels).any(is_too_fine), ConfigError::StepTooFine { step, levels })?;
            Ok(Some(weights))
        }
    }
}

/// Checks that a profile's magnitude `bound` for samples of `depth` bits does not make `step` much coarser.
pub(super) fn check_magnitude_bound(step: f32, bound: u8, depth: u8, levels: u8) -> Result<(), ConfigError> {
    let min_step = Subband::all(levels).map(|subband| subband.min_step(bound)).fold(0.0, f32::max);
    require(step * STEP_TOLERANCE >= min_step, ConfigError::MagnitudeBound { step, min_step, depth, bound })
}

/// Returns the target size in bytes, or `None` if `quantisation` has none.
pub(super) fn compute_max_bytes(
    image_info: &ImageInfo<&[Component]>,
    quantisation: Quantisation,
) -> Result<Option<u64>, ConfigError> {
    match quantisation {
        Quantisation::Bytes(max_bytes) => Ok(Some(max_bytes)),
        Quantisation::BitsPerPixel(bits_per_pixel) => {
            require(bits_per_pixel > 0.0, ConfigError::BitsPerPixel(bits_per_pixel))?;
            let pixel_count = image_info.area().area();
            Ok(Some((pixel_count as f64 * f64::from(bits_per_pixel) / 8.0) as u64))
        }
        Quantisation::Lossless | Quantisation::Quality(_) | Quantisation::Step(_) => Ok(None),
    }
}
