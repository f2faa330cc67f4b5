//! Runs third-party PTX from other compilers on the simulator, and compares each kernel with a Rust implementation.

mod cosmo;
mod harness;
mod lammps;
mod mist;
mod qmcpack;

use harness::{Harness, corpus_directory};

/// Each module checks its own files with [`Harness::assert_every_entry_ran`], so only an entire file could be missed.
#[test]
#[ignore = "needs JPHAST_DATA"]
fn covers_every_file_in_corpus() {
    let entries = std::fs::read_dir(corpus_directory()).unwrap();
    let file_names = entries.filter_map(|entry| entry.unwrap().file_name().into_string().ok());
    let mut ptx_files: Vec<_> = file_names.filter(|name| name.ends_with(".ptx")).collect();
    ptx_files.sort();
    let tested_files = [&[cosmo::PTX_FILE, lammps::PTX_FILE, mist::PTX_FILE][..], &qmcpack::PTX_FILES].concat();
    assert_eq!(ptx_files, tested_files);
    let kernel_count: usize = ptx_files.iter().map(|name| Harness::load(name).module.entries().count()).sum();
    assert_eq!(kernel_count, 15);
}
