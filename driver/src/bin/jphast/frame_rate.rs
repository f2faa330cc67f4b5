//! The frame rate of a video, as an exact fraction.

use std::fmt;
use std::str::FromStr;

/// Frames per second, in lowest terms unless a file gives others. Neither number is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRate {
    numerator: u32,
    denominator: u32,
}

impl FrameRate {
    /// The rate of a Y4M output whose frames have none.
    pub const DEFAULT: Self = Self { numerator: 25, denominator: 1 };

    /// Returns `None` if either number is 0.
    pub fn new(numerator: u32, denominator: u32) -> Option<Self> {
        (numerator > 0 && denominator > 0).then_some(Self { numerator, denominator })
    }

    /// Rounds `rate` to three decimals. An NTSC rate, such as 23.976 or 29.97, becomes its exact fraction.
    pub fn from_decimal(rate: f64) -> Option<Self> {
        let thousandths = Some((rate * 1000.0).round()).filter(|value| (1.0..=1e9).contains(value))? as u32;
        let nominal_rate = (rate * 1.001).round();
        if [24.0, 30.0, 48.0, 60.0, 120.0, 240.0].contains(&nominal_rate) && (nominal_rate / 1.001 - rate).abs() < 0.005
        {
            return Self::new(nominal_rate as u32 * 1000, 1001);
        }
        let divisor =
            (1..=1000).rfind(|divisor| 1000u32.is_multiple_of(*divisor) && thousandths.is_multiple_of(*divisor))?;
        Self::new(thousandths / divisor, 1000 / divisor)
    }

    /// Returns the bytes that one frame has at `bit_rate` bits per second, rounded down.
    pub fn compute_frame_bytes(self, bit_rate: u64) -> u64 {
        let byte_count = u128::from(bit_rate) * u128::from(self.denominator) / (8 * u128::from(self.numerator));
        byte_count.try_into().unwrap_or(u64::MAX)
    }
}

/// Formats the rate as `NUMERATOR:DENOMINATOR`, as in a Y4M header.
impl fmt::Display for FrameRate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.numerator, self.denominator)
    }
}

impl FromStr for FrameRate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || match text.split_once(['/', ':']) {
            Some((numerator, denominator)) => Self::new(numerator.parse().ok()?, denominator.parse().ok()?),
            None => Self::from_decimal(text.parse().ok()?),
        };
        parse().ok_or("expected frames per second, such as 24, 29.97 or 24000/1001")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_integers_decimals_and_fractions() {
        let parse = |text: &str| text.parse::<FrameRate>().ok().map(|rate| rate.to_string());
        let cases =
            [("24", "24:1"), ("12.5", "25:2"), ("23.98", "24000:1001"), ("29.97", "30000:1001"), ("6/4", "6:4")];
        for (text, expected) in cases {
            assert_eq!(parse(text).as_deref(), Some(expected));
        }
        for text in ["0", "-1", "nan", "inf", "1/0", "24fps", ""] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
