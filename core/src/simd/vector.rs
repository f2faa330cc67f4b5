//! [`Vector`]: one SIMD register of integers, with the lane width as a const parameter.

use super::{MAX_VECTOR_BYTES, SimdBackend};
use bytemuck::Pod;
use core::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Shl, Shr, Sub};
use fearless_simd::prelude::*;

/// A register of `BITS`-bit lanes. Arithmetic wraps. Comparisons give lanes of all ones or all zeros, called masks.
#[derive(Clone, Copy)]
pub(crate) struct Vector<S: SimdBackend, const BITS: usize>(pub S::u8s);

/// Evaluates an expression with each named vector converted to fearless_simd's `signed` or `unsigned` type of
/// `BITS`-bit lanes.
macro_rules! lanewise {
    (unsigned $($rest:tt)*) => { lanewise!([u8s u16s u32s u64s] $($rest)*) };
    (signed $($rest:tt)*) => { lanewise!([i8s i16s i32s i64s] $($rest)*) };
    ([$t8:ident $t16:ident $t32:ident $t64:ident] $($rest:tt)*) => {
        match BITS {
            8 => lanewise!(@$t8 $($rest)*),
            16 => lanewise!(@$t16 $($rest)*),
            32 => lanewise!(@$t32 $($rest)*),
            _ => lanewise!(@$t64 $($rest)*),
        }
    };
    (@$native:ident $($name:ident = $vector:expr),+ => $result:expr) => {{
        $(let $name: S::$native = $vector.to_native();)+
        $result
    }};
}

/// A vector, or a `u32` that is broadcast to every lane.
pub(crate) trait Operand<S: SimdBackend, const BITS: usize> {
    fn to_vector_like(self, other: Vector<S, BITS>) -> Vector<S, BITS>;
}

impl<S: SimdBackend, const BITS: usize> Operand<S, BITS> for Vector<S, BITS> {
    #[inline(always)]
    fn to_vector_like(self, _: Self) -> Self {
        self
    }
}

impl<S: SimdBackend, const BITS: usize> Operand<S, BITS> for u32 {
    #[inline(always)]
    fn to_vector_like(self, other: Vector<S, BITS>) -> Vector<S, BITS> {
        Vector::splat(other.backend(), self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<S: SimdBackend, const BITS: usize, O: Operand<S, BITS>> $trait<O> for Vector<S, BITS> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: O) -> Self {
                lanewise!(unsigned a = self, b = other.to_vector_like(self) => Self::from_native(a.$method(b)))
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, BitAnd bitand, BitOr bitor, BitXor bitxor);

/// Logical shifts. Counts must be below the lane width.
macro_rules! shifts {
    ($($trait:ident $method:ident),+) => {$(
        impl<S: SimdBackend, const BITS: usize> $trait<u32> for Vector<S, BITS> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, count: u32) -> Self {
                if BITS == 8 && cfg!(target_arch = "x86_64") {
                    // x86 cannot shift bytes.
                    return Self::from_native(self.to_native::<S::u16s>().$method(count)) & 0xFF_u32.$method(count);
                }
                lanewise!(unsigned a = self => Self::from_native(a.$method(count)))
            }
        }
    )+};
}
shifts!(Shl shl, Shr shr);

impl<S: SimdBackend, const BITS: usize> Shl for Vector<S, BITS> {
    type Output = Self;
    #[inline(always)]
    fn shl(self, counts: Self) -> Self {
        match BITS {
            16 => S::shift_left_16(self.cast(), counts.cast()).cast(),
            _ => lanewise!(unsigned a = self, b = counts => Self::from_native(a << b)),
        }
    }
}

impl<S: SimdBackend, const BITS: usize> Shr for Vector<S, BITS> {
    type Output = Self;
    #[inline(always)]
    fn shr(self, counts: Self) -> Self {
        lanewise!(unsigned a = self, b = counts => Self::from_native(a >> b))
    }
}

impl<S: SimdBackend, const BITS: usize> Not for Vector<S, BITS> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

/// Conversions, loads and stores.
impl<S: SimdBackend, const BITS: usize> Vector<S, BITS> {
    pub const BYTES: usize = S::u8s::LEN;
    pub const LEN: usize = Self::BYTES * 8 / BITS;

    #[inline(always)]
    pub fn from_native(native: impl Bytes<Bytes = S::u8s>) -> Self {
        Self(native.to_bytes())
    }

    #[inline(always)]
    pub fn to_native<V: Bytes<Bytes = S::u8s>>(self) -> V {
        V::from_bytes(self.0)
    }

    /// Reinterprets the register as lanes of `NEW_BITS` bits.
    #[inline(always)]
    pub fn cast<const NEW_BITS: usize>(self) -> Vector<S, NEW_BITS> {
        Vector(self.0)
    }

    #[inline(always)]
    pub fn backend(self) -> S {
        self.0.token()
    }

    #[inline(always)]
    pub fn splat(backend: S, value: u32) -> Self {
        match BITS {
            8 => Self::from_native(S::u8s::splat(backend, value as u8)),
            16 => Self::from_native(S::u16s::splat(backend, value as u16)),
            32 => Self::from_native(S::u32s::splat(backend, value)),
            _ => Self::from_native(S::u64s::splat(backend, value.into())),
        }
    }

    #[inline(always)]
    pub fn zero(backend: S) -> Self {
        Self::splat(backend, 0)
    }

    /// Returns the vector `[0, 1, 2, ...]`.
    #[inline(always)]
    pub fn lane_indexes(backend: S) -> Self {
        let index_bytes = const {
            let mut bytes = [0; MAX_VECTOR_BYTES];
            let mut lane = 0;
            while lane < Self::LEN {
                bytes[lane * BITS / 8 + if cfg!(target_endian = "big") { BITS / 8 - 1 } else { 0 }] = lane as u8;
                lane += 1;
            }
            bytes
        };
        Self::load(backend, &index_bytes)
    }

    /// Loads the first [`Self::BYTES`] bytes of `source`, whatever its element type.
    #[inline(always)]
    pub fn load<T: Pod>(backend: S, source: &[T]) -> Self {
        Self(S::u8s::from_slice(backend, bytemuck::cast_slice(&source[..Self::BYTES / size_of::<T>()])))
    }

    /// Stores to the first [`Self::BYTES`] bytes of `destination`, whatever its element type.
    #[inline(always)]
    pub fn store<T: Pod>(self, destination: &mut [T]) {
        self.0.store_slice(bytemuck::cast_slice_mut(&mut destination[..Self::BYTES / size_of::<T>()]));
    }

    /// Views the register as a slice, for scalar access to its lanes.
    #[inline(always)]
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self.0.as_slice())
    }

    /// Loads one signed 16-bit or 32-bit element into each lane, sign-extended or saturated to the lane width.
    #[inline(always)]
    pub fn load_values<T: Pod>(backend: S, source: &[T]) -> Self {
        let source = &source[..Self::LEN];
        match (size_of::<T>() * 8, BITS) {
            (16, 32) => S::load_widened(backend, bytemuck::cast_slice(source)).cast(),
            (_, 16) => Vector::load_16(backend, source).cast(),
            (_, 8) => {
                let low: S::i16s = Vector::load_16(backend, source).to_native();
                let high: S::i16s = Vector::load_16(backend, &source[Self::LEN / 2..]).to_native();
                Self::from_native(low.saturating_narrow(high))
            }
            _ => Self::load(backend, source),
        }
    }

    /// Loads one byte into each lane, zero-extended. `source` must have [`Self::BYTES`] bytes.
    #[inline(always)]
    pub fn load_bytes(backend: S, source: &[u8]) -> Self {
        let bytes = Self::load(backend, source).0;
        match BITS {
            8 => Self(bytes),
            16 => Self::from_native(bytes.widen().0),
            _ => Self::from_native(bytes.widen().0.widen().0),
        }
    }

    /// Stores each lane, which must be below 128, to one byte. The rest of the first [`Self::BYTES`] bytes of
    /// `destination` become unspecified.
    #[inline(always)]
    pub fn store_bytes(self, destination: &mut [u8]) {
        let words: S::i16s = match BITS {
            32 => self.to_native::<S::i32s>().saturating_narrow(self.to_native()),
            _ => self.to_native(),
        };
        let bytes = if BITS == 8 { self } else { Self::from_native(words.saturating_narrow(words)) };
        bytes.store(destination);
    }

    /// Stores each lane to one signed element of at most `BITS` bits, saturated to the element width.
    #[inline(always)]
    pub fn store_values<T: Pod>(self, destination: &mut [T]) {
        let destination = &mut destination[..Self::LEN];
        match (size_of::<T>() * 8, BITS) {
            (16, 32) => {
                let narrowed = self.to_native::<S::i32s>().saturating_narrow(self.to_native());
                destination.copy_from_slice(bytemuck::cast_slice(&narrowed.as_slice()[..Self::LEN]));
            }
            _ => self.store(destination),
        }
    }
}

impl<S: SimdBackend> Vector<S, 8> {
    /// Unsigned addition that saturates at 255.
    #[inline(always)]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Moves the first `KEPT` bytes of each 16-byte segment to its end, and zeroes the others.
    #[inline(always)]
    pub fn shift_segments<const KEPT: usize>(self) -> Self {
        Self(Self::zero(self.backend()).0.slide_within_blocks::<KEPT>(self.0))
    }

    /// Returns the first and the second half of the lanes, sign-extended.
    #[inline(always)]
    pub fn widen(self) -> [Vector<S, 16>; 2] {
        let (low, high) = self.to_native::<S::i8s>().widen();
        [Vector::from_native(low), Vector::from_native(high)]
    }
}

impl<S: SimdBackend> Vector<S, 16> {
    /// [`Self::load_values`] for 16-bit lanes.
    #[inline(always)]
    fn load_16<T: Pod>(backend: S, source: &[T]) -> Self {
        let low = Self::load(backend, source);
        if size_of::<T>() == size_of::<i16>() {
            return low;
        }
        low.cast().saturating_narrow(Vector::load(backend, &source[Self::LEN / 2..]))
    }

    /// Returns the first and the second half of the lanes, sign-extended.
    #[inline(always)]
    pub fn widen(self) -> [Vector<S, 32>; 2] {
        let (low, high) = self.to_native::<S::i16s>().widen();
        [Vector::from_native(low), Vector::from_native(high)]
    }
}

impl<S: SimdBackend> Vector<S, 32> {
    /// Returns the signed lanes of `self` and then those of `high`, saturated to 16 bits.
    #[inline(always)]
    pub fn saturating_narrow(self, high: Self) -> Vector<S, 16> {
        Vector::from_native(self.to_native::<S::i32s>().saturating_narrow(high.to_native()))
    }
}

/// Arithmetic and masks.
impl<S: SimdBackend, const BITS: usize> Vector<S, BITS> {
    /// Signed maximum.
    #[inline(always)]
    pub fn max(self, other: impl Operand<S, BITS>) -> Self {
        lanewise!(signed a = self, b = other.to_vector_like(self) => Self::from_native(a.max(b)))
    }

    /// Signed minimum.
    #[inline(always)]
    pub fn min(self, other: impl Operand<S, BITS>) -> Self {
        lanewise!(signed a = self, b = other.to_vector_like(self) => Self::from_native(a.min(b)))
    }

    #[inline(always)]
    pub fn min_unsigned(self, other: impl Operand<S, BITS>) -> Self {
        lanewise!(unsigned a = self, b = other.to_vector_like(self) => Self::from_native(a.min(b)))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        lanewise!(signed a = self => Self::from_native(a.abs()))
    }

    /// Unsigned subtraction that saturates at 0.
    #[inline(always)]
    pub fn saturating_sub(self, other: impl Operand<S, BITS>) -> Self {
        lanewise!(unsigned a = self, b = other.to_vector_like(self) => Self::from_native(a.saturating_sub(b)))
    }

    /// Arithmetic shift right.
    #[inline(always)]
    pub fn sar(self, count: u32) -> Self {
        lanewise!(signed a = self => Self::from_native(a >> count))
    }

    /// `2^self`.
    #[inline(always)]
    pub fn pow2(self) -> Self {
        match BITS {
            8 => self.look_up([1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0]),
            _ => Self::splat(self.backend(), 1) << self,
        }
    }

    /// Returns `BITS - leading_zeros` in each lane. Lanes must not be negative.
    #[inline(always)]
    pub fn bit_length(self) -> Self {
        if BITS == 8 { S::bit_length_8(self.cast()).cast() } else { S::bit_length(self) }
    }

    #[inline(always)]
    pub fn eq(self, other: impl Operand<S, BITS>) -> Self {
        lanewise!(signed a = self, b = other.to_vector_like(self) => Self::from_native(a.simd_eq(b).to_vector()))
    }

    /// Signed comparison.
    #[inline(always)]
    pub fn gt(self, other: impl Operand<S, BITS>) -> Self {
        lanewise!(signed a = self, b = other.to_vector_like(self) => Self::from_native(a.simd_gt(b).to_vector()))
    }

    /// Signed comparison.
    #[inline(always)]
    pub fn lt(self, other: impl Operand<S, BITS>) -> Self {
        other.to_vector_like(self).gt(self)
    }

    /// Returns the mask of the lanes in which the bit at index `bit` is set.
    #[inline(always)]
    pub fn has_bit(self, bit: usize) -> Self {
        (self & (1 << bit)).eq(1 << bit)
    }

    /// Returns `set` in the lanes where this mask is set, and `clear` in the others.
    #[inline(always)]
    pub fn select(self, set: impl Operand<S, BITS>, clear: impl Operand<S, BITS>) -> Self {
        let set = set.to_vector_like(self);
        let clear = clear.to_vector_like(self);
        lanewise!(signed mask = self, a = set, b = clear => Self::from_native(mask.simd_lt(0).select(a, b)))
    }

    /// Packs this mask into one bit for each lane, with lane 0 at bit 0.
    #[inline(always)]
    pub fn bitmask(self) -> u64 {
        lanewise!(signed a = self => a.simd_lt(0).to_bitmask())
    }

    /// Whether any lane of this mask is set.
    #[inline(always)]
    pub fn any(self) -> bool {
        self.bitmask() != 0
    }

    /// Whether all bits are 0.
    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.to_native::<S::u32s>().simd_eq(0).all_true()
    }

    /// The value in the last lane.
    #[inline(always)]
    pub fn last_lane(self) -> u32 {
        match BITS {
            16 => self.to_native::<S::u16s>()[Self::LEN - 1].into(),
            _ => self.to_native::<S::u32s>()[Self::LEN - 1],
        }
    }

    /// The largest lane, unsigned.
    #[inline(always)]
    pub fn reduce_max(self) -> u32 {
        match BITS {
            16 => self.to_native::<S::u16s>().reduce_max().into(),
            _ => self.to_native::<S::u32s>().reduce_max(),
        }
    }

    /// Returns `table[lane]` for lane values below 16. This is a byte shuffle, so `table[0]` must be 0 if the upper
    /// bytes of each lane are to stay 0.
    #[inline(always)]
    pub fn look_up(self, table: [u8; 16]) -> Self {
        let table = S::u8s::block_splat(fearless_simd::u8x16::simd_from(self.backend(), table));
        Self(table.swizzle_dyn_within_blocks(self.0))
    }
}

/// Moving values between lanes.
impl<S: SimdBackend, const BITS: usize> Vector<S, BITS> {
    #[inline(always)]
    pub fn interleave(self, other: Self) -> [Self; 2] {
        lanewise!(unsigned a = self, b = other => {
            let (low, high) = a.interleave(b);
            [Self::from_native(low), Self::from_native(high)]
        })
    }

    /// Returns the even lanes and the odd lanes of the concatenation of `self` and `other`.
    #[inline(always)]
    pub fn deinterleave(self, other: Self) -> [Self; 2] {
        lanewise!(unsigned a = self, b = other => {
            let (even, odd) = a.deinterleave(b);
            [Self::from_native(even), Self::from_native(odd)]
        })
    }

    /// Copies the low byte of each lane to all bytes of that lane.
    #[inline(always)]
    pub fn repeat_low_byte(self) -> Vector<S, 8> {
        let indexes = Vector::<S, 8>::lane_indexes(self.backend()) & (16 - BITS as u32 / 8);
        Vector(self.0.swizzle_dyn_within_blocks(indexes.0))
    }

    #[inline(always)]
    pub fn reverse(self) -> Self {
        lanewise!(unsigned a = self => Self::from_native(a.reverse()))
    }

    /// Returns lane `i - 1` in lane `i`. Lane 0 gets the last lane of `previous`.
    #[inline(always)]
    pub fn left_neighbours(self, previous: Self) -> Self {
        S::left_neighbours(self, previous)
    }

    /// The portable implementation of [`Self::left_neighbours`].
    #[inline(always)]
    pub(super) fn slide_right(self, previous: Self) -> Self {
        lanewise!(unsigned a = previous, b = self => Self::from_native(match Self::LEN {
            4 => a.slide::<3>(b),
            8 => a.slide::<7>(b),
            16 => a.slide::<15>(b),
            32 => a.slide::<31>(b),
            _ => a.slide::<63>(b),
        }))
    }

    /// Returns lane `i + 1` in lane `i`. The last lane gets lane 0 of `next`.
    #[inline(always)]
    pub fn right_neighbours(self, next: Self) -> Self {
        lanewise!(unsigned a = self, b = next => Self::from_native(a.slide::<1>(b)))
    }

    /// Returns the low `BITS / 2` bits of each lane.
    #[inline(always)]
    pub fn low_half(self) -> Self {
        self & (u32::MAX >> (32 - BITS as u32 / 2))
    }

    /// Returns the high `BITS / 2` bits of each lane, shifted to the low end.
    #[inline(always)]
    pub fn high_half(self) -> Self {
        self >> (BITS as u32 / 2)
    }

    /// Combines the low half of each lane of `self` with the low half of that of `high`, which becomes the high half.
    #[inline(always)]
    pub fn join_halves(self, high: Self) -> Self {
        self.low_half() | (high << (BITS as u32 / 2))
    }
}
