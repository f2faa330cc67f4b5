//! The arrangement of samples in the caller's memory, and its validation.

use super::{Bayer, Component, Sample, SampleType};

/// The type and the arrangement of samples in the caller's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Layout {
    /// The type of each sample.
    pub sample: SampleType,
    /// If true, one plane contains all components, pixel by pixel. If false, each component has its own plane.
    pub interleaved: bool,
    /// If set, the only plane is a Bayer image. Each of its 2x2 cells corresponds to one sample of each of the four
    /// coded components.
    pub bayer_pattern: Option<Bayer>,
}

impl Layout {
    /// Samples of type `T` in one plane, pixel by pixel.
    pub const fn interleaved<T: Sample>() -> Self {
        Self { sample: T::TYPE, interleaved: true, bayer_pattern: None }
    }

    /// Samples of type `T` in one plane for each component.
    pub const fn planar<T: Sample>() -> Self {
        Self { sample: T::TYPE, interleaved: false, bayer_pattern: None }
    }

    /// Checks that the layout can store `components`.
    ///
    /// # Errors
    /// - [`LayoutError::SampleType`] if the sample type cannot represent a component.
    /// - [`LayoutError::Subsampled`] if the layout is interleaved and the components differ in subsampling.
    pub fn check(self, components: impl IntoIterator<Item = Component>) -> Result<(), LayoutError> {
        let mut first_subsampling = None;
        for (component, format) in components.into_iter().enumerate() {
            if !self.sample.can_represent(format) {
                return Err(LayoutError::SampleType { sample: self.sample, component, format });
            }
            let expected = *first_subsampling.get_or_insert(format.subsampling);
            if self.interleaved && format.subsampling != expected {
                return Err(LayoutError::Subsampled { component, actual: format.subsampling, expected });
            }
        }
        Ok(())
    }
}

/// A [`Layout`] or a row does not match the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants and their fields")]
pub enum LayoutError {
    #[error(
        "{sample} cannot hold the {} {}-bit samples of component {component}",
        name_number_format(*format),
        format.depth
    )]
    SampleType { sample: SampleType, component: usize, format: Component },
    #[error(
        "component {component} cannot be interleaved: its subsampling is {actual:?}, expected {expected:?} as in \
         component 0"
    )]
    Subsampled { component: usize, actual: [u8; 2], expected: [u8; 2] },
    #[error("the row of plane {plane} has {actual} samples, expected {expected}")]
    Row { plane: usize, actual: usize, expected: usize },
}

const fn name_number_format(component: Component) -> &'static str {
    match (component.float, component.signed) {
        (true, _) => "float",
        (false, true) => "signed",
        (false, false) => "unsigned",
    }
}
