//! Timing helpers for the device.

use bytemuck::{Pod, cast_slice};
use jphast::cuda::cust::memory::DeviceBuffer;
use jphast::cuda::cust::module::Module;
use jphast::cuda::cust::stream::{Stream, StreamFlags};
use jphast_kernels::THREADS_PER_BLOCK;
use std::error::Error;
use std::time::Instant;

pub type BenchResult<T> = Result<T, Box<dyn Error>>;

/// Returns the minimum duration of `repeat_count` runs of `work`, in seconds.
pub fn measure_min_seconds(repeat_count: u32, mut work: impl FnMut() -> BenchResult<()>) -> BenchResult<f64> {
    (0..repeat_count).try_fold(f64::MAX, |min_seconds, _| {
        let start = Instant::now();
        work().map(|()| min_seconds.min(start.elapsed().as_secs_f64()))
    })
}

pub fn upload<T: Pod>(items: &[T]) -> BenchResult<DeviceBuffer<u8>> {
    Ok(DeviceBuffer::from_slice(cast_slice(items))?)
}

pub fn get_address(buffer: &DeviceBuffer<u8>) -> u64 {
    buffer.as_device_ptr().as_raw()
}

/// Returns the minimum seconds for `launches`, each an entry name and a grid size. All get the same `arguments`.
pub fn time_launches(ptx: &str, launches: &[(&str, u32)], arguments: &[&[u8]], repeat_count: u32) -> BenchResult<f64> {
    let module = Module::from_ptx(ptx, &[])?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let arguments: Vec<_> = arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
    measure_min_seconds(repeat_count, || {
        for &(entry, grid) in launches {
            // SAFETY: each caller passes the arguments that its entries declare, and the driver only reads them.
            unsafe { stream.launch(&module.get_function(entry)?, grid, THREADS_PER_BLOCK, 0, &arguments)? };
        }
        Ok(stream.synchronize()?)
    })
}
