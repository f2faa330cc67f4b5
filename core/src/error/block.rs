//! The errors of the block coders.

/// The reason why a code-block cannot be encoded or decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(
        "invalid code-block size {width}x{height}: expected sides of 1 to 1024 that, rounded up to powers of two, \
         cover at most 4096 samples"
    )]
    Shape { width: usize, height: usize },
    #[error("`stride` must be at least the code-block width, got {stride}")]
    Stride { stride: usize },
    #[error("`samples` has {len} elements, expected at least `stride * (height - 1) + width`")]
    TooFewSamples { len: usize },
    #[error("the number of magnitude bit-planes must be 1 to {max}, got {planes}")]
    Planes { planes: u8, max: u8 },
    #[error("`passes` must be 1 to 3, got {passes}")]
    Passes { passes: u8 },
    #[error("`cleanup_plane` must be less than `planes`, and at least 1 if `passes` is 2 or 3, got {plane}")]
    CleanupPlane { plane: u8 },
    #[error("a magnitude exceeds the code-block's {planes} magnitude bit-planes")]
    Magnitude { planes: u8 },
    #[error("invalid cleanup segment: Lcup is {lcup}, expected 2 to 65534")]
    CleanupLength { lcup: usize },
    #[error("invalid cleanup segment: Scup is {scup}, expected 2 to min(Lcup = {lcup}, 4079)")]
    SuffixLength { scup: usize, lcup: usize },
    #[error("invalid refinement segment: Lref is {lref}, expected at most 2046")]
    RefinementLength { lref: usize },
    #[error("the code-block's codeword segments exceed the maximum supported length")]
    SegmentLength,
    #[error("invalid cleanup segment: a sample outside the code-block is significant")]
    OutsideBlock,
    #[error("truncated cleanup segment: the MagSgn or VLC stream ends before the last quad")]
    Exhausted,
    #[error("the zero bit-plane count must be less than the subband's number of magnitude bit-planes")]
    ZeroPlanes,
    #[error("invalid segmentation symbol after a cleanup pass, expected 1010")]
    SegmentationSymbol,
}
