//! Run-time detection of the CPU's instruction sets, which needs `std` and so cannot be in the core.

use crate::Error;
use jphast_core::Simd;

/// The values of `JPHAST_SIMD`, by increasing vector width. The empty value allows every instruction set.
const NAMES_BY_WIDTH: [&str; 5] = ["scalar", "neon", "avx2", "avx512", ""];

/// Returns the instruction sets that this CPU has, from [`Simd::Scalar`] up to the fastest.
pub fn available_simd() -> impl Iterator<Item = Simd> {
    Simd::within(fearless_simd::Level::new())
}

/// Returns the fastest instruction set that this CPU has and that the environment variable `JPHAST_SIMD` allows.
///
/// # Errors
/// [`Error::SimdName`] if `JPHAST_SIMD` is not the name of an instruction set.
pub fn default_simd() -> Result<Simd, Error> {
    let find_rank = |name: &str| NAMES_BY_WIDTH.iter().position(|known| known.eq_ignore_ascii_case(name));
    let name = std::env::var_os("JPHAST_SIMD").unwrap_or_default();
    let max_rank = name.to_str().and_then(find_rank).ok_or_else(|| Error::SimdName(name.to_string_lossy().into()))?;
    let allowed = available_simd().take_while(|simd| find_rank(simd.name()) <= Some(max_rank));
    Ok(allowed.last().unwrap_or_default())
}
