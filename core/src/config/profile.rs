//! Application profiles: the constraints that DICOM, IIIF and IMF add to the standard, and settings that satisfy them.

use super::{Precincts, Settings};
use crate::quantise::Quantisation;
use crate::tile::Order;
use crate::writer::Framing;
use crate::{Colour, Component, Container, ImageInfo};

/// DICOM limits the width and the height of the lowest resolution to this.
const DICOM_MAX_THUMBNAIL_SIDE: u32 = 64;

/// An application profile. Encoders reject an image or settings that violate its constraints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Profile {
    /// DICOM's transfer syntax 1.2.840.10008.1.2.4.202, HTJ2K Lossless RPCL. Decomposition levels are added until the
    /// lowest resolution is at most 64x64.
    Dicom,
    /// The layout that IIIF image servers read fastest.
    Iiif,
    /// The Interoperable Master Format, with the HT constraints of SMPTE ST 2067-21. A target size always selects the
    /// 9/7 wavelet, because all frames of a sequence use the same one. The magnitude bound limits the finest step.
    Imf,
}

/// The result of checking a constraint. The error completes the sentence "the profile needs".
type RuleResult = Result<(), &'static str>;

const fn check_rule(is_satisfied: bool, requirement: &'static str) -> RuleResult {
    if is_satisfied { Ok(()) } else { Err(requirement) }
}

impl Profile {
    /// The UID of the transfer syntax that [`Self::Dicom`] implements.
    pub const DICOM_TRANSFER_SYNTAX: &str = "1.2.840.10008.1.2.4.202";

    pub(super) const ALL: [Self; 3] = [Self::Dicom, Self::Iiif, Self::Imf];
    pub(super) const IMF_ALPHA_RULE: &str = "lossless coding for an image with alpha";

    /// Returns `DICOM`, `IIIF` or `IMF`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Dicom => "DICOM",
            Self::Iiif => "IIIF",
            Self::Imf => "IMF",
        }
    }

    /// Returns lossless settings that select this profile and satisfy its constraints.
    pub fn settings(self) -> Settings {
        let base = Settings { profile: Some(self), ..Settings::default() };
        let with_tlm = Framing { tlm: true, ..Framing::default() };
        let with_tile_parts = Framing { tile_parts: true, ..with_tlm };
        match self {
            Self::Dicom => Settings { container: Container::Codestream, framing: with_tile_parts, ..base },
            Self::Iiif => {
                let framing = Framing { sop: true, plt: true, ..with_tile_parts };
                Settings { levels: 7, precincts: build_square_precincts(&[256]), framing, ..base }
            }
            Self::Imf => Settings { precincts: build_square_precincts(&[128, 256]), framing: with_tlm, ..base },
        }
    }

    /// Returns the requirement of the first constraint that the image or `settings` violate.
    pub(super) fn check(self, image_info: &ImageInfo<&[Component]>, settings: &Settings) -> RuleResult {
        let defaults = self.settings();
        check_rule(image_info.colour.bayer_pattern().is_none(), "an image without a Bayer pattern")?;
        check_rule(image_info.components.iter().all(|component| !component.float), "integer samples")?;
        check_rule(settings.order == Order::Rpcl, "RPCL order")?;
        check_rule(settings.framing.tlm, "TLM")?;
        check_rule(settings.framing.tile_parts || !defaults.framing.tile_parts, "a tile-part for each resolution")?;
        match self {
            Self::Dicom => check_dicom(image_info, settings),
            Self::Iiif => check_iiif(settings, &defaults),
            Self::Imf => check_imf(image_info, settings, &defaults),
        }
    }

    /// Returns the limit on the magnitude bound B in the CAP marker segment of a 9/7 codestream (SMPTE ST 2067-21,
    /// Annex I). The 5/3 codestreams of this encoder are always within their limit.
    pub(super) fn max_magnitude_bound(self, depth: u8, has_colour_transform: bool) -> Option<u8> {
        (self == Self::Imf).then(|| depth + 1 + u8::from(has_colour_transform && depth > 10))
    }

    /// Returns the minimum number of decomposition levels for an image.
    pub(super) fn min_levels(self, image_info: &ImageInfo<&[Component]>) -> u8 {
        if self != Self::Dicom {
            return 0;
        }
        let scale_factor = image_info.width.max(image_info.height).div_ceil(DICOM_MAX_THUMBNAIL_SIDE);
        scale_factor.next_power_of_two().ilog2() as u8
    }
}

fn build_square_precincts(sides: &[u32]) -> Precincts {
    sides.iter().map(|&side| [side; 2]).collect()
}

fn check_dicom(image_info: &ImageInfo<&[Component]>, settings: &Settings) -> RuleResult {
    let components = image_info.components;
    let is_subsampled = components.iter().any(|component| component.subsampling != [1, 1]);
    check_rule(settings.quantisation == Quantisation::Lossless, "lossless coding")?;
    check_rule(settings.container == Container::Codestream, "a bare codestream, such as .j2c")?;
    check_rule(photometric_interpretation(image_info, true).is_some(), "grey, RGB or YCbCr, without alpha")?;
    check_rule(!is_subsampled, "components that are not subsampled")?;
    check_rule(components.len() == 1 || !components[0].signed, "unsigned samples in a colour image")?;
    check_rule(image_info.width.max(image_info.height) <= u16::MAX.into(), "at most 65535 rows and columns")?;
    check_depth_and_origin(image_info)
}

fn check_iiif(settings: &Settings, defaults: &Settings) -> RuleResult {
    check_rule(settings.levels == defaults.levels, "7 levels")?;
    check_rule(settings.block == defaults.block, "64x64 blocks")?;
    check_rule(settings.precincts == defaults.precincts, "256x256 precincts")?;
    check_rule(settings.framing == defaults.framing, "SOP and PLT")
}

fn check_imf(image_info: &ImageInfo<&[Component]>, settings: &Settings, defaults: &Settings) -> RuleResult {
    let components = image_info.components;
    let Component { depth, signed, .. } = components[0];
    check_rule(settings.tile.is_none(), "one tile")?;
    check_rule(matches!(settings.block, [32..=128, 32..=64]), "blocks 32 to 128 wide and 32 to 64 high")?;
    check_rule(settings.precincts == defaults.precincts, "precincts of 128 at the lowest resolution and 256 above")?;
    // Alpha always uses the 5/3 wavelet, whose magnitudes exceed the bound for 9/7.
    check_rule(!image_info.alpha || settings.quantisation == Quantisation::Lossless, Profile::IMF_ALPHA_RULE)?;
    check_rule(components.len() <= 4, "1 to 4 components")?;
    check_rule((8..=16).contains(&depth) && !signed, "unsigned samples of 8 to 16 bits")?;
    check_rule(components.iter().all(|component| component.subsampling[1] == 1), "no vertical subsampling")?;
    check_rule(is_444_or_422(components), "4:4:4 or 4:2:2 subsampling")?;
    check_depth_and_origin(image_info)
}

fn check_depth_and_origin(image_info: &ImageInfo<&[Component]>) -> RuleResult {
    let first = image_info.components[0];
    let is_uniform =
        image_info.components.iter().all(|other| other.depth == first.depth && other.signed == first.signed);
    check_rule(is_uniform, "one depth and signedness for all components")?;
    check_rule(image_info.origin == [0, 0], "an image origin of (0, 0)")
}

/// Returns whether the horizontal subsampling is 1 for all components, or 2 for exactly the second and the third.
fn is_444_or_422(components: &[Component]) -> bool {
    let chroma_subsampling = if let [_, cb, _, ..] = components { cb.subsampling[0].min(2) } else { 1 };
    components.iter().enumerate().all(|(index, component)| {
        let expected = if matches!(index, 1 | 2) { chroma_subsampling } else { 1 };
        component.subsampling[0] == expected
    })
}

/// Returns DICOM's Photometric Interpretation of a lossless codestream, or `None` if DICOM cannot represent the image.
///
/// A grey image whose minimum value is white is `MONOCHROME1` instead, which a codestream does not record.
pub fn photometric_interpretation(
    image_info: &ImageInfo<&[Component]>,
    colour_transform: bool,
) -> Option<&'static str> {
    match (image_info.colour, image_info.components.len()) {
        (Colour::Grey, 1) => Some("MONOCHROME2"),
        (Colour::Srgb, 3) => Some(if colour_transform { "YBR_RCT" } else { "RGB" }),
        (Colour::Sycc, 3) => Some("YBR_FULL"),
        _ => None,
    }
}
