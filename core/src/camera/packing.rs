//! The bit packings of a sensor's lines.

use crate::simd::pair::I16Pair;
use crate::simd::unrolled;

/// The number of bytes that four samples of RAW10 occupy.
pub(super) const RAW10_LEN: usize = Packing::Raw10.len(4);
/// The number of bytes that four samples of RAW12 occupy.
pub(super) const RAW12_LEN: usize = Packing::Raw12.len(4);

/// How the samples of a line are packed into bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Packing {
    /// One byte for each sample.
    U8,
    /// MIPI CSI-2 RAW10: the high eight bits of four samples, then a byte with their low two bits, first sample lowest.
    Raw10,
    /// MIPI CSI-2 RAW12: the high eight bits of two samples, then a byte with their low four bits, first sample lowest.
    Raw12,
    /// Two bytes for each sample, little-endian.
    U16,
    /// Two bytes for each sample, big-endian.
    U16BigEndian,
    /// MIPI CSI-2 RAW14: the high eight bits of four samples, then three bytes with their low six bits, first sample
    /// lowest.
    Raw14,
    /// A little-endian 16-bit word for each RGB pixel: red in the top five bits, then six of green and five of blue.
    /// Each is widened to [`Setup::depth`](super::Setup::depth) bits, 6 to 8, by repeating its high bits.
    Rgb565,
    /// Like [`Self::Rgb565`], but big-endian.
    Rgb565BigEndian,
}

impl Packing {
    /// Returns the maximum depth of a sample.
    pub const fn bits(self) -> u8 {
        match self {
            Self::U8 | Self::Rgb565 | Self::Rgb565BigEndian => 8,
            Self::Raw10 => 10,
            Self::Raw12 => 12,
            Self::Raw14 => 14,
            Self::U16 | Self::U16BigEndian => 16,
        }
    }

    /// Returns the number of bytes that `sample_count` samples occupy, rounded up to complete groups.
    pub const fn len(self, sample_count: usize) -> usize {
        let (group_sample_count, group_len) = match self {
            Self::U8 => (1, 1),
            Self::Raw10 => (4, 5),
            Self::Raw12 => (2, 3),
            Self::Raw14 => (4, 7),
            Self::U16 | Self::U16BigEndian => (1, 2),
            Self::Rgb565 | Self::Rgb565BigEndian => (3, 2),
        };
        sample_count.div_ceil(group_sample_count) * group_len
    }

    pub(super) const fn is_rgb565(self) -> bool {
        matches!(self, Self::Rgb565 | Self::Rgb565BigEndian)
    }

    /// Unpacks `bytes`, which hold complete groups of four samples, to the start of `samples`.
    #[inline(never)]
    pub(super) fn unpack(self, bytes: &[u8], samples: &mut [u16]) {
        let words = bytes.as_chunks().0.iter();
        let read_word = |&word: &[u8; 2]| match self {
            Self::U16BigEndian | Self::Rgb565BigEndian => u16::from_be_bytes(word),
            _ => u16::from_le_bytes(word),
        };
        match self {
            Self::U8 => samples.iter_mut().zip(bytes).for_each(|(sample, &byte)| *sample = byte.into()),
            Self::U16 | Self::U16BigEndian => {
                samples.iter_mut().zip(words).for_each(|(sample, word)| *sample = read_word(word));
            }
            Self::Rgb565 | Self::Rgb565BigEndian => {
                let pixels = samples.as_chunks_mut().0.iter_mut();
                pixels.zip(words).for_each(|(pixel, word)| *pixel = widen_rgb565(read_word(word)));
            }
            Self::Raw10 => unpack_groups(bytes, samples, interleave_pairs::<RAW10_LEN>),
            Self::Raw12 => unpack_groups(bytes, samples, interleave_pairs::<RAW12_LEN>),
            Self::Raw14 => unpack_groups(bytes, samples, unpack_raw14),
        }
    }
}

/// Returns the red, green and blue of `word` with 8 bits each.
fn widen_rgb565(word: u16) -> [u16; 3] {
    let widen = |value: u16, bit_count: u32| value << (8 - bit_count) | value >> (2 * bit_count - 8);
    [widen(word >> 11, 5), widen(word >> 5 & 63, 6), widen(word & 31, 5)]
}

#[inline(always)]
fn unpack_groups<const LEN: usize>(bytes: &[u8], samples: &mut [u16], unpack: impl Fn(&[u8; LEN]) -> [u16; 4]) {
    samples.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0).for_each(|(samples, group)| *samples = unpack(group));
}

#[inline(always)]
fn interleave_pairs<const LEN: usize>(group: &[u8; LEN]) -> [u16; 4] {
    let [even, odd] = unpack_sample_pairs(group).map(I16Pair::to_lanes);
    [even[0], odd[0], even[1], odd[1]].map(i16::cast_unsigned)
}

/// Returns the even and the odd samples among the four of RAW10 or RAW12 in `group`. It works on two at a time.
#[inline(always)]
pub(super) fn unpack_sample_pairs<const LEN: usize>(group: &[u8; LEN]) -> [I16Pair; 2] {
    const BOTH_LANES: u32 = 0x0001_0001;
    let read_word = |offset: usize| u32::from_le(bytemuck::pod_read_unaligned(&group[offset..offset + 4]));
    let low_bit_count = 2 * (LEN - 4);
    // Each lane gets the high bytes of an even and an odd sample, and their low bits from `low_offset` up.
    let (high_bytes, low_bits, low_offset) = if LEN == RAW10_LEN {
        (read_word(0), u32::from(group[4]) * (1 | 1 << 12), 0)
    } else {
        let [first, second] = [read_word(0), read_word(2)];
        (first & 0xFFFF | second << 8 & 0xFFFF_0000, first >> 8 & 0xFFFF | second & 0xFFFF_0000, 8)
    };
    unrolled!(parity in [0, 1] => {
        let high = high_bytes >> (8 * parity) & (0xFF * BOTH_LANES);
        let low = low_bits >> (low_offset + low_bit_count * parity) & (((1 << low_bit_count) - 1) * BOTH_LANES);
        let word = high << low_bit_count | low;
        I16Pair::from_lanes([word as i16, (word >> 16) as i16])
    })
}

fn unpack_raw14(group: &[u8; 7]) -> [u16; 4] {
    let low_bits = u32::from_le_bytes([group[4], group[5], group[6], 0]);
    core::array::from_fn(|index| u16::from(group[index]) << 6 | (low_bits >> (6 * index) & 63) as u16)
}
