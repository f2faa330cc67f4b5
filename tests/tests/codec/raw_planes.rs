//! A `RawImage` codes as an image in one buffer does, with several threads, tiles and colour conversion.

use jphast::{Colour, Component, Conversion, Decoder, Encoder, Format, RawImage, RawPlane, Sample, Settings};
use jphast_tests::images::{Content, component_samples, generate_image};

const PADDING: i32 = -1;

/// Returns the rows of `samples` from the bottom, each followed by one sample of padding.
fn flip_and_pad(samples: &[i32], width: u32) -> Vec<i32> {
    samples.chunks(width as usize).rev().flat_map(|row| row.iter().copied().chain([PADDING])).collect()
}

/// Calls `work` with the image whose planes have the layout of [`flip_and_pad`].
fn with_raw_image(format: &Format, buffers: &mut [Vec<i32>], work: impl FnOnce(&mut RawImage)) {
    let planes = buffers.iter_mut().zip(&format.components).map(|(buffer, &component)| {
        let row_len = format.size_of(component)[0] as usize + 1;
        let top_row = buffer.as_mut_ptr().wrapping_add(buffer.len() - row_len);
        RawPlane { data: top_row.cast(), stride: -((row_len * size_of::<i32>()) as isize) }
    });
    // SAFETY: the rows of each plane are within its own buffer, which is borrowed for this call.
    work(&mut unsafe { RawImage::new(format.clone(), i32::TYPE, &planes.collect::<Vec<_>>()) }.unwrap());
}

#[test]
fn flipped_planes_match_image_in_one_buffer() {
    let luma = Component::unsigned(10);
    let chroma = Component { subsampling: [2, 2], ..luma };
    let format = Format { colour: Colour::Sycc, ..Format::new(601, 403, vec![luma, chroma, chroma]) };
    let image = generate_image(format.clone(), Content::Scene, 1);
    let flip_planes = |image: &jphast::Image<Vec<i32>>| -> Vec<_> {
        let widths = image.format().components.iter().map(|&component| image.format().size_of(component)[0]);
        widths.enumerate().map(|(index, width)| flip_and_pad(&component_samples(image, index), width)).collect()
    };
    let mut encoder = Encoder::new(Settings { tile: Some([512, 256]), ..Settings::default() }).threads(4);
    let mut file = Vec::new();
    with_raw_image(&format, &mut flip_planes(&image), |input| encoder.encode_into(input, &mut file).unwrap());
    assert!(file == encoder.encode(&image).unwrap(), "the files differ");

    for conversion in [Conversion::default(), Conversion::RGB] {
        let mut decoder = Decoder::new().threads(4).conversion(conversion);
        let decoded = decoder.decode::<i32>(&file).unwrap();
        let expected = flip_planes(&decoded);
        let mut actual: Vec<_> = expected.iter().map(|plane| vec![PADDING; plane.len()]).collect();
        with_raw_image(decoded.format(), &mut actual, |output| decoder.decode_to(&file, output).unwrap());
        assert!(actual == expected, "the planes differ with {conversion:?}");
    }
}
