//! Computes the rows of a resolution on demand, from its subbands and recursively from the next lower resolution.
//!
//! Each node transforms a window with a margin, as `pipeline` describes. The lines that pass between the nodes are not
//! part of any node: a level alternates between two lines that its caller provides.

use super::header::FrameHeader;
use super::lifting::{LINE_START, lift_columns, lift_row, select_coefficients};
use super::node::{ActiveBlock, Buffers, Node, NodeWindow, to_range};
use super::packets::PacketScanner;
use super::sizes::{FrameSizes, NodeSize};
use super::subbands::{RowDestination, read_subband_row};
use crate::geometry::Span;
use crate::tile::Resolution;
use crate::wavelet::{LiftingOperand, STEPS_53, STEPS_97};
use crate::{Arena, DecodeError, Fetch, Input, WorkspaceTooSmall};

// The indexes of the subbands in a resolution.
const LL_OR_HL: u32 = 0;
const LH: u32 = 1;
const HH: u32 = 2;

/// The state of all resolutions.
pub(super) struct Synthesis<'w> {
    pub resolutions: &'w [Resolution],
    /// One for each of `resolutions`.
    pub nodes: &'w mut [Node],
    pub scanner: PacketScanner<'w>,
    buffers: Buffers<'w>,
}

impl<'w> Synthesis<'w> {
    /// Allocates the nodes, and up to `spare_len` bytes for bottom rows.
    pub fn new(
        header: &FrameHeader,
        resolutions: &'w [Resolution],
        spare_len: u64,
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        let nodes: &mut [Node] = arena.allocate(resolutions.len() as u64)?;
        let mut used = FrameSizes::new(0, 0);
        for (node, resolution) in nodes.iter_mut().zip(resolutions) {
            let window = NodeWindow::new(resolution, &header.window);
            let size = NodeSize::new(resolution, &window, header.tile.style.order, header.lookahead);
            *node = Node::new(window, &size, &used.buffers);
            used.add_node(&size);
        }
        let bottom_rows_len = assign_bottom_rows(nodes, resolutions, spare_len);
        let lens = used.buffers;
        let buffers = Buffers {
            lifting_states: arena.allocate_filled(lens.lifting_states, 0)?,
            active_blocks: arena.allocate(lens.active_blocks)?,
            exponents: arena.allocate(lens.exponents)?,
            queue: arena.allocate_filled(lens.queue, Default::default())?,
            bottom_rows: arena.allocate_filled(bottom_rows_len.into(), 0)?,
        };
        Ok(Self { resolutions, nodes, scanner: PacketScanner::new(header, resolutions, arena)?, buffers })
    }

    /// Writes row `y` of the window of node `index` to `line`, from [`LINE_START`]. Overwrites `spare`.
    ///
    /// The first call for a node can have any `y`. Each later one must have the next.
    pub fn read_row(
        &mut self,
        file: &dyn Fetch,
        index: usize,
        y: u32,
        [line, spare]: [&mut [i32]; 2],
    ) -> Result<(), DecodeError> {
        let resolution = &self.resolutions[index];
        match (resolution.index, resolution.is_reversible()) {
            (0, _) => self.read_ll_row(file, index, y, line),
            (_, true) => self.synthesise_row::<STEPS_53>(file, index, y, [line, spare]),
            (_, false) => self.synthesise_row::<STEPS_97>(file, index, y, [line, spare]),
        }
    }

    fn read_ll_row(&mut self, file: &dyn Fetch, index: usize, y: u32, line: &mut [i32]) -> Result<(), DecodeError> {
        let window = self.nodes[index].window.samples;
        let samples = &mut line[LINE_START..][..window.x.len() as usize];
        // A subband's rows can be read only in order, and the window's first ones may not be needed.
        for row in window.y.start + self.nodes[index].iteration_count..=y {
            samples.fill(0);
            self.read_subband(file, index, [LL_OR_HL, row], RowDestination { elements: samples, stride_log2: 0 })?;
            self.nodes[index].iteration_count += 1;
        }
        let resolution = &self.resolutions[index];
        if !resolution.is_reversible() {
            let [[scale, _], _] = resolution.compute_scales(true);
            samples.iter_mut().for_each(|sample| *sample = dequantise(*sample, scale));
        }
        Ok(())
    }

    #[inline(never)]
    fn synthesise_row<const STEPS: usize>(
        &mut self,
        file: &dyn Fetch,
        index: usize,
        y: u32,
        [line, spare]: [&mut [i32]; 2],
    ) -> Result<(), DecodeError> {
        let rows = self.nodes[index].window.samples.y;
        let states = to_range(self.nodes[index].lifting_states);
        if rows.len() == 1 {
            // A single row is not filtered (T.800 F.3.6).
            return self.read_even_row::<STEPS>(file, index, 0, [line, spare]);
        }
        let required_count = (y - rows.start).div_ceil(2) + STEPS as u32 / 2;
        for iteration in self.nodes[index].iteration_count..required_count {
            // The iterations beyond the window only complete the earlier rows, and ignore their input.
            let even_y = rows.start + 2 * iteration;
            if even_y < rows.end {
                self.read_even_row::<STEPS>(file, index, even_y / 2, [line, spare])?;
            }
            if even_y + 1 < rows.end {
                self.read_odd_row::<STEPS>(file, index, even_y / 2, spare)?;
            }
            let states = self.buffers.lifting_states[states.clone()].as_chunks_mut().0;
            lift_columns::<STEPS>(states, &mut line[LINE_START..], &spare[LINE_START..], iteration, rows.len());
        }
        self.nodes[index].iteration_count = required_count;
        if y.is_multiple_of(2) {
            let states = self.buffers.lifting_states[states].as_chunks::<STEPS>().0;
            line[LINE_START..].iter_mut().zip(states).for_each(|(sample, state)| *sample = state[STEPS - 1]);
        }
        Ok(())
    }

    /// Transforms row `y` of LL and HL to `line`.
    #[inline(never)]
    fn read_even_row<const STEPS: usize>(
        &mut self,
        file: &dyn Fetch,
        index: usize,
        y: u32,
        [line, spare]: [&mut [i32]; 2],
    ) -> Result<(), DecodeError> {
        let NodeWindow { samples, coefficients, .. } = self.nodes[index].window;
        // The lower window lacks only samples whose errors stay within this node's margin.
        let lower = self.nodes[index - 1].window.samples;
        let mut ll_columns = Span { start: coefficients.x.start, end: coefficients.x.start };
        if lower.y.contains(y.into()) {
            self.read_row(file, index - 1, y, [spare, line])?;
            ll_columns = lower.x.intersect(coefficients.x);
        }
        let width = samples.x.len();
        let elements = select_coefficients::<STEPS>(line, width.next_multiple_of(2));
        elements.fill(0);
        if !ll_columns.is_empty() {
            let ll_row = &spare[LINE_START..][to_range(ll_columns.relative_to(lower.x.start))];
            let pairs = &mut elements.as_chunks_mut::<2>().0[to_range(ll_columns.relative_to(coefficients.x.start))];
            pairs.iter_mut().zip(ll_row).for_each(|([low, _], &sample)| *low = sample);
        }
        let destination = RowDestination { elements: &mut elements[1..], stride_log2: 1 };
        self.read_subband(file, index, [LL_OR_HL, y], destination)?;
        if STEPS == STEPS_53 {
            lift_integer_row(line, width);
        } else {
            let [[low_scale, high_scale], _] = self.resolutions[index].compute_scales(true);
            lift_row::<STEPS>(line, width, |[low, high]| [low.mul_f32(low_scale), dequantise(high, high_scale)]);
        }
        Ok(())
    }

    /// Transforms row `y` of LH and HH to `line`.
    #[inline(never)]
    fn read_odd_row<const STEPS: usize>(
        &mut self,
        file: &dyn Fetch,
        index: usize,
        y: u32,
        line: &mut [i32],
    ) -> Result<(), DecodeError> {
        let width = self.nodes[index].window.samples.x.len();
        let elements = select_coefficients::<STEPS>(line, width.next_multiple_of(2));
        elements.fill(0);
        self.read_subband(file, index, [LH, y], RowDestination { elements, stride_log2: 1 })?;
        self.read_subband(file, index, [HH, y], RowDestination { elements: &mut elements[1..], stride_log2: 1 })?;
        if STEPS == STEPS_53 {
            lift_integer_row(line, width);
        } else {
            let [_, [low_scale, high_scale]] = self.resolutions[index].compute_scales(true);
            lift_row::<STEPS>(line, width, |[low, high]| [dequantise(low, low_scale), dequantise(high, high_scale)]);
        }
        Ok(())
    }

    /// Calls [`read_subband_row`], and first starts the block row that contains `y`, unless it is active.
    fn read_subband(
        &mut self,
        file: &dyn Fetch,
        index: usize,
        [band_index, y]: [u32; 2],
        destination: RowDestination,
    ) -> Result<(), DecodeError> {
        let resolution = &self.resolutions[index];
        let block_row = y >> resolution.block_size_log2[1];
        if block_row == self.nodes[index].queued_rows.start {
            self.scanner.fill_queue(Input::Fetched(file), self.nodes, index, self.buffers.queue)?;
            let node = &mut self.nodes[index];
            let blocks = &mut self.buffers.active_blocks[to_range(node.active_blocks)];
            for (block, queued) in blocks.iter_mut().zip(node.select_queue_row(self.buffers.queue, block_row)) {
                *block = ActiveBlock { header: core::mem::take(queued), next_quad_row: 0, ..*block };
            }
            node.queued_rows.start += 1;
        }
        read_subband_row(file, resolution, &self.nodes[index], &mut self.buffers, [band_index, y], destination)
    }
}

/// Gives bottom rows to as many nodes as fit in `spare_len` bytes, and returns their number of elements. The lowest
/// resolutions come first, because their code-blocks have the most bytes for each column.
fn assign_bottom_rows(nodes: &mut [Node], resolutions: &[Resolution], spare_len: u64) -> u32 {
    let mut used_len = 0;
    let max_index = resolutions.iter().map(|resolution| resolution.index).max().unwrap_or(0);
    for index in 0..=max_index {
        for (node, resolution) in nodes.iter_mut().zip(resolutions).filter(|(_, entry)| entry.index == index) {
            let end = used_len + resolution.bands().len() as u32 * node.window.coefficients.x.len();
            if Arena::allocation_len::<i32>(end.into()) <= spare_len {
                node.bottom_rows = Span { start: used_len, end };
                used_len = end;
            }
        }
    }
    used_len
}

#[inline(never)]
fn lift_integer_row(line: &mut [i32], width: u32) {
    lift_row::<STEPS_53>(line, width, |pair| pair);
}

/// Returns the bit pattern of the 9/7 coefficient with the quantisation index `index`.
#[inline(always)]
fn dequantise(index: i32, scale: f32) -> i32 {
    (index as f32 * scale).to_bits() as i32
}
