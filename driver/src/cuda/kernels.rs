//! The loaded kernels of one direction.

use super::forward::check_result;
use super::stream::Stream;
use crate::GpuError;
use cust::module::Module;
use cust::sys::{CUfunction, cuLaunchKernel};
use jphast_kernels::{BatchParams, Kernel, THREADS_PER_BLOCK};
use std::collections::BTreeMap;

/// One launch of a kernel.
#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: Kernel,
    pub params: BatchParams,
    pub worker_count: u32,
}

/// A loaded PTX module. The context must be current for every use, including the drop.
pub struct KernelModule {
    functions: BTreeMap<Kernel, CUfunction>,
    _module: Module,
}

impl KernelModule {
    /// Loads `ptx` and looks up all `kernels` now, because CUDA loads a kernel lazily and may synchronise the device
    /// then.
    pub fn load(ptx: &str, kernels: &[Kernel]) -> Result<Self, GpuError> {
        let module = Module::from_ptx(ptx, &[])?;
        let functions = kernels.iter().map(|&kernel| Ok((kernel, module.get_function(kernel.name())?.to_raw())));
        Ok(Self { functions: functions.collect::<Result<_, GpuError>>()?, _module: module })
    }

    /// Queues `launch` in `stream`, for the batch whose memory starts at `base_address`, unless it has no workers.
    ///
    /// # Safety
    /// The batch's jobs must describe memory that stays allocated until the kernel has finished.
    pub unsafe fn launch(&self, launch: Launch, mut base_address: u64, stream: &Stream) -> Result<(), GpuError> {
        let Launch { kernel, mut params, mut worker_count } = launch;
        if worker_count == 0 {
            return Ok(());
        }
        let function = self.functions[&kernel];
        let grid_size = kernel.thread_block_count(worker_count);
        let mut arguments = [(&raw mut base_address).cast(), (&raw mut params).cast(), (&raw mut worker_count).cast()];
        let dynamic_shared_bytes = 0;
        let extra = std::ptr::null_mut();
        // SAFETY: these are the arguments of every kernel, and the caller guarantees that the memory is valid.
        check_result(unsafe {
            cuLaunchKernel(
                function,
                grid_size,
                1,
                1,
                THREADS_PER_BLOCK,
                1,
                1,
                dynamic_shared_bytes,
                stream.as_raw(),
                arguments.as_mut_ptr(),
                extra,
            )
        })
    }
}
