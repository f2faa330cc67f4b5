//! Images whose planes are separate allocations of other code, such as the frames of a video library.

use super::{Bytes, BytesMut, Destination, Format, ImageView, ImageViewMut, Metadata, Plane};
use super::{check_planes, packed_planes, plane_sizes};
use crate::Error;
use jphast_core::{Layout, SampleType};
use std::ops::Range;

/// The position in host memory of one plane of a [`RawImage`].
#[derive(Clone, Copy, Debug)]
pub struct RawPlane {
    /// The first sample of the top row.
    pub data: *mut u8,
    /// The distance in bytes from the start of one row to the start of the next. It may be negative.
    pub stride: isize,
}

/// A [`RawPlane`] with its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawRows {
    plane: RawPlane,
    /// In bytes.
    row_len: usize,
    row_count: u32,
}

// SAFETY: the caller of `RawImage::new` guarantees that only the codec accesses the rows, as if they were borrowed.
unsafe impl Send for RawRows {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawRows {}

impl RawRows {
    /// Returns the address of `bytes` of row `y`, or `None` if they are outside the plane.
    #[inline]
    pub fn locate_bytes(&self, y: u32, bytes: &Range<usize>) -> Option<*mut u8> {
        if bytes.is_empty() {
            // The plane may be empty and have a null address. This one is aligned for every sample type.
            return Some(std::ptr::dangling_mut::<u32>().cast());
        }
        let is_inside = y < self.row_count && bytes.end <= self.row_len;
        let RawPlane { data, stride } = self.plane;
        is_inside.then(|| data.wrapping_offset(stride.wrapping_mul(y as isize)).wrapping_add(bytes.start))
    }
}

/// An image whose planes have their own addresses and strides, which the CPU codes in place. The GPU does not support
/// it. It is an input of [`Encoder::encode_into`](crate::Encoder::encode_into) and
/// [`Encoder::encode_all`](crate::Encoder::encode_all), and an output of
/// [`Decoder::decode_to`](crate::Decoder::decode_to) and [`Decoder::decode_all_into`](crate::Decoder::decode_all_into).
///
/// ```
/// use jphast::{Component, Encoder, Format, RawImage, RawPlane, SampleType};
///
/// let mut bottom_up = [3u8, 4, 1, 2];
/// let plane = RawPlane { data: bottom_up.as_mut_ptr().wrapping_add(2), stride: -2 };
/// let format = Format::new(2, 2, vec![Component::unsigned(8)]);
/// let sample_type = SampleType::from_components(&format.components);
/// // SAFETY: both rows are within `bottom_up`, which nothing else accesses.
/// let image = unsafe { RawImage::new(format, sample_type, &[plane]) }?;
/// let mut file = Vec::new();
/// Encoder::default().encode_into(&image, &mut file)?;
/// assert_eq!(jphast::decode::<u8>(&file)?.samples(), [1, 2, 3, 4]);
/// # Ok::<(), jphast::Error>(())
/// ```
#[derive(Debug)]
pub struct RawImage {
    format: Format,
    metadata: Option<Box<Metadata>>,
    layout: Layout,
    /// The planes that the image would have in one buffer. Only their count is meaningful.
    packed_planes: Vec<Plane>,
    raw_planes: Vec<RawRows>,
}

impl RawImage {
    /// Creates an image from one plane of interleaved pixels, or from a plane for each component.
    ///
    /// # Errors
    /// If `format` is invalid, if `sample_type` cannot hold its samples, or if `planes` has the wrong count.
    ///
    /// # Safety
    /// While the image exists, each row of each plane must be aligned for `sample_type` and valid for reads, and
    /// nothing else may write to it. If the image is an output, the rows must also be valid for writes and must not
    /// overlap, and nothing else may access them during decoding.
    pub unsafe fn new(format: Format, sample_type: SampleType, planes: &[RawPlane]) -> Result<Self, Error> {
        format.check()?;
        let is_interleaved = planes.len() == 1;
        let packed_planes: Vec<_> = packed_planes(&format, is_interleaved).collect();
        if packed_planes.len() != planes.len() {
            return Err(Error::Planes);
        }
        let layout = check_planes(&format, &packed_planes, sample_type, isize::MAX as usize / sample_type.bytes())?;
        let raw_planes = plane_sizes(&format, is_interleaved).zip(planes).map(|(size, &plane)| RawRows {
            plane,
            row_len: size.width as usize * sample_type.bytes(),
            row_count: size.height as u32,
        });
        Ok(Self { raw_planes: raw_planes.collect(), format, metadata: None, layout, packed_planes })
    }

    /// Attaches `metadata`, which the encoder writes to a JPH file.
    #[must_use]
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        Self { metadata: (metadata != Metadata::default()).then(|| metadata.into()), ..self }
    }

    pub(crate) fn as_view(&self) -> ImageView<'_> {
        ImageView {
            format: &self.format,
            metadata: self.metadata.as_deref(),
            planes: &self.packed_planes,
            layout: self.layout,
            bytes: Bytes::Host(&[]),
            raw_planes: Some(&self.raw_planes),
        }
    }
}

impl Destination for RawImage {
    fn as_view_mut(&mut self) -> ImageViewMut<'_> {
        let ImageView { format, planes, layout, raw_planes, .. } = self.as_view();
        ImageViewMut { format, planes, layout, bytes: BytesMut::Host(&mut []), raw_planes }
    }
}
