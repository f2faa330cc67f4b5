//! The metadata in a file's boxes: the ICC profile, EXIF, XMP, georeferencing and the resolution.

use super::colour::{COLR_PREFIX_LEN, ColourBox, ColourSpecification, ENUM_CS_LEN};
use super::resolution::{is_valid_resolution, read_resolution_box};
use super::scanner::{BoxScanner, HEADER_BOXES};
use super::write::write_box;
use super::{LabEncoding, SIGNATURE, icc};
use crate::io::output::WriteResult;
use crate::io::range::InputRange;
use crate::{Colour, Component, DecodeError, ImageInfo, Input, Output};

/// The first field of a `uuid` box, which identifies its contents (T.800 I.7.2).
type Uuid = [u8; 16];

const EXIF_UUID: &Uuid = b"JpgTiffExif->JP2";
const XMP_UUID: &Uuid = b"\xBE\x7A\xCF\xCB\x97\xA9\x42\xE8\x9C\x71\x99\x94\x91\xE3\xAF\xAC";
const GEOJP2_UUID: &Uuid = b"\xB1\x4B\xF8\xBD\x08\x3D\x4B\x43\xA5\xAE\x8C\xD7\xD5\xA6\xCE\x03";

/// The maximum length in bytes of each byte string in a [`Metadata`].
pub const MAX_METADATA_LEN: usize = 256 << 20;

/// The metadata that a JPH file can hold and a bare codestream cannot.
///
/// `Bytes` is a byte slice or an owner of one. An empty byte string means that the item is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Metadata<Bytes> {
    /// An ICC profile, which replaces the transfer curve and the primaries of sRGB. The codec never applies it.
    pub icc_profile: Bytes,
    /// EXIF data, starting at its TIFF header. It includes the orientation.
    pub exif: Bytes,
    /// An XMP packet.
    pub xmp: Bytes,
    /// Georeferencing: the contents of the GeoJP2 box, which are a TIFF file of one pixel with GeoTIFF tags.
    pub geotiff: Bytes,
    /// The ranges and offsets of a [`Colour::Lab`] image. `None` means [`LabEncoding::default_for`] its depth.
    pub lab_encoding: Option<LabEncoding>,
    /// The horizontal and the vertical resolution, in pixels per metre.
    pub resolution: Option<[f64; 2]>,
    /// Whether the last component is an opacity by which the colours have been multiplied. [`ImageInfo::alpha`] is then
    /// `false`.
    pub is_premultiplied: bool,
}

impl<Bytes: AsRef<[u8]>> Metadata<Bytes> {
    /// Returns a copy in which each byte string has been passed through `convert`, such as `Vec::from`.
    pub fn map<'a, Converted>(&'a self, convert: impl Fn(&'a [u8]) -> Converted) -> Metadata<Converted> {
        Metadata {
            icc_profile: convert(self.icc_profile.as_ref()),
            exif: convert(self.exif.as_ref()),
            xmp: convert(self.xmp.as_ref()),
            geotiff: convert(self.geotiff.as_ref()),
            lab_encoding: self.lab_encoding,
            resolution: self.resolution,
            is_premultiplied: self.is_premultiplied,
        }
    }

    /// Returns the name of each item that is present, for messages.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<Bytes> {
        let present = self.map(|bytes| !bytes.is_empty());
        let names = [
            present.icc_profile.then_some("ICC profile"),
            present.exif.then_some("EXIF"),
            present.xmp.then_some("XMP"),
            present.geotiff.then_some("georeferencing"),
            self.lab_encoding.map(|_| "CIELab ranges"),
            self.resolution.map(|_| "resolution"),
            self.is_premultiplied.then_some("premultiplied alpha"),
        ];
        names.into_iter().flatten()
    }

    /// Returns the signature of the ICC profile's colour space, such as `RGB `, `GRAY` or `CMYK`, or `None` if there is
    /// no valid profile.
    pub fn profile_space(&self) -> Option<&[u8; 4]> {
        icc::get_colour_space(self.icc_profile.as_ref())
    }

    /// Returns whether the ICC profile is absent or matches the colour space of `image`.
    pub fn profile_matches(&self, image: &ImageInfo<impl AsRef<[Component]>>) -> bool {
        let Some(signature) = self.profile_space() else { return self.icc_profile.as_ref().is_empty() };
        let has_opacity = image.alpha || self.is_premultiplied;
        let colour_count = image.components.as_ref().len().saturating_sub(has_opacity.into());
        match (image.colour, signature) {
            (Colour::Grey | Colour::Srgb | Colour::Cmyk, _) => icc::parse_colour_space(signature) == image.colour,
            (Colour::Lab, b"Lab ") | (Colour::Unknown, b"GRAY") => true,
            (Colour::Unknown, b"CMYK") => colour_count >= 4,
            (Colour::Unknown, _) => colour_count >= 3,
            _ => false,
        }
    }

    /// Checks that the metadata can be written with `image`. The error describes the violated requirement.
    pub(crate) fn validate(&self, image: &ImageInfo<&[Component]>) -> Result<(), &'static str> {
        let lens = self.map(<[u8]>::len);
        if lens.icc_profile.max(lens.exif).max(lens.xmp).max(lens.geotiff) > MAX_METADATA_LEN {
            return Err("`icc_profile`, `exif`, `xmp` and `geotiff` must each be at most 256 MiB");
        }
        if !self.profile_matches(image) {
            return Err("`icc_profile` must be an ICC profile for the image's colour space");
        }
        if self.lab_encoding.is_some() && image.colour != Colour::Lab {
            return Err("`lab_encoding` requires the colour space `lab`");
        }
        if !self.resolution.is_none_or(is_valid_resolution) {
            return Err("`resolution` must be above 0, from 1e-100 up to 1e100 pixels per metre");
        }
        let has_extra_component = image.components.len() > image.colour.components();
        if self.is_premultiplied && (image.alpha || !has_extra_component) {
            return Err("premultiplied alpha requires a component after the colours, and `alpha` must be false");
        }
        Ok(())
    }
}

impl<'a> Metadata<&'a [u8]> {
    /// Reads the boxes before and after the codestream in `file`, which may be truncated.
    ///
    /// Calls `on_skipped_box` with the type of each box whose contents are not returned, such as `xml `.
    /// [`Self::is_premultiplied`] is always `false`: use [`Codestream::is_premultiplied`](crate::Codestream).
    ///
    /// # Errors
    /// If `file` cannot be read, or an item is longer than [`MAX_METADATA_LEN`].
    pub fn read(file: Input<'a>, on_skipped_box: &mut dyn FnMut([u8; 4])) -> Result<Self, DecodeError> {
        let file = InputRange::from_input(file);
        let mut metadata = Self::default();
        if !file.starts_with(&SIGNATURE)? {
            return Ok(metadata);
        }
        let mut scanner = BoxScanner::new(file);
        let mut has_codestream = false;
        while let Some(entry) = scanner.next_entry()? {
            let is_known = match &entry.box_type {
                b"jP  " | b"ftyp" | b"rreq" | b"free" => true,
                // Only the first codestream is decoded.
                b"jp2c" => !core::mem::replace(&mut has_codestream, true),
                _ if entry.is_truncated() => false,
                b"colr" => metadata.read_colour_box(entry.body).map(|()| true)?,
                b"res " => read_resolution_box(entry.body, &mut metadata.resolution).map(|()| true)?,
                b"uuid" => metadata.read_uuid_box(entry.body)?,
                box_type => HEADER_BOXES.contains(&box_type),
            };
            if !is_known {
                on_skipped_box(entry.box_type);
            }
        }
        Ok(metadata)
    }

    /// Stores the payload if the UUID is known and its item is still absent. Returns whether it did.
    fn read_uuid_box(&mut self, body: InputRange<'a>) -> Result<bool, DecodeError> {
        let mut uuid = Uuid::default();
        body.copy_to(&mut uuid)?;
        let payload = body.skipping(uuid.len() as u64);
        match &uuid {
            EXIF_UUID if self.exif.is_empty() => self.exif = strip_jpeg_prefix(load_payload(payload)?),
            XMP_UUID if self.xmp.is_empty() => self.xmp = load_payload(payload)?,
            GEOJP2_UUID if self.geotiff.is_empty() => self.geotiff = load_payload(payload)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn read_colour_box(&mut self, body: InputRange<'a>) -> Result<(), DecodeError> {
        let colour_box = ColourBox::read(body)?;
        let payload = body.skipping(COLR_PREFIX_LEN as u64);
        if colour_box.has_icc_profile() && self.icc_profile.is_empty() {
            self.icc_profile = load_payload(payload)?;
        } else if matches!(colour_box.specification, ColourSpecification::Enumerated(Colour::Lab)) {
            let buffer = &mut [0; LabEncoding::EP_LEN];
            self.lab_encoding = LabEncoding::parse(payload.skipping(ENUM_CS_LEN as u64).peek(buffer)?).ok();
        }
        Ok(())
    }

    /// Writes a `uuid` box for each of EXIF, XMP and georeferencing that is present.
    pub(crate) fn write_uuid_boxes(&self, out: &mut dyn Output) -> WriteResult {
        for (uuid, payload) in [(EXIF_UUID, self.exif), (XMP_UUID, self.xmp), (GEOJP2_UUID, self.geotiff)] {
            if !payload.is_empty() {
                write_box(out, b"uuid", |out| out.write(uuid).and_then(|()| out.write(payload)))?;
            }
        }
        Ok(())
    }
}

/// Returns whether the `uuid` box with the contents `body` holds EXIF or XMP, which do not affect the samples' meaning.
#[cfg(feature = "part1")]
pub(crate) fn is_descriptive_uuid(body: &[u8]) -> bool {
    body.starts_with(EXIF_UUID) || body.starts_with(XMP_UUID)
}

fn load_payload(payload: InputRange<'_>) -> Result<&[u8], DecodeError> {
    if payload.len > MAX_METADATA_LEN as u64 {
        return Err(payload.location.make_unsupported_error("metadata of more than 256 MiB"));
    }
    Ok(payload.load()?.remaining)
}

/// Removes the identifier of JPEG's APP1 segment, which some writers copy into the box.
fn strip_jpeg_prefix(exif: &[u8]) -> &[u8] {
    exif.strip_prefix(b"Exif\0\0").unwrap_or(exif)
}
