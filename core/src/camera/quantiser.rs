//! Quantises the coefficients of a subband for a *quantisation level*, with thresholds that trade error against size.
//!
//! A level makes the step of the header coarser by a quarter of an octave. The codestream can only double a step, by
//! dropping a bit-plane, so the levels in between raise the thresholds below which a coefficient becomes 0.

use super::fixed_point::count_range_bits;
use crate::block::Coefficient;
use crate::config::CAMERA_BLOCK_WIDTH;
use crate::quantise::pow2;
use crate::simd::pair::I16Pair;
use crate::simd::unrolled;
use crate::tile::Resolution;
use crate::wavelet::SCALING_FACTOR;

pub(super) const LEVELS_PER_BIT_PLANE: usize = 4;
/// The number of quantisation levels. At the last, every block is empty: a magnitude has at most 22 bit-planes, and a
/// weight at most 18 levels.
pub(super) const LEVEL_COUNT: usize = 22 * LEVELS_PER_BIT_PLANE + 20;
pub(super) const MAX_LEVEL: usize = LEVEL_COUNT - 1;

/// The weight of a 5/3 subband is `4 * log2(gain) + 4`, where an error in a coefficient has `gain` times that amplitude
/// in the image. These are the weights of LL, of HL and LH, and of HH, for each decomposition level.
const SUBBAND_WEIGHTS: [[i8; 3]; 3] = [[4, 2, 0], [8, 5, 2], [12, 8, 5]];
/// The additional weights of Y, Cb and Cr with the RCT, and of the difference of the greens.
const COMPONENT_WEIGHTS: [i8; 4] = [6, 1, 1, 0];
/// The weight of the difference of the greens with 9/7, whose steps already have all other weights. It also keeps the
/// indices of 10-bit samples within `i16`.
const GREEN_DIFFERENCE_WEIGHT: i8 = -6;

/// The thresholds for one of the levels that share a step, as multiples of that step.
#[derive(Clone, Copy)]
struct Thresholds {
    /// A quad becomes 0 if the Euclidean norm of its coefficients is below this.
    quad: f32,
    /// In other quads, a coefficient becomes 0 if its magnitude is below this.
    sample: f32,
}

/// The index in [`THRESHOLDS`] of a level that leaves the step of the header as it is.
const NEUTRAL_PHASE: usize = 1;
/// Fitted for the highest PSNR of photographs at a given size.
const THRESHOLDS: [Thresholds; LEVELS_PER_BIT_PLANE] = [
    Thresholds { quad: 1.2, sample: 0.8 },
    Thresholds { quad: 1.3, sample: 0.85 },
    Thresholds { quad: 1.5, sample: 0.9 },
    Thresholds { quad: 1.7, sample: 1.0 },
];

/// The left shift of a magnitude before it is multiplied, which allows for steps down to 2^-4.
const MAGNITUDE_SHIFT: u32 = 4;

/// How the buffered coefficients of a subband relate to its quantisation.
#[derive(Clone, Copy)]
pub(super) struct BandScale {
    /// The step of the header, in units of a coefficient.
    pub step: f32,
    /// The number of levels by which this subband is quantised more finely than the others.
    pub weight: i8,
    bit_planes: u8,
    is_reversible: bool,
}

impl BandScale {
    pub fn new<T>(resolution: &Resolution, band_index: usize, has_component_weights: bool) -> Self {
        let band = &resolution.bands()[band_index];
        let bit_planes = band.bit_planes as u8;
        let is_lowest = resolution.index == 0;
        let is_hh = band_index == 2;
        if resolution.is_reversible() {
            let weights = SUBBAND_WEIGHTS[usize::from(resolution.reduction - u8::from(is_lowest))];
            let weight = weights[usize::from(!is_lowest) + usize::from(is_hh)]
                + if has_component_weights { COMPONENT_WEIGHTS[usize::from(resolution.component)] } else { 0 };
            return Self { step: 1.0, weight, bit_planes, is_reversible: true };
        }
        // The gains of a low-pass and a high-pass filter cancel, and LL is already scaled.
        let gain = if is_hh { 1.0 / (SCALING_FACTOR * SCALING_FACTOR) } else { 1.0 };
        let unit = pow2(i32::from(count_range_bits::<T>()) - i32::from(resolution.format().depth));
        let weight = if has_component_weights && resolution.component == 3 { GREEN_DIFFERENCE_WEIGHT } else { 0 };
        Self { step: band.step * unit * gain, weight, bit_planes, is_reversible: false }
    }

    /// Returns the quantiser for `level`.
    pub fn build_quantiser<T: Coefficient>(&self, level: usize) -> Quantiser {
        let position = (level + NEUTRAL_PHASE).saturating_add_signed(-isize::from(self.weight));
        let dropped_bit_planes = (position / LEVELS_PER_BIT_PLANE) as u8;
        let thresholds = THRESHOLDS[position % LEVELS_PER_BIT_PLANE];
        let step = self.step * pow2(dropped_bit_planes.into());
        let bit_planes = self.bit_planes.saturating_sub(dropped_bit_planes).min(T::MAX_BIT_PLANES);
        let quad_threshold = thresholds.quad * step;
        Quantiser {
            dropped_bit_planes,
            bit_planes,
            is_exact: self.is_reversible && dropped_bit_planes == 0,
            double_step: (2.0 * step) as u32 + u32::from(!self.is_reversible),
            multiplier: (pow2(32 - MAGNITUDE_SHIFT as i32) / step) as u32,
            sample_threshold: (thresholds.sample * step) as u32 + 1,
            min_quad_energy: (quad_threshold * quad_threshold) as u32,
        }
    }
}

/// Converts the coefficients of one subband to quantisation indices.
#[derive(Clone, Copy)]
pub(super) struct Quantiser {
    /// The number of bit-planes by which the step is coarser than that of the header.
    pub dropped_bit_planes: u8,
    /// The maximum number of bits in the magnitude of an index. If it is 0, so is every index.
    pub bit_planes: u8,
    /// Whether the coefficients are their own indices.
    pub is_exact: bool,
    /// Magnitudes from `sample_threshold` up to this have the index 1.
    double_step: u32,
    multiplier: u32,
    sample_threshold: u32,
    /// An energy is a sum of squares. It saturates, which only makes the thresholds of very large steps lower.
    min_quad_energy: u32,
}

/// The scan for significant quads takes this many at a time, which saves instructions of the loop.
const GROUP_QUAD_COUNT: usize = 4;
const GROUP_WIDTH: usize = 2 * GROUP_QUAD_COUNT;
/// One row of a group of quads.
type Group<T> = [[T; 2]; GROUP_QUAD_COUNT];
/// The indices of a row of quads.
pub(super) type QuantisedRows<T> = [[T; CAMERA_BLOCK_WIDTH as usize]; 2];

impl Quantiser {
    /// Quantises a row of quads from `rows` to `indices`, and returns whether any index is not 0. `rows[1]` is empty if
    /// it is below the block.
    #[inline(always)]
    pub fn quantise_quad_row<T: Coefficient>(&self, rows: [&[T]; 2], indices: &mut QuantisedRows<T>) -> bool {
        let top = rows[0].as_chunks().0.as_chunks().0;
        let bottom = rows[1].as_chunks().0.as_chunks().0;
        let mut is_significant = self.quantise_groups(top, bottom, indices, 0);
        // The remaining groups lack columns or a row.
        for group_index in bottom.len()..rows[0].len().div_ceil(GROUP_WIDTH) {
            let mut padded = [[Group::default()]; 2];
            for (group, row) in padded.iter_mut().zip(rows) {
                let values = row.iter().skip(group_index * GROUP_WIDTH);
                group[0].as_flattened_mut().iter_mut().zip(values).for_each(|(padded, &value)| *padded = value);
            }
            is_significant |= self.quantise_groups(&padded[0], &padded[1], indices, group_index);
        }
        is_significant
    }

    #[inline(never)]
    fn quantise_groups<T: Coefficient>(
        &self,
        top: &[Group<T>],
        bottom: &[Group<T>],
        indices: &mut QuantisedRows<T>,
        first_group_index: usize,
    ) -> bool {
        let [top_indices, bottom_indices] = indices;
        let [top_indices, bottom_indices] = [top_indices, bottom_indices]
            .map(|row| &mut row.as_chunks_mut().0.as_chunks_mut::<GROUP_QUAD_COUNT>().0[first_group_index..]);
        let min_energy = self.min_quad_energy;
        let mut is_significant = false;
        for ((top, bottom), (top_indices, bottom_indices)) in
            top.iter().zip(bottom).zip(top_indices.iter_mut().zip(bottom_indices))
        {
            *top_indices = Group::default();
            *bottom_indices = Group::default();
            // The bitwise OR of the energies is at least their maximum.
            let [a, b, c, d] = unrolled!(i in [0, 1, 2, 3] => compute_energy(top[i], bottom[i]));
            if a | b | c | d >= min_energy {
                is_significant |= self.quantise_group(top, bottom, top_indices, bottom_indices);
            }
        }
        is_significant
    }

    /// Stores the indices of a group that are not 0, and returns whether there are any.
    #[inline(never)]
    fn quantise_group<T: Coefficient>(
        &self,
        top: &Group<T>,
        bottom: &Group<T>,
        top_indices: &mut Group<T>,
        bottom_indices: &mut Group<T>,
    ) -> bool {
        let mut is_significant = false;
        unrolled!(i in [0, 1, 2, 3] => if compute_energy(top[i], bottom[i]) >= self.min_quad_energy {
            unrolled!(x in [0, 1] => {
                self.quantise(top[i][x], &mut top_indices[i][x], &mut is_significant);
                self.quantise(bottom[i][x], &mut bottom_indices[i][x], &mut is_significant);
            });
        });
        is_significant
    }

    #[inline(always)]
    fn quantise<T: Coefficient>(&self, value: T, index: &mut T, is_significant: &mut bool) {
        let value: i32 = value.into();
        let magnitude = value.unsigned_abs();
        if magnitude < self.sample_threshold {
            return;
        }
        let sign = value >> 31;
        let quotient = if magnitude < self.double_step {
            1
        } else {
            ((u64::from(magnitude << MAGNITUDE_SHIFT) * u64::from(self.multiplier)) >> 32) as i32
        };
        debug_assert!(quotient >> self.bit_planes == 0);
        *index = T::truncate_from((quotient ^ sign) - sign);
        *is_significant = true;
    }
}

/// Returns the energy of a quad. That of `i16` coefficients cannot overflow, because none is `i16::MIN`.
#[inline(always)]
fn compute_energy<T: Coefficient>(top: [T; 2], bottom: [T; 2]) -> u32 {
    if size_of::<T>() == 2 {
        return [top, bottom].into_iter().fold(0, |sum, pair| bytemuck::cast::<_, I16Pair>(pair).add_squares(sum));
    }
    let square = |value: &T| value.to_sign_magnitude().0.saturating_pow(2);
    top.iter().chain(&bottom).map(square).fold(0, u32::saturating_add)
}
