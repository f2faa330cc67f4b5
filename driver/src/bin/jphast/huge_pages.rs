//! A global allocator that asks Linux to map pages in bulk. The command writes most buffers only once, and taking a
//! page fault for every 4 KiB of an image costs more time than coding it. Prefaulting halves that cost, and huge pages
//! divide it by ten.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

const PAGE_LEN: usize = 4 << 10;
const HUGE_PAGE_LEN: usize = 2 << 20;
/// A block from this size up gets a mapping of complete huge pages, which at most doubles its size. Linux aligns such
/// a mapping. `malloc` cannot provide one: it writes a header, and so maps a small page, before any advice is given.
const MIN_MAPPED_LEN: usize = HUGE_PAGE_LEN / 2;
/// Growth by this many bytes is prefaulted. A larger block may never be written in full.
const PREFAULTED_LENS: std::ops::Range<usize> = 128 << 10..4 << 20;

struct HugePageAllocator;

#[global_allocator]
static ALLOCATOR: HugePageAllocator = HugePageAllocator;

/// Returns the length of the mapping for a block of `layout`, or `None` if the system allocator provides it.
fn find_mapping_len(layout: Layout) -> Option<usize> {
    let is_mapped = layout.size() >= MIN_MAPPED_LEN && layout.align() <= PAGE_LEN;
    is_mapped.then(|| layout.size().next_multiple_of(HUGE_PAGE_LEN))
}

/// Maps `len` zeros, and returns null on failure.
fn map_huge_pages(len: usize) -> *mut u8 {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new anonymous mapping affects no other memory.
    let mapping =
        unsafe { libc::mmap(ptr::null_mut(), len, protection, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0) };
    if mapping == libc::MAP_FAILED {
        return ptr::null_mut();
    }
    advise_range(mapping.cast(), len, libc::MADV_HUGEPAGE);
    mapping.cast()
}

/// Prefaults the new bytes of `block`, which has grown from `old_len` to `new_len` bytes, and returns `block`.
fn prefault(block: *mut u8, old_len: usize, new_len: usize) -> *mut u8 {
    let added_len = new_len.saturating_sub(old_len);
    if !block.is_null() && PREFAULTED_LENS.contains(&added_len) {
        advise_range(block.wrapping_add(old_len), added_len, libc::MADV_POPULATE_WRITE);
    }
    block
}

/// `advice` is `MADV_POPULATE_WRITE` or `MADV_HUGEPAGE`.
fn advise_range(start: *mut u8, len: usize, advice: libc::c_int) {
    let page_offset = start.addr() % PAGE_LEN;
    // SAFETY: neither advice changes contents or access rights. A failure only loses the speed-up.
    unsafe { libc::madvise(start.wrapping_sub(page_offset).cast(), len + page_offset, advice) };
}

// SAFETY: a block's layout determines whether it is a mapping or belongs to the system allocator, so each block is
// resized and freed by the functions that match its origin. A mapping is zeroed, and aligned to at least `PAGE_LEN`.
// The methods are not inlined, because a copy at each allocation adds build time.
unsafe impl GlobalAlloc for HugePageAllocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller meets the same preconditions.
        let block = find_mapping_len(layout).map_or_else(|| unsafe { System.alloc(layout) }, map_huge_pages);
        prefault(block, 0, layout.size())
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller meets the same preconditions.
        let block = find_mapping_len(layout).map_or_else(|| unsafe { System.alloc_zeroed(layout) }, map_huge_pages);
        prefault(block, 0, layout.size())
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_len: usize) -> *mut u8 {
        // SAFETY: the caller guarantees that `block` has `layout`, and that `new_len` is valid for its alignment.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(new_len, layout.align());
            let new_block = match (find_mapping_len(layout), find_mapping_len(new_layout)) {
                (None, None) => System.realloc(block, layout, new_len),
                (Some(old_mapping_len), Some(new_mapping_len)) => {
                    match libc::mremap(block.cast(), old_mapping_len, new_mapping_len, libc::MREMAP_MAYMOVE) {
                        libc::MAP_FAILED => ptr::null_mut(),
                        mapping => mapping.cast(),
                    }
                }
                _ => {
                    let copy = self.alloc(new_layout);
                    if !copy.is_null() {
                        copy.copy_from_nonoverlapping(block, layout.size().min(new_len));
                        self.dealloc(block, layout);
                    }
                    return copy;
                }
            };
            prefault(new_block, layout.size(), new_len)
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller guarantees that `block` has `layout`, and does not use it again.
        unsafe {
            match find_mapping_len(layout) {
                Some(mapping_len) => _ = libc::munmap(block.cast(), mapping_len),
                None => System.dealloc(block, layout),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resizing_preserves_contents() {
        let prefix = Vec::from_iter(0..=u8::MAX);
        let mut bytes = prefix.clone();
        for len in [MIN_MAPPED_LEN - 1, MIN_MAPPED_LEN, HUGE_PAGE_LEN + 1, 9 * HUGE_PAGE_LEN, HUGE_PAGE_LEN, 1000] {
            bytes.reserve_exact(len.saturating_sub(bytes.len()));
            bytes.resize(len, 7);
            bytes.shrink_to_fit();
            assert_eq!(bytes[..prefix.len()], prefix, "{len} bytes");
            assert_eq!(bytes.last(), Some(&7), "{len} bytes");
        }
    }
}
