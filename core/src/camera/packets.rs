//! Encodes one packet at a time (T.800 B.9 and B.10), in steps of about one row of quads.

use super::Setup;
use super::packet_order::PacketId;
use super::quantiser::{BandScale, QuantisedRows, Quantiser};
use super::transform::StripeTransform;
use crate::block::{self, Block, CleanupState, Coding, Coefficient, Portable, Shape};
use crate::config::CAMERA_BLOCK_WIDTH;
use crate::geometry::Rect;
use crate::packet::{BlockHeaderInfo, MAX_HEADER_LEN_PER_BLOCK, write_single_block_header};
use crate::tile::Resolution;
use crate::{Arena, EncodeError, Output, Simd, WorkspaceTooSmall};
use core::ops::Range;

/// The bytes reserved in front of a packet's blocks for its header, which can be coded only after them.
pub(super) const PACKET_HEADER_CAPACITY: usize = 3 * MAX_HEADER_LEN_PER_BLOCK as usize + 2;
/// The number of insignificant rows of quads that one step takes at most.
const MAX_STEP_ROW_COUNT: usize = 6;

enum BlockCoder<'w> {
    /// Encodes directly into the packet buffer, which saves the memory of an output slot.
    Portable(&'w mut Portable),
    Vector(block::Encoder<'w>),
}

/// A code-block that is being encoded.
struct BlockJob {
    rect: Rect,
    shape: Shape,
    quantiser: Quantiser,
    /// The number of rows of quads that have been taken.
    quad_row_count: usize,
    /// `None` until the block has a significant sample.
    cleanup: Option<CleanupState>,
}

/// A packet that is being encoded.
struct PacketJob {
    id: PacketId,
    level: usize,
    band_index: usize,
    block: Option<BlockJob>,
    block_headers: heapless::Vec<BlockHeaderInfo, 3>,
    /// The end of the encoded blocks in the buffer.
    end: usize,
    is_exact: bool,
}

/// A packet in [`PacketEncoder::buffer`].
pub(super) struct EncodedPacket {
    pub range: Range<usize>,
    /// Whether it decodes to exactly the buffered coefficients.
    pub is_exact: bool,
}

pub(super) struct PacketEncoder<'w, T> {
    coder: BlockCoder<'w>,
    /// The input of the block coder, by row of quads.
    quantised: &'w mut [QuantisedRows<T>],
    pub buffer: &'w mut [u8],
    has_component_weights: bool,
    job: PacketJob,
}

impl PacketJob {
    const fn new(id: PacketId, level: usize) -> Self {
        let block_headers = heapless::Vec::new();
        Self { id, level, band_index: 0, block: None, block_headers, end: PACKET_HEADER_CAPACITY, is_exact: true }
    }
}

impl BlockJob {
    /// Returns the coefficients of the next row of quads. A row below the block is empty.
    #[inline(always)]
    fn next_rows<'a, T: Coefficient>(
        &self,
        transform: &'a StripeTransform<T>,
        resolution_index: usize,
        band_index: usize,
    ) -> [&'a [T]; 2] {
        let Rect { x, y } = self.rect;
        let get_row =
            |row: u32| &transform.band_row(resolution_index, band_index, row)[x.start as usize..x.end as usize];
        let top_row = y.start + 2 * self.quad_row_count as u32;
        [get_row(top_row), if top_row + 1 < y.end { get_row(top_row + 1) } else { &[] }]
    }
}

impl<'w, T: Coefficient> PacketEncoder<'w, T> {
    pub fn new(setup: &Setup, simd: Simd, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let coder = if simd.is_scalar() {
            BlockCoder::Portable(&mut arena.allocate(1)?[0])
        } else {
            BlockCoder::Vector(block::Encoder::new(simd, arena)?)
        };
        Ok(Self {
            coder,
            quantised: arena.allocate(setup.count_quantised_quad_rows(simd))?,
            buffer: arena.allocate(setup.packet_capacity())?,
            has_component_weights: setup.has_component_weights(),
            job: PacketJob::new(PacketId { resolution_index: 0, precinct: [0, 0] }, 0),
        })
    }

    /// Starts packet `id` at the quantisation level `level`. [`Self::advance`] overwrites the buffer.
    pub fn start_packet(&mut self, id: PacketId, level: usize) {
        self.job = PacketJob::new(id, level);
    }

    /// Encodes a part of the packet, and returns the packet if that completes it.
    #[inline(never)]
    pub fn advance(
        &mut self,
        resolutions: &[Resolution],
        transform: &StripeTransform<T>,
    ) -> Result<Option<EncodedPacket>, EncodeError> {
        let resolution = &resolutions[self.job.id.resolution_index];
        let band_count = if transform.is_omitted(self.job.id.resolution_index) { 0 } else { resolution.bands().len() };
        let mut row_count = 0;
        while row_count < MAX_STEP_ROW_COUNT {
            match &self.job.block {
                None if self.job.band_index == band_count => return self.finish_packet().map(Some),
                None => self.start_block(resolution),
                Some(block) if block.quad_row_count == block.shape.quad_row_count() => self.finish_block(resolution)?,
                Some(_) => row_count += if self.encode_quad_row(transform) { MAX_STEP_ROW_COUNT } else { 1 },
            }
        }
        Ok(None)
    }

    /// Starts the block of the next subband, or skips a subband that has none in the packet.
    fn start_block(&mut self, resolution: &Resolution) {
        let job = &mut self.job;
        let rect = resolution.block_rect(&resolution.bands()[job.band_index], job.id.precinct);
        let Ok(shape) = Shape::new(rect.x.len() as usize, rect.y.len() as usize) else {
            job.band_index += 1;
            return;
        };
        let scale = BandScale::new::<T>(resolution, job.band_index, self.has_component_weights);
        let quantiser = scale.build_quantiser::<T>(job.level);
        let quad_row_count = if quantiser.bit_planes == 0 { shape.quad_row_count() } else { 0 };
        job.is_exact &= quantiser.is_exact;
        job.block = Some(BlockJob { rect, shape, quantiser, quad_row_count, cleanup: None });
    }

    /// Takes the next row of quads, and returns whether it may be significant.
    fn encode_quad_row(&mut self, transform: &StripeTransform<T>) -> bool {
        let PacketJob { id, band_index, block: Some(block), end, .. } = &mut self.job else { return false };
        let mut rows = block.next_rows(transform, id.resolution_index, *band_index);
        let row_index = block.quad_row_count;
        block.quad_row_count += 1;
        let BlockCoder::Portable(portable) = &mut self.coder else {
            return stage_rows(&block.quantiser, rows, &mut self.quantised[row_index]);
        };
        let slot = &mut self.buffer[*end..];
        if !block.quantiser.is_exact {
            if !stage_rows(&block.quantiser, rows, &mut self.quantised[0]) {
                block.cleanup.iter_mut().for_each(|cleanup| portable.write_zero_quad_row(cleanup, slot));
                return false;
            }
            rows = [&self.quantised[0][0][..rows[0].len()], &self.quantised[0][1][..rows[1].len()]];
        }
        let cleanup = block.cleanup.get_or_insert_with(|| {
            let mut cleanup = portable.start_cleanup(block.shape, slot);
            (0..row_index).for_each(|_| portable.write_zero_quad_row(&mut cleanup, slot));
            cleanup
        });
        portable.write_quad_row(cleanup, rows, slot);
        true
    }

    fn finish_block(&mut self, resolution: &Resolution) -> Result<(), EncodeError> {
        let job = &mut self.job;
        let Some(BlockJob { shape, quantiser, cleanup, .. }) = job.block.take() else { return Ok(()) };
        let mut slot = &mut self.buffer[job.end..];
        let len = match &mut self.coder {
            BlockCoder::Portable(portable) => cleanup.map_or(0, |cleanup| portable.finish_cleanup(cleanup, slot)),
            // This arm removes the vector coder from targets without SIMD.
            BlockCoder::Vector(_) if !Simd::HAS_VECTORS || quantiser.bit_planes == 0 => 0,
            BlockCoder::Vector(coder) => {
                let block =
                    Block::new(self.quantised.as_flattened().as_flattened(), shape, CAMERA_BLOCK_WIDTH as usize)?;
                let segment = coder.encode(&block, Coding::lossless(quantiser.bit_planes))?.cleanup;
                slot.write(segment)?;
                segment.len()
            }
        };
        let band_coding = resolution.bands()[job.band_index].coding();
        _ = job.block_headers.push(BlockHeaderInfo {
            cleanup_len: len as u16,
            pass_count: (len > 0).into(),
            zero_bit_planes: Coding { cleanup_plane: quantiser.dropped_bit_planes, ..band_coding }
                .zero_bit_planes()
                .into(),
            ..BlockHeaderInfo::default()
        });
        job.end += len;
        job.band_index += 1;
        Ok(())
    }

    fn finish_packet(&mut self) -> Result<EncodedPacket, EncodeError> {
        let mut header = heapless::Vec::<u8, PACKET_HEADER_CAPACITY>::new();
        write_single_block_header(&self.job.block_headers, &mut header)?;
        let start = PACKET_HEADER_CAPACITY - header.len();
        self.buffer[start..PACKET_HEADER_CAPACITY].copy_from_slice(&header);
        Ok(EncodedPacket { range: start..self.job.end, is_exact: self.job.is_exact })
    }
}

/// Writes the quantisation indices of `rows` to `quantised`. Returns `false` if all are 0.
fn stage_rows<T: Coefficient>(quantiser: &Quantiser, rows: [&[T]; 2], quantised: &mut QuantisedRows<T>) -> bool {
    if Simd::HAS_VECTORS && quantiser.is_exact {
        quantised[0][..rows[0].len()].copy_from_slice(rows[0]);
        quantised[1][..rows[1].len()].copy_from_slice(rows[1]);
        return true;
    }
    quantiser.quantise_quad_row(rows, quantised)
}
