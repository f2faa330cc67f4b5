//! Identifies the subbands of a decomposition, and gives their gains (T.800 B.5 and E.1).

use super::pow2;

/// The filters that produced a subband: L for low-pass and H for high-pass, with the horizontal filter first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orientation {
    /// Low-pass in both directions.
    LL,
    /// Horizontally high-pass and vertically low-pass.
    HL,
    /// Horizontally low-pass and vertically high-pass.
    LH,
    /// High-pass in both directions.
    HH,
}

impl Orientation {
    /// The subbands of the resolution level `resolution_index`, in codestream order.
    #[inline]
    pub(crate) const fn for_resolution(resolution_index: u8) -> &'static [Self] {
        if resolution_index == 0 { &[Self::LL] } else { &[Self::HL, Self::LH, Self::HH] }
    }

    /// Whether the horizontal filter and the vertical filter are high-pass.
    #[inline]
    pub const fn is_high_pass(self) -> [bool; 2] {
        [self as u8 & 1 != 0, self as u8 & 2 != 0]
    }

    /// The base-2 logarithm of the nominal gain, which is the number of high-pass filters (T.800 Table E.1).
    #[inline]
    pub(super) const fn gain_log2(self) -> u8 {
        (self as u8).div_ceil(2)
    }
}

/// One subband of a decomposition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subband {
    /// The decomposition level. The finest is 1, and 0 occurs only if there is no decomposition.
    pub level: u8,
    /// The filters that produced it.
    pub orientation: Orientation,
    /// The index of its step in QCD: LL first, and then HL, LH and HH of each level from the coarsest.
    pub index: usize,
}

impl Subband {
    /// Iterates over the subbands of one resolution of a decomposition that has `levels` levels.
    #[inline]
    pub(crate) fn in_resolution(levels: u8, resolution_index: u8) -> impl Iterator<Item = Self> {
        let coarser_level_count = resolution_index.saturating_sub(1);
        Orientation::for_resolution(resolution_index).iter().map(move |&orientation| Self {
            level: levels - coarser_level_count,
            orientation,
            index: 3 * usize::from(coarser_level_count) + orientation as usize,
        })
    }

    /// Returns the subband at `index` in QCD, for a decomposition that has `levels` levels.
    #[inline]
    pub(crate) fn from_index(levels: u8, index: usize) -> Self {
        let Some(detail_index) = index.checked_sub(1) else {
            return Self { level: levels, orientation: Orientation::LL, index };
        };
        let orientation = Orientation::for_resolution(1)[detail_index % 3];
        Self { level: levels - (detail_index / 3) as u8, orientation, index }
    }

    /// Returns the number of subbands in a decomposition that has `levels` levels.
    pub(crate) const fn count(levels: u8) -> usize {
        1 + 3 * levels as usize
    }

    /// Iterates over all subbands of a decomposition that has `levels` levels, in the order of QCD.
    #[inline]
    pub(crate) fn all(levels: u8) -> impl Iterator<Item = Self> {
        (0..Self::count(levels)).map(move |index| Self::from_index(levels, index))
    }

    /// The number of bit-planes by which a 9/7 subband may exceed the magnitude bound B of CAP (T.814 8.7.3): one for
    /// each level after the first.
    pub(crate) const fn extra_bit_planes(self) -> u8 {
        self.level.saturating_sub(1)
    }

    /// The minimum [`Quantisation::Step`](super::Quantisation::Step) that keeps the subband within `magnitude_bound`.
    pub(crate) fn min_step(self, magnitude_bound: u8) -> f32 {
        let max_bit_planes = magnitude_bound + self.extra_bit_planes();
        self.synthesis_norm() * pow2(i32::from(self.orientation.gain_log2()) - i32::from(max_bit_planes))
    }

    /// The L2 norm of the subband's 9/7 synthesis basis function: the factor by which an error in a coefficient is
    /// amplified in the image.
    pub(crate) fn synthesis_norm(self) -> f32 {
        // The one-dimensional norms, by level. Beyond the tables, the two-dimensional norm doubles with each level.
        const MAX_TABULATED_LEVEL: u8 = 8;
        const LOW_PASS_NORMS: [f32; 9] = [1.0, 1.4021, 2.0304, 2.9012, 4.1153, 5.8245, 8.2388, 11.6520, 16.4786];
        const HIGH_PASS_NORMS: [f32; 9] = [1.0, 0.7213, 0.9835, 1.4420, 2.0738, 2.9473, 4.1736, 5.9043, 8.3506];
        let tabulated_level = self.level.min(MAX_TABULATED_LEVEL);
        let [horizontal_norm, vertical_norm] = self.orientation.is_high_pass().map(|is_high_pass| {
            let norms = if is_high_pass { HIGH_PASS_NORMS } else { LOW_PASS_NORMS };
            norms[usize::from(tabulated_level)]
        });
        horizontal_norm * vertical_norm * pow2((self.level - tabulated_level).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_subbands_in_qcd_order() {
        assert_eq!(Subband::all(3).count(), 10);
        let by_resolution = (0..=3).flat_map(|resolution_index| Subband::in_resolution(3, resolution_index));
        assert!(Subband::all(3).eq(by_resolution));
    }
}
