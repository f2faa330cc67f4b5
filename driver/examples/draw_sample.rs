//! Draws `docs/sample.png`, a shaded Julia set, and prints its encoded size for several quantisation settings.
//!
//! `cargo run --release --example draw_sample -- docs/sample.png`

use jphast::{Component, Format, Image, Quantisation, Settings};

const WIDTH: u32 = 384;
const HEIGHT: u32 = 256;

fn pixel(x: u32, y: u32) -> [u8; 3] {
    let mut re = (f64::from(x) - 192.0) / 120.0;
    let mut im = (f64::from(y) - 128.0) / 120.0;
    let mut steps = 0.0;
    while re * re + im * im < 256.0 && steps < 200.0 {
        (re, im, steps) = (re * re - im * im - 0.8, 2.0 * re * im + 0.156, steps + 1.0);
    }
    let depth = (steps + 2.0 - (re * re + im * im).max(3.0).ln().log2()).max(0.0).sqrt();
    [3.2, 2.7, 2.1].map(|phase: f64| (127.5 + 127.5 * (phase + 0.45 * depth).cos()) as u8)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: draw_sample OUT.png")?;
    let pixels: Vec<u8> = (0..HEIGHT).flat_map(|y| (0..WIDTH).flat_map(move |x| pixel(x, y))).collect();
    let mut png = png::Encoder::new(std::fs::File::create(path)?, WIDTH, HEIGHT);
    png.set_color(png::ColorType::Rgb);
    png.write_header()?.write_image_data(&pixels)?;

    let image = Image::interleaved(Format::new(WIDTH, HEIGHT, vec![Component::unsigned(8); 3]), pixels)?;
    for quantisation in [Quantisation::Lossless, Quantisation::Quality(85)] {
        let file = jphast::encode(&image, &Settings { quantisation, ..Settings::default() })?;
        println!("{quantisation:?}: {} bytes", file.len());
    }
    Ok(())
}
