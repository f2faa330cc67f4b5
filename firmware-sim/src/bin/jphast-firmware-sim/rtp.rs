//! `--rtp`: sends the datagrams of the simulated board to a UDP address, at the pace of real video.

use crate::outputs;
use anyhow::{Context, Result};
use clap::{Args, value_parser};
use jphast_core::rtp::{CLOCK_RATE, DEFAULT_DATAGRAM_LEN, Header, Packetiser, StreamConfig};
use jphast_firmware_sim::board::{RtpConfig, SimulationConfig};
use jphast_firmware_sim::firmware::{FrameClock, SendFn, StoreError};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A shorter sleep would overrun by more than its duration.
const MIN_SLEEP: Duration = Duration::from_micros(200);

#[derive(Args)]
#[command(next_help_heading = "Video")]
pub struct RtpArguments {
    /// Send the frames as RTP video (RFC 9828) to this IP address and UDP port. There is then no output file
    #[arg(id = "rtp", long, value_name = "ADDRESS", conflicts_with_all = ["link", "flash", "wrap"], value_parser = parse_address)]
    pub address: Option<SocketAddr>,
    /// The frame rate of the timestamps, and the highest at which frames are sent
    #[arg(long, value_name = "RATE", requires = "rtp", default_value = "30", value_parser = parse_frame_rate)]
    fps: f64,
    /// The highest bit rate at which datagrams are sent, in Mbit/s
    #[arg(long, value_name = "N", requires = "rtp", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    mbps: u32,
    /// The maximum length of a datagram, without its UDP and IP headers
    #[arg(long, value_name = "N", requires = "rtp", default_value_t = DEFAULT_DATAGRAM_LEN as u16, value_parser = value_parser!(u16).range(1..))]
    datagram_bytes: u16,
    /// The bytes between resync points within a stripe; 0 signals every precinct
    #[arg(long, value_name = "N", requires = "rtp", default_value_t = StreamConfig::DEFAULT_RESYNC_INTERVAL)]
    resync_bytes: u32,
    /// Write a session description for other receivers to this file
    #[arg(long, value_name = "FILE", requires = "rtp")]
    sdp: Option<PathBuf>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let is_destination =
        |address: &SocketAddr| address.port() != 0 && !address.ip().is_unspecified() && !address.ip().is_multicast();
    text.parse().ok().filter(is_destination).ok_or("expected a unicast IP address and a port, such as 127.0.0.1:5004")
}

fn parse_frame_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.1..=10_000.0).contains(rate)).ok_or("expected a number from 0.1 to 10000")
}

impl RtpArguments {
    /// Returns a stream with new random numbers, as RFC 3550 requires, or no stream without `--rtp`.
    pub fn to_config(&self) -> RtpConfig {
        let frame_ticks = (f64::from(CLOCK_RATE) / self.fps).round() as u32;
        let config = RtpConfig {
            datagram_len: self.datagram_bytes.into(),
            resync_interval: self.resync_bytes,
            ssrc: fastrand::u32(..),
            first_sequence_number: fastrand::u32(..),
            clock: FrameClock { first_timestamp: fastrand::u32(..), frame_ticks },
        };
        self.address.map_or(RtpConfig::OFF, |_| config)
    }

    /// Checks `config`, writes the session description, and opens the socket. Returns `None` without `--rtp`.
    pub fn open(&self, config: &SimulationConfig, input_paths: &[PathBuf], force: bool) -> Result<Option<Transmitter>> {
        let Some(address) = self.address else { return Ok(None) };
        let stream_config = config.rtp.to_stream_config(0);
        Packetiser::new(&config.to_setup(), stream_config, &mut vec![0; self.datagram_bytes.into()])?;
        if let Some(path) = &self.sdp {
            outputs::remove_existing(std::slice::from_ref(path), input_paths, force)?;
            let description = describe_session(address, config, stream_config);
            outputs::write_atomically(path, description.as_bytes())
                .with_context(|| format!("cannot write {path:?}"))?;
        }
        let local_ip: IpAddr = match address.ip() {
            ip if ip.is_loopback() => ip,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        // A connected socket would fail whenever no receiver is running.
        let socket = UdpSocket::bind((local_ip, 0)).with_context(|| format!("cannot open a socket for {address}"))?;
        let pacer = Pacer { bits_per_second: 1e6 * f64::from(self.mbps), frame: None, next_send_time: Instant::now() };
        Ok(Some(Transmitter { socket, address, pacer, error: None, datagram_count: 0, byte_count: 0 }))
    }
}

/// Returns the SDP of the stream (RFC 8866, and RFC 9828 section 9).
fn describe_session(address: SocketAddr, config: &SimulationConfig, stream: StreamConfig) -> String {
    let StreamConfig { ssrc, payload_type, .. } = stream;
    let setup = config.to_setup();
    let ip = format!("IN {} {}", if address.is_ipv4() { "IP4" } else { "IP6" }, address.ip());
    let mut parameters = format!("width={}; height={}; signal=prog", setup.width, setup.height);
    if matches!(setup.depth, 8 | 10 | 12 | 16) {
        parameters += &format!("; sample={}", setup.depth);
    }
    let lines = [
        "v=0".into(),
        format!("o=- {ssrc} 0 {ip}"),
        "s=jphast-firmware-sim".into(),
        format!("c={ip}"),
        "t=0 0".into(),
        format!("m=video {} RTP/AVP {payload_type}", address.port()),
        format!("a=rtpmap:{payload_type} jpeg2000-scl/{CLOCK_RATE}"),
        format!("a=fmtp:{payload_type} {parameters}"),
    ];
    lines.map(|line| line + "\r\n").concat()
}

/// Delays datagrams to keep within the frame rate and the bit rate.
struct Pacer {
    bits_per_second: f64,
    /// The timestamp of the current frame, and the time at which it was due.
    frame: Option<(u32, Instant)>,
    next_send_time: Instant,
}

impl Pacer {
    fn wait_for_slot(&mut self, timestamp: u32, datagram_len: usize) {
        let now = Instant::now();
        let (previous_timestamp, mut frame_time) = self.frame.unwrap_or((timestamp, now));
        if timestamp != previous_timestamp {
            let period = Duration::from_secs(timestamp.wrapping_sub(previous_timestamp).into()) / CLOCK_RATE;
            // A simulation that has fallen behind does not catch up in a burst.
            frame_time = now.max(frame_time + period);
        }
        self.frame = Some((timestamp, frame_time));
        let send_time = self.next_send_time.max(frame_time).max(now - MIN_SLEEP);
        if send_time > now + MIN_SLEEP {
            std::thread::sleep(send_time - now);
        }
        self.next_send_time = send_time + Duration::from_secs_f64(8.0 * datagram_len as f64 / self.bits_per_second);
    }
}

pub struct Transmitter {
    socket: UdpSocket,
    address: SocketAddr,
    pacer: Pacer,
    error: Option<io::Error>,
    pub datagram_count: u64,
    /// The length of the datagrams, with their RTP headers.
    pub byte_count: u64,
}

impl Transmitter {
    /// After an error, [`Self::check_error`] has its cause.
    pub fn send_datagram(&mut self, datagram: &[u8]) -> Result<(), StoreError> {
        let (header, _) = Header::parse(datagram).expect("the packetiser writes valid headers");
        self.pacer.wait_for_slot(header.timestamp, datagram.len());
        if let Err(error) = self.socket.send_to(datagram, self.address) {
            self.error = Some(error);
            return Err(StoreError::Bus);
        }
        self.datagram_count += 1;
        self.byte_count += datagram.len() as u64;
        Ok(())
    }

    pub fn check_error(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err).with_context(|| format!("cannot send to {}", self.address))
    }
}

/// Calls `send` with each datagram in `recording`, where it follows its big-endian 16-bit length.
pub fn send_recorded(mut recording: &[u8], send: &mut SendFn) -> Result<(), StoreError> {
    while let Some((&len, rest)) = recording.split_first_chunk() {
        let (datagram, rest) = rest.split_at(u16::from_be_bytes(len).into());
        send(datagram)?;
        recording = rest;
    }
    Ok(())
}
