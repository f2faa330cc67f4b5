//! The partitioning of a tile's area and components into tasks, and of each task into pipelines.
//!
//! Each boundary between tasks repeats some work, and each thread that finishes early wastes the rest of the time. So
//! tasks are sized by *factoring*: each round has one task for each thread, and takes a fixed fraction of the work that
//! remains. The first tasks are large, and the last are small enough to absorb differences in cost.

use super::tasks::max_task_count;
use crate::Error;
use jphast_core::Layout;
use jphast_core::internal::geometry::{Rect, Span};
use std::ops::Range;

/// A pipeline's memory is proportional to its width, so wider areas are divided even for one thread.
const MAX_PIPELINE_WIDTH: u32 = 8192;
/// No task is smaller than one thread's share of all work, divided by this.
const MIN_TASK_DIVISOR: usize = 32;
/// On a coarse grid, rounding the tasks has a large effect. So these multiples of the usual size are all tried.
const TASK_SIZE_FACTORS: [f64; 6] = [0.6, 0.7, 0.85, 1.0, 1.15, 1.4];
/// A task is assumed to take up to this fraction longer than its size predicts.
const COST_UNCERTAINTY: f64 = 0.15;
/// Sizes are tried only up to this number of threads, whose state is on the stack.
const MAX_SIMULATED_THREADS: usize = 64;
/// With this many groups of components for each thread, the load balances without dividing the area.
const MIN_GROUPS_PER_THREAD: usize = 8;
/// An image of up to this many components has one pipeline for all of them.
const MAX_UNGROUPED_COMPONENTS: usize = 4;
/// The bounds on the components of a pipeline. The minimum keeps those of a colour transform together.
const MIN_GROUP_LEN: usize = 3;
const MAX_GROUP_LEN: usize = 32;
/// Small planar components are grouped up to this many samples, which fills the batches of the block decoder.
const PLANAR_GROUP_SAMPLES: u64 = 1 << 12;
/// A group of interleaved components takes a cache line of each pixel.
const INTERLEAVED_GROUP_BYTES: usize = 64;
/// With fewer samples than this for each thread, LL planes are processed one at a time, which gives more tasks.
const MIN_GROUPED_LL_SAMPLES_PER_THREAD: u64 = 1 << 19;

/// A sample of an LL plane counts as this many. It has more bits to code, and the workers are already awake.
const LL_SAMPLE_COST: u64 = 2;

/// The rectangle that contains all others.
const COMPLETE_AREA: Rect = Rect { x: Span::ALL, y: Span::ALL };

/// A rectangle of consecutive components. At an edge of the partition's area, it extends to the limit of the
/// coordinates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub area: Rect,
    pub components: Range<usize>,
}

/// The work that a boundary between tasks repeats, and the fraction of a round that suits it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BoundaryCosts {
    /// A vertical boundary costs as much as this many columns, and a horizontal one as this many rows.
    columns: u32,
    rows: u32,
    /// The fraction of the remaining work that a round takes. A larger one gives fewer tasks, but less balance.
    round_fraction: f64,
}

impl BoundaryCosts {
    /// A task transforms a margin of its neighbours again, and short rows are slower.
    pub const ENCODING: Self = Self { columns: 100, rows: 8, round_fraction: 0.8 };
    /// Both tasks decode the code-blocks on a vertical boundary, and narrow tasks fill the block decoder's lanes less.
    /// On a horizontal boundary, the upper task needs only the first rows of the blocks.
    pub const HT_DECODING: Self = Self { columns: 190, rows: 10, round_fraction: 0.85 };
    /// A Part 1 code-block can only be decoded completely.
    pub const PART1_DECODING: Self = Self { columns: 140, rows: 140, round_fraction: 0.9 };
}

/// The work of one stage of a tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Partition {
    pub area: Rect,
    /// The `[alignment, offset]` in x and then in y. Each boundary is `offset` more than a multiple of `alignment`.
    pub grid: [[u32; 2]; 2],
    pub boundary_costs: BoundaryCosts,
    pub component_count: usize,
    /// The maximum number of components in a pipeline. Groups of components start at its multiples.
    pub group_len: usize,
    /// In all components. It limits the number of tasks.
    pub sample_count: u64,
    pub thread_count: usize,
}

/// Returns the end of an interval of about `len` from `start` within `span`: a boundary on `grid`, or `u32::MAX` if the
/// interval takes the rest of `span`.
fn find_boundary(span: Span, [alignment, offset]: [u32; 2], start: u32, len: f64) -> u32 {
    let alignment = u64::from(alignment);
    let offset = u64::from(offset);
    let ideal_end = u64::from(start.max(span.start)) + (len as u64).clamp(alignment, u32::MAX.into());
    let boundary = (ideal_end + alignment / 2).saturating_sub(offset) / alignment * alignment + offset;
    let is_last = ideal_end >= span.end.into() || boundary + alignment / 4 >= span.end.into();
    if is_last { u32::MAX } else { boundary as u32 }
}

impl Partition {
    /// Sets `group_len`, so that the buffers of a pipeline fit the cache whatever the number of components. `layout` is
    /// that of the caller's samples, or `None` for LL planes.
    #[must_use]
    pub fn with_groups(self, layout: Option<Layout>) -> Self {
        let lacks_tasks = self.thread_count > 1
            && self.sample_count < MIN_GROUPED_LL_SAMPLES_PER_THREAD * self.thread_count as u64
            && self.area.area() >= PLANAR_GROUP_SAMPLES;
        let group_len = match layout {
            None if lacks_tasks => 1,
            _ if self.component_count <= MAX_UNGROUPED_COMPONENTS => MAX_UNGROUPED_COMPONENTS,
            Some(layout) if layout.interleaved => (INTERLEAVED_GROUP_BYTES / layout.sample.bytes()).min(MAX_GROUP_LEN),
            _ => ((PLANAR_GROUP_SAMPLES / self.area.area().max(1)) as usize).clamp(MIN_GROUP_LEN, MAX_GROUP_LEN),
        };
        let cost_factor = if layout.is_none() { LL_SAMPLE_COST } else { 1 };
        Self { group_len, sample_count: self.sample_count.saturating_mul(cost_factor), ..self }
    }

    pub fn group_count(&self) -> usize {
        self.component_count.div_ceil(self.group_len)
    }

    /// Returns the number of tasks that the grid and the groups allow, approximately.
    pub fn count_units(&self) -> u64 {
        let [[x_alignment, _], [y_alignment, _]] = self.grid;
        let column_count = u64::from(self.area.x.len() / x_alignment).max(1);
        let row_count = u64::from(self.area.y.len() / y_alignment).max(1);
        (column_count * row_count).saturating_mul(self.group_count() as u64)
    }

    /// Returns whether each pipeline of `tasks` covers the complete area.
    pub fn is_area_undivided(&self, tasks: &[Task]) -> bool {
        self.area.x.len() <= MAX_PIPELINE_WIDTH && tasks.iter().all(|task| task.area == COMPLETE_AREA)
    }

    pub fn to_single_task(self) -> Task {
        Task { area: COMPLETE_AREA, components: 0..self.component_count }
    }

    /// Replaces `tasks` with disjoint ones that cover the work, from the largest to the smallest as far as the grid
    /// allows.
    pub fn list_tasks(&self, tasks: &mut Vec<Task>) {
        if self.thread_count == 1 || max_task_count(self.sample_count) <= 1 || self.area.is_empty() {
            tasks.clear();
            return tasks.push(self.to_single_task());
        }
        let mut best_factor = 1.0;
        let mut best_time = f64::INFINITY;
        if self.thread_count <= MAX_SIMULATED_THREADS {
            for factor in TASK_SIZE_FACTORS {
                self.list_scaled_tasks(factor, tasks);
                let time = self.predict_time(tasks);
                if time <= best_time {
                    best_factor = factor;
                    best_time = time;
                }
            }
        }
        self.list_scaled_tasks(best_factor, tasks);
    }

    /// Returns the size of `task`, plus the cost of its right and bottom boundaries.
    fn predict_cost(&self, task: &Task) -> f64 {
        let Rect { x, y } = task.area.intersect(self.area);
        let extra_columns = if x.end < self.area.x.end { self.boundary_costs.columns } else { 0 };
        let extra_rows = if y.end < self.area.y.end { self.boundary_costs.rows } else { 0 };
        let width = f64::from(x.len()) + f64::from(extra_columns);
        let height = f64::from(y.len()) + f64::from(extra_rows);
        width * height * task.components.len() as f64
    }

    /// Returns the time at which the last of `tasks` may end, if each in turn goes to the first free thread.
    fn predict_time(&self, tasks: &[Task]) -> f64 {
        let end_times = &mut [0.0f64; MAX_SIMULATED_THREADS][..self.thread_count];
        let mut latest_end = 0.0f64;
        for task in tasks {
            let cost = self.predict_cost(task);
            let end_time = end_times.iter_mut().min_by(|a, b| a.total_cmp(b)).expect("there is a thread");
            *end_time += cost;
            latest_end = latest_end.max(*end_time + COST_UNCERTAINTY * cost);
        }
        latest_end
    }

    /// As [`Self::list_tasks`], with `size_factor` times the usual fraction in each round.
    fn list_scaled_tasks(&self, size_factor: f64, tasks: &mut Vec<Task>) {
        tasks.clear();
        let max_count = max_task_count(self.sample_count).min(MIN_TASK_DIVISOR * self.thread_count);
        let component_size = self.area.area() as f64;
        let total_size = component_size * self.component_count as f64;
        let mut sizer = TaskSizer {
            remaining_size: total_size,
            min_size: total_size / max_count as f64,
            round_fraction: size_factor * self.boundary_costs.round_fraction,
            round_len: self.thread_count,
            task_count: 0,
            task_size: 0.0,
        };
        sizer.start_round();
        let may_divide_area = self.group_count() < MIN_GROUPS_PER_THREAD * self.thread_count;
        let mut start = 0;
        while start < self.component_count {
            let group_count = (sizer.task_size / (component_size * self.group_len as f64)).round() as usize;
            let components = start..self.component_count.min(start + group_count.max(1) * self.group_len);
            start = components.end;
            if group_count <= 1 && may_divide_area {
                self.divide_area(components, &mut sizer, tasks);
            } else {
                sizer.add_task(component_size * components.len() as f64);
                tasks.push(Task { area: COMPLETE_AREA, components });
            }
        }
    }

    /// Appends the tasks of `components`. Their shape minimises the cost of their boundaries.
    fn divide_area(&self, components: Range<usize>, sizer: &mut TaskSizer, tasks: &mut Vec<Task>) {
        let [x_grid, y_grid] = self.grid;
        let aspect_ratio = f64::from(self.boundary_costs.columns) / f64::from(self.boundary_costs.rows);
        let mut y = Span::default();
        while y.end < u32::MAX {
            let task_area = sizer.task_size / components.len() as f64;
            let height = (task_area / aspect_ratio).sqrt().max(task_area / f64::from(self.area.x.len()));
            y = Span { start: y.end, end: find_boundary(self.area.y, y_grid, y.end, height) };
            let column_size = f64::from(y.intersect(self.area.y).len()) * components.len() as f64;
            let mut x = Span::default();
            while x.end < u32::MAX {
                let remaining_width = f64::from(self.area.x.end - x.end.max(self.area.x.start));
                let remaining_task_count = (remaining_width * column_size / sizer.task_size).round().max(1.0);
                let end = find_boundary(self.area.x, x_grid, x.end, remaining_width / remaining_task_count);
                x = Span { start: x.end, end };
                sizer.add_task(f64::from(x.intersect(self.area.x).len()) * column_size);
                tasks.push(Task { area: Rect { x, y }, components: components.clone() });
            }
        }
    }

    /// Calls `run` with each of the disjoint parts of `task` that one pipeline processes.
    pub fn for_each_pipeline(&self, task: &Task, run: &mut dyn FnMut(Task) -> Result<(), Error>) -> Result<(), Error> {
        let columns = task.area.x.intersect(self.area.x);
        let mut x = Span { start: task.area.x.start, end: task.area.x.start };
        while x.end < task.area.x.end {
            let remaining_width = columns.end - x.end.max(columns.start);
            let end = match remaining_width.div_ceil(MAX_PIPELINE_WIDTH) {
                ..=1 => u32::MAX,
                count => find_boundary(columns, self.grid[0], x.end, (remaining_width / count).into()),
            };
            x = Span { start: x.end, end: end.min(task.area.x.end) };
            let mut start = task.components.start;
            while start < task.components.end {
                let components = start..task.components.end.min(start + self.group_len);
                start = components.end;
                run(Task { area: Rect { x, ..task.area }, components })?;
            }
        }
        Ok(())
    }
}

/// Sizes are in positions of the grid, times components.
struct TaskSizer {
    remaining_size: f64,
    min_size: f64,
    round_fraction: f64,
    round_len: usize,
    task_count: usize,
    /// The target for the next task.
    task_size: f64,
}

impl TaskSizer {
    fn start_round(&mut self) {
        self.task_size = (self.remaining_size * self.round_fraction / self.round_len as f64).max(self.min_size);
    }

    fn add_task(&mut self, size: f64) {
        self.remaining_size -= size;
        self.task_count += 1;
        if self.task_count.is_multiple_of(self.round_len) {
            self.start_round();
        }
    }
}

#[cfg(test)]
mod tests;
