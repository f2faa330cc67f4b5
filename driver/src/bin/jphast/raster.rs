//! Images whose sample type is known only at run time.
//!
//! This module hides the library's sample type parameter. All other modules handle samples as bytes in native
//! byte order, so that they are compiled once and not once for each type.

use crate::errors::StripError;
use crate::input::CompressedInput;
use anyhow::{Context, Result};
use jphast::{
    Conversion, Decoder, EncodeInput, Encoder, Error, Format, Image, Metadata, Plane, RowDecoder, Sample, SampleType,
    Source, with_sample_type,
};
use std::sync::LazyLock;

/// Receives consecutive samples, as bytes in native byte order.
pub type SampleSink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrangement {
    Interleaved,
    Planar,
}

/// An image without padding. Floats are stored as their bits, in the signed integer type of the same size.
pub enum Raster {
    U8(Image<Vec<u8>>),
    I8(Image<Vec<i8>>),
    U16(Image<Vec<u16>>),
    I16(Image<Vec<i16>>),
    U32(Image<Vec<u32>>),
    I32(Image<Vec<i32>>),
}

/// Evaluates `$body` with `$image` bound to the [`Image`] in `$raster`. It is compiled six times, so keep it short.
macro_rules! with_image {
    ($raster:expr, $image:ident => $body:expr) => {
        match $raster {
            Raster::U8($image) => $body,
            Raster::I8($image) => $body,
            Raster::U16($image) => $body,
            Raster::I16($image) => $body,
            Raster::U32($image) => $body,
            Raster::I32($image) => $body,
        }
    };
}

macro_rules! impl_from_image {
    ($($variant:ident: $sample:ty),+) => {$(
        impl From<Image<Vec<$sample>>> for Raster {
            fn from(image: Image<Vec<$sample>>) -> Self {
                Self::$variant(image)
            }
        }
    )+};
}
impl_from_image!(U8: u8, I8: i8, U16: u16, I16: i16, U32: u32, I32: i32);

/// The library implements [`EncodeInput`] for every pointer to a frame, so this lets an encoder take a raster.
impl std::ops::Deref for Raster {
    type Target = dyn EncodeInput;

    fn deref(&self) -> &Self::Target {
        with_image!(self, image => image)
    }
}

impl Raster {
    /// Allocates an image of zeros, in the smallest sample type that represents all components of `format`.
    pub fn allocate(format: Format, arrangement: Arrangement) -> Result<Self> {
        let sample_type = SampleType::from_components(&format.components);
        Self::allocate_as(format, arrangement, sample_type)
    }

    fn allocate_as(format: Format, arrangement: Arrangement, sample_type: SampleType) -> Result<Self> {
        let sample_count = count_samples(&format);
        with_sample_type!(sample_type, T => {
            let samples = allocate_zeroed::<T>(sample_count)?;
            Ok(match arrangement {
                Arrangement::Interleaved => Image::interleaved(format, samples)?.into(),
                Arrangement::Planar => Image::planar(format, samples)?.into(),
            })
        })
    }

    /// Allocates an image of zeros with the same format, arrangement and sample type.
    pub fn allocate_like(&self) -> Result<Self> {
        let arrangement = if self.planes().len() == 1 { Arrangement::Interleaved } else { Arrangement::Planar };
        Self::allocate_as(self.format().clone(), arrangement, self.sample_type())
    }

    /// Replaces the samples with those that `input` decodes to.
    pub fn decode_from(&mut self, decoder: &mut Decoder, input: impl Source) -> Result<(), Error> {
        with_image!(self, image => decoder.decode_into(input, image))
    }

    pub fn encode(&self, encoder: &mut Encoder) -> Result<Vec<u8>, Error> {
        let mut encoded = Vec::new();
        encoder.encode_into(self, &mut encoded)?;
        Ok(encoded)
    }

    /// Returns the converted image, or `None` if `conversion` does not change this one.
    pub fn convert(&self, conversion: Conversion) -> Result<Option<Self>, Error> {
        with_image!(self, image => Ok(conversion.apply(image)?.map(Self::from)))
    }

    pub fn format(&self) -> &Format {
        with_image!(self, image => image.format())
    }

    pub fn metadata(&self) -> &Metadata {
        static EMPTY: LazyLock<Metadata> = LazyLock::new(Metadata::default);
        with_image!(self, image => image.metadata()).unwrap_or(&EMPTY)
    }

    pub fn sample_type(&self) -> SampleType {
        fn get_sample_type<T: Sample>(_: &[T]) -> SampleType {
            T::TYPE
        }
        with_image!(self, image => get_sample_type(image.samples()))
    }

    pub fn bytes(&self) -> &[u8] {
        with_image!(self, image => bytemuck::cast_slice(image.samples()))
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        with_image!(self, image => bytemuck::cast_slice_mut(image.samples_mut()))
    }

    /// Passes all samples of the component at `index` to `sink`, in raster order.
    pub fn copy_component(&self, index: usize, sink: &mut SampleSink) -> Result<()> {
        let format = self.format();
        let sample_len = self.sample_type().bytes();
        if self.planes().len() == format.components.len() {
            let [width, height] = format.size_of(format.components[index]).map(|size| size as usize);
            return sink(&self.bytes()[self.planes()[index].offset * sample_len..][..width * height * sample_len]);
        }
        let mut samples = Vec::new();
        for sample in self.bytes().chunks(sample_len).skip(index).step_by(format.components.len()) {
            samples.extend_from_slice(sample);
        }
        sink(&samples)
    }

    fn planes(&self) -> &[Plane] {
        with_image!(self, image => image.planes())
    }

    pub fn with_metadata(self, metadata: Metadata) -> Self {
        with_image!(self, image => image.with_metadata(metadata).into())
    }

    /// Reinterprets the samples as an image of `format`. The result has no metadata.
    pub fn with_format(self, format: Format) -> Result<Self, Error> {
        let planes = self.planes().to_vec();
        with_image!(self, image => Image::strided(format, image.into_samples(), planes).map(Self::from))
    }
}

/// A [`RowDecoder`] of any sample type.
pub trait StripDecoder {
    /// Returns the samples of the next rows, or `None` after the last row.
    fn decode_strip(&mut self) -> Result<Option<&[u8]>, Error>;

    /// Passes each remaining strip to `sink`, while other threads decode the next one.
    fn decode_remaining(&mut self, sink: &mut SampleSink) -> Result<(), StripError>;
}

impl<T: Sample, Input: Source> StripDecoder for RowDecoder<'_, T, Input> {
    fn decode_strip(&mut self) -> Result<Option<&[u8]>, Error> {
        Ok(self.next_strip()?.map(|strip| bytemuck::cast_slice(strip.into_samples())))
    }

    fn decode_remaining(&mut self, sink: &mut SampleSink) -> Result<(), StripError> {
        self.for_each_strip(|strip| sink(bytemuck::cast_slice(strip.samples())).map_err(StripError::Closure))
    }
}

/// Starts decoding `input` in strips, to the smallest sample type that represents all components of `format`.
pub fn open_strip_decoder<'a>(
    decoder: &'a mut Decoder,
    input: &'a CompressedInput,
    format: &Format,
) -> Result<Box<dyn StripDecoder + 'a>, Error> {
    with_sample_type!(SampleType::from_components(&format.components), T => Ok(Box::new(decoder.rows::<T, _>(input)?)))
}

/// Returns the function that gives the value of the sample of `sample_type` at the start of a byte slice.
pub fn select_value_loader(sample_type: SampleType) -> fn(&[u8]) -> f64 {
    with_sample_type!(sample_type, T => load_value::<T>)
}

fn load_value<T: Sample>(bytes: &[u8]) -> f64 {
    bytemuck::pod_read_unaligned::<T>(&bytes[..size_of::<T>()]).into()
}

/// Returns the sum of the squared differences between the samples of `sample_type` in `expected` and `actual`.
pub fn sum_squared_errors(sample_type: SampleType, expected: &[u8], actual: &[u8]) -> f64 {
    fn sum_as<T: Sample>(expected: &[u8], actual: &[u8]) -> f64 {
        let pairs = expected.chunks_exact(size_of::<T>()).zip(actual.chunks_exact(size_of::<T>()));
        pairs.map(|(expected, actual)| (load_value::<T>(expected) - load_value::<T>(actual)).powi(2)).sum()
    }
    if expected == actual { 0.0 } else { with_sample_type!(sample_type, T => sum_as::<T>(expected, actual)) }
}

/// Returns the number of samples in all components. It is a `u128` because `format` may come from an invalid header.
pub fn count_samples(format: &Format) -> u128 {
    let sizes = format.components.iter().map(|&component| format.size_of(component));
    sizes.map(|[width, height]| u128::from(width) * u128::from(height)).sum()
}

/// Returns the bytes of all samples, in the smallest type that represents all components.
pub fn count_image_bytes(format: &Format) -> u128 {
    count_samples(format) * SampleType::from_components(&format.components).bytes() as u128
}

/// Allocates `len` zeros. The system commits pages only when they are written, so a false size in a header is harmless.
pub fn allocate_zeroed<T: bytemuck::Zeroable>(len: u128) -> Result<Vec<T>> {
    let samples = len.try_into().ok().and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    samples.with_context(|| format!("cannot allocate memory for {len} samples"))
}

/// Returns the first `len` values of `buffer`. A shorter buffer is replaced, and loses its contents.
pub fn ensure_buffer_len<T: bytemuck::Zeroable>(buffer: &mut Vec<T>, len: usize) -> Result<&mut [T]> {
    if buffer.len() < len {
        // Freeing the old buffer first lowers the peak memory use.
        *buffer = Vec::new();
        *buffer = allocate_zeroed(len as u128)?;
    }
    Ok(&mut buffer[..len])
}
