//! Launch configurations, and the limits on them that all devices of compute capability 7.5 or later have in common.

use crate::kernel::Kernel;
use crate::memory::StateSpace;

const MAX_GRID_SIZE: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_BLOCK_SIZE: [u32; 3] = [1024, 1024, 64];
const MAX_THREADS_PER_BLOCK: u64 = 1024;
const MAX_STATIC_SHARED_BYTES: usize = 48 << 10;

/// The dimensions and the arguments of a kernel launch.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The number of thread blocks, as `[x, y, z]`.
    pub grid: [u32; 3],
    /// The number of threads in each block, as `[x, y, z]`.
    pub block: [u32; 3],
    /// The little-endian bytes of each argument.
    pub arguments: Vec<Vec<u8>>,
}

impl Launch {
    /// Creates a one-dimensional launch whose arguments are all 64 bits wide.
    pub fn line(block_count: u32, threads_per_block: u32, arguments: &[u64]) -> Self {
        let arguments = arguments.iter().map(|argument| argument.to_le_bytes().into()).collect();
        Self { grid: [block_count, 1, 1], block: [threads_per_block, 1, 1], arguments }
    }

    pub(crate) fn threads_per_block(&self) -> u64 {
        self.block.into_iter().map(u64::from).fold(1, u64::saturating_mul)
    }

    /// Checks that `kernel` can be launched with this configuration.
    ///
    /// # Errors
    ///
    /// Returns a description of the first limit that is exceeded.
    pub fn validate(&self, kernel: &Kernel) -> Result<(), String> {
        check_dimensions("grid", self.grid, MAX_GRID_SIZE)?;
        check_dimensions("block", self.block, MAX_BLOCK_SIZE)?;
        let thread_count = self.threads_per_block();
        let max_threads = kernel.max_threads.unwrap_or(u64::MAX).min(MAX_THREADS_PER_BLOCK);
        if thread_count > max_threads {
            return Err(format!("`block` has {thread_count} threads, expected at most {max_threads}"));
        }
        let shared_bytes: usize = kernel.variable_sizes(StateSpace::Shared).iter().sum();
        if shared_bytes > MAX_STATIC_SHARED_BYTES {
            return Err(format!("shared memory is {shared_bytes} bytes, expected at most {MAX_STATIC_SHARED_BYTES}"));
        }
        let argument_sizes: Vec<_> = self.arguments.iter().map(Vec::len).collect();
        if argument_sizes != kernel.parameter_sizes() {
            return Err(format!("`arguments` have sizes {argument_sizes:?}, expected {:?}", kernel.parameter_sizes()));
        }
        Ok(())
    }
}

fn check_dimensions(name: &str, size: [u32; 3], max_size: [u32; 3]) -> Result<(), String> {
    if (0..3).all(|axis| (1..=max_size[axis]).contains(&size[axis])) {
        return Ok(());
    }
    Err(format!("`{name}` is {size:?}, expected [1, 1, 1] to {max_size:?}"))
}

/// Converts `linear_index` to `[x, y, z]` in a grid or a block of `size`. `x` varies fastest.
pub fn to_coordinates(size: [u32; 3], linear_index: u64) -> [u32; 3] {
    let [width, height, _] = size.map(u64::from);
    let row_index = linear_index / width;
    [linear_index % width, row_index % height, row_index / height].map(|coordinate| coordinate as u32)
}
