//! The executable form of a PTX entry. Every operand is a slot in the register file, constants and addresses included.

use crate::alu::{AluFunction, CombineFunction};
use crate::memory::StateSpace;
use crate::types::ScalarType;
use std::collections::HashMap;
use std::fmt;

/// An index into a warp's register file.
pub type Slot = usize;

/// How uninitialised operands propagate to the result of an instruction.
#[derive(Clone, Copy)]
pub enum TaintRule {
    /// The result is uninitialised if any operand is.
    AnyOperand,
    /// For `selp`: only the predicate and the operand that it selects matter.
    SelectedOperand,
    /// For `and` and `or`: the result is initialised if either operand is initialised and equals this value.
    AbsorbingValue(u64),
}

/// An instruction in which each lane reads only its own registers.
pub struct AluOp {
    /// Each destination with the function that computes it. Only an unpacking `mov` has more than one.
    pub results: Vec<(Slot, AluFunction)>,
    /// Unused sources are the constant 0.
    pub sources: [Slot; 4],
    pub taint_rule: TaintRule,
}

/// The operands of a load, a store or an atomic. The address is `base * scale + offset`.
pub struct MemoryOp {
    /// `None` for a generic address.
    pub space: Option<StateSpace>,
    pub base: Slot,
    pub scale: u64,
    pub offset: u64,
    pub element_type: ScalarType,
    /// The vector elements of a load or a store, or the destination of an atomic followed by its sources.
    pub operands: Vec<Slot>,
}

/// An instruction that the lanes of a member mask execute together.
pub struct CollectiveOp {
    pub kind: CollectiveKind,
    /// The operands in PTX order, without `predicate_destination`. The last is the member mask.
    pub operands: Vec<Slot>,
    /// The `p` of a destination `d|p`.
    pub predicate_destination: Option<Slot>,
}

#[derive(Clone, Copy)]
pub enum CollectiveKind {
    Shuffle(ShuffleMode),
    VoteAny,
    VoteAll,
    VoteUniform,
    Ballot,
    MatchAny(ScalarType),
    MatchAll(ScalarType),
    Reduce(CombineFunction, ScalarType),
    WarpBarrier,
}

#[derive(Clone, Copy)]
pub enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Indexed,
}

pub enum Op {
    Alu(AluOp),
    Load(MemoryOp),
    Store(MemoryOp),
    Atomic(MemoryOp, CombineFunction),
    Collective(CollectiveOp),
    /// `bar.sync 0`, for all threads of the block.
    BlockBarrier,
    /// A barrier with a non-zero ID or a thread count. It is a fault only when executed, because runtime libraries
    /// leave such barriers in unreachable code.
    NamedBarrier,
    /// A no-op, because every simulated access takes effect immediately.
    Fence,
    Branch {
        target: usize,
    },
    Exit,
    Trap,
}

/// `@p` or `@!p`.
#[derive(Clone, Copy)]
pub struct Guard {
    pub predicate: Slot,
    pub is_negated: bool,
}

pub struct Instruction {
    /// The line number in the PTX source.
    pub line: usize,
    pub guard: Option<Guard>,
    pub op: Op,
}

/// A decoded entry, ready to launch.
#[derive(Default)]
pub struct Kernel {
    pub(crate) name: String,
    /// The limit from `.maxntid`.
    pub(crate) max_threads: Option<u64>,
    /// The size in bytes of each variable, by state space. Global variables belong to the device instead.
    pub(crate) variable_sizes: [Vec<usize>; StateSpace::COUNT],
    /// The slot of each register name, special registers included.
    pub(crate) register_slots: HashMap<String, Slot>,
    pub(crate) constant_slots: HashMap<u64, Slot>,
    pub(crate) instructions: Vec<Instruction>,
    /// For each instruction, its scheduling rank. Of a warp's divergent paths, the one at the lowest rank runs first.
    pub(crate) ranks: Vec<usize>,
}

impl Kernel {
    /// Returns the name of the entry.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the size in bytes of each parameter.
    pub fn parameter_sizes(&self) -> &[usize] {
        self.variable_sizes(StateSpace::Param)
    }

    pub(crate) fn variable_sizes(&self, space: StateSpace) -> &[usize] {
        &self.variable_sizes[space as usize]
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.register_slots.len() + self.constant_slots.len()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Kernel").field("name", &self.name).finish_non_exhaustive()
    }
}
