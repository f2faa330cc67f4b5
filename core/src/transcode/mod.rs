//! Transcodes a file to HT code-blocks without changing any coefficient. The tiles, the wavelet and the quantisation
//! steps are preserved.
//!
//! [`BlockTranscoder`] produces each code-block's HT set, [`Codestream`](crate::Codestream) rewrites the headers, and
//! [`BoxRewriter`] rewrites the boxes.

mod blocks;
mod boxes;
mod headers;

pub use blocks::BlockTranscoder;
pub use boxes::BoxRewriter;
pub use headers::Capabilities;
