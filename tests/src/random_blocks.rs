//! Random code-blocks, for [`crate::random::check_random_cases`].

use crate::blocks::{BlockSamples, OwnedSegments};
use crate::random::choose;
use fastrand::Rng;
use jphast_core::block::{BlockDecodeJob, Coding, Portable, SLOT_LEN, Shape};

/// The distribution of the coefficients in a block.
#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    /// Magnitudes of every bit length.
    LogUniform,
    /// Mostly zeros, which exercise the MEL coder.
    Sparse,
    /// Clusters of small values and of zeros, with rare outliers.
    Clustered,
    /// The maximum magnitude, or one less.
    Saturated,
    /// Negative powers of two, whose MagSgn bits are all ones and need the most bit stuffing.
    AllOnes,
    /// A short periodic pattern. Some patterns fill the VLC or MEL stream with ones.
    Periodic,
}

impl Distribution {
    const ALL: [Self; 6] =
        [Self::LogUniform, Self::Sparse, Self::Clustered, Self::Saturated, Self::AllOnes, Self::Periodic];
}

/// The parameters that determine a code-block and its coding.
#[derive(Clone, Debug)]
pub struct RandomBlock {
    /// The width and the height.
    pub shape: Shape,
    /// The number of arbitrary samples between two rows.
    pub padding: usize,
    /// The distribution of the coefficients.
    pub distribution: Distribution,
    /// The seed of the coefficients.
    pub seed: u64,
    /// The bit-planes and passes to code.
    pub coding: Coding,
}

impl RandomBlock {
    /// Returns a block of `shape` with 1 to `max_bit_planes` bit-planes.
    pub fn new(rng: &mut Rng, shape: Shape, max_bit_planes: u8) -> Self {
        let bit_planes = rng.u8(1..=max_bit_planes);
        let cleanup_plane_limit = choose(rng, &[1, 4, 31]);
        let cleanup_plane = rng.u8(..cleanup_plane_limit) % bit_planes;
        let passes = if cleanup_plane == 0 { 1 } else { rng.u8(1..=3) };
        Self {
            shape,
            padding: if rng.bool() { 0 } else { rng.usize(..70) },
            distribution: choose(rng, &Distribution::ALL),
            seed: rng.u64(..),
            coding: Coding { planes: bit_planes, cleanup_plane, passes, causal: rng.bool() },
        }
    }

    /// Generates the coefficients.
    pub fn generate_samples(&self) -> BlockSamples {
        let Self { shape, coding: Coding { planes: bit_planes, .. }, .. } = *self;
        let mut rng = Rng::with_seed(self.seed);
        let stride = shape.width() + self.padding;
        let max_magnitude = (1u32 << bit_planes) - 1;
        let period = rng.usize(1..9);
        let pattern: Vec<_> = (0..period).map(|_| rng.u32(..=max_magnitude) >> rng.u8(..=bit_planes)).collect();
        let sparsity = 1 << rng.u32(1..9);
        let power_of_two = 1 << rng.u8(..bit_planes);
        let generate_value = |index: usize| {
            let x = index % stride;
            let y = index / stride;
            let log_uniform = rng.u32(..=max_magnitude) >> rng.u8(..bit_planes);
            let magnitude = match self.distribution {
                _ if x >= shape.width() => return rng.i32(..),
                Distribution::LogUniform => log_uniform,
                Distribution::Sparse => log_uniform * u32::from(rng.u32(..sparsity) == 0),
                Distribution::Clustered if rng.u32(..500) == 0 => log_uniform,
                Distribution::Clustered => max_magnitude & rng.u32(..1 << ((x / 9 + y / 5) % 4 * 2)),
                Distribution::Saturated => max_magnitude - (max_magnitude & rng.u32(..2)),
                Distribution::AllOnes => return -power_of_two * i32::from(rng.u32(..sparsity) != 0),
                Distribution::Periodic => pattern[(x + 2 * y) % period],
            };
            if rng.bool() { magnitude as i32 } else { -(magnitude as i32) }
        };
        let len = stride * (shape.height() - 1) + shape.width();
        BlockSamples { values: (0..len).map(generate_value).collect(), shape, stride }
    }

    /// Encodes the block with the portable coder.
    pub fn encode(&self) -> OwnedSegments {
        Portable::new().encode(&self.generate_samples().block(), self.coding, &mut [0; SLOT_LEN]).unwrap().into()
    }

    /// Returns a job that decodes `segments` with this block's shape and coding.
    pub fn to_job<'a>(&self, segments: &'a OwnedSegments) -> BlockDecodeJob<'a> {
        segments.to_job(self.coding, self.shape)
    }
}

/// Returns any valid shape. Sides that equal the nominal size, or are one less, are as likely as all others.
pub fn random_shape(rng: &mut Rng) -> Shape {
    let width_log2 = if rng.bool() { 6 } else { rng.u32(2..=10) };
    let [width, height] = [1 << width_log2, 4096 >> width_log2].map(|nominal| match rng.u8(..3) {
        0 => nominal,
        1 => nominal - 1,
        _ => rng.usize(1..=nominal),
    });
    Shape::new(width, height).unwrap()
}

/// Returns 1 to 39 blocks. As in a subband, most fit in one nominal shape; a few have unrelated shapes.
pub fn random_batch(rng: &mut Rng, max_bit_planes: u8) -> Vec<RandomBlock> {
    let nominal = random_shape(rng);
    let block_count = rng.usize(1..40);
    let generate_block = |_| {
        let shape = match rng.u8(..31) {
            0 => random_shape(rng),
            1..=15 => nominal,
            _ => Shape::new(rng.usize(1..=nominal.width()), rng.usize(1..=nominal.height())).unwrap(),
        };
        RandomBlock::new(rng, shape, max_bit_planes)
    };
    (0..block_count).map(generate_block).collect()
}
