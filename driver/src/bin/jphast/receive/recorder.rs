//! Writes each frame to a file with a new number, and reports what was lost.

use super::frame::Frame;
use super::recovery::Outcome;
use super::repair::Damage;
use super::session::SessionCounts;
use crate::arguments::ReceiveArgs;
use crate::errors::PathContext;
use crate::outputs::{OutputSet, Overwrite, directories};
use crate::report::{Member, print_report};
use crate::summary::AlreadyReported;
use crate::terminal::print_message;
use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::path::{Path, PathBuf, is_separator};

const INTACT_SUFFIX: &str = ".j2c";
const DAMAGED_SUFFIX: &str = "-damaged.j2c";

#[derive(Default)]
struct FrameCounts {
    intact: u64,
    damaged: u64,
    lost: u64,
    received_datagrams: u64,
    lost_datagrams: u64,
    bytes: u64,
}

pub struct Recorder<'a> {
    arguments: &'a ReceiveArgs,
    next_number: u64,
    counts: FrameCounts,
}

impl<'a> Recorder<'a> {
    /// Creates the directory if required, and continues after the frames that it has.
    pub fn new(arguments: &'a ReceiveArgs) -> Result<Self> {
        let directory = &arguments.directory;
        let may_create = directory.to_string_lossy().ends_with(is_separator);
        let name = directory.display();
        ensure!(may_create || directory.is_dir(), "{name} is not a directory; end its name with / to create it");
        directories::create_all(directory, &[])?;
        let next_number = find_next_number(directory).with_path(directory)?;
        Ok(Self { arguments, next_number, counts: FrameCounts::default() })
    }

    fn count_frames(&self) -> u64 {
        self.counts.intact + self.counts.damaged + self.counts.lost
    }

    pub fn needs_frames(&self) -> bool {
        self.arguments.frames.is_none_or(|limit| self.count_frames() < limit)
    }

    pub fn record_frame(&mut self, frame: &Frame, outcome: Outcome) -> Result<()> {
        if !self.needs_frames() {
            return Ok(());
        }
        self.counts.received_datagrams += frame.datagram_count;
        self.counts.lost_datagrams += frame.lost_count;
        match outcome {
            Outcome::Intact(codestream) => {
                let path = self.write_file(codestream, INTACT_SUFFIX)?;
                self.counts.intact += 1;
                if frame.lost_count > 0 {
                    print_message(&format!("{} datagrams were lost before {}", frame.lost_count, path.display()));
                }
                self.print_json(frame, "intact", &[("file", &path.to_string_lossy()), ("bytes", &codestream.len())])
            }
            Outcome::Damaged(codestream, damage) => {
                let path = self.write_file(codestream, DAMAGED_SUFFIX)?;
                self.counts.damaged += 1;
                print_message(&format!("{}: {}", path.display(), describe_damage(frame, damage)));
                let rows: Vec<_> = damage.rows.iter().map(|rows| [rows.start, rows.end]).collect();
                let members: &[Member] = &[
                    ("file", &path.to_string_lossy()),
                    ("bytes", &codestream.len()),
                    ("packets", &damage.packet_count),
                    ("lost_packets", &damage.lost_packet_count),
                    ("copied_packets", &damage.copied_packet_count),
                    ("copied_header", &damage.has_copied_header),
                    ("damaged_rows", &rows),
                ];
                self.print_json(frame, "damaged", members)
            }
            Outcome::Lost(error) => {
                self.counts.lost += 1;
                let timestamp = frame.first_header.timestamp;
                print_message(&format!("the frame with timestamp {timestamp} is lost: {error:#}"));
                self.print_json(frame, "lost", &[("error", &format!("{error:#}"))])
            }
        }
    }

    fn write_file(&mut self, codestream: &[u8], suffix: &str) -> Result<PathBuf> {
        // Another process may have added files since the start.
        let exists = |path: PathBuf| path.symlink_metadata().is_ok();
        while [INTACT_SUFFIX, DAMAGED_SUFFIX].iter().any(|suffix| exists(self.make_path(suffix))) {
            self.next_number += 1;
        }
        let path = self.make_path(suffix);
        let outputs = OutputSet::new(vec![path.clone()], Path::new(""), Overwrite::Never)?;
        outputs.write_temporary(&mut |_, file| Ok(file.write_all(codestream)?))?.persist()?;
        self.next_number += 1;
        self.counts.bytes += codestream.len() as u64;
        Ok(path)
    }

    fn make_path(&self, suffix: &str) -> PathBuf {
        self.arguments.directory.join(format!("{:08}{suffix}", self.next_number))
    }

    fn print_json(&self, frame: &Frame, status: &str, details: &[Member]) -> Result<()> {
        let header = &frame.first_header;
        let colour = frame.main_fields.and_then(|fields| fields.colour);
        let cicp = colour.map(|codes| [codes.primaries, codes.transfer, codes.matrix, codes.is_full_range.into()]);
        let members: &[Member] = &[
            ("status", &status),
            ("ssrc", &header.ssrc),
            ("timestamp", &header.timestamp),
            ("image_type", &header.image_type),
            ("cicp", &cicp),
            ("lost_datagrams", &frame.lost_count),
        ];
        if self.arguments.json { print_report(&[members, details].concat(), true) } else { Ok(()) }
    }

    /// Fails if anything was lost, or fewer frames than expected have arrived.
    pub fn print_summary(&self, session_counts: SessionCounts) -> Result<()> {
        let FrameCounts { intact, damaged, lost, received_datagrams, lost_datagrams, bytes } = self.counts;
        let SessionCounts { redundant, ignored, streams, headerless } = session_counts;
        let lost_datagrams = lost_datagrams + headerless;
        let restarts = streams.saturating_sub(1);
        print_message(&format!(
            "frames: {intact} intact, {damaged} damaged, {lost} lost, {bytes} bytes; datagrams: {received_datagrams} \
             received, {lost_datagrams} lost, {redundant} duplicate or late, {ignored} ignored; {restarts} restarts"
        ));
        if self.arguments.json {
            let members: &[Member] = &[
                ("intact_frames", &intact),
                ("damaged_frames", &damaged),
                ("lost_frames", &lost),
                ("bytes", &bytes),
                ("received_datagrams", &received_datagrams),
                ("lost_datagrams", &lost_datagrams),
                ("redundant_datagrams", &redundant),
                ("ignored_datagrams", &ignored),
                ("restarts", &restarts),
            ];
            print_report(members, true).context("cannot print the summary")?;
        }
        let frame_count = self.count_frames();
        let expected_count = self.arguments.frames.unwrap_or(1);
        ensure!(frame_count > 0, "no frame has arrived");
        ensure!(frame_count >= expected_count, "only {frame_count} of {expected_count} frames have arrived");
        ensure!(damaged + lost + lost_datagrams == 0, AlreadyReported);
        Ok(())
    }
}

/// Returns the number after the highest that a frame in `directory` has.
fn find_next_number(directory: &Path) -> std::io::Result<u64> {
    let mut next_number = 0;
    for entry in directory.read_dir()? {
        let name = entry?.file_name();
        let name = name.to_string_lossy();
        let stem = name.strip_suffix(DAMAGED_SUFFIX).or(name.strip_suffix(INTACT_SUFFIX));
        let number = stem.and_then(|stem| stem.parse::<u32>().ok());
        next_number = next_number.max(number.map_or(0, |number| u64::from(number) + 1));
    }
    Ok(next_number)
}

fn describe_damage(frame: &Frame, damage: &Damage) -> String {
    let Damage { packet_count, lost_packet_count, copied_packet_count, has_copied_header, rows } = damage;
    let row_count: u32 = rows.iter().map(|rows| rows.len()).sum();
    let mut text = format!(
        "{row_count} rows are damaged: {lost_packet_count} of {packet_count} packets are missing, \
         and {copied_packet_count} of those are copied from the previous frame"
    );
    let remarks = [
        (*has_copied_header, "; the header is that of another frame"),
        (frame.is_too_long, "; the frame exceeds --max-frame-size"),
        (frame.main_fields.is_some_and(|fields| fields.uses_block_cache), "; code-block caching is not supported"),
    ];
    text.extend(remarks.iter().filter(|(applies, _)| *applies).map(|(_, remark)| *remark));
    text
}
