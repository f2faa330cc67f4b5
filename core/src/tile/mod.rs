//! The structure of a tile: resolutions, subbands, precincts, code-blocks and the order of packets (T.800 Annex B).
//!
//! [`build_resolutions`] turns a tile's [`CodingParameters`] into a table with one [`Resolution`] for each resolution
//! of each component. The table assigns an index to every code-block and precinct of the tile, so the other stages of
//! the codec exchange plain arrays. [`Progression`] iterates over the table's packets.

mod order;
mod parameters;
mod progression;
mod resolution;
mod table;

pub use order::Order;
pub use parameters::{CodingParameters, ComponentStyle, MAX_LEVELS, TileComponent, TileStyle};
pub(crate) use progression::ProgressionVolume;
pub use progression::{Packet, Progression};
pub use resolution::{Band, Resolution};
pub use table::{Tile, build_cropped_resolutions, build_resolutions, count_resolutions};
