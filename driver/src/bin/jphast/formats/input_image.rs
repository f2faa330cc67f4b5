//! An opened input, whose samples are either in memory or read on demand.

use crate::raster::{Arrangement, Raster, count_image_bytes};
use anyhow::Result;
use jphast::{Format, Metadata, SampleType};

/// An image of up to this many bytes is held in memory whenever that is faster than streaming it.
pub const MAX_SMALL_IMAGE_LEN: u128 = 32 << 20;

/// An input whose format and metadata have been read.
pub enum InputImage {
    /// The samples are still in the file.
    Streamed(Box<StreamedImage>),
    InMemory(Raster),
}

/// Reads the interleaved rows of an image from the top, in native byte order.
pub trait RowReader {
    /// Fills `samples` with the next rows, which must be complete and within the image.
    fn read_rows(&mut self, samples: &mut [u8]) -> Result<()>;

    /// Returns to the first row.
    fn rewind(&mut self) -> Result<()>;

    /// Whether reading the rows again would repeat a decompression.
    fn is_compressed(&self) -> bool {
        false
    }
}

pub struct StreamedImage {
    /// The format to encode, which options may have changed from `stored_format`.
    pub format: Format,
    pub metadata: Metadata,
    /// The format that the file declares, which determines the type of the samples.
    pub stored_format: Format,
    pub rows: Box<dyn RowReader>,
}

impl StreamedImage {
    pub fn sample_type(&self) -> SampleType {
        SampleType::from_components(&self.stored_format.components)
    }

    pub fn count_bytes(&self) -> u128 {
        count_image_bytes(&self.stored_format)
    }

    /// The bytes of a row.
    pub fn row_len(&self) -> usize {
        self.format.width as usize * self.format.components.len() * self.sample_type().bytes()
    }
}

impl InputImage {
    /// Returns an image of `format` without metadata. All its components have the same size.
    pub fn from_rows(format: Format, rows: Box<dyn RowReader>) -> Self {
        let image = StreamedImage { stored_format: format.clone(), format, metadata: Metadata::default(), rows };
        Self::Streamed(image.into())
    }

    pub fn format(&self) -> &Format {
        match self {
            Self::Streamed(image) => &image.format,
            Self::InMemory(raster) => raster.format(),
        }
    }

    pub fn metadata(&self) -> &Metadata {
        match self {
            Self::Streamed(image) => &image.metadata,
            Self::InMemory(raster) => raster.metadata(),
        }
    }

    /// Reinterprets the samples as an image of `format`. The caller must set the metadata again.
    pub(super) fn with_format(self, format: Format) -> Result<Self> {
        match self {
            Self::Streamed(mut image) => {
                image.format = format;
                Ok(Self::Streamed(image))
            }
            Self::InMemory(raster) => Ok(Self::InMemory(raster.with_format(format)?)),
        }
    }

    pub fn with_metadata(self, metadata: Metadata) -> Self {
        match self {
            Self::Streamed(mut image) => {
                image.metadata = metadata;
                Self::Streamed(image)
            }
            Self::InMemory(raster) => Self::InMemory(raster.with_metadata(metadata)),
        }
    }

    /// Whether reading the samples twice should be avoided by holding them in memory.
    pub fn is_small_and_compressed(&self) -> bool {
        matches!(self, Self::Streamed(image) if image.rows.is_compressed() && image.count_bytes() <= MAX_SMALL_IMAGE_LEN)
    }

    /// Reads all samples into memory.
    pub fn into_raster(self) -> Result<Raster> {
        match self {
            Self::Streamed(mut image) => {
                let mut raster = Raster::allocate(image.stored_format, Arrangement::Interleaved)?;
                image.rows.read_rows(raster.bytes_mut())?;
                Ok(raster.with_format(image.format)?.with_metadata(image.metadata))
            }
            Self::InMemory(raster) => Ok(raster),
        }
    }
}
