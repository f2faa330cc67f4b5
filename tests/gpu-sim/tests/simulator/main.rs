//! Tests of the simulator on kernels of a few instructions.

mod counts;
mod detectors;
mod harness;
mod instructions;
