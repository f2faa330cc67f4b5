//! Rewrites a codestream's headers for one layer of HT code-blocks (T.814 Annex A).

use crate::block::BlockStyle;
use crate::codestream::header::{MarkerHeader, PARAMETER_MARKERS};
use crate::codestream::segment::MarkerSegment;
use crate::codestream::{Codestream, TileParameters, TilePart};
use crate::io::output::{WriteResult, write_fields};
use crate::marker::{
    CAP, CCAP_IRREVERSIBLE, COC, COD, CPF, HAS_PRECINCTS, MIN_SEGMENT_MARKER, NLT, PLM, PLT, POC, PPM, PPT, RGN,
    RSIZ_NLT, RSIZ_PART_2, RSIZ_PART_15, SIZ, SOC, TLM, write_cap, write_segment, write_tlm,
};
use crate::tile::CodingParameters;
use crate::{DecodeError, Framing, Output, OutputFull};

/// The bit of Ccap15 that allows RGN marker segments (T.814 A.3).
const HAS_ROI: u16 = 1 << 12;
/// The bit of Ccap15 that allows coding parameters in tile-part headers.
const IS_HETEROGENEOUS: u16 = 1 << 11;

/// The length in bytes of Scod and SGcod (T.800 Table A.12).
const COD_PREFIX_LEN: usize = 5;
/// The offset of the code-block style within SPcod and SPcoc (T.800 Table A.15).
const BLOCK_STYLE_OFFSET: usize = 3;

/// The capabilities that the CAP marker segment must declare for a set of tiles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    magnitude_bit_planes: u8,
    /// The bits of Ccap15 above the magnitude bound.
    flags: u16,
}

impl Capabilities {
    /// Returns the capabilities that `tile` requires.
    pub fn from_tile(tile: &TileParameters) -> Self {
        let mut capabilities = Self::default();
        if PARAMETER_MARKERS.iter().any(|&marker| tile.tile_header().has_marker(marker)) {
            capabilities.flags |= IS_HETEROGENEOUS;
        }
        if tile.main_header().has_marker(RGN) || tile.tile_header().has_marker(RGN) {
            capabilities.flags |= HAS_ROI;
        }
        for component in tile.tile_components() {
            let bit_planes = component.all_steps().map(|step| step.bit_planes()).fold(0, u8::max);
            capabilities = capabilities.union(Self {
                magnitude_bit_planes: bit_planes.saturating_add(component.roi_shift),
                flags: if component.style.reversible { 0 } else { CCAP_IRREVERSIBLE },
            });
        }
        capabilities
    }

    /// Returns the capabilities that the tiles of both `self` and `other` require.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            magnitude_bit_planes: self.magnitude_bit_planes.max(other.magnitude_bit_planes),
            flags: self.flags | other.flags,
        }
    }
}

/// Copies the segments of `header`, with COD and COC converted to HT code-blocks.
///
/// Omits superseded segments, and those that describe the old packets. `is_later_part` is set for the tile-parts after
/// a tile's first, whose coding parameters are all repeats.
fn rewrite_segments(header: &MarkerHeader, is_later_part: bool, out: &mut dyn Output) -> WriteResult {
    for segment @ MarkerSegment { marker, body } in header.all_segments() {
        if (is_later_part && PARAMETER_MARKERS.contains(&marker)) || header.is_superseded(segment) {
            continue;
        }
        let body = body.remaining;
        match marker {
            ..MIN_SEGMENT_MARKER | SIZ | CAP | CPF | POC | PPM | PPT | TLM | PLM | PLT => {}
            COD => {
                let has_colour_transform = header.cod.is_some_and(|cod| cod.tile_style.colour_transform);
                write_segment(out, COD, |out| rewrite_cod(body, has_colour_transform, out))?;
            }
            COC => write_segment(out, COC, |out| rewrite_coc(body, header.component_index_len(), out))?,
            _ => write_segment(out, marker, |out| out.write(body))?,
        }
    }
    Ok(())
}

/// Copies the validated `body` of a COD marker segment, with one layer and without SOP and EPH.
fn rewrite_cod(body: &[u8], has_colour_transform: bool, out: &mut dyn Output) -> WriteResult {
    const LAYER_COUNT: u16 = 1;
    let scod = body[0] & HAS_PRECINCTS;
    let progression_order = body[1];
    write_fields!(out, scod, progression_order, LAYER_COUNT, u8::from(has_colour_transform))?;
    rewrite_component_style(&body[COD_PREFIX_LEN..], out)
}

/// Copies the validated `body` of a COC marker segment, whose Ccoc has `index_len` bytes.
fn rewrite_coc(body: &[u8], index_len: usize, out: &mut dyn Output) -> WriteResult {
    let scoc = body[index_len] & HAS_PRECINCTS;
    out.write(&body[..index_len])?;
    out.write(&[scoc])?;
    rewrite_component_style(&body[index_len + 1..], out)
}

/// Copies `spcod`, which is SPcod or SPcoc, with the code-block style set to HT. Only the causal flag is preserved.
fn rewrite_component_style(spcod: &[u8], out: &mut dyn Output) -> WriteResult {
    let is_causal = BlockStyle(spcod[BLOCK_STYLE_OFFSET]).is_causal();
    out.write(&spcod[..BLOCK_STYLE_OFFSET])?;
    out.write(&[BlockStyle::ht(is_causal).0])?;
    out.write(&spcod[BLOCK_STYLE_OFFSET + 1..])
}

impl Codestream<'_> {
    /// Writes the main header of the transcoded codestream. `tile_lens` has the Psot of each tile's only tile-part.
    ///
    /// # Errors
    /// If `out` is full.
    pub fn rewrite_main_header(
        &self,
        capabilities: Capabilities,
        tile_lens: &[u32],
        out: &mut dyn Output,
    ) -> WriteResult {
        let main_header = self.defaults().main_header();
        let rsiz = RSIZ_PART_15 | if main_header.has_marker(NLT) { RSIZ_PART_2 | RSIZ_NLT } else { 0 };
        write_fields!(out, SOC)?;
        write_segment(out, SIZ, |out| {
            write_fields!(out, rsiz)?;
            out.write(&self.siz_body[size_of_val(&rsiz)..])
        })?;
        write_cap(capabilities.magnitude_bit_planes, capabilities.flags, out)?;
        rewrite_segments(main_header, false, out)?;
        if main_header.has_marker(TLM) {
            write_tlm([tile_lens.len(), 1], tile_lens, out)?;
        }
        Ok(())
    }

    /// Writes the segments to preserve from the headers of a tile's `parts`. Returns the length markers that the source
    /// has, and that the transcoded tile therefore needs.
    ///
    /// # Errors
    /// If a header is invalid or cannot be read, or `out` is full.
    pub fn rewrite_tile_header(&self, parts: &[TilePart], out: &mut dyn Output) -> Result<Framing, DecodeError> {
        let main_header = self.defaults().main_header();
        let mut framing =
            Framing { tlm: main_header.has_marker(TLM), plt: main_header.has_marker(PLM), ..Framing::default() };
        for part in parts {
            let header = self.open_tile_part(part)?.header;
            rewrite_segments(&header, !part.is_first(), out).map_err(|OutputFull| {
                header.location().make_unsupported_error("tile-part headers larger than the available memory")
            })?;
            framing.plt |= header.has_marker(PLT);
        }
        Ok(framing)
    }

    /// Returns whether the main header has a region of interest, or its CAP allows one in a tile.
    pub fn has_roi(&self) -> bool {
        let main_header = self.defaults().main_header();
        let ccap15 = main_header.segments(CAP).next().and_then(|body| body.remaining.last_chunk().copied());
        main_header.has_marker(RGN) || ccap15.is_some_and(|bytes| u16::from_be_bytes(bytes) & HAS_ROI != 0)
    }
}
