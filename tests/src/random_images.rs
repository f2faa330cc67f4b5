//! Random images, settings and regions, for [`crate::random::check_random_cases`].

use crate::images::{Content, TestImage, generate_image};
use crate::random::choose;
use fastrand::Rng;
use jphast::{Bayer, Colour, Component, Container, Format, Framing, Order, Quantisation, Region, Settings};
use std::ops::Range;

/// The parameters that determine an image, and valid settings to encode it with.
#[derive(Clone, Debug)]
pub struct RandomImage {
    /// The size and the components.
    pub format: Format,
    /// The statistics of the samples.
    pub content: Content,
    /// The seed of the samples.
    pub seed: u64,
    /// The encoder settings.
    pub settings: Settings,
}

impl RandomImage {
    /// Returns an image whose width and height are in `sides`, anywhere on the reference grid.
    pub fn new(rng: &mut Rng, sides: Range<u32>) -> Self {
        let size = [rng.u32(sides.clone()), rng.u32(sides.clone())];
        let origin = size.map(|side| match rng.u8(..7) {
            0..3 => 0,
            3..6 => rng.u32(..70),
            _ => u32::MAX - side,
        });
        let tile_sides = (sides.end / 12).max(1)..sides.end;
        let tile = rng.bool().then(|| [rng.u32(tile_sides.clone()), rng.u32(tile_sides)]);
        let tile_origin = [0, 1].map(|axis| origin[axis].saturating_sub(rng.u32(..tile.map_or(9, |size| size[axis]))));
        Self {
            format: Format { origin, ..Format::new(size[0], size[1], random_components(rng)) },
            content: choose(rng, &Content::ALL),
            seed: rng.u64(..),
            settings: Settings { tile, tile_origin, ..random_settings(rng) },
        }
    }

    /// Returns a Bayer image near the origin. Its width and height, in 2x2 cells, are in `sides`.
    pub fn new_bayer(rng: &mut Rng, sides: Range<u32>) -> Self {
        let is_near_origin = |case: &Self| case.format.origin.iter().all(|&coordinate| coordinate < 1000);
        let mut case = std::iter::repeat_with(|| Self::new(rng, sides.clone())).find(is_near_origin).unwrap();
        let double = |pair: [u32; 2]| pair.map(|value| 2 * value);
        let first = case.format.components[0];
        let component = Component { depth: first.depth.min(23), subsampling: [1, 1], ..first };
        case.format = Format {
            origin: double(case.format.origin),
            colour: Colour::Bayer(choose(rng, &Bayer::ALL)),
            ..Format::new(2 * case.format.width, 2 * case.format.height, vec![component])
        };
        case.settings.tile = case.settings.tile.map(double);
        case.settings.tile_origin = double(case.settings.tile_origin);
        case
    }

    /// Whether the image has no pixels left after discarding `reduce` resolution levels, which decoders must reject.
    pub fn is_empty_when_reduced(&self, reduce: u8) -> bool {
        let Format { width, height, origin: [x, y], .. } = self.format;
        let is_empty = |start: u32, len: u32| start.div_ceil(1 << reduce) == (start + len).div_ceil(1 << reduce);
        is_empty(x, width) || is_empty(y, height)
    }

    /// Generates the samples.
    pub fn generate(&self) -> TestImage {
        generate_image(self.format.clone(), self.content, self.seed)
    }
}

fn random_component(rng: &mut Rng) -> Component {
    let depth = match rng.u8(..3) {
        0 => 8,
        // Near the limit for 16-bit coefficients.
        1 => rng.u8(11..=13),
        _ => rng.u8(1..=24),
    };
    Component { signed: rng.bool(), ..Component::unsigned(depth) }
}

fn random_components(rng: &mut Rng) -> Vec<Component> {
    let are_identical = rng.u8(..3) != 0;
    if are_identical {
        return vec![random_component(rng); rng.usize(1..=5)];
    }
    let count = rng.usize(1..=4);
    (0..count).map(|_| Component { subsampling: [rng.u8(1..=3), rng.u8(1..=3)], ..random_component(rng) }).collect()
}

fn random_framing(rng: &mut Rng, order: Order) -> Framing {
    let tlm = rng.bool();
    Framing {
        tlm,
        plt: rng.bool(),
        sop: rng.bool(),
        tile_parts: rng.bool() && !matches!(order, Order::Pcrl | Order::Cprl),
        open_ended: rng.bool() && !tlm,
    }
}

/// Returns valid settings without tiles.
pub fn random_settings(rng: &mut Rng) -> Settings {
    let quantisation = match rng.u8(..4) {
        0 => Quantisation::Step(0.9 / (1 << rng.u8(..18)) as f32),
        1 => Quantisation::Quality(rng.u8(1..=100)),
        _ => Quantisation::Lossless,
    };
    let levels = rng.u8(..=7);
    let block_width_log2 = rng.u32(2..=10);
    let block_height_log2 = rng.u32(2..=10).min(12 - block_width_log2);
    let precinct_count = if rng.bool() { 0 } else { rng.u8(1..4).min(levels + 1) };
    let order = choose(rng, &Order::ALL);
    Settings {
        quantisation,
        levels,
        block: if rng.bool() { [64, 64] } else { [1 << block_width_log2, 1 << block_height_log2] },
        precincts: (0..precinct_count).map(|_| [1 << rng.u32(1..9), 1 << rng.u32(1..9)]).collect(),
        order,
        colour_transform: rng.bool(),
        framing: if rng.bool() { Framing::default() } else { random_framing(rng, order) },
        container: if rng.bool() { Container::Codestream } else { Container::Jph },
        ..Settings::default()
    }
}

/// Returns a valid region of `format`. Most regions touch an edge or are one pixel wide or high.
pub fn random_region(format: &Format, rng: &mut Rng) -> Region {
    let alignment = if format.colour.bayer_pattern().is_some() { 2 } else { 1 };
    let [columns, rows] = [format.width / alignment, format.height / alignment].map(|side| {
        let start = [0, side - 1, rng.u32(..side), rng.u32(..side)][rng.usize(..4)];
        let max_len = side - start;
        let len = [1, max_len, rng.u32(1..=max_len), rng.u32(1..=max_len)][rng.usize(..4)];
        alignment * start..alignment * (start + len)
    });
    Region { x: columns.start, y: rows.start, width: columns.end - columns.start, height: rows.end - rows.start }
}
