//! The tests that compare instruction sets. CI also runs this binary on emulated AVX-512 and NEON.

mod block_coder;
mod golden_model;
mod lane_widths;
mod reference_vectors;
mod same_bytes;
