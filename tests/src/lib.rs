//! Support code for the integration tests, the fuzz targets and the benchmarks.

pub mod blocks;
pub mod data;
pub mod decode_paths;
pub mod edge_cases;
pub mod fuzzing;
pub mod images;
pub mod kernel_vectors;
pub mod metrics;
pub mod part1;
pub mod playback;
pub mod random;
pub mod random_blocks;
pub mod random_images;
pub mod rate_distortion;
pub mod reference_codecs;
pub mod streaming;
pub mod test_writer;

use jphast::Simd;
use std::fmt::Display;

/// Returns the instruction sets of this CPU, from the portable one to the widest.
///
/// # Panics
///
/// If `JPHAST_REQUIRE_SIMD` names an instruction set that is not available.
pub fn instruction_sets() -> Vec<Simd> {
    let available: Vec<_> = jphast::available_simd().collect();
    if let Ok(name) = std::env::var("JPHAST_REQUIRE_SIMD") {
        assert!(available.iter().any(|simd| simd.name() == name), "this CPU does not support {name}");
    }
    available
}

/// Returns the widest instruction set of this CPU.
pub fn widest_simd() -> Simd {
    *instruction_sets().last().unwrap()
}

/// Asserts that `result` is an error whose message contains `expected`.
#[track_caller]
pub fn assert_error_contains<T>(result: Result<T, impl Display>, expected: &str) {
    let Err(error) = result else { panic!("the call succeeded, expected an error that contains {expected:?}") };
    let message = error.to_string();
    assert!(message.contains(expected), "the error is {message:?}, expected it to contain {expected:?}");
}

/// Asserts that a `Result` is an error that matches a pattern, which may have a guard.
#[macro_export]
macro_rules! assert_error {
    ($result:expr, $pattern:pat $(if $guard:expr)? $(,)?) => {
        match $result.err() {
            Some($pattern) $(if $guard)? => {}
            actual => panic!("the error is {actual:?}, expected {}", stringify!($pattern $(if $guard)?)),
        }
    };
}
