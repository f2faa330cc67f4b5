//! A sliding window of rows, which holds samples between two stages or two strips.

use super::planes::{PlaneLayout, PlaneReader, PlaneWindow, SharedOutput};
use crate::memory::ensure_aligned_bytes;
use crate::{Error, Plane};
use jphast_core::internal::geometry::Span;
use jphast_core::internal::pipeline::RowSource;

/// A range of rows of one plane.
#[derive(Clone, Copy)]
pub(crate) struct PlaneRows {
    /// In bytes.
    pub row_len: u64,
    pub rows: Span,
}

/// A range of rows of each of several planes.
#[derive(Default)]
pub(crate) struct RowBuffer {
    /// `u32`, so that every sample type is aligned.
    words: Vec<u32>,
    /// In bytes.
    planes: Vec<Plane>,
    /// The rows that each plane has capacity for.
    rows: Vec<Span>,
}

impl RowBuffer {
    /// Returns a copy of the rows of `source` that `planes` lists.
    pub fn from_source(source: &dyn RowSource, planes: impl Iterator<Item = PlaneRows>) -> Result<Self, Error> {
        let mut buffer = Self::default();
        buffer.allocate_planes(planes)?;
        for plane in 0..buffer.rows.len() {
            buffer.copy_rows(source, plane, buffer.rows[plane]);
        }
        Ok(buffer)
    }

    /// Reserves the rows that `planes` lists, and returns the buffer for writing. A new allocation has capacity for at
    /// least `min_row_count` rows of each plane. If `retains_rows`, listed rows that it holds keep their contents.
    pub fn reserve_rows(
        &mut self,
        planes: impl Iterator<Item = PlaneRows> + Clone,
        retains_rows: bool,
        min_row_count: u32,
    ) -> Result<SharedOutput<'_>, Error> {
        let extend_rows = |rows: Span| Span { end: rows.end.max(rows.start.saturating_add(min_row_count)), ..rows };
        let extended_planes = planes.clone().map(|plane| PlaneRows { rows: extend_rows(plane.rows), ..plane });
        let required_rows = planes.map(|plane| plane.rows);
        if !retains_rows {
            self.allocate_planes(extended_planes)?;
        } else if required_rows.clone().zip(&self.rows).all(|(required, current)| required.len() <= current.len()) {
            required_rows.enumerate().for_each(|(plane, required)| self.slide_window(plane, required));
        } else {
            let previous = std::mem::take(self);
            self.allocate_planes(extended_planes)?;
            for (plane, &previous_rows) in previous.rows.iter().enumerate() {
                self.copy_rows(&previous.reader(), plane, self.rows[plane].intersect(previous_rows));
            }
        }
        Ok(SharedOutput::new(bytemuck::cast_slice_mut(&mut self.words), &self.planes, 1))
    }

    /// Reserves one plane for each of `windows`, and returns the buffer for writing. Returns `None` if that takes more
    /// than `max_len` bytes, or allocation fails.
    pub fn allocate_windows(
        &mut self,
        windows: &mut dyn Iterator<Item = PlaneWindow>,
        max_len: u64,
    ) -> Option<SharedOutput<'_>> {
        let mut total_len = 0u64;
        self.planes.clear();
        self.rows.clear();
        for PlaneWindow { rows, bytes, .. } in windows {
            let plane = Plane { offset: (total_len as usize).wrapping_sub(bytes.start), stride: bytes.len() };
            self.planes.push(plane.with_first_row(rows.start));
            self.rows.push(rows);
            total_len = total_len.saturating_add((bytes.len() as u64).saturating_mul(rows.len().into()));
        }
        if total_len > max_len {
            return None;
        }
        Some(SharedOutput::new(ensure_aligned_bytes(&mut self.words, total_len).ok()?, &self.planes, 1))
    }

    pub fn reader(&self) -> PlaneReader<'_> {
        PlaneReader::new(bytemuck::cast_slice(&self.words), &self.planes, 1)
    }

    /// Lays out `planes` one after another. The contents are then unspecified.
    fn allocate_planes(&mut self, planes: impl Iterator<Item = PlaneRows>) -> Result<(), Error> {
        let mut total_len = 0u64;
        self.planes.clear();
        self.rows.clear();
        for PlaneRows { row_len, rows } in planes {
            let plane = Plane { offset: total_len as usize, stride: row_len as usize };
            self.planes.push(plane.with_first_row(rows.start));
            self.rows.push(rows);
            let plane_len = row_len.saturating_mul(rows.len().into()).next_multiple_of(size_of::<u32>() as u64);
            total_len = total_len.saturating_add(plane_len);
        }
        ensure_aligned_bytes(&mut self.words, total_len).map(drop)
    }

    fn copy_rows(&mut self, source: &dyn RowSource, plane: usize, rows: Span) {
        let layout = PlaneLayout { planes: &self.planes, sample_len: 1 };
        let row_len = self.planes[plane].stride;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        for y in rows.range() {
            bytes[layout.locate_bytes(plane, y, 0..row_len)].copy_from_slice(source.row(plane, y, 0..row_len));
        }
    }

    /// If `required` ends below the rows of `plane`, moves the window down to start at the first required row.
    fn slide_window(&mut self, plane: usize, required: Span) {
        let current = self.rows[plane];
        if required.end <= current.end {
            return;
        }
        let layout = PlaneLayout { planes: &self.planes, sample_len: 1 };
        let find_row_offset = |y| layout.locate_bytes(plane, y, 0..0).start;
        let plane_offset = find_row_offset(current.start);
        let retained_bytes = find_row_offset(required.start.min(current.end))..find_row_offset(current.end);
        bytemuck::cast_slice_mut::<_, u8>(&mut self.words).copy_within(retained_bytes, plane_offset);
        self.planes[plane] = Plane { offset: plane_offset, ..self.planes[plane] }.with_first_row(required.start);
        self.rows[plane] = Span { start: required.start, end: required.start.saturating_add(current.len()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jphast_core::internal::pipeline::RowSink;
    use std::ops::Range;

    /// The row length of each plane.
    const ROW_LENS: [usize; 2] = [3, 8];

    fn describe_planes(rows: &Range<u32>) -> impl Iterator<Item = PlaneRows> + Clone + use<> {
        let rows = Span { start: rows.start, end: rows.end };
        ROW_LENS.into_iter().map(move |row_len| PlaneRows { row_len: row_len as u64, rows })
    }

    fn make_row(plane: usize, y: u32) -> Vec<u8> {
        vec![100 * plane as u8 + y as u8; ROW_LENS[plane]]
    }

    /// Reserves `rows`, and writes those from `first_new_row` on.
    fn write_rows(buffer: &mut RowBuffer, rows: Range<u32>, first_new_row: u32) {
        let retains_rows = !buffer.rows.is_empty();
        let output = buffer.reserve_rows(describe_planes(&rows), retains_rows, 6).unwrap();
        // SAFETY: there is no other writer.
        let mut writer =
            unsafe { output.region_writer(&|_| PlaneWindow { rows: Span::ALL, bytes: 0..8, channels: None }) };
        for (plane, row_len) in ROW_LENS.into_iter().enumerate() {
            for y in first_new_row..rows.end {
                writer.row_mut(plane, y, 0..row_len).copy_from_slice(&make_row(plane, y));
            }
        }
    }

    fn assert_rows(buffer: &RowBuffer, rows: Range<u32>) {
        for (plane, row_len) in ROW_LENS.into_iter().enumerate() {
            for y in rows.clone() {
                assert_eq!(buffer.reader().row(plane, y, 0..row_len), make_row(plane, y), "plane {plane}, row {y}");
            }
        }
    }

    #[test]
    fn retains_rows_while_sliding_and_growing() {
        let mut buffer = RowBuffer::default();
        let mut first_new_row = 10;
        // Within the capacity, sliding with and without overlap, and growing.
        for rows in [10..14, 12..16, 14..20, 25..30, 27..40] {
            write_rows(&mut buffer, rows.clone(), first_new_row.max(rows.start));
            first_new_row = rows.end;
            assert_rows(&buffer, rows);
        }
    }

    #[test]
    fn copies_rows_of_source() {
        let mut source = RowBuffer::default();
        write_rows(&mut source, 10..20, 10);
        let copy = RowBuffer::from_source(&source.reader(), describe_planes(&(13..18))).unwrap();
        assert_rows(&copy, 13..18);
    }
}
