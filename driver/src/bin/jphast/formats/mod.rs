//! Image file formats. Each implements [`reader::ImageReader`], and all but DPX implement [`writer::ImageWriter`].
//!
//! An input's format is detected from its contents, and an output's from its extension. Sample values are never scaled.

pub mod alpha;
mod boxes;
mod byte_order;
pub mod completeness;
mod dpx;
mod exif;
mod frame_pipe;
mod geotiff;
mod ifd;
mod input_image;
mod jpeg;
pub mod losses;
mod output_format;
mod packing;
mod palette;
mod pfm;
mod pgx;
mod png;
mod pnm;
mod raw;
mod reader;
mod sidecars;
mod source_record;
mod tiff;
mod writer;
pub mod y4m;

pub use exif::{find_nodata, has_nodata, is_same_resolution};
pub use frame_pipe::FramePipe;
pub use geotiff::{Window, import_gml};
#[cfg(test)]
pub use input_image::RowReader;
pub use input_image::{InputImage, StreamedImage};
pub use output_format::OutputFormat;
pub use pnm::find_max_value;
pub use reader::{InputPart, list_input_extensions, list_parts, open_image};
pub use sidecars::note_sidecars;
pub use source_record::{find_frame_rate, set_frame_rate};
pub use tiff::{count_source_alphas, has_source_layout};
pub use writer::{OutputImage, PixelSource};

use jphast::{Component, Container, Format};

/// The extensions of the files that `decode` and `transcode` take from a directory.
pub const JPEG2000_EXTENSIONS: &[&str] = &["jph", "jhc", "j2c", "j2k", "jpc", "jp2", "jpf", "jpx"];
/// The extensions of the files that `encode` and `transcode` write.
pub const HTJ2K_EXTENSIONS: &[&str] = &["jph", "j2c", "j2k", "jhc"];

/// `extension` is one of [`HTJ2K_EXTENSIONS`].
pub fn select_container(extension: &str) -> Container {
    if extension == "jph" { Container::Jph } else { Container::Codestream }
}

fn make_unsigned_format(width: u32, height: u32, component_count: usize, depth: u8) -> Format {
    Format::new(width, height, vec![Component::unsigned(depth); component_count])
}
