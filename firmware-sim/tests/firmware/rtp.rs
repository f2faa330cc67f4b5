//! `--rtp`, checked against the rules of RFC 9828 by a parser that shares no code with the packetiser.

use crate::harness::{NATIVE, QEMU, SCENE, run_command};
use serde_json::Value;
use std::net::UdpSocket;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

const HEADERS_LEN: usize = 20;
const EOC: [u8; 2] = [0xFF, 0xD9];

/// The fields of RFC 3550 section 5.1 and RFC 9828 section 5, with their widths.
const FIXED_FIELDS: &str = "V 2 PAD 1 X 1 CC 4 M 1 PT 7 SEQ 16 TIMESTAMP 32 SSRC 32 MH 2 TP 3";
const MAIN_FIELDS: &str = "ORDH 3 P 1 XTRAC 3 PTSTAMP 12 ESEQ 8 R 1 S 1 C 1 RSVD 4 RANGE 1 PRIMS 8 TRANS 8 MAT 8";
const BODY_FIELDS: &str = "RES 3 ORDB 1 QUAL 3 PTSTAMP 12 ESEQ 8 POS 12 PID 20";

struct Datagram(Vec<u8>);

impl Datagram {
    fn read_field(&self, name: &str) -> u32 {
        let is_main = self.0[12] >= 0x40;
        let layout = format!("{FIXED_FIELDS} {}", if is_main { MAIN_FIELDS } else { BODY_FIELDS });
        let mut bits = self.0.iter().flat_map(|byte| (0..8).rev().map(move |shift| u32::from(byte >> shift & 1)));
        for [field, width] in layout.split(' ').collect::<Vec<_>>().as_chunks().0 {
            let value = bits.by_ref().take(width.parse().unwrap()).fold(0, |value, bit| value << 1 | bit);
            if *field == name {
                return value;
            }
        }
        panic!("the datagram has no field {name}");
    }

    #[track_caller]
    fn assert_zero(&self, names: &str) {
        names.split(' ').for_each(|name| assert_eq!(self.read_field(name), 0, "{name}"));
    }

    fn payload(&self) -> &[u8] {
        &self.0[HEADERS_LEN..]
    }
}

/// Runs `program` with `--rtp`, and returns its output and the datagrams of each timestamp.
fn capture_frames(program: &str, options: &str) -> (Output, Vec<Vec<Datagram>>) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(10))).unwrap();
    let mut command = Command::new(program);
    command.args(options.split(' ')).args([
        "--json",
        "--mbps",
        "4",
        "--rtp",
        &socket.local_addr().unwrap().to_string(),
    ]);
    let child = command.env("JPHAST_FIRMWARE_SIM", NATIVE).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let waiter = std::thread::spawn(|| child.unwrap().wait_with_output().unwrap());
    let mut frames = Vec::<Vec<Datagram>>::new();
    let mut buffer = [0; 2000];
    loop {
        let has_exited = waiter.is_finished();
        let datagram = match socket.recv(&mut buffer) {
            Ok(len) => Datagram(buffer[..len].to_vec()),
            Err(_) if has_exited => return (waiter.join().unwrap(), frames),
            Err(_) => continue,
        };
        match frames.last_mut().filter(|frame| frame[0].read_field("TIMESTAMP") == datagram.read_field("TIMESTAMP")) {
            Some(frame) => frame.push(datagram),
            None => frames.push(vec![datagram]),
        }
    }
}

fn concatenate_payloads(datagrams: &[Datagram]) -> Vec<u8> {
    datagrams.iter().flat_map(Datagram::payload).copied().collect()
}

/// Returns the Main and the Body packets of `frame`, after checking the rules for a sender.
fn check_frame(frame: &[Datagram], order_code: u32) -> (&[Datagram], &[Datagram]) {
    let (main, body) = frame.split_at(frame.iter().position(|datagram| datagram.read_field("MH") == 0).unwrap());
    for (index, datagram) in frame.iter().enumerate() {
        datagram.assert_zero("PAD X CC TP PTSTAMP");
        assert_eq!(["V", "PT", "M"].map(|name| datagram.read_field(name)), [2, 96, (index + 1 == frame.len()).into()]);
        assert!(!datagram.payload().is_empty());
    }
    for (index, datagram) in main.iter().enumerate() {
        datagram.assert_zero("P XTRAC S C RSVD RANGE PRIMS TRANS MAT");
        let presence = if main.len() == 1 { 3 } else { 1 + u32::from(index + 1 == main.len()) };
        assert_eq!(["MH", "ORDH", "R"].map(|name| datagram.read_field(name)), [presence, order_code, 1]);
    }
    for datagram in body {
        datagram.assert_zero(if datagram.read_field("ORDB") == 1 { "MH QUAL POS" } else { "MH QUAL POS PID" });
    }
    assert!(concatenate_payloads(main).ends_with(&[0xFF, 0x93]), "the Main packets must end with SOD");
    assert!(body.last().unwrap().payload().ends_with(&EOC));
    (main, body)
}

fn assert_sends_stored_bytes(program: &str) {
    let expected = run_command(NATIVE, SCENE).outputs;
    let (output, frames) = capture_frames(program, &format!("{SCENE} --fps 50"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(frames.iter().map(|frame| Some(concatenate_payloads(frame))).eq(expected));
    for (index, frame) in (0..).zip(&frames) {
        check_frame(frame, 0);
        assert_eq!(frame[0].read_field("TIMESTAMP").wrapping_sub(frames[0][0].read_field("TIMESTAMP")), 1800 * index);
    }
    let datagrams: Vec<_> = frames.iter().flatten().collect();
    let read_number = |datagram: &Datagram| datagram.read_field("ESEQ") << 16 | datagram.read_field("SEQ");
    for (index, datagram) in (0..).zip(&datagrams) {
        assert_eq!(read_number(datagram), (read_number(datagrams[0]) + index) % (1 << 24));
        assert_eq!(datagram.read_field("SSRC"), datagrams[0].read_field("SSRC"));
    }
    assert_eq!(datagrams.iter().map(|datagram| datagram.0.len()).max(), Some(1452));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["datagrams"], datagrams.len());
    assert_eq!(report["datagram_bytes"], datagrams.iter().map(|datagram| datagram.0.len()).sum::<usize>());
}

#[test]
fn sends_same_bytes_as_it_stores() {
    assert_sends_stored_bytes(NATIVE);
}

#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn sends_same_bytes_from_cortex_m() {
    assert_sends_stored_bytes(QEMU);
}

/// Each of the 4 components has 2 stripes of 3 resolutions, and each of those is one precinct.
#[test]
fn identifies_precincts_and_resolutions() {
    const OPTIONS: &str = "--scene 32x64 --bayer RGGB --levels 2 --stripe 16 --datagram-bytes 100";
    let list_resync_points = |body: &[Datagram]| -> Vec<_> {
        let signalled = body.iter().filter(|datagram| datagram.read_field("ORDB") == 1);
        signalled.map(|datagram| (datagram.read_field("PID"), datagram.read_field("RES"), datagram.0.len())).collect()
    };
    let (_, frames) = capture_frames(NATIVE, &format!("{OPTIONS} --resync-bytes 0"));
    let (main, body) = check_frame(&frames[0], 4);
    assert!(main.len() > 1);
    let all_points = list_resync_points(body);
    assert_eq!(all_points.len(), 24);
    for (index, &(pid, res, _)) in (0..).zip(&all_points) {
        let [stripe, component, resolution] = [index / 12, index / 3 % 4, index % 3];
        assert_eq!([pid, res], [component + 4 * (2 * resolution + stripe), 5 + resolution]);
    }
    // The same lengths show that a datagram with a PID has no bytes of the next precinct.
    let (_, frames) = capture_frames(NATIVE, OPTIONS);
    assert_eq!(list_resync_points(check_frame(&frames[0], 0).1), [all_points[0], all_points[12]]);
}

#[test]
fn counts_resolutions_from_default_levels() {
    let (_, frames) = capture_frames(NATIVE, "--scene 64x64 --pixels rgb --quality 80 --resync-bytes 0");
    let codes = check_frame(&frames[0], 4).1.iter().map(|datagram| datagram.read_field("RES"));
    assert_eq!([codes.clone().min(), codes.max()], [Some(3), Some(7)]);
}

#[test]
fn resumes_after_fault() {
    let expected = run_command(NATIVE, SCENE).outputs;
    for (fault, restarts) in [("stall", false), ("overrun", false), ("power-loss", true)] {
        let (output, frames) = capture_frames(NATIVE, &format!("{SCENE} --fault-frame 1 --fault {fault}"));
        assert_eq!(output.status.code(), Some(1), "{fault}");
        assert!(frames[1].iter().all(|datagram| datagram.read_field("M") == 0), "{fault}");
        assert!(Some(concatenate_payloads(&frames[2])) == expected[2], "{fault}");
        assert_eq!(frames[2][0].read_field("SSRC") != frames[0][0].read_field("SSRC"), restarts, "{fault}");
    }
}

#[test]
fn writes_session_description_without_replacing_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("video.sdp");
    let options = format!("--scene 16x8 --sdp {}", path.display());
    assert!(capture_frames(NATIVE, &options).0.status.success());
    let description = std::fs::read_to_string(&path).unwrap();
    assert!(description.starts_with("v=0\r\n") && description.contains("c=IN IP4 127.0.0.1\r\n"), "{description}");
    assert!(description.ends_with("96 jpeg2000-scl/90000\r\na=fmtp:96 width=16; height=8; signal=prog; sample=12\r\n"));
    assert_eq!(capture_frames(NATIVE, &options).0.status.code(), Some(1));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), description);
}

#[test]
fn rejects_invalid_options() {
    let cases = [
        ("--datagram-bytes 24", 1, "a datagram must have 25 to 65507 bytes, got 24"),
        ("--fps 0", 2, "expected a number from 0.1 to 10000"),
        ("--fault full", 2, "apply only to flash"),
        ("out.j2c", 2, "and no output"),
    ];
    for (option, status, message) in cases {
        let (output, frames) = capture_frames(NATIVE, &format!("--scene 16x8 {option}"));
        assert_eq!((output.status.code(), frames.len()), (Some(status), 0), "{option}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{option}");
    }
}
