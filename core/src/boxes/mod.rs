//! The boxes of JP2 and JPH files (T.800 Annex I, as T.814 Annex D amends it).
//!
//! The reader tolerates invalid lengths and misplaced boxes, and reports them as irregularities.
//! It borrows the boxes' contents from the input and allocates nothing.

pub(crate) mod channels;
pub(crate) mod colour;
pub(crate) mod icc;
pub(crate) mod image_header;
mod lab;
pub(crate) mod metadata;
mod palette;
mod read;
mod resolution;
pub(crate) mod scanner;
pub(crate) mod write;

pub(crate) use channels::ChannelMap;
pub use lab::LabEncoding;
pub use metadata::{MAX_METADATA_LEN, Metadata};
pub(crate) use read::{ParsedBoxes, check_trailing_boxes, read_boxes};
pub(crate) use write::write_boxes;

/// The signature box, with which every file starts (T.800 I.5.1).
pub(crate) const SIGNATURE: [u8; 12] = *b"\0\0\0\x0CjP  \r\n\x87\n";

/// The length in bytes of LBox and TBox (T.800 I.4).
pub(crate) const BOX_HEADER_LEN: u64 = 8;
/// The length in bytes of LBox, TBox and XLBox.
pub(crate) const EXTENDED_BOX_HEADER_LEN: u64 = 16;
/// The LBox that says that XLBox has the length.
pub(crate) const LBOX_EXTENDED: u32 = 1;

/// The file format around a codestream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Container {
    /// The boxes of a `.jph` file, which give the colour space and identify the alpha channel.
    #[default]
    Jph,
    /// A bare codestream, as in a `.j2c` file, DICOM or MXF.
    Codestream,
}
