//! Parsing the header of a PBM, PGM, PPM or PAM file.

use super::{TUPLE_TYPES, count_bits};
use crate::formats::make_unsigned_format;
use crate::raster::count_samples;
use anyhow::{Context, Result, bail, ensure};
use jphast::Format;
use std::io::{BufRead, Read};

const PAM_FIELD_NAMES: [&str; 4] = ["WIDTH", "HEIGHT", "DEPTH", "MAXVAL"];

/// How the samples after the header are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PnmEncoding {
    /// P1: one digit for each pixel, where 1 is black.
    AsciiBitmap,
    /// P2 and P3: decimal numbers.
    Ascii,
    /// P4: one bit for each pixel, where 1 is black. Each row starts at a byte boundary.
    PackedBitmap,
    /// P5, P6 and P7: big-endian samples of one or two bytes.
    Binary,
}

pub struct PnmHeader {
    pub encoding: PnmEncoding,
    /// The depth is the number of bits in `max_value`.
    pub format: Format,
    pub max_value: u16,
}

impl PnmHeader {
    /// Parses the header, and leaves `reader` at the first sample.
    pub fn parse(reader: &mut dyn BufRead) -> Result<Self> {
        Self::parse_fields(reader).context("invalid PNM header")
    }

    fn parse_fields(reader: &mut dyn BufRead) -> Result<Self> {
        let mut signature = [0; 2];
        reader.read_exact(&mut signature)?;
        let (encoding, channel_count) = match &signature {
            b"P1" => (PnmEncoding::AsciiBitmap, 1),
            b"P2" => (PnmEncoding::Ascii, 1),
            b"P3" => (PnmEncoding::Ascii, 3),
            b"P4" => (PnmEncoding::PackedBitmap, 1),
            b"P5" => (PnmEncoding::Binary, 1),
            b"P6" => (PnmEncoding::Binary, 3),
            b"P7" => return Self::parse_pam_fields(reader),
            _ => bail!("the signature is {}, expected P1 to P7", signature.escape_ascii()),
        };
        let width = read_number(reader, "the width")?;
        let height = read_number(reader, "the height")?;
        let max_value = match encoding {
            PnmEncoding::AsciiBitmap | PnmEncoding::PackedBitmap => 1,
            _ => check_max_value(read_number(reader, "the maximum value")?)?,
        };
        let format = make_unsigned_format(width, height, channel_count, count_bits(max_value));
        Ok(Self { encoding, format, max_value })
    }

    fn parse_pam_fields(reader: &mut dyn BufRead) -> Result<Self> {
        let mut values = [None::<u32>; PAM_FIELD_NAMES.len()];
        let mut tuple_type_words = Vec::new();
        let mut lines = BufRead::split(reader, b'\n');
        loop {
            let line = lines.next().context("it ends before ENDHDR")??;
            let line = String::from_utf8_lossy(line.trim_ascii());
            let (name, value) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
            match name {
                "ENDHDR" => break,
                "TUPLTYPE" => tuple_type_words.push(value.trim().to_owned()),
                _ if name.is_empty() || name.starts_with('#') => {}
                _ => {
                    let index = PAM_FIELD_NAMES.iter().position(|&field_name| field_name == name);
                    let index = index.with_context(|| format!("unknown field {name:.20}"))?;
                    let number = value.trim().parse().with_context(|| format!("{name} is {value:.20}"))?;
                    ensure!(values[index].replace(number).is_none(), "{name} occurs twice");
                }
            }
        }
        let [Some(width), Some(height), Some(channel_count), Some(max_value)] = values else {
            bail!("a field is missing, expected all of {}", PAM_FIELD_NAMES.join(", "));
        };
        let max_value = check_max_value(max_value)?;
        check_tuple_type(&tuple_type_words.join(" "), channel_count as usize, max_value)?;
        let format = make_unsigned_format(width, height, channel_count as usize, count_bits(max_value));
        Ok(Self { encoding: PnmEncoding::Binary, format, max_value })
    }

    /// The bytes of a sample in [`PnmEncoding::Binary`].
    pub fn sample_len(&self) -> usize {
        count_bits(self.max_value).div_ceil(8).into()
    }

    /// Returns the bytes of all samples in [`PnmEncoding::Binary`].
    pub fn count_binary_bytes(&self) -> u128 {
        count_samples(&self.format) * self.sample_len() as u128
    }
}

/// Reads the decimal number `name` and one byte of white space after it. As in the Netpbm specification, a comment
/// extends from `#` through the next CR or LF, and may occur even within a number.
fn read_number(reader: &mut dyn BufRead, name: &str) -> Result<u32> {
    let mut number = None::<u32>;
    let mut is_in_comment = false;
    for byte in reader.bytes() {
        match byte? {
            b'\n' | b'\r' if is_in_comment => is_in_comment = false,
            _ if is_in_comment => {}
            b'#' => is_in_comment = true,
            b' ' | b'\t'..=b'\r' if number.is_some() => break,
            b' ' | b'\t'..=b'\r' => {}
            digit @ b'0'..=b'9' => {
                let extended = u64::from(number.unwrap_or(0)) * 10 + u64::from(digit - b'0');
                number = Some(extended.try_into().ok().with_context(|| format!("{name} exceeds {}", u32::MAX))?);
            }
            byte => bail!("{name} contains '{}', expected a digit", byte.escape_ascii()),
        }
    }
    number.with_context(|| format!("it is truncated before {name}"))
}

fn check_max_value(value: u32) -> Result<u16> {
    let max_value = u16::try_from(value).ok().filter(|&value| value > 0);
    max_value.with_context(|| format!("the maximum value is {value}, expected 1 to 65535"))
}

/// An empty `tuple_type` stands for the one that `channel_count` implies.
fn check_tuple_type(tuple_type: &str, channel_count: usize, max_value: u16) -> Result<()> {
    ensure!((1..=TUPLE_TYPES.len()).contains(&channel_count), "DEPTH is {channel_count}, expected 1 to 4");
    let expected = TUPLE_TYPES[channel_count - 1];
    let is_bilevel = max_value == 1 && tuple_type == expected.replace("GRAYSCALE", "BLACKANDWHITE");
    ensure!(
        tuple_type.is_empty() || tuple_type == expected || is_bilevel,
        "TUPLTYPE {tuple_type:.40} is not supported for DEPTH {channel_count}, expected {expected}"
    );
    Ok(())
}
