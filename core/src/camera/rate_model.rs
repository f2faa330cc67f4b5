//! Estimates the size of the rest of a frame at each quantisation level.
//!
//! There are two estimates. One extrapolates the recent rows of each decomposition level. The other is the rest of the
//! previous frame, and has most of the weight while this frame resembles that one. The arithmetic is a fixed sequence of IEEE 754
//! operations, so it gives the same result on every processor.

use super::quantiser::{LEVEL_COUNT, LEVELS_PER_BIT_PLANE, MAX_LEVEL};
use super::size_curve::MagnitudeHistogram;
use crate::quantise::pow2;
use crate::tile::Resolution;

/// Resolutions of the same reduction form a *group*.
const GROUP_COUNT: usize = 5;
/// The number of sections of a frame in a [`FrameProfile`].
const SECTION_COUNT: usize = 32;
/// Added to the actual and the predicted size, so that their ratio starts at 1.
const PRIOR_BYTES: f32 = 256.0;
/// The bits for each sample of a typical 8-bit photograph at level 0, extrapolated from low rates.
const TYPICAL_RATE: f32 = 4.5;
/// The typical photograph counts as this fraction of a frame of recent rows.
const TYPICAL_WEIGHT: f32 = 0.1;
/// The share of each group in the size of a typical photograph.
const TYPICAL_GROUP_SHARES: [f32; GROUP_COUNT] = [0.35, 0.32, 0.18, 0.09, 0.06];
/// The weight of the previous frame at most. The rest is a reserve for a part of the scene that has changed.
const MAX_PREVIOUS_WEIGHT: f32 = 15.0 / 16.0;

/// A size in bytes for each quantisation level.
type SizeCurve = [f32; LEVEL_COUNT];

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Group {
    /// The predicted size of the recent batches. Like the next three fields, it decays with each batch.
    recent_sizes: SizeCurve,
    recent_coefficient_count: f32,
    /// The actual and the predicted size at the levels that were used. Their ratio corrects the predictions.
    recent_actual_bytes: f32,
    recent_predicted_bytes: f32,
    remaining_coefficient_count: f32,
    /// The coefficients in one row of the group. A short last batch costs that much more, as its quads are padded.
    row_coefficient_count: f32,
}

impl Group {
    fn compute_correction(&self) -> f32 {
        (self.recent_actual_bytes + PRIOR_BYTES) / (self.recent_predicted_bytes + PRIOR_BYTES)
    }
}

/// The predicted size of a frame, and how it is distributed.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct FrameProfile {
    sizes: SizeCurve,
    /// The size at `reference_level` of each section, in the order of encoding.
    section_sizes: [f32; SECTION_COUNT],
    reference_level: u32,
}

impl FrameProfile {
    /// Returns the size at the reference level before `position`, which counts sections.
    fn sum_sections(&self, position: f32) -> f32 {
        let complete_count = (position as usize).min(SECTION_COUNT - 1);
        let partial_size = self.section_sizes[complete_count] * (position - complete_count as f32);
        self.section_sizes[..complete_count].iter().sum::<f32>() + partial_size
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct RateModel {
    groups: [Group; GROUP_COUNT],
    /// The corrected prediction for the current batch.
    batch_sizes: SizeCurve,
    current: FrameProfile,
    /// All zeros until a frame has been completed.
    previous: FrameProfile,
    frame_coefficient_count: f32,
    /// From 0 to 1. It never rises within a frame, because different scenes can reach the same size at different rows.
    similarity: f32,
    /// No size in this frame is above 0 from this level on.
    used_level_count: u32,
}

/// The weights of the curves whose sum estimates the rest of the frame.
pub(super) struct Forecast {
    group_weights: [f32; GROUP_COUNT],
    previous_weight: f32,
}

impl RateModel {
    /// Starts a frame. If `expects_photograph`, the estimate for each group starts from that of a typical one.
    pub fn start_frame(&mut self, resolutions: &[Resolution], expects_photograph: bool) {
        self.current = bytemuck::Zeroable::zeroed();
        bytemuck::write_zeroes(&mut self.groups);
        self.frame_coefficient_count = 0.0;
        for resolution in resolutions {
            let group = &mut self.groups[usize::from(resolution.reduction)];
            for band in resolution.bands() {
                let count = band.rect.x.len() as f32 * band.rect.y.len() as f32;
                group.row_coefficient_count += band.rect.x.len() as f32;
                group.remaining_coefficient_count += count;
                self.frame_coefficient_count += count;
            }
        }
        self.similarity = 1.0;
        self.used_level_count = 0;
        if expects_photograph {
            self.add_typical_photograph(resolutions[0].format().depth);
        }
    }

    /// The size of the typical photograph halves with each bit-plane.
    fn add_typical_photograph(&mut self, depth: u8) {
        const LEVEL_FACTORS: [f32; LEVELS_PER_BIT_PLANE] = [1.0, 0.841, 0.707, 0.595];
        let finest_size = self.frame_coefficient_count * TYPICAL_RATE / 8.0 * pow2(i32::from(depth) - 8);
        self.used_level_count = (u32::from(depth) + 4) * LEVELS_PER_BIT_PLANE as u32;
        for (group, share) in self.groups.iter_mut().zip(TYPICAL_GROUP_SHARES) {
            group.recent_coefficient_count = TYPICAL_WEIGHT * group.remaining_coefficient_count;
            for (level, size) in group.recent_sizes[..self.used_level_count as usize].iter_mut().enumerate() {
                let factor =
                    LEVEL_FACTORS[level % LEVELS_PER_BIT_PLANE] * pow2(-((level / LEVELS_PER_BIT_PLANE) as i32));
                *size = TYPICAL_WEIGHT * share * finest_size * factor;
            }
        }
    }

    /// Sets the level at which the distribution of this frame is recorded. It should be near those that are used.
    pub const fn set_reference_level(&mut self, level: usize) {
        self.current.reference_level = level as u32;
    }

    /// Makes the frame, which must be complete, the basis of the estimates for the next.
    pub const fn finish_frame(&mut self) {
        self.previous = self.current;
    }

    pub fn start_batch(&mut self) {
        self.batch_sizes[..self.used_level_count as usize].fill(0.0);
    }

    /// Returns the number of sections that have been analysed.
    fn compute_position(&self) -> f32 {
        let remaining_count: f32 = self.groups.iter().map(|group| group.remaining_coefficient_count).sum();
        SECTION_COUNT as f32 * (1.0 - remaining_count / self.frame_coefficient_count)
    }

    /// Adds the rows of one resolution to the batch.
    #[inline(never)]
    pub fn add_rows(&mut self, reduction: u8, histogram: &MagnitudeHistogram) {
        let section_index = (self.compute_position() as usize).min(SECTION_COUNT - 1);
        let group = &mut self.groups[usize::from(reduction)];
        let count = histogram.coefficient_count as f32;
        group.remaining_coefficient_count = (group.remaining_coefficient_count - count).max(0.0);
        // The fewer rows remain, the fewer of the past rows are a good predictor for them.
        let window_len = group.remaining_coefficient_count + 4.0 * count;
        let decay = window_len / (window_len + count).max(1.0);
        group.recent_sizes[..self.used_level_count as usize].iter_mut().for_each(|size| *size *= decay);
        group.recent_coefficient_count = group.recent_coefficient_count * decay + count;
        let correction = group.compute_correction();
        let reference_level = self.current.reference_level as usize;
        let size_before = self.current.sizes[reference_level];
        histogram.for_each_size(|level, size| {
            group.recent_sizes[level] += size;
            self.batch_sizes[level] += size * correction;
            self.current.sizes[level] += size * correction;
            self.used_level_count = self.used_level_count.max(level as u32 + 1);
        });
        self.current.section_sizes[section_index] += self.current.sizes[reference_level] - size_before;
    }

    /// Records that a batch of the groups `reductions` took `actual_bytes` at `level`.
    pub fn correct_predictions(&mut self, reductions: core::ops::RangeInclusive<u8>, level: usize, actual_bytes: f32) {
        const DECAY: f32 = 15.0 / 16.0;
        for reduction in reductions {
            let group = &mut self.groups[usize::from(reduction)];
            let predicted_bytes = self.batch_sizes[level] / group.compute_correction();
            group.recent_predicted_bytes = group.recent_predicted_bytes * DECAY + predicted_bytes;
            group.recent_actual_bytes = group.recent_actual_bytes * DECAY + actual_bytes;
        }
    }

    /// Returns the fraction of the frame's coefficients that follow the current batch.
    pub fn compute_remaining_fraction(&self) -> f32 {
        1.0 - self.compute_position() / SECTION_COUNT as f32
    }

    pub const fn predict_batch(&self, level: usize) -> f32 {
        self.batch_sizes[level]
    }

    /// Returns whether the sections before `position` are much larger than those around it in the previous frame. The
    /// total size would show that too late if the rest of that frame is flat.
    fn has_unexpected_detail(&self, position: f32) -> bool {
        let sum_range = |profile: &FrameProfile, start: f32, end: f32| {
            let size = profile.sum_sections(end.min(SECTION_COUNT as f32)) - profile.sum_sections(start.max(0.0));
            // The frames have different reference levels.
            let to_size = |level: u32| profile.sizes[level as usize] + PRIOR_BYTES;
            size * to_size(self.previous.reference_level) / to_size(profile.reference_level)
        };
        let margin = self.previous.sizes[self.previous.reference_level as usize] / 128.0;
        let expected_size = sum_range(&self.previous, position - 3.0, position + 1.0);
        sum_range(&self.current, position - 2.0, position + 1.0) > 2.0 * expected_size + margin
    }

    /// Prepares the estimates for the rows after the current batch.
    #[inline(never)]
    pub fn compute_forecast(&mut self) -> Forecast {
        let position = self.compute_position();
        let previous_total = self.previous.sizes[self.previous.reference_level as usize];
        let previous_size = self.previous.sum_sections(position);
        let margin = previous_total / SECTION_COUNT as f32 + PRIOR_BYTES;
        let ratio = (self.current.sizes[self.previous.reference_level as usize] + margin) / (previous_size + margin);
        if self.has_unexpected_detail(position) {
            self.similarity = 0.0;
        }
        self.similarity = (4.0 * ratio.min(1.0 / ratio) - 2.0).clamp(0.0, self.similarity);
        // The sections are too coarse for the end of the frame.
        let end_weight = ((SECTION_COUNT as f32 - position) / 2.0).min(1.0);
        let weight =
            if previous_total > PRIOR_BYTES { MAX_PREVIOUS_WEIGHT * self.similarity * end_weight } else { 0.0 };
        let remaining_share = (1.0 - previous_size / previous_total.max(1.0)).max(0.0);
        Forecast {
            group_weights: self.groups.each_ref().map(|group| {
                let remaining_count = group.remaining_coefficient_count;
                let padded_count = remaining_count + remaining_count.min(group.row_coefficient_count);
                let repetitions = padded_count / group.recent_coefficient_count.max(1.0);
                (1.0 - weight) * repetitions * group.compute_correction()
            }),
            previous_weight: weight * ratio * remaining_share,
        }
    }

    /// Returns the estimated size of the rows after the current batch.
    #[inline(never)]
    pub fn predict_remainder(&self, forecast: &Forecast, level: usize) -> f32 {
        let level = level.min(MAX_LEVEL);
        let group_sizes =
            self.groups.iter().zip(forecast.group_weights).map(|(group, weight)| group.recent_sizes[level] * weight);
        group_sizes.sum::<f32>() + self.previous.sizes[level] * forecast.previous_weight
    }
}
