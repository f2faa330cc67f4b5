//! Appends many byte slices to a vector, on several threads if they are long enough.

use super::tasks::parallel_for;
use crate::Error;
use crate::memory::{lock_ignoring_poison, reserve_output};
use std::sync::Mutex;

/// Copying fewer bytes takes less time than waking another thread.
const MIN_CHUNK_LEN: usize = 1 << 17;

/// Appends `slices`, which have `total_len` bytes, to `output`.
///
/// # Panics
/// If `slices` have fewer than `total_len` bytes and are copied in parallel.
pub(crate) fn append_slices<'a>(
    slices: impl Iterator<Item = &'a [u8]> + Clone + Sync,
    total_len: usize,
    thread_count: usize,
    output: &mut Vec<u8>,
) -> Result<(), Error> {
    reserve_output(output, total_len)?;
    if thread_count == 1 || total_len < 2 * MIN_CHUNK_LEN {
        slices.for_each(|slice| output.extend_from_slice(slice));
        return Ok(());
    }
    let chunk_len = total_len.div_ceil(thread_count).max(MIN_CHUNK_LEN);
    let chunks = Mutex::new(output.spare_capacity_mut()[..total_len].chunks_mut(chunk_len).enumerate());
    parallel_for(thread_count, total_len.div_ceil(chunk_len), |_| {
        let (chunk_index, mut unwritten) = lock_ignoring_poison(&chunks).next().expect("each task has a chunk");
        let mut bytes_to_skip = chunk_index * chunk_len;
        let mut slices = slices.clone();
        while !unwritten.is_empty() {
            let slice = slices.next().expect("`slices` have `total_len` bytes");
            if let Some(source) = slice.get(bytes_to_skip..) {
                let target = unwritten.split_off_mut(..source.len().min(unwritten.len())).unwrap_or_default();
                target.write_copy_of_slice(&source[..target.len()]);
            }
            bytes_to_skip = bytes_to_skip.saturating_sub(slice.len());
        }
        Ok(())
    })?;
    // SAFETY: the chunks cover the `total_len` bytes after the end of `output`, and each has been written to its end.
    unsafe { output.set_len(output.len() + total_len) };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appends_same_bytes_for_any_thread_count() {
        let bytes: Vec<u8> = (0..4 * MIN_CHUNK_LEN + 5).map(|index| (index % 251) as u8).collect();
        let slices = [&bytes[..3], &[], &bytes[3..400_000], &bytes[400_000..]];
        for thread_count in [1, 3, 20] {
            let mut output = vec![7];
            append_slices(slices.into_iter(), bytes.len(), thread_count, &mut output).unwrap();
            assert_eq!(output[0], 7);
            assert!(output[1..] == bytes, "the output differs with {thread_count} threads");
        }
    }
}
