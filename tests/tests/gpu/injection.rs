//! Checks how an injected CUDA error is reported, for the encoder and the decoder alike.

use jphast::{Backend, GpuError, Route};
use jphast_gpu_sim::InjectedError;

// Values of `CUresult`.
pub const OUT_OF_MEMORY: i32 = 2;
pub const LAUNCH_FAILED: i32 = 719;
/// cust has no variant for this code.
pub const DRIVER_MISMATCH: i32 = 803;

/// The backend that processed an image, or the GPU error that it failed with.
pub type RouteResult = Result<Route, GpuError>;

/// Returns whether no result depends on `calls[call_index]`: it frees memory, restores the thread's context or follows
/// the last download.
fn is_cleanup_call(calls: &[String], call_index: usize) -> bool {
    let last_download = calls.iter().rposition(|call| call == "cuMemcpyDtoHAsync_v2").unwrap();
    call_index > last_download || ["cuCtxSetCurrent", "cuMemFree_v2", "cuMemFreeHost"].contains(&&*calls[call_index])
}

/// Asserts that `error` appears in `routes`: as the cause of a fallback with `Backend::Auto`, and as an error with
/// `Backend::Cuda`. `calls` lists the driver calls of the same job without the error.
pub fn assert_error_is_reported(routes: &[RouteResult], backend: Backend, calls: &[String], error: InjectedError) {
    let get_cause = |route: &RouteResult| match (backend, route) {
        (_, Ok(Route::Gpu(0))) => None,
        (Backend::Auto, Ok(Route::CpuFallback(cause))) | (Backend::Cuda, Err(cause)) => Some(cause.to_string()),
        _ => panic!("unexpected result {route:?} with {backend:?}"),
    };
    let causes: Vec<_> = routes.iter().filter_map(get_cause).collect();
    let InjectedError { call, code, .. } = error;
    // After an out-of-memory error, the backend retries with a smaller batch.
    if code == OUT_OF_MEMORY || is_cleanup_call(calls, call) {
        return;
    }
    let expected = format!("{} failed with CUDA error {code} (", calls[call]);
    let actual = causes.first().map_or("no error", String::as_str);
    assert!(actual.contains(&expected), "call {call} gave {actual:?}, expected {expected:?}");
}
