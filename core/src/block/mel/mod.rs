//! MEL, the adaptive run-length code for binary symbols (T.814 7.3.3).
//!
//! The coder has a state from 0 to 12, which selects an exponent `E`:
//!
//! | Codeword | Symbols | Next state |
//! |---|---|---|
//! | `1` | a complete run: `2^E` zeros | one higher |
//! | `0`, then `r` in `E` bits | `r` zeros and a one | one lower |
//!
//! Bits fill bytes from the most significant. The byte after 0xFF has a stuffing bit at the top.

mod byte_reader;
mod reader;
mod tables;
mod writer;

pub(super) use byte_reader::MelByteReader;
pub use reader::MelReader;
pub(super) use tables::RunState;
pub(super) use writer::MelWriter;

use crate::simd::unrolled;

const MAX_STATE: u32 = 12;

/// Returns the exponent `E` of `state`.
#[inline(always)]
const fn run_exponent(state: u32) -> u32 {
    // One nibble for each state, from the lowest, so that the table fits in a register.
    const EXPONENTS: u64 = 0x5_4332_2211_1000;
    if usize::BITS == 64 {
        (EXPONENTS >> (4 * state)) as u32 & 7
    } else {
        // Avoids a variable 64-bit shift on 32-bit targets.
        const TABLE: &[u8; 16] = &unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => {
            (EXPONENTS >> (4 * i)) as u8 & 7
        });
        TABLE[state as usize % 16] as u32 & 7
    }
}

/// Returns the state after a complete run, or after a run that ends with a one.
#[inline(always)]
const fn next_state(state: u32, is_complete_run: bool) -> u32 {
    let increment = is_complete_run & (state < MAX_STATE);
    let decrement = !is_complete_run & (state > 0);
    state + increment as u32 - decrement as u32
}

/// A MEL codeword. Its first bit is bit `len - 1` of `bits`.
pub(super) struct MelCodeword {
    pub bits: u32,
    pub len: u32,
}

/// Returns the codeword for a complete run, or else for `zero_count` zeros and a one. Has no branch.
#[inline(always)]
const fn encode_run(is_complete_run: bool, zero_count: u32, exponent: u32) -> MelCodeword {
    let incomplete_mask = (is_complete_run as u32).wrapping_sub(1);
    MelCodeword { bits: zero_count & incomplete_mask | is_complete_run as u32, len: (exponent & incomplete_mask) + 1 }
}

/// Returns the number of data bits in the byte after `previous`.
#[inline(always)]
pub(super) fn next_byte_bit_count(previous: u8) -> u32 {
    8 - u32::from(previous == 0xFF)
}

#[cfg(test)]
mod tests {
    use super::{MelReader, MelWriter};

    /// Runs of zeros from 0 to 63 symbols long, which reach every state.
    const SYMBOL_WORDS: [u64; 6] = [0x8000_0000_0001_00FF, 0, 0, 1 << 63, 0x0F00_1000_0080_0421, u64::MAX];

    fn encode_with(write: impl FnOnce(&mut MelWriter)) -> [u8; 64] {
        let mut bytes = [0; 64];
        let mut writer = MelWriter::new(&mut bytes);
        write(&mut writer);
        let (last_byte, _) = writer.terminate_run();
        writer.finish(Some(last_byte));
        bytes
    }

    fn write_each_symbol(writer: &mut MelWriter) {
        for word in SYMBOL_WORDS {
            (0..64).for_each(|bit| if word >> bit & 1 == 1 { writer.write_run(0) } else { writer.write_zeros(1) });
        }
    }

    #[test]
    fn all_write_methods_produce_the_same_bytes() {
        let expected = encode_with(write_each_symbol);
        let by_runs = encode_with(|writer| SYMBOL_WORDS.into_iter().for_each(|word| writer.write_symbols(word, 64)));
        assert_eq!(by_runs, expected);
        assert_eq!(encode_with(|writer| writer.write_symbol_words(SYMBOL_WORDS.into_iter())), expected);
    }

    #[test]
    fn reader_returns_the_written_symbols() {
        let bytes = encode_with(write_each_symbol);
        let mut reader = MelReader::new(&bytes);
        for expected in SYMBOL_WORDS {
            assert_eq!(reader.read_symbols(32), expected as u32);
            assert_eq!(reader.read_symbols(32), (expected >> 32) as u32);
        }
    }
}
