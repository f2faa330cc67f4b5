//! A reused encoder or decoder gives the same results as a new one, after any of its options has changed.

use jphast::{
    Backend, Component, Container, Conversion, Decoder, Encoder, Error, Format, Framing, Image, Order, Quantisation,
    Region, Settings,
};

fn create_image(width: u32, height: u32) -> Image<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let samples = (0..3 * width * height).map(|_| rng.u8(..)).collect();
    Image::interleaved(Format::new(width, height, vec![Component::unsigned(8); 3]), samples).unwrap()
}

#[test]
fn reused_encoder_matches_new_one_after_settings_change() {
    let image = create_image(40, 24);
    let default = Settings::default;
    let changed_settings = [
        Settings { quantisation: Quantisation::Quality(50), ..default() },
        Settings { quantisation: Quantisation::Step(0.05), ..default() },
        Settings { quantisation: Quantisation::Bytes(1500), ..default() },
        Settings { levels: 2, ..default() },
        Settings { block: [8, 8], ..default() },
        Settings { tile: Some([32, 16]), ..default() },
        Settings { order: Order::Lrcp, ..default() },
        Settings { colour_transform: false, ..default() },
        Settings { container: Container::Codestream, ..default() },
        Settings { framing: Framing { tlm: true, plt: true, tile_parts: true, ..Framing::default() }, ..default() },
        Settings::camera(),
    ];
    let mut reused = Encoder::default();
    for settings in changed_settings.into_iter().flat_map(|changed| [default(), changed]) {
        reused.set_settings(settings.clone());
        let expected = Encoder::new(settings.clone()).encode(&image).unwrap();
        assert!(reused.encode(&image).unwrap() == expected, "the files differ for {settings:?}");
    }
}

#[test]
fn reused_encoder_matches_new_one_after_option_change() {
    let image = create_image(40, 24);
    let setters: [fn(&mut Encoder); 6] = [
        |encoder| encoder.set_stream_limit(Some(2000)),
        |encoder| encoder.set_stream_limit(Some(1500)),
        |encoder| encoder.set_stream_limit(None),
        |encoder| encoder.set_threads(1),
        |encoder| encoder.set_simd(jphast_tests::widest_simd()),
        |encoder| encoder.set_backend(Backend::Cpu),
    ];
    let mut reused = Encoder::new(Settings::camera());
    reused.encode(&image).unwrap();
    for (index, set_option) in setters.iter().enumerate() {
        let mut new = Encoder::new(Settings::camera());
        setters[..=index].iter().for_each(|set_option| set_option(&mut new));
        set_option(&mut reused);
        assert!(reused.encode(&image).unwrap() == new.encode(&image).unwrap(), "the files differ after setter {index}");
    }
}

/// Returns the image, or the message of the error.
fn decode(decoder: &mut Decoder, file: &[u8]) -> Result<Image<Vec<u8>>, String> {
    decoder.decode(file).map_err(|error| error.to_string())
}

#[test]
fn reused_decoder_matches_new_one_after_option_change() {
    let file = jphast::encode(&create_image(40, 24), &Settings::default()).unwrap();
    let setters: [fn(&mut Decoder); 11] = [
        |decoder| decoder.set_reduce(1),
        |decoder| decoder.set_region(Region { x: 3, y: 2, width: 9, height: 7 }),
        |decoder| decoder.set_reduce(0),
        |decoder| decoder.set_region(None),
        |decoder| decoder.set_partial(true),
        |decoder| decoder.set_conversion(Conversion::NONE),
        |decoder| decoder.set_threads(1),
        |decoder| decoder.set_simd(jphast_tests::widest_simd()),
        |decoder| decoder.set_backend(Backend::Cpu),
        |decoder| decoder.set_partial(false),
        |decoder| decoder.set_max_samples(100),
    ];
    let mut reused = Decoder::new();
    reused.decode::<u8>(&file).unwrap();
    for (index, set_option) in setters.iter().enumerate() {
        set_option(&mut reused);
        for input in [&file[..], &file[..file.len() / 2]] {
            let mut new = Decoder::new();
            setters[..=index].iter().for_each(|set_option| set_option(&mut new));
            assert_eq!(decode(&mut reused, input), decode(&mut new, input), "setter {index}, {} bytes", input.len());
        }
    }
}

/// A decoder retains the last tile's geometry and steps, which must not apply to a file with a different header.
#[test]
fn reused_decoder_matches_new_one_after_header_change() {
    let settings =
        Settings { quantisation: Quantisation::Step(0.05), container: Container::Codestream, ..Settings::default() };
    let file = jphast::encode(&create_image(40, 24), &settings).unwrap();
    let header_len = file.windows(2).position(|marker| marker == [0xFF, 0x93]).expect("the file has SOD");
    let create_decoder = || Decoder::new().max_samples(1 << 14);
    let expected = decode(&mut create_decoder(), &file);
    assert!(expected.is_ok());
    let mut reused = create_decoder();
    for (offset, mask) in (0..header_len).flat_map(|offset| [(offset, 1), (offset, 8)]) {
        let mut changed = file.clone();
        changed[offset] ^= mask;
        assert!(decode(&mut reused, &file) == expected, "the original differs before byte {offset} ^ {mask}");
        assert!(decode(&mut reused, &changed) == decode(&mut create_decoder(), &changed), "byte {offset} ^ {mask}");
    }
}

#[test]
fn reused_decoder_applies_lowered_memory_limit() {
    let file = jphast::encode(&create_image(40, 24), &Settings::default()).unwrap();
    let mut reused = Decoder::new();
    reused.decode::<u8>(&file).unwrap();
    // Each error gives the next limit to try, so the loop visits both sides of every check that can fail first.
    let mut max_memory = 1;
    while let Err(error) = Decoder::new().max_memory(max_memory).decode::<u8>(&file) {
        let Error::MemoryLimit { needed, .. } = error else { panic!("unexpected error: {error}") };
        reused.set_max_memory(needed - 1);
        let expected = Error::MemoryLimit { needed, limit: needed - 1 };
        assert_eq!(decode(&mut reused, &file).err(), Some(expected.to_string()));
        max_memory = needed;
    }
    reused.set_max_memory(max_memory);
    reused.decode::<u8>(&file).unwrap();
}
