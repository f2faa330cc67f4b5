//! Small test images, and a PNG encoder and decoder that are independent of the command's.

pub use png::{BitDepth, ColorType};

/// A 2x2 PGM whose samples include the bytes for LF and space.
pub const GREY_PGM: &[u8] = b"P5\n2 2\n255\n\x0A\x20\x00\xFF";

#[derive(Debug, PartialEq)]
pub struct DecodedPng {
    pub colour_type: ColorType,
    pub depth: BitDepth,
    /// The rows as they are stored: packed, and big-endian.
    pub data: Vec<u8>,
}

/// Returns a 3x2 PNG with the rows in `data`. `configure` may add chunks.
pub fn make_png(
    colour_type: ColorType,
    depth: BitDepth,
    data: &[u8],
    configure: impl FnOnce(&mut png::Encoder<&mut Vec<u8>>),
) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 3, 2);
    encoder.set_color(colour_type);
    encoder.set_depth(depth);
    configure(&mut encoder);
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    file
}

pub fn decode_png(file: &[u8]) -> DecodedPng {
    let mut reader = png::Decoder::new(std::io::Cursor::new(file)).read_info().unwrap();
    let mut data = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut data).unwrap();
    let (colour_type, depth) = reader.output_color_type();
    DecodedPng { colour_type, depth, data }
}

/// Returns 8-bit samples that differ from their neighbours.
pub fn make_pattern_samples(width: usize, height: usize) -> Vec<u8> {
    let make_row = |y| (0..width).map(|x| (x * 7 + y * 13 + (y * width + x) % 5) as u8).collect::<Vec<_>>();
    // The pattern repeats after this many rows, so a tall image is built by copying them.
    const PERIOD: usize = 256 * 5;
    let mut samples =
        (0..height.min(PERIOD)).map(make_row).collect::<Vec<_>>().concat().repeat(height.div_ceil(PERIOD));
    samples.truncate(width * height);
    samples
}

/// Returns a PGM of [`make_pattern_samples`].
pub fn make_pattern_pgm(width: usize, height: usize) -> Vec<u8> {
    [format!("P5\n{width} {height}\n255\n").into_bytes(), make_pattern_samples(width, height)].concat()
}

/// Returns an 8-bit PPM of a gradient with noise.
pub fn make_textured_ppm(width: usize, height: usize) -> Vec<u8> {
    let make_sample = |index: usize| {
        let pixel_index = index / 3;
        (pixel_index % width + pixel_index / width + index * index % 23) as u8
    };
    format!("P6\n{width} {height}\n255\n").bytes().chain((0..3 * width * height).map(make_sample)).collect()
}
