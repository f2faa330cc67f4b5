//! Tests of reassembly and repair, with a simulated clock and no socket.

mod camera_sender;
mod camera_streams;
mod other_senders;

use super::recovery::{Outcome, Recovery};
use super::session::{Limits, Session, SessionCounts};
use crate::arguments::Fill;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

const LIMITS: Limits = Limits { latency: Duration::from_millis(200), max_len: 1 << 20 };
const DATAGRAM_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Debug, PartialEq)]
enum Received {
    Intact(Vec<u8>),
    Damaged { codestream: Vec<u8>, rows: Vec<Range<u32>>, lost_count: u64, copied_count: u64 },
    Lost(String),
}

struct TestReceiver {
    session: Session,
    limits: Limits,
    now: Duration,
}

impl TestReceiver {
    fn new(limits: Limits) -> Self {
        Self { session: Session::new(limits), limits, now: Duration::ZERO }
    }

    fn add_datagrams(&mut self, datagrams: &[impl AsRef<[u8]>]) {
        for datagram in datagrams {
            self.session.add_datagram(datagram.as_ref(), SocketAddr::from((Ipv4Addr::LOCALHOST, 1)), self.now);
            self.wait(DATAGRAM_INTERVAL);
        }
    }

    fn wait(&mut self, duration: Duration) {
        self.now += duration;
        self.session.advance_to(self.now);
    }

    fn finish(mut self, fill: Fill) -> (Vec<Received>, SessionCounts) {
        self.session.finish();
        let mut results = Vec::new();
        let mut add_result = |_: &_, outcome: Outcome| {
            results.push(match outcome {
                Outcome::Intact(codestream) => Received::Intact(codestream.to_vec()),
                Outcome::Damaged(codestream, damage) => Received::Damaged {
                    codestream: codestream.to_vec(),
                    rows: damage.rows.iter().map(|rows| rows.range()).collect(),
                    lost_count: damage.lost_packet_count,
                    copied_count: damage.copied_packet_count,
                },
                Outcome::Lost(error) => Received::Lost(error.to_string()),
            });
            Ok(())
        };
        let mut recovery = Recovery::new(fill, self.limits.max_len);
        self.session.frames.into_iter().for_each(|frame| recovery.add_frame(frame, &mut add_result).unwrap());
        recovery.abandon_waiting_frames(&mut add_result).unwrap();
        (results, self.session.counts)
    }
}

fn receive(datagrams: &[impl AsRef<[u8]>], fill: Fill) -> Vec<Received> {
    let mut receiver = TestReceiver::new(LIMITS);
    receiver.add_datagrams(datagrams);
    receiver.finish(fill).0
}

/// Checks that `received` is a regular codestream that differs from `original` only in the rows that it reports, and
/// returns their number.
#[track_caller]
fn check_damage(received: &Received, original: &[u8]) -> usize {
    let Received::Damaged { codestream, rows, .. } = received else { panic!("expected damage, got {received:?}") };
    let mut decoder = jphast::Decoder::new().threads(1).backend(jphast::Backend::Cpu);
    let actual = decoder.decode::<u16>(&codestream[..]).unwrap();
    assert_eq!(decoder.irregularities(), jphast::Irregularities::NONE);
    let expected = decoder.decode::<u16>(original).unwrap();
    assert_eq!(actual.format(), expected.format());
    for (index, component) in expected.format().components.iter().enumerate() {
        let [x_step, y_step] = component.subsampling.map(u32::from);
        let width = expected.format().width.div_ceil(x_step);
        for (position, (actual, expected)) in (0..).zip(actual.component(index).zip(expected.component(index))) {
            let row = position / width * y_step;
            assert!(actual == expected || rows.iter().any(|rows| rows.contains(&row)), "row {row} is not in {rows:?}");
        }
    }
    rows.iter().map(Range::len).sum()
}
