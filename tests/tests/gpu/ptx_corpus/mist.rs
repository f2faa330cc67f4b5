//! MIST: phase correlation, which finds the translation between two images as a peak in the inverse transform of their
//! cross-power spectrum.

use super::harness::{Harness, generate_uniform};
use fastrand::Rng;
use jphast_gpu_sim::FaultKind;
use jphast_tests::data::{data_directory, load_image};
use microfft::Complex32;

pub const PTX_FILE: &str = "mist_phase_correlation.ptx";
const CROSS_POWER_ENTRIES: [&str; 3] = ["elt_prod_conj", "elt_prod_conj_v2", "elt_prod_conj_v3"];

/// The width and the height of the images.
const SIZE: usize = 64;
const PIXEL_COUNT: usize = SIZE * SIZE;
/// The number of thread blocks in the first stage of a reduction.
const BLOCK_COUNT: usize = 13;
const MIN_PEAK_DISTANCE: usize = 10;

/// The real and the imaginary part.
type Complex = [f64; 2];

/// Returns `a * conj(b)`, normalised to magnitude 1. The entries differ in how they treat a product that underflows.
fn compute_cross_power(entry: &str, a: Complex, b: Complex) -> Complex {
    let real = a[0] * b[0] + a[1] * b[1];
    let imaginary = a[1] * b[0] - a[0] * b[1];
    let magnitude = real.hypot(imaginary);
    match entry {
        "elt_prod_conj" if magnitude == 0.0 => [1.0, 0.0],
        "elt_prod_conj_v2" if magnitude.powi(2) < f32::MIN_POSITIVE.into() => [1.0, imaginary / f64::EPSILON],
        _ if magnitude == 0.0 => [0.0, 0.0],
        _ => [real / magnitude, imaginary / magnitude],
    }
}

/// Returns the indices of the `peak_count` highest values, each at least [`MIN_PEAK_DISTANCE`] from those before it.
fn find_peaks(surface: &[f64], peak_count: usize) -> Vec<u32> {
    let are_distant = |a: usize, b: usize| {
        (a / SIZE).abs_diff(b / SIZE).pow(2) + (a % SIZE).abs_diff(b % SIZE).pow(2) >= MIN_PEAK_DISTANCE.pow(2)
    };
    let mut peaks = Vec::new();
    for _ in 0..peak_count {
        let candidates = (0..PIXEL_COUNT).filter(|&index| peaks.iter().all(|&peak| are_distant(index, peak as usize)));
        peaks.push(candidates.max_by(|&a, &b| surface[a].total_cmp(&surface[b])).unwrap() as u32);
    }
    peaks
}

/// Applies `fft` to the rows and then to the columns of `image`.
fn transform_2d(image: &[Complex], fft: fn(&mut [Complex32; SIZE]) -> &mut [Complex32; SIZE]) -> Vec<Complex> {
    let mut values: Vec<_> =
        image.iter().map(|&[real, imaginary]| Complex32::new(real as f32, imaginary as f32)).collect();
    for _ in 0..2 {
        let rows: Vec<_> = values.as_chunks_mut().0.iter_mut().map(fft).collect();
        let transposed = (0..PIXEL_COUNT).map(|index| rows[index % SIZE][index / SIZE]);
        values = transposed.collect();
    }
    values.iter().map(|value| [value.re.into(), value.im.into()]).collect()
}

/// Runs one of [`CROSS_POWER_ENTRIES`], checks its output against [`compute_cross_power`], and returns it.
fn run_cross_power(gpu: &mut Harness, entry: &str, a: &[Complex], b: &[Complex]) -> Vec<Complex> {
    // The kernels compute the square root and the quotient in single precision.
    const TOLERANCE: f64 = 1e-6;
    let len = a.len();
    let output = gpu.allocate::<Complex>(len);
    let arguments = [output, gpu.upload(a), gpu.upload(b), len as u64];
    gpu.launch(entry, [len.div_ceil(256), 1], [256, 1], &arguments);
    let spectrum: Vec<Complex> = gpu.download(output, len);
    for (index, actual) in spectrum.iter().enumerate() {
        let expected = compute_cross_power(entry, a[index], b[index]);
        let is_close = (0..2).all(|part| (actual[part] - expected[part]).abs() < TOLERANCE);
        assert!(is_close, "{entry}, element {index}: got {actual:?}, expected {expected:?}");
    }
    spectrum
}

/// Returns the index of the highest value, as computed by the two-stage reduction.
fn run_max_reduction(gpu: &mut Harness, surface: &[f64], thread_count: usize) -> usize {
    let values = gpu.upload(surface);
    let block_maxima = gpu.allocate::<f64>(BLOCK_COUNT);
    let maximum = gpu.allocate::<f64>(1);
    let indices = gpu.allocate::<u32>(BLOCK_COUNT);
    let arguments = [values, block_maxima, indices, PIXEL_COUNT as u64, thread_count as u64];
    gpu.launch("reduce_max_main", [BLOCK_COUNT, 1], [thread_count, 1], &arguments);
    let arguments = [block_maxima, maximum, indices, BLOCK_COUNT as u64, thread_count as u64];
    gpu.launch("reduce_max_final", [1, 1], [thread_count, 1], &arguments);
    let max_index = gpu.download::<u32>(indices, 1)[0] as usize;
    assert_eq!(gpu.download::<f64>(maximum, 1), [surface[max_index]]);
    max_index
}

/// Computes [`find_peaks`] with the two-stage reduction that excludes the neighbourhoods of earlier peaks.
fn run_peak_search(gpu: &mut Harness, surface: &[f64], peak_count: usize, thread_count: usize) -> Vec<u32> {
    let values = gpu.upload(surface);
    let peaks = gpu.allocate::<u32>(peak_count);
    let block_maxima = gpu.allocate::<f64>(BLOCK_COUNT);
    let maximum = gpu.allocate::<f64>(1);
    let indices = gpu.allocate::<u32>(BLOCK_COUNT);
    let size = SIZE as u64;
    for peak_index in 0..peak_count as u64 {
        let arguments = [values, block_maxima, indices, size, size, thread_count as u64, peaks, peak_index];
        gpu.launch("reduce_max_filter_main", [BLOCK_COUNT, 1], [thread_count, 1], &arguments);
        let arguments =
            [block_maxima, maximum, indices, BLOCK_COUNT as u64, size, thread_count as u64, peaks, peak_index];
        gpu.launch("reduce_max_filter_final", [1, 1], [thread_count, 1], &arguments);
    }
    gpu.download(peaks, peak_count)
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn recovers_translation_between_two_crops() {
    let mut gpu = Harness::load(PTX_FILE);
    let image = load_image(&data_directory().join("images/photo-small-rgb8.png"));
    let width = image.format().width as usize;
    let transform_crop = |[x, y]: [usize; 2]| {
        let first_sample = (200 + y) * width + 300 + x;
        let samples = (0..PIXEL_COUNT).map(|index| image.samples()[first_sample + index / SIZE * width + index % SIZE]);
        let crop: Vec<Complex> = samples.map(|sample| [sample.into(), 0.0]).collect();
        transform_2d(&crop, microfft::complex::cfft_64)
    };
    let cases = [([11, 5], 64), ([3, 14], 128), ([9, 0], 256)];
    for (entry, ([x, y], thread_count)) in CROSS_POWER_ENTRIES.into_iter().zip(cases) {
        let spectrum = run_cross_power(&mut gpu, entry, &transform_crop([0, 0]), &transform_crop([x, y]));
        let surface: Vec<_> =
            transform_2d(&spectrum, microfft::inverse::ifft_64).iter().map(|&[real, _]| real).collect();
        assert_eq!(run_max_reduction(&mut gpu, &surface, thread_count), y * SIZE + x, "{entry}");
        assert_eq!(run_peak_search(&mut gpu, &surface, 4, thread_count), find_peaks(&surface, 4), "{entry}");
    }
    gpu.assert_fault_kinds(&[FaultKind::Race]);
    gpu.assert_every_entry_ran();
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn handles_underflowing_products_and_partial_blocks() {
    let mut gpu = Harness::load(PTX_FILE);
    let rng = &mut Rng::with_seed(5);
    let mut generate_spectrum = || generate_uniform(rng, 2 * 300, -1.0..1.0).as_chunks().0.to_vec();
    let mut a = generate_spectrum();
    let b = generate_spectrum();
    a[7] = [0.0, 0.0];
    // The square of this value is a subnormal `f32`, which the file's target flushes to 0.
    a[290] = [6e-21, 8e-21];
    for entry in CROSS_POWER_ENTRIES {
        run_cross_power(&mut gpu, entry, &a, &b);
    }
    gpu.assert_fault_kinds(&[]);
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn reports_reduction_steps_without_barriers_as_races() {
    let mut gpu = Harness::load(PTX_FILE);
    let surface = generate_uniform(&mut Rng::with_seed(6), PIXEL_COUNT, 0.0..1.0);
    run_max_reduction(&mut gpu, &surface, 256);
    run_peak_search(&mut gpu, &surface, 2, 256);
    gpu.assert_fault_kinds(&[FaultKind::Race]);
    let faults = &gpu.device.faults;
    for entry in gpu.device.counts.keys() {
        assert!(faults.iter().any(|fault| fault.origin == *entry), "no race was reported in {entry}");
    }
    // Only the steps without barriers use volatile accesses.
    let lines: Vec<_> = gpu.ptx.lines().collect();
    for fault in faults {
        assert!(lines[fault.line - 1].contains(".volatile.shared"), "not at a volatile access: {fault}");
    }
}
