//! Deviations from the standard that leave every sample determined, and so do not stop decoding.

/// One way in which a decodable file deviates from T.800.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Irregularity {
    #[error("the EOC marker is missing")]
    MissingEoc,
    #[error("Psot of the last tile-part does not end at EOC")]
    WrongTilePartLength,
    #[error("TNsot declares more tile-parts than the packets occupy")]
    WrongTilePartCount,
    #[error("COD declares more quality layers than a tile has")]
    AbsentLayers,
    #[error("unused bytes follow the last packet of a tile")]
    UnusedTileData,
    #[error("a marker segment is repeated")]
    RepeatedMarker,
    #[error("Rsiz declares Part 2 extensions that are not used")]
    UnusedPart2Flag,
    #[error("COD declares a colour transform for fewer than 3 components")]
    UnusedColourTransform,
    #[error("there are bytes outside the codestream and the boxes")]
    StrayBytes,
    #[error("the length of a box is wrong")]
    WrongBoxLength,
    #[error("a box of the JP2 header is misplaced")]
    MisplacedBox,
    #[error("a box of the JP2 header is repeated")]
    RepeatedBox,
    #[error("the ihdr box is missing or differs from SIZ")]
    WrongImageHeader,
    #[error(
        "the colr box is missing or invalid, so the colour space follows from the ICC profile or the component count"
    )]
    WrongColourSpecification,
    #[error("the cmap box is missing or does not match the palette")]
    WrongComponentMapping,
    #[error("the cdef box lists channels that do not exist")]
    WrongChannelDefinition,
}

impl Irregularity {
    const ALL: [Self; 16] = [
        Self::MissingEoc,
        Self::WrongTilePartLength,
        Self::WrongTilePartCount,
        Self::AbsentLayers,
        Self::UnusedTileData,
        Self::RepeatedMarker,
        Self::UnusedPart2Flag,
        Self::UnusedColourTransform,
        Self::StrayBytes,
        Self::WrongBoxLength,
        Self::MisplacedBox,
        Self::RepeatedBox,
        Self::WrongImageHeader,
        Self::WrongColourSpecification,
        Self::WrongComponentMapping,
        Self::WrongChannelDefinition,
    ];
}

/// A set of [`Irregularity`] values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Irregularities {
    /// Bit `n` is set if the set contains the variant with the discriminant `n`.
    bits: u32,
}

impl Irregularities {
    /// The empty set.
    pub const NONE: Self = Self { bits: 0 };

    /// Returns whether the set contains `irregularity`.
    pub const fn contains(self, irregularity: Irregularity) -> bool {
        self.bits >> irregularity as u32 & 1 == 1
    }

    /// Returns the members, in the order of their declaration.
    pub fn iter(self) -> impl Iterator<Item = Irregularity> {
        Irregularity::ALL.into_iter().filter(move |&irregularity| self.contains(irregularity))
    }

    pub(crate) const fn insert_if(&mut self, condition: bool, irregularity: Irregularity) {
        self.bits |= (condition as u32) << irregularity as u32;
    }

    pub(crate) const fn insert(&mut self, irregularity: Irregularity) {
        self.insert_if(true, irregularity);
    }
}

impl core::ops::BitOrAssign for Irregularities {
    fn bitor_assign(&mut self, other: Self) {
        self.bits |= other.bits;
    }
}
