//! Schedules the forward wavelet transform in short steps, and buffers the subband rows until they are encoded.
//!
//! An *iteration* of a resolution takes an odd and an even row, and outputs one row of each subband. It passes LL to
//! the next lower resolution. Subband rows are encoded in *batches*, whose height [`ResolutionLayout`] gives.

use super::Setup;
use super::layout::ResolutionLayout;
use super::lifting::{
    EVEN_SLOT, EdgePosition, LINE_LEN, Line, ODD_SLOT, StridedRow, count_slots, lift_horizontal, lift_vertical,
};
use crate::block::Coefficient;
use crate::wavelet::{STEPS_53, STEPS_97};
use crate::{Arena, WorkspaceTooSmall};
use core::ops::Range;

/// The number of bytes of a row that one step filters. The slower filter at the top and bottom takes a quarter.
const MAX_STEP_LEN: usize = 4096;

/// The location and the progress of one resolution of a component.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct ResolutionBuffer {
    layout: ResolutionLayout,
    first_line: u32,
    /// The start of the subband rows, which form a ring buffer. Each has HL, LH and HH, or only LL.
    bands_offset: u32,
    /// The DC level shift (T.800 G.1) of 5/3. The filters pass a constant to LL unchanged, so it is subtracted there.
    level_shift: i32,
    progress: ResolutionProgress,
}

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct ResolutionProgress {
    input_row_count: u32,
    iteration_count: u32,
    output_row_count: u32,
    /// The number of subband rows that have been encoded.
    released_row_count: u32,
}

impl ResolutionBuffer {
    /// Returns the offset of row `y` of the first subband.
    fn locate_band_row(&self, y: u32) -> usize {
        (self.bands_offset + y % self.layout.row_capacity * self.layout.band_count * self.layout.band_stride) as usize
    }

    /// Returns the index of the line that takes the first columns of the next input row.
    const fn next_input_line(&self) -> usize {
        self.first_line as usize + if self.progress.input_row_count.is_multiple_of(2) { EVEN_SLOT } else { ODD_SLOT }
    }

    /// Returns whether the rows of the next iteration have arrived. Those beyond the bottom edge are not needed.
    fn has_pending_iteration(&self) -> bool {
        let ResolutionProgress { input_row_count, iteration_count, output_row_count, .. } = self.progress;
        output_row_count < self.layout.band_size()[1]
            && input_row_count >= self.layout.height.min(2 * iteration_count + 1)
            && !self.layout.is_lowest()
    }

    const fn buffered_row_count(&self) -> u32 {
        self.progress.output_row_count - self.progress.released_row_count
    }

    const fn is_full(&self) -> bool {
        self.buffered_row_count() == self.layout.row_capacity
    }

    const fn has_complete_batch(&self) -> bool {
        self.buffered_row_count() >= self.layout.batch_row_count
            || (self.buffered_row_count() > 0 && self.progress.output_row_count == self.layout.band_size()[1])
    }
}

/// An iteration that has been started.
#[derive(Clone, Copy)]
struct Iteration {
    index: usize,
    is_vertical: bool,
    next_tile: usize,
}

/// The transform of all components. Resolutions are indexed by component, and then from the lowest up.
pub(super) struct StripeTransform<'w, T> {
    buffers: &'w mut [ResolutionBuffer],
    lines: &'w mut [Line<T>],
    bands: &'w mut [T],
    resolutions_per_component: usize,
    step_count: usize,
    iteration: Option<Iteration>,
    /// A bit for each resolution that has a pending iteration.
    pending_mask: u32,
    /// A bit for each resolution that has a complete batch.
    complete_mask: u32,
    /// A bit for each resolution whose subbands are not needed, so that only its LL is computed.
    omitted_mask: u32,
}

impl<'w, T: Coefficient> StripeTransform<'w, T> {
    pub fn new(setup: &Setup, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let buffers = arena.allocate(setup.resolution_count() as u64)?;
        let resolutions_per_component = usize::from(setup.select_levels()) + 1;
        let mut first_line = 0;
        let mut bands_offset = 0;
        for (index, buffer) in buffers.iter_mut().enumerate() {
            let layout = setup.resolution_layout(index);
            // The colour differences of the RCT need no level shift, because it cancels out.
            let is_unsigned = index == 0 || !setup.pixels.has_colour_transform();
            let level_shift =
                i32::from(setup.is_reversible() && layout.is_lowest() && is_unsigned) << (setup.depth - 1);
            *buffer = ResolutionBuffer { layout, first_line, bands_offset, level_shift, progress: Default::default() };
            first_line += layout.line_count;
            bands_offset += layout.bands_len();
        }
        Ok(Self {
            buffers,
            lines: arena.allocate(first_line.into())?,
            bands: arena.allocate(bands_offset.into())?,
            resolutions_per_component,
            step_count: setup.lifting_step_count(),
            iteration: None,
            pending_mask: 0,
            complete_mask: 0,
            omitted_mask: 0,
        })
    }

    /// Starts a frame. If `omits_finest_chroma`, the highest resolutions of Cb and Cr have arbitrary subbands.
    pub fn restart(&mut self, omits_finest_chroma: bool) {
        let top_bit = |component: usize| 1 << ((component + 1) * self.resolutions_per_component - 1);
        self.omitted_mask = if omits_finest_chroma { top_bit(1) | top_bit(2) } else { 0 };
        self.buffers.iter_mut().for_each(|buffer| buffer.progress = Default::default());
        self.iteration = None;
        self.pending_mask = 0;
        self.complete_mask = 0;
    }

    fn update_masks(&mut self, index: usize) {
        let buffer = &self.buffers[index];
        let set_bit = |mask: u32, is_set: bool| mask & !(1 << index) | u32::from(is_set) << index;
        self.pending_mask = set_bit(self.pending_mask, buffer.has_pending_iteration());
        self.complete_mask = set_bit(self.complete_mask, buffer.has_complete_batch());
    }
}

/// The input.
impl<T: Coefficient> StripeTransform<'_, T> {
    /// Returns the memory for the next input row of each component. [`Self::advance`] must have returned `false`.
    pub fn next_input_rows(&mut self) -> InputRows<'_, T> {
        let mut first_lines = [0; 4];
        for (first_line, resolutions) in first_lines.iter_mut().zip(self.buffers.chunks(self.resolutions_per_component))
        {
            *first_line = resolutions[resolutions.len() - 1].next_input_line();
        }
        InputRows { lines: self.lines, first_lines, line_stride: count_slots(self.step_count) }
    }

    /// Accepts the row of `component` that has been stored in [`Self::next_input_rows`].
    pub fn commit_input_row(&mut self, component: usize) {
        self.commit_row((component + 1) * self.resolutions_per_component - 1);
    }

    fn commit_row(&mut self, index: usize) {
        let buffer = &mut self.buffers[index];
        if buffer.layout.is_lowest() {
            let row = &mut self.bands[buffer.locate_band_row(buffer.progress.output_row_count)..];
            if buffer.level_shift != 0 {
                let row = &mut row[..buffer.layout.width as usize];
                row.iter_mut().for_each(|value| *value = T::truncate_from((*value).into() - buffer.level_shift));
            }
            buffer.progress.output_row_count += 1;
        }
        buffer.progress.input_row_count += 1;
        self.update_masks(index);
    }
}

/// The lines that take the next input row of each component.
pub(super) struct InputRows<'a, T> {
    lines: &'a mut [Line<T>],
    first_lines: [usize; 4],
    line_stride: usize,
}

impl<T> InputRows<'_, T> {
    /// Returns line `tile_index` of each of `components`, which must be distinct.
    #[inline(always)]
    pub fn lines<const N: usize>(&mut self, components: [u8; N], tile_index: usize) -> [&mut Line<T>; N] {
        let locate = |component: u8| self.first_lines[usize::from(component) % 4] + tile_index * self.line_stride;
        let Ok(lines) = self.lines.get_disjoint_mut(components.map(locate)) else { unreachable!() };
        lines
    }
}

/// The filters.
impl<T: Coefficient> StripeTransform<'_, T> {
    /// Runs a part of a pending iteration. Returns `false` if there is none that has space for its output.
    pub fn advance(&mut self) -> bool {
        let Some(mut iteration) = self.iteration.or_else(|| self.find_iteration()) else { return false };
        let Iteration { index, is_vertical, next_tile } = iteration;
        let buffer = &self.buffers[index];
        let even_row = 2 * buffer.progress.iteration_count;
        let height = buffer.layout.height;
        let is_at_edge = even_row <= self.step_count as u32 || even_row >= height;
        let edge = (is_vertical && is_at_edge).then_some(EdgePosition { even_row, height });
        let max_tile_count = MAX_STEP_LEN / size_of::<Line<T>>() / if edge.is_some() { 4 } else { 1 };
        let tile_count = (buffer.layout.width as usize).div_ceil(LINE_LEN);
        let tiles = next_tile..tile_count.min(next_tile + max_tile_count);
        iteration.next_tile = tiles.end;
        match (is_vertical, self.step_count) {
            (true, STEPS_53) => self.filter_columns::<STEPS_53>(index, tiles, edge),
            (true, _) => self.filter_columns::<STEPS_97>(index, tiles, edge),
            (false, STEPS_53) => self.filter_rows::<STEPS_53>(index, tiles),
            (false, _) => self.filter_rows::<STEPS_97>(index, tiles),
        }
        let has_output = even_row >= self.step_count as u32;
        self.iteration = if iteration.next_tile < tile_count {
            Some(iteration)
        } else if is_vertical && has_output {
            Some(Iteration { index, is_vertical: false, next_tile: 0 })
        } else {
            self.finish_iteration(index, has_output);
            None
        };
        true
    }

    fn find_iteration(&self) -> Option<Iteration> {
        // A resolution with a pending iteration cannot accept a row from the next higher one.
        let mut candidates = self.pending_mask & !(self.pending_mask << 1);
        while candidates != 0 {
            let index = candidates.trailing_zeros() as usize;
            let lower = &self.buffers[index - 1];
            if !(self.buffers[index].is_full() || (lower.layout.is_lowest() && lower.is_full())) {
                return Some(Iteration { index, is_vertical: true, next_tile: 0 });
            }
            candidates &= candidates - 1;
        }
        None
    }

    fn finish_iteration(&mut self, index: usize, has_output: bool) {
        let progress = &mut self.buffers[index].progress;
        progress.iteration_count += 1;
        progress.output_row_count += u32::from(has_output);
        self.update_masks(index);
        if has_output {
            self.commit_row(index - 1);
        }
    }

    fn filter_columns<const STEPS: usize>(&mut self, index: usize, tiles: Range<usize>, edge: Option<EdgePosition>) {
        let lines = &mut self.lines[self.buffers[index].first_line as usize..];
        lift_vertical::<T, STEPS>(&mut lines[tiles.start * count_slots(STEPS)..tiles.end * count_slots(STEPS)], edge);
    }

    /// Filters `tiles` of both output rows of the vertical filter.
    fn filter_rows<const STEPS: usize>(&mut self, index: usize, tiles: Range<usize>) {
        let buffer = &self.buffers[index];
        let lower = &self.buffers[index - 1];
        let slot_count = count_slots(STEPS);
        let (lower_lines, lines) = self.lines.split_at_mut(buffer.first_line as usize);
        let (lower_bands, bands) = self.bands.split_at_mut(buffer.locate_band_row(buffer.progress.output_row_count));
        let (hl, bands) = bands.split_at_mut(buffer.layout.band_stride as usize);
        let (lh, hh) = bands.split_at_mut(buffer.layout.band_stride as usize);
        let contiguous = |coefficients| StridedRow { coefficients, line_stride: 1 };
        let ll = if lower.layout.is_lowest() {
            contiguous(&mut lower_bands[lower.locate_band_row(lower.progress.output_row_count)..])
        } else {
            StridedRow {
                coefficients: lower_lines[lower.next_input_line()..].as_flattened_mut(),
                line_stride: slot_count,
            }
        };
        let width = buffer.layout.width as usize;
        lift_horizontal::<T, STEPS, true>(lines, width, tiles.clone(), ll, hl);
        if self.omitted_mask >> index & 1 == 0 {
            lift_horizontal::<T, STEPS, false>(lines, width, tiles, contiguous(lh), hh);
        }
    }
}

/// The output.
impl<T: Coefficient> StripeTransform<'_, T> {
    /// Returns whether the subbands of resolution `index` must be encoded as empty.
    pub const fn is_omitted(&self, index: usize) -> bool {
        self.omitted_mask >> index & 1 == 1
    }

    /// Returns whether every resolution has a complete batch.
    pub const fn has_complete_stripe(&self) -> bool {
        self.complete_mask == (1 << self.buffers.len()) - 1
    }

    /// Returns the index of a resolution that has a complete batch.
    pub fn find_complete_batch(&self) -> Option<usize> {
        (self.complete_mask != 0).then(|| self.complete_mask.trailing_zeros() as usize)
    }

    /// Returns the subband rows of the complete batch of resolution `index`. LH and HH may lack the last.
    pub fn batch_rows(&self, index: usize) -> Range<u32> {
        let buffer = &self.buffers[index];
        let start = buffer.progress.released_row_count;
        start..start + buffer.buffered_row_count().min(buffer.layout.batch_row_count)
    }

    /// Returns row `y` of subband `band_index` in resolution `index`, followed by arbitrary padding.
    #[inline]
    pub fn band_row(&self, index: usize, band_index: usize, y: u32) -> &[T] {
        let buffer = &self.buffers[index];
        let band_stride = buffer.layout.band_stride as usize;
        &self.bands[buffer.locate_band_row(y) + band_index * band_stride..][..band_stride]
    }

    /// Frees the rows of the complete batch of resolution `index`.
    pub fn release_batch(&mut self, index: usize) {
        self.buffers[index].progress.released_row_count = self.batch_rows(index).end;
        self.update_masks(index);
    }
}
