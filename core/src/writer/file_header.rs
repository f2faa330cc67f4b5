//! Writes the boxes and the main header. There is no version comment, so the bytes depend only on the image and the
//! settings.

use super::{CodestreamWriter, Framing, TlmLayout};
use crate::io::output::{WriteResult, write_fields};
use crate::marker::*;
use crate::quantise::{Step, Subband};
use crate::tile::{CodingParameters, ComponentStyle};
use crate::{Bayer, Colour, Component, Container, ImageInfo, Metadata, Output, OutputFull, boxes};

/// The contents of the boxes and the main header.
///
/// All components have the same coding style, except for the wavelet of `lossless_component_index`.
pub(crate) struct FileHeader<'a, P> {
    pub parameters: &'a P,
    pub image_info: &'a ImageInfo<&'a [Component]>,
    pub container: Container,
    pub framing: Framing,
    /// The component that uses the 5/3 wavelet while the others use 9/7.
    pub lossless_component_index: Option<usize>,
    /// Whether CAP must declare the lowest magnitude bound that the 9/7 steps allow, as a profile limits it.
    pub has_tight_magnitude_bound: bool,
}

impl<P: CodingParameters> FileHeader<'_, P> {
    /// Writes everything before the first tile-part.
    ///
    /// `get_metadata` is a closure so that firmware, which passes `|| None`, links no code for metadata.
    pub fn write<'m>(
        &self,
        get_metadata: impl Fn() -> Option<Metadata<&'m [u8]>> + Copy,
        output: &mut dyn Output,
    ) -> Result<CodestreamWriter, OutputFull> {
        let write_header = |output: &mut dyn Output| {
            if self.container == Container::Jph {
                self.write_boxes(get_metadata, output)?;
            }
            self.write_main_header(output)
        };
        CodestreamWriter::start(write_header, self.framing.tlm.then(|| self.tlm_layout()), output)
    }

    fn tlm_layout(&self) -> TlmLayout {
        let levels = self.parameters.tile_components().next().map_or(0, |first| first.style.levels);
        TlmLayout {
            tile_count: self.parameters.grid().tile_count() as usize,
            parts_per_tile: self.framing.parts_per_tile(levels).into(),
        }
    }

    /// The boxes of a Bayer image describe what the codestream holds: four components, with a sample for each cell.
    fn write_boxes<'m>(
        &self,
        get_metadata: impl Fn() -> Option<Metadata<&'m [u8]>> + Copy,
        output: &mut dyn Output,
    ) -> WriteResult {
        let cell_components = Bayer::components(self.image_info.components[0]);
        let area = self.parameters.grid().image;
        let cell_image = ImageInfo {
            width: area.x.len(),
            height: area.y.len(),
            components: &cell_components[..],
            colour: Colour::Srgb,
            ..*self.image_info
        };
        let is_bayer = self.image_info.colour.bayer_pattern().is_some();
        boxes::write_boxes(if is_bayer { &cell_image } else { self.image_info }, get_metadata, output)
    }

    /// Writes SOC (T.800 A.4.1) and all marker segments of the main header except TLM.
    fn write_main_header(&self, output: &mut dyn Output) -> WriteResult {
        let Some(first) = self.parameters.tile_components().next() else { return Ok(()) };
        let style = &first.style;
        write_fields!(output, SOC)?;
        write_segment(output, SIZ, |output| self.write_siz(output))?;
        // CAP declares the HT block coder, the magnitude bound and the use of 9/7 (T.814 A.3).
        write_cap(self.compute_magnitude_bound(style), u16::from(!style.reversible) * CCAP_IRREVERSIBLE, output)?;
        write_segment(output, COD, |output| self.write_cod(style, output))?;
        if let Some(index) = self.lossless_component_index {
            write_segment(output, COC, |output| self.write_coc(index as u16, style, output))?;
        }
        write_segment(output, QCD, |output| write_quantisation(style, first.all_steps(), output))?;
        if let Some(pattern) = self.image_info.colour.bayer_pattern() {
            write_bayer_comment(pattern, output)?;
        }
        // QCC overrides QCD for each component that differs from the first (T.800 A.6.5).
        for (component, index) in self.parameters.tile_components().zip(0u16..) {
            if component.style.reversible != style.reversible || component.all_steps().ne(first.all_steps()) {
                write_segment(output, QCC, |output| {
                    self.write_component_index(index, output)?;
                    write_quantisation(&component.style, component.all_steps(), output)
                })?;
            }
        }
        write_nlt(self.image_info.components, output)
    }

    /// Writes the parameters of SIZ (T.800 A.5.1), with the HTJ2K bit of Rsiz (T.814 A.2).
    fn write_siz(&self, output: &mut dyn Output) -> WriteResult {
        let grid = self.parameters.grid();
        let component_count = self.parameters.component_count();
        let has_floats = self.image_info.components.iter().any(|component| component.float);
        let rsiz = RSIZ_PART_15 | if has_floats { RSIZ_PART_2 | RSIZ_NLT } else { 0 };
        write_fields!(output, rsiz, grid.image.x.end, grid.image.y.end, grid.image.x.start, grid.image.y.start)?;
        write_fields!(output, grid.tile_size[0], grid.tile_size[1], grid.tile_origin[0], grid.tile_origin[1])?;
        write_fields!(output, component_count as u16)?;
        (0..component_count).try_for_each(|index| output.write(&self.parameters.component(index).to_siz()))
    }

    /// Returns the parameter B of CAP, which bounds the magnitude bit-planes of all subbands.
    fn compute_magnitude_bound(&self, style: &ComponentStyle) -> u8 {
        let is_tight = !style.reversible && self.has_tight_magnitude_bound;
        let allowed_excess = |subband: Subband| if is_tight { subband.extra_bit_planes() } else { 0 };
        let components = self.parameters.tile_components();
        let steps = components.flat_map(|component| component.all_steps().zip(Subband::all(style.levels)));
        steps.map(|(step, subband)| step.bit_planes().saturating_sub(allowed_excess(subband))).fold(0, u8::max)
    }

    /// Writes Scod, SGcod and SPcod (T.800 A.6.1).
    fn write_cod(&self, style: &ComponentStyle, output: &mut dyn Output) -> WriteResult {
        let tile_style = self.parameters.tile_style();
        let scod = precinct_flag(style) | if self.framing.sop { MAY_HAVE_SOP } else { 0 };
        let colour_transform = u8::from(tile_style.colour_transform);
        write_fields!(output, scod, tile_style.order as u8, tile_style.layer_count, colour_transform)?;
        write_coding_style(style, output)
    }

    /// Writes the parameters of a COC (T.800 A.6.2) that gives component `index` the default `style` with 5/3.
    fn write_coc(&self, index: u16, style: &ComponentStyle, output: &mut dyn Output) -> WriteResult {
        self.write_component_index(index, output)?;
        output.write(&[precinct_flag(style)])?;
        write_coding_style(&ComponentStyle { reversible: true, ..*style }, output)
    }

    /// Writes Ccoc or Cqcc, which has two bytes in an image of more than 256 components, and otherwise one.
    fn write_component_index(&self, index: u16, output: &mut dyn Output) -> WriteResult {
        let skipped_len = usize::from(!has_u16_component_index(self.parameters.component_count()));
        output.write(&index.to_be_bytes()[skipped_len..])
    }
}

const fn precinct_flag(style: &ComponentStyle) -> u8 {
    if style.precincts.is_empty() { 0 } else { HAS_PRECINCTS }
}

/// Writes SPcod or SPcoc (T.800 A.6.1), with the HT bit in the code-block style (T.814 A.4).
fn write_coding_style(style: &ComponentStyle, output: &mut dyn Output) -> WriteResult {
    // The exponents of the code-block size are coded with an offset of 2.
    let xcb = style.block_size_log2[0] - 2;
    let ycb = style.block_size_log2[1] - 2;
    output.write(&[style.levels, xcb, ycb, style.block_style.0, style.reversible.into()])?;
    output.write(style.precincts)
}

/// Writes Sqcd and SPqcd, or Sqcc and SPqcc (T.800 A.6.4). A 5/3 step has only the byte with its exponent.
fn write_quantisation(
    style: &ComponentStyle,
    steps: impl Iterator<Item = Step>,
    output: &mut dyn Output,
) -> WriteResult {
    let quantisation_style = if style.reversible { UNQUANTISED } else { EXPOUNDED };
    let step_len = if style.reversible { 1 } else { 2 };
    for (index, step) in steps.enumerate() {
        if index == 0 {
            write_fields!(output, step.guard_bits << 5 | quantisation_style)?;
        }
        let exponent_and_mantissa = u16::from(step.exponent) << 11 | step.mantissa;
        output.write(&exponent_and_mantissa.to_be_bytes()[..step_len])?;
    }
    Ok(())
}

/// Writes the COM marker segment (T.800 A.9.2) from which a decoder learns the Bayer pattern.
fn write_bayer_comment(pattern: Bayer, output: &mut dyn Output) -> WriteResult {
    let fragments = [BAYER_COMMENT[0], pattern.name().as_bytes(), BAYER_COMMENT[1]];
    write_segment(output, COM, |output| fragments.iter().try_for_each(|fragment| output.write(fragment)))
}

/// Writes the NLT marker segments (T.801 A.3.10) that mark floating-point components: one for the image if all have
/// the same format, and otherwise one for each.
fn write_nlt(components: &[Component], output: &mut dyn Output) -> WriteResult {
    let is_uniform = components.iter().all(|component| component.float && component.depth == components[0].depth);
    let float_components = components.iter().zip(0u16..).filter(|(component, _)| component.float);
    float_components.take(if is_uniform { 1 } else { usize::MAX }).try_for_each(|(component, index)| {
        let cnlt = if is_uniform { ALL_COMPONENTS } else { index };
        write_segment(output, NLT, |output| write_fields!(output, cnlt, component.ssiz(), SIGN_MAGNITUDE))
    })
}
