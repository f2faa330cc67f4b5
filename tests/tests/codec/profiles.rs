//! Checks the rules of each profile on the marker segments of encoded files, which are parsed independently of the codec.

use jphast::{Bayer, Colour, Component, Container, Encoder, Format, Order, Profile, Quantisation, Settings};
use jphast_tests::assert_error_contains;
use jphast_tests::images::{Content, decode_image, draw_image, encode_image, generate_image, make_format};
use jphast_tests::test_writer::markers::{
    CAP, COD, EOC, PLT, QCC, QCD, SIZ, SOC, SOD, SOP, SOT, TLM, read_segment_len,
};

struct MarkerSegment {
    marker: u16,
    body: Vec<u8>,
}

/// A main header or a tile-part header.
struct Header {
    segments: Vec<MarkerSegment>,
}

struct TilePart {
    header: Header,
    packets: Vec<u8>,
}

struct ParsedCodestream {
    main_header: Header,
    tile_parts: Vec<TilePart>,
}

fn parse_big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |high, &low| high << 8 | usize::from(low))
}

impl Header {
    /// Consumes the segments of `input` that precede `end_marker`.
    fn parse(input: &mut &[u8], end_marker: u16) -> Self {
        let mut segments = Vec::new();
        while input[..2] != end_marker.to_be_bytes() {
            let segment = input.split_off(..read_segment_len(input, 0)).unwrap();
            segments.push(MarkerSegment { marker: parse_big_endian(&segment[..2]) as u16, body: segment[4..].into() });
        }
        Self { segments }
    }

    /// Returns the body of the first segment with `marker`.
    fn find(&self, marker: u16) -> &[u8] {
        let segment = self.segments.iter().find(|segment| segment.marker == marker);
        &segment.unwrap_or_else(|| panic!("the marker {marker:X} is missing")).body
    }
}

/// Encodes an image of `format`, parses the codestream, and checks that TLM lists all its tile-parts.
fn encode_and_parse(format: Format, settings: Settings) -> ParsedCodestream {
    let settings = Settings { container: Container::Codestream, ..settings };
    let data = encode_image(&generate_image(format, Content::Scene, 1), &settings);
    let mut input = data.strip_prefix(&SOC.to_be_bytes()).unwrap();
    let main_header = Header::parse(&mut input, SOT);
    let mut tile_parts = Vec::new();
    // Each entry has a 16-bit tile index and a 32-bit length, as SOT does.
    for entry in main_header.find(TLM)[2..].chunks(6) {
        let mut tile_part = input.split_off(..parse_big_endian(&entry[2..])).unwrap();
        let header = Header::parse(&mut tile_part, SOD);
        assert_eq!(header.find(SOT)[..6], *entry);
        tile_parts.push(TilePart { header, packets: tile_part[2..].into() });
    }
    assert_eq!(input, EOC.to_be_bytes());
    ParsedCodestream { main_header, tile_parts }
}

#[track_caller]
fn check_rejected(format: Format, settings: Settings, expected_message: &str) {
    assert_error_contains(jphast::encode(&generate_image(format, Content::Impulses, 1), &settings), expected_message);
}

fn make_small_format(components: &[Component]) -> Format {
    Format::new(16, 16, components.to_vec())
}

fn make_subsampled_format(subsampling: [u8; 2]) -> Format {
    let chroma = Component { subsampling, ..Component::unsigned(8) };
    make_small_format(&[Component::unsigned(8), chroma, chroma])
}

#[test]
fn dicom_codestream_is_lossless_rpcl_with_a_thumbnail_resolution() {
    assert_eq!(Profile::Dicom.settings().container, Container::Codestream);
    for (width, height, component_count, levels) in
        [(64, 64, 1, 5), (2048, 3, 3, 5), (3, 2049, 1, 6), (65535, 2, 1, 10)]
    {
        let parsed = encode_and_parse(make_format(width, height, component_count, 12), Profile::Dicom.settings());
        let colour_transform = u8::from(component_count == 3);
        assert_eq!(parsed.main_header.find(COD), [0, 2, 0, 1, colour_transform, levels, 4, 4, 0x40, 1]);
        assert!(width.max(height).div_ceil(1 << levels) <= 64);
        assert_eq!(parsed.main_header.find(QCD)[0] & 31, 0, "the quantisation style");
        assert_eq!(parsed.tile_parts.len(), usize::from(levels) + 1);
    }
}

#[test]
fn dicom_photometric_interpretation_depends_on_the_colour_transform() {
    let interpret = |format: Format, transform| jphast::photometric_interpretation(&format.as_ref(), transform);
    assert_eq!(interpret(make_format(1, 1, 1, 8), true), Some("MONOCHROME2"));
    assert_eq!(interpret(make_format(1, 1, 3, 8), true), Some("YBR_RCT"));
    assert_eq!(interpret(make_format(1, 1, 3, 8), false), Some("RGB"));
    assert_eq!(interpret(Format { colour: Colour::Sycc, ..make_format(1, 1, 3, 8) }, true), Some("YBR_FULL"));
}

#[test]
fn dicom_rejects_other_settings_and_formats() {
    let dicom = || Profile::Dicom.settings();
    let grey = || make_format(16, 16, 1, 8);
    for quantisation in [Quantisation::Step(0.01), Quantisation::Quality(100), Quantisation::Bytes(1 << 30)] {
        check_rejected(grey(), Settings { quantisation, ..dicom() }, "DICOM needs lossless coding");
    }
    check_rejected(grey(), Settings { container: Container::Jph, ..dicom() }, "bare codestream");
    check_rejected(grey(), Settings { order: Order::Lrcp, ..dicom() }, "RPCL");
    check_rejected(make_format(16, 16, 4, 8), dicom(), "without alpha");
    check_rejected(make_format(65536, 1, 1, 8), dicom(), "65535");
    check_rejected(make_small_format(&[Component::signed(8); 3]), dicom(), "unsigned");
    check_rejected(make_small_format(&[Component::float(32)]), dicom(), "integer");
    check_rejected(make_small_format(&[8, 8, 9].map(Component::unsigned)), dicom(), "one depth");
    check_rejected(make_subsampled_format([2, 1]), dicom(), "not subsampled");
    check_rejected(Format { colour: Colour::Bayer(Bayer::Rggb), ..grey() }, dicom(), "Bayer");
}

/// Checks that PLT lists all packets of `tile_part` and that each starts with SOP. Returns their number.
fn count_packets(tile_part: &TilePart) -> usize {
    let mut input = &tile_part.packets[..];
    let mut packet_count = 0;
    // A length has 7 bits in each byte, and the top bit is set in all bytes except the last.
    for entry in tile_part.header.find(PLT)[1..].split_inclusive(|byte| byte >> 7 == 0) {
        let len = entry.iter().fold(0, |high, low| high << 7 | usize::from(low & 127));
        assert_eq!(input.split_off(..len).unwrap()[..2], SOP.to_be_bytes());
        packet_count += 1;
    }
    assert_eq!(input.len(), 0);
    packet_count
}

#[test]
fn iiif_codestream_has_seven_levels_and_packet_lengths() {
    let iiif = || Profile::Iiif.settings();
    for quantisation in [Quantisation::Lossless, Quantisation::BitsPerPixel(1.0)] {
        let parsed = encode_and_parse(make_format(700, 300, 3, 8), Settings { quantisation, ..iiif() });
        let wavelet = u8::from(quantisation == Quantisation::Lossless);
        assert_eq!(parsed.main_header.find(COD), [&[3, 2, 0, 1, 1, 7, 4, 4, 0x40, wavelet][..], &[0x88; 8]].concat());
        assert_eq!(parsed.tile_parts.iter().map(count_packets).collect::<Vec<_>>(), [3, 3, 3, 3, 3, 3, 6, 18]);
    }
    check_rejected(make_format(9, 9, 1, 8), Settings { levels: 5, ..iiif() }, "IIIF needs 7 levels");
}

#[test]
fn imf_rejects_a_step_beyond_the_magnitude_bound() {
    let settings = Settings { quantisation: Quantisation::Step(0.002), ..Profile::Imf.settings() };
    assert_eq!(settings.check(), Ok(()));
    check_rejected(make_format(16, 16, 3, 8), settings, "8-bit samples to 9, so the step must be at least 4.24e-3");
}

#[test]
fn imf_target_size_selects_one_wavelet_for_all_frames() {
    let mut encoder = Encoder::new(Settings { quantisation: Quantisation::Bytes(9000), ..Profile::Imf.settings() });
    let black = draw_image(make_format(128, 128, 3, 10), |_, _, _| 0);
    for frame in [&generate_image(black.format().clone(), Content::Noise, 1), &black] {
        assert!(!jphast::info(encoder.encode(frame).unwrap()).unwrap().reversible);
    }
    assert!(decode_image(&encoder.encode(&black).unwrap()).samples() == black.samples());
}

/// Computes the magnitude bound B (T.814 Annex A) from the QCD and QCC segments of a codestream with five levels.
fn compute_magnitude_bound(header: &Header, is_lossless: bool) -> u8 {
    let mut bound = 8;
    for segment in &header.segments {
        let body = match segment.marker {
            QCD => &segment.body[..],
            QCC => &segment.body[1..],
            _ => continue,
        };
        let guard_bits = body[0] >> 5;
        let step_len = if is_lossless { 1 } else { 2 };
        for (band_index, step) in body[1..].chunks(step_len).enumerate() {
            let bit_planes = guard_bits + (step[0] >> 3) - 1;
            // With the 9/7 wavelet, a subband may exceed the bound by its decomposition level minus one.
            let level = 5 - (band_index.saturating_sub(1) / 3) as u8;
            let allowed_excess = if is_lossless { 0 } else { level - 1 };
            bound = bound.max(bit_planes.saturating_sub(allowed_excess));
        }
    }
    bound
}

fn check_imf_codestream(depth: u8, colour_transform: bool, quantisation: Quantisation) {
    let settings = Settings { quantisation, colour_transform, ..Profile::Imf.settings() };
    let ParsedCodestream { main_header, tile_parts } = encode_and_parse(make_format(300, 200, 3, depth), settings);
    let is_lossless = quantisation == Quantisation::Lossless;
    let geometry: Vec<_> = main_header.find(SIZ)[2..34].chunks(4).map(parse_big_endian).collect();
    assert_eq!(geometry, [300, 200, 0, 0, 300, 200, 0, 0]);
    let (coding_style, precincts) = main_header.find(COD).split_at(10);
    assert_eq!(coding_style, [1, 2, 0, 1, colour_transform.into(), 5, 4, 4, 0x40, is_lossless.into()]);
    assert_eq!(precincts, [0x77, 0x88, 0x88, 0x88, 0x88, 0x88]);
    assert_eq!(tile_parts.len(), 1);

    let bound = (main_header.find(CAP)[5] & 31) + 8;
    assert_eq!(bound, compute_magnitude_bound(&main_header, is_lossless), "{depth} bits, {quantisation:?}");
    // The limits of SMPTE ST 2067-21, as Netflix's Photon validates them.
    let extra_bits =
        if is_lossless { 2 + u8::from(colour_transform) } else { u8::from(colour_transform && depth > 10) };
    assert!(bound <= depth + 1 + extra_bits, "the bound is {bound} with {depth} bits, {quantisation:?}");
}

#[test]
fn imf_codestream_meets_the_magnitude_bound_at_every_depth() {
    for depth in 8..=16 {
        // The finest setting of each kind.
        for quantisation in [
            Quantisation::Lossless,
            Quantisation::Quality(100),
            Quantisation::Step(0.004 / f32::from(1u16 << (depth - 8))),
            Quantisation::BitsPerPixel(2.0),
            Quantisation::BitsPerPixel(100.0),
        ] {
            check_imf_codestream(depth, false, quantisation);
            check_imf_codestream(depth, true, quantisation);
        }
    }
    encode_and_parse(make_subsampled_format([2, 1]), Settings { block: [128, 32], ..Profile::Imf.settings() });
}

#[test]
fn imf_rejects_other_settings_and_formats() {
    let imf = || Profile::Imf.settings();
    check_rejected(make_format(16, 16, 5, 8), imf(), "1 to 4");
    check_rejected(make_format(16, 16, 3, 7), imf(), "8 to 16");
    check_rejected(make_format(16, 16, 3, 17), imf(), "8 to 16");
    check_rejected(make_small_format(&[8, 8, 9].map(Component::unsigned)), imf(), "one depth");
    check_rejected(make_subsampled_format([2, 2]), imf(), "no vertical subsampling");
    check_rejected(make_subsampled_format([4, 1]), imf(), "4:2:2");
    check_rejected(Format { origin: [2, 0], ..make_format(16, 16, 3, 8) }, imf(), "origin");
    check_rejected(make_format(9, 9, 4, 8), Settings { quantisation: Quantisation::Quality(90), ..imf() }, "alpha");
    check_rejected(make_format(9, 9, 1, 8), Settings { tile: Some([8, 8]), ..imf() }, "IMF needs one tile");
    check_rejected(make_format(9, 9, 1, 8), Settings { block: [16, 64], ..imf() }, "blocks");
}
