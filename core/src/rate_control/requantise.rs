//! Encodes buffered code-blocks with a coarser step than the one that they were quantised with.

use super::buffered_block::REQUANTISED_LEN;
use super::{BlockCoefficients, StepIndex, StepTable};
use crate::block::{self, Coding, Segments};
use crate::{Arena, EncodeError, Simd, WorkspaceTooSmall};

/// How to requantise and encode the blocks of one group.
#[derive(Clone, Copy, Debug)]
pub struct Requantisation {
    /// The factor for the buffered coefficients, which is at most 1.
    pub ratio: f32,
    /// The bit-planes and passes to encode.
    pub coding: Coding,
}

impl Requantisation {
    /// Returns the parameters that encode all bit-planes of a group at `step_index`.
    pub fn new(step_table: &StepTable, group_index: usize, step_index: StepIndex) -> Self {
        let bit_planes = step_table.step_at(group_index, step_index).bit_planes();
        Self {
            ratio: step_table.requantisation_ratio(group_index, step_index),
            coding: Coding::lossless(bit_planes.max(1)),
        }
    }
}

/// A block encoder with a buffer for the requantised coefficients.
pub struct RequantisingEncoder<'w> {
    simd: Simd,
    encoder: block::Encoder<'w>,
    buffer: &'w mut [i32; REQUANTISED_LEN],
}

impl<'w> RequantisingEncoder<'w> {
    /// Returns the bytes that [`Self::new`] takes from its arena.
    pub const fn arena_len(simd: Simd) -> u64 {
        block::Encoder::arena_len(simd) + Arena::allocation_len::<i32>(REQUANTISED_LEN as u64)
    }

    /// Creates an encoder for any number of blocks.
    ///
    /// # Errors
    /// If `arena` has fewer than [`Self::arena_len`] bytes.
    pub fn new(simd: Simd, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        Ok(Self { simd, encoder: block::Encoder::new(simd, arena)?, buffer: &mut arena.allocate(1)?[0] })
    }

    /// Returns the coded segments of a block, which are empty if no coefficient remains significant.
    ///
    /// # Errors
    /// If a requantised magnitude exceeds the bit-planes of `requantisation.coding`.
    pub fn encode_block(
        &mut self,
        coefficients: BlockCoefficients,
        requantisation: Requantisation,
    ) -> Result<Segments<'_>, EncodeError> {
        let BlockCoefficients { block, words, .. } = coefficients;
        let Requantisation { ratio, coding } = requantisation;
        if !block.is_significant_at(ratio) || coding.cleanup_plane >= coding.planes {
            return Ok(Segments::default());
        }
        let requantised = block.requantise(self.simd, words, ratio, coding.planes, self.buffer);
        Ok(self.encoder.encode_any(&requantised, coding)?)
    }
}
