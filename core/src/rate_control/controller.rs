//! Selects the step of each subband group, with one cleanup pass for nearly every code-block.
//!
//! Groups are encoded from the largest to the smallest. Each takes the step at which it and all later groups are
//! predicted to fill the remaining bytes, and so compensates for the prediction errors before it. That costs almost no
//! quality, because the squared error is flat around its optimum. Any final excess is removed by
//! [pass truncation](super::truncation).

use super::size_model::{SizeCurve, UNITS_PER_BYTE, estimate_block_bits};
use super::step_table::{MAX_STEP_INDEX, STEPS_PER_OCTAVE};
use super::truncation::PassTruncator;
use super::{RateControlBackend, Requantisation, StepIndex, StepTable};
use crate::workspace::saturating_sum;
use crate::{Arena, EncodeError, Simd};
use core::cmp::Reverse;
use core::ops::Range;

/// A group is encoded again at most this many times, if the later groups cannot compensate for its prediction error.
const MAX_RETRIES: usize = 2;
/// Later groups can compensate for an error that moves their step index by at most this much.
const MAX_COMPENSATION_STEPS: StepIndex = STEPS_PER_OCTAVE / 3;

/// The limits on the length of a file, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct SizeTarget {
    /// The length of the file while every buffered block is empty.
    pub min_bytes: u64,
    /// The length that the file must not exceed, which is at least `min_bytes`.
    pub max_bytes: u64,
}

impl SizeTarget {
    /// Returns the length that step selection aims for. With its small margin, most images need no pass truncation.
    fn planned_bytes(self) -> i64 {
        let margin = (self.max_bytes / 1024).max((self.max_bytes / 128).min(96));
        (self.max_bytes - margin) as i64
    }

    /// Returns the size of a prediction error that is too small to justify encoding a group again.
    const fn negligible_bytes(self) -> u64 {
        self.max_bytes / 128
    }

    /// Returns the length below which a file leaves too much of `max_bytes` unused.
    const fn min_acceptable_bytes(self) -> u64 {
        self.max_bytes - self.max_bytes / 50
    }
}

/// The subbands that share a step.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct SubbandGroup {
    size_curve: SizeCurve,
    index: u64,
}

impl SubbandGroup {
    /// Returns the index of the group in the [`StepTable`].
    pub const fn index(&self) -> usize {
        self.index as usize
    }
}

/// The ratio of actual to predicted sizes, which corrects later predictions.
#[derive(Clone, Copy)]
struct PredictionHistory {
    actual_bytes: u64,
    predicted_bytes: u64,
}

impl PredictionHistory {
    /// Added to both sizes, so that the ratio tends to 1 for very small groups.
    const PRIOR_BYTES: u64 = 16;

    /// Returns the corrected prediction of `curve` at `step_index`, in bytes.
    fn predict_bytes(self, curve: &SizeCurve, step_index: StepIndex) -> u64 {
        let scaled = u128::from(curve.size_at(step_index)) * u128::from(self.actual_bytes + Self::PRIOR_BYTES);
        (scaled / u128::from(self.predicted_bytes + Self::PRIOR_BYTES)) as u64 / UNITS_PER_BYTE
    }

    /// Adds the `latest` group, and halves the weight of the earlier ones.
    const fn with_latest(self, latest: Self) -> Self {
        Self {
            actual_bytes: self.actual_bytes / 2 + latest.actual_bytes,
            predicted_bytes: self.predicted_bytes / 2 + latest.predicted_bytes,
        }
    }
}

/// The state that step selection carries from one group to the next.
struct StepSearch {
    /// The predicted size of the groups after the current one.
    later_groups: SizeCurve,
    history: PredictionHistory,
    /// The step indices that may be selected. `end` is the result if none of them fits.
    step_range: Range<StepIndex>,
    /// The planned bytes that are not yet used. Negative after an overshoot.
    remaining_bytes: i64,
}

impl StepSearch {
    /// Returns the finest step index at which `group` and the later groups fit, corrected by their histories.
    fn select_step(
        &self,
        group: &SubbandGroup,
        group_history: PredictionHistory,
        later_history: PredictionHistory,
    ) -> StepIndex {
        find_min_fitting_step(self.step_range.clone(), self.remaining_bytes, |step_index| {
            group_history.predict_bytes(&group.size_curve, step_index)
                + later_history.predict_bytes(&self.later_groups, step_index)
        })
    }
}

/// Returns the lowest index in `step_range` whose `size` is at most `max_size`, or `step_range.end` if there is none.
/// `size` must not increase with the step index.
fn find_min_fitting_step(step_range: Range<StepIndex>, max_size: i64, size: impl Fn(StepIndex) -> u64) -> StepIndex {
    let Range { mut start, mut end } = step_range;
    while start < end {
        let middle = start.midpoint(end);
        if size(middle) as i64 <= max_size { end = middle } else { start = middle + 1 }
    }
    start
}

/// Fits one image into a [`SizeTarget`]. `E` is the error type of the backend.
pub struct RateController<'a, 'w, E> {
    backend: &'a mut dyn RateControlBackend<Error = E>,
    step_table: StepTable<'a>,
    target: SizeTarget,
    min_step_index: StepIndex,
    /// The selected step index of each group, by group index.
    step_indices: &'w mut [StepIndex],
}

impl<'a, 'w, E: From<EncodeError>> RateController<'a, 'w, E> {
    /// Returns the bytes that [`Self::run`] takes from its arena for an image with `block_count` buffered blocks.
    pub fn arena_len(simd: Simd, step_table: &StepTable, block_count: usize) -> u64 {
        let group_count = step_table.group_count() as u64;
        saturating_sum([
            Arena::allocation_len::<SubbandGroup>(group_count),
            Arena::allocation_len::<StepIndex>(group_count),
            PassTruncator::arena_len(simd, block_count),
        ])
    }

    /// Encodes the buffered blocks of `backend`, whose entries in the block table must be empty, and returns the
    /// selected step index of each group.
    ///
    /// The last call to `backend` is [`RateControlBackend::measure_file`], with a result of at most `target.max_bytes`.
    ///
    /// # Errors
    /// If `arena` has fewer than [`Self::arena_len`] bytes, or `backend` fails.
    pub fn run(
        backend: &'a mut dyn RateControlBackend<Error = E>,
        step_table: StepTable<'a>,
        target: SizeTarget,
        simd: Simd,
        arena: &mut Arena<'w>,
    ) -> Result<&'w [StepIndex], E> {
        let group_count = step_table.group_count();
        let block_count = backend.group_blocks(group_count - 1).end;
        let min_step_index = step_table.find_min_step_index();
        let groups = arena.allocate::<SubbandGroup>(group_count as u64).map_err(EncodeError::from)?;
        let step_indices = arena.allocate_filled(group_count as u64, min_step_index).map_err(EncodeError::from)?;
        let mut truncator = PassTruncator::new(simd, block_count, target, arena).map_err(EncodeError::from)?;
        for (index, group) in groups.iter_mut().enumerate() {
            *group = SubbandGroup { size_curve: backend.group_histogram(index).to_size_curve(), index: index as u64 };
        }

        let mut controller = Self { backend, step_table, target, min_step_index, step_indices };
        controller.encode_groups(groups)?;
        let mut file_len = controller.measure_file()?;
        if file_len < target.min_acceptable_bytes()
            && controller.refine_step(&groups[0], target.max_bytes - file_len)?
        {
            file_len = controller.measure_file()?;
        }
        while file_len > target.max_bytes {
            let selected_steps = step_table.with_step_indices(controller.step_indices);
            truncator.truncate_passes(controller.backend, groups, &selected_steps, file_len - target.max_bytes)?;
            file_len = controller.measure_file()?;
        }
        Ok(controller.step_indices)
    }

    fn measure_file(&mut self) -> Result<u64, E> {
        self.backend.measure_file(self.step_indices)
    }

    /// Sorts `groups` by descending predicted size, and encodes them in that order.
    fn encode_groups(&mut self, groups: &mut [SubbandGroup]) -> Result<(), E> {
        let planned_bytes = self.target.planned_bytes();
        let initial_weight = self.target.max_bytes / 8;
        let mut search = StepSearch {
            later_groups: SizeCurve::default(),
            history: PredictionHistory { actual_bytes: initial_weight, predicted_bytes: initial_weight },
            step_range: self.min_step_index..MAX_STEP_INDEX,
            remaining_bytes: planned_bytes - self.target.min_bytes as i64,
        };
        groups.iter().for_each(|group| search.later_groups.add(&group.size_curve));
        let initial_step = find_min_fitting_step(search.step_range.clone(), search.remaining_bytes, |step_index| {
            search.history.predict_bytes(&search.later_groups, step_index)
        });
        groups.sort_unstable_by_key(|group| (Reverse(group.size_curve.size_at(initial_step)), group.index));

        let mut has_measured = false;
        for group in groups {
            search.later_groups.subtract(&group.size_curve);
            let step_index = self.encode_group_with_retries(group, &mut search)?;
            if search.step_range.end == MAX_STEP_INDEX && 2 * search.remaining_bytes < planned_bytes {
                // The remaining groups are too small to compensate for much, and may be the most visible. Their steps
                // stay close to this one.
                let finest = step_index.saturating_sub(3 * STEPS_PER_OCTAVE / 2).max(self.min_step_index);
                let coarsest = (step_index + STEPS_PER_OCTAVE / 2).min(MAX_STEP_INDEX - 1);
                search.step_range = finest..coarsest;
            }
            if !has_measured && 8 * search.remaining_bytes < planned_bytes {
                // The sizes of the packet headers have been estimates. One exact measurement removes their error.
                search.remaining_bytes = planned_bytes - self.measure_file()? as i64;
                has_measured = true;
            }
        }
        Ok(())
    }

    /// Encodes `group` so that it and the later groups take about the remaining bytes, and records the outcome in
    /// `search`. Returns the selected step index.
    fn encode_group_with_retries(&mut self, group: &SubbandGroup, search: &mut StepSearch) -> Result<StepIndex, E> {
        let mut step_index = search.select_step(group, search.history, search.history);
        let mut retry_count = 0;
        loop {
            let actual_bytes = self.encode_group(group, step_index)?;
            let predicted_bytes = group.size_curve.size_at(step_index) / UNITS_PER_BYTE;
            let group_history = PredictionHistory { actual_bytes, predicted_bytes };
            let history = search.history.with_latest(group_history);
            let remaining_bytes = search.remaining_bytes - actual_bytes as i64;
            let better_step = search.select_step(group, group_history, history);

            let predict_later_bytes = |index| history.predict_bytes(&search.later_groups, index);
            let later_step =
                find_min_fitting_step(self.min_step_index..MAX_STEP_INDEX, remaining_bytes, predict_later_bytes);
            let error_bytes = predict_later_bytes(step_index).cast_signed().abs_diff(remaining_bytes);
            let is_tolerable = error_bytes <= self.target.negligible_bytes()
                || later_step.abs_diff(step_index) <= MAX_COMPENSATION_STEPS;
            if is_tolerable || better_step == step_index || retry_count == MAX_RETRIES {
                search.history = history;
                search.remaining_bytes = remaining_bytes;
                return Ok(step_index);
            }
            step_index = better_step;
            retry_count += 1;
        }
    }

    /// Encodes `group` again with the coarsest step that is predicted to add more than `unused_bytes`, so that pass
    /// truncation can reach the target. Returns `false` if there is no such step.
    ///
    /// This is for images whose size changes abruptly from one step index to the next.
    fn refine_step(&mut self, group: &SubbandGroup, unused_bytes: u64) -> Result<bool, E> {
        let current_step = self.step_indices[group.index()];
        let max_size = group.size_curve.size_at(current_step) + unused_bytes * UNITS_PER_BYTE;
        let fitting_step =
            find_min_fitting_step(0..current_step, max_size as i64, |index| group.size_curve.size_at(index));
        if fitting_step <= self.min_step_index {
            return Ok(false);
        }
        self.encode_group(group, fitting_step - 1)?;
        Ok(true)
    }

    /// Encodes `group` at `step_index`. Returns the bytes that it adds to the file, with estimated packet headers.
    fn encode_group(&mut self, group: &SubbandGroup, step_index: StepIndex) -> Result<u64, E> {
        let blocks = self.backend.group_blocks(group.index());
        self.backend.encode_blocks(blocks.clone(), Requantisation::new(&self.step_table, group.index(), step_index))?;
        self.step_indices[group.index()] = step_index;
        let block_bits = blocks.map(|index| {
            let table_index = self.backend.buffered_block(index).table_index;
            estimate_block_bits(self.backend.block_table()[table_index].data_len())
        });
        Ok(block_bits.sum::<u64>() / 8)
    }
}
