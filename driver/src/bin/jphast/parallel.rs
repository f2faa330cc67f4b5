//! Processing several files in parallel, on threads that are separate from the codec's thread pool.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

/// Locks `mutex`. Poisoning is ignored, because a panic fails only one file.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `process` with each index below `count`, on up to `worker_count` threads. Each takes the next index as soon as
/// it has finished the previous one.
pub fn for_each_index(count: usize, worker_count: usize, process: &(dyn Fn(usize) + Sync)) {
    let next_index = AtomicUsize::new(0);
    let worker = || {
        std::iter::repeat_with(|| next_index.fetch_add(1, Ordering::Relaxed))
            .take_while(|&index| index < count)
            .for_each(process);
    };
    run_with_helpers(worker_count.min(count).saturating_sub(1), &worker, &mut &worker);
}

/// Runs `main` on the calling thread and `helper` on up to `helper_count` new threads, and waits for all of them.
/// `main` must not depend on a helper, because creating a thread may fail.
pub fn run_with_helpers(helper_count: usize, helper: &(dyn Fn() + Sync), main: &mut dyn FnMut()) {
    thread::scope(|scope| {
        for _ in 0..helper_count {
            _ = thread::Builder::new().spawn_scoped(scope, helper);
        }
        main();
    });
}

/// Idle encoders or decoders. Reusing one saves allocating its memory, and loading the kernels of a GPU.
pub struct CodecPool<Codec>(Mutex<Vec<Box<Codec>>>);

impl<Codec> CodecPool<Codec> {
    pub fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Calls `work` with an idle codec, or with one from `create`. A panic drops it, since it may be inconsistent.
    pub fn with_codec<T>(&self, create: impl FnOnce() -> Codec, work: impl FnOnce(&mut Codec) -> T) -> T {
        let idle_codec = lock(&self.0).pop();
        let mut codec = idle_codec.unwrap_or_else(|| Box::new(create()));
        let result = work(&mut codec);
        lock(&self.0).push(codec);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;

    #[test]
    fn slow_item_does_not_delay_the_others() {
        let last_index = 9;
        let barrier = Barrier::new(2);
        let finished = Mutex::new(Vec::new());
        for_each_index(last_index + 1, 2, &|index| {
            if index == 0 || index == last_index {
                barrier.wait();
            } else {
                lock(&finished).push(index);
            }
        });
        assert_eq!(*lock(&finished), Vec::from_iter(1..last_index));
    }
}
