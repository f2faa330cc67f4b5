//! Images and code-blocks in the caller's memory, and the untyped views through which the backends access them.
//!
//! An [`Image`] is validated when it is created: its planes are within its buffer and do not overlap.

mod blocks;
mod buffer;
mod planes;
mod raw;
mod strided;
mod view;

pub(crate) use blocks::{BLOCKS_PER_LIST, LENGTH_ENTRY_BYTES, offset_block_index};
pub use blocks::{CodeBlock, CodedBlock};
pub use buffer::{Buffer, BufferMut};
pub(crate) use buffer::{Bytes, BytesMut, DeviceRange, DeviceTransfer, TransferCache};
pub use planes::Plane;
pub(crate) use planes::{check_planes, count_samples, has_uniform_subsampling, packed_planes, plane_sizes};
pub(crate) use raw::RawRows;
pub use raw::{RawImage, RawPlane};
pub(crate) use strided::StridedRange;
pub use view::Destination;
pub(crate) use view::{ImageView, ImageViewMut};

use crate::Error;
use jphast_core::{Component, ImageInfo, Layout, Sample};
use std::ops::{Deref, DerefMut};

/// An image's size, components and colour space.
pub type Format = ImageInfo<Vec<Component>>;

/// An ICC profile, EXIF, XMP and other metadata. See [`metadata`](crate::metadata).
pub type Metadata = jphast_core::Metadata<Vec<u8>>;

/// An image in a buffer that has been checked against its format. `Samples` is a `Vec<T>`, `&[T]`, `&mut [T]` or
/// another [`Buffer`], where `T` is any [`Sample`] type that can hold the format's depth and sign.
#[derive(Clone, Debug, PartialEq)]
pub struct Image<Samples> {
    format: Format,
    planes: Vec<Plane>,
    samples: Samples,
    metadata: Option<Box<Metadata>>,
}

// The only floats are those of the metadata's resolution, and an image with a NaN there cannot be encoded.
impl<Samples: Eq> Eq for Image<Samples> {}

impl<T: Sample, Samples: Buffer<Sample = T>> Image<Samples> {
    /// Creates an image whose pixels follow one another without padding, such as RGBRGB.
    ///
    /// # Errors
    /// If `format` is invalid or has components of different sizes, if `T` cannot hold its samples, or if the length
    /// of `samples` differs from its sample count.
    pub fn interleaved(format: Format, samples: Samples) -> Result<Self, Error> {
        Self::new_contiguous(format, samples, true)
    }

    /// Creates an image whose components follow one another without padding, each at its own size.
    ///
    /// # Errors
    /// If `format` is invalid, if `T` cannot hold its samples, or if the length of `samples` differs from its sample
    /// count.
    pub fn planar(format: Format, samples: Samples) -> Result<Self, Error> {
        Self::new_contiguous(format, samples, false)
    }

    /// Creates an interleaved image if all components have the same size, and a planar one otherwise.
    pub(crate) fn packed(format: Format, samples: Samples) -> Result<Self, Error> {
        let is_interleaved = has_uniform_subsampling(&format);
        Self::new_contiguous(format, samples, is_interleaved)
    }

    fn new_contiguous(format: Format, samples: Samples, is_interleaved: bool) -> Result<Self, Error> {
        let buffer_len = samples.bytes().len() / size_of::<T>();
        let planes = planes::lay_out_contiguous(&format, buffer_len, is_interleaved)?;
        Self::strided(format, samples, planes)
    }

    /// Creates an image from one plane of interleaved pixels, or from a plane for each component. Planes occupy either
    /// separate ranges of the buffer, or separate columns of rows with the same stride. Samples outside the planes'
    /// rows are neither read nor changed.
    ///
    /// # Errors
    /// If `format` is invalid, if `T` cannot hold its samples, if `planes` overlap or have the wrong count, or if
    /// `samples` is too short for them.
    pub fn strided(format: Format, samples: Samples, planes: Vec<Plane>) -> Result<Self, Error> {
        check_planes(&format, &planes, T::TYPE, samples.bytes().len() / size_of::<T>())?;
        Ok(Self { format, planes, samples, metadata: None })
    }

    /// Attaches `metadata`, which the encoder writes to a JPH file.
    #[must_use]
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        Self { metadata: (metadata != Metadata::default()).then(|| metadata.into()), ..self }
    }

    /// Returns the attached metadata. Decoding attaches none; see [`metadata`](crate::metadata).
    pub fn metadata(&self) -> Option<&Metadata> {
        self.metadata.as_deref()
    }

    /// Returns the size, the components and the colour space.
    pub fn format(&self) -> &Format {
        &self.format
    }

    /// Returns one plane if the pixels are interleaved, and otherwise one for each component.
    pub fn planes(&self) -> &[Plane] {
        &self.planes
    }

    /// Returns the buffer.
    pub fn into_samples(self) -> Samples {
        self.samples
    }

    pub(crate) fn layout(&self) -> Layout {
        planes::describe_layout(&self.format, &self.planes, T::TYPE)
    }
}

impl<T: Sample, Samples: Deref<Target = [T]>> Image<Samples> {
    /// Returns the complete buffer, including any padding.
    pub fn samples(&self) -> &[T] {
        &self.samples
    }

    /// Returns the samples of component `index` in raster order, whatever the layout.
    ///
    /// # Panics
    /// If `index` is not below the number of components.
    pub fn component(&self, index: usize) -> impl Iterator<Item = T> {
        let [width, height] = self.format.size_of(self.format.components[index]).map(|len| len as usize);
        let channel_count = self.format.components.len() / self.planes.len();
        let plane = self.planes[index / channel_count];
        let first_offset = plane.offset + index % channel_count;
        let samples = self.samples();
        (0..height)
            .flat_map(move |y| (0..width).map(move |x| samples[first_offset + y * plane.stride + x * channel_count]))
    }
}

impl<T: Sample, Samples: DerefMut<Target = [T]>> Image<Samples> {
    /// Returns the complete buffer, for example to store the next image in it.
    pub fn samples_mut(&mut self) -> &mut [T] {
        &mut self.samples
    }
}
