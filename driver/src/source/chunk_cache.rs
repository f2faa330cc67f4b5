//! A cache of byte ranges of a file, which evicts the least recently used.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Consecutive bytes of the file. The cache does not evict a chunk while another reference to it exists.
pub(super) type Chunk = Arc<Vec<u8>>;

/// The approximate memory of an entry apart from its bytes, so that the capacity also bounds the number of entries.
const ENTRY_OVERHEAD_LEN: usize = 128;

struct Entry {
    chunk: Chunk,
    /// The value of [`ChunkCache::clock`] at the last access.
    last_use: u64,
}

#[derive(Default)]
pub(super) struct ChunkCache {
    /// By file offset. The chunks do not overlap, and none is empty.
    entries: BTreeMap<u64, Entry>,
    total_len: usize,
    clock: u64,
}

impl ChunkCache {
    /// Returns the chunk that contains the byte at `offset`, and the index of that byte in it.
    pub fn find_chunk(&mut self, offset: u64) -> Option<(Chunk, usize)> {
        let (start, entry) = self.entries.range_mut(..=offset).next_back()?;
        let index = usize::try_from(offset - start).ok().filter(|&index| index < entry.chunk.len())?;
        self.clock += 1;
        entry.last_use = self.clock;
        Some((entry.chunk.clone(), index))
    }

    /// Returns the offset of the first chunk that starts after `offset`, or `u64::MAX`.
    pub fn find_next_start(&self, offset: u64) -> u64 {
        self.entries.range(offset + 1..).next().map_or(u64::MAX, |(&start, _)| start)
    }

    /// Appends the chunks that intersect `range` to `chunks`, and returns the parts of `range` that they do not cover.
    pub fn find_missing(&mut self, mut range: Range<u64>, chunks: &mut Vec<Chunk>) -> Vec<Range<u64>> {
        let mut missing = Vec::new();
        while !range.is_empty() {
            if let Some((chunk, index)) = self.find_chunk(range.start) {
                range.start += (chunk.len() - index) as u64;
                chunks.push(chunk);
            } else {
                let end = self.find_next_start(range.start).min(range.end);
                missing.push(range.start..end);
                range.start = end;
            }
        }
        missing
    }

    /// Stores the parts of `bytes`, which start at `offset`, that are not cached yet. Appends the chunks that then cover
    /// `bytes` to `chunks`.
    pub fn insert(&mut self, offset: u64, bytes: &Chunk, chunks: &mut Vec<Chunk>) {
        for range in self.find_missing(offset..offset + bytes.len() as u64, chunks) {
            let part = &bytes[(range.start - offset) as usize..(range.end - offset) as usize];
            let chunk = if part.len() == bytes.len() { bytes.clone() } else { Arc::new(part.to_vec()) };
            self.total_len += chunk.len() + ENTRY_OVERHEAD_LEN;
            self.clock += 1;
            self.entries.insert(range.start, Entry { chunk: chunk.clone(), last_use: self.clock });
            chunks.push(chunk);
        }
    }

    /// If the cache exceeds `capacity` bytes, evicts unreferenced chunks down to three quarters of that, so that the
    /// cost of sorting is amortised.
    pub fn evict(&mut self, capacity: usize) {
        if self.total_len <= capacity {
            return;
        }
        let unreferenced = self.entries.iter().filter(|(_, entry)| Arc::strong_count(&entry.chunk) == 1);
        let by_last_use: BTreeMap<_, _> = unreferenced.map(|(&offset, entry)| (entry.last_use, offset)).collect();
        let mut offsets = by_last_use.into_values();
        while self.total_len > capacity / 4 * 3
            && let Some(entry) = offsets.next().and_then(|offset| self.entries.remove(&offset))
        {
            self.total_len -= entry.chunk.len() + ENTRY_OVERHEAD_LEN;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn insert_keeps_chunks_disjoint() {
        let mut cache = ChunkCache::default();
        let chunks = &mut Vec::new();
        cache.insert(10, &Arc::new((10..20).collect()), chunks);
        cache.insert(5, &Arc::new((5..30).collect()), chunks);
        assert_eq!(cache.find_missing(0..40, chunks), [0..5, 30..40]);
        assert!(cache.entries.keys().eq(&[5, 10, 20]));
        let (chunk, index) = cache.find_chunk(23).unwrap();
        assert_eq!(chunk[index], 23);
    }

    #[test]
    fn evicts_least_recently_used_chunks_without_references() {
        let mut cache = ChunkCache::default();
        for offset in [0, 1000, 2000, 3000] {
            cache.insert(offset, &Arc::new(vec![0; 1000]), &mut Vec::new());
        }
        let _referenced = cache.find_chunk(0);
        for offset in [2000, 3000, 1000] {
            cache.find_chunk(offset);
        }
        cache.evict(4000);
        assert!(cache.entries.keys().eq(&[0, 1000]));
    }
}
