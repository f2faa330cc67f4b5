//! Converts the keyword arguments of `jphast.encode` to the library's settings, format and metadata.

use crate::errors::{InvalidArgumentError, parse_argument, parse_backend, to_exception};
use crate::lab::LabDict;
use crate::view::ArrayView;
use jphast::{Backend, Colour, Component, Container, Format, Framing, Metadata, Precincts, Quantisation, Settings};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::num::NonZero;

/// Defines [`EncodeOptions`] with a field of type `Option<$type>` for each key `$name` of the dictionary.
macro_rules! define_options {
    ($($visibility:vis $name:ident: $type:ty,)+) => {
        /// `_types.Options`. `None` selects the value of the preset, or else the library's default.
        #[derive(Default)]
        pub struct EncodeOptions {
            $($visibility $name: Option<$type>,)+
        }

        impl EncodeOptions {
            pub fn from_dict(arguments: &Bound<PyDict>) -> PyResult<Self> {
                let mut options = Self::default();
                for (name, value) in arguments {
                    let reject = |cause: PyErr| {
                        InvalidArgumentError::new_err(format!("invalid `{name}` {value:?}: {cause}"))
                    };
                    match name.extract()? {
                        $(stringify!($name) => options.$name = value.extract().map_err(reject)?,)+
                        _ => return Err(PyTypeError::new_err(format!("unknown option {name:?}"))),
                    }
                }
                Ok(options)
            }
        }
    };
}

define_options! {
    quality: u8,
    step: f32,
    max_bytes: u64,
    bpp: f32,
    preset: String,
    levels: u8,
    block: [u32; 2],
    tile: [u32; 2],
    precincts: Vec<[u32; 2]>,
    order: String,
    plt: bool,
    tlm: bool,
    colour_transform: bool,
    codestream: bool,
    depth: u8,
    colour: String,
    alpha: bool,
    premultiplied_alpha: bool,
    icc_profile: Vec<u8>,
    exif: Vec<u8>,
    xmp: Vec<u8>,
    geotiff: Vec<u8>,
    lab_encoding: LabDict,
    pixels_per_metre: [f64; 2],
    pub threads: NonZero<usize>,
    backend: String,
}

impl EncodeOptions {
    pub fn select_backend(&self) -> PyResult<Backend> {
        self.backend.as_deref().map_or(Ok(Backend::Auto), parse_backend)
    }

    pub fn build_settings(&self) -> PyResult<Settings> {
        let base = self.preset.as_deref().map_or(Ok(Settings::default()), find_preset)?;
        let container = match self.codestream {
            Some(true) => Container::Codestream,
            Some(false) => Container::Jph,
            None => base.container,
        };
        let plt = self.plt.unwrap_or(base.framing.plt);
        let tlm = self.tlm.unwrap_or(base.framing.tlm);
        let settings = Settings {
            quantisation: self.select_quantisation()?,
            levels: self.levels.unwrap_or(base.levels),
            block: self.block.unwrap_or(base.block),
            tile: self.tile,
            precincts: self.precincts.as_deref().map_or(Ok(base.precincts), convert_precincts)?,
            order: self.order.as_deref().map_or(Ok(base.order), |name| parse_argument("order", name))?,
            colour_transform: self.colour_transform.unwrap_or(base.colour_transform),
            container,
            framing: Framing { plt, tlm, ..base.framing },
            ..base
        };
        if self.preset.as_deref().is_some_and(|name| name.eq_ignore_ascii_case("camera")) {
            settings.check_camera().map_err(to_exception)?;
        }
        Ok(settings)
    }

    fn select_quantisation(&self) -> PyResult<Quantisation> {
        let candidates = [
            self.quality.map(Quantisation::Quality),
            self.step.map(Quantisation::Step),
            self.max_bytes.map(Quantisation::Bytes),
            self.bpp.map(Quantisation::BitsPerPixel),
        ];
        let given_count = candidates.iter().flatten().count();
        if given_count > 1 {
            return Err(InvalidArgumentError::new_err(format!(
                "at most one of `quality`, `step`, `max_bytes` and `bpp` may be given, got {given_count}"
            )));
        }
        Ok(candidates.into_iter().flatten().next().unwrap_or_default())
    }

    pub fn build_format(&self, view: &ArrayView) -> PyResult<Format> {
        let full_depth = view.sample_type.component();
        if let Some(depth) = self.depth
            && full_depth.float
        {
            return Err(InvalidArgumentError::new_err(format!("`depth` must be None for floats, got {depth}")));
        }
        let component = Component { depth: self.depth.unwrap_or(full_depth.depth), ..full_depth };
        let components = match &view.subsampling {
            Some(factors) => factors.iter().map(|&subsampling| Component { subsampling, ..component }).collect(),
            None => vec![component; view.component_count],
        };
        let default_format = Format::new(view.width, view.height, components);
        let colour = self.colour.as_deref().map_or(Ok(default_format.colour), |name| parse_argument("colour", name))?;

        if self.is_premultiplied() && self.alpha == Some(false) {
            return Err(InvalidArgumentError::new_err("`premultiplied_alpha=True` contradicts `alpha=False`"));
        }
        let has_extra_channel =
            default_format.alpha && colour != Colour::Unknown && colour.components() + 1 == view.component_count;
        // With more than 8 bits, an extra channel is usually a measurement, such as near infrared. Readers would use it
        // as a mask if it were marked as alpha.
        let has_alpha_by_default = has_extra_channel && full_depth == Component::unsigned(8);
        // `Format::alpha` means straight alpha only.
        let alpha = !self.is_premultiplied() && self.alpha.unwrap_or(has_alpha_by_default);
        Ok(Format { colour, alpha, ..default_format })
    }

    pub fn build_metadata(&self, container: Container) -> PyResult<Metadata> {
        let metadata = Metadata {
            icc_profile: self.icc_profile.clone().unwrap_or_default(),
            exif: self.exif.clone().unwrap_or_default(),
            xmp: self.xmp.clone().unwrap_or_default(),
            geotiff: self.geotiff.clone().unwrap_or_default(),
            lab_encoding: self.lab_encoding.map(Into::into),
            resolution: self.pixels_per_metre,
            is_premultiplied: self.is_premultiplied(),
        };
        if container == Container::Codestream
            && let Some(name) = metadata.names().next()
        {
            let message = format!("a raw codestream cannot store {name}; pass `codestream=False` for a JPH file");
            return Err(InvalidArgumentError::new_err(message));
        }
        Ok(metadata)
    }

    fn is_premultiplied(&self) -> bool {
        self.premultiplied_alpha == Some(true)
    }
}

fn find_preset(name: &str) -> PyResult<Settings> {
    Settings::preset(name).ok_or_else(|| {
        InvalidArgumentError::new_err(format!("`preset` must be one of {:?}, got {name:?}", Settings::PRESETS))
    })
}

fn convert_precincts(sizes: &[[u32; 2]]) -> PyResult<Precincts> {
    Precincts::from_slice(sizes).map_err(|_| {
        let max_count = Precincts::new().capacity();
        InvalidArgumentError::new_err(format!("`precincts` must have at most {max_count} sizes, got {}", sizes.len()))
    })
}
