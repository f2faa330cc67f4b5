//! The GPU encoder produces the same bytes and errors as the CPU encoder.

use crate::device::{check_random_images, list_block_size_cases, run_on_gpu, select_size};
use jphast::cuda::{DeviceSamples, cust};
use jphast::{
    Backend, CodeBlock, Component, EncodeInput, Encoder, Error, Format, Framing, GpuOptions, Image, Plane, Route,
    Sample,
};
use jphast::{Bayer, Coding, Colour, Settings, Shape};
use jphast_core::block::{self, Block, Portable, SLOT_LEN};
use jphast_tests::assert_error;
use jphast_tests::blocks::OwnedSegments;
use jphast_tests::data::{list_real_images, load_image};
use jphast_tests::edge_cases::{range_limits, thin_resolutions};
use jphast_tests::images::{Content, crop_centre, generate_image, interleave_samples, make_format, settings_with_step};
use jphast_tests::kernel_vectors::{decode_base64, load_block_cases};
use jphast_tests::random::check_random_cases;
use jphast_tests::random_blocks::{RandomBlock, random_batch};
use jphast_tests::random_images::RandomImage;

/// The value of `wave_bytes` that selects the default batch size.
const DEFAULT_BATCH: u32 = 0;

fn make_encoder(settings: &Settings, backend: Backend) -> Encoder {
    Encoder::new(settings.clone()).backend(backend)
}

/// Encodes `frames` in GPU batches of `wave_bytes`, and compares each result with the CPU's.
fn compare_batch(frames: &[&dyn EncodeInput], settings: &Settings, wave_bytes: u32) {
    let mut gpu = make_encoder(settings, Backend::Cuda).gpu(GpuOptions { wave_bytes, ..GpuOptions::default() });
    let mut cpu = make_encoder(settings, Backend::Cpu);
    let gpu_results: Vec<_> = gpu.encode_all(frames).collect();
    assert_eq!(gpu_results.len(), frames.len());
    for (index, results) in gpu_results.into_iter().zip(cpu.encode_all(frames)).enumerate() {
        match results {
            (Ok(actual), Ok(expected)) => {
                assert!(actual.file == expected.file, "frame {index} differs");
                assert_eq!(actual.route, Route::Gpu(0), "frame {index}");
            }
            (actual, expected) => assert_eq!(format!("{:?}", actual.err()), format!("{:?}", expected.err())),
        }
    }
}

fn compare_frame(frame: &dyn EncodeInput, settings: &Settings) {
    compare_batch(&[frame], settings, DEFAULT_BATCH);
}

fn encode_blocks(blocks: &[CodeBlock], backend: Backend) -> Result<Vec<OwnedSegments>, Error> {
    Ok(make_encoder(&Settings::default(), backend).encode_blocks(blocks)?.segments().map(OwnedSegments::from).collect())
}

#[test]
fn matches_cpu_for_presets() {
    let [first, second] = [1, 2].map(|seed| generate_image(make_format(70, 50, 3, 8), Content::Scene, seed));
    let frames: [&dyn EncodeInput; 2] = [&first, &second];
    run_on_gpu(|| {
        for name in Settings::PRESETS {
            let settings = Settings::preset(name).unwrap();
            // Equal errors on both backends would pass the comparison.
            jphast::encode(&first, &settings).expect(name);
            compare_batch(&frames[..select_size(2, 1)], &settings, DEFAULT_BATCH);
        }
    });
}

/// With a batch for each tile, the host concatenates the tiles. With one batch, the GPU writes the complete file.
#[test]
fn matches_cpu_for_all_marker_options() {
    let [first, second] = [1, 2].map(|seed| generate_image(make_format(20, 9, 1, 8), Content::Noise, seed));
    let precincts = jphast::Precincts::from_slice(&[[8, 8]]).unwrap();
    let tiled = Settings { levels: 1, tile: Some([16, 16]), precincts, ..Settings::default() };
    run_on_gpu(|| {
        for option_bits in 0..16 {
            let [tlm, plt, sop, tile_parts] = [0, 1, 2, 3].map(|bit| option_bits >> bit & 1 == 1);
            let framing = Framing { tlm, plt, sop, tile_parts, open_ended: !tlm && plt };
            let settings = Settings { framing, ..tiled.clone() };
            compare_batch(&[&first, &second], &settings, 1);
            compare_batch(&[&first, &second], &settings, DEFAULT_BATCH);
        }
    });
}

#[test]
fn matches_codeblock_vectors() {
    let cases: Vec<_> = load_block_cases().into_iter().map(|case| (case.values(), case)).collect();
    let mut blocks = Vec::new();
    let mut expected = Vec::new();
    let mut too_large = Vec::new();
    for (values, case) in &cases {
        let Ok(shape) = Shape::new(case.width, case.height) else { continue };
        let Ok(block) = CodeBlock::new(values, (0, case.stride), shape, case.coding()) else { continue };
        match Portable::new().encode(
            &Block::new(&values[..], shape, case.stride).unwrap(),
            case.coding(),
            &mut [0; SLOT_LEN],
        ) {
            Ok(segments) => {
                if case.code == 0 {
                    assert_eq!(segments.cleanup, &decode_base64(&case.data)[..case.cleanup_len], "{}", case.name);
                }
                blocks.push(block);
                expected.push((&case.name, OwnedSegments::from(segments)));
            }
            Err(cause) => too_large.push((block, cause)),
        }
    }
    assert!(blocks.len() > 100, "only {} vectors are valid", blocks.len());
    assert_ne!(too_large.len(), 0);
    run_on_gpu(|| {
        let actual = encode_blocks(&blocks, Backend::Cuda).unwrap();
        assert_eq!(actual.len(), expected.len());
        actual.iter().zip(&expected).for_each(|(actual, (name, coded))| assert_eq!(actual, coded, "{name}"));
        for (block, expected) in too_large {
            let result = encode_blocks(&[blocks[0], block], Backend::Cuda);
            assert_error!(result, Error::Block { index: 1, cause } if cause == expected);
        }
    });
}

/// Encodes `cases` as one batch on each backend. Blocks of up to 15 bit-planes are passed as `i16`.
fn compare_random_blocks(cases: &[RandomBlock]) {
    let samples: Vec<_> = cases.iter().map(RandomBlock::generate_samples).collect();
    let i16_values: Vec<Vec<_>> =
        samples.iter().map(|samples| samples.values.iter().map(|&value| value as i16).collect()).collect();
    let make_block = |(index, case): (usize, &RandomBlock)| {
        let layout = (0, samples[index].stride);
        match case.coding.planes {
            ..16 => CodeBlock::new(&i16_values[index], layout, case.shape, case.coding).unwrap(),
            _ => CodeBlock::new(&samples[index].values, layout, case.shape, case.coding).unwrap(),
        }
    };
    let blocks: Vec<_> = cases.iter().enumerate().map(make_block).collect();
    let expected: Vec<_> = cases.iter().map(RandomBlock::encode).collect();
    for backend in [Backend::Cuda, Backend::Cpu] {
        assert!(encode_blocks(&blocks, backend).unwrap() == expected, "the segments from {backend:?} differ");
    }
}

#[test]
fn matches_cpu_for_random_blocks() {
    let batch_count = select_size(50, 15);
    run_on_gpu(|| {
        check_random_cases(batch_count, |rng| random_batch(rng, 31), |cases, _| compare_random_blocks(cases))
    });
}

/// The kernel checks the length of each bit stream against its region of the block's output slot.
#[test]
fn longest_bit_streams_fit_their_regions() {
    const SAMPLE_COUNT: usize = 4096;
    let shape = Shape::new(4, SAMPLE_COUNT / 4).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    // If only top left samples are significant, every context is 0, so each quad has a MEL symbol.
    let is_top_left = |index: usize| matches!(index % 8, 0 | 2);
    let longest_mel = (0..SAMPLE_COUNT).map(|index| 2 * i32::from(is_top_left(index) && rng.u8(..5) < 2)).collect();
    // Runs of -1 code as all ones in SigProp, which maximises the stuffing.
    let mut longest_sig_prop = vec![-1; SAMPLE_COUNT];
    longest_sig_prop[0] = 2;
    let longest_mag_ref = vec![3; SAMPLE_COUNT];
    let longest_mag_sgn = vec![-i32::MAX; SAMPLE_COUNT];
    let cases = [(longest_mel, 2), (longest_sig_prop, 2), (longest_mag_ref, 2), (longest_mag_sgn, 31)];
    let blocks = cases.each_ref().map(|(samples, planes)| {
        let coding = Coding { planes: *planes, cleanup_plane: 1, passes: 3, causal: false };
        CodeBlock::new(samples, (0, 4), shape, coding).unwrap()
    });
    let expected = encode_blocks(&blocks, Backend::Cpu).unwrap();
    run_on_gpu(|| assert!(encode_blocks(&blocks, Backend::Cuda).unwrap() == expected, "the segments differ"));
}

#[test]
fn matches_cpu_for_bayer_images() {
    check_random_images(
        select_size(24, 10),
        |rng| RandomImage::new_bayer(rng, 1..40),
        |case| {
            compare_frame(&case.generate(), &case.settings);
        },
    );
    let mut bayer_image = generate_image(
        Format { colour: Colour::Bayer(Bayer::Gbrg), ..make_format(260, select_size(70, 18), 1, 12) },
        Content::Scene,
        0,
    );
    run_on_gpu(|| {
        compare_frame(&bayer_image, &Settings::camera());
        // This sample exceeds the 12-bit range.
        bayer_image.samples_mut()[261] = 4096;
        compare_frame(&bayer_image, &Settings::camera());
    });
}

#[test]
fn matches_cpu_for_random_images() {
    let generate = |rng: &mut fastrand::Rng| match rng.u8(..9) {
        0..4 => RandomImage::new(rng, 1..13),
        4..8 => RandomImage::new(rng, 1..60),
        _ => RandomImage::new(rng, 100..200),
    };
    check_random_images(select_size(100, 45), generate, |case| {
        compare_frame(&case.generate(), &case.settings);
    });
}

#[test]
fn matches_cpu_for_every_block_size() {
    run_on_gpu(|| {
        for (format, settings) in list_block_size_cases() {
            compare_frame(&generate_image(format, Content::Scene, 1), &settings);
        }
    });
}

/// Impulses leave parts of the tag trees empty, and hundreds of blocks make headers that need bit stuffing.
#[test]
fn matches_cpu_for_long_packet_headers() {
    let format = make_format(290, select_size(130, 42), 1, 16);
    let [sparse, dense] =
        [Content::Impulses, Content::Extremes].map(|content| generate_image(format.clone(), content, 2));
    let settings = Settings { block: [4, 4], levels: 1, ..Settings::default() };
    run_on_gpu(|| compare_batch(&[&sparse, &dense], &settings, u32::MAX));
}

#[test]
fn matches_cpu_for_edge_cases() {
    let cases = [range_limits(), thin_resolutions()].into_iter().flatten();
    run_on_gpu(|| cases.for_each(|(image, settings)| compare_frame(&image, &settings)));
}

/// Returns an interleaved image with three samples of padding before each row.
fn make_padded_image<T: Sample + TryFrom<i32, Error: std::fmt::Debug>>(
    component: Component,
    component_count: usize,
) -> Image<Vec<T>> {
    let image = generate_image(Format::new(131, 9, vec![component; component_count]), Content::Noise, 3);
    let gap = [T::zeroed(); 3];
    let samples =
        interleave_samples::<T>(&image).chunks(131 * component_count).flat_map(|row| [&gap, row].concat()).collect();
    Image::strided(image.format().clone(), samples, vec![Plane { offset: 3, stride: 131 * component_count + 3 }])
        .unwrap()
}

#[test]
fn matches_cpu_for_mixed_formats_at_any_batch_size() {
    let mut out_of_range = make_padded_image::<u16>(Component::unsigned(10), 3);
    out_of_range.samples_mut()[2000] = 1024;
    let mut negative = make_padded_image::<i8>(Component::unsigned(5), 1);
    negative.samples_mut()[3] = -1;
    let frames: [Box<dyn EncodeInput>; _] = [
        Box::new(make_padded_image::<u8>(Component::unsigned(8), 3)),
        Box::new(out_of_range),
        Box::new(make_padded_image::<i8>(Component::signed(8), 2)),
        Box::new(make_padded_image::<u16>(Component::unsigned(16), 4)),
        Box::new(generate_image(make_format(1, 1, 1, 1), Content::Noise, 0)),
        Box::new(make_padded_image::<i16>(Component::signed(12), 3)),
        Box::new(make_padded_image::<u32>(Component::unsigned(24), 5)),
        Box::new(negative),
    ];
    run_on_gpu(|| {
        for (step, wave_bytes) in [(0.0, 1), (0.002, 100_000), (0.0, u32::MAX)] {
            compare_batch(
                &frames.each_ref().map(Box::as_ref),
                &Settings { tile: Some([50, 50]), levels: 2, ..settings_with_step(step) },
                wave_bytes,
            );
        }
    });
}

#[test]
fn encodes_from_device_memory() {
    let host = make_padded_image::<i16>(Component::signed(12), 3);
    let settings = Settings { tile: Some([70, 5]), ..settings_with_step(0.001) };
    run_on_gpu(|| {
        let _context = crate::device::create_context();
        let buffer = cust::memory::DeviceBuffer::from_slice(host.samples()).unwrap();
        let samples = DeviceSamples::new(&buffer).unwrap();
        let image = Image::strided(host.format().clone(), samples, host.planes().into()).unwrap();
        let mut auto = Encoder::new(settings.clone());
        assert_eq!(auto.encode(&image).unwrap(), make_encoder(&settings, Backend::Cpu).encode(&host).unwrap());
        assert_eq!(auto.route(), Some(&Route::Gpu(0)));
        compare_batch(&[&image, &host, &image], &settings, u32::MAX);

        let shape = Shape::new(61, 9).unwrap();
        let coding = Coding::lossless(12);
        let host_samples = host.samples();
        let on_device = [0, 1, 4].map(|offset| CodeBlock::new(&samples, (offset, 396), shape, coding).unwrap());
        let on_host = [0, 1, 4].map(|offset| CodeBlock::new(&host_samples, (offset, 396), shape, coding).unwrap());
        for backend in [Backend::Cuda, Backend::Cpu] {
            assert_eq!(encode_blocks(&on_device, backend).unwrap(), encode_blocks(&on_host, Backend::Cpu).unwrap());
        }
        let out_of_bounds = CodeBlock::new(&samples, (400, 396), shape, coding);
        assert_error!(out_of_bounds, block::Error::TooFewSamples { .. });
    });
}

/// The simulator is too slow for full images, so it encodes the centre of each.
#[test]
#[ignore = "needs JPHAST_DATA"]
fn matches_cpu_for_real_images() {
    let max_side = select_size(u32::MAX, 150);
    let images: Vec<_> = list_real_images().iter().map(|path| crop_centre(&load_image(path), max_side)).collect();
    let frames: Vec<_> = images.iter().map(|image| image as &dyn EncodeInput).collect();
    run_on_gpu(|| {
        for step in [0.0, 0.004] {
            compare_batch(&frames, &settings_with_step(step), DEFAULT_BATCH);
        }
    });
}
