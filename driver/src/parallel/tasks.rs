//! Parallel loops, and the number of threads that a workload justifies.

use super::pool::run_job;
use crate::Error;
use crate::memory::lock_ignoring_poison;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Coding fewer samples than this takes less time than waking another thread.
const MIN_SAMPLES_PER_TASK: u64 = 1 << 15;
/// Many small items are distributed in this many runs for each thread, which balances the load.
const RUNS_PER_THREAD: usize = 32;

/// Returns the maximum number of tasks that `sample_count` samples justify.
pub(crate) fn max_task_count(sample_count: u64) -> usize {
    (sample_count / MIN_SAMPLES_PER_TASK).try_into().unwrap_or(usize::MAX)
}

/// Returns the number of threads to partition an item of `size` for. It is processed together with items whose
/// `competing_size` includes its own.
///
/// Partitioning repeats work, so an item is divided only as far as balancing the load requires.
pub(crate) fn divide_threads(thread_count: usize, size: u64, competing_size: u64) -> usize {
    // Items of equal size differ in cost, so a share of the threads is increased by half.
    let share = 1.5 * thread_count as f64 * size as f64 / competing_size.max(1) as f64;
    (share.ceil() as usize).clamp(1, thread_count)
}

/// Returns the number of threads to partition tile `index` for, if `count` tiles are started in order. The first tiles
/// run together. A later one competes only with those after it, so the last is partitioned for all threads.
pub(crate) fn threads_for_tile(thread_count: usize, index: usize, count: usize) -> usize {
    if thread_count == 1 {
        return 1;
    }
    divide_threads(thread_count, 1, (if index < thread_count { count } else { count - index }) as u64)
}

/// A division of indexes into runs of consecutive ones, each of which is one task.
#[derive(Clone, Copy)]
pub(crate) struct IndexRuns {
    index_count: usize,
    pub run_count: usize,
}

impl IndexRuns {
    pub fn new(index_count: usize, thread_count: usize) -> Self {
        let max_run_count = if thread_count == 1 { 1 } else { RUNS_PER_THREAD * thread_count };
        Self { index_count, run_count: index_count.min(max_run_count) }
    }

    pub fn get(self, run_index: usize) -> Range<usize> {
        let find_start = |run_index| (self.index_count as u64 * run_index as u64 / self.run_count as u64) as usize;
        find_start(run_index)..find_start(run_index + 1)
    }
}

/// Calls `work` at most once with each index below `count`, in parallel unless `thread_count` is 1. The calls start in
/// ascending order. Returns the error of the lowest failed index; higher indexes may then be skipped.
pub(crate) fn parallel_for(
    thread_count: usize,
    count: usize,
    work: impl Fn(usize) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    run_indexes(thread_count, count, &work)
}

/// The non-generic part of [`parallel_for`].
#[inline(never)]
fn run_indexes(
    thread_count: usize,
    count: usize,
    work: &(dyn Fn(usize) -> Result<(), Error> + Sync),
) -> Result<(), Error> {
    if thread_count == 1 || count <= 1 {
        return (0..count).try_for_each(work);
    }
    let failed_index = AtomicUsize::new(usize::MAX);
    let result = Mutex::new(Ok(()));
    let task = |index| {
        if index < failed_index.load(Ordering::Relaxed)
            && let Err(error) = work(index)
        {
            let mut result = lock_ignoring_poison(&result);
            if index < failed_index.fetch_min(index, Ordering::Relaxed) {
                *result = Err(error);
            }
        }
    };
    run_job(thread_count, count, &task, None);
    std::mem::replace(&mut lock_ignoring_poison(&result), Ok(()))
}

/// Calls `local` once on this thread and `other` once on any thread, in parallel unless `thread_count` is 1. Their
/// parallel loops share the `thread_count` threads.
pub(crate) fn run_concurrently(thread_count: usize, local: &mut dyn FnMut(), other: &mut (dyn FnMut() + Send)) {
    if thread_count == 1 {
        other();
        return local();
    }
    let other = Mutex::new(other);
    run_job(thread_count, 1, &|_| lock_ignoring_poison(&other)(), Some(local));
}

/// A pointer to the first item of a slice whose items are accessed by different threads.
struct ItemPointer<T> {
    first: *mut T,
}

// SAFETY: each item is accessed by one thread only, which amounts to sending it a `&mut T`.
unsafe impl<T: Send> Sync for ItemPointer<T> {}

impl<T> ItemPointer<T> {
    fn get(&self, index: usize) -> *mut T {
        self.first.wrapping_add(index)
    }
}

/// As [`parallel_for`], with each of `items` and its index.
pub(crate) fn parallel_for_each<T: Send>(
    thread_count: usize,
    items: &mut [T],
    work: impl Fn(usize, &mut T) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let count = items.len();
    let pointer = ItemPointer { first: items.as_mut_ptr() };
    // SAFETY: `items` is borrowed exclusively until all calls have returned, and `parallel_for` passes each index
    // below `count` at most once.
    parallel_for(thread_count, count, |index| work(index, unsafe { &mut *pointer.get(index) }))
}

/// As [`parallel_for`], and returns the results in the order of their indexes.
pub(crate) fn parallel_map<R: Send>(
    thread_count: usize,
    count: usize,
    work: impl Fn(usize) -> Result<R, Error> + Sync,
) -> Result<Vec<R>, Error> {
    let mut results: Vec<_> = (0..count).map(|_| None).collect();
    parallel_for_each(thread_count, &mut results, |index, result| {
        *result = Some(work(index)?);
        Ok(())
    })?;
    Ok(results.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visits_each_item_once() {
        for thread_count in [1, 4] {
            let mut items = vec![0; 1000];
            parallel_for_each(thread_count, &mut items, |index, item| {
                *item += index + 1;
                Ok(())
            })
            .unwrap();
            assert_eq!(items, Vec::from_iter(1..=1000), "{thread_count} threads");
        }
    }

    #[test]
    fn partitions_last_tiles_for_idle_threads() {
        for thread_count in 2..=64 {
            for count in 1..=5 * thread_count {
                let last_wave = count - (count - 1) % thread_count - 1..count;
                let busy_count: usize = last_wave.map(|index| threads_for_tile(thread_count, index, count)).sum();
                assert!(busy_count >= thread_count, "{count} tiles on {thread_count} threads");
            }
            assert_eq!(threads_for_tile(thread_count, 2 * thread_count, 4 * thread_count), 1);
        }
    }

    #[test]
    fn returns_error_of_lowest_index() {
        for thread_count in [1, 4] {
            let fail_from_300 = |index| if index < 300 { Ok(()) } else { Err(Error::OutOfMemory(index as u64)) };
            let result = parallel_for(thread_count, 1000, fail_from_300);
            assert!(matches!(result, Err(Error::OutOfMemory(300))), "{thread_count} threads: {result:?}");
        }
    }
}
