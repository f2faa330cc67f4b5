//! The vector cleanup pass encoder, with one quad in each lane.
//!
//! A quad's code depends only on sample values, not on the code of another quad. The quads are therefore stored as one
//! linear array in raster order, and each step runs over the entire array, which fills the vectors for any block shape:
//!
//! 1. [`LinearSamples::copy_block`] finds the maximum magnitude, which selects the narrowest possible lanes.
//! 2. [`MagSgnValues::convert_samples`] converts the samples to MagSgn values.
//! 3. [`classify_quads`] computes each quad's c_q, U_q and u_q.
//! 4. [`pack_vlc`] and [`pack_magsgn`] concatenate the bits, and [`write_stuffed`] adds the stuffing.

use super::classify::{QuadFields, classify_quads};
use super::encode_magsgn::pack_magsgn;
use super::encode_vlc::{encode_mel, pack_mel_symbols, pack_vlc};
use super::packing::BitPacker;
use super::quad_values::{LinearSamples, MagSgnValues, QuadLayout};
use super::stuffing::write_stuffed;
use super::{MAGSGN_CAPACITY, max_lane_exponent};
use crate::Simd;
use crate::block::segment::CleanupStreams;
use crate::block::{Block, Coding, Coefficient, Shape, Slot};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, dispatch};

/// The maximum [`QuadLayout::pitch`] with which 8-bit lanes can count columns.
const MAX_8_BIT_PITCH: usize = 64;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::block) struct EncodeScratch {
    samples: LinearSamples,
    magsgn_values: MagSgnValues,
    quads: QuadFields,
    /// The unstuffed MagSgn stream.
    magsgn: [u8; MAGSGN_CAPACITY],
    /// The unstuffed VLC stream.
    vlc: [u8; 2048 + 2 * MAX_VECTOR_BYTES],
    /// The MEL symbols, one bit each.
    mel_symbols: [u8; 4 * MAX_VECTOR_BYTES],
}

/// The lane width in which a block's samples are processed.
#[derive(Clone, Copy)]
enum LaneWidth {
    Bits8,
    Bits16,
    Bits32,
}

/// Evaluates `$body` with the constant `$bits` set to the number of bits of the [`LaneWidth`] `$width`.
macro_rules! with_lane_bits {
    ($width:expr, $bits:ident => $body:expr) => {
        match $width {
            LaneWidth::Bits8 => with_lane_bits!(@define $bits = 8 => $body),
            LaneWidth::Bits16 => with_lane_bits!(@define $bits = 16 => $body),
            LaneWidth::Bits32 => with_lane_bits!(@define $bits = 32 => $body),
        }
    };
    (@define $bits:ident = $count:literal => $body:expr) => {{
        const $bits: usize = $count;
        $body
    }};
}

impl LaneWidth {
    /// Returns the narrowest lanes for magnitudes with the bit length of `magnitude_bits`, if any are wide enough.
    #[inline(always)]
    fn select(magnitude_bits: u32, layout: QuadLayout) -> Option<Self> {
        let fits = |lane_bits| magnitude_bits < 1 << (max_lane_exponent(lane_bits) - 1);
        if fits(8) && layout.pitch <= MAX_8_BIT_PITCH {
            Some(Self::Bits8)
        } else if fits(16) {
            Some(Self::Bits16)
        } else {
            fits(32).then_some(Self::Bits32)
        }
    }
}

/// Writes the cleanup segment to the start of `slot`. `BITS` must be the size of `T`. Returns Lcup, or `None` if the
/// portable coder is required.
#[inline(always)]
pub(in crate::block) fn encode_cleanup<S: SimdBackend, const BITS: usize, T: Coefficient>(
    backend: S,
    simd: Simd,
    scratch: &mut EncodeScratch,
    block: &Block<&[T]>,
    coding: Coding,
    slot: &mut Slot,
) -> Option<usize> {
    let layout = QuadLayout::new(block.shape);
    let magnitude_bits = scratch.samples.copy_block::<S, BITS, T>(backend, block, layout);
    if !coding.is_significant(magnitude_bits).ok()? {
        return Some(0);
    }
    let lane_width = LaneWidth::select(magnitude_bits, layout)?;
    let EncodeScratch { samples, magsgn_values, .. } = scratch;
    let plane = coding.cleanup_plane.into();
    with_lane_bits!(lane_width, LANE_BITS => {
        magsgn_values.convert_samples::<S, LANE_BITS, T>(backend, samples, plane, layout);
    });
    encode_values(simd, scratch, block.shape, lane_width, slot)
}

/// Encodes `scratch.magsgn_values`. It is a separate function so that all sample types share its code.
#[inline(never)]
fn encode_values(
    simd: Simd,
    scratch: &mut EncodeScratch,
    shape: Shape,
    lane_width: LaneWidth,
    slot: &mut Slot,
) -> Option<usize> {
    dispatch!(simd, backend => Some(write_streams(backend, scratch, QuadLayout::new(shape), lane_width, slot)), else None)
}

#[inline(always)]
fn write_streams<S: SimdBackend>(
    backend: S,
    scratch: &mut EncodeScratch,
    layout: QuadLayout,
    lane_width: LaneWidth,
    slot: &mut Slot,
) -> usize {
    let EncodeScratch { magsgn_values: values, quads, .. } = scratch;
    with_lane_bits!(lane_width, BITS => classify_quads::<S, BITS>(backend, values, layout, quads));
    let mut streams = CleanupStreams::new(slot);

    let mut mel_symbols = BitPacker::new(&mut scratch.mel_symbols);
    pack_mel_symbols(backend, quads, layout, &mut mel_symbols);
    encode_mel(mel_symbols.finish(), &mut streams.mel);

    let mut vlc = BitPacker::new(&mut scratch.vlc);
    pack_vlc(backend, quads, layout, &mut vlc);
    write_stuffed(backend, vlc.finish(), &mut streams.vlc);

    let mut magsgn = BitPacker::new(&mut scratch.magsgn);
    with_lane_bits!(lane_width, BITS => pack_magsgn::<S, BITS>(backend, values, quads, layout, &mut magsgn));
    write_stuffed(backend, magsgn.finish(), &mut streams.magsgn);
    streams.terminate().concatenate_streams(slot)
}
