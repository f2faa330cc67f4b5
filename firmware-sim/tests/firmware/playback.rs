//! The playback decoder on a mock flash, and on a Cortex-M4F under QEMU.

use embedded_storage::nor_flash::{ErrorType, NorFlashErrorKind, ReadNorFlash, check_read};
use jphast::{Bayer, Colour, Component, Decoder, Format, Image, Settings};
use jphast_core::DecodeError;
use jphast_core::camera::{Packing, Pixels, Setup};
use jphast_core::playback::Source;
use jphast_firmware_sim::firmware::FlashFrame;
use serde_json::Value;
use std::process::Command;

const PLAY_ON_QEMU: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/play-on-qemu");

/// A flash of 64 bytes, each of which equals its address. It rejects unaligned reads.
struct MockNor<const READ_SIZE: usize>;

impl<const READ_SIZE: usize> ErrorType for MockNor<READ_SIZE> {
    type Error = NorFlashErrorKind;
}

impl<const READ_SIZE: usize> ReadNorFlash for MockNor<READ_SIZE> {
    const READ_SIZE: usize = READ_SIZE;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        check_read(self, offset, bytes.len())?;
        bytes.iter_mut().zip(offset..).for_each(|(byte, address)| *byte = address as u8);
        Ok(())
    }

    fn capacity(&self) -> usize {
        64
    }
}

fn assert_all_ranges_match(frame: &mut dyn Source, expected: &[u8]) {
    assert_eq!(frame.size() as usize, expected.len());
    for range in (0..=expected.len()).flat_map(|end| (0..=end).map(move |start| start..end)) {
        let mut bytes = vec![0xFF; range.len()];
        frame.read_at(range.start as u32, &mut bytes).unwrap();
        assert_eq!(bytes, expected[range]);
    }
}

#[test]
fn reads_unaligned_and_wrapped_frames() {
    let contiguous = Vec::from_iter(5..64);
    assert_all_ranges_match(&mut FlashFrame::new(&mut MockNor::<1>, 5, 59), &contiguous);
    assert_all_ranges_match(&mut FlashFrame::new(&mut MockNor::<8>, 5, 59), &contiguous);
    let wrapped = Vec::from_iter((35..56).chain(8..27));
    assert_all_ranges_match(&mut FlashFrame::new(&mut MockNor::<8>, 35, 40).with_wrap(8..56), &wrapped);
}

#[test]
fn reports_reads_beyond_the_flash_or_the_log() {
    let mut nor = MockNor::<4>;
    let mut frame = FlashFrame::new(&mut nor, 60, 8);
    assert_eq!(frame.read_at(0, &mut [0; 8]), Err(DecodeError::Read));
    assert_eq!(frame.take_error(), Some(NorFlashErrorKind::OutOfBounds));
    assert_eq!(FlashFrame::new(&mut nor, 12, 40).with_wrap(8..16).read_at(0, &mut [0; 40]), Err(DecodeError::Read));
}

/// Returns a 1920x1080 frame of gradients and noise.
fn encode_frame(colour: Colour, depth: u8, settings: &Settings) -> Vec<u8> {
    let format = Format { colour, ..Format::new(1920, 1080, vec![Component::unsigned(depth); colour.components()]) };
    let mut rng = fastrand::Rng::with_seed(1);
    let mut make_sample = |index: usize| ((index % 1920 + index / 1920 % 1080) as u16 + rng.u16(..64)) >> (12 - depth);
    let samples: Vec<_> = (0..1920 * 1080 * colour.components()).map(&mut make_sample).collect();
    jphast::encode(&Image::planar(format, samples).unwrap(), settings).unwrap()
}

/// Checks the samples that the Cortex-M decodes against the host's, and its RAM against `max_ram_kib`.
fn assert_plays_on_qemu(data: &[u8], reduce: u8, max_ram_kib: u64) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("in.jph"), data).unwrap();
    let arguments = ["--reduce", &reduce.to_string(), "in.jph", "out.raw"];
    let output = Command::new(PLAY_ON_QEMU).args(arguments).current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["stack_bytes"].as_u64().unwrap() > 1000, "the stack was not measured: {report}");
    assert!(report["ram_bytes"].as_u64().unwrap() <= max_ram_kib << 10, "{report}");

    let image = Decoder::new().reduce(reduce).decode::<u16>(data).unwrap();
    let sample_len = image.format().components[0].depth.div_ceil(8).into();
    let expected = image.samples().iter().flat_map(|sample| sample.to_le_bytes().into_iter().take(sample_len));
    assert!(expected.eq(std::fs::read(directory.path().join("out.raw")).unwrap()), "reduce {reduce} differs");
}

#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn plays_lossless_bayer_within_ram_limits() {
    let data = encode_frame(Colour::Bayer(Bayer::Rggb), 12, &Settings::camera());
    assert_plays_on_qemu(&data, 0, 256);
    assert_plays_on_qemu(&data, 3, 64);
}

#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn plays_lossy_rgb_within_ram_limits() {
    let setup = Setup::new(1920, 1080, Pixels::Rgb, Packing::U8).with_quality(75);
    let data = encode_frame(Colour::Srgb, 8, &setup.settings());
    assert_plays_on_qemu(&data, 0, 256);
    assert_plays_on_qemu(&data, 4, 64);
}
