//! Writes packets (T.800 B.10, T.814 Annex B) and sorts them by progression (T.800 B.12). It follows the standards
//! directly, without regard for speed, and shares no code with the core's packet reader.

use jphast::Order;
use jphast_core::internal::tile::{Resolution, Tile};
use std::collections::HashMap;
use std::ops::Range;

#[derive(Default)]
struct HeaderBits {
    bits: Vec<bool>,
}

impl HeaderBits {
    /// Appends the low `bit_count` bits of `value`, most significant first.
    fn put(&mut self, value: usize, bit_count: u32) {
        self.bits.extend((0..bit_count).rev().map(|bit| value >> bit & 1 == 1));
    }

    /// Packs the bits, with a stuffed zero bit after each 0xFF byte (T.800 B.10.1).
    fn into_bytes(self) -> Vec<u8> {
        let mut bits = self.bits.into_iter().peekable();
        let mut bytes = Vec::new();
        while bits.peek().is_some() || bytes.last() == Some(&0xFF) {
            let bit_count = if bytes.last() == Some(&0xFF) { 7 } else { 8 };
            bytes.push((0..bit_count).fold(0, |byte, _| byte << 1 | u8::from(bits.next().unwrap_or(false))));
        }
        bytes
    }
}

/// What the decoder knows about a tag tree node.
#[derive(Default)]
struct NodeState {
    lower_bound: usize,
    is_known: bool,
}

/// A tag tree encoder (T.800 B.10.2).
#[derive(Default)]
struct TagTree {
    /// The position and the value of each leaf.
    leaves: Vec<([u32; 2], usize)>,
    /// Indexed by level and position.
    states: HashMap<(u32, [u32; 2]), NodeState>,
}

impl TagTree {
    /// Codes the value of `leaf`, or that it is at least `threshold`.
    fn encode(&mut self, leaf: [u32; 2], threshold: usize, bits: &mut HeaderBits) {
        let max_coordinate = self.leaves.iter().flat_map(|&(position, _)| position).max().unwrap();
        let root_level = (max_coordinate + 1).next_power_of_two().ilog2();
        let mut parent_bound = 0;
        for level in (0..=root_level).rev() {
            let ancestor = |[x, y]: [u32; 2]| [x >> level, y >> level];
            let descendants = self.leaves.iter().filter(|&&(position, _)| ancestor(position) == ancestor(leaf));
            let value = descendants.map(|&(_, value)| value).min().unwrap();
            let state = self.states.entry((level, ancestor(leaf))).or_default();
            state.lower_bound = state.lower_bound.max(parent_bound);
            while state.lower_bound < threshold && !state.is_known {
                state.is_known = state.lower_bound == value;
                state.lower_bound += usize::from(!state.is_known);
                bits.put(state.is_known.into(), 1);
            }
            parent_bound = state.lower_bound;
        }
    }
}

/// A coding pass and the quality layer that contains it.
pub struct CodingPass {
    pub layer: u16,
    pub bytes: Vec<u8>,
}

/// All coding passes of a code-block.
pub struct BlockPasses {
    pub zero_bit_planes: usize,
    pub passes: Vec<CodingPass>,
}

/// The passes that one length field of a packet header covers.
struct LengthField {
    pass_count: usize,
    len: usize,
}

impl BlockPasses {
    /// Returns the first layer that includes the block, or `usize::MAX` if none does.
    fn first_layer(&self) -> usize {
        self.passes.first().map_or(usize::MAX, |pass| pass.layer.into())
    }

    fn is_included(&self, layer: u16) -> bool {
        self.passes.iter().any(|pass| pass.layer == layer)
    }

    /// Placeholder passes have one field together with the first cleanup pass, and so has MagRef with SigProp.
    fn compute_length_fields(&self, layer: u16) -> Vec<LengthField> {
        let first_cleanup_index = self.passes.iter().position(|pass| !pass.bytes.is_empty()).unwrap_or(usize::MAX);
        let mut fields: Vec<LengthField> = Vec::new();
        for (index, pass) in self.passes.iter().enumerate().filter(|(_, pass)| pass.layer == layer) {
            match fields.last_mut() {
                Some(field) if index <= first_cleanup_index || index % 3 == 2 => {
                    field.pass_count += 1;
                    field.len += pass.bytes.len();
                }
                _ => fields.push(LengthField { pass_count: 1, len: pass.bytes.len() }),
            }
        }
        fields
    }

    /// Codes the number of passes (T.800 Table B.4) and their lengths (T.800 B.10.7).
    fn encode_lengths(&self, layer: u16, lblock: &mut u32, bits: &mut HeaderBits) {
        let fields = self.compute_length_fields(layer);
        match fields.iter().map(|field| field.pass_count).sum() {
            1 => bits.put(0, 1),
            2 => bits.put(0b10, 2),
            count @ 3..=5 => bits.put(0b1100 + count - 3, 4),
            count @ 6..=36 => bits.put(0b1111 << 5 | (count - 6), 9),
            count => bits.put(0x1FF << 7 | (count - 37), 16),
        }
        while fields.iter().any(|field| field.len >> (*lblock + field.pass_count.ilog2()) > 0) {
            *lblock += 1;
            bits.put(1, 1);
        }
        bits.put(0, 1);
        for field in fields {
            bits.put(field.len, *lblock + field.pass_count.ilog2());
        }
    }
}

/// A packet without SOP and EPH markers.
pub struct Packet {
    pub header: Vec<u8>,
    pub body: Vec<u8>,
}

struct PrecinctBlock<'a> {
    /// Relative to the precinct's first block.
    position: [u32; 2],
    coded: &'a BlockPasses,
    lblock: u32,
}

/// The header coding state of one subband of a precinct.
#[derive(Default)]
struct BandState<'a> {
    inclusion: TagTree,
    zero_bit_planes: TagTree,
    blocks: Vec<PrecinctBlock<'a>>,
}

impl BandState<'_> {
    fn write_layer(&mut self, layer: u16, bits: &mut HeaderBits, body: &mut Vec<u8>) {
        for PrecinctBlock { position, coded, lblock } in &mut self.blocks {
            let is_included = coded.is_included(layer);
            if coded.first_layer() < layer.into() {
                bits.put(is_included.into(), 1);
            } else {
                self.inclusion.encode(*position, usize::from(layer) + 1, bits);
                if is_included {
                    self.zero_bit_planes.encode(*position, usize::MAX, bits);
                }
            }
            if is_included {
                coded.encode_lengths(layer, lblock, bits);
                body.extend(coded.passes.iter().filter(|pass| pass.layer == layer).flat_map(|pass| &pass.bytes));
            }
        }
    }
}

/// Returns the packet of each layer of the precinct at `position`.
fn write_precinct(
    resolution: &Resolution,
    position: [u32; 2],
    blocks: &[BlockPasses],
    layer_count: u16,
) -> Vec<Packet> {
    let mut bands = Vec::new();
    for band in resolution.bands() {
        let area = resolution.blocks_in_precinct(band, position);
        let mut state = BandState::default();
        for [x, y] in area.positions() {
            let coded = &blocks[band.block_index([x, y])];
            let position = [x - area.x.start, y - area.y.start];
            state.inclusion.leaves.push((position, coded.first_layer()));
            state.zero_bit_planes.leaves.push((position, coded.zero_bit_planes));
            state.blocks.push(PrecinctBlock { position, coded, lblock: 3 });
        }
        bands.push(state);
    }
    let write_packet = |layer| {
        let mut bits = HeaderBits::default();
        let mut body = Vec::new();
        let has_passes = bands.iter().flat_map(|band| &band.blocks).any(|block| block.coded.is_included(layer));
        // A packet without passes may be marked as empty, or may exclude each block. Use both forms.
        let is_non_empty = has_passes || layer % 3 == 1;
        bits.put(is_non_empty.into(), 1);
        if is_non_empty {
            bands.iter_mut().for_each(|band| band.write_layer(layer, &mut bits, &mut body));
        }
        Packet { header: bits.into_bytes(), body }
    };
    (0..layer_count).map(write_packet).collect()
}

/// A progression order volume: an entry of a POC marker segment (T.800 A.6.6).
pub struct Volume {
    pub resolutions: Range<u8>,
    pub components: Range<u16>,
    pub layer_end: u16,
    pub order: Order,
}

impl Volume {
    fn contains(&self, resolution: &Resolution, layer: u16) -> bool {
        self.resolutions.contains(&resolution.index)
            && self.components.contains(&resolution.component)
            && layer < self.layer_end
    }
}

/// Returns all packets of `tile`, in the order that `volumes` specify.
pub fn write_packets(tile: &Tile, blocks: &[BlockPasses], layer_count: u16, volumes: &[Volume]) -> Vec<Packet> {
    let mut keyed_packets = Vec::new();
    for resolution in tile.resolutions {
        for position in resolution.precincts.positions() {
            // The precinct's position on the reference grid.
            let [x, y] = [(0, tile.rect.x), (1, tile.rect.y)].map(|(axis, tile_span)| {
                let size_log2 = resolution.precinct_size_log2[axis] + resolution.reduction;
                let size = u64::from(resolution.format().subsampling[axis]) << size_log2;
                (u64::from(position[axis]) * size).max(tile_span.start.into())
            });
            for (layer, packet) in (0..).zip(write_precinct(resolution, position, blocks, layer_count)) {
                let volume_index = volumes.iter().position(|volume| volume.contains(resolution, layer)).unwrap();
                let [l, r, c] = [layer, resolution.index.into(), resolution.component].map(u64::from);
                let key = match volumes[volume_index].order {
                    Order::Lrcp => [l, r, c, y, x],
                    Order::Rlcp => [r, l, c, y, x],
                    Order::Rpcl => [r, y, x, c, l],
                    Order::Pcrl => [y, x, c, r, l],
                    Order::Cprl => [c, y, x, r, l],
                };
                keyed_packets.push(((volume_index, key), packet));
            }
        }
    }
    keyed_packets.sort_by_key(|&(key, _)| key);
    keyed_packets.into_iter().map(|(_, packet)| packet).collect()
}
