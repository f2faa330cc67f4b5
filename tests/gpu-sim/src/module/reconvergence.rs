//! The order in which a warp's divergent paths are scheduled.
//!
//! Hardware reconverges lanes where their paths meet. Always running the path at the lowest rank has the same effect,
//! regardless of how the compiler laid out the basic blocks.

use crate::kernel::{Instruction, Op};
use petgraph::algo::kosaraju_scc;
use petgraph::prelude::{DiGraphMap, Incoming};
use std::collections::HashSet;

/// The nodes are instruction indices.
type ControlFlowGraph = DiGraphMap<usize, ()>;

/// Returns the rank of each instruction. The rank increases along every control-flow edge, except those that leave a
/// loop header. A header ranks after its loop's body, so that all lanes finish an iteration before any starts the next.
pub fn compute_ranks(instructions: &[Instruction]) -> Vec<usize> {
    let mut order = Vec::new();
    append_in_rank_order(&build_graph(instructions), &mut order);
    let mut ranks = vec![0; instructions.len()];
    for (rank, instruction_index) in order.into_iter().enumerate() {
        ranks[instruction_index] = rank;
    }
    ranks
}

fn build_graph(instructions: &[Instruction]) -> ControlFlowGraph {
    let mut graph = ControlFlowGraph::new();
    for (index, Instruction { guard, op, .. }) in instructions.iter().enumerate() {
        let falls_through = guard.is_some() || !matches!(op, Op::Branch { .. } | Op::Exit | Op::Trap);
        if falls_through {
            graph.add_edge(index, index + 1, ());
        }
        if let Op::Branch { target } = op {
            graph.add_edge(index, *target, ());
        }
    }
    graph
}

/// Appends the strongly connected components of `graph` to `order` in topological order, recursing into each loop.
fn append_in_rank_order(graph: &ControlFlowGraph, order: &mut Vec<usize>) {
    for component in kosaraju_scc(graph).into_iter().rev() {
        if let [node] = component[..] {
            order.push(node);
            continue;
        }
        let members: HashSet<_> = component.iter().copied().collect();
        let is_entry = |&node: &usize| graph.neighbors_directed(node, Incoming).any(|from| !members.contains(&from));
        let header = component.iter().copied().find(is_entry).unwrap_or(component[0]);
        // Removing the back edges breaks the loop. The header's outgoing edges stay, to mark inner loop entries.
        let mut body = ControlFlowGraph::new();
        for &from in &component {
            for to in graph.neighbors(from).filter(|to| *to != header && members.contains(to)) {
                body.add_edge(from, to, ());
            }
        }
        append_in_rank_order(&body, order);
        order.push(header);
    }
}
