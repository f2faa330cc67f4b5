//! The input of a decoder, which is in memory or is read on demand, and the cache of what has been read.

mod chunk_cache;
mod remote;

pub use remote::Remote;
pub(crate) use remote::{PrefetchGuard, sum_range_lens};

use crate::Error;
use crate::memory::{allocate_zeroed, ensure_len, lock_ignoring_poison};
use jphast_core::{Codestream, DecodeError, Fetch, Input};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// The read-ahead starts at the minimum length, and doubles up to the maximum while reads are sequential.
const MIN_READ_AHEAD_LEN: u64 = 256;
const MAX_READ_AHEAD_LEN: u64 = 64 << 10;
/// Reading a gap of this many bytes is cheaper than another call.
const MAX_GAP_LEN: u64 = 256;
/// A thread reads at least this many bytes of code-block data.
const MIN_PARALLEL_READ_LEN: usize = 512 << 10;

/// A file to decode: bytes in memory, a [`FileSource`], a [`Seekable`], or a type of your own. Several threads may read
/// from it at once. If its reads are expensive, as HTTP range requests are, wrap it in a [`Remote`].
pub trait Source: Sync {
    /// Returns the length of the file in bytes.
    fn size(&self) -> u64;

    /// Fills `bytes` from `offset` on. The range is always within [`Self::size`].
    ///
    /// # Errors
    /// The decoder returns any error as [`Error::Io`].
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;

    /// Fills each buffer from its offset. A [`Remote`] passes all reads that it can plan at once, in file order, so an
    /// implementation can run them concurrently or make one request with several ranges.
    ///
    /// # Errors
    /// As for [`Self::read_at`].
    fn read_ranges(&self, reads: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        reads.iter_mut().try_for_each(|(offset, bytes)| self.read_at(*offset, bytes))
    }

    /// Returns the complete file if it is in memory, so that the decoder does not have to copy it.
    fn in_memory(&self) -> Option<&[u8]> {
        None
    }

    /// Returns the [`Remote`] that this source is or wraps, so that the decoder can plan its reads.
    fn as_remote(&self) -> Option<&Remote<dyn Source + '_>> {
        None
    }
}

impl<Bytes: AsRef<[u8]> + Sync> Source for Bytes {
    fn size(&self) -> u64 {
        self.as_ref().len() as u64
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.as_ref().get(offset as usize..).unwrap_or_default().read_exact(bytes)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        Some(self.as_ref())
    }
}

/// A [`Source`] that reads only the required bytes from a seekable reader, which needs no buffering.
#[derive(Debug)]
pub struct Seekable<R> {
    reader: Mutex<R>,
    size: u64,
}

impl<R: Read + Seek + Send> Seekable<R> {
    /// Takes all of `reader` as the file, whatever its current position.
    ///
    /// # Errors
    /// If seeking to the end of `reader` fails.
    pub fn new(mut reader: R) -> io::Result<Self> {
        let size = reader.seek(SeekFrom::End(0))?;
        Ok(Self { reader: Mutex::new(reader), size })
    }

    /// Returns the reader.
    pub fn into_inner(self) -> R {
        self.reader.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R: Read + Seek + Send> Source for Seekable<R> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut reader = lock_ignoring_poison(&self.reader);
        reader.seek(SeekFrom::Start(offset))?;
        reader.read_exact(bytes)
    }
}

impl<R: Read + Seek + Send> Source for &Seekable<R> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        Seekable::read_at(self, offset, bytes)
    }
}

/// A [`Source`] that reads only the required bytes from a regular file. On Unix it uses positioned reads, so unlike
/// with a [`Seekable`], threads read concurrently and each read is one system call.
#[derive(Debug)]
pub struct FileSource {
    #[cfg(unix)]
    file: File,
    #[cfg(not(unix))]
    file: Seekable<File>,
    size: u64,
}

impl FileSource {
    /// Takes all of `file` as the source, whatever its current position.
    ///
    /// # Errors
    /// If seeking to the end of `file` fails.
    pub fn new(mut file: File) -> io::Result<Self> {
        let size = file.seek(SeekFrom::End(0))?;
        #[cfg(not(unix))]
        let file = Seekable::new(file)?;
        Ok(Self { file, size })
    }
}

impl Source for FileSource {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        cfg_select! {
            unix => std::os::unix::fs::FileExt::read_exact_at(&self.file, bytes, offset),
            _ => self.file.read_at(offset, bytes),
        }
    }
}

impl Source for &FileSource {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        FileSource::read_at(self, offset, bytes)
    }
}

/// Parses the boxes and the main header of `source`, and calls `work` with them.
pub(crate) fn with_codestream<R>(
    source: &dyn Source,
    work: impl FnOnce(&Codestream) -> Result<R, Error>,
) -> Result<R, Error> {
    Fetcher { source, cache: &ReadCache::default() }.with_codestream(work)
}

/// Replaces `coalesced` with a few sorted ranges that cover `ranges`. Each is paired with 0, which the caller replaces
/// with the offset of its copy of that range.
pub(crate) fn coalesce_ranges(coalesced: &mut Vec<(Range<u64>, usize)>, ranges: impl Iterator<Item = Range<u64>>) {
    coalesced.clear();
    coalesced.extend(ranges.filter(|range| !range.is_empty()).map(|range| (range, 0)));
    coalesced.sort_unstable_by_key(|(range, _)| range.start);
    coalesced.dedup_by(|(next, _), (previous, _)| {
        let is_near = next.start <= previous.end + MAX_GAP_LEN;
        if is_near {
            previous.end = previous.end.max(next.end);
        }
        is_near
    });
}

/// Chunks of a file, by their offset and length. A chunk can be inserted while others are borrowed.
type ChunkMap = elsa::sync::FrozenMap<(u64, usize), Box<[u8]>>;

/// The bytes that have been read from a source, for one tile or for the main header.
#[derive(Default)]
pub(crate) struct ReadCache {
    /// The marker segments and boxes that the core has borrowed.
    header_chunks: OnceLock<ChunkMap>,
    read_ahead: Mutex<ReadAhead>,
    /// The first error of the source.
    io_error: OnceLock<Arc<io::Error>>,
    /// The ranges of the file that hold code-block data, each with its offset in `prefetched_bytes`.
    prefetched_ranges: Vec<(Range<u64>, usize)>,
    prefetched_bytes: Vec<u8>,
}

impl ReadCache {
    /// Discards the cached bytes, and retains the allocations for code-block data.
    pub fn clear(&mut self) {
        self.prefetched_ranges.clear();
        *self = Self {
            prefetched_ranges: std::mem::take(&mut self.prefetched_ranges),
            prefetched_bytes: std::mem::take(&mut self.prefetched_bytes),
            ..Self::default()
        };
    }

    /// Allocates the memory for `ranges` of the file, if `check_len` accepts their total length. Returns the reads that
    /// the caller must complete before the cache is used.
    pub fn plan_prefetch(
        &mut self,
        ranges: impl Iterator<Item = Range<u64>>,
        check_len: impl Fn(u64) -> Result<(), Error>,
    ) -> Result<PendingReads<'_>, Error> {
        coalesce_ranges(&mut self.prefetched_ranges, ranges);
        let mut total_len = 0;
        for (range, offset) in &mut self.prefetched_ranges {
            *offset = total_len as usize;
            total_len += range.end - range.start;
        }
        check_len(total_len)?;
        let bytes = ensure_len(&mut self.prefetched_bytes, total_len)?;
        Ok(PendingReads { ranges: &self.prefetched_ranges, offset: 0, chunk_len: bytes.len(), bytes })
    }

    /// Returns the `len` bytes at `offset` of the file, if they have been prefetched.
    fn find_prefetched(&self, offset: u64, len: usize) -> Option<&[u8]> {
        let index = self.prefetched_ranges.partition_point(|(range, _)| range.end < offset + len as u64);
        let (range, buffer_offset) = self.prefetched_ranges.get(index)?;
        let start = buffer_offset + offset.checked_sub(range.start)? as usize;
        Some(&self.prefetched_bytes[start..][..len])
    }
}

/// A part of [`ReadCache::prefetched_bytes`] that has not been read yet.
pub(crate) struct PendingReads<'a> {
    /// All of [`ReadCache::prefetched_ranges`].
    ranges: &'a [(Range<u64>, usize)],
    /// The offset of `bytes` in the complete buffer.
    offset: usize,
    bytes: &'a mut [u8],
    chunk_len: usize,
}

impl PendingReads<'_> {
    /// If `source` is a [`Remote`], reads the bytes into its cache with as few requests as possible.
    pub fn prefetch_remote<'s>(&self, source: &'s dyn Source) -> io::Result<Option<PrefetchGuard<'s>>> {
        let ranges = self.ranges.iter().map(|(range, _)| range.clone());
        source.as_remote().map(|remote| remote.prefetch(ranges.collect(), remote.compute_read_budget())).transpose()
    }

    /// Selects a chunk length for `thread_count` threads, and returns the number of chunks.
    pub fn divide(&mut self, thread_count: usize) -> usize {
        self.chunk_len = self.bytes.len().div_ceil(thread_count).max(MIN_PARALLEL_READ_LEN);
        self.bytes.len().div_ceil(self.chunk_len)
    }

    /// Removes and returns the first chunk.
    pub fn take_chunk(&mut self) -> Self {
        let bytes = self.bytes.split_off_mut(..self.chunk_len.min(self.bytes.len())).unwrap_or_default();
        self.offset += bytes.len();
        Self { offset: self.offset - bytes.len(), bytes, ranges: self.ranges, chunk_len: self.chunk_len }
    }

    /// Reads all bytes from `source`, in file order.
    pub fn read(mut self, source: &dyn Source) -> io::Result<()> {
        let mut range_index = self.ranges.partition_point(|&(_, offset)| offset <= self.offset);
        while !self.bytes.is_empty() {
            let (range, offset) = &self.ranges[range_index - 1];
            let start = range.start + (self.offset - offset) as u64;
            let len = self.bytes.len().min((range.end - start) as usize);
            source.read_at(start, self.bytes.split_off_mut(..len).unwrap_or_default())?;
            self.offset += len;
            range_index += 1;
        }
        Ok(())
    }
}

/// A buffer that turns the parser's small reads into few calls of the source.
#[derive(Default)]
struct ReadAhead {
    /// The offset of `bytes` in the file.
    offset: u64,
    bytes: Vec<u8>,
}

impl ReadAhead {
    fn read_at(&mut self, source: &dyn Source, offset: u64, target: &mut [u8]) -> io::Result<()> {
        let requested_len = target.len() as u64;
        let buffered_len = self.bytes.len() as u64;
        if offset < self.offset || offset + requested_len > self.offset + buffered_len {
            let is_sequential = (self.offset..self.offset + 2 * buffered_len).contains(&offset);
            let read_len = if is_sequential { 2 * buffered_len } else { 0 };
            let read_len = read_len.clamp(MIN_READ_AHEAD_LEN, MAX_READ_AHEAD_LEN);
            if requested_len > read_len {
                return source.read_at(offset, target);
            }
            self.offset = offset;
            self.bytes.resize(read_len.min(source.size() - offset) as usize, 0);
            source.read_at(offset, &mut self.bytes).inspect_err(|_| self.bytes.clear())?;
        }
        target.copy_from_slice(&self.bytes[(offset - self.offset) as usize..][..target.len()]);
        Ok(())
    }
}

/// Adapts a source and its cache to the core's [`Fetch`].
#[derive(Clone, Copy)]
pub(crate) struct Fetcher<'a> {
    pub source: &'a dyn Source,
    pub cache: &'a ReadCache,
}

impl Fetcher<'_> {
    pub fn input(&self) -> Input<'_> {
        self.source.in_memory().map_or(Input::Fetched(self), Input::Memory)
    }

    /// Parses the boxes and the main header, and calls `work` with them.
    pub fn with_codestream<R>(&self, work: impl FnOnce(&Codestream) -> Result<R, Error>) -> Result<R, Error> {
        let codestream = Codestream::read(self.input()).map_err(Error::from);
        self.restore_io_error(codestream.and_then(|codestream| work(&codestream)))
    }

    /// If reading has failed, replaces the error in `result` with that of the source, which the core does not retain.
    pub fn restore_io_error<R>(&self, result: Result<R, Error>) -> Result<R, Error> {
        result.map_err(|error| self.cache.io_error.get().cloned().map_or(error, Error::Io))
    }

    fn record_io_error(&self, error: io::Error) -> DecodeError {
        self.cache.io_error.get_or_init(|| error.into());
        DecodeError::Read
    }
}

impl Fetch for Fetcher<'_> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<(), DecodeError> {
        if bytes.is_empty() {
            return Ok(());
        }
        let result = match self.source.as_remote() {
            // Further read-ahead would go beyond the ranges that have been prefetched.
            Some(remote) => remote.read_cached(offset, bytes),
            None => lock_ignoring_poison(&self.cache.read_ahead).read_at(self.source, offset, bytes),
        };
        result.map_err(|error| self.record_io_error(error))
    }

    fn get_bytes(&self, offset: u64, len: usize) -> Result<&[u8], DecodeError> {
        if len == 0 {
            return Ok(&[]);
        }
        if let Some(bytes) = self.cache.find_prefetched(offset, len) {
            return Ok(bytes);
        }
        let chunks = self.cache.header_chunks.get_or_init(Default::default);
        if let Some(bytes) = chunks.get(&(offset, len)) {
            return Ok(bytes);
        }
        let mut bytes =
            allocate_zeroed(len as u64).map_err(|_| self.record_io_error(io::ErrorKind::OutOfMemory.into()))?;
        self.read_at(offset, &mut bytes)?;
        Ok(chunks.insert((offset, len), bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefetches_chunks_of_file_in_any_order() {
        let bytes: Vec<u8> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
        let path = std::env::temp_dir().join(format!("jphast-prefetch-{}", std::process::id()));
        std::fs::write(&path, &bytes).unwrap();
        let source = FileSource::new(File::open(&path).unwrap()).unwrap();
        let ranges = [5..700_000, 800_000..800_010, 900_000..3_000_000];
        let mut cache = ReadCache::default();
        let mut reads = cache.plan_prefetch(ranges.iter().cloned(), |_| Ok(())).unwrap();
        let chunks: Vec<_> = (0..reads.divide(4)).map(|_| reads.take_chunk()).collect();
        assert_eq!(chunks.len(), 4);
        chunks.into_iter().rev().for_each(|chunk| chunk.read(&source).unwrap());
        assert_eq!(source.read_at(2_999_999, &mut [0; 2]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        drop(source);
        std::fs::remove_file(path).unwrap();
        for Range { start, end } in ranges {
            let expected = &bytes[start as usize..end as usize];
            assert!(cache.find_prefetched(start, expected.len()) == Some(expected), "{start}..{end}");
        }
    }

    #[test]
    fn coalesces_ranges_across_small_gaps() {
        let mut coalesced = Vec::new();
        coalesce_ranges(&mut coalesced, [1000..1010, 0..10, 700..700, 266..300, 270..280, 557..560].into_iter());
        assert_eq!(coalesced, [(0..300, 0), (557..560, 0), (1000..1010, 0)]);
    }
}
