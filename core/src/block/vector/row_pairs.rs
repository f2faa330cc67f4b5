//! Access to the sample rows of quad rows, with one bounds check for the entire block. Checks in the loops would cost
//! as much as the loads and stores.

/// The positions in a slice of the top and the bottom sample row of each quad row. Each sample row consists of
/// consecutive *chunks*. Rows may overlap. All distances are in elements.
#[derive(Clone, Copy)]
pub(super) struct RowPairLayout {
    pub row_count: usize,
    /// The distance between quad rows.
    pub pitch: usize,
    /// The distance from the top to the bottom sample row.
    pub bottom_offset: usize,
    pub chunk_count: usize,
    pub chunk_len: usize,
}

/// A slice, shared or mutable, that is long enough for its layout.
pub(super) struct RowPairs<Elements> {
    elements: Elements,
    layout: RowPairLayout,
}

impl RowPairLayout {
    /// Returns the end of the last chunk, or `None` if that overflows.
    #[inline(always)]
    fn compute_extent(self) -> Option<usize> {
        let last_row_offset = self.row_count.saturating_sub(1).checked_mul(self.pitch)?;
        last_row_offset.checked_add(self.bottom_offset)?.checked_add(self.chunk_count.checked_mul(self.chunk_len)?)
    }

    /// Returns the offset of a chunk, which ends within the extent. In a loop up to the counts, the compiler removes
    /// the assertions, but only if they are separate.
    #[inline(always)]
    fn locate_chunk(self, row: usize, is_bottom: bool, chunk_index: usize) -> usize {
        assert!(row < self.row_count);
        assert!(chunk_index < self.chunk_count);
        row * self.pitch + if is_bottom { self.bottom_offset } else { 0 } + chunk_index * self.chunk_len
    }
}

impl<'a, T> RowPairs<&'a [T]> {
    /// Returns `None` if `elements` is too short.
    #[inline(always)]
    pub fn new(elements: &'a [T], layout: RowPairLayout) -> Option<Self> {
        (layout.compute_extent()? <= elements.len()).then_some(Self { elements, layout })
    }

    #[inline(always)]
    pub fn get(&self, row: usize, is_bottom: bool, chunk_index: usize) -> &[T] {
        let offset = self.layout.locate_chunk(row, is_bottom, chunk_index);
        // SAFETY: the chunk ends within the layout's extent, which `new` has compared with the slice's length.
        unsafe { self.elements.get_unchecked(offset..offset + self.layout.chunk_len) }
    }
}

impl<'a, T> RowPairs<&'a mut [T]> {
    /// Returns `None` if `elements` is too short.
    #[inline(always)]
    pub fn new_mut(elements: &'a mut [T], layout: RowPairLayout) -> Option<Self> {
        (layout.compute_extent()? <= elements.len()).then_some(Self { elements, layout })
    }

    #[inline(always)]
    pub fn get_mut(&mut self, row: usize, is_bottom: bool, chunk_index: usize) -> &mut [T] {
        let offset = self.layout.locate_chunk(row, is_bottom, chunk_index);
        // SAFETY: the chunk ends within the layout's extent, which `new_mut` has compared with the slice's length.
        unsafe { self.elements.get_unchecked_mut(offset..offset + self.layout.chunk_len) }
    }
}
