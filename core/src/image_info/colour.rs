//! Colour spaces (T.800 I.5.3.3), and their names.

use super::Bayer;
use core::str::FromStr;

/// The colour space of an image's first components. A JPH file records it; a bare codestream does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Colour {
    /// Luminance, with the sRGB transfer curve unless an ICC profile specifies another.
    Grey,
    /// Red, green and blue, with the sRGB primaries unless an ICC profile specifies others.
    Srgb,
    /// Luma and two colour differences, derived from sRGB.
    Sycc,
    /// Extended sYCC (PIMA 7667), whose colour differences may be signed.
    Esycc,
    /// Cyan, magenta, yellow and black, where 0 is no ink. An ICC profile may specify the inks.
    Cmyk,
    /// CIE L\*, a\* and b\*, encoded according to [`Metadata::lab_encoding`](crate::Metadata::lab_encoding).
    Lab,
    /// One component of Bayer samples, of even width and height. A bare codestream also records this.
    Bayer(Bayer),
    /// Any other or an unspecified colour space.
    Unknown,
}

impl Colour {
    /// Returns the default colour space for `component_count` components, and whether the last one is then alpha.
    pub const fn default_for(component_count: usize) -> (Self, bool) {
        match component_count {
            1 | 2 => (Self::Grey, component_count == 2),
            3 | 4 => (Self::Srgb, component_count == 4),
            _ => (Self::Unknown, false),
        }
    }

    /// `grey`, `srgb`, `sycc`, `esycc`, `cmyk`, `lab`, `unknown`, or the name of the Bayer pattern.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Grey => "grey",
            Self::Srgb => "srgb",
            Self::Sycc => "sycc",
            Self::Esycc => "esycc",
            Self::Cmyk => "cmyk",
            Self::Lab => "lab",
            Self::Bayer(pattern) => pattern.name(),
            Self::Unknown => "unknown",
        }
    }

    /// The pattern of a Bayer image, or `None` for any other colour space.
    pub const fn bayer_pattern(self) -> Option<Bayer> {
        if let Self::Bayer(pattern) = self { Some(pattern) } else { None }
    }

    /// The number of components that the colour space requires.
    pub const fn components(self) -> usize {
        match self {
            Self::Grey | Self::Bayer(_) | Self::Unknown => 1,
            Self::Srgb | Self::Sycc | Self::Esycc | Self::Lab => 3,
            Self::Cmyk => 4,
        }
    }
}

/// Parses the result of [`Colour::name`].
impl FromStr for Colour {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Grey, Self::Srgb, Self::Sycc, Self::Esycc, Self::Cmyk, Self::Lab, Self::Unknown]
            .into_iter()
            .find(|colour| colour.name() == name)
            .or(name.parse().ok().map(Self::Bayer))
            .ok_or("expected grey, srgb, sycc, esycc, cmyk, lab, unknown, or a pattern such as RGGB")
    }
}
