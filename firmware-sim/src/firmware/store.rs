//! The interface of an append-only page store.

use embedded_storage::nor_flash::{NorFlashError, NorFlashErrorKind};

/// The size of a [`Page`] in bytes.
pub const PAGE_LEN: usize = 256;
/// The unit in which a store is written.
pub type Page = [u8; PAGE_LEN];

/// An error from writing a page or mounting a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[expect(missing_docs, reason = "the error messages describe the variants")]
pub enum StoreError {
    #[error("the store is busy")]
    Busy,
    #[error("the store is full")]
    Full,
    #[error("a transfer to the store failed")]
    Bus,
    #[error("the flash is write-protected")]
    WriteProtected,
    #[error("a page reads back differently from what was programmed")]
    Corrupted,
    #[error("the next page is not erased")]
    NotErased,
    #[error("unsupported flash chip with JEDEC ID {0:02x?}")]
    UnknownChip([u8; 3]),
    #[error("the flash reported an error: {0}")]
    Flash(NorFlashErrorKind),
    #[error("a frame has 16 KiB of 0xFF bytes, which would look like the end of the log")]
    BlankPages,
    #[error("the log's `offset` must be a multiple of {alignment} below the flash's size {flash_len}, got {offset}")]
    Layout { offset: u32, alignment: u32, flash_len: u32 },
    #[error(
        "`erase_len` must be a multiple of 256 and of the erase size {erase_size}, and divide the log's length \
        {log_len} into two or more parts, got {erase_len}"
    )]
    EraseLen { erase_len: u32, erase_size: u32, log_len: u32 },
}

impl NorFlashError for StoreError {
    fn kind(&self) -> NorFlashErrorKind {
        if let Self::Flash(kind) = self { *kind } else { NorFlashErrorKind::Other }
    }
}

/// An append-only store of pages. While a method blocks, the sensor's lines accumulate in the queue.
pub trait Store {
    /// Checks that the last page has been stored, so that another can be appended.
    ///
    /// # Errors
    ///
    /// Returns `Busy` while that page is being written. If it was not stored, exactly one call returns `WriteProtected`
    /// or `Corrupted`.
    fn check_ready(&mut self) -> Result<(), StoreError>;

    /// Starts to write `page`. Call it only after [`Self::check_ready`] has succeeded.
    ///
    /// # Errors
    ///
    /// Fails if the write cannot start, for example with `Full`.
    fn append(&mut self, page: &Page) -> Result<(), StoreError>;

    /// Declares that the next page is the first of a frame.
    fn start_frame(&mut self) {}

    /// Erases some space for the next frame, and returns whether there was any to erase. Call it between frames.
    ///
    /// # Errors
    ///
    /// Fails if the erase does. [`Self::append`] tries again when it needs the space.
    fn erase_ahead(&mut self) -> Result<bool, StoreError> {
        Ok(false)
    }
}
