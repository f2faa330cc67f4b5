//! Derives the inputs of the cases from the test images.

use jphast::{Colour, Component, Format, Region};
use jphast_tests::images::{TestImage, crop_centre, crop_region, draw_image};

/// Moves `image` to the origin of the reference grid.
fn reset_origin(image: TestImage) -> TestImage {
    TestImage::planar(Format { origin: [0, 0], ..image.format().clone() }, image.into_samples()).unwrap()
}

/// Returns the centre of `image`, of at most `max_side` pixels in each direction.
pub fn crop_to_side(image: &TestImage, max_side: u32) -> TestImage {
    reset_origin(crop_centre(image, max_side))
}

/// Returns square crops of `side` pixels, evenly spread over `image`, with about a million samples in total at most.
pub fn crop_tiles(image: &TestImage, side: u32) -> Vec<TestImage> {
    const MAX_SAMPLE_COUNT: usize = 1_000_000;
    let Format { width, height, ref components, .. } = *image.format();
    let corners: Vec<_> =
        (0..height / side).flat_map(|row| (0..width / side).map(move |column| [column * side, row * side])).collect();
    let sample_count = corners.len() * (side * side) as usize * components.len();
    let crop_tile = |&[x, y]: &[u32; 2]| reset_origin(crop_region(image, Region { x, y, width: side, height: side }));
    corners.iter().step_by(1 + sample_count / MAX_SAMPLE_COUNT).map(crop_tile).collect()
}

/// Converts `rgb` to BT.601 YCbCr, and keeps the chroma of every `subsampling`-th column and row.
pub fn convert_to_ycbcr(rgb: &TestImage, subsampling: [u8; 2]) -> TestImage {
    let Format { width, height, ref components, .. } = *rgb.format();
    let chroma = Component { subsampling, ..components[0] };
    let chroma_offset = 1 << (components[0].depth - 1);
    let format = Format::new(width & !1, height & !1, vec![components[0], chroma, chroma]);
    draw_image(Format { colour: Colour::Sycc, ..format }, |component, x, y| {
        let [x_step, y_step] = if component == 0 { [1, 1] } else { subsampling.map(u32::from) };
        let [red, green, blue] = [0, 1, 2]
            .map(|plane| i64::from(rgb.samples()[((plane * height + y * y_step) * width + x * x_step) as usize]));
        let luma = (299 * red + 587 * green + 114 * blue) / 1000;
        [luma, chroma_offset + (blue - luma) * 1000 / 1780, chroma_offset + (red - luma) * 1000 / 1410][component]
    })
}
