//! The mock driver's report includes every counter of a kernel that was launched through the driver API.
#![cfg(target_os = "linux")]

use jphast_gpu_sim::{Counts, MockDriver, Traffic};
use std::ffi::{CStr, c_char};

const PTX: &CStr = c".global .b8 words[256]; .entry k() { .shared .b8 shared_words[256];
    mad.lo.u64 global_word, %tid.x, 8, words; ld.global.u32 x, [global_word]; st.global.u16 [global_word], x;
    mad.lo.u32 shared_word, %tid.x, 8, shared_words; st.shared.u32 [shared_word], x; }";

#[test]
fn reports_counts_of_launched_kernel() {
    let driver = MockDriver::start();
    // SAFETY: `MockDriver::start` has already loaded the library, so this runs no code.
    let library = unsafe { libloading::Library::new(MockDriver::library_path()) }.unwrap();
    macro_rules! call {
        ($name:ident($($value:expr => $type:ty),*)) => {
            // SAFETY: each invocation lists the parameter types of the function that it calls.
            unsafe {
                let function = library.get::<unsafe extern "C" fn($($type),*) -> i32>(stringify!($name)).unwrap();
                assert_eq!(function($($value),*), 0, stringify!($name));
            }
        };
    }
    let mut context = 0;
    let mut module = 0;
    let mut kernel = 0;
    let mut stream = 0;
    call!(cuInit(0 => u32));
    call!(cuDevicePrimaryCtxRetain(&mut context => *mut u64, 0 => i32));
    call!(cuCtxSetCurrent(context => u64));
    call!(cuModuleLoadDataEx(&mut module => *mut u64, PTX.as_ptr() => *const c_char, 0 => u32, 0 => usize, 0 => usize));
    call!(cuModuleGetFunction(&mut kernel => *mut u64, module => u64, c"k".as_ptr() => *const c_char));
    call!(cuStreamCreateWithPriority(&mut stream => *mut u64, 0 => u32, 0 => i32));
    call!(cuLaunchKernel(
        kernel => u64, 1 => u32, 1 => u32, 1 => u32, 32 => u32, 1 => u32, 1 => u32, 0 => u32, stream => u64,
        std::ptr::null() => *const *const u8, 0 => usize
    ));
    call!(cuStreamSynchronize(stream => u64));

    let read = Traffic { bytes: 128, sectors: 8 };
    let written = Traffic { bytes: 64, sectors: 8 };
    assert_eq!(driver.report().counts["k"], Counts { instructions: 6, read, written, bank_conflicts: 1 });
}
