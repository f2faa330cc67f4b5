//! Wraps a few PTX instructions in a kernel, and runs it.

use jphast_gpu_sim::{Device, FaultKind, Launch};

pub const KERNEL_NAME: &str = "k";

/// The size of the global array `output`.
pub const OUTPUT_BYTES: usize = 256;

/// The state after a launch.
pub struct Run {
    pub device: Device,
    pub output_address: u64,
}

impl Run {
    pub fn fault_kinds(&self) -> Vec<FaultKind> {
        self.device.faults.iter().map(|fault| fault.kind).collect()
    }
}

/// Runs `body` in `block_count` blocks of `threads_per_block` threads. See [`run_with_launch`] for its variables.
pub fn run_body(body: &str, block_count: u32, threads_per_block: u32) -> Run {
    run_with_launch(body, &|output_address| Launch::line(block_count, threads_per_block, &[output_address]))
}

/// Runs `body` with the launch that `make_launch` returns for the address of `output`. It can use these names:
///
/// - `tid`: the thread index. `parity` is its lowest bit, and the predicate `is_odd` tests that.
/// - `output`: 64 uninitialised words of global memory. `global_word` is the address of word `tid`.
/// - `shared_words`: 64 words of shared memory. `shared_word` is the address of word `tid`, and `neighbour_word` that
///   of word `tid ^ 1`.
/// - `local_word`: one word of local memory.
pub fn run_with_launch(body: &str, make_launch: &dyn Fn(u64) -> Launch) -> Run {
    let ptx = format!(
        ".version 6.3
        .entry {KERNEL_NAME}(.param .u64 output_parameter) .maxntid 64 {{
            .shared .align 4 .b32 shared_words[64];
            .local .b32 local_word;
            ld.param.u64 output, [output_parameter];
            mov.u32 tid, %tid.x;
            and.b32 parity, tid, 1;
            setp.eq.u32 is_odd, parity, 1;
            mad.wide.u32 global_word, tid, 4, output;
            mad.lo.u32 shared_word, tid, 4, shared_words;
            xor.b32 neighbour_word, shared_word, 4;
            {body}
        }}"
    );
    let mut device = Device::default();
    let kernel = device.load(&ptx).unwrap().kernel(KERNEL_NAME).unwrap();
    let output_address = device.allocate(OUTPUT_BYTES);
    device.launch(&kernel, &make_launch(output_address));
    Run { device, output_address }
}
