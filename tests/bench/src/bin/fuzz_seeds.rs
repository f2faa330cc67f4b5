//! Writes the seed inputs of each fuzz target to a subdirectory of CORPUS: `fuzz_seeds CORPUS`.

use jphast_tests::fuzzing::{make_block_seeds, make_file_seeds, make_part1_seeds, make_playback_seeds};

fn main() -> std::io::Result<()> {
    let corpus_directory = std::path::PathBuf::from(std::env::args_os().nth(1).expect("usage: fuzz_seeds CORPUS"));
    let targets = [
        ("file", make_file_seeds()),
        ("block", make_block_seeds()),
        ("classic", make_part1_seeds()),
        ("playback", make_playback_seeds()),
    ];
    for (target_name, seeds) in targets {
        let directory = corpus_directory.join(target_name);
        std::fs::create_dir_all(&directory)?;
        for (index, seed) in seeds.iter().enumerate() {
            std::fs::write(directory.join(format!("seed-{index}")), seed)?;
        }
    }
    Ok(())
}
