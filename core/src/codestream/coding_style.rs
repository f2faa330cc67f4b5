//! The bodies of the COD, COC, RGN and POC marker segments (T.800 A.6.1 to A.6.3, and A.6.6).

use crate::block::{BlockCoderType, BlockStyle};
use crate::io::fields::FieldReader;
use crate::marker::HAS_PRECINCTS;
use crate::tile::{ComponentStyle, MAX_LEVELS, Order, ProgressionVolume, TileStyle};
use crate::{DecodeError, SyntaxError};

/// The number of components to which the colour transform applies (T.800 Annex G).
pub(super) const COLOUR_TRANSFORM_COMPONENTS: usize = 3;

/// The exponents xcb and ycb are stored minus this value (T.800 Table A.18).
const MIN_BLOCK_SIZE_LOG2: u8 = 2;
/// The limit of xcb + ycb.
const MAX_BLOCK_AREA_LOG2: u32 = 12;
/// The value of the transformation field for the 5/3 wavelet. 0 is the 9/7 wavelet (T.800 Table A.20).
const TRANSFORM_REVERSIBLE: u8 = 1;

/// A validated COD marker segment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cod<'a> {
    /// SGcod.
    pub tile_style: TileStyle,
    /// SPcod.
    pub component_style: ComponentStyle<'a>,
}

impl<'a> Cod<'a> {
    /// Returns the colour transform as declared, even if `component_count` is too low for it.
    pub(super) fn read(mut fields: FieldReader<'a>, component_count: usize) -> Result<Self, DecodeError> {
        let scod = fields.read_u8()?;
        let order = read_progression_order(&mut fields)?;
        let layer_count = fields.read_u16_in("the number of layers", 1..=u16::MAX.into())?;
        // With too few components the field has no effect, so any value is tolerated.
        let max_transform = if component_count < COLOUR_TRANSFORM_COMPONENTS { u32::MAX } else { 1 };
        let colour_transform = fields.read_u8_in("the multiple component transformation", 0..=max_transform)? > 0;
        Ok(Self {
            tile_style: TileStyle { order, layer_count, colour_transform },
            component_style: read_component_style(scod, fields)?,
        })
    }
}

/// Reads the fields of COC after Ccoc.
pub(super) fn read_coc(mut fields: FieldReader<'_>) -> Result<ComponentStyle<'_>, DecodeError> {
    let scoc = fields.read_u8()?;
    read_component_style(scoc, fields)
}

/// Reads SPcod or SPcoc (T.800 Table A.15). `scod` is Scod or Scoc.
fn read_component_style(scod: u8, mut fields: FieldReader<'_>) -> Result<ComponentStyle<'_>, DecodeError> {
    let location = fields.location;
    let levels = fields.read_u8_in("the number of decomposition levels", 0..=MAX_LEVELS.into())?;

    let block_size_log2 = fields.read_array()?.map(|stored| u32::from(stored) + u32::from(MIN_BLOCK_SIZE_LOG2));
    let [xcb, ycb] = block_size_log2;
    location.check_range("xcb + ycb", xcb + ycb, (2 * MIN_BLOCK_SIZE_LOG2).into()..=MAX_BLOCK_AREA_LOG2)?;

    let style_bits = fields.read_u8()?;
    let block_style = BlockStyle(style_bits);
    location.require(block_style.is_valid(), SyntaxError::BlockStyle { actual: style_bits })?;
    if block_style.coder_type() != BlockCoderType::Ht && !cfg!(feature = "part1") {
        return Err(location.make_unsupported_error("Part 1 code-blocks, in a build without the feature `part1`"));
    }

    let transform = fields.read_u8_in("the wavelet transformation", 0..=TRANSFORM_REVERSIBLE.into())?;
    let precincts = fields.read_bytes(if scod & HAS_PRECINCTS == 0 { 0 } else { usize::from(levels) + 1 })?;
    // Only the lowest resolution may have an exponent of 0 (T.800 Table A.21).
    for exponents in precincts.iter().skip(1) {
        location.check_range("PPx", (exponents & 0x0F).into(), 1..=15)?;
        location.check_range("PPy", (exponents >> 4).into(), 1..=15)?;
    }
    Ok(ComponentStyle {
        levels,
        block_size_log2: [xcb as u8, ycb as u8],
        reversible: transform == TRANSFORM_REVERSIBLE,
        block_style,
        precincts,
    })
}

/// Reads a progression order (T.800 Table A.16).
fn read_progression_order(fields: &mut FieldReader) -> Result<Order, DecodeError> {
    let index = fields.read_u8_in("the progression order", 0..=Order::ALL.len() as u32 - 1)?;
    Ok(Order::ALL[usize::from(index)])
}

/// Reads the fields of RGN after Crgn, and returns the shift SPrgn.
pub(super) fn read_rgn(mut fields: FieldReader) -> Result<u8, DecodeError> {
    /// The Srgn of the Maxshift method, the only one in T.800.
    const IMPLICIT_ROI: u8 = 0;
    if fields.read_u8()? != IMPLICIT_ROI {
        return Err(fields.location.make_unsupported_error("Part 2 regions of interest (Srgn other than 0)"));
    }
    fields.read_u8()
}

/// Reads one progression of POC (T.800 Table A.32), whose component indexes have `index_len` bytes.
pub(super) fn read_poc_entry(fields: &mut FieldReader, index_len: usize) -> Result<ProgressionVolume, DecodeError> {
    let rspoc = fields.read_u8()?;
    let cspoc = fields.read_uint(index_len)? as u16;
    let lyepoc = fields.read_u16()?;
    let repoc = fields.read_u8()?;
    let cepoc = fields.read_uint(index_len)? as u16;
    // CEpoc = 0 means that the progression includes the last component.
    let component_end = if cepoc == 0 { u16::MAX } else { cepoc };
    Ok(ProgressionVolume {
        resolutions: rspoc..repoc,
        components: cspoc..component_end,
        layer_end: lyepoc,
        order: read_progression_order(fields)?,
    })
}
