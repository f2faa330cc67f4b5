//! Runs tests on the simulator, or on a real device if `JPHAST_REAL_GPU` is set.

use fastrand::Rng;
use jphast::cuda::cust;
use jphast::{Format, GpuOptions, Settings};
use jphast_core::internal::tile::{CodingParameters, build_resolutions};
use jphast_gpu_sim::MockDriver;
use jphast_tests::images::{make_format, settings_with_step};
use jphast_tests::random::check_random_cases;
use jphast_tests::random_images::RandomImage;

pub fn is_real() -> bool {
    std::env::var_os("JPHAST_REAL_GPU").is_some()
}

/// Returns `on_device` on a real device, and the cheaper `on_simulator` otherwise.
pub fn select_size<T>(on_device: T, on_simulator: T) -> T {
    if is_real() { on_device } else { on_simulator }
}

/// The device for one test.
struct Session {
    mock: Option<MockDriver>,
    /// Creating a real context is slow, so all of a test's encoders and decoders share one.
    _context: Option<cust::context::Context>,
}

/// Runs `test`, and asserts that it launched a kernel and left no faults or leaks on the simulator.
pub fn run_on_gpu(test: impl FnOnce()) {
    let session = Session { mock: (!is_real()).then(MockDriver::start), _context: is_real().then(create_context) };
    test();
    if let Some(mock) = &session.mock {
        assert_no_faults_or_leaks(mock);
        assert!(!mock.report().counts.is_empty(), "no kernel was launched");
    }
}

#[track_caller]
pub fn assert_no_faults_or_leaks(mock: &MockDriver) {
    let report = mock.report();
    assert_eq!(report.faults, []);
    assert!(report.live.is_empty(), "leaked: {:?}", report.live);
}

/// Returns costs with which `Backend::Auto` always selects the GPU.
pub fn make_always_gpu_options(wave_bytes: u32) -> GpuOptions {
    GpuOptions { wave_bytes, start_up: 0.0, latency: 0.0, gpu_rate: f64::INFINITY, ..GpuOptions::default() }
}

/// Returns every valid code-block size (T.800 A.6.1), each with an image that has full and partial blocks of that size.
pub fn list_block_size_cases() -> Vec<(Format, Settings)> {
    let sizes = (2..=10).flat_map(|x| (2..=10.min(12 - x)).map(move |y| [1u32 << x, 1 << y]));
    let make_case = |(index, block): (usize, [u32; 2])| {
        // One level makes four subbands of the same geometry. The simulator codes only one of that size.
        let levels = select_size(1, 0);
        let [width, height] = select_size([2 * block[0] + 5, 2 * block[1] + 3], [block[0] + 3, block[1] + 1]);
        let format = make_format(width, height, 1, 8 + index as u8 % 9);
        (format, Settings { block, levels, ..settings_with_step([0.0, 0.01][index % 2]) })
    };
    sizes.enumerate().map(make_case).collect()
}

/// Runs `test` on `case_count` random images from `generate`, skipping those with too many code-blocks.
pub fn check_random_images(case_count: u64, generate: fn(&mut Rng) -> RandomImage, test: fn(&RandomImage)) {
    let max_cost = select_size(1500, 500);
    let generate_cheap = |rng: &mut Rng| {
        let mut cases = std::iter::repeat_with(|| generate(rng));
        cases.find(|case| estimate_cost(&case.format, &case.settings) < max_cost).unwrap()
    };
    run_on_gpu(|| check_random_cases(case_count, generate_cheap, |case, _| test(case)));
}

/// Returns the simulation cost in code-blocks: a warp takes as long for a block of one sample as for hundreds.
fn estimate_cost(format: &Format, settings: &Settings) -> u64 {
    const COST_PER_RESOLUTION: u64 = 2;
    let config = jphast_core::Config::new(format.as_ref(), settings).unwrap();
    let tile_indices = 0..CodingParameters::grid(&config).tile_count() as u32;
    let resolutions = tile_indices.flat_map(|tile_index| build_resolutions(&config, tile_index));
    resolutions.map(|resolution| resolution.block_count() + COST_PER_RESOLUTION).sum()
}

/// Makes the primary context of device 0 current, so that a test can allocate buffers.
pub fn create_context() -> cust::context::Context {
    cust::init(cust::CudaFlags::empty()).unwrap();
    cust::context::Context::new(cust::device::Device::get_device(0).unwrap()).unwrap()
}
