//! Converts a sensor's bytes, which may be split anywhere, to the input rows of the wavelet transform.
//!
//! It works in *units*: the part of a line that fills one [`Line`] of the narrowest component.

use super::colour::{self, FixedPointScale};
use super::lifting::{LINE_LEN, Line};
use super::packing::{RAW10_LEN, RAW12_LEN, unpack_sample_pairs};
use super::transform::{InputRows, StripeTransform};
use super::{Error, Packing, Pixels, Setup};
use crate::EncodeError;
use crate::block::Coefficient;
use crate::simd::pair::I16Pair;
use crate::simd::unrolled;

/// The number of samples in a unit of 4:2:2, which has the most.
const MAX_UNIT_SAMPLE_COUNT: usize = 4 * LINE_LEN;
/// The number of samples that one step consumes at most.
const MAX_STEP_SAMPLE_COUNT: usize = 1536;

/// The position in the frame's input.
#[derive(Default)]
pub(super) struct SensorInput {
    line_index: u32,
    /// The number of units of that line that have been stored.
    unit_index: usize,
    /// The number of bytes of padding before that line that have not been skipped.
    padding_len: usize,
    /// The first bytes of a unit that the previous input ended in.
    partial_unit: heapless::Vec<u8, { 2 * MAX_UNIT_SAMPLE_COUNT }>,
}

impl SensorInput {
    /// Consumes some of `bytes`, up to the end of the current line at most.
    #[inline(never)]
    pub fn consume_bytes<T: Coefficient>(
        &mut self,
        setup: &Setup,
        bytes: &mut &[u8],
        transform: &mut StripeTransform<T>,
    ) -> Result<(), Error> {
        self.padding_len -= take_bytes(bytes, self.padding_len).len();
        let mut line = LineWriter::new(setup, self.line_index, transform.next_input_rows());
        let remaining_count = setup.line_sample_count() - self.unit_index * line.unit_sample_count;
        let max_unit_count = remaining_count.min(MAX_STEP_SAMPLE_COUNT) / line.unit_sample_count;
        let unit_count = max_unit_count.min(bytes.len() / line.unit_len);
        if unit_count > 0 && self.partial_unit.is_empty() {
            line.store_units(take_bytes(bytes, unit_count * line.unit_len), self.unit_index)?;
            self.unit_index += unit_count;
        } else {
            // A unit that is split between calls, or the short one at the end of a line, is copied and padded.
            let len = setup.packing.len(remaining_count.min(line.unit_sample_count));
            self.partial_unit.extend(take_bytes(bytes, len - self.partial_unit.len()).iter().copied());
            if self.partial_unit.len() < len {
                return Ok(());
            }
            let _ = self.partial_unit.resize_default(line.unit_len);
            line.store_units(&self.partial_unit, self.unit_index)?;
            self.partial_unit.clear();
            self.unit_index += 1;
        }
        if self.unit_index * line.unit_sample_count >= setup.line_sample_count() {
            self.finish_line(setup, transform);
        }
        Ok(())
    }

    fn finish_line<T: Coefficient>(&mut self, setup: &Setup, transform: &mut StripeTransform<T>) {
        let completed_components = match setup.pixels {
            Pixels::Bayer(_) if self.line_index.is_multiple_of(2) => 0..0,
            Pixels::Yuv420 if self.line_index % 3 == 2 => 1..3,
            Pixels::Yuv420 => 0..1,
            pixels => 0..pixels.component_count(),
        };
        completed_components.for_each(|component| transform.commit_input_row(component));
        self.line_index += 1;
        self.unit_index = 0;
        self.padding_len = (setup.line_stride as usize).saturating_sub(setup.packing.len(setup.line_sample_count()));
    }
}

/// Removes at most `len` bytes from the start of `bytes`, and returns them.
fn take_bytes<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    bytes.split_off(..len.min(bytes.len())).unwrap_or_default()
}

/// Stores the units of one line.
struct LineWriter<'a, T> {
    setup: &'a Setup,
    is_reversible: bool,
    line_index: u32,
    pattern: &'static [u8],
    unit_sample_count: usize,
    unit_len: usize,
    rows: InputRows<'a, T>,
}

impl<'a, T: Coefficient> LineWriter<'a, T> {
    fn new(setup: &'a Setup, line_index: u32, rows: InputRows<'a, T>) -> Self {
        let pattern = setup.pixels.component_pattern(line_index);
        let unit_sample_count = pattern.len() * LINE_LEN;
        let unit_len = setup.packing.len(unit_sample_count);
        Self { setup, is_reversible: setup.is_reversible(), line_index, pattern, unit_sample_count, unit_len, rows }
    }

    /// Stores the complete units in `bytes`, of which the first has the index `first_unit_index`.
    fn store_units(&mut self, bytes: &[u8], first_unit_index: usize) -> Result<(), Error> {
        let Setup { pixels, packing, depth, .. } = *self.setup;
        let uses_all_bits = depth == packing.bits();
        if pixels == Pixels::Rgb && packing == Packing::U8 && uses_all_bits && !self.is_reversible {
            for (unit, unit_index) in bytes.as_chunks::<3>().0.as_chunks().0.iter().zip(first_unit_index..) {
                let [y, cb, cr] = self.rows.lines([0, 1, 2], unit_index);
                colour::convert_rgb8(unit, y, cb, cr);
            }
            return Ok(());
        }
        let is_packed_bayer = pixels.is_bayer() && matches!(packing, Packing::Raw10 | Packing::Raw12) && uses_all_bits;
        for (unit, unit_index) in bytes.chunks_exact(self.unit_len).zip(first_unit_index..) {
            if is_packed_bayer {
                let [even, odd] = self.rows.lines([self.pattern[0], self.pattern[1]], unit_index);
                let unpack = if packing == Packing::Raw10 {
                    unpack_bayer_unit::<T, RAW10_LEN>
                } else {
                    unpack_bayer_unit::<T, RAW12_LEN>
                };
                unpack(unit, even, odd);
            } else {
                self.store_any_unit(unit, unit_index)?;
            }
            self.transform_colour(unit_index);
        }
        Ok(())
    }

    #[inline(never)]
    fn store_any_unit(&mut self, unit: &[u8], unit_index: usize) -> Result<(), Error> {
        let mut samples = [0; MAX_UNIT_SAMPLE_COUNT];
        let samples = &mut samples[..self.unit_sample_count];
        self.setup.packing.unpack(unit, samples);
        let unused_bit_count = self.setup.packing.bits() - self.setup.depth;
        let is_rgb565 = self.setup.packing.is_rgb565();
        if unused_bit_count > 0 && !is_rgb565 {
            self.check_unused_bits(samples, unit_index * self.unit_sample_count)?;
        }
        let right_shift = if self.setup.is_msb_aligned || is_rgb565 { unused_bit_count } else { 0 };
        self.deinterleave_samples(samples, right_shift, unit_index);
        Ok(())
    }

    /// Returns an error for the first of `samples` that has a bit outside `setup.depth`. They start at `first_index`.
    fn check_unused_bits(&self, samples: &mut [u16], first_index: usize) -> Result<(), Error> {
        let Setup { pixels, packing, depth, is_msb_aligned, .. } = *self.setup;
        let max_value = u16::MAX >> (16 - depth);
        let unused_bits = !if is_msb_aligned { max_value << (packing.bits() - depth) } else { max_value };
        // The last group of a line may have padding.
        let sample_count = samples.len().min(self.setup.line_sample_count() - first_index);
        samples[sample_count..].fill(0);
        if samples.iter().fold(0, |bits, sample| bits | sample) & unused_bits == 0 {
            return Ok(());
        }
        let index = samples.iter().position(|sample| sample & unused_bits != 0).unwrap_or(0);
        // Errors refer to the caller's image, in which a Bayer frame has one component.
        let pattern = if pixels.is_bayer() { &[0] } else { self.pattern };
        let component = pattern[index % pattern.len()];
        let x = ((first_index + index) / find_period(pattern, component)) as u32;
        let y = pixels.image_row(self.line_index, component);
        let value = samples[index];
        if is_msb_aligned {
            return Err(Error::LowBits { component, x, y, value, depth });
        }
        let max = max_value.into();
        Err(EncodeError::SampleOutOfRange { component: component.into(), x, y, value: value.into(), min: 0, max }
            .into())
    }

    fn deinterleave_samples(&mut self, samples: &[u16], right_shift: u8, unit_index: usize) {
        // With a colour transform, that converts the samples.
        let is_converted = !self.is_reversible && !self.setup.pixels.has_colour_transform();
        let scale = is_converted.then(|| FixedPointScale::new::<T>(self.setup.depth));
        for (offset, &component) in self.pattern.iter().enumerate() {
            let period = find_period(self.pattern, component);
            // The luma of 4:2:2 is twice in the pattern, and each occurrence stores one of its two lines.
            let line_index = unit_index * (self.pattern.len() / period) + offset / period;
            let samples = &samples[offset / period * period * LINE_LEN..];
            let [line] = self.rows.lines([component], line_index);
            for (target, group) in line.iter_mut().zip(samples.chunks_exact(period)) {
                let sample = i32::from(group[offset % period] >> right_shift);
                *target = T::truncate_from(scale.map_or(sample, |scale| scale.convert::<T>(sample)));
            }
        }
    }

    /// Applies the colour transform to a unit, if this line completes its pixels.
    fn transform_colour(&mut self, unit_index: usize) {
        if self.setup.pixels == Pixels::Rgb {
            colour::transform_rgb(self.setup, self.is_reversible, self.rows.lines([0, 1, 2], unit_index));
        } else if self.setup.pixels.is_bayer() && self.line_index % 2 == 1 {
            let lines = self.rows.lines([0, 1, 2, 3], unit_index);
            if self.is_reversible {
                colour::transform_cells_reversibly(lines);
            } else {
                colour::transform_cells_irreversibly(self.setup, lines);
            }
        }
    }
}

/// Returns the distance between the samples of `component` in a line that repeats `pattern`.
fn find_period(pattern: &[u8], component: u8) -> usize {
    if pattern.len() == 4 && component == 0 { 2 } else { pattern.len() }
}

/// Unpacks a unit in groups of `LEN` bytes directly into the lines of its `even` and `odd` samples.
#[inline(never)]
fn unpack_bayer_unit<T: Coefficient, const LEN: usize>(unit: &[u8], even: &mut Line<T>, odd: &mut Line<T>) {
    let groups = &unit.as_chunks::<LEN>().0[..LINE_LEN / 2];
    let [even, odd] = [even, odd].map(|line| line.as_chunks_mut::<2>().0);
    let to_coefficients = |pair: I16Pair| match size_of::<T>() {
        2 => bytemuck::cast(pair),
        _ => pair.to_lanes().map(|sample| T::truncate_from(sample.into())),
    };
    unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => {
        let pairs = unpack_sample_pairs(&groups[i]);
        even[i] = to_coefficients(pairs[0]);
        odd[i] = to_coefficients(pairs[1]);
    });
}
