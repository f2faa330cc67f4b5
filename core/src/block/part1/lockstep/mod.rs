//! Decodes one block in each 8-bit SIMD lane.
//!
//! A block's decisions are serial and unpredictable, so scalar code is bound by latency and by mispredicted branches.
//! Here each step decodes one decision in every lane, without branches. The lanes are independent: each has its own
//! block, pass and position, and takes a new block when it is free.
//!
//! A block returns to the scalar decoder for passes that bypass the MQ coder, for sparse magnitude refinement passes,
//! and when too few lanes are occupied.

mod lanes;
mod mq;
mod scan;

use super::block::{BlockDecoder, PassType};
use super::passes::StripeBuffer;
use super::state::PlaneState;
use super::{DecodedPart1Block, LoadedPart1Block};
use crate::Simd;
use crate::block::Error;
use crate::simd::{ByteLaneBackend, MAX_BYTE_LANES, dispatch_byte_lanes};
use crate::workspace::ALIGN;
use lanes::{Lanes, MAX_WIDTH};

type LaneArray<T> = [T; MAX_BYTE_LANES];
type LaneBytes = LaneArray<u8>;

/// The memory of one lane's block, which suffices for 16-bit noise. An odd number of cache lines spreads the lanes over
/// the cache's sets.
const SLOT_LEN: usize = 385 * ALIGN;
/// Narrower stripes end too often for the lanes to be faster.
const MIN_WIDTH: usize = 8;
/// With fewer blocks, scalar code is faster.
const MIN_BLOCK_COUNT: u32 = 6;
/// A lane takes a step for each column even without a member, so scalar code is faster for a sparser magnitude
/// refinement pass.
const MAX_SAMPLES_PER_MEMBER: usize = 8;

/// The memory of a [`LockstepBatch`]. It needs no initialisation.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct LockstepMemory {
    slots: [[u8; SLOT_LEN]; MAX_BYTE_LANES],
    lanes: Lanes,
    stripe_buffer: StripeBuffer,
}

impl core::fmt::Debug for LockstepMemory {
    fn fmt(&self, formatter: &mut core::fmt::Formatter) -> core::fmt::Result {
        formatter.debug_struct("LockstepMemory").finish_non_exhaustive()
    }
}

/// The block of a lane.
struct LaneBlock {
    id: usize,
    decoder: BlockDecoder,
    /// Whether the lane has the current state of the block's MQ decoder, and has been given the current stripe.
    is_imported: bool,
}

/// A set of blocks that are being decoded. It is fastest if it is kept full, and if long blocks are added first.
pub struct LockstepBatch<'a> {
    simd: Simd,
    memory: &'a mut LockstepMemory,
    blocks: LaneArray<Option<LaneBlock>>,
    /// One bit for each lane that has a block.
    occupied_mask: u32,
    /// One bit for each lane that is decoding a stripe.
    running_mask: u32,
}

impl<'a> LockstepBatch<'a> {
    /// Returns an empty batch, or `None` if scalar code is faster for `block_count` blocks.
    pub fn new(simd: Simd, memory: &'a mut LockstepMemory, block_count: usize) -> Option<Self> {
        if simd.is_scalar() || block_count < MIN_BLOCK_COUNT as usize {
            return None;
        }
        memory.lanes.initialise();
        Some(Self { simd, memory, blocks: [const { None }; _], occupied_mask: 0, running_mask: 0 })
    }

    pub fn is_full(&self) -> bool {
        self.occupied_mask.count_ones() as usize == self.simd.byte_lane_count()
    }

    /// Adds `block`, which [`Self::finish_next`] will return with `id`. Returns `false` if the batch is full or the
    /// block is unsuitable for a lane.
    pub fn try_push(&mut self, id: usize, block: &LoadedPart1Block) -> bool {
        let has_suitable_width = (MIN_WIDTH..=MAX_WIDTH).contains(&block.decoder.params.shape.width());
        if self.is_full() || !has_suitable_width || block.decoder.state_range().end > SLOT_LEN {
            return false;
        }
        let lane = self.occupied_mask.trailing_ones() as usize;
        let slot = &mut self.memory.slots[lane];
        let segments_len = block.decoder.segments_len;
        slot[..segments_len].copy_from_slice(&block.memory[..segments_len]);
        let block = self.blocks[lane].insert(LaneBlock { id, decoder: block.decoder.clone(), is_imported: false });
        block.decoder.start(slot);
        self.occupied_mask |= 1 << lane;
        true
    }

    /// Decodes until any block is finished, and returns its `id` and the result of [`LoadedPart1Block::decode`].
    /// Returns `None` if the batch is empty.
    pub fn finish_next(&mut self) -> Option<(usize, Result<DecodedPart1Block<'_>, Error>)> {
        let (lane, result): (usize, Result<(), Error>) =
            dispatch_byte_lanes!(self.simd, backend => self.run_lanes(backend), else None)?;
        self.occupied_mask &= !(1 << lane);
        let LaneBlock { id, decoder, .. } = self.blocks[lane].as_mut()?;
        let LockstepMemory { slots, stripe_buffer, .. } = &mut *self.memory;
        Some((*id, result.and_then(|()| decoder.finish(self.simd, &mut slots[lane], stripe_buffer))))
    }

    /// Runs until a lane's block has failed or no longer needs the lane, and returns that lane.
    #[inline(always)]
    fn run_lanes<S: ByteLaneBackend>(&mut self, backend: S) -> Option<(usize, Result<(), Error>)> {
        while self.occupied_mask != 0 {
            let waiting_mask = self.occupied_mask & !self.running_mask;
            if waiting_mask == 0 {
                self.running_mask &= !self.memory.lanes.run_round(backend, self.memory.slots.as_flattened());
                continue;
            }
            let lane = waiting_mask.trailing_zeros() as usize % MAX_BYTE_LANES;
            match self.start_next_stripe(backend, lane) {
                Ok(true) => self.running_mask |= 1 << lane,
                result => return Some((lane, result.map(drop))),
            }
        }
        None
    }

    /// Stores the stripe that `lane` has decoded, if any, and advances its block to the next stripe for the lane.
    /// Returns `false` if there is none.
    #[inline(always)]
    fn start_next_stripe<S: ByteLaneBackend>(&mut self, backend: S, lane: usize) -> Result<bool, Error> {
        let Some(block) = &mut self.blocks[lane] else { return Ok(false) };
        let LockstepMemory { slots, lanes, stripe_buffer } = &mut *self.memory;
        let slot = &mut slots[lane];
        let has_enough_blocks = self.occupied_mask.count_ones() >= MIN_BLOCK_COUNT;
        while let Some(pass_type) = block.decoder.pass_type() {
            if block.is_imported || (has_enough_blocks && is_pass_suitable(&block.decoder, pass_type)) {
                let mut state = block.decoder.plane_state(slot);
                block.synchronise_lane(backend, lanes, lane, &mut state, pass_type);
                if has_enough_blocks && block.start_stripe(backend, lanes, lane, &state, pass_type) {
                    return Ok(true);
                }
                lanes.decoders.export::<S>(lane, &mut block.decoder, lane * SLOT_LEN);
                block.is_imported = false;
            }
            block.decoder.finish_pass(self.simd, slot, stripe_buffer)?;
        }
        Ok(false)
    }
}

impl LaneBlock {
    /// Stores the stripe that `lane` has decoded in `state`, or at the start of a pass, prepares `lane` for the pass.
    #[inline(always)]
    fn synchronise_lane<S: ByteLaneBackend>(
        &mut self,
        backend: S,
        lanes: &mut Lanes,
        lane: usize,
        state: &mut PlaneState,
        pass_type: PassType,
    ) {
        let decoder = &mut self.decoder;
        if !core::mem::replace(&mut self.is_imported, true) {
            lanes.decoders.import::<S>(lane, decoder, lane * SLOT_LEN);
            return lanes.scans.start_pass(lane, decoder.params.orientation, pass_type);
        }
        match pass_type {
            PassType::MagRef => state.store_magref_bits(backend, decoder.stripe, lanes.new_flags(lane)),
            _ => state.update_stripe(backend, decoder.stripe, lanes.new_flags(lane)),
        }
        decoder.stripe += 1;
    }

    /// Gives `lane` the next stripe of the pass that may have members. Returns `false` if there is none.
    #[inline(always)]
    fn start_stripe<S: ByteLaneBackend>(
        &mut self,
        backend: S,
        lanes: &mut Lanes,
        lane: usize,
        state: &PlaneState,
        pass_type: PassType,
    ) -> bool {
        let decoder = &mut self.decoder;
        while !decoder.is_pass_decoded() {
            let reader = match pass_type {
                PassType::MagRef => state.read_magref_codes(backend, decoder.stripe),
                _ => state.read_stripe(backend, decoder.stripe, decoder.params.style.is_causal()),
            };
            if lanes.start_stripe(backend, lane, &reader, state.shape.width(), pass_type) {
                return true;
            }
            decoder.stripe += 1;
        }
        false
    }
}

/// Whether a lane should decode the current pass of `decoder`.
#[inline(always)]
fn is_pass_suitable(decoder: &BlockDecoder, pass_type: PassType) -> bool {
    let shape = decoder.params.shape;
    let is_sparse = decoder.magref_member_count * MAX_SAMPLES_PER_MEMBER < shape.width() * shape.height();
    !(decoder.is_raw() || (pass_type == PassType::MagRef && is_sparse))
}
