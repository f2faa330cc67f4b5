//! One resolution of a tile-component: its subbands, precincts and code-blocks (T.800 B.5 to B.7).

use super::TileComponent;
use crate::block::{BlockStyle, Coding};
use crate::geometry::{Rect, Span};
use crate::image_info::Component;
use crate::quantise::{Orientation, Step, Subband};
use crate::wavelet::{Precision, analysis_gains};
use crate::workspace::saturating_sum;

/// `PPy << 4 | PPx` if COD gives no precinct sizes: `2^15` in both directions (T.800 A.6.1).
const MAX_PRECINCT_SIZES: u8 = 0xFF;
/// The maximum Mb of a 9/7 subband in `i16`. Of its 15 magnitude bits, the decoder uses one as a fractional bit.
const MAX_I16_IRREVERSIBLE_BIT_PLANES: u32 = 14;
/// Set if the component's samples are floats.
const FLOAT_FLAG: u8 = 1;
/// See [`Resolution::has_single_blocks`].
const SINGLE_BLOCK_FLAG: u8 = 2;

/// One subband of a tile-component.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Band {
    /// The coefficients, in subband coordinates.
    pub rect: Rect,
    /// The columns and rows of the code-blocks. In a table from
    /// [`build_cropped_resolutions`](super::build_cropped_resolutions), only those that are required.
    pub blocks: Rect,
    /// The index of the first of `blocks`. A tile's blocks are indexed by component, resolution, band, row and column.
    pub first_block_index: u64,
    /// The quantisation step size, in sample values.
    pub step: f32,
    /// The number of magnitude bit-planes, Mb (T.800 E.1), plus the shift of a region of interest.
    pub bit_planes: u32,
}

impl Band {
    /// The coding of a block with all its bit-planes. A subband with 0 bit-planes has only zeros, and is coded with 1.
    #[inline]
    pub const fn coding(&self) -> Coding {
        Coding::lossless(if self.bit_planes == 0 { 1 } else { self.bit_planes as u8 })
    }

    /// The index within the tile of the code-block at `position`, which is `[column, row]`.
    #[inline]
    pub const fn block_index(&self, position: [u32; 2]) -> usize {
        self.first_block_index as usize + self.blocks.raster_index(position)
    }
}

/// One resolution of a tile-component. It is plain data, so that a table of them can be stored in an arena.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Resolution {
    /// The samples, in this resolution's coordinates.
    pub rect: Rect,
    /// The columns and rows of the precincts.
    pub precincts: Rect,
    /// In the lowest resolution, the last two are empty.
    pub(super) bands: [Band; 3],
    /// The index of the first of `precincts`. A tile's precincts are indexed by component, resolution, row and column.
    pub first_precinct_index: u64,
    /// The index of the component.
    pub component: u16,
    /// The resolution level r, which is 0 for the lowest resolution.
    pub index: u8,
    /// The number of decomposition levels above this resolution, which is 0 for the highest resolution.
    pub reduction: u8,
    /// The base-2 logarithms of the precinct width and height: PPx and PPy.
    pub precinct_size_log2: [u8; 2],
    /// The base-2 logarithms of the code-block width and height, after the precinct size has limited them.
    pub block_size_log2: [u8; 2],
    /// The component's Ssiz, XRsiz and YRsiz.
    siz: [u8; 3],
    /// An index into [`Precision::ALL`].
    precision: u8,
    /// The block coder and its options.
    pub block_style: BlockStyle,
    /// A combination of [`FLOAT_FLAG`] and [`SINGLE_BLOCK_FLAG`].
    flags: u8,
    /// See [`TileComponent::roi_shift`].
    pub roi_shift: u16,
}

impl Resolution {
    /// Builds resolution `index` of a tile-component whose samples are `component_rect`. The indexes of its first block
    /// and first precinct are left at 0.
    #[inline(always)]
    pub(super) fn new(
        component: &TileComponent<impl Fn(Subband) -> Step>,
        component_index: u16,
        component_rect: Rect,
        precision: Precision,
        index: u8,
    ) -> Self {
        let TileComponent { format, style, steps, roi_shift } = component;
        let reduction = style.levels - index;
        let is_decomposed = index > 0;
        let rect = component_rect.reduce_levels(reduction);
        let precinct_sizes = style.precincts.get(usize::from(index)).unwrap_or(&MAX_PRECINCT_SIZES);
        let precinct_size_log2 = [precinct_sizes & 15, precinct_sizes >> 4];
        // A code-block is no larger than its precinct's part of a subband (T.800 B.7).
        let block_size_log2 =
            [0, 1].map(|axis| style.block_size_log2[axis].min(precinct_size_log2[axis] - u8::from(is_decomposed)));
        let mut bands = [Band::default(); 3];
        for (band, subband) in bands.iter_mut().zip(Subband::in_resolution(style.levels, index)) {
            let [is_high_pass_x, is_high_pass_y] = subband.orientation.is_high_pass();
            let step = steps(subband);
            band.rect = match is_decomposed {
                true => Rect { x: rect.x.to_subband(is_high_pass_x), y: rect.y.to_subband(is_high_pass_y) },
                false => rect,
            };
            band.blocks = band.rect.to_grid_indices(block_size_log2);
            band.step = step.size(format.depth, subband.orientation);
            band.bit_planes = u32::from(step.bit_planes()) + u32::from(*roi_shift);
        }
        let is_in_one_block = |span: Span, size_log2: u8| {
            !span.is_empty() && (span.start ^ (span.end - 1)) >> (size_log2 + u8::from(is_decomposed)) == 0
        };
        let has_single_blocks =
            is_in_one_block(rect.x, block_size_log2[0]) && is_in_one_block(rect.y, block_size_log2[1]);
        Self {
            rect,
            precincts: rect.to_grid_indices(precinct_size_log2),
            bands,
            first_precinct_index: 0,
            component: component_index,
            index,
            reduction,
            precinct_size_log2,
            block_size_log2,
            siz: format.to_siz(),
            precision: precision as u8,
            block_style: style.block_style,
            flags: u8::from(format.float) * FLOAT_FLAG + u8::from(has_single_blocks) * SINGLE_BLOCK_FLAG,
            roi_shift: (*roi_shift).into(),
        }
    }

    /// Removes the code-blocks that are not required to decode `area` of the reference grid reduced by `reduction`.
    pub(super) fn crop(&mut self, area: Rect, reduction: u8) {
        let [_, window] = self.compute_synthesis_rects(area, reduction);
        let required_blocks = self.compute_subband_rect(window).to_grid_indices(self.block_size_log2);
        for band in &mut self.bands {
            band.blocks = band.blocks.intersect(required_blocks);
        }
    }

    /// Returns a copy with only the code-blocks in `precinct`, which are indexed from 0.
    pub(crate) fn crop_to_precinct(mut self, precinct: [u32; 2]) -> Self {
        let precinct_blocks = self.compute_precinct_blocks(precinct);
        let mut block_count = 0;
        for band in &mut self.bands {
            band.blocks = band.blocks.intersect(precinct_blocks);
            band.first_block_index = block_count;
            block_count += band.blocks.area();
        }
        self
    }

    /// The subbands: LL in the lowest resolution, and HL, LH and HH in the others.
    #[inline]
    pub fn bands(&self) -> &[Band] {
        &self.bands[..Orientation::for_resolution(self.index).len()]
    }

    /// The format of the component's samples.
    #[inline]
    pub const fn format(&self) -> Component {
        Component { float: self.flags & FLOAT_FLAG != 0, ..Component::from_siz(self.siz) }
    }

    /// Whether the resolution has one precinct, in which each subband is one code-block or is empty. That is so for all
    /// resolutions of a small tile, whose time would otherwise go into the general geometry.
    #[inline]
    pub const fn has_single_blocks(&self) -> bool {
        self.flags & SINGLE_BLOCK_FLAG != 0
    }

    /// The indexes in the tile of the code-blocks of all subbands.
    #[inline]
    pub(crate) const fn block_indices(&self) -> core::ops::Range<usize> {
        let [first, _, last] = &self.bands;
        first.first_block_index as usize..(last.first_block_index + last.blocks.area()) as usize
    }

    /// The number of code-blocks in all subbands.
    #[inline]
    pub fn block_count(&self) -> u64 {
        saturating_sum(self.bands.iter().map(|band| band.blocks.area()))
    }

    /// The coefficients of `band` in the code-block at `position`, which is `[column, row]`.
    pub fn block_rect(&self, band: &Band, position: [u32; 2]) -> Rect {
        Rect::single(position).to_grid_coordinates(self.block_size_log2).intersect(band.rect)
    }

    /// The base-2 logarithms of the number of code-block columns and rows in one subband of an unclipped precinct.
    #[inline]
    pub(crate) fn blocks_per_precinct_log2(&self) -> [u8; 2] {
        [
            self.precinct_size_log2[0] - self.subband_shift() - self.block_size_log2[0],
            self.precinct_size_log2[1] - self.subband_shift() - self.block_size_log2[1],
        ]
    }

    /// The columns and rows of all code-blocks of `band` in `precinct`, including those that cropping has removed.
    #[inline]
    pub fn blocks_in_precinct(&self, band: &Band, precinct: [u32; 2]) -> Rect {
        self.compute_precinct_blocks(precinct).intersect(band.rect.to_grid_indices(self.block_size_log2))
    }

    /// The columns and rows of the code-blocks in `precinct`, before it is clipped to a subband.
    #[inline]
    pub(crate) fn compute_precinct_blocks(&self, [column, row]: [u32; 2]) -> Rect {
        // A precinct starts within the resolution, so only its end can exceed 32 bits.
        let to_span = |index: u32, count_log2: u8| {
            let start = index << count_log2;
            Span { start, end: start.saturating_add(1 << count_log2) }
        };
        let [columns_log2, rows_log2] = self.blocks_per_precinct_log2();
        Rect { x: to_span(column, columns_log2), y: to_span(row, rows_log2) }
    }

    /// The bounding rectangle of the precincts that contain required code-blocks. At its edges, it may include
    /// precincts without any code-blocks.
    pub(crate) fn required_precincts(&self) -> Rect {
        if self.precincts.area() == 1 && self.bands().iter().any(|band| !band.blocks.is_empty()) {
            return self.precincts;
        }
        self.bands()
            .iter()
            .map(|band| band.blocks.to_grid_indices(self.blocks_per_precinct_log2()))
            .filter(|precincts| !precincts.is_empty())
            .reduce(|bounds, precincts| Rect { x: bounds.x.union(precincts.x), y: bounds.y.union(precincts.y) })
            .unwrap_or_default()
    }

    /// The right shift from resolution coordinates to subband coordinates: 0 in the lowest resolution, and otherwise 1.
    #[inline]
    pub(crate) const fn subband_shift(&self) -> u8 {
        (self.index > 0) as u8
    }

    /// The bounding rectangle, over all subbands, of the coefficients that correspond to the samples in `rect`.
    #[inline]
    pub(crate) const fn compute_subband_rect(&self, rect: Rect) -> Rect {
        rect.to_grid_indices([self.subband_shift(); 2])
    }

    /// Expands `rect`, in resolution coordinates, to the boundaries of the code-blocks that it intersects.
    pub fn align_to_blocks(&self, rect: Rect) -> Rect {
        let size_log2 = self.block_size_log2.map(|size_log2| size_log2 + self.subband_shift());
        rect.to_grid_indices(size_log2).to_grid_coordinates(size_log2).intersect(self.rect)
    }

    /// The support of `levels` cascaded wavelet levels on each side of a sample, in samples of the highest resolution.
    pub const fn filter_radius(&self, levels: u8) -> u64 {
        self.precision().lifting_step_count() as u64 * ((1 << levels) - 1)
    }

    /// Returns `[valid_rect, window]` for decoding `area` of the reference grid reduced by `reduction` levels.
    ///
    /// `valid_rect` contains the samples of this resolution that `area` depends on. `window` adds the margin that this
    /// resolution's synthesis must transform to compute them. Both are empty if the resolution is not required.
    #[inline]
    pub fn compute_synthesis_rects(&self, area: Rect, reduction: u8) -> [Rect; 2] {
        let output_rect = self.format().within(area);
        let Some(levels_above) = self.reduction.checked_sub(reduction).filter(|_| !output_rect.is_empty()) else {
            return Default::default();
        };
        let covers_resolution = output_rect.reduce_levels(levels_above).intersect(self.rect) == self.rect;
        if covers_resolution && !self.rect.is_empty() {
            return [self.rect; 2];
        }
        // The expanded bounds may exceed 32 bits until they are reduced.
        let radius = self.filter_radius(levels_above);
        let reduce = |coordinate: u64| (coordinate + (1 << levels_above) - 1) >> levels_above;
        let [x, y] = [output_rect.x, output_rect.y].map(|span| {
            let start = u64::from(span.start).saturating_sub(radius);
            let end = u64::from(span.end) + radius;
            Span::new_saturating(reduce(start), reduce(end))
        });
        let valid_rect = Rect { x, y }.intersect(self.rect);
        if valid_rect.is_empty() {
            return Default::default();
        }
        let margin = self.filter_radius(self.subband_shift()) as u32;
        [valid_rect, valid_rect.expand(margin).intersect(self.rect)]
    }

    /// The sample type of the component's wavelet lines.
    #[inline]
    pub(crate) const fn precision(&self) -> Precision {
        Precision::ALL[self.precision as usize]
    }

    /// Whether the wavelet is 5/3.
    #[inline]
    pub const fn is_reversible(&self) -> bool {
        !matches!(self.precision(), Precision::F32)
    }

    /// Whether the subbands are stored as `i16`. With the 5/3 wavelet, the lines are then also `i16`.
    #[inline]
    pub fn has_i16_coefficients(&self) -> bool {
        match self.precision() {
            Precision::F32 => self.bands().iter().all(|band| band.bit_planes <= MAX_I16_IRREVERSIBLE_BIT_PLANES),
            precision => precision == Precision::I16,
        }
    }

    /// The size in bytes of a quantised coefficient.
    #[inline]
    pub fn coefficient_len(&self) -> usize {
        if self.has_i16_coefficients() { size_of::<i16>() } else { self.precision().bytes() }
    }

    /// The length in bytes of a row of this resolution when it is stored as an LL plane between two stages.
    pub const fn row_len(&self) -> u64 {
        self.rect.x.len() as u64 * self.precision().bytes() as u64
    }

    /// Returns the bytes of `columns` in a row of that plane. They must be empty or within the resolution.
    pub const fn locate_ll_bytes(&self, columns: Span) -> core::ops::Range<usize> {
        let sample_len = self.precision().bytes();
        let start = columns.start.saturating_sub(self.rect.x.start) as usize * sample_len;
        start..start + columns.len() as usize * sample_len
    }

    /// Returns the factors that combine the 9/7 gain with quantisation, or with dequantisation if `is_synthesis`, as
    /// `[[LL, HL], [LH, HH]]`. In the lowest resolution, all four are that of LL.
    pub fn compute_scales(&self, is_synthesis: bool) -> [[f32; 2]; 2] {
        // The block decoder's output has one fractional bit.
        let step_factor = if is_synthesis { 0.5 } else { 1.0 };
        let get_step = |band_index: usize| self.bands[band_index].step * step_factor;
        let is_decomposed = self.index > 0;
        let compute_gains = |span: Span| if is_decomposed { analysis_gains(span.len()) } else { [1.0; 2] };
        let horizontal_gains = compute_gains(self.rect.x);
        let vertical_gains = compute_gains(self.rect.y);
        let steps = match is_decomposed {
            // LL is the next lower resolution, and is not quantised here.
            true => [[1.0, get_step(0)], [get_step(1), get_step(2)]],
            false => [[get_step(0); 2]; 2],
        };
        let compute_scale = |x: usize, y: usize| {
            let gain = horizontal_gains[x] * vertical_gains[y];
            if is_synthesis { steps[y][x] / gain } else { gain / steps[y][x] }
        };
        [[compute_scale(0, 0), compute_scale(1, 0)], [compute_scale(0, 1), compute_scale(1, 1)]]
    }
}
