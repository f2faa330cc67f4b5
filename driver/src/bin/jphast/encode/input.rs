//! Opens an input of `jphast encode`, and rejects it if the coding options or the container would change its meaning.

use crate::arguments::EncodeArgs;
use crate::conversions::FileConversion;
use crate::formats::{self, InputImage, losses};
use crate::frame_rate::FrameRate;
use anyhow::{Result, ensure};
use jphast::{Container, Format, Metadata};
use std::path::Path;

/// Opens the input of `conversion`, with only the metadata that `container` can store. Also returns its frame rate.
pub fn open_input(
    conversion: &FileConversion,
    container: Container,
    arguments: &EncodeArgs,
) -> Result<(InputImage, Option<FrameRate>)> {
    let FileConversion { input: path, part, .. } = conversion;
    let image = formats::open_image(path, part.as_ref(), &arguments.input_options)?;
    if part.as_ref().is_none_or(|part| part.index == 0) {
        formats::note_sidecars(path);
    }
    let frame_rate = formats::find_frame_rate(image.metadata());
    Ok((select_metadata(image, path, container, arguments)?, frame_rate))
}

/// Returns `image`, from the file at `path`, with the metadata that its output is to have.
fn select_metadata(image: InputImage, path: &Path, container: Container, arguments: &EncodeArgs) -> Result<InputImage> {
    let format = image.format();
    let metadata = image.metadata();
    if arguments.coding.is_lossy() {
        check_lossy_coding(format, metadata)?;
    }
    let output_name = match container {
        Container::Codestream => losses::BARE_CODESTREAM,
        _ if arguments.coding.has_preset("camera") => "a file of the camera preset",
        _ => return Ok(override_frame_rate(image, arguments)),
    };
    if !arguments.input_options.drop_metadata {
        losses::reject_loss(output_name, losses::find_essential_metadata(format, metadata))?;
        // After `--verify`, users delete the input, so the profile counts as essential too.
        let loses_profile = arguments.verify && !metadata.icc_profile.is_empty();
        losses::reject_loss(output_name, loses_profile.then_some("ICC profile"))?;
    }
    losses::note_dropped(path, output_name, &losses::list_dropped_by_codestream(format, metadata));
    Ok(image.with_metadata(Metadata::default()))
}

fn override_frame_rate(image: InputImage, arguments: &EncodeArgs) -> InputImage {
    let Some(frame_rate) = arguments.coding.frame_rate.filter(|_| !arguments.input_options.drop_metadata) else {
        return image;
    };
    let mut metadata = image.metadata().clone();
    formats::set_frame_rate(&mut metadata, frame_rate);
    image.with_metadata(metadata)
}

/// Rejects an image whose meaning lossy coding would change.
fn check_lossy_coding(format: &Format, metadata: &Metadata) -> Result<()> {
    ensure!(
        !formats::has_nodata(metadata),
        "lossy coding would change which samples have its nodata value; encode it losslessly, or use --drop-metadata"
    );
    ensure!(
        formats::count_source_alphas(format, metadata) <= 1,
        "lossy coding preserves only one of its alpha channels exactly; encode it losslessly, or use --drop-metadata"
    );
    Ok(())
}
