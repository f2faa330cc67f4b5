//! Real images and conformance streams, from the directory that `JPHAST_DATA` names.

use crate::images::{TestImage, draw_image, make_format};
use jphast::{Format, Image};
use std::path::{Path, PathBuf};

/// Resolves `path` against the workspace root, where users run cargo. Cargo runs tests in the package directory.
pub(crate) fn resolve_workspace_path(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Returns the directory of third-party images and streams.
pub fn data_directory() -> PathBuf {
    resolve_workspace_path(std::env::var_os("JPHAST_DATA").expect("JPHAST_DATA must name the data directory"))
}

/// An entry of the conformance manifest.
#[derive(Debug, serde::Deserialize)]
pub struct ConformanceCase {
    /// The name of the case.
    pub name: String,
    /// The block coder: `ht`, `mixed` or `part1`.
    pub kind: String,
    /// The number of resolution levels to discard.
    pub reduce: u8,
    stream: PathBuf,
}

impl ConformanceCase {
    /// Reads the stream.
    pub fn read(&self) -> Vec<u8> {
        std::fs::read(data_directory().join("conformance").join(&self.stream)).unwrap()
    }
}

/// Reads the conformance manifest.
pub fn load_conformance_cases() -> Vec<ConformanceCase> {
    let manifest = std::fs::read(data_directory().join("conformance/manifest.json")).unwrap();
    serde_json::from_slice(&manifest).unwrap()
}

/// Returns the paths of the real images, sorted by name.
pub fn list_real_images() -> Vec<PathBuf> {
    let directory = data_directory().join("images");
    let mut paths: Vec<_> = std::fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "png" || extension == "pgm"));
    paths.sort();
    assert!(!paths.is_empty(), "{} contains no images", directory.display());
    paths
}

/// Reads a PNG or binary PNM file, independently of the command's readers.
pub fn load_image(path: &Path) -> TestImage {
    let bytes = std::fs::read(path).unwrap();
    if bytes[0] == b'P' { parse_pnm(&bytes) } else { parse_png(&bytes) }
}

/// Reads `path` and treats alpha as an ordinary component, so that lossy coding quantises it as other encoders do.
pub fn load_image_as_bands(path: &Path) -> TestImage {
    let image = load_image(path);
    Image::planar(Format { alpha: false, ..image.format().clone() }, image.into_samples()).unwrap()
}

/// Reads a binary PGM or PPM file that ends with its last sample.
fn parse_pnm(bytes: &[u8]) -> TestImage {
    let lines = bytes.split(|&byte| byte == b'\n').flat_map(|line| line.split(|&byte| byte == b'#').take(1));
    let mut words = lines.flat_map(|line| line.split(u8::is_ascii_whitespace)).filter(|word| !word.is_empty());
    let component_count = match words.next() {
        Some(b"P5") => 1,
        Some(b"P6") => 3,
        _ => panic!("not a binary PGM or PPM file"),
    };
    let parse_number = |_| str::from_utf8(words.next().unwrap()).unwrap().parse::<u32>().unwrap();
    let [width, height, max_value] = std::array::from_fn(parse_number);
    let depth = max_value.ilog2() as u8 + 1;
    let body_len = width as usize * height as usize * component_count * usize::from(depth.div_ceil(8));
    parse_samples(make_format(width, height, component_count, depth), &bytes[bytes.len() - body_len..])
}

fn parse_png(bytes: &[u8]) -> TestImage {
    let mut decoder = png::Decoder::new(std::io::Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut pixels).unwrap();
    parse_samples(make_format(frame.width, frame.height, frame.color_type.samples(), frame.bit_depth as u8), &pixels)
}

/// `bytes` are interleaved, big-endian samples.
fn parse_samples(format: Format, bytes: &[u8]) -> TestImage {
    let parse_sample = |sample: &[u8]| sample.iter().fold(0, |high, &low| high << 8 | u16::from(low));
    let samples: Vec<_> = bytes.chunks(format.components[0].depth.div_ceil(8).into()).map(parse_sample).collect();
    deinterleave_samples(format, &samples)
}

/// Converts `samples` from pixel order to a planar image.
pub(crate) fn deinterleave_samples(format: Format, samples: &[u16]) -> TestImage {
    let width = format.width as usize;
    let component_count = format.components.len();
    draw_image(format, |c, x, y| samples[(y as usize * width + x as usize) * component_count + c].into())
}
