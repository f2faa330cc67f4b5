//! Reads binary PGM and PPM files.

use anyhow::{Context, Result, bail, ensure};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FrameFormat {
    pub width: u16,
    pub height: u16,
    pub depth: u8,
    /// 1, or 3 for RGB.
    pub channel_count: usize,
}

impl std::fmt::Display for FrameFormat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let colour = if self.channel_count == 1 { "grey" } else { "RGB" };
        write!(formatter, "{}x{} {colour} with {} bits", self.width, self.height, self.depth)
    }
}

/// Removes white space, comments, a decimal number and the white space character after it from the start of `bytes`.
fn take_header_number(bytes: &mut &[u8]) -> Option<u32> {
    while let Some(comment) = bytes.trim_ascii_start().strip_prefix(b"#") {
        *bytes = &comment[comment.iter().position(|byte| b"\r\n".contains(byte))?..];
    }
    let text = bytes.trim_ascii_start();
    let number_len = text.iter().position(u8::is_ascii_whitespace)?;
    *bytes = &text[number_len + 1..];
    str::from_utf8(&text[..number_len]).ok()?.parse().ok()
}

/// Returns the format and the interleaved samples of the file at `path`.
pub fn read_file(path: &Path) -> Result<(FrameFormat, Vec<u16>)> {
    let contents = std::fs::read(path)?;
    let (channel_count, mut body) = match contents.split_first_chunk() {
        Some((b"P5", body)) => (1, body),
        Some((b"P6", body)) => (3, body),
        _ => bail!("not a binary PGM (P5) or PPM (P6) file"),
    };
    let width = take_header_number(&mut body).context("the header has no width")?;
    let height = take_header_number(&mut body).context("the header has no height")?;
    let max_value = take_header_number(&mut body).context("the header has no maximum value")?;
    ensure!((1..=u16::MAX.into()).contains(&max_value), "the maximum value is {max_value}, expected 1 to 65535");
    let depth = max_value.ilog2() as u8 + 1;
    ensure!(width.max(height) <= u16::MAX.into(), "the image is {width}x{height}, expected at most 65535x65535");

    let bytes_per_sample = usize::from(depth.div_ceil(8));
    let expected_len = bytes_per_sample * channel_count * width as usize * height as usize;
    let Some((sample_bytes, trailer)) = body.split_at_checked(expected_len) else {
        bail!("the file is truncated: it has {} bytes of samples, expected {expected_len}", body.len());
    };
    ensure!(trailer.trim_ascii().is_empty(), "the file has {} more bytes after its first image", trailer.len());
    let read_big_endian = |bytes: &[u8]| bytes.iter().fold(0, |high, &low| high << 8 | u16::from(low));
    let samples: Vec<_> = sample_bytes.chunks(bytes_per_sample).map(read_big_endian).collect();
    if let Some(sample) = samples.iter().find(|&&sample| u32::from(sample) >> depth != 0) {
        bail!("sample value {sample} is above the file's maximum value, which has {depth} bits");
    }
    Ok((FrameFormat { width: width as u16, height: height as u16, depth, channel_count }, samples))
}
