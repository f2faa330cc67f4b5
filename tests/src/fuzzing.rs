//! The properties that the fuzz targets check on arbitrary bytes, and their seed corpora.

use crate::blocks::{OwnedSegments, decode_blocks, encode_block};
use crate::decode_paths::{decode_on_all_paths, make_decoder};
use crate::images::{
    Content, crop_region, decode_planar, encode_image, generate_image, make_format, settings_with_step,
};
use crate::part1::PART1_VECTORS;
use crate::playback::{decode_with_playback, has_wide_coefficients, make_stripe_settings};
use crate::random_images::random_region;
use crate::streaming::{decode_with_core, encode_in_strips, encode_with_core};
use crate::test_writer::boxes::{encode_with_boxes, make_box, make_cdef};
use crate::test_writer::write_random_codestream;
use crate::{instruction_sets, widest_simd};
use fastrand::Rng;
use jphast::{Bayer, Colour, Component, Container, Decoder, Encoder, Format, Framing, Metadata, Order, Settings, Simd};

use jphast_core::block::{Block, BlockDecodeJob, Coding, Coefficient, Shape};
use jphast_core::{DecodeError, Request, playback};

// The bits of the options byte of `check_file`.
const REDUCE_MASK: u8 = 0x03;
const PARTIAL: u8 = 0x04;
const CHECK_ALL_PATHS: u8 = 0x08;
const CHECK_ENCODER: u8 = 0x30;

// The bits of the flags byte of `check_block`.
const PASSES_MASK: u8 = 0x03;
const CAUSAL: u8 = 0x04;
const USE_I32: u8 = 0x08;

/// Returns a single-threaded decoder whose limits keep each fuzz case fast.
fn make_limited_decoder(request: Request, simd: Simd) -> Decoder {
    make_decoder(request).simd(simd).threads(1).max_memory(1 << 22).max_samples(1 << 12)
}

/// Checks that all instruction sets and decode paths agree on a file, and that no call panics. `input` is the file,
/// followed by an options byte and a seed byte.
pub fn check_file(input: &[u8]) {
    let Some((data, &[options, seed])) = input.split_last_chunk() else { return };
    let request = Request { reduce: options & REDUCE_MASK, region: None, partial: options & PARTIAL != 0 };
    let decode = |request, simd| {
        decode_planar(&mut make_limited_decoder(request, simd), data).map_err(|error| error.to_string())
    };
    let portable_result = decode(request, Simd::Scalar);
    for simd in instruction_sets().into_iter().filter(|simd| !matches!(simd, Simd::Scalar)) {
        assert!(decode(request, simd) == portable_result, "{simd:?} differs from the portable decoder");
    }
    _ = jphast::metadata(data);

    let simd = widest_simd();
    let Ok(format) = make_decoder(request).format(data) else { return };
    let region = random_region(&format, &mut Rng::with_seed(seed.into()));
    let region_result = decode(Request { region: Some(region), ..request }, simd);
    let Ok(image) = portable_result else { return };
    _ = jphast::resolution_ends(data);

    // A corrupted TLM or PLT marker can point to other packets that are equally valid.
    let has_length_markers = data.windows(2).any(|marker| matches!(marker, [0xFF, 0x55 | 0x58]));
    if !has_length_markers {
        assert!(region_result.unwrap() == crop_region(&image, region), "{region} differs from the full image");
        if options & CHECK_ALL_PATHS != 0 {
            assert!(decode_on_all_paths(data, request, 1).unwrap().image == image);
        }
    }
    if options & CHECK_ENCODER == CHECK_ENCODER {
        let supports_lossy = format.components.iter().all(|component| !component.float && component.depth <= 24);
        let step = if seed >= 128 && supports_lossy { 0.01 } else { 0.0 };
        let settings = Settings { levels: seed % 6, ..settings_with_step(step) };
        let expected = encode_with_core(&image, &settings, Simd::Scalar, None).unwrap();
        let mut encoder = Encoder::new(settings).simd(simd).threads(1);
        assert!(encode_in_strips(&mut encoder, &image, false).unwrap() == expected, "the encoders differ");
    }
}

/// Runs [`check_file`], and checks that transcoding either fails or preserves the image.
pub fn check_part1_file(input: &[u8]) {
    check_file(input);
    let data = &input[..input.len().saturating_sub(2)];
    let mut decoder = make_limited_decoder(Request::default(), widest_simd());
    if let (Ok(transcoded), Ok(image)) = (decoder.transcode(data, None), decode_planar(&mut decoder, data)) {
        assert!(decode_planar(&mut decoder, &transcoded).unwrap() == image, "transcoding changed the image");
    }
}

/// Checks that the playback decoder agrees with the core's decoder, or rejects the file as unsupported. `input` is that
/// of [`check_file`], whose seed also selects the workspace length and a region.
pub fn check_playback(input: &[u8]) {
    let Some((mut data, &[options, seed])) = input.split_last_chunk() else { return };
    let mut request = Request { reduce: options & REDUCE_MASK, region: None, partial: options & PARTIAL != 0 };
    let Ok(info) = playback::read_info(&mut data, request, &mut [0; 1 << 12]) else { return };
    let format: Format = info.image.with_components(info.image.components.to_vec());
    if info.workspace_len.max > 1 << 20 || format.area().area() > 1 << 14 {
        return;
    }
    let rng = &mut Rng::with_seed(seed.into());
    request.region = rng.bool().then(|| random_region(&format, rng));
    match (decode_with_playback(&mut data, request, rng.f64()), decode_with_core(data, request, Simd::Scalar)) {
        (Err(DecodeError::Unsupported { .. }), _) => {}
        // The decoders have different integer types, so corrupt coefficients can overflow in only one.
        (Ok((actual, _)), Ok(expected)) => assert!(actual == expected || !has_wide_coefficients(data)),
        // A request for a part of the file lets each decoder skip different data.
        (actual, expected) if request == Request::default() => {
            assert!(actual.is_err() && expected.is_err(), "got {:?}, expected {:?}", actual.err(), expected.err());
        }
        _ => {}
    }
}

/// Returns the nominal code-block size, from 4x1024 to 1024x4, that `size_code` selects.
fn nominal_block_size(size_code: u8) -> [usize; 2] {
    [4 << (size_code % 9), 1024 >> (size_code % 9)]
}

/// Checks that the block coders of all instruction sets agree. `input` has seven bytes that select the shape and the
/// coding, followed by bytes that are both decoded as segments and encoded as samples.
pub fn check_block(input: &[u8]) {
    let Some((header, bytes)) = input.split_first_chunk() else { return };
    let &[size_code, width_reduction, height_reduction, bit_planes, cleanup_plane, flags, refinement_len] = header;
    let [nominal_width, nominal_height] = nominal_block_size(size_code);
    let width = nominal_width - usize::from(width_reduction) % nominal_width;
    let height = nominal_height - usize::from(height_reduction) % nominal_height;
    let coding = Coding {
        planes: bit_planes % 32,
        cleanup_plane: cleanup_plane % 32,
        passes: 1 + (flags & PASSES_MASK) % 3,
        causal: flags & CAUSAL != 0,
    };
    let (cleanup, refinement) = bytes.split_at(bytes.len().saturating_sub(refinement_len.into()));
    let segments = OwnedSegments { cleanup: cleanup.into(), refinement: refinement.into() };
    let job = segments.to_job(coding, Shape::new(width, height).unwrap());
    if flags & USE_I32 == 0 { check_block_coders::<i16>(job, bytes) } else { check_block_coders::<i32>(job, bytes) }
}

fn check_block_coders<T: Coefficient + From<i8>>(job: BlockDecodeJob, bytes: &[u8]) {
    let BlockDecodeJob { coding, shape, .. } = job;
    let unused_bits = 32 - coding.planes.clamp(1, T::MAX_BIT_PLANES);
    let to_sample = |pair: &[u8]| T::truncate_from(i32::from(pair[0] as i8) << 24 >> unused_bits >> (pair[1] % 16));
    let samples: Vec<_> = bytes.windows(2).cycle().take(shape.width() * shape.height()).map(to_sample).collect();
    let mut portable_result = None;
    for simd in instruction_sets() {
        let block = Block::new(&samples[..], shape, shape.width());
        let encoded = block.and_then(|block| encode_block(simd, &block, coding));
        let mut jobs = vec![job];
        jobs.extend(encoded.iter().map(|segments| segments.to_job(coding, shape)));
        let decoded = decode_blocks::<T>(simd, &jobs);
        if let Some(Err(error)) = decoded.get(1) {
            panic!("a valid block in the same batch failed on {simd:?}: {error}");
        }
        let result = (encoded, decoded);
        let expected = portable_result.get_or_insert_with(|| result.clone());
        assert!(result == *expected, "{simd:?} differs from the portable coder");
    }
}

/// Appends the two bytes that [`check_file`] expects. Every other file also gets a reduced, partial decode.
fn append_options(files: &mut [Vec<u8>], options: u8) {
    for (index, data) in (0u8..).zip(files) {
        data.extend([if index % 2 == 0 { options } else { options | PARTIAL | 1 }, index]);
    }
}

/// Returns seeds for [`check_file`]: small files that cover the supported syntax.
pub fn make_file_seeds() -> Vec<Vec<u8>> {
    let chroma = Component { subsampling: [2, 2], ..Component::signed(5) };
    let formats = [
        make_format(21, 13, 3, 8),
        make_format(9, 30, 2, 16),
        Format { origin: [3, 5], ..Format::new(17, 13, vec![Component::unsigned(7), chroma, chroma]) },
        Format { colour: Colour::Bayer(Bayer::Rggb), ..make_format(16, 12, 1, 12) },
    ];
    let framing = Framing { tlm: true, plt: true, sop: true, tile_parts: true, open_ended: false };
    let lossless = Settings::default();
    let all_settings = [
        lossless.clone(),
        Settings { block: [4, 8], order: Order::Lrcp, levels: 1, framing, ..settings_with_step(0.05) },
        Settings { tile: Some([12, 10]), precincts: [[8, 8]].into(), order: Order::Pcrl, levels: 2, ..lossless },
        Settings { container: Container::Codestream, ..Settings::camera() },
    ];
    let mut files = Vec::new();
    let mut seed = 0;
    for format in &formats {
        for settings in &all_settings {
            let image = generate_image(format.clone(), Content::Scene, seed);
            files.push(encode_image(&image, settings));
            if format.colour.bayer_pattern().is_none() {
                files.extend((0..3).map(|index| write_random_codestream(&image, settings, 3 * seed + index)));
            }
            seed += 1;
        }
    }

    let palette_boxes = [
        make_box(b"pclr", &[0, 2, 2, 7, 0x8B, 1, 2, 3, 4, 5, 6]),
        make_box(b"cmap", &[0, 0, 1, 1, 0, 1, 0, 0, 0, 0, 1, 0]),
        make_cdef(&[[0, 1, 0], [2, 0, 1]]),
    ];
    files.push(encode_with_boxes(&generate_image(make_format(9, 9, 2, 1), Content::Noise, 1), &palette_boxes));

    let metadata = Metadata { xmp: vec![1], exif: vec![2], resolution: Some([3.0; 2]), ..Metadata::default() };
    let floats = generate_image(Format::new(9, 7, vec![Component::float(32); 3]), Content::Scene, 1);
    files.push(encode_image(&floats.with_metadata(metadata), &Settings::default()));
    append_options(&mut files, CHECK_ALL_PATHS | CHECK_ENCODER);
    files
}

/// Returns seeds for [`check_part1_file`], with every code-block style.
pub fn make_part1_seeds() -> Vec<Vec<u8>> {
    let mut files: Vec<_> = PART1_VECTORS.iter().map(|vector| vector.read()).collect();
    append_options(&mut files, CHECK_ALL_PATHS);
    files
}

/// Returns seeds for [`check_playback`]: small frames of a camera, and files with other progression orders.
pub fn make_playback_seeds() -> Vec<Vec<u8>> {
    let chroma = Component { subsampling: [2, 2], ..Component::unsigned(14) };
    let formats = [
        make_format(21, 37, 3, 8),
        make_format(9, 30, 1, 16),
        Format::new(18, 34, vec![Component::unsigned(14), chroma, chroma]),
        Format { colour: Colour::Bayer(Bayer::Rggb), ..make_format(16, 44, 1, 12) },
    ];
    let all_settings = [
        Settings::camera(),
        Settings { container: Container::Codestream, ..make_stripe_settings(0.0, 2, 4, [8, 4]) },
        Settings { container: Container::Codestream, ..make_stripe_settings(0.05, 4, 16, [256, 4]) },
        Settings { block: [4, 8], levels: 2, ..settings_with_step(0.05) },
    ];
    let images = (0..).zip(formats).map(|(seed, format)| generate_image(format, Content::Scene, seed));
    let files = images.flat_map(|image| all_settings.each_ref().map(|settings| encode_image(&image, settings)));
    // Each file gets both sets of options.
    let mut files: Vec<_> = files.flat_map(|file| [file.clone(), file]).collect();
    append_options(&mut files, 0);
    files
}

/// Returns seeds for [`check_block`]: valid blocks of many shapes and depths.
pub fn make_block_seeds() -> Vec<Vec<u8>> {
    (0..60).map(make_block_seed).collect()
}

fn make_block_seed(seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let size_code = rng.u8(..9);
    let bit_planes = rng.u8(3..30);
    let passes = rng.u8(1..=3);
    let [nominal_width, nominal_height] = nominal_block_size(size_code);
    let width_reduction = rng.usize(..nominal_width.min(256));
    let height_reduction = rng.usize(..nominal_height.min(256));
    let shape = Shape::new(nominal_width - width_reduction, nominal_height - height_reduction).unwrap();
    let coding = Coding { planes: bit_planes, cleanup_plane: passes / 2, passes, causal: false };

    let sample_bits = rng.u8(1..bit_planes);
    let sparsity = seed % 5;
    let samples: Vec<_> = (0..shape.width() * shape.height())
        .map(|_| (rng.i32(..) >> (32 - sample_bits)) * i32::from(rng.u64(..=sparsity) == 0))
        .collect();
    let block = Block::new(&samples[..], shape, shape.width()).unwrap();
    let OwnedSegments { cleanup, mut refinement } = encode_block(Simd::Scalar, &block, coding).unwrap();
    refinement.truncate(255);

    let header = vec![
        size_code,
        width_reduction as u8,
        height_reduction as u8,
        bit_planes,
        coding.cleanup_plane,
        (passes - 1) | if bit_planes > 15 { USE_I32 } else { 0 },
        refinement.len() as u8,
    ];
    [header, cleanup, refinement].concat()
}
