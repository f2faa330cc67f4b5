//! The codestream parser (T.800 Annex A, as T.814 Annex A extends it).
//!
//! Parsing has three steps, none of which allocates or copies coded data:
//! 1. [`Codestream::read`] validates the boxes and the main header.
//! 2. [`Codestream::find_tile_parts`] locates the tile-parts.
//! 3. [`TileReader::read_packets`] parses a tile's packet headers, and records where each code-block's bytes are.

mod coding_style;
mod colour;
pub(crate) mod header;
mod length_markers;
mod packed_headers;
mod packet_reader;
mod packet_stream;
mod parameters;
mod quantisation;
mod read;
mod request;
pub(crate) mod segment;
mod siz;
mod splitter;
#[cfg(test)]
mod tests;
mod tile_part;
mod tile_part_scan;
mod tile_reader;
mod traversal;

pub use length_markers::PacketLens;
pub(crate) use packet_stream::PacketStream;
pub use parameters::TileParameters;
pub use read::Codestream;
pub use request::{DecodeWindow, Request};
pub use splitter::{PacketSplitter, take_marker_segment};
pub use tile_part::TilePart;
pub use tile_part_scan::TilePartScan;
pub use tile_reader::{PacketBufferSizes, PacketScan, TableKey, TileReader};
