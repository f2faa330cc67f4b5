//! The format of the frame log in a store.
//!
//! A frame is its encoded bytes, zero-padded to a page boundary, followed by one page with a commit record. Pages
//! without a valid commit record are ignored, so an incomplete frame is never mistaken for a complete one.

use super::store::{PAGE_LEN, Page, Store, StoreError};
use core::convert::Infallible;
use core::ops::Range;
use crc::{CRC_32_ISO_HDLC, Crc, Digest};

static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

/// Packets never contain two consecutive 0xFF bytes, so only a page of metadata can also start with this.
const COMMIT_MAGIC: [u8; 4] = *b"\xFF\xFFjp";

/// The start of the page that follows a frame's data. The numbers are little-endian.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct CommitRecord {
    magic: [u8; 4],
    frame_number: [u8; 4],
    /// The length of the frame's data in bytes, without padding.
    frame_len: [u8; 4],
    /// The CRC-32 of the frame's data, `frame_number` and `frame_len`.
    crc: [u8; 4],
}

impl CommitRecord {
    /// `digest` must already include the frame's data.
    fn new(frame_number: u32, frame_len: u32, mut digest: Digest<u32>) -> Self {
        let frame_number = frame_number.to_le_bytes();
        let frame_len = frame_len.to_le_bytes();
        digest.update([frame_number, frame_len].as_flattened());
        Self { magic: COMMIT_MAGIC, frame_number, frame_len, crc: digest.finalize().to_le_bytes() }
    }
}

pub(super) struct CommittedFrame {
    pub frame_number: u32,
    /// The index of the page with the commit record.
    pub commit_index: usize,
    /// The number of pages, including that one.
    pub page_count: usize,
    /// The byte offsets of the frame's data in the store.
    data_range: Range<usize>,
}

pub(super) fn has_commit_signature(bytes: &[u8]) -> bool {
    bytes.starts_with(&COMMIT_MAGIC)
}

/// Returns the frame that page `commit_index` commits, or `None` if that page has no valid commit record.
fn verify_commit<E>(
    commit_index: usize,
    read_page: &mut impl FnMut(usize) -> Result<Page, E>,
) -> Result<Option<CommittedFrame>, E> {
    let record: CommitRecord = bytemuck::pod_read_unaligned(&read_page(commit_index)?[..size_of::<CommitRecord>()]);
    if record.magic != COMMIT_MAGIC {
        return Ok(None);
    }
    let frame_number = u32::from_le_bytes(record.frame_number);
    let frame_len = u32::from_le_bytes(record.frame_len);
    let Some(first_index) = commit_index.checked_sub((frame_len as usize).div_ceil(PAGE_LEN)) else { return Ok(None) };
    let data_range = PAGE_LEN * first_index..PAGE_LEN * first_index + frame_len as usize;
    let mut digest = CRC.digest();
    for page_index in first_index..commit_index {
        let data_len = PAGE_LEN.min(data_range.end - PAGE_LEN * page_index);
        digest.update(&read_page(page_index)?[..data_len]);
    }
    let is_valid = CommitRecord::new(frame_number, frame_len, digest).crc == record.crc;
    let page_count = commit_index - first_index + 1;
    Ok(is_valid.then_some(CommittedFrame { frame_number, commit_index, page_count, data_range }))
}

/// Returns the committed frame with the highest number in a log of `page_count` pages that wraps. Its `data_range` is
/// meaningless. `read_page(index, len)` reads at least the first `len` bytes of a page.
pub(super) fn find_newest_frame<E>(
    page_count: usize,
    mut read_page: impl FnMut(usize, usize) -> Result<Page, E>,
) -> Result<Option<CommittedFrame>, E> {
    let mut newest: Option<CommittedFrame> = None;
    // In this direction the numbers decrease except at one point, so few frames need their CRC verified.
    for commit_index in (0..page_count).rev() {
        let page = read_page(commit_index, size_of::<CommitRecord>())?;
        let record: CommitRecord = bytemuck::pod_read_unaligned(&page[..size_of::<CommitRecord>()]);
        let is_newer = newest.as_ref().is_none_or(|frame| u32::from_le_bytes(record.frame_number) > frame.frame_number);
        if record.magic == COMMIT_MAGIC && is_newer {
            let frame = verify_commit(page_count + commit_index, &mut |index| read_page(index % page_count, PAGE_LEN))?;
            newest = frame.map(|frame| CommittedFrame { commit_index, ..frame }).or(newest);
        }
    }
    Ok(newest)
}

/// Rotates `store`, a complete copy of a log that wraps, so that its frames are contiguous and in order for [`frames`].
pub fn rotate_to_oldest(store: &mut [u8]) {
    let pages: &mut [Page] = store.as_chunks_mut().0;
    let Ok(newest) = find_newest_frame(pages.len(), |index, _| Ok::<_, Infallible>(pages[index]));
    pages.rotate_left(newest.map_or(0, |frame| frame.commit_index + 1));
}

/// Returns a frame number above those of all committed frames in a log of `page_count` pages. It skips one number if
/// the log ends in an incomplete frame, so that a reader sees the gap. The CRC is verified because a partially written
/// commit record may contain any number.
///
/// # Errors
///
/// Returns the first error of `read_page`, which reads the page at an index.
pub fn find_next_frame_number<E>(
    page_count: usize,
    mut read_page: impl FnMut(usize) -> Result<Page, E>,
) -> Result<u32, E> {
    for page_index in (0..page_count).rev() {
        if let Some(frame) = verify_commit(page_index, &mut read_page)? {
            let has_incomplete_frame = page_index + 1 < page_count;
            return Ok(frame.frame_number + 1 + u32::from(has_incomplete_frame));
        }
    }
    Ok(u32::from(page_count > 0))
}

/// Iterates over the number and the data of each committed frame in `store`, a copy of a store's contents. If
/// the log wraps, call [`rotate_to_oldest`] first.
pub fn frames(store: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    let pages: &[Page] = store.as_chunks().0;
    (0..pages.len()).filter_map(move |commit_index| {
        let Ok(frame) = verify_commit(commit_index, &mut |index| Ok::<_, Infallible>(pages[index]));
        frame.map(|frame| (frame.frame_number, &store[frame.data_range]))
    })
}

/// Like [`frames`], for the bytes that a link's receiver has recorded. Pages may start at any offset, as they do after
/// the sender has restarted within a page.
pub fn frames_in_stream(stream: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    (0..stream.len()).filter(|&offset| has_commit_signature(&stream[offset..])).filter_map(|offset| {
        let aligned = &stream[offset % PAGE_LEN..];
        let pages: &[Page] = aligned.as_chunks().0;
        let frame = verify_commit(offset / PAGE_LEN, &mut |index| pages.get(index).copied().ok_or(())).ok()??;
        Some((frame.frame_number, &aligned[frame.data_range]))
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WriterState {
    WritingData,
    /// The commit record is in the page buffer.
    CommitBuffered,
    /// The store has accepted the commit record, but has not confirmed that it is stored.
    AwaitingConfirmation,
    Committed,
}

/// Writes one frame to a store, through a buffer of one page.
pub(super) struct FrameWriter {
    page: Page,
    /// The number of bytes of `page` that are filled.
    filled_len: usize,
    frame_len: u32,
    digest: Digest<'static, u32>,
    state: WriterState,
    has_appended: bool,
}

impl FrameWriter {
    pub fn new() -> Self {
        Self {
            page: [0; PAGE_LEN],
            filled_len: 0,
            frame_len: 0,
            digest: CRC.digest(),
            state: WriterState::WritingData,
            has_appended: false,
        }
    }

    /// Returns the number of data bytes written so far.
    pub fn frame_len(&self) -> u32 {
        self.frame_len
    }

    pub fn is_committed(&self) -> bool {
        self.state == WriterState::Committed
    }

    pub fn is_awaiting_confirmation(&self) -> bool {
        self.state == WriterState::AwaitingConfirmation
    }

    /// Returns whether [`Self::flush_page`] must succeed before the frame can make progress.
    pub fn needs_flush(&self) -> bool {
        self.filled_len == PAGE_LEN || self.is_awaiting_confirmation()
    }

    /// Returns the free part of the page buffer.
    pub fn unfilled(&mut self) -> &mut [u8] {
        &mut self.page[self.filled_len..]
    }

    /// Marks the first `len` bytes of [`Self::unfilled`] as data.
    pub fn advance(&mut self, len: usize) {
        self.filled_len += len;
        self.frame_len += len as u32;
    }

    /// Pads the last data page if it is partly filled, or else puts the commit record in the page buffer. After the end
    /// of the data, alternate this with [`Self::flush_page`] until the frame is committed.
    pub fn prepare_commit(&mut self, frame_number: u32) {
        self.digest.update(&self.page[..self.filled_len]);
        self.unfilled().fill(0);
        if self.filled_len == 0 {
            let record = CommitRecord::new(frame_number, self.frame_len, self.digest.clone());
            self.page[..size_of::<CommitRecord>()].copy_from_slice(bytemuck::bytes_of(&record));
            self.state = WriterState::CommitBuffered;
        }
        self.filled_len = PAGE_LEN;
    }

    /// Appends the page buffer to `store`, or confirms the commit record. After `Busy`, it can be called again.
    pub fn flush_page(&mut self, store: &mut impl Store) -> Result<(), StoreError> {
        match store.check_ready() {
            // The failed page belongs to an earlier frame, which has already been dropped.
            Err(StoreError::WriteProtected | StoreError::Corrupted) if !self.has_appended => {}
            result => result?,
        }
        if !self.has_appended {
            store.start_frame();
        }
        if !self.is_awaiting_confirmation() {
            store.append(&self.page)?;
            self.has_appended = true;
        }
        // `prepare_commit` has already added the data of a padded page to the digest.
        if self.state == WriterState::WritingData && self.frame_len.is_multiple_of(PAGE_LEN as u32) {
            self.digest.update(&self.page);
        }
        self.filled_len = 0;
        self.state = match self.state {
            WriterState::WritingData => WriterState::WritingData,
            WriterState::CommitBuffered => WriterState::AwaitingConfirmation,
            WriterState::AwaitingConfirmation | WriterState::Committed => WriterState::Committed,
        };
        Ok(())
    }
}
