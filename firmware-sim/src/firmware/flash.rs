//! The frame log in any NOR flash that implements embedded-storage's [`NorFlash`].
//!
//! Each page is read before it is programmed, to check that it is erased, and afterwards, to check that it is stored.

use super::diagnostics::info;
use super::log;
use super::ring::{Ring, Wrap};
use super::store::{PAGE_LEN, Page, Store, StoreError};
use super::w25q::W25q;
use embedded_hal::spi::SpiDevice;
use embedded_storage::nor_flash::{NorFlash, NorFlashError};

const ERASED_PAGE: Page = [0xFF; PAGE_LEN];

/// This many consecutive erased pages mark the end of a log that does not wrap. Fewer may be a gap where a chip ignored
/// commands, or part of a frame's metadata.
const END_MARGIN_PAGES: u32 = 64;

/// Where a log is, and whether it wraps. The default is the whole flash, of which nothing is ever erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogOptions {
    /// The byte offset of the log in the flash. It must be a multiple of [`PAGE_LEN`], and with `wrap` also of the
    /// flash's erase size.
    pub offset: u32,
    /// The maximum length of the log in pages. The log never extends beyond the flash.
    pub capacity_pages: u32,
    /// If set, the oldest frames are erased to make space for new ones.
    pub wrap: Option<Wrap>,
}

impl Default for LogOptions {
    fn default() -> Self {
        Self { offset: 0, capacity_pages: u32::MAX, wrap: None }
    }
}

/// A page that has been programmed, and not yet read back.
#[derive(Debug)]
struct UnverifiedPage {
    contents: Page,
    /// Whether the flash reported an error, after which the page is undefined even if it reads correctly.
    has_failed: bool,
}

/// A [`Store`] in NOR flash. Its methods block while the flash programs a page or erases.
pub struct FlashLog<Nor: NorFlash> {
    nor: Nor,
    convert_error: fn(Nor::Error) -> StoreError,
    offset: u32,
    ring: Option<Ring>,
    /// Page `used_pages - 1`.
    unverified_page: Option<UnverifiedPage>,
    /// The number of consecutive pages at the end of the log that have only 0xFF bytes.
    blank_page_count: u32,
    /// The index of the page after the last one written. Unless the log has wrapped, this is its length in pages.
    pub used_pages: u32,
    /// The maximum length of the log in pages.
    pub capacity_pages: u32,
}

/// The log in an SPI NOR chip with the W25Q command set.
pub type Flash<Spi> = FlashLog<W25q<Spi>>;

impl<Spi: SpiDevice> Flash<Spi> {
    /// Like [`Self::mount_with`], for a log of at most `capacity_pages` at address 0 that does not wrap.
    ///
    /// # Errors
    ///
    /// Those of [`Self::mount_with`].
    pub fn mount(spi: Spi, capacity_pages: u32) -> Result<(Self, u32), StoreError> {
        Self::mount_with(spi, LogOptions { capacity_pages, ..LogOptions::default() })
    }

    /// Identifies the chip, and opens its log as [`Self::open`] does.
    ///
    /// # Errors
    ///
    /// Those of [`W25q::new`] and [`Self::open`].
    pub fn mount_with(spi: Spi, options: LogOptions) -> Result<(Self, u32), StoreError> {
        Self::open_with_errors(W25q::new(spi)?, options, |error| error)
    }
}

impl<Nor: NorFlash> FlashLog<Nor> {
    /// Finds the end of the log in `nor`, without changing it. Returns the log, and a frame number above all in it.
    ///
    /// The read size and the write size of `Nor` must divide [`PAGE_LEN`], or this does not compile.
    ///
    /// # Errors
    ///
    /// Returns `Layout` or `EraseLen` if `options` do not suit the flash, and `Flash` if it cannot be read.
    pub fn open(nor: Nor, options: LogOptions) -> Result<(Self, u32), StoreError> {
        Self::open_with_errors(nor, options, |error| StoreError::Flash(error.kind()))
    }

    fn open_with_errors(
        nor: Nor,
        options: LogOptions,
        convert_error: fn(Nor::Error) -> StoreError,
    ) -> Result<(Self, u32), StoreError> {
        const {
            let divides_page = PAGE_LEN.is_multiple_of(Nor::READ_SIZE) && PAGE_LEN.is_multiple_of(Nor::WRITE_SIZE);
            assert!(divides_page, "`READ_SIZE` and `WRITE_SIZE` must divide the log's page size, 256");
        }
        let LogOptions { offset, wrap, .. } = options;
        let flash_len = u32::try_from(nor.capacity()).unwrap_or(u32::MAX);
        let alignment = if wrap.is_some() { Nor::ERASE_SIZE.max(PAGE_LEN) } else { PAGE_LEN } as u32;
        if offset >= flash_len || !offset.is_multiple_of(alignment) {
            return Err(StoreError::Layout { offset, alignment, flash_len });
        }
        let capacity_pages = options.capacity_pages.min((flash_len - offset) / PAGE_LEN as u32);
        let ring = wrap.map(|wrap| Ring::new(wrap, Nor::ERASE_SIZE as u32, capacity_pages)).transpose()?;
        let mut log = Self {
            nor,
            convert_error,
            offset,
            ring,
            unverified_page: None,
            blank_page_count: 0,
            used_pages: 0,
            capacity_pages,
        };
        let frame_number = if wrap.is_some() { log.seek_after_newest_frame()? } else { log.seek_after_last_frame()? };
        info!("the log continues at page {} with frame {}", log.used_pages, frame_number);
        Ok((log, frame_number))
    }

    /// Returns the flash.
    pub fn into_inner(self) -> Nor {
        self.nor
    }

    /// Finds the end of a log that does not wrap, and returns the next frame number.
    fn seek_after_last_frame(&mut self) -> Result<u32, StoreError> {
        self.seek_to_end()?;
        log::find_next_frame_number(self.used_pages as usize, |index| self.read_page(index as u32, PAGE_LEN))
    }

    /// Advances `used_pages` to the end of the log by a binary search, which is repeated if it has only found a gap.
    fn seek_to_end(&mut self) -> Result<(), StoreError> {
        loop {
            let mut search_end = self.capacity_pages;
            while self.used_pages < search_end {
                let middle = self.used_pages.midpoint(search_end);
                if self.is_erased(middle)? { search_end = middle } else { self.used_pages = middle + 1 }
            }
            let candidate = self.used_pages;
            for index in candidate..self.capacity_pages.min(candidate + END_MARGIN_PAGES) {
                if !self.is_erased(index)? {
                    self.used_pages = index + 1;
                }
            }
            if self.used_pages == candidate {
                return Ok(());
            }
        }
    }

    /// Finds the end of a log that wraps, and returns the next frame number. An interrupted erase leaves any contents,
    /// even ones that read as erased, so only commit records are evidence.
    fn seek_after_newest_frame(&mut self) -> Result<u32, StoreError> {
        let page_count = self.capacity_pages as usize;
        let newest = log::find_newest_frame(page_count, |index, len| self.read_page(index as u32, len))?;
        let (Some(frame), Some(ring)) = (newest, &mut self.ring) else { return Ok(0) };
        let end_index = frame.commit_index as u32 + 1;
        self.used_pages = ring.resume_after(end_index, frame.page_count as u32);
        let has_incomplete_frame = !self.is_erased(end_index % self.capacity_pages)?;
        Ok(frame.frame_number.wrapping_add(1 + u32::from(has_incomplete_frame)))
    }

    fn page_offset(&self, index: u32) -> u32 {
        self.offset + index * PAGE_LEN as u32
    }

    fn is_erased(&mut self, index: u32) -> Result<bool, StoreError> {
        Ok(self.read_page(index, PAGE_LEN)? == ERASED_PAGE)
    }

    /// Reads at least the first `len` bytes of a page.
    fn read_page(&mut self, index: u32, len: usize) -> Result<Page, StoreError> {
        let mut page = [0; PAGE_LEN];
        let bytes = &mut page[..len.next_multiple_of(Nor::READ_SIZE)];
        self.nor.read(self.page_offset(index), bytes).map_err(self.convert_error)?;
        Ok(page)
    }

    /// Erases the unit after the erased pages, if the log wraps.
    fn erase_next_unit(&mut self) -> Result<(), StoreError> {
        let Some(mut ring) = self.ring else { return Ok(()) };
        let pages = ring.next_unit(self.used_pages);
        let result = self.nor.erase(self.page_offset(pages.start), self.page_offset(pages.end));
        ring.record_erase(result.is_ok());
        self.ring = Some(ring);
        result.map_err(self.convert_error)
    }

    /// Makes `used_pages` the index of a page that should be erased.
    fn allocate_page(&mut self) -> Result<(), StoreError> {
        let Some(ring) = self.ring else {
            return if self.used_pages < self.capacity_pages { Ok(()) } else { Err(StoreError::Full) };
        };
        self.used_pages %= self.capacity_pages;
        if ring.has_erased_page() {
            return Ok(());
        }
        if !ring.can_erase_for_frame() {
            return Err(StoreError::Full);
        }
        match self.erase_next_unit() {
            Err(StoreError::Flash(_)) => self.skip_unerased_pages(),
            result => result,
        }
    }

    /// Continues the log after page `used_pages`, which is not erased. Always fails, because the frame now has a gap.
    fn skip_unerased_pages(&mut self) -> Result<(), StoreError> {
        if let Some(ring) = &mut self.ring {
            self.used_pages = ring.skip_unit(self.used_pages);
        } else {
            self.used_pages += 1;
            self.seek_to_end()?;
        }
        Err(StoreError::NotErased)
    }

    fn program_page(&mut self, index: u32, page: &Page) -> Result<(), StoreError> {
        let result = self.nor.write(self.page_offset(index), page).map_err(self.convert_error);
        // The page may have changed despite an error, so `check_ready` reports the outcome.
        let has_failed = matches!(result, Err(StoreError::Flash(_)));
        self.unverified_page = Some(UnverifiedPage { contents: *page, has_failed });
        if result == Err(StoreError::Bus) { result } else { Ok(()) }
    }
}

impl<Nor: NorFlash> Store for FlashLog<Nor> {
    fn check_ready(&mut self) -> Result<(), StoreError> {
        let Some(expected) = self.unverified_page.take() else { return Ok(()) };
        match self.read_page(self.used_pages - 1, PAGE_LEN) {
            Ok(actual) if actual == expected.contents && !expected.has_failed => {
                self.ring.iter_mut().filter(|_| log::has_commit_signature(&actual)).for_each(Ring::record_commit);
                Ok(())
            }
            Ok(actual) if actual == ERASED_PAGE => {
                // The page is reused, so that the log has no gap.
                self.used_pages -= 1;
                self.ring.iter_mut().for_each(Ring::release_page);
                Err(StoreError::WriteProtected)
            }
            Ok(_) | Err(StoreError::Flash(_)) => Err(StoreError::Corrupted),
            Err(error) => {
                self.unverified_page = Some(expected);
                Err(error)
            }
        }
    }

    fn append(&mut self, page: &Page) -> Result<(), StoreError> {
        self.check_ready()?;
        let is_blank = *page == ERASED_PAGE;
        if is_blank && self.blank_page_count + 1 == END_MARGIN_PAGES {
            return Err(StoreError::BlankPages);
        }
        self.allocate_page()?;
        if !self.is_erased(self.used_pages)? {
            return self.skip_unerased_pages();
        }
        self.used_pages += 1;
        self.ring.iter_mut().for_each(Ring::record_page);
        self.blank_page_count = if is_blank { self.blank_page_count + 1 } else { 0 };
        // A programmed blank page would look erased after a restart, and `NorFlash` forbids writing it again.
        if is_blank { Ok(()) } else { self.program_page(self.used_pages - 1, page) }
    }

    fn start_frame(&mut self) {
        self.ring.iter_mut().for_each(Ring::start_frame);
    }

    fn erase_ahead(&mut self) -> Result<bool, StoreError> {
        if !self.ring.is_some_and(|ring| ring.should_erase_ahead()) {
            return Ok(false);
        }
        self.erase_next_unit().map(|()| true)
    }
}

impl<Nor: NorFlash> core::fmt::Debug for FlashLog<Nor> {
    fn fmt(&self, formatter: &mut core::fmt::Formatter) -> core::fmt::Result {
        let mut fields = formatter.debug_struct("FlashLog");
        fields.field("used_pages", &self.used_pages).field("capacity_pages", &self.capacity_pages);
        fields.field("ring", &self.ring).finish_non_exhaustive()
    }
}
