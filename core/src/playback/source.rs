//! The file that the playback decoder reads, and its adapter to the parser's [`Fetch`].

use crate::{DecodeError, Fetch, WorkspaceTooSmall};
use core::cell::{Cell, RefCell};

/// A file in storage that supports positioned reads, such as flash. `&[u8]` implements it for memory-mapped storage.
pub trait Source {
    /// Returns the length of the file in bytes.
    fn size(&self) -> u32;

    /// Copies the file's bytes from `offset` into `bytes`. The decoder requests only ranges within [`Self::size`],
    /// which can have any alignment.
    ///
    /// # Errors
    /// [`DecodeError::Read`] if the bytes cannot be read.
    fn read_at(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), DecodeError>;
}

impl Source for &[u8] {
    fn size(&self) -> u32 {
        self.len().try_into().unwrap_or(u32::MAX)
    }

    fn read_at(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), DecodeError> {
        let file_bytes = self.get(offset as usize..).and_then(|rest| rest.get(..bytes.len()));
        bytes.copy_from_slice(file_bytes.ok_or(DecodeError::Read)?);
        Ok(())
    }
}

/// Reads a [`Source`] for the parser, and stores the headers that the parser borrows.
pub(super) struct SourceFetch<'a> {
    source: RefCell<&'a mut dyn Source>,
    /// The unused part of the memory for headers.
    header_buffer: Cell<&'a mut [u8]>,
    header_capacity: usize,
    /// The total length of the requested headers, including one that did not fit.
    header_len: Cell<u64>,
}

// SAFETY: the type is private to `playback`, which keeps each value and all references to it within one call on one
// thread. `Fetch` requires `Sync` only because the driver shares its files among threads.
#[allow(unsafe_code, reason = "`Fetch` requires `Sync`")]
unsafe impl Sync for SourceFetch<'_> {}

impl<'a> SourceFetch<'a> {
    pub fn new(source: &'a mut dyn Source, header_buffer: &'a mut [u8]) -> Self {
        Self {
            source: RefCell::new(source),
            header_capacity: header_buffer.len(),
            header_buffer: Cell::new(header_buffer),
            header_len: Cell::new(0),
        }
    }

    pub fn header_len(&self) -> u64 {
        self.header_len.get()
    }

    /// Takes the memory that the headers have not used. It starts where the buffer does.
    pub fn take_unused_memory(&self) -> &'a mut [u8] {
        self.header_buffer.take()
    }
}

impl Fetch for SourceFetch<'_> {
    fn size(&self) -> u64 {
        self.source.borrow().size().into()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<(), DecodeError> {
        if bytes.is_empty() { Ok(()) } else { self.source.borrow_mut().read_at(offset as u32, bytes) }
    }

    fn get_bytes(&self, offset: u64, len: usize) -> Result<&[u8], DecodeError> {
        self.header_len.set(self.header_len() + len as u64);
        let buffer = self.header_buffer.take();
        let error = WorkspaceTooSmall { required: self.header_len(), actual: self.header_capacity };
        let (unused, bytes) = buffer.split_at_mut(buffer.len().checked_sub(len).ok_or(error)?);
        self.header_buffer.set(unused);
        self.read_at(offset, bytes)?;
        Ok(bytes)
    }
}
