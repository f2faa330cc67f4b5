//! Marker codes (T.800 Table A.2), independent of the codec's definitions.
#![expect(missing_docs, reason = "the names are the standard's")]

pub const SOC: u16 = 0xFF4F;
pub const CAP: u16 = 0xFF50;
pub const SIZ: u16 = 0xFF51;
pub const COD: u16 = 0xFF52;
pub const COC: u16 = 0xFF53;
pub const TLM: u16 = 0xFF55;
pub const PLT: u16 = 0xFF58;
pub const QCD: u16 = 0xFF5C;
pub const QCC: u16 = 0xFF5D;
pub const RGN: u16 = 0xFF5E;
pub const POC: u16 = 0xFF5F;
pub const PPM: u16 = 0xFF60;
pub const PPT: u16 = 0xFF61;
pub const SOT: u16 = 0xFF90;
pub const SOP: u16 = 0xFF91;
pub const EPH: u16 = 0xFF92;
pub const SOD: u16 = 0xFF93;
pub const EOC: u16 = 0xFFD9;

/// Returns a marker segment: `marker`, the length field and `body`.
pub fn make_segment(marker: u16, body: &[u8]) -> Vec<u8> {
    [&marker.to_be_bytes(), &(body.len() as u16 + 2).to_be_bytes(), body].concat()
}

/// Returns the offset of the first occurrence of `marker` in `data`. Panics if there is none.
#[track_caller]
pub fn find_marker(data: &[u8], marker: u16) -> usize {
    data.windows(2).position(|bytes| bytes == marker.to_be_bytes()).expect("the marker is missing")
}

/// Returns the length of the marker segment at `offset`, including the marker.
pub fn read_segment_len(data: &[u8], offset: usize) -> usize {
    2 + usize::from(u16::from_be_bytes([data[offset + 2], data[offset + 3]]))
}
