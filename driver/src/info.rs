//! Reading a file's headers, its metadata and the extent of its resolutions, without decoding it.

use crate::memory::create_arena;
use crate::options::DecodeLimits;
use crate::parse::{TilePackets, find_tile_parts, needs_downscaling};
use crate::source::{Fetcher, ReadCache, with_codestream};
use crate::{Error, Format, FrameMetadata, Metadata, Source};
use jphast_core::internal::codestream::{DecodeWindow, TilePart};
use jphast_core::internal::geometry::Rect;
use jphast_core::internal::tile::CodingParameters;
use jphast_core::{BlockCoderType, Codestream, Container, Order};
use std::collections::BTreeSet;

/// A file's format, and the coding parameters of its first component in the main header. Sizes are `[width, height]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The size, the components and the colour space.
    pub format: Format,
    /// Whether there are boxes around the codestream.
    pub container: Container,
    /// Whether the boxes hold an ICC profile. Decoding does not apply it.
    pub has_profile: bool,
    /// Whether the boxes hold a palette. Decoding applies it.
    pub has_palette: bool,
    /// Whether the last component is an opacity that the colours have been multiplied by. `format.alpha` is then false.
    pub is_premultiplied: bool,
    /// Whether one component follows the colours, and the file does not say whether it is alpha or a further band.
    pub may_have_alpha: bool,
    /// The name of the file's colour space, if [`Colour`](crate::Colour) has no variant for it.
    pub unsupported_colour_space: Option<&'static str>,
    /// The block coder: HT (T.814) or Part 1 (T.800).
    pub coders: BlockCoderType,
    /// Whether the main header has a region of interest (RGN), which few HTJ2K decoders support.
    pub has_roi: bool,
    /// Whether the wavelet is the 5/3, which lossless files use, and not the 9/7.
    pub reversible: bool,
    /// Whether the first three components are coded as luma and chroma.
    pub colour_transform: bool,
    /// The number of decomposition levels. [`resolution_ends`] gives the reductions that decoding supports.
    pub levels: u8,
    /// The number of quality layers.
    pub layers: u16,
    /// The progression order.
    pub order: Order,
    /// The size of a code-block.
    pub block: [u32; 2],
    /// The size of a tile.
    pub tile: [u32; 2],
    /// The number of columns and of rows of tiles.
    pub tiles: [u32; 2],
    /// The precinct size of each resolution from the lowest, or empty if all have the maximum size.
    pub precincts: Vec<[u32; 2]>,
}

/// Reads the headers of a file or codestream, which may be truncated after them.
///
/// ```
/// # use jphast::{Component, Format, Image, Settings};
/// # let grey = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
/// # let file = jphast::encode(&grey, &Settings::default())?;
/// let info = jphast::info(&file)?;
/// assert_eq!((info.format.width, info.levels, info.reversible), (320, 5, true));
/// # Ok::<(), jphast::Error>(())
/// ```
///
/// # Errors
/// If the headers cannot be read, or are invalid, unsupported or truncated.
pub fn info(file: impl Source) -> Result<Info, Error> {
    with_codestream(&file, build_info)
}

/// Reads a file's metadata, which decoding ignores.
///
/// ```
/// use jphast::{Component, Format, Image, Metadata, Settings};
///
/// let metadata = Metadata { xmp: b"<x:xmpmeta/>".into(), resolution: Some([11811.0; 2]), ..Metadata::default() };
/// let scan = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
/// let file = jphast::encode(&scan.with_metadata(metadata.clone()), &Settings::default())?;
/// assert_eq!(jphast::metadata(&file)?, metadata);
/// # Ok::<(), jphast::Error>(())
/// ```
///
/// # Errors
/// If the headers cannot be read, or are invalid, unsupported or truncated.
pub fn metadata(file: impl Source) -> Result<Metadata, Error> {
    with_codestream(&file, read_metadata)
}

pub(crate) fn read_metadata(codestream: &Codestream) -> Result<Metadata, Error> {
    let mut borrowed = jphast_core::Metadata::read(codestream.input(), &mut drop)?;
    if borrowed.exif.is_empty() {
        borrowed.exif = FrameMetadata::find_exif_comment(codestream);
    }
    Ok(Metadata { is_premultiplied: codestream.is_premultiplied(), ..borrowed.map(Vec::from) })
}

/// Reads the timestamp, the black level, the white balance and the EXIF data that a camera has stored with a frame.
///
/// # Errors
/// If the headers cannot be read, or are invalid, unsupported or truncated.
pub fn frame_metadata(file: impl Source) -> Result<FrameMetadata<Vec<u8>>, Error> {
    with_codestream(&file, |codestream| {
        let FrameMetadata { timestamp_us, black_level, white_balance, exif } = FrameMetadata::read(codestream)?;
        Ok(FrameMetadata { timestamp_us, black_level, white_balance, exif: exif.into() })
    })
}

/// Returns the types of a file's boxes that hold neither its image nor its [`metadata`], such as `xml `.
///
/// ```
/// # use jphast::{Component, Format, Image, Settings};
/// # let grey = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
/// # let mut file = jphast::encode(&grey, &Settings::default())?;
/// file.splice(32..32, *b"\0\0\0\x0Cxml <a/>");
/// assert_eq!(jphast::other_boxes(&file)?, [*b"xml "].into());
/// # Ok::<(), jphast::Error>(())
/// ```
///
/// # Errors
/// If the headers cannot be read, or are invalid, unsupported or truncated.
pub fn other_boxes(file: impl Source) -> Result<BTreeSet<[u8; 4]>, Error> {
    find_other_boxes(&file)
}

fn find_other_boxes(source: &dyn Source) -> Result<BTreeSet<[u8; 4]>, Error> {
    let mut box_types = BTreeSet::new();
    let fetcher = Fetcher { source, cache: &ReadCache::default() };
    let result = jphast_core::Metadata::read(fetcher.input(), &mut |box_type| _ = box_types.insert(box_type));
    fetcher.restore_io_error(result.map_err(Error::from))?;
    Ok(box_types)
}

/// Returns, for each value of [`Decoder::reduce`](crate::Decoder::reduce) from 0, the length of the file's prefix that
/// holds all data for that size. With [`Decoder::partial`](crate::Decoder::partial), the prefix decodes to the same
/// image as the complete file.
///
/// The packet lengths are read from PLT if the file has it, and otherwise from the packet headers.
///
/// ```
/// # use jphast::{Component, Decoder, Format, Image, Settings};
/// # let samples: Vec<u8> = (0..320 * 240u32).map(|i| (i % 251) as u8).collect();
/// # let file = jphast::encode(
/// #     &Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), samples)?,
/// #     &Settings::default(),
/// # )?;
/// let prefix = &file[..jphast::resolution_ends(&file)?[3] as usize];
/// assert_eq!(Decoder::new().reduce(3).partial(true).decode::<u8>(prefix)?, Decoder::new().reduce(3).decode(&file)?);
/// # Ok::<(), jphast::Error>(())
/// ```
///
/// # Errors
/// If the file cannot be read, is invalid, unsupported or truncated, or exceeds a decoder's default limits.
pub fn resolution_ends(file: impl Source) -> Result<Vec<u64>, Error> {
    with_codestream(&file, |codestream| find_resolution_ends(&file, codestream))
}

fn find_resolution_ends(source: &dyn Source, codestream: &Codestream) -> Result<Vec<u64>, Error> {
    let full_window = codestream.resolve_request(0)?;
    let mut all_tile_parts = Vec::new();
    find_tile_parts(source, codestream, &full_window, DecodeLimits::DEFAULT, &mut all_tile_parts)?;
    let mut scanner = ResolutionScanner {
        empty_window: DecodeWindow { area: Rect::default(), ..full_window },
        packets: TilePackets::default(),
        workspace: Vec::new(),
        end_offsets: vec![0; 1 + usize::from(codestream.defaults().first_component_style().levels)],
    };
    for tile_parts in all_tile_parts.chunk_by(|left, right| left.tile_index == right.tile_index) {
        let fetcher = Fetcher { source, cache: &ReadCache::default() };
        fetcher.restore_io_error(scanner.scan_tile(&codestream.with_input(fetcher.input()), tile_parts))?;
    }
    let mut end_offsets = scanner.end_offsets;
    if needs_downscaling(codestream) {
        let full_size_end = end_offsets[0];
        end_offsets.fill(full_size_end);
    }
    // For a Bayer image, `reduce` is not the number of discarded wavelet levels.
    let reductions = (0..).map_while(|reduce| Some(codestream.resolve_request(reduce).ok()?.reduction));
    Ok(reductions.map_while(|reduction| end_offsets.get(usize::from(reduction)).copied()).collect())
}

struct ResolutionScanner {
    /// A window without samples, so that no code-block is recorded.
    empty_window: DecodeWindow,
    packets: TilePackets,
    workspace: Vec<u8>,
    /// For each number of discarded levels, the end of its last packet in the tiles so far.
    end_offsets: Vec<u64>,
}

impl ResolutionScanner {
    fn scan_tile(&mut self, codestream: &Codestream, tile_parts: &[TilePart]) -> Result<(), Error> {
        let reader = codestream.open_tile(tile_parts[0].tile_index, tile_parts.first(), &self.empty_window)?;
        let sizes = self.packets.prepare_tile(&reader, tile_parts, DecodeLimits::DEFAULT)?;
        let resolutions = self.packets.resolutions();
        // The tile-component with the fewest levels limits the reduction.
        let lowest_resolutions = resolutions.iter().filter(|resolution| resolution.index == 0);
        let reduction_count = lowest_resolutions.map(|resolution| usize::from(resolution.reduction) + 1).min();
        self.end_offsets.truncate(reduction_count.unwrap_or(0));
        let tile = reader.make_tile(resolutions);
        let mut arena = create_arena(&mut self.workspace, sizes.scratch_len)?;
        Ok(reader.find_resolution_ends(&tile, tile_parts, &sizes, &mut self.end_offsets, &mut arena)?)
    }
}

fn build_info(codestream: &Codestream) -> Result<Info, Error> {
    let grid = codestream.defaults().grid();
    let tile_style = codestream.defaults().tile_style();
    let style = codestream.defaults().first_component_style();
    let format: Format = codestream.image_info(0, codestream.components().collect())?;
    // One grid unit of a Bayer image is a cell of 2x2 pixels.
    let pixels_per_unit = if format.colour.bayer_pattern().is_some() { 2 } else { 1 };
    Ok(Info {
        format,
        container: codestream.container(),
        has_profile: codestream.has_icc_profile(),
        has_palette: codestream.has_palette(),
        is_premultiplied: codestream.is_premultiplied(),
        may_have_alpha: codestream.may_have_alpha(),
        unsupported_colour_space: codestream.unsupported_colour_space(),
        coders: style.block_style.coder_type(),
        has_roi: codestream.has_roi(),
        reversible: style.reversible,
        colour_transform: tile_style.colour_transform,
        levels: style.levels,
        layers: tile_style.layer_count,
        order: tile_style.order,
        block: style.block_size_log2.map(|size_log2| 1 << size_log2),
        tile: grid.tile_size.map(|len| len.saturating_mul(pixels_per_unit)),
        tiles: grid.tile_counts(),
        // Each byte holds PPx in its low four bits and PPy in its high four (T.800 A.6.1).
        precincts: style.precincts.iter().map(|exponents| [1 << (exponents & 15), 1 << (exponents >> 4)]).collect(),
    })
}
