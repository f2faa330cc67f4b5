//! Colour space boxes, conversion to RGB, and downscaling of images whose wavelet resolutions are not usable.

use jphast::{Colour, Component, Conversion, Decoder, Format, LabEncoding, Metadata, Region, Settings};
use jphast_tests::images::{
    Content, TestImage, codestream_settings, crop_region, decode_image, decode_planar, draw_image, encode_image,
    generate_image, make_format,
};
use jphast_tests::metrics::peak_error;
use jphast_tests::random_images::random_region;
use jphast_tests::streaming::decode_in_strips;
use jphast_tests::test_writer::boxes::{make_colr, make_palette, wrap_codestream};

fn contains_bytes(data: &[u8], bytes: &[u8]) -> bool {
    data.windows(bytes.len()).any(|window| window == bytes)
}

/// Checks that regions and strips agree with the full image, and returns the full image.
fn decode_consistently(data: &[u8], new_decoder: impl Fn() -> Decoder) -> TestImage {
    let image = decode_planar(&mut new_decoder(), data).unwrap();
    assert!(decode_in_strips(&mut new_decoder(), data).unwrap() == image, "in strips");
    let mut rng = fastrand::Rng::with_seed(1);
    for region in [(); 12].map(|()| random_region(image.format(), &mut rng)) {
        assert!(
            decode_planar(&mut new_decoder().region(region), data).unwrap() == crop_region(&image, region),
            "{region}"
        );
    }
    image
}

#[test]
fn writes_and_reads_colour_spaces_and_georeferencing() {
    let lab_encoding = Some(LabEncoding::for_tiff(8));
    let cases = [
        (Colour::Cmyk, 4, None, make_colr(12, &[])),
        (Colour::Esycc, 3, None, make_colr(24, &[])),
        (Colour::Lab, 3, None, make_colr(14, &[])),
        (Colour::Lab, 3, lab_encoding, make_colr(14, &[100, 0, 255, 128, 255, 128, 0x0044_3530])),
    ];
    for (colour, component_count, lab_encoding, expected_box) in cases {
        let format = Format { colour, alpha: false, ..make_format(5, 4, component_count, 8) };
        let metadata = Metadata { lab_encoding, geotiff: b"II*\0".into(), ..Metadata::default() };
        let image = generate_image(format.clone(), Content::Noise, 1).with_metadata(metadata.clone());
        let data = jphast::encode(&image, &Settings::default()).unwrap();
        assert!(contains_bytes(&data, &expected_box), "{colour:?}");
        assert!(contains_bytes(&data, b"uuid\xB1\x4B\xF8\xBD\x08\x3D\x4B\x43\xA5\xAE\x8C\xD7\xD5\xA6\xCE\x03II*\0"));
        assert_eq!(jphast::info(&data).unwrap().format, format);
        assert_eq!(jphast::metadata(&data).unwrap(), metadata);
    }
}

/// Converts sYCC to RGB as in IEC 61966-2-1 Amendment 1, with nearest-neighbour chroma upsampling.
fn convert_ycc(image: &TestImage) -> TestImage {
    let format = image.format();
    let planes: Vec<Vec<i32>> = (0..3).map(|index| image.component(index).collect()).collect();
    let rgb = Format { colour: Colour::Srgb, ..format.with_components(vec![format.components[0]; 3]) };
    let white = format.components[0].range().1 as f64;
    draw_image(rgb, |channel, x, y| {
        let [luma, cb, cr] = [0, 1, 2].map(|index| {
            let component = format.components[index];
            let rect = component.within(format.area());
            let column = ((format.origin[0] + x) / u32::from(component.subsampling[0])).saturating_sub(rect.x.start);
            let row = ((format.origin[1] + y) / u32::from(component.subsampling[1])).saturating_sub(rect.y.start);
            let chroma_offset = if index == 0 || component.signed { 0.0 } else { (white + 1.0) / 2.0 };
            f64::from(planes[index][(row * rect.x.len() + column) as usize]) - chroma_offset
        });
        let rgb = [luma + 1.402 * cr, luma - 0.344_136 * cb - 0.714_136 * cr, luma + 1.772 * cb];
        rgb[channel].clamp(0.0, white).round() as i64
    })
}

#[test]
fn converts_ycc_to_rgb_in_images_regions_and_strips() {
    let tiled = Settings { tile: Some([25, 301]), ..Settings::default() };
    let cases = [
        (Colour::Sycc, Component::unsigned(8), [1, 1], [0, 0], Settings::default()),
        (Colour::Sycc, Component::unsigned(8), [2, 2], [3, 5], tiled.clone()),
        (Colour::Sycc, Component::unsigned(16), [4, 3], [1, 1], tiled),
        (Colour::Srgb, Component::unsigned(10), [2, 1], [0, 0], codestream_settings()),
        (Colour::Esycc, Component::signed(12), [1, 1], [0, 0], Settings::default()),
    ];
    for (colour, chroma, subsampling, origin, settings) in cases {
        let chroma = Component { subsampling, ..chroma };
        let components = vec![Component::unsigned(chroma.depth), chroma, chroma];
        let image = generate_image(Format { colour, origin, ..Format::new(37, 2200, components) }, Content::Noise, 2);
        let data = encode_image(&image, &settings);
        let rgb = decode_consistently(&data, || Decoder::new().conversion(Conversion::RGB));
        let expected = convert_ycc(&image);
        assert_eq!(rgb.format(), expected.format());
        assert!(peak_error(rgb.samples(), expected.samples()) <= 1, "{chroma:?}");
        let applied = Conversion::RGB.apply(&image).unwrap().unwrap();
        assert!((0..3).all(|index| applied.component(index).eq(rgb.component(index))), "{chroma:?}");
        assert!(decode_image(&data).samples() == image.samples());
    }
}

#[test]
fn leaves_rgb_unconverted() {
    assert!(Conversion::ALL.apply(&generate_image(make_format(3, 3, 4, 8), Content::Noise, 1)).unwrap().is_none());
}

#[test]
fn converts_lab_to_srgb() {
    // White, black, mid-grey, and sRGB's red, which is (54.29, 80.80, 69.89) under D50.
    let colours = [[100.0, 0.0, 0.0], [0.0; 3], [53.39, 0.0, 0.0], [54.29, 80.80, 69.89]];
    let expected = [255, 255, 255, 0, 0, 0, 128, 128, 128, 255, 0, 0];
    let encodings = [
        (vec![], [100.0, 170.0, 200.0], [0.0, 32768.0, 24576.0]),
        (vec![100, 0, 256, 32768, 256, 32768, LabEncoding::D50], [100.0, 256.0, 256.0], [0.0, 32768.0, 32768.0]),
    ];
    for (parameters, ranges, offsets) in encodings {
        let image = draw_image(make_format(4, 1, 3, 16), |c, x, _| {
            (colours[x as usize][c] * 65535.0 / ranges[c] + offsets[c]) as i64
        });
        let data = wrap_codestream(&encode_image(&image, &codestream_settings()), &[&make_colr(14, &parameters)]);
        let rgb = Decoder::new().conversion(Conversion::ALL).decode::<i32>(&data).unwrap();
        let actual: Vec<_> = rgb.samples().iter().map(|sample| sample >> 8).collect();
        assert!(peak_error(&actual, &expected) <= 1, "{actual:?}");
    }
}

/// Returns the means of squares of 8x8 pixels of `image`, times `gain`.
fn average_squares(image: &TestImage, gain: f64) -> Vec<i32> {
    let Format { width, height, ref components, .. } = *image.format();
    let reduced = draw_image(make_format(width.div_ceil(8), height.div_ceil(8), components.len(), 8), |index, x, y| {
        let region = Region { x: 8 * x, y: 8 * y, width: 8.min(width - 8 * x), height: 8.min(height - 8 * y) };
        let sum: i32 = crop_region(image, region).component(index).sum();
        (gain * f64::from(sum) / f64::from(region.width * region.height)).round() as i64
    });
    reduced.into_samples()
}

#[test]
fn downscales_bilevel_pages() {
    let page = draw_image(make_format(75, 2300, 1, 1), |_, x, y| (x % 7 != 0 && y % 11 != 0).into());
    for tile in [None, Some([50, 100])] {
        let data = encode_image(&page, &Settings { tile, ..Settings::default() });
        let reduced = decode_consistently(&data, || Decoder::new().reduce(3));
        assert_eq!(reduced.format().components, [Component::unsigned(8)]);
        assert!(peak_error(reduced.samples(), &average_squares(&page, 255.0)) <= 1);
        let prefix = &data[..jphast::resolution_ends(&data).unwrap()[3] as usize];
        assert!(decode_planar(&mut Decoder::new().reduce(3).partial(true), prefix).unwrap() == reduced);
    }
}

#[test]
fn downscales_the_colours_of_a_palette() {
    let mut rng = fastrand::Rng::with_seed(3);
    let [pclr, cmap] = make_palette(&[(); 256].map(|()| [(); 3].map(|()| rng.u8(..))));
    let indices = encode_image(&generate_image(make_format(61, 43, 1, 8), Content::Scene, 1), &codestream_settings());
    let data = wrap_codestream(&indices, &[&make_colr(16, &[]), &pclr, &cmap]);
    let reduced = decode_consistently(&data, || Decoder::new().reduce(3));
    let expected = average_squares(&decode_image(&data), 1.0);
    assert!(peak_error(reduced.samples(), &expected) <= 1);
}
