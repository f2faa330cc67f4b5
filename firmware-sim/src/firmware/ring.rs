//! Decides which pages a log that wraps may erase. The *head* is the index of the next page to write, and a *unit* is
//! the pages of one erase call.

use super::store::{PAGE_LEN, StoreError};
use core::ops::Range;

/// How a log that wraps erases its oldest frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wrap {
    /// The bytes that one call erases: a multiple of the flash's erase size and of [`PAGE_LEN`]. The log's length must
    /// be a multiple of it, and at least twice as large.
    pub erase_len: u32,
    /// The bytes to keep erased for the next frame, typically `Setup::max_output_len` and two pages. A larger frame
    /// erases while its lines arrive, which the line queue must then cover.
    pub erase_ahead_len: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Ring {
    capacity_pages: u32,
    unit_pages: u32,
    erase_ahead_pages: u32,
    /// The pages from the head that have been erased since the log was opened. They end at a unit boundary.
    erased_pages: u32,
    /// The pages before the head that belong to the frame being written.
    frame_pages: u32,
    /// The pages from the start of the newest committed frame to the head.
    retained_pages: u32,
    /// Set until the next frame, so that a failing erase is not repeated in a loop.
    has_erase_failed: bool,
}

impl Ring {
    pub fn new(wrap: Wrap, erase_size: u32, capacity_pages: u32) -> Result<Self, StoreError> {
        let Wrap { erase_len, erase_ahead_len } = wrap;
        let log_len = capacity_pages * PAGE_LEN as u32;
        let is_aligned = erase_len.is_multiple_of(erase_size) && erase_len.is_multiple_of(PAGE_LEN as u32);
        if !is_aligned || !(1..=log_len / 2).contains(&erase_len) || !log_len.is_multiple_of(erase_len) {
            return Err(StoreError::EraseLen { erase_len, erase_size, log_len });
        }
        Ok(Self {
            capacity_pages,
            unit_pages: erase_len / PAGE_LEN as u32,
            erase_ahead_pages: erase_ahead_len.div_ceil(PAGE_LEN as u32),
            erased_pages: 0,
            frame_pages: 0,
            retained_pages: 0,
            has_erase_failed: false,
        })
    }

    /// Returns the head after a restart, if the newest frame has `page_count` pages and ends before `end_index`. It is
    /// in a new unit, because the pages after the frame may be partly written.
    pub fn resume_after(&mut self, end_index: u32, page_count: u32) -> u32 {
        let head = end_index.next_multiple_of(self.unit_pages);
        self.retained_pages = page_count + head - end_index;
        head
    }

    pub fn has_erased_page(&self) -> bool {
        self.erased_pages > 0
    }

    /// Returns whether the next unit can be erased without losing the `page_count` pages before the head.
    fn can_erase_keeping(&self, page_count: u32) -> bool {
        page_count.saturating_add(self.erased_pages + self.unit_pages) <= self.capacity_pages
    }

    pub fn can_erase_for_frame(&self) -> bool {
        self.can_erase_keeping(self.frame_pages)
    }

    /// Erasing ahead is speculative, so it never reaches the newest frame.
    pub fn should_erase_ahead(&self) -> bool {
        self.erased_pages < self.erase_ahead_pages
            && !self.has_erase_failed
            && self.can_erase_keeping(self.retained_pages)
    }

    /// Returns the page indices of the next unit to erase.
    pub fn next_unit(&self, head: u32) -> Range<u32> {
        let start = (head + self.erased_pages) % self.capacity_pages;
        start..start + self.unit_pages
    }

    pub fn record_erase(&mut self, has_succeeded: bool) {
        self.has_erase_failed = !has_succeeded;
        self.erased_pages += if has_succeeded { self.unit_pages } else { 0 };
    }

    pub fn start_frame(&mut self) {
        self.frame_pages = 0;
        self.has_erase_failed = false;
    }

    /// Accounts for a page that has been written at the head.
    pub fn record_page(&mut self) {
        self.erased_pages -= 1;
        self.frame_pages += 1;
        self.retained_pages += 1;
        // Once dropped frames have overwritten the newest committed one, there is nothing to retain.
        if self.retained_pages > self.capacity_pages {
            self.retained_pages = 0;
        }
    }

    /// Retains only the current frame, whose commit record has been verified.
    pub fn record_commit(&mut self) {
        self.retained_pages = self.frame_pages;
    }

    /// Undoes [`Self::record_page`] for a page that is still erased.
    pub fn release_page(&mut self) {
        self.erased_pages += 1;
        self.frame_pages = self.frame_pages.saturating_sub(1);
        self.retained_pages = self.retained_pages.saturating_sub(1);
    }

    /// Returns the head after the rest of its unit.
    pub fn skip_unit(&mut self, head: u32) -> u32 {
        let skipped_pages = self.unit_pages - head % self.unit_pages;
        self.erased_pages = self.erased_pages.saturating_sub(skipped_pages);
        self.retained_pages = self.capacity_pages.min(self.retained_pages + skipped_pages);
        head + skipped_pages
    }
}
