//! Whether an image's component beyond its colour channels is alpha.

use jphast::{Colour, Format, Metadata};

/// Whether the last component is declared as alpha, either straight or premultiplied.
pub fn has_declared_alpha(format: &Format, metadata: &Metadata) -> bool {
    format.alpha || metadata.is_premultiplied
}

/// Whether the image has a known colour space, and exactly one more component than that colour space.
pub fn has_one_extra_band(format: &Format) -> bool {
    format.colour != Colour::Unknown && format.components.len() == format.colour.components() + 1
}

/// Whether the image has one extra band that is not declared as alpha.
pub fn has_unlabelled_band(format: &Format, metadata: &Metadata) -> bool {
    has_one_extra_band(format) && !has_declared_alpha(format, metadata)
}
