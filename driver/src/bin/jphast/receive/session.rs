//! Turns the datagrams at one port into frames, without I/O or a clock of its own.
//!
//! One stream is current. Other datagrams are deferred, because they may be the start of its successor. A source takes
//! over when it has sent the start of a codestream and the current stream has stopped, and its deferred datagrams are
//! then processed. So neither a restart nor the loss of the very first Main packet costs a frame.

use super::datagram::{Datagram, SourceId};
use super::frame::{Frame, FrameAssembler};
use super::reorder::{Arrival, ReorderBuffer};
use jphast_core::rtp::Header;
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

/// A stream has stopped if it has sent nothing new for this long, in addition to the latency.
const STREAM_TIMEOUT: Duration = Duration::from_millis(300);
/// A frame ends without its last datagram if the stream has sent nothing for this long, in addition to the latency.
const FRAME_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit of [`Session::other_sources`].
const MAX_OTHER_SOURCES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The time to wait for a missing datagram.
    pub latency: Duration,
    /// The maximum number of bytes in a frame, and in each queue.
    pub max_len: usize,
}

/// The events that do not belong to a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SessionCounts {
    /// The datagrams that were duplicates, or came after they had been counted as lost.
    pub redundant: u64,
    /// The datagrams that were malformed, or did not belong to the stream.
    pub ignored: u64,
    pub streams: u64,
    /// The datagrams after the end of the last stream whose source has sent no header. They count as lost.
    pub headerless: u64,
}

struct Stream {
    source_id: SourceId,
    reorder_buffer: ReorderBuffer,
    assembler: FrameAssembler,
    /// The arrival of the last datagram that was new.
    last_arrival: Duration,
}

/// What a source has sent since the current stream's last datagram.
#[derive(Default)]
struct SourceActivity {
    datagram_count: u64,
    /// The sequence number of a datagram that starts a codestream.
    start_number: Option<u32>,
}

pub struct Session {
    limits: Limits,
    stream: Option<Stream>,
    deferred: VecDeque<Datagram>,
    deferred_len: usize,
    other_sources: BTreeMap<SourceId, SourceActivity>,
    /// The first of `other_sources` that qualifies as a stream, and one of its sequence numbers.
    successor: Option<(SourceId, u32)>,
    /// The frames that have ended, for the caller to remove.
    pub frames: VecDeque<Frame>,
    pub counts: SessionCounts,
}

impl Session {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            stream: None,
            deferred: VecDeque::new(),
            deferred_len: 0,
            other_sources: BTreeMap::new(),
            successor: None,
            frames: VecDeque::new(),
            counts: SessionCounts::default(),
        }
    }

    /// Returns the time of the last datagram that continued a stream, or 0.
    pub fn last_arrival(&self) -> Duration {
        self.stream.as_ref().map_or(Duration::ZERO, |stream| stream.last_arrival)
    }

    /// Accepts any `bytes`. Call [`Self::advance_to`] afterwards.
    pub fn add_datagram(&mut self, bytes: &[u8], sender: SocketAddr, arrival: Duration) {
        match Header::parse(bytes) {
            Ok((header, payload)) => self.route(Datagram { sender, header, payload: payload.to_vec(), arrival }),
            Err(_) => self.counts.ignored += 1,
        }
    }

    /// Ends the frames that are complete, and those whose missing datagrams are overdue at `now`.
    pub fn advance_to(&mut self, now: Duration) {
        while let Some((source_id, sequence_number)) = self.successor
            && self.stream.as_ref().is_none_or(|stream| stream.source_id == source_id || self.is_stopped_at(now))
        {
            self.start_stream(source_id, sequence_number);
        }
        self.release_datagrams(now);
    }

    /// Ends all frames.
    pub fn finish(&mut self) {
        self.advance_to(Duration::MAX);
        let stream_end = self.last_arrival();
        for datagram in self.deferred.drain(..) {
            let is_late = datagram.arrival > stream_end + self.limits.latency;
            *if is_late { &mut self.counts.headerless } else { &mut self.counts.ignored } += 1;
        }
    }

    fn is_stopped_at(&self, time: Duration) -> bool {
        time > self.last_arrival() + self.limits.latency + STREAM_TIMEOUT
    }

    fn route(&mut self, datagram: Datagram) {
        let was_stopped = self.is_stopped_at(datagram.arrival);
        let Some(stream) = self.stream.as_mut().filter(|stream| stream.source_id == datagram.source_id()) else {
            return self.defer(datagram);
        };
        match stream.reorder_buffer.classify(&datagram.header) {
            Arrival::New => {
                stream.last_arrival = datagram.arrival;
                stream.reorder_buffer.insert(datagram);
                self.other_sources.clear();
                self.successor = None;
                self.discard_deferred();
            }
            Arrival::Redundant if !was_stopped => self.counts.redundant += 1,
            // A sender without random numbers repeats its own after a restart.
            Arrival::Redundant | Arrival::Discontinuous => self.defer(datagram),
        }
    }

    fn defer(&mut self, datagram: Datagram) {
        if self.other_sources.len() == MAX_OTHER_SOURCES {
            self.other_sources.clear();
        }
        let Header { sequence_number, ends_frame, .. } = datagram.header;
        let activity = self.other_sources.entry(datagram.source_id()).or_default();
        activity.datagram_count += 1;
        activity.start_number = activity.start_number.or(datagram.starts_codestream().then_some(sequence_number));
        // A single datagram is a stream only if it is a complete frame.
        let start_number = activity.start_number.filter(|_| activity.datagram_count > 1 || ends_frame);
        self.successor = self.successor.or(start_number.map(|number| (datagram.source_id(), number)));
        self.deferred_len += datagram.memory_len();
        self.deferred.push_back(datagram);
        self.discard_deferred();
    }

    /// Discards the deferred datagrams that exceed the memory limit, or that precede the stream by over the latency.
    fn discard_deferred(&mut self) {
        let min_arrival = self.last_arrival().saturating_sub(self.limits.latency);
        while let Some(datagram) = self
            .deferred
            .pop_front_if(|datagram| datagram.arrival < min_arrival || self.deferred_len > self.limits.max_len)
        {
            self.deferred_len -= datagram.memory_len();
            self.counts.ignored += 1;
        }
    }

    fn start_stream(&mut self, source_id: SourceId, sequence_number: u32) {
        self.release_datagrams(Duration::MAX);
        let deferred = std::mem::take(&mut self.deferred);
        self.stream = Some(Stream {
            source_id,
            reorder_buffer: ReorderBuffer::new(sequence_number),
            assembler: FrameAssembler::new(self.counts.streams, self.limits.max_len),
            last_arrival: Duration::ZERO,
        });
        self.counts.streams += 1;
        self.deferred_len = 0;
        self.other_sources.clear();
        self.successor = None;
        deferred.into_iter().for_each(|datagram| self.route(datagram));
    }

    fn release_datagrams(&mut self, now: Duration) {
        let Some(stream) = &mut self.stream else { return };
        let max_arrival = now.checked_sub(self.limits.latency);
        while let Some((datagram, lost_count)) = stream.reorder_buffer.release_next(max_arrival, self.limits.max_len) {
            stream.assembler.add_datagram(&datagram, lost_count, &mut self.frames);
        }
        if max_arrival > Some(stream.last_arrival + FRAME_TIMEOUT) {
            stream.assembler.close_frame(&mut self.frames);
        }
    }
}
