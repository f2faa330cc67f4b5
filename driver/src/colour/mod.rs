//! Conversion of stored samples to RGB, to one size and depth, and to straight alpha.

mod pixels;
mod rows;

pub(crate) use rows::{RowConverter, RowWriter};

use crate::image::{ImageViewMut, count_samples};
use crate::memory::allocate_zeroed;
use crate::{Buffer, Colour, Component, Destination, Error, Format, Image, LabEncoding, Sample};
use pixels::ColourTransform;
use std::ops::Deref;

/// Conversion computes in `f32`, which holds integers of this many bits exactly.
const MAX_DEPTH: u8 = 24;
const COLOUR_COUNT: usize = 3;
/// An image with more components than three colours and alpha is multispectral, and retains its depths and sizes.
const MAX_DISPLAY_COMPONENTS: usize = 4;

/// Which conversions apply to decoded samples: see [`Decoder::conversion`](crate::Decoder::conversion) and
/// [`Self::apply`]. An image that needs none of them is unchanged, and so are floats and integers above 24 bits.
///
/// A converted image has no subsampling: each sample is repeated up to the next one.
///
/// ```
/// use jphast::{Colour, Component, Conversion, Decoder, Format, Image, Settings};
///
/// let chroma = Component { subsampling: [2, 2], ..Component::unsigned(8) };
/// let format = Format { colour: Colour::Sycc, ..Format::new(2, 2, vec![Component::unsigned(8), chroma, chroma]) };
/// let file = jphast::encode(&Image::planar(format, vec![76u8, 76, 76, 76, 85, 255])?, &Settings::default())?;
/// let red = Decoder::new().conversion(Conversion::RGB).decode::<u8>(&file)?;
/// assert_eq!(red.samples(), [254, 0, 0].repeat(4));
/// # Ok::<(), jphast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion {
    /// Converts sYCC and e-sYCC to RGB, and also an image whose second and third components are subsampled like chroma.
    pub ycc_to_rgb: bool,
    /// Converts CIELab to sRGB.
    pub lab_to_rgb: bool,
    /// Gives up to four unsigned components the size of the image and the largest depth among them.
    pub uniform_components: bool,
    /// Divides colours by a premultiplied alpha.
    pub straight_alpha: bool,
    /// Makes a reduced size by averaging the pixels of the full size if the wavelet cannot give it: for palette
    /// indices, and for unsigned samples of 1 to 3 bits, which become 8-bit.
    pub downscale: bool,
}

impl Default for Conversion {
    /// Only [`Self::downscale`], so an image of the full size has its stored values.
    fn default() -> Self {
        Self { downscale: true, ..Self::NONE }
    }
}

impl Conversion {
    /// The samples as T.800 defines them, at every size.
    pub const NONE: Self = Self {
        ycc_to_rgb: false,
        lab_to_rgb: false,
        uniform_components: false,
        straight_alpha: false,
        downscale: false,
    };

    /// The default, and [`Self::ycc_to_rgb`].
    pub const RGB: Self = Self { ycc_to_rgb: true, downscale: true, ..Self::NONE };

    /// Every conversion, as a display or a PNG file needs.
    pub const ALL: Self = Self { lab_to_rgb: true, uniform_components: true, straight_alpha: true, ..Self::RGB };

    /// Returns the converted `image`, interleaved, or `None` if it needs no conversion. The image's metadata gives
    /// the encoding of CIELab, and whether alpha is premultiplied.
    ///
    /// To convert a region or strips, use [`Decoder::conversion`](crate::Decoder::conversion), which also decodes
    /// the subsampled components just outside their edges.
    ///
    /// # Errors
    /// If `T` cannot hold the converted samples, or their memory cannot be allocated.
    pub fn apply<T: Sample>(
        self,
        image: &Image<impl Buffer<Sample = T> + Deref<Target = [T]>>,
    ) -> Result<Option<Image<Vec<T>>>, Error> {
        let metadata = image.metadata();
        let is_premultiplied = metadata.is_some_and(|metadata| metadata.is_premultiplied);
        let lab_encoding = metadata.and_then(|metadata| metadata.lab_encoding);
        let Some(plan) = self.create_plan(image.format(), is_premultiplied, lab_encoding) else { return Ok(None) };
        let mut output =
            Image::interleaved(plan.output_format.clone(), allocate_zeroed::<T>(count_samples(&plan.output_format))?)?;
        let view @ ImageViewMut { format, layout, .. } = output.as_view_mut();
        let area = plan.output_format.area();
        let mut converter = RowConverter::new(&plan, area)?;
        view.with_output(|output| {
            let mut writer = RowWriter { format, layout, output };
            converter.convert_strip(image, &mut |y, rows| writer.write_row(y - area.y.start, rows));
            Ok(())
        })?;
        Ok(Some(output))
    }

    /// Returns how to convert an image of `format`, or `None` if it needs no conversion.
    pub(crate) fn create_plan(
        self,
        format: &Format,
        is_premultiplied: bool,
        lab_encoding: Option<LabEncoding>,
    ) -> Option<ConversionPlan> {
        let components = &format.components;
        if components.iter().any(|component| component.float || component.depth > MAX_DEPTH) {
            return None;
        }
        let transform = self.select_transform(format, lab_encoding);
        let is_unsigned = components.iter().all(|component| !component.signed);
        let is_uniform = components.iter().all(|&component| component == Component::unsigned(components[0].depth));
        let makes_uniform =
            self.uniform_components && components.len() <= MAX_DISPLAY_COMPONENTS && is_unsigned && !is_uniform;
        let divides_alpha = self.straight_alpha && is_premultiplied && is_unsigned;
        if transform.is_none() && !makes_uniform && !divides_alpha {
            return None;
        }

        let mut plan = ConversionPlan { transform, divides_alpha, ..ConversionPlan::for_upsampling(format) };
        let colour_count = if transform.is_some() { COLOUR_COUNT } else { 0 };
        let scaled_count = if makes_uniform { components.len() } else { colour_count };
        let scaled = &mut plan.output_format.components[..scaled_count];
        let depth = scaled.iter().map(|component| component.depth).fold(1, u8::max);
        scaled.fill(Component::unsigned(depth));
        plan.output_format.alpha |= divides_alpha;
        if transform.is_some() {
            plan.output_format.colour = Colour::Srgb;
        }
        Some(plan)
    }

    fn select_transform(self, format: &Format, lab_encoding: Option<LabEncoding>) -> Option<ColourTransform> {
        // Green and blue are never subsampled, whatever the file's label says.
        let has_chroma = format.has_subsampled_chroma() && format.components.len() <= MAX_DISPLAY_COMPONENTS;
        match format.colour {
            Colour::Sycc | Colour::Esycc if self.ycc_to_rgb => Some(ColourTransform::Ycc),
            Colour::Srgb | Colour::Unknown if self.ycc_to_rgb && has_chroma => Some(ColourTransform::Ycc),
            Colour::Lab if self.lab_to_rgb => Some(ColourTransform::Lab(lab_encoding)),
            _ => None,
        }
    }
}

/// A [`Conversion`] resolved for one image.
pub(crate) struct ConversionPlan {
    /// The result. A component whose depth differs from the input's is scaled.
    pub output_format: Format,
    input_components: Vec<Component>,
    transform: Option<ColourTransform>,
    divides_alpha: bool,
}

impl ConversionPlan {
    /// The plan that only removes the subsampling of `format`.
    pub fn for_upsampling(format: &Format) -> Self {
        let components = format.components.iter().map(|&component| Component { subsampling: [1, 1], ..component });
        Self {
            output_format: format.with_components(components.collect()),
            input_components: format.components.clone(),
            transform: None,
            divides_alpha: false,
        }
    }
}
