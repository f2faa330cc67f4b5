//! TIFF. Each tag and trailing byte is preserved, describes only the storage, or causes a rejection.

mod compression;
mod conversion;
mod inventory;
mod layout;
mod pages;
mod photometric;
mod pixel_format;
mod read;
mod rows;
mod sample_format;
mod samples;
mod stack;
mod write;

pub use layout::find_data_end;
pub use stack::has_stale_ome_xml;
pub use write::{can_store, count_source_alphas, has_source_layout, select_depth, serialise_header};

pub struct Tiff;

/// The context of each error in reading a file.
const UNREADABLE: &str = "cannot read this TIFF";
