//! Writing Y4M.

use super::header::{LEGACY_COLOUR_KEY, name_colour_space, parse_components};
use super::{SIGNATURE, Y4m};
use crate::formats::raw::RawWriter;
use crate::formats::source_record::{Key, SourceRecord, Y4M_FRAME_PARAMETERS, Y4M_PARAMETERS};
use crate::formats::writer::{ImageWriter, OutputImage};
use crate::frame_rate::FrameRate;
use crate::raster::Arrangement;
use anyhow::Result;
use jphast::{Format, Metadata};
use std::io::Write;

impl ImageWriter for Y4m {
    fn write(&self, image: &mut OutputImage, frame_index: usize, output: &mut dyn Write) -> Result<()> {
        if frame_index == 0 {
            writeln!(output, "{}", make_header_line(image.format, image.metadata))?;
        }
        let record = SourceRecord::from_metadata(image.metadata);
        let parameters = list_parameters(&record, Y4M_FRAME_PARAMETERS);
        writeln!(output, "{}", [&["FRAME"], &parameters[..]].concat().join(" "))?;
        RawWriter { arrangement: Arrangement::Planar }.write(image, frame_index, output)
    }
}

/// Returns the header, without its LF, of a file whose frames have `format` and `metadata`.
pub fn make_header_line(format: &Format, metadata: &Metadata) -> String {
    let record = SourceRecord::from_metadata(metadata);
    let frame_rate = record.get_frame_rate().unwrap_or(FrameRate::DEFAULT);
    let start = format!("{SIGNATURE} W{} H{} F{frame_rate}", format.width, format.height);
    let mut parameters = list_parameters(&record, Y4M_PARAMETERS);
    parameters.retain(|parameter| !parameter.starts_with(['W', 'H', 'F']));
    let colour_parameter = format!("C{}", name_colour_space(&format.components).unwrap_or_default());
    // The recorded colour space also gives the chroma siting. It is outdated after `--depth`.
    let is_recorded = record.contains(Y4M_PARAMETERS)
        && parse_components(&parameters).is_ok_and(|components| components == format.components);
    if !is_recorded {
        parameters.retain(|parameter| !parameter.starts_with('C') && !parameter.starts_with(LEGACY_COLOUR_KEY));
        parameters.push(&colour_parameter);
    }
    [&[start.as_str()], &parameters[..]].concat().join(" ")
}

fn list_parameters(record: &SourceRecord, key: Key) -> Vec<&str> {
    str::from_utf8(record.get(key).unwrap_or_default()).unwrap_or_default().split_ascii_whitespace().collect()
}
