//! Splitting Y4M or raw video on standard input into frames as it arrives, because it may be larger than memory.

use super::raw::RawReader;
use super::reader::{InputPart, PartLocation};
use super::y4m::{self, Y4mHeader, read_frame_line};
use crate::arguments::InputArgs;
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, Read, stdin};

pub struct FramePipe {
    planes: RawReader,
    /// The header line of Y4M; `None` for raw frames.
    header_line: Option<String>,
    frame_count: usize,
}

impl FramePipe {
    /// Returns `None` if standard input is neither Y4M nor, according to `options`, raw.
    pub fn open(options: &InputArgs) -> Result<Option<Self>> {
        if let Some(planes) = RawReader::new(&options.raw) {
            return Ok(Some(Self { planes, header_line: None, frame_count: 0 }));
        }
        let mut stream = stdin().lock();
        // A pipe may deliver fewer bytes than the signature has. No other format starts with its first one.
        if !stream.fill_buf()?.starts_with(&y4m::SIGNATURE.as_bytes()[..1]) {
            return Ok(None);
        }
        let Y4mHeader { planes, line, .. } = Y4mHeader::read(&mut stream)?;
        Ok(Some(Self { planes, header_line: Some(line), frame_count: 0 }))
    }

    /// Returns the next frame as a file of its own, or `None` after the last one.
    pub fn read_frame(&mut self) -> Result<Option<InputPart>> {
        let mut stream = stdin().lock();
        let index = self.frame_count;
        if stream.fill_buf()?.is_empty() {
            ensure!(index > 0, "it has no frames");
            return Ok(None);
        }
        let mut file = Vec::new();
        if let Some(header_line) = &self.header_line {
            file.extend(header_line.bytes().chain(read_frame_line(&mut stream, index)?.into_bytes()));
        }
        let frame_len = self.planes.count_frame_bytes();
        let reservation = frame_len.try_into().ok().and_then(|len| file.try_reserve_exact(len).ok());
        reservation.with_context(|| format!("cannot allocate memory for a frame of {frame_len} bytes"))?;
        let available_len = stream.take(frame_len as u64).read_to_end(&mut file)?;
        let len = self.planes.check_frame_len(index, available_len as u64)?;
        self.frame_count += 1;
        Ok(Some(InputPart { unit: "frame", index, len, location: PartLocation::InMemory(file.into()) }))
    }
}
