//! End-to-end tests of the CPU codec. They are in one binary, because each binary adds build time.

mod bad_input;
mod bayer;
mod camera;
mod colour;
mod decoding;
mod edge_cases;
mod fuzz_targets;
mod high_bit_depth;
mod interoperability;
mod irregular;
mod lossy;
mod part1;
mod playback;
mod profiles;
mod rate_control;
mod rate_controller;
mod raw_planes;
mod remote;
mod reuse;
mod threads;
