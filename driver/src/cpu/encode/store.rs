//! Stores the coded blocks of a tile until its packets are written.
//!
//! Each task appends to a separate [`BlockStore`], so no lock is needed. A *handle* identifies a byte in any store: it
//! has the index of the store in its high bits and the offset in its low bits. Writing a tile only records the handles
//! of its bytes in order, so each byte is then copied once.

use super::spill::SpillFile;
use crate::Error;
use crate::memory::{VecOutput, ensure_len, reserve_output};
use crate::parallel::append_slices;
use jphast_core::block::{Coding, Segments};
use jphast_core::internal::packet::BlockHeaderInfo;
use jphast_core::internal::writer::{CodestreamWriter, TileOutput};
use jphast_core::{Output, OutputFull};
use std::io::{self, Write};
use std::ops::Range;

/// The number of low bits of a handle that are the offset in its store.
const OFFSET_BITS: u32 = 40;

/// A block that has not been committed to the block table yet.
struct PendingBlock {
    table_index: usize,
    header_info: BlockHeaderInfo,
}

/// The blocks that one task has coded.
#[derive(Default)]
pub(crate) struct BlockStore {
    /// The handle of the first byte of `data`.
    handle_base: u64,
    data: Vec<u8>,
    /// The offset of the data in the spill file, once it has been moved there.
    spill_offset: Option<u64>,
    pending_blocks: Vec<PendingBlock>,
}

impl BlockStore {
    fn next_handle(&self) -> u64 {
        self.handle_base | self.data.len() as u64
    }

    /// Stores `segments`, and returns a table entry for them without adding it to the table.
    pub fn append_segments(&mut self, segments: Segments, coding: Coding) -> Result<BlockHeaderInfo, OutputFull> {
        let header_info = BlockHeaderInfo::new(segments, coding, self.next_handle());
        segments.write(&mut VecOutput(&mut self.data))?;
        Ok(header_info)
    }

    /// Reserves the entries for `count` more calls of [`Self::add_block`].
    pub fn reserve_blocks(&mut self, count: u64) -> Result<(), Error> {
        let len = count.saturating_mul(size_of::<PendingBlock>() as u64);
        self.pending_blocks.try_reserve_exact(count.try_into().unwrap_or(usize::MAX)).or(Err(Error::OutOfMemory(len)))
    }

    /// Stores `segments` as block `table_index`. The table changes when the store is committed.
    pub fn add_block(&mut self, table_index: usize, segments: Segments, coding: Coding) -> Result<(), OutputFull> {
        let header_info = self.append_segments(segments, coding)?;
        self.pending_blocks.push(PendingBlock { table_index, header_info });
        Ok(())
    }
}

/// The stores and the block table of one tile, or of one image in rate control.
#[derive(Default)]
pub(crate) struct BlockStoreSet {
    /// The stores from index `used_count` on only retain their allocations.
    stores: Vec<BlockStore>,
    used_count: usize,
    /// The number of stores whose blocks are in the table.
    committed_count: usize,
    /// Its first `table_len` entries are the block table.
    table: Vec<BlockHeaderInfo>,
    table_len: usize,
    /// The handles of the output's bytes, as [`Self::record_layout`] has recorded them.
    output_ranges: Vec<Range<u64>>,
}

impl BlockStoreSet {
    /// The memory for each block besides its coded bytes: an entry in the table and one in a store.
    pub const BYTES_PER_BLOCK: u64 = (size_of::<BlockHeaderInfo>() + size_of::<PendingBlock>()) as u64;

    /// Discards all stores, and creates a table of `block_count` entries with arbitrary contents.
    pub fn reset(&mut self, block_count: u64) -> Result<(), Error> {
        self.used_count = 0;
        self.committed_count = 0;
        self.table_len = ensure_len(&mut self.table, block_count)?.len();
        Ok(())
    }

    pub fn table(&mut self) -> &mut [BlockHeaderInfo] {
        &mut self.table[..self.table_len]
    }

    /// Calls `work` with the stores and the table. It may fill new stores while others read the table, but not commit
    /// them.
    pub fn with_detached_table(&mut self, work: &mut dyn FnMut(&mut Self, &[BlockHeaderInfo])) {
        let table = std::mem::take(&mut self.table);
        let table_len = self.table_len;
        work(self, &table[..table_len]);
        self.table = table;
    }

    /// Adds `count` empty stores, and returns them.
    pub fn acquire_stores(&mut self, count: usize) -> &mut [BlockStore] {
        let indices = self.used_count..self.used_count + count;
        self.stores.resize_with(self.stores.len().max(indices.end), BlockStore::default);
        for (index, store) in indices.clone().zip(&mut self.stores[indices.clone()]) {
            store.handle_base = (index as u64) << OFFSET_BITS;
            store.data.clear();
            store.pending_blocks.clear();
            store.spill_offset = None;
        }
        self.used_count = indices.end;
        &mut self.stores[indices]
    }

    /// Returns the most recently acquired store. There must be one.
    pub fn last_mut(&mut self) -> &mut BlockStore {
        &mut self.stores[self.used_count - 1]
    }

    /// Enters the blocks of all uncommitted stores in the table.
    pub fn commit_blocks(&mut self) {
        for store in &self.stores[self.committed_count..self.used_count] {
            store.pending_blocks.iter().for_each(|block| self.table[block.table_index] = block.header_info);
        }
        self.committed_count = self.used_count;
    }

    /// Commits the blocks of all uncommitted stores, moves their bytes into one large store, and releases them. The
    /// tasks of the next strip then reuse stores that are still in the cache.
    pub fn compact_blocks(&mut self) -> Result<(), Error> {
        if self.committed_count == 0 || self.stores[self.committed_count - 1].spill_offset.is_some() {
            self.insert_committed_store()?;
        }
        let (committed, uncommitted) = self.stores[..self.used_count].split_at_mut(self.committed_count);
        let destination = &mut committed[self.committed_count - 1];
        let len = uncommitted.iter().map(|store| store.data.len()).sum();
        destination.data.try_reserve_exact(len).or(Err(Error::OutOfMemory(len as u64)))?;
        for store in uncommitted {
            for &PendingBlock { table_index, header_info } in &store.pending_blocks {
                let handle = header_info.handle - store.handle_base + destination.next_handle();
                self.table[table_index] = BlockHeaderInfo { handle, ..header_info };
            }
            destination.data.extend_from_slice(&store.data);
        }
        self.used_count = self.committed_count;
        Ok(())
    }

    /// Inserts an empty store before the uncommitted ones, whose handles then no longer match their indices.
    fn insert_committed_store(&mut self) -> Result<(), Error> {
        self.acquire_stores(1);
        self.stores[self.committed_count..self.used_count].rotate_right(1);
        self.stores[self.committed_count].handle_base = (self.committed_count as u64) << OFFSET_BITS;
        // The previous tile's large allocation has moved up, and goes back. Otherwise each tile would add another.
        if let [inserted, displaced, ..] = &mut self.stores[self.committed_count..self.used_count] {
            let len = displaced.data.len() as u64;
            VecOutput(&mut inserted.data).write(&displaced.data).or(Err(Error::OutOfMemory(len)))?;
            std::mem::swap(&mut inserted.data, &mut displaced.data);
            inserted.data.clear();
        }
        self.committed_count += 1;
        Ok(())
    }

    /// Returns the number of coded bytes in memory.
    pub fn buffered_len(&self) -> usize {
        self.stores[..self.used_count].iter().map(|store| store.data.len()).sum()
    }

    /// Moves the bytes of all stores, which must be committed, to `spill`, and frees their memory.
    pub(super) fn spill_to_file(&mut self, spill: &mut SpillFile) -> io::Result<()> {
        for store in self.stores[..self.used_count].iter_mut().filter(|store| store.spill_offset.is_none()) {
            let spill_offset = Some(spill.append(&store.data)?);
            *store = BlockStore { handle_base: store.handle_base, spill_offset, ..BlockStore::default() };
        }
        Ok(())
    }

    /// Calls `write` with the block table, and records what it outputs without copying the bytes of any block.
    pub fn record_layout<R>(&mut self, write: impl FnOnce(&[BlockHeaderInfo], &mut dyn TileOutput) -> R) -> R {
        self.acquire_stores(1);
        self.output_ranges.clear();
        let header_store = &mut self.stores[self.used_count - 1];
        write(&self.table, &mut LayoutRecorder { header_store, output_ranges: &mut self.output_ranges })
    }

    /// Returns the length of the recorded output.
    pub fn output_len(&self) -> usize {
        self.output_ranges.iter().map(|handles| (handles.end - handles.start) as usize).sum()
    }

    /// Returns the store that `handles` refer to, and their offsets in it.
    fn resolve_handles(&self, handles: &Range<u64>) -> (&BlockStore, Range<usize>) {
        let store = &self.stores[(handles.start >> OFFSET_BITS) as usize];
        let start = (handles.start % (1 << OFFSET_BITS)) as usize;
        (store, start..start + (handles.end - handles.start) as usize)
    }

    /// Writes the recorded output. `spill` is the file that was passed to [`Self::spill_to_file`], if any.
    pub(super) fn write_output(&self, mut spill: Option<&mut SpillFile>, output: &mut dyn Write) -> io::Result<()> {
        for handles in &self.output_ranges {
            let (store, range) = self.resolve_handles(handles);
            let bytes = match store.spill_offset.zip(spill.as_mut()) {
                Some((offset, spill)) => spill.read_at(offset + range.start as u64, range.len())?,
                None => &store.data[range],
            };
            output.write_all(bytes)?;
        }
        Ok(())
    }

    /// Appends the recorded output to `output`. No store may have been spilled.
    pub fn append_output(&self, thread_count: usize, output: &mut Vec<u8>) -> Result<(), Error> {
        let len = self.output_len();
        // Without capacity for EOC, a large file would be reallocated once more.
        reserve_output(output, len + CodestreamWriter::END_LEN)?;
        let slices = self.output_ranges.iter().map(|handles| {
            let (store, range) = self.resolve_handles(handles);
            &store.data[range]
        });
        append_slices(slices, len, thread_count, output)
    }
}

/// Records the handles of a tile's bytes. Markers and packet headers are copied to `header_store`.
struct LayoutRecorder<'a> {
    header_store: &'a mut BlockStore,
    output_ranges: &'a mut Vec<Range<u64>>,
}

impl LayoutRecorder<'_> {
    /// Merges adjacent ranges, such as those of a row of blocks.
    fn add_range(&mut self, handle: u64, len: usize) {
        match self.output_ranges.last_mut() {
            Some(last) if last.end == handle => last.end += len as u64,
            _ => self.output_ranges.push(handle..handle + len as u64),
        }
    }
}

impl Output for LayoutRecorder<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull> {
        self.add_range(self.header_store.next_handle(), bytes.len());
        VecOutput(&mut self.header_store.data).write(bytes)
    }
}

impl TileOutput for LayoutRecorder<'_> {
    fn write_block(&mut self, block: &BlockHeaderInfo) -> Result<(), OutputFull> {
        self.add_range(block.handle, block.data_len());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_stores(block_count: u64) -> BlockStoreSet {
        let mut stores = BlockStoreSet::default();
        stores.reset(block_count).unwrap();
        stores
    }

    fn add_block(store: &mut BlockStore, table_index: usize, cleanup: &[u8]) {
        store.add_block(table_index, Segments { cleanup, ..Segments::default() }, Coding::lossless(8)).unwrap();
    }

    /// Lays out the blocks in table order between brackets.
    fn record_all_blocks(stores: &mut BlockStoreSet) {
        stores.record_layout(|blocks, output| {
            output.write(b"[").unwrap();
            blocks.iter().for_each(|block| output.write_block(block).unwrap());
            output.write(b"]").unwrap();
        });
    }

    #[test]
    fn outputs_blocks_in_table_order_and_merges_adjacent_ranges() {
        let mut stores = create_stores(3);
        let [first, second] = stores.acquire_stores(2) else { panic!("expected 2 stores") };
        add_block(first, 2, b"cc");
        add_block(second, 0, b"a");
        add_block(second, 1, b"bbb");
        stores.commit_blocks();
        record_all_blocks(&mut stores);
        let mut output = Vec::new();
        stores.append_output(1, &mut output).unwrap();
        assert_eq!(output, b"[abbbcc]");
        assert_eq!(stores.output_len(), 8);
        assert_eq!(stores.output_ranges.len(), 4);
    }

    #[test]
    fn later_commit_replaces_block() {
        let mut stores = create_stores(1);
        for cleanup in [b"old", b"new"] {
            add_block(&mut stores.acquire_stores(1)[0], 0, cleanup);
            stores.commit_blocks();
        }
        record_all_blocks(&mut stores);
        let mut output = Vec::new();
        stores.append_output(1, &mut output).unwrap();
        assert_eq!(output, b"[new]");
    }

    #[test]
    fn outputs_compacted_and_spilled_strips() {
        let mut stores = create_stores(8);
        let mut spill = SpillFile::new(io::Cursor::new(Vec::new()), 0);
        for strip_index in 0..4 {
            for (task_index, store) in stores.acquire_stores(2).iter_mut().enumerate() {
                let table_index = 2 * strip_index + task_index;
                add_block(store, table_index, &[b'0' + table_index as u8]);
            }
            stores.compact_blocks().unwrap();
            if strip_index == 1 {
                assert_eq!(stores.buffered_len(), 4);
                stores.spill_to_file(&mut spill).unwrap();
                assert_eq!(stores.buffered_len(), 0);
            }
        }
        assert_eq!(stores.used_count, 2, "expected one spilled store and one in memory");
        record_all_blocks(&mut stores);
        let mut output = Vec::new();
        stores.write_output(Some(&mut spill), &mut output).unwrap();
        assert_eq!(output, b"[01234567]");
    }
}
