//! Restores the order of one stream's datagrams. Those that arrive in order pass without delay.

use super::datagram::Datagram;
use jphast_core::rtp::{CLOCK_RATE, Header};
use std::collections::BTreeMap;
use std::time::Duration;

/// A larger jump of the sequence number means that the sender has restarted (RFC 3550 appendix A.1).
const MAX_SEQUENCE_JUMP: u64 = 1 << 20;
/// The timestamp of a late datagram is at most this far behind.
const MAX_LATE_TICKS: u32 = 60 * CLOCK_RATE;

/// How a datagram relates to those that a [`ReorderBuffer`] has received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    New,
    /// It has been received before, or has already been counted as lost.
    Redundant,
    /// Its numbers do not continue the stream.
    Discontinuous,
}

pub struct ReorderBuffer {
    /// The keys are indexes: sequence numbers that do not wrap.
    waiting: BTreeMap<i64, Datagram>,
    memory_len: usize,
    /// The index of the datagram to release next. Until one has been released, that of any datagram of the stream.
    next_index: i64,
    /// The timestamp of the last datagram that has been released.
    last_timestamp: Option<u32>,
}

impl ReorderBuffer {
    /// `sequence_number` need not be the lowest of the stream.
    pub fn new(sequence_number: u32) -> Self {
        Self { waiting: BTreeMap::new(), memory_len: 0, next_index: sequence_number.into(), last_timestamp: None }
    }

    /// Returns the index that is nearest to `next_index`, among those with the sequence number of `header`.
    fn compute_index(&self, header: &Header) -> i64 {
        const UNUSED_BITS: u32 = i64::BITS - Header::SEQUENCE_BITS;
        let difference = i64::from(header.sequence_number) - self.next_index;
        self.next_index + (difference << UNUSED_BITS >> UNUSED_BITS)
    }

    pub fn classify(&self, header: &Header) -> Arrival {
        let index = self.compute_index(header);
        let previous_timestamp = match self.waiting.get(&index) {
            _ if index.abs_diff(self.next_index) > MAX_SEQUENCE_JUMP => return Arrival::Discontinuous,
            Some(original) => Some(original.header.timestamp),
            None => self.last_timestamp.filter(|_| index < self.next_index),
        };
        match previous_timestamp.map(|timestamp| timestamp.wrapping_sub(header.timestamp)) {
            None => Arrival::New,
            Some(..=MAX_LATE_TICKS) => Arrival::Redundant,
            Some(_) => Arrival::Discontinuous,
        }
    }

    /// `datagram` must be [`Arrival::New`].
    pub fn insert(&mut self, datagram: Datagram) {
        self.memory_len += datagram.memory_len();
        self.waiting.insert(self.compute_index(&datagram.header), datagram);
    }

    /// Removes the first datagram, and returns it with the number of lost ones before it. If earlier ones may still
    /// come, it must have arrived by `max_arrival`, or the buffer must hold more than `max_len` bytes.
    pub fn release_next(&mut self, max_arrival: Option<Duration>, max_len: usize) -> Option<(Datagram, u64)> {
        let entry = self.waiting.first_entry()?;
        let index = *entry.key();
        let lost_count = self.last_timestamp.map(|_| index.abs_diff(self.next_index));
        if lost_count != Some(0) && Some(entry.get().arrival) > max_arrival && self.memory_len <= max_len {
            return None;
        }
        let datagram = entry.remove();
        self.memory_len -= datagram.memory_len();
        self.next_index = index + 1;
        self.last_timestamp = Some(datagram.header.timestamp);
        Some((datagram, lost_count.unwrap_or(0)))
    }
}
