//! PTX scalar types. Every register holds 64 bits, and each instruction reads only the low bits that its type covers.

/// Returns the width in bits of a type such as `u32`, or `None` if `name` is not a numeric or bit-size type.
pub fn parse_type_width(name: &str) -> Option<u32> {
    name.strip_prefix(['b', 'u', 's', 'f'])?.parse().ok()
}

/// The type suffix of an instruction.
#[derive(Clone, Copy, Debug)]
pub struct ScalarType {
    pub bits: u32,
    pub is_signed: bool,
    pub is_float: bool,
    /// Whether subnormal `f32` values are flushed to zero (`.ftz`).
    pub flushes_subnormals: bool,
}

impl ScalarType {
    /// Returns `None` if `name` is not a type, or is one that is not simulated: half floats and types above 64 bits.
    pub fn from_name(name: &str) -> Option<Self> {
        let bits = if name == "pred" { 1 } else { parse_type_width(name)? };
        let is_float = name.starts_with('f');
        let is_simulated = bits <= 64 && (!is_float || bits >= 32);
        is_simulated.then_some(Self { bits, is_signed: name.starts_with('s'), is_float, flushes_subnormals: false })
    }

    pub fn byte_count(self) -> usize {
        self.bits as usize / 8
    }

    /// Clears the bits of `value` above the type's width.
    pub fn truncate(self, value: u64) -> u64 {
        value & u64::MAX >> (64 - self.bits)
    }

    /// The sign bit of a signed type, or 0 for an unsigned one.
    fn sign_mask(self) -> u64 {
        u64::from(self.is_signed) << (self.bits - 1)
    }

    /// Truncates `value`, then sign-extends or zero-extends it to 64 bits.
    pub fn extend(self, value: u64) -> u64 {
        self.sort_key(value).wrapping_sub(self.sign_mask())
    }

    /// Sign-extends or zero-extends the low `width` bits of `value`.
    pub fn extend_field(self, value: u64, width: u32) -> u64 {
        if width == 0 { 0 } else { Self { bits: width.min(self.bits), ..self }.extend(value) }
    }

    /// Maps an integer of this type to an unsigned number with the same ordering.
    pub fn sort_key(self, value: u64) -> u64 {
        self.truncate(value) ^ self.sign_mask()
    }

    pub fn min(self, a: u64, b: u64) -> u64 {
        self.truncate(if self.sort_key(a) < self.sort_key(b) { a } else { b })
    }

    pub fn max(self, a: u64, b: u64) -> u64 {
        self.truncate(if self.sort_key(a) > self.sort_key(b) { a } else { b })
    }

    /// Clamps `value` to the range of this integer type.
    pub fn saturate(self, value: i128) -> u64 {
        let min = -i128::from(self.sign_mask());
        let max = min + i128::from(self.truncate(u64::MAX));
        value.clamp(min, max) as u64
    }

    /// Interprets a register as an integer of this type.
    pub fn read_integer(self, register: u64) -> i128 {
        if self.is_signed { (self.extend(register) as i64).into() } else { self.truncate(register).into() }
    }

    /// Interprets a register as a float of this type.
    pub fn read_float(self, register: u64) -> f64 {
        if self.bits == 64 { f64::from_bits(register) } else { self.flush(f32::from_bits(register as u32)).into() }
    }

    /// Returns the bits of the float of this type that is nearest to `value`.
    pub fn round_float(self, value: f64) -> u64 {
        if self.bits == 64 { value.to_bits() } else { self.flush(value as f32).to_bits().into() }
    }

    fn flush(self, value: f32) -> f32 {
        if self.flushes_subnormals && value.is_subnormal() { 0f32.copysign(value) } else { value }
    }
}
