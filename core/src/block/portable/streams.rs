//! The second stage of the cleanup pass encoder: one loop for each stream writes the bits of a [`QuadBatch`].

use super::quad_batch::{BATCH_QUADS, QuadBatch, batch_capacity};
use super::word_writer::WordStream;
use crate::block::bits::{BACKWARD, FORWARD};
use crate::block::mel::MelWriter;
use crate::block::quad::{BitString, QuadEntry, UVlcTable};
use crate::block::segment::{CleanupStreams, SCUP_NIBBLE, split_slot};

/// The number of zeros before each MEL symbol of 1 in a batch. A pair has at most three symbols.
pub(super) type MelRuns = [u16; 128];

/// The state of the three streams, without the borrow of their slot.
#[derive(Debug)]
pub(super) struct StreamStates {
    magsgn: WordStream<FORWARD>,
    vlc: WordStream<BACKWARD>,
    mel: MelWriter<'static>,
    /// The number of MEL symbols of 0 that have not been passed to `mel`.
    pub mel_zero_count: u32,
}

impl StreamStates {
    /// Starts the streams in `slot`.
    #[inline(always)]
    pub fn new(slot: &mut [u8]) -> Self {
        let streams = CleanupStreams::new(slot);
        Self {
            magsgn: WordStream { len: streams.magsgn.len, pending: BitString::EMPTY },
            vlc: WordStream { len: streams.vlc.len, pending: SCUP_NIBBLE },
            mel: streams.mel.with_region(&mut []),
            mel_zero_count: 0,
        }
    }

    /// Writes the first `pair_count` pairs of `batch`.
    #[inline(always)]
    pub fn write_batch<T>(
        &mut self,
        batch: &QuadBatch,
        pair_count: usize,
        is_first_row: bool,
        runs: &mut MelRuns,
        slot: &mut [u8],
    ) {
        let [magsgn_region, mel_region, vlc_region] = split_slot(slot);
        let pairs = &batch.entries.as_chunks().0[..pair_count];
        self.write_magsgn::<T>(batch, 2 * pair_count, magsgn_region);
        let has_mel_symbols = self.write_vlc::<T>(pairs, is_first_row, vlc_region);
        if has_mel_symbols || is_first_row {
            let run_count = self.find_mel_runs::<T>(pairs, is_first_row, runs);
            self.write_mel(&runs[..run_count], mel_region);
        }
    }

    #[inline(never)]
    fn write_magsgn<T>(&mut self, batch: &QuadBatch, quad_count: usize, region: &mut [u8]) {
        self.magsgn.append(region, |writer| {
            // Each window has the parts of one quad at multiples of the capacity, and needs no bounds checks.
            let windows = batch.magsgn_parts.windows(2 * BATCH_QUADS - batch_capacity::<T>() + 1);
            for (&lens, parts) in batch.magsgn_lens[..quad_count].iter().zip(windows) {
                for n in 0..size_of::<T>() {
                    let remaining_lens = lens >> (8 * n);
                    if remaining_lens == 0 {
                        break;
                    }
                    writer.write_code(BitString { bits: parts[n * batch_capacity::<T>()], len: remaining_lens & 0xFF });
                }
            }
        });
    }

    /// Returns whether an entry has a MEL symbol.
    #[inline(never)]
    fn write_vlc<T>(&mut self, pairs: &[[QuadEntry; 2]], is_first_row: bool, region: &mut [u8]) -> bool {
        let mut all_fields = 0;
        self.vlc.append(region, |writer| {
            for &pair @ [left, right] in pairs {
                let [_, u_code] = look_up_u_codes::<T>(pair, is_first_row);
                writer.write_code(left.vlc_codeword().concat(right.vlc_codeword().concat(u_code)));
                all_fields |= bytemuck::cast::<_, u32>(left) | bytemuck::cast::<_, u32>(right);
            }
        });
        QuadEntry::has_mel_symbols([bytemuck::cast(all_fields); 2])
    }

    /// Converts the MEL symbols of `pairs` to `runs`, and returns the number of runs.
    #[inline(never)]
    fn find_mel_runs<T>(&mut self, pairs: &[[QuadEntry; 2]], is_first_row: bool, runs: &mut MelRuns) -> usize {
        let mut zero_count = self.mel_zero_count;
        let mut run_count = 0;
        let mut add_symbol = |zero_count: &mut u32, symbol: BitString| {
            if symbol.bits != 0 {
                runs[run_count % runs.len()] = core::mem::take(zero_count) as u16;
                run_count += 1;
            } else {
                *zero_count += symbol.len;
            }
        };
        for &pair @ [left, right] in pairs {
            if QuadEntry::has_mel_symbols(pair) {
                add_symbol(&mut zero_count, left.mel_symbol());
                add_symbol(&mut zero_count, right.mel_symbol());
            }
            if is_first_row {
                add_symbol(&mut zero_count, look_up_u_codes::<T>(pair, true)[0]);
            }
            zero_count += 2 * right.skipped_pair_count();
        }
        self.mel_zero_count = zero_count;
        run_count
    }

    #[inline(never)]
    fn write_mel(&mut self, runs: &[u16], region: &mut [u8]) {
        let mut writer = self.mel.with_region(region);
        runs.iter().for_each(|&zero_count| writer.write_run(zero_count.into()));
        self.mel = writer.with_region(&mut []);
    }

    /// Whether no quad so far is significant. The first VLC codeword always belongs to a significant quad.
    pub fn is_empty(&self) -> bool {
        self.vlc.len == 1 && self.vlc.pending.len == SCUP_NIBBLE.len
    }

    /// Returns the streams in `slot`, with all pending bits and symbols written.
    #[inline(always)]
    pub fn into_streams(self, slot: &mut [u8]) -> CleanupStreams<'_> {
        let [magsgn_region, mel_region, vlc_region] = split_slot(slot);
        let mut mel = self.mel.with_region(mel_region);
        mel.write_zeros(self.mel_zero_count);
        CleanupStreams {
            magsgn: self.magsgn.into_bit_writer(magsgn_region),
            mel,
            vlc: self.vlc.into_bit_writer(vlc_region),
        }
    }
}

/// Returns the MEL symbol and the U-VLC bits of a pair of quads with samples of type `T`.
#[inline(always)]
fn look_up_u_codes<T>([left, right]: [QuadEntry; 2], is_first_row: bool) -> [BitString; 2] {
    // u_q is less than the number of bits in a sample.
    match size_of::<T>() {
        2 => UVlcTable::<16>::TABLE.get(is_first_row, [left.u(), right.u()]),
        _ => UVlcTable::<32>::TABLE.get(is_first_row, [left.u(), right.u()]),
    }
}
