//! The order of a frame's packets: PCRL (T.800 B.12.1.4), in which every stripe has the same sequence.

use super::{PacketInfo, Setup};
use crate::tile::{Progression, Resolution, Tile};
use crate::{Arena, WorkspaceTooSmall};

/// A packet of any stripe.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct OrderEntry {
    precinct_column: u16,
    /// The row of precincts within the stripe.
    precinct_row: u8,
    precinct_rows_per_stripe: u8,
    resolution_index: u16,
}

/// Identifies a packet of the frame.
#[derive(Clone, Copy)]
pub(super) struct PacketId {
    /// The index among the resolutions of all components.
    pub resolution_index: usize,
    /// The column and the row of its precinct, which are also those of its code-blocks.
    pub precinct: [u32; 2],
}

/// A position in the order of a frame's packets.
#[derive(Clone, Copy, Default)]
pub(super) struct PacketCursor {
    pub stripe_index: u32,
    entry_index: usize,
}

pub(super) struct PacketOrder<'w> {
    /// By component, and then from the lowest resolution up.
    pub resolutions: &'w [Resolution],
    entries: &'w [OrderEntry],
}

impl<'w> PacketOrder<'w> {
    /// Tabulates the first stripe of `tile`. It borrows the remaining memory of `arena` while it does.
    pub fn new(
        setup: &Setup,
        tile: &Tile,
        resolutions: &'w [Resolution],
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        let entries = arena.allocate(setup.sum_buffer_sizes().stripe_packet_count)?;
        let mut entry_count = 0;
        for (entry, packet) in entries.iter_mut().zip(Progression::new(tile, &mut arena.reborrow())?) {
            let resolution_index = packet.resolution_index as usize;
            *entry = OrderEntry {
                precinct_column: packet.precinct[0] as u16,
                precinct_row: packet.precinct[1] as u8,
                precinct_rows_per_stripe: setup.resolution_layout(resolution_index).precinct_rows_per_stripe as u8,
                resolution_index: resolution_index as u16,
            };
            entry_count += 1;
        }
        Ok(Self { resolutions, entries: &entries[..entry_count] })
    }

    /// Returns the number of packets in a frame.
    pub fn count_packets(&self) -> u64 {
        self.resolutions.iter().map(|resolution| resolution.precincts.area()).sum()
    }

    /// Returns the packet at `cursor`, or `None` after the last.
    #[inline]
    pub fn get(&self, cursor: PacketCursor) -> Option<PacketId> {
        let entry = self.entries[cursor.entry_index];
        let resolution_index = usize::from(entry.resolution_index);
        let row = cursor.stripe_index * u32::from(entry.precinct_rows_per_stripe) + u32::from(entry.precinct_row);
        let exists = row < self.resolutions[resolution_index].precincts.y.end;
        exists.then_some(PacketId { resolution_index, precinct: [entry.precinct_column.into(), row] })
    }

    /// Returns the position after `cursor`. A short last stripe lacks the packets at the end of the sequence.
    pub fn advance(&self, cursor: PacketCursor) -> PacketCursor {
        let next = PacketCursor { entry_index: cursor.entry_index + 1, ..cursor };
        let is_in_stripe = next.entry_index < self.entries.len() && self.get(next).is_some();
        if is_in_stripe { next } else { PacketCursor { stripe_index: cursor.stripe_index + 1, entry_index: 0 } }
    }

    /// Describes `packet`, which is at `cursor` and has `len` bytes.
    pub fn describe(&self, cursor: PacketCursor, packet: PacketId, len: usize) -> PacketInfo {
        let resolution = &self.resolutions[packet.resolution_index];
        let lowest = &self.resolutions[packet.resolution_index - usize::from(resolution.index)];
        let first_precinct_index = (resolution.first_precinct_index - lowest.first_precinct_index) as u32;
        PacketInfo {
            component: resolution.component as u8,
            resolution: resolution.index,
            precinct_index: first_precinct_index + resolution.precincts.raster_index(packet.precinct) as u32,
            stripe_index: cursor.stripe_index,
            starts_stripe: cursor.entry_index == 0,
            len: len as u32,
        }
    }
}
