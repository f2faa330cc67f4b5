//! The AVX2 overrides of [`SimdBackend`].

use super::operations::{BitWindow, read_fields_portable};
use super::{SimdBackend, Vector, unrolled};
use core::arch::asm;
use core::arch::x86_64::*;
use fearless_simd::{Avx2, SimdInto, kernel};

#[inline(always)]
fn from_register<const BITS: usize>(backend: Avx2, register: __m256i) -> Vector<Avx2, BITS> {
    Vector(register.simd_into(backend))
}

impl SimdBackend for Avx2 {
    #[inline(always)]
    fn load_widened(self, values: &[i16]) -> Vector<Self, 32> {
        kernel!(
            #[inline(always)]
            fn widen(backend: Avx2, values: [i16; 8]) -> __m256i {
                _mm256_cvtepi16_epi32(bytemuck::cast(values))
            }
        );
        from_register(self, widen(self, bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..8]))))
    }

    #[inline(always)]
    fn prefix_sum<const BITS: usize>(values: Vector<Self, BITS>) -> Vector<Self, BITS> {
        kernel!(
            #[inline(always)]
            fn sum<const BITS: usize>(backend: Avx2, values: __m256i) -> __m256i {
                // Byte shuffle indexes that broadcast the last lane of the low or the high 64 bits of a 128-bit half.
                let (last_low, last_high) = match BITS {
                    16 => (0x0706_0706_0706_0706, 0x0F0E_0F0E_0F0E_0F0E),
                    _ => (0x0706_0504_0706_0504, 0x0F0E_0D0C_0F0E_0D0C),
                };
                // Sum within each 64-bit word. The sums are below 2^16, so 16-bit additions serve 32-bit lanes too.
                let mut sums = _mm256_add_epi16(values, _mm256_slli_epi64::<32>(values));
                if BITS == 16 {
                    sums = _mm256_add_epi16(sums, _mm256_slli_epi64::<16>(sums));
                }
                // In each half, add the total of the low word to the high word. An index of -1 selects 0.
                let low_word_totals = _mm256_shuffle_epi8(sums, _mm256_setr_epi64x(-1, last_low, -1, last_low));
                sums = _mm256_add_epi16(sums, low_word_totals);
                // Add the total of the low half to the high half.
                let half_totals = _mm256_shuffle_epi8(sums, _mm256_set1_epi64x(last_high));
                _mm256_add_epi16(sums, _mm256_permute2x128_si256::<0x08>(half_totals, half_totals))
            }
        );
        from_register(values.backend(), sum::<BITS>(values.backend(), values.0.into()))
    }

    /// Uses inline assembly because, between floating-point operations, the compiler replaces `vpalignr` with two
    /// shuffles, and shuffle throughput is the bottleneck.
    #[inline(always)]
    fn left_neighbours<const BITS: usize>(
        values: Vector<Self, BITS>,
        previous: Vector<Self, BITS>,
    ) -> Vector<Self, BITS> {
        kernel!(
            #[inline(always)]
            fn slide<const BITS: usize>(backend: Avx2, values: __m256i, previous: __m256i) -> __m256i {
                let mut shifted = _mm256_permute2x128_si256::<0x21>(previous, values);
                // SAFETY: this AVX2 instruction only computes one register from two.
                unsafe {
                    asm!(
                        "vpalignr {0}, {1}, {0}, {2}", inout(ymm_reg) shifted, in(ymm_reg) values, const 16 - BITS / 8,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
                shifted
            }
        );
        from_register(values.backend(), slide::<BITS>(values.backend(), values.0.into(), previous.0.into()))
    }

    /// Uses inline assembly because the compiler loads each entry into a scalar register first, and spills them.
    #[inline(always)]
    fn gather_16<const LEN: usize>(table: &[u16; LEN], indexes: Vector<Self, 16>) -> Vector<Self, 16> {
        kernel!(
            #[inline(always)]
            fn gather<const LEN: usize>(backend: Avx2, table: &[u16; LEN], indexes: __m256i) -> __m256i {
                let clamped = _mm256_min_epu16(indexes, _mm256_set1_epi16(LEN as i16 - 1));
                let mut low = _mm_setzero_si128();
                let mut high = _mm_setzero_si128();
                // SAFETY: this reads the 16 lanes of `clamped`, which are below `LEN`, and those entries of `table`.
                unsafe {
                    asm!(
                        ".irp lane, 0, 1, 2, 3, 4, 5, 6, 7",
                        "movzx {index:e}, word ptr [{indexes} + 2 * \\lane]",
                        "vpinsrw {low}, {low}, word ptr [{table} + 2 * {index}], \\lane",
                        "movzx {index:e}, word ptr [{indexes} + 2 * \\lane + 16]",
                        "vpinsrw {high}, {high}, word ptr [{table} + 2 * {index}], \\lane",
                        ".endr",
                        table = in(reg) table, indexes = in(reg) &clamped, index = out(reg) _,
                        low = inout(xmm_reg) low, high = inout(xmm_reg) high,
                        options(pure, readonly, nostack, preserves_flags),
                    );
                }
                _mm256_set_m128i(high, low)
            }
        );
        const { assert!(0 < LEN && LEN <= i16::MAX as usize) };
        from_register(indexes.backend(), gather::<LEN>(indexes.backend(), table, indexes.0.into()))
    }

    /// Extracts the fields with byte shuffles if all have at most 9 bits and lie in the first 32 bytes of `window`,
    /// which is usual at low bit rates.
    #[inline(always)]
    fn read_fields<const BITS: usize>(
        window: &BitWindow,
        start: Vector<Self, BITS>,
        lens: [Vector<Self, BITS>; 4],
    ) -> [Vector<Self, BITS>; 4] {
        kernel!(
            #[inline(always)]
            fn gather_byte_pairs(backend: Avx2, window: &BitWindow, starts: __m256i) -> __m256i {
                let [low, high] = unrolled!(offset in [0, 16] => {
                    _mm256_broadcastsi128_si256(bytemuck::pod_read_unaligned(&window[offset..offset + 16]))
                });
                // Both bytes of each lane get `start / 8`. The constants below add 1 for the lane's second byte.
                let byte_offsets =
                    _mm256_shuffle_epi8(_mm256_srli_epi16::<3>(starts), bytemuck::cast(DUPLICATE_EVEN_BYTES));
                // A shuffle index with its top bit set selects 0. Adding 0x70 sets that bit for offsets of 16 and
                // above, and adding 0xF0 sets it for offsets below 16, so the two results combine by OR.
                let from_low = _mm256_shuffle_epi8(low, _mm256_add_epi8(byte_offsets, _mm256_set1_epi16(0x7170)));
                let high_indexes = _mm256_add_epi8(byte_offsets, _mm256_set1_epi16(0xF1F0_u16 as i16));
                _mm256_or_si256(from_low, _mm256_shuffle_epi8(high, high_indexes))
            }
        );
        const DUPLICATE_EVEN_BYTES: [[u8; 16]; 2] = [[0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 12, 12, 14, 14]; 2];
        let third_start = start + (lens[0] + lens[1]);
        let starts = [start, start + lens[0], third_start, third_start + lens[2]];
        if BITS == 32 || (lens[0].max(lens[1]).max(lens[2].max(lens[3])).gt(9) | starts[3].gt(8 * 31 - 1)).any() {
            return read_fields_portable(window, start, lens);
        }
        unrolled!(n in [0, 1, 2, 3] => {
            // AVX2 has no variable 16-bit shift. Multiplying by `2^(7 - start % 8)` moves the field to bits 7 to 15.
            let factor = (!starts[n] & 7).look_up([0, 1, 3, 7, 15, 31, 63, 127, 0, 0, 0, 0, 0, 0, 0, 0]) + 1;
            let byte_pairs = gather_byte_pairs(start.backend(), window, starts[n].0.into());
            (from_register(start.backend(), byte_pairs) * factor) >> 7
        })
    }

    #[inline(always)]
    fn look_up_32(tables: [Vector<Self, 8>; 2], indexes: Vector<Self, 8>) -> Vector<Self, 8> {
        kernel!(
            #[inline(always)]
            fn shuffle(backend: Avx2, table: __m256i, indexes: __m256i) -> __m256i {
                _mm256_shuffle_epi8(table, indexes)
            }
        );
        // An index with its top bit set selects 0. Adding 0x70 sets that bit for 16 and above, and 0xF0 for the others.
        let [first, second] = unrolled!(i in [0, 1] => {
            from_register(indexes.backend(), shuffle(indexes.backend(), tables[i].0.into(), (indexes + [0x70, 0xF0][i]).0.into()))
        });
        first | second
    }

    /// AVX2 cannot shift bytes, or 16-bit lanes by variable counts, so this multiplies byte pairs by `2^(7 - count)`.
    #[inline(always)]
    fn funnel_bytes_right(low: Vector<Self, 8>, high: Vector<Self, 8>, counts: Vector<Self, 8>) -> Vector<Self, 8> {
        kernel!(
            #[inline(always)]
            fn funnel(backend: Avx2, low: __m256i, high: __m256i, factors: __m256i) -> __m256i {
                // Unpacking and packing both work within 128-bit halves, so together they preserve the order.
                let zero = _mm256_setzero_si256();
                let first = _mm256_mullo_epi16(_mm256_unpacklo_epi8(low, high), _mm256_unpacklo_epi8(factors, zero));
                let second = _mm256_mullo_epi16(_mm256_unpackhi_epi8(low, high), _mm256_unpackhi_epi8(factors, zero));
                _mm256_packus_epi16(_mm256_srli_epi16::<8>(first), _mm256_srli_epi16::<8>(second))
            }
        );
        let factors = counts.look_up([128, 64, 32, 16, 8, 4, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
        from_register(low.backend(), funnel(low.backend(), low.0.into(), high.0.into(), factors.0.into()))
    }

    #[inline(always)]
    fn extract_bits(self, value: u64, mask: u64) -> u64 {
        kernel!(
            #[inline(always)]
            fn extract(backend: Avx2, value: u64, mask: u64) -> u64 {
                _pext_u64(value, mask)
            }
        );
        extract(self, value, mask)
    }

    #[inline(always)]
    fn deposit_bits(self, value: u64, mask: u64) -> u64 {
        kernel!(
            #[inline(always)]
            fn deposit(backend: Avx2, value: u64, mask: u64) -> u64 {
                _pdep_u64(value, mask)
            }
        );
        deposit(self, value, mask)
    }
}
