//! Maps a codestream's components to an image's channels.
//!
//! The palette (`pclr` and `cmap`) gives the stored channels. The channel definition box (`cdef`, T.800 I.5.3.6) then
//! sorts them into the output order: the colours, any unspecified channels, and the opacity.

use super::ParsedBoxes;
use super::palette::{MappingEntry, Palette, SEQUENTIAL_MAPPING};
use crate::io::fields::FieldReader;
use crate::marker::ComponentFormats;
use crate::samples::PaletteColumn;
use crate::{Component, DecodeError, Irregularities, Irregularity, MAX_COMPONENTS, SyntaxError};

// The values of Typ in `cdef`.
pub(super) const CHANNEL_COLOUR: u16 = 0;
pub(crate) const CHANNEL_OPACITY: u16 = 1;
pub(super) const CHANNEL_PREMULTIPLIED_OPACITY: u16 = 2;
pub(super) const CHANNEL_UNSPECIFIED: u16 = 0xFFFF;

/// The Asoc of a channel that applies to all colours. Colours count from 1.
pub(super) const ASSOCIATION_ALL_COLOURS: u16 = 0;
/// The Asoc of a channel that applies to no colour.
pub(super) const ASSOCIATION_NONE: u16 = 0xFFFF;

/// Only this many colours may be stored out of order.
const MAX_REORDERED_COLOURS: u16 = 16;

/// An entry of `cdef`.
#[derive(Clone, Copy)]
pub(crate) struct ChannelDefinition {
    /// Cn: the stored index of the channel.
    pub channel: u16,
    /// Typ.
    pub channel_type: u16,
    /// Asoc.
    pub association: u16,
}

impl ChannelDefinition {
    fn read(fields: &mut FieldReader) -> Result<Self, DecodeError> {
        Ok(Self { channel: fields.read_u16()?, channel_type: fields.read_u16()?, association: fields.read_u16()? })
    }
}

/// The source of each of an image's channels. It borrows the boxes, so its size does not depend on the channel count.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ChannelMap<'a> {
    components: ComponentFormats<'a>,
    palette: Palette<'a>,
    /// One entry for each stored channel. Empty if there is no palette.
    pub mapping: &'a [MappingEntry],
    /// The stored indexes of the first `colour_count` output channels.
    colour_channels: [u16; MAX_REORDERED_COLOURS as usize],
    colour_count: usize,
    /// The stored index of the last output channel, if that is an opacity.
    opacity_channel: Option<u16>,
    pub is_premultiplied: bool,
    pub irregularities: Irregularities,
}

impl<'a> ChannelMap<'a> {
    pub fn new(boxes: &ParsedBoxes<'a>, components: ComponentFormats<'a>) -> Result<Self, DecodeError> {
        let mut channels = Self { components, ..Self::default() };
        let stored_mapping = MappingEntry::parse_all(boxes.cmap.map_or(&[], |cmap| cmap.remaining));
        if let Some(pclr) = boxes.pclr {
            channels.palette = Palette::read(pclr)?;
            channels.mapping = channels.select_mapping(stored_mapping);
            channels.validate_mapping(boxes.cmap.unwrap_or(pclr))?;
        }
        channels.irregularities.insert_if(channels.mapping != stored_mapping, Irregularity::WrongComponentMapping);
        if let Some(cdef) = boxes.cdef {
            channels.apply_definitions(cdef)?;
        }
        Ok(channels)
    }

    /// Returns `stored_mapping`, or its correction if the writer left it incomplete.
    ///
    /// A single component can only be the palette index, so mapping no column or only the first means all columns.
    fn select_mapping(&self, stored_mapping: &'a [MappingEntry]) -> &'a [MappingEntry] {
        let column_count = self.palette.column_count();
        let lookup_count = stored_mapping.iter().filter_map(|entry| entry.column_index()).count();
        let has_single_lookup = lookup_count == 1 && stored_mapping.len() == column_count && column_count > 1;
        let is_incomplete = lookup_count == 0 || has_single_lookup;
        if self.components.len() == 1 && is_incomplete { &SEQUENTIAL_MAPPING[..column_count] } else { stored_mapping }
    }

    /// Checks the mapping of a file with a palette. Errors refer to `source_box`.
    fn validate_mapping(&self, source_box: FieldReader) -> Result<(), DecodeError> {
        let location = source_box.location;
        location.require(!self.mapping.is_empty(), SyntaxError::Missing { name: "component mapping" })?;
        location.check_range("the entry count", self.mapping.len() as u32, 1..=MAX_COMPONENTS as u32)?;
        let column_count = self.palette.column_count();
        self.mapping.iter().try_for_each(|entry| entry.validate(self.components.len(), column_count, location))
    }

    /// Returns the entries of the box `cdef` whose channels exist.
    pub fn read_definitions(&self, mut cdef: FieldReader<'a>) -> impl Iterator<Item = ChannelDefinition> + use<'a> {
        let channel_count = self.len();
        let entry_count = cdef.read_u16().unwrap_or(0);
        let entries = (0..entry_count).map_while(move |_| ChannelDefinition::read(&mut cdef).ok());
        entries.filter(move |entry| usize::from(entry.channel) < channel_count)
    }

    /// Sets the output order from the box `cdef`.
    fn apply_definitions(&mut self, cdef: FieldReader<'a>) -> Result<(), DecodeError> {
        let declared_count = cdef.remaining.first_chunk().map(|&bytes| usize::from(u16::from_be_bytes(bytes)));
        let has_invalid_entries = declared_count != Some(self.read_definitions(cdef).count());
        self.irregularities.insert_if(has_invalid_entries, Irregularity::WrongChannelDefinition);

        let mut channel_by_colour = [None; MAX_REORDERED_COLOURS as usize];
        let mut opacity_count = 0;
        for ChannelDefinition { channel, channel_type, association } in self.read_definitions(cdef) {
            match (channel_type, association) {
                (CHANNEL_COLOUR, 1..=MAX_REORDERED_COLOURS) => {
                    channel_by_colour[usize::from(association) - 1].get_or_insert(channel);
                }
                (CHANNEL_COLOUR, ASSOCIATION_ALL_COLOURS | ASSOCIATION_NONE) => {}
                (CHANNEL_COLOUR, _) if association != channel + 1 => {
                    return Err(cdef.location.make_unsupported_error("more than 16 reordered colour channels"));
                }
                (CHANNEL_OPACITY | CHANNEL_PREMULTIPLIED_OPACITY, _) => {
                    opacity_count += u32::from(self.opacity_channel != Some(channel));
                    self.opacity_channel = Some(channel);
                    self.is_premultiplied = channel_type == CHANNEL_PREMULTIPLIED_OPACITY;
                }
                _ => {}
            }
        }
        // Separate opacities for each colour are not an alpha channel.
        if opacity_count > 1 {
            self.opacity_channel = None;
            self.is_premultiplied = false;
        }
        for channel in channel_by_colour.into_iter().flatten() {
            let is_duplicate = self.assigned_channels().any(|assigned| assigned == channel.into());
            cdef.location.require(!is_duplicate, SyntaxError::DuplicateChannel { channel })?;
            self.colour_channels[self.colour_count] = channel;
            self.colour_count += 1;
        }
        Ok(())
    }

    /// Returns the stored indexes of the colours and then of the opacity.
    fn assigned_channels(&self) -> impl Iterator<Item = usize> {
        self.colour_channels[..self.colour_count].iter().copied().chain(self.opacity_channel).map(usize::from)
    }

    pub fn len(&self) -> usize {
        if self.has_palette() { self.mapping.len() } else { self.components.len() }
    }

    pub fn has_palette(&self) -> bool {
        !self.mapping.is_empty()
    }

    /// Returns whether the last channel is an opacity, premultiplied or not.
    pub fn has_opacity(&self) -> bool {
        self.opacity_channel.is_some()
    }

    /// Returns whether the output channels differ from the components, through a palette or in their order.
    pub fn is_mapped(&self) -> bool {
        let output_indexes = (0..self.colour_count).chain(self.opacity_channel.map(|_| self.len() - 1));
        self.has_palette() || self.assigned_channels().ne(output_indexes)
    }

    /// Returns the stored index of the channel with `output_index`.
    fn find_stored_index(&self, output_index: usize) -> usize {
        let Some(rank) = output_index.checked_sub(self.colour_count) else {
            return self.colour_channels[output_index].into();
        };
        if let Some(opacity_channel) = self.opacity_channel.filter(|_| output_index == self.len() - 1) {
            return opacity_channel.into();
        }
        // Unassigned channels keep their stored order, so the result is `rank` plus the number of assigned channels
        // before it. One iteration for each assigned channel reaches that fixed point.
        let mut stored_index = rank;
        for _ in self.assigned_channels() {
            stored_index = rank + self.assigned_channels().filter(|&assigned| assigned <= stored_index).count();
        }
        stored_index
    }

    /// Returns the component index of the channel with `output_index`, and the palette column that it indexes, if any.
    pub fn get_source(&self, output_index: usize) -> (usize, Option<PaletteColumn<'a>>) {
        let stored_index = self.find_stored_index(output_index);
        match self.mapping.get(stored_index) {
            Some(entry) => (entry.component_index(), entry.column_index().map(|index| self.palette.get_column(index))),
            None => (stored_index, None),
        }
    }

    /// Returns the sample format of the channel with `output_index`.
    pub fn get_format(&self, output_index: usize) -> Component {
        let (component_index, column) = self.get_source(output_index);
        let component = self.components.get(component_index);
        column.map_or(component, |column| Component { subsampling: component.subsampling, ..column.format })
    }
}
