//! How DPX stores samples in words, which have the file's byte order.

use crate::formats::byte_order::ByteOrder;
use anyhow::{Result, bail};
use jphast::Format;

const MASK_10_BITS: u32 = 0x3FF;
const MASK_12_BITS: u16 = 0xFFF;

#[derive(Clone, Copy)]
pub enum Packing {
    Bytes,
    /// One sample in each 16-bit word: `mask` after shifting right by `shift`.
    Halfwords {
        shift: u32,
        mask: u16,
    },
    /// Three 10-bit samples in each 32-bit word, above `shift` bits of padding.
    Triples {
        shift: u32,
        is_first_lowest: bool,
    },
    /// Samples without padding, from the lowest bit of each 32-bit word.
    Packed {
        depth: u32,
    },
}

impl Packing {
    /// `method` is the header's field: 0 for packed, 1 for padding in the low bits, and 2 for padding in the high bits.
    pub fn new(depth: u8, method: u32, format: &Format) -> Result<Self> {
        // FFmpeg, ImageMagick and GraphicsMagick all reverse the order in a word for a single component.
        let is_first_lowest = format.components.len() == 1;
        Ok(match (depth, method) {
            (8, _) => Self::Bytes,
            (16, _) => Self::Halfwords { shift: 0, mask: u16::MAX },
            (10 | 12, 0) => Self::Packed { depth: depth.into() },
            (10, 1) => Self::Triples { shift: 2, is_first_lowest },
            (10, 2) => Self::Triples { shift: 0, is_first_lowest },
            (12, 1) => Self::Halfwords { shift: 4, mask: MASK_12_BITS },
            (12, 2) => Self::Halfwords { shift: 0, mask: MASK_12_BITS },
            (10 | 12, _) => bail!("packing {method} is not supported, expected 0, 1 or 2"),
            _ => bail!("a depth of {depth} bits is not supported, expected 8, 10, 12 or 16"),
        })
    }

    /// The bytes of an unpacked sample.
    pub fn sample_len(self) -> usize {
        if matches!(self, Self::Bytes) { 1 } else { 2 }
    }

    /// Returns the number of samples in a word. It does not apply to [`Self::Packed`].
    pub fn count_word_samples(self) -> usize {
        if matches!(self, Self::Triples { .. }) { 3 } else { 1 }
    }

    /// Returns the bytes of the words that hold `sample_count` samples.
    pub fn count_stored_bytes(self, sample_count: u64) -> u64 {
        match self {
            Self::Bytes => sample_count,
            Self::Halfwords { .. } => 2 * sample_count,
            Self::Triples { .. } => 4 * sample_count.div_ceil(3),
            Self::Packed { depth } => 4 * (sample_count * u64::from(depth)).div_ceil(32),
        }
    }

    /// Fills `samples` from the start of `stored`, which it may change. Returns the union of the padding bits.
    pub fn unpack(self, stored: &mut [u8], byte_order: ByteOrder, samples: &mut [u8]) -> u32 {
        match self {
            Self::Bytes => samples.copy_from_slice(&stored[..samples.len()]),
            Self::Halfwords { shift, mask } => {
                byte_order.convert_samples(stored, 2);
                return unpack_halfwords(stored.as_chunks().0, shift, mask, samples.as_chunks_mut().0).into();
            }
            Self::Triples { shift, is_first_lowest } => {
                let shifts = if is_first_lowest { [0, 10, 20] } else { [20, 10, 0] }.map(|position| position + shift);
                byte_order.convert_samples(stored, 4);
                return unpack_triples(stored.as_chunks().0, shifts, samples.as_chunks_mut().0);
            }
            Self::Packed { depth } => {
                byte_order.convert_samples(stored, 4);
                ByteOrder::LittleEndian.convert_samples(stored, 4);
                let unpack = if depth == 10 { unpack_bit_stream::<10> } else { unpack_bit_stream::<12> };
                unpack(stored, samples.as_chunks_mut().0);
            }
        }
        0
    }
}

/// Returns the union of the padding bits.
fn unpack_halfwords(words: &[[u8; 2]], shift: u32, mask: u16, samples: &mut [[u8; 2]]) -> u16 {
    let mut all_bits = 0;
    for (sample, word) in samples.iter_mut().zip(words) {
        let word = u16::from_ne_bytes(*word);
        all_bits |= word;
        *sample = (word >> shift & mask).to_ne_bytes();
    }
    all_bits & !(mask << shift)
}

/// Returns the union of the padding bits, which include the unused samples of the last word.
fn unpack_triples(words: &[[u8; 4]], shifts: [u32; 3], samples: &mut [[u8; 2]]) -> u32 {
    let unpack_word = |word: u32| shifts.map(|shift| ((word >> shift & MASK_10_BITS) as u16).to_ne_bytes());
    let (triples, remainder) = samples.as_chunks_mut::<3>();
    let mut all_bits = 0;
    for (triple, word) in triples.iter_mut().zip(words) {
        let word = u32::from_ne_bytes(*word);
        all_bits |= word;
        *triple = unpack_word(word);
    }
    let select_padding = |word, shifts: &[u32]| shifts.iter().fold(word, |bits, shift| bits & !(MASK_10_BITS << shift));
    let mut padding_bits = select_padding(all_bits, &shifts);
    if !remainder.is_empty() {
        let word = u32::from_ne_bytes(words[triples.len()]);
        remainder.copy_from_slice(&unpack_word(word)[..remainder.len()]);
        padding_bits |= select_padding(word, &shifts[..remainder.len()]);
    }
    padding_bits
}

/// Unpacks samples of `DEPTH` bits from the little-endian `bytes`, four at a time, because those end at a byte boundary.
fn unpack_bit_stream<const DEPTH: usize>(bytes: &[u8], samples: &mut [[u8; 2]]) {
    let unpack_group =
        |bits: u64| [0, 1, 2, 3].map(|index| ((bits >> (index * DEPTH)) as u16 % (1 << DEPTH)).to_ne_bytes());
    let load_group = |index: usize| {
        let group = &bytes[index * DEPTH / 2..];
        match group.first_chunk() {
            Some(group) => u64::from_le_bytes(*group),
            None => group.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        }
    };
    let (groups, remainder) = samples.as_chunks_mut::<4>();
    for (index, group) in groups.iter_mut().enumerate() {
        *group = unpack_group(load_group(index));
    }
    remainder.copy_from_slice(&unpack_group(load_group(groups.len()))[..remainder.len()]);
}
