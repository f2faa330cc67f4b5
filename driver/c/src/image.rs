//! The description of an image in the caller's memory, and its conversion to and from the library's types.
//!
//! The constants of each field, here and in `camera`, have disjoint values, so one of the wrong set is rejected.

use crate::jphast_status::*;
use crate::last_error::CallError;
use core::ffi::c_void;
use jphast::{Buffer, Colour, Component, Format, Image, Plane, SampleType};

/// For `jphast_image.sample`: `uint8_t`.
pub const JPHAST_U8: u8 = 64;
/// `int8_t`.
pub const JPHAST_I8: u8 = 65;
/// `uint16_t`.
pub const JPHAST_U16: u8 = 66;
/// `int16_t`.
pub const JPHAST_I16: u8 = 67;
/// `uint32_t`.
pub const JPHAST_U32: u8 = 68;
/// `int32_t`.
pub const JPHAST_I32: u8 = 69;
/// IEEE 754 binary16.
pub const JPHAST_F16: u8 = 70;
/// `float`.
pub const JPHAST_F32: u8 = 71;

/// The full-depth component of each sample type constant.
const SAMPLE_TYPES: [(u8, Component); 8] = [
    (JPHAST_U8, Component::unsigned(8)),
    (JPHAST_I8, Component::signed(8)),
    (JPHAST_U16, Component::unsigned(16)),
    (JPHAST_I16, Component::signed(16)),
    (JPHAST_U32, Component::unsigned(32)),
    (JPHAST_I32, Component::signed(32)),
    (JPHAST_F16, Component::float(16)),
    (JPHAST_F32, Component::float(32)),
];

/// For `jphast_image.colour`: the default. One or two components are grey, and three or four are RGB. The second or
/// the fourth is alpha.
pub const JPHAST_CUSTOMARY: u8 = 80;
/// The first component is grey.
pub const JPHAST_GREY: u8 = 81;
/// The first three components are sRGB.
pub const JPHAST_RGB: u8 = 82;
/// The first three components are sYCC.
pub const JPHAST_YCC: u8 = 83;
/// The colour space is unspecified, or is none of the above.
pub const JPHAST_UNKNOWN: u8 = 84;

const COLOUR_SPACES: [(u8, Colour); 4] = [
    (JPHAST_GREY, Colour::Grey),
    (JPHAST_RGB, Colour::Srgb),
    (JPHAST_YCC, Colour::Sycc),
    (JPHAST_UNKNOWN, Colour::Unknown),
];

const NO_SUBSAMPLING: [u8; 2] = [1, 1];

/// An image in the caller's memory. Every field from `sample` on may be 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct jphast_image {
    /// The samples, aligned for their type. Encoding only reads them.
    pub data: *mut c_void,
    /// The size of `data` in bytes.
    pub size: usize,
    pub width: u32,
    pub height: u32,
    pub components: u16,
    /// One of `JPHAST_U8` to `JPHAST_F32`. 0 means `JPHAST_U8`.
    pub sample: u8,
    /// The bit depth of the samples, or 0 for that of `sample`. Values are never scaled.
    pub depth: u8,
    /// One of `JPHAST_CUSTOMARY` to `JPHAST_UNKNOWN`. 0 means `JPHAST_CUSTOMARY`.
    pub colour: u8,
    /// Whether the last component is opacity. Ignored if `colour` is `JPHAST_CUSTOMARY`.
    pub alpha: bool,
    /// Whether the components are consecutive planes without padding, instead of interleaved.
    pub planar: bool,
    /// The horizontal and vertical subsampling of the second and third components of a planar image: {2, 1} for 4:2:2.
    pub subsampling: [u8; 2],
    /// The distance between interleaved rows in bytes, or 0 for rows without padding.
    pub stride: usize,
}

impl jphast_image {
    /// Returns the smallest image that holds `format`, with a null `data`.
    pub fn from_format(format: &Format) -> Result<Self, CallError> {
        let components = &format.components;
        let sample_type = SampleType::from_components(components);
        let mut sample_count = 0;
        for &component in components {
            let [width, height] = format.size_of(component).map(u128::from);
            sample_count += width * height;
        }
        let subsampling = components.get(1).map_or(NO_SUBSAMPLING, |chroma| chroma.subsampling);
        let image = Self {
            data: core::ptr::null_mut(),
            size: (sample_count * sample_type.bytes() as u128).try_into().or(Err(JPHAST_ERROR_LIMIT))?,
            width: format.width,
            height: format.height,
            components: components.len() as u16,
            sample: find_constant(&SAMPLE_TYPES, sample_type.component()).ok_or(JPHAST_ERROR_UNSUPPORTED)?,
            depth: components.iter().map(|component| component.depth).fold(0, u8::max),
            colour: find_constant(&COLOUR_SPACES, format.colour).unwrap_or(JPHAST_UNKNOWN),
            alpha: format.alpha,
            planar: subsampling != NO_SUBSAMPLING,
            subsampling,
            stride: 0,
        };
        match image.find_other_subsampling(format) {
            Some(message) => {
                Err(CallError::new(JPHAST_ERROR_UNSUPPORTED, format!("unsupported subsampling: {message}")))
            }
            None => Ok(image),
        }
    }

    pub fn sample_type(&self) -> Result<SampleType, CallError> {
        let constant = if self.sample == 0 { JPHAST_U8 } else { self.sample };
        let component = find_value(&SAMPLE_TYPES, constant);
        component
            .map(SampleType::from_component)
            .ok_or_else(|| reject_constant("sample", constant, "JPHAST_U8 to JPHAST_F32"))
    }

    pub fn to_format(self) -> Result<Format, CallError> {
        let full_depth = self.sample_type()?.component();
        let depth = if self.depth == 0 { full_depth.depth } else { self.depth };
        let components = (0..usize::from(self.components))
            .map(|index| Component { depth, subsampling: self.component_subsampling(index), ..full_depth })
            .collect();
        let format = Format::new(self.width, self.height, components);
        Ok(match self.colour_space()? {
            Some(colour) => Format { colour, alpha: self.alpha, ..format },
            None => format,
        })
    }

    /// Returns `None` for the default, which depends on the component count.
    pub fn colour_space(&self) -> Result<Option<Colour>, CallError> {
        if matches!(self.colour, 0 | JPHAST_CUSTOMARY) {
            return Ok(None);
        }
        let colour = find_value(&COLOUR_SPACES, self.colour);
        colour.map(Some).ok_or_else(|| reject_constant("colour", self.colour, "JPHAST_CUSTOMARY to JPHAST_UNKNOWN"))
    }

    /// Checks that the image has the size, the component count and the subsampling of `expected`.
    pub fn check_geometry(&self, expected: &Format) -> Result<(), CallError> {
        let has_same_size = self.width == expected.width && self.height == expected.height;
        if !has_same_size || usize::from(self.components) != expected.components.len() {
            let message = format!(
                "`image` is {}x{} with {} components, expected {}x{} with {}",
                self.width,
                self.height,
                self.components,
                expected.width,
                expected.height,
                expected.components.len()
            );
            return Err(CallError::new(JPHAST_ERROR_ARGUMENT, message));
        }
        match self.find_other_subsampling(expected) {
            Some(message) => Err(CallError::new(JPHAST_ERROR_ARGUMENT, format!("invalid `subsampling`: {message}"))),
            None => Ok(()),
        }
    }

    /// Returns the library's image with this layout. `samples` must be the samples at `data`.
    pub fn wrap_samples<Samples: Buffer>(&self, format: Format, samples: Samples) -> Result<Image<Samples>, CallError> {
        let stride = self.stride;
        let sample_bytes = size_of::<Samples::Sample>();
        if self.planar && stride != 0 {
            let message = format!("`stride` must be 0 for a planar image, got {stride}");
            return Err(CallError::new(JPHAST_ERROR_ARGUMENT, message));
        }
        if !stride.is_multiple_of(sample_bytes) {
            let message = format!("`stride` must be a multiple of the sample size {sample_bytes}, got {stride}");
            return Err(CallError::new(JPHAST_ERROR_ARGUMENT, message));
        }
        if self.planar {
            return Ok(Image::planar(format, samples)?);
        }
        let row_len = self.width as usize * usize::from(self.components);
        let stride_in_samples = if stride == 0 { row_len } else { stride / sample_bytes };
        Ok(Image::strided(format, samples, vec![Plane { offset: 0, stride: stride_in_samples }])?)
    }

    fn component_subsampling(&self, component_index: usize) -> [u8; 2] {
        let is_chroma = matches!(component_index, 1 | 2);
        if is_chroma { self.subsampling.map(|factor| factor.max(1)) } else { NO_SUBSAMPLING }
    }

    /// Describes the first component of `format` whose subsampling differs from that of this image.
    fn find_other_subsampling(&self, format: &Format) -> Option<String> {
        format.components.iter().enumerate().find_map(|(index, component)| {
            let in_file = component.subsampling;
            let in_image = self.component_subsampling(index);
            (in_file != in_image)
                .then(|| format!("component {index} has {in_file:?} in the file, but {in_image:?} in `jphast_image`"))
        })
    }
}

pub fn find_value<T: Copy>(table: &[(u8, T)], constant: u8) -> Option<T> {
    table.iter().find(|&&(candidate, _)| candidate == constant).map(|&(_, value)| value)
}

fn find_constant<T: PartialEq>(table: &[(u8, T)], value: T) -> Option<u8> {
    table.iter().find(|(_, candidate)| *candidate == value).map(|&(constant, _)| constant)
}

pub fn reject_constant(field: &str, value: u8, expected: &str) -> CallError {
    CallError::new(JPHAST_ERROR_ARGUMENT, format!("`{field}` is {value}, expected 0 or one of {expected}"))
}
