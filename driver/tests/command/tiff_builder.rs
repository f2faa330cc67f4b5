//! Writes TIFF files field by field, independently of the command's writer.

use std::collections::BTreeMap;

pub const ASCII: u16 = 2;
pub const SHORT: u16 = 3;
pub const LONG: u16 = 4;

pub const NEW_SUBFILE_TYPE: u16 = 254;
pub const IMAGE_WIDTH: u16 = 256;
pub const IMAGE_LENGTH: u16 = 257;
pub const BITS_PER_SAMPLE: u16 = 258;
pub const COMPRESSION: u16 = 259;
pub const PHOTOMETRIC: u16 = 262;
pub const IMAGE_DESCRIPTION: u16 = 270;
pub const STRIP_OFFSETS: u16 = 273;
pub const SAMPLES_PER_PIXEL: u16 = 277;
pub const ROWS_PER_STRIP: u16 = 278;
pub const STRIP_BYTE_COUNTS: u16 = 279;
pub const PLANAR_CONFIGURATION: u16 = 284;
pub const COLOR_MAP: u16 = 320;
pub const TILE_WIDTH: u16 = 322;
pub const TILE_LENGTH: u16 = 323;
pub const SUB_IFDS: u16 = 330;
pub const EXTRA_SAMPLES: u16 = 338;
pub const SAMPLE_FORMAT: u16 = 339;
pub const GDAL_NODATA: u16 = 42113;

/// A little-endian TIFF with its data at offset 8, followed by the values and the directory.
#[derive(Clone)]
pub struct TiffBuilder {
    pub data: Vec<u8>,
    pub fields: BTreeMap<u16, (u16, Vec<u32>)>,
}

impl TiffBuilder {
    /// An 8-bit grey image in one strip.
    pub fn new(width: u32, height: u32, data: &[u8]) -> Self {
        let tiff = Self { data: data.into(), fields: BTreeMap::new() };
        let tiff = tiff.with_field(IMAGE_WIDTH, LONG, &[width]).with_field(IMAGE_LENGTH, LONG, &[height]).with_field(
            BITS_PER_SAMPLE,
            SHORT,
            &[8],
        );
        tiff.with_field(PHOTOMETRIC, SHORT, &[1]).with_field(STRIP_OFFSETS, LONG, &[8]).with_field(
            STRIP_BYTE_COUNTS,
            LONG,
            &[data.len() as u32],
        )
    }

    pub fn with_field(mut self, tag: u16, field_type: u16, values: &[u32]) -> Self {
        self.fields.insert(tag, (field_type, values.into()));
        self
    }

    pub fn with_description(self, text: &str) -> Self {
        self.with_field(IMAGE_DESCRIPTION, ASCII, &text.bytes().chain([0]).map(u32::from).collect::<Vec<_>>())
    }

    /// Replaces the data by the strips or tiles in `chunks`.
    pub fn with_chunks(self, chunks: &[Vec<u8>]) -> Self {
        let lens: Vec<_> = chunks.iter().map(|chunk| chunk.len() as u32).collect();
        let offsets: Vec<_> = lens.iter().scan(8, |end, len| Some(std::mem::replace(end, *end + len))).collect();
        let tiff = Self { data: chunks.concat(), ..self };
        tiff.with_field(STRIP_OFFSETS, LONG, &offsets).with_field(STRIP_BYTE_COUNTS, LONG, &lens)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        join_pages(std::slice::from_ref(self))
    }

    /// Appends the data and the directory to `file`, which ends in the offset of the next directory.
    fn append_to(&self, file: &mut Vec<u8>) {
        let link = file.len() - 4..file.len();
        let displacement = file.len() as u32 - 8;
        file.extend(&self.data);
        let mut table = (self.fields.len() as u16).to_le_bytes().to_vec();
        for (tag, (field_type, values)) in &self.fields {
            let value_len = match *field_type {
                ASCII => 1,
                SHORT => 2,
                _ => 4,
            };
            let addend = if *tag == STRIP_OFFSETS { displacement } else { 0 };
            let mut bytes: Vec<_> =
                values.iter().flat_map(|value| (value + addend).to_le_bytes().into_iter().take(value_len)).collect();
            if bytes.len() > 4 {
                let offset = file.len() as u32;
                file.append(&mut bytes);
                bytes.extend(offset.to_le_bytes());
            }
            bytes.resize(4, 0);
            table.extend(
                [&tag.to_le_bytes()[..], &field_type.to_le_bytes(), &(values.len() as u32).to_le_bytes(), &bytes]
                    .concat(),
            );
        }
        let offset = file.len() as u32;
        file[link].copy_from_slice(&offset.to_le_bytes());
        file.extend([table, vec![0; 4]].concat());
    }
}

/// Returns a file whose chain of directories has `pages`.
pub fn join_pages(pages: &[TiffBuilder]) -> Vec<u8> {
    let mut file = b"II*\0\0\0\0\0".to_vec();
    pages.iter().for_each(|page| page.append_to(&mut file));
    file
}
