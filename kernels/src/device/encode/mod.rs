//! The encoder's kernels. In launch order: [`analysis`] (samples to quantised subbands), [`block`] (subbands to bit
//! streams in slots), [`headers`] (packet headers) and [`gather`] (slots and headers to the output).

pub mod analysis;
mod bit_writer;
pub mod block;
mod cleanup;
pub mod gather;
pub mod headers;
mod refinement;
