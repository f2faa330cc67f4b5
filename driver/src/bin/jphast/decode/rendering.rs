//! The conversions for display that need the complete decoded image.

use super::{display, preview};
use crate::formats::OutputFormat;
use crate::raster::Raster;
use crate::terminal::print_note;
use anyhow::Result;
use jphast::{Format, Info, Metadata};
use std::path::Path;

/// Each variant has the format of its result.
pub enum Rendering {
    BayerPreview(Format),
    Display(Format),
}

impl Rendering {
    /// Returns `None` if `output_format` takes the samples of `decoded` as they are. `info` describes their file.
    pub fn select(
        output_format: OutputFormat,
        info: &Info,
        decoded: &Format,
        metadata: &Metadata,
        reduce: u8,
    ) -> Option<Self> {
        match output_format {
            OutputFormat::Png | OutputFormat::Jpeg if reduce > 0 && info.format.colour.bayer_pattern().is_some() => {
                Some(Self::BayerPreview(preview::make_preview_format(decoded)))
            }
            OutputFormat::Jpeg => display::make_display_format(decoded, metadata).map(Self::Display),
            _ => None,
        }
    }

    pub fn format(&self) -> &Format {
        let (Self::BayerPreview(format) | Self::Display(format)) = self;
        format
    }

    /// Converts the interleaved `image` from the file at `path`, and updates its `metadata`.
    pub fn apply(self, path: &Path, image: &Raster, metadata: &mut Metadata) -> Result<Raster> {
        match self {
            Self::BayerPreview(_) => {
                // The metadata describes the sensor's samples.
                *metadata = Metadata::default();
                preview::make_preview(image)
            }
            Self::Display(format) => {
                let (scaled, changes) = display::scale_for_display(image, metadata, format)?;
                print_note(path, &format!("{} for display", changes.join(", and ")));
                Ok(scaled)
            }
        }
    }
}
