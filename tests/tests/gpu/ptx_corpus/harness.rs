//! A simulated device with one PTX file loaded, and typed copies to and from it.

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use jphast_gpu_sim::{Device, FaultKind, Launch, Module};
use jphast_tests::data::data_directory;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

pub fn corpus_directory() -> PathBuf {
    data_directory().join("ptx-corpus")
}

/// Generates `len` numbers that are uniformly distributed in `range`.
pub fn generate_uniform(rng: &mut fastrand::Rng, len: usize, range: Range<f64>) -> Vec<f64> {
    (0..len).map(|_| range.start + (range.end - range.start) * rng.f64()).collect()
}

pub struct Harness {
    pub device: Device,
    pub module: Module,
    pub ptx: String,
}

impl Harness {
    pub fn load(file_name: &str) -> Self {
        let mut device = Device::default();
        let ptx = std::fs::read_to_string(corpus_directory().join(file_name)).unwrap();
        let mut module = device.load(&ptx).unwrap();
        module.allow_inexact();
        Self { device, module, ptx }
    }

    pub fn upload<T: Pod>(&mut self, elements: &[T]) -> u64 {
        self.device.upload(cast_slice(elements))
    }

    /// Allocates `len` uninitialised elements.
    pub fn allocate<T>(&mut self, len: usize) -> u64 {
        self.device.allocate(len * size_of::<T>())
    }

    pub fn download<T: Pod>(&mut self, address: u64, len: usize) -> Vec<T> {
        pod_collect_to_vec(&self.device.read(address, len * size_of::<T>()))
    }

    pub fn first_entry_name(&self) -> String {
        self.module.entries().next().unwrap().into()
    }

    /// Launches `entry` with a two-dimensional grid and block. Each argument is truncated to the size of its parameter.
    pub fn launch(&mut self, entry: &str, grid: [usize; 2], block: [usize; 2], arguments: &[u64]) {
        let kernel = self.module.kernel(entry).unwrap();
        let sizes = kernel.parameter_sizes();
        assert_eq!(arguments.len(), sizes.len(), "argument count of {entry}");
        let arguments = arguments.iter().zip(sizes).map(|(value, &size)| value.to_le_bytes()[..size].into()).collect();
        let to_3d = |[x, y]: [usize; 2]| [x as u32, y as u32, 1];
        self.device.launch(&kernel, &Launch { grid: to_3d(grid), block: to_3d(block), arguments });
    }

    /// Asserts that each of the `expected` kinds of fault has occurred, and no other.
    #[track_caller]
    pub fn assert_fault_kinds(&self, expected: &[FaultKind]) {
        let actual: BTreeSet<_> = self.device.faults.iter().map(|fault| fault.kind).collect();
        assert_eq!(actual, expected.iter().copied().collect(), "{:#?}", self.device.faults);
    }

    #[track_caller]
    pub fn assert_every_entry_ran(&self) {
        let untested: Vec<_> = self.module.entries().filter(|entry| !self.device.counts.contains_key(*entry)).collect();
        assert!(untested.is_empty(), "no test covers {untested:?}");
    }
}
