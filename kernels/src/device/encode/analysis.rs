//! The `transform_*` kernels: level shift and colour transform (T.800 Annex G), one wavelet level (F.4) and
//! quantisation (Annex E), in registers. A warp lifts the columns of its warp region as it loads rows, then lifts each
//! finished row with shuffles.
//!
//! `COMPONENT_COUNT` is 1 or 3. `STEPS` is the number of lifting steps: [`STEPS_53`] or [`STEPS_97`].

use crate::device::common::container::SampleContainer;
use crate::device::common::flag_error;
use crate::device::common::memory::{GlobalPointer, field_pointer};
use crate::device::common::warp;
use crate::device::common::warp_region::{self, is_output_lane, lift_column, mirror_index};
use crate::device::{for_each, unrolled};
use crate::{AnalysisJob, BatchParams, StridedOffset};
use jphast_core::internal::geometry::Span;
use jphast_core::internal::samples::{forward_green_transform, forward_ict, forward_rct};
use jphast_core::internal::wavelet::{LiftingOperand, STEPS_53, STEPS_97, apply_lifting_step, scale_single_odd_sample};

/// A lane's four columns of a row of `COMPONENT_COUNT` components, as integers or as the bits of `f32`.
type LaneRow<const COMPONENT_COUNT: usize> = [[i32; 4]; COMPONENT_COUNT];

unsafe extern "C" {
    /// Converts like `as i32`, in one instruction.
    #[link_name = "llvm.nvvm.f2i.rz"]
    safe fn truncate_to_i32(value: f32) -> i32;
}

/// No warp region reads a row this far below its last row, even through symmetric extension at the top edge.
const MAX_LOOKAHEAD_ROWS: u32 = 8;

/// Transforms the warp region that has index `region_index` in the launch.
#[inline(always)]
pub fn transform_warp_region<const COMPONENT_COUNT: usize, const STEPS: usize>(
    memory: GlobalPointer,
    batch: &BatchParams,
    region_index: u32,
) {
    let job_index = warp::search_sorted(batch.wavelet_jobs.entry_count as u32, region_index, |i| {
        field_pointer!(memory, batch.wavelet_jobs, AnalysisJob[i].warp_regions).read()
    });
    let job = &memory.table_entry::<AnalysisJob>(batch.wavelet_jobs, job_index).read::<AnalysisJob>();
    let (x, rows) = warp_region::locate_warp_region(job.warp_regions, job.rect, region_index);
    // A warp region runs with the slice that uploads the last row that it reads.
    let height = job.rect.y.len();
    let last_row = rows.end.saturating_add(MAX_LOOKAHEAD_ROWS).min(height) - 1;
    if !batch.slice.row_span(height).contains(last_row.into()) {
        return;
    }
    let column_offsets = unrolled!(i in [0, 1, 2, 3] => {
        u64::from(mirror_index(job.rect.x, x + i as i64)) * u64::from(job.sample_stride)
    });
    let mut region = AnalysisWarpRegion {
        memory,
        job,
        x,
        rows,
        column_offsets,
        is_packed: job.is_packed != 0 && warp_region::is_inside(job.rect, x),
        sample_bits_or: 0,
    };
    region.transform_rows::<COMPONENT_COUNT, STEPS>();
    if region.sample_bits_or.unbounded_shr(job.depth) != 0 {
        flag_error(memory, batch, job.item_index);
    }
}

struct AnalysisWarpRegion<'a> {
    memory: GlobalPointer,
    job: &'a AnalysisJob,
    /// The lane's first column.
    x: i64,
    /// The rows that the warp region outputs.
    rows: Span,
    /// The byte offsets of the lane's samples in a row.
    column_offsets: [u64; 4],
    /// Whether the lane's samples are contiguous interleaved pixels.
    is_packed: bool,
    /// The OR of all samples after `sign_offset` is added, for the range check.
    sample_bits_or: u32,
}

impl AnalysisWarpRegion<'_> {
    #[inline(always)]
    fn transform_rows<const COMPONENT_COUNT: usize, const STEPS: usize>(&mut self) {
        if self.job.is_lowest_resolution != 0 {
            self.quantise_rows::<COMPONENT_COUNT, STEPS>()
        } else {
            self.decompose_rows::<COMPONENT_COUNT, STEPS>()
        }
    }

    /// Returns row `y` after the level shift and the colour transform.
    #[inline(always)]
    fn load_row<const COMPONENT_COUNT: usize, const STEPS: usize>(&mut self, y: i64) -> LaneRow<COMPONENT_COUNT> {
        let y = mirror_index(self.job.rect.y, y);
        let mut row = match self.job.bytes_per_sample {
            1 => self.load_level_shifted_row::<COMPONENT_COUNT, u8>(y),
            2 => self.load_level_shifted_row::<COMPONENT_COUNT, u16>(y),
            _ => self.load_level_shifted_row::<COMPONENT_COUNT, u32>(y),
        };
        if STEPS == STEPS_97 && (COMPONENT_COUNT == 3 || self.job.is_float == 0) {
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                row[c] = unrolled!(i in [0, 1, 2, 3] => (row[c][i] as f32).to_bits() as i32);
            });
        }
        if let [red, green, blue] = &mut row[..] {
            for_each!(i in [0, 1, 2, 3] => {
                let to_f32 = |bits: i32| f32::from_bits(bits as u32);
                [red[i], green[i], blue[i]] = if STEPS == STEPS_53 {
                    forward_rct([red[i], green[i], blue[i]])
                } else {
                    forward_ict([to_f32(red[i]), to_f32(green[i]), to_f32(blue[i])]).map(|value| value.to_bits() as i32)
                };
            });
        }
        row
    }

    #[inline(always)]
    fn load_level_shifted_row<const COMPONENT_COUNT: usize, C: SampleContainer>(
        &mut self,
        y: u32,
    ) -> LaneRow<COMPONENT_COUNT> {
        let first_sample = self.row_pointer(self.job.sources[0], y).byte_add(self.column_offsets[0]);
        let vector_len = 4 * size_of::<C>();
        let mut stored = [[0; 4]; COMPONENT_COUNT];
        if self.is_packed & first_sample.is_aligned(vector_len) {
            for_each!(vector in [0, 1, 2] => if vector < COMPONENT_COUNT {
                let samples = C::load_x4(first_sample.byte_add((vector * vector_len) as u64));
                for_each!(i in [0, 1, 2, 3] => {
                    let sample_index = 4 * vector + i;
                    stored[sample_index % COMPONENT_COUNT][sample_index / COMPONENT_COUNT] = samples[i];
                });
            });
        } else {
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                stored[c] = self.gather_samples::<C>(self.job.sources[c], y);
            });
        }
        let mut row = [[0; 4]; COMPONENT_COUNT];
        for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
            row[c] = self.apply_level_shift::<C>(stored[c]);
        });
        if self.job.green_mode != AnalysisJob::GREEN_MODE_NONE {
            let second_greens = self.apply_level_shift::<C>(self.gather_samples::<C>(self.job.second_greens, y));
            row[COMPONENT_COUNT / 2] = unrolled!(i in [0, 1, 2, 3] => {
                let [mean, difference] = forward_green_transform([row[COMPONENT_COUNT / 2][i], second_greens[i]]);
                if self.job.green_mode == AnalysisJob::GREEN_MODE_MEAN { mean } else { difference }
            });
        }
        row
    }

    #[inline(always)]
    fn row_pointer(&self, source: StridedOffset, y: u32) -> GlobalPointer {
        self.memory.byte_add(source.offset).byte_add(u64::from(y) * source.stride)
    }

    #[inline(always)]
    fn gather_samples<C: SampleContainer>(&self, source: StridedOffset, y: u32) -> [u32; 4] {
        unrolled!(i in [0, 1, 2, 3] => self.row_pointer(source, y).byte_add(self.column_offsets[i]).read::<C>().into())
    }

    /// Returns the level-shifted samples (T.800 G.1) from the low bits of `stored`, and updates `sample_bits_or`.
    #[inline(always)]
    fn apply_level_shift<C>(&mut self, stored: [u32; 4]) -> [i32; 4] {
        let mask = u32::MAX >> (32 - 8 * size_of::<C>());
        let level_shift = 1 << (self.job.depth - 1);
        unrolled!(i in [0, 1, 2, 3] => {
            let unsigned = stored[i].wrapping_add(self.job.sign_offset) & mask;
            self.sample_bits_or |= unsigned;
            unsigned.wrapping_sub(level_shift) as i32
        })
    }

    /// Quantises and stores two coefficients of a subband. Rounding towards zero implements the dead-zone quantiser.
    /// With `is_next_level_input`, 9/7 coefficients are scaled but remain `f32`.
    #[inline(always)]
    fn store_coefficient_pair<const STEPS: usize>(
        &self,
        destination: GlobalPointer,
        pair: [i32; 2],
        scale: f32,
        is_next_level_input: bool,
    ) {
        let [a, b] = unrolled!(i in [0, 1] => match (STEPS, is_next_level_input) {
            (STEPS_53, _) => pair[i],
            (_, true) => pair[i].mul_f32(scale),
            (_, false) => truncate_to_i32(f32::from_bits(pair[i].mul_f32(scale) as u32)),
        });
        if self.job.is_i16 != 0 && !(STEPS == STEPS_97 && is_next_level_input) {
            destination.write(a as u32 & 0xFFFF | (b as u32) << 16);
        } else {
            destination.write(u64::from(a as u32) | u64::from(b as u32) << 32);
        }
    }

    /// Returns the size in bytes of a quantised coefficient.
    #[inline(always)]
    fn coefficient_len(&self) -> u64 {
        if self.job.is_i16 != 0 { 2 } else { 4 }
    }

    /// Quantises the lowest resolution, which has no wavelet level.
    #[inline(always)]
    fn quantise_rows<const COMPONENT_COUNT: usize, const STEPS: usize>(&mut self) {
        let target = self.job.target;
        let coefficient_len = self.coefficient_len();
        let end_row = if is_output_lane(self.job.rect, self.x) { self.rows.end } else { 0 };
        for y in self.rows.start..end_row {
            let row = self.load_row::<COMPONENT_COUNT, STEPS>(y.into());
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                let row_index = u64::from(y) * COMPONENT_COUNT as u64 + c as u64;
                let row_start = self.memory.byte_add(target.offset + row_index * target.stride);
                for_each!(i in [0, 2] => {
                    let destination = row_start.byte_add((self.x as u64 + i as u64) * coefficient_len);
                    let pair = [row[c][i], row[c][i + 1]];
                    self.store_coefficient_pair::<STEPS>(destination, pair, self.job.scales[c][0], false);
                });
            });
        }
    }

    /// Splits the warp region into four subbands. The first `STEPS` lifting iterations only initialise the filter state
    /// from the rows above the warp region.
    #[inline(always)]
    fn decompose_rows<const COMPONENT_COUNT: usize, const STEPS: usize>(&mut self) {
        let mut state = [[[0; STEPS]; 4]; COMPONENT_COUNT];
        let target = self.job.target;
        let column = (self.x / 2) as u64;
        let coefficient_len = self.coefficient_len();
        let mut destination = self
            .memory
            .byte_add(target.offset + u64::from(self.rows.start / 2) * 4 * COMPONENT_COUNT as u64 * target.stride);
        for iteration in 0..self.rows.len().div_ceil(2) + STEPS as u32 {
            let input_y = i64::from(self.rows.start) + 2 * i64::from(iteration) - STEPS as i64;
            let mut odd = self.load_row::<COMPONENT_COUNT, STEPS>(input_y - 1);
            let mut even = self.load_row::<COMPONENT_COUNT, STEPS>(input_y);
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                for_each!(i in [0, 1, 2, 3] => {
                    [even[c][i], odd[c][i]] = match self.job.rect.y.len() {
                        1 => transform_single_sample::<STEPS>(even[c][i]),
                        _ => lift_column::<_, STEPS, false>(&mut state[c][i], odd[c][i], even[c][i]),
                    };
                });
            });
            if iteration < STEPS as u32 {
                continue;
            }
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                let rows = [self.lift_row::<STEPS>(even[c]), self.lift_row::<STEPS>(odd[c])];
                if is_output_lane(self.job.rect, self.x) {
                    for_each!(band in [0, 1, 2, 3] => {
                        let is_ll = band == 0;
                        let offset = band as u64 * target.stride
                            + column * if STEPS == STEPS_97 && is_ll { 4 } else { coefficient_len };
                        let pair = [rows[band / 2][band % 2], rows[band / 2][band % 2 + 2]];
                        let scale = self.job.scales[c][band];
                        self.store_coefficient_pair::<STEPS>(destination.byte_add(offset), pair, scale, is_ll);
                    });
                }
                destination = destination.byte_add(4 * target.stride);
            });
        }
    }

    /// Lifts four samples that start at an even column. Returns the coefficients in the order low, high, low, high.
    #[inline(always)]
    fn lift_row<const STEPS: usize>(&self, [mut even0, mut odd0, mut even1, mut odd1]: [i32; 4]) -> [i32; 4] {
        if self.job.rect.x.len() == 1 {
            let [low, high] = transform_single_sample::<STEPS>(even0);
            return [low, high, low, high];
        }
        for step in (0..STEPS / 2).map(|pair| 2 * pair) {
            odd0 = apply_lifting_step::<_, STEPS, false>(step, odd0, [even0, even1]);
            let next_even = warp::shuffle_from_next(even0 as u32) as i32;
            odd1 = apply_lifting_step::<_, STEPS, false>(step, odd1, [even1, next_even]);
            let previous_odd = warp::shuffle_from_previous(odd1 as u32) as i32;
            even0 = apply_lifting_step::<_, STEPS, false>(step + 1, even0, [previous_odd, odd0]);
            even1 = apply_lifting_step::<_, STEPS, false>(step + 1, even1, [odd0, odd1]);
        }
        [even0, odd0, even1, odd1]
    }
}

/// Returns the transform of a signal of length 1 at an even and at an odd coordinate (T.800 F.4).
#[inline(always)]
fn transform_single_sample<const STEPS: usize>(sample: i32) -> [i32; 2] {
    [sample, scale_single_odd_sample::<_, STEPS, false>(sample)]
}
