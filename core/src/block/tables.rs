//! The CxtVLC (T.814 Annex C) and U-VLC codes, and the tables that every coder derives from them at compile time.
//!
//! In each 4-bit pattern (`rho`, `e_k`, `e_1`), bit `n` is sample `n` of the quad, counted down the columns.

use crate::simd::LOOKUP_PAGE_LEN;

/// The entries of 8 contexts, and at least one unused entry.
const LOOKUP_TABLE_LEN: usize = (8 * QUAD_STATE_COUNT + 1).next_multiple_of(LOOKUP_PAGE_LEN);

/// One row of `cxtvlc.csv`.
#[derive(Clone, Copy)]
struct CxtVlcRow {
    /// 0 for the first row of quads, 1 for the rest.
    table_index: usize,
    context: usize,
    rho: usize,
    u_off: usize,
    e_k: usize,
    e_1: usize,
    bits: usize,
    len: usize,
}

const CXTVLC_ROWS: &[CxtVlcRow] = &{
    let text = include_bytes!("cxtvlc.csv");
    // A header line and 802 rows of 8 decimal fields.
    let mut rows = [[0; 8]; 803];
    let mut offset = 0;
    let mut field = 0;
    while offset < text.len() {
        match text[offset] {
            b',' | b'\n' => field += 1,
            digit @ b'0'..=b'9' => {
                rows[field / 8][field % 8] = 10 * rows[field / 8][field % 8] + (digit - b'0') as usize
            }
            _ => {}
        }
        offset += 1;
    }
    let blank = CxtVlcRow { table_index: 0, context: 0, rho: 0, u_off: 0, e_k: 0, e_1: 0, bits: 0, len: 0 };
    let mut codewords = [blank; 802];
    let mut i = 0;
    while i < codewords.len() {
        let [table_index, context, rho, u_off, e_k, e_1, bits, len] = rows[i + 1];
        codewords[i] = CxtVlcRow { table_index, context, rho, u_off, e_k, e_1, bits, len };
        i += 1;
    }
    codewords
};

/// The number of quad states in the encoder. A state has one base-3 digit for each sample: 0 if it is insignificant, 2
/// if its exponent equals U_q and u_q > 0 (the pattern `eps`), and otherwise 1.
pub(super) const QUAD_STATE_COUNT: usize = 81;

/// Interprets the four bits of `pattern` as base-3 digits.
pub(super) const fn to_ternary(pattern: usize) -> usize {
    (pattern & 1) + 3 * (pattern >> 1 & 1) + 9 * (pattern >> 2 & 1) + 27 * (pattern >> 3)
}

/// The CxtVLC encoding tables for the first quad row and for the other rows.
///
/// The index is `QUAD_STATE_COUNT * c_q + to_ternary(rho) + to_ternary(eps)`, and an entry is
/// `codeword << 8 | length << 4 | e_k`. Unused entries are 0, which is an empty codeword.
pub(super) const VLC_ENCODE_TABLES: &[[u16; LOOKUP_TABLE_LEN]; 2] = &{
    let mut tables = [[0u16; LOOKUP_TABLE_LEN]; 2];
    let mut i = 0;
    while i < 16 * CXTVLC_ROWS.len() {
        let row = CXTVLC_ROWS[i / 16];
        let eps = i % 16;
        if eps & !row.rho == 0 && (eps != 0) == (row.u_off == 1) && eps & row.e_k == row.e_1 {
            let state = to_ternary(row.rho) + to_ternary(eps);
            let entry = &mut tables[row.table_index][QUAD_STATE_COUNT * row.context + state];
            // If several rows match, the one with the most bits in `e_k` gives the fewest VLC and MagSgn bits in total.
            if row.e_k.count_ones() >= (*entry & 15).count_ones() {
                *entry = (row.bits << 8 | row.len << 4 | row.e_k) as u16;
            }
        }
        i += 1;
    }
    tables
};

/// The fields of a [`VLC_DECODE_TABLES`] entry.
pub(super) mod entry {
    /// The codeword's length.
    pub const LEN_MASK: u32 = 7;
    /// A U-VLC code follows.
    pub const U_OFF_MASK: u32 = 8;
    /// The bit position of the quad's contribution to the next quad's context, and of the context in a table index.
    pub const CONTEXT_SHIFT: u32 = 7;
    /// The bit position of `rho`.
    pub const RHO_SHIFT: u32 = 10;
    /// The bit position of the sample states, `rho + e_k + e_1` in two bits for each sample: 0 if it is insignificant,
    /// 1 if it is significant, and 2 or 3 if its top MagSgn bit is also known to be 0 or 1.
    pub const STATES_SHIFT: u32 = 24;
}

/// The CxtVLC decoding tables for the first quad row and for the other rows, indexed by `c_q << 7 | next 7 bits`.
pub(super) const VLC_DECODE_TABLES: &[[u32; 1024]; 2] = &{
    let mut tables = [[0; 1024]; 2];
    let mut i = 0;
    while i < CXTVLC_ROWS.len() {
        let CxtVlcRow { table_index: table, context, rho, u_off, e_k, e_1, bits, len } = CXTVLC_ROWS[i];
        let mut states = 0;
        let mut n = 0;
        while n < 4 {
            states |= ((rho >> n & 1) + (e_k >> n & 1) + (e_1 >> n & 1)) << (2 * n);
            n += 1;
        }
        let fields = len
            | (u_off * entry::U_OFF_MASK as usize)
            | compute_left_context(table == 0, rho) << entry::CONTEXT_SHIFT
            | rho << entry::RHO_SHIFT
            | states << entry::STATES_SHIFT;
        // Fill every index whose low `len` bits are the codeword.
        let mut index = bits;
        while index < 128 {
            tables[table][context << entry::CONTEXT_SHIFT | index] = fields as u32;
            index += 1 << len;
        }
        i += 1;
    }
    tables
};

/// Returns the contribution of a quad with the significance pattern `rho` to the context of the quad to its right.
///
/// In the first row it is the complete context, `(sigma0 | sigma1) + 2 * sigma2 + 4 * sigma3`. In other rows it is
/// `2 * (sigma2 | sigma3)`.
pub(super) const fn compute_left_context(is_first_row: bool, rho: usize) -> usize {
    if is_first_row { rho >> 1 | rho & 1 } else { ((rho > 3) as usize) << 1 }
}

/// A U-VLC prefix. The coded value is `base + suffix + 4 * extension`, where the extension is present only for values
/// of [`Self::MIN_EXTENDED_VALUE`] and above.
#[derive(Clone, Copy)]
pub(super) struct UVlcPrefix {
    pub bits: u8,
    pub len: u8,
    pub base: u8,
    pub suffix_len: u8,
}

impl UVlcPrefix {
    /// The empty prefix of a quad with u_q = 0.
    pub const NONE: Self = Self { bits: 0, len: 0, base: 0, suffix_len: 0 };

    /// The minimum value that has a 4-bit extension. It exceeds every exponent of 32-bit data.
    pub const MIN_EXTENDED_VALUE: u32 = 33;

    /// Returns the prefix that codes `u`.
    pub const fn from_value(u: u32) -> Self {
        match u {
            0 => Self::NONE,
            1 => Self { bits: 0b1, len: 1, base: 1, suffix_len: 0 },
            2 => Self { bits: 0b10, len: 2, base: 2, suffix_len: 0 },
            3 | 4 => Self { bits: 0b100, len: 3, base: 3, suffix_len: 1 },
            _ => Self { bits: 0b000, len: 3, base: 5, suffix_len: 5 },
        }
    }

    /// Decodes the prefix in the low 3 of `bits`. Its number of trailing zeros identifies it.
    pub const fn from_bits(bits: u32) -> Self {
        Self::from_value([1, 2, 3, 5][(bits | 8).trailing_zeros() as usize])
    }

    /// Returns the 1-bit code for `u` = 1 or 2 in the second quad of a first-row pair whose first quad has u_q > 2.
    pub const fn single_bit(u: u32) -> Self {
        Self { bits: u as u8 - 1, len: 1, base: u as u8, suffix_len: 0 }
    }
}
