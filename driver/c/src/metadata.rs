//! The metadata of a JPH file, in the caller's memory.

use crate::last_error::CallError;
use crate::pointers::to_raw_slice;
use jphast::Metadata;

/// A byte string. It is absent if `size` is 0, and `data` may then be null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct jphast_bytes {
    pub data: *const u8,
    pub size: usize,
}

impl jphast_bytes {
    fn from_slice(bytes: &[u8]) -> Self {
        Self { data: if bytes.is_empty() { core::ptr::null() } else { bytes.as_ptr() }, size: bytes.len() }
    }

    /// # Safety
    /// `data` must be null, or have `size` readable bytes.
    unsafe fn to_vec(self, parameter: &'static str) -> Result<Vec<u8>, CallError> {
        // SAFETY: the caller guarantees that `data` has `size` bytes.
        Ok(unsafe { &*to_raw_slice::<u8>(self.data.cast(), self.size, parameter)? }.to_vec())
    }
}

/// The metadata that a JPH file can hold and a raw codestream cannot. Decoding applies none of it.
/// A field that is 0 is absent.
#[repr(C)]
pub struct jphast_metadata {
    /// An ICC profile for the image's colour space.
    pub icc_profile: jphast_bytes,
    /// EXIF data, starting at its TIFF header.
    pub exif: jphast_bytes,
    /// An XMP packet.
    pub xmp: jphast_bytes,
    /// The contents of the GeoJP2 box: a TIFF file of one pixel with GeoTIFF tags.
    pub geotiff: jphast_bytes,
    /// The horizontal and vertical resolution in pixels per metre.
    pub resolution: [f64; 2],
    /// Whether the last component is an opacity by which the colours have been multiplied. `jphast_image.colour` is then
    /// not `JPHAST_CUSTOMARY`, and `jphast_image.alpha` is false.
    pub is_premultiplied: bool,
}

impl jphast_metadata {
    /// The result points into `metadata`.
    pub fn from_metadata(metadata: &Metadata) -> Self {
        let borrowed = metadata.map(jphast_bytes::from_slice);
        Self {
            icc_profile: borrowed.icc_profile,
            exif: borrowed.exif,
            xmp: borrowed.xmp,
            geotiff: borrowed.geotiff,
            resolution: borrowed.resolution.unwrap_or_default(),
            is_premultiplied: borrowed.is_premultiplied,
        }
    }

    /// # Safety
    /// Each byte string must be null, or have its `size` in readable bytes.
    pub unsafe fn to_metadata(&self) -> Result<Metadata, CallError> {
        // SAFETY: the caller guarantees that for each byte string.
        unsafe {
            Ok(Metadata {
                icc_profile: self.icc_profile.to_vec("metadata->icc_profile.data")?,
                exif: self.exif.to_vec("metadata->exif.data")?,
                xmp: self.xmp.to_vec("metadata->xmp.data")?,
                geotiff: self.geotiff.to_vec("metadata->geotiff.data")?,
                lab_encoding: None,
                resolution: (self.resolution != [0.0; 2]).then_some(self.resolution),
                is_premultiplied: self.is_premultiplied,
            })
        }
    }
}
