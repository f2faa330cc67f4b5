//! Validates a decoding request, and derives the area to decode and the format of the resulting image.

use super::Codestream;
use crate::geometry::{Rect, Span};
use crate::tile::CodingParameters;
use crate::{Bayer, Colour, Component, DecodeError, ImageInfo, Region};

/// A reduced Bayer image consists of its red, green and blue components, without the difference of the greens.
const REDUCED_BAYER_COMPONENTS: usize = 3;

/// What to decode. The default is the full image from a complete file. A `u8` converts to a request with that `reduce`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Request {
    /// The number of resolutions to discard, each of which halves the width and the height. A reduced Bayer image has
    /// the sensor's red, green and blue as its components.
    pub reduce: u8,
    /// The part of the reduced image to decode. `None` means all of it.
    pub region: Option<Region>,
    /// Whether to decode the available data of a truncated file rather than return an error.
    pub partial: bool,
}

impl From<u8> for Request {
    fn from(reduce: u8) -> Self {
        Self { reduce, ..Self::default() }
    }
}

/// A validated [`Request`], in the coordinates of a codestream.
#[derive(Clone, Copy, Debug)]
pub struct DecodeWindow {
    /// The number of highest resolutions that are discarded.
    pub reduction: u8,
    /// The area to decode, on the reference grid reduced by `reduction` levels.
    pub area: Rect,
    /// The number of components to decode, starting at component 0.
    pub component_count: usize,
    /// The pattern, if the components are recombined into a Bayer image.
    pub bayer_pattern: Option<Bayer>,
    /// See [`Request::partial`].
    pub allows_partial: bool,
}

impl DecodeWindow {
    /// Returns `area` in pixels of the output image. Each sample of a Bayer image's grid is a 2x2 cell of pixels.
    pub fn pixel_rect(&self) -> Rect {
        self.area.to_grid_coordinates([self.cell_size_log2(); 2])
    }

    fn cell_size_log2(&self) -> u8 {
        self.bayer_pattern.is_some().into()
    }

    /// Restricts the window to `region`, which is relative to [`Self::pixel_rect`].
    fn crop(self, region: Region) -> Result<Self, DecodeError> {
        let image = self.pixel_rect();
        let (Some(x), Some(y)) =
            (crop_span(image.x, region.x, region.width), crop_span(image.y, region.y, region.height))
        else {
            return Err(DecodeError::Region { region, width: image.x.len(), height: image.y.len() });
        };
        let has_odd_value = (region.x | region.y | region.width | region.height) % 2 == 1;
        if self.bayer_pattern.is_some() && has_odd_value {
            return Err(DecodeError::BayerRegion { region });
        }
        Ok(Self { area: Rect { x, y }.reduce_levels(self.cell_size_log2()), ..self })
    }
}

/// Returns the `len` positions from `offset` within `span`, or `None` if they are empty or extend beyond it.
fn crop_span(span: Span, offset: u32, len: u32) -> Option<Span> {
    let end = offset.checked_add(len).filter(|&end| len > 0 && end <= span.len())?;
    Some(Span { start: span.start + offset, end: span.start + end })
}

impl Codestream<'_> {
    /// Returns the part of the codestream that `request` requires.
    ///
    /// # Errors
    /// If the image does not have the requested resolution or region.
    pub fn resolve_request(&self, request: impl Into<Request>) -> Result<DecodeWindow, DecodeError> {
        let Request { reduce, region, partial } = request.into();
        // The components of a Bayer image already have half its size, which counts as one level.
        let levels = self.defaults.first_component_style().levels + u8::from(self.bayer_pattern.is_some());
        if reduce > levels {
            return Err(DecodeError::Reduce { reduce, levels });
        }
        if reduce > 0 && self.components().any(|component| component.float) {
            // The wavelet would average their bit patterns, including the exponents, and give values far from any in
            // the image.
            return Err(DecodeError::unsupported("a reduced size of floats"));
        }
        let is_reduced_bayer = self.bayer_pattern.is_some() && reduce > 0;
        let reduction = reduce - u8::from(is_reduced_bayer);
        let window = DecodeWindow {
            reduction,
            area: self.defaults.grid().image.reduce_levels(reduction),
            component_count: if is_reduced_bayer { REDUCED_BAYER_COMPONENTS } else { self.defaults.component_count() },
            bayer_pattern: self.bayer_pattern.filter(|_| !is_reduced_bayer),
            allows_partial: partial,
        };
        if window.area.is_empty() {
            return Err(DecodeError::ReducedAway { reduce });
        }
        region.map_or(Ok(window), |region| window.crop(region))
    }

    /// Returns the components of the full-resolution image in output order, after any palette is applied.
    pub fn components(&self) -> impl ExactSizeIterator<Item = Component> + Clone {
        self.components_at(0)
    }

    /// Returns the components after discarding `reduce` resolutions. Only those of a Bayer image depend on `reduce`.
    pub fn components_at(&self, reduce: u8) -> impl ExactSizeIterator<Item = Component> + Clone {
        let component_count = match self.bayer_pattern {
            None => self.channels.len(),
            Some(_) if reduce == 0 => 1,
            Some(_) => REDUCED_BAYER_COMPONENTS,
        };
        (0..component_count).map(|index| self.channels.get_format(index))
    }

    /// Returns the format of the image that `request` decodes to, with the origin of the requested region.
    ///
    /// `components` is stored in the result. Pass a collection of [`Self::components_at`], or `()` if it is not needed.
    ///
    /// # Errors
    /// Those of [`Self::resolve_request`].
    pub fn image_info<C>(&self, request: impl Into<Request>, components: C) -> Result<ImageInfo<C>, DecodeError> {
        let window = self.resolve_request(request)?;
        let (colour, alpha) = self.select_colour_and_alpha(&window);
        let Rect { x, y } = window.pixel_rect();
        Ok(ImageInfo { width: x.len(), height: y.len(), origin: [x.start, y.start], components, colour, alpha })
    }

    /// Returns the colour space of the image in `window`, and whether its last component is alpha.
    fn select_colour_and_alpha(&self, window: &DecodeWindow) -> (Colour, bool) {
        if self.bayer_pattern.is_some() {
            return (window.bayer_pattern.map_or(Colour::Unknown, Colour::Bayer), false);
        }
        let has_alpha = self.channels.has_opacity() && !self.channels.is_premultiplied;
        match self.container_colour() {
            Some(colour) if colour.components() + usize::from(has_alpha) <= self.channels.len() => (colour, has_alpha),
            _ => Colour::default_for(self.channels.len()),
        }
    }
}
