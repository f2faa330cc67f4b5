//! The colour specification box, `colr` (T.800 I.5.3.3, T.801 M.11.7.2, T.814 D.4).

use super::icc;
use crate::io::range::InputRange;
use crate::{Colour, DecodeError};

// The values of METH.
pub(crate) const METHOD_ENUMERATED: u8 = 1;
pub(super) const METHOD_RESTRICTED_ICC: u8 = 2;
pub(super) const METHOD_ANY_ICC: u8 = 3;
const METHOD_VENDOR: u8 = 4;
const METHOD_PARAMETERISED: u8 = 5;

/// The length in bytes of METH, PREC and APPROX, which precede the payload.
pub(crate) const COLR_PREFIX_LEN: usize = 3;
/// The length in bytes of EnumCS.
pub(super) const ENUM_CS_LEN: usize = 4;

/// Each [`Colour`] that has an EnumCS, with that value. The last three are from T.801 Table M.25.
const ENUMERATED_COLOUR_SPACES: [(Colour, u32); 6] = [
    (Colour::Srgb, 16),
    (Colour::Grey, 17),
    (Colour::Sycc, 18),
    (Colour::Cmyk, 12),
    (Colour::Lab, 14),
    (Colour::Esycc, 24),
];

/// Returns the EnumCS of `colour`, if it has one.
pub(crate) fn find_enum_cs(colour: Colour) -> Option<u32> {
    ENUMERATED_COLOUR_SPACES.iter().find(|(candidate, _)| *candidate == colour).map(|&(_, enum_cs)| enum_cs)
}

/// The colour space that a `colr` box specifies.
#[derive(Clone, Copy)]
pub(crate) enum ColourSpecification {
    /// An enumerated or parameterised colour space that has a [`Colour`].
    Enumerated(Colour),
    /// An ICC profile for this colour space. METH may be invalid.
    IccProfile(Colour),
    /// The name of a valid colour space that has no [`Colour`].
    Unsupported(&'static str),
    Invalid,
}

/// A parsed `colr` box.
#[derive(Clone, Copy)]
pub(crate) struct ColourBox {
    /// METH, or 0 if the box is too short.
    pub method: u8,
    pub specification: ColourSpecification,
}

impl ColourBox {
    /// Parses the box with the contents `body`. The payload takes precedence over a METH that contradicts it.
    pub fn read(body: InputRange) -> Result<Self, DecodeError> {
        let buffer = &mut [0; COLR_PREFIX_LEN + icc::FILE_SIGNATURE.end];
        let Some((&[method, ..], payload)) = body.peek(buffer)?.remaining.split_first_chunk::<COLR_PREFIX_LEN>() else {
            return Ok(Self { method: 0, specification: ColourSpecification::Invalid });
        };
        let specification = match icc::get_colour_space(payload) {
            Some(signature) => ColourSpecification::IccProfile(icc::parse_colour_space(signature)),
            None => ColourSpecification::from_payload(method, payload),
        };
        Ok(Self { method, specification })
    }

    /// Returns whether METH matches the payload.
    pub const fn has_valid_method(self) -> bool {
        match self.specification {
            ColourSpecification::IccProfile(_) => self.has_icc_method(),
            ColourSpecification::Enumerated(_) | ColourSpecification::Unsupported(_) => {
                matches!(self.method, METHOD_ENUMERATED | METHOD_VENDOR | METHOD_PARAMETERISED)
            }
            ColourSpecification::Invalid => false,
        }
    }

    /// Returns whether METH or the payload indicates an ICC profile.
    pub const fn has_icc_profile(self) -> bool {
        self.has_icc_method() || matches!(self.specification, ColourSpecification::IccProfile(_))
    }

    const fn has_icc_method(self) -> bool {
        matches!(self.method, METHOD_RESTRICTED_ICC | METHOD_ANY_ICC)
    }
}

impl ColourSpecification {
    /// Parses the start of a `payload` that is not an ICC profile.
    fn from_payload(method: u8, payload: &[u8]) -> Self {
        let is_enumerated = method == METHOD_ENUMERATED || payload.len() == ENUM_CS_LEN;
        match (method, payload) {
            (METHOD_VENDOR, _) => Self::Unsupported("vendor-defined"),
            // The primaries, the transfer characteristics and the matrix have 16 bits each.
            (METHOD_PARAMETERISED, &[_, _, _, _, 0, matrix, flags, ..]) => Self::from_matrix(matrix, flags >> 7 == 1),
            (_, &[0, 0, 0, enum_cs, ..]) if is_enumerated => Self::from_enum_cs(enum_cs),
            _ => Self::Invalid,
        }
    }

    /// Interprets the MatrixCoefficients and the VideoFullRangeFlag of H.273.
    const fn from_matrix(matrix: u8, is_full_range: bool) -> Self {
        const IDENTITY: u8 = 0;
        const BT601_625_LINES: u8 = 5;
        const BT601_525_LINES: u8 = 6;
        match matrix {
            IDENTITY => Self::Enumerated(Colour::Srgb),
            BT601_625_LINES | BT601_525_LINES if is_full_range => Self::Enumerated(Colour::Sycc),
            _ => Self::Unsupported("video YCbCr"),
        }
    }

    /// Interprets EnumCS (T.801 Table M.25). The value 0 is invalid here, because writers use it for an unspecified
    /// colour space far more often than for bi-level images.
    fn from_enum_cs(enum_cs: u8) -> Self {
        if let Some(&(colour, _)) = ENUMERATED_COLOUR_SPACES.iter().find(|(_, value)| *value == enum_cs.into()) {
            return Self::Enumerated(colour);
        }
        match enum_cs {
            // YCbCr(2) has the matrix and the range of sYCC.
            3 => Self::Enumerated(Colour::Sycc),
            // In bi-level(2), 0 is black.
            15 => Self::Enumerated(Colour::Grey),
            1 | 4 | 22 | 23 => Self::Unsupported("video YCbCr"),
            9 => Self::Unsupported("PhotoYCC"),
            11 => Self::Unsupported("CMY"),
            13 => Self::Unsupported("YCCK"),
            19 => Self::Unsupported("CIEJab"),
            20 => Self::Unsupported("e-sRGB"),
            21 => Self::Unsupported("ROMM-RGB"),
            _ => Self::Invalid,
        }
    }
}
