//! Signals and resource limits end a run promptly and leave no temporary file.
#![cfg(target_os = "linux")]

use crate::harness::*;
use crate::images::*;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out");
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn send_signal(child: &Child, signal: i32) {
    // SAFETY: `kill` takes no pointers, and `child` has not been reaped, so its process ID has not been reused.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

fn wait_for_exit(child: &mut Child) -> ExitStatus {
    wait_until(|| child.try_wait().unwrap().is_some());
    child.wait().unwrap()
}

/// Starts a command with the default signal actions, even if the tests run under `nohup` or in the background.
fn spawn_with_default_signals(command: &mut Command) -> Child {
    let reset = || {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            // SAFETY: `signal` is async-signal-safe, and SIG_DFL installs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: `reset` neither allocates nor locks.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, reset) }.spawn().unwrap()
}

/// Starts `line`, and stops it with SIGSTOP while it has a temporary file open in `out`, which is otherwise empty.
fn stop_while_writing(directory: &TestDirectory, line: &str) -> Child {
    let output_directory = directory.path("out").canonicalize().unwrap();
    for _ in 0..20 {
        let mut child = spawn_with_default_signals(directory.make_command(line).stderr(Stdio::null()));
        let process = format!("/proc/{}", child.id());
        let is_writing = || {
            let descriptors = std::fs::read_dir(format!("{process}/fd")).into_iter().flatten().flatten();
            descriptors.flat_map(|entry| entry.path().read_link()).any(|path| path.parent() == Some(&output_directory))
        };
        let has_state = |state| std::fs::read_to_string(format!("{process}/stat")).unwrap().contains(state);
        wait_until(|| is_writing() || has_state(") Z "));
        send_signal(&child, libc::SIGSTOP);
        wait_until(|| has_state(") T ") || has_state(") Z "));
        if is_writing() && directory.list_names("out").iter().all(|name| name.starts_with('.')) {
            return child;
        }
        // On a busy machine it may finish first.
        send_signal(&child, libc::SIGCONT);
        wait_for_exit(&mut child);
        std::fs::remove_dir_all(&output_directory).unwrap();
        std::fs::create_dir(&output_directory).unwrap();
    }
    panic!("`{line}` always finished before it could be stopped");
}

/// A directory with an empty `out`, and `x.jph`, which has `component_count` components.
fn directory_with_large_file(component_count: usize) -> TestDirectory {
    const WIDTH: usize = 1000;
    const TOTAL_ROW_COUNT: usize = 3600;
    let components = vec![jphast::Component::unsigned(8); component_count];
    let format = jphast::Format::new(WIDTH as u32, (TOTAL_ROW_COUNT / component_count) as u32, components);
    let image = jphast::Image::planar(format, vec![7u8; WIDTH * TOTAL_ROW_COUNT]).unwrap();
    let directory = TestDirectory::with_file("x.jph", &jphast::encode(&image, &jphast::Settings::default()).unwrap());
    std::fs::create_dir(directory.path("out")).unwrap();
    directory
}

/// A set of nine PGX files has named temporary files, as every output has on a file system without `O_TMPFILE`.
#[test]
fn a_signal_leaves_no_temporary_file() {
    for (component_count, signal) in [(9, libc::SIGHUP), (9, libc::SIGINT), (9, libc::SIGTERM), (3, libc::SIGKILL)] {
        let directory = directory_with_large_file(component_count);
        let mut child = stop_while_writing(&directory, "decode x.jph out/x.pgx");
        send_signal(&child, signal);
        send_signal(&child, libc::SIGCONT);
        let status = wait_for_exit(&mut child);
        let names = directory.list_names("out");
        // The set may be completed before the signal handler's thread is scheduled.
        let is_complete = names.len() == component_count && names.iter().all(|name| name.ends_with(".pgx"));
        assert!(is_complete || (names.is_empty() && status.signal() == Some(signal)), "{status}: {names:?}");
    }
}

#[test]
fn a_resumed_run_removes_the_temporary_files_of_a_dead_process_only() {
    let directory = directory_with_large_file(9);
    let mut child = stop_while_writing(&directory, "decode x.jph out/x.pgx");
    let resume = "decode x.jph out/x.pgx --skip-existing";
    // SIGSTOP may have come between the creation of the first file and its lock.
    let first_path = directory.path("out").join(&directory.list_names("out")[0]);
    let lock = std::fs::File::open(first_path).unwrap();
    _ = lock.try_lock_shared();
    directory.assert_rejected(resume, 1, "another process is writing it");
    drop(lock);
    send_signal(&child, libc::SIGKILL);
    wait_for_exit(&mut child);
    assert!(!directory.list_names("out").is_empty());
    directory.run(resume);
    assert_eq!(directory.list_names("out"), (0..9).map(|index| format!("x_{index}.pgx")).collect::<Vec<_>>());
}

#[test]
fn sigterm_ends_a_write_to_a_stalled_pipe() {
    let directory = directory_with_large_file(3);
    let mut child = spawn_with_default_signals(directory.make_command("decode x.jph -").stdout(Stdio::piped()));
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    send_signal(&child, libc::SIGTERM);
    assert_eq!(wait_for_exit(&mut child).signal(), Some(libc::SIGTERM));
}

/// Starts a run over a FIFO and `a.pgm`, and returns once it is blocked on the FIFO's contents.
fn start_blocked_run(directory: &TestDirectory, setup: &str) -> (Child, std::fs::File) {
    let script = format!("{setup} mkfifo b.pgm; exec $JPHAST encode b.pgm a.pgm new/out/ --threads 2");
    let child = spawn_with_default_signals(directory.make_shell(&script).stderr(Stdio::piped()));
    wait_until(|| directory.path("b.pgm").exists());
    (child, std::fs::File::options().write(true).open(directory.path("b.pgm")).unwrap())
}

#[test]
fn an_interrupted_run_prints_its_summary_and_removes_unused_directories() {
    let directory = TestDirectory::new();
    let (mut child, _fifo) = start_blocked_run(&directory, "mkfifo a.pgm;");
    send_signal(&child, libc::SIGINT);
    assert_eq!(wait_for_exit(&mut child).signal(), Some(libc::SIGINT));
    let report = std::io::read_to_string(child.stderr.unwrap()).unwrap();
    assert!(report.starts_with("jphast: interrupted with 2 of 2 files left: 0 converted"), "{report}");
    assert_eq!(directory.list_names("."), ["a.pgm", "b.pgm"]);
}

#[test]
fn an_ignored_sighup_stays_ignored() {
    let directory = TestDirectory::with_file("a.pgm", GREY_PGM);
    let (mut child, mut fifo) = start_blocked_run(&directory, "trap '' HUP;");
    send_signal(&child, libc::SIGHUP);
    std::thread::sleep(Duration::from_millis(50));
    fifo.write_all(GREY_PGM).unwrap();
    drop(fifo);
    assert!(wait_for_exit(&mut child).success());
    assert_eq!(directory.list_names("new/out"), ["a.jph", "b.jph"]);
}

#[test]
fn a_file_size_limit_fails_only_the_large_file() {
    let directory = TestDirectory::with_file("large.ppm", &make_textured_ppm(100, 100));
    directory.write("small.pgm", GREY_PGM);
    let lines = expect_failure(&mut directory.make_shell("ulimit -f 2; exec $JPHAST encode large.ppm small.pgm out/"));
    assert!(lines[0].starts_with("cannot write out/large.jph: File too large"), "{lines:?}");
    assert_eq!(directory.list_names("out"), ["small.jph"]);
}
