//! Streams from the core's packetiser.

use super::camera_sender::*;
use super::*;
use jphast_core::Bayer;
use jphast_core::camera::{Packing, Pixels, Setup};
use jphast_core::rtp::{ColourCodes, Header, Packetiser, PayloadKind, StreamConfig, StreamError};

const GREY: Setup = Setup::new(40, 64, Pixels::Grey, Packing::U8);
const DATAGRAM_LEN: usize = 200;

fn list_intact(frames: &[SentFrame]) -> Vec<Received> {
    frames.iter().map(|frame| Received::Intact(frame.codestream.clone())).collect()
}

/// Receives `frames` without datagram `datagram_index` of frame `frame_index`.
fn receive_with_loss(frames: &[SentFrame], frame_index: usize, datagram_index: usize, fill: Fill) -> Vec<Received> {
    let mut datagrams = list_datagrams(frames);
    datagrams.remove(list_datagrams(&frames[..frame_index]).len() + datagram_index);
    receive(&datagrams, fill)
}

#[test]
fn reassembles_datagrams_of_every_length() {
    let setup = Setup::new(8, 20, Pixels::Grey, Packing::U8);
    for datagram_len in 25..160 {
        let config = StreamConfig { resync_interval: datagram_len as u32 % 3 * 20, ..STREAM };
        let frames = send_frames(&setup, config, datagram_len, 2);
        assert!(frames.iter().all(|frame| frame.datagrams.last().unwrap()[Header::LEN..].ends_with(&[0xFF, 0xD9])));
        assert_eq!(receive(&list_datagrams(&frames), Fill::Previous), list_intact(&frames), "{datagram_len}");
    }
}

#[test]
fn declares_colour_space_and_rejects_invalid_streams() {
    let colour = Some(ColourCodes { primaries: 9, transfer: 16, matrix: 1, is_full_range: true });
    let config = StreamConfig { colour, ..STREAM };
    let datagram = &send_frames(&GREY, config, DATAGRAM_LEN, 1)[0].datagrams[0];
    assert_eq!(datagram[16..20], [0b1100_0001, 9, 16, 1]);
    assert!(matches!(Header::parse(datagram).unwrap().0.kind, PayloadKind::Main(fields) if fields.colour == colour));

    let cases = [
        (Setup { pixels: Pixels::Bayer(Bayer::Rggb), ..GREY }, config, StreamError::BayerColour),
        (Setup { container: jphast::Container::Jph, ..GREY }, STREAM, StreamError::Container),
        (GREY, StreamConfig { payload_type: 72, ..STREAM }, StreamError::PayloadType(72)),
    ];
    for (setup, config, expected) in cases {
        assert_eq!(Packetiser::new(&setup, config, &mut [0; DATAGRAM_LEN]).unwrap_err(), expected);
    }
}

#[test]
fn any_lost_datagram_costs_at_most_one_stripe() {
    let setups = [
        Setup::new(132, 64, Pixels::Grey, Packing::U8),
        Setup::new(16, 96, Pixels::Bayer(Bayer::Gbrg), Packing::Raw12).with_low_memory(),
        Setup::new(132, 80, Pixels::Yuv420, Packing::U8).with_limit(1500),
    ];
    for setup in setups {
        let frames = send_frames(&setup, StreamConfig { resync_interval: 600, ..STREAM }, 400, 2);
        // A stripe's coefficients also reach the neighbouring rows, through the 9/7 filter at most.
        let margin = (4 << setup.select_levels()) * setup.stripe_lines() / u32::from(setup.select_stripe());
        let max_row_count = (setup.stripe_lines() + 2 * margin) as usize;
        for (frame_index, fill) in [(0, Fill::Empty), (1, Fill::Previous)] {
            for datagram_index in 0..frames[frame_index].datagrams.len() {
                let mut received = receive_with_loss(&frames, frame_index, datagram_index, fill);
                let damaged = received.remove(frame_index);
                let max_count =
                    frames[0].packet_stripes.iter().filter(|&&stripe_index| stripe_index == 0).count() as u64;
                assert!(matches!(damaged, Received::Damaged { lost_count, .. } if lost_count <= max_count));
                let row_count = check_damage(&damaged, &frames[frame_index].codestream);
                assert!(row_count <= max_row_count && (datagram_index > 0 || row_count == 0), "{row_count} rows");
                assert_eq!(received, list_intact(&frames[1 - frame_index..][..1]));
            }
        }
    }
}

#[test]
fn loses_only_one_precinct_if_all_are_signalled() {
    let setup = Setup::new(300, 20, Pixels::Rgb, Packing::U8).with_limit(1000);
    let frames = send_frames(&setup, StreamConfig { resync_interval: 0, ..STREAM }, 1400, 1);
    for datagram_index in 1..frames[0].datagrams.len() {
        let received = receive_with_loss(&frames, 0, datagram_index, Fill::Previous);
        assert!(matches!(received[..], [Received::Damaged { lost_count: 1, copied_count: 0, .. }]), "{received:?}");
    }
}

#[test]
fn fills_from_previous_frame_only_on_request() {
    let mut frames = send_frames(&GREY, STREAM, DATAGRAM_LEN, 2);
    // Only the header of the second frame arrives.
    frames[1].datagrams.truncate(1);
    let decode_second = |fill| match &receive(&list_datagrams(&frames), fill)[1] {
        Received::Damaged { codestream, .. } => jphast::decode::<u8>(&codestream[..]).unwrap().into_samples(),
        other => panic!("expected damage, got {other:?}"),
    };
    assert_eq!(decode_second(Fill::Previous), jphast::decode::<u8>(&frames[0].codestream[..]).unwrap().samples());
    assert_eq!(decode_second(Fill::Empty), [128; 40 * 64]);
}

#[test]
fn damages_only_frames_with_loss() {
    let frames = send_frames(&GREY, STREAM, DATAGRAM_LEN, 40);
    for seed in 0..10 {
        let (datagrams, has_loss) = impair_network(&frames, seed);
        let received = receive(&datagrams, Fill::Previous);
        assert_eq!(received.len(), frames.len());
        for ((received, frame), has_loss) in received.iter().zip(&frames).zip(has_loss) {
            match has_loss {
                true => _ = check_damage(received, &frame.codestream),
                false => assert_eq!(*received, Received::Intact(frame.codestream.clone())),
            }
        }
    }
}

#[test]
fn sorts_reversed_frames_and_counts_duplicates() {
    let frames = send_frames(&GREY, STREAM, DATAGRAM_LEN, 3);
    let mut datagrams = list_datagrams(&frames);
    datagrams.reverse();
    let mut receiver = TestReceiver::new(LIMITS);
    receiver.add_datagrams(&datagrams);
    receiver.wait(LIMITS.latency);
    assert_eq!(receiver.session.frames.len(), 3);
    receiver.add_datagrams(&datagrams);
    let counts = SessionCounts { redundant: datagrams.len() as u64, ignored: 0, streams: 1, headerless: 0 };
    assert_eq!(receiver.finish(Fill::Previous), (list_intact(&frames), counts));
}

#[test]
fn ends_frame_without_marker_after_timeout() {
    let frames = send_frames(&GREY, STREAM, DATAGRAM_LEN, 1);
    let mut receiver = TestReceiver::new(LIMITS);
    receiver.add_datagrams(frames[0].datagrams.split_last().unwrap().1);
    receiver.wait(Duration::from_secs(9));
    assert!(receiver.session.frames.is_empty());
    receiver.wait(Duration::from_secs(2));
    assert_eq!(receiver.session.frames.len(), 1);
}

#[test]
fn follows_sender_that_restarts() {
    let first_run = send_frames(&GREY, STREAM, DATAGRAM_LEN, 3);
    let restarts = [
        (StreamConfig::new(7, 0), Duration::ZERO),
        (StreamConfig { first_sequence_number: 1 << 22, ..STREAM }, Duration::ZERO),
        (STREAM, Duration::from_secs(1)),
    ];
    for (config, pause) in restarts {
        let second_run = send_frames(&Setup { width: 30, ..GREY }, config, DATAGRAM_LEN, 3);
        let mut receiver = TestReceiver::new(LIMITS);
        // The first run ends within a frame, and the second loses its first Main packet.
        receiver.add_datagrams(list_datagrams(&first_run).split_last().unwrap().1);
        receiver.wait(pause);
        receiver.add_datagrams(&list_datagrams(&second_run)[1..]);
        receiver.wait(Duration::from_secs(1));
        assert_eq!(receiver.session.frames.len(), 6);
        let (received, counts) = receiver.finish(Fill::Previous);
        assert_eq!(counts, SessionCounts { redundant: 0, ignored: 0, streams: 2, headerless: 0 });
        assert_eq!(received[..2], list_intact(&first_run[..2]));
        check_damage(&received[2], &first_run[2].codestream);
        assert_eq!(check_damage(&received[3], &second_run[0].codestream), 0);
        assert_eq!(received[4..], list_intact(&second_run[1..]));
    }
}

#[test]
fn ignores_malformed_datagrams_and_concurrent_stream() {
    let frames = send_frames(&GREY, STREAM, DATAGRAM_LEN, 3);
    let other_frames = send_frames(&GREY, StreamConfig::new(7, 0), DATAGRAM_LEN, 4);
    let mut random = fastrand::Rng::with_seed(1);
    let mut receiver = TestReceiver::new(LIMITS);
    let datagrams = list_datagrams(&frames);
    for (datagram, other_datagram) in datagrams.iter().zip(list_datagrams(&other_frames)) {
        let noise: Vec<_> = (0..random.usize(..60)).map(|_| random.u8(..)).collect();
        let mut extension = datagram.to_vec();
        extension[12] |= 7 << 3;
        receiver.add_datagrams(&[&noise, &extension, &datagram[..19], datagram, other_datagram]);
    }
    let counts = SessionCounts { redundant: 0, ignored: 4 * datagrams.len() as u64, streams: 1, headerless: 0 };
    assert_eq!(receiver.finish(Fill::Previous), (list_intact(&frames), counts));
}

#[test]
fn counts_loss_of_complete_frame() {
    let mut frames = send_frames(&GREY, STREAM, DATAGRAM_LEN, 3);
    let lost_count = frames.remove(1).datagrams.len() as u64;
    let mut receiver = TestReceiver::new(LIMITS);
    receiver.add_datagrams(&list_datagrams(&frames));
    receiver.wait(LIMITS.latency);
    assert_eq!(receiver.session.frames.iter().map(|frame| frame.lost_count).collect::<Vec<_>>(), [0, lost_count]);
    assert_eq!(receiver.finish(Fill::Previous).0, list_intact(&frames));
}

#[test]
fn truncates_frame_that_exceeds_limit() {
    let frames = send_frames(&Setup { height: 640, ..GREY }, STREAM, DATAGRAM_LEN, 1);
    let max_len = frames[0].codestream.len() / 2;
    let mut receiver = TestReceiver::new(Limits { max_len, ..LIMITS });
    receiver.add_datagrams(&frames[0].datagrams);
    assert!(receiver.session.frames[0].data.len() <= max_len);
    let row_count = check_damage(&receiver.finish(Fill::Previous).0[0], &frames[0].codestream);
    assert!((300..450).contains(&row_count), "{row_count}");
}

#[test]
fn rejects_header_that_declares_too_many_packets() {
    const HEIGHT_OFFSETS: [usize; 2] = [12, 28];
    let mut datagrams = send_frames(&GREY, STREAM, DATAGRAM_LEN, 1).remove(0).datagrams;
    HEIGHT_OFFSETS.into_iter().for_each(|offset| datagrams[0][Header::LEN + offset] = 0x7F);
    datagrams.remove(2);
    let message = "its header requires more than the 1048576 bytes of --max-frame-size";
    assert_eq!(receive(&datagrams, Fill::Previous), [Received::Lost(message.into())]);
}

#[test]
fn survives_corrupted_datagrams() {
    let frames = send_frames(&GREY, STREAM, DATAGRAM_LEN, 2);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut datagrams: Vec<_> = list_datagrams(&frames).into_iter().map(Vec::from).collect();
        datagrams.remove(random.usize(..datagrams.len()));
        for datagram in &mut datagrams {
            let is_main = matches!(Header::parse(datagram).unwrap().0.kind, PayloadKind::Main(_));
            let offset = random.usize(..datagram.len() * if is_main { 1 } else { 4 });
            datagram.get_mut(offset).into_iter().for_each(|byte| *byte ^= 1 << random.u8(..8));
        }
        let mut receiver = TestReceiver::new(Limits { max_len: 20_000, ..LIMITS });
        receiver.add_datagrams(&datagrams);
        for received in receiver.finish(Fill::Previous).0 {
            if let Received::Damaged { codestream, .. } = received {
                jphast_core::Codestream::open(&codestream).unwrap();
            }
        }
    }
}

#[test]
fn counts_datagrams_of_restarted_sender_without_header() {
    let second_run = send_frames(&GREY, StreamConfig::new(7, 0), DATAGRAM_LEN, 1);
    let body_datagrams = &list_datagrams(&second_run)[1..];
    let mut receiver = TestReceiver::new(LIMITS);
    receiver.add_datagrams(&list_datagrams(&send_frames(&GREY, STREAM, DATAGRAM_LEN, 1)));
    receiver.wait(Duration::from_secs(1));
    receiver.add_datagrams(body_datagrams);
    assert_eq!(receiver.finish(Fill::Previous).1.headerless, body_datagrams.len() as u64);
}
