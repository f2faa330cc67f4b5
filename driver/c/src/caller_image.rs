//! Binds the samples of one item, in a buffer or in planes, to an image of the library.

use crate::footprint::{Access, Footprint};
use crate::image::jphast_image;
use crate::last_error::CallError;
use crate::planes::{ComponentRows, CopyDirection, jphast_plane};
use crate::pointers::to_raw_slice;
use jphast::{
    Backend, Destination, EncodeInput, Error, Format, Image, Metadata, RawImage, SampleType, with_sample_type,
};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// An input or an output of the library.
pub trait LibraryImage: EncodeInput + Destination {}

impl<T: EncodeInput + Destination> LibraryImage for T {}

/// A slice that is borrowed mutably only if it is an output, so that one type serves both directions.
struct RawSlice<T>(*mut [T]);

impl<T> Deref for RawSlice<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: a `RawSlice` exists only in a `BoundImage`, whose creator guarantees that the samples are readable.
        unsafe { &*self.0 }
    }
}

impl<T> DerefMut for RawSlice<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`. The samples of an output are also writable, and nothing else accesses them.
        unsafe { &mut *self.0 }
    }
}

enum SampleLayout {
    Buffer(jphast_image),
    /// Components that the library accesses as one plane.
    Interleaved(Vec<ComponentRows>),
    /// Components, of which the library accesses the planar ones in place.
    Planes(Vec<ComponentRows>),
    /// Components that are all copied to one planar buffer, which the GPU supports too.
    Staged(Vec<ComponentRows>),
}

/// The checked description of an item's samples.
pub struct CallerImage {
    format: Format,
    sample_type: SampleType,
    layout: SampleLayout,
    pub metadata: Metadata,
}

impl CallerImage {
    /// Describes samples of `format` and of the type in `image`. They are at `planes`, or if that is null, in `image`.
    ///
    /// # Safety
    /// `planes` must be null, or have an element for each component.
    pub unsafe fn new(
        image: &jphast_image,
        planes: *const jphast_plane,
        format: Format,
        backend: Backend,
    ) -> Result<Self, CallError> {
        let sample_type = image.sample_type()?;
        let layout = if planes.is_null() {
            SampleLayout::Buffer(*image)
        } else {
            format.check().map_err(Error::from)?;
            let byte_count = format.components.len() * size_of::<jphast_plane>();
            // SAFETY: the caller guarantees that `planes` has an element for each component.
            let planes = unsafe { &*to_raw_slice::<jphast_plane>(planes.cast(), byte_count, "planes")? };
            let components =
                (0..).zip(planes).map(|(index, plane)| ComponentRows::new(plane, index, &format, sample_type));
            select_layout(components.collect::<Result<_, _>>()?, &format, backend)
        };
        Ok(Self { format, sample_type, layout, metadata: Metadata::default() })
    }

    /// Appends the memory of the samples, which belong to the item at `item_index`.
    pub fn list_accesses(&self, item_index: usize, is_write: bool, accesses: &mut Vec<Access>) {
        let mut add = |footprint, field| accesses.push(Access { footprint, is_write, item_index, field });
        match &self.layout {
            SampleLayout::Buffer(image) => add(Footprint::from_buffer(image.data, image.size), "image.data"),
            SampleLayout::Interleaved(components)
            | SampleLayout::Planes(components)
            | SampleLayout::Staged(components) => {
                components.iter().for_each(|rows| add(rows.footprint, "planes"));
            }
        }
    }

    fn find_staged_components(&self) -> impl Iterator<Item = &ComponentRows> {
        let components = match &self.layout {
            SampleLayout::Planes(components) | SampleLayout::Staged(components) => &components[..],
            SampleLayout::Buffer(_) | SampleLayout::Interleaved(_) => &[],
        };
        components.iter().filter(|rows| matches!(self.layout, SampleLayout::Staged(_)) || !rows.is_planar())
    }

    /// Returns the size in bytes of the components that are not accessed in place.
    pub fn staging_len(&self) -> usize {
        self.find_staged_components().map(ComponentRows::packed_len).fold(0, usize::saturating_add)
    }

    /// Returns the length of the buffer that [`Self::bind`] needs. It has words, so that every sample type is aligned.
    pub fn count_staging_words(&self) -> usize {
        self.staging_len().div_ceil(size_of::<u32>())
    }

    /// Returns the library's image, which uses the front of `staging` and removes that. For an input, call
    /// [`BoundImage::copy_staged`] before encoding.
    ///
    /// # Safety
    /// While the result exists, the samples must be valid for reads, and nothing else may write them. If the result is
    /// an output, they must also be valid for writes, must not overlap, and nothing else may access them.
    pub unsafe fn bind<'s>(self, staging: &mut &'s mut [u32]) -> Result<BoundImage<'s>, CallError> {
        let staging_len = self.staging_len();
        let words =
            staging.split_off_mut(..self.count_staging_words()).ok_or(Error::OutOfMemory(staging_len as u64))?;
        let staging_data = words.as_mut_ptr().cast::<u8>();
        let mut next_data = staging_data;
        let mut staged_components = Vec::new();
        for &rows in self.find_staged_components() {
            staged_components.push((rows, next_data));
            next_data = next_data.wrapping_add(rows.packed_len());
        }
        let Self { format, sample_type, layout, metadata } = self;
        let row_count = format.height as usize;
        let image: Box<dyn LibraryImage> = match layout {
            SampleLayout::Buffer(image) => with_sample_type!(sample_type, T => {
                let samples = RawSlice(to_raw_slice::<T>(image.data, image.size, "image->data")?);
                Box::new(image.wrap_samples(format, samples)?.with_metadata(metadata))
            }),
            SampleLayout::Staged(_) => with_sample_type!(sample_type, T => {
                let samples = RawSlice(to_raw_slice::<T>(staging_data.cast(), staging_len, "planes")?);
                Box::new(Image::planar(format, samples)?.with_metadata(metadata))
            }),
            SampleLayout::Interleaved(components) => {
                // SAFETY: each byte of the plane's rows belongs to a component, and so has the caller's guarantee.
                Box::new(unsafe { RawImage::new(format, sample_type, &[components[0].plane]) }?.with_metadata(metadata))
            }
            SampleLayout::Planes(components) => {
                let mut planes: Vec<_> = components.iter().map(|rows| rows.plane).collect();
                let staged_planes = planes.iter_mut().zip(&components).filter(|(_, rows)| !rows.is_planar());
                for ((plane, rows), &(_, data)) in staged_planes.zip(&staged_components) {
                    *plane = rows.to_packed_plane(data);
                }
                // SAFETY: each plane is in `words`, which outlives the image, or has the caller's guarantee.
                Box::new(unsafe { RawImage::new(format, sample_type, &planes) }?.with_metadata(metadata))
            }
        };
        Ok(BoundImage { image, staged_components, row_count, staging: PhantomData })
    }
}

fn select_layout(components: Vec<ComponentRows>, format: &Format, backend: Backend) -> SampleLayout {
    let has_one_size =
        format.components.iter().all(|component| component.subsampling == format.components[0].subsampling);
    if backend == Backend::Cuda {
        SampleLayout::Staged(components)
    } else if has_one_size && ComponentRows::are_interleaved(&components) {
        SampleLayout::Interleaved(components)
    } else if components.iter().any(ComponentRows::is_planar) {
        SampleLayout::Planes(components)
    } else {
        SampleLayout::Staged(components)
    }
}

/// The library's image for the caller's samples.
pub struct BoundImage<'s> {
    pub image: Box<dyn LibraryImage>,
    /// The components that `image` does not access in place, each with its position in `staging`.
    staged_components: Vec<(ComponentRows, *mut u8)>,
    row_count: usize,
    staging: PhantomData<&'s mut [u32]>,
}

impl BoundImage<'_> {
    /// Copies the components that are not accessed in place. Only an output may be copied to the caller.
    pub fn copy_staged(&mut self, direction: CopyDirection) {
        // The components usually share rows, which this order keeps in the CPU's cache.
        for y in 0..if self.staged_components.is_empty() { 0 } else { self.row_count } {
            for (rows, packed) in &self.staged_components {
                // SAFETY: `packed` is the component's part of `staging`, and the caller of `bind` guarantees its rows.
                unsafe { rows.copy_row(y, *packed, direction) };
            }
        }
    }
}
