//! The output formats of `jphast decode`, and which images each can store.

use super::alpha::has_unlabelled_band;
use super::jpeg::{self, Jpeg};
use super::pnm::PnmWriter;
use super::tiff::{self, Tiff};
use super::writer::{ImageWriter, select_stored_depth};
use super::y4m::{self, Y4m};
use super::{find_frame_rate, has_nodata, losses, pfm::Pfm, pgx::Pgx, png::Png, raw::RawWriter};
use crate::frame_rate::FrameRate;
use crate::input::is_standard_stream;
use crate::raster::Arrangement;
use crate::terminal::print_note;
use anyhow::{Result, bail};
use jphast::{Colour, Component, Format, Metadata, SampleType};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    Png,
    Tiff,
    Jpeg,
    Pgm,
    Ppm,
    /// PGM or PPM, according to the number of components.
    Pnm,
    Pam,
    Pfm,
    Pgx,
    Raw,
    Yuv,
    Y4m,
}

const FORMATS_BY_EXTENSION: [(&str, OutputFormat); 14] = [
    ("png", OutputFormat::Png),
    ("tif", OutputFormat::Tiff),
    ("tiff", OutputFormat::Tiff),
    ("jpg", OutputFormat::Jpeg),
    ("jpeg", OutputFormat::Jpeg),
    ("pgm", OutputFormat::Pgm),
    ("ppm", OutputFormat::Ppm),
    ("pnm", OutputFormat::Pnm),
    ("pam", OutputFormat::Pam),
    ("pfm", OutputFormat::Pfm),
    ("pgx", OutputFormat::Pgx),
    ("raw", OutputFormat::Raw),
    ("yuv", OutputFormat::Yuv),
    ("y4m", OutputFormat::Y4m),
];

impl OutputFormat {
    /// The extensions of the formats in which a file may have several frames.
    pub const SEQUENCE_EXTENSIONS: &[&str] = &["y4m", "yuv", "raw"];

    pub fn list_extensions() -> Vec<&'static str> {
        FORMATS_BY_EXTENSION.map(|(extension, _)| extension).into()
    }

    /// `extension` is in lower case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        FORMATS_BY_EXTENSION.into_iter().find_map(|(name, format)| (name == extension).then_some(format))
    }

    pub fn writer(self) -> &'static dyn ImageWriter {
        match self {
            Self::Png => &Png,
            Self::Tiff => &Tiff,
            Self::Jpeg => &Jpeg,
            Self::Pgm | Self::Ppm | Self::Pnm => &PnmWriter { is_pam: false },
            Self::Pam => &PnmWriter { is_pam: true },
            Self::Pfm => &Pfm,
            Self::Pgx => &Pgx,
            Self::Raw => &RawWriter { arrangement: Arrangement::Interleaved },
            Self::Yuv => &RawWriter { arrangement: Arrangement::Planar },
            Self::Y4m => &Y4m,
        }
    }

    /// The arrangement in which the writer of a [sequence](Self::SEQUENCE_EXTENSIONS) reads each frame.
    pub fn frame_arrangement(self) -> Arrangement {
        if self == Self::Raw { Arrangement::Interleaved } else { Arrangement::Planar }
    }

    /// Describes everything that the frames of a [sequence](Self::SEQUENCE_EXTENSIONS) must have in common.
    pub fn describe_frame(self, format: &Format, metadata: &Metadata) -> String {
        if self == Self::Y4m {
            return y4m::make_header_line(format, metadata);
        }
        let describe_plane = |&component: &Component| {
            let [width, height] = format.size_of(component);
            format!("{width}x{height} {}-bit {}", component.depth, SampleType::from_component(component))
        };
        format.components.iter().map(describe_plane).collect::<Vec<_>>().join(" + ")
    }

    /// Whether the output is converted for display. The other formats get the stored samples.
    pub fn is_rendered(self) -> bool {
        matches!(self, Self::Tiff | Self::Jpeg) || self.is_grey_or_rgb()
    }

    pub fn treats_extra_band_as_alpha(self) -> bool {
        matches!(self, Self::Png | Self::Pam | Self::Jpeg)
    }

    pub(super) fn is_pnm(self) -> bool {
        matches!(self, Self::Pgm | Self::Ppm | Self::Pnm | Self::Pam)
    }

    /// Whether the format stores only grey or RGB, optionally with alpha, as unsigned integers of up to 16 bits.
    fn is_grey_or_rgb(self) -> bool {
        self == Self::Png || self.is_pnm()
    }

    /// Rejects an image that this format cannot store. For any other, prints notes on what the output at `path` loses.
    pub fn check_image(self, path: &Path, format: &Format, metadata: &Metadata) -> Result<()> {
        if let Some(feature) = self.find_unsupported_feature(format, metadata) {
            let alternative = if has_equal_components(format) && self != Self::Tiff { ".tif" } else { ".pgx" };
            bail!("this format cannot store {feature}; use {alternative}");
        }
        let component_count = format.components.len();
        if self == Self::Pgx && is_standard_stream(path) && component_count > 1 {
            bail!("PGX needs one file for each of the {component_count} components");
        }
        self.note_sample_changes(path, format, metadata);
        self.note_metadata_changes(path, format, metadata);
        Ok(())
    }

    fn find_unsupported_feature(self, format: &Format, metadata: &Metadata) -> Option<String> {
        if (self.is_rendered() || self == Self::Pfm) && !has_equal_components(format) {
            return Some("components that differ in depth, sign or subsampling".into());
        }
        if self.is_grey_or_rgb()
            && let Some(feature) = self.find_feature_beyond_rgba(format, metadata)
        {
            return Some(feature);
        }
        let component_count = format.components.len();
        match (self, component_count) {
            (Self::Tiff, _) if !tiff::can_store(format, metadata) => Some(describe_colour_space(format)),
            (Self::Jpeg, _) => find_feature_beyond_jpeg(format),
            (Self::Y4m, _) => find_feature_beyond_y4m(format),
            (Self::Pfm, _) if format.components[0] != Component::float(32) => Some("anything but 32-bit floats".into()),
            (Self::Pgm, 1) | (Self::Ppm, 3) | (Self::Pnm | Self::Pfm, 1 | 3) => None,
            (Self::Ppm, 1) => Some("1 component".into()),
            (Self::Pgm | Self::Ppm | Self::Pnm | Self::Pfm, _) => Some(format!("{component_count} components")),
            _ => None,
        }
    }

    /// Returns a feature that a [grey or RGB](Self::is_grey_or_rgb) format cannot store.
    fn find_feature_beyond_rgba(self, format: &Format, metadata: &Metadata) -> Option<String> {
        let Component { depth, signed, float, .. } = format.components[0];
        let component_count = format.components.len();
        // The caller has rejected a band that the file declares not to be alpha.
        let has_alpha = format.alpha || has_unlabelled_band(format, metadata);
        let feature = if float {
            "floats".into()
        } else if signed {
            "signed samples".into()
        } else if depth > 16 {
            "samples of more than 16 bits".into()
        } else if matches!(format.colour, Colour::Cmyk | Colour::Lab | Colour::Sycc | Colour::Esycc) {
            describe_colour_space(format)
        } else if component_count > 4 {
            "more than four components".into()
        } else if has_alpha != component_count.is_multiple_of(2) {
            "these components, because the wrong one would be read as alpha".into()
        } else if self == Self::Png && has_alpha && depth != select_stored_depth(format) {
            format!("alpha of {depth} bits, because opaque pixels would become translucent")
        } else {
            return None;
        };
        Some(feature)
    }

    fn note_sample_changes(self, path: &Path, format: &Format, metadata: &Metadata) {
        let component @ Component { depth, float, .. } = format.components[0];
        let stored_depth = match self {
            Self::Tiff => tiff::select_depth(format, metadata),
            Self::Png => select_stored_depth(format),
            _ => depth,
        };
        if stored_depth != depth {
            print_note(path, &format!("the {depth}-bit samples are stored unscaled in {stored_depth} bits"));
        }
        if format.colour == Colour::Unknown && (self.is_grey_or_rgb() || self == Self::Jpeg) {
            let colour_space = if format.components.len() < 3 { "grey" } else { "sRGB" };
            print_note(path, &format!("the colour space is unknown, and is written as {colour_space}"));
        }
        if self.treats_extra_band_as_alpha() && has_unlabelled_band(format, metadata) {
            print_note(path, "the last component has no label, and is written as alpha");
        }
        if float && self == Self::Pgx {
            let sample_type = SampleType::from_component(component);
            print_note(path, &format!("{sample_type} samples are written as integers with the same bits"));
        }
    }

    fn note_metadata_changes(self, path: &Path, format: &Format, metadata: &Metadata) {
        if self == Self::Png && (!metadata.geotiff.is_empty() || has_nodata(metadata)) {
            print_note(path, "its GeoTIFF tags are stored in the eXIf chunk; GIS software reads them only from a .tif");
        }
        if self == Self::Y4m && find_frame_rate(metadata).is_none() {
            let rate = FrameRate::DEFAULT;
            print_note(path, &format!("the frame rate is unknown, and is written as {rate}; use --frame-rate"));
        }
        let mut dropped = losses::list_dropped_metadata(self, metadata);
        if !self.is_rendered() && matches!(format.colour, Colour::Cmyk | Colour::Lab) {
            dropped.push(format!("the colour space {}", format.colour.name()));
        }
        losses::note_dropped(path, "this format", &dropped);
    }
}

/// The caller has scaled the samples to 8 bits and removed alpha, if that is possible.
fn find_feature_beyond_jpeg(format: &Format) -> Option<String> {
    if format.width.max(format.height) > jpeg::MAX_SIZE {
        return Some(format!("a width or height above {} without --reduce", jpeg::MAX_SIZE));
    }
    match (format.colour, format.components.len()) {
        (Colour::Lab | Colour::Sycc | Colour::Esycc, _) => Some(describe_colour_space(format)),
        _ if format.components[0].subsampling != [1, 1] => Some("these subsampled components".into()),
        (Colour::Grey | Colour::Bayer(_) | Colour::Unknown, 1)
        | (Colour::Srgb | Colour::Unknown, 3)
        | (Colour::Cmyk, 4) => None,
        (_, component_count) => Some(format!("{component_count} components")),
    }
}

fn find_feature_beyond_y4m(format: &Format) -> Option<String> {
    let has_partial_chroma = |component: &Component| {
        let [horizontal, vertical] = component.subsampling.map(u32::from);
        !format.origin[0].is_multiple_of(horizontal) || !format.origin[1].is_multiple_of(vertical)
    };
    if matches!(format.colour, Colour::Cmyk | Colour::Lab) {
        Some(describe_colour_space(format))
    } else if y4m::name_colour_space(&format.components).is_none() {
        Some(format!("the planes {}", OutputFormat::Yuv.describe_frame(format, &Metadata::default())))
    } else {
        format.components.iter().any(has_partial_chroma).then(|| "an image that starts within a chroma sample".into())
    }
}

fn has_equal_components(format: &Format) -> bool {
    format.components.iter().all(|component| *component == format.components[0])
}

fn describe_colour_space(format: &Format) -> String {
    format!("these samples of the colour space {}", format.colour.name())
}
