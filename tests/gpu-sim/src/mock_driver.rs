//! Controls the mock `libcuda.so.1` from a test. The library is a separate binary, so the two exchange JSON.

use crate::counts::Counts;
use crate::fault::Fault;
use libloading::Library;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

/// An error that the mock driver returns instead of executing a call.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InjectedError {
    /// The zero-based index of the driver call that fails.
    pub call: usize,
    /// The `CUresult` to return.
    pub code: i32,
    /// Whether all later calls fail too and pending work is discarded, as when a device falls off the PCIe bus.
    pub is_lasting: bool,
}

/// The simulated hardware. A separate process reads it from the environment variable `GPU_SIM`, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MockConfig {
    /// The number of devices.
    pub devices: i32,
    /// The compute capability of each device, as `[major, minor]`.
    pub capability: [i32; 2],
    /// The limit on allocated device memory plus pinned host memory, in bytes.
    pub memory: u64,
    /// The number of multiprocessors of each device.
    pub multiprocessors: i32,
    /// Whether `cuEventQuery` executes the work before the event, as if the device were infinitely fast. Otherwise only
    /// synchronising does.
    pub runs_on_query: bool,
    /// The error to inject, if any.
    pub failure: Option<InjectedError>,
}

impl Default for MockConfig {
    fn default() -> Self {
        Self {
            devices: 1,
            capability: [7, 5],
            memory: 8 << 30,
            multiprocessors: 40,
            runs_on_query: false,
            failure: None,
        }
    }
}

/// The activity that the mock driver has recorded. A separate process writes it on exit, as JSON, to the file that
/// `GPU_SIM_REPORT` names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DriverReport {
    /// The names of the driver calls, in order.
    pub calls: Vec<String>,
    /// The detected faults. Injected errors are not included.
    pub faults: Vec<Fault>,
    /// The instruction and traffic counts, by kernel name.
    pub counts: BTreeMap<String, Counts>,
    /// Descriptions of the allocations, streams, events, modules and contexts that have not been released.
    pub live: Vec<String>,
    /// The peak of allocated device memory plus pinned host memory.
    pub peak_bytes: u64,
    /// The stream and the name of each asynchronous operation, in call order. The name is `upload`, `download`,
    /// `write`, `wait`, or that of a kernel.
    pub queued: Vec<(u64, String)>,
    /// The names of the queued copies and launches that have not executed.
    pub pending: Vec<String>,
    /// The number of asynchronous copies from or to pageable memory. Those cannot overlap with other work.
    pub pageable_copies: usize,
    /// The ordinals of the devices on which kernels were launched.
    pub devices_used: Vec<i32>,
}

/// Exclusive access to the mock driver. A process has only one, so the tests that use it run serially.
#[derive(Debug)]
pub struct MockDriver {
    _lock: MutexGuard<'static, ()>,
}

/// Once this is loaded, its soname makes `dlopen("libcuda.so.1")` return it, even on a machine with a real driver.
static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: the library is built from this workspace, and has no initialisation routines.
    unsafe { Library::new(MockDriver::library_path()) }.expect("the test should depend on `jphast-libcuda`")
});

impl MockDriver {
    /// Returns the path at which cargo builds the library for a test that depends on `jphast-libcuda`.
    pub fn library_path() -> PathBuf {
        let test_executable = std::env::current_exe().expect("the test executable should have a path");
        test_executable.with_file_name("libjphast_libcuda.so")
    }

    /// Blocks until no other test uses the mock driver, then resets it to the default configuration.
    pub fn start() -> Self {
        static LOCK: Mutex<()> = Mutex::new(());
        let driver = Self { _lock: LOCK.lock().unwrap_or_else(PoisonError::into_inner) };
        driver.reset(&MockConfig::default());
        driver
    }

    /// Discards all of the driver's state, and applies `config`.
    pub fn reset(&self, config: &MockConfig) {
        let json = CString::new(serde_json::to_string(config).unwrap()).unwrap();
        // SAFETY: the type matches the definition of `gpu_sim_reset`, and `json` is NUL-terminated.
        unsafe {
            let reset = LIBRARY.get::<unsafe extern "C" fn(*const c_char)>("gpu_sim_reset").unwrap();
            reset(json.as_ptr());
        }
    }

    /// Returns the activity since the last reset.
    pub fn report(&self) -> DriverReport {
        // SAFETY: the type matches the definition of `gpu_sim_report`, whose result is valid until this thread calls it
        // again.
        let json = unsafe {
            let get_report = LIBRARY.get::<extern "C" fn() -> *const c_char>("gpu_sim_report").unwrap();
            CStr::from_ptr(get_report())
        };
        serde_json::from_slice(json.to_bytes()).unwrap()
    }
}
