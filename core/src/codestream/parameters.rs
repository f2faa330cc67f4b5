//! Resolves the coding parameters of a tile (T.800 A.6).
//!
//! The order of precedence is the tile's COC, the tile's COD, the main COC and the main COD. QCC and QCD follow the
//! same order.

use super::coding_style::{COLOUR_TRANSFORM_COMPONENTS, Cod, read_coc, read_rgn};
use super::header::{MarkerHeader, PARAMETER_MARKERS};
use super::quantisation::QuantisationSegment;
use super::segment::MarkerSegment;
use crate::block::SignMagnitude;
use crate::geometry::Grid;
use crate::marker::{COC, ComponentFormats, NLT, QCC, RGN};
use crate::quantise::{Step, Subband};
use crate::tile::{CodingParameters, ComponentStyle, TileComponent, TileStyle};
use crate::{Component, DecodeError, Location, SyntaxError};

/// The parameters in effect for one tile of a [`Codestream`](crate::Codestream), or the main header's defaults.
#[derive(Clone, Copy, Debug)]
pub struct TileParameters<'a> {
    grid: Grid,
    components: ComponentFormats<'a>,
    main_header: MarkerHeader<'a>,
    /// The header of the tile's first tile-part. It is empty for the defaults.
    tile_header: MarkerHeader<'a>,
    /// The tile's COD, or else the main COD.
    cod: Cod<'a>,
    main_qcd: QuantisationSegment<'a>,
}

/// The parameters in effect for one tile-component.
struct ComponentParameters<'a> {
    style: ComponentStyle<'a>,
    quantisation: QuantisationSegment<'a>,
    roi_shift: u8,
}

impl ComponentParameters<'_> {
    /// Checks that each subband has a step with a supported number of bit-planes. `index` is that of the component.
    fn validate_steps(&self, index: usize, location: Location) -> Result<(), DecodeError> {
        let ComponentStyle { levels, reversible, .. } = self.style;
        if reversible && self.quantisation.is_quantised() {
            return Err(location.make_unsupported_error("quantisation with the 5/3 wavelet"));
        }
        let max_bit_planes = if reversible { i64::MAX_BIT_PLANES } else { Step::MAX_IRREVERSIBLE_BIT_PLANES };
        let (step_count, bit_planes) = self.quantisation.summarise_steps(levels);
        if bit_planes.saturating_add(self.roi_shift) > max_bit_planes && step_count > 0 {
            return Err(location.make_unsupported_error("coefficients of more than 64 bits, or 32 with 9/7"));
        }
        if step_count < Subband::count(levels) {
            let cause = SyntaxError::MissingStep { component: index as u16, subband: step_count as u8 };
            return Err(location.make_invalid_error(cause));
        }
        Ok(())
    }
}

impl<'a> TileParameters<'a> {
    pub(super) fn from_main_header(
        grid: Grid,
        components: ComponentFormats<'a>,
        main_header: MarkerHeader<'a>,
    ) -> Result<Self, DecodeError> {
        let make_missing_error = |name| main_header.location().make_invalid_error(SyntaxError::Missing { name });
        Ok(Self {
            grid,
            components,
            main_header,
            tile_header: MarkerHeader::empty(components.len()),
            cod: main_header.cod.ok_or_else(|| make_missing_error("COD marker segment"))?,
            main_qcd: main_header.qcd.ok_or_else(|| make_missing_error("QCD marker segment"))?,
        })
    }

    #[inline]
    pub(super) fn with_tile_header(self, tile_header: MarkerHeader<'a>) -> Self {
        Self { tile_header, cod: tile_header.cod.unwrap_or(self.cod), ..self }
    }

    pub(crate) const fn main_header(&self) -> &MarkerHeader<'a> {
        &self.main_header
    }

    pub(crate) const fn tile_header(&self) -> &MarkerHeader<'a> {
        &self.tile_header
    }

    /// Returns the bytes that define the components' defaults: their entries in SIZ, and the main header after SIZ.
    pub(super) const fn default_segment_bytes(&self) -> [&'a [u8]; 2] {
        [self.components.siz_bytes(), self.main_header.bytes()]
    }

    /// Returns the coding style of each component.
    #[inline]
    fn component_styles(&self) -> impl Iterator<Item = ComponentStyle<'a>> {
        let mut tile_cocs = self.tile_header.override_cursor(COC);
        let mut main_cocs = self.main_header.override_cursor(COC);
        (0..self.components.len()).map(move |index| {
            let style = match self.tile_header.cod {
                Some(_) => None,
                None => main_cocs.read(index, read_coc),
            };
            tile_cocs.read(index, read_coc).or(style).unwrap_or(self.cod.component_style)
        })
    }

    #[inline]
    fn component_parameters(&self) -> impl Iterator<Item = ComponentParameters<'a>> {
        let headers = [&self.tile_header, &self.main_header];
        let mut qcc_cursors = headers.map(|header| header.override_cursor(QCC));
        let mut rgn_cursors = headers.map(|header| header.override_cursor(RGN));
        self.component_styles().enumerate().map(move |(index, style)| {
            let tile_qcc = qcc_cursors[0].read(index, QuantisationSegment::read);
            let main_qcc = qcc_cursors[1].read(index, QuantisationSegment::read);
            let tile_roi_shift = rgn_cursors[0].read(index, read_rgn);
            let main_roi_shift = rgn_cursors[1].read(index, read_rgn);
            ComponentParameters {
                style,
                quantisation: tile_qcc.or(self.tile_header.qcd).or(main_qcc).unwrap_or(self.main_qcd),
                roi_shift: tile_roi_shift.or(main_roi_shift).unwrap_or(0),
            }
        })
    }

    /// Checks that `later_header`, which belongs to a tile-part after the tile's first, only repeats the parameters in
    /// effect. Returns whether it repeats any.
    pub(super) fn check_repeated_segments(&self, later_header: &MarkerHeader) -> Result<bool, DecodeError> {
        /// Each repeated segment costs a search through the other headers.
        const MAX_REPEATED_SEGMENTS: u32 = 256;
        let mut repeat_count = 0;
        for marker in PARAMETER_MARKERS {
            for body in later_header.segments(marker) {
                let segment = MarkerSegment { marker, body };
                let effective_body = self.tile_header.find_effective_body(segment);
                let effective_body = effective_body.or_else(|| self.main_header.find_effective_body(segment));
                let is_unchanged = effective_body.is_some_and(|effective| effective.remaining == body.remaining);
                body.location.require(is_unchanged, SyntaxError::ChangedParameters)?;
                repeat_count += 1;
                let location = later_header.location();
                location.check_range("the number of repeated segments", repeat_count, 0..=MAX_REPEATED_SEGMENTS)?;
            }
        }
        Ok(repeat_count > 0)
    }

    /// Returns the coding style of component 0, which the other components usually have too.
    pub fn first_component_style(&self) -> ComponentStyle<'a> {
        self.component_styles().next().unwrap_or(self.cod.component_style)
    }

    /// Checks that the segments are consistent, and that each component has `reduce` resolutions to discard.
    pub(super) fn validate(&self, reduce: u8) -> Result<(), DecodeError> {
        let location = if self.tile_header.is_empty() { &self.main_header } else { &self.tile_header }.location();
        if self.tile_header.has_marker(NLT) {
            return Err(location.make_unsupported_error("a non-linear point transform for a single tile"));
        }
        let mut is_first_reversible = false;
        let mut allows_colour_transform = true;
        for (index, parameters) in self.component_parameters().enumerate() {
            let ComponentStyle { levels, reversible, .. } = parameters.style;
            if reduce > levels {
                return Err(DecodeError::Reduce { reduce, levels });
            }
            parameters.validate_steps(index, location)?;
            if index == 0 {
                is_first_reversible = reversible;
            } else if index < COLOUR_TRANSFORM_COMPONENTS {
                allows_colour_transform &= reversible == is_first_reversible;
                allows_colour_transform &= self.component(index).subsampling == self.component(0).subsampling;
            }
        }
        let has_colour_transform = self.cod.tile_style.colour_transform;
        location.require(!has_colour_transform || allows_colour_transform, SyntaxError::ColourTransformMismatch)
    }
}

impl CodingParameters for TileParameters<'_> {
    #[inline]
    fn grid(&self) -> &Grid {
        &self.grid
    }

    #[inline]
    fn component_count(&self) -> usize {
        self.components.len()
    }

    #[inline]
    fn component(&self, index: usize) -> Component {
        self.components.get(index)
    }

    #[inline]
    fn tile_style(&self) -> TileStyle {
        self.cod.tile_style
    }

    fn count_resolutions(&self) -> u64 {
        self.component_styles().map(|style| u64::from(style.levels) + 1).sum()
    }

    fn tile_components(&self) -> impl Iterator<Item = TileComponent<'_, impl Fn(Subband) -> Step + Copy>> {
        self.component_parameters().enumerate().map(|(index, parameters)| {
            let ComponentParameters { style, quantisation, roi_shift } = parameters;
            let level_count = style.levels;
            TileComponent {
                format: self.component(index),
                style,
                steps: move |subband| quantisation.get_step(level_count, subband).unwrap_or_default(),
                roi_shift,
            }
        })
    }
}
