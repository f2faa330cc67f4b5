//! Access to global memory. This module contains all of the kernels' raw pointer operations.

use crate::TableRef;
use bytemuck::Pod;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A pointer into a batch's allocation or, through a wrapping offset, to samples in another allocation.
#[derive(Clone, Copy)]
pub struct GlobalPointer(*mut u8);

/// A 16-byte aligned `T`, which one instruction loads or stores.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Aligned16<T>(pub T);

impl GlobalPointer {
    /// # Safety
    /// Every address that the jobs describe must be allocated and aligned, and memory that one warp writes
    /// non-atomically must not be accessed by another. The host's planner ensures that, and the simulator checks it.
    #[inline(always)]
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }

    /// Returns this pointer advanced by `offset` bytes, wrapping.
    #[inline(always)]
    pub fn byte_add(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset as usize))
    }

    /// Returns a pointer to entry `index` of `table`. `self` must be the start of the batch's allocation.
    #[inline(always)]
    pub fn table_entry<T>(self, table: TableRef, index: u32) -> Self {
        self.byte_add(table.offset + u64::from(index) * size_of::<T>() as u64)
    }

    #[inline(always)]
    pub fn is_aligned(self, bytes: usize) -> bool {
        self.0.addr().is_multiple_of(bytes)
    }

    /// Returns this pointer rounded down to 4 bytes, and the distance between the two in bits.
    #[inline(always)]
    pub fn align_down_to_word(self) -> (Self, u32) {
        let bytes = self.0.addr() % 4;
        (Self(self.0.wrapping_sub(bytes)), 8 * bytes as u32)
    }

    #[inline(always)]
    pub fn read<T: Copy>(self) -> T {
        // SAFETY: see `new`. Only plain data is read.
        unsafe { self.0.cast::<T>().read() }
    }

    #[inline(always)]
    pub fn write<T: Copy>(self, value: T) {
        // SAFETY: see `new`.
        unsafe { self.0.cast::<T>().write(value) }
    }

    #[inline(always)]
    pub fn atomic_min(self, value: u32) {
        // SAFETY: see `new`.
        unsafe { AtomicU32::from_ptr(self.0.cast()) }.fetch_min(value, Relaxed);
    }

    #[inline(always)]
    pub fn atomic_or(self, value: u32) {
        // SAFETY: see `new`.
        unsafe { AtomicU32::from_ptr(self.0.cast()) }.fetch_or(value, Relaxed);
    }

    /// # Safety
    /// Nothing else may write to the `len` elements while the slice lives.
    #[inline(always)]
    pub unsafe fn as_slice<'a, T: Pod>(self, len: usize) -> &'a [T] {
        // SAFETY: see `new`, and the caller guarantees that there is no writer.
        unsafe { core::slice::from_raw_parts(self.0.cast(), len) }
    }

    /// # Safety
    /// Nothing else may access the `len` bytes while the slice lives.
    #[inline(always)]
    pub unsafe fn as_bytes_mut<'a>(self, len: usize) -> &'a mut [u8] {
        // SAFETY: see `new`, and the caller guarantees exclusive access.
        unsafe { core::slice::from_raw_parts_mut(self.0, len) }
    }
}

/// Returns a pointer to `$field` of entry `$index` of `$table`, whose entries have the type `$item`.
macro_rules! field_pointer {
    ($memory:expr, $table:expr, $item:ident[$index:expr].$field:ident) => {
        $memory.table_entry::<$item>($table, $index).byte_add(core::mem::offset_of!($item, $field) as u64)
    };
}
pub(crate) use field_pointer;
