//! Samples packed at any depth, high bit first, with each row starting at a byte boundary, as in TIFF and PNG.

use jphast::{Component, SampleType};

/// Returns the bytes that a sample of `component` takes in memory.
pub fn count_sample_bytes(component: Component) -> usize {
    usize::from(SampleType::from_component(component).component().depth / 8)
}

/// Whether samples of `component` take fewer bits in a file than in memory.
pub fn is_packed(component: Component) -> bool {
    usize::from(component.depth) != 8 * count_sample_bytes(component)
}

/// Returns the sample in `bytes`, which are 1, 2 or 4 in native byte order.
#[inline(always)]
pub fn load_sample(bytes: &[u8]) -> u32 {
    match *bytes {
        [byte] => byte.into(),
        [first, second] => u16::from_ne_bytes([first, second]).into(),
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}

/// Writes the low bits of `sample` to `bytes`, which are 1, 2 or 4 in native byte order.
#[inline(always)]
pub fn store_sample(sample: u32, bytes: &mut [u8]) {
    match bytes.len() {
        1 => bytes[0] = sample as u8,
        2 => bytes.copy_from_slice(&(sample as u16).to_ne_bytes()),
        _ => bytes.copy_from_slice(&sample.to_ne_bytes()),
    }
}

/// Unpacks one row from `packed` into `samples`.
pub fn unpack_row(packed: &[u8], component: Component, samples: &mut [u8]) {
    match count_sample_bytes(component) {
        1 => unpack_row_as::<1>(packed, component, samples),
        2 => unpack_row_as::<2>(packed, component, samples),
        _ => unpack_row_as::<4>(packed, component, samples),
    }
}

fn unpack_row_as<const SAMPLE_LEN: usize>(packed: &[u8], component: Component, samples: &mut [u8]) {
    let depth = u32::from(component.depth);
    let mut bytes = packed.iter();
    // The `bit_count` highest bits are valid.
    let mut buffer = 0u64;
    let mut bit_count = 0;
    for sample in samples.as_chunks_mut::<SAMPLE_LEN>().0 {
        while bit_count < depth {
            buffer |= u64::from(*bytes.next().unwrap_or(&0)) << (56 - bit_count);
            bit_count += 8;
        }
        let value = if component.signed { (buffer as i64 >> (64 - depth)) as u64 } else { buffer >> (64 - depth) };
        store_sample(value as u32, sample);
        buffer <<= depth;
        bit_count -= depth;
    }
}

/// Packs `samples`, which are complete rows of `row_sample_count` samples.
pub fn pack_rows(samples: &[u8], row_sample_count: usize, component: Component) -> Vec<u8> {
    match count_sample_bytes(component) {
        1 => pack_rows_as::<1>(samples, row_sample_count, component.depth.into()),
        2 => pack_rows_as::<2>(samples, row_sample_count, component.depth.into()),
        _ => pack_rows_as::<4>(samples, row_sample_count, component.depth.into()),
    }
}

fn pack_rows_as<const SAMPLE_LEN: usize>(samples: &[u8], row_sample_count: usize, depth: u32) -> Vec<u8> {
    let mut packed = Vec::new();
    for row in samples.as_chunks::<SAMPLE_LEN>().0.chunks(row_sample_count) {
        let mut buffer = 0u64;
        let mut bit_count = 0;
        for sample in row {
            buffer |= u64::from(load_sample(sample)) << (64 - depth) >> bit_count;
            bit_count += depth;
            while bit_count >= 8 {
                packed.push((buffer >> 56) as u8);
                buffer <<= 8;
                bit_count -= 8;
            }
        }
        packed.extend((bit_count > 0).then_some((buffer >> 56) as u8));
    }
    packed
}
