//! A mock `libcuda.so.1`: the subset of the CUDA driver API that jphast calls, implemented on the PTX interpreter.
//!
//! Handles and device addresses are `u64`, and output pointers are `&mut`. Each function has the contract of the real
//! one.

mod api;
mod driver;
mod instance;
mod result;
