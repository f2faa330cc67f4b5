//! Tests of the firmware, the simulated board and the `jphast-firmware-sim` command.

mod command;
mod cortex_m;
mod flash;
mod frame_metadata;
mod harness;
mod link;
mod log_format;
mod main_loop;
mod nor_log;
mod playback;
mod rtp;
