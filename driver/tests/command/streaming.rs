//! TIFF and PNG inputs that are read in strips.

use crate::harness::*;
use crate::images::*;
use crate::tiff_builder::*;
use std::io::Write;

const DEFLATE: u32 = 8;
/// On one thread, an RGB image of this size has two strips, whose boundary is within a row of tiles.
const WIDTH: usize = 700;
const HEIGHT: usize = 790;

fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn make_large_png(width: usize, height: usize, colour_type: ColorType, samples: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(colour_type);
    encoder.set_compression(png::Compression::Fastest);
    encoder.set_filter(png::Filter::NoFilter);
    encoder.write_header().unwrap().write_image_data(samples).unwrap();
    file
}

/// Splits `samples`, with `pixel_len` bytes for each pixel, into zero-padded tiles.
fn split_tiles(samples: &[u8], pixel_len: usize, tile_size: usize) -> Vec<Vec<u8>> {
    let tile_row_len = tile_size * pixel_len;
    let mut tiles = Vec::new();
    for rows in samples.chunks(WIDTH * pixel_len * tile_size) {
        for start in (0..WIDTH * pixel_len).step_by(tile_row_len) {
            let mut tile = vec![0; tile_row_len * tile_size];
            for (target, row) in tile.chunks_mut(tile_row_len).zip(rows.chunks(WIDTH * pixel_len)) {
                let visible = &row[start..row.len().min(start + tile_row_len)];
                target[..visible.len()].copy_from_slice(visible);
            }
            tiles.push(tile);
        }
    }
    tiles
}

fn add_tiles(tiff: TiffBuilder, tile_size: usize, tiles: &[Vec<u8>]) -> TiffBuilder {
    let size = [tile_size as u32];
    tiff.with_field(TILE_WIDTH, LONG, &size).with_field(TILE_LENGTH, LONG, &size).with_chunks(tiles)
}

#[test]
fn every_layout_gives_the_codestream_of_a_complete_image() {
    let samples = make_pattern_samples(3 * WIDTH, HEIGHT);
    let format = jphast::Format::new(WIDTH as u32, HEIGHT as u32, vec![jphast::Component::unsigned(8); 3]);
    let image = jphast::Image::interleaved(format, &samples[..]).unwrap();
    let expected = jphast::encode(&image, &jphast::Settings::default()).unwrap();

    let rgb = TiffBuilder::new(WIDTH as u32, HEIGHT as u32, &samples).with_field(SAMPLES_PER_PIXEL, SHORT, &[3]);
    let rgb = rgb.with_field(PHOTOMETRIC, SHORT, &[2]).with_field(BITS_PER_SAMPLE, SHORT, &[8; 3]);
    let deflated = rgb.clone().with_field(COMPRESSION, SHORT, &[DEFLATE]);
    let tiles = split_tiles(&samples, 3, 208);
    let deflated_tiles: Vec<_> = tiles.iter().map(|tile| deflate(tile)).collect();
    let deflated_strips: Vec<_> = samples.chunks(3 * WIDTH * 37).map(deflate).collect();
    let inputs = [
        ("one strip", rgb.to_bytes()),
        ("tiles", add_tiles(rgb, 208, &tiles).to_bytes()),
        ("deflated tiles", add_tiles(deflated.clone(), 208, &deflated_tiles).to_bytes()),
        ("deflated strips", deflated.with_field(ROWS_PER_STRIP, LONG, &[37]).with_chunks(&deflated_strips).to_bytes()),
        ("PNG", make_large_png(WIDTH, HEIGHT, ColorType::Rgb, &samples)),
    ];
    for (name, input) in inputs {
        let directory = TestDirectory::with_file("in", &input);
        directory.run_silently("encode in x.jph --threads 1");
        assert!(directory.read("x.jph") == expected, "{name}");
    }
}

/// WhiteIsZero makes the reader interleave the planes, as it does for a large image.
#[test]
fn interleaves_planar_tiles() {
    for plane_count in [3, 5] {
        let planes: Vec<Vec<u8>> =
            (0..plane_count).map(|plane| make_pattern_samples(WIDTH, 20 + plane).split_off(WIDTH * plane)).collect();
        let tiles: Vec<_> = planes.iter().flat_map(|plane| split_tiles(plane, 1, 16)).collect();
        let tiff = TiffBuilder::new(WIDTH as u32, 20, &[]).with_field(SAMPLES_PER_PIXEL, SHORT, &[plane_count as u32]);
        let tiff = tiff.with_field(PHOTOMETRIC, SHORT, &[0]).with_field(PLANAR_CONFIGURATION, SHORT, &[2]);
        let directory = TestDirectory::with_file("in", &add_tiles(tiff, 16, &tiles).to_bytes());
        directory.run("encode in x.jph --verify");
        directory.run("decode x.jph x.tif");
        let expected: Vec<_> = (0..WIDTH * 20).flat_map(|index| planes.iter().map(move |plane| plane[index])).collect();
        assert!(directory.read("x.tif").ends_with(&expected), "{plane_count} planes");
    }
}

#[test]
fn corruption_in_the_last_strip_leaves_no_output() {
    let samples = make_pattern_samples(3 * WIDTH, HEIGHT);
    let mut strips: Vec<_> = samples.chunks(3 * WIDTH * 10).map(deflate).collect();
    strips[78][20] ^= 1;
    let tiff = TiffBuilder::new(3 * WIDTH as u32, HEIGHT as u32, &[]).with_field(COMPRESSION, SHORT, &[DEFLATE]);
    let tiff = tiff.with_field(ROWS_PER_STRIP, LONG, &[10]).with_chunks(&strips);
    let directory = TestDirectory::with_file("in", &tiff.to_bytes());
    directory.assert_rejected("encode in x.jph --threads 1", 1, "jphast: in: cannot read this TIFF: strip 78");
}

#[test]
fn rejects_png_with_wrong_zlib_checksum() {
    let mut png = make_png(ColorType::Grayscale, BitDepth::Eight, b"abcdef", |_| ());
    let type_offset = find_bytes(&png, b"IDAT").unwrap();
    let crc_offset = find_bytes(&png, b"IEND").unwrap() - 8;
    png[crc_offset - 1] ^= 1;
    let crc = crc32fast::hash(&png[type_offset..crc_offset]);
    png[crc_offset..][..4].copy_from_slice(&crc.to_be_bytes());
    TestDirectory::with_file("in", &png).assert_rejected("encode in x.jph", 1, "its IDAT data is corrupt");
}

#[cfg(target_os = "linux")]
#[test]
fn encodes_and_verifies_images_larger_than_memory_limit() {
    const SIZE: usize = 6144;
    let tiles = vec![deflate(&make_pattern_samples(512, 512))];
    let tiff = TiffBuilder::new(SIZE as u32, SIZE as u32, &[]).with_field(COMPRESSION, SHORT, &[DEFLATE]);
    // Only the last tile is not sparse.
    let mut offsets = [0; 144];
    let mut lens = [0; 144];
    offsets[143] = 8;
    lens[143] = tiles[0].len() as u32;
    let tiff = add_tiles(tiff, 512, &tiles).with_field(STRIP_OFFSETS, LONG, &offsets);
    let directory = TestDirectory::with_file("tiff", &tiff.with_field(STRIP_BYTE_COUNTS, LONG, &lens).to_bytes());
    directory.write("png", &make_large_png(SIZE, SIZE, ColorType::Grayscale, &vec![0; SIZE * SIZE]));
    for name in ["tiff", "png"] {
        let script = format!("ulimit -d 35000; exec $JPHAST encode {name} {name}.jph --verify --threads 1");
        expect_status(&mut directory.make_shell(&script), 0);
    }
}
