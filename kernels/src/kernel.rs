//! The list of kernels, with the entry point name and the thread mapping of each.

use crate::{THREADS_PER_BLOCK, WARP_SIZE};

/// Declares [`Kernel`], given the name of each entry point and the threads of one of its workers.
macro_rules! kernels {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal, $threads:expr;)+) => {
        /// The kernels, in launch order. Each takes the address of the batch's memory, the
        /// [`BatchParams`](crate::BatchParams), and the worker count as a `u32`. A worker is one warp or one thread.
        ///
        /// Each wavelet variant has a separate entry point, because a kernel needs the registers of its largest
        /// variant, and the register count limits the number of resident warps.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kernel {
            $($(#[$doc])+ $variant),+
        }

        impl Kernel {
            const ALL: &[Self] = &[$(Self::$variant),+];
            /// The kernels in `ENCODE_PTX`.
            pub const ENCODE: &[Self] = Self::ALL.split_at(Self::ReadQuads as usize).0;
            /// The kernels in `DECODE_PTX`.
            pub const DECODE: &[Self] = Self::ALL.split_at(Self::ReadQuads as usize).1;

            /// Returns the name of the entry point in the PTX.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }

            /// Returns the number of thread blocks for `worker_count` workers.
            pub const fn thread_block_count(self, worker_count: u32) -> u32 {
                match self {
                    $(Self::$variant => worker_count.div_ceil(THREADS_PER_BLOCK / $threads)),+
                }
            }
        }
    };
}

kernels! {
    /// Level shift (T.800 G.1) and one level of the 5/3 wavelet (T.800 F.4). One warp for each region of an
    /// [`AnalysisJob`](crate::AnalysisJob), with four columns in each lane.
    Transform53 = "transform_53", WARP_SIZE;
    /// [`Self::Transform53`] on three components, with the RCT (T.800 G.2).
    Transform53Colour = "transform_53_colour", WARP_SIZE;
    /// [`Self::Transform53`] with the 9/7 wavelet and quantisation (T.800 Annex E).
    Transform97 = "transform_97", WARP_SIZE;
    /// [`Self::Transform97`] on three components, with the ICT (T.800 G.3).
    Transform97Colour = "transform_97_colour", WARP_SIZE;
    /// The HT passes (T.814 Annex F), except MEL and stream termination. One warp for each block; a lane has a pair of
    /// quads in the cleanup pass, and 4x4 samples in SigProp and MagRef.
    CodeBlocks = "code_blocks", WARP_SIZE;
    /// MEL coding and stream termination (T.814 Annex F), which are serial. One thread for each block.
    FinishBlocks = "finish_blocks", 1;
    /// The tag-tree nodes (T.800 B.10.2). One thread for each block, which updates the nodes above its leaf.
    BuildTagTrees = "build_tag_trees", 1;
    /// Each block's bits of the packet header (T.800 B.10). One thread for each block.
    CodeHeaders = "code_headers", 1;
    /// Concatenates and stuffs the header bits (T.800 B.10.1). One warp for each packet, with a block in each lane.
    JoinHeaders = "join_headers", WARP_SIZE;
    /// Copies the packets (T.800 B.9) to the output. One warp for each block, then one for each packet header.
    Gather = "gather", WARP_SIZE;

    /// MEL and VLC (T.814 7.3), which are serial. One warp for each 32 [`HtSetJob`](crate::HtSetJob)s, with a block in
    /// each lane. No block may be empty.
    ReadQuads = "read_quads", WARP_SIZE;
    /// MagSgn (T.814 7.3), or zeros for an empty block. One warp for each block, with a quad of one row in each lane.
    ReadMagSgn = "read_magsgn", WARP_SIZE;
    /// SigProp and MagRef (T.814 7.4, 7.5). One warp for each non-empty block, with 4x4 samples in each lane.
    RefineBlocks = "refine_blocks", WARP_SIZE;
    /// One level of the inverse 5/3 wavelet (T.800 F.3) in 16 bits. One warp for each region of a
    /// [`SynthesisJob`](crate::SynthesisJob), with four columns in each lane.
    Synthesise53Short = "synthesise_53_short", WARP_SIZE;
    /// The inverse 5/3 wavelet and RCT in 16 bits, on three components.
    Synthesise53ShortColour = "synthesise_53_short_colour", WARP_SIZE;
    /// The inverse 5/3 wavelet in 32 bits.
    Synthesise53 = "synthesise_53", WARP_SIZE;
    /// The inverse 5/3 wavelet and RCT in 32 bits, on three components.
    Synthesise53Colour = "synthesise_53_colour", WARP_SIZE;
    /// Dequantisation and the inverse 9/7 wavelet.
    Synthesise97 = "synthesise_97", WARP_SIZE;
    /// Dequantisation and the inverse 9/7 wavelet and ICT, on three components.
    Synthesise97Colour = "synthesise_97_colour", WARP_SIZE;
}
