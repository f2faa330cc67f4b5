//! Files next to an input from which GIS software reads its georeferencing, nodata value or mask.

use crate::input::is_standard_stream;
use crate::terminal::print_note;
use std::path::Path;

/// World files, projections and rational polynomials replace the input's extension.
const REPLACING_EXTENSIONS: [&str; 10] = ["tfw", "tifw", "pgw", "pngw", "jgw", "jpgw", "j2w", "wld", "prj", "rpb"];
const APPENDED_EXTENSIONS: [&str; 2] = ["aux.xml", "msk"];

/// Names each sidecar file of `input`, since the output does not replace it.
pub fn note_sidecars(input: &Path) {
    if is_standard_stream(input) {
        return;
    }
    let replaced = REPLACING_EXTENSIONS
        .into_iter()
        .map(|extension| [input.with_extension(extension), input.with_extension(extension.to_uppercase())]);
    let appended = APPENDED_EXTENSIONS.into_iter().map(|extension| input.with_added_extension(extension));
    let existing = replaced.filter_map(|paths| paths.into_iter().find(|path| path.is_file()));
    for path in existing.chain(appended.filter(|path| path.is_file())) {
        print_note(input, &format!("its sidecar file {} is not read, so keep it", path.display()));
    }
}
