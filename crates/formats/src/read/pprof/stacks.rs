//! A pprof profile's locations as frames.

use flamewatch_profile::{
    Address, Builder, Frame, FrameId, Function, FunctionId, FunctionKind, Library, LibraryId,
    StackId,
};
use hashbrown::HashMap;
use regex::Regex;

use super::Tables;
use crate::build::languages::kind_of_file;
use crate::build::names::{missing_frame, missing_function, native_function};
use crate::pprof::schema::{Location, field};

pub(super) struct Stacks<'t, 'a> {
    tables: &'t Tables<'a>,
    /// The functions that the file wants left out with all they call, and the exceptions.
    dropped: Option<Regex>,
    kept: Option<Regex>,
    places: HashMap<u64, Place>,
    functions: HashMap<(u64, Option<LibraryId>), FunctionId>,
}

#[derive(Clone, Copy)]
struct Place {
    frame: FrameId,
    cut: Cut,
}

#[derive(Clone, Copy)]
enum Cut {
    None,
    Before,
    /// A function that is inlined here is dropped, so the stack ends with this frame.
    After(FrameId),
}

impl<'t, 'a> Stacks<'t, 'a> {
    pub fn new(tables: &'t Tables<'a>, builder: &mut Builder) -> Self {
        let mut pattern = |field| {
            let text = Some(tables.string(tables.number(field))).filter(|text| !text.is_empty())?;
            let pattern = Regex::new(&format!("^(?:{text})$")).ok();
            builder.warn("unread_pattern", pattern.is_none().into(), || {
                "The file's pattern of frames to drop or keep makes no sense, and was ignored."
                    .into()
            });
            pattern
        };
        let (dropped, kept) = (pattern(field::DROP_FRAMES), pattern(field::KEEP_FRAMES));
        Self { tables, dropped, kept, places: HashMap::new(), functions: HashMap::new() }
    }

    pub fn stack(&mut self, builder: &mut Builder, leaf_first: &[u64]) -> StackId {
        // As in pprof, frames at the root are never dropped, since nothing would be left.
        let (mut stack, mut is_past_root) = (StackId::ROOT, false);
        for &id in leaf_first.iter().rev() {
            let place = self.places.get(&id).copied().unwrap_or_else(|| self.place(builder, id));
            match place.cut {
                Cut::Before if is_past_root => break,
                Cut::After(frame) if is_past_root => return builder.stack(stack, frame),
                Cut::None => is_past_root = true,
                _ => {}
            }
            stack = builder.stack(stack, place.frame);
        }
        stack
    }

    fn place(&mut self, builder: &mut Builder, id: u64) -> Place {
        let place = match self.tables.locations.get(&id) {
            Some(location) => self.located(builder, location),
            None => Place { frame: missing_frame(builder), cut: Cut::None },
        };
        self.places.insert(id, place);
        place
    }

    fn located(&mut self, builder: &mut Builder, location: &Location) -> Place {
        let tables = self.tables;
        let mapping = tables.mappings.get(&location.mapping);
        let mapping = mapping.filter(|mapping| !tables.string(mapping.path).is_empty());
        let library = mapping.map(|mapping| {
            let build_id = tables.string(mapping.build_id).to_ascii_lowercase();
            builder.library(Library { build_id, ..Library::at(&tables.string(mapping.path)) })
        });
        let (mut outer, mut cut) = (None, Cut::None);
        for (inline_depth, line) in (0..=u16::MAX).zip(location.innermost_first.iter().rev()) {
            let mut function = self.function(builder, line.function, library);
            let [line, column] = [line.line, line.column].map(|it| u32::try_from(it).unwrap_or(0));
            // V8 places a sample at the start of its function, so the column is the function's.
            let row = builder.profile()[function];
            if row.kind == FunctionKind::JavaScript && column > 0 && [0, line].contains(&row.line) {
                function = builder.function(Function { line, column, ..row });
            }
            let frame = builder.frame(Frame { line, inline_depth, outer, ..Frame::of(function) });
            if matches!(cut, Cut::None) && self.is_dropped(builder.profile().frame_name(frame)) {
                cut = outer.map_or(Cut::Before, Cut::After);
            }
            outer = Some(frame);
        }
        let frame = outer.unwrap_or_else(|| {
            // An offset in the library's file, by which the frame can be named later.
            let address = mapping.map_or(location.address, |mapping| {
                location.address.wrapping_sub(mapping.start).wrapping_add(mapping.file_offset)
            });
            let function = native_function(builder, &format!("{address:#x}"), library);
            let function = builder.function(function);
            builder.frame(Frame {
                address: Some(Address::file_offset(address)),
                ..Frame::of(function)
            })
        });
        Place { frame, cut }
    }

    fn function(
        &mut self,
        builder: &mut Builder,
        id: u64,
        library: Option<LibraryId>,
    ) -> FunctionId {
        let tables = self.tables;
        *self.functions.entry((id, library)).or_insert_with(|| {
            let named = tables.functions.get(&id).and_then(|row| {
                let mut names = [row.name, row.symbol].into_iter().map(|name| tables.string(name));
                Some((row, names.find(|name| !name.is_empty())?))
            });
            let Some((row, name)) = named else {
                return missing_function(builder);
            };
            let (mut function, file) =
                (native_function(builder, &name, library), tables.string(row.file));
            if function.kind == FunctionKind::Native {
                function.kind = kind_of_file(&file);
            }
            function.file = builder.string(&file);
            function.line = u32::try_from(row.start_line).unwrap_or(0);
            builder.function(function)
        })
    }

    fn is_dropped(&self, name: &str) -> bool {
        let Some(dropped) = &self.dropped else { return false };
        let is_parameters = |&at: &usize| {
            !name[..at].ends_with("operator") && !name[at..].starts_with("(anonymous namespace)")
        };
        let end = name.match_indices('(').map(|(at, _)| at).find(is_parameters);
        let bare = &name[..end.unwrap_or(name.len())];
        dropped.is_match(bare) && !self.kept.as_ref().is_some_and(|kept| kept.is_match(bare))
    }
}
