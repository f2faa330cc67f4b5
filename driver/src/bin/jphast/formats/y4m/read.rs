//! Reading Y4M.

use super::header::{Y4mHeader, read_line};
use super::{SIGNATURE, Y4m};
use crate::formats::input_image::InputImage;
use crate::formats::reader::{DIRECTORY_HINT, ImageReader, NotePrinter, PartReader};
use crate::formats::source_record::{SourceRecord, Y4M_FRAME_PARAMETERS, Y4M_PARAMETERS};
use crate::input::{self, Stream};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, SeekFrom};
use std::path::Path;

const FRAME_SIGNATURE: &str = "FRAME";

impl ImageReader for Y4m {
    fn matches_signature(&self, prefix: &[u8]) -> bool {
        prefix.starts_with(SIGNATURE.as_bytes())
    }

    fn read(&self, mut stream: Box<dyn Stream>, print_note: &NotePrinter) -> Result<InputImage> {
        let offsets = locate_frames(&mut stream)?;
        ensure!(offsets.len() == 1, "it has {} frames; {DIRECTORY_HINT}", offsets.len());
        stream.rewind()?;
        self.read_part(stream, 0, offsets[0], print_note)
    }

    fn as_part_reader(&self) -> Option<&dyn PartReader> {
        Some(self)
    }
}

impl PartReader for Y4m {
    fn locate_parts(&self, mut stream: Box<dyn Stream>) -> Result<Vec<u64>> {
        locate_frames(&mut stream)
    }

    fn read_part(&self, mut stream: Box<dyn Stream>, index: usize, offset: u64, _: &NotePrinter) -> Result<InputImage> {
        let header = Y4mHeader::read(&mut stream)?;
        stream.seek(SeekFrom::Start(offset))?;
        let frame_line = read_frame_line(&mut stream, index)?;
        let mut record = SourceRecord::default();
        record.push(Y4M_PARAMETERS, header.other_parameters);
        record.set_frame_rate(header.frame_rate);
        let frame_parameters = frame_line[FRAME_SIGNATURE.len()..].trim();
        if !frame_parameters.is_empty() {
            record.push(Y4M_FRAME_PARAMETERS, frame_parameters);
        }
        Ok(InputImage::InMemory(header.planes.read_frame(&mut stream)?.with_metadata(record.to_metadata())))
    }
}

/// Reads the line, including its LF, that starts the frame at `index`.
pub fn read_frame_line(stream: &mut dyn BufRead, index: usize) -> Result<String> {
    let context = || format!("invalid header of frame {}", index + 1);
    let line = read_line(stream).with_context(context)?;
    let parameters = line.strip_prefix(FRAME_SIGNATURE).filter(|parameters| parameters.starts_with([' ', '\n']));
    parameters.with_context(|| format!("it does not start with {FRAME_SIGNATURE}")).with_context(context)?;
    Ok(line)
}

/// Returns the offset of each frame's line, and checks that the file consists of complete frames.
fn locate_frames(stream: &mut dyn Stream) -> Result<Vec<u64>> {
    let header = Y4mHeader::read(stream)?;
    let file_len = stream.seek(SeekFrom::End(0))?;
    let mut offset = header.line.len() as u64;
    let mut offsets = Vec::new();
    while offset < file_len {
        stream.seek(SeekFrom::Start(offset))?;
        let planes_offset = offset + read_frame_line(stream, offsets.len())?.len() as u64;
        let frame_len = header.planes.check_frame_len(offsets.len(), file_len - planes_offset)?;
        offsets.push(offset);
        offset = planes_offset + frame_len;
    }
    ensure!(!offsets.is_empty(), "it has no frames");
    Ok(offsets)
}

/// Returns the number of frames in the Y4M file at `path`. Fails if the last one is truncated.
pub fn count_frames(path: &Path) -> Result<usize> {
    Ok(locate_frames(&mut input::open_stream(path)?)?.len())
}
