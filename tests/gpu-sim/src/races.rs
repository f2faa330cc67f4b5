//! Data race detection: checks that a barrier orders every two conflicting accesses to a byte.
//!
//! The lanes of a warp count as independent threads, as they are since Volta, and shuffles order nothing. Reads of
//! global memory are not recorded, so a write after a read is not detected there.

use crate::fault::FaultKind;
use crate::memory::{AccessStamp, Buffer};
use crate::warp::{FULL_MASK, WARP_SIZE, lane_indices};

// An `AccessStamp` is `time << TIME_SHIFT | thread_index << THREAD_SHIFT | is_atomic`.
const TIME_SHIFT: u32 = 16;
const THREAD_SHIFT: u32 = 1;
const ATOMIC_FLAG: u64 = 1;

fn stamp_thread(stamp: AccessStamp) -> usize {
    (stamp % (1 << TIME_SHIFT)) as usize >> THREAD_SHIFT
}

/// Returns only the first item if all are equal, or else all items. The bytes of a word nearly always have the same
/// access history, so this saves checking each.
fn collapse_if_uniform<T: PartialEq>(items: &[T]) -> &[T] {
    if items.len() > 1 && items.iter().all(|item| *item == items[0]) { &items[..1] } else { items }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    Load,
    Store { value: u64 },
    Atomic,
}

pub struct Race {
    /// `Race` or `SameValueStore`.
    pub kind: FaultKind,
    pub other_thread: usize,
}

/// The times of a warp's most recent `bar.warp.sync` instructions.
#[derive(Clone, Default)]
struct WarpBarrierTimes {
    /// The last barrier with a full mask.
    all_lanes: u64,
    /// For each pair of lanes, the last barrier with a partial mask that included both.
    lane_pairs: [[u64; WARP_SIZE]; WARP_SIZE],
}

/// A logical clock that advances at each launch, thread block and barrier, with the times of the most recent ones.
#[derive(Default)]
pub struct RaceDetector {
    now: u64,
    launch_start: u64,
    block_start: u64,
    last_block_barrier: u64,
    /// Indexed by warp.
    warp_barriers: Vec<WarpBarrierTimes>,
}

impl RaceDetector {
    fn advance_clock(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn start_launch(&mut self, warp_count: usize) {
        self.launch_start = self.advance_clock();
        self.warp_barriers = vec![WarpBarrierTimes::default(); warp_count];
    }

    pub fn start_block(&mut self) {
        self.block_start = self.advance_clock();
    }

    pub fn record_block_barrier(&mut self) {
        self.last_block_barrier = self.advance_clock();
    }

    pub fn record_warp_barrier(&mut self, warp_index: usize, mask: u32) {
        let now = self.advance_clock();
        let times = &mut self.warp_barriers[warp_index];
        if mask == FULL_MASK {
            times.all_lanes = now;
            return;
        }
        for lane in lane_indices(mask) {
            lane_indices(mask).for_each(|other_lane| times.lane_pairs[lane][other_lane] = now);
        }
    }

    /// Returns whether the access `earlier` is ordered before the current instruction of `thread`.
    fn happens_before(&self, earlier: AccessStamp, thread: usize) -> bool {
        let time = earlier >> TIME_SHIFT;
        let other_thread = stamp_thread(earlier);
        if time < self.block_start {
            // Nothing orders two thread blocks of one launch.
            return time < self.launch_start;
        }
        let barriers = &self.warp_barriers[thread / WARP_SIZE];
        let last_common_warp_barrier =
            || barriers.lane_pairs[thread % WARP_SIZE][other_thread % WARP_SIZE].max(barriers.all_lanes);
        other_thread == thread
            || time < self.last_block_barrier
            || (other_thread / WARP_SIZE == thread / WARP_SIZE && time < last_common_warp_barrier())
    }

    /// Records that `thread` accesses `len` bytes of `buffer` at `offset`, and returns the race that this causes, if
    /// any. It must be called before the bytes are modified.
    pub fn record_access(
        &self,
        buffer: &mut Buffer,
        offset: usize,
        len: usize,
        thread: usize,
        kind: AccessKind,
    ) -> Option<Race> {
        let bytes = offset..offset + len;
        let stamp = self.now << TIME_SHIFT | (thread as u64) << THREAD_SHIFT | u64::from(kind == AccessKind::Atomic);
        let conflicts = |earlier: &AccessStamp| {
            let both_atomic = earlier & stamp & ATOMIC_FLAG != 0;
            !both_atomic && !self.happens_before(*earlier, thread)
        };

        // Local and parameter buffers have no history, and cannot race.
        let last_writes = buffer.last_writes.get(bytes.clone())?;
        let race_with_write = collapse_if_uniform(last_writes).iter().copied().find(conflicts).map(|write| {
            let stores_same_value = kind == AccessKind::Store { value: buffer.load(offset, len).bits };
            let kind = if stores_same_value { FaultKind::SameValueStore } else { FaultKind::Race };
            Race { kind, other_thread: stamp_thread(write) }
        });

        let last_reads = buffer.last_reads.get_mut(bytes.clone()).unwrap_or_default();
        if kind == AccessKind::Load {
            for reads in last_reads {
                let read_by_other_thread = reads[usize::from(stamp_thread(reads[0]) == thread)];
                *reads = [stamp, read_by_other_thread];
            }
            return race_with_write;
        }
        let conflicting_read = collapse_if_uniform(last_reads).as_flattened().iter().copied().find(conflicts);
        buffer.last_writes[bytes].fill(stamp);
        conflicting_read
            .map(|read| Race { kind: FaultKind::Race, other_thread: stamp_thread(read) })
            .or(race_with_write)
    }
}
