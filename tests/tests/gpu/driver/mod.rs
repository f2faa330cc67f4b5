//! Backend selection for encoding, and the host's behaviour when the simulated device is missing, full or failing.

mod ordering;

use crate::device::{assert_no_faults_or_leaks, create_context, make_always_gpu_options};
use crate::injection::{DRIVER_MISMATCH, LAUNCH_FAILED, OUT_OF_MEMORY, RouteResult, assert_error_is_reported};
use jphast::cuda::{DeviceSamples, cust};
use jphast::{Backend, Decoder, Encoded, Encoder, Error, GpuError, GpuOptions, Image, Quantisation, Route, Settings};
use jphast_gpu_sim::{InjectedError, MockConfig, MockDriver};
use jphast_tests::assert_error;
use jphast_tests::images::{Content, TestImage, generate_image, make_format};
use std::cell::Cell;

/// Returns options that always select the GPU, with about one tile per batch.
fn always_gpu_options() -> GpuOptions {
    make_always_gpu_options(3000)
}

fn make_encoder(backend: Backend, options: GpuOptions) -> Encoder {
    Encoder::new(Settings { levels: 1, tile: Some([16, 16]), ..Settings::default() })
        .threads(1)
        .backend(backend)
        .gpu(options)
}

/// Returns a frame of two tiles, with different samples for each `index`.
fn make_frame(index: usize) -> TestImage {
    generate_image(make_format(32, 8, 1, 8), Content::Noise, index as u64)
}

/// Encodes `frame_count` frames and drops `encoder`. Checks each file's bytes, and that no resources leak.
fn encode_frames(mock: &MockDriver, mut encoder: Encoder, frame_count: usize) -> Vec<RouteResult> {
    let results: Vec<_> = encoder.encode_all((0..frame_count).map(make_frame)).collect();
    drop(encoder);
    assert_eq!(results.len(), frame_count);
    assert_no_faults_or_leaks(mock);
    assert_eq!(mock.report().pageable_copies, 0);
    let check_result = |(index, result)| match result {
        Ok(Encoded { file, route }) => {
            assert!(file == encode_on_cpu(&make_frame(index)), "frame {index} differs");
            Ok(route)
        }
        Err(Error::Gpu(error)) => Err(error),
        Err(other) => panic!("frame {index}: {other}"),
    };
    results.into_iter().enumerate().map(check_result).collect()
}

fn encode_on_cpu(frame: &TestImage) -> Vec<u8> {
    make_encoder(Backend::Cpu, GpuOptions::default()).encode(frame).unwrap()
}

fn count_calls(mock: &MockDriver, name_part: &str) -> usize {
    mock.report().calls.iter().filter(|call| call.contains(name_part)).count()
}

#[test]
fn reports_an_error_in_any_driver_call() {
    // Two frames have four tiles, which is one more than the number of batches in flight.
    const FRAME_COUNT: usize = 2;
    let mock = MockDriver::start();
    let routes = encode_frames(&mock, make_encoder(Backend::Cuda, always_gpu_options()), FRAME_COUNT);
    assert_eq!(routes, vec![Ok(Route::Gpu(0)); FRAME_COUNT]);
    let calls = mock.report().calls;
    for (call, name) in calls.iter().enumerate() {
        // Half of the calls switch the context, all through the same code.
        if name.starts_with("cuCtx") && call % 7 != 0 {
            continue;
        }
        let mut cases = vec![
            (Backend::Auto, InjectedError { call, code: LAUNCH_FAILED, is_lasting: true }),
            (Backend::Cuda, InjectedError { call, code: DRIVER_MISMATCH, is_lasting: call % 2 == 0 }),
        ];
        if name.contains("Alloc") {
            cases.push((Backend::Auto, InjectedError { call, code: OUT_OF_MEMORY, is_lasting: false }));
        }
        for (backend, error) in cases {
            mock.reset(&MockConfig { failure: Some(error), ..MockConfig::default() });
            let routes = encode_frames(&mock, make_encoder(backend, always_gpu_options()), FRAME_COUNT);
            assert_error_is_reported(&routes, backend, &calls, error);
        }
    }
}

#[test]
fn reports_a_missing_full_or_old_device() {
    let mock = MockDriver::start();
    let default = MockConfig::default;
    let cases = [
        (MockConfig { devices: 0, ..default() }, 0, "cuInit failed with CUDA error 100 (no device)"),
        (default(), 1, "there is no CUDA device 1"),
        (MockConfig { memory: 1000, ..default() }, 0, "cuMemAlloc_v2 failed with CUDA error 2 (out of memory)"),
        (MockConfig { capability: [7, 0], ..default() }, 0, "simulated device has compute capability 7.0"),
    ];
    for (config, device, message) in cases {
        mock.reset(&config);
        let options = GpuOptions { device, ..always_gpu_options() };
        for route in encode_frames(&mock, make_encoder(Backend::Auto, options.clone()), 9) {
            let description = route.unwrap().to_string();
            assert!(description.starts_with(&format!("CPU, as {message}")), "the route is {description:?}");
        }
        assert_eq!(count_calls(&mock, "cuInit"), 1, "`Backend::Auto` must try only once");
        for route in encode_frames(&mock, make_encoder(Backend::Cuda, options), 2) {
            jphast_tests::assert_error_contains(route, message);
        }
    }
}

#[test]
fn reports_fallback_for_rate_control_and_high_bit_depths() {
    let mock = MockDriver::start();
    let rate_controlled = Settings { quantisation: Quantisation::Bytes(300), ..Settings::default() };
    let high_bit_depth = generate_image(make_format(9, 9, 1, 30), Content::Noise, 1);
    for (settings, image, cause) in [
        (rate_controlled, make_frame(0), GpuError::TargetSize),
        (Settings::default(), high_bit_depth, GpuError::HighBitDepth),
    ] {
        let encoder_for = |backend| Encoder::new(settings.clone()).backend(backend).gpu(always_gpu_options());
        let encoded = encoder_for(Backend::Auto).encode_all([&image]).next().unwrap().unwrap();
        assert!(encoded.file == encoder_for(Backend::Cpu).encode(&image).unwrap());
        assert_eq!(encoded.route, Route::CpuFallback(cause.clone()));
        assert_error!(encoder_for(Backend::Cuda).encode(&image), Error::Gpu(actual) if actual == cause);
    }
    assert_eq!(mock.report().calls, [""; 0], "unsupported work must not start CUDA");
}

#[test]
fn auto_starts_cuda_only_if_it_saves_time() {
    let mock = MockDriver::start();
    let mut encoder = make_encoder(Backend::Auto, always_gpu_options());
    for index in 0..3 {
        encoder.encode(&make_frame(index)).unwrap();
    }
    assert_eq!(encoder.route(), Some(&Route::CpuFaster));
    assert_eq!(mock.report().calls, [""; 0], "single frames must not start CUDA");

    // The GPU would save 1 s per frame, and starting CUDA takes 5.5 s.
    let options = GpuOptions { start_up: 5.5, cpu_rate: 256.0, ..always_gpu_options() };
    let mut encoder = make_encoder(Backend::Auto, options.clone());
    for index in 0..8 {
        let encoded = encoder.encode_all([make_frame(index)]).next().unwrap().unwrap();
        assert_eq!(encoded.route, if index < 5 { Route::CpuFaster } else { Route::Gpu(0) }, "frame {index}");
    }
    drop(encoder);
    assert_eq!(encode_frames(&mock, make_encoder(Backend::Auto, options.clone()), 5), vec![Ok(Route::CpuFaster); 5]);
    assert_eq!(encode_frames(&mock, make_encoder(Backend::Auto, options.clone()), 6), vec![Ok(Route::Gpu(0)); 6]);
    let slow_gpu = GpuOptions { gpu_rate: 1000.0, start_up: 0.0, ..options };
    assert_eq!(encode_frames(&mock, make_encoder(Backend::Auto, slow_gpu), 6), vec![Ok(Route::CpuFaster); 6]);
    assert_eq!(encode_frames(&mock, make_encoder(Backend::Cpu, always_gpu_options()), 1), [Ok(Route::CpuAsked)]);
}

#[test]
fn memory_use_does_not_grow_with_frame_count() {
    let mock = MockDriver::start();
    let [short, long] = [10, 25].map(|frame_count| {
        mock.reset(&MockConfig::default());
        encode_frames(&mock, make_encoder(Backend::Cuda, always_gpu_options()), frame_count);
        (mock.report().peak_bytes, count_calls(&mock, "Alloc"))
    });
    assert_eq!(short, long);
}

#[test]
fn encoder_works_on_another_thread_after_dropping_an_infinite_batch() {
    let mock = MockDriver::start();
    let consumed_count = Cell::new(0);
    let mut encoder = make_encoder(Backend::Cuda, always_gpu_options());
    let frames = (0..).inspect(|_| consumed_count.set(consumed_count.get() + 1)).map(make_frame);
    assert_eq!(encoder.encode_all(frames).take(10).flatten().count(), 10);
    assert!(consumed_count.get() < 20, "{} frames were consumed for 10 results", consumed_count.get());
    let routes = std::thread::scope(|scope| scope.spawn(|| encode_frames(&mock, encoder, 2)).join().unwrap());
    assert_eq!(routes, vec![Ok(Route::Gpu(0)); 2]);
}

/// A file with one tile references the pinned download buffer, without a copy.
#[test]
fn files_outlive_their_encoder_with_bounded_pinned_memory() {
    let mock = MockDriver::start();
    let [short, long] = [10, 20].map(|count| {
        mock.reset(&MockConfig::default());
        let mut encoder = Encoder::default().backend(Backend::Cuda).gpu(always_gpu_options());
        let files: Vec<_> = encoder.encode_all((0..count).map(make_frame)).map(|result| result.unwrap().file).collect();
        drop(encoder);
        let live_count = mock.report().live.len();
        let check = |(index, file)| assert!(file == jphast::encode(&make_frame(index), &Settings::default()).unwrap());
        std::thread::scope(|scope| drop(scope.spawn(|| files.into_iter().enumerate().for_each(check))));
        assert_no_faults_or_leaks(&mock);
        live_count
    });
    assert_ne!(short, 0);
    assert_eq!(short, long);
}

/// Without staging buffers, the peak memory is lower by at least twice the image's size.
#[test]
fn transfers_pinned_images_without_staging() {
    let mock = MockDriver::start();
    let source = generate_image(make_format(363, 363, 1, 8), Content::Impulses, 0);
    let file = jphast::encode(&source, &Settings::default()).unwrap();
    let image_bytes = size_of_val(source.samples()) as u64;
    let measure_peak_bytes = |is_pinned| {
        mock.reset(&MockConfig::default());
        let _context = create_context();
        let mut pinned = cust::memory::LockedBuffer::new(&-1, source.samples().len()).unwrap();
        let mut pageable = pinned.to_vec();
        let samples = if is_pinned { &mut pinned[..] } else { &mut pageable[..] };
        let mut image = Image::planar(source.format().clone(), samples).unwrap();
        let mut decoder = Decoder::new().backend(Backend::Cuda);
        let mut encoder = Encoder::default().backend(Backend::Cuda);
        decoder.decode_into(&file, &mut image).unwrap();
        assert!(image.samples() == source.samples(), "the decoded samples differ");
        assert!(encoder.encode(&image).unwrap() == file, "the codestreams differ");
        assert_eq!(mock.report().faults, []);
        mock.report().peak_bytes
    };
    let [pinned, pageable] = [true, false].map(measure_peak_bytes);
    assert!(pinned + 2 * image_bytes < pageable, "the peak is {pinned} bytes if pinned, and {pageable} if pageable");
}

#[test]
fn shrinks_batches_to_fit_device_memory() {
    let mock = MockDriver::start();
    encode_frames(&mock, make_encoder(Backend::Cuda, make_always_gpu_options(1)), 1);
    let bytes_per_tile = mock.report().peak_bytes / 2;
    for options in [always_gpu_options(), make_always_gpu_options(u32::MAX)] {
        mock.reset(&MockConfig { memory: bytes_per_tile * 3 / 2, ..MockConfig::default() });
        assert_eq!(encode_frames(&mock, make_encoder(Backend::Cuda, options.clone()), 5), vec![Ok(Route::Gpu(0)); 5]);
        let too_large = generate_image(make_format(16, 16, 9, 16), Content::Noise, 0);
        let mut encoder = make_encoder(Backend::Auto, options);
        let results = encoder.encode_all([make_frame(0), too_large, make_frame(1)]);
        let used_gpu: Vec<_> = results.map(|result| result.unwrap().route == Route::Gpu(0)).collect();
        assert_eq!(used_gpu, [true, false, true]);
    }
}

#[test]
fn discards_a_leaked_batch_despite_driver_errors() {
    let mock = MockDriver::start();
    let frame = make_frame(0);
    let leak_batch = |failure| {
        mock.reset(&MockConfig { failure, ..MockConfig::default() });
        let mut encoder = make_encoder(Backend::Auto, always_gpu_options());
        std::mem::ManuallyDrop::new(encoder.encode_all([1, 2, 3, 4].map(make_frame))).next();
        encoder
    };
    let encoder = leak_batch(None);
    let first_call = mock.report().calls.len();
    drop(encoder);
    // These calls discard the leaked batch.
    for call in first_call..first_call + 9 {
        let mut encoder = leak_batch(Some(InjectedError { call, code: LAUNCH_FAILED, is_lasting: true }));
        let encoded = encoder.encode_all([&frame]).next().unwrap().unwrap();
        assert!(encoded.file == encode_on_cpu(&frame), "the file differs after an error in call {call}");
    }
}

#[test]
fn uses_only_the_selected_device() {
    let mock = MockDriver::start();
    mock.reset(&MockConfig { devices: 3, ..MockConfig::default() });
    let options = GpuOptions { device: 2, ..always_gpu_options() };
    assert_eq!(encode_frames(&mock, make_encoder(Backend::Cuda, options.clone()), 1), [Ok(Route::Gpu(2))]);
    assert_eq!(mock.report().devices_used, [2]);

    let context = cust::context::Context::new(cust::device::Device::get_device(1).unwrap()).unwrap();
    let frame = make_frame(0);
    let buffer = cust::memory::DeviceBuffer::from_slice(frame.samples()).unwrap();
    let image = Image::planar(frame.format().clone(), DeviceSamples::new(&buffer).unwrap()).unwrap();
    let expected = GpuError::OtherDevice { actual: 1, expected: 2 };
    assert_error!(make_encoder(Backend::Cuda, options.clone()).encode(&image), Error::Gpu(error) if error == expected);
    let mut encoder = make_encoder(Backend::Auto, options);
    assert_eq!(encoder.encode(&image).unwrap(), encode_on_cpu(&frame));
    assert_eq!(encoder.route(), Some(&Route::CpuFallback(expected)));
    // Freeing `buffer` is a fault unless the encoder has restored this thread's context.
    drop((encoder, buffer, context));
    assert_no_faults_or_leaks(&mock);
}

/// The other tests rely on this to detect a missing synchronisation.
#[test]
fn mock_driver_defers_copies_until_their_stream_is_synchronised() {
    use cust::memory::{AsyncCopyDestination, DeviceBuffer, LockedBuffer};
    use cust::stream::{Stream, StreamFlags};
    let mock = MockDriver::start();
    let _context = create_context();
    let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let other_stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let buffer = DeviceBuffer::from_slice(&[7u8]).unwrap();
    let mut pinned = LockedBuffer::new(&0, 1).unwrap();
    // SAFETY: the mock driver writes to pinned memory only during a synchronisation.
    unsafe { buffer.async_copy_to(&mut pinned, &stream) }.unwrap();
    other_stream.synchronize().unwrap();
    assert_eq!(pinned[0], 0);
    stream.synchronize().unwrap();
    assert_eq!(pinned[0], 7);

    let mut pageable = [0];
    // SAFETY: a copy to pageable memory completes before the call returns.
    unsafe { buffer.async_copy_to(&mut pageable, &other_stream) }.unwrap();
    assert_eq!(pageable, [7]);
    assert_eq!(mock.report().pageable_copies, 1);
}
