//! The length of the workspace, for a file or, at compile time, for any frame of a camera.

use super::lifting::LINE_START;
use super::node::{ActiveBlock, Node, NodeWindow, QueuedBlock};
use crate::camera::{Pixels, Setup, Wavelet};
use crate::config::CAMERA_BLOCK_WIDTH;
use crate::geometry::Rect;
use crate::packet::BlockContribution;
use crate::tile::{Progression, Resolution};
use crate::wavelet::{STEPS_53, STEPS_97};
use crate::{Arena, Order};

/// An upper bound on the headers that the parser loads from a camera frame without metadata.
const MAX_CAMERA_HEADER_LEN: u64 = 1024;
/// The memory for the tag trees of a camera frame's precinct.
const MAX_CAMERA_TAG_TREE_LEN: u64 = 64;
/// A packet contributes at most a cleanup and a refinement segment to a code-block.
pub(super) const CONTRIBUTIONS_PER_BLOCK: u64 = 2;

/// The range of useful workspace lengths for a [`Decoder`](super::Decoder), in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct WorkspaceLen {
    /// The shortest workspace. With it, the decoder reads and decodes each code-block twice.
    pub min: u64,
    /// With this length, it decodes each code-block once. Lengths in between save part of the work.
    pub max: u64,
}

impl WorkspaceLen {
    /// Returns lengths that suffice for every frame of `setup`, at the size that `reduce` selects and for any region.
    /// Both are 0 if `setup` is invalid.
    pub const fn for_setup(setup: &Setup, reduce: u8) -> Self {
        if setup.check().is_err() {
            return Self { min: 0, max: 0 };
        }
        let levels = setup.select_levels();
        let is_lossy = matches!(setup.select_wavelet(), Wavelet::Irreversible);
        let is_bayer = matches!(setup.pixels, Pixels::Bayer(_));
        let (component_count, chroma_subsampling) = match setup.pixels {
            Pixels::Grey => (1, [1, 1]),
            Pixels::Bayer(_) => (4, [1, 1]),
            Pixels::Rgb => (3, [1, 1]),
            Pixels::Yuyv | Pixels::Uyvy => (3, [2, 1]),
            Pixels::Yuv420 => (3, [2, 2]),
        };
        let is_reduced_bayer = is_bayer && reduce > 0;
        let decoded_count = component_count - is_reduced_bayer as usize;
        let mut sizes = FrameSizes::new(decoded_count, MAX_CAMERA_TAG_TREE_LEN);
        sizes.node_count = component_count as u64 * (levels as u64 + 1);
        let step_count = if is_lossy { STEPS_97 } else { STEPS_53 };
        let lookahead = compute_lookahead(step_count, levels, chroma_subsampling[1]);
        let mut component = 0;
        while component < decoded_count {
            let mut reduction = reduce - is_reduced_bayer as u8;
            while reduction <= levels {
                let [x_subsampling, y_subsampling] = if component == 0 { [1, 1] } else { chroma_subsampling };
                let width = setup.width.div_ceil((x_subsampling as u32) << (reduction + is_bayer as u8));
                let lookahead = lookahead.div_ceil((y_subsampling as u32) << reduction);
                sizes.add_node(&NodeSize::for_setup(setup, reduction, width, step_count, lookahead));
                reduction += 1;
            }
            component += 1;
        }
        sizes.compute_workspace_len(MAX_CAMERA_HEADER_LEN + setup.metadata_capacity as u64)
    }
}

const fn max(first: u64, second: u64) -> u64 {
    if first > second { first } else { second }
}

/// Returns the maximum distance on the reference grid between the rows that any two nodes are decoding: the filters'
/// support on both sides of the first row of a region.
pub(super) const fn compute_lookahead(step_count: usize, levels: u8, vertical_subsampling: u8) -> u32 {
    ((2 * step_count as u32 + 1) * vertical_subsampling as u32) << levels
}

/// Returns the number of block rows that the PCRL order can put before a packet that is `lookahead` rows ahead. The
/// arguments count rows of one resolution.
const fn count_queued_rows(lookahead: u32, precinct_height: u32, block_height: u32) -> u32 {
    (lookahead + precinct_height) / block_height + 2
}

/// The dimensions that determine the memory of a [`Node`].
pub(super) struct NodeSize {
    width: u32,
    /// 0 in the lowest resolution.
    step_count: usize,
    block_column_count: u32,
    /// The total width of the code-blocks of one subband.
    block_span_len: u32,
    blocks_per_precinct: u64,
    pub queue_capacity: u32,
}

impl NodeSize {
    /// `lookahead` is the maximum of [`compute_lookahead`] over the components.
    pub fn new(resolution: &Resolution, window: &NodeWindow, order: Order, lookahead: u32) -> Self {
        let row_height = u32::from(resolution.format().subsampling[1]) << resolution.reduction;
        let precinct_height = 1 << resolution.precinct_size_log2[1];
        let block_height = 1 << (resolution.block_size_log2[1] + resolution.subband_shift());
        let max_queued_rows = match order {
            Order::Pcrl => count_queued_rows(lookahead.div_ceil(row_height), precinct_height, block_height),
            _ => u32::MAX,
        };
        let Rect { x: columns, y: rows } = window.blocks;
        let [columns_log2, rows_log2] = resolution.blocks_per_precinct_log2();
        Self {
            width: window.samples.x.len(),
            step_count: if resolution.index == 0 { 0 } else { resolution.precision().lifting_step_count() },
            block_column_count: columns.len(),
            block_span_len: window.compute_block_span(resolution).len(),
            blocks_per_precinct: u64::from(columns.len().min(1 << columns_log2) * rows.len().min(1 << rows_log2)),
            queue_capacity: rows.len().min(max_queued_rows),
        }
    }

    /// Returns the size of a resolution of `setup` that is `width` wide. `lookahead` counts its rows.
    const fn for_setup(setup: &Setup, reduction: u8, width: u32, step_count: usize, lookahead: u32) -> Self {
        let subband_shift = (reduction < setup.select_levels()) as u8;
        let subband_width = width.div_ceil(1 << subband_shift);
        // A precinct has one code-block of each subband.
        let stripe_height = setup.select_stripe() as u32 >> reduction;
        let max_height = setup.max_block_height() << subband_shift;
        let precinct_height = if stripe_height < max_height { stripe_height } else { max_height };
        Self {
            width,
            step_count: step_count * subband_shift as usize,
            block_column_count: subband_width.div_ceil(CAMERA_BLOCK_WIDTH),
            block_span_len: subband_width,
            blocks_per_precinct: 1,
            queue_capacity: count_queued_rows(lookahead, precinct_height, precinct_height),
        }
    }

    const fn band_count(&self) -> u64 {
        if self.step_count == 0 { 1 } else { 3 }
    }

    pub const fn compute_lens(&self) -> BufferLens {
        let band_count = self.band_count();
        let block_count = band_count * self.block_column_count as u64;
        let subband_width = if self.step_count == 0 { self.width } else { self.width.div_ceil(2) };
        BufferLens {
            lifting_states: self.step_count as u64 * self.width as u64,
            active_blocks: block_count,
            exponents: band_count * (self.block_span_len as u64 / 2) + 2 * block_count,
            queue: block_count * self.queue_capacity as u64,
            bottom_rows: band_count * subband_width as u64,
        }
    }
}

/// The number of elements in each field of [`Buffers`](super::node::Buffers).
#[derive(Clone, Copy)]
pub(super) struct BufferLens {
    pub lifting_states: u64,
    pub active_blocks: u64,
    pub exponents: u64,
    pub queue: u64,
    pub bottom_rows: u64,
}

/// The sizes of all allocations of a decoder.
#[derive(Clone, Copy)]
pub(super) struct FrameSizes {
    pub node_count: u64,
    pub buffers: BufferLens,
    /// One for each decoded component, and one more for a level's second input row.
    pub line_count: u64,
    /// The number of samples in a line, including its padding.
    pub line_len: u64,
    /// The maximum number of required code-blocks in a packet.
    pub packet_block_count: u64,
    pub tag_tree_len: u64,
}

impl FrameSizes {
    pub const fn new(component_count: usize, tag_tree_len: u64) -> Self {
        let buffers = BufferLens { lifting_states: 0, active_blocks: 0, exponents: 0, queue: 0, bottom_rows: 0 };
        let line_count = component_count as u64 + 1;
        Self { node_count: 0, buffers, line_count, line_len: 0, packet_block_count: 0, tag_tree_len }
    }

    pub const fn add_node(&mut self, size: &NodeSize) {
        let lens = size.compute_lens();
        self.buffers.lifting_states += lens.lifting_states;
        self.buffers.active_blocks += lens.active_blocks;
        self.buffers.exponents += lens.exponents;
        self.buffers.queue += lens.queue;
        self.buffers.bottom_rows += lens.bottom_rows;
        self.line_len = max(self.line_len, LINE_START as u64 + size.width.next_multiple_of(2) as u64);
        self.packet_block_count = max(self.packet_block_count, size.band_count() * size.blocks_per_precinct);
    }

    /// Returns the length of the table of resolutions, which starts the workspace.
    const fn table_len(&self) -> u64 {
        Arena::MAX_ALIGN_PADDING + Arena::persistent_len::<Resolution>(self.node_count)
    }

    /// Returns the length of all allocations except the bottom rows.
    pub const fn required_len(&self) -> u64 {
        self.table_len()
            + Arena::allocation_len::<Node>(self.node_count)
            + Progression::arena_len(self.node_count)
            + Arena::allocation_len::<u32>(self.packet_block_count)
            + Arena::allocation_len::<BlockContribution>(CONTRIBUTIONS_PER_BLOCK * self.packet_block_count)
            + Arena::allocation_len::<u8>(self.tag_tree_len)
            + Arena::allocation_len::<i32>(self.line_count * self.line_len)
            + Arena::allocation_len::<i32>(self.buffers.lifting_states)
            + Arena::allocation_len::<ActiveBlock>(self.buffers.active_blocks)
            + Arena::allocation_len::<u8>(self.buffers.exponents)
            + Arena::allocation_len::<QueuedBlock>(self.buffers.queue)
    }

    /// `header_len` is the length of the file's headers, which need memory only until the table has been built.
    pub const fn compute_workspace_len(&self, header_len: u64) -> WorkspaceLen {
        let parsing_len = self.table_len() + header_len;
        let bottom_rows_len = Arena::allocation_len::<i32>(self.buffers.bottom_rows);
        WorkspaceLen {
            min: max(parsing_len, self.required_len()),
            max: max(parsing_len, self.required_len() + bottom_rows_len),
        }
    }
}
