//! The 5/3 and 9/7 wavelet transforms by lifting (T.800 Annex F), on strips of lines.
//!
//! A *line* is one row of a resolution in working memory, and a *strip* is a line batch: a few lines that one call
//! processes. It is internal to a pipeline, whereas the driver's strips are the rows that its caller passes or
//! receives, which are usually many more. Analysis transforms vertically and then horizontally, and synthesis in the
//! reverse order. The horizontal pass also applies the 9/7 gains and the quantisation step (T.800 Annex E).
//!
//! A *lifting step* updates each sample of one parity from its two neighbours. The 5/3 wavelet has `STEPS = 2` of them
//! ([`STEPS_53`]), and the 9/7 wavelet has `STEPS = 4` ([`STEPS_97`]). An output therefore depends on at most `STEPS`
//! inputs on each side.
//!
//! # Vertical lifting iterations
//!
//! The vertical transform runs in place in a *ring buffer* of lines, and applies all steps in one pass. The *lifting
//! iteration* at row `p` consumes the new rows `p - 1` and `p`, and applies each step `k` to row `p - 1 - k`:
//!
//! ```text
//! row      p-5    p-4    p-3    p-2    p-1     p           (9/7)
//! step 0                         o----> * <----o           * is updated from the rows o
//! step 1                  o----> * <----o
//! step 2           o----> * <----o
//! step 3    o----> * <----o
//!                 \_________/
//!                  now final
//! ```
//!
//! The newer neighbour comes from the previous step of this iteration, and the older one from the previous iteration.
//! Afterwards, rows `p - STEPS` and `p - STEPS + 1` are final. `p` advances by 2; it is even in analysis, and odd in
//! synthesis. Iterations continue past the last row until that row is final.
//!
//! # Reproducibility
//!
//! Floating-point operations are never fused or reordered, so every instruction set produces the same bits.

mod chunk;
mod horizontal;
mod horizontal_filter;
mod lifting;
mod precision;
mod strip;
mod vertical;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused, reason = "no SIMD backend"))]
mod zero_rows;

pub(crate) use chunk::LiftingScratch;
pub(crate) use horizontal::HorizontalTransform;
pub(crate) use lifting::SCALING_FACTOR;
pub(crate) use lifting::analysis_gains;
pub use lifting::{LiftingOperand, STEPS_53, STEPS_97, apply_lifting_step, scale_single_odd_sample};
pub(crate) use precision::Precision;
pub(crate) use strip::{LEADING_PADDING, Strip, SubbandPair, TRAILING_PADDING};
pub(crate) use vertical::{LineRingBuffer, lift_rows};
