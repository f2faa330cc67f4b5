//! Undoes the scaling of a region of interest by the Maxshift method (T.800 H.1).

use crate::block::{Shape, SignMagnitude};
use num_traits::Zero;

/// The scaling of a component's decoded coefficients.
#[derive(Clone, Copy)]
pub(super) struct RoiScaling {
    /// The number of bit-planes by which the region of interest lies above the background, or 0 if there is none.
    pub shift: u8,
    /// The number of fractional bits in a decoded coefficient: 1 for the 9/7 wavelet, and 0 for 5/3.
    pub fraction_bits: u8,
}

impl RoiScaling {
    /// Scales down the coefficients of the region of interest, which are those of at least `2^shift`, in the first
    /// `row_count` rows of a code-block. The rows are `stride` coefficients apart.
    #[cold]
    pub fn undo<T: SignMagnitude>(self, coefficients: &mut [T], shape: Shape, row_count: usize, stride: usize) {
        let Self { shift, fraction_bits } = self;
        for row in coefficients.chunks_mut(stride).take(row_count.min(shape.height())) {
            for coefficient in &mut row[..shape.width()] {
                let (magnitude, is_negative) = coefficient.to_sign_magnitude();
                let unscaled = magnitude >> shift.into();
                let is_in_region = !(unscaled >> fraction_bits.into()).is_zero();
                if is_in_region {
                    // If the shift removes the reconstruction midpoint, it becomes the fractional bit.
                    let midpoint = u32::from(fraction_bits == 1 && unscaled << shift.into() != magnitude);
                    *coefficient = T::from_sign_magnitude(unscaled | midpoint.into(), is_negative);
                }
            }
        }
    }
}
