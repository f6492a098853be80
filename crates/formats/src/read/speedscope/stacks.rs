//! A speedscope file's frames, and the lists of them that samples are. The frames may come last.

use flamewatch_profile::{Builder, Frame, FrameId, Function, StackId};
use hashbrown::HashMap;
use serde::Deserialize;
use twox_hash::XxHash3_128;

use crate::build::languages::kind_of_file;
use crate::build::names::{ANONYMOUS, missing_frame, native_function};
use crate::error::Result;
use crate::input::{Json, Str, first_value};

#[derive(Default)]
pub(super) struct Stacks {
    /// `None` until they have all been read. Inside, `None` is a frame that is passed over.
    frames: Option<Vec<Option<FrameId>>>,
    /// Most lists repeat, and are known by a hash of their text. With 128 bits it need not be kept.
    numbers: HashMap<u128, u32>,
    /// By the number of a list.
    stacks: Vec<StackId>,
    /// The lists that have no stack yet, end to end, and their lengths.
    waiting: Vec<u32>,
    lengths: Vec<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FileFrame<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    file: Option<Str<'a>>,
    line: Option<f64>,
    col: Option<f64>,
}

impl Stacks {
    pub fn has_frames(&self) -> bool {
        self.frames.is_some()
    }

    pub fn read_frames(&mut self, json: &mut Json, builder: &mut Builder) -> Result<()> {
        let mut frames = Vec::new();
        let result = json.array(|json| {
            frames.push(json.parse(|text| {
                let frame = first_value::<FileFrame>(text)?;
                Ok(frame.map(|(frame, length)| (frame.intern(builder), length)))
            })?);
            Ok(())
        });
        self.frames = Some(frames);
        self.resolve(builder);
        result
    }

    /// Reads a list of frames, root first, and returns its number.
    #[inline]
    pub fn read_list(&mut self, json: &mut Json, builder: &mut Builder) -> Result<u32> {
        json.peek()?;
        let rest = json.0.rest_bytes();
        // A list that crosses the end of the window is read without being remembered.
        let length = memchr::memchr(b']', rest).filter(|_| rest[0] == b'[').map(|end| end + 1);
        let hash = length.map(|length| XxHash3_128::oneshot(&rest[..length]));
        if let Some((&number, length)) = hash.and_then(|hash| self.numbers.get(&hash)).zip(length) {
            json.0.consume(length);
            return Ok(number);
        }
        let (number, before) =
            ((self.stacks.len() + self.lengths.len()) as u32, self.waiting.len());
        json.numbers(|index| self.waiting.push(to_index(index)))?;
        self.lengths.push(self.waiting.len() - before);
        self.numbers.extend(hash.map(|hash| (hash, number)));
        if self.has_frames() {
            self.resolve(builder);
        }
        Ok(number)
    }

    fn resolve(&mut self, builder: &mut Builder) {
        let mut waiting = self.waiting.iter();
        for &length in &self.lengths {
            let stack = waiting.by_ref().take(length).fold(StackId::ROOT, |parent, &index| {
                self.frame(builder, index).map_or(parent, |frame| builder.stack(parent, frame))
            });
            self.stacks.push(stack);
        }
        self.waiting.clear();
        self.lengths.clear();
    }

    /// Call it only once the frames have been read.
    pub fn stack(&self, list: u32) -> StackId {
        self.stacks[list as usize]
    }

    pub fn frame(&self, builder: &mut Builder, index: u32) -> Option<FrameId> {
        let known = self.frames.as_ref().and_then(|frames| frames.get(index as usize));
        known.copied().unwrap_or_else(|| Some(missing_frame(builder)))
    }
}

fn to_index(number: f64) -> u32 {
    if number < 0.0 { u32::MAX } else { number as u32 }
}

impl FileFrame<'_> {
    fn intern(&self, builder: &mut Builder) -> Option<FrameId> {
        let name = self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(ANONYMOUS);
        let (file, line) =
            (self.file.as_deref().unwrap_or_default(), self.line.unwrap_or(0.0) as u32);
        // pyinstrument shows a function's own time as a callee of this name.
        if name == "[self]" && file.is_empty() {
            return None;
        }
        // py-spy and rbspy write a frame for each line that ran. Others give the declaration.
        let is_declaration = self.col.is_some() || name == ANONYMOUS;
        let function = Function {
            file: builder.string(file),
            line: if is_declaration { line } else { 0 },
            column: self.col.unwrap_or(0.0) as u32,
            kind: kind_of_file(file),
            ..native_function(builder, name, None)
        };
        let function = builder.function(function);
        let line = if is_declaration { 0 } else { line };
        Some(builder.frame(Frame { line, ..Frame::of(function) }))
    }
}
