//! Parsing directories, with a record of the bytes that they reference.

use super::field_type::{IFD, IFD8, UNDEFINED};
use super::{Directory, Field, count_value_bytes, from_little_endian, swap_values, tag};
use crate::raster::allocate_zeroed;
use anyhow::{Context, Result, bail, ensure};
use jphast::Source;
use std::collections::HashSet;
use std::ops::Range;

/// EXIF nests directories to a depth of 2.
const MAX_NESTING_DEPTH: usize = 4;
/// The total size of all values may be this many times that of the file.
const MAX_OVERLAP_FACTOR: u64 = 8;

pub struct IfdReader<'a> {
    source: &'a dyn Source,
    is_big_endian: bool,
    /// 4, or 8 in BigTIFF.
    offset_len: usize,
    /// Values may overlap, so this limits their total size to a multiple of the file's.
    remaining_bytes: u64,
    visited_offsets: HashSet<u64>,
    /// The header, and each directory and value that has been read.
    pub referenced_ranges: Vec<Range<u64>>,
    /// Descriptive tags whose values are not in the file.
    pub dangling_tags: Vec<u16>,
}

impl<'a> IfdReader<'a> {
    /// Parses the header. Returns the reader and the offset of the first directory.
    pub fn open(source: &'a dyn Source) -> Result<(Self, u64)> {
        let mut reader = Self {
            source,
            is_big_endian: false,
            offset_len: 4,
            remaining_bytes: source.size().saturating_mul(MAX_OVERLAP_FACTOR),
            visited_offsets: HashSet::new(),
            referenced_ranges: Vec::new(),
            dangling_tags: Vec::new(),
        };
        let header = reader.read_bytes(0, 8).context("the header is incomplete")?;
        reader.is_big_endian = header[0] == b'M';
        match &header[..4] {
            b"II*\0" | b"MM\0*" => {}
            b"II+\0" | b"MM\0+" => reader.offset_len = 8,
            other => bail!("the header starts with {}, expected a TIFF signature", other.escape_ascii()),
        }
        let offset = reader.read_integer(reader.offset_len as u64, reader.offset_len)?;
        Ok((reader, offset))
    }

    pub fn file_len(&self) -> u64 {
        self.source.size()
    }

    /// Whether a directory that has not been read yet could start at `offset`.
    pub fn is_new_directory(&self, offset: u64) -> bool {
        offset >= 8 && self.contains(offset, 2) && !self.visited_offsets.contains(&offset)
    }

    /// Returns the directory at `offset`, and the offset of the next one or 0.
    pub fn read_directory(&mut self, offset: u64) -> Result<(Directory, u64)> {
        self.read_nested_directory(offset, 0)
    }

    fn read_nested_directory(&mut self, offset: u64, depth: usize) -> Result<(Directory, u64)> {
        ensure!(
            self.is_new_directory(offset) && depth <= MAX_NESTING_DEPTH,
            "invalid directory offset {offset} in a file of {} bytes",
            self.source.size()
        );
        self.visited_offsets.insert(offset);
        let count_len = if self.offset_len == 8 { 8 } else { 2 };
        let entry_len = 4 + 2 * self.offset_len;
        let table_len = self.read_integer(offset, count_len)?.saturating_mul(entry_len as u64);
        let table_offset = offset + count_len as u64;
        let table = self.read_bytes(table_offset, table_len).context("a directory is truncated")?;
        let next_offset = self.read_integer(table_offset + table_len, self.offset_len).unwrap_or(0);
        let mut directory = Directory { is_big_endian: self.is_big_endian, ..Directory::default() };
        for entry in table.chunks(entry_len) {
            let tag = self.decode_integer(&entry[..2]) as u16;
            match self.read_field(tag, entry)? {
                Some(field) => self.add_field(&mut directory, tag, field, depth)?,
                None if tag::is_structural(tag) || tag::GEOTIFF.contains(&tag) || tag == tag::GDAL_NODATA => {
                    bail!("the value of tag {tag} extends past the end of the file")
                }
                None => self.dangling_tags.push(tag),
            }
        }
        Ok((directory, next_offset))
    }

    /// Returns `None` if the values are outside the file.
    fn read_field(&mut self, tag: u16, entry: &[u8]) -> Result<Option<Field>> {
        let mut field_type = self.decode_integer(&entry[2..4]) as u16;
        let (count, inline_value) = entry[4..].split_at(self.offset_len);
        let count = self.decode_integer(count);
        let Some(value_len) = count_value_bytes(field_type) else {
            ensure!(count == 0, "tag {tag} has the unknown type {field_type}, so its value cannot be preserved");
            return Ok(None);
        };
        let len = count.saturating_mul(value_len as u64);
        let mut offset = 0;
        let mut bytes = if len <= self.offset_len as u64 {
            inline_value[..len as usize].to_vec()
        } else {
            offset = self.decode_integer(inline_value);
            if !self.contains(offset, len) {
                return Ok(None);
            }
            self.read_bytes(offset, len)?
        };
        if value_len > 1 && tag::BYTE_STREAMS.contains(&tag) {
            field_type = UNDEFINED;
        }
        if self.is_big_endian {
            swap_values(&mut bytes, field_type);
        }
        Ok(Some(Field { field_type, bytes, offset }))
    }

    /// Adds `field` to `directory`, which is nested `depth` deep. If it points to a directory, adds that as a child.
    fn add_field(&mut self, directory: &mut Directory, tag: u16, field: Field, depth: usize) -> Result<()> {
        let is_pointer = tag::DIRECTORY_POINTERS.contains(&tag) || matches!(field.field_type, IFD | IFD8);
        if is_pointer && tag != tag::SUB_IFDS {
            let Some(&[offset]) = field.to_integers().as_deref() else {
                bail!("tag {tag} does not point to exactly one directory, so it cannot be preserved");
            };
            if self.is_new_directory(offset) {
                let child = self.read_nested_directory(offset, depth + 1);
                directory.children.insert(tag, child.with_context(|| format!("in the directory of tag {tag}"))?.0);
            } else if offset != 0 {
                self.dangling_tags.push(tag);
            }
        } else if let Some(first) = directory.fields.get(&tag) {
            ensure!(first.bytes == field.bytes, "tag {tag} occurs twice with different values");
        } else {
            directory.insert(tag, field);
        }
        Ok(())
    }

    fn contains(&self, offset: u64, len: u64) -> bool {
        offset.checked_add(len).is_some_and(|end| end <= self.source.size())
    }

    fn read_bytes(&mut self, offset: u64, len: u64) -> Result<Vec<u8>> {
        let size = self.source.size();
        ensure!(self.contains(offset, len), "{len} bytes at offset {offset} exceed the file's {size} bytes");
        self.remaining_bytes = self.remaining_bytes.checked_sub(len).context("the values of its tags overlap")?;
        let mut bytes = allocate_zeroed(len.into())?;
        self.source.read_at(offset, &mut bytes)?;
        self.referenced_ranges.push(offset..offset + len);
        Ok(bytes)
    }

    fn read_integer(&mut self, offset: u64, len: usize) -> Result<u64> {
        let bytes = self.read_bytes(offset, len as u64)?;
        Ok(self.decode_integer(&bytes))
    }

    fn decode_integer(&self, bytes: &[u8]) -> u64 {
        let value = from_little_endian(bytes);
        if self.is_big_endian { value.swap_bytes() >> (64 - 8 * bytes.len()) } else { value }
    }
}
