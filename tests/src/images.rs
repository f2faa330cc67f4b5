//! Synthetic test images, and conversions between sample layouts.

use jphast::{Component, Container, Decoder, Format, Image, Quantisation, Region, Settings};

/// A planar image with `i32` samples, which can represent every format.
pub type TestImage = Image<Vec<i32>>;

/// Returns an image whose samples are `sample(component_index, x, y)`, evaluated in raster order per component.
pub fn draw_image(format: Format, mut sample: impl FnMut(usize, u32, u32) -> i64) -> TestImage {
    draw_image_dyn(format, &mut sample)
}

/// The body of [`draw_image`], compiled once for all closures.
fn draw_image_dyn(format: Format, sample: &mut dyn FnMut(usize, u32, u32) -> i64) -> TestImage {
    let mut samples = Vec::new();
    for (component_index, &component) in format.components.iter().enumerate() {
        let [width, height] = format.size_of(component);
        for y in 0..height {
            samples.extend((0..width).map(|x| sample(component_index, x, y) as i32));
        }
    }
    Image::planar(format, samples).unwrap()
}

/// The statistics of a generated image.
#[derive(Clone, Copy, Debug)]
pub enum Content {
    /// Uniform noise over the full range.
    Noise,
    /// Only the minimum and the maximum value, at random.
    Extremes,
    /// Gradients and edges with low-level noise, which compress about as well as a photograph.
    Scene,
    /// Sparse impulses on a constant background.
    Impulses,
}

impl Content {
    /// All variants.
    pub const ALL: [Self; 4] = [Self::Noise, Self::Extremes, Self::Scene, Self::Impulses];
}

/// Returns an image that depends only on the arguments. Golden hashes depend on every sample, so the generator is a
/// fixed 64-bit LCG and not a library's.
pub fn generate_image(format: Format, content: Content, seed: u64) -> TestImage {
    let ranges: Vec<_> = format.components.iter().map(|component| component.range()).collect();
    let mut state = seed;
    draw_image(format, |component_index, x, y| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let random = (state >> 33) as i64;
        let (min, max) = ranges[component_index];
        let x = i64::from(x);
        let y = i64::from(y);
        let value_count = max - min + 1;
        let offset = match content {
            Content::Noise => random % value_count,
            Content::Extremes => random % 2 * (value_count - 1),
            Content::Impulses => (if random % 97 == 0 { random / 97 } else { value_count / 3 }) % value_count,
            Content::Scene => {
                let gradient = ((3 * x + (2 + component_index as i64) * y + x * y / 64) % 1024 - 512).abs() * 90;
                let noise = random % (1 + (x / 16 + y / 24) % 7 * 350);
                let edges = (x / 37 + y / 53) % 2 * 12000;
                (gradient + noise + edges) * value_count / 65536
            }
        };
        min + offset
    })
}

/// Returns a format of `component_count` unsigned components with `depth` bits each.
pub fn make_format(width: u32, height: u32, component_count: usize, depth: u8) -> Format {
    Format::new(width, height, vec![Component::unsigned(depth); component_count])
}

/// Returns the default settings with the quantisation step `step`, or lossless ones if `step` is 0.
pub fn settings_with_step(step: f32) -> Settings {
    let quantisation = if step == 0.0 { Quantisation::Lossless } else { Quantisation::Step(step) };
    Settings { quantisation, ..Settings::default() }
}

/// Returns lossless settings for a codestream without a container.
pub fn codestream_settings() -> Settings {
    Settings { container: Container::Codestream, ..Settings::default() }
}

/// Encodes `image`, and panics on an error.
#[track_caller]
pub fn encode_image(image: &TestImage, settings: &Settings) -> Vec<u8> {
    jphast::encode(image, settings).unwrap()
}

/// Decodes `data` with the default options, and panics on an error.
#[track_caller]
pub fn decode_image(data: &[u8]) -> TestImage {
    decode_planar(&mut Decoder::new(), data).unwrap()
}

/// Decodes `data` to a planar image, whichever layout `decoder` returns.
pub fn decode_planar(decoder: &mut Decoder, data: &[u8]) -> Result<TestImage, jphast::Error> {
    decoder.decode(data).map(|image| to_planar(&image))
}

/// Copies `image` to the planar layout.
pub fn to_planar(image: &Image<Vec<i32>>) -> TestImage {
    let samples = (0..image.format().components.len()).flat_map(|index| image.component(index)).collect();
    Image::planar(image.format().clone(), samples).unwrap()
}

/// Returns the samples of the component `index`.
pub fn component_samples(image: &TestImage, index: usize) -> Vec<i32> {
    image.component(index).collect()
}

/// Returns the samples of `image` in pixel order. Its components must have equal sizes.
pub fn interleave_samples<T: TryFrom<i32, Error: std::fmt::Debug>>(image: &TestImage) -> Vec<T> {
    let samples = image.samples();
    let component_count = image.format().components.len();
    let pixel_count = samples.len() / component_count;
    let planar_index = |index| index % component_count * pixel_count + index / component_count;
    (0..samples.len()).map(|index| samples[planar_index(index)].try_into().unwrap()).collect()
}

/// Returns the samples of `image` in `region`. The origin of the result is the region's position on the reference grid.
pub fn crop_region(image: &TestImage, region: Region) -> TestImage {
    let full = image.format();
    let origin = [full.origin[0] + region.x, full.origin[1] + region.y];
    let cropped = Format { width: region.width, height: region.height, origin, ..full.clone() };
    let mut samples = Vec::new();
    for (component, plane) in full.components.iter().zip(image.planes()) {
        let full_rect = component.within(full.area());
        let cropped_rect = component.within(cropped.area());
        let left = (cropped_rect.x.start - full_rect.x.start) as usize;
        for y in cropped_rect.y.range() {
            let start = plane.offset + (y - full_rect.y.start) as usize * plane.stride + left;
            samples.extend_from_slice(&image.samples()[start..][..cropped_rect.x.len() as usize]);
        }
    }
    Image::planar(cropped, samples).unwrap()
}

/// Returns the centre of `image`, at most `max_side` pixels wide and high, at the same origin. The components must have
/// equal sizes.
pub fn crop_centre(image: &TestImage, max_side: u32) -> TestImage {
    let full = image.format();
    let width = full.width.min(max_side);
    let height = full.height.min(max_side);
    let region = Region { x: (full.width - width) / 2, y: (full.height - height) / 2, width, height };
    Image::planar(Format { width, height, ..full.clone() }, crop_region(image, region).into_samples()).unwrap()
}
