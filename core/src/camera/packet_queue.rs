//! Holds encoded packets until their turn in the codestream.
//!
//! Four levels of 9/7 need 60 rows beyond a stripe before its first packet is known. The higher resolutions are
//! encoded meanwhile, because their packets take a fraction of the memory of their coefficients.
//!
//! Each resolution has a FIFO of length-prefixed packets. The FIFOs are linked lists of cells from one pool.

use super::Setup;
use crate::{Arena, WorkspaceTooSmall};

const CELL_LEN: usize = 124;
const PREFIX_LEN: usize = size_of::<u16>();
/// An upper bound on the number of stripes that have packets in the queue.
const MAX_QUEUED_STRIPES: u64 = 7;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Cell {
    /// The index of the next cell of the same FIFO, or of the next free cell.
    next: u32,
    bytes: [u8; CELL_LEN],
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Position {
    cell: u32,
    offset: u32,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Fifo {
    read: Position,
    write: Position,
    packet_count: u32,
}

pub(super) struct PacketQueue<'w> {
    fifos: &'w mut [Fifo],
    cells: &'w mut [Cell],
    first_free_cell: u32,
    free_cell_count: u32,
    reserved_cell_count: u32,
}

impl<'w> PacketQueue<'w> {
    /// Returns the number of cells that empty packets and partly filled cells can take, whatever else is queued.
    const fn count_reserved_cells(setup: &Setup) -> u64 {
        let max_packet_count = MAX_QUEUED_STRIPES * setup.sum_buffer_sizes().stripe_packet_count;
        (max_packet_count * (PREFIX_LEN as u64 + 1)).div_ceil(CELL_LEN as u64) + 2 * setup.resolution_count() as u64
    }

    /// Returns a rate in sixteenths of a bit for each sample.
    const fn estimate_peak_rate(setup: &Setup) -> u64 {
        const MIN_RATE: u64 = 20;
        let depth = setup.depth as u64;
        let quality_rate = match setup.quality {
            Some(quality @ 91..) => depth * (3 * quality as u64 - 260) / 2,
            Some(quality @ 73..) => depth * (quality as u64 - 60) / 6,
            Some(_) => 0,
            None => 20 * depth,
        };
        // A part of the frame may take one and a half times its share of the limit.
        let rate = match setup.limit {
            Some(limit) if limit.saturating_mul(192) / setup.sample_count() < quality_rate => {
                limit * 192 / setup.sample_count()
            }
            _ => quality_rate,
        };
        if rate < MIN_RATE { MIN_RATE } else { rate }
    }

    /// The capacity is that of the rows between the input and the output, at a rate that few photographs exceed.
    const fn count_cells(setup: &Setup) -> u64 {
        let sixteenths_per_sample = Self::estimate_peak_rate(setup);
        let row_count = (4 << setup.select_levels()) - 4 + setup.select_stripe() as u64 / 4;
        // A narrow frame has more overhead for each sample.
        let row_sample_count = (setup.line_sample_count() as u64 + 128) * setup.input_lines_per_row() as u64;
        let len = row_count * row_sample_count * sixteenths_per_sample / (16 * 8);
        len / size_of::<Cell>() as u64 + Self::count_reserved_cells(setup) + setup.resolution_count() as u64
    }

    pub const fn arena_len(setup: &Setup) -> u64 {
        Arena::allocation_len::<Fifo>(setup.resolution_count() as u64)
            + Arena::allocation_len::<Cell>(Self::count_cells(setup))
    }

    pub fn new(setup: &Setup, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let mut queue = Self {
            fifos: arena.allocate(setup.resolution_count() as u64)?,
            cells: arena.allocate(Self::count_cells(setup))?,
            first_free_cell: 0,
            free_cell_count: 0,
            reserved_cell_count: Self::count_reserved_cells(setup) as u32,
        };
        queue.clear();
        Ok(queue)
    }

    pub fn clear(&mut self) {
        self.cells.iter_mut().zip(1..).for_each(|(cell, next)| cell.next = next);
        for (fifo, cell) in self.fifos.iter_mut().zip(0..) {
            let start = Position { cell, offset: 0 };
            *fifo = Fifo { read: start, write: start, packet_count: 0 };
        }
        self.first_free_cell = self.fifos.len() as u32;
        self.free_cell_count = (self.cells.len() - self.fifos.len()) as u32;
    }

    /// Returns the number of bytes that can be queued, beyond the one byte of an empty packet, for which there is
    /// always capacity.
    pub const fn free_len(&self) -> u64 {
        self.free_cell_count.saturating_sub(self.reserved_cell_count) as u64 * CELL_LEN as u64
    }

    pub fn has_packet(&self, resolution_index: usize) -> bool {
        self.fifos[resolution_index].packet_count > 0
    }

    /// Appends `packet`, whose length must be within [`Self::free_len`].
    pub fn push(&mut self, resolution_index: usize, packet: &[u8]) {
        let mut position = self.fifos[resolution_index].write;
        for mut bytes in [&(packet.len() as u16).to_le_bytes(), packet] {
            while !bytes.is_empty() {
                let cell = &mut self.cells[position.cell as usize];
                let free_bytes = &mut cell.bytes[position.offset as usize..];
                let chunk = bytes.split_off(..bytes.len().min(free_bytes.len())).unwrap_or_default();
                free_bytes[..chunk.len()].copy_from_slice(chunk);
                position.offset += chunk.len() as u32;
                if position.offset == CELL_LEN as u32 {
                    cell.next = self.first_free_cell;
                    position = Position { cell: self.first_free_cell, offset: 0 };
                    self.first_free_cell = self.cells[position.cell as usize].next;
                    self.free_cell_count -= 1;
                }
            }
        }
        self.fifos[resolution_index].write = position;
        self.fifos[resolution_index].packet_count += 1;
    }

    /// Moves the oldest packet of a resolution to the start of `buffer`, and returns its length.
    pub fn pop(&mut self, resolution_index: usize, buffer: &mut [u8]) -> usize {
        let mut prefix = [0; PREFIX_LEN];
        self.read_bytes(resolution_index, &mut prefix);
        let len = u16::from_le_bytes(prefix).into();
        self.read_bytes(resolution_index, &mut buffer[..len]);
        self.fifos[resolution_index].packet_count -= 1;
        len
    }

    #[inline(never)]
    fn read_bytes(&mut self, resolution_index: usize, mut buffer: &mut [u8]) {
        let position = &mut self.fifos[resolution_index].read;
        while !buffer.is_empty() {
            let cell = &mut self.cells[position.cell as usize];
            let bytes = &cell.bytes[position.offset as usize..];
            let chunk = buffer.split_off_mut(..buffer.len().min(bytes.len())).unwrap_or_default();
            chunk.copy_from_slice(&bytes[..chunk.len()]);
            position.offset += chunk.len() as u32;
            if position.offset == CELL_LEN as u32 {
                let next = core::mem::replace(&mut cell.next, self.first_free_cell);
                self.first_free_cell = position.cell;
                self.free_cell_count += 1;
                *position = Position { cell: next, offset: 0 };
            }
        }
    }
}
