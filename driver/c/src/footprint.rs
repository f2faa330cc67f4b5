//! Detects overlap between the buffers of one call, which the threads of the codec access concurrently.

/// The bytes of a buffer or of one component: equally spaced samples in equally spaced rows. All lengths are in bytes.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// The lowest address. The highest does not overflow.
    pub start: usize,
    /// At least `row_len`, unless there is only one row.
    pub stride: usize,
    pub row_count: usize,
    /// From the start of the first sample to the end of the last.
    pub row_len: usize,
    pub step: usize,
    pub sample_len: usize,
}

impl Footprint {
    pub fn from_buffer<T>(data: *const T, size: usize) -> Self {
        let row_len = size.min(usize::MAX - data.addr());
        Self { start: data.addr(), stride: 0, row_count: 1, row_len, step: 1, sample_len: 1 }
    }

    fn is_empty(&self) -> bool {
        self.row_len == 0 || self.row_count == 0
    }

    fn end(&self) -> usize {
        self.start + (self.row_count - 1) * self.stride + self.row_len
    }

    /// Returns whether `later`, which starts within this footprint's extent, may share a byte with it. The test is
    /// conservative: they must have the same stride, and separate columns or separate bytes of each pixel.
    fn may_overlap(&self, later: &Self) -> bool {
        let distance = later.start - self.start;
        if self.row_count == 1 && later.row_count == 1 {
            return self.rows_overlap(later, distance);
        }
        let stride = if self.row_count == 1 { later.stride } else { self.stride };
        if (later.row_count > 1 && later.stride != stride) || self.row_len.max(later.row_len) > stride {
            return true;
        }
        let column = distance % stride;
        self.rows_overlap(later, column) || later.rows_overlap(self, stride - column)
    }

    /// Returns whether a row of this footprint overlaps a row of `later` that starts `distance` bytes after it.
    fn rows_overlap(&self, later: &Self, distance: usize) -> bool {
        let period = compute_gcd(self.step, later.step);
        let phase = distance % period;
        distance < self.row_len && (phase < self.sample_len || phase + later.sample_len > period)
    }
}

fn compute_gcd(first: usize, second: usize) -> usize {
    if second == 0 { first } else { compute_gcd(second, first % second) }
}

/// A footprint that one item reads or writes.
pub struct Access {
    pub footprint: Footprint,
    pub is_write: bool,
    pub item_index: usize,
    /// The item's field, for the error message.
    pub field: &'static str,
}

/// Calls `report` with each write that may overlap another access, and with that access.
pub fn find_overlaps(mut accesses: Vec<Access>, mut report: impl FnMut(&Access, &Access)) {
    accesses.retain(|access| !access.footprint.is_empty());
    accesses.sort_unstable_by_key(|access| access.footprint.start);
    // Reads are listed separately, so that many items with the same input take linear time.
    let mut earlier_reads = Vec::new();
    let mut earlier_writes = Vec::new();
    for access in &accesses {
        let mut compare_with = |earlier_accesses: &mut Vec<&Access>| {
            earlier_accesses.retain(|earlier| earlier.footprint.end() > access.footprint.start);
            for &earlier in earlier_accesses.iter().filter(|earlier| earlier.footprint.may_overlap(&access.footprint)) {
                let pairs = [(earlier, access), (access, earlier)];
                pairs.into_iter().filter(|(write, _)| write.is_write).for_each(|(write, other)| report(write, other));
            }
        };
        compare_with(&mut earlier_writes);
        if access.is_write {
            compare_with(&mut earlier_reads);
            earlier_writes.push(access);
        } else {
            earlier_reads.push(access);
        }
    }
}
