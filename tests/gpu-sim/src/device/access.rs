//! Executes loads, stores and atomics. Each lane's access is checked for its bounds, its alignment and races.

use super::block::ThreadBlock;
use super::registers::RegisterFile;
use super::warp::Warp;
use crate::counts::AccessPattern;
use crate::fault::FaultKind;
use crate::kernel::{MemoryOp, Op, Slot};
use crate::memory::{Buffer, Location, StateSpace};
use crate::races::{AccessKind, Race};
use crate::warp::{LaneValue, WARP_SIZE, lane_indices};

impl ThreadBlock<'_> {
    /// Executes `op`, whose operands are `memory_op`, in the lanes of `active_mask`.
    pub fn execute_memory_op(&mut self, op: &Op, memory_op: &MemoryOp, warp: &mut Warp, active_mask: u32) {
        let element_size = memory_op.element_type.byte_count();
        let elements = if matches!(op, Op::Atomic(..)) { &memory_op.operands[..1] } else { &memory_op.operands[..] };
        let access_size = element_size * elements.len();
        let registers = &mut warp.registers;
        let mut pattern = AccessPattern::new(access_size);
        for lane in lane_indices(active_mask) {
            let thread = WARP_SIZE * warp.index + lane;
            let base = registers.get(memory_op.base, lane);
            let Some(location) = self.resolve_address(memory_op, base, access_size, thread) else {
                if !matches!(op, Op::Store(_)) {
                    elements.iter().for_each(|&slot| registers.set(slot, lane, LaneValue::UNINITIALISED));
                }
                continue;
            };
            pattern.add_lane(lane, location);
            for (index, &slot) in elements.iter().enumerate() {
                let element_location = Location { offset: location.offset + index * element_size, ..location };
                self.transfer_element(op, memory_op, element_location, registers, slot, thread);
            }
        }
        self.update_counts(op, &pattern);
    }

    /// Transfers one element between `location` and the register `slot` of `thread`.
    fn transfer_element(
        &mut self,
        op: &Op,
        memory_op: &MemoryOp,
        location: Location,
        registers: &mut RegisterFile,
        slot: Slot,
        thread: usize,
    ) {
        let ty = memory_op.element_type;
        let size = ty.byte_count();
        let lane = thread % WARP_SIZE;
        let access_kind = match op {
            Op::Load(_) => AccessKind::Load,
            Op::Store(_) => AccessKind::Store { value: ty.truncate(registers.get(slot, lane).bits) },
            _ => AccessKind::Atomic,
        };
        self.check_for_race(location, size, thread, access_kind);
        let buffer = &mut self.buffers_mut(location.space)[location.buffer_index];
        if let Op::Store(_) = op {
            return buffer.store(location.offset, size, registers.get(slot, lane));
        }
        let old = buffer.load(location.offset, size);
        if let Op::Atomic(_, combine) = op {
            // Only `cas` has a `c`. For the other atomics, this reads `b` twice.
            let b = registers.get(memory_op.operands[1], lane);
            let c = registers.get(memory_op.operands[memory_op.operands.len() - 1], lane);
            let bits = combine(ty, [old.bits, b.bits, c.bits]);
            let is_initialised = old.is_initialised && b.is_initialised && c.is_initialised;
            buffer.store(location.offset, size, LaneValue { bits, is_initialised });
        }
        registers.set(slot, lane, LaneValue { bits: ty.extend(old.bits), ..old });
    }

    fn update_counts(&mut self, op: &Op, pattern: &AccessPattern) {
        let traffic = pattern.count_global_traffic();
        if !matches!(op, Op::Store(_)) {
            self.counts.read += traffic;
        }
        if !matches!(op, Op::Load(_)) {
            self.counts.written += traffic;
        }
        self.counts.bank_conflicts += pattern.count_bank_conflicts();
    }

    fn buffers_mut(&mut self, space: StateSpace) -> &mut [Buffer] {
        if space == StateSpace::Global { &mut self.device.global_buffers } else { &mut self.variables[space as usize] }
    }

    /// Returns the location at which `thread` accesses `size` bytes, or records a fault if the access is invalid.
    /// `size` must be a power of two.
    fn resolve_address(
        &mut self,
        memory_op: &MemoryOp,
        base: LaneValue,
        size: usize,
        thread: usize,
    ) -> Option<Location> {
        let address = base.bits.wrapping_mul(memory_op.scale).wrapping_add(memory_op.offset);
        let (space, address) = match memory_op.space {
            Some(space) => (space, address),
            None => StateSpace::split_generic(address),
        };
        let location = space.locate(address);
        let mut variable_size =
            self.buffers_mut(space).get(location.buffer_index).map_or(0, |buffer| buffer.bytes.len());
        let mut variable_start = 0;
        if space == StateSpace::Local {
            // The buffer holds a copy of the variable for each thread.
            variable_size /= self.thread_count;
            variable_start = thread * variable_size;
        }
        let fault_kind = if !base.is_initialised {
            FaultKind::Uninitialised
        } else if location.offset + size > variable_size {
            FaultKind::OutOfBounds
        } else if location.offset & (size - 1) != 0 {
            FaultKind::Misaligned
        } else {
            return Some(Location { offset: variable_start + location.offset, ..location });
        };
        self.record_fault(fault_kind, &move || {
            format!("thread {thread} accesses {size} bytes at {space:?} {address:#x}")
        });
        None
    }

    fn check_for_race(&mut self, location: Location, size: usize, thread: usize, access_kind: AccessKind) {
        let Location { space, buffer_index, offset } = location;
        // `buffers_mut` would borrow the race detector too.
        let buffer = match space {
            StateSpace::Global => &mut self.device.global_buffers[buffer_index],
            _ => &mut self.variables[space as usize][buffer_index],
        };
        let race = self.device.race_detector.record_access(buffer, offset, size, thread, access_kind);
        if let Some(Race { kind, other_thread }) = race {
            let address = location.address();
            self.record_fault(kind, &move || format!("threads {other_thread} and {thread} at {space:?} {address:#x}"));
        }
    }
}
