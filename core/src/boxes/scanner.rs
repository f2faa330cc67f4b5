//! Iterates over a file's boxes (T.800 I.4), even if their lengths are wrong or other bytes lie between them.

use super::{BOX_HEADER_LEN, EXTENDED_BOX_HEADER_LEN, LBOX_EXTENDED};
use crate::io::fields::FieldReader;
use crate::io::range::InputRange;
use crate::marker::{EOC_BYTES, SOC_SIZ_BYTES, find_codestream_end};
use crate::{DecodeError, Irregularities, Irregularity, Location, SyntaxElement};

/// TBox.
pub(crate) type BoxType = [u8; 4];

/// The boxes that belong in `jp2h`.
pub(super) const HEADER_BOXES: [&BoxType; 7] = [b"ihdr", b"bpcc", b"colr", b"pclr", b"cmap", b"cdef", b"res "];
/// Boxes that belong at the top level. The scanner resynchronises on these and on [`HEADER_BOXES`].
const TOP_LEVEL_BOXES: [&BoxType; 10] =
    [b"jP  ", b"ftyp", b"rreq", b"jp2h", b"jp2c", b"jp2i", b"xml ", b"uuid", b"uinf", b"asoc"];
/// Boxes that contain other boxes, on which the scanner must not resynchronise.
const SUPERBOXES: [&BoxType; 5] = [b"res ", b"uinf", b"asoc", b"jpch", b"jplh"];
/// Boxes that are never extended to include the bytes that follow them.
const FIXED_LENGTH_BOXES: [&BoxType; 3] = [b"jP  ", b"ftyp", b"ihdr"];

/// LBox, TBox and XLBox.
#[derive(Clone, Copy)]
struct BoxHeader<'a> {
    box_type: BoxType,
    /// All bytes after the header, including those after the box.
    remaining: InputRange<'a>,
    /// The declared length of the contents. `None` if they extend to the end of the file, and `u64::MAX` if the length
    /// of the box is less than that of its header.
    body_len: Option<u64>,
}

impl<'a> BoxHeader<'a> {
    /// Returns the header at the start of `remaining`, if it has a known type, or a printable type and a valid length.
    fn read(mut remaining: InputRange<'a>) -> Result<Option<Self>, DecodeError> {
        let box_offset = remaining.offset;
        let (box_type, body_len) = match remaining.read_fields(read_type_and_body_len) {
            Err(DecodeError::Truncated { .. } | DecodeError::Invalid { .. }) => return Ok(None),
            result => result?,
        };
        remaining.location = Location::new(SyntaxElement::Box(box_type), box_offset);
        let header = Self { box_type, remaining, body_len };
        let is_printable = box_type.iter().all(|byte| (b' '..=b'~').contains(byte));
        let is_box = is_known_box_type(&box_type) || (is_printable && header.is_in_bounds());
        Ok(is_box.then_some(header))
    }

    fn is_in_bounds(&self) -> bool {
        self.body_len.is_none_or(|len| len <= self.remaining.len)
    }

    /// Returns the end offset that the header declares, which may be beyond the file.
    fn declared_end(&self) -> u64 {
        self.remaining.offset.saturating_add(self.body_len.unwrap_or(self.remaining.len))
    }

    /// Returns the declared end offset, limited to the end of the file.
    fn clamped_end(&self) -> u64 {
        self.declared_end().min(self.remaining.end_offset())
    }
}

/// Returns TBox and [`BoxHeader::body_len`].
fn read_type_and_body_len(fields: &mut FieldReader) -> Result<(BoxType, Option<u64>), DecodeError> {
    let lbox = fields.read_u32()?;
    let box_type = fields.read_array()?;
    let body_len = match lbox {
        0 => return Ok((box_type, None)),
        LBOX_EXTENDED => u64::from_be_bytes(fields.read_array()?).checked_sub(EXTENDED_BOX_HEADER_LEN),
        _ => u64::from(lbox).checked_sub(BOX_HEADER_LEN),
    };
    Ok((box_type, Some(body_len.unwrap_or(u64::MAX))))
}

fn is_known_box_type(box_type: &[u8]) -> bool {
    HEADER_BOXES.iter().chain(&TOP_LEVEL_BOXES).any(|known_type| box_type == *known_type)
}

/// Returns the offset of the first box of a known type in `unsearched`.
fn find_known_box(mut unsearched: InputRange) -> Result<Option<u64>, DecodeError> {
    let has_known_type = |header: &[u8; BOX_HEADER_LEN as usize]| is_known_box_type(&header[size_of::<u32>()..]);
    while let Some(offset) = unsearched.find(has_known_type)? {
        // Text that happens to contain a box type has no valid length before it, and no codestream after it.
        let is_box = match BoxHeader::read(unsearched.starting_at(offset))? {
            Some(header) if &header.box_type == b"jp2c" => header.remaining.starts_with(&SOC_SIZ_BYTES)?,
            header => header.is_some_and(|header| header.is_in_bounds()),
        };
        if is_box {
            return Ok(Some(offset));
        }
        unsearched = unsearched.starting_at(offset + 1);
    }
    Ok(None)
}

/// Calls `visit` with the type and the contents of each box in `body`, up to the first invalid one.
pub(crate) fn read_child_boxes<'a>(
    mut body: InputRange<'a>,
    mut visit: impl FnMut(BoxType, InputRange<'a>) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    while let Some(header) = BoxHeader::read(body)? {
        visit(header.box_type, header.remaining.ending_at(header.clamped_end()))?;
        body = body.starting_at(header.clamped_end());
    }
    Ok(())
}

/// A box, or a run of stray bytes between boxes.
#[derive(Clone, Copy)]
pub(crate) struct BoxEntry<'a> {
    /// TBox, or `free` for stray bytes.
    pub box_type: BoxType,
    /// The contents. For `jp2c`, they extend to the end of the file unless the declared length ends at an EOC marker.
    pub body: InputRange<'a>,
    /// The end offset that the box's length declares.
    pub declared_end: u64,
    pub is_stray: bool,
    /// Whether the box belongs in `jp2h`.
    #[cfg_attr(not(feature = "part1"), expect(dead_code, reason = "only the transcoder reads it"))]
    pub is_in_header: bool,
}

impl BoxEntry<'_> {
    /// Returns whether the file ends within the box.
    pub fn is_truncated(&self) -> bool {
        self.declared_end > self.body.end_offset() && self.body.end_offset() == self.body.input.size()
    }
}

/// Splits a file into [`BoxEntry`] values. It yields the children of `jp2h` instead of that box, so that an invalid
/// length of `jp2h` has no effect.
#[derive(Clone, Copy)]
pub(crate) struct BoxScanner<'a> {
    remaining: InputRange<'a>,
    /// The declared end offset of the latest `jp2h`, or 0 before the first.
    header_end: u64,
    is_after_codestream: bool,
    /// Whether `remaining` starts with a codestream whose end must be found from its markers.
    is_at_codestream: bool,
    pub irregularities: Irregularities,
}

impl<'a> BoxScanner<'a> {
    pub fn new(file: InputRange<'a>) -> Self {
        Self {
            remaining: file,
            header_end: 0,
            is_after_codestream: false,
            is_at_codestream: false,
            irregularities: Irregularities::NONE,
        }
    }

    /// Returns a scanner for the part of `file` after the offset `codestream_end`.
    pub fn after_codestream(file: InputRange<'a>, codestream_end: u64) -> Self {
        Self { is_after_codestream: true, ..Self::new(file.starting_at(codestream_end)) }
    }

    /// Returns whether finding the next entry requires a pass over the tile-part headers.
    pub const fn is_at_codestream(&self) -> bool {
        self.is_at_codestream
    }

    pub fn next_entry(&mut self) -> Result<Option<BoxEntry<'a>>, DecodeError> {
        if core::mem::take(&mut self.is_at_codestream) {
            self.remaining = self.remaining.starting_at(find_codestream_end(self.remaining)?);
        }
        while self.remaining.len > 0 {
            let entry = match BoxHeader::read(self.remaining)? {
                None => self.consume_stray_bytes()?,
                Some(header) if &header.box_type == b"jp2h" => {
                    self.enter_jp2_header(&header);
                    continue;
                }
                Some(header) if &header.box_type == b"jp2c" => self.consume_codestream(&header)?,
                Some(header) => self.consume_box(&header)?,
            };
            return Ok(Some(entry));
        }
        Ok(None)
    }

    fn enter_jp2_header(&mut self, header: &BoxHeader<'a>) {
        self.irregularities.insert_if(self.header_end > 0, Irregularity::RepeatedBox);
        self.irregularities.insert_if(self.is_after_codestream, Irregularity::MisplacedBox);
        self.irregularities.insert_if(!header.is_in_bounds(), Irregularity::WrongBoxLength);
        self.header_end = header.clamped_end();
        self.remaining = header.remaining;
    }

    fn consume_stray_bytes(&mut self) -> Result<BoxEntry<'a>, DecodeError> {
        let end = find_known_box(self.remaining.skipping(1))?.unwrap_or(self.remaining.end_offset());
        let body = self.remaining.ending_at(end).with_element(SyntaxElement::File);
        self.remaining = self.remaining.starting_at(end);
        // DICOM pads a codestream to an even length.
        let is_padding_byte = body.len <= 1 && self.is_after_codestream;
        self.irregularities.insert_if(!is_padding_byte, Irregularity::StrayBytes);
        Ok(BoxEntry { box_type: *b"free", body, declared_end: end, is_stray: true, is_in_header: false })
    }

    fn consume_codestream(&mut self, header: &BoxHeader<'a>) -> Result<BoxEntry<'a>, DecodeError> {
        self.irregularities.insert_if(self.remaining.offset < self.header_end, Irregularity::WrongBoxLength);
        self.header_end = self.header_end.min(self.remaining.offset);

        let end = header.clamped_end();
        let has_length = header.body_len.is_some() && header.is_in_bounds();
        let ends_at_eoc =
            has_length && header.remaining.starting_at(end - EOC_BYTES.len() as u64).starts_with(&EOC_BYTES)?;
        self.is_after_codestream = true;
        self.is_at_codestream = !ends_at_eoc;
        self.remaining = if ends_at_eoc { self.remaining.starting_at(end) } else { header.remaining };
        Ok(BoxEntry {
            box_type: header.box_type,
            body: if ends_at_eoc { header.remaining.ending_at(end) } else { header.remaining },
            declared_end: header.declared_end(),
            is_stray: false,
            is_in_header: false,
        })
    }

    fn consume_box(&mut self, header: &BoxHeader<'a>) -> Result<BoxEntry<'a>, DecodeError> {
        let end = self.find_box_end(header)?;
        let starts_in_header = self.remaining.offset < self.header_end;
        let is_length_wrong = end != header.declared_end() || (starts_in_header && end > self.header_end);
        let is_header_box = HEADER_BOXES.contains(&&header.box_type);
        self.irregularities.insert_if(is_length_wrong, Irregularity::WrongBoxLength);
        self.irregularities.insert_if(is_header_box && !starts_in_header, Irregularity::MisplacedBox);
        self.remaining = self.remaining.starting_at(end);
        Ok(BoxEntry {
            box_type: header.box_type,
            body: header.remaining.ending_at(end),
            declared_end: header.declared_end(),
            is_stray: false,
            is_in_header: is_header_box || (starts_in_header && !TOP_LEVEL_BOXES.contains(&&header.box_type)),
        })
    }

    /// Returns the declared end offset if another box starts there, and otherwise the offset of the next known box.
    fn find_box_end(&self, header: &BoxHeader) -> Result<u64, DecodeError> {
        /// The number of bytes after a box that must be 0 to count as padding.
        const PADDING_PROBE_LEN: usize = 16;

        let declared_end = header.clamped_end();
        let following = header.remaining.starting_at(declared_end);
        let is_plausible = header.is_in_bounds()
            && match following.len {
                0 => self.is_after_codestream,
                _ => SUPERBOXES.contains(&&header.box_type) || BoxHeader::read(following)?.is_some(),
            };
        if is_plausible {
            return Ok(declared_end);
        }
        let Some(next_box_offset) = find_known_box(header.remaining)? else { return Ok(declared_end) };
        if next_box_offset <= declared_end {
            return Ok(next_box_offset);
        }
        // The bytes up to the next box are either padding or contents that the declared length omits.
        let buffer = &mut [0; PADDING_PROBE_LEN];
        let is_padding = following.ending_at(next_box_offset).peek(buffer)?.remaining.iter().all(|&byte| byte == 0);
        let has_fixed_length = FIXED_LENGTH_BOXES.contains(&&header.box_type);
        Ok(if is_padding || has_fixed_length { declared_end } else { next_box_offset })
    }
}
