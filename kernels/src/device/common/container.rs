//! Vector loads and stores of four samples.

use super::memory::{Aligned16, GlobalPointer};

/// The unsigned integer type with the size of a stored sample. Callers convert signed samples arithmetically.
pub trait SampleContainer: Copy + Into<u32> {
    /// Returns the low bits of `value`.
    fn truncate_from(value: i32) -> Self;
    /// Loads four samples from `pointer`, which is aligned to their total size. The bits above each sample are
    /// unspecified.
    fn load_x4(pointer: GlobalPointer) -> [u32; 4];
    /// Stores the low bits of `values` at `pointer`, which is aligned to the total size of four samples.
    fn store_x4(pointer: GlobalPointer, values: [i32; 4]);
}

unsafe extern "C" {
    /// Each hexadecimal digit of `selector` selects one of the eight bytes of `low` and `high`.
    #[link_name = "llvm.nvvm.prmt"]
    safe fn permute_bytes(low: i32, high: i32, selector: u32) -> i32;
}

impl SampleContainer for u8 {
    #[inline(always)]
    fn truncate_from(value: i32) -> Self {
        value as Self
    }

    #[inline(always)]
    fn load_x4(pointer: GlobalPointer) -> [u32; 4] {
        let packed = pointer.read::<u32>();
        [packed, packed >> 8, packed >> 16, packed >> 24]
    }

    #[inline(always)]
    fn store_x4(pointer: GlobalPointer, [a, b, c, d]: [i32; 4]) {
        pointer.write(permute_bytes(permute_bytes(a, b, 0x40), permute_bytes(c, d, 0x40), 0x5410));
    }
}

impl SampleContainer for u16 {
    #[inline(always)]
    fn truncate_from(value: i32) -> Self {
        value as Self
    }

    #[inline(always)]
    fn load_x4(pointer: GlobalPointer) -> [u32; 4] {
        let packed = pointer.read::<u64>();
        let low = packed as u32;
        let high = (packed >> 32) as u32;
        [low, low >> 16, high, high >> 16]
    }

    #[inline(always)]
    fn store_x4(pointer: GlobalPointer, [a, b, c, d]: [i32; 4]) {
        pointer
            .write(u64::from(permute_bytes(a, b, 0x5410) as u32) | u64::from(permute_bytes(c, d, 0x5410) as u32) << 32);
    }
}

impl SampleContainer for u32 {
    #[inline(always)]
    fn truncate_from(value: i32) -> Self {
        value as Self
    }

    #[inline(always)]
    fn load_x4(pointer: GlobalPointer) -> [u32; 4] {
        pointer.read::<Aligned16<_>>().0
    }

    #[inline(always)]
    fn store_x4(pointer: GlobalPointer, values: [i32; 4]) {
        pointer.write(Aligned16(values));
    }
}
