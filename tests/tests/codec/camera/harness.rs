//! Generates sensor data, and runs the camera encoder on it.

use fastrand::Rng;
use jphast::{Bayer, Container, Format, Simd};
use jphast_core::block::Coefficient;
use jphast_core::camera::{self, Packing, Pixels, Setup, Status};
use jphast_tests::images::{Content, TestImage, draw_image, generate_image};
use jphast_tests::random::choose;

pub fn make_setup_format(setup: &Setup) -> Format {
    let info = setup.image_info();
    Format { colour: info.colour, ..Format::new(setup.width, setup.height, info.components.to_vec()) }
}

pub fn get_sample(image: &TestImage, component_index: usize, x: usize, y: usize) -> i32 {
    let plane = image.planes()[component_index];
    image.samples()[plane.offset + y * plane.stride + x]
}

fn is_rgb565(setup: &Setup) -> bool {
    matches!(setup.packing, Packing::Rgb565 | Packing::Rgb565BigEndian)
}

/// Returns an image that the sensor of `setup` can send.
pub fn generate_sensor_image(setup: &Setup, content: Content, seed: u64) -> TestImage {
    let image = generate_image(make_setup_format(setup), content, seed);
    if !is_rgb565(setup) {
        return image;
    }
    draw_image(make_setup_format(setup), |c, x, y| {
        let bit_count = [5, 6, 5][c];
        let field = get_sample(&image, c, x as usize, y as usize) >> (setup.depth - bit_count);
        // The field, followed by as many of its high bits as fit.
        ((field << bit_count | field) >> (2 * bit_count - setup.depth)).into()
    })
}

/// Returns the samples of each line that a sensor sends for `image`.
fn list_sensor_lines(setup: &Setup, image: &TestImage) -> Vec<Vec<i32>> {
    let luma_parity = usize::from(setup.pixels == Pixels::Uyvy);
    let indices = 0..setup.width as usize * setup.pixels.samples_per_pixel();
    let mut lines = Vec::new();
    for y in 0..setup.height as usize {
        let samples = indices.clone().map(|index| match setup.pixels {
            Pixels::Rgb => get_sample(image, index % 3, index / 3, y),
            Pixels::Yuyv | Pixels::Uyvy if index % 2 == luma_parity => get_sample(image, 0, index / 2, y),
            Pixels::Yuyv | Pixels::Uyvy => get_sample(image, 1 + index / 2 % 2, index / 4, y),
            _ => get_sample(image, 0, index, y),
        });
        lines.push(samples.collect());
        if setup.pixels == Pixels::Yuv420 && y % 2 == 1 {
            lines.push(indices.clone().map(|index| get_sample(image, 1 + index % 2, index / 2, y / 2)).collect());
        }
    }
    lines
}

/// Packs a group of MIPI CSI-2: the high bytes of its samples, and then their low bits. Padding samples are all ones.
fn pack_mipi_group(samples: &[i32], group_len: usize, low_bit_count: usize) -> Vec<u8> {
    let padded = || samples.iter().copied().chain(std::iter::repeat(-1)).take(group_len);
    let low_bits: i32 = padded()
        .zip((0..).step_by(low_bit_count))
        .map(|(value, shift)| (value & !(-1 << low_bit_count)) << shift)
        .sum();
    let low_bytes = low_bits.to_le_bytes().into_iter().take(group_len * low_bit_count / 8);
    padded().map(|value| (value >> low_bit_count) as u8).chain(low_bytes).collect()
}

fn pack_line(setup: &Setup, mut samples: Vec<i32>) -> Vec<u8> {
    if is_rgb565(setup) {
        let field = |value: i32, bit_count: u8| value >> (setup.depth - bit_count);
        samples =
            samples.chunks(3).map(|rgb| field(rgb[0], 5) << 11 | field(rgb[1], 6) << 5 | field(rgb[2], 5)).collect();
    } else if setup.is_msb_aligned {
        samples.iter_mut().for_each(|value| *value <<= setup.packing.bits() - setup.depth);
    }
    let pack_mipi = |len, bits| samples.chunks(len).flat_map(|group| pack_mipi_group(group, len, bits)).collect();
    let words = samples.iter().map(|&value| value as u16);
    match setup.packing {
        Packing::U8 => words.map(|word| word as u8).collect(),
        Packing::U16 | Packing::Rgb565 => words.flat_map(u16::to_le_bytes).collect(),
        Packing::U16BigEndian | Packing::Rgb565BigEndian => words.flat_map(u16::to_be_bytes).collect(),
        Packing::Raw10 => pack_mipi(4, 2),
        Packing::Raw12 => pack_mipi(2, 4),
        _ => pack_mipi(4, 6),
    }
}

/// Returns the bytes that a sensor sends for `image`. It shares no code with the encoder's unpacking.
pub fn pack_sensor_lines(setup: &Setup, image: &TestImage) -> Vec<u8> {
    let mut bytes = Vec::new();
    for samples in list_sensor_lines(setup, image) {
        bytes.resize(bytes.len().next_multiple_of(setup.line_stride.max(1) as usize), 0xFF);
        bytes.extend(pack_line(setup, samples));
    }
    bytes
}

#[derive(Debug, PartialEq)]
pub struct EncodedFrame {
    pub data: Vec<u8>,
    pub is_lossless: bool,
    pub has_reduced_quality: bool,
}

/// Encodes half a frame, restarts, and encodes `input` in chunks of random lengths below `chunk_len_limit`. The
/// workspace is misaligned and has exactly the required size.
pub fn encode_frame_as<T: Coefficient>(
    setup: &Setup,
    simd: Simd,
    mut input: &[u8],
    chunk_len_limit: usize,
) -> Result<EncodedFrame, camera::Error> {
    let mut workspace = vec![0x5B; setup.workspace_len(simd) + 1];
    let mut rng = Rng::with_seed(chunk_len_limit as u64);
    let mut encoder = camera::Encoder::<T>::new(setup, simd, &mut workspace[1..])?;
    encoder.encode(&input[..input.len() / 2], &mut vec![0; input.len() / 8])?;
    encoder.restart();
    let mut data = Vec::new();
    let mut buffer = vec![0; chunk_len_limit];
    loop {
        let chunk = &input[..rng.usize(..chunk_len_limit).min(input.len())];
        let output = &mut buffer[..rng.usize(..chunk_len_limit)];
        let progress = encoder.encode(chunk, output)?;
        data.extend_from_slice(&output[..progress.written]);
        input = &input[progress.consumed..];
        match progress.status {
            Status::NeedsInput => assert_eq!(progress.consumed, chunk.len()),
            Status::OutputFull => assert_eq!(progress.written, output.len()),
            Status::Done { is_lossless } => {
                return Ok(EncodedFrame { data, is_lossless, has_reduced_quality: encoder.has_reduced_quality() });
            }
        }
    }
}

/// Calls [`encode_frame_as`] with the coefficient type that `setup` requires.
pub fn encode_frame(
    setup: &Setup,
    simd: Simd,
    input: &[u8],
    chunk_len_limit: usize,
) -> Result<EncodedFrame, camera::Error> {
    let encode = if setup.has_i16_coefficients() { encode_frame_as::<i16> } else { encode_frame_as::<i32> };
    encode(setup, simd, input, chunk_len_limit)
}

pub fn generate_setup(rng: &mut Rng) -> Setup {
    let pixels = match rng.bool() {
        true => Pixels::Bayer(choose(rng, &Bayer::ALL)),
        false => choose(rng, &[Pixels::Grey, Pixels::Rgb, Pixels::Rgb, Pixels::Yuyv, Pixels::Uyvy, Pixels::Yuv420]),
    };
    let [mut width, mut height] = match rng.u8(..7) {
        0..4 => [rng.u32(1..40), rng.u32(1..90)],
        4..6 => [rng.u32(1..200), rng.u32(1..90)],
        _ => [rng.u32(500..2200), rng.u32(1..40)],
    };
    if !matches!(pixels, Pixels::Grey | Pixels::Rgb) {
        width = width.next_multiple_of(2);
    }
    if matches!(pixels, Pixels::Bayer(_) | Pixels::Yuv420) {
        height = height.next_multiple_of(2);
    }
    let packings = [Packing::U8, Packing::Raw10, Packing::Raw12, Packing::Raw14, Packing::U16, Packing::U16BigEndian];
    let rgb_packings = [Packing::U8, Packing::Rgb565, Packing::Rgb565BigEndian];
    let is_rgb_packing = pixels == Pixels::Rgb && rng.bool();
    let base = Setup::new(width, height, pixels, choose(rng, if is_rgb_packing { &rgb_packings } else { &packings }));
    let unused_bits = if rng.bool() { 0 } else { rng.u8(..if is_rgb565(&base) { 3 } else { 8 }) };
    let stripe = choose(rng, &[0, 0, 4, 8, 16, 32]);
    Setup {
        depth: base.depth - unused_bits,
        is_msb_aligned: rng.bool(),
        line_stride: if rng.bool() { 0 } else { base.line_len() as u32 + rng.u32(..9) },
        levels: rng.u8(..=if stripe == 4 { 2 } else { 3 }),
        stripe,
        container: choose(rng, &[Container::Jph, Container::Codestream]),
        ..base
    }
}
