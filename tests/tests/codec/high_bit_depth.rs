//! Integer samples of up to 32 bits, and floating-point samples.

use fastrand::Rng;
use jphast::{
    Backend, Component, ConfigError, Decoder, Encoder, Error, Format, Image, LayoutError, Quantisation, Sample,
    Settings, f16,
};
use jphast_core::Request;
use jphast_tests::decode_paths::decode_on_all_paths;
use jphast_tests::images::{
    Content, TestImage, codestream_settings, crop_region, decode_image, draw_image, encode_image, generate_image,
    settings_with_step,
};
use jphast_tests::metrics::peak_error;
use jphast_tests::random::{check_random_cases, choose};
use jphast_tests::random_images::{RandomImage, random_region};
use jphast_tests::reference_codecs::CppProgram;
use jphast_tests::streaming::{decode_with_core, encode_in_strips, encode_with_core};
use jphast_tests::{assert_error, assert_error_contains, instruction_sets};

fn generate_case(rng: &mut Rng) -> RandomImage {
    let mut case = RandomImage::new(rng, 1..90);
    let depths = [32, 16, rng.u8(25..=32)];
    let depth = choose(rng, &depths);
    for component in &mut case.format.components {
        // `TestImage` cannot represent unsigned 32-bit samples. Components that were identical stay identical.
        let signed = component.signed || depth == 32;
        *component = Component { depth, signed, float: signed && component.depth % 2 == 0, ..*component };
    }
    case.settings.quantisation = Quantisation::Lossless;
    case
}

#[test]
fn round_trips_on_all_paths() {
    check_random_cases(100, generate_case, |case, rng| {
        let settings = &case.settings;
        let image = case.generate();
        let data = encode_image(&image, settings);
        assert!(encode_in_strips(&mut Encoder::new(settings.clone()), &image, true).unwrap() == data);

        let decoded = decode_on_all_paths(&data, Request::default(), rng.usize(1..4)).unwrap().image;
        assert_eq!(decoded.format().components, image.format().components);
        assert!(decoded.samples() == image.samples());
        let region = random_region(image.format(), rng);
        let request = Request { region: Some(region), ..Request::default() };
        let expected_region = crop_region(&decoded, region);
        assert!(decode_on_all_paths(&data, request, rng.usize(1..4)).unwrap().image == expected_region, "{region}");

        for (simd, thread_count) in instruction_sets().into_iter().zip(1..) {
            let mut encoder = Encoder::new(settings.clone()).simd(simd).threads(thread_count);
            assert!(encoder.encode(&image).unwrap() == data, "{simd:?}");
            if !settings.framing.tlm {
                assert!(encode_with_core(&image, settings, simd, None).unwrap() == data, "{simd:?}");
            }
            assert!(decode_with_core(&data, Request::default(), simd).unwrap() == decoded, "{simd:?}");
            assert!(decode_with_core(&data, request, simd).unwrap() == expected_region, "{region} on {simd:?}");
        }
    });
}

/// Checks that the interleaved `samples`, in rows of 64 pixels, round-trip bit for bit.
fn check_round_trip<T: Sample>(component: Component, component_count: usize, samples: &[T]) {
    let height = (samples.len() / 64 / component_count) as u32;
    let format = Format::new(64, height, vec![component; component_count]);
    let data = jphast::encode(&Image::interleaved(format.clone(), samples).unwrap(), &Settings::default()).unwrap();
    let decoded = jphast::decode::<T>(&data).unwrap();
    assert_eq!(*decoded.format(), format);
    assert!(bytemuck::cast_slice::<T, u8>(decoded.samples()) == bytemuck::cast_slice::<T, u8>(samples), "{format:?}");
}

#[test]
fn preserves_every_bit_of_floats() {
    let mut rng = Rng::with_seed(3);
    // Zero, a subnormal, infinity, a signalling NaN and two quiet NaNs.
    let special_bits = [0, 1, 0x7F80_0000, 0x7F80_0001, 0x7FC1_2345, 0x7FFF_FFFF];
    let mut generate_bits =
        || if rng.bool() { rng.u32(..) } else { choose(&mut rng, &special_bits) | rng.u32(..2) << 31 };
    let singles: Vec<_> = (0..64 * 60).map(|_| f32::from_bits(generate_bits())).collect();
    // An odd multiplier permutes all 16-bit patterns.
    let halves: Vec<_> = (0..3 << 16).map(|index: u32| f16::from_bits(index.wrapping_mul(40503) as u16)).collect();
    for component_count in [1, 3, 4] {
        check_round_trip(Component::float(32), component_count, &singles);
        check_round_trip(Component::float(16), component_count, &halves);
        check_round_trip(Component::unsigned(32), component_count, bytemuck::cast_slice::<_, u32>(&singles));
    }
}

#[test]
fn round_trips_the_maximum_gain_of_32_bit_samples() {
    for side_log2 in 0..3 {
        let chequerboard = draw_image(Format::new(128, 128, vec![Component::signed(32); 3]), |c, x, y| {
            let is_even = ((x >> side_log2) + (y >> side_log2)).is_multiple_of(2);
            i64::from(if is_even == (c == 1) { i32::MAX } else { i32::MIN })
        });
        let levels = side_log2 + 1;
        let data = encode_image(&chequerboard, &Settings { levels, ..Settings::default() });
        assert!(decode_image(&data) == chequerboard, "{levels} levels");
    }
}

#[test]
fn rejects_mismatched_sample_types() {
    let encode = |component| {
        encode_image(&generate_image(Format::new(9, 9, vec![component]), Content::Scene, 1), &Settings::default())
    };
    let floats = encode(Component::float(32));
    let integers = encode(Component::unsigned(8));
    assert_error_contains(jphast::decode::<u32>(&floats), "u32 cannot hold the float 32-bit samples of component 0");
    assert_error!(jphast::decode::<f16>(&floats), Error::Layout(LayoutError::SampleType { .. }));
    assert_error!(jphast::decode::<f32>(&integers), Error::Layout(LayoutError::SampleType { .. }));
}

#[test]
fn rejects_lossy_coding_of_floats_and_of_more_than_24_bits() {
    for component in [Component::float(32), Component::unsigned(25)] {
        let image = generate_image(Format::new(9, 9, vec![component]), Content::Scene, 1);
        let result = Encoder::new(settings_with_step(0.001)).backend(Backend::Cpu).encode(&image);
        assert_error!(result, Error::Config(ConfigError::TooDeepForLoss { .. }));
    }
}

/// Returns smooth `f32` samples from `mean - 1` to `mean + 1`.
fn draw_smooth_floats(component_count: usize, mean: f32) -> TestImage {
    draw_image(Format::new(150, 131, vec![Component::float(32); component_count]), |c, x, y| {
        let value = (x as f32 / 17.0 + c as f32).sin() * (y as f32 / 11.0).cos() + mean;
        (value.to_bits() as i32).into()
    })
}

#[test]
fn smooth_floats_use_the_vector_decoder() {
    let mut decoder = Decoder::new();
    decoder.decode::<f32>(&encode_image(&draw_smooth_floats(3, 1.5), &Settings::default())).unwrap();
    if jphast::default_simd().unwrap().name() != "scalar" {
        // Each component's LL block contains the exponents, and has too many bit-planes for the vector decoder.
        assert!(decoder.portable_blocks() <= 3, "{} blocks used the portable decoder", decoder.portable_blocks());
    }
}

/// Runs `openjph_planes.cpp`.
struct OpenJphLibrary {
    program: CppProgram,
}

impl OpenJphLibrary {
    fn convert(&self, input: &[u8], arguments: &str) -> Vec<u8> {
        std::fs::write(self.program.path("in"), input).unwrap();
        self.program.run("in".as_ref(), arguments);
        std::fs::read(self.program.path("out")).unwrap()
    }

    /// Encodes losslessly if `step` is 0.
    fn encode(&self, image: &TestImage, step: f32) -> Vec<u8> {
        let Format { width, height, components, .. } = image.format();
        let component_count = components.len();
        let depth = components[0].depth;
        let signed = u8::from(components[0].signed);
        let float = u8::from(components[0].float);
        let arguments = format!("out {width} {height} {component_count} {depth} {signed} {float} {step}");
        self.convert(bytemuck::cast_slice(image.samples()), &arguments)
    }

    fn decode(&self, data: &[u8]) -> Vec<i32> {
        bytemuck::pod_collect_to_vec(&self.convert(data, "out"))
    }
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn exchanges_high_bit_depths_with_openjph() {
    let openjph = OpenJphLibrary { program: CppProgram::build("openjph_planes.cpp") };
    let mut images = vec![draw_smooth_floats(1, 0.0), draw_smooth_floats(3, 0.3)];
    for component in [Component::float(32), Component::float(16), Component::signed(32), Component::unsigned(31)] {
        for (count, content) in
            [(1, Content::Noise), (3, Content::Noise), (3, Content::Extremes), (1, Content::Impulses)]
        {
            images.push(generate_image(Format::new(70, 67, vec![component; count]), content, 5));
        }
    }
    for image in images {
        let format = image.format();
        assert!(openjph.decode(&encode_image(&image, &codestream_settings())) == image.samples(), "{format:?}");
        assert!(decode_image(&openjph.encode(&image, 0.0)) == image, "{format:?}");
    }

    let lossy = openjph.encode(&draw_smooth_floats(3, 1.5), 1e-5);
    let error = peak_error(decode_image(&lossy).samples(), &openjph.decode(&lossy));
    assert!(error < 1 << 12, "the decoders differ by {error}, which is more than a tenth of the step");
}
