//! Images that are large enough to be partitioned into tasks, stages and groups of components give the same results as
//! the core's single pipeline.

use jphast::{Decoder, Encoder, Error, Format, Image, Region, Sample, Settings, Span};
use jphast_core::Request;
use jphast_tests::decode_paths::{decode_on_all_paths, make_decoder};
use jphast_tests::images::*;
use jphast_tests::streaming::encode_in_strips;
use std::io::Cursor;

#[test]
fn stages_give_same_results_as_one_pipeline() {
    let mut subsampled = Format { origin: [77, 301], ..make_format(1100, 1000, 3, 8) };
    subsampled.components[1].subsampling = [2, 2];
    subsampled.components[2].subsampling = [3, 1];
    let small_blocks = Settings { block: [16, 8], levels: 7, ..settings_with_step(0.01) };
    let cases = [
        (make_format(1300, 900, 3, 8), Settings::default()),
        (subsampled, small_blocks),
        (make_format(9000, 130, 1, 16), Settings { levels: 2, ..Settings::default() }),
    ];
    for (format, settings) in cases {
        let image = generate_image(format, Content::Scene, 1);
        let data = Encoder::new(settings.clone()).threads(1).encode(&image).unwrap();
        let region = Some(Region { x: 131, y: 7, width: 901, height: image.format().height - 60 });
        for (thread_count, request) in
            [(3, Request::default()), (16, Request::from(1)), (64, Request { region, ..Request::default() })]
        {
            let encoded = Encoder::new(settings.clone()).threads(thread_count).encode(&image).unwrap();
            assert!(encoded == data, "{settings:?} on {thread_count} threads");
            decode_on_all_paths(&data, request, thread_count).unwrap();
        }
        let truncated = &data[..data.len() / 30];
        decode_on_all_paths(truncated, Request { partial: true, ..Request::default() }, 16).unwrap();
        let decode_error = |thread_count| {
            make_decoder(0.into()).threads(thread_count).decode::<i32>(truncated).unwrap_err().to_string()
        };
        assert_eq!(decode_error(16), decode_error(1));
    }
}

/// Lossy colour with lossless alpha mixes the wavelets, whose margins in the LL planes differ.
#[test]
fn stages_support_components_with_different_wavelets() {
    let image = generate_image(Format { alpha: true, ..make_format(300, 1200, 4, 8) }, Content::Scene, 1);
    let data = encode_image(&image, &settings_with_step(0.01));
    for [x, y, width, height] in [[0, 0, 250, 250], [40, 100, 250, 250], [3, 77, 290, 1100], [0, 0, 300, 1200]] {
        let request = Request { region: Some(Region { x, y, width, height }), ..Request::default() };
        for thread_count in [2, 4, 16] {
            decode_on_all_paths(&data, request, thread_count).unwrap();
        }
    }
}

fn check_interleaved<T: Sample + PartialEq + TryFrom<i32, Error: std::fmt::Debug>>(image: &TestImage, data: &[u8]) {
    let interleaved = Image::interleaved(image.format().clone(), interleave_samples::<T>(image)).unwrap();
    for thread_count in [1, 5] {
        assert!(Encoder::default().threads(thread_count).encode(&interleaved).unwrap() == data);
        let decoded = Decoder::new().threads(thread_count).decode::<T>(data).unwrap();
        assert!(decoded.samples() == interleaved.samples(), "{thread_count} threads");
    }
}

#[test]
fn groups_of_components_give_same_results_in_every_layout() {
    for (width, height, component_count) in [(3, 2, 700), (37, 45, 83), (530, 270, 5), (300, 40, 35)] {
        let image = generate_image(make_format(width, height, component_count, 8), Content::Scene, 1);
        let data = Encoder::default().threads(1).encode(&image).unwrap();
        assert!(encode_in_strips(&mut Encoder::default().threads(4), &image, false).unwrap() == data);
        assert!(decode_on_all_paths(&data, Request::default(), 4).unwrap().image == image);
        check_interleaved::<u8>(&image, &data);
        check_interleaved::<u16>(&image, &data);
        check_interleaved::<i32>(&image, &data);
    }
}

/// Returns the rows of a strip of an image without an origin.
fn find_rows(format: &Format) -> Span {
    Span { start: format.origin[1], end: format.origin[1] + format.height }
}

#[test]
fn overlapped_strips_give_same_results_and_stop_at_error() {
    const WIDTH: usize = 1500;
    let image = generate_image(make_format(WIDTH as u32, 5000, 1, 8), Content::Scene, 1);
    let get_samples = |rows: Span| &image.samples()[rows.start as usize * WIDTH..rows.end as usize * WIDTH];
    for (thread_count, tile) in [(1, None), (2, None), (2, Some([1000, 2310]))] {
        let mut encoder = Encoder::new(Settings { tile, ..Settings::default() }).threads(thread_count);
        let mut file = Cursor::new(Vec::new());
        let fill = |mut strip: Image<&mut [i32]>| {
            let samples = get_samples(find_rows(strip.format()));
            strip.samples_mut().copy_from_slice(samples);
            Ok::<_, Error>(())
        };
        encoder.rows(image.format().clone(), &mut file).unwrap().fill_strips(fill).unwrap();
        let data = file.into_inner();
        assert!(data == encoder.encode(&image).unwrap());
        let mut rows = encoder.rows::<u8, _>(image.format().clone(), Cursor::new(Vec::new())).unwrap();
        assert!(matches!(rows.fill_strips(|_| Err(Error::Planes)), Err(Error::Planes)));

        let mut decoder = Decoder::new().threads(thread_count);
        let mut rows = decoder.rows::<i32, _>(&data).unwrap();
        let mut next_row = 0;
        let mut visit = |strip: Image<&[i32]>| {
            let rows = find_rows(strip.format());
            assert_eq!(std::mem::replace(&mut next_row, rows.end), rows.start);
            assert!(strip.samples() == get_samples(rows), "rows {rows:?}");
            if rows.start == 0 { Err(Error::Planes) } else { Ok(()) }
        };
        assert!(matches!(rows.for_each_strip(&mut visit), Err(Error::Planes)));
        rows.for_each_strip(&mut visit).unwrap();
        assert_eq!(next_row, 5000);
    }
}
