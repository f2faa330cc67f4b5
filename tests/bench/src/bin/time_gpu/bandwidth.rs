//! Measures the hardware limits: the bandwidth of device memory and of the PCIe bus.

use crate::device::{BenchResult, get_address, measure_min_seconds, time_launches, upload};
use bytemuck::bytes_of;
use jphast::cuda::cust::memory::{AsyncCopyDestination, LockedBuffer};
use jphast::cuda::cust::stream::{Stream, StreamFlags};
use jphast_kernels::THREADS_PER_BLOCK;

/// A kernel in which each thread copies 16 bytes.
const COPY_PTX: &str = "
.version 6.3
.target sm_75
.address_size 64
.visible .entry copy(.param .u64 from, .param .u64 to) {
    .reg .b32 %r<7>;
    .reg .b64 %rd<3>;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %ntid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.u32 %r0, %r0, %r1, %r2;
    mul.wide.u32 %rd0, %r0, 16;
    ld.param.u64 %rd1, [from];
    ld.param.u64 %rd2, [to];
    add.u64 %rd1, %rd1, %rd0;
    add.u64 %rd2, %rd2, %rd0;
    ld.global.v4.u32 {%r3, %r4, %r5, %r6}, [%rd1];
    st.global.v4.u32 [%rd2], {%r3, %r4, %r5, %r6};
    ret;
}";

/// Prints the bandwidths for copies of `len` bytes. Returns the bus's bytes per second, to and from the device.
pub fn measure_bandwidth(len: usize, repeat_count: u32) -> BenchResult<[f64; 2]> {
    let mut pinned = LockedBuffer::new(&7u8, len)?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let mut source = upload(&vec![0u8; len])?;
    let destination = upload(&vec![0u8; len])?;
    let upload_seconds = measure_min_seconds(repeat_count, || {
        // SAFETY: the stream is synchronised before either buffer is used again.
        unsafe { source.async_copy_from(&pinned, &stream) }?;
        Ok(stream.synchronize()?)
    })?;
    let grid = len as u32 / 16 / THREADS_PER_BLOCK;
    let arguments = [get_address(&source), get_address(&destination)];
    let copy_seconds = time_launches(COPY_PTX, &[("copy", grid)], &arguments.each_ref().map(bytes_of), repeat_count)?;
    pinned.fill(0);
    let download_seconds = measure_min_seconds(repeat_count, || {
        // SAFETY: the stream is synchronised before either buffer is used again.
        unsafe { destination.async_copy_to(&mut pinned, &stream) }?;
        Ok(stream.synchronize()?)
    })?;
    assert!(pinned.iter().all(|&byte| byte == 7), "the downloaded bytes differ from the uploaded ones");

    let [upload_rate, download_rate, copy_rate] =
        [upload_seconds, download_seconds, copy_seconds].map(|seconds| len as f64 / seconds);
    println!("PCIe: {:.1} GB/s to the device, {:.1} GB/s to the host", upload_rate / 1e9, download_rate / 1e9);
    println!("Device memory: {:.0} GB/s, reads and writes together", 2.0 * copy_rate / 1e9);
    Ok([upload_rate, download_rate])
}
