//! Decodes a file through every interface, and checks that the results are identical.

use crate::images::{TestImage, decode_planar, to_planar};
use crate::streaming::{decode_in_strips, decode_with_core};
use crate::widest_simd;
use jphast::{Completeness, Conversion, Decoder, Error, Remote, Seekable, Source};
use jphast_core::Request;
use std::io::{self, Cursor};
use std::sync::atomic::{AtomicU64, Ordering};

/// A source that counts the bytes read from it.
#[derive(Debug)]
pub struct CountingSource<Inner> {
    inner: Inner,
    bytes_read: AtomicU64,
}

impl<Inner> CountingSource<Inner> {
    /// Wraps `inner`.
    pub fn new(inner: Inner) -> Self {
        Self { inner, bytes_read: AtomicU64::new(0) }
    }

    /// Returns the total length of all reads.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }
}

impl<Inner: Source> Source for &CountingSource<Inner> {
    fn size(&self) -> u64 {
        self.inner.size()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.inner.read_at(offset, bytes)
    }
}

/// Returns a decoder for `request` without colour conversion, so that its samples equal the core's.
pub fn make_decoder(request: Request) -> Decoder {
    Decoder::new().conversion(Conversion::NONE).reduce(request.reduce).region(request.region).partial(request.partial)
}

/// The result of [`decode_on_all_paths`].
#[derive(Debug)]
pub struct DecodeOutcome {
    /// The decoded image.
    pub image: TestImage,
    /// How much of the requested data the file contained.
    pub completeness: Completeness,
}

/// Decodes `data` from memory, and returns the error if that fails. Otherwise asserts that a seekable source, the strip
/// decoder and the core's decoder give the same image.
pub fn decode_on_all_paths(data: &[u8], request: Request, thread_count: usize) -> Result<DecodeOutcome, Error> {
    let simd = widest_simd();
    let mut decoder = make_decoder(request).simd(simd).threads(thread_count);
    let image = decode_planar(&mut decoder, data)?;
    let completeness = decoder.completeness();

    let seekable = Seekable::new(Cursor::new(data)).unwrap();
    assert!(to_planar(&decoder.decode(&seekable).unwrap()) == image, "the seekable source differs");
    assert_eq!(decoder.completeness(), completeness, "the seekable source differs");
    // The cache is small, so that it evicts.
    let remote = Remote::new(data).min_read_len(64).cache_capacity(8 << 10);
    assert!(to_planar(&decoder.decode(&remote).unwrap()) == image, "the remote source differs");
    assert_eq!(decoder.completeness(), completeness, "the remote source differs");
    assert!(decode_in_strips(&mut decoder, &seekable).unwrap() == image, "the strip decoder differs");
    assert_eq!(decoder.completeness(), completeness, "the strip decoder differs");
    assert!(decode_with_core(data, request, simd).unwrap() == image, "the core's decoder differs");
    Ok(DecodeOutcome { image, completeness })
}
