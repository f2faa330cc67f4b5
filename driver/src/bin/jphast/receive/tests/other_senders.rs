//! Streams with features that jphast does not send. Their headers are written here from the figures of the RFCs.

use super::*;
use jphast::{Component, Container, Format, Framing, Image, Order, Settings};

const SIDE: u32 = 64;
const BODY_PAYLOAD_LEN: usize = 150;

#[derive(Default)]
struct Sender {
    sequence_number: u32,
    datagrams: Vec<Vec<u8>>,
}

impl Sender {
    /// Adds a datagram with a CSRC, a header extension, RTP padding and a PTSTAMP. A Main packet also has XTRAB and
    /// reserved bits.
    fn send_payload(&mut self, [mh, tp, marker]: [u8; 3], timestamp: u32, payload: &[u8]) {
        let [_, eseq, sequence_high, sequence_low] = (65_530 + self.sequence_number).to_be_bytes();
        let mut datagram = vec![0b1011_0001, marker << 7 | 112, sequence_high, sequence_low];
        datagram.extend(timestamp.to_be_bytes());
        datagram.extend(b"SSRCCSRC\xBE\xDE\x00\x01word");
        match mh {
            0 => datagram.extend([tp << 3, 0x0A, 0xBC, eseq, 0, 0, 0, 0]),
            _ => datagram.extend([mh << 6 | tp << 3, 0x9A, 0xBC, eseq, 0x1E, 0, 0, 0, 0xFF, 0xD9, 0xFF, 0xD9]),
        }
        datagram.extend(payload);
        datagram.extend([0xFF, 0xD9, 3]);
        self.datagrams.push(datagram);
        self.sequence_number += 1;
    }

    /// The last Main packet also has bytes after SOD. Padding follows EOC, in its datagram and in a further one.
    fn send_frame(&mut self, codestream: &[u8], timestamp: u32, tp: u8) {
        let header_len = codestream.windows(2).position(|bytes| bytes == [0xFF, 0x93]).unwrap() + 2;
        let (main, body) = codestream.split_at(header_len + 5);
        self.send_payload([1, tp, 0], timestamp, &main[..3]);
        self.send_payload([2, tp, 0], timestamp, &main[3..]);
        let (body, tail) = body.split_at(body.len() - 10);
        body.chunks(BODY_PAYLOAD_LEN).for_each(|payload| self.send_payload([0, tp, 0], timestamp, payload));
        self.send_payload([0, tp, 1], timestamp, &[tail, &[0, 0, 1]].concat());
        self.send_payload([0, tp, 0], timestamp, &[0; 9]);
    }
}

fn encode_noise(settings: &Settings, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let samples: Vec<_> = (0..SIDE * SIDE).map(|_| random.u8(..16)).collect();
    let image = Image::interleaved(Format::new(SIDE, SIDE, vec![Component::unsigned(8)]), samples).unwrap();
    jphast::encode(&image, &Settings { container: Container::Codestream, levels: 2, ..settings.clone() }).unwrap()
}

fn make_tiled_settings() -> Settings {
    let framing = Framing { sop: true, plt: true, tlm: true, tile_parts: true, ..Framing::default() };
    Settings { tile: Some([SIDE, 16]), framing, ..Settings::default() }
}

#[test]
fn stores_tiled_frames_and_segments_exactly() {
    let codestreams = [0, 1, 2, 3].map(|seed| encode_noise(&make_tiled_settings(), seed));
    let mut sender = Sender::default();
    // The two segments of a frame have the same timestamp.
    for (codestream, (timestamp, tp)) in codestreams.iter().zip([(0, 0), (3000, 5), (3000, 6), (6000, 1)]) {
        sender.send_frame(codestream, timestamp, tp);
    }
    assert_eq!(receive(&sender.datagrams, Fill::Previous), codestreams.map(Received::Intact));
}

#[test]
fn resumes_at_next_tile_after_loss() {
    let codestreams = [0, 1].map(|seed| encode_noise(&make_tiled_settings(), seed));
    let mut sender = Sender::default();
    sender.send_frame(&codestreams[0], 0, 0);
    let first_body_index = sender.datagrams.len() + 2;
    sender.send_frame(&codestreams[1], 3000, 0);
    for index in first_body_index - 2..sender.datagrams.len() - 1 {
        let mut datagrams = sender.datagrams.clone();
        datagrams.remove(index);
        for fill in [Fill::Previous, Fill::Empty] {
            let received = receive(&datagrams, fill);
            assert_eq!(received.len(), 2);
            let row_count = check_damage(&received[1], &codestreams[1]);
            // Without R, another frame's header is only a guess.
            assert!(if index < first_body_index { row_count == 64 } else { row_count <= 32 }, "{index}: {row_count}");
        }
    }
}

#[test]
fn retains_packets_before_loss_without_resync_points() {
    let layered = include_bytes!("../../../../../../tests/vectors/part1/layers.j2k").to_vec();
    for codestream in [layered, encode_noise(&Settings { order: Order::Lrcp, ..Settings::default() }, 0)] {
        let mut sender = Sender::default();
        sender.send_frame(&codestream, 0, 0);
        let count_lost_packets = |index| {
            let mut datagrams = sender.datagrams.clone();
            datagrams.remove(index);
            let received = receive(&datagrams, Fill::Previous).remove(0);
            check_damage(&received, &codestream);
            if let Received::Damaged { lost_count, .. } = received { lost_count } else { 0 }
        };
        assert!(count_lost_packets(sender.datagrams.len() - 2) < count_lost_packets(2));
    }
}

#[test]
fn marks_frames_that_rely_on_block_cache() {
    const FLAGS_OFFSET: usize = 28;
    let codestream = encode_noise(&Settings::default(), 0);
    let mut sender = Sender::default();
    sender.send_frame(&codestream, 0, 0);
    sender.datagrams[..2].iter_mut().for_each(|datagram| datagram[FLAGS_OFFSET] |= 0b1010_0000);
    assert_eq!(check_damage(&receive(&sender.datagrams, Fill::Previous)[0], &codestream), SIDE as usize);
}

#[test]
fn drops_comments_of_other_frame_with_its_header() {
    const COMMENT: &[u8] = b"\xFF\x64\x00\x0A\x00\x01time=1";
    const SIZ_END: usize = 45;
    let mut codestream = encode_noise(&Settings::default(), 0);
    codestream.splice(SIZ_END..SIZ_END, COMMENT.iter().copied());
    let mut sender = Sender::default();
    (0..3).for_each(|index| sender.send_frame(&codestream, 3000 * index, 0));
    let frame_len = sender.datagrams.len() / 3;
    sender.datagrams.remove(2 * frame_len);
    sender.datagrams.remove(frame_len + 3);
    let has_comment = |received: &Received| match received {
        Received::Damaged { codestream, .. } => codestream.windows(COMMENT.len()).any(|bytes| bytes == COMMENT),
        _ => panic!("expected damage, got {received:?}"),
    };
    assert_eq!(
        receive(&sender.datagrams, Fill::Previous)[1..].iter().map(has_comment).collect::<Vec<_>>(),
        [true, false]
    );
}
