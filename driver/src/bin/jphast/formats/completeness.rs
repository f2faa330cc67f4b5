//! Whether an existing output is complete, for `--skip-existing`.
//!
//! Only length fields and end markers are read, so that resuming is fast. The image readers are not suitable: they
//! accept files that lack their last bytes. Each `check_*` function returns `Ok(true)` for a complete file, `Ok(false)`
//! for a file that is not in its format, and `UnexpectedEof` for a truncated one.

use super::boxes::{BOX_SIGNATURE, CODESTREAM_SIGNATURE, check_min_len, read_array, read_box_header};
use super::png::chunks::{self, ChunkHeader};
use super::pnm::{PnmEncoding, PnmHeader};
use super::{HTJ2K_EXTENSIONS, OutputFormat, jpeg, tiff, y4m};
use jphast::{Seekable, Source};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

const SOT: [u8; 2] = [0xFF, 0x90];
const EOC: [u8; 2] = [0xFF, 0xD9];
/// The offset of Psot, the tile-part's length, from its SOT marker (T.800 A.4.2).
const PSOT_OFFSET: u64 = 6;
const MAX_HEADER_LINE_LEN: u64 = 256;
const SECTOR_LEN: u64 = 512;

/// Whether `path` is a complete JPEG 2000, JPEG, PNG, TIFF or PNM file, in the format that its extension names.
pub fn is_complete(path: &Path) -> bool {
    check_file(path).unwrap_or(false)
}

/// Whether `path` starts in the format that its extension names, but is shorter than its length fields declare.
pub fn is_truncated(path: &Path) -> bool {
    check_file(path).is_err_and(|error| error.kind() == ErrorKind::UnexpectedEof)
}

/// Returns the length of the truncated JPEG 2000 file `source`, and the length that it declares if that is greater.
pub fn describe_truncation(source: &dyn Source) -> String {
    match check_jpeg2000(source) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => error.to_string(),
        _ => format!("it has {} bytes", source.size()),
    }
}

/// Whether the file at `path` consists of `header_line_count` lines and exactly `payload_len` further bytes.
pub fn has_payload(path: &Path, header_line_count: usize, payload_len: u128) -> bool {
    let check_payload = |mut file: BufReader<File>| {
        for _ in 0..header_line_count {
            (&mut file).take(MAX_HEADER_LINE_LEN).skip_until(b'\n')?;
        }
        let expected_len = u128::from(file.stream_position()?) + payload_len;
        Ok(expected_len == file.seek(SeekFrom::End(0))?.into() && has_data_in_last_sector(&mut file)?)
    };
    open_regular_file(path).and_then(check_payload).unwrap_or(false)
}

/// Whether the file at `path` is a Y4M file of exactly `frame_count` frames.
pub fn has_frames(path: &Path, frame_count: usize) -> bool {
    open_regular_file(path).and_then(|mut file| has_data_in_last_sector(&mut file)).unwrap_or(false)
        && y4m::count_frames(path).is_ok_and(|actual_count| actual_count == frame_count)
}

fn open_regular_file(path: &Path) -> io::Result<BufReader<File>> {
    // Opening a FIFO would block.
    if !path.metadata()?.is_file() {
        return Err(ErrorKind::InvalidInput.into());
    }
    File::open(path).map(BufReader::new)
}

fn check_file(path: &Path) -> io::Result<bool> {
    let file = &mut open_regular_file(path)?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match OutputFormat::from_extension(&extension) {
        Some(OutputFormat::Png) => check_png(&&Seekable::new(file)?),
        // Its entropy-coded data has no length field.
        Some(OutputFormat::Jpeg) => Ok(jpeg::split_segments(&std::fs::read(path)?).is_ok()),
        Some(OutputFormat::Tiff) => {
            let has_all_strips = check_tiff(&&Seekable::new(&mut *file)?)?;
            Ok(has_all_strips && has_data_in_last_sector(file)?)
        }
        Some(format) if format.is_pnm() => Ok(check_pnm(file)? && has_data_in_last_sector(file)?),
        None if HTJ2K_EXTENSIONS.contains(&extension.as_str()) => check_jpeg2000(&&Seekable::new(file)?),
        _ => Ok(false),
    }
}

/// For formats without an end marker. Zeros may be samples or unwritten data, so they do not prove completeness.
fn has_data_in_last_sector(file: &mut BufReader<File>) -> io::Result<bool> {
    let last_offset = file.seek(SeekFrom::End(0))?.saturating_sub(1);
    file.seek(SeekFrom::Start(last_offset / SECTOR_LEN * SECTOR_LEN))?;
    let mut sector = Vec::new();
    file.read_to_end(&mut sector)?;
    Ok(sector.iter().any(|&byte| byte != 0))
}

fn has_signature(source: &dyn Source, signature: &[u8]) -> bool {
    let mut prefix = vec![0; signature.len()];
    source.size() >= prefix.len() as u64 && source.read_at(0, &mut prefix).is_ok() && prefix == signature
}

fn check_len(file_len: u64, required_len: u64) -> io::Result<bool> {
    check_min_len(file_len, required_len).map(|()| true)
}

/// Follows the lengths of the top-level boxes.
fn check_jpeg2000(source: &dyn Source) -> io::Result<bool> {
    if !has_signature(source, BOX_SIGNATURE) {
        return Ok(has_signature(source, CODESTREAM_SIGNATURE) && check_codestream(source, 0)?);
    }
    let mut remaining = 0..source.size();
    let mut has_codestream = false;
    while !remaining.is_empty() || !has_codestream {
        let header = read_box_header(source, &remaining)?;
        check_len(source.size(), header.contents.end)?;
        if &header.box_type == b"jp2c" {
            if !check_codestream(source, header.contents.start)? {
                return Ok(false);
            }
            has_codestream = true;
        }
        remaining.start = header.contents.end;
    }
    Ok(true)
}

/// Follows the lengths of the main header's marker segments and of the tile-parts, up to EOC (T.800 A.4).
fn check_codestream(source: &dyn Source, soc_offset: u64) -> io::Result<bool> {
    let mut offset = soc_offset + 2;
    loop {
        offset += match read_array(source, offset)? {
            EOC => return Ok(true),
            SOT => match u32::from_be_bytes(read_array(source, offset + PSOT_OFFSET)?) {
                // Psot is 0 in a last tile-part that extends to EOC.
                0 => return Ok(read_array(source, source.size() - 2)? == EOC),
                tile_part_len => tile_part_len.into(),
            },
            [0xFF, _] => 2 + u64::from(u16::from_be_bytes(read_array(source, offset + 2)?)),
            _ => return Ok(false),
        };
    }
}

/// Follows the lengths of the chunks, up to the end of IEND.
fn check_png(source: &dyn Source) -> io::Result<bool> {
    if !has_signature(source, chunks::SIGNATURE) {
        return Ok(false);
    }
    let mut offset = chunks::SIGNATURE.len() as u64;
    loop {
        let header = ChunkHeader::parse(read_array(source, offset)?);
        if !header.has_valid_type() {
            return Ok(false);
        }
        offset += header.chunk_len();
        if &header.chunk_type == b"IEND" {
            return check_len(source.size(), offset);
        }
    }
}

/// Checks that the strips or tiles of the first image lie within the file.
fn check_tiff(source: &dyn Source) -> io::Result<bool> {
    tiff::find_data_end(source).map_or(Ok(false), |data_end| check_len(source.size(), data_end))
}

fn check_pnm(file: &mut BufReader<File>) -> io::Result<bool> {
    let Ok(header @ PnmHeader { encoding: PnmEncoding::Binary, .. }) = PnmHeader::parse(file) else { return Ok(false) };
    let required_len = u128::from(file.stream_position()?) + header.count_binary_bytes();
    check_len(file.seek(SeekFrom::End(0))?, required_len.try_into().unwrap_or(u64::MAX))
}
