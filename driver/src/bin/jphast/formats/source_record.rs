//! The parts of an image file for which JPH has no box, such as text chunks and the layout of a pixel. They are
//! appended to the EXIF data, where other readers ignore them, so that every interface that copies EXIF copies them.
//!
//! Layout, big-endian: for each entry a 4-byte key, a 4-byte length and the value; then the 4-byte length of all
//! entries, and [`SIGNATURE`].

use super::ifd::{Directory, TiffVariant};
use crate::frame_rate::FrameRate;
use anyhow::{Result, ensure};
use jphast::Metadata;

const SIGNATURE: &[u8] = b"jphast source 1\0";
/// A file with more bytes than this outside its structures is rejected.
const MAX_TRAILER_LEN: u64 = 16 << 20;

/// A PNG chunk type, or one of the constants below.
pub type Key = [u8; 4];
/// A TIFF directory with the tags that describe a pixel.
pub const TIFF_PIXEL_FORMAT: Key = *b"_pix";
/// The bytes of a TIFF file that belong to none of its structures.
pub const TIFF_TRAILER: Key = *b"_tif";
/// The bytes of a PNG file that follow IEND.
pub const PNG_TRAILER: Key = *b"_png";
/// The depth and colour type to which the PNG chunks refer.
pub const PNG_PIXEL_FORMAT: Key = *b"_hdr";
/// The CRC-32 of an ICC profile that was generated from PNG chunks.
pub const GENERATED_PROFILE: Key = *b"_icc";
/// See [`Palette::expand`](super::palette::Palette::expand).
pub const PALETTE_INDICES: Key = *b"_idx";
/// A PNM's 16-bit maximum value, if it is not the largest of its depth.
pub const PNM_MAX_VALUE: Key = *b"_max";
/// A PNM's comment lines.
pub const PNM_COMMENTS: Key = *b"_com";
/// The magnitude of a PFM's scale as a 32-bit float, if it is not 1.
pub const PFM_SCALE: Key = *b"_pfm";
/// The 32-bit number, from 1, of a page in a TIFF file that has several.
pub const TIFF_PAGE_NUMBER: Key = *b"_pag";
/// The second byte of a JPEG application or comment marker, and the data of its segment. There may be several.
pub const JPEG_SEGMENT: Key = *b"_seg";
/// The bytes of a JPEG file that follow EOI.
pub const JPEG_TRAILER: Key = *b"_jpg";
/// The bytes of a DPX file before its samples, and those after them.
pub const DPX_HEADER: Key = *b"_dpx";
pub const DPX_TRAILER: Key = *b"_dpt";
/// The parameters of a Y4M header other than `W`, `H` and `F`, and those of the frame, as text.
pub const Y4M_PARAMETERS: Key = *b"_y4m";
pub const Y4M_FRAME_PARAMETERS: Key = *b"_frm";
/// The frame rate as text, such as `24000:1001`.
pub const FRAME_RATE: Key = *b"_fps";

/// Returns the frame rate in the record of `metadata`.
pub fn find_frame_rate(metadata: &Metadata) -> Option<FrameRate> {
    SourceRecord::from_metadata(metadata).get_frame_rate()
}

/// Stores `frame_rate` in the record of `metadata`.
pub fn set_frame_rate(metadata: &mut Metadata, frame_rate: FrameRate) {
    let (exif, mut record) = SourceRecord::split(&metadata.exif);
    record.set_frame_rate(Some(frame_rate));
    metadata.exif = record.append_to(exif.into());
}

#[derive(Default)]
pub struct SourceRecord {
    pub entries: Vec<(Key, Vec<u8>)>,
}

impl SourceRecord {
    /// Splits `exif` into the EXIF data proper and the record, which is empty if there is none.
    pub fn split(exif: &[u8]) -> (&[u8], Self) {
        Self::parse(exif).unwrap_or((exif, Self::default()))
    }

    /// Returns the record in the EXIF data of `metadata`, which is empty if there is none.
    pub fn from_metadata(metadata: &Metadata) -> Self {
        let (_, record) = Self::split(&metadata.exif);
        record
    }

    fn parse(bytes: &[u8]) -> Option<(&[u8], Self)> {
        let (remainder, len) = bytes.strip_suffix(SIGNATURE)?.split_last_chunk()?;
        let (exif, mut remainder) = remainder.split_at(remainder.len().checked_sub(u32::from_be_bytes(*len) as usize)?);
        let mut record = Self::default();
        while let Some((key, after_key)) = remainder.split_first_chunk() {
            let (len, after_len) = after_key.split_first_chunk()?;
            let (value, after_value) = after_len.split_at_checked(u32::from_be_bytes(*len) as usize)?;
            record.push(*key, value);
            remainder = after_value;
        }
        Some((if exif == make_empty_exif() { &[] } else { exif }, record))
    }

    /// The inverse of [`Self::split`].
    pub fn append_to(&self, exif: Vec<u8>) -> Vec<u8> {
        if self.entries.is_empty() {
            return exif;
        }
        let mut bytes = if exif.is_empty() { make_empty_exif() } else { exif };
        let start = bytes.len();
        for (key, value) in &self.entries {
            bytes.extend(key);
            bytes.extend((value.len() as u32).to_be_bytes());
            bytes.extend(value);
        }
        bytes.extend(((bytes.len() - start) as u32).to_be_bytes());
        bytes.extend(SIGNATURE);
        bytes
    }

    /// Returns metadata that contains only this record.
    pub fn to_metadata(&self) -> Metadata {
        Metadata { exif: self.append_to(Vec::new()), ..Metadata::default() }
    }

    pub fn get(&self, key: Key) -> Option<&[u8]> {
        self.entries.iter().find(|(entry_key, _)| *entry_key == key).map(|(_, value)| &value[..])
    }

    /// Returns the value of `key`, if it has `LEN` bytes.
    pub fn get_array<const LEN: usize>(&self, key: Key) -> Option<[u8; LEN]> {
        self.get(key)?.try_into().ok()
    }

    pub fn contains(&self, key: Key) -> bool {
        self.get(key).is_some()
    }

    pub fn remove(&mut self, key: Key) {
        self.entries.retain(|(entry_key, _)| *entry_key != key);
    }

    pub fn push(&mut self, key: Key, value: impl Into<Vec<u8>>) {
        self.entries.push((key, value.into()));
    }

    pub fn get_frame_rate(&self) -> Option<FrameRate> {
        str::from_utf8(self.get(FRAME_RATE)?).ok()?.parse().ok()
    }

    pub fn set_frame_rate(&mut self, frame_rate: Option<FrameRate>) {
        self.remove(FRAME_RATE);
        self.entries.extend(frame_rate.map(|rate| (FRAME_RATE, rate.to_string().into())));
    }

    /// Adds the `len` bytes that are in none of a file's structures, unless they are all zero. `read` fills a buffer
    /// with them.
    pub fn push_trailer(&mut self, key: Key, len: u64, read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        ensure!(
            len <= MAX_TRAILER_LEN,
            "{len} bytes lie outside the image, and at most {MAX_TRAILER_LEN} can be preserved"
        );
        let mut bytes = vec![0; len as usize];
        read(&mut bytes)?;
        if bytes.iter().any(|&byte| byte != 0) {
            self.push(key, bytes);
        }
        Ok(())
    }

    /// Names the contents that only a TIFF output restores.
    pub fn list_tiff_contents(&self) -> impl Iterator<Item = String> {
        self.get(TIFF_TRAILER).map(|bytes| format!("{} trailing bytes", bytes.len())).into_iter()
    }

    /// Names the contents that only a PNG output restores. The colour space is not among them.
    pub fn list_png_contents(&self) -> impl Iterator<Item = String> {
        let names = self.entries.iter().filter_map(|(key, value)| match key {
            &PNG_TRAILER => Some(format!("{} trailing bytes", value.len())),
            [b'_', ..] | b"sRGB" | b"gAMA" | b"cHRM" | b"cICP" | b"PLTE" | b"tRNS" => None,
            _ => Some(format!("PNG chunk {}", key.escape_ascii())),
        });
        // Collecting would also compile a sort.
        let mut unique_names = std::collections::BTreeSet::new();
        unique_names.extend(names);
        unique_names.into_iter()
    }
}

fn make_empty_exif() -> Vec<u8> {
    Directory::default().serialise(TiffVariant::Standard)
}
