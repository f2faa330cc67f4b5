//! The coding decisions of the vector encoder for each quad (T.814 7.3.5 to 7.3.7).

use super::compute_kappa;
use super::quad_values::{MagSgnValues, QuadLayout};
use crate::block::MAX_QUADS;
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector, unrolled};

/// The context of a quad that pads a row or the block. Such a quad has neither a codeword nor a MEL symbol.
const PADDING_CONTEXT: u32 = 8;

/// A byte for each quad of a block, plus padding.
type QuadBytes = [u8; MAX_QUADS + 2 * MAX_VECTOR_BYTES];

/// The fields of each quad, in the order of [`QuadLayout`].
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct QuadFields {
    /// c_q.
    pub contexts: QuadBytes,
    /// See [`QUAD_STATE_COUNT`](crate::block::tables::QUAD_STATE_COUNT).
    pub states: QuadBytes,
    /// U_q.
    pub exponent_bounds: QuadBytes,
    /// u_q.
    pub u: QuadBytes,
    /// The pattern `e_k` of the quad's codeword. It is unspecified if the quad has no significant sample.
    pub known_top_bits: QuadBytes,
}

/// What a vector of quads needs from the quads before it.
struct Neighbourhood<S: SimdBackend, const BITS: usize> {
    /// c_q.
    context: Vector<S, BITS>,
    /// The maximum value of the four neighbours in the row above.
    max_above: Vector<S, BITS>,
}

/// Computes all of `quads` except `known_top_bits`, and pads them with one vector.
#[inline(always)]
pub(super) fn classify_quads<S: SimdBackend, const BITS: usize>(
    backend: S,
    values: &MagSgnValues,
    layout: QuadLayout,
    quads: &mut QuadFields,
) {
    let lane_count = Vector::<S, BITS>::LEN;
    let mut column = layout.wrap_columns(Vector::<S, BITS>::lane_indexes(backend));
    let column_step = layout.wrap_columns(Vector::<S, BITS>::splat(backend, lane_count as u32));
    for first in (0..layout.len).step_by(lane_count) {
        let first = first % MAX_QUADS;
        let Neighbourhood { context, max_above } = Neighbourhood::load(values, layout, first, column);
        let quad = unrolled!(n in [0, 1, 2, 3] => values.load_sample::<S, BITS>(backend, n, first, 0));
        let sigma = unrolled!(n in [0, 1, 2, 3] => quad[n].min(1));
        let kappa = compute_kappa(max_above.saturating_sub(1), (sigma[0] + sigma[1] + sigma[2] + sigma[3]).gt(1));
        let max_value = quad[0].max(quad[1]).max(quad[2].max(quad[3]));
        let exponent_bound = max_value.saturating_sub(1).bit_length().max(kappa);
        // A value exceeds this only if its exponent equals U_q and U_q > kappa, which is the definition of `eps`.
        let eps_threshold = (exponent_bound - 1).max(kappa).pow2();
        // Horner's rule for `to_ternary(rho) + to_ternary(eps)`.
        let mut state = Vector::zero(backend);
        for n in [3, 2, 1, 0] {
            state = state + state + state + sigma[n] - quad[n].gt(eps_threshold);
        }
        let is_in_block = column.lt(layout.column_count as u32);
        is_in_block.select(context, PADDING_CONTEXT).store_bytes(&mut quads.contexts[first..]);
        state.store_bytes(&mut quads.states[first..]);
        exponent_bound.store_bytes(&mut quads.exponent_bounds[first..]);
        (exponent_bound - kappa).store_bytes(&mut quads.u[first..]);
        column = column + column_step;
        column = column.min_unsigned(column - layout.pitch as u32);
    }
    Vector::<S, 8>::splat(backend, PADDING_CONTEXT).store(&mut quads.contexts[layout.len..]);
    for array in [&mut quads.states, &mut quads.exponent_bounds, &mut quads.u] {
        Vector::<S, 8>::zero(backend).store(&mut array[layout.len..]);
    }
}

impl<S: SimdBackend, const BITS: usize> Neighbourhood<S, BITS> {
    /// Loads the neighbourhood of the quads from index `first`, which are in the quad columns `column`.
    #[inline(always)]
    fn load(values: &MagSgnValues, layout: QuadLayout, first: usize, column: Vector<S, BITS>) -> Self {
        let backend = column.backend();
        let pitch = layout.pitch;
        let has_left = column.gt(0);
        let has_right = column.lt(pitch as u32 - 1);
        // For a quad at sample column x: the maximum of columns x - 1 and x in the row above, and of x + 1 and x + 2.
        let north_west = values
            .load_sample(backend, 1, first, pitch)
            .max(values.load_sample(backend, 3, first, pitch + 1) & has_left);
        let north_east = values
            .load_sample(backend, 3, first, pitch)
            .max(values.load_sample(backend, 1, first, pitch - 1) & has_right);
        // The two samples in column x - 1.
        let west = [values.load_sample::<S, BITS>(backend, 2, first, 1), values.load_sample(backend, 3, first, 1)];
        let context = north_west.min(1) + ((west[0] | west[1]).gt(0) & has_left & 2) + (north_east.gt(0) & 4);
        let max_above = north_west.max(north_east);
        if first >= pitch {
            return Self { context, max_above };
        }
        // In the first row, the context comes from the four samples of the quad to the left, and kappa is 1.
        let far_west = values.load_sample::<S, BITS>(backend, 0, first, 1) | values.load_sample(backend, 1, first, 1);
        let first_row_context = (far_west.min(1) + (west[0].gt(0) & 2) + (west[1].gt(0) & 4)) & has_left;
        let is_first_row = Vector::<S, BITS>::lane_indexes(backend).lt((pitch - first) as u32);
        Self { context: is_first_row.select(first_row_context, context), max_above: max_above & !is_first_row }
    }
}
