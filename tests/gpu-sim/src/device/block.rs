//! Executes a thread block. Each warp runs until all of its lanes have exited or are blocked, and then the block passes
//! the barrier.

use super::Device;
use super::collective::execute_collective;
use super::registers::RegisterFile;
use super::warp::{Path, Warp};
use crate::counts::Counts;
use crate::fault::FaultKind;
use crate::kernel::{AluOp, CollectiveKind, CollectiveOp, Guard, Instruction, Kernel, Op};
use crate::launch::Launch;
use crate::memory::{Buffer, StateSpace};
use crate::warp::{is_true, mask_where};

/// A thread block that executes more warp instructions than this is reported as a hang.
const MAX_INSTRUCTIONS_PER_BLOCK: u64 = 50_000_000;

/// A fault has been recorded that ends the launch.
pub struct LaunchAborted;

pub struct ThreadBlock<'a> {
    pub device: &'a mut Device,
    kernel: &'a Kernel,
    /// The position in the grid.
    position: [u32; 3],
    pub thread_count: usize,
    /// The variables, indexed by [`StateSpace`]. Global memory is in `device` instead.
    pub variables: [Vec<Buffer>; StateSpace::COUNT],
    pub counts: Counts,
    /// The PTX line to which faults are attributed.
    current_line: usize,
}

impl<'a> ThreadBlock<'a> {
    pub fn new(device: &'a mut Device, kernel: &'a Kernel, launch: &Launch, position: [u32; 3]) -> Self {
        let thread_count = launch.threads_per_block() as usize;
        let allocate = |space: StateSpace, copy_count: usize| -> Vec<Buffer> {
            kernel.variable_sizes(space).iter().map(|size| Buffer::new(space, size * copy_count)).collect()
        };
        let mut parameters = allocate(StateSpace::Param, 1);
        for (parameter, argument) in parameters.iter_mut().zip(&launch.arguments) {
            parameter.copy_from_host(0, argument);
        }
        let variables =
            [Vec::new(), allocate(StateSpace::Shared, 1), allocate(StateSpace::Local, thread_count), parameters];
        device.race_detector.start_block();
        Self { device, kernel, position, thread_count, variables, counts: Counts::default(), current_line: 0 }
    }

    /// Records a fault at the current instruction.
    #[cold]
    pub fn record_fault(&mut self, kind: FaultKind, format_detail: &dyn Fn() -> String) {
        let format_with_position = || format!("block {:?}: {}", self.position, format_detail());
        self.device.record_fault(kind, &self.kernel.name, self.current_line, &format_with_position);
    }

    /// Records a fault that ends the launch.
    fn abort(&mut self, kind: FaultKind, format_detail: &dyn Fn() -> String) -> LaunchAborted {
        self.record_fault(kind, format_detail);
        LaunchAborted
    }

    pub fn run(&mut self, launch: &Launch, warps: &mut [Warp]) -> Result<(), LaunchAborted> {
        for warp in &mut *warps {
            warp.reset(self.kernel, launch, self.position);
        }
        loop {
            for warp in &mut *warps {
                while let Some(path) = warp.take_next_path(&self.kernel.ranks) {
                    let next_path = self.execute_instruction(warp, path)?;
                    warp.add_path(next_path);
                }
            }
            if warps.iter().all(|warp| warp.paths.is_empty()) {
                return Ok(());
            }
            self.pass_barrier(warps)?;
        }
    }

    /// Checks that all paths wait at the same block barrier, and moves them past it. Threads that have exited count as
    /// having arrived.
    fn pass_barrier(&mut self, warps: &mut [Warp]) -> Result<(), LaunchAborted> {
        let instructions = &self.kernel.instructions;
        let mut blocked_pcs = warps.iter().flat_map(|warp| &warp.paths).map(|path| path.pc);
        if let Some(pc) = blocked_pcs.clone().find(|&pc| !matches!(instructions[pc].op, Op::BlockBarrier)) {
            self.current_line = instructions[pc].line;
            return Err(self.abort(FaultKind::DivergentWarp, &|| "some lanes of the member mask never arrive".into()));
        }
        if let Some(first_pc) = blocked_pcs.next()
            && let Some(other_pc) = blocked_pcs.find(|&pc| pc != first_pc)
        {
            self.current_line = instructions[first_pc].line;
            let other_line = instructions[other_pc].line;
            self.record_fault(FaultKind::DivergentBarrier, &|| format!("other threads wait at line {other_line}"));
        }
        self.device.race_detector.record_block_barrier();
        for path in warps.iter_mut().flat_map(|warp| &mut warp.paths) {
            path.pc += 1;
            path.is_blocked = false;
        }
        Ok(())
    }

    /// Executes one instruction of `path`, which has been removed from `warp`. Returns the lanes that continue to the
    /// next instruction or are blocked at this one.
    fn execute_instruction(&mut self, warp: &mut Warp, path: Path) -> Result<Path, LaunchAborted> {
        let Instruction { line, guard, op } = &self.kernel.instructions[path.pc];
        self.current_line = *line;
        let warp_index = warp.index;
        let active_mask = guard.map_or(path.mask, |guard| self.evaluate_guard(&warp.registers, guard, path.mask));
        let mut next_path = Path { pc: path.pc + 1, ..path };
        match op {
            _ if active_mask == 0 => {}
            Op::Alu(AluOp { results, sources, taint_rule }) => {
                for (destination, function) in results {
                    warp.registers.execute_alu(function, *destination, *sources, *taint_rule, active_mask);
                }
            }
            Op::Load(memory_op) | Op::Store(memory_op) | Op::Atomic(memory_op, _) => {
                self.execute_memory_op(op, memory_op, warp, active_mask);
            }
            Op::Collective(collective_op) => {
                if !self.try_collective(collective_op, warp, path, active_mask)? {
                    return Ok(Path { is_blocked: true, ..path });
                }
            }
            Op::BlockBarrier if active_mask == path.mask => next_path = Path { is_blocked: true, ..path },
            Op::BlockBarrier => {
                return Err(self.abort(FaultKind::DivergentBarrier, &|| "the guard differs between lanes".into()));
            }
            Op::NamedBarrier => return Err(self.abort(FaultKind::Unsupported, &move || format!("warp {warp_index}"))),
            Op::Fence => {}
            Op::Branch { target } => {
                warp.add_path(Path { pc: *target, mask: active_mask, is_blocked: false });
                next_path.mask &= !active_mask;
            }
            Op::Exit => {
                // Paths at a collective instruction may have been waiting for the exiting lanes, so they try again.
                for other in &mut warp.paths {
                    other.is_blocked &= matches!(self.kernel.instructions[other.pc].op, Op::BlockBarrier);
                }
                next_path.mask &= !active_mask;
            }
            Op::Trap => {
                return Err(self.abort(FaultKind::Trap, &move || format!("warp {warp_index}, lanes {active_mask:#x}")));
            }
        }
        self.counts.instructions += 1;
        if self.counts.instructions > MAX_INSTRUCTIONS_PER_BLOCK {
            let format_detail =
                move || format!("warp {warp_index} runs after {MAX_INSTRUCTIONS_PER_BLOCK} instructions");
            return Err(self.abort(FaultKind::Hang, &format_detail));
        }
        Ok(next_path)
    }

    /// Executes `op` and returns `true`, unless lanes of its member mask are still on other paths.
    fn try_collective(
        &mut self,
        op: &CollectiveOp,
        warp: &mut Warp,
        path: Path,
        active_mask: u32,
    ) -> Result<bool, LaunchAborted> {
        let mask_slot = op.operands[op.operands.len() - 1];
        let member_mask = warp.registers.values[mask_slot][active_mask.trailing_zeros() as usize] as u32;
        let active_non_members = active_mask & !member_mask;
        let disabled_members = member_mask & path.mask & !active_mask;
        if active_non_members != 0 || disabled_members != 0 {
            let format_detail = move || format!("active lanes are {active_mask:#x}, member mask is {member_mask:#x}");
            return Err(self.abort(FaultKind::DivergentWarp, &format_detail));
        }
        if warp.paths.iter().any(|other| other.mask & member_mask != 0) {
            return Ok(false);
        }
        match op.kind {
            CollectiveKind::WarpBarrier => self.device.race_detector.record_warp_barrier(warp.index, active_mask),
            _ => execute_collective(&mut warp.registers, op, active_mask),
        }
        Ok(true)
    }

    /// Returns the lanes of `mask` that `guard` enables.
    fn evaluate_guard(&mut self, registers: &RegisterFile, guard: Guard, mask: u32) -> u32 {
        let tainted = registers.uninitialised[guard.predicate] & mask;
        if tainted != 0 {
            self.record_fault(FaultKind::Uninitialised, &move || format!("the guard predicate of lanes {tainted:#x}"));
        }
        let predicates = &registers.values[guard.predicate];
        let is_enabled = |predicate: u64| is_true(predicate) != guard.is_negated;
        // Fast path for serial code, which runs a single lane for a long time.
        if mask.is_power_of_two() {
            return if is_enabled(predicates[mask.trailing_zeros() as usize]) { mask } else { 0 };
        }
        mask & mask_where(predicates, is_enabled)
    }
}
