//! The palette box, `pclr`, and the entries of the component mapping box, `cmap` (T.800 I.5.3.4 and I.5.3.5).

use crate::io::fields::FieldReader;
use crate::samples::PaletteColumn;
use crate::{Component, DecodeError, Location, MAX_DEPTH};

/// The bits of a column's B field that hold its depth minus 1. The remaining bit holds its sign, as in Ssiz.
const DEPTH_MASK: u8 = 0x7F;

/// The MTYP of a channel that is a component itself.
const MAPPING_DIRECT: u8 = 0;
/// The MTYP of a channel whose component indexes a palette column.
const MAPPING_PALETTE: u8 = 1;

/// The `cmap` entries that map component 0 through each column of a palette in turn. NPC is at most 255.
pub(super) static SEQUENTIAL_MAPPING: [MappingEntry; 255] = {
    let mut entries = [MappingEntry { cmp: [0; 2], mtyp: MAPPING_PALETTE, pcol: 0 }; 255];
    let mut column = 0;
    while column < entries.len() {
        entries[column].pcol = column as u8;
        column += 1;
    }
    entries
};

/// An entry of `cmap`, in the layout of the file. It gives the source of one channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct MappingEntry {
    cmp: [u8; 2],
    mtyp: u8,
    pcol: u8,
}

impl MappingEntry {
    /// Returns the complete entries in `body`, the contents of a `cmap` box.
    pub fn parse_all(body: &[u8]) -> &[Self] {
        bytemuck::cast_slice(body.as_chunks::<{ size_of::<Self>() }>().0)
    }

    pub fn component_index(self) -> usize {
        u16::from_be_bytes(self.cmp).into()
    }

    /// Returns the index of the palette column, or `None` if the channel is the component itself.
    pub fn column_index(self) -> Option<usize> {
        (self.mtyp != MAPPING_DIRECT).then_some(self.pcol.into())
    }

    /// Checks that the entry refers to an existing component and column. `location` is that of the box.
    pub fn validate(self, component_count: usize, column_count: usize, location: Location) -> Result<(), DecodeError> {
        location.check_range("CMP", self.component_index() as u32, 0..=component_count as u32 - 1)?;
        let max_mtyp = if column_count == 0 { MAPPING_DIRECT } else { MAPPING_PALETTE };
        location.check_range("MTYP", self.mtyp.into(), 0..=max_mtyp.into())?;
        if self.mtyp == MAPPING_PALETTE {
            location.check_range("PCOL", self.pcol.into(), 0..=column_count as u32 - 1)?;
        }
        Ok(())
    }
}

/// A parsed `pclr` box.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Palette<'a> {
    /// The B field of each column.
    column_depths: &'a [u8],
    /// The entries, each of which has one big-endian value for each column.
    values: &'a [u8],
    entry_count: usize,
    /// The length of an entry in bytes.
    entry_len: usize,
}

impl<'a> Palette<'a> {
    pub fn read(mut fields: FieldReader<'a>) -> Result<Self, DecodeError> {
        let entry_count = usize::from(fields.read_u16_in("NE", 1..=u32::MAX)?);
        let column_count = fields.read_u8()?;
        let column_depths = fields.read_bytes(column_count.into())?;
        if column_depths.iter().any(|depth| depth & DEPTH_MASK >= MAX_DEPTH) {
            return Err(fields.location.make_unsupported_error("palette values of more than 32 bits"));
        }
        let entry_len = sum_value_lens(column_depths);
        let values = fields.read_bytes(entry_count * entry_len)?;
        Ok(Self { column_depths, values, entry_count, entry_len })
    }

    pub const fn column_count(&self) -> usize {
        self.column_depths.len()
    }

    pub fn get_column(&self, index: usize) -> PaletteColumn<'a> {
        let column_offset = sum_value_lens(&self.column_depths[..index]);
        PaletteColumn {
            values: &self.values[column_offset..],
            entry_count: self.entry_count,
            stride: self.entry_len,
            format: Component::from_siz([self.column_depths[index], 1, 1]),
        }
    }
}

/// Returns the length in bytes of one value of each of the columns with `column_depths`.
fn sum_value_lens(column_depths: &[u8]) -> usize {
    column_depths.iter().map(|&depth| usize::from(depth & DEPTH_MASK) / 8 + 1).sum()
}
