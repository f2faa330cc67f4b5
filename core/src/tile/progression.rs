//! Iterates over a tile's packets in progression order (T.800 B.12).
//!
//! Within one resolution of one component, every order visits the precincts in raster order. The orders differ only in
//! how they merge these sequences. One min-heap with a cursor for each resolution therefore implements all of them, in
//! time that depends on the number of packets and not on the tile's area.

use super::{Order, Resolution, Tile};
use crate::workspace::{Arena, WorkspaceTooSmall};
use core::ops::Range;

/// Identifies a packet: one layer of one precinct.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// The resolution that contains the precinct.
    pub resolution: &'a Resolution,
    /// The index of `resolution` in [`Tile::resolutions`].
    pub resolution_index: u32,
    /// The precinct's column and row.
    pub precinct: [u32; 2],
    /// The index of the quality layer.
    pub layer: u16,
}

/// A progression order volume: one entry of POC (T.800 B.12.2). It excludes the packets of earlier volumes.
#[derive(Clone, Debug)]
pub(crate) struct ProgressionVolume {
    pub resolutions: Range<u8>,
    pub components: Range<u16>,
    /// The index after the last layer.
    pub layer_end: u16,
    pub order: Order,
}

impl ProgressionVolume {
    /// Returns the only volume of a tile without POC: all packets, in the order of COD.
    pub fn from_tile(tile: &Tile) -> Self {
        Self {
            resolutions: 0..u8::MAX,
            components: 0..u16::MAX,
            layer_end: tile.style.layer_count,
            order: tile.style.order,
        }
    }
}

/// The next packet of one resolution of one component.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct PacketCursor {
    /// The loop variables of the progression order, with the outermost in the most significant bits.
    sort_key: [u64; 2],
    precinct: [u32; 2],
    resolution_index: u32,
    layer: u16,
    /// The number of layers of this resolution that earlier volumes contained.
    completed_layer_count: u16,
}

impl PacketCursor {
    fn sort_key(&self) -> u128 {
        u128::from(self.sort_key[0]) << 64 | u128::from(self.sort_key[1])
    }
}

/// An iterator over a tile's packets.
#[derive(Debug)]
pub struct Progression<'a, 'w> {
    tile: Tile<'a>,
    /// One cursor for each resolution. The first `heap_len` have packets left in the volume, and form a min-heap.
    cursors: &'w mut [PacketCursor],
    heap_len: usize,
    /// The index after the last layer of the current volume.
    layer_end: u16,
    /// The order of the current volume.
    order: Order,
}

impl<'a, 'w> Progression<'a, 'w> {
    /// The number of bytes that [`Self::new`] allocates for a table of `resolution_count` entries.
    pub const fn arena_len(resolution_count: u64) -> u64 {
        Arena::allocation_len::<PacketCursor>(resolution_count)
    }

    /// Creates an iterator over all packets of `tile`, in the order of COD.
    ///
    /// # Errors
    /// If `arena` has fewer than [`Self::arena_len`] bytes.
    pub fn new(tile: &Tile<'a>, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let mut progression = Self::new_empty(tile, arena)?;
        progression.start_volume(&ProgressionVolume::from_tile(tile));
        Ok(progression)
    }

    /// Creates an iterator that yields no packets until [`Self::start_volume`] is called.
    pub(crate) fn new_empty(tile: &Tile<'a>, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let cursors: &mut [PacketCursor] = arena.allocate(tile.resolutions.len() as u64)?;
        for (resolution_index, cursor) in (0..).zip(&mut *cursors) {
            cursor.resolution_index = resolution_index;
            cursor.completed_layer_count = 0;
        }
        Ok(Self { tile: *tile, cursors, heap_len: 0, layer_end: 0, order: tile.style.order })
    }

    /// Continues with the packets of `volume`. The previous volume must be exhausted.
    pub(crate) fn start_volume(&mut self, volume: &ProgressionVolume) {
        self.layer_end = volume.layer_end.min(self.tile.style.layer_count);
        self.order = volume.order;
        for cursor_index in 0..self.cursors.len() {
            let cursor = self.cursors[cursor_index];
            let Resolution { index, component, precincts, .. } =
                &self.tile.resolutions[cursor.resolution_index as usize];
            let is_in_volume = volume.resolutions.contains(index) && volume.components.contains(component);
            if is_in_volume && cursor.completed_layer_count < self.layer_end && !precincts.is_empty() {
                let first_packet = PacketCursor {
                    precinct: [precincts.x.start, precincts.y.start],
                    layer: cursor.completed_layer_count,
                    ..cursor
                };
                self.cursors[cursor_index] = self.cursors[self.heap_len];
                self.cursors[self.heap_len] = self.assign_sort_key(first_packet);
                self.heap_len += 1;
            }
        }
        (0..self.heap_len / 2).rev().for_each(|parent| self.sift_down(parent));
    }

    /// Returns `cursor` with the sort key of its packet in the current order.
    #[inline]
    fn assign_sort_key(&self, cursor: PacketCursor) -> PacketCursor {
        let resolution = &self.tile.resolutions[cursor.resolution_index as usize];
        // A precinct that starts before the tile is ordered as if it started with the tile (T.800 B.12.1.3).
        let locate_on_reference_grid = |axis: usize, tile_start: u32| {
            let size_log2 = resolution.precinct_size_log2[axis] + resolution.reduction;
            let subsampling = u32::from(resolution.format().subsampling[axis]);
            let precinct_start = cursor.precinct[axis].unbounded_shl(size_log2.into()) * subsampling;
            u64::from(precinct_start.max(tile_start))
        };
        let x = locate_on_reference_grid(0, self.tile.rect.x.start);
        let y = locate_on_reference_grid(1, self.tile.rect.y.start);
        let layer = u64::from(cursor.layer);
        let resolution_level = u64::from(resolution.index);
        let component = u64::from(resolution.component);
        let sort_key = match self.order {
            Order::Lrcp => [layer << 32 | resolution_level, component],
            Order::Rlcp => [resolution_level << 32 | layer, component],
            Order::Rpcl => [resolution_level << 32 | y, x << 32 | component],
            Order::Pcrl => [y << 32 | x, component << 32 | resolution_level],
            Order::Cprl => [component << 32 | y, x << 32 | resolution_level],
        };
        PacketCursor { sort_key, ..cursor }
    }

    /// Moves the cursor at index `parent` down the heap until neither of its children has a smaller key.
    fn sift_down(&mut self, mut parent: usize) {
        let heap = &mut self.cursors[..self.heap_len];
        let Some(&cursor) = heap.get(parent) else { return };
        while let Some(left) = heap.get(2 * parent + 1) {
            let right_is_smaller = heap.get(2 * parent + 2).is_some_and(|right| right.sort_key() < left.sort_key());
            let child = 2 * parent + 1 + usize::from(right_is_smaller);
            if heap[child].sort_key() >= cursor.sort_key() {
                break;
            }
            heap[parent] = heap[child];
            parent = child;
        }
        heap[parent] = cursor;
    }

    /// Returns the cursor for the next packet of the same resolution, or `None` if the volume contains no more.
    fn advance_cursor(&self, cursor: PacketCursor) -> Option<PacketCursor> {
        let precincts = self.tile.resolutions[cursor.resolution_index as usize].precincts;
        let [column, row] = cursor.precinct;
        let first_precinct = [precincts.x.start, precincts.y.start];
        let next_precinct = if column + 1 < precincts.x.end { [column + 1, row] } else { [precincts.x.start, row + 1] };
        let has_next_precinct = next_precinct[1] < precincts.y.end;
        let has_next_layer = cursor.layer + 1 < self.layer_end;
        let (precinct, layer) = match self.order.is_layer_innermost() {
            true if has_next_layer => (cursor.precinct, cursor.layer + 1),
            true if has_next_precinct => (next_precinct, cursor.completed_layer_count),
            false if has_next_precinct => (next_precinct, cursor.layer),
            false if has_next_layer => (first_precinct, cursor.layer + 1),
            _ => return None,
        };
        Some(self.assign_sort_key(PacketCursor { precinct, layer, ..cursor }))
    }

    /// Moves the heap's root, which has no packets left in the volume, behind the heap.
    fn remove_root(&mut self) {
        self.cursors[0].completed_layer_count = self.layer_end;
        self.heap_len -= 1;
        self.cursors.swap(0, self.heap_len);
    }
}

impl<'a> Iterator for Progression<'a, '_> {
    type Item = Packet<'a>;

    fn next(&mut self) -> Option<Packet<'a>> {
        let cursor = *self.cursors[..self.heap_len].first()?;
        match self.advance_cursor(cursor) {
            Some(next_cursor) => self.cursors[0] = next_cursor,
            None => self.remove_root(),
        }
        self.sift_down(0);
        let PacketCursor { precinct, resolution_index, layer, .. } = cursor;
        let resolution = &self.tile.resolutions[resolution_index as usize];
        Some(Packet { resolution, resolution_index, precinct, layer })
    }
}
