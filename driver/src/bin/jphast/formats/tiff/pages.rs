//! Finding the pages of a TIFF file, and telling them from previews, which are smaller copies of a page.

use super::inventory::list_private_offsets;
use super::layout::list_declared_ranges;
use super::stack::{ContiguousStack, count_declared_slices, omits_directories};
use crate::formats::ifd::{Directory, IfdReader, tag};
use anyhow::{Result, ensure};

/// Bits of NewSubfileType.
const IS_REDUCED: u32 = 1;
const IS_MASK: u32 = 4;
/// The aspect ratio of a smaller copy may differ by this fraction, beyond the rounding of its size.
const ASPECT_TOLERANCE: f64 = 0.02;

/// All images of a file.
pub struct Contents {
    /// The offset of each page's directory. The slices of a [`ContiguousStack`] all have the same one.
    pub page_offsets: Vec<u64>,
    pub is_contiguous_stack: bool,
    pub preview_count: usize,
    /// The results of [`list_private_offsets`] for all pages.
    pub private_offsets: Vec<(u16, u64)>,
}

struct ImageSummary {
    directory_offset: u64,
    width: f64,
    height: f64,
    is_reduced: bool,
    sub_offsets: Vec<u64>,
    private_offsets: Vec<(u16, u64)>,
    /// See [`count_declared_slices`].
    slice_count: usize,
    omits_directories: bool,
}

impl Contents {
    /// Reads all directories other than `first`, which is at `first_offset` and links to `next_offset`. Adds them and
    /// their samples to the referenced ranges of `reader`.
    pub fn scan(reader: &mut IfdReader, first: &Directory, first_offset: u64, next_offset: u64) -> Result<Self> {
        let mut images = vec![ImageSummary::new(first, first_offset)?];
        read_chain(reader, next_offset, &mut images)?;
        let mut preview_count = 0;
        for image in &images {
            preview_count += count_sub_previews(reader, image)?;
        }
        // Among several pages, an image that is marked as reduced may be a different picture, such as a slide's label.
        let mut pages = select_pages(&images, false);
        if pages.len() > 1 {
            pages = select_pages(&images, true);
        }
        preview_count += images.len() - pages.len();

        let slice_count = pages.iter().map(|page| page.slice_count).fold(1, usize::max);
        let mut page_offsets: Vec<_> = pages.iter().map(|page| page.directory_offset).collect();
        let is_contiguous_stack = pages.len() == 1 && slice_count > 1;
        if is_contiguous_stack {
            ContiguousStack::new(first)?.reserve_slices(reader, slice_count)?;
            page_offsets = vec![first_offset; slice_count];
        } else {
            check_slice_directories(&pages)?;
        }
        let private_offsets = pages.iter().flat_map(|page| &page.private_offsets).copied().collect();
        Ok(Self { page_offsets, is_contiguous_stack, preview_count, private_offsets })
    }
}

/// Rejects a stack among `pages` that has more slices than directories.
fn check_slice_directories(pages: &[&ImageSummary]) -> Result<()> {
    for &&ImageSummary { slice_count, omits_directories, .. } in pages {
        let directory_count = if omits_directories { 1 } else { pages.len() };
        ensure!(
            slice_count <= directory_count,
            "it declares a stack of {slice_count} slices, but has directories for {directory_count} of them"
        );
    }
    Ok(())
}

/// Appends the directories that are linked from `offset` on to `images`.
fn read_chain(reader: &mut IfdReader, mut offset: u64, images: &mut Vec<ImageSummary>) -> Result<()> {
    while reader.is_new_directory(offset) {
        let (directory, next_offset) = reader.read_directory(offset)?;
        ensure!(
            get_subfile_type(&directory)? & IS_MASK == 0,
            "it has a transparency mask in a further directory, which cannot be preserved"
        );
        reader.referenced_ranges.extend(list_declared_ranges(&directory)?);
        images.push(ImageSummary::new(&directory, offset)?);
        offset = next_offset;
    }
    let file_len = reader.file_len();
    ensure!(
        offset < file_len - 1,
        "it is truncated: it has {file_len} bytes, but a further directory starts at offset {offset}"
    );
    Ok(())
}

/// Reads the SubIFDs below `image`, each of which must be a preview of it, and returns their number.
fn count_sub_previews(reader: &mut IfdReader, image: &ImageSummary) -> Result<usize> {
    let mut pending_offsets = image.sub_offsets.clone();
    let mut preview_count = 0;
    while let Some(offset) = pending_offsets.pop() {
        let mut sub_images = Vec::new();
        read_chain(reader, offset, &mut sub_images)?;
        for sub_image in sub_images {
            ensure!(sub_image.is_smaller_than(image) || !image.is_reduced, "its first image is only a preview");
            ensure!(
                sub_image.is_reduced && sub_image.is_smaller_than(image),
                "it has further pages in SubIFDs, which cannot be preserved"
            );
            pending_offsets.extend(sub_image.sub_offsets);
            preview_count += 1;
        }
    }
    Ok(preview_count)
}

/// Returns those of `images` that are not a preview of the page before them.
fn select_pages(images: &[ImageSummary], requires_same_aspect: bool) -> Vec<&ImageSummary> {
    let mut pages: Vec<&ImageSummary> = Vec::new();
    for image in images {
        let is_preview = pages.last().is_some_and(|page| {
            image.is_reduced && image.is_smaller_than(page) && (!requires_same_aspect || image.has_aspect_of(page))
        });
        pages.extend((!is_preview).then_some(image));
    }
    pages
}

fn get_subfile_type(directory: &Directory) -> Result<u32> {
    let is_reduced = directory.get_integer::<u32>(tag::SUBFILE_TYPE)? == Some(2);
    Ok(directory.get_integer(tag::NEW_SUBFILE_TYPE)?.unwrap_or(is_reduced.into()))
}

impl ImageSummary {
    fn new(directory: &Directory, directory_offset: u64) -> Result<Self> {
        let get_size = |tag| directory.get_integer::<u32>(tag).map(|size| f64::from(size.unwrap_or(0)));
        Ok(Self {
            directory_offset,
            width: get_size(tag::IMAGE_WIDTH)?,
            height: get_size(tag::IMAGE_LENGTH)?,
            is_reduced: get_subfile_type(directory)? & IS_REDUCED != 0,
            sub_offsets: directory.get_integers(tag::SUB_IFDS)?,
            private_offsets: list_private_offsets(directory)?,
            slice_count: count_declared_slices(directory)?,
            omits_directories: omits_directories(directory),
        })
    }

    fn is_smaller_than(&self, other: &Self) -> bool {
        self.width * self.height < other.width * other.height
    }

    fn has_aspect_of(&self, page: &Self) -> bool {
        let scale = page.height / page.width;
        (self.width * scale - self.height).abs() <= 1.0 + scale + ASPECT_TOLERANCE * self.height
    }
}
