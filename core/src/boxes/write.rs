//! Writes the boxes of a JPH file (T.800 I.5, T.814 Annex D).
//!
//! Functions take the metadata as a closure. Firmware passes `|| None`, so the compiler removes the code for metadata.

use super::channels::{
    ASSOCIATION_ALL_COLOURS, ASSOCIATION_NONE, CHANNEL_COLOUR, CHANNEL_OPACITY, CHANNEL_PREMULTIPLIED_OPACITY,
    CHANNEL_UNSPECIFIED,
};
use super::colour::{METHOD_ENUMERATED, find_enum_cs};
use super::image_header::{BPC_VARIES, ImageHeader};
use super::resolution::write_resolution_box;
use super::scanner::BoxType;
use super::{BOX_HEADER_LEN, SIGNATURE, icc};
use crate::io::output::{WriteResult, count_bytes, write_fields};
use crate::{Colour, Component, ImageInfo, Metadata, Output};

/// PREC and APPROX of `colr`, which must be 0 outside JPX (T.800 I.5.3.3).
pub(crate) const PREC_AND_APPROX: u16 = 0;

/// Writes a box of less than 4 GiB. Calls `write_body` twice: first to measure it.
pub(crate) fn write_box(
    out: &mut dyn Output,
    box_type: &BoxType,
    write_body: impl Fn(&mut dyn Output) -> WriteResult,
) -> WriteResult {
    let lbox = count_bytes(&write_body) as u32 + BOX_HEADER_LEN as u32;
    write_fields!(out, lbox, u32::from_be_bytes(*box_type))?;
    write_body(out)
}

/// Writes the signature box and the file type box.
pub(crate) fn write_file_start(out: &mut dyn Output) -> WriteResult {
    out.write(&SIGNATURE)?;
    // BR, MinV and one entry of CL.
    write_box(out, b"ftyp", |out| out.write(b"jph \0\0\0\0jph "))
}

/// Writes everything that precedes the codestream.
pub(crate) fn write_boxes<'m>(
    image: &ImageInfo<&[Component]>,
    get_metadata: impl Fn() -> Option<Metadata<&'m [u8]>> + Copy,
    out: &mut dyn Output,
) -> WriteResult {
    write_file_start(out)?;
    write_box(out, b"jp2h", |out| write_jp2_header(image, get_metadata, out))?;
    if let Some(metadata) = get_metadata() {
        metadata.write_uuid_boxes(out)?;
    }
    // With LBox = 0 the box extends to the end of the file, so no length has to be patched.
    out.write(b"\0\0\0\0jp2c")
}

/// Writes the contents of `jp2h`.
fn write_jp2_header<'m>(
    image: &ImageInfo<&[Component]>,
    get_metadata: impl Fn() -> Option<Metadata<&'m [u8]>> + Copy,
    out: &mut dyn Output,
) -> WriteResult {
    let enum_cs = find_enum_cs(image.colour);
    let icc_profile = get_metadata().map(|metadata| metadata.icc_profile).filter(|profile| !profile.is_empty());

    let ssiz_values = image.components.iter().map(|component| component.ssiz());
    let is_colour_unknown = enum_cs.is_none() && icc_profile.is_none();
    let ihdr = ImageHeader::new(image.width, image.height, ssiz_values.clone()).with_flags(is_colour_unknown, false);
    write_image_header(&ihdr, ssiz_values, out)?;

    if let Some(profile) = icc_profile {
        write_box(out, b"colr", |out| {
            write_fields!(out, icc::select_method(profile), PREC_AND_APPROX)?;
            out.write(profile)
        })?;
    }
    // JP2 readers skip CMYK and Lab profiles, so the enumerated colour space follows those as a fallback.
    let needs_enum_cs = icc_profile.is_none() || matches!(image.colour, Colour::Cmyk | Colour::Lab);
    if let Some(enum_cs) = enum_cs.filter(|_| needs_enum_cs) {
        write_box(out, b"colr", |out| {
            write_fields!(out, METHOD_ENUMERATED, PREC_AND_APPROX, enum_cs)?;
            get_metadata().and_then(|metadata| metadata.lab_encoding).map_or(Ok(()), |encoding| encoding.write(out))
        })?;
    }

    let is_premultiplied = get_metadata().is_some_and(|metadata| metadata.is_premultiplied);
    if let Some(last_type) = select_last_channel_type(image, enum_cs.is_some(), is_premultiplied) {
        let channel_count = image.components.len();
        // If only a profile describes the colours, they are all channels but the last.
        let has_only_profile = icc_profile.is_some() && enum_cs.is_none();
        let colour_count = if has_only_profile { channel_count - 1 } else { image.colour.components() };
        write_cdef(colour_count as u16, channel_count as u16, last_type, out)?;
    }

    let resolution = get_metadata().and_then(|metadata| metadata.resolution);
    resolution.map_or(Ok(()), |resolution| write_resolution_box(resolution, out))
}

/// Writes the `ihdr` box, and the `bpcc` box (T.800 I.5.3.2) if the components' `ssiz_values` differ.
pub(crate) fn write_image_header(
    ihdr: &ImageHeader,
    ssiz_values: impl Iterator<Item = u8> + Clone,
    out: &mut dyn Output,
) -> WriteResult {
    write_box(out, b"ihdr", |out| out.write(&ihdr.bytes))?;
    if ihdr.bpc() == BPC_VARIES {
        write_box(out, b"bpcc", |out| ssiz_values.clone().try_for_each(|ssiz| out.write(&[ssiz])))?;
    }
    Ok(())
}

/// Returns the Typ of the last channel of `image`, or `None` if no `cdef` box is needed.
fn select_last_channel_type(image: &ImageInfo<&[Component]>, has_enum_cs: bool, is_premultiplied: bool) -> Option<u16> {
    // Without `cdef`, readers interpret a single unsigned component after the colours as alpha.
    let resembles_alpha = matches!(image.components.get(image.colour.components()..), Some([extra]) if !extra.signed);
    if is_premultiplied {
        Some(CHANNEL_PREMULTIPLIED_OPACITY)
    } else if image.alpha {
        Some(CHANNEL_OPACITY)
    } else {
        (has_enum_cs && resembles_alpha).then_some(CHANNEL_UNSPECIFIED)
    }
}

/// Writes a `cdef` box for `channel_count` channels, of which the first `colour_count` are colours and the last has the
/// Typ `last_type`.
pub(crate) fn write_cdef(colour_count: u16, channel_count: u16, last_type: u16, out: &mut dyn Output) -> WriteResult {
    write_box(out, b"cdef", |out| {
        write_fields!(out, channel_count)?;
        (0..channel_count).try_for_each(|channel| {
            if channel == channel_count - 1 && last_type != CHANNEL_UNSPECIFIED {
                write_fields!(out, channel, last_type, ASSOCIATION_ALL_COLOURS)
            } else if channel < colour_count {
                write_fields!(out, channel, CHANNEL_COLOUR, channel + 1)
            } else {
                write_fields!(out, channel, CHANNEL_UNSPECIFIED, ASSOCIATION_NONE)
            }
        })
    })
}
