//! Converts the rows of an image to the lines that a sensor would send.

use jphast_core::camera::{Packing, Pixels, Setup};

/// The weights of red, green and blue in Y, Cb and Cr (T.800 G.3), as in sYCC.
const YCC_WEIGHTS: [[f32; 3]; 3] = [[0.299, 0.587, 0.114], [-0.16875, -0.33126, 0.5], [0.5, -0.41869, -0.08131]];

/// Returns the samples of line `line_index` in the order of `setup.pixels`. `read_row` returns the image row with an
/// index, which is RGB for the YUV formats.
pub fn arrange_samples(setup: &Setup, line_index: u32, read_row: impl Fn(u32) -> Vec<u16>) -> Vec<u16> {
    let convert = |component, rgb: &[&[u16]]| convert_to_ycc(component, rgb, setup.depth);
    match setup.pixels {
        Pixels::Yuyv | Pixels::Uyvy => {
            let convert_pair = |pair: &[u16]| {
                let [y0, y1] = [&pair[..3], &pair[3..]].map(|pixel| convert(0, &[pixel]));
                let [cb, cr] = [1, 2].map(|component| convert(component, &[pair]));
                if setup.pixels == Pixels::Yuyv { [y0, cb, y1, cr] } else { [cb, y0, cr, y1] }
            };
            read_row(line_index).chunks_exact(6).flat_map(convert_pair).collect()
        }
        Pixels::Yuv420 if line_index % 3 < 2 => {
            read_row(line_index - line_index / 3).chunks_exact(3).map(|pixel| convert(0, &[pixel])).collect()
        }
        Pixels::Yuv420 => {
            let upper_row = read_row(line_index / 3 * 2);
            let lower_row = read_row(line_index / 3 * 2 + 1);
            let cells = upper_row.chunks_exact(6).zip(lower_row.chunks_exact(6));
            cells.flat_map(|(upper, lower)| [1, 2].map(|component| convert(component, &[upper, lower]))).collect()
        }
        _ => read_row(line_index),
    }
}

/// Returns the mean of Y, Cb or Cr, for a `component` of 0, 1 or 2, over the pixels in `rgb_runs`.
fn convert_to_ycc(component: usize, rgb_runs: &[&[u16]], depth: u8) -> u16 {
    let weighted = rgb_runs.iter().copied().flatten().zip(YCC_WEIGHTS[component].iter().cycle());
    let sum: f32 = weighted.map(|(&sample, weight)| f32::from(sample) * weight).sum();
    let pixel_count = rgb_runs.len() * rgb_runs[0].len() / 3;
    let offset: u16 = if component == 0 { 0 } else { 1 << (depth - 1) };
    ((sum / pixel_count as f32 + f32::from(offset)).round() as u16).min(u16::MAX >> (16 - depth))
}

/// Writes `samples` to the start of `line`, as `setup.packing` and `setup.is_msb_aligned` specify.
pub fn pack_samples(setup: &Setup, samples: &[u16], line: &mut [u8]) {
    let bits = setup.packing.bits();
    let shift = if setup.is_msb_aligned { bits - setup.depth } else { 0 };
    let samples: Vec<_> = samples.iter().map(|sample| sample << shift).collect();
    let rgb565_words =
        samples.as_chunks().0.iter().map(|[red, green, blue]| red >> 3 << 11 | green >> 2 << 5 | blue >> 3);
    match setup.packing {
        Packing::U16 => write_words(samples.iter().copied(), u16::to_le_bytes, line),
        Packing::U16BigEndian => write_words(samples.iter().copied(), u16::to_be_bytes, line),
        Packing::Rgb565 => write_words(rgb565_words, u16::to_le_bytes, line),
        Packing::Rgb565BigEndian => write_words(rgb565_words, u16::to_be_bytes, line),
        packing => pack_mipi_groups(packing, &samples, line),
    }
}

fn write_words(words: impl Iterator<Item = u16>, to_bytes: fn(u16) -> [u8; 2], line: &mut [u8]) {
    line.as_chunks_mut().0.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = to_bytes(word));
}

/// A MIPI group has the top 8 bits of each of its samples, and then their remaining bits, first sample lowest.
fn pack_mipi_groups(packing: Packing, samples: &[u16], line: &mut [u8]) {
    let low_bit_count = packing.bits() - 8;
    let low_mask = (1 << low_bit_count) - 1;
    let bytes_per_group = packing.len(1);
    let samples_per_group = 8 * bytes_per_group / usize::from(packing.bits());
    for (bytes, group) in line.chunks_exact_mut(bytes_per_group).zip(samples.chunks(samples_per_group)) {
        let (high_bytes, low_bytes) = bytes.split_at_mut(samples_per_group);
        high_bytes.iter_mut().zip(group).for_each(|(byte, sample)| *byte = (sample >> low_bit_count) as u8);
        let low_bits = group.iter().rfold(0, |packed, &sample| packed << low_bit_count | u32::from(sample) & low_mask);
        low_bytes.copy_from_slice(&low_bits.to_le_bytes()[..low_bytes.len()]);
    }
}
