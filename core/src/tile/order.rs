//! The five progression orders (T.800 B.12.1), and their names.

use core::str::FromStr;

/// A progression order: the nesting of the loops that order a tile's packets, from the outermost loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Order {
    /// Layer, resolution, component, position.
    Lrcp,
    /// Resolution, layer, component, position.
    Rlcp,
    /// Resolution, position, component, layer.
    #[default]
    Rpcl,
    /// Position, component, resolution, layer.
    Pcrl,
    /// Component, position, resolution, layer.
    Cprl,
}

impl Order {
    /// All orders, indexed by their value in COD (T.800 A.6.1).
    pub const ALL: [Self; 5] = [Self::Lrcp, Self::Rlcp, Self::Rpcl, Self::Pcrl, Self::Cprl];

    /// The name in the standard, such as `RPCL`.
    pub const fn name(self) -> &'static str {
        ["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"][self as usize]
    }

    /// Whether all layers of a precinct are consecutive.
    pub(super) const fn is_layer_innermost(self) -> bool {
        !matches!(self, Self::Lrcp | Self::Rlcp)
    }
}

/// Parses the result of [`Order::name`], ignoring case.
impl FromStr for Order {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|order| order.name().eq_ignore_ascii_case(name))
            .ok_or("expected LRCP, RLCP, RPCL, PCRL or CPRL")
    }
}
