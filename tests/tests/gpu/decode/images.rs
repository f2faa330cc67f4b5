//! Decodes valid and corrupted files on both backends, and compares the results.

use super::{always_gpu_options, make_decoder};
use crate::device::{self, check_random_images, list_block_size_cases, run_on_gpu, select_size};
use jphast::cuda::cust::memory::LockedBuffer;
use jphast::cuda::{DeviceSamplesMut, cust};
use jphast::{
    Backend, Component, DecodeError, Decoder, Destination, Encoder, Error, Format, GpuError, GpuOptions, Image, Plane,
};
use jphast::{Region, Route, Sample, SampleType, Seekable, Settings, with_sample_type};
use jphast_tests::data::{list_real_images, load_conformance_cases, load_image};
use jphast_tests::edge_cases::{high_bit_depths, range_limits, thin_resolutions, tiny_tiles};
use jphast_tests::fuzzing::make_file_seeds;
use jphast_tests::images::{
    Content, TestImage, codestream_settings, crop_centre, draw_image, generate_image, make_format, settings_with_step,
};
use jphast_tests::part1::PART1_VECTORS;
use jphast_tests::random::{choose, scale_case_count};
use jphast_tests::random_images::{RandomImage, random_region};
use jphast_tests::test_writer::boxes::{encode_with_boxes, make_cdef};
use jphast_tests::test_writer::markers::make_segment;
use jphast_tests::test_writer::write_random_codestream;
use jphast_tests::{assert_error, assert_error_contains};
use std::convert::identity;

/// Two decoders that differ only in their backend.
struct DecoderPair {
    gpu: Decoder,
    cpu: Decoder,
}

impl DecoderPair {
    fn new() -> Self {
        Self { gpu: make_decoder(Backend::Cuda), cpu: make_decoder(Backend::Cpu) }
    }

    fn configure(self, set_options: &dyn Fn(Decoder) -> Decoder) -> Self {
        Self { gpu: set_options(self.gpu), cpu: set_options(self.cpu) }
    }

    /// Asserts that both decoders give the same result for `file`, with the smallest sample type that fits. Returns
    /// their common error, or the GPU's error for an unsupported feature.
    fn compare(&mut self, file: &[u8]) -> Result<(), Error> {
        let components = self.cpu.format(file).map(|format| format.components).unwrap_or_default();
        with_sample_type!(SampleType::from_components(&components), T => self.compare_as::<T>(file))
    }

    fn compare_as<T: Sample + PartialEq>(&mut self, file: &[u8]) -> Result<(), Error> {
        let Self { gpu, cpu } = self;
        match (gpu.decode::<T>(file), cpu.decode::<T>(file)) {
            (Ok(actual), Ok(expected)) => {
                assert!(actual == expected, "the samples differ");
                assert_eq!(gpu.route(), Some(&Route::Gpu(0)));
                assert_eq!(gpu.completeness(), cpu.completeness());
                Ok(())
            }
            (Err(Error::Gpu(cause)), _) if !matches!(cause, GpuError::InvalidInput | GpuError::DriverCall { .. }) => {
                Err(cause.into())
            }
            (actual, expected) => {
                assert_eq!(format!("{:?}", actual.err()), format!("{:?}", expected.as_ref().err()));
                expected.map(drop)
            }
        }
    }
}

fn make_file(format: Format, content: Content, settings: &Settings) -> Vec<u8> {
    jphast::encode(&generate_image(format, content, 1), settings).unwrap()
}

/// Compares a file at full size and at a reduced one.
fn compare_full_and_reduced(file: &[u8], reduce: u8) -> Result<(), Error> {
    let mut pair = DecoderPair::new();
    pair.compare(file)?;
    match pair.configure(&|decoder| decoder.conversion(jphast::Conversion::NONE).reduce(reduce)).compare(file) {
        Err(Error::Decode(DecodeError::ReducedAway { .. })) => Ok(()),
        result => result,
    }
}

#[test]
fn matches_cpu_for_random_images() {
    let generate = |rng: &mut fastrand::Rng| match rng.u8(..11) {
        0..4 => RandomImage::new(rng, 1..13),
        4..8 => RandomImage::new(rng, 1..60),
        8 => RandomImage::new(rng, 100..200),
        _ => RandomImage::new_bayer(rng, 1..40),
    };
    check_random_images(select_size(50, 25), generate, |case| {
        let file = jphast::encode(&case.generate(), &case.settings).unwrap();
        compare_full_and_reduced(&file, case.settings.levels.min(1 + case.seed as u8 % 4)).unwrap();
    });
}

#[test]
fn matches_cpu_for_random_regions() {
    let generate = |rng: &mut fastrand::Rng| match rng.u8(..8) {
        0..2 => RandomImage::new(rng, 1..13),
        2..6 => RandomImage::new(rng, 1..80),
        6 => RandomImage::new(rng, 100..300),
        _ => RandomImage::new_bayer(rng, 1..40),
    };
    check_random_images(select_size(60, 30), generate, |case| {
        let file = jphast::encode(&case.generate(), &case.settings).unwrap();
        let mut rng = fastrand::Rng::with_seed(case.seed);
        for reduce in [0, case.settings.levels.min(rng.u8(1..4))] {
            let format = match Decoder::new().reduce(reduce).format(&file) {
                Err(Error::Decode(DecodeError::ReducedAway { .. })) => continue,
                result => result.unwrap(),
            };
            let region = random_region(&format, &mut rng);
            DecoderPair::new().configure(&|decoder| decoder.reduce(reduce).region(region)).compare(&file).unwrap();
        }
    });
}

#[test]
fn matches_cpu_for_layers_and_multiple_ht_sets() {
    let compare_case = |case: &RandomImage| {
        let file = write_random_codestream(&case.generate(), &case.settings, case.seed);
        let mut pair = DecoderPair::new();
        match pair.compare(&file) {
            Err(Error::Gpu(GpuError::Roi)) => return,
            result => result.unwrap(),
        }
        // A truncated file has coarser HT sets, which end in refinement passes. Both decoders may reject it.
        _ = pair.configure(&|decoder| decoder.partial(true)).compare(&file[..file.len() * 3 / 4]);
    };
    check_random_images(select_size(20, 12), |rng| RandomImage::new(rng, 1..50), compare_case);
}

/// Rate control truncates blocks by one bit-plane, with and without refinement passes.
#[test]
fn matches_cpu_for_truncated_passes() {
    let settings = Settings { quantisation: jphast::Quantisation::Bytes(2500), block: [16, 16], ..Settings::default() };
    let file = make_file(make_format(90, 70, 3, 8), Content::Scene, &settings);
    run_on_gpu(|| DecoderPair::new().compare(&file).unwrap());
}

#[test]
fn reports_irregularities_in_packet_headers() {
    // The offset of the layer count's low byte from the COD marker (T.800 A.6.1).
    const LAYER_COUNT_OFFSET: usize = 7;
    // With one resolution, one component and one precinct, the missing layer is last in every progression order.
    let mut file = make_file(make_format(9, 9, 1, 8), Content::Noise, &Settings { levels: 0, ..codestream_settings() });
    let cod_offset = file.windows(2).position(|marker| marker == [0xFF, 0x52]).unwrap();
    file[cod_offset + LAYER_COUNT_OFFSET] = 2;
    run_on_gpu(|| {
        let mut pair = DecoderPair::new();
        pair.compare(&file).unwrap();
        assert_eq!(pair.gpu.irregularities(), pair.cpu.irregularities());
        assert_ne!(pair.gpu.irregularities(), Decoder::new().irregularities());
    });
}

#[test]
fn matches_cpu_for_every_block_size() {
    run_on_gpu(|| {
        let mut pair = DecoderPair::new();
        for (format, settings) in list_block_size_cases() {
            pair.compare(&make_file(format, Content::Scene, &settings)).unwrap();
        }
    });
}

#[test]
fn matches_cpu_for_edge_cases() {
    let cases = [range_limits(), thin_resolutions(), tiny_tiles(), high_bit_depths()];
    run_on_gpu(|| {
        let mut pair = DecoderPair::new();
        for (image, settings) in cases.into_iter().flatten() {
            let file = jphast::encode(&image, &settings).unwrap();
            pair.compare(&file).unwrap();
            pair.compare_as::<i32>(&file).unwrap();
        }
    });
}

/// Returns one of the fuzzing `seeds` with 1 to 3 bytes changed.
fn make_corrupted_file(seeds: &[Vec<u8>], rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut file = seeds[rng.usize(..seeds.len())].clone();
    // A seed ends in two bytes of decoder options.
    file.truncate(file.len() - 2);
    for _ in 0..rng.u8(1..4) {
        let offset = rng.usize(..file.len());
        let replacements = [file[offset] ^ 1 << rng.u8(..8), rng.u8(..), 0, 0xFF];
        file[offset] = choose(rng, &replacements);
    }
    file
}

#[test]
fn matches_cpu_for_corrupted_files() {
    let seeds = make_file_seeds();
    let mut rng = fastrand::Rng::with_seed(3);
    let case_count = scale_case_count(select_size(400, 150)).max(100) as usize;
    run_on_gpu(|| {
        let mut pair = DecoderPair::new().configure(&|decoder| decoder.max_samples(20_000).max_memory(1 << 22));
        let mut decoded_count = 0;
        let mut block_error_count = 0;
        for _ in 0..case_count {
            match pair.compare(&make_corrupted_file(&seeds, &mut rng)) {
                Ok(()) => decoded_count += 1,
                Err(Error::Decode(DecodeError::Block { .. })) => block_error_count += 1,
                Err(_) => {}
            }
        }
        assert!(decoded_count > case_count / 20, "only {decoded_count} of {case_count} files were decoded");
        assert!(block_error_count > case_count / 20, "only {block_error_count} of {case_count} had a block error");
    });
}

#[test]
fn matches_cpu_for_mixed_files_at_any_batch_size() {
    let tiled = |step| Settings { tile: Some([50, 50]), levels: 2, ..settings_with_step(step) };
    let chroma = Component { subsampling: [2, 2], ..Component::unsigned(8) };
    let mut files = vec![
        make_file(make_format(131, 9, 3, 8), Content::Noise, &tiled(0.0)),
        make_file(make_format(1, 1, 1, 1), Content::Noise, &tiled(0.0)),
        b"GIF89a".into(),
        // Its output is large enough to be aligned, which leaves a gap after the previous output.
        make_file(make_format(200, 170, 1, 16), Content::Impulses, &settings_with_step(0.01)),
        make_file(Format::new(61, 20, vec![Component::unsigned(8), chroma, chroma]), Content::Scene, &tiled(0.01)),
        make_file(make_format(60, 9, 4, 12), Content::Noise, &tiled(0.002)),
    ];
    // The last byte of the last block is part of Scup.
    let mut corrupt = files[0].clone();
    *corrupt.iter_mut().nth_back(2).unwrap() = 0xFE;
    files.insert(1, corrupt);
    let stringify_error = |result: Result<Image<Vec<u16>>, Error>| result.map_err(|error| error.to_string());
    let expected: Vec<_> = files.iter().map(|file| stringify_error(make_decoder(Backend::Cpu).decode(file))).collect();
    assert_eq!(expected.iter().flatten().count(), files.len() - 2);
    let seekables: Vec<_> = files.iter().map(|file| Seekable::new(std::io::Cursor::new(file)).unwrap()).collect();
    run_on_gpu(|| {
        for (backend, wave_bytes) in [(Backend::Cuda, 1), (Backend::Cuda, u32::MAX), (Backend::Cpu, u32::MAX)] {
            let mut decoder = make_decoder(backend).threads(3).gpu(GpuOptions { wave_bytes, ..GpuOptions::default() });
            let actual: Vec<_> =
                decoder.decode_all(&files).map(|result| stringify_error(result.map(|decoded| decoded.image))).collect();
            assert!(actual == expected, "{backend:?}");
            let actual =
                decoder.decode_all(&seekables).map(|result| stringify_error(result.map(|decoded| decoded.image)));
            assert!(actual.eq(expected.iter().cloned()), "{backend:?}, from a seekable source");
        }
    });
}

#[test]
fn decodes_to_any_layout_in_host_and_device_memory() {
    let format = make_format(131, 9, 3, 8);
    let initial_samples = vec![0x5A5Au16; 4000];
    let file = make_file(format.clone(), Content::Noise, &Settings { tile: Some([70, 5]), ..settings_with_step(0.01) });
    let adjacent_planes = [0, 1, 2].map(|component| Plane { offset: 1 + 140 * component, stride: 430 });
    run_on_gpu(|| {
        let _context = device::create_context();
        for planes in [vec![Plane { offset: 4, stride: 396 }], adjacent_planes.into()] {
            let on_host = || Image::strided(format.clone(), initial_samples.clone(), planes.clone()).unwrap();
            let mut expected = on_host();
            make_decoder(Backend::Cpu).decode_into(&file, &mut expected).unwrap();
            for (backend, route) in [(Backend::Auto, Route::Gpu(0)), (Backend::Cpu, Route::CpuAsked)] {
                let mut buffer = cust::memory::DeviceBuffer::from_slice(&initial_samples).unwrap();
                let mut host = on_host();
                let mut bytes = Image::interleaved(format.clone(), vec![0u8; 131 * 9 * 3]).unwrap();
                let samples = DeviceSamplesMut::new(&mut buffer).unwrap();
                let mut on_device = Image::strided(format.clone(), samples, planes.clone()).unwrap();
                let pairs = [&mut bytes as &mut dyn Destination, &mut host, &mut on_device].map(|image| (&file, image));
                for result in make_decoder(backend).decode_all_into(pairs) {
                    assert_eq!(result.unwrap().route, route);
                }
                assert!(host == expected, "the host samples from {backend:?} differ");
                assert!(
                    buffer.as_host_vec().unwrap() == expected.samples(),
                    "the device samples from {backend:?} differ"
                );
                assert!(bytes == jphast::decode(&file).unwrap());
            }
        }
        let small = Image::interleaved(make_format(9, 9, 3, 8), vec![0u8; 243]).unwrap();
        let mismatch = make_decoder(Backend::Cuda).decode_all_into([(&file, small)]).next();
        assert_error!(mismatch.unwrap(), Error::FormatMismatch { .. });
    });
}

/// Each image is a batch and all differ, so a stale or misdirected transfer changes a result.
#[test]
fn round_trips_pinned_images_and_files() {
    // Transfers bypass the staging buffers only above this size.
    const MIN_DIRECT_BYTES: usize = 1 << 19;
    let mut images = vec![generate_image(make_format(363, 363, 3, 12), Content::Noise, 0)];
    let seeds = 1..select_size(20, 4);
    images.extend(seeds.map(|seed| generate_image(make_format(363, 363, 1, 8), Content::Impulses, seed)));
    let files: Vec<_> = images.iter().map(|image| jphast::encode(image, &Settings::default()).unwrap()).collect();
    assert!(files[0].len() > MIN_DIRECT_BYTES, "the first file has only {} bytes", files[0].len());
    run_on_gpu(|| {
        let _context = device::create_context();
        let pinned_files: Vec<_> = files.iter().map(|file| LockedBuffer::from_slice(file).unwrap()).collect();
        let allocate_pinned = |image: &TestImage| {
            Image::planar(image.format().clone(), LockedBuffer::new(&-1, image.samples().len()).unwrap()).unwrap()
        };
        let mut pinned_images: Vec<_> = images.iter().map(allocate_pinned).collect();
        let pairs = pinned_files.iter().map(|file| &file[..]).zip(&mut pinned_images);
        for result in make_decoder(Backend::Cuda).gpu(always_gpu_options()).decode_all_into(pairs) {
            result.unwrap();
        }
        for (index, (actual, expected)) in pinned_images.iter().zip(&images).enumerate() {
            assert!(actual.samples() == expected.samples(), "image {index} differs");
        }
        let mut encoder = Encoder::default().backend(Backend::Cuda).gpu(always_gpu_options());
        let encoded: Vec<_> = encoder.encode_all(&pinned_images).map(|result| result.unwrap().file).collect();
        assert!(encoded == files, "the codestreams differ");
    });
}

/// Returns a flat RGB image, whose packets are all empty, with a COC that gives component 1 no decomposition levels.
fn make_file_with_unequal_levels() -> Vec<u8> {
    let settings = Settings { container: jphast::Container::Codestream, ..Settings::default() };
    let file = jphast::encode(&draw_image(make_format(9, 9, 3, 8), |_, _, _| 128), &settings).unwrap();
    let (header, rest) = file.split_at(file.windows(2).position(|marker| marker == [0xFF, 0x90]).unwrap());
    [header, &make_segment(0xFF53, &[1, 0, 0, 4, 4, 0x40, 1]), rest].concat()
}

#[test]
fn reports_fallback_for_unsupported_features() {
    let image = generate_image(make_format(300, 300, 2, 8), Content::Impulses, 1);
    let default_settings = &Settings::default();
    let large_file = jphast::encode(&image, default_settings).unwrap();
    let small = generate_image(make_format(9, 9, 3, 4), Content::Noise, 1);
    let has_roi = |file: &Vec<u8>| file.windows(4).any(|marker| marker == [0xFF, 0x5E, 0, 5]);
    type SetOptions = fn(Decoder) -> Decoder;
    let cases: [(_, SetOptions, _); _] = [
        (PART1_VECTORS[0].read(), identity, "Part 1 code-blocks"),
        (
            (0..).map(|seed| write_random_codestream(&small, default_settings, seed)).find(has_roi).unwrap(),
            identity,
            "region of interest",
        ),
        (encode_with_boxes(&small, &[make_cdef(&[[0, 0, 3], [1, 0, 2], [2, 0, 1]])]), identity, "reordered channels"),
        (make_file(make_format(9, 9, 1, 30), Content::Noise, default_settings), identity, "more than 24 bits"),
        (make_file_with_unequal_levels(), identity, "only some components have a wavelet level"),
        (large_file.clone(), |decoder| decoder.max_memory(1_000_000), "above the limit `max_memory`"),
    ];
    run_on_gpu(|| {
        for (file, set_options, cause) in cases {
            let decoder_for = |backend| set_options(make_decoder(backend).gpu(always_gpu_options()));
            let mut auto = decoder_for(Backend::Auto);
            let expected = decoder_for(Backend::Cpu).decode::<i32>(&file).unwrap();
            let in_batch = auto.decode_all([&file]).next().unwrap().unwrap();
            assert!(in_batch.image == expected, "{cause}: the samples differ");
            assert!(in_batch.route.to_string().contains(cause), "the route is {}, expected {cause:?}", in_batch.route);
            assert_error_contains(decoder_for(Backend::Cuda).decode::<i32>(&file), cause);
        }
        let mut gpu = make_decoder(Backend::Cuda).region(Region { x: 0, y: 0, width: 300, height: 300 });
        assert!(gpu.decode::<u8>(&large_file).unwrap() == jphast::decode(&large_file).unwrap(), "the samples differ");
        assert_error!(gpu.rows::<u8, _>(&large_file), Error::Gpu(GpuError::RowStreaming));
    });
}

/// The simulator decodes only the streams of up to 100,000 samples.
#[test]
#[ignore = "needs JPHAST_DATA"]
fn matches_cpu_for_conformance_streams() {
    let max_samples = select_size(u64::MAX, scale_case_count(100_000));
    run_on_gpu(|| {
        let mut equal_count = 0;
        let mut unsupported = Vec::new();
        for case in load_conformance_cases().into_iter().filter(|case| case.kind == "ht") {
            match DecoderPair::new()
                .configure(&|decoder| decoder.reduce(case.reduce).max_samples(max_samples))
                .compare(&case.read())
            {
                Ok(()) => equal_count += 1,
                Err(Error::SampleLimit { .. }) => {}
                Err(Error::Gpu(GpuError::Roi)) => unsupported.push(case.name),
                Err(other) => panic!("{}: {other}", case.name),
            }
        }
        println!("{equal_count} streams are equal, and {unsupported:?} have a region of interest");
        assert!(equal_count > unsupported.len());
    });
}

/// The simulator is too slow for full images, so it decodes the centre of each.
#[test]
#[ignore = "needs JPHAST_DATA"]
fn matches_cpu_for_real_images() {
    let side = select_size(u32::MAX, 70);
    run_on_gpu(|| {
        let mut pair = DecoderPair::new();
        for image in list_real_images().iter().map(|path| crop_centre(&load_image(path), side)) {
            for step in [0.0, 0.004] {
                pair.compare(&jphast::encode(&image, &settings_with_step(step)).unwrap()).unwrap();
            }
        }
    });
}
