//! The reader and the writer of the four LSB-first bit streams (T.814 7.1): MagSgn and SigProp, which grow forward in
//! memory, and VLC and MagRef, which grow backward.
//!
//! Bit stuffing guarantees that 0xFF is never followed in memory by a byte above 0x8F, which would be a marker.

/// The direction of MagSgn and SigProp.
pub(super) const FORWARD: bool = true;
/// The direction of VLC and MagRef.
pub(super) const BACKWARD: bool = false;

/// Whether `byte` has a stuffing bit at the top and only 7 data bits. `previous` is the preceding byte in stream order.
#[inline(always)]
pub(super) const fn is_stuffed_byte(is_forward: bool, previous: u8, byte: u8) -> bool {
    if is_forward { previous == 0xFF } else { previous > 0x8F && byte & 0x7F == 0x7F }
}

/// Returns the value of `previous` for the first byte of a stream.
pub(super) const fn initial_previous_byte(is_forward: bool) -> u8 {
    if is_forward { 0 } else { 0xFF }
}

/// Writes a stuffed stream from the start (forward) or the end (backward) of `region`, which must be long enough.
pub(super) struct BitWriter<'a, const IS_FORWARD: bool> {
    pub region: &'a mut [u8],
    /// The number of complete bytes written.
    pub len: usize,
    pub previous_byte: u8,
    /// The low `pending_bit_count` bits are those of the incomplete byte.
    pub pending: u64,
    pub pending_bit_count: u32,
}

impl<'a, const IS_FORWARD: bool> BitWriter<'a, IS_FORWARD> {
    #[inline(always)]
    pub fn new(region: &'a mut [u8]) -> Self {
        Self { region, len: 0, previous_byte: initial_previous_byte(IS_FORWARD), pending: 0, pending_bit_count: 0 }
    }

    /// Creates a writer that appends to the `bit_count` bits, stuffing included, that `region` already contains.
    #[inline(always)]
    pub fn resume(region: &'a mut [u8], bit_count: u32) -> Self {
        let len = bit_count as usize / 8;
        let pending_bit_count = bit_count % 8;
        let mut writer = Self { len, pending_bit_count, ..Self::new(region) };
        if len > 0 {
            writer.previous_byte = *writer.byte_mut(len - 1);
        }
        if pending_bit_count > 0 {
            writer.pending = (*writer.byte_mut(len)).into();
        }
        writer
    }

    /// Returns the byte at `index` in stream order.
    #[inline(always)]
    fn byte_mut(&mut self, index: usize) -> &mut u8 {
        &mut self.region[if IS_FORWARD { index } else { self.region.len() - 1 - index }]
    }

    /// Appends the low `count` bits of `bits`. `count` must be at most 32.
    #[inline(always)]
    pub fn write_bits(&mut self, bits: u32, count: u32) {
        self.pending |= (u64::from(bits) & ((1 << count) - 1)) << self.pending_bit_count;
        self.pending_bit_count += count;
        loop {
            let data_bit_count = 8 - u32::from(is_stuffed_byte(IS_FORWARD, self.previous_byte, self.pending as u8));
            if self.pending_bit_count < data_bit_count {
                return;
            }
            self.push_byte(self.pending as u8 & (0xFF >> (8 - data_bit_count)));
            self.pending >>= data_bit_count;
            self.pending_bit_count -= data_bit_count;
        }
    }

    #[inline(always)]
    pub fn push_byte(&mut self, byte: u8) {
        *self.byte_mut(self.len) = byte;
        self.len += 1;
        self.previous_byte = byte;
    }

    /// Completes the incomplete byte, if there is one, with bits from `padding`.
    #[inline(always)]
    pub fn pad_to_byte(&mut self, padding: u8) {
        if self.pending_bit_count > 0 {
            let byte = self.pending as u8 | padding << self.pending_bit_count;
            self.push_byte(if is_stuffed_byte(IS_FORWARD, self.previous_byte, byte) { byte & 0x7F } else { byte });
            self.pending = 0;
            self.pending_bit_count = 0;
        }
    }
}

/// The maximum number of bits that a [`BitReader`] returns at a time. It then has at most 31 pending.
pub(super) const MAX_READ_BITS: u32 = 24;

/// The bits that a [`BitReader`] has taken from its bytes, and has not returned.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct BitReaderState {
    previous_byte: u32,
    pending: u32,
    pending_bit_count: u32,
    /// The number of zero bits appended to `pending` after the last byte.
    padding_bit_count: u32,
}

impl BitReaderState {
    pub const fn new(is_forward: bool) -> Self {
        let previous_byte = initial_previous_byte(is_forward) as u32;
        Self { previous_byte, pending: 0, pending_bit_count: 0, padding_bit_count: 0 }
    }

    #[inline(always)]
    pub const fn has_bits(&self, count: u32) -> bool {
        self.pending_bit_count >= count
    }

    /// Returns the pending bits, lowest first. The bits above them are 0, or the next ones of the stream.
    #[inline(always)]
    pub const fn pending(&self) -> u32 {
        self.pending
    }

    /// Consumes and returns `count` pending bits.
    #[inline(always)]
    pub const fn take_bits(&mut self, count: u32) -> u32 {
        let bits = self.pending & !(!0 << count);
        self.pending >>= count;
        self.pending_bit_count -= count;
        bits
    }

    /// Appends as many bytes of `word` as fit, from the lowest, and returns their count. That leaves at least
    /// [`MAX_READ_BITS`] pending. Returns `None` if any of the four bytes may be stuffed.
    #[inline(always)]
    pub const fn append_word(&mut self, is_forward: bool, word: u32) -> Option<usize> {
        // Adding 1 carries into the top bit of each byte whose low 7 bits are all 1.
        if ((word & 0x7F7F_7F7F) + 0x0101_0101) & 0x8080_8080 != 0 || (is_forward && self.previous_byte == 0xFF) {
            return None;
        }
        let added_bit_count = !self.pending_bit_count & 24;
        self.pending |= word << self.pending_bit_count;
        self.pending_bit_count += added_bit_count;
        // A forward stream depends only on whether that byte is 0xFF, and the previous value is not.
        if !is_forward && added_bit_count > 0 {
            self.previous_byte = word >> (added_bit_count - 8) & 0xFF;
        }
        Some(added_bit_count as usize / 8)
    }

    /// Whether any bit after the last byte has been consumed.
    pub const fn has_overrun(&self) -> bool {
        self.pending_bit_count < self.padding_bit_count
    }
}

/// Reads a stuffed stream from an iterator over its bytes in stream order. Returns zeros after the last byte.
pub(super) struct BitReader<Bytes, const IS_FORWARD: bool> {
    bytes: Bytes,
    pub state: BitReaderState,
}

impl<Bytes: Iterator<Item = u8>, const IS_FORWARD: bool> BitReader<Bytes, IS_FORWARD> {
    pub fn new(bytes: Bytes) -> Self {
        Self::resume(bytes, BitReaderState::new(IS_FORWARD))
    }

    /// Creates a reader that continues from `state` with `bytes`.
    #[inline(always)]
    pub fn resume(bytes: Bytes, state: BitReaderState) -> Self {
        Self { bytes, state }
    }

    /// Returns the next `count` bits without consuming them. `count` must be at most [`MAX_READ_BITS`].
    #[inline(always)]
    pub fn peek_bits(&mut self, count: u32) -> u32 {
        let state = &mut self.state;
        while state.pending_bit_count < count {
            let Some(byte) = self.bytes.next() else {
                state.padding_bit_count += count - state.pending_bit_count;
                state.pending_bit_count = count;
                break;
            };
            let data_bit_count = 8 - u32::from(is_stuffed_byte(IS_FORWARD, state.previous_byte as u8, byte));
            state.pending |= (u32::from(byte) & !(!0 << data_bit_count)) << state.pending_bit_count;
            state.previous_byte = byte.into();
            state.pending_bit_count += data_bit_count;
        }
        state.pending & !(!0 << count)
    }

    #[inline(always)]
    pub fn read_bits(&mut self, count: u32) -> u32 {
        self.peek_bits(count);
        self.state.take_bits(count)
    }
}
