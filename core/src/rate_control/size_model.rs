//! Predicts the size of HT cleanup passes (T.814 7.3) from statistics of the coefficients' magnitudes.

use super::step_table::{F32_MANTISSA_BITS, MAX_STEP_INDEX, STEPS_PER_OCTAVE, StepIndex};
use crate::quantise::Subband;
use core::ops::{Add, Div, Mul, Sub};

/// Predicted sizes are in *units* of a sixteenth of a bit.
pub(super) const UNITS_PER_BYTE: u64 = 16 * 8;

/// Counts of what is significant in a set of code-blocks at one quantisation step.
#[derive(Clone, Copy, Debug, Default, bytemuck::Zeroable)]
pub(super) struct SignificanceCounts<N> {
    pub sample_count: N,
    /// The units by which the significant samples' exponents are below the exponent bounds of their quads.
    pub padding: N,
    pub quad_count: N,
    /// The quads that have a VLC codeword: those that are significant or have a significant neighbour.
    pub codeword_count: N,
    /// The sum of [`estimate_block_overhead`] over the significant blocks.
    pub block_overhead: N,
}

/// Returns the units that a significant block of `sample_count` samples takes at least: its part of the packet header,
/// the termination of its bit streams, and its MEL runs.
pub(super) const fn estimate_block_overhead(sample_count: u32) -> u32 {
    200 + 19 * sample_count.isqrt()
}

impl<N: Add<Output = N> + Sub<Output = N> + Mul<Output = N> + Div<Output = N> + From<u16>> SignificanceCounts<N> {
    /// Returns the predicted size in units. `magnitude_bits` is the total bit length of the significant magnitudes.
    ///
    /// The weights are a least-squares fit to the subbands of natural images, with an error of about 4%.
    #[inline(always)]
    pub fn predict_size(self, magnitude_bits: N) -> N {
        let magsgn = N::from(17) * magnitude_bits + N::from(27) * self.padding / N::from(16);
        let vlc = N::from(74) * self.quad_count + N::from(36) * self.codeword_count;
        magsgn + vlc + self.block_overhead - N::from(12) * self.sample_count
    }
}

impl SignificanceCounts<u64> {
    fn add(&mut self, other: &Self) {
        self.sample_count += other.sample_count;
        self.padding += other.padding;
        self.quad_count += other.quad_count;
        self.codeword_count += other.codeword_count;
        self.block_overhead += other.block_overhead;
    }
}

/// Selects the quads of a code-block that go into a [`Histogram`].
#[derive(Clone, Copy, Debug)]
pub struct QuadSampling {
    /// The raster index of the first sampled quad.
    pub(super) first: usize,
    /// The distance between sampled quads, and so the number of quads that each one represents.
    pub(super) interval: usize,
}

impl QuadSampling {
    /// Samples all quads.
    pub const EVERY_QUAD: Self = Self { first: 0, interval: 1 };

    /// About this many quads of a group are sampled, unless the interval would exceed `MAX_INTERVAL`.
    const TARGET_QUAD_COUNT: u64 = 512;
    const MAX_INTERVAL: u64 = 31;

    /// Returns the sampling for block `block_index` of a tile, in `subband` of an image of `sample_count` samples.
    pub fn new(sample_count: u64, subband: Subband, tile_index: u16, block_index: usize) -> Self {
        let quad_count = sample_count.unbounded_shr(2 * u32::from(subband.level) + 2);
        // An odd interval, and a start that differs between blocks, spread the sampled quads over all columns.
        let interval = (quad_count / Self::TARGET_QUAD_COUNT).min(Self::MAX_INTERVAL) as usize | 1;
        Self { first: (block_index + usize::from(tile_index)) % interval, interval }
    }
}

const BINS_PER_OCTAVE: usize = 8;
const STEPS_PER_BIN: StepIndex = STEPS_PER_OCTAVE / BINS_PER_OCTAVE as StepIndex;
const BIN_COUNT: usize = (MAX_STEP_INDEX / STEPS_PER_BIN) as usize;

/// Counts samples, quads and code-blocks by the coarsest step at which they are significant.
///
/// It takes the bits of an `f32` magnitude as its logarithm, with `F32_MANTISSA_BITS` fractional bits.
#[derive(Clone, Debug, bytemuck::Zeroable)]
pub struct Histogram {
    bins: [SignificanceCounts<u64>; BIN_COUNT],
}

impl Default for Histogram {
    fn default() -> Self {
        bytemuck::Zeroable::zeroed()
    }
}

impl Histogram {
    /// Returns the bin of a magnitude, given its logarithm. Magnitudes below 1 go to the first bin.
    #[inline(always)]
    fn bin_mut(&mut self, log: u32) -> &mut SignificanceCounts<u64> {
        let index = log.saturating_sub(1f32.to_bits()) >> (F32_MANTISSA_BITS - BINS_PER_OCTAVE.ilog2());
        &mut self.bins[index as usize % BIN_COUNT]
    }

    pub(super) fn add_block(&mut self, max_magnitude: f32, sample_count: u32) {
        self.bin_mut(max_magnitude.to_bits()).block_overhead += u64::from(estimate_block_overhead(sample_count));
    }

    /// Adds `count` quads with `magnitudes`. `max_above` is the largest magnitude of the adjacent samples above.
    #[inline(always)]
    pub(super) fn add_quad(&mut self, magnitudes: [f32; 4], max_above: f32, count: u64) {
        let logs = magnitudes.map(f32::to_bits);
        let log_above = max_above.to_bits();
        let max_log = logs.into_iter().fold(0, u32::max);
        // The exponent predictor of a quad is one less than the largest exponent above it (T.814 7.3).
        let exponent_bound = max_log.max(log_above - (1 << F32_MANTISSA_BITS));
        for log in logs {
            let counts = self.bin_mut(log);
            counts.sample_count += count;
            // Four fractional bits make sixteenths of a bit.
            counts.padding += count * u64::from((exponent_bound - log) >> (F32_MANTISSA_BITS - 4));
        }
        self.bin_mut(max_log).quad_count += count;
        self.bin_mut(max_log.max(log_above)).codeword_count += count;
    }

    /// Adds the counts of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.bins.iter_mut().zip(&other.bins).for_each(|(bin, other_bin)| bin.add(other_bin));
    }

    /// Returns the predicted size of the counted blocks at each step index.
    pub(super) fn to_size_curve(&self) -> SizeCurve {
        let mut curve = SizeCurve::default();
        let mut significant = SignificanceCounts::<u64>::default();
        let mut magnitude_bits = [0; BINS_PER_OCTAVE];
        for (index, bin) in self.bins.iter().enumerate().rev() {
            significant.add(bin);
            // Each significant sample has one bit more than it has at twice the step.
            let bits = &mut magnitude_bits[index % BINS_PER_OCTAVE];
            *bits += significant.sample_count;
            curve.sizes[index] = significant.predict_size(*bits).max(curve.sizes[index + 1]);
        }
        curve
    }
}

/// The predicted size of a set of code-blocks as a function of the step index.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct SizeCurve {
    /// The size at the first step index of each bin. Two zeros follow, for interpolation at `MAX_STEP_INDEX`.
    sizes: [u64; BIN_COUNT + 2],
}

impl Default for SizeCurve {
    fn default() -> Self {
        Self { sizes: [0; _] }
    }
}

impl SizeCurve {
    /// Returns the size in [units](UNITS_PER_BYTE), which never increases with `step_index`.
    pub fn size_at(&self, step_index: StepIndex) -> u64 {
        let bin = usize::from(step_index / STEPS_PER_BIN);
        let steps_into_bin = u64::from(step_index % STEPS_PER_BIN);
        let decrease = self.sizes[bin] - self.sizes[bin + 1];
        self.sizes[bin] - decrease * steps_into_bin / u64::from(STEPS_PER_BIN)
    }

    /// Adds the sizes of `other`.
    pub fn add(&mut self, other: &Self) {
        self.sizes.iter_mut().zip(&other.sizes).for_each(|(size, other_size)| *size += other_size);
    }

    /// Subtracts the sizes of `other`, which must have been added.
    pub fn subtract(&mut self, other: &Self) {
        self.sizes.iter_mut().zip(&other.sizes).for_each(|(size, other_size)| *size -= other_size);
    }
}

/// Returns the bits that a coded block of `data_len` bytes adds to the file, with an estimate of its part of the packet
/// header (T.800 B.10).
pub fn estimate_block_bits(data_len: usize) -> u64 {
    let Some(len_log2) = data_len.checked_ilog2() else { return 0 };
    let header_bits = 2 * u64::from(len_log2.max(2)) + 5;
    8 * data_len as u64 + header_bits
}
