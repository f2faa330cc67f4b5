//! The metadata of one frame: how the encoder stores it, and how to read it again.
//!
//! The numbers are XMP properties. A JPH file has them in its XMP box, beside the EXIF box. A bare codestream has no
//! boxes, so its main header has a text COM with the properties alone, and a binary COM with the EXIF data.

use crate::io::output::{WriteResult, count_bytes};
use crate::marker::{COM, write_segment};
use crate::{Codestream, Container, DecodeError, Metadata, Output};

const XMP_PREFIX: &[u8] = b"<x:xmpmeta xmlns:x=\"adobe:ns:meta/\">\
    <rdf:RDF xmlns:rdf=\"http://www.w3.org/1999/02/22-rdf-syntax-ns#\">\
    <rdf:Description rdf:about=\"\" xmlns:jphast=\"urn:jphast:camera:1/\"";
const XMP_SUFFIX: &[u8] = b"/></rdf:RDF></x:xmpmeta>";
/// Rcom = 1, for Latin text (T.800 A.9.2), and the start of the text.
const PROPERTIES_COMMENT_PREFIX: &[u8] = b"\0\x01Frame";
/// Rcom = 0, for binary data, and the identifier of JPEG's APP1 segment.
const EXIF_COMMENT_PREFIX: &[u8] = b"\0\0Exif\0\0";

const TIMESTAMP: &[u8] = b"jphast:TimestampMicroseconds";
const BLACK_LEVEL: &[u8] = b"jphast:BlackLevel";
const WHITE_BALANCE: &[u8] = b"jphast:WhiteBalance";

/// The decimal digits of `u64::MAX` and of `u16::MAX`.
const U64_DIGITS: usize = 20;
const U16_DIGITS: usize = 5;
/// Each property has a space, its name, `=` and a quotation mark, and then a delimiter after each number.
const MAX_PROPERTIES_LEN: usize =
    3 * 3 + TIMESTAMP.len() + BLACK_LEVEL.len() + WHITE_BALANCE.len() + (U64_DIGITS + 1) + 7 * (U16_DIGITS + 1);
const MAX_XMP_LEN: usize = XMP_PREFIX.len() + MAX_PROPERTIES_LEN + XMP_SUFFIX.len();
/// LBox, TBox and the UUID.
const UUID_BOX_OVERHEAD: usize = 24;

/// What a camera knows about one frame. The codec stores these values and never applies them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameMetadata<Bytes> {
    /// The time of capture in microseconds, since an epoch that the application chooses.
    pub timestamp_us: Option<u64>,
    /// The sample value of black, for each position of a 2x2 Bayer cell in raster order, or else for each component.
    pub black_level: Option<[u16; 4]>,
    /// The gains of red, green and blue that make the scene's white neutral, in thousandths.
    pub white_balance: Option<[u16; 3]>,
    /// EXIF data, starting at its TIFF header, or empty.
    pub exif: Bytes,
}

/// The reason why [`Encoder::set_metadata`](super::Encoder::set_metadata) has rejected a frame's metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum MetadataError {
    #[error("the metadata takes {len} bytes, but `metadata_capacity` is {capacity}")]
    Capacity { len: u64, capacity: usize },
    #[error("`exif` must be at most {max} bytes, got {0}", max = FrameMetadata::MAX_EXIF_LEN)]
    ExifLen(usize),
    #[error("`exif` must start with a TIFF header, `II*\\0` or `MM\\0*`")]
    ExifHeader,
    #[error("metadata must be set before the frame's first call of `encode` or `encode_step`")]
    FrameStarted,
}

impl<'a> FrameMetadata<&'a [u8]> {
    /// The maximum length of [`Self::exif`], which fills one COM marker segment.
    pub const MAX_EXIF_LEN: usize = u16::MAX as usize - size_of::<u16>() - EXIF_COMMENT_PREFIX.len();

    /// Returns a [`Setup::metadata_capacity`](super::Setup::metadata_capacity) that suffices in either container for
    /// all the numbers and `max_exif_len` bytes of EXIF data.
    pub const fn compute_capacity(max_exif_len: u16) -> u32 {
        (2 * UUID_BOX_OVERHEAD + MAX_XMP_LEN) as u32 + max_exif_len as u32
    }

    /// Reads the metadata from the boxes, or else from the main header. A malformed number counts as absent.
    ///
    /// # Errors
    /// Those of [`Metadata::read`].
    pub fn read(codestream: &Codestream<'a>) -> Result<Self, DecodeError> {
        let boxes = Metadata::read(codestream.input(), &mut drop)?;
        let texts = [boxes.xmp, find_comment(codestream, PROPERTIES_COMMENT_PREFIX)];
        Ok(Self {
            timestamp_us: parse_property(texts, TIMESTAMP).map(|[timestamp]| timestamp),
            black_level: parse_property(texts, BLACK_LEVEL),
            white_balance: parse_property(texts, WHITE_BALANCE),
            exif: if boxes.exif.is_empty() { Self::find_exif_comment(codestream) } else { boxes.exif },
        })
    }

    /// Returns the EXIF data in the main header, which is empty if there is none.
    pub fn find_exif_comment(codestream: &Codestream<'a>) -> &'a [u8] {
        find_comment(codestream, EXIF_COMMENT_PREFIX)
    }

    /// Writes the boxes or the marker segments to the start of `buffer`, and returns their length. After an error,
    /// `buffer` is unchanged.
    fn serialise(&self, container: Container, buffer: &mut [u8]) -> Result<usize, MetadataError> {
        if self.exif.len() > Self::MAX_EXIF_LEN {
            return Err(MetadataError::ExifLen(self.exif.len()));
        }
        if !matches!(self.exif, [] | [b'I', b'I', b'*', 0, ..] | [b'M', b'M', 0, b'*', ..]) {
            return Err(MetadataError::ExifHeader);
        }
        let write = if container == Container::Jph { Self::write_boxes } else { Self::write_comments };
        let len = count_bytes(|output| write(self, output));
        let error = MetadataError::Capacity { len, capacity: buffer.len() };
        let mut output = buffer.get_mut(..len as usize).ok_or(error)?;
        write(self, &mut output).or(Err(error))?;
        Ok(len as usize)
    }

    fn has_properties(&self) -> bool {
        self.timestamp_us.is_some() || self.black_level.is_some() || self.white_balance.is_some()
    }

    fn write_boxes(&self, output: &mut dyn Output) -> WriteResult {
        let mut xmp = heapless::Vec::<u8, MAX_XMP_LEN>::new();
        if self.has_properties() {
            xmp.write(XMP_PREFIX)?;
            self.write_properties(&mut xmp)?;
            xmp.write(XMP_SUFFIX)?;
        }
        Metadata { exif: self.exif, xmp: &xmp[..], ..Metadata::default() }.write_uuid_boxes(output)
    }

    fn write_comments(&self, output: &mut dyn Output) -> WriteResult {
        if self.has_properties() {
            write_segment(output, COM, |output| {
                output.write(PROPERTIES_COMMENT_PREFIX)?;
                self.write_properties(output)
            })?;
        }
        if !self.exif.is_empty() {
            write_segment(output, COM, |output| {
                output.write(EXIF_COMMENT_PREFIX)?;
                output.write(self.exif)
            })?;
        }
        Ok(())
    }

    fn write_properties(&self, output: &mut dyn Output) -> WriteResult {
        let black_level = self.black_level.map(|levels| levels.map(u64::from));
        let white_balance = self.white_balance.map(|gains| gains.map(u64::from));
        write_property(TIMESTAMP, self.timestamp_us.as_slice(), output)?;
        write_property(BLACK_LEVEL, black_level.as_slice().as_flattened(), output)?;
        write_property(WHITE_BALANCE, white_balance.as_slice().as_flattened(), output)
    }
}

/// Returns the rest of the main header's first COM whose body starts with `prefix`, or else an empty slice.
fn find_comment<'a>(codestream: &Codestream<'a>, prefix: &[u8]) -> &'a [u8] {
    let mut comments = codestream.defaults().main_header().segments(COM);
    comments.find_map(|body| body.remaining.strip_prefix(prefix)).unwrap_or_default()
}

/// Writes an XML attribute with `numbers` separated by spaces, unless there are none.
fn write_property(name: &[u8], numbers: &[u64], output: &mut dyn Output) -> WriteResult {
    for (index, &number) in numbers.iter().enumerate() {
        if index == 0 {
            [b" ", name, b"=\""].into_iter().try_for_each(|fragment| output.write(fragment))?;
        }
        write_decimal(number, output)?;
        output.write(if index + 1 == numbers.len() { b"\"" } else { b" " })?;
    }
    Ok(())
}

/// This takes less flash than `core::fmt`.
fn write_decimal(number: u64, output: &mut dyn Output) -> WriteResult {
    if number >= 10 {
        write_decimal(number / 10, output)?;
    }
    output.write(&[b'0' + (number % 10) as u8])
}

/// Returns the numbers of the property `name` in the first of `texts` that has it. Programs that edit XMP may change
/// the quotation marks, or turn the attribute into an element.
fn parse_property<T: core::str::FromStr + Copy + Default, const COUNT: usize>(
    texts: [&[u8]; 2],
    name: &[u8],
) -> Option<[T; COUNT]> {
    let mut suffixes = texts.into_iter().flat_map(|text| (0..text.len()).map(move |offset| &text[offset..]));
    let value = suffixes.find_map(|suffix| match suffix.strip_prefix(name)? {
        [b'=', b'"' | b'\'', value @ ..] | [b'>', value @ ..] => Some(value),
        _ => None,
    })?;
    let value_len = value.iter().position(|byte| b"\"'<".contains(byte))?;
    let mut words = str::from_utf8(&value[..value_len]).ok()?.split_ascii_whitespace();
    let mut numbers = [T::default(); COUNT];
    for number in &mut numbers {
        *number = words.next()?.parse().ok()?;
    }
    words.next().is_none().then_some(numbers)
}

/// The bytes of a frame before its first packet: the fixed headers, with the frame's metadata inserted.
pub(super) struct FrameHeaders<'w> {
    before_metadata: &'w [u8],
    after_metadata: &'w [u8],
    metadata_buffer: &'w mut [u8],
    metadata_len: usize,
    /// The number of bytes that [`Self::take_chunk`] has copied.
    taken_len: usize,
}

impl<'w> FrameHeaders<'w> {
    pub fn new(container: Container, fixed_headers: &'w [u8], metadata_buffer: &'w mut [u8]) -> Self {
        /// SOT with its segment, and SOD.
        const TILE_PART_HEADER_LEN: usize = 14;
        const CODESTREAM_BOX_HEADER: &[u8; 8] = b"\0\0\0\0jp2c";
        let find_box = || fixed_headers.array_windows().position(|bytes| bytes == CODESTREAM_BOX_HEADER);
        let box_offset = (container == Container::Jph).then(find_box).flatten();
        let (before_metadata, after_metadata) =
            fixed_headers.split_at(box_offset.unwrap_or(fixed_headers.len() - TILE_PART_HEADER_LEN));
        Self { before_metadata, after_metadata, metadata_buffer, metadata_len: 0, taken_len: 0 }
    }

    /// Removes the metadata, and returns to the first byte.
    pub fn restart(&mut self) {
        self.metadata_len = 0;
        self.taken_len = 0;
    }

    pub fn is_started(&self) -> bool {
        self.taken_len > 0
    }

    pub fn set_metadata(&mut self, metadata: &FrameMetadata<&[u8]>, container: Container) -> Result<(), MetadataError> {
        if self.is_started() {
            return Err(MetadataError::FrameStarted);
        }
        self.metadata_len = metadata.serialise(container, self.metadata_buffer)?;
        Ok(())
    }

    /// Returns the length with metadata that fills its capacity.
    pub fn max_len(&self) -> usize {
        self.before_metadata.len() + self.metadata_buffer.len() + self.after_metadata.len()
    }

    /// Returns the number of bytes by which this frame's headers are shorter than [`Self::max_len`].
    pub fn unused_len(&self) -> usize {
        self.metadata_buffer.len() - self.metadata_len
    }

    /// Copies the next bytes to `buffer`, and returns their number, which is 0 only after the last.
    pub fn take_chunk(&mut self, buffer: &mut [u8]) -> usize {
        let mut skipped_len = self.taken_len;
        let mut chunk_len = 0;
        for part in [self.before_metadata, &self.metadata_buffer[..self.metadata_len], self.after_metadata] {
            let remaining = part.get(skipped_len..).unwrap_or_default();
            let len = remaining.len().min(buffer.len() - chunk_len);
            buffer[chunk_len..][..len].copy_from_slice(&remaining[..len]);
            skipped_len = skipped_len.saturating_sub(part.len());
            chunk_len += len;
        }
        self.taken_len += chunk_len;
        chunk_len
    }
}
