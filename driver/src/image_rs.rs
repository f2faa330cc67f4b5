//! jphast as a codec of the [`image`] crate, with the feature `image`.
//!
//! ```
//! use image::{DynamicImage, RgbImage};
//!
//! let original = DynamicImage::from(RgbImage::from_fn(64, 48, |x, y| [x as u8, y as u8, 7].into()));
//! let mut file = Vec::new();
//! original.write_with_encoder(jphast::image_rs::Encoder::new(&mut file, jphast::Settings::default()))?;
//!
//! jphast::image_rs::register();
//! assert_eq!(image::load_from_memory(&file)?, original);
//! # Ok::<(), image::ImageError>(())
//! ```

use crate::source::with_codestream;
use crate::{
    Colour, Component, Conversion, DecodeError, Error, Format, Image, Metadata, Sample, SampleType, Settings,
    with_sample_type,
};
use image::error::{
    DecodingError, EncodingError, ImageFormatHint, LimitError, LimitErrorKind, UnsupportedError, UnsupportedErrorKind,
};
use image::{ColorType, ExtendedColorType, ImageDecoder, ImageEncoder, ImageError, ImageResult, Limits, hooks};
use jphast_core::Codestream;
use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::sync::Arc;

/// The supported colour types. For each number of channels, they are in order of increasing depth.
const COLOUR_TYPES: [ColorType; 10] = {
    use ColorType::*;
    [L8, La8, Rgb8, Rgba8, L16, La16, Rgb16, Rgba16, Rgb32F, Rgba32F]
};
const EXTENSIONS: [&str; 5] = ["jph", "jhc", "j2c", "j2k", "jp2"];
/// The signature box (T.800 I.5.1), and the markers SOC and SIZ.
const SIGNATURES: [&[u8]; 2] = [b"\0\0\0\x0CjP  \r\n\x87\n", b"\xFF\x4F\xFF\x51"];

/// Returns the component of each channel of `colour_type`.
fn to_component(colour_type: ColorType) -> Component {
    let depth = 8 * (colour_type.bytes_per_pixel() / colour_type.channel_count());
    if depth == 32 { Component::float(32) } else { Component::unsigned(depth) }
}

fn make_format_hint() -> ImageFormatHint {
    ImageFormatHint::Name("HTJ2K".into())
}

fn make_unsupported_error(kind: UnsupportedErrorKind) -> ImageError {
    ImageError::Unsupported(UnsupportedError::from_format_and_kind(make_format_hint(), kind))
}

/// Returns the `image` crate's error of the same kind as `error`, or else the result of `wrap_other`.
fn convert_error(error: Error, wrap_other: fn(Error) -> ImageError) -> ImageError {
    match error {
        Error::Io(cause) => {
            Arc::try_unwrap(cause).unwrap_or_else(|shared| io::Error::new(shared.kind(), shared)).into()
        }
        Error::MemoryLimit { .. } | Error::OutOfMemory(_) => {
            ImageError::Limits(LimitError::from_kind(LimitErrorKind::InsufficientMemory))
        }
        Error::SampleLimit { .. } => ImageError::Limits(LimitError::from_kind(LimitErrorKind::DimensionError)),
        Error::Decode(DecodeError::Unsupported { .. }) => {
            make_unsupported_error(UnsupportedErrorKind::GenericFeature(error.to_string()))
        }
        error => wrap_other(error),
    }
}

fn convert_decoding_error(error: Error) -> ImageError {
    convert_error(error, |error| ImageError::Decoding(DecodingError::new(make_format_hint(), error)))
}

fn convert_encoding_error(error: Error) -> ImageError {
    convert_error(error, |error| ImageError::Encoding(EncodingError::new(make_format_hint(), error)))
}

/// Registers JPEG 2000 files and codestreams with `image::open` and `image::ImageReader`, by extension and by content.
pub fn register() {
    for extension in EXTENSIONS {
        let hook: hooks::DecodingHook = Box::new(|mut reader| {
            let mut file = Vec::new();
            reader.read_to_end(&mut file)?;
            Ok(Box::new(Decoder::new(file)?))
        });
        let is_first_registration = hooks::register_decoding_hook(extension.into(), hook);
        if is_first_registration && extension == EXTENSIONS[0] {
            for signature in SIGNATURES {
                hooks::register_format_detection_hook(extension.into(), signature, None);
            }
        }
    }
}

/// Decodes unsigned grey and RGB of up to 16 bits, and RGB in `f32`, with or without alpha. Samples are scaled to 8 or
/// 16 bits, which are the only integer depths of the `image` crate. sYCC, CIELab, subsampling and premultiplied alpha
/// are converted: see [`Conversion::ALL`].
///
/// The `max_alloc` of [`ImageDecoder::set_limits`] becomes [`Decoder::max_memory`](crate::Decoder::max_memory).
#[derive(Debug)]
pub struct Decoder<File> {
    file: File,
    decoder: crate::Decoder,
    headers: Headers,
    colour_type: ColorType,
}

#[derive(Debug)]
struct Headers {
    /// After conversion.
    format: Format,
    metadata: Metadata,
    has_supported_colour_space: bool,
}

impl Headers {
    fn read(decoder: &crate::Decoder, codestream: &Codestream) -> Result<Self, Error> {
        let mut format = decoder.parser().build_output_format(codestream)?;
        format.alpha |= codestream.may_have_alpha();
        let mut metadata = crate::info::read_metadata(codestream)?;
        if !metadata.profile_matches(&format) {
            metadata.icc_profile.clear();
        }
        let has_supported_colour_space = codestream.unsupported_colour_space().is_none()
            && matches!(format.colour, Colour::Grey | Colour::Srgb | Colour::Bayer(_) | Colour::Unknown);
        Ok(Self { format, metadata, has_supported_colour_space })
    }

    /// Returns the smallest colour type that holds the image.
    fn select_colour_type(&self) -> ImageResult<ColorType> {
        let components = &self.format.components;
        let stored = components[0];
        let is_uniform = components.iter().all(|&component| component == Component { subsampling: [1, 1], ..stored });
        let has_expected_alpha = self.format.alpha == components.len().is_multiple_of(2);
        let is_supported = self.has_supported_colour_space && is_uniform && has_expected_alpha;
        let holds_image = |&colour_type: &ColorType| {
            let target = to_component(colour_type);
            let holds_samples = stored == target || (!target.float && !stored.signed && stored.depth <= target.depth);
            is_supported && holds_samples && usize::from(colour_type.channel_count()) == components.len()
        };
        COLOUR_TYPES.into_iter().find(holds_image).ok_or_else(|| {
            make_unsupported_error(UnsupportedErrorKind::GenericFeature(format!("the components of {:?}", self.format)))
        })
    }
}

impl<File: AsRef<[u8]> + Sync> Decoder<File> {
    /// Reads the headers of `file`.
    ///
    /// # Errors
    /// [`ImageError::Decoding`] if the headers are invalid or truncated, and [`ImageError::Unsupported`] if they use an
    /// unsupported feature or no [`ColorType`] holds the image.
    pub fn new(file: File) -> ImageResult<Self> {
        let decoder = crate::Decoder::new().conversion(Conversion::ALL);
        let headers = with_codestream(&file, |codestream| Headers::read(&decoder, codestream));
        let headers = headers.map_err(convert_decoding_error)?;
        Ok(Self { file, decoder, colour_type: headers.select_colour_type()?, headers })
    }
}

/// Decodes `file`, which has `format`, to interleaved samples of `colour_type` in `output`.
fn decode_pixels(
    decoder: &mut crate::Decoder,
    file: &[u8],
    format: Format,
    colour_type: ColorType,
    output: &mut [u8],
) -> Result<(), Error> {
    let stored = format.components[0];
    let target = to_component(colour_type);
    with_sample_type!(SampleType::from_component(target), T => decode_as::<T>(decoder, file, format, output))?;
    if stored != target {
        scale_samples(output, stored, target);
    }
    Ok(())
}

fn decode_as<T: Sample>(
    decoder: &mut crate::Decoder,
    file: &[u8],
    format: Format,
    output: &mut [u8],
) -> Result<(), Error> {
    match bytemuck::try_cast_slice_mut::<_, T>(output) {
        Ok(samples) => decoder.decode_into(file, &mut Image::interleaved(format, samples)?),
        // `output` is not aligned for `T`.
        Err(_) => decoder.decode::<T>(file).map(|image| output.copy_from_slice(bytemuck::cast_slice(image.samples()))),
    }
}

/// Scales the samples in `bytes` from the range of `stored` to that of `target`, which has 8 or 16 bits, with rounding.
fn scale_samples(bytes: &mut [u8], stored: Component, target: Component) {
    let (_, stored_max) = stored.range();
    let (_, target_max) = target.range();
    let scale = |sample: u16| (i64::from(sample) * target_max + stored_max / 2) / stored_max;
    if target.depth == 8 {
        bytes.iter_mut().for_each(|sample| *sample = scale((*sample).into()) as u8);
    } else {
        for sample in bytes.as_chunks_mut().0 {
            *sample = (scale(u16::from_ne_bytes(*sample)) as u16).to_ne_bytes();
        }
    }
}

fn to_optional_bytes(bytes: &[u8]) -> ImageResult<Option<Vec<u8>>> {
    Ok((!bytes.is_empty()).then(|| bytes.into()))
}

impl<File: AsRef<[u8]> + Sync> ImageDecoder for Decoder<File> {
    fn dimensions(&self) -> (u32, u32) {
        (self.headers.format.width, self.headers.format.height)
    }

    fn color_type(&self) -> ColorType {
        self.colour_type
    }

    fn icc_profile(&mut self) -> ImageResult<Option<Vec<u8>>> {
        to_optional_bytes(&self.headers.metadata.icc_profile)
    }

    fn exif_metadata(&mut self) -> ImageResult<Option<Vec<u8>>> {
        to_optional_bytes(&self.headers.metadata.exif)
    }

    fn xmp_metadata(&mut self) -> ImageResult<Option<Vec<u8>>> {
        to_optional_bytes(&self.headers.metadata.xmp)
    }

    fn set_limits(&mut self, limits: Limits) -> ImageResult<()> {
        limits.check_support(&image::LimitSupport::default())?;
        limits.check_dimensions(self.headers.format.width, self.headers.format.height)?;
        self.decoder.set_max_memory(limits.max_alloc.unwrap_or(u64::MAX));
        Ok(())
    }

    fn read_image(mut self, output: &mut [u8]) -> ImageResult<()> {
        decode_pixels(&mut self.decoder, self.file.as_ref(), self.headers.format, self.colour_type, output)
            .map_err(convert_decoding_error)
    }

    fn read_image_boxed(self: Box<Self>, output: &mut [u8]) -> ImageResult<()> {
        (*self).read_image(output)
    }
}

/// Encodes any `DynamicImage` without converting its samples.
#[derive(Debug)]
pub struct Encoder<Out> {
    writer: Out,
    settings: Settings,
    metadata: Metadata,
}

impl<Out: Write> Encoder<Out> {
    /// Creates an encoder that writes one file to `writer`, which needs no buffering.
    pub fn new(writer: Out, settings: Settings) -> Self {
        Self { writer, settings, metadata: Metadata::default() }
    }
}

/// Encodes the interleaved samples in `bytes`, whose type is that of the first component of `format`.
fn encode_pixels(bytes: &[u8], format: Format, metadata: Metadata, settings: &Settings) -> Result<Vec<u8>, Error> {
    with_sample_type!(SampleType::from_component(format.components[0]), T => {
        // The samples are copied if `bytes` is not aligned for `T`.
        let samples: Cow<[T]> =
            bytemuck::try_cast_slice(bytes).map_or_else(|_| bytemuck::pod_collect_to_vec(bytes).into(), Into::into);
        crate::encode(&Image::interleaved(format, samples)?.with_metadata(metadata), settings)
    })
}

impl<Out: Write> ImageEncoder for Encoder<Out> {
    fn write_image(mut self, bytes: &[u8], width: u32, height: u32, colour: ExtendedColorType) -> ImageResult<()> {
        let colour_type = COLOUR_TYPES.into_iter().find(|&colour_type| colour == colour_type.into());
        let colour_type = colour_type.ok_or_else(|| make_unsupported_error(UnsupportedErrorKind::Color(colour)))?;
        let format = Format::new(width, height, vec![to_component(colour_type); colour_type.channel_count().into()]);
        let file = encode_pixels(bytes, format, self.metadata, &self.settings).map_err(convert_encoding_error)?;
        Ok(self.writer.write_all(&file)?)
    }

    fn set_icc_profile(&mut self, profile: Vec<u8>) -> Result<(), UnsupportedError> {
        self.metadata.icc_profile = profile;
        Ok(())
    }

    fn set_exif_metadata(&mut self, exif: Vec<u8>) -> Result<(), UnsupportedError> {
        self.metadata.exif = exif;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIDE: u32 = 16;
    const SAMPLE_COUNT: usize = (SIDE * SIDE) as usize;

    fn encode_grey(component: Component) -> Vec<u8> {
        let image = Image::interleaved(Format::new(SIDE, SIDE, vec![component]), vec![7i16; SAMPLE_COUNT]).unwrap();
        crate::encode(&image, &Settings::default()).unwrap()
    }

    fn decode_with_limits(set_limit: fn(&mut Limits)) -> ImageResult<()> {
        let mut limits = Limits::no_limits();
        set_limit(&mut limits);
        let mut decoder = Decoder::new(encode_grey(Component::unsigned(8)))?;
        decoder.set_limits(limits)?;
        decoder.read_image(&mut [0; SAMPLE_COUNT])
    }

    fn expect_limit_error(result: ImageResult<()>) -> LimitErrorKind {
        match result {
            Err(ImageError::Limits(error)) => error.kind(),
            other => panic!("expected a limit error, got {other:?}"),
        }
    }

    #[test]
    fn applies_limits() {
        decode_with_limits(|limits| limits.max_image_width = Some(SIDE)).unwrap();
        let too_wide = decode_with_limits(|limits| limits.max_image_width = Some(SIDE - 1));
        assert_eq!(expect_limit_error(too_wide), LimitErrorKind::DimensionError);
        let too_large = decode_with_limits(|limits| limits.max_alloc = Some(100));
        assert_eq!(expect_limit_error(too_large), LimitErrorKind::InsufficientMemory);
    }

    #[test]
    fn distinguishes_unsupported_from_invalid_files() {
        let signed = Decoder::new(encode_grey(Component::signed(8)));
        assert!(matches!(signed, Err(ImageError::Unsupported(_))), "{signed:?}");
        let feature = convert_decoding_error(DecodeError::unsupported("an extension").into());
        assert!(matches!(feature, ImageError::Unsupported(_)), "{feature:?}");
        let invalid = Decoder::new(b"not JPEG 2000");
        assert!(matches!(invalid, Err(ImageError::Decoding(_))), "{invalid:?}");
    }

    #[test]
    fn preserves_kind_of_io_errors() {
        let error = Error::from(io::Error::from(io::ErrorKind::TimedOut));
        // The first error shares its `io::Error` with the second, which then owns it exclusively.
        for error in [error.clone(), error].map(convert_decoding_error) {
            let ImageError::IoError(error) = error else { panic!("expected an I/O error, got {error:?}") };
            assert_eq!(error.kind(), io::ErrorKind::TimedOut);
        }
    }

    #[test]
    fn converts_subsampled_sycc_to_rgb() {
        let chroma = Component { subsampling: [2, 2], ..Component::unsigned(8) };
        let format =
            Format { colour: crate::Colour::Sycc, ..Format::new(2, 2, vec![Component::unsigned(8), chroma, chroma]) };
        let image = Image::planar(format, vec![76u8, 76, 76, 76, 85, 255]).unwrap();
        let decoder = Decoder::new(crate::encode(&image, &Settings::default()).unwrap()).unwrap();
        assert_eq!(image::DynamicImage::from_decoder(decoder).unwrap().as_bytes(), [254, 0, 0].repeat(4));
    }
}
