//! Code objects, each read once for as long as it lives.

use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::FunctionKind;
use hashbrown::HashMap;

use super::classes::Classes;
use super::lines::Lines;
use super::objects::{LONGEST_BYTES, Objects};
use super::walk::RawFrame;
use crate::capture::CapturedFrame;
use crate::memory::Fields;
use crate::{Function, NamedFrame};

const MOST_CODES: usize = 1 << 15;
/// `CO_GENERATOR`, `CO_COROUTINE` and `CO_ASYNC_GENERATOR`.
const RESUMABLE: u32 = 0x20 | 0x80 | 0x200;
const MOST_COPIES: u64 = 4096;

pub(super) struct Code {
    /// No other code that was read has it, whatever its address.
    pub id: u64,
    pub function: Arc<Function>,
    pub is_resumable: bool,
    /// The address of its bare name, which is interned.
    name: u64,
    /// The addresses of the global and attribute names that it uses, in order.
    names: Vec<u64>,
    lines: Lines,
    last_line: u32,
    bytecode: Range<u64>,
    /// The offsets of the instructions that end its frame, in order.
    returns: Vec<u32>,
    /// A part of the object and the text of its name, with what they held. Code that is compiled
    /// after other code was freed often gets all of its addresses.
    checked: [(u64, usize); 2],
    fingerprint: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Codes {
    /// By address, each with the round in which it was last checked.
    known: HashMap<u64, (Arc<Code>, u64)>,
    round: u64,
    last_id: u64,
    code_type: Option<u64>,
    classes: Classes,
}

impl Codes {
    /// Every code object has to be checked again.
    pub fn start_round(&mut self) {
        self.round += 1;
        if self.known.len() > MOST_CODES {
            self.known.clear();
        }
    }

    /// Forgets those of the frames' code objects that have been replaced.
    pub fn check(&mut self, objects: Objects<'_>, frames: &[RawFrame]) {
        let mut due = Vec::new();
        for frame in frames {
            if let Some((code, round)) = self.known.get_mut(&frame.code)
                && std::mem::replace(round, self.round) != self.round
            {
                due.push((frame.code, code.clone()));
            }
        }
        let places: Vec<_> = due.iter().flat_map(|(_, code)| code.checked).collect();
        let mut bytes = &objects.memory.gather(&places)[..];
        for (address, code) in due {
            let (now, rest) = bytes.split_at(code.fingerprint.len().min(bytes.len()));
            if now != code.fingerprint {
                self.known.remove(&address);
            }
            bytes = rest;
        }
    }

    /// `None` if the frame points to anything but code. `folder` is the working directory.
    pub fn of(
        &mut self,
        objects: Objects<'_>,
        frame: &RawFrame,
        folder: &str,
    ) -> Option<Arc<Code>> {
        if let Some((code, _)) = self.known.get(&frame.code) {
            return Some(code.clone());
        }
        let code = Arc::new(self.read(objects, frame, folder)?);
        self.known.insert(frame.code, (code.clone(), self.round));
        Some(code)
    }

    fn read(&mut self, objects: Objects<'_>, frame: &RawFrame, folder: &str) -> Option<Code> {
        let (layout, at, address) = (objects.layout, objects.layout.code, frame.code);
        let head = objects.memory.bytes(address, at.linetable as usize + 8)?;
        let class = head.u64_at(layout.ob_type())?;
        if self.code_type != Some(class) {
            self.code_type = Some(objects.is_type_named(class, b"code\0").then_some(class)?);
        }
        let name = head.u64_at(at.filename + 8)?;
        let shown = if layout.minor < 11 { name } else { head.u64_at(at.filename + 16)? };
        let (mut text, place) = objects.string_and_place(shown)?;
        if layout.minor < 11 && !text.starts_with('<') {
            text = self.classes.qualified_name(objects, frame, (name, text))?;
        }
        let mut file = objects.string(head.u64_at(at.filename)?)?;
        if file.ends_with(".py") && !file.starts_with('/') && !folder.is_empty() {
            file = format!("{}/{}", folder.trim_end_matches('/'), file.trim_start_matches("./"));
        }

        let first_line = head.u32_at(at.firstlineno)?;
        let (table, len) = objects.place_of_bytes(head.u64_at(at.linetable)?)?;
        let table = objects.memory.bytes(table, len as usize)?;
        let lines = Lines::decode(layout.minor, first_line, &table);
        let (start, len) = match layout.minor {
            ..11 => objects.place_of_bytes(head.u64_at(at.bytecode)?)?,
            _ => (address.wrapping_add(at.bytecode), u64::from(head.u32_at(layout.header)?) * 2),
        };
        let words = objects.memory.bytes(start, len.min(LONGEST_BYTES) as usize)?;
        let returns = (0..).step_by(2).zip(words.into_iter().step_by(2));
        let returns = returns.filter(|(_, opcode)| layout.returns().contains(opcode));
        let mut names = objects.tuple(head.u64_at(at.names)?)?;
        names.sort_unstable();

        let tail = head.get(at.firstlineno as usize..)?;
        let checked = [(address.wrapping_add(at.firstlineno), tail.len()), place];
        let fingerprint = objects.memory.gather(&checked);
        // It may have been freed while its parts were read.
        fingerprint.starts_with(tail).then_some(())?;
        self.last_id += 1;
        Some(Code {
            id: self.last_id,
            function: Function { name: text, file, first_line, kind: FunctionKind::Python }.into(),
            is_resumable: head.u32_at(at.flags)? & RESUMABLE != 0,
            name,
            names,
            last_line: lines.last(),
            lines,
            bytecode: start..start.checked_add(len)?,
            returns: returns.map(|(offset, _)| offset).collect(),
            checked,
            fingerprint,
        })
    }
}

impl Code {
    /// With whether it is at its end. `None` if it runs none of this code's instructions.
    pub fn frame(&self, objects: Objects<'_>, raw: &RawFrame) -> Option<(CapturedFrame, bool)> {
        let len = self.bytecode.end - self.bytecode.start;
        // A frame that has not started is one instruction before its first.
        let offset_from = |start: u64| {
            let offset = match objects.layout.minor {
                ..10 => i64::from(raw.instruction as i32),
                10 => i64::from(raw.instruction as i32) * 2,
                _ => raw.instruction.wrapping_sub(start) as i64,
            };
            (-2..=len as i64).contains(&offset).then_some((start, offset.max(0) as u32))
        };
        let (start, offset) = offset_from(self.bytecode.start)
            .or_else(|| threads_copies(objects, raw.code)?.into_iter().find_map(offset_from))?;
        let (function, line) = (self.function.clone(), self.lines.at(offset));
        let named = NamedFrame { function, line, inline_depth: 0 };
        let RawFrame { address, is_first, anchor, .. } = *raw;
        let bytecode = start..start.saturating_add(len);
        let frame = CapturedFrame { named, address, bytecode, is_first, anchor };
        Some((frame, self.returns.binary_search(&offset).is_ok()))
    }

    /// Whether its own text shows that it may call `callee`. No torn read can change that.
    pub fn mentions(&self, callee: &Self) -> bool {
        let (own, other) = (&self.function, &callee.function);
        let is_special = other.name.ends_with("__");
        let is_inside = own.name != "<module>"
            && (own.first_line..=self.last_line).contains(&other.first_line)
            && own.file == other.file
            && self.id != callee.id;
        self.names.binary_search(&callee.name).is_ok() || is_special || is_inside
    }

    /// From 3.13, a frame of this code lies between a class's caller and its `__init__`.
    pub fn is_shim(&self) -> bool {
        self.function.file == "__init__" && self.function.name == "__init__"
    }
}

fn threads_copies(objects: Objects<'_>, code: u64) -> Option<Vec<u64>> {
    let list = objects.field(code, Some(objects.layout.code.tlbc).filter(|&at| at != 0)?)?;
    objects.words(list.wrapping_add(8), objects.field(list, 0)?.min(MOST_COPIES))
}
