//! The sizes of the encoder's buffers and of its output.
//!
//! They are `const fn`, so that firmware can use them as array lengths.

use super::Setup;
use super::lifting::{LINE_LEN, count_slots};
use super::packet_order::OrderEntry;
use super::packet_queue::PacketQueue;
use super::packets::PACKET_HEADER_CAPACITY;
use super::rate_model::RateModel;
use super::transform::ResolutionBuffer;
use crate::block::{self, Portable, SUFFIX_CAPACITY, compute_max_data_len};
use crate::config::CAMERA_BLOCK_WIDTH;
use crate::packet::MAX_HEADER_LEN_PER_BLOCK;
use crate::quantise::{Orientation, Subband, count_reversible_bit_planes};
use crate::tile::Resolution;
use crate::wavelet::{STEPS_53, STEPS_97};
use crate::{Arena, Container, Simd};

/// The geometry and the buffer sizes of one resolution of a component.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct ResolutionLayout {
    pub width: u32,
    pub height: u32,
    /// 1 in the lowest resolution, and otherwise 3.
    pub band_count: u32,
    /// The number of coefficients that are stored for a row of one subband.
    pub band_stride: u32,
    pub block_height: u32,
    pub precinct_rows_per_stripe: u32,
    /// The number of subband rows that are encoded together.
    pub batch_row_count: u32,
    /// The number of subband rows that can be stored.
    pub row_capacity: u32,
    /// The number of lines in the tiles of the lifting filter.
    pub line_count: u32,
}

impl ResolutionLayout {
    pub const fn is_lowest(&self) -> bool {
        self.band_count == 1
    }

    /// Returns the number of coefficients that are stored for the subbands.
    pub const fn bands_len(&self) -> u32 {
        self.row_capacity * self.band_count * self.band_stride
    }

    /// Returns the width and the height of the largest subband.
    pub const fn band_size(&self) -> [u32; 2] {
        if self.is_lowest() { [self.width, self.height] } else { [self.width.div_ceil(2), self.height.div_ceil(2)] }
    }

    const fn stripe_packet_count(&self) -> u32 {
        self.band_size()[0].div_ceil(CAMERA_BLOCK_WIDTH) * self.precinct_rows_per_stripe
    }
}

/// The sums of the buffer sizes of all resolutions.
pub(super) struct BufferSizes {
    pub line_count: u64,
    pub bands_len: u64,
    pub stripe_packet_count: u64,
    /// An upper bound on the total length of the packets of one stripe.
    max_stripe_len: u64,
}

impl Setup {
    /// Returns the length of the workspace that [`Encoder::new`](super::Encoder::new) requires. It does not depend on
    /// the sample values, and on the height only through the rate that a limit allows.
    pub const fn workspace_len(&self, simd: Simd) -> usize {
        if self.check().is_err() {
            return 0;
        }
        let sizes = self.sum_buffer_sizes();
        let resolution_count = self.resolution_count() as u64;
        let tables_len = Arena::allocation_len::<Resolution>(resolution_count)
            + Arena::allocation_len::<ResolutionBuffer>(resolution_count)
            + Arena::allocation_len::<OrderEntry>(sizes.stripe_packet_count);
        let block_coder_len =
            if simd.is_scalar() { Arena::allocation_len::<Portable>(1) } else { block::Encoder::arena_len(simd) };
        let coefficient_len = if self.has_i16_coefficients() { 2 } else { 4 };
        let coefficients_len = Arena::allocation_len::<u8>(sizes.line_count * LINE_LEN as u64 * coefficient_len)
            + Arena::allocation_len::<u8>(sizes.bands_len * coefficient_len)
            + Arena::allocation_len::<u8>(
                self.count_quantised_quad_rows(simd) * 2 * CAMERA_BLOCK_WIDTH as u64 * coefficient_len,
            );
        let total_len = Arena::MAX_ALIGN_PADDING
            + Arena::allocation_len::<u8>(self.max_headers_len())
            + Arena::allocation_len::<u8>(self.metadata_capacity as u64)
            + tables_len
            + block_coder_len
            + coefficients_len
            + Arena::allocation_len::<u8>(self.packet_capacity())
            + Arena::allocation_len::<RateModel>(self.has_rate_control() as u64)
            + if self.is_reversible() { 0 } else { PacketQueue::arena_len(self) };
        total_len as usize
    }

    /// Returns an upper bound on the length of an encoded frame, for any sample values.
    pub const fn max_output_len(&self) -> u64 {
        if self.check().is_err() {
            return 0;
        }
        let max_headers_len = self.max_headers_len() + self.metadata_capacity as u64;
        let max_len = max_headers_len + self.stripe_count() as u64 * self.sum_buffer_sizes().max_stripe_len;
        match self.limit {
            Some(limit) if limit < max_len => limit,
            _ => max_len,
        }
    }

    /// Returns an upper bound on the total length of the boxes, the main header, the tile-part header and EOC.
    pub(super) const fn max_headers_len(&self) -> u64 {
        let boxes_len = if matches!(self.container, Container::Codestream) { 0 } else { 128 };
        // With 9/7, every component has a QCC segment.
        boxes_len + if self.is_reversible() { 192 } else { 320 }
    }

    pub(super) const fn has_rate_control(&self) -> bool {
        self.limit.is_some() || !self.is_reversible()
    }

    pub(super) const fn lifting_step_count(&self) -> usize {
        if self.is_reversible() { STEPS_53 } else { STEPS_97 }
    }

    /// Returns the number of resolutions of all components.
    pub(super) const fn resolution_count(&self) -> usize {
        self.pixels.component_count() * (self.select_levels() as usize + 1)
    }

    #[inline(never)]
    pub(super) const fn sum_buffer_sizes(&self) -> BufferSizes {
        let mut sizes = BufferSizes { line_count: 0, bands_len: 0, stripe_packet_count: 0, max_stripe_len: 0 };
        let mut index = 0;
        while index < self.resolution_count() {
            let layout = self.resolution_layout(index);
            let packet_count = layout.stripe_packet_count() as u64;
            let block_size = [CAMERA_BLOCK_WIDTH, layout.block_height];
            let max_block_len = self.compute_max_block_len(layout.band_size()[0], block_size);
            sizes.line_count += layout.line_count as u64;
            sizes.bands_len += layout.bands_len() as u64;
            sizes.stripe_packet_count += packet_count;
            sizes.max_stripe_len +=
                packet_count * layout.band_count as u64 * (max_block_len + MAX_HEADER_LEN_PER_BLOCK + 1);
            index += 1;
        }
        sizes
    }

    /// `index` counts by component, and then from the lowest resolution up.
    #[inline(never)]
    pub(super) const fn resolution_layout(&self, index: usize) -> ResolutionLayout {
        let levels = self.select_levels() as u32;
        let reduction = levels - index as u32 % (levels + 1);
        let is_lowest = reduction == levels;
        let band_shift = reduction + !is_lowest as u32;
        let [horizontal_subsampling, vertical_subsampling] = self.pixels.subsampling(index / (levels as usize + 1));
        let width = self.width.div_ceil(horizontal_subsampling << reduction);
        let tile_count = width.div_ceil(LINE_LEN as u32);
        // The luma of 4:2:0 has two rows for each row of a stripe.
        let rate = self.pixels.max_subsampling()[1] / vertical_subsampling;
        let stripe_height = self.select_stripe() as u32;
        let band_height = stripe_height >> band_shift;
        let block_height = if band_height < self.max_block_height() { band_height } else { self.max_block_height() };
        let precinct_rows_per_stripe = rate * band_height / block_height;
        // With 5/3, a stripe is complete when the lowest resolutions are, which need these input rows.
        let input_row_count = rate * (stripe_height + (1 << levels) - 1);
        ResolutionLayout {
            width,
            height: self.height.div_ceil(vertical_subsampling << reduction),
            band_count: if is_lowest { 1 } else { 3 },
            band_stride: tile_count * (LINE_LEN as u32 >> !is_lowest as u32),
            block_height,
            precinct_rows_per_stripe,
            batch_row_count: if self.is_reversible() { block_height * precinct_rows_per_stripe } else { block_height },
            // Each level outputs `(n - 1) / 2` rows for `n` input rows.
            row_capacity: if self.is_reversible() { ((input_row_count + 1) >> band_shift) - 1 } else { block_height },
            // An extra tile holds the symmetric extension at the right edge.
            line_count: if is_lowest { 0 } else { (tile_count + 1) * count_slots(self.lifting_step_count()) as u32 },
        }
    }

    /// Returns the maximum number of magnitude bit-planes that a block can use.
    const fn max_bit_planes(&self) -> u8 {
        let depth = self.depth + self.pixels.has_colour_transform() as u8;
        let highest_gain_subband = Subband { level: self.select_levels(), orientation: Orientation::HH, index: 0 };
        // The finest 9/7 step, that of LL after four levels at quality 100, is above 2^-5.
        let bit_planes =
            if self.is_reversible() { count_reversible_bit_planes(depth, highest_gain_subband) } else { depth + 6 };
        if self.has_i16_coefficients() && bit_planes > 15 { 15 } else { bit_planes }
    }

    /// Returns an upper bound on the length of a block of `block_size` in a subband that is `band_width` wide.
    const fn compute_max_block_len(&self, band_width: u32, [block_width, block_height]: [u32; 2]) -> u64 {
        let width = if band_width < block_width { band_width } else { block_width };
        // Complete quads need no allowance for the edges of the block, only for its termination.
        compute_max_data_len(
            [width.next_multiple_of(2), block_height.next_multiple_of(2)],
            [0, 0],
            self.max_bit_planes(),
        ) + 8
    }

    /// Returns the length of the packet buffer, which is also enough for the headers. The block coder's scratch space
    /// holds the MEL and VLC streams of the last block, so that block needs space only for its MagSgn stream.
    pub(super) const fn packet_capacity(&self) -> u64 {
        let block_size = [CAMERA_BLOCK_WIDTH, self.max_block_height()];
        let max_block_len = self.compute_max_block_len(self.width.div_ceil(2), block_size);
        let quad_bits = 4 * (self.max_bit_planes() as u64 + 1);
        let max_magsgn_len = max_block_len * quad_bits / (quad_bits + 24) + 8;
        (PACKET_HEADER_CAPACITY + SUFFIX_CAPACITY) as u64 + 2 * max_block_len + max_magsgn_len
    }

    /// Returns the number of rows of quads in the block coder's input buffer: a block for the vector coder, and one for
    /// the portable coder, which reads lossless coefficients in place.
    pub(super) const fn count_quantised_quad_rows(&self, simd: Simd) -> u64 {
        if simd.is_scalar() { self.has_rate_control() as u64 } else { self.max_block_height() as u64 / 2 }
    }
}
