//! Packet headers (T.800 B.9 and B.10, with the segment lengths of T.814 Annex B).
//!
//! A header says which coding passes of which code-blocks its packet contains, and how long they are. The reader
//! supports any number of layers, and both HT and Part 1 code-blocks. The writer produces one layer of HT code-blocks.

mod bits;
mod block_state;
mod parsed;
#[cfg(feature = "part1")]
mod part1;
mod precinct_band;
mod read;
mod table_sizes;
mod tag_tree_reader;
mod tag_tree_writer;
mod write;

pub(crate) use bits::{HeaderBitReader, ReadAtFn};
pub use parsed::{BlockContribution, ParsedPackets, SegmentRanges};
pub(crate) use parsed::{BlockData, HtSet};
#[cfg(feature = "part1")]
pub(crate) use part1::Part1Block;
pub use precinct_band::PrecinctBand;
pub(crate) use read::PacketHeaderParser;
pub(crate) use table_sizes::HeaderTableSizes;
pub use tag_tree_writer::{NODES_PER_BLOCK, TagTreeNode};
pub use write::{BlockHeaderInfo, write_block_header, write_packet};
pub(crate) use write::{visit_included_blocks, write_packet_header, write_single_block_header};

/// The maximum number of bytes that the writer adds to a packet header for one code-block.
///
/// A block takes at most 2 x 14 bits in the tag trees, 30 bits for its zero bit-planes and 46 bits for its pass count
/// and lengths. Bit stuffing adds at most 1 bit for each 15.
pub const MAX_HEADER_LEN_PER_BLOCK: u64 = 14;

/// The initial value of Lblock, the base width of a code-block's length fields (T.800 B.10.7.1).
const INITIAL_LBLOCK: u8 = 3;

/// The number of coding passes in a complete HT set or Part 1 bit-plane. Passes count from the first cleanup pass.
const PASSES_PER_SET: u32 = 3;

/// An upper limit on the bit-planes of a subband: the maximum Mb (T.800 E.1) plus the maximum ROI shift.
const MAX_BIT_PLANES: u16 = 37 + 255;

/// One field of the codeword for the number of coding passes. It is all ones if another field follows.
#[derive(Clone, Copy)]
struct PassCountField {
    bit_count: u32,
    /// The number of passes if the field is 0.
    min_pass_count: u32,
}

impl PassCountField {
    const fn new(bit_count: u32, min_pass_count: u32) -> Self {
        Self { bit_count, min_pass_count }
    }

    #[inline(always)]
    const fn escape_value(self) -> u32 {
        (1 << self.bit_count) - 1
    }
}

/// The fields of the codewords in T.800 Table B.4.
const PASS_COUNT_FIELDS: [PassCountField; 5] = [
    PassCountField::new(1, 1),
    PassCountField::new(1, 2),
    PassCountField::new(2, 3),
    PassCountField::new(5, 6),
    PassCountField::new(7, 37),
];
