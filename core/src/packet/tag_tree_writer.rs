//! Encodes the tag trees of a single layer (T.800 B.10.2).
//!
//! All node values are known in advance, so the bits of a code-block depend on no coder state, and code-blocks can be
//! coded in any order or in parallel.

use super::{BlockHeaderInfo, PrecinctBand};

/// The maximum number of nodes in a tag tree for each leaf. A single row of code-blocks has the highest ratio.
pub const NODES_PER_BLOCK: usize = 3;

impl PrecinctBand {
    /// Returns the height and the index of each node from the root to the leaf at `[x, y]`. Nodes are stored level by
    /// level from the root, each level in raster order.
    #[inline(always)]
    pub fn path_to_leaf(self, [x, y]: [u32; 2]) -> impl Iterator<Item = (u32, usize)> + Clone {
        let [last_x, last_y] = self.size.map(|len| len.saturating_sub(1));
        let level_count = u32::BITS + 1 - (last_x | last_y).leading_zeros();
        let mut level_start = 0;
        (0..level_count).rev().map(move |height| {
            let column_count = (last_x >> height) + 1;
            let node_index = level_start + (y >> height) * column_count + (x >> height);
            level_start += column_count * ((last_y >> height) + 1);
            (height, self.first_node_index as usize + node_index as usize)
        })
    }

    /// Returns the raster index of the leaf at `[x, y]`.
    #[inline(always)]
    pub const fn leaf_index(self, [x, y]: [u32; 2]) -> u32 {
        y * self.size[0] + x
    }
}

/// A node of both the inclusion tree and the zero bit-plane tree. Each field is the minimum over the leaves below it.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct TagTreeNode {
    /// The [`PrecinctBand::leaf_index`] of the first code-block that has coding passes.
    pub first_included_index: u32,
    /// The number of zero bit-planes (T.800 B.10.5).
    pub zero_bit_planes: u32,
}

impl TagTreeNode {
    /// A node without leaves: the identity for the minimum.
    pub const EMPTY: Self = Self { first_included_index: u32::MAX, zero_bit_planes: u32::MAX };

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self {
            first_included_index: self.first_included_index.min(other.first_included_index),
            zero_bit_planes: self.zero_bit_planes.min(other.zero_bit_planes),
        }
    }
}

/// The maximum number of levels in a tree.
const MAX_LEVEL_COUNT: usize = u32::BITS as usize + 1;

/// Both trees of one band, for a sequential writer. Nodes are stored level by level from the leaves.
pub(super) struct TagTrees<'a> {
    nodes: &'a [TagTreeNode],
    /// For each height, the index of the first node and the number of columns.
    levels: heapless::Vec<(usize, usize), MAX_LEVEL_COUNT>,
}

impl<'a> TagTrees<'a> {
    /// Computes the trees of `band` from the table `blocks`. `nodes` is scratch memory.
    #[inline(always)]
    pub fn new(band: PrecinctBand, blocks: &[BlockHeaderInfo], nodes: &'a mut [TagTreeNode]) -> Self {
        let [mut column_count, mut row_count] = band.size.map(|len| len as usize);
        for (y, row) in band.rows(blocks).enumerate() {
            let leaves = &mut nodes[y * column_count..][..column_count];
            for ((leaf, block), leaf_index) in leaves.iter_mut().zip(row).zip(band.leaf_index([0, y as u32])..) {
                *leaf = block.to_tag_tree_node(leaf_index);
            }
        }
        let mut levels = heapless::Vec::new();
        let mut level_start = 0;
        loop {
            _ = levels.push((level_start, column_count));
            if column_count * row_count <= 1 {
                return Self { nodes, levels };
            }
            let (children, parents) = nodes[level_start..].split_at_mut(column_count * row_count);
            build_parent_level(children, [column_count, row_count], parents);
            level_start += children.len();
            column_count = column_count.div_ceil(2);
            row_count = row_count.div_ceil(2);
        }
    }

    /// Returns the ancestor at `height` of the leaf at `[x, y]`.
    #[inline(always)]
    fn get_node(&self, height: u32, [x, y]: [u32; 2]) -> TagTreeNode {
        let (level_start, column_count) = self.levels[height as usize];
        self.nodes[level_start + (y >> height) as usize * column_count + (x >> height) as usize]
    }

    /// Calls [`write_tag_tree_bits`] with the shortest path to the leaf at `position`.
    #[inline(always)]
    pub fn write_leaf(&self, position: [u32; 2], leaf_index: u32, write_bits: &mut impl FnMut(u32, u32)) -> bool {
        let get_entry = |height| (height, self.get_node(height, position));
        let is_coded_earlier =
            |height| !is_top_left_leaf(height, position) && get_entry(height).1.first_included_index != leaf_index;
        if is_coded_earlier(1) {
            // For three of four leaves, the loops over the path unroll.
            return write_tag_tree_bits((0..2).rev().map(get_entry), position, leaf_index, write_bits);
        }
        let root_height = self.levels.len() as u32 - 1;
        let top_height = (2..root_height).find(|&height| is_coded_earlier(height)).unwrap_or(root_height);
        write_tag_tree_bits((0..top_height + 1).rev().map(get_entry), position, leaf_index, write_bits)
    }
}

/// Sets each of `parents` to the minimum of its 2x2 `children`, which are `[columns, rows]` nodes in raster order.
#[inline(always)]
fn build_parent_level(children: &[TagTreeNode], [column_count, row_count]: [usize; 2], parents: &mut [TagTreeNode]) {
    let parent_column_count = column_count.div_ceil(2);
    for y in 0..row_count.div_ceil(2) {
        // At an odd edge, the last row or column is repeated.
        let [upper, lower] =
            [2 * y, (2 * y + 1).min(row_count - 1)].map(|y| &children[y * column_count..][..column_count]);
        for (x, parent) in parents[y * parent_column_count..][..parent_column_count].iter_mut().enumerate() {
            let right = (2 * x + 1).min(column_count - 1);
            *parent = upper[2 * x].min(upper[right]).min(lower[2 * x].min(lower[right]));
        }
    }
}

/// Returns whether the leaf at `[x, y]` is the first below its ancestor at `height`.
#[inline(always)]
const fn is_top_left_leaf(height: u32, [x, y]: [u32; 2]) -> bool {
    height <= (x | y).trailing_zeros()
}

/// Writes the bits of both trees for the leaf at `position`, and returns whether its code-block is included.
///
/// A node is coded with the first leaf that visits it. In the inclusion tree that is its top left leaf, and in the zero
/// bit-plane tree its first included leaf. `path` yields the height and the value of each node down to the leaf. It
/// starts at the root, or at any node that this leaf codes in neither tree.
#[inline(always)]
pub(super) fn write_tag_tree_bits(
    path: impl Iterator<Item = (u32, TagTreeNode)> + Clone,
    position: [u32; 2],
    leaf_index: u32,
    write_bits: &mut impl FnMut(u32, u32),
) -> bool {
    for (height, node) in path.clone() {
        let is_included = node.first_included_index != TagTreeNode::EMPTY.first_included_index;
        if is_top_left_leaf(height, position) {
            write_bits(is_included.into(), 1);
        }
        if !is_included {
            return false;
        }
    }
    let mut parent_value = 0;
    for (_, TagTreeNode { first_included_index, zero_bit_planes }) in path {
        if first_included_index == leaf_index {
            // The difference from the parent is coded as that many zeros and a one.
            let zero_count = zero_bit_planes - parent_value;
            (0..zero_count / u32::BITS).for_each(|_| write_bits(0, u32::BITS));
            write_bits(1, zero_count % u32::BITS + 1);
        }
        parent_value = zero_bit_planes;
    }
    true
}
