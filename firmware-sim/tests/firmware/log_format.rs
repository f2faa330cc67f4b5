//! The format of the frame log, on a store that is written out by hand.

use jphast_firmware_sim::firmware::{PAGE_LEN, log};

const COMMIT_RECORD_LEN: usize = 16;

/// Builds a store with `data` as frame 7, followed by the first `record_len` bytes of the commit record for `abc`.
fn build_store(data: &[u8; 3], record_len: usize) -> Vec<u8> {
    let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(b"abc\x07\0\0\0\x03\0\0\0");
    let record = [&b"\xFF\xFFjp\x07\0\0\0\x03\0\0\0"[..], &crc.to_le_bytes()].concat();
    [data, &[0; PAGE_LEN - 3][..], &record[..record_len], &[0xFF; PAGE_LEN][record_len..]].concat()
}

#[test]
fn reads_committed_frame() {
    let store = build_store(b"abc", COMMIT_RECORD_LEN);
    assert_eq!(log::frames(&store).collect::<Vec<_>>(), [(7, &b"abc"[..])]);
}

#[test]
fn ignores_frame_with_truncated_commit_record() {
    for record_len in 0..COMMIT_RECORD_LEN {
        assert_eq!(log::frames(&build_store(b"abc", record_len)).count(), 0, "{record_len} bytes");
    }
}

#[test]
fn ignores_frame_with_corrupted_data() {
    assert_eq!(log::frames(&build_store(b"abd", COMMIT_RECORD_LEN)).count(), 0);
}
