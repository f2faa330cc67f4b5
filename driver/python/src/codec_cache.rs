//! Caches each thread's last encoder and decoder, because allocating their memory takes longer than coding a tile.

use jphast::Route;
use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::sync::LazyLock;

/// After an image with more samples than this, the codec is dropped to release its memory.
const MAX_CACHED_SAMPLES: usize = 1 << 26;

thread_local! {
    static LAST_ROUTE: RefCell<Option<Route>> = const { RefCell::new(None) };
}

/// Return which backend coded this thread's last image and why, or `None` before the first image.
#[pyo3::pyfunction]
pub fn last_route() -> Option<String> {
    LAST_ROUTE.with_borrow(|route| route.as_ref().map(Route::to_string))
}

pub fn set_last_route(route: Option<&Route>) {
    LAST_ROUTE.set(route.cloned());
}

/// Returns `requested`, or else the number of cores.
pub fn resolve_thread_count(requested: Option<NonZero<usize>>) -> usize {
    static CORE_COUNT: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    requested.map_or(*CORE_COUNT, NonZero::get)
}

/// At most one codec, with the `Key` of the settings that it was created with.
pub struct CodecCache<Key, Codec> {
    entry: Cell<Option<CacheEntry<Key, Codec>>>,
}

struct CacheEntry<Key, Codec> {
    process_id: u32,
    key: Key,
    codec: Codec,
}

impl<Key: PartialEq, Codec> CodecCache<Key, Codec> {
    pub const fn new() -> Self {
        Self { entry: Cell::new(None) }
    }

    /// Calls `operation` with the cached codec for `key`, or else with one from `create_codec`.
    ///
    /// `max_sample_count` is the size of the largest image that `operation` processes.
    pub fn with_codec<R>(
        &self,
        key: Key,
        max_sample_count: usize,
        create_codec: impl FnOnce(&Key) -> Codec,
        operation: impl FnOnce(&mut Codec) -> R,
    ) -> R {
        let process_id = std::process::id();
        let mut codec = match self.entry.take() {
            // After a fork, the codec's CUDA context is invalid, so it can neither be used nor dropped.
            Some(entry) if entry.process_id != process_id => {
                std::mem::forget(entry);
                create_codec(&key)
            }
            Some(entry) if entry.key == key => entry.codec,
            _ => create_codec(&key),
        };
        let result = operation(&mut codec);
        if max_sample_count <= MAX_CACHED_SAMPLES {
            self.entry.set(Some(CacheEntry { process_id, key, codec }));
        }
        result
    }
}
