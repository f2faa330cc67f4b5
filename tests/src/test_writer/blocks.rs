//! Encodes a tile's code-blocks as other encoders may: with several HT sets, quality layers, placeholder passes and
//! regions of interest.

use super::packets::{BlockPasses, CodingPass};
use crate::images::TestImage;
use fastrand::Rng;
use jphast::{EncodeError, Simd};
use jphast_core::block::{AnyBlock, Block, Coding, Portable, SLOT_LEN, Segments, Shape};
use jphast_core::internal::pipeline::{Analysis, AnalysisStage, BlockSink, NullRowSink, QuantisedBlock, RowSource};
use jphast_core::internal::tile::Tile;
use jphast_core::{Arena, Layout};

struct ImageRows<'a> {
    image: &'a TestImage,
}

impl RowSource for ImageRows<'_> {
    fn row(&self, plane_index: usize, y: u32, bytes: std::ops::Range<usize>) -> &[u8] {
        let plane = self.image.planes()[plane_index];
        &bytemuck::cast_slice(&self.image.samples()[plane.offset + y as usize * plane.stride..])[bytes]
    }
}

struct CoefficientCollector {
    blocks: Vec<Vec<i32>>,
}

impl BlockSink for CoefficientCollector {
    fn put_block(&mut self, quantised: &QuantisedBlock) -> Result<(), EncodeError> {
        self.blocks[quantised.block_index] = match &quantised.block {
            AnyBlock::I16(block) => block.rows().flatten().map(|&value| value.into()).collect(),
            AnyBlock::I32(block) => block.rows().flatten().copied().collect(),
            AnyBlock::I64(_) => unreachable!("the test writer does not support 64-bit coefficients"),
        };
        Ok(())
    }
}

/// Returns the quantised coefficients of each block of `tile`.
fn compute_coefficients(image: &TestImage, tile: &Tile) -> Vec<Vec<i32>> {
    let stage = AnalysisStage::for_full_tile(Layout::planar::<i32>());
    let workspace_len = Analysis::arena_len(tile.resolutions.iter().copied(), &stage) + Arena::MAX_ALIGN_PADDING;
    let mut workspace = vec![0; workspace_len as usize];
    let mut collector = CoefficientCollector { blocks: vec![vec![]; tile.block_count() as usize] };
    let mut analysis = Analysis::new(tile, &stage, Simd::Scalar, &mut Arena::new(&mut workspace)).unwrap();
    analysis.run_to_row(u32::MAX, &ImageRows { image }, &mut collector, &mut NullRowSink).unwrap();
    collector.blocks
}

/// Encodes each block of `tile`. The last HT set of a block codes all its bit-planes.
pub fn encode_blocks(image: &TestImage, tile: &Tile, layer_count: u16, rng: &mut Rng) -> Vec<BlockPasses> {
    let mut coefficients = compute_coefficients(image, tile).into_iter();
    let mut blocks = Vec::new();
    for resolution in tile.resolutions {
        for band in resolution.bands() {
            for position in band.blocks.positions() {
                let rect = resolution.block_rect(band, position);
                let shape = Shape::new(rect.x.len() as usize, rect.y.len() as usize).unwrap();
                let mut values = coefficients.next().unwrap();
                // A random half of the coefficients belongs to the region of interest.
                values.iter_mut().for_each(|value| *value <<= resolution.roi_shift * rng.u16(..2));
                let block = Block::new(&values[..], shape, shape.width()).unwrap();
                let coding = Coding { causal: resolution.block_style.is_causal(), ..band.coding() };
                blocks.push(encode_ht_sets(&block, coding, layer_count, rng));
            }
        }
    }
    blocks
}

/// Encodes up to four coarse HT sets, some of them empty, and then the set for `final_coding`. Assigns the passes to
/// random layers.
fn encode_ht_sets(block: &Block<&[i32]>, final_coding: Coding, layer_count: u16, rng: &mut Rng) -> BlockPasses {
    let coarse_set_count = rng.u8(..final_coding.planes.min(5)) * rng.u8(..2);
    let mut passes = Vec::new();
    for cleanup_plane in (0..=coarse_set_count).rev() {
        let is_final = cleanup_plane == 0;
        let coding = Coding { cleanup_plane, passes: if is_final { 1 } else { 3 }, ..final_coding };
        let mut slot = [0; SLOT_LEN];
        let segments = if is_final || rng.bool() {
            Portable::new().encode(block, coding, &mut slot).unwrap()
        } else {
            Segments::default()
        };
        let (sigprop, magref) = segments.refinement[0].split_at(rng.usize(..=segments.refinement[0].len()));
        passes.extend([segments.cleanup, sigprop, magref].map(Vec::from).into_iter().take(coding.passes.into()));
    }

    // The packet with the first non-empty cleanup pass must not contain a later cleanup pass. If there is a later one,
    // the passes before `split_index` go in layers before `split_layer`.
    let first_cleanup_index = passes.iter().position(|bytes| !bytes.is_empty());
    let mut split_index = 0;
    let mut split_layer = 0;
    if let Some(index) = first_cleanup_index.filter(|index| index + 3 < passes.len()) {
        if layer_count == 1 {
            return encode_ht_sets(block, final_coding, layer_count, rng);
        }
        split_index = index + rng.usize(1..=3);
        split_layer = rng.u16(1..layer_count);
    }
    let choose_layer = |index| rng.u16(if index < split_index { 0..split_layer } else { split_layer..layer_count });
    let mut layers: Vec<_> = (0..passes.len()).map(choose_layer).collect();
    layers.sort_unstable();
    if first_cleanup_index.is_none() {
        // A block of zeros may signal any number of placeholder passes.
        passes.truncate(rng.usize(..=passes.len()));
    }
    BlockPasses {
        zero_bit_planes: (final_coding.planes - 1 - coarse_set_count).into(),
        passes: layers.into_iter().zip(passes).map(|(layer, bytes)| CodingPass { layer, bytes }).collect(),
    }
}
