//! Single-pass rate control with a hard limit on the size of a frame.
//!
//! Each batch takes the lowest quantisation level at which it and the rest of the frame are predicted to fit, so that
//! the quality is as even as the predictions allow. No prediction can break the limit, because each packet is measured,
//! and one byte is reserved for every later packet. Byte counts here exclude that byte.

use super::quantiser::{LEVELS_PER_BIT_PLANE, MAX_LEVEL};
use super::rate_model::RateModel;
use crate::tile::Resolution;
use core::ops::RangeInclusive;

/// For each reduction, the fraction of its free capacity in the packet queue that a batch is planned to take at most.
/// Many batches of the highest resolution follow before any leaves the queue.
const MAX_QUEUE_SHARES: [f32; 5] = [0.18, 0.3, 0.45, 0.45, 0.45];

/// The later rows keep this fraction of their even share of the limit, in case they are not as flat as predicted.
const MIN_REMAINDER_SHARE: f32 = 0.2;

pub(super) struct RateController<'w> {
    pub model: &'w mut RateModel,
    /// The bytes that the complete frame may take.
    frame_bytes: f32,
    /// The bytes that the rest of the frame may take.
    remaining_bytes: u64,
    /// The bytes that the current batch may take, and those that it has taken.
    allowed_bytes: u64,
    batch_bytes: u64,
    pub level: usize,
    /// What the next failed trial adds to `level`.
    level_increment: usize,
    /// The highest level that the frame has used.
    pub max_level: usize,
}

impl<'w> RateController<'w> {
    pub fn new(model: &'w mut RateModel) -> Self {
        bytemuck::write_zeroes(model);
        Self {
            model,
            frame_bytes: 0.0,
            remaining_bytes: 0,
            allowed_bytes: 0,
            batch_bytes: 0,
            level: 0,
            level_increment: 1,
            max_level: 0,
        }
    }

    /// Starts a frame whose packets may take `max_bytes`.
    pub fn start_frame(&mut self, resolutions: &[Resolution], max_bytes: u64, expects_photograph: bool) {
        self.model.start_batch();
        self.model.start_frame(resolutions, expects_photograph);
        self.frame_bytes = to_f32(max_bytes);
        self.remaining_bytes = max_bytes;
        self.select_level(0, u64::MAX);
        self.model.set_reference_level(self.level);
        self.max_level = 0;
    }

    /// Selects the level of the batch that has been added to the model, whose packets at `reduction` may take
    /// `capacity` bytes of memory. Returns whether the prediction leaves so small a margin that the batch needs a trial first.
    #[inline(never)]
    pub fn select_level(&mut self, reduction: u8, capacity: u64) -> bool {
        let forecast = self.model.compute_forecast();
        let model = &*self.model;
        let remaining_bytes = to_f32(self.remaining_bytes);
        let even_share = self.frame_bytes * model.compute_remaining_fraction();
        let min_remainder = (MIN_REMAINDER_SHARE * even_share).min(0.9 * remaining_bytes);
        let predict_remainder = |level: usize| model.predict_remainder(&forecast, level).max(min_remainder);
        let max_batch_size = MAX_QUEUE_SHARES[usize::from(reduction)] * to_f32(capacity);
        let does_fit = |level: usize| {
            let batch_size = model.predict_batch(level);
            batch_size <= max_batch_size && batch_size + predict_remainder(level) <= remaining_bytes
        };
        let mut level = self.level;
        while level > 0 && does_fit(level - 1) {
            level -= 1;
        }
        while level < MAX_LEVEL && !does_fit(level) {
            level += 1;
        }
        // Whatever the error of the prediction, the later rows keep half of their share.
        let reserved_bytes = (predict_remainder(level) / 2.0) as u32;
        self.allowed_bytes = self.remaining_bytes.saturating_sub(reserved_bytes.into()).min(capacity);
        self.batch_bytes = 0;
        self.level = level;
        self.level_increment = 1;
        2.0 * model.predict_batch(level) + 256.0 > to_f32(self.allowed_bytes)
    }

    /// Counts a packet of `len` bytes and returns `true` if it fits. Otherwise raises the level. A trial then starts
    /// again, whereas the final pass repeats only that packet.
    pub fn try_accept_packet(&mut self, len: usize, is_trial: bool) -> bool {
        let batch_bytes = self.batch_bytes + len as u64 - 1;
        if batch_bytes <= self.allowed_bytes {
            self.batch_bytes = batch_bytes;
            return true;
        }
        self.level = MAX_LEVEL.min(self.level + if is_trial { self.level_increment } else { LEVELS_PER_BIT_PLANE });
        if is_trial {
            self.level_increment += 1;
            self.batch_bytes = 0;
        }
        false
    }

    pub const fn finish_trial(&mut self) {
        self.batch_bytes = 0;
    }

    /// Completes a batch of the resolutions at `reductions`.
    pub fn finish_batch(&mut self, reductions: RangeInclusive<u8>) {
        self.remaining_bytes -= self.batch_bytes;
        self.max_level = self.max_level.max(self.level);
        self.model.correct_predictions(reductions, self.level, to_f32(self.batch_bytes));
        self.model.start_batch();
    }
}

/// Converts in two halves, because a Cortex-M has no instruction for 64 bits.
fn to_f32(value: u64) -> f32 {
    (value >> 32) as u32 as f32 * (1u64 << 32) as f32 + value as u32 as f32
}
