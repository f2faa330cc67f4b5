//! Validates the simulator on the reference kernel, whose PTX comes from another compiler and whose results were
//! recorded by another interpreter. Also compares jphast's instruction counts with that kernel's.

use bytemuck::{cast_slice, pod_collect_to_vec};
use jphast::{Backend, CodeBlock, Coding, Decoder, Encoder, Shape};
use jphast_gpu_sim::{Counts, Device, FaultKind, Kernel, Launch, MockDriver, Module};
use jphast_tests::data::{data_directory, load_image};
use jphast_tests::images::{crop_centre, interleave_samples, settings_with_step};
use jphast_tests::kernel_vectors::{BlockCase, PacketCase, decode_base64, generate_laplacian_block, parse_json_lines};
use serde::Deserialize;

/// The size of the reference kernel's output buffer for one code-block, in bytes.
const SLOT_BYTES: u32 = 20549;

fn read_reference_file(name: &str) -> Vec<u8> {
    std::fs::read(data_directory().join("reference-kernel").join(name)).unwrap()
}

fn read_reference_text(name: &str) -> String {
    String::from_utf8(read_reference_file(name)).unwrap()
}

struct ReferenceModule {
    device: Device,
    module: Module,
    tables: [u64; 3],
}

impl ReferenceModule {
    fn load() -> Self {
        let mut device = Device::default();
        let tables =
            ["vlc0", "vlc1", "uvlc"].map(|name| device.upload(&read_reference_file(&format!("tables/{name}.bin"))));
        Self { module: device.load(&read_reference_text("encode.ptx")).unwrap(), device, tables }
    }

    fn load_kernel(&self, name: &str) -> Kernel {
        self.module.kernel(&format!("j2k_htj2k_{name}")).unwrap()
    }

    fn upload_words(&mut self, words: &[u32]) -> u64 {
        self.device.upload(cast_slice(words))
    }

    /// Runs `encode_codeblock`, and returns its status words and its output. `parameters` holds the width, height,
    /// stride, bit-plane count, output capacity and pass count.
    fn encode(&mut self, kernel: &Kernel, samples: &[i32], parameters: [u32; 6]) -> (Vec<u32>, Vec<u8>) {
        let [samples, parameters] = [cast_slice(samples), &parameters].map(|words| self.upload_words(words));
        let [output, status] = [SLOT_BYTES as usize, 32].map(|len| self.device.allocate(len));
        let [vlc0, vlc1, uvlc] = self.tables;
        self.device.launch(kernel, &Launch::line(1, 128, &[samples, output, parameters, vlc0, vlc1, uvlc, status]));
        let status: Vec<u32> = pod_collect_to_vec(&self.device.read(status, 32));
        let data = self.device.read(output, status[2] as usize);
        (status, data)
    }

    /// Returns the distinct kinds of fault since the last call.
    fn take_fault_kinds(&mut self) -> Vec<FaultKind> {
        let mut kinds: Vec<_> = self.device.faults.drain(..).map(|fault| fault.kind).collect();
        kinds.sort();
        kinds.dedup();
        kinds
    }
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn reproduces_recorded_blocks() {
    let mut reference = ReferenceModule::load();
    let mut overrun_count = 0;
    let kernel = reference.load_kernel("encode_codeblock");
    let cases = parse_json_lines::<BlockCase>(&read_reference_text("vectors/codeblocks.jsonl"));
    for case in cases {
        let [width, height, stride] = [case.width, case.height, case.stride].map(|len| len as u32);
        let parameters = [width, height, stride, case.bitplanes.into(), case.capacity, case.passes.into()];
        let (status, data) = reference.encode(&kernel, &case.values(), parameters);
        let expected = [case.code, case.detail, case.coded_passes, case.zero_bitplanes].map(u32::from);
        assert_eq!(
            ([0, 1, 3, 4].map(|index| status[index]), status[5] as usize),
            (expected, case.cleanup_len),
            "{}",
            case.name
        );
        assert!(data == decode_base64(&case.data), "{}", case.name);

        // The reference kernel has known faults. In the widest blocks it reads past `e` and `cx`, and branches on the
        // value. It also reads past the samples before it rejects a size (code 2, detail 1).
        let faults = reference.take_fault_kinds();
        let is_widest = width >= 1023 && height > 2 && !data.is_empty();
        if (case.code, case.detail) != (2, 1) {
            assert_eq!(
                faults,
                [FaultKind::OutOfBounds, FaultKind::Uninitialised][..2 * usize::from(is_widest)],
                "{}",
                case.name
            );
        }
        overrun_count += usize::from(is_widest);
    }
    assert_ne!(overrun_count, 0);
}

#[derive(Deserialize)]
struct CompactCase {
    name: String,
    scratch_len: usize,
    scratch: Vec<(u64, String)>,
    jobs: Vec<[u32; 4]>,
    fill: u8,
    output: String,
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn reproduces_recorded_compactions() {
    let mut reference = ReferenceModule::load();
    let kernel = reference.load_kernel("compact_codeblocks");
    for case in parse_json_lines::<CompactCase>(&read_reference_text("vectors/compact.jsonl")) {
        let expected = decode_base64(&case.output);
        let jobs = reference.upload_words(case.jobs.as_flattened());
        let count = case.jobs.len();
        let device = &mut reference.device;
        let scratch = device.upload(&vec![0; case.scratch_len]);
        let output = device.upload(&vec![case.fill; expected.len()]);
        case.scratch.iter().for_each(|(offset, chunk)| device.write(scratch + offset, &decode_base64(chunk)));
        device.launch(&kernel, &Launch::line(count as u32, 256, &[scratch, output, jobs, count as u64]));
        assert!(device.read(output, expected.len()) == expected, "{}: the output differs", case.name);
        assert_eq!(device.faults, [], "{}", case.name);
    }
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn reproduces_recorded_packets() {
    let mut reference = ReferenceModule::load();
    let kernel = reference.load_kernel("packetize_cleanup");
    for case in parse_json_lines::<PacketCase>(&read_reference_text("vectors/packetize.jsonl")) {
        let to_u32 = |fields: &[usize]| fields.iter().map(|&field| field as u32).collect::<Vec<_>>();
        let packets = to_u32(case.packets.as_flattened());
        let subbands = to_u32(case.subbands.as_flattened());
        let tables = [
            &packets,
            &subbands,
            case.blocks.as_flattened(),
            case.tag_states.as_flattened(),
            case.tag_nodes.as_flattened(),
        ];
        let tables = tables.map(|words| reference.upload_words(words));
        let payload = decode_base64(&case.payload);
        let count = case.packets.len();
        let device = &mut reference.device;
        let capacity = case.packets.iter().map(|packet| packet[4] + packet[5]).max().unwrap();
        let output = device.allocate(capacity);
        let statuses = device.allocate(16 * count);
        let trailing_arguments =
            [case.tag_states.len() as u64, case.tag_nodes.len() as u64, output, statuses, count as u64];
        let arguments = [&[device.upload(&payload), payload.len() as u64][..], &tables, &trailing_arguments].concat();
        device.launch(&kernel, &Launch::line(count as u32, 256, &arguments));
        for (index, (packet, expected)) in case.packets.iter().zip(&case.outputs).enumerate() {
            let status = device.read(statuses + 16 * index as u64, 12);
            let expected = decode_base64(expected);
            assert_eq!(pod_collect_to_vec::<_, u32>(&status), case.statuses[index], "{}", case.name);
            assert!(device.read(output + packet[4] as u64, expected.len()) == expected, "{}", case.name);
        }
        assert_eq!(device.faults, [], "{}", case.name);
    }
}

/// Returns the warp instructions that `work` issues, divided by `unit_count`. Also prints each kernel's counts per unit.
fn count_instructions(title: &str, unit_count: usize, work: impl FnOnce()) -> f64 {
    let mock = MockDriver::start();
    work();
    let counts = mock.report().counts;
    let per_unit = |count: u64| count as f64 / unit_count as f64;
    let total = counts.values().map(|counts| per_unit(counts.instructions)).sum();
    println!("{title}: {total:.2} instructions");
    for (name, Counts { instructions, read, written, bank_conflicts }) in counts {
        let [instructions, read, written, sectors] =
            [instructions, read.bytes, written.bytes, read.sectors + written.sectors].map(per_unit);
        println!(
            "  {name}: {instructions:.2} instructions, {read:.2} bytes read, {written:.2} written, {sectors:.3} sectors, {:.4} bank conflicts",
            per_unit(bank_conflicts)
        );
    }
    total
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn issues_thirty_times_fewer_instructions_than_reference() {
    let mut reference = ReferenceModule::load();
    let samples = generate_laplacian_block(1);
    let (_, expected) =
        reference.encode(&reference.load_kernel("encode_codeblock"), &samples, [64, 64, 64, 12, SLOT_BYTES, 1]);
    let reference_count = reference.device.counts.values().map(|counts| counts.instructions).sum::<u64>() as f64;
    let jphast_count = count_instructions("A Laplacian block", 1, || {
        let block = CodeBlock::new(&samples, (0, 64), Shape::new(64, 64).unwrap(), Coding::lossless(12)).unwrap();
        let coded = Encoder::default().backend(Backend::Cuda).encode_blocks(&[block]).unwrap();
        assert!(coded.segments().map(|segments| segments.cleanup).eq([&expected[..]]));
    });
    println!("The reference kernel: {reference_count}, or {:.1} times as many", reference_count / jphast_count);
    assert_ne!(jphast_count, 0.0);
    assert!(
        30.0 * jphast_count <= reference_count,
        "{jphast_count} instructions, expected a thirtieth of {reference_count}"
    );
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn issues_under_five_instructions_per_sample() {
    let photograph = crop_centre(&load_image(&data_directory().join("images/photo-4k-rgb8.png")), 1024);
    let image = jphast::Image::interleaved(photograph.format().clone(), interleave_samples::<u8>(&photograph)).unwrap();
    let sample_count = image.samples().len();
    for step in [0.0, 0.004] {
        let mut encoder = Encoder::new(settings_with_step(step)).backend(Backend::Cuda);
        let expected_file = jphast::encode(&image, &settings_with_step(step)).unwrap();
        let title = format!("Encoding, per sample, with step {step}");
        let encode_count = count_instructions(&title, sample_count, || {
            assert!(encoder.encode(&image).unwrap() == expected_file, "the codestreams differ");
            drop(encoder);
        });
        assert!((1.0..5.0).contains(&encode_count), "{encode_count} instructions per sample to encode");

        let title = format!("Decoding, per sample of {:.3} bytes", expected_file.len() as f64 / sample_count as f64);
        let decode_count = count_instructions(&title, sample_count, || {
            let decoded = Decoder::new().backend(Backend::Cuda).decode::<u8>(&expected_file).unwrap();
            assert!(decoded == jphast::decode(&expected_file).unwrap(), "the samples differ");
        });
        assert!((1.0..5.0).contains(&decode_count), "{decode_count} instructions per sample to decode");
    }
}
