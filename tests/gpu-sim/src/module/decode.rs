//! Translates the parsed statements of an entry into a [`Kernel`]. Unsupported instructions are rejected here, before
//! any launch.

use super::Module;
use super::reconvergence::compute_ranks;
use crate::alu::{AluFunction, decode_alu, decode_combine, is_inexact, per_lane_dyn};
use crate::kernel::{
    AluOp, CollectiveKind, CollectiveOp, Guard, Instruction, Kernel, MemoryOp, Op, ShuffleMode, Slot, TaintRule,
};
use crate::memory::StateSpace;
use crate::parse::{Entry, Operand, Statement, Variable};
use crate::types::ScalarType;
use std::collections::HashMap;
use std::slice;

/// Four 32-bit values.
const TEXEL_BYTES: u64 = 16;

struct EntryDecoder<'a> {
    kernel: Kernel,
    entry: &'a Entry,
    module: &'a Module,
    /// The address of each variable and parameter within its state space.
    addresses: HashMap<String, u64>,
}

pub fn decode_entry(entry: &Entry, module: &Module) -> Result<Kernel, String> {
    let kernel = Kernel { name: entry.name.clone(), max_threads: entry.max_threads, ..Kernel::default() };
    let mut decoder = EntryDecoder { kernel, entry, module, addresses: module.global_addresses.clone() };
    decoder.allocate_variables()?;
    for statement in &entry.body {
        let instruction = decoder.decode_instruction(statement)?;
        decoder.kernel.instructions.push(instruction);
    }
    let mut kernel = decoder.kernel;
    // Threads exit when they run past the last statement.
    kernel.instructions.push(Instruction { line: 0, guard: None, op: Op::Exit });
    kernel.ranks = compute_ranks(&kernel.instructions);
    Ok(kernel)
}

/// A `.param` variable in a body passes a value to or from a call. It is private to each thread, so it is simulated as
/// a register.
fn is_call_parameter(variable: &Variable) -> bool {
    variable.space == "param"
}

impl EntryDecoder<'_> {
    fn allocate_variables(&mut self) -> Result<(), String> {
        let module_variables = self.module.source.variables.iter().filter(|variable| variable.space != "tex");
        let entry_variables = self.entry.variables.iter().filter(|variable| !is_call_parameter(variable));
        for variable in self.entry.parameters.iter().chain(module_variables).chain(entry_variables) {
            let Variable { name, space, size, .. } = variable;
            let space = StateSpace::from_name(space).ok_or_else(|| format!("unsupported state space `{space}`"))?;
            let sizes = &mut self.kernel.variable_sizes[space as usize];
            self.addresses.insert(name.clone(), space.buffer_address(sizes.len()));
            sizes.push(*size);
        }
        Ok(())
    }

    /// Returns the slot that holds `value`, allocating it on first use.
    fn intern_constant(&mut self, value: u64) -> Slot {
        let next_slot = self.kernel.slot_count();
        *self.kernel.constant_slots.entry(value).or_insert(next_slot)
    }

    /// Returns the slot of the register `name`, or of the address of the variable `name`, allocating it on first use.
    fn intern_name(&mut self, name: &str) -> Slot {
        let next_slot = self.kernel.slot_count();
        match self.addresses.get(name) {
            Some(&address) => self.intern_constant(address),
            None => *self.kernel.register_slots.entry(name.into()).or_insert(next_slot),
        }
    }

    /// Returns the slots of `operands`. Lists are flattened, and memory operands are skipped.
    fn intern_operands(&mut self, operands: &[Operand]) -> Vec<Slot> {
        let mut slots = Vec::new();
        for operand in operands {
            match operand {
                Operand::Name(name) => slots.push(self.intern_name(name)),
                Operand::Number(value) => slots.push(self.intern_constant(*value)),
                Operand::List(items) => slots.extend(self.intern_operands(items)),
                Operand::Address { .. } | Operand::Texel { .. } => {}
            }
        }
        slots
    }

    fn decode_instruction(&mut self, statement: &Statement) -> Result<Instruction, String> {
        let Statement { line, guard, opcode, operands } = statement;
        let op = self.decode_op(opcode, operands);
        let op = op.ok_or_else(|| format!("line {line}: unsupported instruction `{opcode}`"))?;
        let guard = guard
            .as_ref()
            .map(|guard| Guard { predicate: self.intern_name(&guard.predicate), is_negated: guard.is_negated });
        Ok(Instruction { line: *line, guard, op })
    }

    fn decode_op(&mut self, full_opcode: &str, operands: &[Operand]) -> Option<Op> {
        let flushes_subnormals = self.module.source.flushes_subnormals || full_opcode.contains(".ftz");
        let mut opcode = Vec::new();
        let mut types = Vec::new();
        for field in full_opcode.split('.').filter(|field| *field != "ftz") {
            match ScalarType::from_name(field) {
                Some(ty) => types.push(ScalarType { flushes_subnormals, ..ty }),
                None => opcode.push(field),
            }
        }
        Some(match (&opcode[..], operands) {
            (["ret" | "exit"], _) => Op::Exit,
            (["trap"], _) => Op::Trap,
            (["bra", ..], [Operand::Name(label)]) => Op::Branch { target: *self.entry.labels.get(label)? },
            (["bar" | "barrier", "sync"], [Operand::Number(0)]) => Op::BlockBarrier,
            (["bar" | "barrier", "sync"], _) => Op::NamedBarrier,
            (["membar" | "fence", ..], _) => Op::Fence,
            (["bar", "warp", "sync"], _) => self.build_collective_op(CollectiveKind::WarpBarrier, operands),
            (["shfl" | "vote" | "match" | "redux", ..], [_, ..]) => {
                self.build_collective_op(decode_collective_kind(&opcode, *types.first()?)?, operands)
            }
            (["call", ..], [destination, Operand::Name(function_name), arguments]) => {
                let function = *self.module.external_functions.get(function_name)?;
                let call = per_lane_dyn(move |[a, ..]| function(f64::from_bits(a)).to_bits());
                self.build_unary_op(call, destination, arguments)
            }
            (["ld" | "st", "param"], [destination, source])
                if let Some(parameter) = self.find_call_parameter(operands) =>
            {
                let ty = *types.first()?;
                let copy = per_lane_dyn(move |[a, ..]| ty.extend(a));
                match opcode[0] {
                    "ld" => self.build_unary_op(copy, destination, &parameter),
                    _ => self.build_unary_op(copy, &parameter, source),
                }
            }
            (["ld" | "ldu" | "st" | "atom" | "red" | "tex", ..], _) => {
                self.decode_memory_op(&opcode, &types, operands)?
            }
            _ => self.decode_alu_op(&opcode, &types, operands)?,
        })
    }

    /// If one of `operands` is the address of a call parameter, returns the register that simulates that parameter.
    fn find_call_parameter(&self, operands: &[Operand]) -> Option<Operand> {
        let mut parameters = self.entry.variables.iter().filter(|variable| is_call_parameter(variable));
        let parameter = parameters
            .find(|variable| operands.contains(&Operand::Address { base: variable.name.clone(), offset: 0 }))?;
        Some(Operand::Name(parameter.name.clone()))
    }

    fn build_collective_op(&mut self, kind: CollectiveKind, operands: &[Operand]) -> Op {
        let mut slots = self.intern_operands(operands);
        let predicate_destination = matches!(operands, [Operand::List(_), ..]).then(|| slots.remove(1));
        Op::Collective(CollectiveOp { kind, operands: slots, predicate_destination })
    }

    fn decode_memory_op(&mut self, opcode: &[&str], types: &[ScalarType], operands: &[Operand]) -> Option<Op> {
        let element_type = *types.first()?;
        let space = opcode.iter().copied().find_map(StateSpace::from_name);
        let mut slots = self.intern_operands(operands);
        if opcode[0] == "red" {
            // `red` is `atom` with a discarded result.
            slots.insert(0, self.intern_name("_"));
        }
        let build_op = |base, scale, offset| MemoryOp { space, base, scale, offset, element_type, operands: slots };
        let is_memory_operand = |operand: &&Operand| matches!(operand, Operand::Address { .. } | Operand::Texel { .. });
        let memory_op = match operands.iter().find(is_memory_operand)? {
            Operand::Address { base, offset } => build_op(self.intern_name(base), 1, *offset),
            Operand::Texel { texture, coordinates } => {
                let x = *self.intern_operands(coordinates).first()?;
                build_op(x, TEXEL_BYTES, *self.module.texture_addresses.get(texture)?)
            }
            _ => return None,
        };
        Some(match opcode {
            ["ld" | "ldu", ..] => Op::Load(memory_op),
            ["tex", "1d", "v4"] if !types.get(1)?.is_float => Op::Load(memory_op),
            ["st", ..] => Op::Store(memory_op),
            ["atom" | "red", .., operation] => Op::Atomic(memory_op, decode_combine(operation, element_type)?),
            _ => return None,
        })
    }

    fn decode_alu_op(&mut self, opcode: &[&str], types: &[ScalarType], operands: &[Operand]) -> Option<Op> {
        let (destination, sources) = operands.split_at_checked(1)?;
        let destinations = self.intern_operands(destination);
        let sources = self.intern_operands(sources);
        let ty = *types.first()?;
        if is_inexact(opcode, ty) && !self.module.allows_inexact {
            return None;
        }
        // `mov` can also unpack a value into a vector, or pack a vector into a value.
        let element = ScalarType { bits: ty.bits / destinations.len().max(sources.len()) as u32, ..ty };
        let unpack = |index: u32| per_lane_dyn(move |[a, ..]| element.truncate(a >> (index * element.bits)));
        let pack = move |elements: [u64; 4]| {
            elements.iter().rfold(0, |high, &low| high << element.bits | element.truncate(low))
        };
        let functions = match (opcode, destinations.len(), sources.len()) {
            (["mov"], element_count @ 2.., 1) => (0..element_count as u32).map(unpack).collect(),
            (["mov"], 1, 2..) => vec![per_lane_dyn(pack)],
            (_, 1, _) => vec![decode_alu(opcode, types)?],
            _ => return None,
        };
        let taint_rule = match opcode {
            ["selp"] => TaintRule::SelectedOperand,
            ["and"] => TaintRule::AbsorbingValue(0),
            ["or"] => TaintRule::AbsorbingValue(ty.truncate(u64::MAX)),
            _ => TaintRule::AnyOperand,
        };
        Some(self.build_alu_op(functions, &destinations, &sources, taint_rule))
    }

    fn build_unary_op(&mut self, function: AluFunction, destination: &Operand, source: &Operand) -> Op {
        let destinations = self.intern_operands(slice::from_ref(destination));
        let sources = self.intern_operands(slice::from_ref(source));
        self.build_alu_op(vec![function], &destinations, &sources, TaintRule::AnyOperand)
    }

    fn build_alu_op(
        &mut self,
        functions: Vec<AluFunction>,
        destinations: &[Slot],
        sources: &[Slot],
        taint_rule: TaintRule,
    ) -> Op {
        let zero = self.intern_constant(0);
        let sources = std::array::from_fn(|index| sources.get(index).copied().unwrap_or(zero));
        Op::Alu(AluOp { results: destinations.iter().copied().zip(functions).collect(), sources, taint_rule })
    }
}

fn decode_collective_kind(opcode: &[&str], ty: ScalarType) -> Option<CollectiveKind> {
    Some(match opcode {
        ["shfl", "sync", "up"] => CollectiveKind::Shuffle(ShuffleMode::Up),
        ["shfl", "sync", "down"] => CollectiveKind::Shuffle(ShuffleMode::Down),
        ["shfl", "sync", "bfly"] => CollectiveKind::Shuffle(ShuffleMode::Butterfly),
        ["shfl", "sync", "idx"] => CollectiveKind::Shuffle(ShuffleMode::Indexed),
        ["vote", "sync", "any"] => CollectiveKind::VoteAny,
        ["vote", "sync", "all"] => CollectiveKind::VoteAll,
        ["vote", "sync", "uni"] => CollectiveKind::VoteUniform,
        ["vote", "sync", "ballot"] => CollectiveKind::Ballot,
        ["match", "any", "sync"] => CollectiveKind::MatchAny(ty),
        ["match", "all", "sync"] => CollectiveKind::MatchAll(ty),
        ["redux", "sync", operation] => CollectiveKind::Reduce(decode_combine(operation, ty)?, ty),
        _ => return None,
    })
}
