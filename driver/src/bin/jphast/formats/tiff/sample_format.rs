//! The type of a TIFF sample, from the tags SampleFormat and BitsPerSample.

use crate::formats::ifd::{Directory, tag};
use anyhow::{Result, bail, ensure};
use jphast::Component;

/// Values of SampleFormat.
pub const UNSIGNED: u16 = 1;
pub const SIGNED: u16 = 2;
pub const FLOAT: u16 = 3;
pub const VOID: u16 = 4;

/// Returns one SampleFormat for each of the `sample_count` samples of a pixel.
pub fn parse_sample_formats(directory: &Directory, sample_count: usize) -> Result<Vec<u16>> {
    let mut formats = directory.get_integers(tag::SAMPLE_FORMAT)?;
    // DataType is the predecessor of SampleFormat.
    let default_format = match directory.get_integer::<u16>(tag::DATA_TYPE)? {
        Some(1) => SIGNED,
        Some(3) => FLOAT,
        _ => UNSIGNED,
    };
    formats.resize(sample_count, formats.first().copied().unwrap_or(default_format));
    Ok(formats)
}

/// Returns the type of all samples, which must have equal `formats` and depths.
pub fn parse_sample_type(directory: &Directory, formats: &[u16], sample_count: usize) -> Result<Component> {
    let mut depths = directory.get_integers::<u16>(tag::BITS_PER_SAMPLE)?;
    depths.truncate(sample_count);
    let depth = depths.first().copied().unwrap_or(1);
    ensure!(depths.iter().all(|&other| other == depth), "BitsPerSample is {depths:?}, expected equal values");
    ensure!(formats.iter().all(|&other| other == formats[0]), "SampleFormat is {formats:?}, expected equal values");
    Ok(match (formats[0], depth) {
        (UNSIGNED | VOID, 1..=32) => Component::unsigned(depth as u8),
        (SIGNED, 1..=32) => Component::signed(depth as u8),
        (FLOAT, 16 | 32) => Component::float(depth as u8),
        (format, _) => bail!(
            "samples of {depth} bits with SampleFormat {format} are not supported, expected integers of 1 to 32 bits \
             or floats of 16 or 32 bits"
        ),
    })
}
