//! A sequence's interned call stacks, and the names that `traceconv symbolize` appends to a trace.

use flamewatch_profile::{
    Address, Builder, Frame, FrameId, Function, FunctionKind, Library, LibraryId, StackId,
};
use flamewatch_symbols::hex;
use hashbrown::HashMap;

use super::profile_schema::{
    Callstack, HeapProfile, Mapping, ModuleSymbols, SourceLine, StackFrame,
};
use super::schema::{InternedData, text};
use super::sequence::Names;
use crate::build::languages::kind_of_file;
use crate::build::names::{self, UNKNOWN};

const MAX_PATH_BYTES: usize = 4096;

/// An entry may come after one that refers to it, so each is looked up only when a sample needs it.
#[derive(Default)]
pub(super) struct Callstacks {
    function_names: Names,
    path_parts: Names,
    build_ids: Names,
    files: Names,
    mappings: HashMap<u64, (Mapping, Option<LibraryId>)>,
    frames: HashMap<u64, (StackFrame, Option<FrameId>)>,
    stacks: HashMap<u64, (Vec<u64>, Option<StackId>)>,
}

/// The frames of all sequences, by library and by the address that the trace gave them.
#[derive(Default)]
pub(super) struct Symbols {
    frames: HashMap<(LibraryId, u64), Vec<FrameId>>,
    modules: Vec<ModuleSymbols>,
}

impl Callstacks {
    pub fn intern(&mut self, data: &InternedData) {
        self.function_names.extend(&data.function_names);
        self.path_parts.extend(&data.path_parts);
        self.build_ids.extend_with(&data.build_ids, build_id);
        self.files.extend(&data.source_files);
        self.add_tables(&data.mappings, &data.frames, &data.callstacks);
    }

    /// Android 10 has these tables inside the heap profile, with one for all strings.
    pub fn intern_own_tables(&mut self, profile: &HeapProfile) {
        self.function_names.extend(&profile.strings);
        self.path_parts.extend(&profile.strings);
        self.build_ids.extend_with(&profile.strings, build_id);
        self.add_tables(&profile.mappings, &profile.frames, &profile.callstacks);
    }

    fn add_tables(&mut self, mappings: &[Mapping], frames: &[StackFrame], stacks: &[Callstack]) {
        self.mappings.extend(mappings.iter().map(|it| (it.iid, (it.clone(), None))));
        self.frames.extend(frames.iter().map(|it| (it.iid, (it.clone(), None))));
        self.stacks.extend(stacks.iter().map(|it| (it.iid, (it.root_first.clone(), None))));
    }

    pub fn stack(&mut self, builder: &mut Builder, symbols: &mut Symbols, iid: u64) -> StackId {
        let frames = match self.stacks.get_mut(&iid) {
            Some((_, Some(stack))) => return *stack,
            Some((frames, None)) => std::mem::take(frames),
            None => {
                let frame = names::missing_frame(builder);
                return builder.stack(StackId::ROOT, frame);
            }
        };
        let stack = frames.into_iter().fold(StackId::ROOT, |parent, iid| {
            let frame = self.frame(builder, symbols, iid);
            builder.stack(parent, frame)
        });
        self.stacks.insert(iid, (Vec::new(), Some(stack)));
        stack
    }

    fn frame(&mut self, builder: &mut Builder, symbols: &mut Symbols, iid: u64) -> FrameId {
        let source = match self.frames.get(&iid) {
            Some((_, Some(frame))) => return *frame,
            Some((source, None)) => source.clone(),
            None => return names::missing_frame(builder),
        };
        let frame = self.describe(builder, symbols, &source);
        self.frames.insert(iid, (source, Some(frame)));
        frame
    }

    fn describe(
        &mut self,
        builder: &mut Builder,
        symbols: &mut Symbols,
        source: &StackFrame,
    ) -> FrameId {
        let (library, load_bias) = self.library(builder, source.mapping_iid).unzip();
        let name = self.function_names.get(source.name_iid).unwrap_or_default();
        // The unwinder puts a frame of this name above a stack that it could not finish.
        if name.starts_with("ERROR ") {
            builder.warn("truncated_stacks", 1, || {
                "Stacks that the profiler could not follow to their root are under [truncated]."
                    .into()
            });
            return names::truncated_frame(builder);
        }
        let bare = source.address.map_or(UNKNOWN.into(), |address| format!("{address:#x}"));
        let mut function =
            names::native_function(builder, if name.is_empty() { &bare } else { name }, library);
        let file = self.files.get(source.file_iid).unwrap_or_default();
        function.file = builder.string(file);
        if function.kind == FunctionKind::Native {
            let library = library.map_or("", |id| &builder.profile()[id].name);
            function.kind = kind(source.kind, file, library);
        }
        // The unwinder's addresses are those that the linker chose, and already lie inside a call.
        let address = source.address.zip(load_bias).map(|(address, bias)| match bias {
            0 => Address::relative(address),
            _ => Address::file_offset(address.wrapping_sub(bias)),
        });
        let function = builder.function(function);
        let frame = builder.frame(Frame { line: source.line, address, ..Frame::of(function) });
        if let Some(place) = library.zip(source.address) {
            let frames = symbols.frames.entry(place).or_default();
            frames.extend((frames.last() != Some(&frame)).then_some(frame));
        }
        frame
    }

    /// With its load bias.
    fn library(&mut self, builder: &mut Builder, iid: u64) -> Option<(LibraryId, u64)> {
        let (mapping, known) = self.mappings.get_mut(&iid)?;
        if known.is_none() {
            let mut path = String::new();
            for part in mapping.path_iids.drain(..).map_while(|iid| self.path_parts.get(iid)) {
                if path.len() + part.len() > MAX_PATH_BYTES {
                    break;
                }
                // Chrome gives the whole path as one part.
                path.extend([if part.starts_with('/') { "" } else { "/" }, part]);
            }
            let id = self.build_ids.get(mapping.build_id_iid).unwrap_or_default();
            *known = (!path.is_empty()).then(|| builder.library(library(&path, id.into())));
        }
        Some(((*known)?, mapping.load_bias))
    }
}

fn library(path: &str, build_id: String) -> Library {
    let path = match path {
        "/kernel" => "[kernel.kallsyms]",
        _ if path.starts_with("/[") => &path[1..],
        _ => path,
    };
    Library { build_id, ..Library::at(path) }
}

/// Chrome writes it in hex already.
fn build_id(bytes: &[u8]) -> String {
    let is_text = bytes.len() >= 32 && bytes.iter().all(u8::is_ascii_hexdigit);
    if is_text { text(bytes).to_ascii_lowercase() } else { hex(bytes) }
}

fn kind(stated: i32, file: &str, library: &str) -> FunctionKind {
    const KERNEL: i32 = 2;
    const INTERPRETED: i32 = 3;
    const JIT: i32 = 4;
    let is_java = [".oat", ".odex", ".vdex", ".dex", ".jar"].iter().any(|it| library.ends_with(it))
        || library.contains("jit-cache");
    match (stated, kind_of_file(file)) {
        (KERNEL, _) => FunctionKind::Kernel,
        _ if is_java => FunctionKind::Java,
        (INTERPRETED | JIT, FunctionKind::Native) => FunctionKind::Script,
        (_, kind) => kind,
    }
}

pub(super) fn source_frame(
    builder: &mut Builder,
    source: &SourceLine,
    library: Option<LibraryId>,
) -> Frame {
    let file = text(&source.file);
    let native = names::native_function(builder, &text(&source.function), library);
    let kind = if native.kind == FunctionKind::Native { kind_of_file(&file) } else { native.kind };
    let function = Function { file: builder.string(&file), kind, ..native };
    Frame { line: source.line, ..Frame::of(builder.function(function)) }
}

impl Symbols {
    pub fn add(&mut self, module: ModuleSymbols) {
        self.modules.push(module);
    }

    /// Call it once all stacks have been looked up.
    pub fn name_frames(mut self, builder: &mut Builder) {
        for module in self.modules {
            let library = builder.library(library(&text(&module.path), build_id(&module.build_id)));
            for entry in module.addresses {
                let Some(frames) = self.frames.remove(&(library, entry.address)) else { continue };
                let mut named: Option<Frame> = None;
                for (inline_depth, line) in (0..=u16::MAX).zip(entry.innermost_first.iter().rev()) {
                    let outer = named.map(|outer| builder.frame(outer));
                    let frame = source_frame(builder, line, Some(library));
                    named = Some(Frame { inline_depth, outer, ..frame });
                }
                for (id, named) in frames.into_iter().zip(named.into_iter().cycle()) {
                    let address = builder.profile()[id].address;
                    builder.rename_frame(id, Frame { address, ..named });
                }
            }
        }
    }
}
