//! Converts a strip of the top nodes' lines to samples in the caller's layout.
//!
//! In each function, `rows` is on the reduced reference grid, and must be final in every top node.

use crate::boxes::ChannelMap;
use crate::geometry::Span;
use crate::image_info::{Layout, SampleType};
use crate::pipeline::chain::NodeChain;
use crate::pipeline::plan::select_staging_type;
use crate::pipeline::progress::StripPosition;
use crate::pipeline::state::PipelineState;
use crate::samples::{self, BayerFormat, RowSink, RowSource, SampleDestination};
use crate::simd::Simd;

/// Writes `rows` to `sink`, with one channel for each component.
pub(super) fn write_strip(state: &mut PipelineState, rows: Span, layout: Layout, sink: &mut dyn RowSink) {
    let Some(channel_count) = state.progress.interleaved_channel_count(layout) else {
        return reconstruct_samples(state, rows, layout, Some(sink));
    };
    reconstruct_samples(state, rows, layout, None);
    let simd = state.horizontal.simd;
    let first_node = &state.nodes[0];
    let Some(position) = state.progress.locate_strip(Some(layout), first_node, rows) else { return };
    let staging_type = select_staging_type(layout, false);
    let staged =
        position.to_staged_rows(state.staging_buffer, first_node, state.progress.component_count, staging_type);
    let Some(pattern) = layout.bayer_pattern else {
        return samples::interleave(simd, layout.sample, channel_count, &staged, sink, position.columns);
    };
    // `position` counts 2x2 cells.
    let format = BayerFormat { pattern, sample_type: layout.sample, component: first_node.resolution.format() };
    let byte_range = position.byte_range(2 * layout.sample.bytes());
    for row_index in 0..2 * position.row_count as usize {
        let planes = &staged.bytes[row_index / 2 * staged.row_bytes..];
        let output = sink.row_mut(0, 2 * position.plane_y + row_index as u32, byte_range.clone());
        format.merge_row(simd, planes, staged.component_pitch, row_index % 2, output);
    }
}

/// Writes `rows` to `sink`. Each channel takes its samples from the component that `channels` specifies, directly or
/// through a palette (T.800 I.5.3.5).
pub(super) fn write_mapped_strip(
    state: &mut PipelineState,
    rows: Span,
    layout: Layout,
    channels: &ChannelMap,
    sink: &mut dyn RowSink,
) {
    reconstruct_samples(state, rows, layout, None);
    let sample_len = layout.sample.bytes();
    let channels_per_plane = if layout.interleaved { channels.len() } else { 1 };
    for channel in 0..channels.len() {
        let (component, palette_column) = channels.get_source(channel);
        let top_node_index = state.nodes.partition_point(|node| usize::from(node.resolution.component) < component);
        let top_node = &state.nodes[top_node_index];
        let Some(position) = state.progress.locate_strip(Some(layout), top_node, rows) else { continue };
        let plane = channel / channels_per_plane;
        let channel_offset = channel % channels_per_plane * sample_len;
        let byte_range = position.byte_range(channels_per_plane * sample_len);
        let staged_row_len = position.columns.len() * size_of::<i32>();
        let staged_rows = state.staging_buffer[top_node.staging_offset as usize..].chunks(staged_row_len);
        for (y, staged_row) in position.plane_rows().zip(staged_rows) {
            let values = bytemuck::cast_slice(staged_row);
            let output = &mut sink.row_mut(plane, y, byte_range.clone())[channel_offset..];
            samples::scatter_samples(layout.sample, values, palette_column, output, channels_per_plane);
        }
    }
}

/// Copies `rows` to the LL planes in `sink`, whose samples have the type of the lines.
pub(super) fn write_ll_planes(state: &mut PipelineState, rows: Span, sink: &mut dyn RowSink) {
    let mut chains = NodeChain { nodes: state.nodes, memory: state.memory };
    while let Some(mut chain) = chains.take_first() {
        let Some(position) = state.progress.locate_strip(None, chain.top_node(), rows) else { continue };
        let resolution = &chain.top_node().resolution;
        let plane = usize::from(resolution.component);
        let byte_range = position.byte_range(resolution.precision().bytes());
        let mut lines = chain.external_lines(position.y);
        let mut cursor = lines.rows(0, 0);
        for y in position.plane_rows() {
            sink.row_mut(plane, y, byte_range.clone()).copy_from_slice(cursor.next_row(byte_range.len()));
        }
    }
}

/// Undoes the colour transform and the level shift of `rows`. The samples go to `planar_sink`, which has one plane for
/// each component, or if that is `None`, to the staging buffer.
fn reconstruct_samples(
    state: &mut PipelineState,
    rows: Span,
    layout: Layout,
    mut planar_sink: Option<&mut dyn RowSink>,
) {
    let PipelineState { progress, nodes, memory, staging_buffer, horizontal, .. } = state;
    let mut chains = NodeChain { nodes, memory };
    let sample_type = select_staging_type(layout, progress.has_channel_mapping());
    if progress.has_colour_transform()
        && let Some(colour_chains) = chains.take_three()
        && let Some(position) = progress.locate_strip(Some(layout), colour_chains[0].top_node(), rows)
    {
        // A sink provides one row at a time, so the three outputs of the colour transform are always staged.
        let staged = position.to_staged_rows(staging_buffer, colour_chains[0].top_node(), 3, sample_type);
        let mut buffers = staged.bytes.chunks_mut(staged.component_pitch.max(1));
        let destination = SampleDestination::Staged(core::array::from_fn(|_| buffers.next().unwrap_or_default()));
        reconstruct_components(horizontal.simd, sample_type, colour_chains, &position, destination);
        if let Some(sink) = &mut planar_sink {
            let byte_range = position.byte_range(sample_type.bytes());
            for plane in 0..3 {
                for y in position.plane_rows() {
                    let staged_row = staged.row(plane, y, byte_range.clone());
                    sink.row_mut(plane, y, byte_range.clone()).copy_from_slice(staged_row);
                }
            }
        }
    }
    while let Some(chain) = chains.take_first() {
        let Some(position) = progress.locate_strip(Some(layout), chain.top_node(), rows) else { continue };
        let destination = match &mut planar_sink {
            Some(sink) => SampleDestination::Direct(&mut **sink),
            None => SampleDestination::Staged([&mut staging_buffer[chain.top_node().staging_offset as usize..]]),
        };
        reconstruct_components(horizontal.simd, sample_type, [chain], &position, destination);
    }
}

/// Converts the strip of one component, or of the three components of the colour transform.
fn reconstruct_components<const N: usize>(
    simd: Simd,
    sample_type: SampleType,
    mut chains: [NodeChain; N],
    position: &StripPosition,
    destination: SampleDestination<N>,
) {
    let rows = position.to_sample_rows(&chains, sample_type);
    let precision = chains[0].top_node().resolution.precision();
    let mut lines = chains.each_mut().map(|chain| chain.external_lines(position.y));
    samples::undo_level_shift(simd, precision, &mut lines, &rows, destination);
}
