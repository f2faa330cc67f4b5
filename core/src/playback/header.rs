//! Parses a file's headers, checks that the playback decoder supports them, and keeps what decoding needs.

use super::MAX_COMPONENTS;
use super::node::NodeWindow;
use super::sizes::{FrameSizes, NodeSize, WorkspaceLen, compute_lookahead};
use super::source::{Source, SourceFetch};
use crate::codestream::{DecodeWindow, PacketStream, TilePartScan, TileReader};
use crate::packet::HeaderTableSizes;
use crate::tile::{CodingParameters, Resolution, Tile};
use crate::wavelet::Precision;
use crate::{BlockCoderType, Codestream, Component, DecodeError, ImageInfo, Input, Request};

/// Each level is a stack frame.
const MAX_LEVELS: u8 = 8;
/// Up to this width and height, no size or coordinate overflows.
const MAX_SIDE: u32 = 1 << 20;
/// Up to this depth, 9/7 samples can be rounded without `f64`.
const MAX_DEPTH: u8 = 22;

/// The result of [`read_info`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Info {
    /// The image that the request decodes to.
    pub image: ImageInfo<heapless::Vec<Component, MAX_COMPONENTS>>,
    /// The workspace that [`Decoder::new`](super::Decoder::new) needs for it.
    pub workspace_len: WorkspaceLen,
}

/// Reads the headers of `source`, and returns the format and the workspace length for `request`.
///
/// `scratch` must hold the main header, and three times the tile-part header. For a camera frame, 1 KiB and the length
/// of its metadata suffice.
///
/// # Errors
/// If a header is truncated, invalid, unsupported or longer than `scratch`, or `request` does not match the image.
pub fn read_info(
    source: &mut dyn Source,
    request: impl Into<Request>,
    scratch: &mut [u8],
) -> Result<Info, DecodeError> {
    Ok(FrameHeader::read(&SourceFetch::new(source, scratch), request.into(), &mut |_, _| Ok(()))?.info)
}

/// Receives the workspace length, and the resolutions of all components.
type StoreTableFn<'a> = dyn FnMut(WorkspaceLen, &mut dyn Iterator<Item = Resolution>) -> Result<(), DecodeError> + 'a;

/// The contents of a file's headers, apart from its table of resolutions.
pub(super) struct FrameHeader {
    pub info: Info,
    pub window: DecodeWindow,
    /// The tile, without its resolutions.
    pub tile: Tile<'static>,
    pub stream: PacketStream,
    /// Whether the file extends to the end of the codestream.
    pub is_complete: bool,
    pub table_sizes: HeaderTableSizes,
    pub sizes: FrameSizes,
    /// See [`compute_lookahead`].
    pub lookahead: u32,
}

impl FrameHeader {
    /// This is not inlined, so that the parser's stack is released before decoding starts.
    #[inline(never)]
    pub fn read(file: &SourceFetch, request: Request, store_table: &mut StoreTableFn) -> Result<Self, DecodeError> {
        let codestream = Codestream::read(Input::Fetched(file))?;
        check_image(&codestream)?;
        let window = codestream.resolve_request(request)?;
        let Some((part, TilePartScan { is_complete, .. })) = codestream.find_only_tile_part(&window)? else {
            return Err(DecodeError::unsupported("playback of several tile-parts"));
        };
        let reader = codestream.open_tile(0, Some(&part), &window)?;
        let stream = PacketStream::open(&reader, &part)?;
        let tile = reader.make_tile(&[]);
        require(tile.style.layer_count == 1, "playback of several quality layers")?;

        let lookahead = check_resolutions(&reader)?;
        let mut table_sizes = HeaderTableSizes::default();
        visit_resolutions(&reader, &mut |resolutions| {
            table_sizes = HeaderTableSizes::new(resolutions, 1, part.total_len());
            Ok(())
        })?;
        let mut sizes = FrameSizes::new(window.component_count, table_sizes.arena_len());
        visit_resolutions(&reader, &mut |resolutions| {
            for resolution in resolutions {
                let node_window = NodeWindow::new(&resolution, &window);
                sizes.add_node(&NodeSize::new(&resolution, &node_window, tile.style.order, lookahead));
                sizes.node_count += 1;
            }
            Ok(())
        })?;
        let workspace_len = sizes.compute_workspace_len(file.header_len());
        visit_resolutions(&reader, &mut |resolutions| store_table(workspace_len, resolutions))?;
        let image = codestream.image_info(request, codestream.components_at(request.reduce).collect())?;
        let info = Info { image, workspace_len };
        Ok(Self { info, window, tile, stream, is_complete, table_sizes, sizes, lookahead })
    }
}

/// Passes the tile's resolutions to `visit`. All passes over them then share one copy of the iterator's code.
#[inline(never)]
fn visit_resolutions(
    reader: &TileReader,
    visit: &mut dyn FnMut(&mut dyn Iterator<Item = Resolution>) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    visit(&mut reader.resolutions())
}

pub(super) const fn require(is_supported: bool, feature: &'static str) -> Result<(), DecodeError> {
    if is_supported { Ok(()) } else { Err(DecodeError::unsupported(feature)) }
}

fn check_image(codestream: &Codestream) -> Result<(), DecodeError> {
    let parameters = codestream.defaults();
    let image = parameters.grid().image;
    require(parameters.grid().tile_count() == 1, "playback of several tiles")?;
    require(image.x.start == 0 && image.y.start == 0, "playback of an image origin other than (0, 0)")?;
    require(image.x.end.max(image.y.end) <= MAX_SIDE, "playback of a width or height above 2^20")?;
    require(parameters.component_count() <= MAX_COMPONENTS, "playback of more than 4 components")?;
    require(!codestream.has_channel_mapping(), "playback of a palette or of reordered components")
}

/// Checks all resolutions, and returns the maximum of [`compute_lookahead`].
fn check_resolutions(reader: &TileReader) -> Result<u32, DecodeError> {
    let mut lookahead = 0;
    visit_resolutions(reader, &mut |resolutions| {
        for resolution in resolutions {
            check_resolution(&resolution)?;
            let step_count = resolution.precision().lifting_step_count();
            let subsampling = resolution.format().subsampling[1];
            lookahead = lookahead.max(compute_lookahead(step_count, resolution.reduction, subsampling));
        }
        Ok(())
    })?;
    Ok(lookahead)
}

fn check_resolution(resolution: &Resolution) -> Result<(), DecodeError> {
    let format = resolution.format();
    require(resolution.block_style.coder_type() == BlockCoderType::Ht, "playback of Part 1 code-blocks")?;
    require(resolution.reduction <= MAX_LEVELS, "playback of more than 8 decomposition levels")?;
    require(resolution.roi_shift == 0, "playback of a region of interest (RGN)")?;
    require(!format.float, "playback of floats")?;
    require(format.depth <= MAX_DEPTH, "playback of samples of more than 22 bits")?;
    require(resolution.precision() != Precision::I64, "playback of coefficients of more than 32 bits")
}
