//! Writes a file (T.800 Annex A, T.814 Annex A). Every encoder and the transcoder assemble their output here.
//!
//! | Part of the file | Written by |
//! |---|---|
//! | boxes, SOC and main header | [`CodestreamWriter::start`] |
//! | tile-parts, from coded blocks | [`TileWriter`] |
//! | tile-parts, from coded packets | [`TilePartWriter`] |
//! | EOC, and the lengths in TLM | [`CodestreamWriter`] |

mod codestream;
mod file_header;
mod framing;
mod tile;
mod tile_part;

pub use codestream::{CodestreamWriter, TlmLayout};
pub(crate) use file_header::FileHeader;
pub use framing::Framing;
pub use tile::{CodedHeader, CodedHeaderSource, TileOutput, TileWriter, code_packet_header};
pub(crate) use tile::{compute_max_block_data_len, compute_max_packets_len};
pub(crate) use tile_part::write_open_ended_header;
pub use tile_part::{PacketLength, PacketOutput, TilePartLens, TilePartWriter};
