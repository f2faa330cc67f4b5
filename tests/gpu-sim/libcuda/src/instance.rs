//! The process-wide [`Driver`], and its control interface: two environment variables and two exported functions.

use crate::driver::Driver;
use jphast_gpu_sim::MockConfig;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::sync::{LazyLock, Mutex, MutexGuard};

unsafe extern "C" {
    safe fn atexit(function: extern "C" fn()) -> i32;
}

/// Locks the driver. The first call configures it from `GPU_SIM`.
pub fn lock_driver() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
        atexit(write_report_file);
        let config = match std::env::var("GPU_SIM") {
            Ok(json) => serde_json::from_str(&json).expect("GPU_SIM should be a `MockConfig` in JSON"),
            Err(_) => MockConfig::default(),
        };
        Mutex::new(Driver::new(config))
    });
    DRIVER.lock().unwrap()
}

fn serialise_report() -> String {
    serde_json::to_string(&lock_driver().build_report()).unwrap()
}

extern "C" fn write_report_file() {
    if let Some(path) = std::env::var_os("GPU_SIM_REPORT") {
        std::fs::write(path, serialise_report()).expect("GPU_SIM_REPORT should name a writable file");
    }
}

/// Replaces the driver with a new one that has the configuration `config_json`.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_sim_reset(config_json: *const c_char) {
    // SAFETY: the caller passes a NUL-terminated string.
    let config_json = unsafe { CStr::from_ptr(config_json) };
    *lock_driver() = Driver::new(serde_json::from_slice(config_json.to_bytes()).unwrap());
}

/// Returns the report as JSON. The string is valid until this thread calls the function again.
#[unsafe(no_mangle)]
extern "C" fn gpu_sim_report() -> *const c_char {
    thread_local!(static REPORT_JSON: RefCell<CString> = RefCell::default());
    REPORT_JSON.set(CString::new(serialise_report()).unwrap());
    REPORT_JSON.with_borrow(|json| json.as_ptr())
}
