//! Determines a file's colour space from its boxes, or else from its components.

use super::Codestream;
use crate::boxes::image_header::ImageHeader;
use crate::geometry::Rect;
use crate::tile::CodingParameters;
use crate::{Colour, ImageInfo};

impl Codestream<'_> {
    /// Returns the colour space that the boxes declare, unless it requires more channels than the image has.
    fn declared_colour(&self) -> Option<Colour> {
        self.boxes.colour().filter(|colour| colour.components() <= self.channels.len())
    }

    pub(crate) fn has_declared_colour(&self) -> bool {
        self.declared_colour().is_some()
    }

    pub(crate) fn has_subsampled_chroma(&self) -> bool {
        let first_components: heapless::Vec<_, 3> = self.components().take(3).collect();
        ImageInfo::new(1, 1, first_components).has_subsampled_chroma()
    }

    /// Returns the usual colour space for the number and the subsampling of the channels.
    pub(crate) fn infer_colour(&self) -> Colour {
        if self.has_subsampled_chroma() {
            return Colour::Sycc;
        }
        let colour_count = self.channels.len().saturating_sub(self.channels.has_opacity().into());
        let (colour, _has_alpha) = Colour::default_for(colour_count);
        colour
    }

    /// Returns the declared or else the inferred colour space of a file with boxes, and `None` for a bare codestream.
    pub(super) fn container_colour(&self) -> Option<Colour> {
        self.boxes.codestream_box_end.map(|_| self.declared_colour().unwrap_or_else(|| self.infer_colour()))
    }

    /// Returns the name of the colour space that the boxes declare, if [`Colour`] has no value for it.
    pub fn unsupported_colour_space(&self) -> Option<&'static str> {
        self.boxes.unsupported_colour()
    }

    /// Returns whether exactly one component follows the colours and no `cdef` box defines it. Many writers store alpha
    /// in this way, and others an additional band.
    pub fn may_have_alpha(&self) -> bool {
        let has_one_extra_channel =
            |colour: Colour| colour != Colour::Unknown && colour.components() + 1 == self.channels.len();
        self.boxes.cdef.is_none()
            && self.bayer_pattern.is_none()
            && self.container_colour().is_some_and(has_one_extra_channel)
    }

    /// Returns the Ssiz of each component of the codestream.
    pub(crate) fn ssiz_values(&self) -> impl ExactSizeIterator<Item = u8> + Clone {
        (0..self.defaults.component_count()).map(|index| self.defaults.component(index).ssiz())
    }

    /// Returns the `ihdr` box that matches SIZ, with UnkC and IPR set to 0.
    pub(crate) fn make_image_header(&self) -> ImageHeader {
        let Rect { x, y } = self.defaults.grid().image;
        ImageHeader::new(x.len(), y.len(), self.ssiz_values())
    }
}
