//! Copies a file's boxes around a transcoded codestream, and corrects their lengths, their order and the JP2 header.
//!
//! No box is dropped. A box that is invalid, or that describes the old codestream, is wrapped in a `free` box.

use crate::boxes::channels::{CHANNEL_OPACITY, ChannelDefinition};
use crate::boxes::colour::{COLR_PREFIX_LEN, ColourBox, ColourSpecification, METHOD_ENUMERATED, find_enum_cs};
use crate::boxes::metadata::is_descriptive_uuid;
use crate::boxes::scanner::{BoxEntry, BoxScanner, BoxType, read_child_boxes};
use crate::boxes::write::{PREC_AND_APPROX, write_box, write_cdef, write_file_start, write_image_header};
use crate::boxes::{BOX_HEADER_LEN, EXTENDED_BOX_HEADER_LEN, LBOX_EXTENDED, icc};
use crate::io::fields::FieldReader;
use crate::io::output::{WriteResult, count_bytes, write_fields};
use crate::io::range::InputRange;
use crate::{Codestream, Colour, Container, DecodeError, Input, Output, SyntaxError};

/// The destination of a box in the new file.
#[derive(Clone, Copy, PartialEq)]
enum BoxDestination {
    /// Not copied, because it is padding or a corrected box replaces it.
    Replaced,
    /// Inside `jp2h`.
    Header,
    TopLevel,
    /// Inside a `free` box, where readers ignore it.
    Free,
}

/// Writes the boxes of a transcoded file.
pub struct BoxRewriter<'a> {
    file: &'a [u8],
    codestream: &'a Codestream<'a>,
    codestream_end: u64,
}

impl core::fmt::Debug for BoxRewriter<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.debug_struct("BoxRewriter").field("codestream_end", &self.codestream_end).finish_non_exhaustive()
    }
}

impl<'a> BoxRewriter<'a> {
    /// Returns a rewriter for `file`, whose `codestream` ends at the offset `codestream_end`.
    ///
    /// # Errors
    /// If a box cannot be moved to a JPH file, or the output format `container` would lose information.
    pub fn new(
        file: &'a [u8],
        codestream: &'a Codestream<'a>,
        codestream_end: u64,
        container: Container,
    ) -> Result<Self, DecodeError> {
        if matches!(&codestream.boxes.brand, b"jpm " | b"mjp2" | b"mj2s") {
            return Err(DecodeError::unsupported("transcoding a JPM or Motion JPEG 2000 file"));
        }
        let rewriter = Self { file, codestream, codestream_end };
        rewriter.entries().try_for_each(|entry| check_movable(&entry))?;
        if container == Container::Codestream {
            rewriter.check_header_is_redundant()?;
            rewriter.entries().try_for_each(|entry| rewriter.check_droppable(&entry))?;
        }
        Ok(rewriter)
    }

    fn file_range(&self) -> InputRange<'a> {
        InputRange::from_input(Input::Memory(self.file))
    }

    fn leading_entries(&self) -> impl Iterator<Item = BoxEntry<'a>> {
        let has_boxes = self.codestream.container() == Container::Jph;
        let mut scanner = BoxScanner::new(self.file_range());
        core::iter::from_fn(move || scanner.next_entry().ok()?)
            .take_while(move |entry| has_boxes && &entry.box_type != b"jp2c")
    }

    fn trailing_entries(&self) -> impl Iterator<Item = BoxEntry<'a>> {
        let mut scanner = BoxScanner::after_codestream(self.file_range(), self.codestream_end);
        core::iter::from_fn(move || scanner.next_entry().ok()?)
    }

    fn entries(&self) -> impl Iterator<Item = BoxEntry<'a>> {
        self.leading_entries().chain(self.trailing_entries())
    }

    fn get_body(&self, entry: &BoxEntry) -> &'a [u8] {
        &self.file[entry.body.offset as usize..entry.body.end_offset() as usize]
    }

    /// Checks that a decoder of the bare codestream would interpret the samples as the JP2 header does.
    fn check_header_is_redundant(&self) -> Result<(), DecodeError> {
        let codestream = self.codestream;
        let image = codestream.image_info(0, ())?;
        let (default_colour, has_default_alpha) = Colour::default_for(codestream.components().len());
        // A COM marker segment identifies a Bayer image.
        let is_bayer = image.colour.bayer_pattern().is_some();
        let is_subsampled_sycc = image.colour == Colour::Sycc && codestream.has_subsampled_chroma();
        let is_colour_implied = is_bayer || image.colour == default_colour || is_subsampled_sycc;
        let is_alpha_implied = is_bayer || has_default_alpha == (image.alpha || codestream.may_have_alpha());
        let lost_information = if codestream.has_channel_mapping() {
            "a palette or reordered channels"
        } else if codestream.has_icc_profile() {
            "an ICC profile"
        } else if codestream.is_premultiplied() {
            "premultiplied alpha"
        } else if codestream.unsupported_colour_space().is_some() || !is_colour_implied {
            "this colour space"
        } else if !is_alpha_implied {
            "the meaning of the last component"
        } else {
            return Ok(());
        };
        Err(DecodeError::NeedsBoxes(lost_information))
    }

    /// Checks that `entry` is only descriptive, so that a bare codestream may omit it.
    fn check_droppable(&self, entry: &BoxEntry) -> Result<(), DecodeError> {
        let InputRange { location, len, .. } = entry.body;
        match &entry.box_type {
            _ if self.select_destination(entry) == BoxDestination::Replaced => Ok(()),
            _ if entry.is_stray => Err(location.make_invalid_error(SyntaxError::StrayData { len })),
            b"colr" | b"pclr" | b"cmap" | b"cdef" | b"ihdr" | b"res " | b"xml " | b"jp2i" | b"uinf" | b"free" => Ok(()),
            b"rreq" | b"iptr" | b"cidx" | b"fidx" => Ok(()),
            b"uuid" if is_descriptive_uuid(self.get_body(entry)) => Ok(()),
            b"uuid" => Err(DecodeError::NeedsBoxes("georeferencing or another uuid box")),
            _ if len == 0 => Ok(()),
            _ => Err(DecodeError::NeedsBox(entry.box_type)),
        }
    }

    fn select_destination(&self, entry: &BoxEntry) -> BoxDestination {
        let Codestream { boxes, channels, .. } = self.codestream;
        // Of repeated boxes, only the one that the parser used is in effect.
        let is_in_effect = |parsed: Option<FieldReader>| parsed.is_some_and(|body| body.offset == entry.body.offset);
        match &entry.box_type {
            _ if entry.is_stray && entry.body.is_padding() == Ok(true) => BoxDestination::Replaced,
            b"jP  " | b"ftyp" | b"ihdr" | b"bpcc" => BoxDestination::Replaced,
            b"pclr" if is_in_effect(boxes.pclr) && channels.has_palette() => BoxDestination::Header,
            b"cmap" if is_in_effect(boxes.cmap) && channels.has_palette() => BoxDestination::Replaced,
            b"cdef" if is_in_effect(boxes.cdef) && self.channel_definitions().next().is_some() => {
                BoxDestination::Header
            }
            b"colr" if self.codestream.has_declared_colour() && is_valid_colour_box(entry) => BoxDestination::Header,
            // JPX's reader requirements and JPIP's indexes describe the old codestream.
            b"colr" | b"pclr" | b"cmap" | b"cdef" | b"rreq" | b"iptr" | b"cidx" | b"fidx" => BoxDestination::Free,
            _ if entry.is_in_header => BoxDestination::Header,
            _ => BoxDestination::TopLevel,
        }
    }

    /// Returns the valid entries of the `cdef` box.
    fn channel_definitions(&self) -> impl Iterator<Item = ChannelDefinition> {
        self.codestream.channels.read_definitions(self.codestream.boxes.cdef.unwrap_or(FieldReader::EMPTY))
    }

    /// Writes everything that precedes a codestream of `codestream_len` bytes.
    ///
    /// # Errors
    /// If `out` is full.
    pub fn write_leading_boxes(&self, codestream_len: u64, out: &mut dyn Output) -> WriteResult {
        write_file_start(out)?;
        write_box_header(b"jp2h", count_bytes(|out| self.write_jp2_header(out)), out)?;
        self.write_jp2_header(out)?;
        self.leading_entries().try_for_each(|entry| self.write_top_level_box(&entry, out))?;
        write_box_header(b"jp2c", codestream_len, out)
    }

    /// Writes everything that follows the codestream.
    ///
    /// # Errors
    /// If `out` is full.
    pub fn write_trailing_boxes(&self, out: &mut dyn Output) -> WriteResult {
        self.trailing_entries().try_for_each(|entry| self.write_top_level_box(&entry, out))
    }

    fn write_top_level_box(&self, entry: &BoxEntry, out: &mut dyn Output) -> WriteResult {
        match self.select_destination(entry) {
            BoxDestination::Replaced | BoxDestination::Header => Ok(()),
            BoxDestination::TopLevel => self.copy_box(entry, out),
            BoxDestination::Free => {
                write_box_header(b"free", count_bytes(|out| self.copy_box(entry, out)), out)?;
                self.copy_box(entry, out)
            }
        }
    }

    fn copy_box(&self, entry: &BoxEntry, out: &mut dyn Output) -> WriteResult {
        write_box_header(&entry.box_type, entry.body.len, out)?;
        out.write(self.get_body(entry))
    }

    /// Writes the contents of `jp2h`.
    fn write_jp2_header(&self, out: &mut dyn Output) -> WriteResult {
        let codestream = self.codestream;
        let lacks_colour = !codestream.has_declared_colour();
        let inferred_enum_cs = find_enum_cs(codestream.infer_colour()).filter(|_| lacks_colour);

        let old_ihdr = codestream.boxes.ihdr.unwrap_or_default();
        let is_colour_unknown = old_ihdr.unkc() != 0 || (lacks_colour && inferred_enum_cs.is_none());
        let ihdr = codestream.make_image_header().with_flags(is_colour_unknown, old_ihdr.ipr() != 0);
        write_image_header(&ihdr, codestream.ssiz_values(), out)?;

        if let Some(enum_cs) = inferred_enum_cs {
            write_box(out, b"colr", |out| write_fields!(out, METHOD_ENUMERATED, PREC_AND_APPROX, enum_cs))?;
        }
        for entry in self.entries().filter(|entry| self.select_destination(entry) == BoxDestination::Header) {
            self.write_header_box(&entry, out)?;
        }
        self.write_implied_alpha(out)
    }

    /// Writes the corrected form of `entry`, whose destination is `jp2h`.
    fn write_header_box(&self, entry: &BoxEntry, out: &mut dyn Output) -> WriteResult {
        match &entry.box_type {
            b"colr" => self.write_colour_box(entry, out),
            b"cdef" => write_box(out, b"cdef", |out| {
                write_fields!(out, self.channel_definitions().count() as u16)?;
                self.channel_definitions().try_for_each(|definition| {
                    write_fields!(out, definition.channel, definition.channel_type, definition.association)
                })
            }),
            b"pclr" => {
                self.copy_box(entry, out)?;
                write_box(out, b"cmap", |out| out.write(bytemuck::cast_slice(self.codestream.channels.mapping)))
            }
            _ => self.copy_box(entry, out),
        }
    }

    /// Copies a valid `colr` box, and corrects its METH, PREC and APPROX.
    fn write_colour_box(&self, entry: &BoxEntry, out: &mut dyn Output) -> WriteResult {
        let payload = &self.get_body(entry)[COLR_PREFIX_LEN..];
        let method = match ColourBox::read(entry.body) {
            Ok(colour_box) if colour_box.has_valid_method() => colour_box.method,
            Ok(ColourBox { specification: ColourSpecification::IccProfile(_), .. }) => icc::select_method(payload),
            _ => METHOD_ENUMERATED,
        };
        write_box_header(b"colr", entry.body.len, out)?;
        write_fields!(out, method, PREC_AND_APPROX)?;
        out.write(payload)
    }

    /// Writes a `cdef` box for the alpha channel that the component count of a bare codestream implies.
    fn write_implied_alpha(&self, out: &mut dyn Output) -> WriteResult {
        let codestream = self.codestream;
        let has_implied_alpha =
            codestream.boxes.cdef.is_none() && codestream.image_info(0, ()).is_ok_and(|image| image.alpha);
        // An extra component of more than 8 bits is as often infrared as alpha, so it is left unlabelled.
        if has_implied_alpha && codestream.components().all(|component| component.depth <= 8) {
            let channel_count = codestream.components().len() as u16;
            write_cdef(channel_count - 1, channel_count, CHANNEL_OPACITY, out)?;
        }
        Ok(())
    }
}

/// Rejects a box that holds file offsets, or that composes the image in a way that a JPH file cannot.
fn check_movable(entry: &BoxEntry) -> Result<(), DecodeError> {
    const COMPOSITION: &str = "transcoding JPX's composition, registration or opacity boxes";
    let location = entry.body.location;
    match &entry.box_type {
        b"ftbl" | b"mdat" | b"cref" | b"moov" | b"page" | b"pcol" => {
            Err(location.make_unsupported_error("fragment tables or media data, whose offsets would change"))
        }
        b"comp" => Err(location.make_unsupported_error(COMPOSITION)),
        b"jplh" | b"jpch" => read_child_boxes(entry.body, |box_type, body| match &box_type {
            b"opct" | b"creg" | b"cref" => Err(body.location.make_unsupported_error(COMPOSITION)),
            _ => Ok(()),
        }),
        _ => Ok(()),
    }
}

fn is_valid_colour_box(entry: &BoxEntry) -> bool {
    ColourBox::read(entry.body)
        .is_ok_and(|colour_box| !matches!(colour_box.specification, ColourSpecification::Invalid))
}

/// Writes LBox and TBox for contents of `body_len` bytes, and XLBox if the box has 4 GiB or more.
fn write_box_header(box_type: &BoxType, body_len: u64, out: &mut dyn Output) -> WriteResult {
    let tbox = u32::from_be_bytes(*box_type);
    match u32::try_from(body_len + BOX_HEADER_LEN) {
        Ok(lbox) => write_fields!(out, lbox, tbox),
        Err(_) => write_fields!(out, LBOX_EXTENDED, tbox, body_len + EXTENDED_BOX_HEADER_LEN),
    }
}
