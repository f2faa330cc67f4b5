//! The HT block coder (T.814 clause 7): encodes the quantisation indices of one code-block, and decodes them.
//!
//! [`Portable`] defines the results, and needs only its 2052 bytes of state. [`Encoder`] and [`Decoder`] give the same
//! results with SIMD code. [`Portable::trace`] exposes the bit streams, and the decisions for each quad.
//!
//! The code uses the names of T.814:
//!
//! | Name | Meaning |
//! |---|---|
//! | quad | 2x2 samples, indexed 0 to 3 down the columns |
//! | mu | a sample's magnitude without the bit-planes below the cleanup pass; the sample is significant if mu > 0 |
//! | E | a sample's exponent: the bit length of `2 * mu - 1`, or 0 |
//! | rho | a quad's significance pattern, with bit `n` for sample `n` |
//! | c_q | a quad's context, 0 to 7, from the significance of its neighbours |
//! | U_q, kappa, u_q | a quad's exponent bound, its predictor, and the coded residual `U_q - kappa` |
//! | e_k, e_1 | the samples whose MagSgn bit `U_q - 1` the CxtVLC codeword gives, and those where that bit is 1 |
//! | MagSgn, MEL, VLC | the bit streams of the cleanup pass |
//! | SigProp, MagRef | the two refinement passes, and their bit streams |
//! | Lcup, Lref | the lengths of the cleanup segment and the refinement segment |
//! | Scup, Pcup | the length of the cleanup segment's MEL and VLC suffix, and its offset `Lcup - Scup` |
//!
//! ```
//! use jphast_core::block::{Block, Coding, Portable, SLOT_LEN, Shape};
//!
//! let shape = Shape::new(4, 2)?;
//! let coding = Coding::lossless(6);
//! let samples: [i32; 8] = [9, 0, -20, 3, 1, 2, 0, 17];
//! let mut coder = Portable::new();
//! let mut slot = [0; SLOT_LEN];
//! let segments = coder.encode(&Block::new(&samples[..], shape, 4)?, coding, &mut slot)?;
//! assert_eq!(segments.cleanup, [0x00, 0xC4, 0x21, 0xC0, 0x00, 0x96, 0xBA, 0x75, 0x00]);
//!
//! let mut decoded = [0; 8];
//! coder.decode(segments, coding, &mut Block::new(&mut decoded[..], shape, 4)?)?;
//! assert_eq!(decoded, samples);
//! # Ok::<(), jphast_core::block::Error>(())
//! ```

mod batch;
mod bits;
mod coding;
mod coefficient;
mod decode_rules;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused, reason = "no SIMD backend"))]
mod decoder;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused, reason = "no SIMD backend"))]
mod encoder;
mod mel;
#[cfg(feature = "part1")]
pub(crate) mod part1;
mod portable;
pub(crate) mod primitives;
mod quad;
mod segment;
mod shape;
mod sigprop_group;
mod style;
mod tables;
mod trace;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused, reason = "no SIMD backend"))]
mod vector;
mod view;

pub use crate::error::block::Error;
pub use batch::{BlockBatch, BlockDecodeJob};
pub use coding::Coding;
pub use coefficient::{Coefficient, SignMagnitude};
pub use decoder::{Decoder, StartedBatch};
pub use encoder::Encoder;
pub(crate) use portable::CleanupState;
pub use portable::{BlockTrace, CleanupBits, CleanupBytes, Portable};
pub(crate) use portable::{CleanupCursor, QuadRow};
pub use segment::{SLOT_LEN, Segments, Slot};
pub(crate) use segment::{SUFFIX_CAPACITY, compute_max_data_len};
pub use shape::Shape;
pub use style::{BlockCoderType, BlockStyle};
pub use trace::{MelStep, QuadTrace, StreamField};
pub use view::{AnyBlock, Block};

/// The maximum number of quads in a block.
const MAX_QUADS: usize = 1024;
/// The maximum number of quads in a row.
const MAX_ROW_QUADS: usize = 512;
