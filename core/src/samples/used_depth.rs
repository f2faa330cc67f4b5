//! Measures the bit depth that an image's samples use. The steps of
//! [`Quantisation::Quality`](crate::Quantisation::Quality) are relative to that depth.

use crate::image_info::{Component, SampleType, with_container};
use bytemuck::{Pod, cast_slice};
use num_traits::{AsPrimitive, PrimInt, WrappingSub};

/// The minimum result. Samples of this depth or less are not measured.
pub(crate) const MIN_USED_DEPTH: u8 = 8;
/// This many distinct values at each end of the range may be padding, nodata or saturation, and are ignored.
const MAX_OUTLIER_COUNT: usize = 3;
/// The number of samples that are tested together, without a branch.
const CHUNK_LEN: usize = 256;
/// A chunk with fewer samples than this is faster to add one sample at a time.
const MIN_CHUNK_LEN: usize = 8;

/// Finds the number of bits that span an image's values, such as 12 for a CT slice in 16-bit samples.
///
/// An offset does not count, and neither do the three lowest and the three highest distinct values. The result does not
/// depend on the order of the samples. Get one from [`Config::depth_meter`](crate::Config::depth_meter).
#[derive(Clone, Debug)]
pub struct DepthMeter {
    /// The maximum depth of the measured components.
    depth: u8,
    /// The lowest samples so far.
    lowest: SmallestValues,
    /// The highest samples so far, negated.
    highest: SmallestValues,
}

/// The smallest distinct values that have been inserted: the outliers, and the first value that is not one.
#[derive(Clone, Debug, Default)]
struct SmallestValues {
    /// In ascending order.
    values: heapless::Vec<i64, { MAX_OUTLIER_COUNT + 1 }>,
}

impl SmallestValues {
    fn insert(&mut self, value: i64) {
        let index = self.values.iter().take_while(|&&existing| existing < value).count();
        if index <= MAX_OUTLIER_COUNT && self.values.get(index) != Some(&value) {
            self.values.truncate(MAX_OUTLIER_COUNT);
            // The truncation has left capacity for one value.
            _ = self.values.insert(index, value);
        }
    }
}

impl DepthMeter {
    /// Returns `None` if none of `components` has more than [`MIN_USED_DEPTH`] bits.
    pub(crate) fn new(components: &[Component]) -> Option<Self> {
        let depth = components.iter().map(|component| component.depth).max()?;
        (depth > MIN_USED_DEPTH).then(|| Self {
            depth,
            lowest: SmallestValues::default(),
            highest: SmallestValues::default(),
        })
    }

    /// Adds `bytes`, which are aligned integer samples of `sample_type`. The caller must exclude alpha samples.
    pub fn add_samples(&mut self, sample_type: SampleType, bytes: &[u8]) {
        with_container!(sample_type, C => {
            for chunk in bytes.chunks(CHUNK_LEN * size_of::<C>()) {
                if chunk.len() < MIN_CHUNK_LEN * size_of::<C>() || !self.is_chunk_covered::<C>(cast_slice(chunk)) {
                    for sample in chunk.chunks_exact(size_of::<C>()) {
                        self.add_value(sample_type.read_sample(sample));
                    }
                }
            }
        });
    }

    #[inline]
    fn add_value(&mut self, value: i64) {
        if !self.inner_range().is_some_and(|(min, max)| (min..=max).contains(&value)) {
            self.lowest.insert(value);
            self.highest.insert(-value);
        }
    }

    /// The minimum and the maximum of the values that are not outliers, or `None` until there are two such values.
    #[inline]
    fn inner_range(&self) -> Option<(i64, i64)> {
        let min = *self.lowest.values.get(MAX_OUTLIER_COUNT)?;
        let max = -*self.highest.values.get(MAX_OUTLIER_COUNT)?;
        (min < max).then_some((min, max))
    }

    /// Whether every sample of `chunk` is in the inner range or is a known outlier, so that adding it has no effect.
    /// Arithmetic wraps in the container `C`, so it is the same for signed and unsigned samples.
    fn is_chunk_covered<C: Pod + PrimInt + WrappingSub>(&self, chunk: &[C]) -> bool
    where
        i64: AsPrimitive<C>,
    {
        let Some(&first) = self.lowest.values.first() else { return false };
        let (min, max) = self.inner_range().unwrap_or((first, first));
        let start: C = min.as_();
        let span: C = (max - min).as_();
        let mut outliers = [start; 2 * MAX_OUTLIER_COUNT];
        let low_outliers = self.lowest.values.iter().take(MAX_OUTLIER_COUNT).copied();
        let high_outliers = self.highest.values.iter().take(MAX_OUTLIER_COUNT).map(|&value| -value);
        outliers.iter_mut().zip(low_outliers.chain(high_outliers)).for_each(|(outlier, value)| *outlier = value.as_());
        let is_inside = |value: &C| value.wrapping_sub(&start) <= span;
        let is_outlier = |value: &C| outliers.iter().fold(false, |found, outlier| found | (outlier == value));
        // Unlike `all`, `fold` does not exit early, so it vectorises.
        chunk.iter().fold(true, |all, value| all & is_inside(value))
            || chunk.iter().fold(true, |all, value| all & (is_inside(value) | is_outlier(value)))
    }

    /// Whether the samples so far use the full depth, so that further ones cannot change the result.
    pub fn is_saturated(&self) -> bool {
        self.inner_range().is_some() && self.used_depth() == self.depth
    }

    /// The number of bits that the samples so far use, from 8 to their declared depth.
    pub fn used_depth(&self) -> u8 {
        // An image with too few distinct values for an inner range, such as a mask, has no outliers.
        let outer_range = || Some((*self.lowest.values.first()?, -*self.highest.values.first()?));
        let (min, max) = self.inner_range().or_else(outer_range).unwrap_or_default();
        let bit_count = i64::BITS - (max - min).leading_zeros();
        (bit_count as u8).clamp(MIN_USED_DEPTH, self.depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image_info::Sample;

    fn measure_used_depth<T: Sample>(values: impl IntoIterator<Item = T>) -> u8 {
        let values: heapless::Vec<T, 8192> = values.into_iter().collect();
        let mut meter = DepthMeter::new(&[T::TYPE.component()]).unwrap();
        meter.add_samples(T::TYPE, cast_slice(&values));
        meter.used_depth()
    }

    #[test]
    fn ignores_offset_and_outliers() {
        assert_eq!(measure_used_depth(0..4096u16), 12);
        assert_eq!(measure_used_depth((31744..35840u16).rev().chain([0, 65535])), 12);
        assert_eq!(measure_used_depth([-32768, -3024, -2000].into_iter().chain(-1024..3072i16)), 12);
        assert_eq!(measure_used_depth((0..1024u16).chain([60000, 61000, 62000, 63000])), 16);
    }

    #[test]
    fn keeps_all_values_of_a_mask() {
        assert_eq!(measure_used_depth([0, 65535u16].into_iter().cycle().take(1000)), 16);
        assert_eq!(measure_used_depth([40000u16; 1000]), MIN_USED_DEPTH);
    }
}
