//! Views of an [`Image`] without its type parameters, so that the backends are not generic.

use super::{Buffer, BufferMut, Bytes, BytesMut, Format, Image, Metadata, Plane, RawRows, StridedRange, plane_sizes};
use jphast_core::Layout;

/// An image to read.
#[derive(Clone, Copy, Debug)]
pub struct ImageView<'a> {
    pub(crate) format: &'a Format,
    pub(crate) metadata: Option<&'a Metadata>,
    pub(crate) planes: &'a [Plane],
    pub(crate) layout: Layout,
    pub(crate) bytes: Bytes<'a>,
    /// For a [`RawImage`](super::RawImage), the rows, which replace `bytes` and the positions in `planes`.
    pub(crate) raw_planes: Option<&'a [RawRows]>,
}

impl<Samples: Buffer> Image<Samples> {
    pub(crate) fn as_view(&self) -> ImageView<'_> {
        ImageView {
            format: &self.format,
            metadata: self.metadata(),
            planes: &self.planes,
            layout: self.layout(),
            bytes: self.samples.bytes(),
            raw_planes: None,
        }
    }
}

/// An image to write. Its planes have passed [`check_planes`](super::check_planes), so they do not overlap.
#[derive(Debug)]
pub struct ImageViewMut<'a> {
    pub(crate) format: &'a Format,
    pub(crate) planes: &'a [Plane],
    pub(crate) layout: Layout,
    pub(crate) bytes: BytesMut<'a>,
    /// As in [`ImageView`]. The creator of the image guarantees that these rows are writable and do not overlap.
    pub(crate) raw_planes: Option<&'a [RawRows]>,
}

impl<'a> ImageViewMut<'a> {
    pub(crate) fn as_view(&self) -> ImageView<'_> {
        let Self { format, planes, layout, raw_planes, .. } = *self;
        ImageView { format, metadata: None, planes, layout, bytes: self.bytes.as_bytes(), raw_planes }
    }

    pub(crate) fn reborrow(&mut self) -> ImageViewMut<'_> {
        ImageViewMut { bytes: self.bytes.reborrow(), ..*self }
    }

    /// Returns the bytes of each plane that is not empty.
    pub(crate) fn plane_ranges(&self) -> impl Iterator<Item = StridedRange> + use<'a> {
        let sample_len = self.layout.sample.bytes();
        let planes = plane_sizes(self.format, self.layout.interleaved).zip(self.planes);
        // The offset of an empty plane and the stride of a single row are not validated, and may overflow.
        planes.filter(|(size, _)| size.width > 0).map(move |(size, plane)| StridedRange {
            offset: plane.offset.wrapping_mul(sample_len),
            stride: plane.stride.wrapping_mul(sample_len),
            row_len: size.width as usize * sample_len,
            row_count: size.height as usize,
        })
    }
}

/// An output of [`Decoder::decode_all_into`](crate::Decoder::decode_all_into): an [`Image`], or a pointer to one. For
/// images with different sample types, use `Box<dyn Destination>` or `&mut dyn Destination`.
pub trait Destination {
    #[doc(hidden)]
    fn as_view_mut(&mut self) -> ImageViewMut<'_>;
}

impl<Samples: BufferMut> Destination for Image<Samples> {
    fn as_view_mut(&mut self) -> ImageViewMut<'_> {
        let layout = self.layout();
        let bytes = self.samples.bytes_mut();
        ImageViewMut { format: &self.format, planes: &self.planes, layout, bytes, raw_planes: None }
    }
}

impl<Pointer: std::ops::DerefMut<Target: Destination>> Destination for Pointer {
    fn as_view_mut(&mut self) -> ImageViewMut<'_> {
        (**self).as_view_mut()
    }
}
