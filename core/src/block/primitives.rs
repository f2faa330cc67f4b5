//! The individual steps of the HT block coder, exported for the GPU kernels, which schedule them differently.

pub use super::decode_rules::{Codeword, UVlcMode, reconstruct_cleanup, reconstruct_magref, reconstruct_sigprop};
pub use super::mel::MelReader;
pub use super::quad::{
    BitString, Quad, QuadCode, QuadEntry, QuadNeighbours, UVlcTable, drop_bit_planes, magnitude_exponent,
};
pub use super::segment::{SCUP_PLACEHOLDER, UnterminatedStream, finish_cleanup, finish_refinement, parse_suffix_len};
pub use super::sigprop_group::{SigPropGroup, iter_set_bits};
