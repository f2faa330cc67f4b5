//! The location and the cause of an error in a file's syntax. Both are small `Copy` values that allocate nothing.

use super::DecodeError;
use core::fmt;
use core::ops::RangeInclusive;

/// A structure of a JPEG 2000 file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SyntaxElement {
    /// Bytes that belong to no smaller structure.
    File,
    /// The box with this TBox (T.800 I.4).
    Box([u8; 4]),
    /// A codestream, from its SOC marker.
    Codestream,
    /// The main header, from the SOC marker.
    MainHeader,
    /// The marker segment with this marker code (T.800 Table A.2).
    MarkerSegment(u16),
    /// A tile, located by its first tile-part.
    Tile,
    /// A tile-part, from its SOT marker.
    TilePart,
    /// A packet (T.800 B.9).
    Packet,
    /// A code-block, located by its last contribution to a packet.
    CodeBlock,
}

impl fmt::Display for SyntaxElement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::File => f.write_str("data"),
            Self::Box(box_type) => write!(f, "'{}' box", box_type.escape_ascii()),
            Self::Codestream => f.write_str("codestream"),
            Self::MainHeader => f.write_str("main header"),
            Self::MarkerSegment(code) => match get_marker_name(code) {
                Some(name) => write!(f, "{name} marker segment"),
                None => write!(f, "{code:#06X} marker segment"),
            },
            Self::Tile => f.write_str("tile"),
            Self::TilePart => f.write_str("tile-part"),
            Self::Packet => f.write_str("packet"),
            Self::CodeBlock => f.write_str("code-block"),
        }
    }
}

/// Returns the name of the marker `code`, if it starts a segment that the parser interprets.
const fn get_marker_name(code: u16) -> Option<&'static str> {
    Some(match code {
        0xFF50 => "CAP",
        0xFF51 => "SIZ",
        0xFF52 => "COD",
        0xFF53 => "COC",
        0xFF55 => "TLM",
        0xFF58 => "PLT",
        0xFF5C => "QCD",
        0xFF5D => "QCC",
        0xFF5E => "RGN",
        0xFF5F => "POC",
        0xFF60 => "PPM",
        0xFF61 => "PPT",
        0xFF64 => "COM",
        0xFF76 => "NLT",
        0xFF90 => "SOT",
        _ => return None,
    })
}

/// The structure in which a [`DecodeError`] was detected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Location {
    /// The type of the structure.
    pub element: SyntaxElement,
    /// The offset of the structure's first byte from the start of the file.
    pub offset: u64,
}

impl Location {
    pub(crate) const FILE_START: Self = Self::new(SyntaxElement::File, 0);

    pub(crate) const fn new(element: SyntaxElement, offset: u64) -> Self {
        Self { element, offset }
    }

    pub(crate) const fn make_truncated_error(self) -> DecodeError {
        DecodeError::Truncated { location: self }
    }

    pub(crate) const fn make_invalid_error(self, cause: SyntaxError) -> DecodeError {
        DecodeError::Invalid { location: self, cause }
    }

    /// Returns the error for a read beyond the available data: truncation if `may_be_truncated`, and otherwise `cause`.
    pub(crate) const fn make_overrun_error(self, may_be_truncated: bool, cause: SyntaxError) -> DecodeError {
        if may_be_truncated { self.make_truncated_error() } else { self.make_invalid_error(cause) }
    }

    pub(crate) const fn make_unsupported_error(self, feature: &'static str) -> DecodeError {
        DecodeError::Unsupported { feature, location: Some(self) }
    }

    /// Returns [`DecodeError::Invalid`] with `cause` unless `condition` holds.
    #[inline]
    pub(crate) const fn require(self, condition: bool, cause: SyntaxError) -> Result<(), DecodeError> {
        if condition { Ok(()) } else { Err(self.make_invalid_error(cause)) }
    }

    /// Returns [`DecodeError::Invalid`] unless `actual`, the value of `field`, is in `range`.
    #[inline]
    pub(crate) fn check_range(
        self,
        field: &'static str,
        actual: u32,
        range: RangeInclusive<u32>,
    ) -> Result<(), DecodeError> {
        let cause = SyntaxError::OutOfRange { field, actual, min: *range.start(), max: *range.end() };
        self.require(range.contains(&actual), cause)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at byte {}", self.element, self.offset)
    }
}

/// The rule of T.800 or T.814 that a structure violates. Fields have the names that the standards give them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum SyntaxError {
    #[error("{field} is {actual}, expected {}", ExpectedRange { min: *min, max: *max })]
    OutOfRange { field: &'static str, actual: u32, min: u32, max: u32 },
    #[error("its length is too short: {required_len} more bytes are required, but {remaining_len} remain")]
    Overrun { required_len: u64, remaining_len: u64 },
    #[error("found {actual:#06X}, expected {expected}")]
    UnexpectedMarker { actual: u16, expected: &'static str },
    #[error("the {name} is missing")]
    Missing { name: &'static str },
    #[error("the image has {column_count}x{row_count} tiles, expected at most 65535 tiles")]
    TooManyTiles { column_count: u32, row_count: u32 },
    #[error("the code-block style is {actual:#04X}, expected bit 7 only with bit 6 and without bits 0 and 2")]
    BlockStyle { actual: u8 },
    #[error("QCD or QCC gives no quantisation step for subband {subband} of component {component}")]
    MissingStep { component: u16, subband: u8 },
    #[error("the colour transform requires the same subsampling and wavelet in components 0 to 2")]
    ColourTransformMismatch,
    #[error("a later tile-part changes the coding parameters of its tile")]
    ChangedParameters,
    #[error("a tile is missing: found {actual} tiles, expected {expected}")]
    MissingTiles { actual: u32, expected: u32 },
    #[error("{field} is {actual}, but TLM lists {expected}")]
    TlmMismatch { field: &'static str, actual: u32, expected: u32 },
    #[error("PLT does not match the packets")]
    PltMismatch,
    #[error("it has more packets than bytes: {precinct_count} precincts in at most {byte_count} bytes")]
    TooManyPackets { precinct_count: u64, byte_count: u64 },
    #[error("POC omits {missing_count} required packets")]
    IncompletePoc { missing_count: u64 },
    #[error("the data ends before the tile's last packet")]
    MissingPackets,
    #[error("data follows a tile's last packet: {len} bytes at byte {offset}")]
    TrailingData { offset: u64, len: u64 },
    #[error("channel {channel} has two meanings, expected one Typ and Asoc for each Cn")]
    DuplicateChannel { channel: u16 },
    #[error("{len} bytes outside the codestream and the boxes would be lost")]
    StrayData { len: u64 },
    #[error(transparent)]
    PacketHeader(#[from] PacketHeaderError),
}

/// The rule of T.800 B.10 or T.814 Annex B that a packet header violates.
// This is a separate type so that the results in the header parser's inner loops fit a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum PacketHeaderError {
    #[error("the header extends beyond the end of the data")]
    Overrun,
    #[error("a code-block has {actual} coding passes, expected at most {max}")]
    TooManyPasses { actual: u16, max: u16 },
    #[error("Lblock gives a length field of {actual} bits, expected at most 32")]
    LengthFieldTooWide { actual: u8 },
    #[error("a code-block has {limit} or more zero bit-planes")]
    TooManyZeroBitPlanes { limit: u16 },
    #[error("a codeword segment has {len} bytes, expected at most 65535")]
    SegmentTooLong { len: u32 },
    #[error("placeholder passes have {len} bytes, expected 0")]
    PlaceholderWithData { len: u32 },
    #[error("an HT set without a cleanup segment has {len} refinement bytes, expected 0")]
    RefinementWithoutCleanup { len: u32 },
    #[error("the code-blocks have more contributions than their bit-planes and the tile's length allow")]
    TooManyContributions,
    #[error("the header includes more code-blocks than the tile's length allows")]
    TooManyTagTreeNodes,
    #[error("PLT lists only some of the precinct's packets")]
    PrecinctSkipped,
}

/// Formats the valid values of a field. A `max` of `u32::MAX` means that there is no upper limit.
struct ExpectedRange {
    min: u32,
    max: u32,
}

impl fmt::Display for ExpectedRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { min, max } = *self;
        match max {
            _ if min == max => write!(f, "{min}"),
            u32::MAX => write!(f, "at least {min}"),
            _ => write!(f, "{min} to {max}"),
        }
    }
}
