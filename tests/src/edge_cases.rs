//! Small images of the kinds that JPEG 2000 codecs are known to get wrong. The tests round-trip them, and also exchange
//! them with the reference codecs, which reveals an error that our encoder and decoder have in common.

use crate::images::{Content, TestImage, draw_image, generate_image, make_format, settings_with_step};
use jphast::{Colour, Component, Format, Order, Settings};

/// Images, each with the settings to encode it with.
pub type EdgeCases = Vec<(TestImage, Settings)>;

/// The limits of the signed and unsigned sample ranges.
pub fn range_limits() -> EdgeCases {
    let make_case = |component, values: [i64; 4]| {
        let image = draw_image(Format::new(4, 4, vec![component]), |_, x, y| values[(x + y) as usize % 4]);
        (image, Settings::default())
    };
    vec![
        make_case(Component::signed(16), [-32768, -1, 0, 32767]),
        make_case(Component::signed(8), [-128, -1, 0, 127]),
        make_case(Component::unsigned(16), [40000, 0, 65535, 32768]),
    ]
}

/// The 9/7 wavelet with a step of half a sample value, on resolutions that are one or two samples wide or high.
pub fn thin_resolutions() -> EdgeCases {
    let make_case = |width, height, origin| {
        let format = Format { origin, ..make_format(width, height, 1, 8) };
        (draw_image(format, |_, x, y| i64::from(20 + x + y)), settings_with_step(0.002))
    };
    vec![
        make_case(115, 25, [0, 0]),
        make_case(25, 115, [0, 0]),
        make_case(16, 1, [0, 1]),
        make_case(1, 16, [1, 0]),
        make_case(1, 1, [1, 1]),
    ]
}

/// Tiles and images that are too small for five decomposition levels.
pub fn tiny_tiles() -> EdgeCases {
    let make_case = |width, height, tile| {
        let image = generate_image(make_format(width, height, 1, 8), Content::Noise, 4);
        (image, Settings { tile, ..Settings::default() })
    };
    vec![make_case(47, 35, Some([32, 32])), make_case(1, 1, None), make_case(1, 9, None), make_case(9, 1, None)]
}

/// Precincts without code-blocks and resolutions without area, in every progression order.
pub fn empty_precincts() -> EdgeCases {
    let mut cases = Vec::new();
    for tile_side in [32, 33] {
        let image = generate_image(make_format(tile_side + 1, tile_side + 1, 3, 8), Content::Noise, 5);
        let tile = Some([tile_side; 2]);
        for order in Order::ALL {
            for precincts in [[].into(), [[4, 4], [8, 8]].into()] {
                cases.push((image.clone(), Settings { tile, levels: 3, order, precincts, ..Settings::default() }));
            }
        }
    }
    cases
}

/// Patterns that maximise coefficient magnitudes: the signs of the low-pass filter taps, and chequerboards of
/// saturated colours.
pub fn maximum_gains() -> EdgeCases {
    let mut cases = Vec::new();
    for depth in [1, 2, 8, 11, 12, 16] {
        let max_value = (1 << depth) - 1;
        let filter_signs =
            draw_image(make_format(8, 8, 1, depth), |_, x, y| max_value * i64::from((x % 4 == 2) == (y % 4 == 2)));
        let draw_chequerboard = |side_log2: u8| {
            draw_image(make_format(48, 48, 3, depth), |c, x, y| {
                let parity = (((x + 1) >> side_log2) + ((y + 1) >> side_log2)) % 2;
                max_value * i64::from(parity == c as u32 % 2)
            })
        };
        for levels in [1, 2, 5] {
            let settings = Settings { levels, ..Settings::default() };
            cases.push((filter_signs.clone(), settings.clone()));
            cases.extend([0, levels - 1, levels].map(|side_log2| (draw_chequerboard(side_log2), settings.clone())));
        }
    }
    cases
}

/// Noise in 24-bit samples, and full-scale impulses in 16-bit samples.
pub fn high_bit_depths() -> EdgeCases {
    let impulses = draw_image(make_format(64, 64, 1, 16), |_, x, y| match (x, y) {
        (30..34, 31) => 65535 * i64::from(x % 2),
        _ => 32768,
    });
    let generate = |content| generate_image(make_format(64, 64, 1, 24), content, 7);
    [generate(Content::Noise), generate(Content::Extremes), impulses].map(|image| (image, Settings::default())).into()
}

/// 4:2:0 subsampling at an odd image origin, without tiles and with tiles at a different origin.
pub fn subsampled_origins() -> EdgeCases {
    let chroma = Component { subsampling: [2, 2], ..Component::unsigned(8) };
    let components = vec![Component::unsigned(8), chroma, chroma];
    let format = Format { origin: [3, 5], colour: Colour::Unknown, ..Format::new(17, 13, components) };
    let image = generate_image(format, Content::Noise, 12);
    let mut cases = Vec::new();
    for order in Order::ALL {
        let untiled = Settings { order, ..Settings::default() };
        let tiled = Settings { tile: Some([8, 8]), tile_origin: [2, 2], ..untiled.clone() };
        cases.extend([(image.clone(), untiled), (image.clone(), tiled)]);
    }
    cases
}
