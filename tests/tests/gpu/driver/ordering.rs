//! The order of the device's work. The simulator runs work only when something waits for it, so `DriverReport::pending` shows
//! what the host has not waited for.

use crate::device::create_context;
use jphast::cuda::cust::memory::{DeviceBuffer, LockedBuffer};
use jphast::cuda::{DeviceSamples, DeviceSamplesMut, Stream, cust};
use jphast::{Backend, Decoder, Encoder, Format, GpuOptions, Image, Settings};
use jphast_gpu_sim::{MockConfig, MockDriver};
use jphast_tests::images::{Content, TestImage, generate_image, make_format};
use std::panic::{AssertUnwindSafe, catch_unwind};

fn make_settings() -> Settings {
    Settings { levels: 1, ..Settings::default() }
}

/// Returns options with one frame per batch.
fn make_options() -> GpuOptions {
    GpuOptions { wave_bytes: 1, ..GpuOptions::default() }
}

fn make_encoder() -> Encoder {
    Encoder::new(make_settings()).backend(Backend::Cuda).gpu(make_options())
}

fn make_decoder() -> Decoder {
    Decoder::new().backend(Backend::Cuda).gpu(make_options()).threads(1)
}

fn small_format() -> Format {
    make_format(16, 8, 1, 8)
}

fn make_small_image(seed: u64) -> TestImage {
    generate_image(small_format(), Content::Noise, seed)
}

fn encode_on_cpu(image: &TestImage) -> Vec<u8> {
    jphast::encode(image, &make_settings()).unwrap()
}

fn count_named(work: &[String], name: &str) -> usize {
    work.iter().filter(|item| *item == name).count()
}

/// Queues a copy of `source` to `target` in `stream`, to simulate a producer kernel of the caller.
fn queue_upload(source: &LockedBuffer<i32>, target: &DeviceBuffer<i32>, stream: usize) {
    let address = target.as_device_ptr().as_raw();
    let stream = std::ptr::without_provenance_mut(stream);
    // SAFETY: the simulator checks that both buffers are still allocated when the copy runs.
    let result = unsafe { cust::sys::cuMemcpyHtoDAsync_v2(address, source.as_ptr().cast(), 4 * source.len(), stream) };
    assert_eq!(result, cust::sys::CUresult::CUDA_SUCCESS);
}

#[test]
fn each_result_leaves_two_later_batches_in_flight() {
    let mock = MockDriver::start();
    let images: Vec<_> = (0..8).map(make_small_image).collect();
    let mut encoder = make_encoder();
    for (index, encoded) in encoder.encode_all(&images).enumerate() {
        assert!(encoded.unwrap().file == encode_on_cpu(&images[index]));
        assert_eq!(count_named(&mock.report().pending, "code_blocks"), (7 - index).min(2), "result {index}");
    }
    for (index, decoded) in make_decoder().decode_all::<i32>(images.iter().map(encode_on_cpu)).enumerate() {
        assert!(decoded.unwrap().image == images[index]);
        assert_eq!(count_named(&mock.report().pending, "read_quads"), (7 - index).min(2), "result {index}");
    }
}

#[test]
fn starts_downloads_of_completed_batches_early() {
    let mock = MockDriver::start();
    mock.reset(&MockConfig { runs_on_query: true, ..MockConfig::default() });
    let images: Vec<_> = (0..8).map(make_small_image).collect();
    let mut encoder = make_encoder();
    let mut results = encoder.encode_all(&images);
    assert!(results.next().unwrap().unwrap().file == encode_on_cpu(&images[0]));
    assert_eq!(count_named(&mock.report().pending, "gather"), 2);
    assert!(results.map(|encoded| encoded.unwrap().file).eq(images[1..].iter().map(encode_on_cpu)));
}

#[test]
fn the_default_batch_follows_the_multiprocessor_count() {
    let mock = MockDriver::start();
    // Each multiprocessor adds 512 KiB of transfers to a batch, which is eight of these images.
    let images = vec![Image::planar(make_format(128, 128, 1, 8), vec![128i32; 128 * 128]).unwrap(); 16];
    let batch_counts = [1, 2].map(|multiprocessors| {
        mock.reset(&MockConfig { multiprocessors, ..MockConfig::default() });
        assert_eq!(Encoder::new(make_settings()).backend(Backend::Cuda).encode_all(&images).flatten().count(), 16);
        mock.report().queued.iter().filter(|(_, name)| name == "code_blocks").count()
    });
    assert_eq!(batch_counts, [2, 1]);
}

#[test]
fn a_leaked_batch_does_not_access_device_buffers() {
    let mock = MockDriver::start();
    let _context = create_context();
    let mut encoder = make_encoder();
    let mut decoder = make_decoder();
    let mut buffers: Vec<_> =
        (0..6).map(|seed| DeviceBuffer::from_slice(make_small_image(seed).samples()).unwrap()).collect();
    let inputs =
        buffers.iter().map(|buffer| Image::planar(small_format(), DeviceSamples::new(buffer).unwrap()).unwrap());
    std::mem::ManuallyDrop::new(encoder.encode_all(inputs)).next().unwrap().unwrap();
    let file = encode_on_cpu(&make_small_image(9));
    let outputs =
        buffers.iter_mut().map(|buffer| Image::planar(small_format(), DeviceSamplesMut::new(buffer).unwrap()).unwrap());
    std::mem::ManuallyDrop::new(decoder.decode_all_into(outputs.map(|image| (&file, image)))).next().unwrap().unwrap();

    drop(buffers);
    let pending = mock.report().pending;
    assert_eq!([count_named(&pending, "code_blocks"), count_named(&pending, "read_quads")], [2, 2]);
    drop((encoder, decoder));
    assert_eq!(mock.report().faults, []);
}

/// The images are just large enough for direct transfers.
#[test]
fn a_leaked_or_unwound_batch_does_not_access_pinned_buffers() {
    let mock = MockDriver::start();
    let _context = create_context();
    let large_format = || make_format(363, 363, 1, 8);
    let allocate = || LockedBuffer::new(&128i32, 363 * 363).unwrap();
    let file = encode_on_cpu(&Image::planar(large_format(), vec![128; 363 * 363]).unwrap());
    for panic_index in [None, Some(2)] {
        let mut encoder = make_encoder();
        let mut decoder = make_decoder();
        let mut images: Vec<_> = (0..3).map(|_| Image::planar(large_format(), allocate()).unwrap()).collect();
        let panicking_indices = || (0..).inspect(|&index| assert_ne!(Some(index), panic_index));
        let mut encoded =
            std::mem::ManuallyDrop::new(encoder.encode_all(images.iter().zip(panicking_indices()).map(|pair| pair.0)));
        assert_eq!(catch_unwind(AssertUnwindSafe(|| encoded.next().unwrap().unwrap())).is_err(), panic_index.is_some());
        let pairs = images.iter_mut().zip(panicking_indices()).map(|(image, _)| (&file, image));
        let mut decoded = std::mem::ManuallyDrop::new(decoder.decode_all_into(pairs));
        let outcome = catch_unwind(AssertUnwindSafe(|| drop(decoded.next().unwrap().unwrap())));
        assert_eq!(outcome.is_err(), panic_index.is_some());

        drop(images);
        drop((encoder, decoder));
        assert_eq!(mock.report().faults, []);
    }
}

#[test]
fn kernels_wait_for_the_stream_of_their_samples() {
    let mock = MockDriver::start();
    let _context = create_context();
    let image = make_small_image(1);
    let file = encode_on_cpu(&image);
    let samples = LockedBuffer::from_slice(image.samples()).unwrap();
    let zeros = LockedBuffer::new(&0, samples.len()).unwrap();
    let side_stream = Stream::new(0).unwrap();
    for (backend, stream) in
        [Backend::Cuda, Backend::Cpu].into_iter().flat_map(|backend| [(backend, 0), (backend, side_stream.handle())])
    {
        let mut buffer = DeviceBuffer::from_slice(&zeros).unwrap();
        queue_upload(&samples, &buffer, stream);
        let input = DeviceSamples::new(&buffer).unwrap();
        // SAFETY: the stream outlives the samples.
        let input = if stream == 0 { input } else { unsafe { input.on_stream(Some(stream)) } };
        assert!(
            make_encoder().backend(backend).encode(&Image::planar(small_format(), input).unwrap()).unwrap() == file
        );

        // If the decoder did not wait for this copy, the zeros would overwrite its output.
        queue_upload(&zeros, &buffer, stream);
        let output = DeviceSamplesMut::new(&mut buffer).unwrap();
        // SAFETY: the stream outlives the samples.
        let output = if stream == 0 { output } else { unsafe { output.on_stream(Some(stream)) } };
        make_decoder()
            .backend(backend)
            .decode_into(&file, &mut Image::planar(small_format(), output).unwrap())
            .unwrap();
        assert_eq!(mock.report().pending, [""; 0]);
        assert_eq!(buffer.as_host_vec().unwrap(), image.samples());
    }
}

#[test]
fn decoding_does_not_wait_for_unrelated_work_on_the_default_stream() {
    let mock = MockDriver::start();
    let _context = create_context();
    let image = make_small_image(1);
    let file = encode_on_cpu(&image);
    let zeros = LockedBuffer::new(&0, image.samples().len()).unwrap();
    let unrelated = DeviceBuffer::from_slice(&zeros).unwrap();
    for backend in [Backend::Cuda, Backend::Cpu] {
        let mut buffer = DeviceBuffer::from_slice(&zeros).unwrap();
        queue_upload(&zeros, &unrelated, 0);
        // SAFETY: no stream has work on the buffer.
        let output = unsafe { DeviceSamplesMut::new(&mut buffer).unwrap().on_stream(None) };
        let mut decoder = make_decoder().backend(backend);
        decoder.decode_into(&file, &mut Image::planar(small_format(), output).unwrap()).unwrap();
        assert!(decoder.decode::<i32>(&file).unwrap() == image);
        assert_eq!(mock.report().pending, ["upload"]);
        assert_eq!(buffer.as_host_vec().unwrap(), image.samples());
    }
}

/// Returns the queued work without repeats, each name marked with whether it is in the stream of the last `anchor` kernel.
fn list_queued_work(mock: &MockDriver, anchor: &str) -> Vec<String> {
    let mut queued = mock.report().queued;
    queued.dedup();
    let compute_stream = queued.iter().rfind(|(_, name)| name == anchor).unwrap().0;
    queued
        .iter()
        .map(|(stream, name)| format!("{}: {name}", if *stream == compute_stream { "compute" } else { "copy" }))
        .collect()
}

/// A wait covers only the work that was queued before it, so each copy can overlap the kernel of another slice.
#[test]
fn the_copies_of_one_large_image_overlap_its_kernels() {
    let mock = MockDriver::start();
    let _context = create_context();
    let image = generate_image(make_format(1024, 1025, 1, 8), Content::Impulses, 1);
    let file = Encoder::new(make_settings()).backend(Backend::Cuda).encode(&image).unwrap();
    assert!(file == encode_on_cpu(&image));
    let queued = list_queued_work(&mock, "transform_53");
    assert_eq!(queued[..12], ["copy: upload", "compute: wait", "compute: transform_53"].repeat(4));

    let mut output =
        Image::planar(image.format().clone(), LockedBuffer::new(&-1, image.samples().len()).unwrap()).unwrap();
    make_decoder().decode_into(&file, &mut output).unwrap();
    assert!(output.samples() == image.samples());
    let queued = list_queued_work(&mock, "synthesise_53_short");
    assert_eq!(queued[queued.len() - 12..], ["compute: synthesise_53_short", "copy: wait", "copy: download"].repeat(4));
}
