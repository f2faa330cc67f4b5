//! Finds the codestream among a file's boxes, and collects the boxes that describe its components.

use super::colour::{ColourBox, ColourSpecification};
use super::image_header::ImageHeader;
use super::scanner::{BoxEntry, BoxScanner};
use super::{BOX_HEADER_LEN, SIGNATURE};
use crate::io::fields::FieldReader;
use crate::io::range::InputRange;
use crate::marker::SOC_SIZ_BYTES;
use crate::{Colour, DecodeError, Input, Irregularities, Irregularity, Location, SyntaxElement};

/// The boxes that decoding depends on. The default value describes a bare codestream.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ParsedBoxes<'a> {
    /// The end offset that the `jp2c` box declares, or `None` for a bare codestream.
    pub codestream_box_end: Option<u64>,
    /// BR of the file type box (T.800 I.5.2).
    pub brand: [u8; 4],
    pub ihdr: Option<ImageHeader>,
    enumerated_colour: Option<Colour>,
    profile_colour: Option<Colour>,
    unsupported_colour: Option<&'static str>,
    has_colr: bool,
    pub has_icc_profile: bool,
    pub pclr: Option<FieldReader<'a>>,
    pub cmap: Option<FieldReader<'a>>,
    pub cdef: Option<FieldReader<'a>>,
    pub irregularities: Irregularities,
}

impl<'a> ParsedBoxes<'a> {
    /// Returns the colour space that the boxes declare, if any.
    pub fn colour(&self) -> Option<Colour> {
        // T.814 D.2 lets a JPH file omit `colr` to declare that the colour space is unknown.
        let is_declared_unknown =
            &self.brand == b"jph " && !self.has_colr && self.ihdr.is_some_and(|ihdr| ihdr.unkc() == 1);
        let is_unknown = is_declared_unknown || self.unsupported_colour.is_some();
        self.supported_colour().or(is_unknown.then_some(Colour::Unknown))
    }

    /// Returns the name of the colour space, if it is valid and has no [`Colour`].
    pub fn unsupported_colour(&self) -> Option<&'static str> {
        self.unsupported_colour.filter(|_| self.supported_colour().is_none())
    }

    fn supported_colour(&self) -> Option<Colour> {
        self.enumerated_colour.or(self.profile_colour)
    }

    /// Returns whether a required box of the JP2 header is still missing.
    fn is_incomplete(&self) -> bool {
        self.colour().is_none() || self.pclr.is_some() != self.cmap.is_some()
    }

    /// Records `entry`, unless it repeats an earlier box.
    fn add_box(&mut self, entry: BoxEntry<'a>) -> Result<(), DecodeError> {
        match &entry.box_type {
            b"ftyp" if self.brand == [0; 4] => _ = entry.body.copy_to(&mut self.brand)?,
            b"ihdr" if self.ihdr.is_none() => _ = entry.body.copy_to(&mut self.ihdr.get_or_insert_default().bytes)?,
            b"pclr" if self.pclr.is_none() => self.pclr = Some(entry.body.load()?),
            b"cmap" if self.cmap.is_none() => self.cmap = Some(entry.body.load()?),
            b"cdef" if self.cdef.is_none() => self.cdef = Some(entry.body.load()?),
            b"ihdr" | b"pclr" | b"cmap" | b"cdef" => self.irregularities.insert(Irregularity::RepeatedBox),
            b"colr" => self.add_colour_box(ColourBox::read(entry.body)?),
            _ => {}
        }
        Ok(())
    }

    fn add_colour_box(&mut self, colour_box: ColourBox) {
        self.has_colr = true;
        self.has_icc_profile |= colour_box.has_icc_profile();
        self.irregularities.insert_if(!colour_box.has_valid_method(), Irregularity::WrongColourSpecification);
        match colour_box.specification {
            ColourSpecification::Enumerated(colour) => _ = self.enumerated_colour.get_or_insert(colour),
            ColourSpecification::IccProfile(colour) => _ = self.profile_colour.get_or_insert(colour),
            ColourSpecification::Unsupported(name) => _ = self.unsupported_colour.get_or_insert(name),
            ColourSpecification::Invalid => {}
        }
    }
}

/// Returns the first codestream in `file`, and the boxes that describe it.
pub(crate) fn read_boxes(file: InputRange<'_>) -> Result<(InputRange<'_>, ParsedBoxes<'_>), DecodeError> {
    if file.len < SIGNATURE.len() as u64 {
        return Err(Location::new(SyntaxElement::Box(*b"jP  "), 0).make_truncated_error());
    }
    let mut scanner = BoxScanner::new(file);
    let mut boxes = ParsedBoxes::default();
    let mut codestream = None;
    let mut last_location = Location::FILE_START;
    let mut fragment_location = None;
    // Scanning past a codestream of unknown length is slow, so it is done only to find missing boxes.
    while (!scanner.is_at_codestream() || boxes.is_incomplete())
        && let Some(entry) = scanner.next_entry()?
    {
        last_location = entry.body.location;
        match &entry.box_type {
            b"jp2c" if codestream.is_some() => break,
            b"jp2c" => {
                codestream = Some(entry.body);
                boxes.codestream_box_end = Some(entry.declared_end);
            }
            b"ftbl" | b"mdat" | b"moov" => fragment_location = Some(entry.body.location),
            _ if entry.is_truncated() => {}
            _ => boxes.add_box(entry)?,
        }
    }
    boxes.irregularities |= scanner.irregularities;
    match (codestream, fragment_location) {
        (Some(codestream), _) => Ok((codestream, boxes)),
        (None, Some(location)) => {
            Err(location.make_unsupported_error("codestreams in fragments or in Motion JPEG 2000"))
        }
        (None, None) => Err(last_location.make_truncated_error()),
    }
}

/// Checks that no further codestream follows the offset `codestream_end`, and returns the irregularities after it.
///
/// `box_end` is [`ParsedBoxes::codestream_box_end`].
pub(crate) fn check_trailing_boxes(
    file: Input,
    codestream_end: u64,
    box_end: Option<u64>,
) -> Result<Irregularities, DecodeError> {
    let mut scanner = BoxScanner::after_codestream(InputRange::from_input(file), codestream_end);
    let mut is_box_end_wrong = box_end.is_some_and(|box_end| !(codestream_end..=file.size()).contains(&box_end));
    while let Some(BoxEntry { box_type, body, is_stray, .. }) = scanner.next_entry()? {
        let has_image = match is_stray {
            true => body.find(|bytes| *bytes == SOC_SIZ_BYTES)?.is_some(),
            false => matches!(&box_type, b"jp2c" | b"jP  "),
        };
        if has_image {
            return Err(body.location.make_unsupported_error("several images in one file"));
        }
        match box_end {
            _ if is_stray => {}
            Some(box_end) => is_box_end_wrong |= body.offset - BOX_HEADER_LEN < box_end,
            None => scanner.irregularities.insert(Irregularity::StrayBytes),
        }
    }
    scanner.irregularities.insert_if(is_box_end_wrong, Irregularity::WrongBoxLength);
    Ok(scanner.irregularities)
}
