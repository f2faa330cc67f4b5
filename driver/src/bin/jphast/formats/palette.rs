//! Palette images. Their colours are coded, so every reader sees them, and their indices are restored on output.

use super::input_image::{InputImage, RowReader};
use super::packing::{count_sample_bytes, load_sample, store_sample};
use super::writer::PixelSource;
use crate::raster::{Raster, SampleSink};
use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use jphast::{Component, Format};
use std::collections::HashMap;
use std::io::{BufReader, Read, Write};

/// The base-2 logarithm of the number of slots in [`Indexer::cache`].
const CACHE_BITS: u32 = 12;
/// 2^64 divided by the golden ratio, for Fibonacci hashing.
const HASH_MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

/// How the indices of a colour are restored.
#[derive(Clone, Copy, PartialEq)]
enum Inverse {
    Index(u16),
    /// Several entries that are in use have the colour, so the index of each such pixel is stored.
    Ambiguous,
}

pub struct Palette {
    /// The colours, each with its channels in native byte order.
    pub entries: Vec<u8>,
    /// 3, or 4 with alpha.
    pub channel_count: usize,
    pub channel: Component,
    pub index: Component,
    /// The samples that follow the index in each pixel. If there are any, `channel` equals `index`.
    pub extra_sample_count: usize,
}

impl Palette {
    fn entry_len(&self) -> usize {
        self.channel_count * count_sample_bytes(self.channel)
    }

    fn indexed_pixel_len(&self) -> usize {
        (1 + self.extra_sample_count) * count_sample_bytes(self.index)
    }

    fn expanded_pixel_len(&self) -> usize {
        (self.channel_count + self.extra_sample_count) * count_sample_bytes(self.channel)
    }

    /// Returns the components of the expanded image.
    pub fn list_components(&self) -> Vec<Component> {
        vec![self.channel; self.channel_count + self.extra_sample_count]
    }

    /// Returns the image of `format` that has the colours of the interleaved `indices`, and the data for
    /// [`Self::make_indexer`]: a zlib stream with a byte for each entry that is 1 if it is in use, and then the 16-bit
    /// index of each pixel whose colour is [ambiguous](Inverse::Ambiguous).
    pub fn expand(self, indices: Raster, format: Format) -> Result<(InputImage, Vec<u8>)> {
        let index_data = match count_sample_bytes(self.index) {
            1 => self.make_index_data::<1>(indices.bytes())?,
            _ => self.make_index_data::<2>(indices.bytes())?,
        };
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&index_data)?;
        let rows = PaletteRows { palette: self, indices, offset: 0 };
        Ok((InputImage::from_rows(format, Box::new(rows)), encoder.finish()?))
    }

    /// Checks the indices of `INDEX_LEN` bytes, and returns the index data of [`Self::expand`] before compression.
    fn make_index_data<const INDEX_LEN: usize>(&self, indexed_pixels: &[u8]) -> Result<Vec<u8>> {
        let samples = indexed_pixels.as_chunks::<INDEX_LEN>().0;
        let indices = samples.iter().step_by(1 + self.extra_sample_count).map(|index| load_sample(index) as usize);
        let entry_count = self.entries.len() / self.entry_len();
        let mut index_data = vec![0; entry_count];
        for index in indices.clone() {
            ensure!(index < entry_count, "a pixel has index {index}, but the palette has {entry_count} entries");
            index_data[index] = 1;
        }
        let inverses = self.invert_entries(&index_data);
        let entries = self.entries.chunks(self.entry_len());
        let is_ambiguous: Vec<_> = entries.map(|entry| inverses.get(entry) == Some(&Inverse::Ambiguous)).collect();
        if is_ambiguous.contains(&true) {
            let ambiguous_indices = indices.filter(|&index| is_ambiguous[index]);
            index_data.extend(ambiguous_indices.flat_map(|index| (index as u16).to_be_bytes()));
        }
        Ok(index_data)
    }

    /// The general case of [`look_up_colours`], for 16-bit indices and extra samples.
    fn expand_pixels(&self, indexed_pixels: &[u8], pixels: &mut [u8]) {
        let entry_len = self.entry_len();
        let outputs = pixels.chunks_mut(self.expanded_pixel_len());
        for (input, output) in indexed_pixels.chunks(self.indexed_pixel_len()).zip(outputs) {
            let (index, extra_samples) = input.split_at(count_sample_bytes(self.index));
            output[..entry_len].copy_from_slice(&self.entries[load_sample(index) as usize * entry_len..][..entry_len]);
            output[entry_len..].copy_from_slice(extra_samples);
        }
    }

    /// Maps the colour of each entry whose byte in `is_used` is not 0 to its index.
    fn invert_entries(&self, is_used: &[u8]) -> HashMap<&[u8], Inverse> {
        let mut inverses = HashMap::new();
        for (index, entry) in
            self.entries.chunks(self.entry_len()).enumerate().filter(|&(index, _)| is_used[index] != 0)
        {
            let inverse = Inverse::Index(index as u16);
            inverses.entry(entry).and_modify(|existing| *existing = Inverse::Ambiguous).or_insert(inverse);
        }
        inverses
    }

    fn make_indexer<'a>(&'a self, index_data: &'a [u8]) -> Option<Indexer<'a>> {
        let mut stored_indices = BufReader::new(ZlibDecoder::new(index_data));
        let mut is_used = vec![0; self.entries.len() / self.entry_len()];
        stored_indices.read_exact(&mut is_used).ok()?;
        Some(Indexer {
            palette: self,
            inverses: self.invert_entries(&is_used),
            cache: vec![None; 1 << CACHE_BITS],
            stored_indices,
        })
    }

    /// Reads all of `pixels` to check that `index_data` restores the index of every pixel. It does not after lossy
    /// coding or a reduction.
    pub fn can_restore_indices(&self, index_data: &[u8], pixels: &mut dyn PixelSource) -> Result<bool> {
        let Some(mut indexer) = self.make_indexer(index_data) else { return Ok(false) };
        let mut is_restorable = true;
        pixels.read_strips(&mut |strip| {
            is_restorable = is_restorable && indexer.convert_pixels(strip).is_some();
            Ok(())
        })?;
        Ok(is_restorable && indexer.stored_indices.bytes().next().is_none())
    }

    /// Passes `pixels` to `sink` with an index for each colour. It requires [`Self::can_restore_indices`].
    pub fn restore_indices(
        &self,
        index_data: &[u8],
        pixels: &mut dyn PixelSource,
        sink: &mut SampleSink,
    ) -> Result<()> {
        let mut indexer = self.make_indexer(index_data);
        pixels.read_strips(&mut |strip| {
            let indexed_pixels = indexer.as_mut().and_then(|indexer| indexer.convert_pixels(strip));
            sink(&indexed_pixels.context("the input changed while it was decoded")?)
        })
    }
}

/// The colours of an image whose indices are in memory. Those are needed before the first row, for the metadata.
struct PaletteRows {
    palette: Palette,
    indices: Raster,
    /// The offset of the next row in the bytes of `indices`.
    offset: usize,
}

impl RowReader for PaletteRows {
    fn read_rows(&mut self, pixels: &mut [u8]) -> Result<()> {
        let palette = &self.palette;
        let indexed_len = pixels.len() / palette.expanded_pixel_len() * palette.indexed_pixel_len();
        let indexed_pixels = &self.indices.bytes()[self.offset..][..indexed_len];
        match (palette.indexed_pixel_len(), palette.entry_len()) {
            (1, 3) => look_up_colours::<3>(indexed_pixels, &palette.entries, pixels),
            (1, 4) => look_up_colours::<4>(indexed_pixels, &palette.entries, pixels),
            (1, 6) => look_up_colours::<6>(indexed_pixels, &palette.entries, pixels),
            _ => palette.expand_pixels(indexed_pixels, pixels),
        }
        self.offset += indexed_len;
        Ok(())
    }

    fn rewind(&mut self) -> Result<()> {
        self.offset = 0;
        Ok(())
    }
}

/// Fills `pixels` with the entries of `ENTRY_LEN` bytes that the 8-bit `indices` select.
fn look_up_colours<const ENTRY_LEN: usize>(indices: &[u8], entries: &[u8], pixels: &mut [u8]) {
    let entries = entries.as_chunks::<ENTRY_LEN>().0;
    for (pixel, &index) in pixels.as_chunks_mut().0.iter_mut().zip(indices) {
        *pixel = entries[usize::from(index)];
    }
}

/// Converts colours back to palette indices.
struct Indexer<'a> {
    palette: &'a Palette,
    inverses: HashMap<&'a [u8], Inverse>,
    /// A direct-mapped cache of colours, which avoids the hash map lookup for most pixels.
    cache: Vec<Option<(u64, Inverse)>>,
    /// The indices of the remaining pixels whose colours are ambiguous.
    stored_indices: BufReader<ZlibDecoder<&'a [u8]>>,
}

impl Indexer<'_> {
    /// Returns `None` if a pixel's colour is not in the palette.
    fn convert_pixels(&mut self, pixels: &[u8]) -> Option<Vec<u8>> {
        match self.palette.entry_len() {
            3 => self.convert_pixels_as::<3>(pixels),
            4 => self.convert_pixels_as::<4>(pixels),
            _ => self.convert_pixels_as::<6>(pixels),
        }
    }

    fn convert_pixels_as<const ENTRY_LEN: usize>(&mut self, pixels: &[u8]) -> Option<Vec<u8>> {
        let palette = self.palette;
        if palette.indexed_pixel_len() == 1 {
            let mut indices = vec![0; pixels.len() / ENTRY_LEN];
            for (index, colour) in indices.iter_mut().zip(pixels.as_chunks::<ENTRY_LEN>().0) {
                *index = self.find_index(colour)? as u8;
            }
            return Some(indices);
        }
        let pixels = pixels.chunks(palette.expanded_pixel_len());
        let mut indexed_pixels = vec![0; pixels.len() * palette.indexed_pixel_len()];
        for (pixel, output) in pixels.zip(indexed_pixels.chunks_mut(palette.indexed_pixel_len())) {
            let (colour, extra_samples) = pixel.split_first_chunk::<ENTRY_LEN>()?;
            let (index, output_extra_samples) = output.split_at_mut(count_sample_bytes(palette.index));
            store_sample(self.find_index(colour)?.into(), index);
            output_extra_samples.copy_from_slice(extra_samples);
        }
        Some(indexed_pixels)
    }

    #[inline]
    fn find_index<const ENTRY_LEN: usize>(&mut self, colour: &[u8; ENTRY_LEN]) -> Option<u16> {
        let mut key = [0; 8];
        key[..ENTRY_LEN].copy_from_slice(colour);
        let key = u64::from_le_bytes(key);
        let slot = &mut self.cache[(key.wrapping_mul(HASH_MULTIPLIER) >> (u64::BITS - CACHE_BITS)) as usize];
        let inverse = match *slot {
            Some((cached_key, inverse)) if cached_key == key => inverse,
            _ => slot.insert((key, *self.inverses.get(&colour[..])?)).1,
        };
        if let Inverse::Index(index) = inverse {
            return Some(index);
        }
        let mut bytes = [0; 2];
        self.stored_indices.read_exact(&mut bytes).ok()?;
        let index = u16::from_be_bytes(bytes);
        (self.palette.entries.as_chunks().0.get(usize::from(index)) == Some(colour)).then_some(index)
    }
}
