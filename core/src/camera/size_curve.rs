//! Predicts the size of a batch of subband rows at every quantisation level, from a sample of its coefficients.

use super::quantiser::{BandScale, LEVEL_COUNT, LEVELS_PER_BIT_PLANE, MAX_LEVEL};
use super::transform::StripeTransform;
use crate::block::Coefficient;
use crate::tile::Resolution;

/// About this many coefficients of a batch are sampled.
const TARGET_SAMPLE_COUNT: u32 = 128;
/// The bits of a significant coefficient besides those of its magnitude, if few are significant.
const SPARSE_OVERHEAD_BITS: f32 = 5.5;
/// The same if all are significant.
const DENSE_OVERHEAD_BITS: f32 = 2.5;

/// Counts the sampled coefficients of a batch by the highest level at which they are significant.
pub(super) struct MagnitudeHistogram {
    /// Entry 0 counts those that are never significant.
    counts: [u16; LEVEL_COUNT + 1],
    sample_count: u32,
    /// The number of coefficients in the batch.
    pub coefficient_count: u32,
    /// The [weight](BandScale::weight) that stands for all its subbands.
    weight: i8,
}

impl MagnitudeHistogram {
    /// Samples the complete batch of `resolution`, which has the index `index` in `transform`.
    #[inline(never)]
    pub fn new<T: Coefficient>(
        transform: &StripeTransform<T>,
        index: usize,
        resolution: &Resolution,
        has_component_weights: bool,
    ) -> Self {
        let mut histogram = Self { counts: [0; _], sample_count: 0, coefficient_count: 0, weight: 0 };
        let rows = transform.batch_rows(index);
        let bands = resolution.bands();
        let max_count = rows.len() as u32 * bands[0].rect.x.len() * bands.len() as u32;
        // An odd interval, and a start that differs between batches, spread the samples over all columns.
        let interval = (max_count / TARGET_SAMPLE_COUNT) as usize | 1;
        let mut x = (rows.start / rows.len() as u32) as usize * 7 % interval;
        for (band_index, band) in bands.iter().enumerate().rev() {
            let scale = BandScale::new::<T>(resolution, band_index, has_component_weights);
            let width = band.rect.x.len() as usize;
            for y in rows.start..rows.end.min(band.rect.y.end) {
                let row = &transform.band_row(index, band_index, y)[..width];
                if !transform.is_omitted(index) {
                    x = histogram.add_samples(row, x, interval, 1.0 / scale.step) - width;
                }
                histogram.coefficient_count += width as u32;
            }
            histogram.weight = scale.weight;
        }
        histogram
    }

    /// Counts every `interval`-th coefficient of `row` from column `x`, and returns the first such column beyond it.
    #[inline(always)]
    fn add_samples<T: Coefficient>(&mut self, row: &[T], mut x: usize, interval: usize, inverse_step: f32) -> usize {
        // The exponent and the first two bits of the mantissa approximate four times the logarithm.
        let to_log = |value: f32| (value.to_bits() << 1 >> 22) as usize;
        while let Some(&value) = row.get(x) {
            let bin = to_log(value.into() as f32 * inverse_step).saturating_sub(to_log(1.0) - 1);
            self.counts[bin.min(LEVEL_COUNT)] += 1;
            self.sample_count += 1;
            x += interval;
        }
        x
    }

    /// Calls `visit` with each level at which the batch is not empty, and with its predicted size in bytes.
    #[inline(always)]
    pub fn for_each_size(&self, mut visit: impl FnMut(usize, f32)) {
        let sample_count = self.sample_count.max(1) as f32;
        let bytes_per_bit = self.coefficient_count as f32 / (8.0 * sample_count);
        let saving_per_sample = (SPARSE_OVERHEAD_BITS - DENSE_OVERHEAD_BITS) / sample_count;
        let mut significant_count = 0.0;
        let mut magnitude_bits = 0.0;
        let mut size = 0.0;
        let bin_count = self.counts.iter().rposition(|&count| count > 0).unwrap_or(0);
        for (band_level, &count) in self.counts[1..][..bin_count].iter().enumerate().rev() {
            magnitude_bits += significant_count / LEVELS_PER_BIT_PLANE as f32;
            significant_count += f32::from(count);
            let overhead_bits = significant_count * (SPARSE_OVERHEAD_BITS - saving_per_sample * significant_count);
            size = (magnitude_bits + overhead_bits) * bytes_per_bit;
            if let Some(level @ ..MAX_LEVEL) = band_level.checked_add_signed(self.weight.into()) {
                visit(level, size);
            }
        }
        // Below its weight, a subband is not quantised.
        (0..self.weight.max(0) as usize).for_each(|level| visit(level, size));
    }
}
