//! Image file directories (TIFF 6.0 section 2): the structure that TIFF, EXIF and GeoJP2 share.

mod read;
pub mod tag;
mod write;

pub use read::IfdReader;
pub use write::TiffVariant;

use super::byte_order::ByteOrder;
use anyhow::{Context, Result};
use std::collections::BTreeMap;

/// Field types.
pub mod field_type {
    pub const BYTE: u16 = 1;
    pub const ASCII: u16 = 2;
    pub const SHORT: u16 = 3;
    pub const LONG: u16 = 4;
    pub const RATIONAL: u16 = 5;
    pub const SBYTE: u16 = 6;
    pub const UNDEFINED: u16 = 7;
    pub const SSHORT: u16 = 8;
    pub const SLONG: u16 = 9;
    pub const SRATIONAL: u16 = 10;
    pub const FLOAT: u16 = 11;
    pub const DOUBLE: u16 = 12;
    pub const IFD: u16 = 13;
    pub const LONG8: u16 = 16;
    pub const SLONG8: u16 = 17;
    pub const IFD8: u16 = 18;
}
use field_type::*;

/// Returns the bytes in one value of `field_type`, or `None` if the type is unknown.
fn count_value_bytes(field_type: u16) -> Option<usize> {
    match field_type {
        BYTE | ASCII | SBYTE | UNDEFINED => Some(1),
        SHORT | SSHORT => Some(2),
        LONG | SLONG | FLOAT | IFD => Some(4),
        RATIONAL | SRATIONAL | DOUBLE | LONG8 | SLONG8 | IFD8 => Some(8),
        _ => None,
    }
}

/// Reverses the byte order of the values in `bytes`.
fn swap_values(bytes: &mut [u8], field_type: u16) {
    let word_len =
        if matches!(field_type, RATIONAL | SRATIONAL) { 4 } else { count_value_bytes(field_type).unwrap_or(1) };
    bytes.chunks_mut(word_len).for_each(<[u8]>::reverse);
}

fn from_little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The values of one tag.
#[derive(Clone)]
pub struct Field {
    pub field_type: u16,
    /// The values, little-endian.
    pub bytes: Vec<u8>,
    /// The offset from which the values were read; 0 for a new field.
    pub offset: u64,
}

impl Field {
    pub fn new(field_type: u16, bytes: impl IntoIterator<Item = u8>) -> Self {
        Self { field_type, bytes: bytes.into_iter().collect(), offset: 0 }
    }

    pub fn from_shorts(values: &[u16]) -> Self {
        Self::new(SHORT, values.iter().flat_map(|value| value.to_le_bytes()))
    }

    /// `field_type` is LONG, or RATIONAL for pairs of numerator and denominator.
    pub fn from_longs(field_type: u16, values: &[u32]) -> Self {
        Self::new(field_type, values.iter().flat_map(|value| value.to_le_bytes()))
    }

    pub fn from_doubles(values: &[f64]) -> Self {
        Self::new(DOUBLE, values.iter().flat_map(|value| value.to_le_bytes()))
    }

    fn values(&self) -> impl Iterator<Item = u64> {
        self.bytes.chunks(count_value_bytes(self.field_type).unwrap_or(1)).map(from_little_endian)
    }

    /// Returns the values, or `None` if their type is not an integer type.
    pub fn to_integers(&self) -> Option<Vec<u64>> {
        (!matches!(self.field_type, ASCII | RATIONAL | SRATIONAL | FLOAT | DOUBLE)).then(|| self.values().collect())
    }

    pub fn to_doubles(&self) -> Vec<f64> {
        let convert = |bits: u64| match self.field_type {
            RATIONAL => f64::from(bits as u32) / f64::from((bits >> 32) as u32),
            SRATIONAL => f64::from(bits as i32) / f64::from((bits >> 32) as i32),
            FLOAT => f32::from_bits(bits as u32).into(),
            DOUBLE => f64::from_bits(bits),
            _ => bits as f64,
        };
        self.values().map(convert).collect()
    }
}

/// A directory and those that its tags point to.
#[derive(Clone, Default)]
pub struct Directory {
    pub fields: BTreeMap<u16, Field>,
    /// Directories such as EXIF's and GPS's, by the tag that points to them.
    pub children: BTreeMap<u16, Directory>,
    /// The byte order of the file that it was read from, or is to be written to.
    pub is_big_endian: bool,
}

impl Directory {
    /// Parses the first directory of the TIFF structure in `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (mut reader, offset) = IfdReader::open(&bytes)?;
        Ok(reader.read_directory(offset)?.0)
    }

    pub fn byte_order(&self) -> ByteOrder {
        ByteOrder::from_big_endian_flag(self.is_big_endian)
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.children.is_empty()
    }

    pub fn contains(&self, tag: u16) -> bool {
        self.fields.contains_key(&tag)
    }

    pub fn insert(&mut self, tag: u16, field: Field) {
        self.fields.insert(tag, field);
    }

    /// Moves the fields of `tags` into a new directory.
    pub fn split_off(&mut self, tags: &[u16]) -> Self {
        let mut directory = Self::default();
        directory.fields.extend(tags.iter().filter_map(|tag| self.fields.remove_entry(tag)));
        directory
    }

    /// Returns the bytes of `tag`; empty if it is absent.
    pub fn get_bytes(&self, tag: u16) -> &[u8] {
        self.fields.get(&tag).map_or(&[], |field| &field.bytes)
    }

    /// Returns the text of `tag` without its terminator; empty if it is absent.
    pub fn get_text(&self, tag: u16) -> String {
        String::from_utf8_lossy(self.get_bytes(tag)).trim_end_matches('\0').into()
    }

    /// Returns the values of `tag`; empty if it is absent.
    pub fn get_doubles(&self, tag: u16) -> Vec<f64> {
        self.fields.get(&tag).map(Field::to_doubles).unwrap_or_default()
    }

    /// Returns the values of `tag`; empty if it is absent.
    pub fn get_integers<T: TryFrom<u64>>(&self, tag: u16) -> Result<Vec<T>> {
        let Some(field) = self.fields.get(&tag) else { return Ok(Vec::new()) };
        let values = field.to_integers();
        let values =
            values.with_context(|| format!("tag {tag} has type {}, expected an integer type", field.field_type))?;
        let convert_value =
            |value| T::try_from(value).ok().with_context(|| format!("tag {tag} is {value}, out of range"));
        values.into_iter().map(convert_value).collect()
    }

    /// Returns the first value of `tag`, if it has one.
    pub fn get_integer<T: TryFrom<u64>>(&self, tag: u16) -> Result<Option<T>> {
        Ok(self.get_integers(tag)?.into_iter().next())
    }

    /// Whether it has a vendor's binary data, such as a maker note, that may be in the byte order of the file.
    pub fn has_opaque_data(&self) -> bool {
        let mut private_fields = self.fields.range(tag::FIRST_PRIVATE..).map(|(_, field)| field);
        private_fields.any(|field| matches!(field.field_type, BYTE | UNDEFINED) && field.bytes.len() > 4)
            || self.children.values().any(Self::has_opaque_data)
    }
}
