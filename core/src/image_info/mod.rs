//! Describes an image apart from its sample values: its size, its components and its colour space, and the type and
//! layout of its samples in the caller's memory.

mod bayer;
mod colour;
mod component;
mod layout;
mod sample_type;

pub use bayer::Bayer;
pub use colour::Colour;
pub use component::Component;
pub use layout::{Layout, LayoutError};
pub(crate) use sample_type::with_container;
pub use sample_type::{Sample, SampleType};

use crate::geometry::{Rect, Span};

/// The maximum bit depth of a component.
pub const MAX_DEPTH: u8 = 32;
/// The maximum bit depth for lossy coding: the 9/7 wavelet works in `f32`, whose significand has 24 bits.
pub(crate) const MAX_LOSSY_DEPTH: u8 = 24;
/// The maximum bit depth of a Bayer image. The difference of its two greens needs one more bit.
pub(crate) const MAX_BAYER_DEPTH: u8 = MAX_LOSSY_DEPTH - 1;
/// The maximum number of components in a codestream (Csiz, T.800 A.5.1).
pub const MAX_COMPONENTS: usize = 16384;

/// The size, components and colour space of an image.
///
/// `Components` is a slice of [`Component`], or a collection that owns one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ImageInfo<Components> {
    /// The width on the reference grid.
    pub width: u32,
    /// The height on the reference grid.
    pub height: u32,
    /// The position of the top left corner on the reference grid, usually `[0, 0]`.
    pub origin: [u32; 2],
    /// The components, in order.
    pub components: Components,
    /// The colour space of the first components.
    pub colour: Colour,
    /// Whether the last component is opacity, not premultiplied.
    pub alpha: bool,
}

impl<Components: AsRef<[Component]>> ImageInfo<Components> {
    /// Describes an image at the origin, with the colour space and alpha that [`Colour::default_for`] selects.
    pub fn new(width: u32, height: u32, components: Components) -> Self {
        let (colour, alpha) = Colour::default_for(components.as_ref().len());
        Self { width, height, origin: [0, 0], components, colour, alpha }
    }

    /// Whether the second and third components are equal, and subsampled differently from the first. That is only
    /// useful for chroma.
    pub fn has_subsampled_chroma(&self) -> bool {
        matches!(self.components.as_ref(), [luma, cb, cr, ..] if cb == cr && cb.subsampling != luma.subsampling)
    }

    /// Returns a copy that borrows the components.
    pub fn as_ref(&self) -> ImageInfo<&[Component]> {
        self.with_components(self.components.as_ref())
    }
}

impl<Components> ImageInfo<Components> {
    /// Returns a copy with `components`, which may be another type of collection.
    pub const fn with_components<NewComponents>(&self, components: NewComponents) -> ImageInfo<NewComponents> {
        let Self { width, height, origin, colour, alpha, .. } = *self;
        ImageInfo { width, height, origin, components, colour, alpha }
    }

    /// The image area on the reference grid (T.800 B.2).
    pub fn area(&self) -> Rect {
        let make_span = |start: u32, len| Span { start, end: start.saturating_add(len) };
        Rect { x: make_span(self.origin[0], self.width), y: make_span(self.origin[1], self.height) }
    }

    /// The width and the height of `component`, in samples.
    ///
    /// # Panics
    /// If a subsampling factor of `component` is 0.
    pub fn size_of(&self, component: Component) -> [u32; 2] {
        let Rect { x, y } = component.within(self.area());
        [x.len(), y.len()]
    }
}
