//! Warp-wide primitives. All 32 lanes must make each call, except to [`lane_index`] and [`strided_indices`].

use crate::WARP_SIZE;
use crate::device::for_each;

const FULL_MASK: u32 = u32::MAX;

// These intrinsics are safe because they do not access memory. An inactive lane only makes the results wrong.
unsafe extern "C" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.laneid"]
    safe fn read_lane_id() -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shuffle(mask: u32, value: u32, lane: u32, max_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.up.i32"]
    safe fn shuffle_up(mask: u32, value: u32, distance: u32, min_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.down.i32"]
    safe fn shuffle_down(mask: u32, value: u32, distance: u32, max_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn vote_ballot(mask: u32, condition: bool) -> u32;
    #[link_name = "llvm.nvvm.vote.any.sync"]
    safe fn vote_any(mask: u32, condition: bool) -> bool;
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn barrier(mask: u32);
}

/// Returns the index of this thread in its warp, 0 to 31.
#[inline(always)]
pub fn lane_index() -> u32 {
    read_lane_id()
}

/// Waits for all lanes, and makes each lane's writes visible to the others.
#[inline(always)]
pub fn sync() {
    barrier(FULL_MASK);
}

/// Returns a mask with a bit set for each lane in which `condition` is true.
#[inline(always)]
pub fn ballot(condition: bool) -> u32 {
    vote_ballot(FULL_MASK, condition)
}

/// Returns whether `condition` is true in any lane.
#[inline(always)]
pub fn any(condition: bool) -> bool {
    vote_any(FULL_MASK, condition)
}

/// Returns the `value` of lane `source_lane` modulo 32.
#[inline(always)]
pub fn shuffle_from(source_lane: u32, value: u32) -> u32 {
    shuffle(FULL_MASK, value, source_lane, WARP_SIZE - 1)
}

/// Returns the `value` of the previous lane. Lane 0 receives its input.
#[inline(always)]
pub fn shuffle_from_previous(value: u32) -> u32 {
    shuffle_up(FULL_MASK, value, 1, 0)
}

/// Returns the `value` of the next lane. Lane 31 receives its input.
#[inline(always)]
pub fn shuffle_from_next(value: u32) -> u32 {
    shuffle_down(FULL_MASK, value, 1, WARP_SIZE - 1)
}

/// Returns the `value` of the previous lane. Lane 0 receives the `carry` of lane 31.
#[inline(always)]
pub fn previous_with_carry(value: u32, carry: u32) -> u32 {
    shuffle_from(lane_index().wrapping_sub(1), if lane_index() == WARP_SIZE - 1 { carry } else { value })
}

/// Returns the `value` of the next lane. Lane 31 receives the `carry` of lane 0.
#[inline(always)]
pub fn next_with_carry(value: u32, carry: u32) -> u32 {
    shuffle_from(lane_index() + 1, if lane_index() == 0 { carry } else { value })
}

/// Returns the sum of `value` over the preceding lanes, and its sum over all lanes.
#[inline(always)]
pub fn exclusive_prefix_sum(value: u32) -> (u32, u32) {
    let mut sum = value;
    for_each!(step in [0, 1, 2, 3, 4] => {
        let partial_sum = shuffle_up(FULL_MASK, sum, 1 << step, 0);
        sum += if lane_index() >= 1 << step { partial_sum } else { 0 };
    });
    (sum - value, shuffle_from(WARP_SIZE - 1, sum))
}

/// Returns the last index below `len` whose key is at most `target`. The keys must be ascending, and the first must be
/// at most `target`. Each iteration probes 32 keys.
#[inline(always)]
pub fn search_sorted(mut len: u32, target: u32, get_key: impl Fn(u32) -> u32) -> u32 {
    let mut start = 0;
    while len > 1 {
        let step = len.div_ceil(WARP_SIZE);
        let matching_lanes = ballot(lane_index() * step < len && get_key(start + lane_index() * step) <= target);
        let skipped_count = step * (matching_lanes.count_ones() - 1);
        start += skipped_count;
        len = step.min(len - skipped_count);
    }
    start
}

/// Returns this lane's indices in a warp-stride loop over `0..len`. All lanes have the same iteration count, so the
/// last index can be `len` or more.
#[inline(always)]
pub fn strided_indices(len: u32) -> impl Iterator<Item = u32> {
    (0..len.div_ceil(WARP_SIZE)).map(|iteration| iteration * WARP_SIZE + lane_index())
}
