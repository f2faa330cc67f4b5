//! Derives the 9/7 step of each subband from a base step or a quality.

use super::{Step, Subband, pow2};
use crate::samples::MIN_USED_DEPTH;

/// The number of levels in [`StepWeights::divisors`]. Coarser levels use the last entry.
const WEIGHTED_LEVEL_COUNT: usize = 6;

/// Contrast sensitivity from Zeng, Daly and Lei (2002), by channel (Y, Cb, Cr) and by level from 1 to 5. Each pair is
/// the weight of HL and LH, and that of HH.
const VISUAL_WEIGHTS: [[[f32; 2]; 5]; 3] = [
    [[0.2758, 0.0901], [0.8378, 0.7018], [1.0, 1.0], [1.0, 1.0], [1.0, 1.0]],
    [[0.0863, 0.0263], [0.2564, 0.1362], [0.4691, 0.3346], [0.6523, 0.5444], [0.7797, 0.7078]],
    [[0.1835, 0.0773], [0.4130, 0.2598], [0.6464, 0.5040], [0.8254, 0.7220], [0.9424, 0.8769]],
];
/// The norms of the inverse ICT's columns, relative to that of Y.
const CHANNEL_NORMS: [f32; 3] = [1.0, 1.8051 / 1.7321, 1.5734 / 1.7321];

/// The parameters from which a lossy encoder computes the step of each subband.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepWeights {
    /// The step before weighting, as a fraction of the sample range.
    base_step: f32,
    /// A term that is added to `base_step`, in sample values. Samples of fewer than [`MIN_USED_DEPTH`] bits count as
    /// that depth, as the term would otherwise dominate.
    step_offset: f32,
    /// If set, `base_step` is a fraction of the range of at most this many bits, rather than of the component's range.
    pub used_depth: Option<u8>,
    /// The divisors of the step, indexed by channel (Y, Cb, Cr), by level minus 1, and by the number of high-pass
    /// filters (LL; HL and LH; HH).
    divisors: [[[f32; 3]; WEIGHTED_LEVEL_COUNT]; 3],
}

impl StepWeights {
    /// Returns the weights of [`Quantisation::Step`](super::Quantisation::Step), which minimise the squared error.
    pub fn from_step(base_step: f32) -> Self {
        Self { base_step, step_offset: 0.0, used_depth: None, divisors: [[[1.0; 3]; WEIGHTED_LEVEL_COUNT]; 3] }
    }

    /// Returns the weights of [`Quantisation::Quality`](super::Quantisation::Quality). They follow the Qfactor
    /// convention of other HTJ2K encoders, so that a `quality` has the same meaning.
    pub fn from_quality(quality: u8) -> Self {
        // The factor by which JPEG encoders scale their quantisation tables.
        let scale = if quality < 50 { 50.0 / f32::from(quality) } else { 2.0 - f32::from(quality) / 50.0 };
        // Visual weighting fades out between quality 65, where `scale` is 0.7, and quality 97, where it is 0.06.
        let visual_exponent = match quality {
            ..=65 => 1.0,
            97.. => 0.0,
            _ => libm::logf(scale / 0.06) / libm::logf(0.7 / 0.06),
        };
        let divisors = [0, 1, 2].map(|channel| {
            core::array::from_fn(|level_index| {
                let weights = VISUAL_WEIGHTS[channel].get(level_index).unwrap_or(&[1.0; 2]);
                let [hl_lh_weight, hh_weight] = weights.map(|weight| libm::powf(weight, visual_exponent));
                [1.0, hl_lh_weight, hh_weight].map(|weight| weight * CHANNEL_NORMS[channel])
            })
        });
        Self {
            base_step: 0.1 * libm::powf(0.4, visual_exponent) * scale,
            step_offset: core::f32::consts::FRAC_1_SQRT_2,
            used_depth: None,
            divisors,
        }
    }

    /// Returns the step of `subband` in `channel` (0 for Y, 1 for Cb, 2 for Cr) of a component of `depth` bits.
    ///
    /// # Errors
    /// If the step is outside the range that can be coded. The error is the nearest step that can be.
    pub fn compute_step(&self, channel: usize, depth: u8, subband: Subband) -> Result<Step, Step> {
        let level_index = usize::from(subband.level).clamp(1, WEIGHTED_LEVEL_COUNT) - 1;
        let divisor = self.divisors[channel][level_index][usize::from(subband.orientation.gain_log2())];
        let unused_bits = self.used_depth.map_or(0, |used_depth| depth.saturating_sub(used_depth));
        let scaled_base_step = self.base_step * pow2(-i32::from(unused_bits));
        let relative_offset = self.step_offset * pow2(-i32::from(depth.max(MIN_USED_DEPTH)));
        let relative_size = (scaled_base_step + relative_offset) / (subband.synthesis_norm() * divisor);
        Step::irreversible(relative_size, subband.orientation)
    }
}
