//! The fields of a DPX header that locate and describe the samples.

use super::packing::Packing;
use crate::formats::byte_order::ByteOrder;
use crate::formats::make_unsigned_format;
use crate::frame_rate::FrameRate;
use crate::input::{Stream, read_up_to};
use anyhow::{Result, bail, ensure};
use jphast::Format;
use std::io::SeekFrom;
use std::ops::Range;

/// The offsets of the fields.
mod field {
    pub const DATA_OFFSET: usize = 4;
    pub const VERSION: usize = 8;
    pub const FILE_LEN: usize = 16;
    pub const ORIENTATION: usize = 768;
    pub const ELEMENT_COUNT: usize = 770;
    pub const WIDTH: usize = 772;
    pub const HEIGHT: usize = 776;
    pub const DATA_SIGN: usize = 780;
    pub const DESCRIPTOR: usize = 800;
    pub const DEPTH: usize = 803;
    pub const PACKING: usize = 804;
    pub const ENCODING: usize = 806;
    pub const LINE_PADDING: usize = 812;
    pub const FILM_FRAME_RATE: usize = 1724;
    pub const TELEVISION_FRAME_RATE: usize = 1940;
}

/// The length of the mandatory headers, and of those with the film and television headers.
const GENERIC_HEADER_LEN: u64 = 1664;
const COMPLETE_HEADER_LEN: u64 = 2048;
/// The value of a 32-bit field that is not defined.
const UNDEFINED: u32 = u32::MAX;
const ABGR_DESCRIPTOR: u8 = 52;
/// The EXIF orientation for each DPX orientation from 1 on.
const EXIF_ORIENTATIONS: [u16; 7] = [2, 4, 3, 5, 6, 8, 7];

pub struct DpxHeader {
    pub format: Format,
    pub byte_order: ByteOrder,
    pub packing: Packing,
    /// Whether a pixel is stored as ABGR.
    pub is_reversed: bool,
    /// The bytes of the samples in the file.
    pub data: Range<u64>,
    /// The distance between rows in bytes, or `None` if a row continues in the last word of the one before it.
    pub row_stride: Option<usize>,
    /// `None` if the image is stored upright.
    pub exif_orientation: Option<u16>,
    pub frame_rate: Option<FrameRate>,
}

struct Fields {
    bytes: Vec<u8>,
    byte_order: ByteOrder,
}

impl Fields {
    /// Returns the integer of `len` bytes at `offset`, or [`UNDEFINED`] if the header ends before it.
    fn get_integer(&self, offset: usize, len: usize) -> u32 {
        let Some(bytes) = self.bytes.get(offset..offset + len) else { return UNDEFINED };
        let append_byte = |value: u32, byte: &u8| value << 8 | u32::from(*byte);
        match self.byte_order {
            ByteOrder::BigEndian => bytes.iter().fold(0, append_byte),
            ByteOrder::LittleEndian => bytes.iter().rfold(0, append_byte),
        }
    }

    /// Returns the 32-bit integer at `offset`, or 0 if it is undefined.
    fn get_optional(&self, offset: usize) -> u64 {
        Some(self.get_integer(offset, 4)).filter(|&value| value != UNDEFINED).unwrap_or(0).into()
    }
}

impl DpxHeader {
    pub fn read(stream: &mut dyn Stream) -> Result<Self> {
        let bytes = read_up_to(stream, COMPLETE_HEADER_LEN)?;
        let file_len = stream.seek(SeekFrom::End(0))?;
        check_file_len(file_len, GENERIC_HEADER_LEN.into())?;
        let byte_order = ByteOrder::from_big_endian_flag(bytes[0] == b'S');
        let mut fields = Fields { bytes, byte_order };
        let data_offset = fields.get_optional(field::DATA_OFFSET);
        ensure!(
            data_offset >= GENERIC_HEADER_LEN,
            "its samples start at offset {data_offset}, expected at least {GENERIC_HEADER_LEN}"
        );
        fields.bytes.truncate(data_offset as usize);

        let format = parse_format(&fields)?;
        let packing = Packing::new(fields.bytes[field::DEPTH], fields.get_integer(field::PACKING, 2), &format)?;
        format.check()?;
        let (data_len, row_stride) = lay_out_rows(&fields, &format, packing, file_len)?;
        let orientation = fields.get_integer(field::ORIENTATION, 2) as usize;
        let parse_rate = |offset| FrameRate::from_decimal(f32::from_bits(fields.get_integer(offset, 4)).into());
        Ok(Self {
            format,
            byte_order,
            packing,
            is_reversed: fields.bytes[field::DESCRIPTOR] == ABGR_DESCRIPTOR,
            data: data_offset..data_offset + data_len,
            row_stride,
            exif_orientation: EXIF_ORIENTATIONS.get(orientation.wrapping_sub(1)).copied(),
            frame_rate: parse_rate(field::FILM_FRAME_RATE).or(parse_rate(field::TELEVISION_FRAME_RATE)),
        })
    }

    pub fn count_row_samples(&self) -> usize {
        self.format.width as usize * self.format.components.len()
    }
}

fn check_file_len(file_len: u64, min_len: u128) -> Result<()> {
    ensure!(u128::from(file_len) >= min_len, "it is truncated: it has {file_len} bytes, expected at least {min_len}");
    Ok(())
}

fn parse_format(fields: &Fields) -> Result<Format> {
    let element_count = fields.get_integer(field::ELEMENT_COUNT, 2);
    ensure!(element_count == 1, "it has {element_count} image elements, and only one is supported");
    ensure!(fields.get_integer(field::DATA_SIGN, 4) != 1, "signed samples are not supported");
    ensure!(fields.get_integer(field::ENCODING, 2) != 1, "run-length encoding is not supported");
    ensure!(
        !fields.bytes[field::VERSION..].starts_with(b"V2.0HDR"),
        "version V2.0HDR, which has other packings, is not supported"
    );
    let component_count = match fields.bytes[field::DESCRIPTOR] {
        // Red, green, blue, alpha, luma or depth.
        1..=4 | 6 | 8 => 1,
        50 => 3,
        51 | ABGR_DESCRIPTOR => 4,
        descriptor @ (7 | 100..=103) => bail!("descriptor {descriptor} (YCbCr) is not supported"),
        descriptor => bail!("descriptor {descriptor} is not supported, expected luma, RGB, RGBA or ABGR"),
    };
    let [width, height] = [field::WIDTH, field::HEIGHT].map(|offset| fields.get_integer(offset, 4));
    Ok(make_unsigned_format(width, height, component_count, fields.bytes[field::DEPTH]))
}

/// Returns the length of the samples in a file of `file_len` bytes, and [`DpxHeader::row_stride`].
fn lay_out_rows(fields: &Fields, format: &Format, packing: Packing, file_len: u64) -> Result<(u64, Option<usize>)> {
    let data_offset = fields.get_optional(field::DATA_OFFSET);
    let row_sample_count = u64::from(format.width) * format.components.len() as u64;
    let row_len = packing.count_stored_bytes(row_sample_count);
    let row_stride = (row_len + fields.get_optional(field::LINE_PADDING)).next_multiple_of(4);
    let aligned_end = u128::from(data_offset) + u128::from(row_stride) * u128::from(format.height);
    // Some writers do not align rows. Only the length tells, unless the header shows that the file is truncated.
    let sample_count = row_sample_count.checked_mul(format.height.into()).filter(|&count| count <= file_len);
    let unaligned_len = sample_count.map(|count| packing.count_stored_bytes(count)).filter(|&len| {
        (data_offset + len..=data_offset + len.next_multiple_of(4)).contains(&file_len)
            && u128::from(file_len) < aligned_end
            && u128::from(fields.get_optional(field::FILE_LEN)) != aligned_end
            && !matches!(packing, Packing::Packed { .. })
    });
    if let Some(len) = unaligned_len {
        return Ok((len, None));
    }
    check_file_len(file_len, aligned_end)?;
    Ok((row_stride * u64::from(format.height), Some(row_stride.try_into()?)))
}
