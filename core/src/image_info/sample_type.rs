//! The Rust types that store samples in the caller's memory.

use super::{Component, Layout, LayoutError};
use core::fmt;
use core::str::FromStr;

/// A type that stores samples: an integer of up to 32 bits, `f32`, or with the feature `half`, `half::f16`.
///
/// The [`Component`] determines how many of an integer's bits are used. A signed integer can also store the bit
/// pattern of a float.
pub trait Sample: bytemuck::Pod + Into<f64> + Send + Sync + sealed::Sealed {
    /// The run-time description of the type.
    const TYPE: SampleType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! impl_sample {
    ($($type:ty),+; signed: $signed:literal, float: $float:literal) => {$(
        impl sealed::Sealed for $type {}
        impl Sample for $type {
            const TYPE: SampleType = SampleType { bits: 8 * size_of::<$type>() as u8, signed: $signed, float: $float };
        }
    )+};
}
impl_sample!(u8, u16, u32; signed: false, float: false);
impl_sample!(i8, i16, i32; signed: true, float: false);
impl_sample!(f32; signed: true, float: true);
#[cfg(feature = "half")]
impl_sample!(half::f16; signed: true, float: true);

/// Evaluates `$body` with `$container` as an alias of the unsigned integer that has the size of `$sample_type`.
///
/// Code that uses wrapping arithmetic on the container serves signed and unsigned samples with one instantiation.
macro_rules! with_container {
    ($sample_type:expr, $container:ident => $body:expr) => {
        match $sample_type.bytes() {
            1 => with_container!(@u8, $container => $body),
            2 => with_container!(@u16, $container => $body),
            _ => with_container!(@u32, $container => $body),
        }
    };
    (@$unsigned:ty, $container:ident => $body:expr) => {{
        type $container = $unsigned;
        $body
    }};
}
pub(crate) use with_container;

/// Identifies one of the [`Sample`] types at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SampleType {
    bits: u8,
    signed: bool,
    float: bool,
}

impl SampleType {
    /// Returns the smallest type that can represent `component`.
    pub const fn from_component(component: Component) -> Self {
        let bits = match component.depth {
            ..=8 => 8,
            9..=16 => 16,
            _ => 32,
        };
        Self { bits, signed: component.signed, float: component.float && bits == component.depth }
    }

    /// Returns the smallest type that can represent all `components`, or `i32` if there is none.
    pub fn from_components(components: &[Component]) -> Self {
        let integers = [8, 16, 32].into_iter().flat_map(|bits| [Component::unsigned(bits), Component::signed(bits)]);
        // The first component's type comes first, as it may be a float.
        let mut candidates = components.iter().take(1).copied().chain(integers).map(Self::from_component);
        let represents_all = |candidate: &Self| components.iter().all(|&component| candidate.can_represent(component));
        candidates.find(represents_all).unwrap_or(i32::TYPE)
    }

    /// Checks that the type can represent all `components`.
    ///
    /// # Errors
    /// [`LayoutError::SampleType`] for the first component that it cannot represent.
    pub fn check(self, components: &[Component]) -> Result<(), LayoutError> {
        Layout { sample: self, interleaved: false, bayer_pattern: None }.check(components.iter().copied())
    }

    /// The component that uses the full range of the type.
    pub const fn component(self) -> Component {
        Component { depth: self.bits, signed: self.signed, float: self.float, subsampling: [1, 1] }
    }

    /// The size of a sample in bytes.
    pub const fn bytes(self) -> usize {
        self.bits as usize / 8
    }

    /// Whether the type can represent every sample value of `component`.
    pub const fn can_represent(self, component: Component) -> bool {
        if self.float {
            return component.float && component.depth == self.bits;
        }
        let (type_min, type_max) = self.component().range();
        let (component_min, component_max) = component.range();
        type_min <= component_min && component_max <= type_max
    }

    /// Reads the native-endian sample at the start of `bytes`. For a float, returns its bit pattern, sign-extended.
    ///
    /// # Panics
    /// If `bytes` is shorter than one sample.
    #[inline]
    pub fn read_sample(self, bytes: &[u8]) -> i64 {
        let unsigned: i64 =
            with_container!(self, C => bytemuck::pod_read_unaligned::<C>(&bytes[..size_of::<C>()]).into());
        let unused_bits = 64 - self.bits;
        if self.signed { unsigned << unused_bits >> unused_bits } else { unsigned }
    }
}

/// Writes the name of the Rust type, such as `u16`.
impl fmt::Display for SampleType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let prefix = match (self.float, self.signed) {
            (true, _) => 'f',
            (false, true) => 'i',
            (false, false) => 'u',
        };
        write!(formatter, "{prefix}{}", self.bits)
    }
}

/// Parses the name of the Rust type.
impl FromStr for SampleType {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let component = match name.split_at_checked(1).map(|(prefix, bits)| (prefix, bits.parse())) {
            Some(("u", Ok(bits @ (8 | 16 | 32)))) => Component::unsigned(bits),
            Some(("i", Ok(bits @ (8 | 16 | 32)))) => Component::signed(bits),
            Some(("f", Ok(bits @ (16 | 32)))) => Component::float(bits),
            _ => return Err("expected u8, i8, u16, i16, u32, i32, f16 or f32"),
        };
        Ok(Self::from_component(component))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_the_smallest_common_type() {
        assert_eq!(SampleType::from_components(&[Component::unsigned(8), Component::signed(8)]), i16::TYPE);
        assert_eq!(SampleType::from_components(&[Component::unsigned(1), Component::unsigned(9)]), u16::TYPE);
        assert_eq!(SampleType::from_components(&[Component::float(32); 2]), f32::TYPE);
    }

    #[test]
    fn sign_extends_only_signed_samples() {
        assert_eq!(i16::TYPE.read_sample(&[0xFF; 2]), -1);
        assert_eq!(u16::TYPE.read_sample(&[0xFF; 2]), 65535);
    }
}
