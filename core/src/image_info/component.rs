//! The format of one component, and its encoding in SIZ (T.800 A.5.1).

use crate::geometry::Rect;

/// The bit of Ssiz that marks signed samples. The bits below it hold the depth minus 1.
const SSIZ_SIGN_BIT: u8 = 7;

/// The value range and the subsampling of one component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Component {
    /// The number of bits in a sample, including the sign.
    pub depth: u8,
    /// Whether samples are in two's complement.
    pub signed: bool,
    /// Whether the signed samples are the bit patterns of IEEE floats: binary16 if `depth` is 16, binary32 if it is 32.
    pub float: bool,
    /// The horizontal and vertical distance between samples on the reference grid: `[2, 1]` for the chroma of 4:2:2.
    pub subsampling: [u8; 2],
}

impl Component {
    /// Unsigned samples of `depth` bits, without subsampling.
    pub const fn unsigned(depth: u8) -> Self {
        Self { depth, signed: false, float: false, subsampling: [1, 1] }
    }

    /// Signed samples of `depth` bits, without subsampling.
    pub const fn signed(depth: u8) -> Self {
        Self { signed: true, ..Self::unsigned(depth) }
    }

    /// Floating-point samples of `depth` bits, without subsampling.
    pub const fn float(depth: u8) -> Self {
        Self { float: true, ..Self::signed(depth) }
    }

    /// The minimum and the maximum sample value.
    pub const fn range(self) -> (i64, i64) {
        // The remainder keeps the shift from overflowing if `depth` is invalid.
        let value_count = 1 << (self.depth % 63);
        if self.signed { (-value_count / 2, value_count / 2 - 1) } else { (0, value_count - 1) }
    }

    /// Maps `area` from the reference grid to the component's sample coordinates (T.800 B.2).
    #[inline]
    pub const fn within(self, area: Rect) -> Rect {
        Rect { x: area.x.subsample(self.subsampling[0] as u32), y: area.y.subsample(self.subsampling[1] as u32) }
    }

    /// The depth and the sign in the format of Ssiz, which the JP2 boxes also use.
    #[inline]
    pub(crate) const fn ssiz(self) -> u8 {
        (self.depth - 1) | (self.signed as u8) << SSIZ_SIGN_BIT
    }

    /// Parses Ssiz, XRsiz and YRsiz.
    #[inline]
    pub(crate) const fn from_siz([ssiz, x_subsampling, y_subsampling]: [u8; 3]) -> Self {
        Self {
            depth: (ssiz & !(1 << SSIZ_SIGN_BIT)) + 1,
            signed: ssiz >> SSIZ_SIGN_BIT == 1,
            float: false,
            subsampling: [x_subsampling, y_subsampling],
        }
    }

    /// Returns Ssiz, XRsiz and YRsiz.
    #[inline]
    pub(crate) const fn to_siz(self) -> [u8; 3] {
        [self.ssiz(), self.subsampling[0], self.subsampling[1]]
    }
}
