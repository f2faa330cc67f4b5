//! A bump allocator over the caller's memory, so that the core needs no heap.
//!
//! A streaming codec cannot store references into a workspace that it also owns. It therefore makes *persistent*
//! allocations, which store their length in the workspace, and recovers them on each call: it creates a new [`Arena`]
//! over the same memory and repeats the sequence of allocations.

use bytemuck::Pod;
use core::mem;

/// The alignment of every allocation in bytes: a cache line, which is also the widest vector.
pub(crate) const ALIGN: usize = 64;

/// The workspace is shorter than the required length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("`workspace` has {actual} bytes, but at least {required} are required")]
pub struct WorkspaceTooSmall {
    /// The required length in bytes. An [`Arena`] counts only up to the end of the allocation that failed.
    pub required: u64,
    /// The length of the workspace in bytes.
    pub actual: usize,
}

/// Allocates consecutive, aligned slices of a workspace. The workspace's initial contents never affect a result.
#[derive(Debug)]
pub struct Arena<'w> {
    remaining: &'w mut [u8],
    /// The length of the complete workspace, for errors.
    workspace_len: usize,
}

impl<'w> Arena<'w> {
    /// The maximum number of bytes that [`Arena::new`] skips to align the first allocation.
    pub const MAX_ALIGN_PADDING: u64 = ALIGN as u64 - 1;

    /// The number of bytes that an allocation of `count` values occupies, including padding.
    ///
    /// Lengths are saturating `u64` values, so that a 32-bit target rejects a large one without overflow.
    pub const fn allocation_len<T>(count: u64) -> u64 {
        let unpadded_len = count.saturating_mul(size_of::<T>() as u64);
        unpadded_len.saturating_add(Self::MAX_ALIGN_PADDING) & !Self::MAX_ALIGN_PADDING
    }

    /// Creates an arena that starts at the first aligned byte of `workspace`.
    pub fn new(workspace: &'w mut [u8]) -> Self {
        let padding = (workspace.as_ptr().addr().wrapping_neg() % ALIGN).min(workspace.len());
        Self { workspace_len: workspace.len(), remaining: &mut workspace[padding..] }
    }

    /// Returns an arena over the remaining memory. Its allocations are released when the borrow ends.
    pub fn reborrow(&mut self) -> Arena<'_> {
        Arena { remaining: self.remaining, workspace_len: self.workspace_len }
    }

    /// Allocates `count` values with unspecified contents.
    ///
    /// # Errors
    /// If fewer than [`Self::allocation_len`] bytes remain.
    pub fn allocate<T: Pod>(&mut self, count: u64) -> Result<&'w mut [T], WorkspaceTooSmall> {
        const { assert!(align_of::<T>() <= ALIGN && size_of::<T>() > 0) };
        if count == 0 {
            // An exhausted arena may be misaligned, which the cast would reject.
            return Ok(&mut []);
        }
        let bytes = self.allocate_bytes(Self::allocation_len::<T>(count))?;
        Ok(bytemuck::cast_slice_mut(&mut bytes[..count as usize * size_of::<T>()]))
    }

    /// Allocates `count` copies of `value`.
    ///
    /// # Errors
    /// If fewer than [`Self::allocation_len`] bytes remain.
    pub fn allocate_filled<T: Pod>(&mut self, count: u64, value: T) -> Result<&'w mut [T], WorkspaceTooSmall> {
        let values = self.allocate(count)?;
        values.fill(value);
        Ok(values)
    }

    /// Allocates `len` bytes, a multiple of [`ALIGN`].
    #[inline]
    fn allocate_bytes(&mut self, len: u64) -> Result<&'w mut [u8], WorkspaceTooSmall> {
        if len > self.remaining.len() as u64 {
            let used_len = (self.workspace_len - self.remaining.len()) as u64;
            return Err(WorkspaceTooSmall { required: used_len.saturating_add(len), actual: self.workspace_len });
        }
        let (allocation, remaining) = mem::take(&mut self.remaining).split_at_mut(len as usize);
        self.remaining = remaining;
        Ok(allocation)
    }

    /// The number of bytes that a persistent allocation of `count` values occupies.
    pub(crate) const fn persistent_len<T>(count: u64) -> u64 {
        Self::allocation_len::<T>(count).saturating_add(Self::allocation_len::<u64>(1))
    }

    /// Allocates `count` values, and stores `count` before them for [`Self::restore_persistent`].
    pub(crate) fn allocate_persistent<T: Pod>(&mut self, count: u64) -> Result<&'w mut [T], WorkspaceTooSmall> {
        self.allocate(1)?[0] = count;
        self.allocate(count)
    }

    /// Makes a persistent allocation that contains `make_value(input)` for each of `inputs`. The values are
    /// constructed in place, which `Iterator::map` would not guarantee for a large `T`.
    #[inline(always)]
    pub(crate) fn collect_persistent<T: Pod, Input>(
        &mut self,
        inputs: impl Iterator<Item = Input>,
        make_value: impl Fn(Input) -> T,
    ) -> Result<&'w mut [T], WorkspaceTooSmall> {
        let stored_count: &mut u64 = &mut self.allocate(1)?[0];
        let capacity = self.remaining.len() / size_of::<T>();
        let slots: &mut [T] = match capacity {
            0 => &mut [],
            _ => bytemuck::cast_slice_mut(&mut self.remaining[..capacity * size_of::<T>()]),
        };
        let mut count = 0;
        for input in inputs {
            // Excess inputs are only counted, so that the allocation below fails with the required length.
            if let Some(slot) = slots.get_mut(count) {
                *slot = make_value(input);
            }
            count += 1;
        }
        *stored_count = count as u64;
        self.allocate(*stored_count)
    }

    /// Returns the persistent allocation that an earlier arena over the same memory made at the current offset.
    pub(crate) fn restore_persistent<T: Pod>(&mut self) -> Result<&'w mut [T], WorkspaceTooSmall> {
        let count = self.allocate(1)?[0];
        self.allocate(count)
    }
}

/// Adds `sizes`. A sum that overflows saturates, and is then rejected like any other size that is too large.
pub(crate) fn saturating_sum(sizes: impl IntoIterator<Item = u64>) -> u64 {
    sizes.into_iter().fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(64))]
    struct AlignedWorkspace([u8; 256]);

    #[test]
    fn aligns_every_allocation() {
        let mut workspace = AlignedWorkspace([0; 256]);
        let mut arena = Arena::new(&mut workspace.0[1..]);
        for _ in 0..3 {
            assert_eq!(arena.allocate::<u8>(3).unwrap().as_ptr().addr() % ALIGN, 0);
        }
    }

    #[test]
    fn restores_persistent_allocations() {
        let mut workspace = AlignedWorkspace([0xFF; 256]);
        Arena::new(&mut workspace.0).collect_persistent(1..4u32, |value| 10 * value).unwrap();
        assert_eq!(Arena::new(&mut workspace.0).restore_persistent::<u32>().unwrap(), [10, 20, 30]);
    }

    #[test]
    fn rejects_allocations_beyond_the_workspace() {
        let mut workspace = AlignedWorkspace([0; 256]);
        let result = Arena::new(&mut workspace.0).collect_persistent(0..100u32, |value| value);
        assert_eq!(result, Err(WorkspaceTooSmall { required: 64 + 448, actual: 256 }));
    }
}
