//! The output stage of the `synthesise_*` kernels: inverse colour transform, clamping, level shift (T.800 Annex G) and
//! interleaving.

use super::synthesis::LaneRow;
use crate::device::common::container::SampleContainer;
use crate::device::common::memory::GlobalPointer;
use crate::device::common::warp_region;
use crate::device::{for_each, unrolled};
use crate::{StridedOffset, SynthesisJob, SynthesisOutput};
use core::mem::offset_of;
use jphast_core::internal::geometry::Span;
use jphast_core::internal::samples::{LineSample, inverse_green_transform};
use jphast_core::internal::wavelet::STEPS_97;

/// Stores a lane's four columns of `COMPONENT_COUNT` components.
pub struct SampleWriter<'a, const COMPONENT_COUNT: usize, const STEPS: usize, const BITS: u32> {
    job: &'a SynthesisJob,
    /// The address of `job` in global memory. `targets` and `sample_stride` are reloaded at each use, to save
    /// registers.
    job_pointer: GlobalPointer,
    /// The first component's sample in the lane's first column and row 0.
    start: GlobalPointer,
    /// The rows that the lane writes.
    rows: Span,
    /// One bit for each of the lane's columns that is inside `job.output_rect`.
    column_mask: u32,
}

impl<'a, const COMPONENT_COUNT: usize, const STEPS: usize, const BITS: u32>
    SampleWriter<'a, COMPONENT_COUNT, STEPS, BITS>
{
    /// Returns the writer for the lane whose first column is `x`, in a warp region that outputs `rows`.
    #[inline(always)]
    pub fn new(memory: GlobalPointer, job: &'a SynthesisJob, job_pointer: GlobalPointer, x: i64, rows: Span) -> Self {
        let [a, b, c, d] = unrolled!(i in [0, 1, 2, 3] => u32::from(job.output_rect.x.contains(x + i as i64)) << i);
        Self {
            job,
            job_pointer,
            start: memory.byte_add(job.targets[0].offset).byte_add((x as u64).wrapping_mul(job.sample_stride)),
            rows: if warp_region::is_output_lane(job.rect, x) { rows } else { Span::default() },
            column_mask: a | b | c | d,
        }
    }

    /// Stores row `y`, if it is in `self.rows`.
    #[inline(always)]
    pub fn store_row(&self, y: i64, row: LaneRow<COMPONENT_COUNT, BITS>) {
        if self.rows.contains(y) {
            match self.job.bytes_per_sample {
                1 => self.store_row_as::<u8>(y as u32, row),
                2 => self.store_row_as::<u16>(y as u32, row),
                _ => self.store_row_as::<u32>(y as u32, row),
            }
        }
    }

    #[inline(always)]
    fn store_row_as<C: SampleContainer>(&self, y: u32, row: LaneRow<COMPONENT_COUNT, BITS>) {
        let load_target = |c: usize| {
            self.job_pointer
                .byte_add((offset_of!(SynthesisJob, targets) + c * size_of::<StridedOffset>()) as u64)
                .read::<StridedOffset>()
        };
        let line = |c: usize| {
            self.start
                .byte_add(load_target(c).offset.wrapping_sub(load_target(0).offset))
                .byte_add(u64::from(y) * load_target(c).stride)
        };
        if COMPONENT_COUNT == 1 && self.job.output_kind == SynthesisOutput::BayerGreens as u16 {
            return self.store_greens::<C>([line(0), line(1)], self.convert_to_samples::<u32>(row)[0]);
        }
        let is_subband = COMPONENT_COUNT == 1 && self.job.output_kind == SynthesisOutput::Subband as u16;
        let values = if is_subband {
            [unrolled!(i in [0, 1, 2, 3] => row[0][i].0); COMPONENT_COUNT]
        } else {
            self.convert_to_samples::<C>(row)
        };
        let vector_len = 4 * size_of::<C>();
        if (self.job.is_packed != 0) & (self.column_mask == 0b1111) & line(0).is_aligned(vector_len) {
            for_each!(vector in [0, 1, 2] => if vector < COMPONENT_COUNT {
                let samples = unrolled!(i in [0, 1, 2, 3] => {
                    let sample_index = 4 * vector + i;
                    values[sample_index % COMPONENT_COUNT][sample_index / COMPONENT_COUNT]
                });
                C::store_x4(line(0).byte_add((vector * vector_len) as u64), samples);
            });
            return;
        }
        let sample_stride = self.job_pointer.byte_add(offset_of!(SynthesisJob, sample_stride) as u64).read();
        for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
            let mut sample = line(c);
            for_each!(i in [0, 1, 2, 3] => {
                if self.column_mask >> i & 1 == 1 {
                    sample.write(C::truncate_from(values[c][i]));
                }
                sample = sample.byte_add(sample_stride);
            });
        });
    }

    /// Converts `row` to image samples. Only the low bits that fit `C` are valid.
    #[inline(always)]
    fn convert_to_samples<C>(&self, row: LaneRow<COMPONENT_COUNT, BITS>) -> [[i32; 4]; COMPONENT_COUNT] {
        match (STEPS, BITS) {
            (STEPS_97, _) => self.convert_to_samples_as::<C, _>(row, |bits| f32::from_bits(bits as u32)),
            (_, 16) => self.convert_to_samples_as::<C, _>(row, |value| value as i16),
            (_, _) => self.convert_to_samples_as::<C, _>(row, |value| value),
        }
    }

    #[inline(always)]
    fn convert_to_samples_as<C, T: LineSample>(
        &self,
        row: LaneRow<COMPONENT_COUNT, BITS>,
        to_line_sample: impl Fn(i32) -> T,
    ) -> [[i32; 4]; COMPONENT_COUNT] {
        let mut samples = [[0; 4]; COMPONENT_COUNT];
        for_each!(i in [0, 1, 2, 3] => {
            let pixel = unrolled!(c in [0, 1, 2] => to_line_sample(row[c % COMPONENT_COUNT][i].0));
            let pixel = if COMPONENT_COUNT == 3 { T::to_rgb(pixel) } else { pixel };
            for_each!(c in [0, 1, 2] => if c < COMPONENT_COUNT {
                let half_range = 1 << (self.job.depths[c] - 1);
                let shift = if self.job.is_signed[c] == 0 { half_range } else { 0 };
                samples[c][i] = pixel[c].to_int::<C>(-half_range, half_range - 1).wrapping_add(shift);
            });
        });
        samples
    }

    /// Replaces the means in `lines[0]` with the first greens, and writes the second greens to `lines[1]`.
    #[inline(always)]
    fn store_greens<C: SampleContainer>(&self, lines: [GlobalPointer; 2], differences: [i32; 4]) {
        let max_value = (1 << self.job.depths[1]) - 1;
        // Adding `sign_offset` makes a sample unsigned.
        let sign_offset = i32::from(self.job.is_signed[1]) << (self.job.depths[1] - 1);
        for_each!(i in [0, 1, 2, 3] => if self.column_mask >> i & 1 == 1 {
            let pointers = unrolled!(g in [0, 1] => lines[g].byte_add(i as u64 * self.job.sample_stride));
            let mean = (pointers[0].read::<C>().into() as i32).wrapping_add(sign_offset) & max_value;
            let greens = inverse_green_transform([mean, differences[i]]);
            for_each!(g in [0, 1] => {
                pointers[g].write(C::truncate_from(greens[g].max(0).min(max_value) - sign_offset))
            });
        });
    }
}
