//! Finds a file's format by its content, and reads it.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use flamewatch_profile::{Profile, Warning};
use flamewatch_store::UnreadPages;

use crate::archive::{self, Folder};
use crate::build::code_source::{CodeSource, NoCode};
use crate::build::cut_off::warn_of_cut;
use crate::build::names;
use crate::error::{ImportError, Result};
use crate::input::{Budget, Caller, Content, Json, Text, parse_while_reading, unpack};
use crate::limits;
use crate::read::{flamewatch, gprofng};
use crate::table::{ImportFormat, Reader, Signature};

pub enum Input<'a> {
    /// Parsed while it arrives. To cancel, make it fail: that gives [`ImportError::Read`].
    Stream(Box<dyn Read + 'a>),
    /// Saves a temporary copy for the formats that cannot be read from front to back.
    File(File),
    /// A gprofng experiment.
    Folder(&'a Path),
}

#[derive(Debug)]
pub struct Imported {
    /// Its path in the archive. Empty if the input was no archive.
    pub member: String,
    pub profile: Profile,
    /// Its reader has looked for the binaries, so a second search would name nothing more.
    pub is_named: bool,
}

/// One profile, made of nothing but `input`: an archive's are merged, and no binary is looked for.
pub fn import(input: impl Read + Send) -> Result<Profile> {
    import_all(Input::Stream(Box::new(input)), &NoCode).map(Imported::merge)
}

/// At least one profile.
pub fn import_all(input: Input, code: &dyn CodeSource) -> Result<Vec<Imported>> {
    let context = Context { code, budget: &Budget::default(), archive_depth: 0 };
    let all = limits::while_growing(|| match input {
        Input::Stream(stream) => context.read(Box::new(Caller(stream, context.budget)), None),
        Input::File(file) => {
            let metadata = file.metadata()?;
            limits::FILE.check(metadata.len())?;
            let stream = Box::new(Caller(&file, context.budget));
            context.read(stream, metadata.is_file().then_some(&file))
        }
        Input::Folder(path) => {
            let profile = gprofng::read(&mut Folder::list(path)?, "", code)?;
            Ok(vec![Imported { member: String::new(), profile, is_named: true }])
        }
    })?;
    let profiles = Vec::from_iter(all.iter().map(|it| &it.profile));
    limits::check_profiles(&profiles, context.budget.input_bytes())?;
    Ok(all)
}

/// A saved file whose pages are only read once they are needed. `None` if it is no such file, is
/// compressed, or has a fault: [`import_all`] then says what it is.
pub fn import_lazily(file: File) -> Option<(Profile, UnreadPages)> {
    let size = file.metadata().ok()?.len();
    limits::FILE.check(size).ok()?;
    let (mut profile, pages) = flamewatch_store::read_lazily(file).ok()?;
    profile.meta.format = flamewatch::NAME.into();
    limits::check_profiles(&[&profile], size).ok()?;
    Some((profile, pages))
}

impl Imported {
    /// For those who need one profile. It says so if it was made of several.
    pub fn merge(mut all: Vec<Self>) -> Profile {
        if all.len() == 1 {
            return all.remove(0).profile;
        }
        let mut merged = Profile::merge(&Vec::from_iter(all.iter().map(|it| (&it.profile, 0))));
        let members = names::listed(all.iter().map(|it| &it.member), ", ");
        let message = format!("The archive's profiles were merged: {members}.");
        let count = all.len() as u64;
        merged.warnings.push(Warning { kind: "merged_profiles".into(), count, message });
        merged
    }
}

/// What the members of an archive share with it.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub code: &'a dyn CodeSource,
    pub budget: &'a Budget,
    pub archive_depth: u8,
}

impl Context<'_> {
    /// `file`, if given, holds the same bytes as `input`.
    pub fn read(self, input: Box<dyn Read + '_>, file: Option<&File>) -> Result<Vec<Imported>> {
        let cut_off = Cell::new(false);
        match self.dispatch(unpack(input, file, &cut_off, self.budget)?, &cut_off) {
            Err(ImportError::Empty | ImportError::Unknown { .. } | ImportError::NoData { .. })
                if cut_off.get() =>
            {
                Err(ImportError::CutOff { place: "in its compressed data".into() })
            }
            Ok(mut all) if cut_off.get() => {
                warn_of_cut(&mut all[0].profile);
                Ok(all)
            }
            result => result,
        }
    }

    fn dispatch(self, mut content: Content, cut_off: &Cell<bool>) -> Result<Vec<Imported>> {
        let head = &content.head;
        let binary = find(|signature| matches!(signature, Signature::Bytes(test) if test(head)));
        let profile = match binary.map(|format| format.reader) {
            Some(Reader::Archive(open)) => return archive::read(open, content, self),
            Some(Reader::WithCode(read)) => read(content, self.code),
            Some(Reader::Packed(read)) => read(&mut content.reader, self.budget),
            Some(Reader::Bytes(read)) => read(&mut content.reader),
            _ => parse_while_reading(&mut content.reader, cut_off, |text| read_text(binary, text)),
        };
        let is_named = matches!(binary.map(|format| format.reader), Some(Reader::WithCode(_)));
        Ok(vec![Imported { member: String::new(), profile: profile?, is_named }])
    }
}

fn read_text(known: Option<&'static ImportFormat>, text: &mut Text) -> Result<Profile> {
    let format = known.map_or_else(|| detect_text(text), Ok)?;
    match format.reader {
        Reader::Text(read) => read(text),
        Reader::None { cure } => Err(ImportError::Unsupported { label: format.label, cure }),
        _ => unreachable!("a format that is read as bytes has a byte signature"),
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
