//! The sequence of a codestream (T.800 A.3): main header, tile-parts and EOC.

use crate::io::output::{WriteResult, count_bytes};
use crate::marker::{EOC_BYTES, write_tlm};
use crate::{Output, OutputFull};

/// The tile-parts that the TLM marker segments list (T.800 A.7.1).
#[derive(Clone, Copy, Debug)]
pub struct TlmLayout {
    /// The number of tiles, which are written in the order of their indices.
    pub tile_count: usize,
    /// The number of tile-parts of each tile.
    pub parts_per_tile: usize,
}

impl TlmLayout {
    /// Writes the marker segments. Their length does not depend on `part_lens`, and missing entries are 0.
    fn write(self, part_lens: &[u32], output: &mut dyn Output) -> WriteResult {
        write_tlm([self.tile_count, self.parts_per_tile], part_lens, output)
    }
}

/// Writes everything around the tile-parts of one file.
///
/// The calls are [`Self::start`], then the tile-parts, [`Self::write_end`] and [`Self::fill_tlm`]. The writer borrows
/// no output, so tile-parts may be assembled on other threads or on a GPU, and a stream needs no buffer for the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct CodestreamWriter {
    header_len: usize,
    tlm: Option<TlmLayout>,
}

impl CodestreamWriter {
    /// The length of what [`Self::write_end`] writes.
    pub const END_LEN: usize = EOC_BYTES.len();

    /// Calls `write_header` for the boxes and the main header, and reserves the TLM marker segments after them.
    ///
    /// # Errors
    /// If `output` is full.
    #[inline]
    pub fn start(
        write_header: impl FnOnce(&mut dyn Output) -> Result<(), OutputFull>,
        tlm: Option<TlmLayout>,
        output: &mut dyn Output,
    ) -> Result<Self, OutputFull> {
        let mut output = CountingOutput { output, len: 0 };
        write_header(&mut output)?;
        if let Some(tlm) = tlm {
            tlm.write(&[], &mut output)?;
        }
        Ok(Self { header_len: output.len, tlm })
    }

    /// Returns the writer for a file in which [`Self::start`] has written `header_len` bytes.
    pub const fn resume(header_len: usize, tlm: Option<TlmLayout>) -> Self {
        Self { header_len, tlm }
    }

    /// Returns the number of bytes before the first tile-part.
    pub const fn header_len(&self) -> usize {
        self.header_len
    }

    /// Returns the length of the complete output if its tile-parts have `tile_parts_len` bytes in total.
    pub const fn total_len(&self, tile_parts_len: u64) -> u64 {
        self.header_len as u64 + tile_parts_len + Self::END_LEN as u64
    }

    /// Returns whether the header is incomplete until [`Self::fill_tlm`] has been called.
    pub const fn has_tlm(&self) -> bool {
        self.tlm.is_some()
    }

    /// Writes the EOC marker (T.800 A.4.4), which follows the last tile-part.
    ///
    /// # Errors
    /// If `output` is full.
    pub fn write_end(output: &mut dyn Output) -> Result<(), OutputFull> {
        output.write(&EOC_BYTES)
    }

    /// Writes `part_lens`, the Psot of every tile-part, into the TLM marker segments, if there are any.
    ///
    /// # Panics
    /// If `header`, the start of the output, has fewer than [`Self::header_len`] bytes.
    pub fn fill_tlm(&self, header: &mut [u8], part_lens: &[u32]) {
        let Some(tlm) = self.tlm else { return };
        debug_assert_eq!(part_lens.len(), tlm.tile_count * tlm.parts_per_tile);
        let tlm_len = count_bytes(|output| tlm.write(&[], output)) as usize;
        let mut reserved = &mut header[self.header_len - tlm_len..self.header_len];
        tlm.write(part_lens, &mut reserved).expect("the length of TLM does not depend on `part_lens`");
    }
}

/// Forwards bytes to `output` and counts them.
struct CountingOutput<'a> {
    output: &'a mut dyn Output,
    len: usize,
}

impl Output for CountingOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> WriteResult {
        self.len += bytes.len();
        self.output.write(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_file(tlm: Option<TlmLayout>) -> heapless::Vec<u8, 64> {
        let mut file = heapless::Vec::new();
        let writer = CodestreamWriter::start(|output| output.write(b"head"), tlm, &mut file).unwrap();
        file.write(b"tiles").unwrap();
        CodestreamWriter::write_end(&mut file).unwrap();
        writer.fill_tlm(&mut file, &[0x0102, 0x0304]);
        assert_eq!(writer.total_len(5), file.len() as u64);
        file
    }

    #[test]
    fn writes_header_tiles_and_eoc() {
        assert_eq!(write_file(None), b"headtiles\xFF\xD9");
    }

    #[test]
    fn fills_tlm_at_end_of_header() {
        let file = write_file(Some(TlmLayout { tile_count: 2, parts_per_tile: 1 }));
        assert_eq!(file, b"head\xFF\x55\0\x10\0\x60\0\0\0\0\x01\x02\0\x01\0\0\x03\x04tiles\xFF\xD9");
    }
}
