//! The encoder's output, and helpers that write big-endian fields to it.

use crate::OutputFull;

/// The result of writing to an [`Output`].
pub(crate) type WriteResult = Result<(), OutputFull>;

/// A destination that receives the bytes of a file in order.
pub trait Output {
    /// Appends all of `bytes`.
    ///
    /// # Errors
    /// If the destination has too little capacity for `bytes`.
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull>;
}

/// Writes to the start of the slice, and advances the slice past the written bytes.
impl Output for &mut [u8] {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull> {
        self.split_off_mut(..bytes.len()).ok_or(OutputFull)?.copy_from_slice(bytes);
        Ok(())
    }
}

impl<const N: usize> Output for heapless::Vec<u8, N> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull> {
        self.extend_from_slice(bytes).map_err(|_| OutputFull)
    }
}

/// An output that only counts bytes.
struct ByteCounter {
    byte_count: u64,
}

impl Output for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull> {
        self.byte_count += bytes.len() as u64;
        Ok(())
    }
}

/// Returns the number of bytes that `write` produces, for a length field that precedes them, or `u64::MAX` if it fails.
pub(crate) fn count_bytes(write: impl FnOnce(&mut dyn Output) -> Result<(), OutputFull>) -> u64 {
    let mut counter = ByteCounter { byte_count: 0 };
    write(&mut counter).map_or(u64::MAX, |()| counter.byte_count)
}

/// Writes big-endian fields, each as wide as its type.
macro_rules! write_fields {
    ($out:expr, $($field:expr),+) => {
        Ok(())$(.and_then(|()| $out.write(&$field.to_be_bytes())))+
    };
}
pub(crate) use write_fields;
