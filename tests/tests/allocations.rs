//! Counts the allocations of encoders and decoders.

use jphast::{Decoder, Encoder, Framing, Image, Settings};
use jphast_tests::images::{Content, generate_image, make_format, settings_with_step};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<std::alloc::System> = &INSTRUMENTED_SYSTEM;

/// This must be the only test in this binary, because the allocator counts for all threads.
#[test]
fn allocations_are_bounded() {
    check_second_frame_does_not_allocate();
    check_memory_of_many_components();
}

/// A codec's memory is that of the file, of its tables, and of the pipeline for one group of components.
fn check_memory_of_many_components() {
    const BYTES_PER_COMPONENT: usize = 4 << 10;
    const PIPELINE_BYTES: usize = 6 << 20;
    for (side, component_count) in [(16, 4000), (128, 224)] {
        let format = make_format(side, side, component_count, 8);
        let samples = vec![100u8; (side * side) as usize * component_count];
        let planar = Image::planar(format.clone(), samples.clone()).unwrap();
        for mut image in [planar, Image::interleaved(format, samples).unwrap()] {
            let max_bytes = PIPELINE_BYTES + BYTES_PER_COMPONENT * component_count;
            let mut measurement = Region::new(ALLOCATOR);
            let data = Encoder::default().threads(1).encode(&image).unwrap();
            let encoder_bytes = measurement.change_and_reset().bytes_allocated;
            Decoder::new().threads(1).decode_into(&data, &mut image).unwrap();
            let decoder_bytes = measurement.change().bytes_allocated;
            let message = format!("{component_count} components take {encoder_bytes} and {decoder_bytes} bytes");
            assert!(encoder_bytes.max(decoder_bytes) <= max_bytes, "{message}");
        }
    }
}

fn check_second_frame_does_not_allocate() {
    let framing = Framing { plt: true, tlm: true, ..Framing::default() };
    for (width, settings) in [
        (64, Settings::default()),
        (9000, settings_with_step(0.01)),
        (700, Settings { tile: Some([200, 64]), framing, ..Settings::default() }),
    ] {
        // The buffers for coded data grow on demand, so the first frame must be the less compressible one.
        let first = generate_image(make_format(width, 300, 3, 8), Content::Noise, 1);
        let second = generate_image(first.format().clone(), Content::Scene, 1);
        let mut encoder = Encoder::new(settings).threads(1);
        let mut decoder = Decoder::new().threads(1);
        let mut data = encoder.encode(&first).unwrap();
        let mut decoded = decoder.decode::<u8>(&data).unwrap();

        let measurement = Region::new(ALLOCATOR);
        encoder.encode_into(&second, &mut data).unwrap();
        decoder.decode_into(&data, &mut decoded).unwrap();
        let statistics = measurement.change();
        assert_eq!(statistics.allocations, 0, "width {width}");
        assert_eq!(statistics.reallocations, 0, "width {width}");
    }
}
