//! Compares the block coders and the packet writer with the recorded outputs of the reference CUDA kernel.

use jphast_core::OutputFull;
use jphast_core::block::{Block, Error, Portable, SLOT_LEN, Shape};
use jphast_core::internal::packet::{BlockHeaderInfo, NODES_PER_BLOCK, PrecinctBand, TagTreeNode, write_packet};
use jphast_tests::blocks::{BlockSamples, OwnedSegments, decode_blocks, encode_block};
use jphast_tests::instruction_sets;
use jphast_tests::kernel_vectors::{BlockCase, PacketCase, decode_base64, load_block_cases, load_packet_cases};

/// Whether `error` corresponds to the kernel's status for `case`.
fn is_expected_error(case: &BlockCase, error: Error) -> bool {
    match (case.code, case.detail) {
        // The kernel accepts some shapes that the standard does not allow.
        _ if matches!(error, Error::Shape { .. }) => {
            case.width * case.height == 0
                || case.width.max(case.height) > 1024
                || case.width.next_power_of_two() * case.height.next_power_of_two() > 4096
        }
        (2, 1) => matches!(error, Error::Stride { .. } | Error::Planes { .. }),
        (1, 2) => matches!(error, Error::Magnitude { .. }),
        (2, 5) => matches!(error, Error::Passes { .. } | Error::CleanupPlane { .. }),
        _ => false,
    }
}

/// Whether jphast may accept `case`. Unlike the kernel, it always has a full-size output slot, supports 31 bit-planes,
/// and codes refinement passes for any coefficients.
fn is_valid(case: &BlockCase) -> bool {
    case.code == 0
        || case.detail == 6
        || (case.detail == 1 && case.stride >= case.width && (1..=31).contains(&case.bitplanes))
}

fn check_block_case(case: &BlockCase) {
    let values = case.values();
    let coding = case.coding();
    let name = &case.name;
    let mut portable = Portable::new();
    let mut slot = [0; SLOT_LEN];
    let block = Shape::new(case.width, case.height).and_then(|shape| Block::new(&values[..], shape, case.stride));
    let segments = match block.and_then(|block| portable.encode(&block, coding, &mut slot)) {
        Ok(segments) => OwnedSegments::from(segments),
        Err(error) => return assert!(is_expected_error(case, error), "{name}: {error}"),
    };
    assert!(is_valid(case), "{name} was accepted");
    if case.code == 0 {
        assert_eq!(segments.cleanup, decode_base64(&case.data)[..case.cleanup_len], "{name}");
    }
    if let (Some(e), Some(cx)) = (&case.e, &case.cx) {
        let expected_e = decode_base64(e);
        let expected_cx = decode_base64(cx);
        assert_eq!(portable.e()[..expected_e.len()], expected_e, "{name}");
        assert_eq!(portable.cx()[..expected_cx.len()], expected_cx, "{name}");
        assert_eq!(coding.zero_bit_planes(), case.zero_bitplanes, "{name}");
    }

    let samples = BlockSamples { values, shape: Shape::new(case.width, case.height).unwrap(), stride: case.stride };
    let job = segments.to_job(coding, samples.shape);
    for simd in instruction_sets() {
        assert_eq!(encode_block(simd, &samples.block(), coding).as_ref(), Ok(&segments), "{name}, {simd:?}");
        assert_eq!(decode_blocks::<i32>(simd, &[job]), [Ok(samples.predict_decoded(coding))], "{name}, {simd:?}");
    }
}

#[test]
fn codeblocks_match_the_reference_kernel() {
    load_block_cases().iter().for_each(check_block_case);
}

/// Writes the only packet of `case` into a buffer of the capacity that the kernel had.
fn write_case_packet(case: &PacketCase) -> Result<Vec<u8>, OutputFull> {
    let [_, _, first_band, band_count, _, capacity, _] = case.packets[0];
    let to_band = |&[first_block, _, columns, rows]: &[usize; 4]| PrecinctBand {
        first_block_index: first_block as u64,
        stride: columns as u64,
        size: [columns as u32, rows as u32],
        first_node_index: 0,
    };
    let to_block = |&[offset, len, _, refinement_len, pass_count, zero_bit_planes, ..]: &[u32; 9]| BlockHeaderInfo {
        handle: offset.into(),
        cleanup_len: (len - refinement_len) as u16,
        refinement_len: refinement_len as u16,
        pass_count: pass_count as u16,
        zero_bit_planes: zero_bit_planes as u16,
    };
    let bands: Vec<_> = case.subbands[first_band..][..band_count].iter().map(to_band).collect();
    let blocks: Vec<_> = case.blocks.iter().map(to_block).collect();
    let mut nodes = vec![TagTreeNode::EMPTY; NODES_PER_BLOCK * blocks.len()];
    let mut packet = vec![0; capacity];
    let mut output = &mut packet[..];
    write_packet(&bands, &blocks, &decode_base64(&case.payload), &mut nodes, &mut output)?;
    let len = capacity - output.len();
    Ok(packet[..len].into())
}

#[test]
fn packets_match_the_reference_kernel() {
    let mut written_count = 0;
    let mut overflow_count = 0;
    // jphast writes one layer, with one HT set for each block.
    let is_supported = |case: &PacketCase| {
        case.packets.len() <= 1 && case.blocks.iter().all(|&[_, _, _, _, pass_count, ..]| pass_count <= 3)
    };
    for case in load_packet_cases().into_iter().filter(is_supported) {
        let name = &case.name;
        if matches!(case.statuses[..], [[0, ..]]) || case.standard.is_some() {
            let expected = decode_base64(&case.standard.as_ref().unwrap_or(&case.outputs)[0]);
            assert_eq!(write_case_packet(&case), Ok(expected), "{name}");
            written_count += 1;
        } else if matches!(case.statuses[..], [[1, 3..=6, _]]) {
            assert_eq!(write_case_packet(&case), Err(OutputFull), "{name}");
            overflow_count += 1;
        }
    }
    assert_eq!(written_count, 20);
    assert_eq!(overflow_count, 4);
}
