//! Borrows the nodes of one component together with their memory.

use super::node::{Node, NodeBuffers};
use crate::wavelet::Strip;

/// Consecutive nodes and their memory.
///
/// This is either the chain of one component from some resolution down, or the chains of several components, from
/// which [`Self::take_first`] removes one at a time.
pub(super) struct NodeChain<'a> {
    pub nodes: &'a mut [Node],
    pub memory: &'a mut [u8],
}

impl NodeChain<'_> {
    /// Removes and returns the chain of the first component.
    #[inline(always)]
    pub fn take_first(&mut self) -> Option<Self> {
        let chain_len = self.nodes.first()?.chain_len as usize;
        let nodes = self.nodes.split_off_mut(..chain_len)?;
        let memory_len = match self.nodes.first() {
            Some(next_top_node) => (next_top_node.memory_offset - nodes[0].memory_offset) as usize,
            None => self.memory.len(),
        };
        let memory = self.memory.split_off_mut(..memory_len)?;
        Some(Self { nodes, memory })
    }

    /// Removes and returns the chains of the three components of the colour transform.
    #[inline(always)]
    pub fn take_three(&mut self) -> Option<[Self; 3]> {
        Some([self.take_first()?, self.take_first()?, self.take_first()?])
    }

    /// The node of the highest resolution.
    #[inline(always)]
    pub fn top_node(&self) -> &Node {
        &self.nodes[0]
    }

    /// The top node's lines from row `y`, each starting at column `x`.
    #[inline(always)]
    pub fn lines_from(&mut self, y: i64, x: u32) -> Strip<'_> {
        self.nodes[0].lines_from(self.memory, y, x)
    }

    /// The top node's lines from row `y`, each starting at the first column of [`Node::external_rect`].
    #[inline(always)]
    pub fn external_lines(&mut self, y: i64) -> Strip<'_> {
        self.lines_from(y, self.nodes[0].external_rect.x.start)
    }

    /// A strip whose rows all map to one line of the top node. If that node has no rows, this replaces its lines as
    /// the LL operand of the transform above it.
    #[inline(always)]
    pub fn placeholder_lines(&mut self) -> Strip<'_> {
        Strip { stride: 0, ..self.lines_from(0, 0) }
    }

    /// Returns the top node, its buffers, and the chain of the lower nodes.
    #[inline(always)]
    pub fn split_top_node(&mut self) -> (&mut Node, NodeBuffers<'_>, NodeChain<'_>) {
        let (top_node, lower_nodes) = self.nodes.split_at_mut(1);
        let (buffers, lower_memory) = top_node[0].split_memory(self.memory);
        (&mut top_node[0], buffers, NodeChain { nodes: lower_nodes, memory: lower_memory })
    }
}

/// Iterates over the top node of each chain in `nodes`.
pub(super) fn iter_top_nodes(mut nodes: &[Node]) -> impl Iterator<Item = &Node> {
    core::iter::from_fn(move || {
        let chain_len = nodes.first()?.chain_len as usize;
        nodes.split_off(..chain_len)?.first()
    })
}
