//! Decodes pixels when an image writer asks for them. Writers that read strips never have the full image in memory,
//! unless the GPU decodes it.

use super::decimation::Decimation;
use crate::decode_errors::ErrorContext;
use crate::errors::{InputError, PathContext, StripError};
use crate::formats::PixelSource;
use crate::input::CompressedInput;
use crate::raster::{Arrangement, Raster, SampleSink, count_image_bytes, open_strip_decoder};
use anyhow::Result;
use jphast::{Conversion, Decoder, Error, Format, Metadata};

pub struct DecodedPixels<'a> {
    /// Configured with `conversion`, and with the region of `decimation` if there is one.
    pub decoder: &'a mut Decoder,
    pub input: &'a CompressedInput,
    pub error_context: ErrorContext<'a>,
    /// The limit of `decoder` in bytes, which also applies to a complete image.
    pub max_memory: u64,
    /// The format after conversion and decimation.
    pub format: &'a Format,
    pub stored_metadata: &'a Metadata,
    pub conversion: Conversion,
    pub decimation: Option<Decimation>,
    pub requires_gpu: bool,
    /// The cached result of `read_raster`, which is called once for each file of a PGX set.
    pub raster: Option<Raster>,
}

impl PixelSource for DecodedPixels<'_> {
    fn read_strips(&mut self, sink: &mut SampleSink) -> Result<()> {
        match self.decimation {
            Some(decimation) => self.decode_strips(&mut decimation.wrap_sink(self.format, sink)),
            None => self.decode_strips(sink),
        }
    }

    fn read_raster(&mut self, arrangement: Arrangement) -> Result<&Raster> {
        let raster = match self.raster.take() {
            Some(raster) => raster,
            None => match self.decimation {
                Some(decimation) => {
                    decimation.decimate_raster(&self.decode_raster(Arrangement::Interleaved)?, self.format)?
                }
                None => self.decode_raster(arrangement)?,
            },
        };
        Ok(self.raster.insert(raster))
    }
}

impl DecodedPixels<'_> {
    /// Decodes the complete output of `decoder`. Components of different sizes are planar, whatever `arrangement` is.
    fn decode_raster(&mut self, arrangement: Arrangement) -> Result<Raster> {
        let name_input = |error| self.error_context.explain(error);
        let format = self.decoder.format(self.input).map_err(name_input)?;
        let needed = count_image_bytes(&format).try_into().unwrap_or(u64::MAX);
        if needed > self.max_memory {
            return Err(name_input(Error::MemoryLimit { needed, limit: self.max_memory }));
        }
        let is_subsampled = format.components.iter().any(|other| other.subsampling != format.components[0].subsampling);
        let raster = Raster::allocate(format, if is_subsampled { Arrangement::Planar } else { arrangement });
        let mut raster = raster.with_path(self.error_context.path).map_err(InputError)?;
        raster.decode_from(self.decoder, self.input).map_err(name_input)?;
        Ok(raster)
    }

    fn decode_strips(&mut self, sink: &mut SampleSink) -> Result<()> {
        if self.requires_gpu {
            return sink(self.decode_on_gpu()?.bytes());
        }
        let name_input = |error| self.error_context.explain(error);
        let mut strips = open_strip_decoder(self.decoder, self.input, self.format).map_err(name_input)?;
        strips.decode_remaining(sink).map_err(|error| match error {
            StripError::Codec(error) => name_input(error),
            StripError::Closure(error) => error,
        })
    }

    /// The GPU decodes the stored samples of the full image, and the CPU converts them.
    fn decode_on_gpu(&mut self) -> Result<Raster> {
        self.decoder.set_conversion(Conversion::default());
        let stored = self.decode_raster(Arrangement::Interleaved)?;
        // Without CUDA support decoding has failed. The constant condition avoids compiling the conversions.
        if !cfg!(feature = "cuda") {
            return Ok(stored);
        }
        let stored = stored.with_metadata(self.stored_metadata.clone());
        let converted = stored.convert(self.conversion).map_err(|error| self.error_context.explain(error))?;
        Ok(converted.unwrap_or(stored))
    }
}
