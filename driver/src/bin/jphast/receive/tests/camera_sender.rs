//! A camera that sends RTP, and a network that loses, reorders and duplicates. The command's tests include this too.

use jphast_core::Simd;
use jphast_core::camera::{Encoder, Setup};
use jphast_core::rtp::{Packetiser, StreamConfig};

pub const FRAME_TICKS: u32 = 3000;
/// The timestamp wraps in the third frame.
pub const FIRST_TIMESTAMP: u32 = u32::MAX - FRAME_TICKS;
/// The extended sequence number wraps within the first frames.
pub const STREAM: StreamConfig = StreamConfig::new(0x1234_5678, (1 << 24) - 20);

#[derive(Default)]
pub struct SentFrame {
    pub codestream: Vec<u8>,
    pub datagrams: Vec<Vec<u8>>,
    /// The index of the stripe of each JPEG 2000 packet.
    pub packet_stripes: Vec<u32>,
}

/// Encodes frames of a noisy moving gradient. `setup` must use all bits of its packing.
pub fn send_frames(setup: &Setup, config: StreamConfig, datagram_len: usize, frame_count: u32) -> Vec<SentFrame> {
    let mut workspace = vec![0; setup.workspace_len(Simd::Scalar)];
    let mut encoder = Encoder::<i16>::new(setup, Simd::Scalar, &mut workspace).unwrap();
    let mut buffer = vec![0; datagram_len];
    let mut packetiser = Packetiser::new(setup, config, &mut buffer).unwrap();
    let mut random = fastrand::Rng::with_seed(config.ssrc.into());
    let line_len = setup.line_len();
    let send_frame = |frame_index: u32| {
        let make_byte = |index| ((index / line_len + index % line_len) as u32 + 3 * frame_index) as u8 ^ random.u8(..8);
        let samples: Vec<_> = (0..line_len * setup.line_count() as usize).map(make_byte).collect();
        let mut input = &samples[..];
        let mut frame = SentFrame::default();
        encoder.restart();
        packetiser.start_frame(FIRST_TIMESTAMP.wrapping_add(frame_index * FRAME_TICKS));
        while !packetiser.is_frame_sent() {
            if let Some(datagram) = packetiser.datagram() {
                frame.datagrams.push(datagram.to_vec());
                packetiser.release_datagram();
                continue;
            }
            let output = packetiser.unfilled();
            let step = encoder.encode_step(input, output).unwrap();
            input = &input[step.consumed..];
            frame.codestream.extend_from_slice(&output[..step.written]);
            frame.packet_stripes.extend(step.packet.map(|packet| packet.stripe_index));
            packetiser.advance(&step);
        }
        frame
    };
    (0..frame_count).map(send_frame).collect()
}

pub fn list_datagrams(frames: &[SentFrame]) -> Vec<&[u8]> {
    frames.iter().flat_map(|frame| &frame.datagrams).map(Vec::as_slice).collect()
}

/// Loses 1% of the datagrams, duplicates 1% and delays 1%. Returns what arrives, and which frames have lost a datagram.
pub fn impair_network(frames: &[SentFrame], seed: u64) -> (Vec<&[u8]>, Vec<bool>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut has_loss = vec![false; frames.len()];
    let mut arrivals = Vec::new();
    let datagrams = frames.iter().enumerate().flat_map(|(index, frame)| std::iter::repeat(index).zip(&frame.datagrams));
    for (time, (frame_index, datagram)) in datagrams.enumerate() {
        let delayed_time = time + random.usize(2..30);
        match random.u8(..100) {
            0 => has_loss[frame_index] = true,
            1 => arrivals.push((delayed_time, datagram)),
            2 => arrivals.extend([(time, datagram), (delayed_time, datagram)]),
            _ => arrivals.push((time, datagram)),
        }
    }
    arrivals.sort_by_key(|(time, _)| *time);
    (arrivals.into_iter().map(|(_, datagram)| datagram.as_slice()).collect(), has_loss)
}
