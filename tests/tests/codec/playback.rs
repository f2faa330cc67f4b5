//! The core's playback decoder, which reads a file in small pieces into a small workspace.

use fastrand::Rng;
use jphast::{Bayer, Colour, Component, Container, Format, Framing, Metadata, Quantisation, Settings};
use jphast_core::camera::{self, Packing, Pixels, Setup, Status, Wavelet};
use jphast_core::playback::{Decoder, Source, WorkspaceLen, read_info};
use jphast_core::{Completeness, DecodeError, LayoutError, Request, Simd, WorkspaceTooSmall};
use jphast_tests::data::{data_directory, load_conformance_cases};
use jphast_tests::decode_paths::make_decoder;
use jphast_tests::images::{
    Content, codestream_settings, decode_image, decode_planar, encode_image, generate_image, interleave_samples,
    make_format,
};
use jphast_tests::playback::{decode_with_playback, make_stripe_settings};
use jphast_tests::random::{check_random_cases, choose};
use jphast_tests::random_images::{random_region, random_settings};
use jphast_tests::{assert_error, assert_error_contains};

/// Counts the bytes that are read, and fails after `read_limit` reads.
struct CountingSource<'a> {
    data: &'a [u8],
    bytes_read: usize,
    read_limit: usize,
}

impl Source for CountingSource<'_> {
    fn size(&self) -> u32 {
        self.data.size()
    }

    fn read_at(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), DecodeError> {
        self.read_limit = self.read_limit.checked_sub(1).ok_or(DecodeError::Read)?;
        self.bytes_read += bytes.len();
        bytes.copy_from_slice(&self.data[offset as usize..][..bytes.len()]);
        Ok(())
    }
}

#[track_caller]
fn assert_matches_host(mut data: &[u8], request: Request, spare_fraction: f64) {
    let expected = decode_planar(&mut make_decoder(request), data).unwrap();
    let (actual, _) = decode_with_playback(&mut data, request, spare_fraction).unwrap();
    assert!(actual == expected, "{request:?} differs with {spare_fraction} of the optional workspace");
}

/// Compares the full image, and a random region of a random size. Returns the request for that region.
fn assert_requests_match_host(data: &[u8], max_reduce: u8, rng: &mut Rng) -> Request {
    let spare_fractions = [0.0, 1.0, rng.f64()];
    assert_matches_host(data, Request::default(), choose(rng, &spare_fractions));
    let mut request = Request::from(if rng.bool() { 0 } else { rng.u8(..=max_reduce) });
    let format = make_decoder(request).format(data).unwrap();
    request.region = (request.reduce == 0 || rng.bool()).then(|| random_region(&format, rng));
    assert_matches_host(data, request, choose(rng, &spare_fractions));
    request
}

fn generate_size(rng: &mut Rng) -> [u32; 2] {
    match rng.u8(..8) {
        0..3 => [rng.u32(1..8), rng.u32(1..8)],
        3..5 => [rng.u32(1..60), rng.u32(1..60)],
        5..7 => [rng.u32(1..12), rng.u32(100..500)],
        _ => [rng.u32(500..1200), rng.u32(1..12)],
    }
}

fn generate_format(rng: &mut Rng) -> Format {
    let [width, height] = generate_size(rng);
    let component = Component { signed: rng.u8(..4) == 0, ..Component::unsigned(choose(rng, &[1, 8, 12, 16, 21])) };
    let chroma = Component { subsampling: [2, rng.u8(1..=2)], ..component };
    match rng.u8(..4) {
        0 => Format::new(width, height, vec![component, chroma, chroma]),
        1 => Format {
            colour: Colour::Bayer(choose(rng, &Bayer::ALL)),
            ..Format::new(2 * width, 2 * height, vec![component])
        },
        _ => Format::new(width, height, vec![component; rng.usize(1..=4)]),
    }
}

fn generate_settings(rng: &mut Rng) -> Settings {
    if rng.bool() {
        let settings = random_settings(rng);
        return Settings { framing: Framing { tile_parts: false, ..settings.framing }, ..settings };
    }
    let step = choose(rng, &[0.0, 0.002, 0.05]);
    let block = [choose(rng, &[4, 256, 512]), choose(rng, &[4, 8])];
    make_stripe_settings(step, rng.u8(1..=4), choose(rng, &[4, 8, 16, 32]), block)
}

#[test]
fn matches_the_host_decoder() {
    let generate_case = |rng: &mut Rng| (generate_format(rng), generate_settings(rng));
    check_random_cases(300, generate_case, |(format, settings), rng| {
        let image = generate_image(format.clone(), choose(rng, &Content::ALL), rng.u64(..));
        let max_reduce = settings.levels + u8::from(format.colour.bayer_pattern().is_some());
        assert_requests_match_host(&encode_image(&image, settings), max_reduce, rng);
    });
}

fn generate_setup(rng: &mut Rng) -> Setup {
    let [width, height] = generate_size(rng).map(|side| side.next_multiple_of(2));
    let pixels = choose(rng, &[Pixels::Grey, Pixels::Bayer(Bayer::Grbg), Pixels::Rgb, Pixels::Yuyv, Pixels::Yuv420]);
    let base = Setup {
        stripe: choose(rng, &[0, 4, 8, 16, 32]),
        container: choose(rng, &[Container::Jph, Container::Codestream]),
        ..Setup::new(width, height, pixels, Packing::U8)
    };
    let limit = u64::from(1000 + 8 * height + width * height / rng.u32(1..8));
    let setup = match rng.u8(..4) {
        0 => base.with_limit(limit),
        1 => Setup { wavelet: Some(Wavelet::Irreversible), ..base.with_limit(limit) },
        2 => base.with_quality(rng.u8(1..=100)),
        _ => base,
    };
    let with_levels = Setup { levels: rng.u8(..=4), ..setup };
    if with_levels.check().is_ok() { with_levels } else { setup }
}

fn encode_frame(setup: &Setup, rng: &mut Rng) -> Vec<u8> {
    let lines =
        generate_image(make_format(setup.line_len() as u32, setup.line_count(), 1, 8), Content::Scene, rng.u64(..));
    let mut workspace = vec![0; setup.workspace_len(Simd::Scalar)];
    let mut encoder = camera::Encoder::<i16>::new(setup, Simd::Scalar, &mut workspace).unwrap();
    let mut data = vec![0; setup.max_output_len() as usize + 1];
    let progress = encoder.encode(&interleave_samples::<u8>(&lines), &mut data).unwrap();
    assert!(matches!(progress.status, Status::Done { .. }));
    data.truncate(progress.written);
    data
}

#[test]
fn decodes_camera_frames_within_the_constant_workspace() {
    check_random_cases(100, generate_setup, |setup, rng| {
        let data = encode_frame(setup, rng);
        for request in [assert_requests_match_host(&data, setup.select_levels(), rng), Request::default()] {
            let actual = read_info(&mut &data[..], request, &mut [0; 1024]).unwrap().workspace_len;
            let bound = WorkspaceLen::for_setup(setup, request.reduce);
            assert!(actual.min <= bound.min && actual.max <= bound.max, "{request:?}: {actual:?} exceeds {bound:?}");
        }
    });
}

#[test]
fn needs_little_workspace_for_full_hd() {
    const BAYER: Setup = Setup::new(1920, 1080, Pixels::Bayer(Bayer::Rggb), Packing::Raw12);
    const LOSSY_RGB: Setup = Setup::new(1920, 1080, Pixels::Rgb, Packing::U8).with_limit(200_000);
    assert!(WorkspaceLen::for_setup(&BAYER, 0).max < 128 << 10);
    assert!(WorkspaceLen::for_setup(&BAYER, 3).max < 16 << 10);
    assert!(WorkspaceLen::for_setup(&LOSSY_RGB, 0).min < 236 << 10);
    assert_eq!(WorkspaceLen::for_setup(&Setup { width: 0, ..BAYER }, 0), WorkspaceLen { min: 0, max: 0 });
}

#[test]
fn decodes_released_files() {
    let camera: &[u8] = include_bytes!("../../vectors/released/106ea75/camera.j2c");
    let bayer = include_bytes!("../../vectors/released/106ea75/bayer.jph");
    let lossy = include_bytes!("../../vectors/released/106ea75/quality.jph");
    let with_icc_profile = include_bytes!("../../vectors/released/106ea75/lossless_icc.jph");
    for data in [camera, bayer, lossy, with_icc_profile] {
        (0..=2).for_each(|reduce| assert_matches_host(data, reduce.into(), 1.0));
    }
}

#[test]
#[ignore = "needs the conformance streams"]
fn decodes_or_rejects_other_encoders_streams() {
    let mut decoded_count = 0;
    for data in load_conformance_cases().iter().map(|case| case.read()).filter(|data| data.len() < 100_000) {
        match decode_with_playback(&mut &data[..], Request::default(), 0.5) {
            Ok((image, _)) => {
                assert!(image == decode_image(&data));
                decoded_count += 1;
            }
            Err(DecodeError::Unsupported { .. }) => {}
            Err(error) => assert!(jphast::Decoder::new().decode::<i32>(&data[..]).is_err(), "{error}"),
        }
    }
    assert!(decoded_count > 0, "no stream in {} is supported", data_directory().display());
}

fn make_frame(width: u32, height: u32) -> Vec<u8> {
    let image = generate_image(make_format(width, height, 3, 8), Content::Scene, 1);
    encode_image(&image, &Settings { container: Container::Codestream, ..Settings::camera() })
}

#[test]
fn interleaves_samples_and_checks_the_row() {
    let data = make_frame(9, 3);
    let mut source = &data[..];
    let mut workspace = vec![0; 1 << 14];
    let mut decoder = Decoder::new(&mut source, 0, &mut workspace).unwrap();
    let wrong_length = LayoutError::Row { plane: 0, actual: 26, expected: 27 };
    assert_eq!(decoder.pull_row(&mut [&mut [0u8; 26]]), Err(wrong_length.into()));
    assert_error!(decoder.pull_row(&mut [&mut [0i8; 27]]), DecodeError::Layout(LayoutError::SampleType { .. }));
    let mut samples = [0u8; 81];
    samples.chunks_mut(27).for_each(|row| decoder.pull_row(&mut [row]).unwrap());
    assert_eq!(samples[..], interleave_samples::<u8>(&decode_image(&data)));
    assert_eq!(decoder.pull_row(&mut [&mut [0u8; 27]]), Err(DecodeError::Ended));
}

#[test]
fn reads_few_bytes() {
    let data = make_frame(1024, 64);
    let measure_fraction_read = |reduce: u8, spare_fraction| {
        let mut source = CountingSource { data: &data, bytes_read: 0, read_limit: usize::MAX };
        decode_with_playback(&mut source, reduce.into(), spare_fraction).unwrap();
        source.bytes_read as f64 / data.len() as f64
    };
    let fractions = [measure_fraction_read(0, 1.0), measure_fraction_read(0, 0.0), measure_fraction_read(2, 1.0)];
    assert!(matches!(fractions, [1.0..1.3, 2.0..2.6, ..0.2]), "{fractions:?}");
}

#[test]
fn skips_metadata_without_storing_boxes() {
    let image = generate_image(make_format(20, 20, 1, 8), Content::Scene, 1);
    let metadata = Metadata { xmp: vec![b' '; 100_000], exif: vec![2; 50_000], ..Metadata::default() };
    let data = encode_image(&image.clone().with_metadata(metadata), &Settings::camera());
    let mut source = CountingSource { data: &data, bytes_read: 0, read_limit: usize::MAX };
    assert!(decode_with_playback(&mut source, Request::default(), 1.0).unwrap().0 == image);
    assert!(source.bytes_read < 5000, "{} bytes were read", source.bytes_read);
}

#[test]
fn reuses_the_memory_of_a_long_comment() {
    let mut data = make_frame(40, 20);
    let without_comment = read_info(&mut &data[..], 0, &mut [0; 1024]).unwrap().workspace_len;
    let sot_offset = data.windows(2).position(|marker| marker == [0xFF, 0x90]).unwrap();
    data.splice(sot_offset..sot_offset, [0xFF, 0x64, 0x08, 0x02].into_iter().chain([0; 2048]));
    assert_error!(read_info(&mut &data[..], 0, &mut [0; 1024]), DecodeError::Workspace(_));
    assert_eq!(read_info(&mut &data[..], 0, &mut [0; 4096]).unwrap().workspace_len, without_comment);
    // The thumbnail needs less memory than the header.
    (0..=2).for_each(|reduce| assert_matches_host(&data, reduce.into(), 0.0));
}

#[test]
fn rejects_every_short_workspace() {
    let data = make_frame(9, 3);
    let required = read_info(&mut &data[..], 0, &mut [0; 1024]).unwrap().workspace_len.min;
    let create_decoder = |len| Decoder::new(&mut &data[..], 0, &mut vec![0; len]).map(drop);
    for len in (0..required as usize).step_by(37) {
        assert_error!(create_decoder(len), DecodeError::Workspace(error) if error.required > len as u64);
    }
    let actual = required as usize - 1;
    assert_eq!(create_decoder(actual), Err(WorkspaceTooSmall { required, actual }.into()));
}

#[test]
fn reports_every_failed_read() {
    let data = make_frame(12, 20);
    let decode = |read_limit| {
        decode_with_playback(&mut CountingSource { data: &data, bytes_read: 0, read_limit }, Request::default(), 1.0)
    };
    let read_count = (0..).find(|&read_limit| decode(read_limit).err() != Some(DecodeError::Read)).unwrap();
    assert!(decode(read_count).unwrap().0 == decode_image(&data));
}

#[test]
fn decodes_truncated_frames_only_on_request() {
    let data = make_frame(12, 40);
    let partial = Request { partial: true, ..Request::default() };
    let header_len = data.windows(2).position(|marker| marker == [0xFF, 0x93]).unwrap() + 2;
    for len in (1..data.len() - 2).step_by(7) {
        let mut prefix = &data[..len];
        assert_error!(decode_with_playback(&mut prefix, Request::default(), 1.0), DecodeError::Truncated { .. });
        if len >= header_len {
            assert_matches_host(prefix, partial, 1.0);
            assert_eq!(decode_with_playback(&mut prefix, partial, 0.0).unwrap().1, Completeness::Partial);
        }
    }
    assert_eq!(decode_with_playback(&mut &data[..], partial, 0.0).unwrap().1, Completeness::Complete);
    assert_eq!(decode_with_playback(&mut &data[..data.len() - 2], partial, 0.0).unwrap().1, Completeness::Sufficient);
}

#[test]
fn names_unsupported_features() {
    let grey = make_format(40, 40, 1, 8);
    let lossless = codestream_settings();
    let cases = [
        (grey.clone(), Settings { tile: Some([20, 20]), ..lossless.clone() }, "several tiles"),
        (grey.clone(), Settings { levels: 9, ..lossless.clone() }, "8 decomposition levels"),
        (
            grey.clone(),
            Settings { framing: Framing { tile_parts: true, ..Framing::default() }, ..lossless.clone() },
            "several tile-parts",
        ),
        (Format { origin: [1, 0], ..grey }, lossless.clone(), "image origin"),
        (make_format(4, 4, 5, 8), lossless.clone(), "4 components"),
        (make_format(4, 4, 1, 23), lossless.clone(), "22 bits"),
        (Format::new(4, 4, vec![Component::float(16)]), lossless.clone(), "floats"),
    ];
    for (format, settings, feature) in cases {
        let data = encode_image(&generate_image(format, Content::Scene, 1), &settings);
        assert_error_contains(decode_with_playback(&mut &data[..], Request::default(), 1.0), feature);
    }
    let mut part1: &[u8] = include_bytes!("../../vectors/part1/plain.j2k");
    assert_error_contains(decode_with_playback(&mut part1, Request::default(), 1.0), "Part 1");

    // A target size adds refinement passes to some code-blocks, unless the steps alone meet it.
    let image = generate_image(make_format(64, 64, 1, 8), Content::Scene, 1);
    let mut errors = (400..1500).step_by(37).filter_map(|len| {
        let data = encode_image(&image, &Settings { quantisation: Quantisation::Bytes(len), ..lossless.clone() });
        decode_with_playback(&mut &data[..], Request::default(), 1.0).err()
    });
    assert_error_contains(errors.next().map_or(Ok(()), Err), "refinement passes");
}
