//! Host-to-device copies of samples or code-block segments. Input in the caller's pinned memory is transferred
//! directly, and other input through the batch's pinned staging buffer.

use super::pinned::allows_direct_transfer;
use crate::GpuError;
use crate::image::StridedRange;
use std::sync::{Mutex, PoisonError};

/// Each input starts at a multiple of this, for the kernels' widest loads.
pub const INPUT_ALIGNMENT: usize = 16;
/// Transfers smaller than this leave the PCIe bus idle between them.
const MIN_CHUNK_LEN: usize = 1 << 18;
const MAX_CHUNK_LEN: usize = 1 << 22;

/// A transfer from the caller's pinned memory.
pub struct DirectCopy<'a> {
    pub bytes: &'a [u8],
    /// The target offset in the batch's memory.
    pub offset: u64,
}

/// Rows to copy to the pinned buffer, where they take `stride` bytes each.
struct RowCopy<'a> {
    source: &'a [u8],
    source_stride: usize,
    row_len: usize,
    stride: usize,
    row_count: usize,
}

/// The unit that one thread copies and then uploads: `len` bytes at `offset` in the batch's memory.
struct UploadChunk<'a> {
    offset: u64,
    len: usize,
    copies: Vec<RowCopy<'a>>,
}

impl UploadChunk<'_> {
    fn copy_to(&self, mut buffer: &mut [u8]) {
        for &RowCopy { source, source_stride, row_len, stride, row_count } in &self.copies {
            let rows = buffer.split_off_mut(..stride * row_count).unwrap_or_default();
            for (y, row) in rows.chunks_exact_mut(stride).enumerate() {
                row[..row_len].copy_from_slice(&source[y * source_stride..][..row_len]);
            }
        }
    }
}

/// The copies that transfer a batch's input, or one slice of it, to the device.
pub struct UploadPlan<'a> {
    max_chunk_len: usize,
    chunks: Vec<UploadChunk<'a>>,
    pub direct_copies: Vec<DirectCopy<'a>>,
    /// The total length of the chunks in the pinned buffer.
    pub pinned_len: usize,
}

impl<'a> UploadPlan<'a> {
    /// Returns an empty plan for about `total_len` bytes, which `thread_count` threads will copy.
    pub fn new(total_len: u64, thread_count: usize) -> Self {
        let len_for_two_chunks_per_thread = total_len as usize / (2 * thread_count);
        let max_chunk_len =
            len_for_two_chunks_per_thread.clamp(MIN_CHUNK_LEN, MAX_CHUNK_LEN).next_multiple_of(INPUT_ALIGNMENT);
        Self { max_chunk_len, chunks: Vec::new(), direct_copies: Vec::new(), pinned_len: 0 }
    }

    /// Adds the rows of `range` in `source`. Their targets start at `offset` and are `stride` bytes apart.
    pub fn add_rows(&mut self, source: &'a [u8], range: StridedRange, offset: u64, stride: usize) {
        let StridedRange { stride: source_stride, row_len, row_count, .. } = range;
        let max_row_count = self.max_chunk_len.div_ceil(stride);
        for y in (0..row_count).step_by(max_row_count) {
            let source = &source[range.offset + y * source_stride..];
            let copy = RowCopy { source, source_stride, row_len, stride, row_count: max_row_count.min(row_count - y) };
            self.add_copy(offset + (y * stride) as u64, copy);
        }
    }

    /// Adds `bytes` at `offset`, and arbitrary bytes after them up to `padded_len`. The kernels load complete words.
    pub fn add_bytes(&mut self, mut bytes: &'a [u8], mut offset: u64, padded_len: usize) {
        let end = offset + padded_len as u64;
        if allows_direct_transfer(bytes) {
            // If there is padding, stage the last byte, so that the padding is uploaded with it.
            let len = bytes.len() - usize::from(padded_len > bytes.len());
            self.direct_copies.push(DirectCopy { bytes: bytes.split_off(..len).unwrap_or_default(), offset });
            offset += len as u64;
        }
        while let Some(source) =
            bytes.split_off(..self.max_chunk_len.min(bytes.len())).filter(|chunk| !chunk.is_empty())
        {
            let stride = if bytes.is_empty() { (end - offset) as usize } else { source.len() };
            self.add_copy(offset, RowCopy { source, source_stride: 0, row_len: source.len(), stride, row_count: 1 });
            offset += stride as u64;
        }
    }

    /// Appends `copy` to the last chunk if their targets are adjacent and it fits. Otherwise starts a new chunk.
    fn add_copy(&mut self, offset: u64, copy: RowCopy<'a>) {
        let len = copy.stride * copy.row_count;
        self.pinned_len += len;
        match self.chunks.last_mut() {
            Some(last) if last.offset + last.len as u64 == offset && last.len + len <= self.max_chunk_len => {
                last.len += len;
                last.copies.push(copy);
            }
            _ => self.chunks.push(UploadChunk { offset, len, copies: vec![copy] }),
        }
    }

    /// Returns a function for any number of threads to call. They take the chunks in order, copy each to `buffer`, and
    /// pass it to `upload` with its offset, so that transfers overlap the remaining copies.
    pub fn make_worker(
        &self,
        mut buffer: &mut [u8],
        upload: impl Fn(&[u8], u64) -> Result<(), GpuError> + Sync,
    ) -> impl Fn() -> Result<(), GpuError> + Sync {
        let chunks =
            self.chunks.iter().map(move |chunk| (chunk, buffer.split_off_mut(..chunk.len).unwrap_or_default()));
        let chunks = Mutex::new(chunks);
        move || {
            let take_chunk = || chunks.lock().unwrap_or_else(PoisonError::into_inner).next();
            std::iter::from_fn(take_chunk).try_for_each(|(chunk, pinned)| {
                chunk.copy_to(pinned);
                upload(pinned, chunk.offset)
            })
        }
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_only_adjacent_copies_and_pads_rows() {
        let mut plan = UploadPlan::new(16, 1);
        plan.add_rows(&[1, 2, 9, 3, 4], StridedRange { offset: 0, stride: 3, row_len: 2, row_count: 2 }, 100, 4);
        plan.add_bytes(&[5], 108, 2);
        plan.add_bytes(&[6], 200, 1);

        let uploads = Mutex::new(Vec::new());
        let record_upload = |bytes: &[u8], offset| {
            uploads.lock().unwrap().push((offset, bytes.to_vec()));
            Ok(())
        };
        plan.make_worker(&mut vec![0; plan.pinned_len], record_upload)().unwrap();
        assert_eq!(uploads.into_inner().unwrap(), [(100, vec![1, 2, 0, 0, 3, 4, 0, 0, 5, 0]), (200, vec![6])]);
    }
}
