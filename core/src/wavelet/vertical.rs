//! The vertical transform: lifting iterations in place in a ring buffer of lines. The parent module has a diagram.

use super::lifting::{apply_lifting_step, scale_single_odd_sample};
use super::precision::dispatch_precision;
use super::{LEADING_PADDING, Precision};
use crate::geometry::Span;
use crate::simd::{Simd, SimdBackend, Vector, unrolled};
use core::mem::take;
use core::ops::Range;

/// A ring buffer of padded lines. It has at least `STEPS + 2` lines, which one lifting iteration accesses.
pub(crate) struct LineRingBuffer<'a> {
    pub bytes: &'a mut [u8],
    /// The distance in bytes between lines.
    pub stride: usize,
    /// The length in bytes of a line's samples, without padding.
    pub line_bytes: usize,
}

/// Runs the lifting iterations at every second row of `iteration_rows`, beginning with the first, which is stored in
/// line `first_line_index` of `ring`.
///
/// `signal_rows` is extended symmetrically at both ends (T.800 F.3.7). The lines of rows outside it may contain
/// anything.
pub(crate) fn lift_rows<const INVERSE: bool>(
    simd: Simd,
    precision: Precision,
    mut ring: LineRingBuffer,
    first_line_index: usize,
    signal_rows: Span,
    iteration_rows: Range<i64>,
) {
    dispatch_precision!(simd, precision, |backend, _Line, BITS, STEPS| {
        let mut line_end = (first_line_index + 1) * ring.stride;
        let mut row = iteration_rows.start;
        while row < iteration_rows.end {
            run_lifting_iteration::<_, BITS, STEPS, { STEPS + 2 }, INVERSE>(
                backend,
                &mut ring,
                line_end,
                signal_rows,
                row,
            );
            row += 2;
            line_end += 2 * ring.stride;
            line_end -= if line_end > ring.bytes.len() { ring.bytes.len() } else { 0 };
        }
    })
}

/// Runs the lifting iteration at `row`, whose line ends at byte offset `line_end` of `ring`. `LINES` is `STEPS + 2`.
#[inline(always)]
fn run_lifting_iteration<
    S: SimdBackend,
    const BITS: usize,
    const STEPS: usize,
    const LINES: usize,
    const INVERSE: bool,
>(
    backend: S,
    ring: &mut LineRingBuffer,
    line_end: usize,
    signal_rows: Span,
    row: i64,
) {
    // The last pair of vectors may extend into the padding. Equal lengths remove the bounds checks from the loop.
    let padded_len = ring.line_bytes.next_multiple_of(2 * Vector::<S, BITS>::BYTES);
    let stride = ring.stride;
    // `lines[i]` is the line of `row - i`. They are taken backwards from `line_end`, and wrap to the end of the ring.
    let (mut unvisited, mut wrapped) = ring.bytes.split_at_mut(line_end);
    let mut lines: [&mut [u8]; LINES] = core::array::from_fn(|_| Default::default());
    for line in &mut lines {
        let remaining = if unvisited.is_empty() { take(&mut wrapped) } else { unvisited };
        let (earlier_lines, last_line) = remaining.split_at_mut(remaining.len() - stride);
        *line = &mut last_line[LEADING_PADDING..][..padded_len];
        unvisited = earlier_lines;
    }
    // The indexes of the steps that would update the first and the last row of the signal.
    let boundary_steps = [signal_rows.start, signal_rows.end - 1].map(|y| row - 1 - i64::from(y));

    if signal_rows.len() == 1 {
        // An odd row `y` is consumed by the iteration at `y` in synthesis, and at `y + 1` in analysis.
        if signal_rows.start % 2 == 1 && row - i64::from(signal_rows.start) < 2 {
            for samples in lines[usize::from(!INVERSE)].chunks_exact_mut(Vector::<S, BITS>::BYTES) {
                scale_single_odd_sample::<_, STEPS, INVERSE>(Vector::<S, BITS>::load(backend, samples)).store(samples);
            }
        }
    } else if boundary_steps.iter().any(|step| (0..STEPS as i64).contains(step)) {
        lift_columns::<S, BITS, STEPS, LINES, INVERSE>(backend, &mut lines, Some(boundary_steps));
    } else {
        // This call is compiled without the tests for the boundaries.
        lift_columns::<S, BITS, STEPS, LINES, INVERSE>(backend, &mut lines, None);
    }
}

/// Applies all steps to each column of `lines`, which are ordered from the newest row. Each step depends on the
/// previous one, so two vectors are processed together to hide the latency.
#[inline(always)]
fn lift_columns<S: SimdBackend, const BITS: usize, const STEPS: usize, const LINES: usize, const INVERSE: bool>(
    backend: S,
    lines: &mut [&mut [u8]; LINES],
    boundary_steps: Option<[i64; 2]>,
) {
    let vector_bytes = Vector::<S, BITS>::BYTES;
    let pair_bytes = 2 * vector_bytes;
    let mut offset = 0;
    while offset + pair_bytes <= lines[0].len() {
        let mut newer = load_vector_pair::<S, BITS>(backend, &lines[0][offset..offset + pair_bytes]);
        let mut centre = load_vector_pair::<S, BITS>(backend, &lines[1][offset..offset + pair_bytes]);
        for step in 0..STEPS {
            let older = load_vector_pair(backend, &lines[step + 2][offset..offset + pair_bytes]);
            // Symmetric extension replaces a neighbour outside the signal by the other neighbour.
            let (above, below) = match boundary_steps {
                Some([first_row_step, _]) if first_row_step == step as i64 => (newer, newer),
                Some([_, last_row_step]) if last_row_step == step as i64 => (older, older),
                _ => (older, newer),
            };
            newer = unrolled!(i in [0, 1] => {
                apply_lifting_step::<_, STEPS, INVERSE>(step, centre[i], [above[i], below[i]])
            });
            centre = older;
            let output = &mut lines[step + 1][offset..offset + pair_bytes];
            newer[0].store(output);
            newer[1].store(&mut output[vector_bytes..]);
        }
        offset += pair_bytes;
    }
}

#[inline(always)]
fn load_vector_pair<S: SimdBackend, const BITS: usize>(backend: S, bytes: &[u8]) -> [Vector<S, BITS>; 2] {
    unrolled!(i in [0, 1] => Vector::load(backend, &bytes[i * Vector::<S, BITS>::BYTES..]))
}
