//! The line-based pipelines between a tile's samples and its code-blocks: [`Analysis`] for encoding, and [`Synthesis`]
//! for decoding. They schedule the level shift and colour transform (T.800 Annex G), the wavelet (Annex F) and
//! quantisation (Annex E) over the tile's resolutions and code-blocks (Annex B).
//!
//! # Nodes
//!
//! Each resolution of each component has a *node*, and the nodes of one component form a *chain*. A node has a *ring
//! buffer* of lines for the vertical lifting iterations (see `wavelet`), and a *subband buffer* with at least one row
//! of code-blocks for each subband. Memory therefore depends on the tile's width, and not on its height.
//!
//! ```text
//! caller's rows <-> level shift, colour transform
//!                        |
//! node 0:           ring buffer <-> wavelet level <-> HL, LH, HH buffers <-> code-blocks
//!                                        | LL
//! node 1:                           ring buffer <-> wavelet level <-> HL, LH, HH buffers <-> code-blocks
//!                                                        | LL
//! node 2:                                           ring buffer <-> LL buffer <-> code-blocks
//! ```
//!
//! Rows move in strips, the line batches of `wavelet`: one pair of long lines, or as many short lines as amortise the
//! overhead of a call. Analysis pushes each strip down the chain as far as it completes rows. Synthesis pulls each
//! strip up the chain, and decodes code-blocks when a subband buffer is exhausted.
//!
//! # Windows and margins
//!
//! A pipeline covers any rectangle of its tile. At each resolution, it must produce correct results in a *valid
//! rectangle*. It transforms a larger *window*, as if that were the complete signal:
//!
//! ```text
//! |<- margin ->|<------ valid rectangle ------>|<- margin ->|
//! |<----------------------- window ------------------------>|
//! ```
//!
//! The margin is at least the filter's support, or ends at the edge of the tile. Errors from the symmetric extension
//! of the window stay within it, so the results do not depend on how a tile is partitioned. Region decoding, the
//! driver's strips and threads all rely on this.
//!
//! A pipeline also covers any consecutive components: see [`Tile::select_components`](crate::tile::Tile).

mod analysis;
mod block_row;
mod chain;
mod node;
mod plan;
mod progress;
mod state;
mod synthesis;

pub use crate::samples::{ChannelBytes, NullRowSink, NullRowSource, RowSink, RowSource};
pub use analysis::{Analysis, AnalysisStage, BlockSink, QuantisedBlock, StageRegion};
pub use synthesis::{Synthesis, SynthesisStage, TileData, TileRegion};
