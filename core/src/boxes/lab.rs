//! The parameters of the enumerated colour space CIELab (T.801 M.11.7.4).

use crate::io::fields::FieldReader;
use crate::io::output::{WriteResult, write_fields};
use crate::{DecodeError, Output};

/// How the samples of a [`Colour::Lab`](crate::Colour::Lab) image map to L\*, a\* and b\*:
/// `value = (sample - offset) * range / (2^depth - 1)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LabEncoding {
    /// RL, RA and RB.
    pub ranges: [u32; 3],
    /// OL, OA and OB.
    pub offsets: [u32; 3],
    /// IL: the code of the illuminant, such as [`Self::D50`].
    pub illuminant: u32,
}

impl LabEncoding {
    /// The default illuminant.
    pub const D50: u32 = u32::from_be_bytes(*b"\0D50");

    /// The length in bytes of the EP field of `colr`.
    pub(super) const EP_LEN: usize = 28;

    /// Returns the encoding of a file that has no parameters, for unsigned samples of `depth` bits.
    pub const fn default_for(depth: u8) -> Self {
        let value_count = 1u64.unbounded_shl(depth as u32);
        let offsets = [0, (value_count / 2) as u32, (value_count / 8 * 3) as u32];
        Self { ranges: [100, 170, 200], offsets, illuminant: Self::D50 }
    }

    /// Returns the encoding of TIFF's ICCLab for unsigned samples of 8 or 16 bits: a\* and b\* start at -128. TIFF's
    /// CIELab is the same with the most significant bits of a\* and b\* inverted.
    pub const fn for_tiff(depth: u8) -> Self {
        let zero_offset = (1u64.unbounded_shl(depth as u32) / 2) as u32;
        let range = if depth <= 8 { 255 } else { 256 };
        Self { ranges: [100, range, range], offsets: [0, zero_offset, zero_offset], illuminant: Self::D50 }
    }

    /// Parses the EP field of `colr`.
    pub(super) fn parse(mut fields: FieldReader) -> Result<Self, DecodeError> {
        let mut encoding = Self::default_for(8);
        for index in 0..3 {
            encoding.ranges[index] = fields.read_u32()?;
            encoding.offsets[index] = fields.read_u32()?;
        }
        encoding.illuminant = fields.read_u32().unwrap_or(Self::D50);
        Ok(encoding)
    }

    /// Writes the EP field of `colr`.
    pub(super) fn write(&self, out: &mut dyn Output) -> WriteResult {
        for (range, offset) in self.ranges.iter().zip(&self.offsets) {
            write_fields!(out, range, offset)?;
        }
        write_fields!(out, self.illuminant)
    }
}
