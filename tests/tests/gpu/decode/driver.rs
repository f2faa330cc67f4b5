//! Backend selection for decoding, and the decoder's behaviour when the simulated device is missing, full or failing.

use super::always_gpu_options;
use crate::device::{self, assert_no_faults_or_leaks, make_always_gpu_options};
use crate::injection::{LAUNCH_FAILED, OUT_OF_MEMORY, RouteResult, assert_error_is_reported};
use jphast::cuda::{DeviceSamplesMut, cust};
use jphast::{Backend, Decoded, Decoder, Error, GpuError, GpuOptions, Image, Route, Settings, Source};
use jphast_gpu_sim::{InjectedError, MockConfig, MockDriver};
use jphast_tests::images::{Content, TestImage, generate_image, make_format};
use jphast_tests::part1::PART1_VECTORS;
use jphast_tests::{assert_error, assert_error_contains};
use std::sync::atomic::{AtomicBool, Ordering};

/// Returns an image of two tiles, with different samples for each `index`.
fn make_image(index: usize) -> TestImage {
    generate_image(make_format(32, 8, 1, 8), Content::Noise, index as u64)
}

fn make_file(index: usize) -> Vec<u8> {
    jphast::encode(&make_image(index), &Settings { levels: 1, tile: Some([16, 16]), ..Settings::default() }).unwrap()
}

fn make_decoder(backend: Backend, options: GpuOptions) -> Decoder {
    super::make_decoder(backend).threads(1).gpu(options)
}

/// Decodes `file_count` files and drops `decoder`. Checks each image's samples, and that no resources leak.
fn decode_files(mock: &MockDriver, mut decoder: Decoder, file_count: usize) -> Vec<RouteResult> {
    let results: Vec<_> = decoder.decode_all::<i32>((0..file_count).map(make_file)).collect();
    drop(decoder);
    assert_eq!(results.len(), file_count);
    assert_no_faults_or_leaks(mock);
    let check_result = |(index, result)| match result {
        Ok(Decoded { image, route, .. }) => {
            assert_eq!(image, make_image(index), "file {index}");
            Ok(route)
        }
        Err(Error::Gpu(error)) => Err(error),
        Err(other) => panic!("file {index}: {other}"),
    };
    results.into_iter().enumerate().map(check_result).collect()
}

#[test]
fn reports_an_error_in_any_driver_call() {
    let mock = MockDriver::start();
    assert_eq!(decode_files(&mock, make_decoder(Backend::Cuda, always_gpu_options()), 1), [Ok(Route::Gpu(0))]);
    let calls = mock.report().calls;
    for (call, name) in calls.iter().enumerate() {
        // Half of the calls switch the context, all through the same code.
        if name.starts_with("cuCtx") && call % 3 != 0 {
            continue;
        }
        for (backend, is_lasting) in [(Backend::Auto, call % 2 == 0), (Backend::Cuda, call % 2 == 1)] {
            let error = InjectedError { call, code: LAUNCH_FAILED, is_lasting };
            mock.reset(&MockConfig { failure: Some(error), ..MockConfig::default() });
            let routes = decode_files(&mock, make_decoder(backend, always_gpu_options()), 1);
            assert_error_is_reported(&routes, backend, &calls, error);
        }
    }
}

#[test]
fn shrinks_the_batch_after_any_failed_allocation() {
    let mock = MockDriver::start();
    // Both tiles of the file start in one batch.
    let decode_file = || decode_files(&mock, make_decoder(Backend::Cuda, make_always_gpu_options(u32::MAX)), 1);
    assert_eq!(decode_file(), [Ok(Route::Gpu(0))]);
    let calls = mock.report().calls;
    for (call, name) in calls.iter().enumerate().filter(|(_, name)| name.contains("Alloc")) {
        let error = InjectedError { call, code: OUT_OF_MEMORY, is_lasting: false };
        mock.reset(&MockConfig { failure: Some(error), ..MockConfig::default() });
        assert_eq!(decode_file(), [Ok(Route::Gpu(0))], "call {call}, {name}, failed");
    }
}

/// After a transient error, the CPU decodes and uploads the image. After a persistent one, the upload fails too.
#[test]
fn falls_back_to_cpu_when_decoding_to_device_memory() {
    let mock = MockDriver::start();
    let decode_to_device = |failure| {
        mock.reset(&MockConfig { failure, ..MockConfig::default() });
        let context = device::create_context();
        let mut decoder = make_decoder(Backend::Auto, GpuOptions::default());
        let mut buffer = cust::memory::DeviceBuffer::from_slice(&[0; 32 * 8]).unwrap();
        let mut image = Image::planar(make_format(32, 8, 1, 8), DeviceSamplesMut::new(&mut buffer).unwrap()).unwrap();
        let result = decoder.decode_into(make_file(0), &mut image).map(|()| decoder.route().unwrap().to_string());
        if result.is_ok() {
            assert_eq!(buffer.as_host_vec().unwrap(), make_image(0).samples());
        }
        drop((decoder, buffer, context));
        assert_no_faults_or_leaks(&mock);
        result
    };
    assert_eq!(decode_to_device(None).unwrap(), "CUDA device 0");
    let call = mock.report().calls.iter().rposition(|call| call == "cuLaunchKernel").unwrap();
    let make_error = |is_lasting| Some(InjectedError { call, code: LAUNCH_FAILED, is_lasting });
    let route = decode_to_device(make_error(false)).unwrap();
    assert!(route.starts_with("CPU, as cuLaunchKernel failed"), "the route is {route:?}");
    assert_error_contains(decode_to_device(make_error(true)), "cannot use the GPU: cuLaunchKernel failed");
}

#[test]
fn shrinks_batches_to_fit_device_memory() {
    let mock = MockDriver::start();
    decode_files(&mock, make_decoder(Backend::Cuda, make_always_gpu_options(1)), 1);
    let bytes_per_tile = mock.report().peak_bytes / 2;
    mock.reset(&MockConfig { memory: bytes_per_tile * 3 / 2, ..MockConfig::default() });
    let decoder = make_decoder(Backend::Cuda, make_always_gpu_options(u32::MAX));
    assert_eq!(decode_files(&mock, decoder, 5), vec![Ok(Route::Gpu(0)); 5]);
}

#[test]
fn reports_a_missing_or_full_device() {
    let mock = MockDriver::start();
    for (config, cause) in [
        (MockConfig { memory: 1000, ..MockConfig::default() }, "out of memory"),
        (MockConfig { devices: 0, ..MockConfig::default() }, "no device"),
    ] {
        mock.reset(&config);
        for route in decode_files(&mock, make_decoder(Backend::Auto, always_gpu_options()), 3) {
            let description = route.unwrap().to_string();
            assert!(description.contains(cause), "the route is {description:?}, expected {cause:?}");
        }
        let mut routes = decode_files(&mock, make_decoder(Backend::Cuda, always_gpu_options()), 1);
        assert_error_contains(routes.remove(0), cause);
    }
}

#[test]
fn auto_starts_cuda_only_if_it_saves_time() {
    let mock = MockDriver::start();
    let mut decoder = make_decoder(Backend::Auto, always_gpu_options());
    for _ in 0..3 {
        decoder.decode::<u8>(make_file(0)).unwrap();
    }
    assert_eq!((decoder.route(), mock.report().calls), (Some(&Route::CpuFaster), vec![]));
    let part1 = decoder.decode_all::<i32>([PART1_VECTORS[0].read()]).next().unwrap().unwrap();
    assert_eq!((part1.route, mock.report().calls), (Route::CpuFallback(GpuError::Part1), vec![]));

    // The GPU would save 1 s per file, and starting CUDA takes 5.5 s.
    let options = GpuOptions { start_up: 5.5, cpu_rate: 256.0, ..always_gpu_options() };
    assert_eq!(decode_files(&mock, make_decoder(Backend::Auto, options.clone()), 5), vec![Ok(Route::CpuFaster); 5]);
    assert_eq!(decode_files(&mock, make_decoder(Backend::Auto, options), 6), vec![Ok(Route::Gpu(0)); 6]);
}

#[test]
fn checks_limits_before_allocating() {
    let mock = MockDriver::start();
    let mut decoder = make_decoder(Backend::Cuda, always_gpu_options()).max_samples(255);
    assert_error!(decoder.decode_all::<u8>([make_file(0)]).next().unwrap(), Error::SampleLimit { needed: 256, .. });
    let mut decoder = make_decoder(Backend::Cuda, always_gpu_options()).max_memory(1000);
    assert_error!(decoder.decode_all::<i32>([make_file(0)]).next().unwrap(), Error::MemoryLimit { .. });
    assert_eq!(mock.report().peak_bytes, 0);
}

/// A source that calls `on_read` before each read.
struct ObservedSource<'a> {
    data: Vec<u8>,
    on_read: &'a (dyn Fn() + Sync),
}

impl Source for ObservedSource<'_> {
    fn size(&self) -> u64 {
        self.data.size()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> std::io::Result<()> {
        (self.on_read)();
        self.data.read_at(offset, bytes)
    }
}

#[test]
fn memory_use_does_not_grow_with_file_count() {
    let mock = MockDriver::start();
    let [short, long] = [10, 25].map(|file_count| {
        mock.reset(&MockConfig::default());
        let mut decoder = make_decoder(Backend::Cuda, always_gpu_options());
        let files = std::iter::repeat_n(make_file(0), file_count);
        assert_eq!(decoder.decode_all::<u8>(files).flatten().count(), file_count);
        let report = mock.report();
        (report.peak_bytes, report.calls.iter().filter(|call| call.contains("Alloc")).count())
    });
    assert_eq!(short, long);
}

/// The iterator is infinite, so it is dropped with batches in flight.
#[test]
fn reads_files_while_batches_are_in_flight() {
    let mock = MockDriver::start();
    let has_overlapped = AtomicBool::new(false);
    let on_read = || _ = has_overlapped.fetch_or(!mock.report().pending.is_empty(), Ordering::Relaxed);
    let mut consumed_count = 0;
    let indices = (0..).inspect(|_| consumed_count += 1);
    let sources = indices.map(|index| ObservedSource { data: make_file(index), on_read: &on_read });
    let mut decoder = make_decoder(Backend::Cuda, always_gpu_options());
    assert_eq!(decoder.decode_all::<u8>(sources).take(8).flatten().count(), 8);
    drop(decoder);
    assert!(consumed_count < 16, "{consumed_count} files were consumed for 8 results");
    assert!(has_overlapped.into_inner(), "no read overlapped work on the device");
    assert_no_faults_or_leaks(&mock);
}
