//! Serialising directories.

use super::field_type::{IFD, IFD8, LONG, LONG8, SLONG};
use super::{Directory, Field, count_value_bytes, from_little_endian, swap_values, tag};

/// A maker note may contain absolute offsets. Up to this offset, padding preserves its position.
const MAX_PADDED_OFFSET: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TiffVariant {
    /// TIFF 6.0, with 32-bit offsets.
    Standard,
    /// BigTIFF, with 64-bit offsets.
    Big,
}

impl TiffVariant {
    fn offset_len(self) -> usize {
        if self == Self::Big { 8 } else { 4 }
    }

    /// Returns a field of file offsets or byte counts.
    pub fn make_offset_field(self, values: impl IntoIterator<Item = u64>) -> Field {
        let bytes = values.into_iter().flat_map(|value| value.to_le_bytes().into_iter().take(self.offset_len()));
        Field::new(if self == Self::Big { LONG8 } else { LONG }, bytes)
    }
}

impl Directory {
    /// Returns a header, this directory, its children and all their values. The length is even.
    pub fn serialise(&self, variant: TiffVariant) -> Vec<u8> {
        let order_mark = if self.is_big_endian { b"MM" } else { b"II" };
        let mut writer = IfdWriter { bytes: order_mark.into(), is_big_endian: self.is_big_endian, variant };
        let version: &[u64] = if variant == TiffVariant::Big { &[43, 8, 0] } else { &[42] };
        version.iter().for_each(|&word| writer.push_integer(word, 2));
        let pointer_offset = writer.bytes.len();
        writer.push_integer(0, variant.offset_len());
        let mut root = self.clone();
        if let Some(exif) = root.children.get_mut(&tag::EXIF_IFD) {
            writer.push_maker_note(exif);
        }
        let root_offset = writer.push_directory(&root);
        let pointer = writer.encode_integer(root_offset, variant.offset_len());
        writer.bytes[pointer_offset..][..pointer.len()].copy_from_slice(&pointer);
        writer.bytes
    }
}

struct IfdWriter {
    bytes: Vec<u8>,
    is_big_endian: bool,
    variant: TiffVariant,
}

impl IfdWriter {
    fn encode_integer(&self, value: u64, len: usize) -> Vec<u8> {
        if self.is_big_endian { value.to_be_bytes()[8 - len..].into() } else { value.to_le_bytes()[..len].into() }
    }

    fn push_integer(&mut self, value: u64, len: usize) {
        self.bytes.extend(self.encode_integer(value, len));
    }

    /// Appends `bytes`, padded to an even length, and returns their offset.
    fn push_value(&mut self, bytes: &[u8]) -> u64 {
        let offset = self.bytes.len() as u64;
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(2), 0);
        offset
    }

    fn encode_values(&self, field: &Field) -> Vec<u8> {
        let mut bytes = field.bytes.clone();
        if self.is_big_endian {
            swap_values(&mut bytes, field.field_type);
        }
        bytes
    }

    /// Writes the maker note of `exif` at its original offset, or else sets OffsetSchema to the distance that it moved.
    fn push_maker_note(&mut self, exif: &mut Directory) {
        let earlier_shift = from_little_endian(exif.get_bytes(tag::OFFSET_SCHEMA)) as u32;
        let Some(field) = exif.fields.get_mut(&tag::MAKER_NOTE) else { return };
        if (self.bytes.len() as u64..=MAX_PADDED_OFFSET).contains(&field.offset) {
            self.bytes.resize(field.offset as usize, 0);
        }
        let old_offset = field.offset;
        field.offset = self.push_value(&self.encode_values(field));
        if old_offset != 0 && field.offset != old_offset {
            let shift = earlier_shift.wrapping_add(field.offset.wrapping_sub(old_offset) as u32);
            exif.insert(tag::OFFSET_SCHEMA, Field::from_longs(SLONG, &[shift]));
        }
    }

    /// Appends the children, the values and then the entries of `directory`. Returns the offset of the entries.
    fn push_directory(&mut self, directory: &Directory) -> u64 {
        let offset_len = self.variant.offset_len();
        let mut fields = directory.fields.clone();
        for (&tag, child) in &directory.children {
            fields.insert(tag, self.push_child(tag, child));
        }
        let mut table = self.encode_integer(fields.len() as u64, if offset_len == 8 { 8 } else { 2 });
        for (&tag, field) in &fields {
            let mut value = self.encode_values(field);
            let count = value.len() / count_value_bytes(field.field_type).unwrap_or(1);
            if value.len() > offset_len {
                let is_written = tag == tag::MAKER_NOTE && self.has_value_at(field.offset, &value);
                let offset = if is_written { field.offset } else { self.push_value(&value) };
                value = self.encode_integer(offset, offset_len);
            }
            value.resize(offset_len, 0);
            table.extend(self.encode_integer(tag.into(), 2));
            table.extend(self.encode_integer(field.field_type.into(), 2));
            table.extend(self.encode_integer(count as u64, offset_len));
            table.extend(value);
        }
        table.extend(self.encode_integer(0, offset_len));
        self.push_value(&table)
    }

    fn has_value_at(&self, offset: u64, value: &[u8]) -> bool {
        self.bytes.get(offset as usize..).is_some_and(|remainder| remainder.starts_with(value))
    }

    /// Appends `child`, and returns the field that points to it.
    fn push_child(&mut self, tag: u16, child: &Directory) -> Field {
        let offset = self.push_directory(child);
        let mut pointer = self.variant.make_offset_field([offset]);
        if !tag::DIRECTORY_POINTERS.contains(&tag) {
            pointer.field_type = if self.variant == TiffVariant::Big { IFD8 } else { IFD };
        }
        pointer
    }
}
