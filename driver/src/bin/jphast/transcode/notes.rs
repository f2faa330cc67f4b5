//! Notes on how a transcoded file differs from its input.

use crate::terminal::{note_irregularities, print_note};
use jphast::{Container, Error, Irregularities};
use std::ops::Range;
use std::path::Path;

/// The type of the File Type box and its brand, which follow the 12-byte signature box (T.800 I.5.2).
const BRAND_RANGE: Range<usize> = 16..24;

/// `original` is the file at `path`, and `irregularities` were found in it.
pub fn note_changes(
    path: &Path,
    original: &[u8],
    transcoded: &[u8],
    irregularities: Irregularities,
) -> Result<(), Error> {
    let input_info = jphast::info(original)?;
    let output_info = jphast::info(transcoded)?;
    note_irregularities(path, "which the output corrects", irregularities);
    if input_info.layers > 1 {
        print_note(path, &format!("its {} quality layers are merged into one, without loss", input_info.layers));
    }
    if output_info.has_roi {
        print_note(path, "it has a region of interest, which OpenJPH and OpenJPEG do not read in HTJ2K");
    }
    if original.get(BRAND_RANGE) == Some(b"ftypjpx ") {
        print_note(path, "it is JPX; its reader requirements do not apply to the output");
    }
    let adds_boxes = input_info.container == Container::Codestream && output_info.container == Container::Jph;
    if adds_boxes && input_info.format.components.len() > 1 {
        let colour = output_info.format.colour.name();
        let alpha = if output_info.format.alpha { " with alpha" } else { "" };
        let note = format!("it declares no colour space, so {colour}{alpha} is assumed; .j2c leaves it unspecified");
        print_note(path, &note);
    }
    Ok(())
}
