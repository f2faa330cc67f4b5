//! The layout and the termination of the bit streams in an HT set's two segments (T.814 7.1).
//!
//! ```text
//! cleanup     | MagSgn ->      | MEL ->       <- VLC | 12 bits of Scup |
//!             0                Pcup = Lcup - Scup                   Lcup
//! refinement  | SigProp ->                <- MagRef |
//! ```

use super::bits::{BACKWARD, BitWriter, FORWARD};
use super::quad::BitString;
use super::{Error, mel};
use crate::{Output, OutputFull};

/// The length of a [`Slot`] in bytes.
pub const SLOT_LEN: usize = 20549;

/// An output buffer that is large enough for the segments of any block of up to 31 bit-planes.
///
/// As in the reference CUDA kernel, MagSgn grows forward from byte 0, MEL forward from byte 17477, and VLC backward
/// from the end. MEL needs at most 256 bytes and VLC at most 2050, so they never overlap.
pub type Slot = [u8; SLOT_LEN];

/// The bytes at the end of a slot that are reserved for MEL and VLC. The MagSgn region before them may be shorter for
/// a smaller block.
pub(crate) const SUFFIX_CAPACITY: usize = SLOT_LEN - compute_max_magsgn_len(31);
/// The maximum number of bit-planes that the encoder supports.
pub(super) const MAX_I64_BIT_PLANES: u8 = 37;
/// The slot length for [`MAX_I64_BIT_PLANES`] bit-planes.
pub(super) const I64_SLOT_LEN: usize = compute_max_magsgn_len(MAX_I64_BIT_PLANES) + SUFFIX_CAPACITY;
const MEL_CAPACITY: usize = 257;

// The limits of T.814 on the segment lengths.
const MAX_LCUP: usize = 65534;
const MAX_SCUP: usize = 4079;
const MAX_LREF: usize = 2046;

/// The first four bits of the VLC stream, which the low nibble of Scup replaces. Readers treat them as 1111.
pub(super) const SCUP_NIBBLE: BitString = BitString { bits: 0xF, len: 4 };

/// The placeholder for all 12 bits of Scup: the last byte of the cleanup segment, followed by the low nibble.
pub const SCUP_PLACEHOLDER: BitString = BitString { bits: 0xFF, len: 8 }.concat(SCUP_NIBBLE);

/// Returns the maximum length of a block's MagSgn stream: `bit_planes + 1` bits for each of 4096 samples. Stuffed bytes
/// are never adjacent, so two bytes carry at least 15 bits.
const fn compute_max_magsgn_len(bit_planes: u8) -> usize {
    (2 * 4096 * (bit_planes as usize + 1)).div_ceil(15)
}

const _: () = assert!(compute_max_magsgn_len(31) == 17477 && compute_max_magsgn_len(MAX_I64_BIT_PLANES) == 20754);

/// Returns an upper bound on the total length of the cleanup segments of a `width` x `height` subband that is
/// partitioned into `block_columns` x `block_rows` code-blocks.
pub(crate) const fn compute_max_data_len(
    [width, height]: [u32; 2],
    [block_columns, block_rows]: [u32; 2],
    bit_planes: u8,
) -> u64 {
    let quad_count = (width as u64 / 2 + block_columns as u64).saturating_mul(height as u64 / 2 + block_rows as u64);
    // A quad has at most 15 VLC bits, 1.5 MEL symbols of 6 bits, and a U-VLC extension of 4 bits.
    let bits_per_quad = 15 + 9 + if bit_planes > 31 { 4 } else { 0 };
    let magsgn_bits = (width as u64 * height as u64).saturating_mul(bit_planes as u64 + 1);
    let total_bits = magsgn_bits.saturating_add(quad_count.saturating_mul(bits_per_quad));
    // Stuffing adds at most one bit to every 15, and termination less than 8 bytes to each block.
    let termination_len = (block_columns as u64 * block_rows as u64).saturating_mul(8);
    (total_bits.div_ceil(15) * 2).saturating_add(termination_len)
}

/// The segments of an HT set. All are empty for a block without significant samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segments<'a> {
    /// The cleanup segment.
    pub cleanup: &'a [u8],
    /// The refinement segment, in two parts because two packets may contribute to it. The encoder uses only the first.
    pub refinement: [&'a [u8]; 2],
}

impl<'a> Segments<'a> {
    /// Returns Lref, the length of the refinement segment.
    #[inline]
    pub const fn refinement_len(&self) -> usize {
        self.refinement[0].len() + self.refinement[1].len()
    }

    /// Writes the cleanup segment and then the refinement segment, as in a packet body.
    ///
    /// # Errors
    /// [`OutputFull`] if `output` cannot accept all the bytes.
    #[inline]
    pub fn write(&self, output: &mut impl Output) -> Result<(), OutputFull> {
        output.write(self.cleanup)?;
        if self.refinement_len() == 0 {
            return Ok(());
        }
        self.refinement.iter().try_for_each(|bytes| output.write(bytes))
    }

    pub(super) fn refinement_bytes(self) -> impl DoubleEndedIterator<Item = u8> {
        self.refinement[0].iter().chain(self.refinement[1]).copied()
    }

    /// Splits the cleanup segment at Pcup. Returns `None` if Lcup, Scup or Lref is out of range.
    pub(super) fn split_cleanup(self) -> Option<CleanupParts<'a>> {
        let lcup = self.cleanup.len();
        let scup = parse_suffix_len([lcup, self.refinement_len()], *self.cleanup.last_chunk()?)?;
        let (magsgn, suffix) = self.cleanup[..lcup - 1].split_at(lcup - scup);
        Some(CleanupParts { magsgn, suffix })
    }
}

/// Returns Scup of a cleanup segment of `lcup` bytes, which `read` copies from a given offset.
pub(super) fn read_suffix_len([lcup, lref]: [usize; 2], read: &dyn Fn(usize, &mut [u8])) -> Result<usize, Error> {
    let mut last_bytes = [0; 2];
    read(lcup.checked_sub(last_bytes.len()).ok_or(Error::CleanupLength { lcup })?, &mut last_bytes);
    parse_suffix_len([lcup, lref], last_bytes).ok_or(if lref > MAX_LREF {
        Error::RefinementLength { lref }
    } else if lcup <= MAX_LCUP {
        Error::SuffixLength { scup: decode_scup(last_bytes), lcup }
    } else {
        Error::CleanupLength { lcup }
    })
}

/// The two parts of a cleanup segment.
pub(super) struct CleanupParts<'a> {
    /// The bytes before Pcup.
    pub magsgn: &'a [u8],
    /// The MEL and VLC bytes from Pcup on, without the last byte, which contains only bits of Scup.
    pub suffix: &'a [u8],
}

/// Returns the Scup field of a cleanup segment that ends in the bytes `low` and `high`.
#[inline(always)]
fn decode_scup([low, high]: [u8; 2]) -> usize {
    usize::from(high) << 4 | usize::from(low & 15)
}

/// Returns Scup from the last two bytes of a cleanup segment, or `None` if Scup, `lcup` or `lref` is out of range.
#[inline(always)]
pub fn parse_suffix_len([lcup, lref]: [usize; 2], last_bytes: [u8; 2]) -> Option<usize> {
    let scup = decode_scup(last_bytes);
    (lcup <= MAX_LCUP && (2..=lcup.min(MAX_SCUP)).contains(&scup) && lref <= MAX_LREF).then_some(scup)
}

/// The three streams of a cleanup pass, each in its region of a slot.
pub(super) struct CleanupStreams<'a> {
    pub magsgn: BitWriter<'a, FORWARD>,
    pub mel: mel::MelWriter<'a>,
    pub vlc: BitWriter<'a, BACKWARD>,
}

/// The lengths of terminated streams that are still in their regions.
#[derive(Clone, Copy, Default)]
pub(super) struct CleanupStreamLens {
    pub magsgn: usize,
    pub mel: usize,
    pub vlc: usize,
}

/// Returns the regions of MagSgn, MEL and VLC.
#[inline(always)]
pub(super) fn split_slot(slot: &mut [u8]) -> [&mut [u8]; 3] {
    let (magsgn, suffix) = slot.split_at_mut(slot.len() - SUFFIX_CAPACITY);
    let (mel, vlc) = suffix.split_at_mut(MEL_CAPACITY);
    [magsgn, mel, vlc]
}

impl<'a> CleanupStreams<'a> {
    #[inline(always)]
    pub fn new(slot: &'a mut [u8]) -> Self {
        let [magsgn, mel, vlc] = split_slot(slot);
        let mut vlc = BitWriter::new(vlc);
        // The placeholder for the high 8 bits of Scup. The caller writes `SCUP_NIBBLE`.
        vlc.push_byte(0xFF);
        Self { magsgn: BitWriter::new(magsgn), mel: mel::MelWriter::new(mel), vlc }
    }

    /// Terminates the three streams, and overwrites the placeholder with Scup.
    #[inline(always)]
    pub fn terminate(self) -> CleanupStreamLens {
        let Self { mut magsgn, mut mel, mut vlc } = self;
        magsgn.pad_to_byte(0xFF);
        let (mel_tail, mel_mask) = mel.terminate_run();
        let vlc_tail = vlc.pending as u8;
        let vlc_mask = (1 << vlc.pending_bit_count) - 1;
        let fused = mel_tail | vlc_tail;
        // The incomplete bytes of MEL and VLC become one byte if that changes no used bit of either. That byte must
        // not be 0xFF, nor the one that receives the low nibble of Scup.
        let last_mel_byte = if mel_mask | vlc_mask == 0 {
            None
        } else if fused & mel_mask == mel_tail && fused & vlc_mask == vlc_tail && fused != 0xFF && vlc.len > 1 {
            Some(fused)
        } else {
            vlc.push_byte(vlc_tail);
            Some(mel_tail)
        };
        let mel_len = mel.finish(last_mel_byte);
        let scup = mel_len + vlc.len;
        let end = vlc.region.len();
        vlc.region[end - 1] = (scup >> 4) as u8;
        vlc.region[end - 2] = vlc.region[end - 2] & 0xF0 | scup as u8 & 15;
        // A final 0xFF is omitted from MagSgn, because the decoder appends one.
        let magsgn_len = magsgn.len - usize::from(magsgn.previous_byte == 0xFF);
        CleanupStreamLens { magsgn: magsgn_len, mel: mel_len, vlc: vlc.len }
    }
}

impl CleanupStreamLens {
    /// Returns Lcup.
    pub const fn lcup(self) -> usize {
        self.magsgn + self.mel + self.vlc
    }

    /// Moves MEL and VLC to directly after MagSgn, and returns Lcup.
    pub fn concatenate_streams(self, slot: &mut [u8]) -> usize {
        let mel_offset = slot.len() - SUFFIX_CAPACITY;
        slot.copy_within(mel_offset..mel_offset + self.mel, self.magsgn);
        let mut vlc_offset = slot.len() - self.vlc;
        let mut destination = self.magsgn + self.mel;
        // Without a C library, `memmove` needs four times as many instructions for misaligned bytes as this loop.
        while cfg!(target_os = "none")
            && let Some(&bytes) = slot[vlc_offset..].first_chunk::<16>()
        {
            slot[destination..][..16].copy_from_slice(&u128::from_ne_bytes(bytes).to_ne_bytes());
            vlc_offset += 16;
            destination += 16;
        }
        slot.copy_within(vlc_offset.., destination);
        self.lcup()
    }
}

/// Terminates SigProp and MagRef, and returns their lengths in bytes.
#[inline(always)]
pub(super) fn terminate_refinement(mut sigprop: BitWriter<FORWARD>, mut magref: BitWriter<BACKWARD>) -> [usize; 2] {
    sigprop.pad_to_byte(0);
    magref.pad_to_byte(0);
    // A segment may not end in 0xFF, and an empty one would mean that the passes are absent.
    if sigprop.previous_byte == 0xFF || sigprop.len + magref.len == 0 {
        sigprop.push_byte(0);
    }
    [sigprop.len, magref.len]
}

/// A stream that has been written and stuffed, but not terminated.
#[derive(Debug)]
pub struct UnterminatedStream<'a> {
    /// The buffer, with capacity for the termination bytes. MagSgn and SigProp grow forward from its start, and VLC
    /// and MagRef backward from its end.
    pub region: &'a mut [u8],
    /// The number of bits written, including stuffing bits. The unused bits of the last byte must be 0.
    pub bit_count: u32,
}

/// Encodes the first `symbol_count` bits of `symbols` as MEL, and terminates the cleanup pass. Returns the lengths of
/// MagSgn, MEL and VLC, which form the segment in that order.
#[inline(always)]
pub fn finish_cleanup(
    [magsgn, vlc]: [UnterminatedStream; 2],
    symbols: &[u32],
    symbol_count: u32,
    mel_region: &mut [u8],
) -> [usize; 3] {
    let mut mel = mel::MelWriter::new(mel_region);
    for i in 0..symbol_count.div_ceil(32) {
        mel.write_symbols(symbols[i as usize].into(), (symbol_count - 32 * i).min(32));
    }
    let CleanupStreamLens { magsgn, mel, vlc } = CleanupStreams {
        magsgn: BitWriter::resume(magsgn.region, magsgn.bit_count),
        mel,
        vlc: BitWriter::resume(vlc.region, vlc.bit_count),
    }
    .terminate();
    [magsgn, mel, vlc]
}

/// Terminates SigProp and MagRef, which form the refinement segment in that order, and returns their lengths.
#[inline(always)]
pub fn finish_refinement([sigprop, magref]: [UnterminatedStream; 2]) -> [usize; 2] {
    terminate_refinement(
        BitWriter::resume(sigprop.region, sigprop.bit_count),
        BitWriter::resume(magref.region, magref.bit_count),
    )
}

#[cfg(test)]
mod tests {
    use super::{Error, Segments, read_suffix_len};

    fn make_segments<'a>(cleanup: &'a [u8], refinement: &'a [u8]) -> Segments<'a> {
        Segments { cleanup, refinement: [refinement, &[]] }
    }

    #[test]
    fn splits_cleanup_segment_at_pcup() {
        let parts = make_segments(&[0xFD, 0x27, 0x73, 0x00], &[]).split_cleanup().expect("Scup is 3");
        assert_eq!(parts.magsgn, [0xFD]);
        assert_eq!(parts.suffix, [0x27, 0x73]);
    }

    #[test]
    fn reports_the_length_that_is_out_of_range() {
        let cases = [
            (make_segments(&[0], &[]), Error::CleanupLength { lcup: 1 }),
            (make_segments(&[2; 65535], &[]), Error::CleanupLength { lcup: 65535 }),
            (make_segments(&[0, 0x01, 0], &[]), Error::SuffixLength { scup: 1, lcup: 3 }),
            (make_segments(&[0, 0x04, 0], &[]), Error::SuffixLength { scup: 4, lcup: 3 }),
            (make_segments(&[0xFF; 5000], &[]), Error::SuffixLength { scup: 4095, lcup: 5000 }),
            (make_segments(&[0, 0x03, 0], &[0; 2047]), Error::RefinementLength { lref: 2047 }),
        ];
        for (segments, expected) in cases {
            assert!(segments.split_cleanup().is_none(), "accepted segments with the error: {expected}");
            let read = |offset: usize, bytes: &mut [u8]| bytes.copy_from_slice(&segments.cleanup[offset..]);
            assert_eq!(read_suffix_len([segments.cleanup.len(), segments.refinement_len()], &read), Err(expected));
        }
    }
}
