//! Reading DPX (SMPTE ST 268): one uncompressed image element of luma, RGB or RGBA. There is no crate for it.
//!
//! The samples keep their code values, whether those are linear or logarithmic. All other bytes of the file go to the
//! source record.

mod header;
mod packing;

use super::ifd::{Directory, Field, TiffVariant, tag};
use super::input_image::{InputImage, RowReader};
use super::reader::{ImageReader, NotePrinter};
use super::source_record::{DPX_HEADER, DPX_TRAILER, SourceRecord};
use crate::input::Stream;
use crate::raster::ensure_buffer_len;
use anyhow::{Context, Result};
use header::DpxHeader;
use jphast::Metadata;
use std::io::SeekFrom;

/// About this many bytes are read at a time, so that they are unpacked from the cache.
const READ_LEN: usize = 256 << 10;

pub struct Dpx;

impl ImageReader for Dpx {
    fn matches_signature(&self, prefix: &[u8]) -> bool {
        prefix.starts_with(b"SDPX") || prefix.starts_with(b"XPDS")
    }

    fn read(&self, mut stream: Box<dyn Stream>, print_note: &NotePrinter) -> Result<InputImage> {
        let header = DpxHeader::read(&mut stream).context("cannot read this DPX")?;
        let metadata = read_metadata(&mut stream, &header).context("cannot read this DPX")?;
        let format = header.format.clone();
        let mut rows =
            DpxRows { header, stream, stored: Vec::new(), remainder: Vec::new(), print_note: print_note.clone() };
        rows.rewind()?;
        Ok(InputImage::from_rows(format, Box::new(rows)).with_metadata(metadata))
    }
}

fn read_metadata(stream: &mut dyn Stream, header: &DpxHeader) -> Result<Metadata> {
    let file_len = stream.seek(SeekFrom::End(0))?;
    let mut record = SourceRecord::default();
    for (key, range) in [(DPX_HEADER, 0..header.data.start), (DPX_TRAILER, header.data.end..file_len)] {
        stream.seek(SeekFrom::Start(range.start))?;
        record.push_trailer(key, range.end - range.start, |buffer| Ok(stream.read_exact(buffer)?))?;
    }
    record.set_frame_rate(header.frame_rate);
    let exif = header.exif_orientation.map(|orientation| {
        let mut directory = Directory::default();
        directory.insert(tag::ORIENTATION, Field::from_shorts(&[orientation]));
        directory.serialise(TiffVariant::Standard)
    });
    Ok(Metadata { exif: record.append_to(exif.unwrap_or_default()), ..Metadata::default() })
}

struct DpxRows {
    header: DpxHeader,
    stream: Box<dyn Stream>,
    /// The bytes that were read last.
    stored: Vec<u8>,
    /// Samples that were unpacked with an earlier row, because they share a word with its end.
    remainder: Vec<u8>,
    print_note: NotePrinter,
}

impl RowReader for DpxRows {
    fn read_rows(&mut self, samples: &mut [u8]) -> Result<()> {
        let row_len = self.header.count_row_samples() * self.header.packing.sample_len();
        let mut padding_bits = 0;
        for rows in samples.chunks_mut(READ_LEN.next_multiple_of(row_len)) {
            padding_bits |= match self.header.row_stride {
                Some(stride) => self.read_aligned_rows(rows, row_len, stride)?,
                None => self.read_unaligned_rows(rows)?,
            };
            if self.header.is_reversed {
                let sample_len = self.header.packing.sample_len();
                for pixel in rows.chunks_mut(4 * sample_len) {
                    pixel.reverse();
                    pixel.chunks_mut(sample_len).for_each(<[u8]>::reverse);
                }
            }
        }
        if padding_bits != 0 {
            (self.print_note)("the padding bits of its samples are not all zero, and are dropped");
        }
        Ok(())
    }

    fn rewind(&mut self) -> Result<()> {
        self.remainder.clear();
        self.stream.seek(SeekFrom::Start(self.header.data.start))?;
        Ok(())
    }
}

impl DpxRows {
    /// Fills `rows` of `row_len` bytes from stored rows of `stride` bytes. Returns the union of the padding bits.
    fn read_aligned_rows(&mut self, rows: &mut [u8], row_len: usize, stride: usize) -> Result<u32> {
        let stored = ensure_buffer_len(&mut self.stored, rows.len() / row_len * stride)?;
        self.stream.read_exact(stored)?;
        let DpxHeader { packing, byte_order, .. } = self.header;
        let pairs = stored.chunks_mut(stride).zip(rows.chunks_mut(row_len));
        Ok(pairs.fold(0, |padding_bits, (stored, row)| padding_bits | packing.unpack(stored, byte_order, row)))
    }

    /// Fills `rows` from a file whose rows do not start at a word boundary. Returns the union of the padding bits.
    fn read_unaligned_rows(&mut self, rows: &mut [u8]) -> Result<u32> {
        let DpxHeader { packing, byte_order, .. } = self.header;
        let buffered_len = self.remainder.len();
        let sample_count = rows.len().saturating_sub(buffered_len) / packing.sample_len();
        let sample_count = sample_count.next_multiple_of(packing.count_word_samples());
        let stored = ensure_buffer_len(&mut self.stored, packing.count_stored_bytes(sample_count as u64) as usize)?;
        self.stream.read_exact(stored)?;
        self.remainder.resize(buffered_len + sample_count * packing.sample_len(), 0);
        let padding_bits = packing.unpack(stored, byte_order, &mut self.remainder[buffered_len..]);
        rows.copy_from_slice(self.remainder.drain(..rows.len()).as_slice());
        Ok(padding_bits)
    }
}
