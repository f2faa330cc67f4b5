//! The bit-planes and coding passes of an HT set.

use super::{Block, Error, SignMagnitude};
use num_traits::PrimInt;

/// The bit-planes of a block that an HT set codes.
///
/// The decoder reconstructs a sample at the midpoint of the interval that its coded bit-planes define, rounded towards
/// zero. Adding 1 to both `planes` and `cleanup_plane` therefore gives the decoded samples one fractional bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Coding {
    /// Mb, the number of magnitude bit-planes: every magnitude is below `2^planes`.
    pub planes: u8,
    /// The lowest bit-plane that the cleanup pass codes.
    pub cleanup_plane: u8,
    /// 1 for cleanup only, 2 to add SigProp, 3 to add MagRef. SigProp and MagRef code bit-plane `cleanup_plane - 1`.
    pub passes: u8,
    /// Vertically causal mode: SigProp ignores neighbours in the next stripe.
    pub causal: bool,
}

impl Coding {
    /// Returns the coding of `planes` bit-planes with one cleanup pass that includes bit-plane 0.
    pub const fn lossless(planes: u8) -> Self {
        Self { planes, cleanup_plane: 0, passes: 1, causal: false }
    }

    /// Returns the zero bit-plane count of the packet header (S_blk), which in HT signals `cleanup_plane`.
    #[inline]
    pub const fn zero_bit_planes(self) -> u8 {
        self.planes.saturating_sub(self.cleanup_plane).saturating_sub(1)
    }

    /// Returns the maximum valid exponent bound U_q of a quad.
    pub const fn max_exponent_bound(self) -> u32 {
        self.zero_bit_planes() as u32 + 2
    }

    /// Validates the fields for coefficients of type `T`.
    ///
    /// # Errors
    /// [`Error::Planes`], [`Error::Passes`] or [`Error::CleanupPlane`] for the first field that is out of range.
    pub const fn check<T: SignMagnitude>(self) -> Result<(), Error> {
        if self.planes == 0 || self.planes > T::MAX_BIT_PLANES {
            Err(Error::Planes { planes: self.planes, max: T::MAX_BIT_PLANES })
        } else if self.passes == 0 || self.passes > 3 {
            Err(Error::Passes { passes: self.passes })
        } else if self.cleanup_plane >= self.planes || (self.cleanup_plane == 0 && self.passes > 1) {
            Err(Error::CleanupPlane { plane: self.cleanup_plane })
        } else {
            Ok(())
        }
    }

    /// As [`Self::check`], for encoding `block`. Returns false instead of [`Error::CleanupPlane`] if the block is all
    /// zero, because it then has no passes.
    #[inline]
    pub(super) fn check_block<T: SignMagnitude>(self, block: &Block<&[T]>) -> Result<bool, Error> {
        match self.check::<T>() {
            Err(Error::CleanupPlane { .. }) if block.rows().flatten().all(|&sample| sample == T::default()) => {
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    /// Returns whether a block has a significant sample, given the bitwise OR of its `magnitudes`. Returns an error if
    /// a magnitude exceeds `planes` bit-planes.
    pub(super) fn is_significant<M: PrimInt>(self, magnitudes: M) -> Result<bool, Error> {
        if magnitudes >> self.planes.into() != M::zero() {
            return Err(Error::Magnitude { planes: self.planes });
        }
        Ok(magnitudes >> self.cleanup_plane.into() != M::zero())
    }
}
