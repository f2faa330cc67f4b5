//! Large copies on several threads, which move the output of a GPU batch to the caller's buffers.

use super::context::CpuContext;
use super::planes::{PlaneWindow, SharedOutput};
use super::tasks::parallel_for_each;
use crate::Plane;
use crate::image::StridedRange;
use jphast_core::internal::geometry::Span;
use jphast_core::internal::pipeline::RowSink;

/// The approximate number of bytes that one thread copies at a time.
const CHUNK_LEN: usize = 1 << 19;

/// Calls `copy` with each of `chunks`, in parallel if their `total_len` in bytes justifies it.
fn copy_chunks<T: Send>(cpu_context: &mut CpuContext, total_len: usize, chunks: &mut [T], copy: fn(&mut T)) {
    let result = parallel_for_each(cpu_context.select_thread_count(total_len / CHUNK_LEN), chunks, |_, chunk| {
        copy(chunk);
        Ok(())
    });
    result.expect("copying cannot fail");
}

/// Appends each slice of `copies` to its vector.
pub(crate) fn append_outputs(mut copies: Vec<(&mut Vec<u8>, &[u8])>, cpu_context: &mut CpuContext) {
    let total_len = copies.iter().map(|(_, source)| source.len()).sum();
    let chunks = copies.iter_mut().flat_map(|(target, source)| {
        target.reserve(source.len());
        target.spare_capacity_mut()[..source.len()].chunks_mut(CHUNK_LEN).zip(source.chunks(CHUNK_LEN))
    });
    let mut chunks: Vec<_> = chunks.collect();
    copy_chunks(cpu_context, total_len, &mut chunks, |(target, source)| _ = target.write_copy_of_slice(source));
    for (target, source) in copies {
        // SAFETY: the next `source.len()` bytes of the capacity have just been written.
        unsafe { target.set_len(target.len() + source.len()) };
    }
}

/// Rows without gaps, and the range of a buffer that they are copied to.
pub(crate) struct PackedRows<'a> {
    pub target_range: StridedRange,
    pub bytes: &'a [u8],
}

/// A buffer, and the rows to copy into it.
pub(crate) struct ScatterTarget<'a> {
    pub buffer: &'a mut [u8],
    pub sources: Vec<PackedRows<'a>>,
}

/// Consecutive rows of one [`PackedRows`].
struct RowChunk<'a> {
    output: &'a SharedOutput<'a>,
    /// Each source is one plane of `output`.
    source_index: usize,
    first_row: u32,
    row_len: usize,
    bytes: &'a [u8],
}

/// Copies the sources of each of `targets` into its buffer.
///
/// # Safety
/// The target ranges within one buffer must not overlap.
pub(crate) unsafe fn scatter_outputs(mut targets: Vec<ScatterTarget>, cpu_context: &mut CpuContext) {
    let to_plane = |rows: &PackedRows| Plane { offset: rows.target_range.offset, stride: rows.target_range.stride };
    let planes: Vec<Vec<_>> = targets.iter().map(|target| target.sources.iter().map(to_plane).collect()).collect();
    let outputs = targets.iter_mut().zip(&planes);
    let outputs: Vec<_> =
        outputs.map(|(target, planes)| (SharedOutput::new(target.buffer, planes, 1), &target.sources)).collect();
    let mut chunks = Vec::new();
    for (output, sources) in &outputs {
        for (source_index, source) in sources.iter().enumerate() {
            let row_len = source.target_range.row_len;
            let rows_per_chunk = CHUNK_LEN.div_ceil(row_len);
            for (first_row, bytes) in (0..).step_by(rows_per_chunk).zip(source.bytes.chunks(rows_per_chunk * row_len)) {
                chunks.push(RowChunk { output, source_index, first_row, row_len, bytes });
            }
        }
    }
    let total_len = chunks.iter().map(|chunk| chunk.bytes.len()).sum();
    copy_chunks(cpu_context, total_len, &mut chunks, |chunk| {
        let source_rows = chunk.bytes.chunks(chunk.row_len);
        let rows = Span { start: chunk.first_row, end: chunk.first_row + source_rows.len() as u32 };
        let find_window = |_| PlaneWindow { rows, bytes: 0..chunk.row_len, channels: None };
        // SAFETY: each chunk has different rows or a different target range, and the caller guarantees that the ranges
        // are disjoint.
        let mut writer = unsafe { chunk.output.region_writer(&find_window) };
        for (y, row) in rows.range().zip(source_rows) {
            writer.row_mut(chunk.source_index, y, 0..row.len()).copy_from_slice(row);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_bytes(len: usize) -> Vec<u8> {
        (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1)[..len].to_vec()
    }

    #[test]
    fn appends_several_chunks() {
        let source = make_bytes(2 * CHUNK_LEN + 5);
        let mut first = vec![7];
        let mut second = Vec::new();
        append_outputs(vec![(&mut first, &source), (&mut second, &source[..3])], &mut CpuContext::default());
        assert!(first == [&[7], &source[..]].concat(), "the first output differs");
        assert_eq!(second, [0, 1, 2]);
    }

    #[test]
    fn scatters_rows_of_adjacent_ranges() {
        const ROW_LEN: usize = 1000;
        const ROW_COUNT: usize = 600;
        const STRIDE: usize = 2 * ROW_LEN + 1;
        let bytes = make_bytes(ROW_LEN * ROW_COUNT);
        let mut buffer = vec![255; STRIDE * ROW_COUNT];
        let sources = [0, ROW_LEN].map(|offset| PackedRows {
            target_range: StridedRange { offset, stride: STRIDE, row_len: ROW_LEN, row_count: ROW_COUNT },
            bytes: &bytes,
        });
        let target = ScatterTarget { buffer: &mut buffer, sources: sources.into() };
        // SAFETY: the ranges are different columns.
        unsafe { scatter_outputs(vec![target], &mut CpuContext::default()) };
        for (y, (actual, source)) in buffer.chunks(STRIDE).zip(bytes.chunks(ROW_LEN)).enumerate() {
            assert_eq!(actual, [source, source, &[255]].concat(), "row {y}");
        }
    }
}
