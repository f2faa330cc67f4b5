//! The `synthesise_*` kernels: dequantisation (T.800 Annex E) and one inverse wavelet level (F.3), in registers. A warp
//! lifts each row with shuffles as it loads it, then lifts the columns of its warp region.
//!
//! `COMPONENT_COUNT` is 1 or 3. `STEPS` is the number of lifting steps: [`STEPS_53`] or [`STEPS_97`]. `BITS` is
//! the width of the arithmetic, 16 or 32. Subband indexes 0 to 3 are LL, HL, LH and HH.

use super::sample_writer::SampleWriter;
use crate::device::common::memory::{GlobalPointer, field_pointer};
use crate::device::common::warp;
use crate::device::common::warp_region::{self, lift_column, mirror_index};
use crate::device::{for_each, unrolled};
use crate::{BatchParams, SynthesisJob};
use core::ops::{Add, Sub};
use jphast_core::internal::geometry::Span;
use jphast_core::internal::wavelet::{LiftingOperand, STEPS_53, STEPS_97, apply_lifting_step, scale_single_odd_sample};

/// An integer of `BITS` bits, or the bits of an `f32`. Integers wrap exactly as in the core's SIMD lanes. Only a
/// corrupt codestream causes that.
#[derive(Clone, Copy)]
pub struct LiftingValue<const BITS: u32>(pub i32);

/// A lane's four columns of a row of `COMPONENT_COUNT` components.
pub type LaneRow<const COMPONENT_COUNT: usize, const BITS: u32> = [[LiftingValue<BITS>; 4]; COMPONENT_COUNT];

impl<const BITS: u32> LiftingValue<BITS> {
    #[inline(always)]
    fn wrapping_from(value: i32) -> Self {
        Self(value << (32 - BITS) >> (32 - BITS))
    }
}

impl<const BITS: u32> Add for LiftingValue<BITS> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::wrapping_from(self.0.wrapping_add(other.0))
    }
}

impl<const BITS: u32> Sub for LiftingValue<BITS> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self::wrapping_from(self.0.wrapping_sub(other.0))
    }
}

impl<const BITS: u32> LiftingOperand for LiftingValue<BITS> {
    #[inline(always)]
    fn floor_mean(self, Self(other): Self) -> Self {
        Self(if BITS < 32 { self.0.floor_mean(other) } else { (self.0 & other) + ((self.0 ^ other) >> 1) })
    }

    #[inline(always)]
    fn add_and_halve(self, increment: u8) -> Self {
        Self((self + Self(increment.into())).0 >> 1)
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

/// Synthesises the warp region that has index `region_index` in the launch.
#[inline(always)]
pub fn synthesise_warp_region<const COMPONENT_COUNT: usize, const STEPS: usize, const BITS: u32>(
    memory: GlobalPointer,
    batch: &BatchParams,
    region_index: u32,
) {
    let job_index = warp::search_sorted(batch.wavelet_jobs.entry_count as u32, region_index, |i| {
        field_pointer!(memory, batch.wavelet_jobs, SynthesisJob[i].warp_regions).read()
    });
    let job = &memory.table_entry::<SynthesisJob>(batch.wavelet_jobs, job_index).read::<SynthesisJob>();
    let (x, rows) = warp_region::locate_warp_region(job.warp_regions, job.rect, region_index);
    // Each lifting iteration outputs an odd row and the row below it, so every warp region starts one row early.
    let region_rows =
        Span { start: rows.start.saturating_sub(1), end: rows.end - u32::from(rows.end < job.rect.y.end) };
    let output_rows = region_rows.intersect(job.output_rect.y);
    // A warp region runs with the slice that contains its first row.
    let first_row = output_rows.start - job.output_rect.y.start;
    if output_rows.is_empty() || !batch.slice.row_span(job.output_rect.y.len()).contains(first_row.into()) {
        return;
    }
    let subband_column = |coordinate| {
        (job.rect.x.start + mirror_index(job.rect.x, coordinate)) >> u32::from(job.is_lowest_resolution == 0)
    };
    let region = SynthesisWarpRegion {
        memory,
        job_pointer: memory.table_entry::<SynthesisJob>(batch.wavelet_jobs, job_index),
        job,
        column_indices: unrolled!(i in [0, 1, 2, 3] => subband_column(x + i as i64)),
        has_aligned_pairs: !warp::any(!warp_region::is_inside(job.rect, x)),
    };
    region.synthesise_rows::<COMPONENT_COUNT, STEPS, BITS>(x, rows.start, output_rows);
}

struct SynthesisWarpRegion<'a> {
    memory: GlobalPointer,
    job: &'a SynthesisJob,
    /// The address of `job` in global memory.
    job_pointer: GlobalPointer,
    /// The subband column of each of the lane's four samples.
    column_indices: [u32; 4],
    /// Whether every lane's two columns in each subband are an aligned pair. It is uniform so that the warp does not
    /// diverge.
    has_aligned_pairs: bool,
}

impl SynthesisWarpRegion<'_> {
    /// Synthesises and stores `output_rows`. The first `STEPS` lifting iterations only initialise the filter state from
    /// the rows above `top`.
    #[inline(always)]
    fn synthesise_rows<const COMPONENT_COUNT: usize, const STEPS: usize, const BITS: u32>(
        &self,
        x: i64,
        top: u32,
        output_rows: Span,
    ) {
        let is_lowest = self.job.is_lowest_resolution != 0;
        let writer =
            SampleWriter::<COMPONENT_COUNT, STEPS, BITS>::new(self.memory, self.job, self.job_pointer, x, output_rows);
        let mut state = [[[LiftingValue(0); STEPS]; 4]; COMPONENT_COUNT];
        let mut y = i64::from(top) - 1 - if is_lowest { 0 } else { 2 * STEPS as i64 };
        while y < output_rows.end.into() {
            let pair = if is_lowest {
                [
                    self.load_dequantised_row::<COMPONENT_COUNT, STEPS, BITS>(y),
                    self.load_dequantised_row::<COMPONENT_COUNT, STEPS, BITS>(y + 1),
                ]
            } else {
                self.lift_row_pair(&mut state, y + STEPS as i64)
            };
            writer.store_row(y, pair[0]);
            writer.store_row(y + 1, pair[1]);
            y += 2;
        }
    }

    /// Runs one vertical lifting iteration. Loads rows `y - 1` and `y`, and returns rows `y - STEPS` and
    /// `y - STEPS + 1`.
    #[inline(always)]
    fn lift_row_pair<const COMPONENT_COUNT: usize, const STEPS: usize, const BITS: u32>(
        &self,
        state: &mut [[[LiftingValue<BITS>; STEPS]; 4]; COMPONENT_COUNT],
        y: i64,
    ) -> [LaneRow<COMPONENT_COUNT, BITS>; 2] {
        let mut even = self.synthesise_horizontal::<COMPONENT_COUNT, STEPS, BITS>(y - 1, 0);
        let mut odd = self.synthesise_horizontal::<COMPONENT_COUNT, STEPS, BITS>(y, 2);
        if self.job.rect.y.len() == 1 {
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                odd[c] = unrolled!(i in [0, 1, 2, 3] => scale_single_odd_sample::<_, STEPS, true>(odd[c][i]));
            });
            return [odd, even];
        }
        for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
            for_each!(i in [0, 1, 2, 3] => {
                [odd[c][i], even[c][i]] = lift_column::<_, STEPS, true>(&mut state[c][i], even[c][i], odd[c][i]);
            });
        });
        [odd, even]
    }

    /// Returns the scales of component `c` for subbands `low_band` and `low_band + 1`. Three components have twelve
    /// scales, which are reloaded for each row so that the kernel meets its register limit.
    #[inline(always)]
    fn load_scales<const COMPONENT_COUNT: usize>(&self, c: usize, low_band: usize) -> [f32; 2] {
        if COMPONENT_COUNT == 1 {
            return [self.job.scales[c][low_band], self.job.scales[c][low_band + 1]];
        }
        let offset = core::mem::offset_of!(SynthesisJob, scales) + (4 * c + low_band) * size_of::<f32>();
        let pair = self.job_pointer.byte_add(offset as u64).read::<u64>();
        [f32::from_bits(pair as u32), f32::from_bits((pair >> 32) as u32)]
    }

    /// Returns a pointer to the first of the `interleaved_count` source rows that make up subband row `y`.
    #[inline(always)]
    fn source_pointer(&self, y: u32, interleaved_count: usize) -> GlobalPointer {
        self.memory
            .byte_add(self.job.source.offset + u64::from(y) * (interleaved_count as u64 * self.job.source.stride))
    }

    #[inline(always)]
    fn mirror_row_index(&self, y: i64) -> u32 {
        self.job.rect.y.start + mirror_index(self.job.rect.y, y)
    }

    /// Returns row `y` of the lowest resolution.
    #[inline(always)]
    fn load_dequantised_row<const COMPONENT_COUNT: usize, const STEPS: usize, const BITS: u32>(
        &self,
        y: i64,
    ) -> LaneRow<COMPONENT_COUNT, BITS> {
        let first_row = self.source_pointer(self.mirror_row_index(y), COMPONENT_COUNT);
        let mut row = [[LiftingValue(0); 4]; COMPONENT_COUNT];
        for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
            let line = first_row.byte_add(c as u64 * self.job.source.stride);
            let coefficients = self.load_coefficients::<STEPS, BITS, false>(c, [line; 2], false);
            row[c] = dequantise::<STEPS, BITS>(coefficients, [self.load_scales::<COMPONENT_COUNT>(c, 0)[0]; 2], false);
        });
        row
    }

    /// Loads each component's coefficients of subbands `low_band` and `low_band + 1` from the rows at `first_row`.
    #[inline(always)]
    fn load_subband_rows<const COMPONENT_COUNT: usize, const STEPS: usize, const BITS: u32, const IN_PAIRS: bool>(
        &self,
        first_row: GlobalPointer,
        low_band: usize,
    ) -> [[i32; 4]; COMPONENT_COUNT] {
        let mut row = [[0; 4]; COMPONENT_COUNT];
        let stride = self.job.source.stride;
        // Advance one pointer: the compiler would hoist each multiple of `stride` out of the loop, into two registers.
        let mut line = first_row.byte_add(low_band as u64 * stride);
        for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
            row[c] = self.load_coefficients::<STEPS, BITS, IN_PAIRS>(c, [line, line.byte_add(stride)], low_band == 0);
            line = line.byte_add(4 * stride);
        });
        row
    }

    /// Returns row `y` after horizontal synthesis from subbands `low_band` and `low_band + 1`.
    #[inline(always)]
    fn synthesise_horizontal<const COMPONENT_COUNT: usize, const STEPS: usize, const BITS: u32>(
        &self,
        y: i64,
        low_band: usize,
    ) -> LaneRow<COMPONENT_COUNT, BITS> {
        let first_row = self.source_pointer(self.mirror_row_index(y) / 2, 4 * COMPONENT_COUNT);
        let mut row = [[LiftingValue(0); 4]; COMPONENT_COUNT];
        let coefficients = match self.has_aligned_pairs {
            true => self.load_subband_rows::<COMPONENT_COUNT, STEPS, BITS, true>(first_row, low_band),
            false => self.load_subband_rows::<COMPONENT_COUNT, STEPS, BITS, false>(first_row, low_band),
        };
        for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
            let scales = self.load_scales::<COMPONENT_COUNT>(c, low_band);
            row[c] = dequantise::<STEPS, BITS>(coefficients[c], scales, low_band == 0);
        });
        if self.job.rect.x.len() == 1 {
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                let even = row[c][0];
                let odd = scale_single_odd_sample::<_, STEPS, true>(row[c][1]);
                row[c] = [even, odd, even, odd];
            });
        } else {
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                row[c] = lift_row::<STEPS, BITS>(row[c]);
            });
        }
        row
    }

    /// Loads the coefficients of component `c` from `band_rows`, in the order low, high, low, high.
    /// `is_low_synthesised` means that the low subband is the output of the previous level.
    #[inline(always)]
    fn load_coefficients<const STEPS: usize, const BITS: u32, const IN_PAIRS: bool>(
        &self,
        c: usize,
        band_rows: [GlobalPointer; 2],
        is_low_synthesised: bool,
    ) -> [i32; 4] {
        let load_i32 = |parity: usize| self.load_coefficient_pair::<i32, IN_PAIRS>(band_rows[parity], parity);
        let load_i16 = |parity: usize| self.load_coefficient_pair::<i16, IN_PAIRS>(band_rows[parity], parity);
        let [low_pair, high_pair] = match BITS == 16 || (STEPS == STEPS_97 && self.job.is_i16[c] != 0) {
            true if STEPS == STEPS_97 && is_low_synthesised => [load_i32(0), load_i16(1)],
            true => [load_i16(0), load_i16(1)],
            false => [load_i32(0), load_i32(1)],
        };
        [low_pair[0], high_pair[0], low_pair[1], high_pair[1]]
    }

    /// Loads the coefficients in `line` for the lane's samples `parity` and `parity + 2`.
    #[inline(always)]
    fn load_coefficient_pair<T: Copy + Into<i32>, const IN_PAIRS: bool>(
        &self,
        line: GlobalPointer,
        parity: usize,
    ) -> [i32; 2] {
        let pointer = |i: usize| line.byte_add(size_of::<T>() as u64 * u64::from(self.column_indices[i]));
        match (IN_PAIRS, size_of::<T>()) {
            (false, _) => [pointer(parity).read::<T>().into(), pointer(parity + 2).read::<T>().into()],
            (true, 2) => {
                let pair = pointer(0).read::<i32>();
                [(pair as i16).into(), pair >> 16]
            }
            (true, _) => {
                let pair = pointer(0).read::<u64>();
                [pair as i32, (pair >> 32) as i32]
            }
        }
    }
}

/// Dequantises coefficients in the order low, high, low, high. If `is_low_synthesised` is set, the low ones are `f32`.
#[inline(always)]
fn dequantise<const STEPS: usize, const BITS: u32>(
    coefficients: [i32; 4],
    scales: [f32; 2],
    is_low_synthesised: bool,
) -> [LiftingValue<BITS>; 4] {
    unrolled!(i in [0, 1, 2, 3] => LiftingValue(match (STEPS, is_low_synthesised && i.is_multiple_of(2)) {
        (STEPS_53, _) => coefficients[i],
        (_, true) => coefficients[i].mul_f32(scales[i % 2]),
        (_, false) => (coefficients[i] as f32 * scales[i % 2]).to_bits() as i32,
    }))
}

/// Lifts coefficients in the order low, high, low, high. Returns four samples that start at an even column.
#[inline(always)]
fn lift_row<const STEPS: usize, const BITS: u32>(
    [mut even0, mut odd0, mut even1, mut odd1]: [LiftingValue<BITS>; 4],
) -> [LiftingValue<BITS>; 4] {
    for step in (0..STEPS / 2).map(|pair| 2 * pair) {
        let previous_odd = LiftingValue(warp::shuffle_from_previous(odd1.0 as u32) as i32);
        even0 = apply_lifting_step::<_, STEPS, true>(step, even0, [previous_odd, odd0]);
        even1 = apply_lifting_step::<_, STEPS, true>(step, even1, [odd0, odd1]);
        odd0 = apply_lifting_step::<_, STEPS, true>(step + 1, odd0, [even0, even1]);
        let next_even = LiftingValue(warp::shuffle_from_next(even0.0 as u32) as i32);
        odd1 = apply_lifting_step::<_, STEPS, true>(step + 1, odd1, [even1, next_even]);
    }
    [even0, odd0, even1, odd1]
}
