//! Maps decoded components to output channels, directly or through a palette (T.800 I.5.3.4 and I.5.3.5).

use crate::image_info::{Component, SampleType, with_container};
use crate::io::fields::parse_big_endian;
use bytemuck::cast_slice_mut;

/// One column of a palette: the values of one output channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PaletteColumn<'a> {
    /// The palette's bytes, from this column's value in the first entry to the end of the last entry.
    pub values: &'a [u8],
    pub entry_count: usize,
    /// The length of an entry in bytes.
    pub stride: usize,
    /// The depth and sign of the values.
    pub format: Component,
}

impl PaletteColumn<'_> {
    /// Returns the value of entry `index`. An index outside the palette selects the nearest entry.
    #[inline]
    pub fn look_up(&self, index: i32) -> i32 {
        let entry_index = (index.max(0) as usize).min(self.entry_count - 1);
        let Component { depth, signed, .. } = self.format;
        let value_bytes = &self.values[entry_index * self.stride..][..depth.div_ceil(8).into()];
        let unused_bits = 32 - depth;
        let left_aligned = parse_big_endian(value_bytes) << unused_bits;
        if signed { left_aligned as i32 >> unused_bits } else { (left_aligned >> unused_bits) as i32 }
    }
}

/// Writes `values` to every `step`th sample of `row`. With a `palette_column`, `values` are indexes into it.
pub(crate) fn scatter_samples(
    sample_type: SampleType,
    values: &[i32],
    palette_column: Option<PaletteColumn>,
    row: &mut [u8],
    step: usize,
) {
    with_container!(sample_type, C => {
        let samples = cast_slice_mut::<u8, C>(row).iter_mut().step_by(step);
        samples.zip(values).for_each(|(sample, &value)| {
            *sample = palette_column.as_ref().map_or(value, |column| column.look_up(value)) as C;
        });
    });
}
