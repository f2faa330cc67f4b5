//! The integer types that store quantisation indices.

use num_traits::{AsPrimitive, PrimInt, Unsigned};

/// A signed quantisation index of any width.
pub trait SignMagnitude: bytemuck::Pod + Default + Eq {
    /// An unsigned type that can represent twice any magnitude of [`Self::MAX_BIT_PLANES`] bit-planes.
    type Magnitude: PrimInt + Unsigned + From<u32> + AsPrimitive<u32>;
    /// The maximum number of magnitude bit-planes that the type can represent.
    const MAX_BIT_PLANES: u8;

    /// Returns the magnitude, and whether the value is negative.
    fn to_sign_magnitude(self) -> (Self::Magnitude, bool);
    /// The inverse of [`Self::to_sign_magnitude`]. Saturates if `magnitude` is out of range.
    fn from_sign_magnitude(magnitude: Self::Magnitude, is_negative: bool) -> Self;
}

macro_rules! impl_sign_magnitude {
    ($($signed:ty: $magnitude:ty),+) => {$(
        impl SignMagnitude for $signed {
            type Magnitude = $magnitude;
            const MAX_BIT_PLANES: u8 = <$signed>::BITS as u8 - 1;

            #[inline(always)]
            fn to_sign_magnitude(self) -> ($magnitude, bool) {
                (self.unsigned_abs().into(), self < 0)
            }

            #[inline(always)]
            fn from_sign_magnitude(magnitude: $magnitude, is_negative: bool) -> Self {
                match (Self::try_from(magnitude), is_negative) {
                    (Ok(value), false) => value,
                    (Ok(value), true) => -value,
                    (Err(_), false) => Self::MAX,
                    (Err(_), true) => Self::MIN,
                }
            }
        }
    )+};
}
impl_sign_magnitude!(i16: u32, i32: u32, i64: u64);

/// A quantisation index that every coder accepts: `i16` or `i32`. Only samples of nearly 32 bits need `i64`.
pub trait Coefficient: SignMagnitude<Magnitude = u32> + Into<i32> {
    /// Converts `value`, which must be in range; higher bits are discarded.
    fn truncate_from(value: i32) -> Self;
}

impl Coefficient for i16 {
    #[inline(always)]
    fn truncate_from(value: i32) -> Self {
        value as Self
    }
}

impl Coefficient for i32 {
    #[inline(always)]
    fn truncate_from(value: i32) -> Self {
        value
    }
}
