//! Selects the colour conversions that an output format needs, and describes them for a note.

use crate::formats::{self, OutputFormat};
use anyhow::{Result, bail, ensure};
use jphast::{Colour, Conversion, Format, Info, LabEncoding, Metadata};

/// Rejects an image whose samples would have another meaning in `output_format`, because no conversion applies.
pub fn check_convertible(output_format: OutputFormat, info: &Info) -> Result<()> {
    if let Some(name) = info.unsupported_colour_space.filter(|_| output_format.is_rendered()) {
        bail!("its colour space, {name}, is not supported; .pgx and .raw preserve the stored samples");
    }
    if output_format.treats_extra_band_as_alpha() && formats::alpha::has_one_extra_band(&info.format) {
        let may_be_alpha = info.format.alpha || info.is_premultiplied || info.may_have_alpha;
        ensure!(may_be_alpha, "its last component is not alpha; use .tif");
    }
    Ok(())
}

/// Returns the conversions for the features that `output_format` cannot store.
pub fn select_conversion(output_format: OutputFormat, info: &Info, metadata: &Metadata) -> Conversion {
    let depth = info.format.components[0].depth;
    let is_tiff_lab = matches!(depth, 8 | 16) && metadata.lab_encoding == Some(LabEncoding::for_tiff(depth));
    match output_format {
        OutputFormat::Tiff if formats::has_source_layout(&info.format, metadata) => Conversion::default(),
        OutputFormat::Tiff => Conversion { straight_alpha: false, lab_to_rgb: !is_tiff_lab, ..Conversion::ALL },
        _ if output_format.is_rendered() => Conversion::ALL,
        _ => Conversion::default(),
    }
}

/// Describes each difference between the stored samples and those of `output`.
pub fn describe_changes(
    info: &Info,
    metadata: &Metadata,
    output: &Format,
    output_format: OutputFormat,
) -> Vec<&'static str> {
    let stored = &info.format;
    let component_pairs = || stored.components.iter().zip(&output.components);
    let is_upsampled = component_pairs().any(|(before, after)| before.subsampling != after.subsampling);
    // If all depths are equal, only the averaging of `--reduce` changes them, and that applies to every output.
    let has_mixed_depths = stored.components.iter().any(|component| component.depth != stored.components[0].depth);
    let is_scaled = has_mixed_depths && component_pairs().any(|(before, after)| before.depth != after.depth);
    let colour_change = match stored.colour {
        _ if output.colour != Colour::Srgb => None,
        // A JPEG output expands the range.
        Colour::Sycc if output_format != OutputFormat::Jpeg && formats::y4m::has_narrow_range(stored, metadata) => {
            Some("YCbCr is converted to RGB of the same narrow range")
        }
        Colour::Sycc => Some("sYCC is converted to RGB"),
        Colour::Esycc => Some("e-sYCC is converted to RGB"),
        Colour::Lab => Some("CIELab is converted to sRGB"),
        _ if is_upsampled && stored.has_subsampled_chroma() => {
            Some("subsampled chroma implies sYCC, which is converted to RGB")
        }
        _ => None,
    };
    let changes = [
        is_upsampled.then_some("subsampled components are upsampled by replication"),
        colour_change,
        is_scaled.then_some("components of lower bit depth are scaled up"),
        (info.is_premultiplied && output.alpha).then_some("colours are divided by their premultiplied alpha"),
    ];
    changes.into_iter().flatten().collect()
}
