//! Multithreading: the thread pool, the partitioning of an image into tasks, and buffers that several threads fill.
//!
//! The results of parallel work, errors included, do not depend on the number of threads.

mod concatenate;
mod context;
mod copy;
mod partition;
mod planes;
mod pool;
mod row_buffer;
mod tasks;

pub(crate) use concatenate::append_slices;
pub(crate) use context::CpuContext;
pub(crate) use copy::{PackedRows, ScatterTarget, append_outputs, scatter_outputs};
pub(crate) use partition::{BoundaryCosts, Partition, Task};
pub(crate) use planes::{PlaneReader, PlaneWindow, SharedOutput};
pub(crate) use pool::run_outside_team;
pub(crate) use row_buffer::{PlaneRows, RowBuffer};
pub(crate) use tasks::{
    IndexRuns, divide_threads, max_task_count, parallel_for, parallel_for_each, parallel_map, run_concurrently,
    threads_for_tile,
};
