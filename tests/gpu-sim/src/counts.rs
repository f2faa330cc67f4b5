//! Performance counters: instructions, global memory traffic and shared memory bank conflicts.

use crate::memory::{Location, StateSpace};
use crate::warp::{WARP_SIZE, WarpRegister, lane_indices};
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;

const SECTOR_BYTES: usize = 32;
const BANK_BYTES: usize = 4;
const BANK_COUNT: usize = 32;

/// The counters of a kernel. An atomic counts as both a read and a write, and a texture fetch as a read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// PTX instructions, each counted once for all the lanes of a warp that execute it together.
    pub instructions: u64,
    /// Loads from global memory.
    pub read: Traffic,
    /// Stores to global memory.
    pub written: Traffic,
    /// The extra passes that accesses to shared memory require.
    pub bank_conflicts: u64,
}

/// Global memory traffic in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// The bytes that the lanes requested.
    pub bytes: u64,
    /// The distinct 32-byte sectors in each access of a warp, summed over all accesses.
    pub sectors: u64,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.sectors += other.sectors;
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.read += other.read;
        self.written += other.written;
        self.bank_conflicts += other.bank_conflicts;
    }
}

/// The addresses that the lanes of a warp access in one instruction.
pub struct AccessPattern {
    /// A power of two. Every address is a multiple of it.
    bytes_per_lane: usize,
    addresses: WarpRegister,
    /// The lanes that access each state space. Lanes with generic addresses may access different spaces.
    lane_masks: [u32; StateSpace::COUNT],
}

impl AccessPattern {
    pub fn new(bytes_per_lane: usize) -> Self {
        Self { bytes_per_lane, addresses: [0; WARP_SIZE], lane_masks: [0; StateSpace::COUNT] }
    }

    pub fn add_lane(&mut self, lane: usize, location: Location) {
        self.addresses[lane] = location.address();
        self.lane_masks[location.space as usize] |= 1 << lane;
    }

    pub fn count_global_traffic(&self) -> Traffic {
        let mask = self.lane_masks[StateSpace::Global as usize];
        if mask == 0 {
            return Traffic::default();
        }
        let sectors = self.count_units_per_bin(mask, SECTOR_BYTES, WARP_SIZE).into_iter().map(u64::from).sum();
        Traffic { bytes: u64::from(mask.count_ones()) * self.bytes_per_lane as u64, sectors }
    }

    /// One pass transfers at most one word per bank, so 8-byte accesses are served per half warp, and 16-byte accesses
    /// per quarter warp.
    pub fn count_bank_conflicts(&self) -> u64 {
        let mask = self.lane_masks[StateSpace::Shared as usize];
        if mask.count_ones() < 2 {
            return 0;
        }
        let unit_bytes = self.bytes_per_lane.max(BANK_BYTES);
        let group_size = BANK_COUNT * BANK_BYTES / unit_bytes;
        let unit_counts = self.count_units_per_bin(mask, unit_bytes, group_size);
        let count_passes = |group: &[u8]| group.iter().fold(1, |passes, &unit_count| unit_count.max(passes));
        unit_counts.chunks(group_size).map(|group| u64::from(count_passes(group) - 1)).sum()
    }

    /// Divides memory into units of `unit_bytes`, interleaved over `group_size` bins, and the warp into groups of
    /// `group_size` lanes. Element `group_index * group_size + bin_index` of the result is the number of distinct
    /// units that the group accesses in that bin. Both sizes must be powers of two.
    fn count_units_per_bin(&self, mask: u32, unit_bytes: usize, group_size: usize) -> [u8; WARP_SIZE] {
        let unit_index = |lane: usize| self.addresses[lane] >> unit_bytes.trailing_zeros();
        // For each bin, the mask of the lanes that were the first to access one of its units.
        let mut first_lanes = [0; WARP_SIZE];
        let mut unit_counts = [0; WARP_SIZE];
        for lane in lane_indices(mask) {
            let group_start = lane & !(group_size - 1);
            let bin = group_start | unit_index(lane) as usize & (group_size - 1);
            if lane_indices(first_lanes[bin]).all(|other_lane| unit_index(other_lane) != unit_index(lane)) {
                first_lanes[bin] |= 1 << lane;
                unit_counts[bin] += 1;
            }
        }
        unit_counts
    }
}
