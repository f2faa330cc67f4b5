//! Decodes the inclusion and zero bit-plane tag trees of a precinct (T.800 B.10.2, B.10.4 and B.10.5).
//!
//! A node's children are allocated only when a header includes a code-block below it. Memory and time are therefore
//! proportional to the header's length, regardless of the number of code-blocks in the precinct.

use super::bits::HeaderBitReader;
use super::block_state::HeaderResult;
use crate::PacketHeaderError;
use crate::tile::Resolution;
use crate::workspace::saturating_sum;

const CHILD_COUNT: usize = 4;
/// An upper limit on the number of nodes from a leaf to the root's parent. Precincts are at most 2^15 samples wide and
/// high.
const MAX_PATH_LEN: usize = 17;
/// The index of the node that is the parent of all roots. Its zero bit-plane count is 0, and always decoded.
const ROOT_PARENT_INDEX: u32 = 0;
/// The bit of [`QuadtreeNode::zero_bit_planes`] that says that the value has been decoded.
const IS_DECODED_FLAG: u16 = 1 << 15;

/// A node of both trees.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct QuadtreeNode {
    /// A lower bound on the first layer that includes a code-block below the node.
    first_layer: u16,
    /// The node's value in the zero bit-plane tree together with [`IS_DECODED_FLAG`], or 0.
    zero_bit_planes: u16,
    /// 0 until the node is included. Then the index of its first child, or in a leaf, the code-block's
    /// [`BlockState`](super::block_state::BlockState).
    pub children_or_state: u32,
}

impl QuadtreeNode {
    pub const fn zero_bit_planes(self) -> u16 {
        self.zero_bit_planes & !IS_DECODED_FLAG
    }

    const fn has_zero_bit_planes(self) -> bool {
        self.zero_bit_planes & IS_DECODED_FLAG != 0
    }
}

/// The indexes of the nodes between a leaf and the root, as far as they have been visited.
pub(super) struct TagTreePath {
    /// Indexed by the height of the node, where a leaf has height 0.
    node_indexes: [u32; MAX_PATH_LEN],
    root_height: u32,
}

impl TagTreePath {
    /// Returns a path in the tree at `root_index`, whose leaves are `size` (`[columns, rows]`) code-blocks.
    #[inline(always)]
    pub fn new(root_index: u32, size: [u32; 2]) -> Self {
        let root_height = compute_root_height(size);
        let mut node_indexes = [ROOT_PARENT_INDEX; _];
        node_indexes[root_height as usize] = root_index;
        Self { node_indexes, root_height }
    }

    #[inline(always)]
    pub const fn leaf_node_index(&self) -> usize {
        self.node_indexes[0] as usize
    }
}

#[inline(always)]
const fn compute_root_height([column_count, row_count]: [u32; 2]) -> u32 {
    u32::BITS - ((column_count - 1) | (row_count - 1)).leading_zeros()
}

/// Returns the maximum number of nodes in the trees of one precinct of `resolution`.
#[inline]
pub(super) fn compute_max_node_count(resolution: &Resolution) -> u64 {
    if resolution.has_single_blocks() {
        return CHILD_COUNT as u64;
    }
    let blocks = resolution.compute_subband_rect(resolution.rect).to_grid_indices(resolution.block_size_log2);
    let [max_columns_log2, max_rows_log2] = resolution.blocks_per_precinct_log2();
    let column_count = blocks.x.len().clamp(1, 1 << max_columns_log2);
    let row_count = blocks.y.len().clamp(1, 1 << max_rows_log2);
    let count_nodes_at =
        |height: u32| u64::from(((column_count - 1) >> height) + 1) * u64::from(((row_count - 1) >> height) + 1);
    let parents_per_band = saturating_sum((1..=compute_root_height([column_count, row_count])).map(count_nodes_at));
    // The roots of the subbands are allocated together, like the children of one more parent.
    CHILD_COUNT as u64 * (1 + parents_per_band * resolution.bands().len() as u64)
}

/// The result of [`TagTreeNodes::read_inclusion`].
pub(super) enum Inclusion {
    /// The leaf is included in the current layer or in an earlier one.
    Included,
    /// `height` is that of the leaf's highest excluded ancestor.
    Excluded {
        height: u32,
    },
    OutOfNodes,
}

/// A bump allocator for the nodes of any number of trees.
pub(super) struct TagTreeNodes<'w> {
    pub nodes: &'w mut [QuadtreeNode],
    used_count: usize,
}

impl<'w> TagTreeNodes<'w> {
    /// `nodes` must not be empty.
    pub fn new(nodes: &'w mut [QuadtreeNode]) -> Self {
        nodes[ROOT_PARENT_INDEX as usize].zero_bit_planes = IS_DECODED_FLAG;
        Self { nodes, used_count: 1 }
    }

    /// Frees the nodes of all trees.
    pub const fn clear(&mut self) {
        self.used_count = 1;
    }

    /// Allocates the children of a node, or the roots of a precinct's subbands. Returns the first index, never 0.
    #[inline(always)]
    pub fn allocate_children(&mut self, first_layer: u16) -> Option<u32> {
        let start = self.used_count;
        let end = start + CHILD_COUNT;
        let children = self.nodes.get_mut(start..end)?;
        children.fill(QuadtreeNode { first_layer, zero_bit_planes: 0, children_or_state: 0 });
        self.used_count = end;
        Some(start as u32)
    }

    /// Decodes the inclusion tree towards the leaf at `position`, and updates `path`.
    ///
    /// Unless the leaf starts a row, `path` must be that of the previous call.
    #[inline(always)]
    pub fn read_inclusion(
        &mut self,
        bits: &mut HeaderBitReader,
        path: &mut TagTreePath,
        [x, y]: [u32; 2],
        layer: u16,
    ) -> Inclusion {
        // Within a row, the highest new node is the right sibling of a node of the previous path. Below it, the path
        // follows left children.
        let mut height = if x == 0 { path.root_height } else { x.trailing_zeros() };
        let mut node_index = path.node_indexes[height as usize] + u32::from(x != 0);
        loop {
            path.node_indexes[height as usize] = node_index;
            let node = &mut self.nodes[node_index as usize];
            let mut first_child_index = node.children_or_state;
            if first_child_index == 0 {
                let mut first_layer = node.first_layer;
                while first_layer <= layer && !bits.read_flag() {
                    first_layer += 1;
                }
                if first_layer > layer {
                    node.first_layer = first_layer;
                    return Inclusion::Excluded { height };
                } else if height > 0 {
                    let Some(index) = self.allocate_children(first_layer) else { return Inclusion::OutOfNodes };
                    first_child_index = index;
                    self.nodes[node_index as usize].children_or_state = first_child_index;
                }
            }
            let Some(child_height) = height.checked_sub(1) else { return Inclusion::Included };
            node_index = first_child_index + 2 * (y >> child_height & 1);
            height = child_height;
        }
    }

    /// Decodes the zero bit-plane tree down to the leaf of `path`, and returns its value, which must be below `limit`.
    /// The leaf must not have been decoded yet.
    #[inline(always)]
    pub fn read_zero_bit_planes(
        &mut self,
        bits: &mut HeaderBitReader,
        path: &TagTreePath,
        limit: u16,
    ) -> HeaderResult<u16> {
        let mut height = 0;
        let mut value = loop {
            let parent = self.nodes[path.node_indexes[height + 1] as usize];
            if parent.has_zero_bit_planes() {
                break parent.zero_bit_planes();
            }
            height += 1;
        };
        loop {
            value += bits.read_run(false, (limit - value).into()) as u16;
            if value == limit {
                return Err(PacketHeaderError::TooManyZeroBitPlanes { limit });
            }
            self.nodes[path.node_indexes[height] as usize].zero_bit_planes = IS_DECODED_FLAG | value;
            let Some(child_height) = height.checked_sub(1) else { return Ok(value) };
            height = child_height;
        }
    }
}
