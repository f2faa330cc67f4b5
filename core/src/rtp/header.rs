//! The RTP fixed header (RFC 3550 section 5.1), and the payload header that follows it (RFC 9828 section 5).

/// The position of a field in 64 bits of a header.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    mask: u64,
}

impl Field {
    /// `bit_offset` counts from the most significant bit, like the figures in the RFCs.
    const fn new(bit_offset: u32, bit_count: u32) -> Self {
        Self { shift: u64::BITS - bit_offset - bit_count, mask: (1 << bit_count) - 1 }
    }

    const fn read(self, bits: u64) -> u32 {
        (bits >> self.shift & self.mask) as u32
    }

    const fn is_set(self, bits: u64) -> bool {
        self.read(bits) != 0
    }

    /// Returns the low bits of `value` in this field's position.
    fn pack(self, value: impl Into<u64>) -> u64 {
        (value.into() & self.mask) << self.shift
    }
}

// The fixed header, before the SSRC.
const VERSION: Field = Field::new(0, 2);
const HAS_PADDING: Field = Field::new(2, 1);
const HAS_EXTENSION: Field = Field::new(3, 1);
const CSRC_COUNT: Field = Field::new(4, 4);
const MARKER: Field = Field::new(8, 1);
const PAYLOAD_TYPE: Field = Field::new(9, 7);
const SEQUENCE_NUMBER: Field = Field::new(16, 16);
const TIMESTAMP: Field = Field::new(32, 32);

// Both payload headers. P and PTSTAMP are written as 0, and ignored.
const MH: Field = Field::new(0, 2);
const TP: Field = Field::new(2, 3);
const ESEQ: Field = Field::new(24, 8);

// The payload header of a Main packet.
const ORDH: Field = Field::new(5, 3);
const XTRAC: Field = Field::new(9, 3);
const R: Field = Field::new(32, 1);
const S: Field = Field::new(33, 1);
const C: Field = Field::new(34, 1);
const RANGE: Field = Field::new(39, 1);
const PRIMS: Field = Field::new(40, 8);
const TRANS: Field = Field::new(48, 8);
const MAT: Field = Field::new(56, 8);

// The payload header of a Body packet.
const RES: Field = Field::new(5, 3);
const ORDB: Field = Field::new(8, 1);
const QUAL: Field = Field::new(9, 3);
const POS: Field = Field::new(32, 12);
const PID: Field = Field::new(44, 20);

const RTP_VERSION: u32 = 2;
/// The unit of the lengths of the CSRC list, the header extension and XTRAB.
const WORD_LEN: usize = 4;
/// The value of TP that is reserved for extensions.
const EXTENSION_IMAGE_TYPE: u32 = 7;

const MH_BODY: u32 = 0;
const MH_MORE_FOLLOW: u32 = 1;
const MH_LAST_OF_SEVERAL: u32 = 2;
const MH_ONLY: u32 = 3;

/// The headers of a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The RTP payload type, from 0 to 127.
    pub payload_type: u8,
    /// The identifier of the stream.
    pub ssrc: u32,
    /// The extended sequence number, which has [`Self::SEQUENCE_BITS`] bits.
    pub sequence_number: u32,
    /// The presentation time of the frame, in ticks of [`CLOCK_RATE`](super::CLOCK_RATE).
    pub timestamp: u32,
    /// The marker bit: whether the payload contains EOC.
    pub ends_frame: bool,
    /// TP: 0 for a progressive frame, 1 to 4 for a field, and 5 or 6 for a segment.
    pub image_type: u8,
    /// The fields that depend on what the payload contains.
    pub kind: PayloadKind,
}

/// The two types of payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PayloadKind {
    /// Bytes of the Extended Header, which reaches from SOC through the first SOD.
    Main(MainFields),
    /// Bytes after the Extended Header.
    Body(BodyFields),
}

/// The fields of a Main packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MainFields {
    /// Whether the frame has no later Main packet.
    pub is_last: bool,
    /// Whether the frame has no other Main packet. It implies `is_last`.
    pub is_only: bool,
    /// ORDH: 0, or the code of a progression order if every Body packet signals its first resync point.
    pub order_code: u8,
    /// R: whether all frames of the stream have the same main header, except for comments and length markers.
    pub is_reusable: bool,
    /// C: whether an empty code-block stands for the one in an earlier frame.
    pub uses_block_cache: bool,
    /// The colour space, if S is set.
    pub colour: Option<ColourCodes>,
}

/// A colour space, as code points of ITU-T H.273.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColourCodes {
    /// ColourPrimaries.
    pub primaries: u8,
    /// TransferCharacteristics.
    pub transfer: u8,
    /// MatrixCoefficients.
    pub matrix: u8,
    /// VideoFullRangeFlag.
    pub is_full_range: bool,
}

/// The fields of a Body packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BodyFields {
    /// RES: 7 minus the number of resolutions above the lowest one in the payload, or 0 if that is not specified.
    pub resolution_code: u8,
    /// QUAL: the lowest quality layer to which the payload contributes.
    pub lowest_layer: u8,
    /// If this is set, the payload has bytes of only one precinct.
    pub resync_point: Option<ResyncPoint>,
}

/// The start of a JPEG 2000 packet, from which a receiver can parse without the preceding bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResyncPoint {
    /// POS: the offset in the payload, below 4096.
    pub offset: u16,
    /// PID: see [`Self::compute_precinct_id`].
    pub precinct_id: u32,
}

impl ResyncPoint {
    /// Returns the identifier of the precinct with `precinct_index` in its tile-component, if PID can represent it.
    pub fn compute_precinct_id(component: u16, component_count: u16, precinct_index: u64) -> Option<u32> {
        let id = precinct_index.checked_mul(component_count.into())?.checked_add(component.into())?;
        (id <= PID.mask).then_some(id as u32)
    }
}

/// The reason why a datagram is not a valid packet of RFC 9828.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum HeaderError {
    #[error("the datagram's {0} bytes are fewer than its headers and its padding require")]
    Truncated(usize),
    #[error("the RTP version is {0}, expected 2")]
    Version(u8),
    #[error("TP is 7, which is reserved for extensions")]
    Extension,
}

impl Header {
    /// The number of bytes that [`Self::to_bytes`] returns.
    pub const LEN: usize = 20;
    /// The width of [`Self::sequence_number`].
    pub const SEQUENCE_BITS: u32 = 24;

    /// Serialises the headers, without CSRCs or extensions. Each value is truncated to the width of its field.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let fixed_bits = VERSION.pack(RTP_VERSION)
            | MARKER.pack(self.ends_frame)
            | PAYLOAD_TYPE.pack(self.payload_type)
            | SEQUENCE_NUMBER.pack(self.sequence_number)
            | TIMESTAMP.pack(self.timestamp);
        let kind_bits = match self.kind {
            PayloadKind::Main(fields) => fields.pack(),
            PayloadKind::Body(fields) => fields.pack(),
        };
        let payload_bits = TP.pack(self.image_type) | ESEQ.pack(self.sequence_number >> u16::BITS) | kind_bits;
        let mut bytes = [0; Self::LEN];
        bytes[..8].copy_from_slice(&fixed_bits.to_be_bytes());
        bytes[8..12].copy_from_slice(&self.ssrc.to_be_bytes());
        bytes[12..].copy_from_slice(&payload_bits.to_be_bytes());
        bytes
    }

    /// Returns the headers of `datagram`, and its bytes of the codestream.
    ///
    /// # Errors
    /// If a receiver must discard `datagram`.
    pub fn parse(datagram: &[u8]) -> Result<(Self, &[u8]), HeaderError> {
        let truncated = HeaderError::Truncated(datagram.len());
        let mut unread = datagram;
        let fixed_bits = u64::from_be_bytes(take_array(&mut unread).ok_or(truncated)?);
        if VERSION.read(fixed_bits) != RTP_VERSION {
            return Err(HeaderError::Version(VERSION.read(fixed_bits) as u8));
        }
        let ssrc = u32::from_be_bytes(take_array(&mut unread).ok_or(truncated)?);
        unread = strip_optional_fields(fixed_bits, unread).ok_or(truncated)?;
        let bits = u64::from_be_bytes(take_array(&mut unread).ok_or(truncated)?);
        if TP.read(bits) == EXTENSION_IMAGE_TYPE {
            return Err(HeaderError::Extension);
        }
        let kind = if MH.read(bits) == MH_BODY {
            PayloadKind::Body(BodyFields::unpack(bits))
        } else {
            unread = unread.get(WORD_LEN * XTRAC.read(bits) as usize..).ok_or(truncated)?;
            PayloadKind::Main(MainFields::unpack(bits))
        };
        let header = Self {
            payload_type: PAYLOAD_TYPE.read(fixed_bits) as u8,
            ssrc,
            sequence_number: ESEQ.read(bits) << u16::BITS | SEQUENCE_NUMBER.read(fixed_bits),
            timestamp: TIMESTAMP.read(fixed_bits),
            ends_frame: MARKER.is_set(fixed_bits),
            image_type: TP.read(bits) as u8,
            kind,
        };
        Ok((header, unread))
    }
}

fn take_array<const N: usize>(unread: &mut &[u8]) -> Option<[u8; N]> {
    unread.split_off(..N)?.try_into().ok()
}

/// Removes the CSRC list, the header extension and the padding from `bytes`, which follow the SSRC.
fn strip_optional_fields(fixed_bits: u64, bytes: &[u8]) -> Option<&[u8]> {
    let mut unread = bytes.get(WORD_LEN * CSRC_COUNT.read(fixed_bits) as usize..)?;
    if HAS_EXTENSION.is_set(fixed_bits) {
        let [_, _, word_count @ ..] = take_array::<WORD_LEN>(&mut unread)?;
        unread = unread.get(WORD_LEN * usize::from(u16::from_be_bytes(word_count))..)?;
    }
    let padding_len = if HAS_PADDING.is_set(fixed_bits) { *unread.last()? } else { 0 };
    unread.get(..unread.len().checked_sub(padding_len.into())?)
}

impl MainFields {
    fn pack(self) -> u64 {
        let presence = match self {
            Self { is_only: true, .. } => MH_ONLY,
            Self { is_last: true, .. } => MH_LAST_OF_SEVERAL,
            _ => MH_MORE_FOLLOW,
        };
        let colour_bits = self.colour.map_or(0, |ColourCodes { primaries, transfer, matrix, is_full_range }| {
            S.pack(true) | RANGE.pack(is_full_range) | PRIMS.pack(primaries) | TRANS.pack(transfer) | MAT.pack(matrix)
        });
        let flag_bits = R.pack(self.is_reusable) | C.pack(self.uses_block_cache);
        MH.pack(presence) | ORDH.pack(self.order_code) | flag_bits | colour_bits
    }

    fn unpack(bits: u64) -> Self {
        let colour = ColourCodes {
            primaries: PRIMS.read(bits) as u8,
            transfer: TRANS.read(bits) as u8,
            matrix: MAT.read(bits) as u8,
            is_full_range: RANGE.is_set(bits),
        };
        Self {
            is_last: MH.read(bits) != MH_MORE_FOLLOW,
            is_only: MH.read(bits) == MH_ONLY,
            order_code: ORDH.read(bits) as u8,
            is_reusable: R.is_set(bits),
            uses_block_cache: C.is_set(bits),
            colour: S.is_set(bits).then_some(colour),
        }
    }
}

impl BodyFields {
    fn pack(self) -> u64 {
        let pack_point = |point: ResyncPoint| ORDB.pack(true) | POS.pack(point.offset) | PID.pack(point.precinct_id);
        RES.pack(self.resolution_code) | QUAL.pack(self.lowest_layer) | self.resync_point.map_or(0, pack_point)
    }

    fn unpack(bits: u64) -> Self {
        let point = ResyncPoint { offset: POS.read(bits) as u16, precinct_id: PID.read(bits) };
        Self {
            resolution_code: RES.read(bits) as u8,
            lowest_layer: QUAL.read(bits) as u8,
            resync_point: ORDB.is_set(bits).then_some(point),
        }
    }
}
