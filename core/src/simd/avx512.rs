//! The AVX-512 overrides of [`SimdBackend`].

use super::operations::BitWindow;
use super::{LOOKUP_PAGE_LEN, SimdBackend, Vector, unrolled};
use core::arch::x86_64::*;
use fearless_simd::{Avx512, SimdInto, kernel};

type Zmm<const BITS: usize> = Vector<Avx512, BITS>;

/// Defines a safe wrapper over [`Vector`] for each intrinsic whose operands and result are all registers.
macro_rules! intrinsics {
    ($($name:ident($first:ident $(, $other:ident)*) = $intrinsic:expr;)+) => {$(
        #[inline(always)]
        fn $name<const BITS: usize>($first: Zmm<BITS> $(, $other: Zmm<BITS>)*) -> Zmm<BITS> {
            kernel!(
                #[inline(always)]
                fn call_intrinsic(backend: Avx512, $first: __m512i $(, $other: __m512i)*) -> __m512i {
                    $intrinsic($first $(, $other)*)
                }
            );
            Vector(call_intrinsic($first.backend(), $first.0.into() $(, $other.0.into())*).simd_into($first.backend()))
        }
    )+};
}

intrinsics! {
    shift_left_16(values, counts) = _mm512_sllv_epi16;
    leading_zeros_32(values) = _mm512_lzcnt_epi32;
    permute_16(indexes, table) = _mm512_permutexvar_epi16;
    permute_two_16(low, indexes, high) = _mm512_permutex2var_epi16;
    permute_two_32(low, indexes, high) = _mm512_permutex2var_epi32;
    funnel_right_16(low, high, counts) = _mm512_shrdv_epi16;
    funnel_right_32(low, high, counts) = _mm512_shrdv_epi32;
    shift_lanes_64(values, shifted_in) = _mm512_alignr_epi64::<7>;
    shift_lanes_128(values, shifted_in) = _mm512_alignr_epi64::<6>;
    shift_lanes_256(values, shifted_in) = _mm512_alignr_epi64::<4>;
}

/// Looks up `indexes` in the first 128 bytes of `table`, read as `BITS`-bit entries. Higher index bits are ignored.
#[inline(always)]
fn permute_register_pair<const BITS: usize>(table: &[u8], indexes: Zmm<BITS>) -> Zmm<BITS> {
    let low = Zmm::load(indexes.backend(), table);
    let high = Zmm::load(indexes.backend(), &table[64..]);
    if BITS == 16 { permute_two_16(low, indexes, high) } else { permute_two_32(low, indexes, high) }
}

/// Returns in each lane the `BITS` bits of `page` that begin at bit `start % 1024`.
#[inline(always)]
fn extract_bit_fields<const BITS: usize>(page: &[u8], starts: Zmm<BITS>) -> Zmm<BITS> {
    let indexes = starts >> BITS.ilog2();
    let low = permute_register_pair(page, indexes);
    let high = permute_register_pair(&page[BITS / 8..], indexes);
    if BITS == 16 { funnel_right_16(low, high, starts) } else { funnel_right_32(low, high, starts) }
}

impl SimdBackend for Avx512 {
    #[inline(always)]
    fn load_widened(self, values: &[i16]) -> Zmm<32> {
        kernel!(
            #[inline(always)]
            fn widen(backend: Avx512, values: [i16; 16]) -> __m512i {
                _mm512_cvtepi16_epi32(bytemuck::cast(values))
            }
        );
        Vector(widen(self, bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..16]))).simd_into(self))
    }

    #[inline(always)]
    fn shift_left_16(values: Zmm<16>, counts: Zmm<16>) -> Zmm<16> {
        shift_left_16(values, counts)
    }

    #[inline(always)]
    fn bit_length<const BITS: usize>(values: Zmm<BITS>) -> Zmm<BITS> {
        let lanes_32 = values.cast::<32>();
        let zeros = match BITS {
            // There is no 16-bit count, so each half is counted at the top of 32 bits. Bit 15 limits the count to 16.
            16 => leading_zeros_32((lanes_32 << 16) | 0x8000) | (leading_zeros_32(lanes_32 | 0x8000) << 16),
            _ => leading_zeros_32(lanes_32),
        };
        Zmm::splat(values.backend(), BITS as u32) - zeros.cast()
    }

    #[inline(always)]
    fn prefix_sum<const BITS: usize>(values: Zmm<BITS>) -> Zmm<BITS> {
        let backend = values.backend();
        let zero = Zmm::zero(values.backend());
        let mut sums = values.cast::<64>();
        sums = sums + (sums << 32);
        if BITS == 16 {
            sums = sums + (sums << 16);
        }
        // Each 64-bit word now contains the prefix sum of its lanes. Broadcast its total to all its lanes, and compute
        // the exclusive prefix sum of those totals over the eight words.
        let lane_indexes = Zmm::<16>::lane_indexes(backend);
        let totals = permute_16(lane_indexes | if BITS == 16 { 3 } else { 2 }, sums.cast()).cast::<64>();
        let mut preceding_sums = shift_lanes_64(totals, zero);
        preceding_sums = preceding_sums + shift_lanes_64(preceding_sums, zero);
        preceding_sums = preceding_sums + shift_lanes_128(preceding_sums, zero);
        preceding_sums = preceding_sums + shift_lanes_256(preceding_sums, zero);
        (sums + preceding_sums).cast()
    }

    #[inline(always)]
    fn gather<const LEN: usize>(table: &[u32; LEN], indexes: Zmm<32>) -> Zmm<32> {
        const { assert!(LEN.is_power_of_two()) };
        let wrapped = indexes & (LEN as u32 - 1);
        // SAFETY: the vector's token proves AVX-512, and every wrapped index is below `LEN`.
        let entries = unsafe { _mm512_i32gather_epi32::<4>(wrapped.0.into(), table.as_ptr().cast()) };
        Vector(entries.simd_into(indexes.backend()))
    }

    #[inline(always)]
    fn gather_16<const LEN: usize>(table: &[u16; LEN], indexes: Zmm<16>) -> Zmm<16> {
        let indexes = indexes.min_unsigned(LEN as u32 - 1);
        let mut entries = permute_register_pair(bytemuck::cast_slice(table), indexes);
        for page in 1..LEN / LOOKUP_PAGE_LEN {
            let page_start = page * LOOKUP_PAGE_LEN;
            let page_entries = permute_register_pair(bytemuck::cast_slice(&table[page_start..]), indexes);
            entries = indexes.gt(page_start as u32 - 1).select(page_entries, entries);
        }
        entries
    }

    #[inline(always)]
    fn extract_bits(self, value: u64, mask: u64) -> u64 {
        kernel!(
            #[inline(always)]
            fn extract(backend: Avx512, value: u64, mask: u64) -> u64 {
                _pext_u64(value, mask)
            }
        );
        extract(self, value, mask)
    }

    #[inline(always)]
    fn deposit_bits(self, value: u64, mask: u64) -> u64 {
        kernel!(
            #[inline(always)]
            fn deposit(backend: Avx512, value: u64, mask: u64) -> u64 {
                _pdep_u64(value, mask)
            }
        );
        deposit(self, value, mask)
    }

    #[inline(always)]
    fn read_fields<const BITS: usize>(window: &BitWindow, starts: Zmm<BITS>, lens: [Zmm<BITS>; 4]) -> [Zmm<BITS>; 4] {
        let third_start = starts + lens[0] + lens[1];
        let starts = [starts, starts + lens[0], third_start, third_start + lens[2]];
        let from_first_page = unrolled!(n in [0, 1, 2, 3] => extract_bit_fields(window, starts[n]));
        if !starts[3].gt(1023).any() {
            return from_first_page;
        }
        unrolled!(n in [0, 1, 2, 3] => {
            starts[n].gt(1023).select(extract_bit_fields(&window[128..], starts[n]), from_first_page[n])
        })
    }
}
