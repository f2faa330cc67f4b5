//! The header line of a Y4M file, and its colour spaces.

use super::SIGNATURE;
use crate::formats::byte_order::ByteOrder;
use crate::formats::raw::RawReader;
use crate::frame_rate::FrameRate;
use crate::raster::Arrangement;
use anyhow::{Context, Result, ensure};
use jphast::{Colour, Component, Format};
use std::io::{BufRead, Read};

const MAX_LINE_LEN: u64 = 4096;
/// The values of `C` for 8 bits, with their component counts and chroma subsampling. The first that matches is written.
const COLOUR_SPACES: [(&str, usize, [u8; 2]); 9] = [
    ("mono", 1, [1, 1]),
    ("420jpeg", 3, [2, 2]),
    ("420mpeg2", 3, [2, 2]),
    ("420paldv", 3, [2, 2]),
    ("420", 3, [2, 2]),
    ("411", 3, [4, 1]),
    ("422", 3, [2, 1]),
    ("444", 3, [1, 1]),
    ("444alpha", 4, [1, 1]),
];
/// The prefixes of the values of `C` that end in a depth above 8.
const DEEP_COLOUR_SPACES: [(&str, usize, [u8; 2]); 4] =
    [("mono", 1, [1, 1]), ("420p", 3, [2, 2]), ("422p", 3, [2, 1]), ("444p", 3, [1, 1])];
/// FFmpeg's older spelling of `C`, in upper case.
pub(super) const LEGACY_COLOUR_KEY: &str = "XYSCSS=";

pub struct Y4mHeader {
    /// The line as it was read, with its LF.
    pub line: String,
    /// Reads the planes of a frame.
    pub planes: RawReader,
    /// `None` if the header gives none, or 0:0.
    pub frame_rate: Option<FrameRate>,
    /// All parameters other than `W`, `H` and `F`, separated by spaces.
    pub other_parameters: String,
}

impl Y4mHeader {
    pub fn read(stream: &mut dyn BufRead) -> Result<Self> {
        let line = read_line(stream).context("invalid Y4M header")?;
        let parameters = line.strip_prefix(SIGNATURE).context("invalid Y4M header: it has no signature")?;
        let parameters: Vec<_> = parameters.split_ascii_whitespace().collect();
        let parse_size = |key| {
            let size = find_value(&parameters, key).and_then(|value| value.parse().ok()).filter(|&size: &u32| size > 0);
            size.with_context(|| format!("invalid Y4M header: {key} must be a positive integer"))
        };
        let components = parse_components(&parameters)?;
        let colour = if components.len() == 1 { Colour::Grey } else { Colour::Sycc };
        let format = Format { colour, ..Format::new(parse_size("W")?, parse_size("H")?, components) };
        let frame_rate = find_value(&parameters, "F").filter(|&value| value != "0:0").map(|value| {
            value.parse().ok().with_context(|| format!("invalid Y4M header: F is {value:.40}, expected a ratio"))
        });
        let others: Vec<_> = parameters.iter().copied().filter(|text| !text.starts_with(['W', 'H', 'F'])).collect();
        Ok(Self {
            planes: RawReader { format, arrangement: Arrangement::Planar, byte_order: ByteOrder::LittleEndian },
            frame_rate: frame_rate.transpose()?,
            other_parameters: others.join(" "),
            line,
        })
    }
}

/// Reads a line, including its LF.
pub(super) fn read_line(stream: &mut dyn BufRead) -> Result<String> {
    let mut line = Vec::new();
    let len = stream.take(MAX_LINE_LEN).read_until(b'\n', &mut line)?;
    ensure!(line.ends_with(b"\n") || len as u64 == MAX_LINE_LEN, "it is truncated");
    ensure!(line.ends_with(b"\n"), "it is longer than {MAX_LINE_LEN} bytes");
    String::from_utf8(line).ok().context("it is not text")
}

fn find_value<'a>(parameters: &[&'a str], key: &str) -> Option<&'a str> {
    parameters.iter().find_map(|parameter| parameter.strip_prefix(key))
}

/// Returns the components that the colour space among `parameters` has.
pub(super) fn parse_components(parameters: &[&str]) -> Result<Vec<Component>> {
    let name = find_value(parameters, "C").or(find_value(parameters, LEGACY_COLOUR_KEY)).unwrap_or("420jpeg");
    let lower_name = name.to_lowercase();
    let entry = list_colour_spaces().find(|(candidate, _)| *candidate == lower_name);
    Ok(entry.with_context(|| format!("the Y4M colour space {name:.40} is not supported"))?.1)
}

/// Returns the value of `C` for `components`, if Y4M has one.
pub fn name_colour_space(components: &[Component]) -> Option<String> {
    list_colour_spaces().find(|(_, candidate)| candidate == components).map(|(name, _)| name)
}

/// Returns each value of `C` that FFmpeg reads, with its components.
fn list_colour_spaces() -> impl Iterator<Item = (String, Vec<Component>)> {
    let list_components = |count, subsampling, depth| {
        let luma = Component::unsigned(depth);
        let chroma = Component { subsampling, ..luma };
        [luma, chroma, chroma, luma][..count].to_vec()
    };
    let shallow = COLOUR_SPACES.into_iter();
    let shallow = shallow.map(move |(name, count, subsampling)| (name.into(), list_components(count, subsampling, 8)));
    shallow.chain(DEEP_COLOUR_SPACES.into_iter().flat_map(move |(prefix, count, subsampling)| {
        let depths = [9, 10, 12, 14, 16].into_iter().filter(move |&depth| count > 1 || depth != 14);
        depths.map(move |depth| (format!("{prefix}{depth}"), list_components(count, subsampling, depth)))
    }))
}
