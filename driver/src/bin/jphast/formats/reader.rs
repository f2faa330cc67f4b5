//! The reader interfaces, and opening an image in any input format.

use super::boxes::{BOX_SIGNATURE, CODESTREAM_SIGNATURE};
use super::input_image::InputImage;
use super::losses::drop_mismatched_profile;
use super::{dpx::Dpx, jpeg::Jpeg, pfm::Pfm, pgx::Pgx, png::Png, pnm::PnmReader, raw::RawReader, tiff::Tiff, y4m::Y4m};
use crate::arguments::InputArgs;
use crate::input::{self, Stream};
use crate::terminal::print_note;
use anyhow::{Context, Result, bail, ensure};
use jphast::bytes::Bytes;
use jphast::{BlockCoderType, Colour, Format, Metadata, SampleType, Seekable};
use std::io::Cursor;
use std::path::Path;
use std::rc::Rc;

const READERS: [&dyn ImageReader; 8] = [&PnmReader, &Png, &Tiff, &Jpeg, &Dpx, &Y4m, &Pfm, &Pgx];

/// Ends the error for a file of several images whose output is one file.
pub(super) const DIRECTORY_HINT: &str = "to encode each, give a directory as the output";

/// Prints a note about the file that is being read.
pub type NotePrinter = Rc<dyn Fn(&str)>;

/// The reader of one file format.
pub trait ImageReader {
    /// Whether a file that starts with `prefix` is in this format.
    fn matches_signature(&self, prefix: &[u8]) -> bool;

    /// Reads the only image in `stream`. Fails if the file has contents that cannot be preserved.
    fn read(&self, stream: Box<dyn Stream>, print_note: &NotePrinter) -> Result<InputImage>;

    /// Returns `None` if a file in this format has only one image.
    fn as_part_reader(&self) -> Option<&dyn PartReader> {
        None
    }
}

/// The reader of a format whose files may have several images.
pub trait PartReader {
    /// The format's word for one image.
    fn unit(&self) -> &'static str {
        "frame"
    }

    /// Returns an offset for each image in `stream`; none if the file is an ordinary single image.
    fn locate_parts(&self, stream: Box<dyn Stream>) -> Result<Vec<u64>>;

    /// Reads the image at `index` in the result of [`Self::locate_parts`], which is `offset`.
    fn read_part(
        &self,
        stream: Box<dyn Stream>,
        index: usize,
        offset: u64,
        print_note: &NotePrinter,
    ) -> Result<InputImage>;
}

/// One page or frame of an input.
pub struct InputPart {
    /// See [`PartReader::unit`].
    pub unit: &'static str,
    pub index: usize,
    /// Its fraction of the input's bytes.
    pub len: u64,
    pub location: PartLocation,
}

pub enum PartLocation {
    /// From [`PartReader::locate_parts`].
    Offset(u64),
    /// A file with only this image, which has been read from a pipe.
    InMemory(Bytes),
}

/// Returns the extensions of the files that `encode` takes from a directory.
pub fn list_input_extensions(options: &InputArgs) -> &'static [&'static str] {
    match options.raw.size {
        Some(_) => &["raw", "yuv", "bin"],
        None => &["png", "tif", "tiff", "jpg", "jpeg", "dpx", "y4m", "pbm", "pgm", "ppm", "pnm", "pam", "pfm", "pgx"],
    }
}

/// Returns the pages or frames of the regular file at `path`; none if it is an ordinary single image.
pub fn list_parts(path: &Path, options: &InputArgs) -> Result<Vec<InputPart>> {
    let mut stream = input::open_stream(path)?;
    let raw_reader = RawReader::new(&options.raw);
    let Some(reader) = select_reader(&mut stream, &raw_reader)?.as_part_reader() else { return Ok(Vec::new()) };
    let offsets = reader.locate_parts(stream)?;
    let part_count = offsets.len() as u64;
    let file_len = path.metadata()?.len();
    let make_part = |(index, offset): (usize, u64)| {
        let len = file_len / part_count + u64::from((index as u64) < file_len % part_count);
        InputPart { unit: reader.unit(), index, len, location: PartLocation::Offset(offset) }
    };
    Ok(offsets.into_iter().enumerate().map(make_part).collect())
}

/// Opens `part` of the file at `path`, or else its only image, and applies `options` to the format and the metadata.
pub fn open_image(path: &Path, part: Option<&InputPart>, options: &InputArgs) -> Result<InputImage> {
    let image = read_image(path, part, options)?;
    let format = override_format(image.format().clone(), options)?;
    let mut metadata = image.metadata().clone();
    if options.drop_metadata {
        // These two fields define what the samples mean.
        let Metadata { is_premultiplied, lab_encoding, .. } = metadata;
        metadata = Metadata { is_premultiplied, lab_encoding, ..Metadata::default() };
    }
    drop_mismatched_profile(path, &format, &mut metadata);
    Ok(image.with_format(format)?.with_metadata(metadata))
}

fn read_image(path: &Path, part: Option<&InputPart>, options: &InputArgs) -> Result<InputImage> {
    let mut stream: Box<dyn Stream> = match part {
        Some(InputPart { location: PartLocation::InMemory(file), .. }) => Box::new(Cursor::new(file.clone())),
        _ => input::open_stream(path)?,
    };
    let raw_reader = RawReader::new(&options.raw);
    let reader = select_reader(&mut stream, &raw_reader)?;
    let path = path.to_owned();
    let note_printer: NotePrinter = Rc::new(move |text| print_note(&path, text));
    match part {
        Some(&InputPart { index, location: PartLocation::Offset(offset), .. }) => {
            let reader = reader.as_part_reader().context("the file has changed during this run")?;
            reader.read_part(stream, index, offset, &note_printer)
        }
        _ => reader.read(stream, &note_printer),
    }
}

/// Returns `raw_reader` if there is one, and otherwise the reader for the signature of `stream`.
fn select_reader<'a>(stream: &mut Box<dyn Stream>, raw_reader: &'a Option<RawReader>) -> Result<&'a dyn ImageReader> {
    if let Some(reader) = raw_reader {
        return Ok(reader);
    }
    let prefix = stream.fill_buf()?;
    if let Some(reader) = READERS.into_iter().find(|reader| reader.matches_signature(prefix)) {
        return Ok(reader);
    }
    if prefix.starts_with(CODESTREAM_SIGNATURE) || prefix.starts_with(BOX_SIGNATURE) {
        let is_htj2k = jphast::info(&Seekable::new(stream)?).is_ok_and(|info| info.coders == BlockCoderType::Ht);
        ensure!(!is_htj2k, "it is already HTJ2K; to encode it with other options, decode it first");
        bail!("it is already JPEG 2000; use transcode to convert it to HTJ2K");
    }
    ensure!(!prefix.is_empty(), "the file is empty");
    match identify_unsupported_format(prefix) {
        Some(name) => bail!("{name} input is not supported; convert it to PNG, TIFF or PNM first"),
        None => bail!("not a PNG, TIFF, JPEG, DPX, Y4M, PNM, PFM or PGX file; use --raw for samples without a header"),
    }
}

/// Names the common image format that starts with `prefix`, so that its error does not advise `--raw`.
fn identify_unsupported_format(prefix: &[u8]) -> Option<&'static str> {
    let signatures: [(&str, usize, &[u8]); 8] = [
        ("Cineon", 0, b"\x80\x2A\x5F\xD7"),
        ("GIF", 0, b"GIF8"),
        ("WebP", 8, b"WEBP"),
        ("AVIF", 4, b"ftypavif"),
        ("HEIF", 4, b"ftypheic"),
        ("JPEG XL", 4, b"JXL "),
        ("OpenEXR", 0, b"v/1\x01"),
        ("DICOM", 128, b"DICM"),
    ];
    let has_signature =
        |offset, signature| prefix.get(offset..).is_some_and(|bytes: &[u8]| bytes.starts_with(signature));
    signatures.into_iter().find_map(|(name, offset, signature)| has_signature(offset, signature).then_some(name))
}

/// Applies `--bayer` and `--depth` to `format`.
fn override_format(mut format: Format, options: &InputArgs) -> Result<Format> {
    if let Some(pattern) = options.bayer {
        format.colour = Colour::Bayer(pattern);
    }
    let Some(depth) = options.depth else { return Ok(format) };
    for component in &mut format.components {
        ensure!(!component.float, "--depth does not apply to floats");
        let stored_depth = SampleType::from_component(*component).component().depth;
        ensure!(depth <= stored_depth, "--depth {depth} is more than the {stored_depth} bits of a stored sample");
        component.depth = depth;
    }
    Ok(format)
}
