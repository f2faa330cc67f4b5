//! The parsing that precedes decoding on every backend: the request, the limits, the tile-parts and the packet headers.
//!
//! Every size that a file declares is checked against the limits before memory is allocated for it.

mod format;
mod packets;
mod prefetch;
mod tile_parts;

pub(crate) use format::needs_downscaling;
pub(crate) use packets::{CachedTile, SharedIrregularities, TilePackets};
pub(crate) use prefetch::Prefetcher;
pub(crate) use tile_parts::find_tile_parts;

use crate::memory::Pool;
use crate::options::DecodeLimits;
use crate::source::{ReadCache, with_codestream};
use crate::{Completeness, Conversion, Error, Format, Region, Source};
use jphast_core::internal::codestream::{DecodeWindow, TilePart, TileReader};
use jphast_core::{Codestream, Request};

/// A decoder's request and limits, and the state that its threads and its backends share.
#[derive(Default)]
pub(crate) struct InputParser {
    pub request: Request,
    pub conversion: Conversion,
    pub limits: DecodeLimits,
    pub irregularities: SharedIrregularities,
    pub tile_packets: Pool<TilePackets>,
    pub read_caches: Pool<ReadCache>,
    /// Scratch memory for reading packet headers. The CPU backend decodes with it too, so that a thread needs one
    /// workspace and not two.
    pub workspaces: Pool<Vec<u8>>,
}

/// A file whose main header has been parsed and checked, and whose tile-parts have been located.
#[derive(Clone, Copy)]
pub(crate) struct OpenedInput<'a> {
    pub source: &'a dyn Source,
    pub codestream: &'a Codestream<'a>,
    /// The area and the resolution to decode.
    pub window: DecodeWindow,
    /// Sorted by tile.
    pub tile_parts: &'a [TilePart],
    /// The completeness according to the tile-parts. Missing packets can still make it [`Completeness::Partial`].
    pub completeness: Completeness,
}

/// A file to decode, with as much as its caller has already parsed.
#[derive(Clone, Copy)]
pub(crate) enum DecodeInput<'a> {
    /// A region replaces that of the parser's request, which must then have none.
    Unparsed(&'a dyn Source, Option<Region>),
    /// The format of the output has been checked too.
    Opened(OpenedInput<'a>),
}

impl<'a> DecodeInput<'a> {
    pub fn source(self) -> &'a dyn Source {
        match self {
            Self::Unparsed(source, _) => source,
            Self::Opened(input) => input.source,
        }
    }
}

impl InputParser {
    /// Checks the request against `codestream`, and locates the tile-parts. `tile_parts` is reused memory for those.
    pub fn open_input<'a>(
        &self,
        source: &'a dyn Source,
        codestream: &'a Codestream<'a>,
        tile_parts: &'a mut Vec<TilePart>,
    ) -> Result<OpenedInput<'a>, Error> {
        self.open_window(source, codestream, self.resolve_window(codestream)?, tile_parts)
    }

    fn open_window<'a>(
        &self,
        source: &'a dyn Source,
        codestream: &'a Codestream<'a>,
        window: DecodeWindow,
        tile_parts: &'a mut Vec<TilePart>,
    ) -> Result<OpenedInput<'a>, Error> {
        let scan = find_tile_parts(source, codestream, &window, self.limits, tile_parts)?;
        self.irregularities.add(codestream.irregularities());
        self.irregularities.add(scan.irregularities);
        let completeness = if scan.is_complete { Completeness::Complete } else { Completeness::Sufficient };
        let input = OpenedInput { source, codestream, window, tile_parts, completeness };
        Prefetcher::new(self, input, window.area).map_or(Ok(()), Prefetcher::prefetch_if_retained)?;
        Ok(input)
    }

    /// Completes the parsing of `input`, which must decode to `output_format`, and calls `work` with it.
    pub fn with_opened_input<R>(
        &self,
        input: DecodeInput,
        output_format: &Format,
        work: impl FnOnce(OpenedInput) -> Result<R, Error>,
    ) -> Result<R, Error> {
        match input {
            DecodeInput::Opened(input) => work(input),
            DecodeInput::Unparsed(source, region) => with_codestream(source, |codestream| {
                // Only the window and the output's size depend on the region.
                let region_parser = region.map(|region| self.with_region(region));
                let parser = region_parser.as_ref().unwrap_or(self);
                let mut tile_parts = Vec::new();
                let input =
                    self.open_window(source, codestream, parser.resolve_window(codestream)?, &mut tile_parts)?;
                parser.check_format(codestream, output_format)?;
                work(input)
            }),
        }
    }

    /// Returns a parser with the same options apart from `region`, and without the shared state.
    fn with_region(&self, region: Region) -> Self {
        let request = Request { region: Some(region), ..self.request };
        Self { request, conversion: self.conversion, limits: self.limits, ..Self::default() }
    }

    /// Reads the packet headers of `reader`'s tile into `packets`, and records their irregularities. Returns whether
    /// all required packets are present.
    pub fn read_tile_packets(
        &self,
        reader: &TileReader,
        tile_parts: &[TilePart],
        limits: DecodeLimits,
        packets: &mut TilePackets,
    ) -> Result<bool, Error> {
        let is_complete = packets.read_packets(reader, tile_parts, limits, &self.workspaces)?;
        self.irregularities.add(packets.scan.irregularities);
        Ok(is_complete)
    }
}
