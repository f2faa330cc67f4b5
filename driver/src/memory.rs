//! Buffer reuse and fallible allocation. Sizes that come from a file give [`Error::OutOfMemory`], never an abort.

use crate::Error;
use jphast_core::{Arena, Output, OutputFull, WorkspaceTooSmall};
use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Locks `mutex`. Poisoning is ignored: a panic leaves none of this crate's locked values inconsistent.
pub(crate) fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The number of lists that a [`Pool`] has for the workers of the thread pool. More workers share them.
const SHARD_COUNT: usize = 64;
/// An allocation of at least this many bytes contains a complete huge page of 2 MiB.
const MIN_HUGE_PAGE_ALLOCATION_LEN: usize = 4 << 20;

thread_local! {
    /// `None` unless this thread is a worker of the thread pool.
    static POOL_SHARD_INDEX: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Makes this thread use the items of worker `worker_index` in every [`Pool`].
pub(crate) fn set_pool_shard(worker_index: usize) {
    POOL_SHARD_INDEX.set(Some(worker_index % SHARD_COUNT));
}

/// Objects that threads borrow and return, so that their allocations are reused from frame to frame.
///
/// A worker returns items to its own shard, so that they stay in its cache and no lock is contended. It takes those of
/// other threads before it creates one, so the number of items depends only on how many are in use at once.
#[derive(Default)]
pub(crate) struct Pool<T> {
    lists: ItemLists,
    item_type: PhantomData<fn() -> T>,
}

/// The items are type-erased, so that their lists are compiled once.
type ItemList = Mutex<Vec<Box<dyn Any + Send>>>;

#[derive(Default)]
struct ItemLists {
    /// For threads other than the workers.
    shared: ItemList,
    shards: OnceLock<Box<[Shard]>>,
}

/// The alignment prevents false sharing.
#[derive(Default)]
#[repr(align(128))]
struct Shard(ItemList);

impl ItemLists {
    fn get_local_list(&self) -> &ItemList {
        let Some(index) = POOL_SHARD_INDEX.get() else { return &self.shared };
        &self.shards.get_or_init(|| (0..SHARD_COUNT).map(|_| Shard::default()).collect())[index].0
    }

    #[inline(never)]
    fn pop_item(&self) -> Option<Box<dyn Any + Send>> {
        let pop = |list| lock_ignoring_poison::<Vec<_>>(list).pop();
        pop(self.get_local_list())
            .or_else(|| pop(&self.shared))
            .or_else(|| self.shards.get()?.iter().find_map(|shard| pop(&shard.0)))
    }

    #[inline(never)]
    fn push_item(&self, item: Box<dyn Any + Send>) {
        lock_ignoring_poison(self.get_local_list()).push(item);
    }
}

impl<T: Default + Send + 'static> Pool<T> {
    /// Calls `work` with an idle item, or with a new one if there is none.
    pub fn with_item<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut item = self.take_item().unwrap_or_default();
        let result = work(&mut item);
        self.add_item(item);
        result
    }

    /// Removes and returns an idle item.
    pub fn take_item(&self) -> Option<Box<T>> {
        Some(self.lists.pop_item()?.downcast().expect("all items have the type `T`"))
    }

    pub fn add_item(&self, item: Box<T>) {
        self.lists.push_item(item);
    }

    /// Calls `update` with the items of all threads.
    pub fn update_items(&mut self, update: fn(&mut T)) {
        let shards = self.lists.shards.get_mut().into_iter().flatten().map(|shard| &mut shard.0);
        for list in shards.chain([&mut self.lists.shared]) {
            let items = list.get_mut().unwrap_or_else(PoisonError::into_inner);
            items.iter_mut().filter_map(|item| item.downcast_mut()).for_each(update);
        }
    }
}

/// See [`Pool::with_lazy_arena`].
type ArenaWork<'a, R> = dyn FnMut(&mut Arena) -> Result<Result<R, Error>, WorkspaceTooSmall> + 'a;

impl Pool<Vec<u8>> {
    /// Calls `work` with an arena that has at least `len` usable bytes.
    pub fn with_sized_arena<R>(&self, len: u64, work: impl FnOnce(&mut Arena) -> Result<R, Error>) -> Result<R, Error> {
        self.with_item(|workspace| work(&mut create_arena(workspace, len)?))
    }

    /// Calls `work` with an arena, and computes its required length only if the pooled workspace is too small. For a
    /// small tile, `compute_len` takes a significant part of the time.
    ///
    /// `work` first allocates, which may give the outer error, and then returns the result of its processing as the
    /// inner value. Only the outer error causes a second call, so no error of the processing can repeat its effects.
    pub fn with_lazy_arena<R>(
        &self,
        compute_len: &dyn Fn() -> Result<u64, Error>,
        work: &mut ArenaWork<R>,
    ) -> Result<R, Error> {
        self.with_checked_arena(u64::MAX, compute_len, work)
    }

    /// As [`Self::with_lazy_arena`], but always calls `compute_len` if the pooled workspace has more than
    /// `max_unchecked_len` bytes. A workspace from an earlier call then cannot bypass a limit that `compute_len`
    /// checks.
    pub fn with_checked_arena<R>(
        &self,
        max_unchecked_len: u64,
        compute_len: &dyn Fn() -> Result<u64, Error>,
        work: &mut ArenaWork<R>,
    ) -> Result<R, Error> {
        self.with_item(|workspace| {
            if workspace.len() as u64 <= max_unchecked_len
                && let Ok(result) = work(&mut Arena::new(workspace))
            {
                return result;
            }
            work(&mut create_arena(workspace, compute_len()?)?)?
        })
    }
}

/// Returns an arena with at least `len` usable bytes in `workspace`, which grows if necessary.
pub(crate) fn create_arena(workspace: &mut Vec<u8>, len: u64) -> Result<Arena<'_>, Error> {
    ensure_len(workspace, len.saturating_add(Arena::MAX_ALIGN_PADDING)).map(Arena::new)
}

/// Allocates `len` zeros. The operating system commits their pages only as they are touched.
pub(crate) fn allocate_zeroed<T: bytemuck::Zeroable>(len: u64) -> Result<Vec<T>, Error> {
    let values = len.try_into().ok().and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    values.ok_or(Error::OutOfMemory(len.saturating_mul(size_of::<T>() as u64)))
}

/// Asks Linux for huge pages if `buffer` is large. It is about to be written completely, which otherwise takes a page
/// fault for each 4 KiB, and those do not scale with the number of threads.
pub(crate) fn request_huge_pages<T>(buffer: &mut [T]) {
    if size_of_val(buffer) >= MIN_HUGE_PAGE_ALLOCATION_LEN {
        #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
        {
            const MADV_HUGEPAGE: std::ffi::c_int = 14;
            const MAX_PAGE_LEN: usize = 1 << 16;
            unsafe extern "C" {
                fn madvise(address: *mut std::ffi::c_void, len: usize, advice: std::ffi::c_int) -> std::ffi::c_int;
            }
            let start = buffer.as_mut_ptr().cast::<u8>();
            let padding = start.addr().wrapping_neg() % MAX_PAGE_LEN;
            let len = (size_of_val(buffer) - padding) / MAX_PAGE_LEN * MAX_PAGE_LEN;
            // SAFETY: the pages are within `buffer`, and this advice does not change their contents.
            unsafe { madvise(start.add(padding).cast(), len, MADV_HUGEPAGE) };
        }
    }
}

/// Reserves capacity for `len` more bytes of `output`, which are about to be written.
pub(crate) fn reserve_output(output: &mut Vec<u8>, len: usize) -> Result<(), Error> {
    if output.capacity() - output.len() < len {
        output.try_reserve(len).or(Err(Error::OutOfMemory(len as u64)))?;
        request_huge_pages(&mut output.spare_capacity_mut()[..len]);
    }
    Ok(())
}

/// Returns the first `len` values of `buffer`. A shorter buffer is replaced, and loses its contents.
pub(crate) fn ensure_len<T: bytemuck::Zeroable>(buffer: &mut Vec<T>, len: u64) -> Result<&mut [T], Error> {
    if (buffer.len() as u64) < len {
        // Freeing the old buffer first lowers the peak memory use.
        *buffer = Vec::new();
        *buffer = allocate_zeroed(len)?;
    }
    Ok(&mut buffer[..len as usize])
}

/// As [`ensure_len`], for `len` bytes that are aligned for every sample type.
pub(crate) fn ensure_aligned_bytes(words: &mut Vec<u32>, len: u64) -> Result<&mut [u8], Error> {
    let words = ensure_len(words, len.div_ceil(size_of::<u32>() as u64))?;
    Ok(&mut bytemuck::cast_slice_mut(words)[..len as usize])
}

/// An [`Output`] that appends to a vector, and is full only if allocation fails.
pub(crate) struct VecOutput<'a>(pub &'a mut Vec<u8>);

impl Output for VecOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull> {
        self.0.try_reserve(bytes.len()).map_err(|_| OutputFull)?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lazy_arena_computes_len_only_for_small_workspace() {
        let pool = Pool::default();
        let allocate = &mut |arena: &mut Arena| Ok(Ok(arena.allocate::<u32>(100)?.len()));
        assert_eq!(pool.with_lazy_arena(&|| Ok(Arena::allocation_len::<u32>(100)), allocate).unwrap(), 100);
        assert_eq!(pool.with_lazy_arena(&|| panic!("the workspace is large enough"), allocate).unwrap(), 100);
    }

    #[test]
    fn lazy_arena_does_not_repeat_failed_processing() {
        let mut call_count = 0;
        let result = Pool::default().with_lazy_arena(&|| Ok(1000), &mut |arena| {
            call_count += 1;
            Ok(arena.allocate::<u32>(100).map(drop).map_err(Error::from))
        });
        assert!(matches!(result, Err(Error::Workspace(_))), "{result:?}");
        assert_eq!(call_count, 1);
    }

    #[test]
    fn workers_prefer_local_shard_and_reuse_other_shards() {
        let pool = Pool::<usize>::default();
        let run_as_worker = |index, work: &(dyn Fn() -> usize + Sync)| {
            let run = || {
                set_pool_shard(index);
                work()
            };
            std::thread::scope(|scope| scope.spawn(run).join().unwrap())
        };
        let replace_item = |value| pool.with_item(|item| std::mem::replace(item, value));
        // Worker 1 creates a second item, as worker 0 is using the first.
        run_as_worker(0, &|| {
            pool.with_item(|item| std::mem::replace(item, 10 + run_as_worker(1, &|| replace_item(11))))
        });
        assert_eq!(run_as_worker(1, &|| replace_item(11)), 11);
        assert_eq!(run_as_worker(0, &|| replace_item(10)), 10);
        assert_eq!(run_as_worker(2, &|| replace_item(12)), 10);
    }

    #[test]
    fn reports_impossible_allocation() {
        let result = allocate_zeroed::<u32>(1 << 62);
        assert!(matches!(result, Err(Error::OutOfMemory(u64::MAX))), "{result:?}");
    }
}
