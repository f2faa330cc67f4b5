//! The CUDA driver functions that cust imports. They are defined here and forwarded at run time, so that one binary
//! starts with or without NVIDIA's library.

use crate::GpuError;
use cust::sys::*;
use libloading::Library;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uchar, c_uint, c_void};
use std::sync::LazyLock;

static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
    // SAFETY: this is NVIDIA's driver, which supports loading at run time.
    let library = unsafe { Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }) };
    library.map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())
});

#[derive(Clone, Copy)]
struct FailedCall {
    name: &'static str,
    code: i32,
}

thread_local! {
    /// The last call that failed on this thread. cust records no function name, and maps unknown codes to one value.
    static LAST_ERROR: Cell<FailedCall> = const { Cell::new(FailedCall { name: "a CUDA call", code: UNKNOWN }) };
}

const NO_DEVICE: i32 = CUresult::CUDA_ERROR_NO_DEVICE as i32;
const NOT_FOUND: i32 = CUresult::CUDA_ERROR_NOT_FOUND as i32;
const UNKNOWN: i32 = CUresult::CUDA_ERROR_UNKNOWN as i32;

/// Returns the driver function `name`, or a CUDA error code if the library or the symbol is missing.
///
/// # Safety
/// `F` must be the type of that function.
unsafe fn find_symbol<F: Copy>(name: &str) -> Result<F, i32> {
    // SAFETY: the caller guarantees the type, and the library is never unloaded.
    unsafe { LIBRARY.as_ref().or(Err(NO_DEVICE))?.get::<F>(name) }.map(|symbol| *symbol).or(Err(NOT_FOUND))
}

/// Records `code` if it is an error, and returns the code to pass to cust. cust reads it as a Rust enum of CUDA 11's
/// codes, so any newer code becomes `UNKNOWN`.
fn record_result(call: &'static str, code: i32) -> i32 {
    if code != 0 {
        LAST_ERROR.set(FailedCall { name: call, code });
    }
    let is_known = matches!(
        code,
        0..=8 | 34 | 100..=102 | 200..=202 | 205..=224 | 300..=304 | 400 | 401 | 500 | 600
            | 700..=705 | 708..=720 | 800..=809 | 900..=911
    );
    if is_known { code } else { UNKNOWN }
}

/// The instruction for an unconditional jump.
macro_rules! jump {
    () => {
        cfg_select! {
            any(target_arch = "x86", target_arch = "x86_64") => "jmp",
            any(target_arch = "riscv32", target_arch = "riscv64") => "tail",
            _ => "b",
        }
    };
}

/// The assembly that starts a global symbol which stays within its executable or shared library.
macro_rules! hidden_symbol {
    ($name:expr) => {
        cfg_select! {
            target_vendor = "apple" => concat!(".private_extern _", $name, "\n.globl _", $name, "\n_", $name, ":"),
            windows => concat!(".globl ", $name, "\n", $name, ":"),
            _ => concat!(".hidden ", $name, "\n.globl ", $name, "\n", $name, ":"),
        }
    };
}

/// Defines each symbol as a jump to a Rust function. With `no_mangle`, a shared library would export the symbol, and
/// its internal calls would bind to any other library of the process that exports one of that name.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)+) => {$(
        const _: unsafe extern "C" fn($($type),*) -> CUresult = cust::sys::$name;

        std::arch::global_asm!(
            ".p2align 2",
            hidden_symbol!(stringify!($name)),
            concat!(jump!(), " {function}"),
            function = sym $name,
        );

        #[expect(non_snake_case)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            type Function = unsafe extern "C" fn($($type),*) -> i32;
            static FUNCTION: LazyLock<Result<Function, i32>> =
                // SAFETY: the constant above proves that this is the signature in the driver's header.
                LazyLock::new(|| unsafe { find_symbol(stringify!($name)) });
            // SAFETY: the caller upholds the function's contract.
            let code = FUNCTION.map_or_else(|code| code, |function| unsafe { function($($argument),*) });
            record_result(stringify!($name), code)
        }
    )+};
}

/// Makes a single-pass linker include these symbols, although cust, which references them, comes after this crate.
#[used]
static LINK_ANCHOR: unsafe extern "C" fn(c_uint) -> CUresult = cust::sys::cuInit;

forward! {
    cuInit(flags: c_uint);
    cuGetErrorString(error: CUresult, text: *mut *const c_char);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceTotalMem_v2(len: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, count: c_uint, options: *mut CUjit_option, values: *mut *mut c_void);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleUnload(module: CUmodule);
    cuMemAlloc_v2(address: *mut CUdeviceptr, len: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemAllocHost_v2(address: *mut *mut c_void, len: usize);
    cuMemFreeHost(address: *mut c_void);
    cuPointerGetAttribute(value: *mut c_void, attribute: CUpointer_attribute, address: CUdeviceptr);
    cuPointerGetAttributes(count: c_uint, attributes: *mut CUpointer_attribute, values: *mut *mut c_void, address: CUdeviceptr);
    cuMemcpyHtoD_v2(to: CUdeviceptr, from: *const c_void, len: usize);
    cuMemcpyDtoH_v2(to: *mut c_void, from: CUdeviceptr, len: usize);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, len: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, len: usize, stream: CUstream);
    cuMemsetD8Async(address: CUdeviceptr, value: c_uchar, len: usize, stream: CUstream);
    cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuStreamDestroy_v2(stream: CUstream);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuEventDestroy_v2(event: CUevent);
    cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, x: c_uint, y: c_uint, z: c_uint,
        shared_bytes: c_uint, stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}

/// Returns the error of the last CUDA call that failed on this thread.
pub fn get_last_error() -> GpuError {
    if let Err(cause) = &*LIBRARY {
        return GpuError::NoDriver(cause.clone());
    }
    let FailedCall { name: call, code } = LAST_ERROR.get();
    let mut text = std::ptr::null();
    // SAFETY: that is the function's signature with the code as a number, and it returns a static string or null.
    let text = unsafe {
        let _ = find_symbol::<unsafe extern "C" fn(i32, *mut *const c_char) -> i32>("cuGetErrorString")
            .map(|get_string| get_string(code, &mut text));
        if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }
    };
    GpuError::DriverCall { call, code, text: text.to_string_lossy().into() }
}

/// Converts the `result` of a call that cust does not wrap.
pub fn check_result(result: CUresult) -> Result<(), GpuError> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(get_last_error()) }
}

impl From<cust::error::CudaError> for GpuError {
    fn from(_: cust::error::CudaError) -> Self {
        get_last_error()
    }
}
