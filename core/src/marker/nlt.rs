//! The sample formats of a codestream's components, from SIZ and NLT (T.801 A.3.10).
//!
//! The only supported non-linear point transform is type 3, which converts between sign-magnitude and two's complement.
//! It marks floating-point components, because it makes the integer order of their bits match their numeric order.

use crate::io::fields::FieldReader;
use crate::{Component, DecodeError};
use bitvec::BitArr;

/// The Cnlt of the segment that sets the default for all components.
pub const ALL_COMPONENTS: u16 = 0xFFFF;
/// The Tnlt for no transform.
const NO_TRANSFORM: u8 = 0;
/// The Tnlt for the conversion between sign-magnitude and two's complement.
pub const SIGN_MAGNITUDE: u8 = 3;

/// Only components with an index below this may have a transform other than the default.
pub(crate) const MAX_MIXED_COMPONENTS: usize = 256;

/// The format of each component of a codestream.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ComponentFormats<'a> {
    /// Ssiz, XRsiz and YRsiz of each component.
    siz_entries: &'a [[u8; 3]],
    is_float: BitArr!(for MAX_MIXED_COMPONENTS, in u32),
    /// The value for the components beyond `is_float`.
    is_float_by_default: bool,
}

impl<'a> ComponentFormats<'a> {
    /// Combines the component entries of SIZ with the bodies of the main header's NLT marker segments.
    pub fn new(
        siz_entries: &'a [[u8; 3]],
        nlt_segments: impl Iterator<Item = FieldReader<'a>> + Clone,
    ) -> Result<Self, DecodeError> {
        let mut formats = Self { siz_entries, ..Self::default() };
        // A segment for one component overrides the default, regardless of their order.
        for is_default_pass in [true, false] {
            for mut body in nlt_segments.clone() {
                let cnlt = body.read_u16()?;
                let [bdnlt, tnlt] = body.read_array()?;
                if (cnlt == ALL_COMPONENTS) == is_default_pass {
                    formats
                        .apply_nlt(cnlt, bdnlt, tnlt)
                        .map_err(|feature| body.location.make_unsupported_error(feature))?;
                }
            }
        }
        Ok(formats)
    }

    /// Applies one NLT marker segment. The error describes the unsupported feature.
    fn apply_nlt(&mut self, cnlt: u16, bdnlt: u8, tnlt: u8) -> Result<(), &'static str> {
        let is_default = cnlt == ALL_COMPONENTS;
        let index = if is_default { 0 } else { usize::from(cnlt) };
        let keeps_depth = self.siz_entries.get(index).is_none_or(|&[ssiz, ..]| ssiz == bdnlt);
        let is_float = match tnlt {
            NO_TRANSFORM => false,
            SIGN_MAGNITUDE if keeps_depth => true,
            _ => return Err("a non-linear point transform other than Tnlt = 3 with BDnlt = Ssiz"),
        };
        if is_default {
            self.is_float.fill(is_float);
            self.is_float_by_default = is_float;
        } else if index < MAX_MIXED_COMPONENTS {
            self.is_float.set(index, is_float);
        } else if is_float != self.is_float_by_default {
            return Err("a mix of float and integer components beyond component 255");
        }
        Ok(())
    }

    pub const fn len(&self) -> usize {
        self.siz_entries.len()
    }

    /// Returns the entries of SIZ.
    pub const fn siz_bytes(&self) -> &'a [u8] {
        self.siz_entries.as_flattened()
    }

    /// Returns the format of component `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Component {
        let format = Component::from_siz(self.siz_entries[index]);
        let has_transform = self.is_float.get(index).map_or(self.is_float_by_default, |bit| *bit);
        // The transform changes only negative samples, so it has no effect on an unsigned component.
        Component { float: format.signed && has_transform, ..format }
    }
}
