//! Printing the reports of `info` and `bench` to standard output.

use crate::terminal::escape_unprintable;
use anyhow::Result;
use nojson::{DisplayJson, JsonValueKind, RawJson, RawJsonValue};
use std::io::{ErrorKind, Write};
use std::path::Path;

/// The name and the value of a member of a JSON object.
pub type Member<'a> = (&'a str, &'a dyn DisplayJson);

/// A JSON object whose members stay in order.
pub struct Object<'a>(pub &'a [Member<'a>]);

impl DisplayJson for Object<'_> {
    fn fmt(&self, formatter: &mut nojson::JsonFormatter) -> std::fmt::Result {
        formatter.object(|object| self.0.iter().try_for_each(|(name, value)| object.member(name, value)))
    }
}

/// Prints `members`: as one line of JSON if `as_json`, and otherwise as one line for each.
pub fn print_report(members: &[Member], as_json: bool) -> Result<()> {
    print_text(&format_report(members, as_json)?)
}

/// As [`print_report`], for one of several files. Its `path` is the first member, and as text it ends in an empty line.
pub fn print_file_report(path: &Path, members: &[Member], as_json: bool) -> Result<()> {
    let name = path.to_string_lossy().into_owned();
    let text = format_report(&[&[("file", &name as &dyn DisplayJson)], members].concat(), as_json)?;
    print_text(&(text + if as_json { "" } else { "\n" }))
}

fn format_report(members: &[Member], as_json: bool) -> Result<String> {
    let json = nojson::Json(Object(members)).to_string();
    let mut text = String::new();
    if as_json {
        // Escaping all but printable ASCII protects a terminal from file names.
        for unit in json.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ b' '..=b'~') => text.push(byte.into()),
                _ => text += &format!("\\u{unit:04x}"),
            }
        }
        return Ok(text + "\n");
    }
    for (name, value) in RawJson::parse(&json)?.value().to_object()? {
        text += &format!("{:<21}{}\n", to_text(name)?.replace('_', " "), to_text(value)?);
    }
    Ok(text)
}

fn print_text(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` may close the pipe early.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

fn to_text(value: RawJsonValue) -> Result<String> {
    Ok(match value.kind() {
        JsonValueKind::Null => "none".into(),
        JsonValueKind::Boolean => if value.as_raw_str() == "true" { "yes" } else { "no" }.into(),
        JsonValueKind::Integer | JsonValueKind::Float => value.as_raw_str().into(),
        JsonValueKind::String => escape_unprintable(&value.to_unquoted_string_str()?),
        JsonValueKind::Array => array_to_text(&value.to_array()?.collect::<Vec<_>>())?,
        JsonValueKind::Object => {
            let mut texts = Vec::new();
            for (name, value) in value.to_object()? {
                texts.push(format!("{} {}", to_text(name)?, to_text(value)?));
            }
            texts.join(", ")
        }
    })
}

/// Formats a pair of numbers as a size, and any other array as runs of equal values.
fn array_to_text(items: &[RawJsonValue]) -> Result<String> {
    match items {
        [] => return Ok("none".into()),
        [width, height] if width.kind().is_number() => return Ok(format!("{width}x{height}")),
        _ => {}
    }
    let mut texts = Vec::new();
    for run in items.chunk_by(|first, second| first.as_raw_str() == second.as_raw_str()) {
        let text = to_text(run[0])?;
        texts.push(if run.len() == 1 { text } else { format!("{} of {text}", run.len()) });
    }
    Ok(texts.join("; "))
}
