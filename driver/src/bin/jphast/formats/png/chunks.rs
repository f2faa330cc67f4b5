//! Splitting a PNG file into chunks.

use crate::input::{Stream, read_up_to};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Read, SeekFrom};
use std::ops::Range;

pub const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1A\n";
pub const IEND: &[u8] = b"\0\0\0\0IEND\xAE\x42\x60\x82";
pub const READ_BUFFER_LEN: usize = 64 << 10;

const HEADER_LEN: usize = 8;
const CRC_LEN: usize = 4;

/// The length and type fields of a chunk (PNG third edition, section 5.3).
pub struct ChunkHeader {
    pub chunk_type: [u8; 4],
    data_len: u32,
}

impl ChunkHeader {
    pub fn parse(bytes: [u8; HEADER_LEN]) -> Self {
        let [data_len, chunk_type]: [[u8; 4]; 2] = bytemuck::cast(bytes);
        Self { chunk_type, data_len: u32::from_be_bytes(data_len) }
    }

    pub fn has_valid_type(&self) -> bool {
        self.chunk_type.iter().all(u8::is_ascii_alphabetic)
    }

    /// The bytes of the header, the data and the CRC.
    pub fn chunk_len(&self) -> u64 {
        u64::from(self.data_len) + (HEADER_LEN + CRC_LEN) as u64
    }
}

pub struct Chunk {
    pub chunk_type: [u8; 4],
    pub data: Vec<u8>,
}

/// The structure of a file.
#[derive(Default)]
pub struct ChunkList {
    /// The chunks other than IDAT and IEND.
    pub chunks: Vec<Chunk>,
    /// The bytes of each run of IDAT chunks, including their headers and CRCs.
    pub image_data_ranges: Vec<Range<u64>>,
    /// The bytes that follow IEND.
    pub trailer: Range<u64>,
}

/// Reads all chunks of `stream`, and checks their CRCs. The data of IDAT is not retained.
pub fn read_chunks(stream: &mut dyn Stream) -> Result<ChunkList> {
    let file_len = stream.seek(SeekFrom::End(0))?;
    stream.rewind()?;
    let stream = &mut BufReader::with_capacity(READ_BUFFER_LEN.min(file_len as usize), stream);
    ensure!(read_up_to(stream, SIGNATURE.len() as u64)? == SIGNATURE, "its signature is invalid");
    let mut list = ChunkList::default();
    let mut offset = SIGNATURE.len() as u64;
    loop {
        let remaining_len = file_len - offset;
        let describe_truncation = |chunk_len: u64| {
            format!("it is truncated: it has {file_len} bytes, expected at least {}", offset + chunk_len)
        };
        let header_bytes = read_up_to(stream, HEADER_LEN as u64)?;
        // Like other readers, accept a file that ends within or just before IEND. The `png` crate checks the pixels.
        if offset > SIGNATURE.len() as u64 && remaining_len < IEND.len() as u64 && IEND.starts_with(&header_bytes) {
            return Ok(list);
        }
        let header = header_bytes.first_chunk().with_context(|| describe_truncation(IEND.len() as u64))?;
        let header = ChunkHeader::parse(*header);
        ensure!(header.chunk_len() <= remaining_len, describe_truncation(header.chunk_len()));
        let end = offset + header.chunk_len();
        if &header.chunk_type == b"IEND" {
            ensure!(header.data_len == 0, "IEND has {} bytes of data, expected 0", header.data_len);
            return Ok(ChunkList { trailer: end..file_len, ..list });
        }
        let data = read_chunk_data(stream, &header, offset)?;
        match list.image_data_ranges.last_mut() {
            _ if &header.chunk_type != b"IDAT" => list.chunks.push(Chunk { chunk_type: header.chunk_type, data }),
            Some(range) if range.end == offset => range.end = end,
            _ => list.image_data_ranges.push(offset..end),
        }
        offset = end;
    }
}

/// Reads the data and the CRC of the chunk at `offset`, and returns the data; nothing for IDAT.
fn read_chunk_data(stream: &mut dyn BufRead, header: &ChunkHeader, offset: u64) -> Result<Vec<u8>> {
    let name = header.chunk_type.escape_ascii();
    ensure!(header.has_valid_type(), "invalid chunk type {name} at offset {offset}");
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&header.chunk_type);
    let mut data = Vec::new();
    let mut data_stream = stream.take(header.data_len.into());
    while let portion @ [_, ..] = data_stream.fill_buf()? {
        hasher.update(portion);
        if &header.chunk_type != b"IDAT" {
            data.extend_from_slice(portion);
        }
        let portion_len = portion.len();
        data_stream.consume(portion_len);
    }
    let is_intact = read_up_to(stream, CRC_LEN as u64)? == hasher.finalize().to_be_bytes();
    ensure!(is_intact, "the CRC of chunk {name} at offset {offset} does not match");
    Ok(data)
}

/// Appends a chunk to `file`.
pub fn push_chunk(file: &mut Vec<u8>, chunk_type: &[u8; 4], data: &[u8]) {
    let checked_bytes = [chunk_type, data].concat();
    file.extend((data.len() as u32).to_be_bytes());
    file.extend(&checked_bytes);
    file.extend(crc32fast::hash(&checked_bytes).to_be_bytes());
}
