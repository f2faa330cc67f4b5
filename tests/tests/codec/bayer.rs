//! Bayer images in the driver's encoder and decoder.

use jphast::{Bayer, Colour, Component, ConfigError, Decoder, EncodeError, Error, Format, Image, Settings};
use jphast_tests::data::{list_real_images, load_image};
use jphast_tests::images::{TestImage, draw_image, encode_image, interleave_samples, make_format};
use jphast_tests::{assert_error, assert_error_contains};
use std::path::Path;

fn make_bayer_format(width: u32, height: u32, depth: u8, pattern: Bayer) -> Format {
    Format { colour: Colour::Bayer(pattern), ..make_format(width, height, 1, depth) }
}

/// Reads a real image, and marks it as a Bayer image if its file name contains a pattern such as `rggb`.
pub fn load_with_bayer_pattern(path: &Path) -> TestImage {
    let name = path.file_name().unwrap().to_string_lossy().to_uppercase();
    let image = load_image(path);
    let Some(pattern) = Bayer::ALL.into_iter().find(|pattern| name.contains(pattern.name())) else { return image };
    Image::planar(Format { colour: Colour::Bayer(pattern), ..image.format().clone() }, image.into_samples()).unwrap()
}

#[test]
fn reduced_bayer_image_decodes_to_rgb() {
    for pattern in Bayer::ALL {
        let planar = draw_image(make_bayer_format(64, 32, 8, pattern), |_, x, y| {
            match pattern.name().as_bytes()[(y % 2 * 2 + x % 2) as usize] {
                b'R' => 255,
                b'G' => 100 + 20 * i64::from(y % 2),
                _ => 7,
            }
        });
        let image = Image::interleaved(planar.format().clone(), interleave_samples::<u8>(&planar)).unwrap();
        let data = jphast::encode(&image, &Settings::default()).unwrap();
        assert!(jphast::decode::<u8>(&data).unwrap() == image, "{pattern:?}");
        for reduce in [1, 2, 6] {
            let preview = Decoder::new().reduce(reduce).decode::<u8>(&data).unwrap();
            assert_eq!(preview.format().width, 64 >> reduce);
            preview.samples().chunks(3).for_each(|pixel| assert_eq!(pixel, [255, 110, 7], "{pattern:?}"));
        }
        assert_error_contains(Decoder::new().reduce(7).decode::<u8>(&data), "cannot discard 7");
    }
}

#[test]
fn rejects_invalid_bayer_formats() {
    let odd_width = make_bayer_format(5, 4, 8, Bayer::Rggb);
    assert_error!(odd_width.check(), ConfigError::BayerAlignment { parameter: "size", value: [5, 4] });
    assert_error!(make_bayer_format(4, 4, 24, Bayer::Rggb).check(), ConfigError::BayerComponent { depth: 24, .. });
    let three_components =
        Format { components: vec![Component::unsigned(8); 3], ..make_bayer_format(4, 4, 8, Bayer::Rggb) };
    assert_error!(three_components.check(), ConfigError::BayerComponentCount(3));
}

/// The mean of the two green samples, which the encoder codes, is in range.
#[test]
fn rejects_an_out_of_range_green_sample() {
    let image = draw_image(make_bayer_format(8, 4, 8, Bayer::Rggb), |_, x, y| if [x, y] == [4, 3] { 256 } else { 0 });
    let result = jphast::encode(&image, &Settings::default());
    assert_error!(result, Error::Encode(EncodeError::SampleOutOfRange { x: 4, y: 3, value: 256, .. }));
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn real_bayer_images_compress_better_than_as_grey() {
    let mut paths = list_real_images();
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with("bayer"));
    assert_eq!(paths.len(), 2);
    for path in paths {
        let image = load_with_bayer_pattern(&path);
        let default_len = encode_image(&image, &Settings::default()).len() as f64;
        let camera_ratio = encode_image(&image, &Settings::camera()).len() as f64 / default_len;
        let grey_ratio = encode_image(&load_image(&path), &Settings::default()).len() as f64 / default_len;
        let name = path.display();
        assert!(grey_ratio > 1.0, "{name}: coding as grey gives {grey_ratio} times the size");
        assert!(camera_ratio <= 1.08, "{name}: the camera preset gives {camera_ratio} times the size");
    }
}
