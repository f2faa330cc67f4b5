//! The version of the header and of the library.

use core::ffi::c_char;

/// The version of this header, as `10000 * major + 100 * minor + patch`.
pub const JPHAST_VERSION_NUMBER: u32 = 100;

const fn parse_number(text: &str) -> u32 {
    let Ok(number) = u32::from_str_radix(text, 10) else { panic!("each part of the version is a number") };
    number
}

// cbindgen can only copy a literal.
const _: () = assert!(
    JPHAST_VERSION_NUMBER
        == 10000 * parse_number(env!("CARGO_PKG_VERSION_MAJOR"))
            + 100 * parse_number(env!("CARGO_PKG_VERSION_MINOR"))
            + parse_number(env!("CARGO_PKG_VERSION_PATCH")),
    "JPHAST_VERSION_NUMBER differs from the version in Cargo.toml"
);

/// Returns the version of the library as a static string, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn jphast_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Returns the version of the library, in the form of `JPHAST_VERSION_NUMBER`.
#[unsafe(no_mangle)]
pub extern "C" fn jphast_version_number() -> u32 {
    JPHAST_VERSION_NUMBER
}
