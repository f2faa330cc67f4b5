//! The sequence of a block's coding passes. Decoding can stop and continue between any two stripes.

use super::codeword::locate_segment;
use super::contexts::{UNIFORM_CONTEXT, ZERO_CONTEXTS};
use super::mq::{ContextStates, MqDecoder, RawDecoder, Registers, SymbolDecoder};
use super::passes::{StripeBuffer, decode_magref};
use super::state::{self, PlaneState, StateLayout};
use super::{DecodedPart1Block, Part1BlockParams};
use crate::Simd;
use crate::block::{Coding, Error};
use crate::simd::{SimdBackend, dispatch_byte_lanes};
use crate::workspace::ALIGN;
use core::ops::Range;

/// The decisions that end each cleanup pass if the style has segmentation symbols (T.800 D.5).
const SEGMENTATION_SYMBOL: [bool; 4] = [true, false, true, false];

/// The kind of a coding pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PassType {
    Cleanup,
    SigProp,
    MagRef,
}

/// The progress of one block. Its `memory`, which each method receives, contains its unstuffed codeword segments and
/// then the [state](super::state) of its samples.
#[derive(Clone)]
pub struct BlockDecoder {
    pub params: Part1BlockParams,
    layout: StateLayout,
    pub segments_len: usize,
    /// The bit-plane of pass 0.
    top_plane: u32,
    /// The bit-plane of magnitude bit 0 in the state. Here bit-plane 0 is the sample's lowest bit, which may be a
    /// fractional bit.
    magnitude_shift: u32,
    pass_count: u32,
    pass: u32,
    pass_type: Option<PassType>,
    /// The result of [`Self::compute_bit_index`] for `pass`.
    bit_index: u32,
    /// The next stripe of `pass` to decode.
    pub stripe: usize,
    /// The number of decisions in the latest magnitude refinement pass.
    pub magref_member_count: usize,
    /// The current codeword segment's range in `memory`.
    pub segment: Range<usize>,
    /// The first pass after the current codeword segment.
    segment_end_pass: u32,
    pub registers: Registers,
    pub contexts: ContextStates,
}

impl BlockDecoder {
    /// Creates a decoder for `pass_count` passes, of which the first is the cleanup pass of bit-plane `top_plane`.
    pub fn new(params: Part1BlockParams, top_plane: u32, pass_count: u32, segments_len: usize) -> Self {
        // Some encoders signal passes below bit-plane 0. Those are ignored.
        let pass_count = pass_count.min(3 * top_plane + 1);
        let fraction_bits = u32::from(params.fraction_bits);
        // The bit below the last bit-plane is for the midpoint, unless it would be rounded away.
        let last_plane = top_plane - pass_count.saturating_sub(1).div_ceil(3);
        let magnitude_shift = (last_plane + fraction_bits).saturating_sub(1);
        Self {
            params,
            layout: StateLayout::new(params.shape, top_plane + fraction_bits + 1 - magnitude_shift),
            segments_len,
            top_plane,
            magnitude_shift,
            pass_count,
            pass: 0,
            pass_type: None,
            bit_index: 0,
            stripe: 0,
            magref_member_count: 0,
            segment: 0..0,
            segment_end_pass: 0,
            registers: Registers::INITIAL,
            contexts: ContextStates::INITIAL,
        }
    }

    /// Returns the range of the samples' state in `memory`.
    pub const fn state_range(&self) -> Range<usize> {
        let start = self.segments_len.next_multiple_of(ALIGN);
        start..start + self.layout.byte_len()
    }

    /// Prepares the first pass. `memory` must contain the codeword segments.
    pub fn start(&mut self, memory: &mut [u8]) {
        self.layout.initialise(&mut memory[self.state_range()]);
        self.start_pass(memory);
    }

    /// Returns the type of the current pass, or `None` after the last pass.
    #[inline(always)]
    pub const fn pass_type(&self) -> Option<PassType> {
        self.pass_type
    }

    /// Whether the current pass bypasses the MQ coder.
    pub const fn is_raw(&self) -> bool {
        self.params.style.is_raw(self.pass)
    }

    pub const fn is_pass_decoded(&self) -> bool {
        self.stripe == self.layout.stripe_count()
    }

    const fn compute_plane(&self, pass: u32) -> u32 {
        self.top_plane - pass.div_ceil(3)
    }

    /// Returns the index in the state of the magnitude bit that `pass` codes.
    const fn compute_bit_index(&self, pass: u32) -> u32 {
        self.compute_plane(pass) + self.params.fraction_bits as u32 - self.magnitude_shift
    }

    /// Returns the arrays of the current pass.
    #[inline(always)]
    pub fn plane_state<'m>(&self, memory: &'m mut [u8]) -> PlaneState<'m> {
        PlaneState::new(&mut memory[self.state_range().start..], self.layout, self.bit_index)
    }

    /// Returns the codeword segment and the arrays of the current pass.
    #[inline(always)]
    fn split_memory<'m>(&self, memory: &'m mut [u8]) -> (&'m [u8], PlaneState<'m>) {
        let (segments, state) = memory.split_at_mut(self.state_range().start);
        (&segments[self.segment.clone()], PlaneState::new(state, self.layout, self.bit_index))
    }

    fn start_pass(&mut self, memory: &[u8]) {
        if self.pass == self.pass_count {
            self.pass_type = None;
            return;
        }
        self.pass_type = Some([PassType::Cleanup, PassType::SigProp, PassType::MagRef][self.pass as usize % 3]);
        self.bit_index = self.compute_bit_index(self.pass);
        self.stripe = 0;
        if self.pass == self.segment_end_pass {
            self.segment_end_pass = self.params.style.segment_end(self.pass);
            self.segment = locate_segment(memory, self.segment.end);
            self.registers = Registers::INITIAL;
        }
    }

    /// Decodes the remaining stripes of the current pass, if any, in scalar code, and advances to the next pass.
    pub fn finish_pass(&mut self, simd: Simd, memory: &mut [u8], buffer: &mut StripeBuffer) -> Result<(), Error> {
        if self.pass_type() == Some(PassType::MagRef) {
            self.decode_magref(simd, memory);
        } else {
            dispatch_byte_lanes!(simd, backend => self.decode_stripes(backend, memory, buffer));
        }
        let style = self.params.style;
        // An encoder that truncates a block may also truncate its last segmentation symbol, as OpenJPEG sometimes does.
        let is_truncation_point = self.pass + 1 == self.pass_count && self.compute_plane(self.pass) > 0;
        if self.pass_type() == Some(PassType::Cleanup) && style.has_segmentation_symbols() && !is_truncation_point {
            let mut mq = MqDecoder::resume(self.registers, &memory[self.segment.clone()]);
            let state = self.contexts.get_mut(UNIFORM_CONTEXT);
            if SEGMENTATION_SYMBOL.into_iter().any(|expected| mq.decode_symbol(state) != expected) {
                return Err(Error::SegmentationSymbol);
            }
            self.registers = mq.suspend();
        }
        if style.resets_contexts() {
            self.contexts = ContextStates::INITIAL;
        }
        self.pass += 1;
        self.start_pass(memory);
        if self.pass_type() == Some(PassType::MagRef) {
            dispatch_byte_lanes!(simd, backend => self.prepare_magref(backend, memory, buffer));
        }
        Ok(())
    }

    /// Decodes the remaining stripes of a significance propagation or cleanup pass.
    #[inline(always)]
    fn decode_stripes<S: SimdBackend>(&mut self, backend: S, memory: &mut [u8], buffer: &mut StripeBuffer) {
        let (segment, mut state) = self.split_memory(memory);
        let width = self.params.shape.width();
        let zero_contexts = &ZERO_CONTEXTS[self.params.orientation as usize];
        let is_cleanup = self.pass_type() == Some(PassType::Cleanup);
        let is_raw = self.is_raw();
        for stripe in self.stripe..self.layout.stripe_count() {
            buffer.load(&state.read_stripe(backend, stripe, self.params.style.is_causal()), width);
            if is_raw {
                let mut raw = RawDecoder { segment, bit_position: self.registers.bit_position };
                buffer.decode_sigprop(width, zero_contexts, &mut self.contexts, &mut raw);
                self.registers.bit_position = raw.bit_position;
            } else {
                let mut mq = MqDecoder::resume(self.registers, segment);
                if is_cleanup {
                    buffer.decode_cleanup(width, zero_contexts, &mut self.contexts, &mut mq);
                } else {
                    buffer.decode_sigprop(width, zero_contexts, &mut self.contexts, &mut mq);
                }
                self.registers = mq.suspend();
            }
            state.update_stripe(backend, stripe, &buffer.new_flags);
        }
        if is_cleanup {
            state.clear_coded_flags(backend);
        }
    }

    /// Computes the members and the contexts of a magnitude refinement pass, which do not depend on its decisions.
    #[inline(always)]
    fn prepare_magref<S: SimdBackend>(&mut self, backend: S, memory: &mut [u8], buffer: &mut StripeBuffer) {
        let mut state = self.plane_state(memory);
        let width = self.params.shape.width();
        for stripe in 0..self.layout.stripe_count() {
            buffer.load(&state.read_stripe(backend, stripe, self.params.style.is_causal()), width);
            buffer.mark_neighbours(backend, stripe, width);
        }
        self.magref_member_count = state.update_magref_codes(backend, &buffer.has_neighbour);
    }

    /// Decodes the remaining stripes of a magnitude refinement pass.
    fn decode_magref(&mut self, simd: Simd, memory: &mut [u8]) {
        let (segment, mut state) = self.split_memory(memory);
        if self.is_raw() {
            // This pass ends its codeword segment, so its position is not needed afterwards.
            let mut raw = RawDecoder { segment, bit_position: self.registers.bit_position };
            return decode_magref(&mut state, self.stripe, &mut self.contexts, &mut raw);
        }
        // The loop is scalar code, but it benefits from the bit manipulation instructions of the SIMD levels.
        dispatch_byte_lanes!(simd, _backend => {
            let mut mq = MqDecoder::resume(self.registers, segment);
            decode_magref(&mut state, self.stripe, &mut self.contexts, &mut mq);
            self.registers = mq.suspend();
        });
    }

    /// Decodes all remaining passes in scalar code.
    pub fn finish<'m>(
        &mut self,
        simd: Simd,
        memory: &'m mut [u8],
        buffer: &mut StripeBuffer,
    ) -> Result<DecodedPart1Block<'m>, Error> {
        while self.pass_type().is_some() {
            self.finish_pass(simd, memory, buffer)?;
        }
        let last_pass = self.pass_count.saturating_sub(1);
        let state = &mut memory[self.state_range()];
        dispatch_byte_lanes!(simd, backend => {
            state::add_midpoints(state, self.layout, self.compute_bit_index(last_pass), last_pass % 3 == 1);
            state::transpose_magnitudes(backend, state, self.layout);
        });
        let coding = Coding {
            planes: self.params.bit_planes,
            cleanup_plane: (self.top_plane - last_pass / 3) as u8,
            passes: 1 + (last_pass % 3) as u8,
            causal: self.params.style.is_causal(),
        };
        Ok(DecodedPart1Block { simd, state, layout: self.layout, magnitude_shift: self.magnitude_shift, coding })
    }
}
