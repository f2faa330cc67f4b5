//! The public decoder, which converts the rows of the components to the caller's samples.

use super::MAX_COMPONENTS;
use super::header::{FrameHeader, Info, require};
use super::lifting::LINE_START;
use super::source::{Source, SourceFetch};
use super::synthesis::Synthesis;
use crate::codestream::DecodeWindow;
use crate::geometry::{Rect, Span};
use crate::rows::infer_layout;
use crate::samples::{BayerFormat, LineSample, apply_colour_transform, scatter_samples};
use crate::tile::Resolution;
use crate::{Arena, Completeness, Component, DecodeError, Input, Layout, Request, Sample, Simd, WorkspaceTooSmall};
use bytemuck::{cast_slice, cast_slice_mut};

/// Decodes a file from a [`Source`], one row at a time. The [module](super) has an example.
pub struct Decoder<'a> {
    source: &'a mut dyn Source,
    info: Info,
    window: DecodeWindow,
    has_colour_transform: bool,
    synthesis: Synthesis<'a>,
    /// One line for each component, and a spare one.
    lines: &'a mut [i32],
    line_len: usize,
    remaining_rows: Span,
}

impl<'a> Decoder<'a> {
    /// Reads the headers of `source`, and returns a decoder for the part that `request` selects.
    ///
    /// [`WorkspaceLen::for_setup`](super::WorkspaceLen::for_setup) and [`read_info`](super::read_info) give the length
    /// of `workspace`, which needs no alignment.
    ///
    /// # Errors
    /// If a header is truncated, invalid or unsupported, `request` does not match the image, or `workspace` is too
    /// short.
    pub fn new(
        source: &'a mut dyn Source,
        request: impl Into<Request>,
        workspace: &'a mut [u8],
    ) -> Result<Self, DecodeError> {
        let header = read_header(source, request.into(), workspace)?;
        Ok(Self::from_header(source, &header, workspace)?)
    }

    #[inline(never)]
    fn from_header(
        source: &'a mut dyn Source,
        header: &FrameHeader,
        workspace: &'a mut [u8],
    ) -> Result<Self, WorkspaceTooSmall> {
        let spare_len = workspace.len() as u64 - header.sizes.required_len();
        let arena = &mut Arena::new(workspace);
        let resolutions = arena.restore_persistent::<Resolution>()?;
        Ok(Self {
            source,
            info: header.info.clone(),
            window: header.window,
            has_colour_transform: header.tile.style.colour_transform,
            synthesis: Synthesis::new(header, resolutions, spare_len, arena)?,
            lines: arena.allocate(header.sizes.line_count * header.sizes.line_len)?,
            line_len: header.sizes.line_len as usize,
            remaining_rows: header.window.area.y,
        })
    }

    /// Returns the format of the decoded image.
    pub const fn info(&self) -> &Info {
        &self.info
    }

    /// Returns the number of rows that remain to be decoded. It is 0 after a decoding error.
    pub const fn rows_left(&self) -> u32 {
        self.remaining_rows.len()
    }

    /// Returns the completeness of the data for the rows decoded so far.
    pub const fn completeness(&self) -> Completeness {
        self.synthesis.scanner.completeness
    }

    /// Decodes the next row into `planes`, like [`crate::Decoder::pull_row`].
    ///
    /// The packets are parsed as the rows need them, so any row can fail, and the last row checks the rest of the file.
    ///
    /// # Errors
    /// If no rows remain, `planes` does not match the image, or the data is truncated, invalid, unsupported or cannot
    /// be read.
    pub fn pull_row<T: Sample>(&mut self, planes: &mut [&mut [T]]) -> Result<(), DecodeError> {
        let y = self.remaining_rows.range().next().ok_or(DecodeError::Ended)?;
        let components = self.info.image.components.iter().copied();
        let layout = infer_layout(planes, components, self.window.bayer_pattern, self.window.area, y)?;
        let mut rows: [&mut [u8]; MAX_COMPONENTS] = Default::default();
        rows.iter_mut().zip(planes).for_each(|(row, plane)| *row = cast_slice_mut(plane));
        self.decode_row(y, layout, rows)
    }

    fn decode_row(&mut self, y: u32, layout: Layout, mut rows: [&mut [u8]; MAX_COMPONENTS]) -> Result<(), DecodeError> {
        // An error leaves the nodes in an unknown state, so no rows remain unless this one succeeds.
        self.remaining_rows.start = self.remaining_rows.end;
        let component_rows = self.synthesise_components(y)?;
        self.remaining_rows.start = y + 1;
        let mut lines: [&mut [i32]; MAX_COMPONENTS] = Default::default();
        for ((line, memory), row) in lines.iter_mut().zip(self.lines.chunks_mut(self.line_len)).zip(&component_rows) {
            *line = &mut memory[row.start..][..row.len];
        }
        let transformed_count = if self.has_colour_transform { 3 } else { 0 };
        if let ([first, second, third, _], [a, b, c, ..], true) =
            (&mut lines, &component_rows[..], self.has_colour_transform)
        {
            reconstruct_samples([first, second, third], [a.format, b.format, c.format], a.is_reversible);
        }
        for (line, row) in lines.iter_mut().zip(&component_rows).skip(transformed_count) {
            reconstruct_samples([line], [row.format], row.is_reversible);
        }
        if let (Some(pattern), [first, ..]) = (layout.bayer_pattern, &component_rows[..]) {
            let format = BayerFormat { pattern, sample_type: layout.sample, component: first.format };
            let planes = cast_slice(&self.lines[first.start..]);
            for (cell_row, row) in rows[..2].iter_mut().enumerate() {
                format.merge_row(Simd::Scalar, planes, self.line_len * size_of::<i32>(), cell_row, row);
            }
            return Ok(());
        }
        let channel_count = if layout.interleaved { component_rows.len() } else { 1 };
        for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
            let row = &mut rows[index / channel_count][index % channel_count * layout.sample.bytes()..];
            scatter_samples(layout.sample, line, None, row, channel_count);
        }
        Ok(())
    }

    /// Computes the line of each component that has samples in row `y`.
    fn synthesise_components(&mut self, y: u32) -> Result<heapless::Vec<ComponentRow, MAX_COMPONENTS>, DecodeError> {
        let file = SourceFetch::new(self.source, &mut []);
        let DecodeWindow { area, reduction, component_count, .. } = self.window;
        let mut component_rows = heapless::Vec::new();
        let top_nodes = self.synthesis.resolutions.iter().enumerate().filter(|(_, entry)| entry.reduction == reduction);
        for (component, (index, resolution)) in top_nodes.take(component_count).enumerate() {
            let format = resolution.format();
            let rect = format.within(Rect { x: area.x, y: Span::single(y) });
            let mut row = ComponentRow { format, is_reversible: resolution.is_reversible(), start: 0, len: 0 };
            if !rect.is_empty() {
                let (line, spare) = self.lines[component * self.line_len..].split_at_mut(self.line_len);
                self.synthesis.read_row(&file, index, rect.y.start, [line, spare])?;
                row.start = LINE_START + (rect.x.start - self.synthesis.nodes[index].window.samples.x.start) as usize;
                row.len = rect.x.len() as usize;
            }
            _ = component_rows.push(row);
        }
        if y + 1 == area.y.end {
            self.synthesis.scanner.finish(Input::Fetched(&file))?;
        }
        Ok(component_rows)
    }
}

impl core::fmt::Debug for Decoder<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.debug_struct("Decoder")
            .field("info", &self.info)
            .field("remaining_rows", &self.remaining_rows)
            .finish_non_exhaustive()
    }
}

/// The format of a component, and the samples of its line that are in the output row.
struct ComponentRow {
    format: Component,
    is_reversible: bool,
    start: usize,
    len: usize,
}

/// Parses the headers at the end of `workspace`, and leaves the table of resolutions at its start.
fn read_header(source: &mut dyn Source, request: Request, workspace: &mut [u8]) -> Result<FrameHeader, DecodeError> {
    let actual = workspace.len();
    let file = SourceFetch::new(source, workspace);
    FrameHeader::read(&file, request, &mut |workspace_len, resolutions| {
        if workspace_len.min > actual as u64 {
            return Err(WorkspaceTooSmall { required: workspace_len.min, actual }.into());
        }
        // The nodes have 32-bit indexes.
        require(workspace_len.max <= u32::MAX.into(), "playback with a workspace of more than 4 GiB")?;
        Arena::new(file.take_unused_memory()).collect_persistent(resolutions, |resolution| resolution)?;
        Ok(())
    })
}

/// Undoes the colour transform if `N` is 3, and the level shift. The samples replace the wavelet's output in `lines`.
fn reconstruct_samples<const N: usize>(lines: [&mut [i32]; N], formats: [Component; N], is_reversible: bool) {
    if is_reversible {
        reconstruct_samples_as::<i32, N>(lines, formats);
    } else {
        reconstruct_samples_as::<f32, N>(lines, formats);
    }
}

#[inline(never)]
fn reconstruct_samples_as<T: LineSample, const N: usize>(lines: [&mut [i32]; N], formats: [Component; N]) {
    let width = lines[0].len();
    let mut lines = lines.map(|line| &mut line[..width]);
    let half_ranges = formats.map(|format| 1 << (format.depth - 1));
    // Rounding a float for a 16-bit container avoids `f64`, and adds a constant above the sample's bits.
    let rounding_bias = T::zeroed().to_int::<u16>(0, 0);
    let offsets = formats.map(|format| (i32::from(!format.signed) << (format.depth - 1)) - rounding_bias);
    for x in 0..width {
        let mut pixel: [T; N] = core::array::from_fn(|c| bytemuck::cast(lines[c][x]));
        apply_colour_transform(&mut pixel, T::to_rgb);
        for (c, line) in lines.iter_mut().enumerate() {
            line[x] = pixel[c].to_int::<u16>(-half_ranges[c], half_ranges[c] - 1) + offsets[c];
        }
    }
}
