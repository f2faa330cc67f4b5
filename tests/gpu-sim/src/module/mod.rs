//! A loaded PTX module, with the external functions and textures that the host binds to it.

mod decode;
mod reconvergence;

use crate::kernel::Kernel;
use crate::parse::ParsedModule;
use std::collections::HashMap;

/// A loaded PTX module. Its bindings affect only the kernels that are decoded afterwards.
#[derive(Debug, Default)]
pub struct Module {
    /// The parsed source, without its global variables.
    source: ParsedModule,
    global_addresses: HashMap<String, u64>,
    texture_addresses: HashMap<String, u64>,
    external_functions: HashMap<String, fn(f64) -> f64>,
    allows_inexact: bool,
}

impl Module {
    pub(crate) fn new(source: ParsedModule, global_addresses: HashMap<String, u64>) -> Self {
        Self { source, global_addresses, ..Self::default() }
    }

    /// Iterates over the names of the entries.
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.source.entries.iter().map(|entry| entry.name.as_str())
    }

    /// Defines the external function `name`.
    pub fn define(&mut self, name: &str, function: fn(f64) -> f64) {
        self.external_functions.insert(name.into(), function);
    }

    /// Binds the 1-D texture `name` to `address` in global memory. Each texel is four 32-bit values.
    pub fn bind_texture(&mut self, name: &str, address: u64) {
        self.texture_addresses.insert(name.into(), address);
    }

    /// Accepts floating-point instructions whose last bits the ISA leaves unspecified. They are rejected by default,
    /// because hardware may compute different results from the simulator.
    pub fn allow_inexact(&mut self) {
        self.allows_inexact = true;
    }

    /// Decodes the entry `name`.
    ///
    /// # Errors
    ///
    /// Fails if there is no such entry, if it has an instruction that is not simulated, or if it uses an undefined
    /// function or an unbound texture.
    pub fn kernel(&self, name: &str) -> Result<Kernel, String> {
        let entry = self.source.entries.iter().find(|entry| entry.name == name);
        decode::decode_entry(entry.ok_or_else(|| format!("the module has no entry `{name}`"))?, self)
    }
}
