//! QMCPACK: the ratio of determinants, and its gradient, after one electron has moved.

use super::harness::{Harness, generate_uniform};
use fastrand::Rng;
use jphast_gpu_sim::FaultKind;
use std::array::from_fn;

/// The two files are equivalent, but one version of NVIDIA's assembler miscompiles the first.
pub const PTX_FILES: [&str; 2] = ["qmcpack_det_ratios_bad.ptx", "qmcpack_det_ratios_good.ptx"];

const WALKER_COUNT: usize = 5;
const ORBITAL_COUNT: usize = 200;
const WARP_SIZE: usize = 32;

struct Walker {
    /// Each orbital's value at the new position.
    psi: Vec<f64>,
    /// The three components of each orbital's gradient.
    dpsi: Vec<f64>,
    /// The inverse matrix, in row-major order.
    inverse: Vec<f64>,
    scratch: Vec<f64>,
}

struct ElectronMove {
    /// The orbital index of each electron.
    occupied_orbitals: Vec<u64>,
    /// The width of the inverse matrices.
    column_count: usize,
    /// The column of the electron that moves.
    column_index: usize,
    walkers: Vec<Walker>,
}

#[derive(Debug, PartialEq)]
struct WalkerResult {
    scratch: Vec<f64>,
    gradient: [f64; 3],
    ratio: f64,
    reciprocal: f64,
}

/// Computes a dot product in the same order as a block of `thread_count` threads: within each thread, then within each
/// warp, then over the warps.
fn compute_dot_product(thread_count: usize, pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let mut thread_sums = vec![0.0; thread_count];
    for (index, (a, b)) in pairs.enumerate() {
        thread_sums[index % thread_count] = a.mul_add(b, thread_sums[index % thread_count]);
    }
    let warp_sums: Vec<_> = thread_sums.chunks(WARP_SIZE).map(sum_as_tree).collect();
    match warp_sums[..] {
        [first, second, third] => first + second + third,
        _ => sum_as_tree(&warp_sums),
    }
}

/// Adds the upper half of `terms` to the lower half until one term remains. The length must be a power of two.
fn sum_as_tree(terms: &[f64]) -> f64 {
    if let [sum] = *terms {
        return sum;
    }
    let (lower, upper) = terms.split_at(terms.len() / 2);
    sum_as_tree(&lower.iter().zip(upper).map(|(a, b)| a + b).collect::<Vec<_>>())
}

impl ElectronMove {
    fn generate(electron_count: usize, column_count: usize) -> Self {
        let rng = &mut Rng::with_seed(1);
        let row_count = electron_count.max(column_count);
        let occupied_orbitals = (0..electron_count).map(|_| rng.u64(..ORBITAL_COUNT as u64)).collect();
        let mut generate = |len| generate_uniform(rng, len, -1.0..1.0);
        let walkers = (0..WALKER_COUNT).map(|_| Walker {
            psi: generate(ORBITAL_COUNT),
            dpsi: generate(3 * ORBITAL_COUNT),
            inverse: generate(row_count * column_count),
            scratch: generate(row_count),
        });
        Self { occupied_orbitals, column_count, column_index: column_count / 3, walkers: walkers.collect() }
    }

    fn compute_expected(&self, walker: &Walker, thread_count: usize) -> WalkerResult {
        let orbitals = || self.occupied_orbitals.iter().map(|&orbital| orbital as usize);
        let column = || walker.inverse.iter().copied().skip(self.column_index).step_by(self.column_count);
        let mut scratch = walker.scratch.clone();
        scratch.iter_mut().zip(orbitals()).for_each(|(value, orbital)| *value = walker.psi[orbital]);
        let gradient = from_fn(|axis| {
            let derivatives = orbitals().map(|orbital| walker.dpsi[3 * orbital + axis]);
            compute_dot_product(thread_count, derivatives.zip(column()))
        });
        let ratio = compute_dot_product(thread_count, scratch[..self.column_count].iter().copied().zip(column()));
        WalkerResult { scratch, gradient, ratio, reciprocal: ratio.recip() }
    }

    /// Uploads the array `field` of each walker, and returns the addresses.
    fn upload_per_walker(&self, gpu: &mut Harness, field: fn(&Walker) -> &[f64]) -> Vec<u64> {
        self.walkers.iter().map(|walker| gpu.upload(field(walker))).collect()
    }

    fn run_kernel(&self, gpu: &mut Harness, block_count: usize, thread_count: usize) -> Vec<WalkerResult> {
        let scratch_addresses = self.upload_per_walker(gpu, |walker| &walker.scratch);
        let psi_addresses = self.upload_per_walker(gpu, |walker| &walker.psi);
        let inverse_addresses = self.upload_per_walker(gpu, |walker| &walker.inverse);
        let dpsi_addresses = self.upload_per_walker(gpu, |walker| &walker.dpsi);
        let gradients = gpu.allocate::<[f64; 3]>(WALKER_COUNT);
        let ratios = gpu.allocate::<f64>(WALKER_COUNT);
        let reciprocals = gpu.allocate::<f64>(WALKER_COUNT);
        let arguments = [
            WALKER_COUNT as u64,
            self.occupied_orbitals.len() as u64,
            gpu.upload(&self.occupied_orbitals),
            gpu.upload(&scratch_addresses),
            gpu.upload(&psi_addresses),
            gpu.upload(&inverse_addresses),
            self.column_count as u64,
            self.column_index as u64,
            gpu.upload(&dpsi_addresses),
            gradients,
            ratios,
            reciprocals,
        ];
        gpu.launch(&gpu.first_entry_name(), [block_count, 1], [thread_count, 1], &arguments);

        let gradients = gpu.download(gradients, WALKER_COUNT);
        let ratios = gpu.download(ratios, WALKER_COUNT);
        let reciprocals = gpu.download(reciprocals, WALKER_COUNT);
        let results = (0..WALKER_COUNT).map(|index| WalkerResult {
            scratch: gpu.download(scratch_addresses[index], self.walkers[index].scratch.len()),
            gradient: gradients[index],
            ratio: ratios[index],
            reciprocal: reciprocals[index],
        });
        results.collect()
    }
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn both_files_match_rust_bit_for_bit() {
    let cases = [(7, 7, 1, 32), (70, 90, 2, 64), (130, 100, 3, 96), (150, 150, 7, 128)];
    for file_name in PTX_FILES {
        let mut gpu = Harness::load(file_name);
        for (electron_count, column_count, block_count, thread_count) in cases {
            let input = ElectronMove::generate(electron_count, column_count);
            let expected: Vec<_> =
                input.walkers.iter().map(|walker| input.compute_expected(walker, thread_count)).collect();
            let actual = input.run_kernel(&mut gpu, block_count, thread_count);
            assert_eq!(actual, expected, "{file_name}, {thread_count} threads");
        }
        gpu.assert_fault_kinds(&[FaultKind::SameValueStore]);
        gpu.assert_every_entry_ran();
    }
}

/// Every thread stores the same gradient, which gives one fault for each of its three components.
#[test]
#[ignore = "needs JPHAST_DATA"]
fn reports_gradient_stores_as_same_value_stores() {
    for mut gpu in PTX_FILES.map(Harness::load) {
        ElectronMove::generate(40, 40).run_kernel(&mut gpu, 2, 64);
        gpu.assert_fault_kinds(&[FaultKind::SameValueStore]);
        assert_eq!(gpu.device.faults.len(), 3);
        for fault in &gpu.device.faults {
            assert!(fault.detail.contains("Global"), "expected global memory: {fault}");
        }
    }
}
