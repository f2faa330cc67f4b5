//! Parsers of option values. clap prefixes each error with the option and the invalid value.

use jphast::{Precincts, Region};
use std::fmt::Display;
use std::str::FromStr;

/// Returns a parser of integers from `min` to `max`. clap's own parsers print ranges in Rust's syntax.
pub fn make_range_parser<T>(min: T, max: T) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: Copy + PartialOrd + FromStr + Display,
{
    move |text| {
        let value = text.parse().ok().filter(|value| (min..=max).contains(value));
        value.ok_or_else(|| format!("expected an integer from {min} to {max}"))
    }
}

/// Parses `WxH` to `[width, height]`, neither of which is 0.
pub fn parse_size(text: &str) -> Result<[u32; 2], &'static str> {
    let parse = || {
        let (width, height) = text.split_once(['x', 'X'])?;
        Some([width.parse().ok()?, height.parse().ok()?])
    };
    parse().filter(|size| !size.contains(&0)).ok_or("expected a size such as 64x64")
}

/// Parses bits per second, with an optional decimal prefix: k, M or G.
pub fn parse_bit_rate(text: &str) -> Result<u64, &'static str> {
    let prefixes = [("k", 1e3), ("K", 1e3), ("M", 1e6), ("G", 1e9), ("", 1.0)];
    let parse = |(prefix, factor): (&str, f64)| Some(text.strip_suffix(prefix)?.parse::<f64>().ok()? * factor);
    let bit_rate = prefixes.into_iter().find_map(parse).filter(|bit_rate| (1.0..1e18).contains(bit_rate));
    bit_rate.map(|bit_rate| bit_rate.round() as u64).ok_or("expected bits per second, such as 800k, 250M or 1.5G")
}

/// Parses `X,Y,WxH`.
pub fn parse_region(text: &str) -> Result<Region, &'static str> {
    let parse = || {
        let (x, remainder) = text.split_once(',')?;
        let (y, size) = remainder.split_once(',')?;
        let [width, height] = parse_size(size).ok()?;
        Some(Region { x: x.parse().ok()?, y: y.parse().ok()?, width, height })
    };
    parse().ok_or("expected a region such as 100,50,640x480")
}

/// Parses `WxH[,WxH...]`.
pub fn parse_precincts(text: &str) -> Result<Box<Precincts>, &'static str> {
    let sizes = text.split(',').map(parse_size).collect::<Result<Vec<_>, _>>()?;
    Precincts::from_slice(&sizes).map(Box::new).map_err(|_| "expected at most 33 sizes, one for each resolution")
}
