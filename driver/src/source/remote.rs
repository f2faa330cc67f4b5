//! A source whose reads are expensive, so that they are merged and cached.

use super::Source;
use super::chunk_cache::{Chunk, ChunkCache};
use crate::memory::{allocate_zeroed, lock_ignoring_poison};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

const DEFAULT_MIN_READ_LEN: u64 = 32 << 10;
const DEFAULT_CACHE_CAPACITY: usize = 64 << 20;
/// Longer reads are split, so that the cache can evict their parts separately.
const MAX_READ_LEN: u64 = 16 << 20;
const MAX_READ_AHEAD_LEN: u64 = 4 << 20;
/// A second read costs about as much as transferring this many times the minimum read length.
const SEEK_COST: u64 = 8;
/// The maximum of [`Remote::compute_read_budget`].
const MAX_READ_BUDGET: u64 = 16 << 20;
/// With more reads than this, merging the few long gaps that the budget allows saves a negligible share of them.
const MAX_MERGED_READ_COUNT: usize = 32;

/// A [`Source`] for data whose reads are expensive, such as HTTP range requests.
///
/// The decoder uses TLM and PLT to find all ranges that a region or a reduced size needs, and reads them in a few
/// rounds with nearby ranges merged. Reuse one `Remote` for each file, because it caches what it has read.
///
/// ```
/// # use jphast::{Component, Decoder, Format, Image, Profile, Region, Remote, Seekable};
/// # let grey = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
/// # let reader = std::io::Cursor::new(jphast::encode(&grey, &Profile::Iiif.settings())?);
/// let file = Remote::new(Seekable::new(reader)?);
/// let crop = Decoder::new().region(Region { x: 100, y: 50, width: 64, height: 64 }).decode::<u8>(&file)?;
/// assert_eq!(crop.samples(), [7; 64 * 64]);
/// # Ok::<(), jphast::Error>(())
/// ```
pub struct Remote<S: ?Sized> {
    size: u64,
    min_read_len: u64,
    cache_capacity: usize,
    state: Mutex<State>,
    source: S,
}

#[derive(Default)]
struct State {
    cache: ChunkCache,
    /// The last read that was not planned.
    last_read_ahead: Range<u64>,
}

impl<S: ?Sized> fmt::Debug for Remote<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Remote")
            .field("size", &self.size)
            .field("min_read_len", &self.min_read_len)
            .field("cache_capacity", &self.cache_capacity)
            .finish_non_exhaustive()
    }
}

impl<S: Source> Remote<S> {
    /// Wraps `source`, whose contents must not change. This reads nothing.
    pub fn new(source: S) -> Self {
        Self {
            size: source.size(),
            min_read_len: DEFAULT_MIN_READ_LEN,
            cache_capacity: DEFAULT_CACHE_CAPACITY,
            state: Mutex::default(),
            source,
        }
    }

    /// Sets the length in bytes of the first read and of the initial read-ahead. Gaps up to this length are always read
    /// rather than skipped. The default is 32 KiB, and `len` is clamped to the range from 1 byte to 4 MiB.
    #[must_use]
    pub fn min_read_len(self, len: usize) -> Self {
        Self { min_read_len: (len as u64).clamp(1, MAX_READ_AHEAD_LEN), ..self }
    }

    /// Sets the capacity of the cache in bytes. The default is 64 MiB. While a tile is being decoded, the cache also
    /// holds its coded data, which counts towards [`Decoder::max_memory`](crate::Decoder::max_memory).
    #[must_use]
    pub fn cache_capacity(self, capacity: usize) -> Self {
        Self { cache_capacity: capacity, ..self }
    }

    /// Returns the wrapped source.
    pub fn get_ref(&self) -> &S {
        &self.source
    }

    /// Discards the cache, and returns the wrapped source.
    pub fn into_inner(self) -> S {
        self.source
    }
}

impl<S: Source> Source for Remote<S> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        <Remote<dyn Source>>::read_cached(self, offset, bytes)
    }

    fn as_remote(&self) -> Option<&Remote<dyn Source + '_>> {
        Some(self)
    }
}

impl<S: Source> Source for &Remote<S> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        Remote::read_at(self, offset, bytes)
    }

    fn as_remote(&self) -> Option<&Remote<dyn Source + '_>> {
        Some(*self)
    }
}

/// Keeps prefetched ranges in the cache until it is dropped.
pub(crate) struct PrefetchGuard<'a> {
    remote: &'a Remote<dyn Source + 'a>,
    chunks: Vec<Chunk>,
    /// The number of bytes that were not cached and have been read, with the gaps.
    pub read_len: u64,
}

impl Drop for PrefetchGuard<'_> {
    fn drop(&mut self) {
        self.chunks.clear();
        self.remote.lock_state().cache.evict(self.remote.cache_capacity);
    }
}

impl Remote<dyn Source + '_> {
    fn lock_state(&self) -> MutexGuard<'_, State> {
        lock_ignoring_poison(&self.state)
    }

    /// Returns the number of bytes that stay cached after their guard is dropped, with a margin for gaps and estimates.
    pub(crate) fn retained_len(&self) -> u64 {
        self.cache_capacity as u64 / 2
    }

    /// Returns the total length up to which one decode reads long gaps to save reads. With the reads at the start and
    /// the end of a large file, it amounts to 1% of the file.
    pub(crate) fn compute_read_budget(&self) -> u64 {
        let budget = (self.size / 100).saturating_sub(2 * self.min_read_len);
        budget.min(MAX_READ_BUDGET).max(SEEK_COST * self.min_read_len)
    }

    /// Reads the parts of `ranges` that are not cached, in one call of [`Source::read_ranges`]. Also reads gaps between
    /// them, the shortest first, while the total length is within `budget`.
    pub(crate) fn prefetch(&self, mut ranges: Vec<Range<u64>>, budget: u64) -> io::Result<PrefetchGuard<'_>> {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        merge_ranges(&mut ranges, 0);
        let mut guard = PrefetchGuard { remote: self, chunks: Vec::new(), read_len: 0 };
        let mut missing = Vec::new();
        for Range { start, end } in ranges {
            missing.extend(self.lock_state().cache.find_missing(start..end.min(self.size), &mut guard.chunks));
        }
        merge_ranges(&mut missing, self.min_read_len);
        if missing.len() <= MAX_MERGED_READ_COUNT {
            merge_within_budget(&mut missing, budget);
        }
        guard.read_len = sum_range_lens(&missing);
        self.read_to_cache(&missing, &mut guard.chunks)?;
        Ok(guard)
    }

    /// Reads `ranges` from the wrapped source, and appends the chunks that hold them to `chunks`.
    fn read_to_cache(&self, ranges: &[Range<u64>], chunks: &mut Vec<Chunk>) -> io::Result<()> {
        let mut buffers = Vec::new();
        for range in ranges {
            for offset in range.clone().step_by(MAX_READ_LEN as usize) {
                let len = MAX_READ_LEN.min(range.end - offset);
                buffers.push((offset, allocate_zeroed::<u8>(len).or(Err(io::ErrorKind::OutOfMemory))?));
            }
        }
        let mut reads: Vec<_> = buffers.iter_mut().map(|(offset, buffer)| (*offset, &mut buffer[..])).collect();
        if !reads.is_empty() {
            // The lock is not held, so that threads that decode different regions read concurrently.
            self.source.read_ranges(&mut reads)?;
        }
        let cache = &mut self.lock_state().cache;
        buffers.into_iter().for_each(|(offset, buffer)| cache.insert(offset, &Arc::new(buffer), chunks));
        cache.evict(self.cache_capacity);
        Ok(())
    }

    /// Copies the bytes at `offset` from the cache, after reading any that it lacks.
    pub(crate) fn read_cached(&self, mut offset: u64, mut target: &mut [u8]) -> io::Result<()> {
        if offset > self.size || target.len() as u64 > self.size - offset {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // Prevents the eviction of the last read before it has been copied.
        let mut read_chunks = Vec::new();
        while !target.is_empty() {
            let mut state = self.lock_state();
            let Some((chunk, index)) = state.cache.find_chunk(offset) else {
                let range = self.plan_read_ahead(&mut state, offset, target.len() as u64);
                drop(state);
                read_chunks.clear();
                self.read_to_cache(&[range], &mut read_chunks)?;
                continue;
            };
            drop(state);
            let len = target.len().min(chunk.len() - index);
            target.split_off_mut(..len).unwrap_or_default().copy_from_slice(&chunk[index..][..len]);
            offset += len as u64;
        }
        Ok(())
    }

    /// Returns the range to read for `len` bytes at `offset`, which is not cached. The length doubles while the parser
    /// advances in short steps, as it does over packet headers without PLT.
    fn plan_read_ahead(&self, state: &mut State, offset: u64, len: u64) -> Range<u64> {
        let seek_cost = SEEK_COST * self.min_read_len;
        let last = state.last_read_ahead.clone();
        let is_sequential = offset.checked_sub(last.end).is_some_and(|gap_len| gap_len < seek_cost);
        let doubled_len = if is_sequential { 2 * (last.end - last.start) } else { 0 };
        let read_ahead_len = match self.size <= seek_cost {
            true => self.size,
            false => doubled_len.clamp(self.min_read_len, MAX_READ_AHEAD_LEN),
        };
        let end = offset.saturating_add(read_ahead_len.max(len.min(MAX_READ_LEN)));
        state.last_read_ahead = offset..end.min(self.size).min(state.cache.find_next_start(offset));
        state.last_read_ahead.clone()
    }
}

pub(crate) fn sum_range_lens(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// Merges the sorted `ranges` across gaps of at most `max_gap_len` bytes.
fn merge_ranges(ranges: &mut Vec<Range<u64>>, max_gap_len: u64) {
    ranges.dedup_by(|next, previous| {
        let is_near = next.start.saturating_sub(previous.end) <= max_gap_len;
        if is_near {
            previous.end = previous.end.max(next.end);
        }
        is_near
    });
}

/// Merges the sorted, disjoint `ranges` across their shortest gaps while their total length is within `budget`.
fn merge_within_budget(ranges: &mut Vec<Range<u64>>, budget: u64) {
    while let Some((gap_len, index)) = ranges.windows(2).map(|pair| pair[1].start - pair[0].end).zip(0..).min()
        && sum_range_lens(ranges) + gap_len <= budget
    {
        ranges[index].end = ranges.remove(index + 1).end;
    }
}
