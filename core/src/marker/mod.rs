//! Marker codes, and the codestream syntax common to the parser, the boxes and the writers (T.800 Annex A).

mod eoc_search;
mod nlt;
mod write;

pub(crate) use eoc_search::{find_codestream_end, find_last_eoc, is_within_fill};
pub(crate) use nlt::{ALL_COMPONENTS, ComponentFormats, MAX_MIXED_COMPONENTS, SIGN_MAGNITUDE};
pub(crate) use write::{write_cap, write_segment, write_tlm};

/// Start of codestream (T.800 A.4.1).
pub const SOC: u16 = 0xFF4F;
/// Extended capabilities (T.800 A.5.2, T.814 A.3).
pub const CAP: u16 = 0xFF50;
/// Image and tile size (T.800 A.5.1).
pub const SIZ: u16 = 0xFF51;
/// Coding style default (T.800 A.6.1).
pub const COD: u16 = 0xFF52;
/// Coding style of a component (T.800 A.6.2).
pub const COC: u16 = 0xFF53;
/// Tile-part lengths (T.800 A.7.1).
pub const TLM: u16 = 0xFF55;
/// Packet lengths in the main header (T.800 A.7.2).
pub const PLM: u16 = 0xFF57;
/// Packet lengths in a tile-part header (T.800 A.7.3).
pub const PLT: u16 = 0xFF58;
/// Corresponding profile (T.814 A.6).
#[cfg(feature = "part1")]
pub const CPF: u16 = 0xFF59;
/// Quantisation default (T.800 A.6.4).
pub const QCD: u16 = 0xFF5C;
/// Quantisation of a component (T.800 A.6.5).
pub const QCC: u16 = 0xFF5D;
/// Region of interest (T.800 A.6.3).
pub const RGN: u16 = 0xFF5E;
/// Progression order change (T.800 A.6.6).
pub const POC: u16 = 0xFF5F;
/// Packed packet headers in the main header (T.800 A.7.4).
pub const PPM: u16 = 0xFF60;
/// Packed packet headers in a tile-part header (T.800 A.7.5).
pub const PPT: u16 = 0xFF61;
/// Comment (T.800 A.9.2).
pub const COM: u16 = 0xFF64;
/// Non-linear point transform (T.801 A.3.10).
pub const NLT: u16 = 0xFF76;
/// Start of tile-part (T.800 A.4.2).
pub const SOT: u16 = 0xFF90;
/// Start of packet (T.800 A.8.1).
pub const SOP: u16 = 0xFF91;
/// End of packet header (T.800 A.8.2).
pub const EPH: u16 = 0xFF92;
/// Start of data (T.800 A.4.3).
pub const SOD: u16 = 0xFF93;
/// End of codestream (T.800 A.4.4).
pub const EOC: u16 = 0xFFD9;

/// The lowest marker code.
pub const MIN_MARKER: u16 = 0xFF30;
/// The codes from [`MIN_MARKER`] up to this one are reserved for markers without a segment (T.800 Table A.1).
pub const MIN_SEGMENT_MARKER: u16 = 0xFF40;

/// The length of a marker in bytes.
pub const MARKER_LEN: u16 = 2;
/// The length in bytes of a marker segment's length field, whose value includes the field itself.
pub const LENGTH_FIELD_LEN: u16 = 2;
/// The length in bytes of an SOT marker segment, including the marker.
pub const SOT_LEN: u32 = 12;
/// The length in bytes of a minimal tile-part header: an SOT marker segment and the SOD marker.
pub const TILE_PART_HEADER_LEN: usize = SOT_LEN as usize + MARKER_LEN as usize;

/// The SOC and SIZ markers, with which every codestream starts.
pub const SOC_SIZ_BYTES: [u8; 4] = [0xFF, 0x4F, 0xFF, 0x51];
/// The EOC marker, which follows the last tile-part.
pub const EOC_BYTES: [u8; 2] = EOC.to_be_bytes();

/// The bit of Rsiz that declares a CAP marker segment, as HTJ2K requires (T.814 A.2).
pub const RSIZ_PART_15: u16 = 0x4000;
/// The bit of Rsiz that declares extensions of T.801.
pub const RSIZ_PART_2: u16 = 0x8000;
/// The bit of Rsiz that declares a non-linear point transform, together with [`RSIZ_PART_2`].
pub const RSIZ_NLT: u16 = 0x0200;

/// The bit of Ccap15 that allows HT code-blocks with the irreversible transform (HTIRV, T.814 A.3).
pub const CCAP_IRREVERSIBLE: u16 = 1 << 5;

/// The bit of Scod and Scoc that says that precinct sizes follow (T.800 Tables A.13 and A.23).
pub const HAS_PRECINCTS: u8 = 1;
/// The bit of Scod that allows SOP marker segments.
pub const MAY_HAVE_SOP: u8 = 2;
/// The bit of Scod that requires an EPH marker after each packet header.
pub const HAS_EPH: u8 = 4;
/// The bits of Scod that move the code-block grid or overlap the tiles (T.801 A.2.3).
pub const PART_2_STYLES: u8 = 0xF8;

/// The style in Sqcd for no quantisation: one exponent for each subband (T.800 Table A.28).
pub const UNQUANTISED: u8 = 0;
/// The style in Sqcd for scalar derived quantisation: one step, from which the others follow.
pub const DERIVED: u8 = 1;
/// The style in Sqcd for scalar expounded quantisation: one step for each subband.
pub const EXPOUNDED: u8 = 2;

/// The prefix and the suffix around the pattern's name in the COM that marks a Bayer image. The prefix starts with
/// Rcom = 1, for Latin text.
pub const BAYER_COMMENT: [&[u8]; 2] = [b"\0\x01Bayer ", b": R, (G1+G2)>>1, B, G2-G1"];

/// Returns whether a component index in COC, QCC, RGN and POC has 16 bits rather than 8.
pub const fn has_u16_component_index(component_count: usize) -> bool {
    component_count > 256
}
