//! The `CUresult` values that the mock driver returns.

pub type CuResult = i32;

/// The error is never [`SUCCESS`].
pub type CallResult<T = ()> = Result<T, CuResult>;

pub const SUCCESS: CuResult = 0;
pub const INVALID_VALUE: CuResult = 1;
pub const OUT_OF_MEMORY: CuResult = 2;
pub const NO_DEVICE: CuResult = 100;
pub const INVALID_DEVICE: CuResult = 101;
pub const INVALID_PTX: CuResult = 218;
pub const NOT_READY: CuResult = 600;
pub const LAUNCH_FAILED: CuResult = 719;
