//! Converts a strip of the input to lines of each component's top node, and rejects samples that are out of range.

use super::push::ChainPusher;
use crate::error::EncodeError;
use crate::geometry::Span;
use crate::image_info::{Layout, SampleType};
use crate::pipeline::chain::NodeChain;
use crate::pipeline::node::Node;
use crate::pipeline::plan::select_staging_type;
use crate::pipeline::progress::{RowProgress, StripPosition};
use crate::samples::{self, BayerFormat, RowSource, SampleRows, StagedRows};
use crate::simd::Simd;

/// The next strip of a pipeline's input.
pub(super) struct InputStrip<'a> {
    pub progress: &'a RowProgress,
    /// The layout of the image, or `None` if the input is LL planes.
    pub layout: Option<Layout>,
    /// The strip's rows on the reduced reference grid.
    pub rows: Span,
}

impl InputStrip<'_> {
    /// Reads the strip from `source` into each of `chains`, and advances them with `pusher`.
    pub fn load(
        &self,
        source: &dyn RowSource,
        staging_buffer: &mut [u8],
        chains: NodeChain,
        pusher: &mut ChainPusher,
    ) -> Result<(), EncodeError> {
        let Some(layout) = self.layout else { return self.load_ll_planes(source, chains, pusher) };
        let first_node = chains.top_node();
        let Some((channel_count, position)) =
            self.progress.interleaved_channel_count(layout).zip(self.locate(first_node))
        else {
            return self.load_planes(source, layout.sample, chains, pusher);
        };
        let simd = pusher.horizontal.simd;
        let staging_type = select_staging_type(layout, false);
        let mut staged =
            position.to_staged_rows(staging_buffer, first_node, self.progress.component_count, staging_type);
        if let Some(pattern) = layout.bayer_pattern {
            let format = BayerFormat { pattern, sample_type: layout.sample, component: first_node.resolution.format() };
            stage_bayer_rows(simd, format, source, &position, &mut staged)?;
        } else {
            samples::deinterleave(simd, layout.sample, channel_count, source, position.columns, &mut staged);
        }
        self.load_planes(&staged, staging_type, chains, pusher)
    }

    fn locate(&self, top_node: &Node) -> Option<StripPosition> {
        self.progress.locate_strip(self.layout, top_node, self.rows)
    }

    /// Copies the strip from LL planes, whose samples already have the type of the lines.
    fn load_ll_planes(
        &self,
        source: &dyn RowSource,
        mut chains: NodeChain,
        pusher: &mut ChainPusher,
    ) -> Result<(), EncodeError> {
        while let Some(mut chain) = chains.take_first() {
            let Some(position) = self.locate(chain.top_node()) else { continue };
            let resolution = &chain.top_node().resolution;
            let plane = usize::from(resolution.component);
            let byte_range = position.byte_range(resolution.precision().bytes());
            let mut lines = chain.external_lines(position.y);
            let mut cursor = lines.rows(0, 0);
            for y in position.plane_rows() {
                cursor.next_row(byte_range.len()).copy_from_slice(source.row(plane, y, byte_range.clone()));
            }
            pusher.advance_chain(&mut chain, position.row_count)?;
        }
        Ok(())
    }

    /// Converts the strip from `source`, which has one plane of `sample_type` for each component.
    fn load_planes(
        &self,
        source: &dyn RowSource,
        sample_type: SampleType,
        mut chains: NodeChain,
        pusher: &mut ChainPusher,
    ) -> Result<(), EncodeError> {
        if self.progress.has_colour_transform()
            && let Some(colour_chains) = chains.take_three()
        {
            self.load_components(source, sample_type, colour_chains, pusher)?;
        }
        while let Some(chain) = chains.take_first() {
            self.load_components(source, sample_type, [chain], pusher)?;
        }
        Ok(())
    }

    /// Converts the strip of one component, or of the three components of the colour transform.
    fn load_components<const N: usize>(
        &self,
        source: &dyn RowSource,
        sample_type: SampleType,
        mut chains: [NodeChain; N],
        pusher: &mut ChainPusher,
    ) -> Result<(), EncodeError> {
        let Some(position) = self.locate(chains[0].top_node()) else { return Ok(()) };
        let rows = position.to_sample_rows(&chains, sample_type);
        let precision = chains[0].top_node().resolution.precision();
        let mut lines = chains.each_mut().map(|chain| chain.external_lines(position.y));
        let is_in_range = samples::apply_level_shift(pusher.horizontal.simd, precision, &rows, source, &mut lines);
        if !is_in_range {
            check_sample_range(&rows, source)?;
        }
        chains.iter_mut().try_for_each(|chain| pusher.advance_chain(chain, position.row_count))
    }
}

/// Fills `staged` from a Bayer image. `position` counts 2x2 cells.
fn stage_bayer_rows(
    simd: Simd,
    format: BayerFormat,
    source: &dyn RowSource,
    position: &StripPosition,
    staged: &mut StagedRows,
) -> Result<(), EncodeError> {
    let byte_range = position.byte_range(2 * format.sample_type.bytes());
    for (row_index, cell_y) in position.plane_rows().enumerate() {
        let upper_y = 2 * cell_y;
        let row_pair = [upper_y, upper_y + 1].map(|y| source.row(0, y, byte_range.clone()));
        let planes = &mut staged.bytes[row_index * staged.row_bytes..];
        let is_in_range = format.split_rows(simd, row_pair, planes, staged.component_pitch);
        if !is_in_range {
            let rows = SampleRows {
                sample_type: format.sample_type,
                formats: [format.component],
                first_plane_index: 0,
                row_range: upper_y..upper_y + 2,
                byte_range: byte_range.clone(),
            };
            check_sample_range(&rows, source)?;
        }
    }
    Ok(())
}

/// Returns an error that identifies the first sample of `rows` that is out of range.
#[cold]
fn check_sample_range<const N: usize>(rows: &SampleRows<N>, source: &dyn RowSource) -> Result<(), EncodeError> {
    let sample_len = rows.sample_type.bytes();
    let first_x = (rows.byte_range.start / sample_len) as u32;
    for y in rows.row_range.clone() {
        for (plane, format) in (rows.first_plane_index..).zip(rows.formats) {
            let (min, max) = format.range();
            let samples = source.row(plane, y, rows.byte_range.clone()).chunks_exact(sample_len);
            for (x, sample) in (first_x..).zip(samples) {
                let value = rows.sample_type.read_sample(sample);
                if !(min..=max).contains(&value) {
                    return Err(EncodeError::SampleOutOfRange { component: plane as u16, x, y, value, min, max });
                }
            }
        }
    }
    Ok(())
}
