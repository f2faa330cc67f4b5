//! The inverse wavelet transform (T.800 F.3) in scalar code, as a state machine that consumes two samples at a time.
//!
//! The state machine runs the lifting iterations that `wavelet` describes. A row needs one, which stays in registers,
//! and the columns need one each. Signals start at an even coordinate. 9/7 samples are the bit patterns of `f32`.

use crate::wavelet::{LiftingOperand, STEPS_97, apply_lifting_step};
use core::num::Wrapping;

/// The index in a line of its first sample. The horizontal transform works in place, and its output follows its input
/// by one sample for each lifting step.
pub(super) const LINE_START: usize = STEPS_97;

/// Only a corrupt codestream can make the 5/3 steps wrap.
impl LiftingOperand for Wrapping<i32> {
    #[inline(always)]
    fn floor_mean(self, other: Self) -> Self {
        Self(self.0.floor_mean(other.0))
    }

    #[inline(always)]
    fn add_and_halve(self, increment: u8) -> Self {
        Self(self.0.add_and_halve(increment))
    }

    #[inline(always)]
    fn add_f32(self, other: Self) -> Self {
        Self(self.0.add_f32(other.0))
    }

    #[inline(always)]
    fn mul_f32(self, factor: f32) -> Self {
        Self(self.0.mul_f32(factor))
    }
}

/// Returns the indexes of the steps of `iteration` that would update the first and the last of `len` samples.
#[inline(always)]
const fn find_boundary_steps(iteration: u32, len: u32) -> [i32; 2] {
    [2 * iteration as i32, 2 * iteration as i32 - (len as i32 - 1)]
}

/// Consumes the even and the odd sample of iteration `i`, and returns the final odd sample of pair `i - STEPS / 2`.
/// The last element of `state` is then the final even sample after it.
#[inline(always)]
fn lift_pair<const STEPS: usize>(state: &mut [i32; STEPS], [even, odd]: [i32; 2], boundaries: Option<[i32; 2]>) -> i32 {
    let mut centre = even;
    let mut newer = odd;
    for (step, stored) in state.iter_mut().enumerate() {
        let older = core::mem::replace(stored, newer);
        // Symmetric extension replaces a neighbour outside the signal by the other neighbour.
        let neighbours = match boundaries {
            Some([first_step, _]) if first_step == step as i32 => [newer; 2],
            Some([_, last_step]) if last_step == step as i32 => [older; 2],
            _ => [older, newer],
        };
        newer = apply_lifting_step::<_, STEPS, true>(step, Wrapping(centre), neighbours.map(Wrapping)).0;
        centre = older;
    }
    newer
}

/// Returns the `width` interleaved low-pass and high-pass coefficients of `line` that [`lift_row`] reads.
pub(super) fn select_coefficients<const STEPS: usize>(line: &mut [i32], width: u32) -> &mut [i32] {
    &mut line[LINE_START - STEPS..][..width as usize]
}

/// Transforms the coefficients of `line` to `width` samples from [`LINE_START`]. `load` dequantises a pair of them.
#[inline(always)]
pub(super) fn lift_row<const STEPS: usize>(line: &mut [i32], width: u32, load: impl Fn([i32; 2]) -> [i32; 2]) {
    let pairs = &mut line[LINE_START - STEPS..].as_chunks_mut().0[..width.div_ceil(2) as usize + STEPS / 2];
    if width == 1 {
        // A single sample is not filtered (T.800 F.3.6).
        pairs[STEPS / 2] = load(pairs[0]);
        return;
    }
    let mut state = [0; STEPS];
    let mut lift = |pair: &mut [i32; 2], boundaries| {
        let even = state[STEPS - 1];
        *pair = [even, lift_pair(&mut state, load(*pair), boundaries)];
    };
    let interior = STEPS / 2..(width as usize / 2).max(STEPS / 2);
    let mut index = 0;
    while index < pairs.len() {
        if index == interior.start {
            pairs[interior.clone()].iter_mut().for_each(|pair| lift(pair, None));
            index = interior.end;
        }
        lift(&mut pairs[index], Some(find_boundary_steps(index as u32, width)));
        index += 1;
    }
}

/// Runs `iteration` of the vertical transform of `height` rows. `states` has one element for each column. The odd
/// output row replaces `even_row`.
#[inline(never)]
pub(super) fn lift_columns<const STEPS: usize>(
    states: &mut [[i32; STEPS]],
    even_row: &mut [i32],
    odd_row: &[i32],
    iteration: u32,
    height: u32,
) {
    let columns = states.iter_mut().zip(even_row).zip(odd_row);
    let boundaries = find_boundary_steps(iteration, height);
    if boundaries.iter().any(|step| (0..STEPS as i32).contains(step)) {
        columns.for_each(|((state, even), &odd)| *even = lift_pair(state, [*even, odd], Some(boundaries)));
    } else {
        columns.for_each(|((state, even), &odd)| *even = lift_pair(state, [*even, odd], None));
    }
}
