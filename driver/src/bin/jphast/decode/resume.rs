//! Whether `--skip-existing` applies to a file conversion of `jphast decode`.

use crate::arguments::DecodeArgs;
use crate::conversions::FileConversion;
use crate::formats::{OutputFormat, completeness};
use crate::input;
use crate::outputs::temporary;
use crate::raster::count_image_bytes;
use jphast::Format;

/// The output is to have `frame_count` frames, the first of which is the input of `file_conversion`.
pub fn can_skip(
    file_conversion: &FileConversion,
    frame_count: usize,
    output_format: OutputFormat,
    arguments: &DecodeArgs,
) -> bool {
    if !arguments.files.skip_existing {
        return false;
    }
    let header_line_count = match output_format {
        OutputFormat::Raw | OutputFormat::Yuv => 0,
        OutputFormat::Y4m => {
            let output = &file_conversion.output;
            return completeness::has_frames(output, frame_count) && temporary::remove_stale(output).is_ok();
        }
        OutputFormat::Pgx => 1,
        OutputFormat::Pfm => 3,
        _ => return file_conversion.can_skip(&arguments.files),
    };
    // For these formats, the input determines the number of files and their lengths.
    let Some(format) = read_format(file_conversion, arguments) else { return false };
    let paths = output_format.writer().list_paths(&file_conversion.output, format.components.len());
    let components_per_file = format.components.len() / paths.len();
    paths.iter().zip(format.components.chunks(components_per_file)).all(|(path, components)| {
        let frame_len = count_image_bytes(&Format { components: components.to_vec(), ..format.clone() });
        let payload_len = frame_len * frame_count as u128;
        completeness::has_payload(path, header_line_count, payload_len) && temporary::remove_stale(path).is_ok()
    })
}

/// Returns `None` for an invalid input, and for a pipe, which can be read only once.
fn read_format(file_conversion: &FileConversion, arguments: &DecodeArgs) -> Option<Format> {
    if input::is_standard_stream(&file_conversion.input) || !file_conversion.input.is_file() {
        return None;
    }
    let input = input::open_compressed(&file_conversion.input).ok()?;
    arguments.create_decoder().format(&input).ok()
}
