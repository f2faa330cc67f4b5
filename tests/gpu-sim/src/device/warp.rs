//! The state of a warp. Lanes that branch differently form separate paths, and paths at the same instruction merge.

use super::registers::RegisterFile;
use crate::kernel::Kernel;
use crate::launch::{Launch, to_coordinates};
use crate::warp::{FULL_MASK, WARP_SIZE};

/// The lanes of a warp that are at the same instruction.
#[derive(Clone, Copy)]
pub struct Path {
    /// The program counter: the index of the next instruction.
    pub pc: usize,
    pub mask: u32,
    /// Whether the path waits at a barrier or a collective instruction for other lanes or warps.
    pub is_blocked: bool,
}

pub struct Warp {
    /// The index within the thread block.
    pub index: usize,
    pub registers: RegisterFile,
    /// Empty once all lanes have exited.
    pub paths: Vec<Path>,
}

impl Warp {
    pub fn new(kernel: &Kernel, index: usize) -> Self {
        Self { index, registers: RegisterFile::new(kernel.slot_count()), paths: Vec::new() }
    }

    /// Prepares the warp to run from the first instruction, in the thread block at `block_position` in the grid.
    pub fn reset(&mut self, kernel: &Kernel, launch: &Launch, block_position: [u32; 3]) {
        self.registers.uninitialised.fill(FULL_MASK);
        for (&value, &slot) in &kernel.constant_slots {
            self.registers.initialise(slot, |_| value);
        }
        self.set_special_registers(kernel, launch, block_position);
        let remaining_threads = launch.threads_per_block() as usize - WARP_SIZE * self.index;
        let mask = !FULL_MASK.unbounded_shl(remaining_threads as u32);
        self.paths = vec![Path { pc: 0, mask, is_blocked: false }];
    }

    fn set_special_registers(&mut self, kernel: &Kernel, launch: &Launch, block_position: [u32; 3]) {
        let first_thread = WARP_SIZE * self.index;
        let mut set_if_used = |name: &str, lane_value: &dyn Fn(usize) -> u32| {
            if let Some(&slot) = kernel.register_slots.get(name) {
                self.registers.initialise(slot, |lane| lane_value(lane).into());
            }
        };
        set_if_used("%laneid", &|lane| lane as u32);
        set_if_used("%lanemask_eq", &|lane| 1 << lane);
        set_if_used("%lanemask_lt", &|lane| !(FULL_MASK << lane));
        set_if_used("%lanemask_le", &|lane| !(FULL_MASK << lane << 1));
        set_if_used("%lanemask_ge", &|lane| FULL_MASK << lane);
        set_if_used("%lanemask_gt", &|lane| FULL_MASK << lane << 1);
        for (axis, suffix) in ["x", "y", "z"].into_iter().enumerate() {
            let thread_coordinate = |lane| to_coordinates(launch.block, (first_thread + lane) as u64)[axis];
            set_if_used(&format!("%tid.{suffix}"), &thread_coordinate);
            set_if_used(&format!("%ntid.{suffix}"), &|_| launch.block[axis]);
            set_if_used(&format!("%ctaid.{suffix}"), &|_| block_position[axis]);
            set_if_used(&format!("%nctaid.{suffix}"), &|_| launch.grid[axis]);
        }
    }

    /// Adds `path`, unless it has no lanes. If another path is at the same instruction, they merge and are unblocked.
    pub fn add_path(&mut self, path: Path) {
        if path.mask == 0 {
            return;
        }
        match self.paths.iter_mut().find(|other| other.pc == path.pc) {
            Some(other) => *other = Path { mask: other.mask | path.mask, is_blocked: false, ..path },
            None => self.paths.push(path),
        }
    }

    /// Removes and returns the unblocked path whose instruction has the lowest of `ranks`.
    pub fn take_next_path(&mut self, ranks: &[usize]) -> Option<Path> {
        let runnable = (0..self.paths.len()).filter(|&index| !self.paths[index].is_blocked);
        let next_index = runnable.min_by_key(|&index| ranks[self.paths[index].pc])?;
        Some(self.paths.swap_remove(next_index))
    }
}
