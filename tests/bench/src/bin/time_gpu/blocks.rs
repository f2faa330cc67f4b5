//! Times jphast's block-coding kernels against the reference kernel, on 64x64 blocks of 12 bit-planes.

use crate::device::{BenchResult, get_address, time_launches, upload};
use bytemuck::{bytes_of, pod_collect_to_vec};
use jphast::Coding;
use jphast::cuda::cust::memory::DeviceBuffer;
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::packet::{NODES_PER_BLOCK, TagTreeNode};
use jphast_kernels::{BandJob, BatchParams, BlockState, ENCODE_PTX, Kernel, SlotLayout, StridedOffset, TableRef};
use jphast_tests::data::data_directory;
use jphast_tests::kernel_vectors::generate_laplacian_block;

const SAMPLES_PER_BLOCK: u32 = 64 * 64;
/// The size of the reference kernel's output slot for one block, in bytes.
const REFERENCE_SLOT_BYTES: u32 = 20549;

struct KernelTiming {
    seconds: f64,
    /// The length of each block's cleanup segment, in bytes.
    cleanup_lens: Vec<u32>,
}

/// Times the reference kernel's fastest entry, which does not compact its output slots.
fn time_reference_kernel(samples: &DeviceBuffer<u8>, block_count: u32, repeat_count: u32) -> BenchResult<KernelTiming> {
    const ENTRY: &str = "j2k_htj2k_encode_codeblocks_multi_input_cleanup_64";
    /// The index of the output length in a block's status words.
    const LENGTH_WORD: usize = 2;
    let read_file = |name: &str| std::fs::read(data_directory().join("reference-kernel").join(name));
    let upload_table = |name: &str| upload(&read_file(&format!("tables/{name}.bin"))?);
    let [address_low, address_high] = bytemuck::cast(get_address(samples));
    let make_job = |index: u32| -> [u32; 10] {
        let sample_offset = SAMPLES_PER_BLOCK * index;
        let slot_offset = REFERENCE_SLOT_BYTES * index;
        // The literals are the stride, the width, the height, the bit-plane count and the pass count.
        [address_low, address_high, sample_offset, 64, 64, 64, 12, slot_offset, REFERENCE_SLOT_BYTES, 1]
    };
    let slots = upload(&vec![0u8; REFERENCE_SLOT_BYTES as usize * block_count as usize])?;
    let jobs = upload(&(0..block_count).map(make_job).collect::<Vec<_>>())?;
    let vlc0 = upload_table("vlc0")?;
    let vlc1 = upload_table("vlc1")?;
    let uvlc = upload_table("uvlc")?;
    let statuses = upload(&vec![[0u32; 8]; block_count as usize])?;
    let mut arguments = [&slots, &jobs, &vlc0, &vlc1, &uvlc, &statuses].map(get_address).to_vec();
    arguments.push(block_count.into());
    let arguments: Vec<_> = arguments.iter().map(bytes_of).collect();
    let ptx = String::from_utf8(read_file("encode.ptx")?)?;
    let seconds = time_launches(&ptx, &[(ENTRY, block_count)], &arguments, repeat_count)?;
    let statuses = pod_collect_to_vec::<_, [u32; 8]>(&statuses.as_host_vec()?);
    Ok(KernelTiming { seconds, cleanup_lens: statuses.iter().map(|status| status[LENGTH_WORD]).collect() })
}

/// Times the two jphast kernels that do the same work. The base address is 0, so each offset is a device address.
fn time_jphast_kernels(samples: &DeviceBuffer<u8>, block_count: u32, repeat_count: u32) -> BenchResult<KernelTiming> {
    let coding = Coding::lossless(12);
    let len = block_count as usize;
    let layout = SlotLayout::new([64, 64], coding);
    let slots = upload(&vec![0u8; len * layout.slot_len() as usize])?;
    let states = upload(&vec![BlockState::default(); len])?;
    let band = upload(&[BandJob {
        rect: Rect { x: Span { start: 0, end: 64 }, y: Span { start: 0, end: 64 * block_count } },
        source: StridedOffset { offset: get_address(samples), stride: 256 },
        slots_offset: get_address(&slots),
        slot_layout: layout,
        block_size_log2: [6, 6],
        coding: coding.into(),
        ..BandJob::default()
    }])?;
    let [bands, states_table] = [(&band, 1), (&states, block_count.into())]
        .map(|(buffer, len)| TableRef { offset: get_address(buffer), entry_count: len });
    let node_buffer = upload(&vec![TagTreeNode::EMPTY; NODES_PER_BLOCK * len])?;
    let nodes = TableRef { offset: get_address(&node_buffer), entry_count: (NODES_PER_BLOCK * len) as u64 };
    let batch = BatchParams { bands, block_states: states_table, tag_tree_nodes: nodes, ..BatchParams::default() };
    let launches = [Kernel::CodeBlocks, Kernel::FinishBlocks]
        .map(|kernel| (kernel.name(), kernel.thread_block_count(block_count)));
    let seconds = time_launches(
        ENCODE_PTX,
        &launches,
        &[bytes_of(&0u64), bytes_of(&batch), bytes_of(&block_count)],
        repeat_count,
    )?;
    let states = pod_collect_to_vec::<_, BlockState>(&states.as_host_vec()?);
    // The first three regions are the cleanup segment's bit streams.
    let cleanup_lens = states.iter().map(|state| state.region_bit_or_byte_counts[..3].iter().sum()).collect();
    Ok(KernelTiming { seconds, cleanup_lens })
}

/// Returns the speed-up of jphast's kernels over the reference kernel.
pub fn measure_speed_up(block_count: u32, repeat_count: u32) -> BenchResult<f64> {
    let samples = upload(&(0..block_count.into()).flat_map(generate_laplacian_block).collect::<Vec<_>>())?;
    let reference = time_reference_kernel(&samples, block_count, repeat_count)?;
    let jphast = time_jphast_kernels(&samples, block_count, repeat_count)?;
    assert!(jphast.cleanup_lens == reference.cleanup_lens, "the cleanup lengths of the two kernels differ");
    assert_ne!(jphast.cleanup_lens[0], 0, "the first block is empty");
    println!(
        "Coding {block_count} Laplacian blocks: {:.3} ms, reference kernel {:.3} ms",
        1e3 * jphast.seconds,
        1e3 * reference.seconds
    );
    Ok(reference.seconds / jphast.seconds)
}
