//! Runs the checks of the fuzz targets on their seeds, with up to three bytes changed.

use fastrand::Rng;
use jphast_tests::fuzzing::{
    check_block, check_file, check_part1_file, check_playback, make_block_seeds, make_file_seeds, make_part1_seeds,
    make_playback_seeds,
};
use jphast_tests::random::{check_random_cases, choose};

/// Half of the changes go to this many leading bytes, which contain the headers.
const HEADER_LEN: usize = 230;

fn check_mutated_seeds(case_count: u64, seeds: &[Vec<u8>], check: fn(&[u8])) {
    let mutate_seed = |rng: &mut Rng| {
        let mut bytes = seeds[rng.usize(..seeds.len())].clone();
        for _ in 0..rng.u8(..4) {
            let end = if rng.bool() { bytes.len().min(HEADER_LEN) } else { bytes.len() };
            let byte = &mut bytes[rng.usize(..end)];
            let replacements = [*byte ^ 1 << rng.u8(..8), rng.u8(..), 0, 0xFF];
            *byte = choose(rng, &replacements);
        }
        bytes
    };
    check_random_cases(case_count, mutate_seed, |bytes, _| check(bytes));
}

#[test]
fn handles_previous_fuzzer_findings() {
    check_file(include_bytes!("../../vectors/findings/truncated-file-with-invalid-defaults"));
}

#[test]
fn handles_corrupted_files() {
    check_mutated_seeds(1500, &make_file_seeds(), check_file);
}

#[test]
fn handles_corrupted_part1_files() {
    check_mutated_seeds(400, &make_part1_seeds(), check_part1_file);
}

#[test]
fn handles_corrupted_files_in_playback() {
    check_mutated_seeds(1500, &make_playback_seeds(), check_playback);
}

#[test]
fn handles_corrupted_blocks() {
    check_mutated_seeds(1500, &make_block_seeds(), check_block);
}
