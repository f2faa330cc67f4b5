//! Row access to the planes of a buffer, for the core's pipelines: shared reading, and writing of disjoint rectangles.

use crate::image::{ImageView, ImageViewMut, RawRows};
use crate::{Error, GpuError, Plane};
use jphast_core::internal::geometry::Span;
use jphast_core::internal::pipeline::{ChannelBytes, RowSink, RowSource};
use jphast_core::internal::prefetch;
use std::marker::PhantomData;
use std::ops::Range;

/// The positions of rows in a buffer.
#[derive(Clone, Copy)]
pub(super) struct PlaneLayout<'a> {
    pub planes: &'a [Plane],
    /// The bytes in the unit of the planes' offsets and strides.
    pub sample_len: usize,
}

impl PlaneLayout<'_> {
    /// Returns the range in the buffer of `bytes` of row `y` of `plane`.
    pub fn locate_bytes(self, plane: usize, y: u32, bytes: Range<usize>) -> Range<usize> {
        let Plane { offset, stride } = self.planes[plane];
        // The offset may have wrapped: see `Plane::with_first_row` and `RowBuffer::allocate_windows`.
        let row_start = offset.wrapping_add(stride.wrapping_mul(y as usize)) * self.sample_len;
        row_start.wrapping_add(bytes.start)..row_start.wrapping_add(bytes.end)
    }
}

/// A buffer that any number of threads read.
#[derive(Clone, Copy)]
pub(crate) struct PlaneReader<'a> {
    bytes: &'a [u8],
    layout: PlaneLayout<'a>,
    /// If set, these replace the other fields.
    raw_planes: Option<&'a [RawRows]>,
}

impl<'a> PlaneReader<'a> {
    /// The offsets and strides of `planes` count samples of `sample_len` bytes.
    pub fn new(bytes: &'a [u8], planes: &'a [Plane], sample_len: usize) -> Self {
        Self { bytes, layout: PlaneLayout { planes, sample_len }, raw_planes: None }
    }
}

impl ImageView<'_> {
    /// Calls `work` with a reader of the samples. Device memory is downloaded first.
    pub(crate) fn with_reader<R>(&self, work: impl FnOnce(&PlaneReader) -> R) -> Result<R, GpuError> {
        let Self { planes, layout, raw_planes, .. } = *self;
        self.bytes.with_host_bytes(|bytes| {
            work(&PlaneReader { raw_planes, ..PlaneReader::new(bytes, planes, layout.sample.bytes()) })
        })
    }
}

impl ImageViewMut<'_> {
    /// Calls `fill` with the output for the samples. For device memory, they are uploaded afterwards.
    pub(crate) fn with_output<R>(self, fill: impl FnOnce(SharedOutput) -> Result<R, Error>) -> Result<R, Error> {
        let Self { planes, layout, raw_planes, .. } = self;
        let plane_ranges = self.plane_ranges();
        self.bytes.write_via_host(plane_ranges, |bytes| {
            fill(SharedOutput { raw_planes, ..SharedOutput::new(bytes, planes, layout.sample.bytes()) })
        })
    }
}

impl RowSource for PlaneReader<'_> {
    fn row(&self, plane: usize, y: u32, bytes: Range<usize>) -> &[u8] {
        let Some(raw_planes) = self.raw_planes else { return &self.bytes[self.layout.locate_bytes(plane, y, bytes)] };
        let start = raw_planes[plane].locate_bytes(y, &bytes).expect("`y` and `bytes` are within the plane");
        // SAFETY: the bytes are within a row of a `RawImage`, whose creator guarantees that they are readable.
        unsafe { std::slice::from_raw_parts(start, bytes.len()) }
    }
}

/// A buffer that several threads fill. Horizontally adjacent rectangles share rows, so it cannot be split into slices.
pub(crate) struct SharedOutput<'a> {
    bytes: *mut [u8],
    layout: PlaneLayout<'a>,
    /// If set, these replace `bytes` and `layout`.
    raw_planes: Option<&'a [RawRows]>,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: shared references access the bytes only through `region_writer`, whose callers guarantee disjoint windows.
unsafe impl Sync for SharedOutput<'_> {}

impl<'a> SharedOutput<'a> {
    /// The offsets and strides of `planes` count samples of `sample_len` bytes.
    pub fn new(bytes: &'a mut [u8], planes: &'a [Plane], sample_len: usize) -> Self {
        Self { bytes, layout: PlaneLayout { planes, sample_len }, raw_planes: None, borrow: PhantomData }
    }

    /// Returns the address of `bytes` of row `y` of `plane`, or `None` if they are outside the buffer.
    #[inline(always)]
    fn locate_bytes(&self, plane: usize, y: u32, bytes: Range<usize>) -> Option<*mut u8> {
        if let Some(raw_planes) = self.raw_planes {
            return raw_planes[plane].locate_bytes(y, &bytes);
        }
        let Range { start, end } = self.layout.locate_bytes(plane, y, bytes);
        (start <= end && end <= self.bytes.len()).then(|| self.bytes.cast::<u8>().wrapping_add(start))
    }

    /// Returns the first `len` bytes of row `y` of `plane`. Panics if they are outside the buffer.
    pub fn get_row_mut(&mut self, plane: usize, y: u32, len: usize) -> &mut [u8] {
        let start = self.locate_bytes(plane, y, 0..len).expect("the row is within the buffer");
        // SAFETY: the range is within the buffer, and no writer exists while `self` is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(start, len) }
    }

    /// Returns a writer for one rectangle. `find_window` gives its part of each plane, and a write outside that panics.
    ///
    /// # Safety
    /// The windows of writers that exist at the same time must not share bytes. That holds if the rows of the planes
    /// do not overlap and the rectangles are disjoint.
    pub unsafe fn region_writer<'w>(&'w self, find_window: &'w dyn Fn(usize) -> PlaneWindow) -> RegionWriter<'w> {
        RegionWriter { output: self, find_window, current_plane: None, window: PlaneWindow::default() }
    }
}

/// A rectangle of one plane.
#[derive(Debug, Default)]
pub(crate) struct PlaneWindow {
    pub rows: Span,
    /// Relative to the start of a row.
    pub bytes: Range<usize>,
    /// If set, the window has only these bytes of each pixel.
    pub channels: Option<ChannelBytes>,
}

/// Writes one rectangle of a [`SharedOutput`].
pub(crate) struct RegionWriter<'a> {
    output: &'a SharedOutput<'a>,
    find_window: &'a dyn Fn(usize) -> PlaneWindow,
    /// The plane that was written last, whose window is cached in `window`.
    current_plane: Option<usize>,
    window: PlaneWindow,
}

impl RegionWriter<'_> {
    /// Returns the address of `bytes` of row `y` of `plane`.
    ///
    /// # Panics
    /// If they are outside the rectangle of the window, or outside the buffer.
    #[inline(always)]
    fn locate_checked(&mut self, plane: usize, y: u32, bytes: Range<usize>) -> *mut u8 {
        if self.current_plane != Some(plane) {
            self.select_plane(plane);
        }
        let window = &self.window;
        let is_inside =
            window.rows.contains(y.into()) && window.bytes.start <= bytes.start && bytes.end <= window.bytes.end;
        if !is_inside && !bytes.is_empty() {
            self.reject_access(y, bytes, "window");
        }
        self.output.locate_bytes(plane, y, bytes.clone()).unwrap_or_else(|| self.reject_access(y, bytes, "buffer"))
    }

    #[inline(never)]
    fn select_plane(&mut self, plane: usize) {
        self.window = (self.find_window)(plane);
        self.current_plane = Some(plane);
    }

    /// A separate function, because preparing the message would slow down every row.
    #[cold]
    #[inline(never)]
    fn reject_access(&self, y: u32, bytes: Range<usize>, bounds: &str) -> ! {
        let Self { current_plane, window, .. } = self;
        panic!("bytes {bytes:?} of row {y} of plane {current_plane:?} are outside the {bounds}, with {window:?}");
    }
}

impl RowSink for RegionWriter<'_> {
    fn row_mut(&mut self, plane: usize, y: u32, bytes: Range<usize>) -> &mut [u8] {
        let start = self.locate_checked(plane, y, bytes.clone());
        if self.window.channels.is_some() {
            self.reject_access(y, bytes, "window's channels");
        }
        // SAFETY: the range is within the buffer, which `output` has borrowed. It is within this writer's window,
        // which no other writer shares, and this writer is borrowed for as long as the bytes are.
        unsafe { std::slice::from_raw_parts_mut(start, bytes.len()) }
    }

    fn write_channels(&mut self, y: u32, columns: Range<usize>, channels: &ChannelBytes, samples: &[u8]) {
        let ChannelBytes { ref range, pixel_len } = *channels;
        let bytes = columns.start.saturating_mul(pixel_len)..columns.end.saturating_mul(pixel_len);
        let first_pixel = self.locate_checked(0, y, bytes.clone());
        let allowed = self.window.channels.clone().unwrap_or(ChannelBytes { range: 0..pixel_len, pixel_len });
        let is_inside = allowed.pixel_len == pixel_len
            && allowed.range.start <= range.start
            && range.end <= allowed.range.end.min(pixel_len);
        assert!(is_inside, "{channels:?} are outside {:?}", self.window);
        if range.len() == pixel_len {
            // SAFETY: as in `row_mut`.
            return unsafe { std::slice::from_raw_parts_mut(first_pixel, bytes.len()) }.copy_from_slice(samples);
        }
        let mut offset = 0;
        for source in samples.chunks_exact(range.len()) {
            assert!(offset < bytes.len(), "`samples` has more pixels than {columns:?}");
            // SAFETY: these bytes are within `bytes` and within the window's channels, which no other writer shares.
            unsafe { first_pixel.add(offset + range.start).copy_from_nonoverlapping(source.as_ptr(), source.len()) };
            // The next call continues after these pixels, and the hardware does not prefetch across the gaps.
            let next_pixel = first_pixel.wrapping_add(bytes.len() + offset);
            prefetch(next_pixel.wrapping_add(range.start));
            prefetch(next_pixel.wrapping_add(range.end - 1));
            offset += pixel_len;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    #[test]
    fn rejects_writes_outside_window() {
        let mut bytes = [0; 128];
        let planes = [0, 64].map(|offset| Plane { offset, stride: 8 });
        let output = SharedOutput::new(&mut bytes, &planes, 1);
        let find_window = |plane| PlaneWindow { rows: Span { start: 2, end: 4 }, bytes: 1..6 - plane, channels: None };
        // SAFETY: there is no other writer.
        let mut writer = unsafe { output.region_writer(&find_window) };
        assert_eq!(writer.row_mut(0, 2, 1..6).len(), 5);
        assert_eq!(writer.row_mut(1, 3, 1..5).len(), 4);
        for (plane, y, bytes) in [(0, 1, 1..6), (0, 4, 1..6), (0, 2, 0..6), (0, 2, 1..7), (1, 2, 1..6)] {
            let result = catch_unwind(AssertUnwindSafe(|| writer.row_mut(plane, y, bytes.clone()).len()));
            assert!(result.is_err(), "plane {plane}, row {y}, bytes {bytes:?}");
        }
    }

    #[test]
    #[should_panic(expected = "outside the buffer")]
    fn rejects_window_outside_buffer() {
        let mut bytes = [0; 16];
        let output = SharedOutput::new(&mut bytes, &[Plane { offset: 0, stride: 8 }], 1);
        // SAFETY: there is no other writer.
        let mut writer =
            unsafe { output.region_writer(&|_| PlaneWindow { rows: Span::ALL, bytes: 0..8, channels: None }) };
        writer.row_mut(0, 2, 0..8);
    }

    #[test]
    fn writes_only_channels_of_window() {
        let mut bytes = [0; 8];
        let output = SharedOutput::new(&mut bytes, &[Plane { offset: 0, stride: 8 }], 1);
        let select = |range| ChannelBytes { range, pixel_len: 4 };
        let find_window = |_| PlaneWindow { rows: Span::ALL, bytes: 0..8, channels: Some(select(1..3)) };
        // SAFETY: there is no other writer.
        let mut writer = unsafe { output.region_writer(&find_window) };
        writer.write_channels(0, 0..2, &select(1..3), &[1, 2, 3, 4]);
        for (columns, range) in [(0..2, 0..2), (0..2, 2..4), (1..3, 1..3)] {
            let write = || writer.write_channels(0, columns, &select(range), &[9; 4]);
            assert!(catch_unwind(AssertUnwindSafe(write)).is_err());
        }
        assert!(catch_unwind(AssertUnwindSafe(|| writer.row_mut(0, 0, 1..3).len())).is_err());
        assert_eq!(bytes, [0, 1, 2, 0, 0, 3, 4, 0]);
    }

    #[test]
    fn threads_fill_columns_of_shared_rows() {
        let mut bytes = [0; 12];
        let output = SharedOutput::new(&mut bytes, &[Plane { offset: 0, stride: 3 }], 2);
        let fill_column = |column: usize| {
            let bytes = 2 * column..2 * column + 2;
            let find_window = |_| PlaneWindow { rows: Span::ALL, bytes: bytes.clone(), channels: None };
            // SAFETY: each thread writes a different column.
            let mut writer = unsafe { output.region_writer(&find_window) };
            (0..2).for_each(|y| writer.row_mut(0, y, bytes.clone()).fill(column as u8 + 1));
        };
        std::thread::scope(|scope| {
            scope.spawn(|| fill_column(0));
            scope.spawn(|| fill_column(2));
        });
        assert_eq!(bytes, [1, 1, 0, 0, 3, 3, 1, 1, 0, 0, 3, 3]);
    }
}
