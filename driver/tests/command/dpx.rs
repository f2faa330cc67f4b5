//! DPX inputs, from literal words.

use crate::harness::*;

const LUMA: u8 = 6;
const RGB: u8 = 50;
const ABGR: u8 = 52;
const DATA_OFFSET: usize = 2048;

struct DpxBuilder {
    file: Vec<u8>,
    is_big_endian: bool,
}

impl DpxBuilder {
    /// An image of `size` whose data is `words` of `word_len` bytes.
    fn new(is_big_endian: bool, size: [u32; 2], layout: [u8; 3], word_len: usize, words: &[u32]) -> Self {
        let [descriptor, depth, packing] = layout.map(u32::from);
        let file_len = DATA_OFFSET + word_len * words.len();
        let mut dpx = Self { file: vec![0xFF; file_len], is_big_endian };
        dpx.file[36..46].copy_from_slice(b"reel 7.dpx");
        let fields = [
            (0, 4, u32::from_be_bytes(*b"SDPX")),
            (4, 4, DATA_OFFSET as u32),
            (16, 4, file_len as u32),
            (770, 2, 1),
            (772, 4, size[0]),
            (776, 4, size[1]),
            (800, 1, descriptor),
            (803, 1, depth),
            (804, 2, packing),
        ];
        let data = words.iter().enumerate().map(|(index, &word)| (DATA_OFFSET + index * word_len, word_len, word));
        fields.into_iter().chain(data).fold(dpx, |dpx, (offset, len, value)| dpx.with_field(offset, len, value))
    }

    fn with_field(mut self, offset: usize, len: usize, value: u32) -> Self {
        let field = &mut self.file[offset..][..len];
        field.copy_from_slice(&value.to_le_bytes()[..len]);
        if self.is_big_endian {
            field.reverse();
        }
        self
    }
}

fn make_rgb_dpx() -> DpxBuilder {
    DpxBuilder::new(true, [1, 2], [RGB, 10, 1], 4, &[0x0040_200C, 0xFFC0_0800])
}

#[test]
fn reads_each_depth_and_packing_in_both_byte_orders() {
    let cases: [(_, _, _, &[u32], &[u16]); _] = [
        ([1, 2], [RGB, 8, 0], 1, &[1, 2, 3, 0, 4, 5, 6, 0], &[1, 2, 3, 4, 5, 6]),
        ([1, 2], [RGB, 8, 0], 1, &[1, 2, 3, 4, 5, 6], &[1, 2, 3, 4, 5, 6]),
        ([1, 2], [RGB, 10, 1], 4, &[0x0040_200C, 0xFFC0_0800], &[1, 2, 3, 1023, 0, 512]),
        ([1, 1], [RGB, 10, 2], 4, &[0x0010_0803], &[1, 2, 3]),
        ([2, 2], [LUMA, 10, 1], 4, &[0x0000_2004, 0x0000_400C], &[1, 2, 3, 4]),
        ([4, 2], [LUMA, 10, 2], 4, &[0x0030_0801, 0x0060_1404, 0x0000_2007], &[1, 2, 3, 4, 5, 6, 7, 8]),
        ([4, 1], [LUMA, 10, 0], 4, &[0x4030_0801, 0x0000_00FF], &[1, 2, 3, 1021]),
        ([1, 2], [RGB, 12, 0], 4, &[0xBC45_6123, 0xA, 0x0300_2001, 0], &[0x123, 0x456, 0xABC, 1, 2, 3]),
        ([1, 1], [RGB, 12, 1], 2, &[0x1230, 0x4560, 0xABC0, 0], &[0x123, 0x456, 0xABC]),
        ([2, 1], [LUMA, 12, 2], 2, &[0x123, 0xABC], &[0x123, 0xABC]),
        ([1, 1], [ABGR, 16, 0], 2, &[0xFFFE, 0x0102, 0x0304, 0x0506], &[0x0506, 0x0304, 0x0102, 0xFFFE]),
    ];
    for (size, layout, word_len, words, expected) in cases {
        for is_big_endian in [false, true] {
            let dpx = DpxBuilder::new(is_big_endian, size, layout, word_len, words);
            let directory = TestDirectory::with_file("in", &dpx.file);
            directory.run_silently("encode in x.jph --verify");
            let decoded = jphast::decode::<u16>(&directory.read("x.jph")).unwrap();
            assert_eq!(decoded.samples(), expected, "{layout:?}, big-endian {is_big_endian}");
            assert_eq!(decoded.format().components[0].depth, layout[1]);
        }
    }
}

#[test]
fn preserves_header_orientation_and_frame_rate() {
    let dpx = make_rgb_dpx().with_field(768, 2, 2).with_field(1724, 4, 23.976f32.to_bits());
    let directory = TestDirectory::with_file("in", &[&dpx.file, &b"scanner log"[..]].concat());
    directory.run_silently("encode in x.jph --bit-rate 1M");
    let exif = jphast::metadata(directory.read("x.jph")).unwrap().exif;
    let flipped_orientation = b"\x12\x01\x03\0\x01\0\0\0\x04\0";
    for expected in [&dpx.file[..DATA_OFFSET], b"scanner log", b"24000:1001", flipped_orientation] {
        assert!(contains_bytes(&exif, expected));
    }
    assert_contains(&directory.run("encode in x.j2c").stderr, "DPX header");
}

#[test]
fn notes_data_in_padding_bits() {
    let directory = TestDirectory::with_file("in", &make_rgb_dpx().with_field(DATA_OFFSET, 4, 1).file);
    assert_contains(&directory.run("encode in x.jph").stderr, "the padding bits of its samples are not all zero");
}

#[test]
fn rejects_truncated_and_unsupported_files() {
    let padded = DpxBuilder::new(true, [1, 2], [RGB, 8, 0], 1, &[1, 2, 3, 0, 4, 5, 6, 0]).file;
    let cases = [
        (padded[..DATA_OFFSET + 6].to_vec(), "it is truncated: it has 2054 bytes, expected at least 2056"),
        (padded[..100].to_vec(), "it is truncated: it has 100 bytes"),
        (make_rgb_dpx().with_field(772, 4, u32::MAX).with_field(776, 4, u32::MAX).file, "cannot read this DPX"),
        (make_rgb_dpx().with_field(4, 4, 8).file, "its samples start at offset 8"),
        (make_rgb_dpx().with_field(770, 2, 3).file, "3 image elements"),
        (make_rgb_dpx().with_field(780, 4, 1).file, "signed samples"),
        (make_rgb_dpx().with_field(800, 1, 100).file, "descriptor 100 (YCbCr)"),
        (make_rgb_dpx().with_field(803, 1, 32).file, "a depth of 32 bits"),
        (make_rgb_dpx().with_field(804, 2, 5).file, "packing 5"),
        (make_rgb_dpx().with_field(806, 2, 1).file, "run-length encoding"),
    ];
    for (input, cause) in cases {
        TestDirectory::with_file("in", &input).assert_rejected("encode in x.jph", 1, cause);
    }
}
