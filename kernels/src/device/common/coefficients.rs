//! A code-block's coefficients in global memory.

use super::memory::{Aligned16, GlobalPointer};
use crate::device::unrolled;
use jphast_core::block::Coding;

/// The location, size and coding parameters of a code-block.
pub struct BlockView {
    pub coefficients: GlobalPointer,
    /// Bytes from one row to the next.
    pub stride: u64,
    pub is_i16: bool,
    /// Whether four coefficients from any multiple of 4 can be loaded with one instruction.
    is_aligned: bool,
    pub width: u32,
    pub height: u32,
    pub coding: Coding,
}

impl BlockView {
    /// Returns a view of coefficients that are `i16` if `is_i16` is set, and otherwise `i32`.
    #[inline(always)]
    pub fn new(
        coefficients: GlobalPointer,
        stride: u64,
        is_i16: bool,
        [width, height]: [u32; 2],
        coding: Coding,
    ) -> Self {
        let vector_len = if is_i16 { 8 } else { 16 };
        let is_aligned = coefficients.is_aligned(vector_len as usize) && stride & (vector_len - 1) == 0;
        Self { coefficients, stride, is_i16, is_aligned, width, height, coding }
    }

    /// Returns a pointer to the coefficient at `(x, y)`, which has the type `T`.
    #[inline(always)]
    pub fn pointer_at<T>(&self, x: u32, y: u32) -> GlobalPointer {
        self.coefficients.byte_add(u64::from(y) * self.stride + u64::from(x) * size_of::<T>() as u64)
    }

    /// Returns the two rows of four coefficients at `(x, y)`. Positions outside the block are 0.
    #[inline(always)]
    pub fn load_quad_pair(&self, x: u32, y: u32) -> [[i32; 4]; 2] {
        if self.is_i16 { self.load_quad_pair_as::<i16>(x, y) } else { self.load_quad_pair_as::<i32>(x, y) }
    }

    #[inline(always)]
    fn load_quad_pair_as<T: VectorLoad>(&self, x: u32, y: u32) -> [[i32; 4]; 2] {
        let top_left = self.pointer_at::<T>(x, y);
        let rows = [top_left, top_left.byte_add(self.stride)];
        if self.is_aligned && x + 4 <= self.width && y + 2 <= self.height {
            return [T::load_x4(rows[0]), T::load_x4(rows[1])];
        }
        unrolled!(row in [0, 1] => unrolled!(column in [0, 1, 2, 3] => {
            let is_inside = x + (column as u32) < self.width && y + (row as u32) < self.height;
            if is_inside { rows[row].byte_add((column * size_of::<T>()) as u64).read::<T>().into() } else { 0 }
        }))
    }
}

/// A coefficient type with an aligned load of four values.
trait VectorLoad: Copy + Into<i32> {
    fn load_x4(pointer: GlobalPointer) -> [i32; 4];
}

impl VectorLoad for i16 {
    #[inline(always)]
    fn load_x4(pointer: GlobalPointer) -> [i32; 4] {
        let packed = pointer.read::<u64>();
        let low = packed as i32;
        let high = (packed >> 32) as i32;
        [(low as i16).into(), low >> 16, (high as i16).into(), high >> 16]
    }
}

impl VectorLoad for i32 {
    #[inline(always)]
    fn load_x4(pointer: GlobalPointer) -> [i32; 4] {
        pointer.read::<Aligned16<[i32; 4]>>().0
    }
}
