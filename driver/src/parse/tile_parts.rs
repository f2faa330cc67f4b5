//! Locating the tile-parts of a codestream (T.800 A.4.2), within the limits.

use super::packets::compute_resolution_table_len;
use crate::options::DecodeLimits;
use crate::{DecodeError, Error, Rect, Source};
use jphast_core::Codestream;
use jphast_core::internal::codestream::{DecodeWindow, TilePart, TilePartScan};
use jphast_core::internal::tile::{CodingParameters, count_resolutions};

/// The resolutions, over all tiles and components, that any file may declare.
const BASE_RESOLUTION_COUNT: u64 = 1 << 20;
/// The further resolutions that a file may declare for each of its samples and bytes.
const RESOLUTIONS_PER_SAMPLE: u64 = 64;

/// Checks the tiles of `window` against `limits`, and replaces `tile_parts` with their tile-parts, sorted by tile.
pub(crate) fn find_tile_parts(
    source: &dyn Source,
    codestream: &Codestream,
    window: &DecodeWindow,
    limits: DecodeLimits,
    tile_parts: &mut Vec<TilePart>,
) -> Result<TilePartScan, Error> {
    check_tile_count(codestream, window, limits)?;
    tile_parts.clear();
    let mut is_out_of_memory = false;
    // The core uses TLM only if the area is not the full image. Otherwise it reads each SOT, which costs a request.
    let area = if source.as_remote().is_some() { Rect::default() } else { window.area };
    let scan = codestream.find_tile_parts(&DecodeWindow { area, ..*window }, |tile_part| {
        match tile_parts.try_reserve(1) {
            Ok(()) => tile_parts.push(tile_part),
            Err(_) => is_out_of_memory = true,
        }
        Ok(())
    })?;
    if is_out_of_memory {
        // Doubling the capacity of `tile_parts` failed.
        return Err(Error::OutOfMemory(2 * size_of_val(&tile_parts[..]) as u64));
    }
    scan.sort_parts(tile_parts);
    Ok(scan)
}

/// Rejects a header that declares so many tiles and components that building their tables would take unbounded time.
fn check_tile_count(codestream: &Codestream, window: &DecodeWindow, limits: DecodeLimits) -> Result<(), Error> {
    let defaults = codestream.defaults();
    let tile_count = defaults.grid().find_tiles_in(window.area, window.reduction).area();
    // Only a few tables exist at once, but their total size bounds the time to build them.
    limits.check_memory(tile_count * compute_resolution_table_len(defaults))?;
    let component_sizes = codestream.components().map(|component| component.within(window.area).area());
    let sample_count = component_sizes.fold(0, u64::saturating_add);
    let excess_count = (tile_count * count_resolutions(defaults)).saturating_sub(BASE_RESOLUTION_COUNT);
    if excess_count / RESOLUTIONS_PER_SAMPLE > sample_count.saturating_add(codestream.input().size()) {
        return Err(DecodeError::unsupported("far more tiles and components than samples and bytes").into());
    }
    Ok(())
}
