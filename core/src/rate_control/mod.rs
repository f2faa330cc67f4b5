//! Rate control: encoding an image into at most a given number of bytes.
//!
//! The image is transformed once, with the finest steps of a [`StepTable`], and the caller buffers the coefficients of
//! each code-block ([`BufferedBlock`]). [`Histogram`]s of their magnitudes predict the size of each subband at each
//! step. The [`RateController`] selects the steps, has the caller requantise and encode the blocks, and truncates
//! coding passes if the file is still too long.
//!
//! Every decision depends only on integer sums and breaks ties by index, so the output does not depend on the machine
//! or on the number of threads. The caller supplies memory and threads through a [`RateControlBackend`].

mod backend;
mod buffered_block;
mod controller;
mod requantise;
mod size_model;
mod step_table;
mod truncation;

pub use backend::{BlockCoefficients, RateControlBackend};
pub use buffered_block::BufferedBlock;
pub use controller::{RateController, SizeTarget};
pub use requantise::{Requantisation, RequantisingEncoder};
pub use size_model::{Histogram, QuadSampling, estimate_block_bits};

pub use step_table::{StepIndex, StepTable};
