//! Times images of up to 20,000 x 20,000 pixels with the command and the library: `time_large JPHAST IMAGE DIRECTORY`.
//!
//! They consist of mirrored copies of IMAGE, which must be 8-bit RGB. DIRECTORY needs 3 GB of free space, and
//! `/usr/bin/time` must be GNU time.

use jphast::{Decoder, Region, Seekable};
use jphast_bench::find_min;
use jphast_tests::data::load_image;
use jphast_tests::decode_paths::CountingSource;
use jphast_tests::images::{TestImage, interleave_samples};
use jphast_tests::reference_codecs::run_command;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Instant;

/// Encoder options that let a decoder skip the packets outside a region.
const RANDOM_ACCESS_OPTIONS: &str = "--precincts 256x256 --plt";

/// Writes `in.ppm`, filled with mirrored copies of `image`.
fn write_ppm(image: &TestImage, [width, height]: [usize; 2]) -> std::io::Result<()> {
    let samples = interleave_samples::<u8>(image);
    let source_width = image.format().width as usize;
    let rows: Vec<_> = samples.as_chunks::<3>().0.chunks(source_width).collect();
    let mut writer = BufWriter::new(File::create("in.ppm")?);
    writeln!(writer, "P6 {width} {height} 255")?;
    for row in rows.iter().chain(rows.iter().rev()).cycle().take(height) {
        writer.write_all(
            row.iter().chain(row.iter().rev()).cycle().take(width).copied().collect::<Vec<_>>().as_flattened(),
        )?;
    }
    writer.flush()
}

/// Runs the program `jphast` to create `output`. Returns two table cells: the seconds and the peak resident MiB.
fn measure_command(jphast: &str, output: &str, arguments: &str) -> String {
    _ = std::fs::remove_file(output);
    run_command(
        Command::new("/usr/bin/time")
            .args(["-f", "%e %M", "-o", "time", jphast])
            .args(arguments.split_whitespace())
            .arg(output),
    );
    let report = std::fs::read_to_string("time").unwrap();
    let (seconds, kib) = report.trim().split_once(' ').unwrap();
    format!("{seconds} | {}", kib.parse::<u32>().unwrap() >> 10)
}

struct DecodeCost {
    milliseconds: f64,
    bytes_read: f64,
}

/// Returns the minimum cost of decoding `region` of `x.jph`, or the full image for `None`.
fn measure_decoding(region: Option<Region>) -> DecodeCost {
    let file = Seekable::new(File::open("x.jph").unwrap()).unwrap();
    let mut decoder = Decoder::new().region(region);
    let counting_source = CountingSource::new(&file);
    let mut image = decoder.decode::<u8>(&counting_source).unwrap();
    let durations = (0..3).map(|_| {
        let start = Instant::now();
        decoder.decode_into(&file, &mut image).unwrap();
        start.elapsed().as_secs_f64() * 1e3
    });
    DecodeCost { milliseconds: find_min(durations), bytes_read: counting_source.bytes_read() as f64 }
}

fn print_region_costs() {
    let full = measure_decoding(None);
    println!(
        "\nWith `{RANDOM_ACCESS_OPTIONS}`, the full image takes {:.0} ms and {} bytes.\n",
        full.milliseconds, full.bytes_read
    );
    println!("| 512x512 at | ms | Of the time | Of the file |\n|---|--:|--:|--:|");
    for offset in [0, 10_000, 19_488] {
        let cost = measure_decoding(Some(Region { x: offset, y: offset, width: 512, height: 512 }));
        let time_percent = 100.0 * cost.milliseconds / full.milliseconds;
        let bytes_percent = 100.0 * cost.bytes_read / full.bytes_read;
        println!("| {offset}, {offset} | {:.1} | {time_percent:.2}% | {bytes_percent:.2}% |", cost.milliseconds);
    }
}

/// Panics unless `in.ppm` and `out.ppm` end in the same `sample_count` bytes. Their headers may differ.
fn assert_samples_equal(sample_count: usize) {
    let names = ["in.ppm", "out.ppm"];
    let header_lens = names.map(|name| std::fs::metadata(name).unwrap().len() - sample_count as u64);
    run_command(Command::new("cmp").args(names).args(header_lens.map(|len| len.to_string())));
}

fn main() -> std::io::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [jphast, image_path, parent] = arguments.try_into().expect("usage: time_large JPHAST IMAGE DIRECTORY");
    let jphast = std::fs::canonicalize(jphast)?.display().to_string();
    let image = load_image(image_path.as_ref());
    let directory = tempfile::tempdir_in(std::fs::canonicalize(parent)?)?;
    std::env::set_current_dir(&directory)?;
    println!("| Pixels | Options | Encode, s | MiB | Decode, s | MiB |\n|---|---|--:|--:|--:|--:|");
    // The last file remains for `print_region_costs`.
    let cases: [(_, &[&str]); 3] = [
        ([3840, 2160], &[""]),
        ([12144, 6830], &[""]),
        ([20_000, 20_000], &["", "--tile 1024x1024", RANDOM_ACCESS_OPTIONS]),
    ];
    for ([width, height], option_sets) in cases {
        write_ppm(&image, [width, height])?;
        for options in option_sets {
            let encode = measure_command(&jphast, "x.jph", &format!("encode {options} in.ppm"));
            let decode = measure_command(&jphast, "out.ppm", "decode x.jph");
            println!("| {width}x{height} | {options} | {encode} | {decode} |");
            assert_samples_equal(3 * width * height);
        }
    }
    print_region_costs();
    Ok(())
}
