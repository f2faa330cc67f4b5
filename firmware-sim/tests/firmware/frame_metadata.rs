//! The metadata of the camera encoder's frames.

use jphast::{Container, Simd};
use jphast_core::camera::{Encoder, FrameMetadata, MetadataError, Packing, Pixels, Setup, Status};
use std::process::Command;

const CONTAINERS: [Container; 2] = [Container::Codestream, Container::Jph];
/// A TIFF header, and an IFD with the tag Make.
const EXIF: &[u8] = b"MM\0*\0\0\0\x08\0\x01\x01\x0F\0\x02\0\0\0\x04Cam\0\0\0\0\0";
const LONGEST_NUMBERS: FrameMetadata<&[u8]> = FrameMetadata {
    timestamp_us: Some(u64::MAX),
    black_level: Some([65535, 10001, 10002, 10003]),
    white_balance: Some([19500, 10000, 65535]),
    exif: EXIF,
};

fn create_setup(container: Container, max_exif_len: usize) -> Setup {
    let metadata_capacity = FrameMetadata::compute_capacity(max_exif_len as u16);
    Setup { container, metadata_capacity, ..Setup::new(64, 48, Pixels::Grey, Packing::U8) }
}

fn generate_samples() -> Vec<u8> {
    (0..64 * 48u32).map(|index| (index * index / 97) as u8).collect()
}

/// Encodes a frame through a short output buffer, and restarts the encoder.
fn encode_frame(encoder: &mut Encoder) -> Vec<u8> {
    let samples = generate_samples();
    let mut input = &samples[..];
    let mut file = Vec::new();
    loop {
        let mut output = [0; 61];
        let progress = encoder.encode(input, &mut output).unwrap();
        input = &input[progress.consumed..];
        file.extend(&output[..progress.written]);
        if let Status::Done { .. } = progress.status {
            encoder.restart();
            return file;
        }
    }
}

fn with_encoder<T>(setup: Setup, function: impl FnOnce(&mut Encoder) -> T) -> T {
    function(&mut Encoder::new(&setup, Simd::Scalar, &mut vec![0; setup.workspace_len(Simd::Scalar)]).unwrap())
}

fn encode_with(setup: Setup, metadata: &FrameMetadata<&[u8]>) -> Vec<u8> {
    with_encoder(setup, |encoder| {
        encoder.set_metadata(metadata).unwrap();
        encode_frame(encoder)
    })
}

fn read_metadata(file: &[u8]) -> FrameMetadata<&[u8]> {
    FrameMetadata::read(&jphast_core::Codestream::open(file).unwrap()).unwrap()
}

#[test]
fn round_trips_and_applies_to_one_frame() {
    // The padding has the bytes of SOT, SOD and EOC.
    let padding = b"\xFF\x90\xFF\x93\xFF\xD9".iter().cycle();
    let long_exif: Vec<u8> = EXIF.iter().chain(padding).copied().take(FrameMetadata::MAX_EXIF_LEN).collect();
    let cases = [
        LONGEST_NUMBERS,
        FrameMetadata { exif: &long_exif[..], ..LONGEST_NUMBERS },
        FrameMetadata { timestamp_us: Some(0), ..FrameMetadata::default() },
        FrameMetadata { exif: EXIF, ..FrameMetadata::default() },
        FrameMetadata::default(),
    ];
    for container in CONTAINERS {
        let plain = with_encoder(Setup { metadata_capacity: 0, ..create_setup(container, 0) }, encode_frame);
        for metadata in cases {
            let setup = create_setup(container, metadata.exif.len());
            let [file, next_file] = with_encoder(setup, |encoder| {
                encoder.set_metadata(&metadata).unwrap();
                [encode_frame(encoder), encode_frame(encoder)]
            });
            assert!(read_metadata(&file) == metadata, "{container:?}");
            assert!(jphast::metadata(&file).unwrap().exif == metadata.exif, "{container:?}");
            assert!(jphast::decode::<u8>(&file).unwrap().samples() == generate_samples(), "{container:?}");
            assert!(file.len() as u64 <= setup.max_output_len());
            assert_eq!(file == plain, metadata == FrameMetadata::default());
            assert!(next_file == plain, "{container:?}");
        }
    }
}

#[test]
fn counts_towards_limit() {
    let exif = [EXIF, &[0; 1000]].concat();
    let metadata = FrameMetadata { exif: &exif[..], ..LONGEST_NUMBERS };
    for container in CONTAINERS {
        let setup = create_setup(container, exif.len()).with_limit(2000);
        let file = encode_with(setup, &metadata);
        assert!((1700..=2000).contains(&file.len()), "{} bytes", file.len());
        assert_eq!(read_metadata(&file), metadata);
        // A frame without metadata may use its capacity for packets.
        assert!(with_encoder(setup, encode_frame).len() > 1500);

        let workspace = &mut vec![0; setup.workspace_len(Simd::Scalar)];
        let error = Encoder::<i16>::new(&setup.with_limit(1400), Simd::Scalar, workspace).unwrap_err();
        assert!(error.to_string().contains("got 1400"), "{error}");
    }
}

#[test]
fn rejects_invalid_metadata_and_keeps_previous() {
    let file = with_encoder(create_setup(Container::Jph, EXIF.len()), |encoder| {
        encoder.set_metadata(&LONGEST_NUMBERS).unwrap();
        let mut set_exif = |exif: &[u8]| encoder.set_metadata(&FrameMetadata { exif, ..LONGEST_NUMBERS }).unwrap_err();
        let capacity = FrameMetadata::compute_capacity(EXIF.len() as u16) as usize;
        assert_eq!(set_exif(&[EXIF, &[0]].concat()), MetadataError::Capacity { len: capacity as u64 + 1, capacity });
        assert_eq!(set_exif(&[0; 70_000]), MetadataError::ExifLen(70_000));
        assert_eq!(set_exif(b"Exif\0\0MM\0*"), MetadataError::ExifHeader);

        encoder.encode_step(&[], &mut []).unwrap();
        assert_eq!(encoder.set_metadata(&FrameMetadata::default()), Err(MetadataError::FrameStarted));
        encode_frame(encoder)
    });
    assert_eq!(read_metadata(&file), LONGEST_NUMBERS);
}

#[test]
fn ignores_malformed_numbers() {
    let file = encode_with(create_setup(Container::Codestream, EXIF.len()), &LONGEST_NUMBERS);
    let offset = file.windows(11).position(|bytes| bytes == b"65535 10001").unwrap();
    for replacement in [b"65536 10001", b"1 2 3 10001", b"10001      ", b"\xFF5535 10001"] {
        let mut damaged = file.clone();
        damaged[offset..][..11].copy_from_slice(replacement);
        assert_eq!(read_metadata(&damaged), FrameMetadata { black_level: None, ..LONGEST_NUMBERS });
    }
}

#[test]
#[ignore = "needs exiftool"]
fn exchanges_metadata_with_exiftool() {
    let directory = tempfile::tempdir().unwrap();
    let run_exiftool = |container, arguments: &str| {
        let path = directory.path().join(if container == Container::Jph { "frame.jp2" } else { "frame.j2c" });
        std::fs::write(&path, encode_with(create_setup(container, EXIF.len()), &LONGEST_NUMBERS)).unwrap();
        let output = Command::new("exiftool").args(arguments.split(' ')).arg(&path).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        (String::from_utf8_lossy(&output.stdout).into_owned(), std::fs::read(path).unwrap())
    };
    let (text, _) = run_exiftool(Container::Jph, "-s3 -Make -TimestampMicroseconds -BlackLevel -WhiteBalance -Warning");
    assert_eq!(text, "Cam\n18446744073709551615\n65535 10001 10002 10003\n19500 10000 65535\n");
    let (text, _) = run_exiftool(Container::Codestream, "-s3 -a -Comment");
    assert!(text.contains("jphast:BlackLevel=\"65535 10001 10002 10003\""), "{text}");
    // ExifTool rewrites the attributes as elements.
    let (_, edited_file) = run_exiftool(Container::Jph, "-overwrite_original -XMP-dc:Title=Edited");
    assert_eq!(read_metadata(&edited_file), LONGEST_NUMBERS);
}
