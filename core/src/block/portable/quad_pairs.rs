//! A view of the samples and the exponent line buffer of a quad row, whose lengths are checked once.

use crate::block::Coefficient;

/// One row of samples of a quad pair.
pub(super) type PairSamples<T> = [T; 4];

/// The top and the bottom samples of a quad.
pub(super) type QuadSamples<T> = [[T; 2]; 2];

/// Consecutive quad pairs of a row.
pub(super) struct QuadPairs<'a, T> {
    top: &'a [[T; 2]],
    /// As long as `top`.
    bottom: &'a [[T; 2]],
    /// The entries of the exponent line buffer: one for each quad, and one more.
    e: &'a mut [u8],
}

/// Returns the bitwise OR of the 32-bit words of `samples`.
#[inline(always)]
fn combine_words<T: Coefficient, const COUNT: usize>(samples: &[T; COUNT]) -> u32 {
    let words = bytemuck::cast_slice::<T, [u8; 4]>(samples);
    words.iter().fold(0, |bits, word| bits | u32::from_ne_bytes(*word))
}

/// Whether no sample is significant.
#[inline(always)]
pub(super) fn is_zero_quad<T: Coefficient>([top, bottom]: QuadSamples<T>) -> bool {
    combine_words(&top) | combine_words(&bottom) == 0
}

impl<'a, T: Coefficient> QuadPairs<'a, T> {
    /// Creates a view of the samples `top` and `bottom`. `e` must start at the first quad's entry.
    #[inline(always)]
    pub fn new([top, bottom]: [&'a [PairSamples<T>]; 2], e: &'a mut [u8]) -> Self {
        let to_quads = |row: &'a [PairSamples<T>]| row[..top.len()].as_flattened().as_chunks().0;
        Self { top: to_quads(top), bottom: to_quads(bottom), e: &mut e[..2 * top.len() + 1] }
    }

    /// Returns the number of quads, which is even.
    #[inline(always)]
    pub fn quad_count(&self) -> usize {
        self.top.len()
    }

    /// Returns the samples of quad `q`, and its `exponents_above`.
    ///
    /// # Safety
    /// `q` must be less than [`Self::quad_count`].
    #[inline(always)]
    pub unsafe fn get_quad<const IS_FIRST_ROW: bool>(&self, q: usize) -> (QuadSamples<T>, [u32; 2]) {
        // SAFETY: `new` gave `top` and `bottom` the same length, and `e` one more entry.
        unsafe {
            let above = if IS_FIRST_ROW { 0 } else { u32::from(u16::from_le_bytes(*self.e.as_ptr().add(q).cast())) };
            ([*self.top.get_unchecked(q), *self.bottom.get_unchecked(q)], [above & 0xFF, above >> 8])
        }
    }

    /// Sets entry `q` of the exponent line buffer.
    ///
    /// # Safety
    /// `q` must be less than [`Self::quad_count`].
    #[inline(always)]
    pub unsafe fn set_exponent(&mut self, q: usize, exponent: u32) {
        // SAFETY: `e` has an entry for each quad.
        unsafe { *self.e.get_unchecked_mut(q) = exponent as u8 };
    }

    /// Whether quad `q` is zero and in context 0, given that the quad before it is.
    ///
    /// # Safety
    /// `q` must be less than [`Self::quad_count`].
    #[inline(always)]
    pub unsafe fn is_isolated_zero<const IS_FIRST_ROW: bool>(&self, q: usize) -> bool {
        // SAFETY: the caller guarantees the same condition.
        let (samples, exponents_above) = unsafe { self.get_quad::<IS_FIRST_ROW>(q) };
        is_zero_quad(samples) && exponents_above[1] == 0
    }

    /// Returns the number of consecutive pairs from quad `q` on whose quads are all [`Self::is_isolated_zero`].
    #[inline(always)]
    pub fn count_zero_pairs<const IS_FIRST_ROW: bool>(&self, q: usize) -> usize {
        let q = q.min(self.quad_count());
        // SAFETY: `top` and `bottom` have `quad_count - q` quads from `q` on, and `e` as many entries after `q`.
        unsafe {
            let [top, bottom] = [self.top, self.bottom].map(|row| row.as_ptr().add(q).cast());
            count_zero_pairs::<T, IS_FIRST_ROW>(
                top,
                bottom,
                self.e.as_ptr().add(q + 1).cast(),
                (self.quad_count() - q) / 2,
            )
        }
    }
}

/// Returns the number of leading elements that are 0 in `top`, `bottom` and, below the first row, `e`. With pointers,
/// all arguments fit in the registers of a Cortex-M, which halves the cost of a short run.
///
/// # Safety
/// Each pointer must be valid for reading `pair_count` elements.
#[inline(never)]
unsafe fn count_zero_pairs<T: Coefficient, const IS_FIRST_ROW: bool>(
    top: *const PairSamples<T>,
    bottom: *const PairSamples<T>,
    e: *const [u8; 2],
    pair_count: usize,
) -> usize {
    // SAFETY: each call passes an `i` that is less than `pair_count / 2`.
    let is_significant_group = |i: usize| unsafe {
        let samples = combine_words(&*top.cast::<[T; 8]>().add(i)) | combine_words(&*bottom.cast::<[T; 8]>().add(i));
        samples | if IS_FIRST_ROW { 0 } else { u32::from_ne_bytes(*e.cast::<[u8; 4]>().add(i)) } != 0
    };
    // SAFETY: the call passes an `i` that is less than `pair_count`.
    let is_zero_pair = |i: usize| unsafe {
        combine_words(&*top.add(i)) | combine_words(&*bottom.add(i)) == 0 && (IS_FIRST_ROW || *e.add(i) == [0; 2])
    };
    let count = 2 * (0..pair_count / 2).position(is_significant_group).unwrap_or(pair_count / 2);
    count + usize::from(count < pair_count && is_zero_pair(count))
}
