//! The exported CUDA driver functions. Each call is logged, and can be made to fail by an injected error.

use crate::driver::{CURRENT_CONTEXT, Driver, Function, LEGACY_STREAM, Resource, StreamPosition, Work};
use crate::driver::{context_of_device, device_of_context};
use crate::instance::lock_driver;
use crate::result::{
    CallResult, CuResult, INVALID_DEVICE, INVALID_PTX, INVALID_VALUE, NO_DEVICE, NOT_READY, OUT_OF_MEMORY, SUCCESS,
};
use jphast_gpu_sim::{FaultKind, Launch};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::slice;

// `CUdevice_attribute`
const MULTIPROCESSOR_COUNT: i32 = 16;
const COMPUTE_CAPABILITY_MAJOR: i32 = 75;
const COMPUTE_CAPABILITY_MINOR: i32 = 76;

// `CUpointer_attribute`
const POINTER_CONTEXT: i32 = 1;
const POINTER_MEMORY_TYPE: i32 = 2;
const POINTER_DEVICE_ORDINAL: i32 = 9;
const POINTER_RANGE_START: i32 = 11;
const POINTER_RANGE_SIZE: i32 = 12;

// `CUmemorytype`
const MEMORY_TYPE_HOST: u32 = 1;

/// The initial content of pinned memory. It is not 0, so that reading uninitialised bytes gives wrong results.
const POISON_BYTE: u8 = 0xCD;

/// This call is not logged and never fails, because it only describes the failures of others.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: CuResult, description: &mut *const c_char) -> CuResult {
    let text = match code {
        OUT_OF_MEMORY => c"out of memory",
        NO_DEVICE => c"no device",
        INVALID_DEVICE => c"no such device",
        _ => c"simulated failure",
    };
    *description = text.as_ptr();
    SUCCESS
}

/// Runs the `body` of the call `name`. An injected error skips `body` unless `runs_despite_error` is set, because the
/// real driver releases resources and switches contexts even after a context has failed.
fn run_call(name: &str, runs_despite_error: bool, body: &mut dyn FnMut(&mut Driver) -> CallResult) -> CuResult {
    let driver = &mut *lock_driver();
    let injected = driver.begin_call(name);
    let result = if injected.is_err() && !runs_despite_error {
        Ok(())
    } else if !driver.is_initialised && name != "cuInit" {
        Err(driver.record_misuse("cuInit has not succeeded"))
    } else {
        body(driver)
    };
    injected.and(result).and(driver.end_call()).err().unwrap_or(SUCCESS)
}

/// The output pointers of `cuPointerGetAttributes`, for the one list of attributes that is simulated.
#[repr(C)]
struct PointerAttributes<'a> {
    memory_type: &'a mut u32,
    range_start: &'a mut u64,
    range_size: &'a mut usize,
}

/// Exports each function, wrapped in [`run_call`]. Its body sees the locked [`Driver`] as `$driver`, and evaluates to a
/// [`CallResult`].
macro_rules! export_calls {
    (
        $driver:ident;
        $($(#[$runs_despite_error:ident])? fn $name:ident($($argument:ident: $type:ty),*) $body:block)+
    ) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> CuResult {
            let runs_despite_error = !stringify!($($runs_despite_error)?).is_empty();
            run_call(stringify!($name), runs_despite_error, &mut |#[allow(unused_variables)] $driver| $body)
        }
    )+};
}

// Devices and contexts.
export_calls! {
    driver;
    fn cuInit(_flags: u32) {
        driver.is_initialised = driver.config.devices > 0;
        if driver.is_initialised { Ok(()) } else { Err(NO_DEVICE) }
    }
    fn cuDeviceGet(device: &mut i32, ordinal: i32) {
        *device = ordinal;
        if (0..driver.config.devices).contains(&ordinal) { Ok(()) } else { Err(INVALID_DEVICE) }
    }
    fn cuDeviceGetName(buffer: *mut u8, len: i32, _device: i32) {
        let name = c"simulated device".to_bytes_with_nul();
        // SAFETY: `buffer` is valid for writes of `len` bytes.
        unsafe { buffer.copy_from(name.as_ptr(), name.len().min(len as usize)) };
        Ok(())
    }
    fn cuDeviceGetAttribute(value: &mut i32, attribute: i32, _device: i32) {
        *value = match attribute {
            MULTIPROCESSOR_COUNT => driver.config.multiprocessors,
            COMPUTE_CAPABILITY_MAJOR => driver.config.capability[0],
            COMPUTE_CAPABILITY_MINOR => driver.config.capability[1],
            _ => return Err(INVALID_VALUE),
        };
        Ok(())
    }
    fn cuDeviceTotalMem_v2(total_bytes: &mut usize, _device: i32) {
        *total_bytes = driver.config.memory as usize;
        Ok(())
    }
    fn cuDevicePrimaryCtxRetain(context: &mut u64, device: i32) {
        *context = context_of_device(device);
        driver.retained_contexts.push(*context);
        Ok(())
    }
    #[runs_despite_error]
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        let index = driver.retained_contexts.iter().position(|&context| context == context_of_device(device));
        let index = index.ok_or_else(|| driver.record_misuse("the context is not retained"))?;
        driver.retained_contexts.remove(index);
        Ok(())
    }
    #[runs_despite_error]
    fn cuCtxGetCurrent(context: &mut u64) {
        *context = CURRENT_CONTEXT.get();
        Ok(())
    }
    #[runs_despite_error]
    fn cuCtxSetCurrent(context: u64) {
        CURRENT_CONTEXT.set(context);
        Ok(())
    }
}

// Modules and launches.
export_calls! {
    driver;
    fn cuModuleLoadDataEx(handle: &mut u64, ptx: *const c_char, _option_count: u32, _options: usize, _values: usize) {
        // SAFETY: `ptx` is a NUL-terminated string.
        let ptx = unsafe { CStr::from_ptr(ptx) }.to_string_lossy();
        let module = driver.device.load(&ptx).map_err(|message| {
            driver.record_misuse(&message);
            INVALID_PTX
        })?;
        *handle = driver.add_object(Resource::Module { module: module.into(), functions: BTreeMap::new() })?;
        Ok(())
    }
    fn cuModuleGetFunction(function: &mut u64, module: u64, name: *const c_char) {
        // SAFETY: `name` is a NUL-terminated string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let handle = driver.allocate_handle();
        let Resource::Module { functions, .. } = driver.find_resource(module)? else { return Err(INVALID_VALUE) };
        functions.insert(handle, Function::new(name.into()));
        *function = handle;
        Ok(())
    }
    #[runs_despite_error]
    fn cuModuleUnload(module: u64) {
        driver.release_resource(module)
    }
    fn cuLaunchKernel(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared_bytes: u32, stream: u64, argument_pointers: *const *const u8, extra: usize
    ) {
        let kernel = driver.find_kernel(function)?;
        let copy_argument = |(index, &size)| {
            // SAFETY: `argument_pointers` has a pointer to the value of each of the kernel's parameters.
            unsafe { slice::from_raw_parts(*argument_pointers.add(index), size) }.into()
        };
        let arguments = kernel.parameter_sizes().iter().enumerate().map(copy_argument).collect();
        let launch = Launch { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], arguments };
        let validation = if dynamic_shared_bytes != 0 || extra != 0 {
            Err("dynamic shared memory and `extra` are not simulated".into())
        } else {
            launch.validate(&kernel)
        };
        if let Err(message) = validation {
            driver.device.record_fault(FaultKind::Launch, "cuLaunchKernel", 0, &|| message.clone());
            return Err(INVALID_VALUE);
        }
        let device = device_of_context(driver.check_current_context()?);
        if !driver.report.devices_used.contains(&device) {
            driver.report.devices_used.push(device);
        }
        driver.enqueue(stream, Work::Launch(kernel, launch))
    }
}

// Memory management.
export_calls! {
    driver;
    fn cuMemAlloc_v2(address: &mut u64, len: usize) {
        driver.check_free_memory(len)?;
        *address = driver.device.allocate(len);
        driver.add_resource(*address, Resource::DeviceMemory { len })
    }
    #[runs_despite_error]
    fn cuMemFree_v2(address: u64) {
        driver.release_resource(address)
    }
    fn cuMemAllocHost_v2(address: &mut u64, len: usize) {
        driver.check_free_memory(len)?;
        let mut bytes = vec![POISON_BYTE; len];
        *address = bytes.as_mut_ptr() as u64;
        driver.add_resource(*address, Resource::PinnedMemory(bytes))
    }
    #[runs_despite_error]
    fn cuMemFreeHost(address: u64) {
        driver.release_resource(address)
    }
    fn cuPointerGetAttribute(value: *mut u8, attribute: i32, address: u64) {
        let context = driver.find_device_memory_context(address).ok_or(INVALID_VALUE)?;
        match attribute {
            // SAFETY: for this attribute, `value` points to a `CUcontext`.
            POINTER_CONTEXT => unsafe { value.cast::<u64>().write(context) },
            // SAFETY: for this attribute, `value` points to an `int`.
            POINTER_DEVICE_ORDINAL => unsafe { value.cast::<i32>().write(device_of_context(context)) },
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }
    fn cuPointerGetAttributes(count: u32, attributes: &[i32; 3], values: &mut PointerAttributes, address: u64) {
        if count != 3 || *attributes != [POINTER_MEMORY_TYPE, POINTER_RANGE_START, POINTER_RANGE_SIZE] {
            return Err(driver.record_misuse("`attributes` must be the memory type, range start and range size"));
        }
        let allocation = driver.find_pinned_allocation(address).filter(|range| range.contains(&address));
        *values.memory_type = if allocation.is_some() { MEMORY_TYPE_HOST } else { 0 };
        let range = allocation.unwrap_or(0..0);
        *values.range_start = range.start;
        *values.range_size = (range.end - range.start) as usize;
        Ok(())
    }
}

// Copies.
export_calls! {
    driver;
    fn cuMemcpyHtoD_v2(destination: u64, source: *const u8, len: usize) {
        driver.synchronise_stream(LEGACY_STREAM)?;
        // SAFETY: `source` is valid for reads of `len` bytes.
        driver.device.write(destination, unsafe { slice::from_raw_parts(source, len) });
        Ok(())
    }
    fn cuMemcpyDtoH_v2(destination: *mut u8, source: u64, len: usize) {
        driver.synchronise_stream(LEGACY_STREAM)?;
        let bytes = driver.device.read(source, len);
        // SAFETY: `destination` is valid for writes of `len` bytes.
        unsafe { destination.copy_from(bytes.as_ptr(), len) };
        Ok(())
    }
    fn cuMemcpyHtoDAsync_v2(destination: u64, source: *const u8, len: usize, stream: u64) {
        if driver.is_pinned(source as u64, len) {
            return driver.enqueue(stream, Work::Upload { destination, source: source as u64, len });
        }
        // The real driver also stages pageable memory before it returns.
        driver.report.pageable_copies += 1;
        // SAFETY: `source` is valid for reads of `len` bytes.
        let bytes = unsafe { slice::from_raw_parts(source, len) }.into();
        driver.enqueue(stream, Work::Write { destination, bytes })
    }
    fn cuMemcpyDtoHAsync_v2(destination: *mut u8, source: u64, len: usize, stream: u64) {
        if driver.is_pinned(destination as u64, len) {
            return driver.enqueue(stream, Work::Download { destination: destination as u64, source, len });
        }
        // The real driver also completes a copy to pageable memory before it returns.
        driver.report.pageable_copies += 1;
        driver.synchronise_stream(stream)?;
        let bytes = driver.device.read(source, len);
        // SAFETY: `destination` is valid for writes of `len` bytes.
        unsafe { destination.copy_from(bytes.as_ptr(), len) };
        Ok(())
    }
    fn cuMemsetD8Async(destination: u64, value: u8, len: usize, stream: u64) {
        driver.enqueue(stream, Work::Write { destination, bytes: vec![value; len] })
    }
}

// Streams and events.
export_calls! {
    driver;
    fn cuStreamCreateWithPriority(stream: &mut u64, flags: u32, _priority: i32) {
        let is_blocking = flags == 0;
        *stream = driver.create_stream(is_blocking)?;
        Ok(())
    }
    fn cuStreamSynchronize(stream: u64) {
        driver.synchronise_stream(stream)
    }
    fn cuStreamWaitEvent(stream: u64, event: u64, _flags: u32) {
        let position = *driver.find_event(event)?;
        driver.enqueue(stream, Work::Wait(position))
    }
    #[runs_despite_error]
    fn cuStreamDestroy_v2(stream: u64) {
        driver.release_resource(stream)
    }
    fn cuEventCreate(event: &mut u64, _flags: u32) {
        *event = driver.add_object(Resource::Event(StreamPosition::default()))?;
        Ok(())
    }
    fn cuEventRecord(event: u64, stream: u64) {
        let position = driver.mark_stream_end(stream)?;
        *driver.find_event(event)? = position;
        Ok(())
    }
    fn cuEventQuery(event: u64) {
        let position = *driver.find_event(event)?;
        let is_complete = driver.config.runs_on_query || driver.is_reached(position);
        if is_complete { driver.run_until(position) } else { Err(NOT_READY) }
    }
    fn cuEventSynchronize(event: u64) {
        let position = *driver.find_event(event)?;
        driver.run_until(position)
    }
    #[runs_despite_error]
    fn cuEventDestroy_v2(event: u64) {
        driver.release_resource(event)
    }
}
