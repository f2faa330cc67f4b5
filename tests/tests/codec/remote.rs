//! A `Remote` source decodes to the same image as memory does, in few reads of few bytes.

use jphast::{Decoder, Error, Framing, Profile, Region, Remote, Settings, Source};
use jphast_tests::images::{Content, encode_image, generate_image, make_format};
use std::io;
use std::sync::Mutex;

/// Records the length of each read, grouped by call. The call with index `failing_call` fails.
struct RecordingSource<'a> {
    file: &'a [u8],
    calls: Mutex<Vec<Vec<usize>>>,
    failing_call: Option<usize>,
}

impl Source for RecordingSource<'_> {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_ranges(&mut [(offset, bytes)])
    }

    fn read_ranges(&self, reads: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let mut calls = self.calls.lock().unwrap();
        calls.push(reads.iter().map(|(_, bytes)| bytes.len()).collect());
        if self.failing_call == Some(calls.len() - 1) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.file.read_ranges(reads)
    }
}

/// The files are small, so the minimum read length is scaled down too.
fn open_remote(file: &[u8], failing_call: Option<usize>) -> Remote<RecordingSource<'_>> {
    Remote::new(RecordingSource { file, calls: Mutex::default(), failing_call }).min_read_len(1 << 10)
}

#[derive(Debug)]
struct Traffic {
    call_count: usize,
    read_count: usize,
    byte_count: usize,
}

/// Asserts that `remote` decodes as its file does, and returns the reads since the last call.
fn measure_traffic(decoder: &mut Decoder, remote: &Remote<RecordingSource>) -> Traffic {
    let source = remote.get_ref();
    assert!(decoder.decode::<u8>(remote).unwrap() == decoder.decode::<u8>(source.file).unwrap(), "the images differ");
    let calls = std::mem::take(&mut *source.calls.lock().unwrap());
    let lens = calls.concat();
    Traffic { call_count: calls.len(), read_count: lens.len(), byte_count: lens.iter().sum() }
}

fn encode_noise(settings: &Settings) -> Vec<u8> {
    encode_image(&generate_image(make_format(768, 768, 1, 8), Content::Noise, 1), settings)
}

/// Returns the structure of the IIIF preset with smaller code-blocks and precincts.
fn make_settings(tile: Option<[u32; 2]>) -> Settings {
    let precincts = [[32, 32]].into_iter().collect();
    Settings { profile: None, levels: 3, block: [16, 16], precincts, tile, ..Profile::Iiif.settings() }
}

/// Includes a corner of four 64x64 tiles.
const REGION: Region = Region { x: 370, y: 370, width: 24, height: 24 };

#[test]
fn region_takes_few_reads_and_is_cached() {
    for tile in [Some([64, 64]), None] {
        let file = encode_noise(&make_settings(tile));
        let remote = open_remote(&file, None);
        let mut decoder = Decoder::new().region(REGION);
        let traffic = measure_traffic(&mut decoder, &remote);
        assert!(traffic.call_count <= 6 && traffic.read_count <= 12, "{tile:?}: {traffic:?}");
        assert!(traffic.byte_count <= file.len() / 20, "{tile:?}: {traffic:?} of {}", file.len());
        assert_eq!(measure_traffic(&mut decoder, &remote).read_count, 0);
    }
}

#[test]
fn thumbnail_reads_only_low_resolutions() {
    let without_markers = Settings { framing: Framing::default(), ..make_settings(None) };
    for (settings, max_read_count) in [(make_settings(Some([128, 128])), 39), (without_markers, 3)] {
        let file = encode_noise(&settings);
        let traffic = measure_traffic(&mut Decoder::new().reduce(3), &open_remote(&file, None));
        assert!(traffic.read_count <= max_read_count && traffic.byte_count <= file.len() / 25, "{traffic:?}");
    }
}

#[test]
fn full_decode_reads_file_once_with_cache_smaller_than_file() {
    for (tile, max_read_count) in [(Some([64, 64]), 25), (None, 3)] {
        let file = encode_noise(&make_settings(tile));
        let traffic = measure_traffic(&mut Decoder::new(), &open_remote(&file, None).cache_capacity(128 << 10));
        assert!(traffic.read_count <= max_read_count && traffic.byte_count <= file.len() * 101 / 100, "{traffic:?}");
    }
}

#[test]
fn failed_read_is_reported_and_can_be_retried() {
    let file = encode_noise(&make_settings(Some([64, 64])));
    let mut decoder = Decoder::new().region(REGION);
    for failing_call in 0..measure_traffic(&mut decoder, &open_remote(&file, None)).call_count {
        let remote = open_remote(&file, Some(failing_call));
        let error = decoder.decode::<u8>(&remote).unwrap_err();
        assert!(matches!(&error, Error::Io(error) if error.kind() == io::ErrorKind::TimedOut), "{error:?}");
        assert!(decoder.decode::<u8>(&remote).unwrap() == decoder.decode::<u8>(&file).unwrap());
    }
}
