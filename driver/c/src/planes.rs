//! The position of each component in the caller's memory, and the copying of those that are not contiguous.

use crate::footprint::Footprint;
use crate::jphast_status::*;
use crate::last_error::CallError;
use core::ffi::c_void;
use core::ops::{Shl, Shr};
use jphast::{Component, Format, RawPlane, SampleType};

/// The samples of one component. The fields correspond to those of FFmpeg's `AVComponentDescriptor`.
/// Every field from `stride` on may be 0.
///
/// A component is coded in place if its samples are adjacent, or if all components are interleaved in order without
/// gaps. Any other component, and one with a `shift`, passes through an internal buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct jphast_plane {
    /// The top left sample, aligned for its type. Encoding only reads the samples, and decoding writes no other bytes.
    pub data: *mut c_void,
    /// The distance in bytes from each row to the one below, which may be negative. 0 means rows without padding.
    pub stride: isize,
    /// The distance in bytes between the samples of a row, such as 2 for the chroma of NV12. 0 means the sample size.
    pub step: u8,
    /// The number of unused low bits in each sample, such as 6 for P010. Encoding ignores them, and decoding clears them.
    pub shift: u8,
}

/// A [`jphast_plane`] that has been checked against its component.
#[derive(Clone, Copy)]
pub struct ComponentRows {
    pub plane: RawPlane,
    width: usize,
    height: usize,
    shift: u8,
    pub footprint: Footprint,
}

impl ComponentRows {
    /// Checks `plane`, which holds the component at `index` of `format`.
    pub fn new(
        plane: &jphast_plane,
        index: usize,
        format: &Format,
        sample_type: SampleType,
    ) -> Result<Self, CallError> {
        let component = format.components[index];
        check_shift(plane.shift, component, sample_type)
            .and_then(|()| Self::locate_rows(plane, format.size_of(component), sample_type.bytes()))
            .map_err(|cause| CallError::new(JPHAST_ERROR_ARGUMENT, format!("invalid `planes[{index}]`: {cause}")))
    }

    fn locate_rows(plane: &jphast_plane, [width, height]: [u32; 2], sample_len: usize) -> Result<Self, String> {
        let step = if plane.step == 0 { sample_len } else { plane.step.into() };
        // With these operands, nothing below overflows an `i128`.
        let packed_stride = i128::from(width) * step as i128;
        let row_len = (packed_stride - (step as i128 - sample_len as i128)).max(0) * i128::from(height > 0);
        let stride = if plane.stride == 0 { packed_stride } else { plane.stride as i128 };
        let address = plane.data.addr() as i128;
        if row_len > 0 && (address == 0 || address % sample_len as i128 != 0) {
            return Err(format!("`data` is null, or is not aligned to the sample size {sample_len}"));
        }
        if !step.is_multiple_of(sample_len) || stride % sample_len as i128 != 0 {
            return Err(format!("`step` is {step} and `stride` is {stride}, expected multiples of {sample_len}"));
        }
        if height > 1 && stride.abs() < row_len {
            return Err(format!("`stride` is {stride}, but a row has {row_len} bytes"));
        }
        let last_row_offset = stride * i128::from(height.saturating_sub(1));
        let start = address + last_row_offset.min(0);
        let len = last_row_offset.abs() + row_len;
        if row_len > 0 && (start <= 0 || len > isize::MAX as i128 || start + len > usize::MAX as i128) {
            return Err(format!("{height} rows with a `stride` of {stride} exceed the address space"));
        }
        let footprint = Footprint {
            start: start as usize,
            stride: stride.unsigned_abs() as usize,
            row_count: height as usize,
            row_len: row_len as usize,
            step,
            sample_len,
        };
        let raw_plane = RawPlane { data: plane.data.cast(), stride: stride as isize };
        Ok(Self { plane: raw_plane, width: width as usize, height: height as usize, shift: plane.shift, footprint })
    }

    /// Returns whether the library can access the rows as a plane of their own.
    pub fn is_planar(&self) -> bool {
        self.shift == 0 && self.footprint.step == self.footprint.sample_len
    }

    /// Returns whether `components` form one plane of interleaved pixels.
    pub fn are_interleaved(components: &[Self]) -> bool {
        let first = &components[0];
        let sample_len = first.footprint.sample_len;
        components.iter().enumerate().all(|(index, rows)| {
            rows.plane.data == first.plane.data.wrapping_add(index * sample_len)
                && rows.plane.stride == first.plane.stride
                && rows.footprint.step == components.len() * sample_len
                && rows.shift == 0
        })
    }

    /// Returns the size in bytes of the samples without any gaps.
    pub fn packed_len(&self) -> usize {
        self.width * self.height * self.footprint.sample_len
    }

    /// Returns the plane that holds the samples without any gaps at `data`.
    pub fn to_packed_plane(self, data: *mut u8) -> RawPlane {
        RawPlane { data, stride: (self.width * self.footprint.sample_len) as isize }
    }

    /// Copies row `y`, if the component has it, between the caller's memory and the packed samples at `packed`.
    ///
    /// # Safety
    /// `packed` must be aligned for the samples and have [`Self::packed_len`] initialised bytes. It and the rows must be
    /// valid for the access of `direction`, and must not overlap.
    pub unsafe fn copy_row(&self, y: usize, packed: *mut u8, direction: CopyDirection) {
        if y >= self.height || self.width == 0 {
            return;
        }
        // SAFETY: the caller guarantees the same conditions, the row exists, and the type has the size of a sample.
        unsafe {
            match self.footprint.sample_len {
                1 => self.copy_row_as::<u8>(y, packed.cast(), direction),
                2 => self.copy_row_as::<u16>(y, packed.cast(), direction),
                _ => self.copy_row_as::<u32>(y, packed.cast(), direction),
            }
        }
    }

    /// # Safety
    /// As for [`Self::copy_row`]. Row `y` must exist, and `T` must have the size of a sample.
    unsafe fn copy_row_as<T: Word>(&self, y: usize, packed: *mut T, direction: CopyDirection) {
        // SAFETY: the caller guarantees that row `y` is valid in both buffers.
        unsafe {
            let row = self.plane.data.offset(self.plane.stride * y as isize).cast();
            let packed_row = std::slice::from_raw_parts_mut(packed.add(y * self.width), self.width);
            // Constants let the compiler vectorise or unroll the usual layouts.
            match (self.footprint.step / size_of::<T>(), self.shift) {
                (2, 0) => copy_samples(row, 2, 0, packed_row, direction),
                (4, 0) => copy_samples(row, 4, 0, packed_row, direction),
                (1, shift) => copy_samples(row, 1, shift, packed_row, direction),
                (2, shift) => copy_samples(row, 2, shift, packed_row, direction),
                (step, shift) => copy_samples(row, step, shift, packed_row, direction),
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum CopyDirection {
    FromCaller,
    ToCaller,
}

trait Word: Copy + Shl<u8, Output = Self> + Shr<u8, Output = Self> {}

impl<T: Copy + Shl<u8, Output = T> + Shr<u8, Output = T>> Word for T {}

/// `row` is not a slice, because the bytes between its samples may belong to other threads.
///
/// # Safety
/// Every `step`th element of `row`, for the length of `packed`, must be valid for the access of `direction`.
#[inline(always)]
unsafe fn copy_samples<T: Word>(row: *mut T, step: usize, shift: u8, packed: &mut [T], direction: CopyDirection) {
    let samples = packed.iter_mut().enumerate();
    // SAFETY: the caller guarantees that these elements are valid.
    unsafe {
        match direction {
            CopyDirection::FromCaller => samples.for_each(|(x, sample)| *sample = row.add(x * step).read() >> shift),
            CopyDirection::ToCaller => samples.for_each(|(x, sample)| row.add(x * step).write(*sample << shift)),
        }
    }
}

fn check_shift(shift: u8, component: Component, sample_type: SampleType) -> Result<(), String> {
    let Component { depth: bit_count, signed, .. } = sample_type.component();
    if shift > 0 && (signed || shift > bit_count.saturating_sub(component.depth)) {
        let depth = component.depth;
        return Err(format!("a `shift` of {shift} needs an unsigned sample type of at least {depth} + {shift} bits"));
    }
    Ok(())
}
