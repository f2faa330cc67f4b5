//! The quantisation steps (T.800 E.1.1) among which rate control selects.

use crate::Component;
use crate::quantise::{Step, Subband, pow2};

/// Selects a step of a [`StepTable`]. Index 0 is the finest, and steps are evenly spaced within each power of two.
pub type StepIndex = u16;

/// Adding this to a step index doubles the step.
pub(super) const STEPS_PER_OCTAVE: StepIndex = 64;
/// At this step index, every coefficient is quantised to 0.
pub(super) const MAX_STEP_INDEX: StepIndex = 32 * STEPS_PER_OCTAVE;

/// The stored bits of an `f32` mantissa.
pub(super) const F32_MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// Returns the ratio of the step at `step_index` to the step at index 0.
const fn compute_step_factor(step_index: StepIndex) -> f32 {
    // The bits of a float are piecewise linear in its value, and one unit of the exponent doubles it.
    let offset = (step_index as u32) << (F32_MANTISSA_BITS - STEPS_PER_OCTAVE.ilog2());
    f32::from_bits(1f32.to_bits() + offset)
}

/// The steps of each subband, weighted so that all subbands have the same rate-distortion slope at one step index.
///
/// Subbands that always share a step form a *group*: one subband of all components of one class. The components of the
/// colour transform are the first class and any others are the second. Most images have only the first.
#[derive(Clone, Copy, Debug)]
pub struct StepTable<'a> {
    levels: u8,
    /// The number of components in the first class, or `ALL_COMPONENTS`.
    first_class_component_count: usize,
    /// For each class, the step at index 0 of a subband whose synthesis norm is 1, as a fraction of the sample range.
    min_steps: [f32; 2],
    /// The profile's limit on the magnitude bound B of the CAP marker segment (T.814 A.3).
    max_magnitude_bound: Option<u8>,
    /// The selected step index of each group. Groups beyond its end are at index 0.
    step_indices: &'a [StepIndex],
}

impl<'a> StepTable<'a> {
    /// A step of one sample value takes about as many bytes as lossless coding. The finest step is this many times
    /// finer, which is the most that keeps the first level of 8-bit images in `i16`.
    const MIN_STEP_DIVISOR: f32 = 15.0;
    const ALL_COMPONENTS: usize = usize::MAX;
    const SQRT_3: f32 = 1.732_050_8;

    /// Creates the table for an image, with every group at step index 0.
    pub fn new(components: &[Component], levels: u8, has_colour_transform: bool, is_bayer: bool) -> Self {
        let max_depth = components.iter().map(|component| component.depth).fold(0, u8::max);
        let min_step = pow2(-i32::from(max_depth.clamp(4, 20))) / Self::MIN_STEP_DIVISOR;
        // An error in luma affects three samples, so a component outside the colour transform takes a step that is
        // coarser by the root of 3. In a Bayer image, an error in luma affects four samples. One in the difference of
        // the greens, whose range is twice as wide, affects two samples by half, which gives the root of 2.
        let second_class_factor = if is_bayer { core::f32::consts::SQRT_2 } else { Self::SQRT_3 };
        let has_second_class = has_colour_transform && (is_bayer || components.len() > 3);
        Self {
            levels,
            first_class_component_count: if has_second_class { 3 } else { Self::ALL_COMPONENTS },
            min_steps: [min_step, min_step * second_class_factor],
            max_magnitude_bound: None,
            step_indices: &[],
        }
    }

    /// Returns the table with a profile's limit on the magnitude bound, which excludes the finest steps.
    pub const fn with_max_magnitude_bound(self, max_magnitude_bound: Option<u8>) -> Self {
        Self { max_magnitude_bound, ..self }
    }

    /// Returns this table with group `i` at `step_indices[i]`.
    pub const fn with_step_indices<'b>(self, step_indices: &'b [StepIndex]) -> StepTable<'b> {
        StepTable {
            levels: self.levels,
            first_class_component_count: self.first_class_component_count,
            min_steps: self.min_steps,
            max_magnitude_bound: self.max_magnitude_bound,
            step_indices,
        }
    }

    /// Returns the lowest step index at which every group is within the profile's magnitude bound.
    pub fn find_min_step_index(&self) -> StepIndex {
        let Some(bound) = self.max_magnitude_bound else { return 0 };
        let is_within_bound = |group_index, step_index| {
            let step = self.step_at(group_index, step_index);
            step == step.limit_magnitude(bound, self.subband(group_index))
        };
        (0..self.group_count()).fold(0, |min_index, group_index| {
            (min_index..MAX_STEP_INDEX).find(|&index| is_within_bound(group_index, index)).unwrap_or(MAX_STEP_INDEX)
        })
    }

    const fn subband_count(&self) -> usize {
        3 * self.levels as usize + 1
    }

    /// Returns the number of subband groups.
    pub const fn group_count(&self) -> usize {
        let class_count = if self.first_class_component_count == Self::ALL_COMPONENTS { 1 } else { 2 };
        class_count * self.subband_count()
    }

    /// Returns the group of a component's subband. `subband_index` follows the order of QCD (T.800 A.6.4).
    pub const fn group_index(&self, component_index: usize, subband_index: usize) -> usize {
        let class = if component_index < self.first_class_component_count { 0 } else { 1 };
        class * self.subband_count() + subband_index
    }

    /// Returns the level and the orientation that the subbands of a group have in common.
    pub fn subband(&self, group_index: usize) -> Subband {
        Subband::from_index(self.levels, group_index % self.subband_count())
    }

    /// Returns the step of a group at `step_index`, rounded and clamped to what QCD can represent.
    pub(super) fn step_at(&self, group_index: usize, step_index: StepIndex) -> Step {
        let subband = self.subband(group_index);
        let min_step = self.min_steps[group_index / self.subband_count()];
        let range_fraction = min_step * compute_step_factor(step_index) / subband.synthesis_norm();
        Step::irreversible(range_fraction, subband.orientation).unwrap_or_else(|nearest| nearest)
    }

    /// Returns the step index that [`Self::with_step_indices`] has set for a group.
    pub(super) fn selected_step_index(&self, group_index: usize) -> StepIndex {
        self.step_indices.get(group_index).copied().unwrap_or(0)
    }

    /// Returns the step of a component's subband at its selected step index.
    pub(crate) fn selected_step(&self, component_index: usize, subband: Subband) -> Step {
        let group_index = self.group_index(component_index, subband.index);
        self.step_at(group_index, self.selected_step_index(group_index))
    }

    /// Returns the factor that converts a group's coefficients from the step at index 0 to that at `step_index`.
    pub(super) fn requantisation_ratio(&self, group_index: usize, step_index: StepIndex) -> f32 {
        let orientation = self.subband(group_index).orientation;
        let step_size = |index| self.step_at(group_index, index).size(0, orientation);
        step_size(0) / step_size(step_index)
    }
}
