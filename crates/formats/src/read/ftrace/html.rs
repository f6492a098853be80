//! systrace's HTML: a viewer, with the trace in `<script class="trace-data">` blocks or, in old
//! pages, in a JavaScript string.

use flamewatch_profile::Profile;

use super::{Reader, skip_line};
use crate::build::trace::Trace;
use crate::error::{ImportError, Result};
use crate::input::{Json, Text};
use crate::read::chrome;

const BLOCK: &str = "<script class=\"trace-data\"";
const STRING: &str = "var linuxPerfData = \"";

pub(crate) fn recognise(head: &str) -> bool {
    head.trim_ascii_start().starts_with('<')
        && [BLOCK, STRING, "Android System Trace"].iter().any(|mark| head.contains(mark))
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut trace = Trace::new("ftrace");
    let result = read_page(&mut trace, text);
    trace.finish(result)
}

fn read_page(trace: &mut Trace, text: &mut Text) -> Result<()> {
    let mut is_open = true;
    while let Some(line) = text.line()?.map(str::trim_ascii_start) {
        is_open = (is_open || line.starts_with(BLOCK)) && !line.ends_with("</html>");
        if line.starts_with(STRING) {
            read_block(trace, text, string_line)?;
        } else if line.starts_with(BLOCK) && !line.ends_with("</script>") {
            let start = text.start(64)?.trim_ascii_start();
            if start.starts_with(['{', '[']) {
                chrome::read_into(trace, &mut Json(text))?;
            } else if !start.starts_with("PROCESS DUMP") {
                read_block(trace, text, block_line)?;
            }
        }
    }
    let cut_off = ImportError::CutOff { place: format!("at line {}", text.line_number()) };
    if is_open { Err(cut_off) } else { Ok(()) }
}

/// `unwrap` gives a line's content, and whether it is the last.
fn read_block(trace: &mut Trace, text: &mut Text, unwrap: fn(&str) -> (&str, bool)) -> Result<()> {
    let mut reader = Reader::default();
    while let Some((line, is_last)) = text.line()?.map(unwrap) {
        if reader.add_line(trace, line.trim_ascii_end()).is_none() {
            skip_line(trace, text.line_number());
        }
        if is_last {
            return Ok(());
        }
    }
    Err(ImportError::CutOff { place: format!("inside its trace, at line {}", text.line_number()) })
}

fn block_line(line: &str) -> (&str, bool) {
    line.strip_suffix("</script>").map_or((line, false), |line| (line, true))
}

fn string_line(line: &str) -> (&str, bool) {
    let last = line.strip_suffix("\";");
    let line = last.or(line.strip_suffix('\\')).unwrap_or(line);
    (line.strip_suffix("\\n").unwrap_or(line), last.is_some())
}
