//! The decoder's input: a file in memory, or one that is read on demand.

use crate::DecodeError;

/// A file that is read on demand. The decoder requests only ranges within [`Self::size`].
pub trait Fetch: Sync {
    /// Returns the length of the file in bytes.
    fn size(&self) -> u64;

    /// Copies the file's bytes from `offset` into `bytes`. The decoder uses this for short, temporary reads.
    ///
    /// # Errors
    /// [`DecodeError::Read`] if the bytes cannot be read.
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<(), DecodeError>;

    /// Returns the `len` bytes at `offset`, which stay valid while `self` is borrowed. The decoder uses this for
    /// headers and for the codeword segments of code-blocks.
    ///
    /// # Errors
    /// [`DecodeError::Read`] if the bytes cannot be read.
    fn get_bytes(&self, offset: u64, len: usize) -> Result<&[u8], DecodeError>;
}

/// A file, or a prefix of one.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// All bytes are in memory.
    Memory(&'a [u8]),
    /// Bytes are read on demand.
    Fetched(&'a dyn Fetch),
}

impl<'a> Input<'a> {
    /// Returns the length in bytes.
    pub fn size(self) -> u64 {
        match self {
            Self::Memory(file) => file.len() as u64,
            Self::Fetched(file) => file.size(),
        }
    }

    /// Returns the `len` bytes at `offset`, which must be within [`Self::size`].
    #[inline]
    pub(crate) fn get_bytes(self, offset: u64, len: usize) -> Result<&'a [u8], DecodeError> {
        match self {
            Self::Memory(file) => Ok(&file[offset as usize..][..len]),
            Self::Fetched(file) => file.get_bytes(offset, len),
        }
    }
}

impl core::fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(f, "Input({} bytes)", self.size())
    }
}
