//! Access to shared memory, through inline PTX. Rust has no pointer type for that address space, and generic pointers
//! are slower and twice as large.

use core::arch::asm;

/// An array of 32-bit words that is private to one warp. It starts uninitialised. Indexes wrap modulo its length.
#[derive(Clone, Copy)]
pub struct SharedArray<const WORDS: u32> {
    address: u32,
}

/// Returns a [`SharedArray`] of `$words` words. Each invocation site declares a separate array.
macro_rules! shared_array {
    ($words:literal) => {{
        let address: u32;
        // SAFETY: the block declares the array for all warps of a thread block, and each warp takes a disjoint range.
        unsafe {
            core::arch::asm!(
                "{{ .shared .align 4 .b32 words[{len}]; mov.u32 {address}, words; }}",
                len = const $words * $crate::THREADS_PER_BLOCK / $crate::WARP_SIZE,
                address = out(reg32) address,
                options(nomem, nostack),
            );
            let warp = core::arch::nvptx::_thread_idx_x() / $crate::WARP_SIZE;
            $crate::device::common::shared_memory::SharedArray::<$words>::from_address(address + warp * 4 * $words)
        }
    }};
}
pub(crate) use shared_array;

impl<const WORDS: u32> SharedArray<WORDS> {
    /// # Safety
    /// There must be `WORDS` words of shared memory at `address`.
    #[inline(always)]
    pub unsafe fn from_address(address: u32) -> Self {
        Self { address }
    }

    /// Returns the address of element `index`, where each element has `size` bytes.
    #[inline(always)]
    fn element_address(self, index: u32, size: u32) -> u32 {
        self.address + index.wrapping_mul(size) % (4 * WORDS)
    }

    #[inline(always)]
    pub fn load(self, index: u32) -> u32 {
        let value;
        // SAFETY: the address is within the array, to which Rust has no reference.
        unsafe {
            asm!("ld.shared.u32 {}, [{}];", out(reg32) value, in(reg32) self.element_address(index, 4), options(nostack))
        };
        value
    }

    #[inline(always)]
    pub fn store(self, index: u32, value: u32) {
        // SAFETY: see `load`.
        unsafe {
            asm!("st.shared.u32 [{}], {};", in(reg32) self.element_address(index, 4), in(reg32) value, options(nostack))
        };
    }

    /// ORs `bits` into word `index` atomically. Atomics on one word are serialised, so lanes with `bits == 0` skip it.
    #[inline(always)]
    pub fn atomic_or(self, index: u32, bits: u32) {
        // SAFETY: see `load`.
        unsafe {
            asm!(
                "{{ .reg .pred some; setp.ne.u32 some, {bits}, 0; @some red.shared.or.b32 [{}], {bits}; }}",
                in(reg32) self.element_address(index, 4),
                bits = in(reg32) bits,
                options(nostack),
            );
        }
    }

    /// ORs `bits` into the array atomically, starting at `bit_position`.
    #[inline(always)]
    pub fn atomic_or_bits(self, bit_position: u32, bits: u32) {
        let shifted = u64::from(bits) << (bit_position % 32);
        self.atomic_or(bit_position / 32, shifted as u32);
        self.atomic_or(bit_position / 32 + 1, (shifted >> 32) as u32);
    }

    /// Sets all words to 0. All lanes must call it.
    #[inline(always)]
    pub fn clear(self) {
        super::warp::strided_indices(WORDS).for_each(|index| self.store(index, 0));
    }

    /// Loads element `index` of the array viewed as `u16`.
    #[inline(always)]
    pub fn load_u16(self, index: u32) -> u32 {
        let value;
        // SAFETY: see `load`.
        unsafe {
            asm!("ld.shared.u16 {}, [{}];", out(reg32) value, in(reg32) self.element_address(index, 2), options(nostack))
        };
        value
    }

    /// Stores element `index` of the array viewed as `u16`.
    #[inline(always)]
    pub fn store_u16(self, index: u32, value: u32) {
        // SAFETY: see `load`.
        unsafe {
            asm!("st.shared.u16 [{}], {};", in(reg32) self.element_address(index, 2), in(reg32) value, options(nostack))
        };
    }
}
