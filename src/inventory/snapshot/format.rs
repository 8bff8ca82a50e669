//! The snapshot's file: a header, one JSON value a line, and a last line that shows it to be whole.
//!
//! Files are kept and read by later versions, so fields may be added, but none may change.

use std::io::{self, BufRead, BufReader, Read, Write};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::StoredObject;

pub const VERSION: u64 = 1;
/// No object's metadata is larger than what etcd stores. The limit keeps a foreign file out of memory.
const MAX_LINE: u64 = 4 << 20;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Header {
    #[serde(rename = "bookendSnapshot")]
    pub version: u64,
    /// The UID of the namespace `kube-system`, if that could be read.
    pub cluster: Option<String>,
    /// The API server's time when the first list began.
    pub taken: Timestamp,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Line {
    Object(Box<StoredObject>),
    /// Every object of this resource is in the file.
    Listed(String),
    Unknown(Unknown),
    /// The number of lines between the header and this one.
    End(u64),
}

/// Something that could not be read. Its objects may or may not exist.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Unknown {
    /// A resource, `*.GROUP` for a group whose kinds are not known, or `*`.
    pub resource: String,
    pub forbidden: bool,
    pub reason: String,
}

impl Unknown {
    pub fn covers(&self, resource: &str) -> bool {
        let group = resource.split_once('.').map(|(_, group)| group);
        self.resource == resource
            || self.resource == "*"
            || (group.is_some() && self.resource.strip_prefix("*.") == group)
    }
}

/// No message quotes the file, which may be some other file with secrets in it.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is not a snapshot, as `bookend snapshot` prints one")]
    Foreign,
    #[error("it has format version {0}, and this bookend reads version {VERSION}")]
    Version(u64),
    #[error("it is damaged at line {0}")]
    Damaged(u64),
    #[error("it is cut short, so `bookend snapshot` did not finish")]
    CutShort,
    #[error("it is damaged: lines were added or removed")]
    Miscounted,
}

/// Writes lines as they come, and keeps the first error for the end.
pub struct Writer<W> {
    out: W,
    lines: u64,
    outcome: io::Result<()>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, header: &Header) -> Self {
        let mut writer = Self { out, lines: 0, outcome: Ok(()) };
        writer.put(header);
        writer
    }

    /// A line is one write, so that an event on the same stream cannot land in the middle of it.
    fn put(&mut self, value: &impl Serialize) {
        if self.outcome.is_ok() {
            let line = serde_json::to_string(value).map_err(io::Error::from);
            self.outcome = line.and_then(|line| self.out.write_all((line + "\n").as_bytes()));
        }
    }

    pub fn write(&mut self, line: &Line) {
        self.lines += 1;
        self.put(line);
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.put(&Line::End(self.lines));
        self.outcome.and_then(|()| self.out.flush())
    }
}

/// Passes each line to `visit`. What it was given is to be trusted only if this succeeds.
pub fn read(input: impl Read, mut visit: impl FnMut(Line)) -> Result<Header, ReadError> {
    let mut input = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(input));
    let mut header = None;
    let mut lines = 0;
    let mut has_ended = false;
    let mut buffer = Vec::new();
    for number in 1.. {
        buffer.clear();
        if input.by_ref().take(MAX_LINE).read_until(b'\n', &mut buffer)? == 0 {
            break;
        }
        let line = buffer.trim_ascii();
        // Under `--output json`, the run's events are on the same stream.
        if line.is_empty() || line.starts_with(br#"{"event":"#) {
            continue;
        }
        if header.is_none() {
            header = Some(read_header(line, number)?);
            continue;
        }
        match serde_json::from_slice(line) {
            _ if has_ended => return Err(ReadError::Damaged(number)),
            Ok(Line::End(count)) if count == lines => has_ended = true,
            Ok(Line::End(_)) => return Err(ReadError::Miscounted),
            Ok(line) => {
                lines += 1;
                visit(line);
            }
            Err(error) if error.is_eof() && !buffer.ends_with(b"\n") => return Err(ReadError::CutShort),
            Err(_) => return Err(ReadError::Damaged(number)),
        }
    }
    let header = header.ok_or(ReadError::Empty)?;
    if has_ended { Ok(header) } else { Err(ReadError::CutShort) }
}

/// The version is read first, since a later one may have other fields.
fn read_header(line: &[u8], number: u64) -> Result<Header, ReadError> {
    let value: Value = serde_json::from_slice(line).map_err(|_| ReadError::Foreign)?;
    match value["bookendSnapshot"].as_u64().ok_or(ReadError::Foreign)? {
        VERSION => serde_json::from_value(value).map_err(|_| ReadError::Damaged(number)),
        other => Err(ReadError::Version(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../../../tests/fixtures/snapshot-v1.jsonl");

    fn error(text: &str) -> String {
        read(text.as_bytes(), drop).unwrap_err().to_string()
    }

    #[test]
    fn version_1_is_read_and_written_as_the_fixture_has_it() {
        let mut lines = Vec::new();
        let mut written = Vec::new();
        let header = read(FIXTURE.as_bytes(), |line| lines.push(line)).unwrap();
        let mut writer = Writer::new(&mut written, &header);
        lines.iter().for_each(|line| writer.write(line));
        writer.finish().unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), FIXTURE);
    }

    #[test]
    fn no_part_of_a_file_passes_for_the_whole() {
        for end in 0..FIXTURE.trim_end().len() {
            assert!(read(&FIXTURE.as_bytes()[..end], drop).is_err(), "{end}");
        }
        for line in FIXTURE.lines() {
            assert!(read(FIXTURE.replace(line, "").as_bytes(), drop).is_err(), "{line}");
        }
    }

    #[test]
    fn each_fault_is_named() {
        assert_eq!(error(""), "it is empty");
        assert!(error("password: hunter2").starts_with("it is not a snapshot"));
        assert!(error(r#"{"bookendSnapshot":2}"#).contains("version 2"));
        assert!(error(&FIXTURE[..FIXTURE.len() / 2]).contains("cut short"));
        assert_eq!(error(&FIXTURE.replacen("\"uid\"", "uid", 1)), "it is damaged at line 2");
        assert!(error(&FIXTURE.repeat(2)).contains("damaged at line"));
    }

    #[test]
    fn an_editors_line_ends_and_the_runs_events_do_no_harm() {
        let text = format!("\u{feff}{}\r\n{{\"event\":\"summary\"}}\n", FIXTURE.replace('\n', "\r\n"));
        assert!(read(text.as_bytes(), drop).is_ok());
        // Windows PowerShell writes this for `bookend snapshot > FILE`.
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(read(&utf16[..], drop).is_ok());
    }

    #[test]
    fn a_full_disk_is_an_error() {
        assert!(Writer::new(&mut [0_u8; 8][..], &Header::default()).finish().is_err());
    }
}
