//! Moving rows between images of any layout and the `f32` rows that conversion works on.

use super::pixels::{Scaling, divide_by_alpha, full_scale};
use super::{COLOUR_COUNT, ConversionPlan};
use crate::memory::allocate_zeroed;
use crate::parallel::SharedOutput;
use crate::{Buffer, Component, Error, Format, Image, Sample};
use jphast_core::Layout;
use jphast_core::internal::geometry::Rect;
use std::ops::Deref;

/// Converts the strips of an image, from the top, to rows of the output.
pub(crate) struct RowConverter<'a> {
    plan: &'a ConversionPlan,
    /// The output's rectangle on the reference grid. The strips cover at least this.
    area: Rect,
    /// The latest row of each component, upsampled and scaled.
    inputs: Vec<Vec<f32>>,
    /// Whether each of `inputs` has been loaded.
    is_loaded: Vec<bool>,
    outputs: Vec<Vec<f32>>,
}

impl<'a> RowConverter<'a> {
    pub fn new(plan: &'a ConversionPlan, area: Rect) -> Result<Self, Error> {
        let component_count = plan.input_components.len();
        let allocate_rows =
            || (0..component_count).map(|_| allocate_zeroed(area.x.len().into())).collect::<Result<_, _>>();
        Ok(Self {
            plan,
            area,
            inputs: allocate_rows()?,
            is_loaded: vec![false; component_count],
            outputs: allocate_rows()?,
        })
    }

    /// Calls `emit` for each row of the output within `strip`, with its y and a row of each component.
    pub fn convert_strip<T: Sample>(
        &mut self,
        strip: &Image<impl Buffer<Sample = T> + Deref<Target = [T]>>,
        emit: &mut dyn FnMut(u32, &[Vec<f32>]),
    ) {
        for y in strip.format().area().y.range() {
            for index in 0..self.inputs.len() {
                self.load_row(strip, index, y);
            }
            if self.area.y.contains(y.into()) {
                self.convert_row();
                emit(y, &self.outputs);
            }
        }
    }

    fn compute_scaling(&self, index: usize) -> Scaling {
        let input = self.plan.input_components[index];
        let output = self.plan.output_format.components[index];
        match self.plan.transform {
            Some(transform) if index < COLOUR_COUNT => transform.compute_scaling(index, input, output),
            _ => Scaling { offset: 0.0, scale: full_scale(output) / full_scale(input) },
        }
    }

    /// A sample covers the pixels from its position up to the next sample. The first also covers the pixels before it.
    fn load_row<T: Sample>(
        &mut self,
        strip: &Image<impl Buffer<Sample = T> + Deref<Target = [T]>>,
        index: usize,
        y: u32,
    ) {
        let component = self.plan.input_components[index];
        let rect = component.within(strip.format().area());
        let [x_step, y_step] = component.subsampling.map(u32::from);
        if rect.is_empty() || (self.is_loaded[index] && !y.is_multiple_of(y_step)) {
            return;
        }
        self.is_loaded[index] = true;
        let channel_count = self.inputs.len() / strip.planes().len();
        let plane = strip.planes()[index / channel_count];
        let row_index = (y / y_step).saturating_sub(rect.y.start) as usize;
        let first_column = (self.area.x.start / x_step).max(rect.x.start);
        let column_offset = (first_column - rect.x.start) as usize * channel_count + index % channel_count;
        let samples = &strip.samples()[plane.offset + row_index * plane.stride + column_offset..];

        let Scaling { offset, scale } = self.compute_scaling(index);
        let convert = |sample: T| (sample.into() as f32 - offset) * scale;
        let row = &mut self.inputs[index];
        if x_step == 1 {
            let samples = samples.iter().step_by(channel_count);
            return row.iter_mut().zip(samples).for_each(|(value, &sample)| *value = convert(sample));
        }
        let first_run_end = (u64::from(first_column) + 1) * u64::from(x_step) - u64::from(self.area.x.start);
        let first_run_len = row.len().min(first_run_end as usize);
        let (first_run, rest) = row.split_at_mut(first_run_len);
        first_run.fill(convert(samples[0]));
        let samples = samples.iter().step_by(channel_count).skip(1);
        if x_step == 2 {
            // A constant length lets the compiler unroll the usual case.
            rest.chunks_mut(2).zip(samples).for_each(|(run, &sample)| run.fill(convert(sample)));
        } else {
            rest.chunks_mut(x_step as usize).zip(samples).for_each(|(run, &sample)| run.fill(convert(sample)));
        }
    }

    fn convert_row(&mut self) {
        for (output, input) in self.outputs.iter_mut().zip(&self.inputs) {
            output.copy_from_slice(input);
        }
        let components = &self.plan.output_format.components;
        if let (Some(transform), [first, second, third, ..]) = (self.plan.transform, &mut self.outputs[..]) {
            transform.apply([first, second, third], full_scale(components[0]));
        }
        if let (true, [colours @ .., alpha]) = (self.plan.divides_alpha, &mut self.outputs[..]) {
            let opaque = full_scale(components[colours.len()]);
            colours.iter_mut().for_each(|colour| divide_by_alpha(colour, alpha, opaque));
        }
    }
}

/// Rounds converted rows into an image without subsampling.
pub(crate) struct RowWriter<'a> {
    pub format: &'a Format,
    pub layout: Layout,
    pub output: SharedOutput<'a>,
}

impl RowWriter<'_> {
    /// Writes row `row_index` of the image, given a row of each component.
    pub fn write_row(&mut self, row_index: u32, rows: &[Vec<f32>]) {
        let channel_count = if self.layout.interleaved { rows.len() } else { 1 };
        let sample_len = self.layout.sample.bytes();
        for (index, (row, &component)) in rows.iter().zip(&self.format.components).enumerate() {
            let row_len = self.format.width as usize * channel_count * sample_len;
            let pixels = self.output.get_row_mut(index / channel_count, row_index, row_len);
            let bytes = &mut pixels[index % channel_count * sample_len..];
            match sample_len {
                1 => store_samples(row, component, bytes, channel_count, |sample| [sample as u8]),
                2 => store_samples(row, component, bytes, channel_count, |sample| (sample as u16).to_ne_bytes()),
                _ => store_samples(row, component, bytes, channel_count, |sample| (sample as u32).to_ne_bytes()),
            }
        }
    }
}

/// Rounds and clips `values` to the range of `component`, and stores them `step` samples apart.
fn store_samples<const LEN: usize>(
    values: &[f32],
    component: Component,
    bytes: &mut [u8],
    step: usize,
    to_bytes: impl Fn(i64) -> [u8; LEN],
) {
    /// Adding this leaves the nearest integer in the low bits of a double, without the cost of a saturating cast.
    const ROUNDING_BIAS: f64 = (3u64 << 51) as f64;
    let (min, max) = component.range();
    for (sample, &value) in bytes.as_chunks_mut().0.iter_mut().step_by(step).zip(values) {
        *sample = to_bytes((f64::from(value).clamp(min as f64, max as f64) + ROUNDING_BIAS).to_bits() as i64);
    }
}
