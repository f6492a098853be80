//! A file that is cut off says so, wherever its bytes can show it.

use std::collections::BTreeSet;
use std::io::{Cursor, Write};

use flamewatch_formats::{ExportFormat, ExportOptions, ImportError, export, import};

use crate::check::{describe, gzip};
use crate::{chrome, damage, folded, perf_script};

fn exported(file: &str, format: &str) -> Vec<u8> {
    let (profile, mut out) = (import(file.as_bytes()).unwrap(), Vec::new());
    export(&profile, ExportFormat::named(format).unwrap(), &ExportOptions::default(), &mut out)
        .unwrap();
    out
}

fn containers() -> [Vec<u8>; 4] {
    let members = [("a", folded::MIXED.as_bytes()), ("b", perf_script::TWO_EVENTS.as_bytes())];
    let mut tar = tar::Builder::new(Vec::new());
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, name, bytes).unwrap();
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    let zstd = zstd::encode_all(members[1].1, 1).unwrap();
    [tar.into_inner().unwrap(), zip.finish().unwrap().into_inner(), gzip(members[0].1), zstd]
}

/// Whether `file` consists of whole records, given the length of the one at the start of a slice.
fn ends_between_records(mut file: &[u8], length: fn(&[u8]) -> Option<usize>) -> bool {
    while let Some(rest) = length(file).and_then(|length| file.get(length..)) {
        file = rest;
    }
    file.is_empty()
}

fn protobuf_field(mut bytes: &[u8]) -> Option<usize> {
    let all = bytes.len();
    let mut varint = || prost::encoding::decode_varint(&mut bytes).ok();
    let (key, value) = (varint()?, varint()?);
    Some(all - bytes.len() + if key & 7 == 2 { value as usize } else { 0 })
}

fn jfr_chunk(bytes: &[u8]) -> Option<usize> {
    Some(u64::from_be_bytes(*bytes.get(8..)?.first_chunk()?) as usize)
}

fn perf_record(bytes: &[u8]) -> Option<usize> {
    let (kind, size) = (*bytes.first()?, u16::from_le_bytes(*bytes.get(6..)?.first_chunk()?));
    let tracing_data = if kind == 66 { *bytes.get(8)? } else { 0 };
    Some(usize::from(size) + usize::from(tracing_data))
}

/// Whether the format's own writers could have ended a file like this, or an editor that saved one.
fn could_be_whole(format: &str, start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let (ends_line, last) = (text.ends_with(['\n', '\r']), text.lines().last().unwrap_or_default());
    let ends_in_count = last.trim_end().ends_with(|c: char| c.is_ascii_digit() || c == '.');
    match format {
        "perfetto" | "pprof" => ends_between_records(start, protobuf_field),
        "perf-data" => start.get(16..).is_some_and(|it| ends_between_records(it, perf_record)),
        "folded" => ends_line || ends_in_count || last.starts_with(['#', '/']) || last.trim() == "",
        "bpftrace" => ends_line || ends_in_count,
        "bcc" => ends_line || last.trim().is_empty(),
        // A whole count ends in column 17.
        "dtrace" => ends_line || last.trim().is_empty() || ends_in_count && last.len() == 17,
        "jfr" => ends_between_records(start, jfr_chunk),
        "ftrace" => ends_line && !text.starts_with('<'),
        // The first call chain has none before it to show how a whole one looks.
        "perf-script" => {
            text.ends_with("\n\n")
                || (ends_line || last.ends_with(')'))
                    && (!text.contains(")\n\n") || last.contains("PERF_RECORD"))
        }
        // Copied text seldom ends its last line, so any part of a name may be all of it.
        "instruments" => ends_line || last.matches('\t').count() >= 2,
        _ => false,
    }
}

/// About a hundred, evenly spread, and both sides of the last few line ends.
fn places(file: &[u8]) -> BTreeSet<usize> {
    let line_ends = (1..file.len()).rev().filter(|&at| file[at] == b'\n').take(8);
    let spread = (1..file.len()).step_by((file.len() / 100) | 1);
    spread.chain(line_ends.flat_map(|at| [at, at + 1])).filter(|&at| at < file.len()).collect()
}

#[test]
fn every_format_cut_in_many_places() {
    let exports = ["flamewatch", "firefox", "chrome", "speedscope", "pprof"];
    let exports = exports.map(|format| exported(chrome::EVERY_PHASE, format));
    let mut faults = Vec::new();
    for file in damage::samples().into_iter().chain(exports).chain(containers()) {
        let whole = import(&file[..]).unwrap();
        let (format, description) = (&whole.meta.format, describe(&whole));
        assert!(!description.contains("cut_off"), "{description}");
        // The first few bytes of a file may be those of any format.
        let mut is_recognised = false;
        let mut silent = Vec::new();
        for end in places(&file) {
            let says_so = match import(&file[..end]) {
                Ok(part) if !is_recognised && part.meta.format != *format => continue,
                Err(ImportError::Unknown { .. } | ImportError::Empty) if !is_recognised => continue,
                Ok(part) if describe(&part) == description => true,
                Ok(part) => part.warnings.iter().any(|warning| warning.kind == "cut_off"),
                Err(error) => error.to_string().contains("cut off"),
            };
            is_recognised = true;
            if !says_so && !could_be_whole(format, &file[..end]) {
                silent.push(end);
            }
        }
        assert!(is_recognised, "{format}");
        if let Some(&first) = silent.first() {
            let before = String::from_utf8_lossy(&file[first.saturating_sub(30)..first]);
            let outcome = import(&file[..first]).map(|part| part.warnings);
            faults.push(format!("{format} cut at {silent:?}, first after {before:?}: {outcome:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
