//! Decides which subband rows are encoded next, and delivers their packets in the order of the codestream.
//!
//! With the 5/3 wavelet, a *batch* is a complete stripe, whose packets are encoded as they are output. With the 9/7
//! wavelet, it is one row of precincts of one resolution, and its packets go through the [`PacketQueue`].

use super::packet_order::{PacketCursor, PacketId, PacketOrder};
use super::packet_queue::PacketQueue;
use super::packets::{EncodedPacket, PacketEncoder};
use super::rate_control::RateController;
use super::size_curve::MagnitudeHistogram;
use super::transform::StripeTransform;
use super::{PacketInfo, Setup};
use crate::block::Coefficient;
use crate::{Arena, EncodeError, Simd, WorkspaceTooSmall};
use core::ops::Range;

/// The result of one step of the [`Scheduler`].
pub(super) enum Outcome {
    /// The next packet of the codestream is this range of the buffer.
    Packet(Range<usize>, PacketInfo),
    /// It has done some work.
    Continue,
    NeedsRows,
    /// All packets have been delivered.
    Done,
}

#[derive(Clone, Copy)]
enum BatchPhase {
    /// The resolution with this index is added to the rate model next.
    Analysis(usize),
    /// The packets are encoded only to measure them.
    Trial,
    Final,
}

struct Batch {
    resolution_indices: Range<usize>,
    phase: BatchPhase,
    /// The packet that is being encoded.
    packet: PacketId,
    /// The position of that packet, if the batch is a stripe.
    cursor: PacketCursor,
}

pub(super) struct Scheduler<'w, T> {
    pub order: PacketOrder<'w>,
    pub transform: StripeTransform<'w, T>,
    pub packet_encoder: PacketEncoder<'w, T>,
    pub rate_controller: Option<RateController<'w>>,
    queue: Option<PacketQueue<'w>>,
    has_component_weights: bool,
    batch: Option<Batch>,
    /// The next packet to deliver.
    pub cursor: PacketCursor,
    pub is_lossless: bool,
}

impl<'w, T: Coefficient> Scheduler<'w, T> {
    pub fn new(
        setup: &Setup,
        simd: Simd,
        order: PacketOrder<'w>,
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        Ok(Self {
            order,
            transform: StripeTransform::new(setup, arena)?,
            packet_encoder: PacketEncoder::new(setup, simd, arena)?,
            rate_controller: arena.allocate(setup.has_rate_control().into())?.first_mut().map(RateController::new),
            queue: if setup.is_reversible() { None } else { Some(PacketQueue::new(setup, arena)?) },
            has_component_weights: setup.has_component_weights(),
            batch: None,
            cursor: PacketCursor::default(),
            is_lossless: true,
        })
    }

    /// Starts a frame whose packets may take `max_bytes` beyond one byte each.
    pub fn start_frame(&mut self, setup: &Setup, max_bytes: u64) {
        self.transform.restart(setup.omits_finest_chroma(max_bytes));
        self.queue.iter_mut().for_each(PacketQueue::clear);
        if let Some(rate_controller) = &mut self.rate_controller {
            let expects_photograph = !setup.is_reversible() && setup.quality.is_none();
            rate_controller.start_frame(self.order.resolutions, max_bytes, expects_photograph);
        }
        self.batch = None;
        self.cursor = PacketCursor::default();
        self.is_lossless = setup.is_reversible();
    }

    /// Does one unit of work. It overwrites the packet that the previous call has delivered.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<Outcome, EncodeError> {
        match self.batch.as_ref().map(|batch| batch.phase) {
            None => Ok(self.find_work()),
            Some(BatchPhase::Analysis(index)) => {
                self.analyse_resolution(index);
                Ok(Outcome::Continue)
            }
            Some(_) => match self.packet_encoder.advance(self.order.resolutions, &self.transform)? {
                Some(packet) => Ok(self.finish_packet(packet)),
                None => Ok(Outcome::Continue),
            },
        }
    }

    /// Takes the first possible of the stages from the output back to the input, which keeps the buffers emptiest.
    #[inline(never)]
    fn find_work(&mut self) -> Outcome {
        let Some(next_packet) = self.order.get(self.cursor) else { return Outcome::Done };
        let resolution_indices = match &mut self.queue {
            Some(queue) if queue.has_packet(next_packet.resolution_index) => {
                let len = queue.pop(next_packet.resolution_index, self.packet_encoder.buffer);
                return self.deliver_packet(next_packet, 0..len);
            }
            Some(_) => self.transform.find_complete_batch().map(|index| index..index + 1),
            None => self.transform.has_complete_stripe().then_some(0..self.order.resolutions.len()),
        };
        let Some(resolution_indices) = resolution_indices else {
            return if self.transform.advance() { Outcome::Continue } else { Outcome::NeedsRows };
        };
        let phase = BatchPhase::Analysis(resolution_indices.start);
        self.batch = Some(Batch { resolution_indices, phase, packet: next_packet, cursor: self.cursor });
        if self.rate_controller.is_none() {
            self.start_pass(BatchPhase::Final);
        }
        Outcome::Continue
    }

    fn deliver_packet(&mut self, packet: PacketId, range: Range<usize>) -> Outcome {
        let info = self.order.describe(self.cursor, packet, range.len());
        self.cursor = self.order.advance(self.cursor);
        Outcome::Packet(range, info)
    }

    #[inline(never)]
    fn analyse_resolution(&mut self, index: usize) {
        let (Some(batch), Some(rate_controller)) = (&mut self.batch, &mut self.rate_controller) else { return };
        let resolution = &self.order.resolutions[index];
        let histogram = MagnitudeHistogram::new(&self.transform, index, resolution, self.has_component_weights);
        rate_controller.model.add_rows(resolution.reduction, &histogram);
        batch.phase = BatchPhase::Analysis(index + 1);
        if index + 1 == batch.resolution_indices.end {
            let capacity = self.queue.as_ref().map_or(u64::MAX, PacketQueue::free_len);
            let needs_trial = rate_controller.select_level(resolution.reduction, capacity);
            self.start_pass(if needs_trial { BatchPhase::Trial } else { BatchPhase::Final });
        }
    }

    /// Starts the first packet of the batch.
    fn start_pass(&mut self, phase: BatchPhase) {
        let Some(batch) = &mut self.batch else { return };
        batch.phase = phase;
        batch.cursor = self.cursor;
        if self.queue.is_some() {
            let resolution_index = batch.resolution_indices.start;
            let block_height_log2 = self.order.resolutions[resolution_index].block_size_log2[1];
            let row = self.transform.batch_rows(resolution_index).start >> block_height_log2;
            batch.packet = PacketId { resolution_index, precinct: [0, row] };
        } else if let Some(packet) = self.order.get(self.cursor) {
            batch.packet = packet;
        }
        self.start_packet();
    }

    fn start_packet(&mut self) {
        let Some(batch) = &self.batch else { return };
        let level = self.rate_controller.as_ref().map_or(0, |rate_controller| rate_controller.level);
        self.packet_encoder.start_packet(batch.packet, level);
    }

    /// Rejects, discards, queues or delivers `encoded`, and starts the next packet.
    #[inline(never)]
    fn finish_packet(&mut self, encoded: EncodedPacket) -> Outcome {
        let Some(Batch { phase, packet, .. }) = self.batch else { return Outcome::Continue };
        let is_trial = matches!(phase, BatchPhase::Trial);
        let len = encoded.range.len();
        if self.rate_controller.as_mut().is_some_and(|controller| !controller.try_accept_packet(len, is_trial)) {
            if is_trial {
                self.start_pass(phase)
            } else {
                self.start_packet()
            }
            return Outcome::Continue;
        }
        let mut outcome = Outcome::Continue;
        if !is_trial {
            self.is_lossless &= encoded.is_exact;
            match &mut self.queue {
                Some(queue) => queue.push(packet.resolution_index, &self.packet_encoder.buffer[encoded.range]),
                None => outcome = self.deliver_packet(packet, encoded.range),
            }
        }
        if self.select_next_packet() {
            self.start_packet();
        } else if is_trial {
            self.rate_controller.iter_mut().for_each(RateController::finish_trial);
            self.start_pass(BatchPhase::Final);
        } else {
            self.finish_batch();
        }
        outcome
    }

    /// Moves to the next packet of the batch. Returns `false` if there is none.
    fn select_next_packet(&mut self) -> bool {
        let Some(Batch { packet, cursor, .. }) = &mut self.batch else { return false };
        if self.queue.is_some() {
            packet.precinct[0] += 1;
            return packet.precinct[0] < self.order.resolutions[packet.resolution_index].precincts.x.end;
        }
        let stripe_index = cursor.stripe_index;
        *cursor = self.order.advance(*cursor);
        let next_packet = self.order.get(*cursor).filter(|_| cursor.stripe_index == stripe_index);
        next_packet.inspect(|next_packet| *packet = *next_packet).is_some()
    }

    fn finish_batch(&mut self) {
        let Some(Batch { resolution_indices, .. }) = self.batch.take() else { return };
        if let Some(rate_controller) = &mut self.rate_controller {
            let resolutions = self.order.resolutions;
            let min_reduction = resolutions[resolution_indices.end - 1].reduction;
            rate_controller.finish_batch(min_reduction..=resolutions[resolution_indices.start].reduction);
        }
        resolution_indices.for_each(|index| self.transform.release_batch(index));
    }
}
