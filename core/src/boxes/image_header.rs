//! The image header box, `ihdr` (T.800 I.5.3.1).

/// The BPC of an image whose components differ in depth or sign. A `bpcc` box then lists them.
pub(crate) const BPC_VARIES: u8 = 0xFF;
/// The only valid compression type, C.
const COMPRESSION_TYPE: u8 = 7;

/// The contents of an `ihdr` box: HEIGHT, WIDTH, NC, BPC, C, UnkC and IPR.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ImageHeader {
    pub bytes: [u8; 14],
}

impl ImageHeader {
    const BPC_INDEX: usize = 10;
    const UNKC_INDEX: usize = 12;
    const IPR_INDEX: usize = 13;

    /// Returns the header for an image whose components have `ssiz_values`, with UnkC and IPR set to 0.
    pub fn new(width: u32, height: u32, mut ssiz_values: impl ExactSizeIterator<Item = u8>) -> Self {
        let component_count = ssiz_values.len() as u16;
        let common_ssiz = ssiz_values.next().filter(|&first| ssiz_values.all(|ssiz| ssiz == first));
        let mut bytes = [0; 14];
        bytes[..4].copy_from_slice(&height.to_be_bytes());
        bytes[4..8].copy_from_slice(&width.to_be_bytes());
        bytes[8..10].copy_from_slice(&component_count.to_be_bytes());
        bytes[10..12].copy_from_slice(&[common_ssiz.unwrap_or(BPC_VARIES), COMPRESSION_TYPE]);
        Self { bytes }
    }

    pub const fn with_flags(mut self, is_colour_unknown: bool, has_ipr_box: bool) -> Self {
        self.bytes[Self::UNKC_INDEX] = is_colour_unknown as u8;
        self.bytes[Self::IPR_INDEX] = has_ipr_box as u8;
        self
    }

    pub const fn bpc(&self) -> u8 {
        self.bytes[Self::BPC_INDEX]
    }

    /// Returns UnkC, which is 1 if the colour space is unknown.
    pub const fn unkc(&self) -> u8 {
        self.bytes[Self::UNKC_INDEX]
    }

    /// Returns IPR, which is 1 if the file has an intellectual property box.
    #[cfg(feature = "part1")]
    pub const fn ipr(&self) -> u8 {
        self.bytes[Self::IPR_INDEX]
    }
}
