//! Bit stuffing and unstuffing as separate passes over a stream.
//!
//! Stuffed bytes are rare, so both directions copy full vectors at a constant bit offset until they find one. The next
//! run starts after that byte, at the new bit offset.

use super::packing::{PackedBits, read_bits_at};
use crate::block::bits::{BitWriter, initial_previous_byte, is_stuffed_byte};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector};

/// Returns the mask of the `bytes` that can cause stuffing in their successor: see [`is_stuffed_byte`].
#[inline(always)]
fn find_triggers<S: SimdBackend, const IS_FORWARD: bool>(bytes: Vector<S, 8>) -> Vector<S, 8> {
    // The XOR turns the signed comparison into `bytes > 0x8F`.
    if IS_FORWARD { bytes.eq(0xFF) } else { (bytes ^ 0x80).gt(0x0F) }
}

/// Returns the mask of the `bytes` that are stuffed if they follow a trigger.
#[inline(always)]
fn find_stuffable<S: SimdBackend, const IS_FORWARD: bool>(bytes: Vector<S, 8>) -> Vector<S, 8> {
    if IS_FORWARD { !Vector::zero(bytes.backend()) } else { (bytes | 0x80).eq(0xFF) }
}

/// Loads one vector from bit `shift` of `source`, for a `shift` of 0 to 8.
#[inline(always)]
fn load_shifted<S: SimdBackend>(backend: S, source: &[u8], shift: u32) -> Vector<S, 8> {
    // The second load supplies the top bits of each 64-bit lane.
    let source = &source[..=Vector::<S, 8>::LEN];
    let low_bits = Vector::<S, 64>::load(backend, source) >> shift;
    (low_bits | (Vector::load(backend, &source[1..]) << (8 - shift))).cast()
}

/// Writes `input` with stuffing. `writer` must have no pending bits, and one vector of capacity after the stream's end.
#[inline(always)]
pub(super) fn write_stuffed<S: SimdBackend, const IS_FORWARD: bool>(
    backend: S,
    input: PackedBits,
    writer: &mut BitWriter<IS_FORWARD>,
) {
    let PackedBits { bytes: unstuffed, bit_count } = input;
    let mut bit_position = 0;
    while bit_count - bit_position >= 8 {
        let max_len = (bit_count - bit_position) / 8;
        let run_len = write_run(backend, &unstuffed[bit_position / 8..], bit_position as u32 % 8, max_len, writer);
        if run_len > 0 {
            bit_position += 8 * run_len;
            writer.len += run_len;
            writer.previous_byte = read_bits_at(unstuffed, bit_position - 8) as u8;
        }
        if run_len < max_len {
            writer.push_byte(read_bits_at(unstuffed, bit_position) as u8 & 0x7F);
            bit_position += 7;
        }
    }
    writer.write_bits(read_bits_at(unstuffed, bit_position) as u32, (bit_count - bit_position) as u32);
}

/// Copies the bytes from bit `shift` of `source` to the free part of `writer`. Returns the number of bytes before the
/// first that needs stuffing, or `max_len` if that is less. It may copy up to one vector more.
#[inline(always)]
fn write_run<S: SimdBackend, const IS_FORWARD: bool>(
    backend: S,
    source: &[u8],
    shift: u32,
    max_len: usize,
    writer: &mut BitWriter<IS_FORWARD>,
) -> usize {
    let vector_len = Vector::<S, 8>::LEN;
    let mut follows_trigger = u64::from(is_stuffed_byte(IS_FORWARD, writer.previous_byte, 0xFF));
    let mut offset = 0;
    loop {
        let bytes = load_shifted(backend, &source[offset..], shift);
        if IS_FORWARD {
            bytes.store(&mut writer.region[writer.len + offset..]);
        } else {
            let end = writer.region.len() - writer.len - offset;
            bytes.reverse().store(&mut writer.region[end - vector_len..]);
        }
        let triggers = find_triggers::<S, IS_FORWARD>(bytes).bitmask();
        let stuffed_mask = (triggers << 1 | follows_trigger) & find_stuffable::<S, IS_FORWARD>(bytes).bitmask();
        if stuffed_mask != 0 || offset + vector_len >= max_len {
            return max_len.min(offset + stuffed_mask.trailing_zeros() as usize);
        }
        follows_trigger = triggers >> (vector_len - 1);
        offset += vector_len;
    }
}

/// Returns the number of bytes that contain `bit_count` data bits if every byte is stuffed.
pub(super) const fn max_stuffed_len(bit_count: usize) -> usize {
    bit_count.div_ceil(7)
}

/// The bytes that [`remove_stuffing`] needs before its input: one, rounded up so that the input is aligned.
pub(super) const LEADING_PADDING: usize = MAX_VECTOR_BYTES;

/// Removes the stuffing from the `len` bytes at `staging_buffer[LEADING_PADDING..]`, which must be in stream order.
/// Returns the number of bits written to `output`. Both buffers need one vector of padding at the end.
#[inline(always)]
pub(super) fn remove_stuffing<S: SimdBackend, const IS_FORWARD: bool>(
    backend: S,
    staging_buffer: &mut [u8],
    len: usize,
    output: &mut [u8],
) -> usize {
    staging_buffer[LEADING_PADDING - 1] = initial_previous_byte(IS_FORWARD);
    let mut offset = 0;
    let mut bit_count = 0;
    while offset < len {
        // `source[0]` is the byte before the run.
        let source = &staging_buffer[LEADING_PADDING - 1 + offset..];
        let destination = &mut output[bit_count / 8..];
        let shift = bit_count as u32 % 8;
        let first_byte = destination[0] & !(0xFF << shift) | source[1] << shift;
        let max_len = len - offset;
        let full_byte_count = read_run::<S, IS_FORWARD>(backend, source, shift, max_len, destination);
        // The run includes the stuffed byte that ends it.
        let run_len = max_len.min(full_byte_count + 1);
        destination[0] = first_byte;
        destination[run_len] = (u32::from(source[run_len]) << shift >> 8) as u8;
        bit_count += 8 * full_byte_count + 7 * (run_len - full_byte_count);
        offset += run_len;
    }
    bit_count
}

/// Copies `source[1..]` to bit `shift` of `destination`. Returns the number of bytes before the first stuffed one, or
/// `max_len` if that is less. It copies that stuffed byte too, and may copy up to one vector more.
#[inline(always)]
fn read_run<S: SimdBackend, const IS_FORWARD: bool>(
    backend: S,
    source: &[u8],
    shift: u32,
    max_len: usize,
    destination: &mut [u8],
) -> usize {
    let vector_len = Vector::<S, 8>::LEN;
    let mut offset = 0;
    loop {
        let window = &source[offset..][..=vector_len];
        let triggers = find_triggers::<S, IS_FORWARD>(Vector::load(backend, window));
        let stuffed_mask = (triggers & find_stuffable::<S, IS_FORWARD>(Vector::load(backend, &window[1..]))).bitmask();
        load_shifted(backend, window, 8 - shift).store(&mut destination[offset..]);
        if stuffed_mask != 0 || offset + vector_len >= max_len {
            return max_len.min(offset + stuffed_mask.trailing_zeros() as usize);
        }
        offset += vector_len;
    }
}
