//! A warp's register file, which tracks the values that derive from uninitialised data.

use crate::alu::AluFunction;
use crate::kernel::{Slot, TaintRule};
use crate::warp::{FULL_MASK, LaneValue, WARP_SIZE, WarpRegister, is_true, mask_where};

pub struct RegisterFile {
    /// Indexed by slot.
    pub values: Vec<WarpRegister>,
    /// For each slot, the mask of the lanes whose value derives from uninitialised data. That is a fault only when the
    /// value affects a branch, an address or the host, because compilers freely load and select such values.
    pub uninitialised: Vec<u32>,
}

impl RegisterFile {
    pub fn new(slot_count: usize) -> Self {
        Self { values: vec![[0; WARP_SIZE]; slot_count], uninitialised: vec![FULL_MASK; slot_count] }
    }

    /// Sets each lane of `slot` to `lane_value(lane)`.
    pub fn initialise(&mut self, slot: Slot, lane_value: impl FnMut(usize) -> u64) {
        self.values[slot] = std::array::from_fn(lane_value);
        self.uninitialised[slot] = 0;
    }

    pub fn get(&self, slot: Slot, lane: usize) -> LaneValue {
        LaneValue { bits: self.values[slot][lane], is_initialised: self.uninitialised[slot] >> lane & 1 == 0 }
    }

    pub fn set(&mut self, slot: Slot, lane: usize, value: LaneValue) {
        self.values[slot][lane] = value.bits;
        self.uninitialised[slot] = self.uninitialised[slot] & !(1 << lane) | u32::from(!value.is_initialised) << lane;
    }

    /// Sets `destination` to `function` of `sources`, in the lanes of `active_mask`.
    pub fn execute_alu(
        &mut self,
        function: &AluFunction,
        destination: Slot,
        sources: [Slot; 4],
        taint_rule: TaintRule,
        active_mask: u32,
    ) {
        let tainted = self.propagate_taint(sources, taint_rule, active_mask);
        function(&mut self.values, destination, sources, active_mask);
        self.uninitialised[destination] = self.uninitialised[destination] & !active_mask | tainted & active_mask;
    }

    /// Returns the mask of the lanes whose result is uninitialised. It is valid only within `active_mask`.
    fn propagate_taint(&self, [a, b, c, d]: [Slot; 4], taint_rule: TaintRule, active_mask: u32) -> u32 {
        let tainted_a = self.uninitialised[a];
        let tainted_b = self.uninitialised[b];
        let tainted_c = self.uninitialised[c];
        let tainted_any = tainted_a | tainted_b | tainted_c | self.uninitialised[d];
        if tainted_any & active_mask == 0 {
            return 0;
        }
        match taint_rule {
            TaintRule::AnyOperand => tainted_any,
            TaintRule::SelectedOperand => {
                let selects_a = mask_where(&self.values[c], is_true);
                tainted_a & selects_a | tainted_b & !selects_a | tainted_c
            }
            TaintRule::AbsorbingValue(absorbing_value) => {
                let absorbs = |slot: Slot| mask_where(&self.values[slot], |value| value == absorbing_value);
                let determined = absorbs(a) & !tainted_a | absorbs(b) & !tainted_b;
                (tainted_a | tainted_b) & !determined
            }
        }
    }
}
