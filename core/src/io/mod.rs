//! Byte input and output without `std`. Every read is bounds-checked and reports its location on failure.

pub(crate) mod fields;
pub(crate) mod input;
pub(crate) mod output;
pub(crate) mod range;
