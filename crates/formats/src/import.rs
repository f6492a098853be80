//! Finds a file's format by its content, and reads it.

use std::cell::Cell;
use std::io::Read;

use flamewatch_profile::{Builder, Profile, Warning};

use crate::error::{ImportError, Result};
use crate::input::{Json, Text, unpack};
use crate::table::{ImportFormat, Reader, Signature};

/// Parses while `input` arrives. To cancel, make `input` fail: that gives [`ImportError::Read`].
pub fn import(input: impl Read + Send) -> Result<Profile> {
    import_dyn(Box::new(input))
}

/// Not generic, so that it is compiled once.
fn import_dyn(input: Box<dyn Read + '_>) -> Result<Profile> {
    let cut_off = Cell::new(false);
    let (head, mut content) = unpack(input, &cut_off)?;
    match read(&head, &mut content, &cut_off) {
        Err(ImportError::Empty | ImportError::Unknown { .. } | ImportError::NoData { .. })
            if cut_off.get() =>
        {
            Err(ImportError::CutOff { place: "in its compressed data".into() })
        }
        Ok(mut profile) if cut_off.get() => {
            profile.warnings.retain(|warning| warning.kind != CUT_OFF);
            profile.warnings.push(cut_off_warning());
            Ok(profile)
        }
        result => result,
    }
}

const CUT_OFF: &str = "cut_off";

/// Passes on `result`, unless it says that the file ends early and something of it is whole.
pub(crate) fn keep_if_cut_off(
    builder: &mut Builder,
    result: Result<()>,
    has_data: bool,
) -> Result<()> {
    match result {
        Err(ImportError::CutOff { .. }) if has_data => {
            builder.warnings().push(cut_off_warning());
            Ok(())
        }
        result => result,
    }
}

fn cut_off_warning() -> Warning {
    let message = "The file ends early, so it may have been cut off. All that is whole was kept.";
    Warning { kind: CUT_OFF.into(), count: 1, message: message.into() }
}

fn read(head: &[u8], content: &mut dyn Read, cut_off: &Cell<bool>) -> Result<Profile> {
    let binary = find(|signature| matches!(signature, Signature::Bytes(test) if test(head)));
    if let Some(Reader::Bytes(read)) = binary.map(|format| format.reader) {
        return read(content);
    }
    let mut text = Text::maybe_cut_off(content, cut_off);
    let format = match binary {
        Some(format) => format,
        None => detect_text(&mut text)?,
    };
    match format.reader {
        Reader::Text(read) => read(&mut text),
        Reader::None { cure } => Err(ImportError::Unsupported { label: format.label, cure }),
        Reader::Bytes(_) => unreachable!("a format that is read as bytes has a byte signature"),
    }
}

fn detect_text(text: &mut Text) -> Result<&'static ImportFormat> {
    let start = text.start(4096)?.trim_ascii_start().to_owned();
    if text.look_ahead(|text| Json(text).peek())?.is_none() {
        return Err(ImportError::Empty);
    }
    let by_key = |key: &str| {
        find(|signature| matches!(signature, Signature::Json(test) if test(key, &start)))
    };
    let mut tokens = start.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let format = match (tokens.next(), tokens.next()) {
        _ if start.contains('\0') => None,
        (Some(b'{'), Some(b'"' | b'}') | None) => Json(text).find_key(by_key)?,
        (Some(b'['), Some(b'{' | b']') | None) => by_key(Signature::ARRAY),
        _ => {
            let head = text.head()?;
            find(|signature| matches!(signature, Signature::Lines(test) if test(&head)))
        }
    };
    let first_line = start.split(['\n', '\r']).next().unwrap_or_default().trim_ascii_end();
    format.ok_or_else(|| ImportError::Unknown { start: first_line.chars().take(40).collect() })
}

fn find(matches: impl Fn(Signature) -> bool) -> Option<&'static ImportFormat> {
    ImportFormat::ALL.iter().find(|format| matches(format.signature))
}
