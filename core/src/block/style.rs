//! The code-block style of COD and COC (T.800 Table A.19, as T.814 extends it).

/// The code-block style byte, which selects a component's block coder and its options.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct BlockStyle(pub u8);

/// The block coder that a component uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum BlockCoderType {
    /// The block coder of JPEG 2000 Part 1 (T.800 Annex D).
    Part1,
    /// The HT block coder (T.814 clause 7).
    Ht,
    /// Each code-block uses one of the two.
    Mixed,
}

impl BlockCoderType {
    /// Returns `part1`, `ht` or `mixed`.
    pub const fn name(self) -> &'static str {
        ["part1", "ht", "mixed"][self as usize]
    }
}

const BYPASS: u8 = 0x01;
const RESET_CONTEXTS: u8 = 0x02;
const TERMINATE_EACH_PASS: u8 = 0x04;
const CAUSAL: u8 = 0x08;
const SEGMENTATION_SYMBOLS: u8 = 0x20;
const HT: u8 = 0x40;
const MIXED: u8 = 0x80;

/// In bypass mode, the ten passes of the first four bit-planes form one MQ codeword segment (T.800 D.6).
const FIRST_BYPASS_PASS: u32 = 10;

impl BlockStyle {
    /// Returns the style of a component that has only HT code-blocks.
    pub const fn ht(is_causal: bool) -> Self {
        Self(HT | if is_causal { CAUSAL } else { 0 })
    }

    /// Whether T.814 allows this combination: the mixed flag requires the HT flag, and excludes bypass and termination
    /// on each pass.
    pub const fn is_valid(self) -> bool {
        self.0 & MIXED == 0 || self.0 & (HT | BYPASS | TERMINATE_EACH_PASS) == HT
    }

    /// Returns the block coder that the HT and mixed flags select.
    #[inline]
    pub const fn coder_type(self) -> BlockCoderType {
        match self.0 & (HT | MIXED) {
            0 => BlockCoderType::Part1,
            HT => BlockCoderType::Ht,
            _ => BlockCoderType::Mixed,
        }
    }

    /// See [`Coding::causal`](super::Coding::causal).
    #[inline]
    pub const fn is_causal(self) -> bool {
        self.0 & CAUSAL != 0
    }

    /// Whether a Part 1 block's context states are reset after each coding pass.
    pub const fn resets_contexts(self) -> bool {
        self.0 & RESET_CONTEXTS != 0
    }

    /// Whether each Part 1 cleanup pass ends with the segmentation symbol 1010 (T.800 D.5).
    pub const fn has_segmentation_symbols(self) -> bool {
        self.0 & SEGMENTATION_SYMBOLS != 0
    }

    /// Whether the Part 1 coding pass with index `pass` bypasses the MQ coder. Pass 0 is the first cleanup pass.
    pub const fn is_raw(self, pass: u32) -> bool {
        self.0 & BYPASS != 0 && pass >= FIRST_BYPASS_PASS && !pass.is_multiple_of(3)
    }

    /// Returns the index of the first Part 1 coding pass after the codeword segment that contains `pass`, or
    /// `u32::MAX` if all passes form one segment.
    pub const fn segment_end(self, pass: u32) -> u32 {
        match self.0 & (TERMINATE_EACH_PASS | BYPASS) {
            0 => u32::MAX,
            BYPASS if pass < FIRST_BYPASS_PASS => FIRST_BYPASS_PASS,
            // A raw significance propagation pass and the following refinement pass form one segment.
            BYPASS if pass % 3 == 1 => pass + 2,
            _ => pass + 1,
        }
    }
}
