//! Opens a file: reads its boxes, if any, and its main header.

use super::TileParameters;
use super::header::MarkerHeader;
use super::segment::SegmentHeader;
use super::siz::Siz;
use crate::boxes::{self, ChannelMap, ParsedBoxes};
use crate::image_info::MAX_BAYER_DEPTH;
use crate::io::fields::FieldReader;
use crate::io::range::InputRange;
use crate::marker::{
    ComponentFormats, MARKER_LEN, NLT, RSIZ_NLT, RSIZ_PART_2, RSIZ_PART_15, SIZ, SOC, SOC_SIZ_BYTES, SOT,
};
use crate::{
    Bayer, Component, Container, DecodeError, Input, Irregularities, Irregularity, Location, SyntaxElement, SyntaxError,
};

/// A codestream, or a JP2 or JPH file, whose main header has been validated.
#[derive(Clone, Copy, Debug)]
pub struct Codestream<'a> {
    /// The data from the first SOT marker. Its location is that of the codestream.
    pub(super) tile_parts: InputRange<'a>,
    pub(super) defaults: TileParameters<'a>,
    pub(crate) channels: ChannelMap<'a>,
    pub(crate) boxes: ParsedBoxes<'a>,
    pub(crate) bayer_pattern: Option<Bayer>,
    rsiz: u16,
    #[cfg(feature = "part1")]
    pub(crate) siz_body: &'a [u8],
}

impl<'a> Codestream<'a> {
    /// Reads the headers at the start of `file`, which is in memory.
    ///
    /// # Errors
    /// If `file` is not JPEG 2000, or its boxes or its main header are truncated, invalid or unsupported.
    pub fn open(file: &'a [u8]) -> Result<Self, DecodeError> {
        Self::read(Input::Memory(file))
    }

    /// Reads the headers at the start of `input`, which need not be in memory.
    ///
    /// # Errors
    /// Those of [`Self::open`], and [`DecodeError::Read`].
    pub fn read(input: Input<'a>) -> Result<Self, DecodeError> {
        let (data, boxes) = find_codestream(InputRange::from_input(input))?;
        let mut remaining = data.with_element(SyntaxElement::MainHeader);
        let siz_body = read_siz_body(&mut remaining)?;
        let siz = Siz::read(siz_body)?;
        let main_header = MarkerHeader::read(&mut remaining, SOT, siz.component_entries.len())?;
        let components = ComponentFormats::new(siz.component_entries, main_header.segments(NLT))?;
        let defaults = TileParameters::from_main_header(siz.grid, components, main_header)?;
        let channels = ChannelMap::new(&boxes, components)?;
        // A tool that modifies the image may keep the comment, so it counts only if the components still match it.
        let is_bayer_valid = has_bayer_components(&siz, components.get(0)) && !channels.is_mapped();
        let codestream = Self {
            tile_parts: InputRange { location: Location::new(SyntaxElement::Codestream, data.offset), ..remaining },
            defaults,
            channels,
            boxes,
            bayer_pattern: main_header.bayer_pattern.filter(|_| is_bayer_valid),
            rsiz: siz.rsiz,
            #[cfg(feature = "part1")]
            siz_body: siz_body.remaining,
        };
        codestream.check_extensions(&main_header)?;
        Ok(codestream)
    }

    /// Rejects Part 2 extensions that Rsiz declares and `header` uses. A declaration alone is only an irregularity.
    pub(super) fn check_extensions(&self, header: &MarkerHeader) -> Result<(), DecodeError> {
        if self.rsiz & RSIZ_PART_2 != 0 && header.uses_part_2() {
            return Err(header.location().make_unsupported_error("Part 2 extensions"));
        }
        Ok(())
    }

    /// Returns the irregularities of the boxes and the main header.
    pub fn irregularities(&self) -> Irregularities {
        let mut irregularities = self.boxes.irregularities;
        irregularities |= self.channels.irregularities;
        irregularities |= self.defaults.main_header().irregularities;
        let declares_only_nlt = self.rsiz & !RSIZ_PART_15 == RSIZ_PART_2 | RSIZ_NLT;
        irregularities.insert_if(self.rsiz & RSIZ_PART_2 != 0 && !declares_only_nlt, Irregularity::UnusedPart2Flag);
        if self.container() == Container::Jph {
            let ihdr_without_flags = self.boxes.ihdr.map(|ihdr| ihdr.with_flags(false, false));
            let matches_siz = ihdr_without_flags == Some(self.make_image_header());
            irregularities.insert_if(!matches_siz, Irregularity::WrongImageHeader);
            irregularities.insert_if(!self.has_declared_colour(), Irregularity::WrongColourSpecification);
        }
        irregularities
    }

    /// Returns the file that contains the codestream.
    pub const fn input(&self) -> Input<'a> {
        self.tile_parts.input
    }

    /// Returns a copy that reads the tile-parts from `input`, which must have the same contents as [`Self::input`].
    #[must_use]
    pub const fn with_input(self, input: Input<'a>) -> Self {
        Self { tile_parts: InputRange { input, ..self.tile_parts }, ..self }
    }

    /// Returns [`Container::Jph`] if there are boxes around the codestream, whether those of JPH or of JP2.
    pub const fn container(&self) -> Container {
        if self.boxes.codestream_box_end.is_some() { Container::Jph } else { Container::Codestream }
    }

    /// Returns whether the boxes hold an ICC profile. Decoding does not apply it.
    pub const fn has_icc_profile(&self) -> bool {
        self.boxes.has_icc_profile
    }

    /// Returns whether the boxes hold a palette. Decoding applies it.
    pub fn has_palette(&self) -> bool {
        self.channels.has_palette()
    }

    /// Returns whether the boxes hold a palette or reorder the components.
    pub fn has_channel_mapping(&self) -> bool {
        self.channels.is_mapped()
    }

    /// Returns whether the last component is an opacity by which the colours have been multiplied.
    /// [`ImageInfo::alpha`](crate::ImageInfo::alpha) is then `false`.
    pub const fn is_premultiplied(&self) -> bool {
        self.channels.is_premultiplied
    }

    /// Returns the main header's parameters, which tiles may override.
    pub const fn defaults(&self) -> &TileParameters<'a> {
        &self.defaults
    }
}

/// Detects the format of `file` from its first bytes, and returns its codestream and its boxes.
fn find_codestream(file: InputRange<'_>) -> Result<(InputRange<'_>, ParsedBoxes<'_>), DecodeError> {
    let buffer = &mut [0; boxes::SIGNATURE.len()];
    let prefix = file.peek(buffer)?.remaining;
    // A file that ends within a signature matches it, so that it is reported as truncated.
    let has_signature = |signature: &[u8]| {
        !prefix.is_empty() && prefix.iter().zip(signature).all(|(actual, expected)| actual == expected)
    };
    if has_signature(&SOC_SIZ_BYTES) {
        Ok((file, ParsedBoxes::default()))
    } else if has_signature(&boxes::SIGNATURE) {
        boxes::read_boxes(file)
    } else {
        Err(DecodeError::NotJpeg2000)
    }
}

/// Consumes the SOC marker and the SIZ marker segment, and returns the body of the segment.
fn read_siz_body<'a>(remaining: &mut InputRange<'a>) -> Result<FieldReader<'a>, DecodeError> {
    let location = remaining.location;
    let siz_location = Location::new(SyntaxElement::MarkerSegment(SIZ), remaining.offset + u64::from(MARKER_LEN));
    let first_marker = remaining.read_fields(|fields| fields.read_u16())?;
    let SegmentHeader { marker, body_len } = remaining.read_fields(SegmentHeader::read)?;
    location.require(first_marker == SOC, SyntaxError::UnexpectedMarker { actual: first_marker, expected: "SOC" })?;
    location.require(marker == SIZ, SyntaxError::UnexpectedMarker { actual: marker, expected: "SIZ" })?;
    InputRange { location: siz_location, ..remaining.take_range(body_len.into())? }.load()
}

/// Returns whether `siz` describes the four components of a Bayer image whose component 0 has the format `first`.
fn has_bayer_components(siz: &Siz, first: Component) -> bool {
    let has_sensor_format =
        matches!(first, Component { depth: ..=MAX_BAYER_DEPTH, float: false, subsampling: [1, 1], .. });
    // Each sample of the grid is a 2x2 cell of pixels, whose coordinates must fit a `u32`.
    let can_be_doubled = siz.grid.image.x.end.max(siz.grid.image.y.end) <= u32::MAX / 2;
    has_sensor_format && can_be_doubled && siz.component_entries == Bayer::components(first).map(Component::to_siz)
}
