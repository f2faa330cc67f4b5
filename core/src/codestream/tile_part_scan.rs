//! Locates the tile-parts of a codestream from their SOT marker segments, or from TLM (T.800 A.4.2 and A.7.1).
//!
//! A missing EOC, a wrong last Psot and a TNsot that is too large are tolerated. Each of them can also result from
//! truncation, so it sets `may_lack_data`, and the packet parser then requires every packet to be present.

use super::header::MarkerHeader;
use super::length_markers::{TlmEntry, read_tlm_entries};
use super::packed_headers::PackedHeaders;
use super::tile_part::Sot;
use super::{Codestream, DecodeWindow, TilePart};
use crate::geometry::MAX_TILES;
use crate::io::range::InputRange;
use crate::marker::{EOC, PPM, SOC, SOD, SOT, SOT_LEN, TILE_PART_HEADER_LEN, find_last_eoc, is_within_fill};
use crate::tile::CodingParameters;
use crate::{DecodeError, Input, Irregularities, Irregularity, SyntaxElement, SyntaxError, boxes};
use bitvec::prelude::{Lsb0, bitarr};

/// The number of tiles that the scanner's small set has capacity for.
const FEW_TILES: usize = 256;

/// The result of [`Codestream::find_tile_parts`].
#[derive(Clone, Copy, Debug, Default)]
pub struct TilePartScan {
    /// Whether the scan reached the end of the codestream. Only a window that allows partial files gives `false`.
    pub is_complete: bool,
    /// The file offset after the codestream, unless [`PacketScan::codestream_end`](super::PacketScan) corrects it.
    pub end_offset: u64,
    /// The irregularities of the tile-parts' lengths, and of the data after the codestream.
    pub irregularities: Irregularities,
    /// Whether EOC, Psot or TNsot suggest that data is missing.
    may_lack_data: bool,
}

impl TilePartScan {
    /// Prepares `parts`, which are all tile-parts that the scan visited, for [`TilePart::find_for_tile`].
    pub fn sort_parts(&self, parts: &mut [TilePart]) {
        for part in parts.iter_mut() {
            part.may_lack_data = self.may_lack_data.into();
        }
        parts.sort_unstable();
    }
}

impl Codestream<'_> {
    /// Calls `visit` with each tile-part in file order.
    ///
    /// # Errors
    /// If a tile-part is invalid, a tile is missing or `visit` fails, or if the file is truncated and `window` does not
    /// allow that.
    pub fn find_tile_parts(
        &self,
        window: &DecodeWindow,
        mut visit: impl FnMut(TilePart) -> Result<(), DecodeError>,
    ) -> Result<TilePartScan, DecodeError> {
        accept_truncation(TilePartScanner::new(self, window).scan_all(&mut visit), window)
    }

    /// Returns the first tile-part of a codestream with one tile, and the result of the scan, or `None` if another
    /// tile-part follows. Unlike [`Self::find_tile_parts`], it needs no tables on the stack, and ignores PPM.
    pub(crate) fn find_only_tile_part(
        &self,
        window: &DecodeWindow,
    ) -> Result<Option<(TilePart, TilePartScan)>, DecodeError> {
        let mut scanner = TilePartScanner::new(self, window);
        let sot = scanner.remaining.with_element(SyntaxElement::TilePart).read_fields(Sot::read)?;
        let part = scanner.consume_tile_part(sot, false)?;
        part.location().check_range("Isot", sot.isot, 0..=0)?;
        scanner.count_first_part(sot);
        let has_eoc = scanner.remaining.skip_marker(EOC);
        if has_eoc == Ok(false) && scanner.remaining.starts_with_marker(SOT)? {
            return Ok(None);
        }
        let scan = accept_truncation(has_eoc.and_then(|has_eoc| scanner.finish(has_eoc)), window)?;
        Ok(Some((TilePart { may_lack_data: scan.may_lack_data.into(), ..part }, scan)))
    }

    /// Checks that no further image follows the offset `codestream_end`, and returns the irregularities after it.
    pub(super) fn check_trailing_data(&self, codestream_end: u64) -> Result<Irregularities, DecodeError> {
        boxes::check_trailing_boxes(self.input(), codestream_end, self.boxes.codestream_box_end)
    }
}

/// Replaces the error for a truncated file by an incomplete scan, if `window` allows that.
fn accept_truncation(
    result: Result<TilePartScan, DecodeError>,
    window: &DecodeWindow,
) -> Result<TilePartScan, DecodeError> {
    match result {
        Err(DecodeError::Truncated { .. }) if window.allows_partial => {
            Ok(TilePartScan { may_lack_data: true, ..TilePartScan::default() })
        }
        result => result,
    }
}

/// The state of a pass over the tile-parts.
struct TilePartScanner<'a> {
    codestream: &'a Codestream<'a>,
    window: &'a DecodeWindow,
    /// The data from the next SOT or EOC marker. Its location is that of the latest tile-part.
    remaining: InputRange<'a>,
    /// The end offset that the `jp2c` box declares, limited to the end of the file.
    box_end: u64,
    missing_tile_count: u64,
    /// The number of tile-parts that the TNsot fields declare, minus the number found.
    missing_part_count: i64,
    scan: TilePartScan,
}

impl<'a> TilePartScanner<'a> {
    fn new(codestream: &'a Codestream<'a>, window: &'a DecodeWindow) -> Self {
        Self {
            codestream,
            window,
            remaining: codestream.tile_parts,
            box_end: codestream.boxes.codestream_box_end.unwrap_or(u64::MAX).min(codestream.tile_parts.end_offset()),
            missing_tile_count: codestream.defaults.grid().tile_count(),
            missing_part_count: 0,
            scan: TilePartScan { is_complete: true, ..TilePartScan::default() },
        }
    }

    fn scan_all(
        mut self,
        visit: &mut dyn FnMut(TilePart) -> Result<(), DecodeError>,
    ) -> Result<TilePartScan, DecodeError> {
        let main_header = self.codestream.defaults.main_header();
        let max_tile_index = self.missing_tile_count as u32 - 1;
        let mut tlm_entries = self.can_use_tlm()?.then(|| read_tlm_entries(main_header)).into_iter().flatten().zip(0..);
        // Zeroing the large array would be a significant cost for a small image.
        let mut few_tiles = bitarr![u32, Lsb0; 0; FEW_TILES];
        let mut many_tiles;
        let seen_tiles = if (max_tile_index as usize) < FEW_TILES {
            few_tiles.as_mut_bitslice()
        } else {
            many_tiles = bitarr![u32, Lsb0; 0; MAX_TILES as usize];
            many_tiles.as_mut_bitslice()
        };
        let mut ppm = None;
        if main_header.has_marker(PPM) {
            ppm = Some(PackedHeaders::new(main_header, PPM)?);
        }
        let has_eoc = loop {
            let tlm_entry = tlm_entries.next();
            let sot = match tlm_entry {
                Some((TlmEntry { tile_index, part_len }, part_index)) => {
                    Sot { isot: tile_index.unwrap_or(part_index), psot: part_len, tnsot: 0 }
                }
                None if self.remaining.skip_marker(EOC)? => break true,
                None if self.missing_tile_count == 0 && !self.remaining.starts_with_marker(SOT)? => break false,
                None => self.remaining.with_element(SyntaxElement::TilePart).read_fields(Sot::read)?,
            };
            let mut part = self.consume_tile_part(sot, tlm_entry.is_some())?;
            part.location().check_range("Isot", sot.isot, 0..=max_tile_index)?;
            if let Some(ppm) = &mut ppm {
                let cause = SyntaxError::Missing { name: "PPM data of this tile-part" };
                part.ppm_range = ppm.read_next_ppm_range().ok_or(part.location().make_invalid_error(cause))?;
            }
            let is_continuation = seen_tiles.replace(sot.isot as usize, true);
            if is_continuation {
                self.missing_part_count -= 1;
            } else {
                self.count_first_part(sot);
            }
            visit(TilePart { is_continuation: is_continuation.into(), ..part })?;
        };
        self.finish(has_eoc)
    }

    /// Records a tile, whose first tile-part starts with `sot`.
    fn count_first_part(&mut self, sot: Sot) {
        self.missing_tile_count -= 1;
        self.missing_part_count += i64::from(sot.tnsot.saturating_sub(1));
    }

    /// Returns whether TLM avoids fetching the SOT of tiles outside the window, and its lengths lead to EOC.
    fn can_use_tlm(&self) -> Result<bool, DecodeError> {
        let defaults = &self.codestream.defaults;
        let is_full_image = self.window.area == defaults.grid().image.reduce_levels(self.window.reduction);
        if is_full_image || matches!(self.remaining.input, Input::Memory(_)) {
            return Ok(false);
        }
        let mut remaining = self.remaining;
        let are_lengths_valid = read_tlm_entries(defaults.main_header()).all(|entry| {
            entry.part_len >= TILE_PART_HEADER_LEN as u32 && remaining.take_range(entry.part_len.into()).is_ok()
        });
        Ok(are_lengths_valid && remaining.starts_with_marker(EOC)?)
    }

    /// Consumes the next tile-part, which starts with `sot`. The result lacks `is_continuation` and `ppm_range`.
    fn consume_tile_part(&mut self, sot: Sot, is_from_tlm: bool) -> Result<TilePart, DecodeError> {
        self.remaining = self.remaining.with_element(SyntaxElement::TilePart);
        let allows_partial = self.window.allows_partial;
        let psot = u64::from(sot.psot);
        let is_psot_wrong = psot > 0 && !allows_partial && !is_from_tlm && self.is_psot_wrong(psot)?;
        let lacks_length = psot == 0 || is_psot_wrong;
        let eoc_offset = if lacks_length { self.find_eoc_after_header()? } else { None };
        let len = match eoc_offset {
            Some(offset) => offset - self.remaining.offset,
            None if psot > 0 => psot,
            None if allows_partial => u64::MAX,
            None => self.box_end.saturating_sub(self.remaining.offset).max(SOT_LEN.into()),
        };
        let range = self.remaining.take_range_or_remainder(len)?;

        let is_truncated = range.may_be_truncated;
        let is_open_ended = lacks_length && !is_truncated;
        let has_eoc_in_box = eoc_offset.is_some_and(|offset| offset <= self.box_end);
        let is_end_uncertain = is_open_ended && (is_psot_wrong || !has_eoc_in_box);
        self.scan.may_lack_data |= is_end_uncertain;
        self.scan.is_complete &= !is_truncated;
        self.scan.irregularities.insert_if(is_psot_wrong, Irregularity::WrongTilePartLength);
        // In a truncated file, the last bytes that match EOC may be the Nsop of an SOP marker segment.
        let may_have_false_eoc = psot == 0 && allows_partial;
        Ok(TilePart {
            tile_index: sot.isot,
            may_be_truncated: (is_truncated || is_end_uncertain || may_have_false_eoc).into(),
            is_open_ended: is_open_ended.into(),
            offset: range.offset,
            len: range.len,
            ..TilePart::default()
        })
    }

    /// Returns whether `psot` puts the end of the next tile-part beyond the file, or within the data before an EOC.
    fn is_psot_wrong(&self, psot: u64) -> Result<bool, DecodeError> {
        if psot > self.remaining.len {
            return Ok(true);
        }
        let following = self.remaining.skipping(psot).ending_at(self.box_end);
        let mut next_marker = [0; 2];
        following.copy_to(&mut next_marker)?;
        // SOC starts a further image, and 0 is padding or the end of the box.
        let ends_at_boundary = matches!(u16::from_be_bytes(next_marker), SOT | EOC | SOC | 0);
        Ok(!ends_at_boundary && find_last_eoc(following)?.is_some())
    }

    /// Returns the offset of the last EOC after the next tile-part's header, preferring one within the `jp2c` box.
    fn find_eoc_after_header(&self) -> Result<Option<u64>, DecodeError> {
        let mut data = self.remaining;
        data.take_range(SOT_LEN.into())?;
        MarkerHeader::read(&mut data, SOD, self.codestream.defaults.component_count())?;
        match find_last_eoc(data.ending_at(self.box_end))? {
            Some(offset) => Ok(Some(offset)),
            // The marker may span the end of the box.
            None => find_last_eoc(data.starting_at(self.box_end - 1)),
        }
    }

    /// Checks the end of the codestream, after the last tile-part and any EOC have been consumed.
    fn finish(mut self, has_eoc: bool) -> Result<TilePartScan, DecodeError> {
        let tile_parts = self.codestream.tile_parts;
        let end_offset = self.remaining.offset;
        let lacks_parts = self.missing_part_count > 0;
        if !has_eoc {
            let is_last_part_incomplete =
                !self.scan.is_complete || end_offset > self.box_end || is_within_fill(tile_parts, end_offset)?;
            if is_last_part_incomplete {
                return Err(self.remaining.location.make_truncated_error());
            }
            if self.window.allows_partial || lacks_parts {
                return Err(tile_parts.location.make_truncated_error());
            }
        }
        self.scan.end_offset = end_offset;
        self.scan.may_lack_data |= !has_eoc || lacks_parts;
        self.scan.irregularities.insert_if(!has_eoc, Irregularity::MissingEoc);
        self.scan.irregularities.insert_if(lacks_parts, Irregularity::WrongTilePartCount);
        self.scan.irregularities |= self.codestream.check_trailing_data(end_offset)?;
        if self.missing_tile_count > 0 {
            let expected = self.codestream.defaults.grid().tile_count() as u32;
            let cause = SyntaxError::MissingTiles { actual: expected - self.missing_tile_count as u32, expected };
            return Err(tile_parts.location.make_overrun_error(self.window.allows_partial, cause));
        }
        Ok(self.scan)
    }
}
