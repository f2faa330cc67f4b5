//! Conversion of the caller's pointers. A null pointer is an error instead of undefined behaviour.
//!
//! Each function takes the C name of the `parameter`, for the error message.

use crate::jphast_status;
use core::ffi::c_void;
use core::ptr::NonNull;

/// A pointer is null or misaligned, or its size exceeds `isize::MAX`.
pub struct PointerError {
    pub parameter: &'static str,
}

impl From<PointerError> for jphast_status {
    fn from(_: PointerError) -> Self {
        Self::JPHAST_ERROR_ARGUMENT
    }
}

/// # Safety
/// `pointer` must be null, or valid for reads during `'a`.
pub unsafe fn to_ref<'a, T>(pointer: *const T, parameter: &'static str) -> Result<&'a T, PointerError> {
    // SAFETY: the caller guarantees that `pointer` is null or valid.
    unsafe { pointer.as_ref() }.ok_or(PointerError { parameter })
}

/// # Safety
/// `pointer` must be null, or point to an initialised value that nothing else accesses during `'a`.
#[cfg(not(target_os = "none"))]
pub unsafe fn to_mut<'a, T>(pointer: *mut T, parameter: &'static str) -> Result<&'a mut T, PointerError> {
    // SAFETY: the caller guarantees that `pointer` is null, or valid and unaliased.
    unsafe { pointer.as_mut() }.ok_or(PointerError { parameter })
}

/// Returns the elements in the `byte_count` bytes at `data`, which may be null if `byte_count` is 0.
pub fn to_raw_slice<T>(
    data: *const c_void,
    byte_count: usize,
    parameter: &'static str,
) -> Result<*mut [T], PointerError> {
    let data = if byte_count == 0 { core::ptr::dangling_mut() } else { data.cast::<T>().cast_mut() };
    if data.is_null() || !data.is_aligned() || isize::try_from(byte_count).is_err() {
        return Err(PointerError { parameter });
    }
    Ok(core::ptr::slice_from_raw_parts_mut(data, byte_count / size_of::<T>()))
}

/// An out-parameter. It is not a reference, because its memory may be uninitialised or be a field of an input.
pub struct OutParameter<T>(NonNull<T>);

impl<T> OutParameter<T> {
    /// # Safety
    /// `pointer` must be null, or be aligned and valid for writes for as long as the result is used.
    pub unsafe fn new(pointer: *mut T, parameter: &'static str) -> Result<Self, PointerError> {
        NonNull::new(pointer).map(Self).ok_or(PointerError { parameter })
    }

    pub fn set(&self, value: T) {
        // SAFETY: the caller of `new` guarantees that the pointer is valid for writes.
        unsafe { self.0.write(value) }
    }
}
