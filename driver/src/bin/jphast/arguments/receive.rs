//! The options of `receive`.

use super::values::make_range_parser;
use clap::{Args, ValueEnum};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub const EXAMPLES: &str = "\
Frames are stored as 00000000.j2c, 00000001.j2c and so on, after any that the directory already has.
A frame that has lost data is stored as 00000002-damaged.j2c, and makes the exit status 1.

Examples:
  jphast receive 127.0.0.1:5004 frames/                  until Ctrl-C
  jphast receive 192.0.2.7:5004 frames/ --frames 100 --timeout 5 --json";

/// What replaces the lost packets of a frame.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Fill {
    /// The same packets of the previous frame, if it has the same coding parameters
    Previous,
    /// Empty packets, which decode as blurred or grey areas
    Empty,
}

#[derive(Args)]
pub struct ReceiveArgs {
    /// The local IP address and the UDP port to listen on; port 0 selects a free one
    #[arg(value_parser = parse_address)]
    pub address: SocketAddr,
    /// The directory for the frames, which is created if its name ends in /
    pub directory: PathBuf,
    /// Stop after N frames
    #[arg(long, value_name = "N", value_parser = make_range_parser(1, u64::MAX))]
    pub frames: Option<u64>,
    /// Stop when the stream has sent nothing for this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    /// Wait this long for a reordered datagram before it counts as lost
    #[arg(long, value_name = "MS", default_value = "200", value_parser = make_range_parser(1, 60_000u64))]
    pub latency: u64,
    /// What replaces lost packets
    #[arg(long, value_enum, default_value = "previous")]
    pub fill: Fill,
    /// The maximum size of a frame, and of each queue
    #[arg(long, value_name = "MiB", default_value = "64", value_parser = make_range_parser(1, 2047usize))]
    pub max_frame_size: usize,
    /// Print a line of JSON for each frame, and one for the summary
    #[arg(long)]
    pub json: bool,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address: SocketAddr = text.parse().or(Err("expected an IP address and a port, such as 127.0.0.1:5004"))?;
    if address.ip().is_multicast() {
        Err("expected a unicast address; multicast is not supported")
    } else {
        Ok(address)
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}
