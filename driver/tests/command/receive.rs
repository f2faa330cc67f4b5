//! `receive`, with a sender on the loopback interface.

#[path = "../../src/bin/jphast/receive/tests/camera_sender.rs"]
mod camera_sender;

use crate::harness::*;
use camera_sender::*;
use jphast_core::camera::{Packing, Pixels, Setup};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read};
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};
use std::time::Duration;

const SETUP: Setup = Setup::new(24, 48, Pixels::Rgb, Packing::U8);
const DATAGRAM_LEN: usize = 500;

/// A running `jphast receive`, and a socket that is connected to it.
struct Receiver {
    child: Child,
    stderr: BufReader<ChildStderr>,
    socket: UdpSocket,
}

struct Report {
    status: ExitStatus,
    frames: Vec<Value>,
    summary: Value,
    messages: String,
}

impl Receiver {
    fn start(directory: &TestDirectory, options: &str) -> Self {
        let mut command = directory.make_command(&format!("receive 127.0.0.1:0 out/ --json {options}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut line = String::new();
        stderr.read_line(&mut line).unwrap();
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(line.trim().strip_prefix("jphast: listening on ").expect(&line)).unwrap();
        Self { child, stderr, socket }
    }

    fn send_datagrams(&self, datagrams: &[&[u8]]) {
        for burst in datagrams.chunks(4) {
            // The receiver may have stopped after its last frame, while duplicates remain.
            burst.iter().for_each(|datagram| _ = self.socket.send(datagram));
            // The system may limit the socket's buffer to a few hundred datagrams.
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn wait_for_report(mut self) -> Report {
        let output = self.child.wait_with_output().unwrap();
        let mut messages = String::new();
        self.stderr.read_to_string(&mut messages).unwrap();
        let mut frames: Vec<_> = output.stdout.lines().map(|line| line.unwrap().parse().unwrap()).collect();
        Report { status: output.status, summary: frames.pop().expect(&messages), frames, messages }
    }
}

fn receive_datagrams(directory: &TestDirectory, options: &str, datagrams: &[&[u8]]) -> Report {
    let receiver = Receiver::start(directory, options);
    receiver.send_datagrams(datagrams);
    receiver.wait_for_report()
}

#[test]
fn stores_100_frames_exactly() {
    let frames = send_frames(&SETUP, STREAM, DATAGRAM_LEN, 101);
    let directory = TestDirectory::new();
    let report = receive_datagrams(&directory, "--frames 100 --timeout 20", &list_datagrams(&frames));
    assert_eq!(report.status.code(), Some(0), "{}", report.messages);
    assert_eq!(report.summary["intact_frames"], 100);
    assert_eq!(directory.list_names("out").len(), 100);
    for (index, frame) in frames[..100].iter().enumerate() {
        assert_eq!(directory.read(&format!("out/{index:08}.j2c")), frame.codestream);
        assert_eq!(report.frames[index]["timestamp"], FIRST_TIMESTAMP.wrapping_add(index as u32 * FRAME_TICKS));
    }
}

#[test]
fn gives_image_for_every_frame_of_impaired_stream() {
    let frames = send_frames(&SETUP, STREAM, DATAGRAM_LEN, 100);
    let (mut datagrams, mut has_loss) = impair_network(&frames, 1);
    let lost_datagrams = [frames[0].datagrams.first(), frames[99].datagrams.last()];
    datagrams.retain(|datagram| lost_datagrams.iter().flatten().all(|lost| lost != datagram));
    has_loss[0] = true;
    has_loss[99] = true;
    let directory = TestDirectory::new();
    let report = receive_datagrams(&directory, "--timeout 2 --latency 1000", &datagrams);
    assert_eq!(report.status.code(), Some(1), "{}", report.messages);
    assert_eq!(report.frames.len(), 100);
    assert_eq!(report.frames[0]["copied_header"], true);
    assert_eq!(report.summary["damaged_frames"], has_loss.iter().filter(|&&has_loss| has_loss).count());
    for (index, frame) in frames.iter().enumerate() {
        let name = format!("{index:08}{}.j2c", if has_loss[index] { "-damaged" } else { "" });
        assert_eq!(report.frames[index]["status"], if has_loss[index] { "damaged" } else { "intact" });
        assert_eq!(report.messages.contains(&name), has_loss[index]);
        let codestream = directory.read(&format!("out/{name}"));
        assert_eq!(codestream != frame.codestream, has_loss[index]);
        assert_eq!(jphast::decode::<u8>(&codestream[..]).unwrap().samples().len(), 24 * 48 * 3);
    }
}

#[test]
fn fails_if_frames_are_missing() {
    let mut frames = send_frames(&SETUP, STREAM, DATAGRAM_LEN, 3);
    frames.remove(1);
    let cases = [
        ("--timeout 0.05", &frames[..0], "no frame has arrived"),
        ("--timeout 1 --frames 2", &frames[..1], "only 1 of 2 frames have arrived"),
        ("--timeout 20 --frames 2", &frames[..], "datagrams were lost before"),
    ];
    for (options, frames, message) in cases {
        let report = receive_datagrams(&TestDirectory::new(), options, &list_datagrams(frames));
        assert_eq!(report.status.code(), Some(1));
        assert_contains(&report.messages, message);
    }
}

#[test]
fn never_replaces_files() {
    let frames = send_frames(&SETUP, STREAM, DATAGRAM_LEN, 1);
    let directory = TestDirectory::new();
    std::fs::create_dir(directory.path("out")).unwrap();
    directory.write("out/00000007-damaged.j2c", b"earlier run");
    let receiver = Receiver::start(&directory, "--frames 1 --timeout 20");
    directory.write("out/00000008.j2c", b"other process");
    receiver.send_datagrams(&list_datagrams(&frames));
    assert!(receiver.wait_for_report().status.success());
    assert_eq!(directory.list_names("out"), ["00000007-damaged.j2c", "00000008.j2c", "00000009.j2c"]);
    assert_eq!(directory.read("out/00000008.j2c"), b"other process");
}

#[test]
#[cfg(unix)]
fn stores_pending_frames_on_signal() {
    use std::os::unix::process::ExitStatusExt;
    let frames = send_frames(&SETUP, STREAM, DATAGRAM_LEN, 2);
    let directory = TestDirectory::new();
    let receiver = Receiver::start(&directory, "--latency 60000 --timeout 20");
    receiver.send_datagrams(list_datagrams(&frames).split_last().unwrap().1);
    // SAFETY: `kill` takes no pointers, and the child has not been reaped, so its process ID has not been reused.
    assert_eq!(unsafe { libc::kill(receiver.child.id() as i32, libc::SIGTERM) }, 0);
    let report = receiver.wait_for_report();
    assert_eq!(report.status.signal(), Some(libc::SIGTERM));
    assert_eq!(report.summary["intact_frames"], 1);
    assert_eq!(directory.list_names("out"), ["00000000.j2c", "00000001-damaged.j2c"]);
}

#[test]
fn rejects_invalid_arguments() {
    let directory = TestDirectory::new();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    directory.assert_rejected(&format!("receive {} out/", socket.local_addr().unwrap()), 1, "cannot listen on");
    directory.assert_rejected("receive 127.0.0.1:0 out", 1, "end its name with / to create it");
    directory.assert_rejected("receive 127.0.0.1 out/", 2, "expected an IP address and a port");
    directory.assert_rejected("receive 127.0.0.1:0 out/ --timeout 0", 2, "expected a positive number of seconds");
}

#[test]
#[ignore = "needs OpenJPH and OpenJPEG in JPHAST_PEERS"]
fn reference_codecs_decode_damaged_frames() {
    let programs = Path::new(&std::env::var_os("JPHAST_PEERS").expect("JPHAST_PEERS must be set")).join("bin");
    let frames = send_frames(&Setup { width: 150, ..SETUP }, STREAM, 1400, 3);
    let mut datagrams = list_datagrams(&frames);
    let frame_len = frames[0].datagrams.len();
    for index in [datagrams.len() - 1, frame_len + 4, frame_len, 5, 1] {
        datagrams.remove(index);
    }
    let directory = TestDirectory::new();
    let report = receive_datagrams(&directory, "--timeout 1", &datagrams);
    assert_eq!(report.summary["damaged_frames"], 3);
    for name in directory.list_names("out") {
        let path = directory.path(&format!("out/{name}"));
        let expected = jphast::decode::<u8>(&std::fs::read(&path).unwrap()[..]).unwrap();
        for program in ["ojph_expand", "opj_decompress"] {
            let mut command = Command::new(programs.join(program));
            let output = expect_status(command.arg("-i").arg(&path).arg("-o").arg(directory.path("x.ppm")), 0);
            let messages = (output.stdout + &output.stderr).to_lowercase();
            assert!(!messages.contains("warning") && !messages.contains("error"), "{program}: {messages}");
            assert!(directory.read("x.ppm").ends_with(expected.samples()), "{program} differs for {name}");
        }
    }
}
