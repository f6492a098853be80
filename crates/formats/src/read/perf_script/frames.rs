//! The lines of a call chain: `address symbol+offset (binary)`.

use flamewatch_profile::{
    Address, Builder, Frame, FrameId, Function, FunctionKind, Library, Profile, StackId,
};
use flamewatch_symbols::generated_frame;
use hashbrown::{HashMap, HashSet};
use twox_hash::XxHash3_128;

use super::header::{first_word, is_hex};
use crate::build::names::{self, UNKNOWN};
use crate::build::perf_events::{DEFAULT_MAX_FRAMES, OFF_CPU_FRAMES};

/// One sample's frames, leaf first, and every frame line seen so far.
#[derive(Default)]
pub(super) struct CallChain {
    entries: Vec<Entry>,
    /// Most lines repeat, and looking one up is much cheaper than parsing it. By [`Self::hash`].
    by_line: HashMap<u128, Entry>,
    /// The last chain that gave a stack, root first, with the stack down to each of its frames.
    last: Vec<(Entry, StackId)>,
    last_root: StackId,
    /// By path.
    build_ids: HashMap<String, String>,
    /// Where the kernel stopped following a chain, if the file says or shows that it is not the default.
    pub max_frames: Option<usize>,
    /// The open sample is of a sleeping thread.
    pub is_off_cpu: bool,
    at_limit: HashSet<StackId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry {
    frame: FrameId,
    /// The low bits. An inlined frame has the same address as the frame that it was inlined into.
    address: u32,
    inlined: bool,
    /// It has an address in place of a name.
    is_bare: bool,
    in_kernel: bool,
    /// It stands for user frames that the kernel gave later, and its address tells which.
    is_cookie: bool,
}

impl CallChain {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// With 128 bits, the line need not be kept.
    #[inline]
    pub fn hash(line: &[u8]) -> u128 {
        XxHash3_128::oneshot(line)
    }

    #[inline]
    pub fn known(&self, line: &str) -> Option<Entry> {
        self.known_by_hash(Self::hash(line.as_bytes()))
    }

    #[inline]
    pub fn known_by_hash(&self, hash: u128) -> Option<Entry> {
        self.by_line.get(&hash).copied()
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    /// With `--show-mmap-events`, a mapping may end in `<build id>]: r-xp /path`.
    pub fn note_mapping(&mut self, mapping: &str) {
        if let Some((place, file)) = mapping.split_once(">]: ")
            && let Some((_, build_id)) = place.rsplit_once('<')
            && let Some((_, path)) = file.split_once(' ')
        {
            self.build_ids.insert(path.into(), build_id.into());
        }
    }

    pub fn parse(&mut self, builder: &mut Builder, line: &str) -> Option<Entry> {
        let (address, symbol, binary) = split(line)?;
        let inlined = binary == "inlined";
        let has_library = !inlined && !matches!(binary, "" | UNKNOWN | "unknown");
        let frame = if is_jit_map(binary) && symbol != UNKNOWN {
            generated_frame(builder, symbol, FunctionKind::Script)
        } else {
            let build_id = self.build_ids.get(binary).cloned().unwrap_or_default();
            let library =
                has_library.then(|| builder.library(Library { build_id, ..Library::at(binary) }));
            let is_bare = symbol.is_empty() || symbol == UNKNOWN && has_library;
            let name = if is_bare { &format!("{address:#x}") } else { symbol };
            let mut function = names::symbol_function(builder, name, library);
            if address >> 48 == 0xffff {
                function.kind = FunctionKind::Kernel;
            }
            let address = is_bare.then_some(Address::file_offset(address));
            Frame { address, ..Frame::of(builder.function(function)) }
        };
        let is_bare = frame.address.is_some();
        let entry = Entry {
            frame: builder.frame(frame),
            address: address as u32,
            inlined,
            is_bare,
            in_kernel: builder.profile()[frame.function].kind == FunctionKind::Kernel,
            is_cookie: symbol == "(cookie)",
        };
        Some(*self.by_line.entry(Self::hash(line.as_bytes())).or_insert(entry))
    }

    pub fn last_mut(&mut self) -> Option<&mut Entry> {
        self.entries.last_mut()
    }

    /// Leaves the chain empty.
    pub fn take(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries)
    }

    pub fn extend(&mut self, entries: &[Entry]) {
        self.entries.extend(entries);
    }

    /// Removes the frame that stands for a deferred user chain, and gives its cookie's low bits.
    pub fn take_cookie(&mut self) -> Option<u32> {
        self.entries.pop_if(|entry| entry.is_cookie).map(|entry| entry.address)
    }

    /// Whether an earlier stack started with this chain's outermost function.
    pub fn has_known_root(&self, profile: &Profile) -> bool {
        let root = self.entries.last().map(|entry| profile[entry.frame].function);
        let mut roots = profile.stacks.iter().skip(1).filter(|it| it.parent == StackId::ROOT);
        roots.any(|stack| Some(profile[stack.frame].function) == root)
    }

    /// Kernel and user frames count together, unless the user's were followed apart from them.
    fn is_at_limit(&mut self) -> bool {
        let limit = match self.is_off_cpu {
            true => OFF_CPU_FRAMES,
            false => self.max_frames.unwrap_or(DEFAULT_MAX_FRAMES),
        };
        if self.entries.len() < limit {
            return false;
        }
        let callers = self.entries.iter().skip(1).map(|it| Some(it.address)).chain([None]);
        let pairs = self.entries.iter().zip(callers);
        let real = pairs.filter(|(it, caller)| !it.inlined || *caller != Some(it.address));
        let (all, user) = (real.clone().count(), real.filter(|(it, _)| !it.in_kernel).count());
        if user > limit && !self.is_off_cpu {
            self.max_frames = Some(usize::MAX);
        }
        all == limit || user == limit
    }

    /// Leaves the chain empty. One that is known to lack its outer frames `is_partial`.
    pub fn take_stack(&mut self, builder: &mut Builder, is_partial: bool) -> StackId {
        let (mut stack, is_at_limit) = (StackId::ROOT, self.is_at_limit());
        if is_at_limit || is_partial {
            let root = names::truncated_frame(builder);
            stack = builder.stack(stack, root);
        }
        if std::mem::replace(&mut self.last_root, stack) != stack {
            self.last.clear();
        }
        // A chain mostly starts as the one before it did.
        let pairs = self.last.iter().zip(self.entries.iter().rev());
        let shared = pairs.take_while(|(last, entry)| last.0 == **entry).count();
        self.last.truncate(shared);
        self.entries.truncate(self.entries.len() - shared);
        stack = self.last.last().map_or(stack, |last| last.1);
        while let Some(entry) = self.entries.pop() {
            let (mut frame, caller) = (entry.frame, self.last.last().map(|last| last.0));
            if caller.is_some_and(|caller| entry.inlined && caller.address == entry.address) {
                frame = inlined_into(builder, frame, builder.profile()[stack].frame);
            }
            if caller.is_some_and(|caller| caller.is_bare) {
                stack = names::as_caller(builder, stack, frame);
            }
            stack = builder.stack(stack, frame);
            self.last.push((entry, stack));
        }
        if is_at_limit {
            self.at_limit.insert(stack);
        }
        stack
    }

    /// Whether a stack that [`Self::take_stack`] gave had reached the limit on frames.
    pub fn was_at_limit(&self, stack: StackId) -> bool {
        self.at_limit.contains(&stack)
    }
}

impl Entry {
    /// With `-F +srcline`, a line such as `  main.c:12 (inlined)` follows each frame.
    pub fn add_source_line(&mut self, builder: &mut Builder, line: &str) -> bool {
        let Some(position) = line.strip_prefix("  ") else { return false };
        let inlined = position.strip_suffix(" (inlined)");
        self.inlined |= inlined.is_some();
        let position = inlined.unwrap_or(position);
        let (file, line, _) = names::split_position(position);
        if line > 0 {
            let frame = builder.profile()[self.frame];
            let file = builder.string(file);
            let function = builder.function(Function { file, ..builder.profile()[frame.function] });
            self.frame = builder.frame(Frame { function, line, ..frame });
        }
        file != position || position.ends_with(']')
    }
}

fn inlined_into(builder: &mut Builder, frame: FrameId, outer: FrameId) -> FrameId {
    let profile = builder.profile();
    let (frame, outer) = (profile[frame], profile[outer]);
    let Function { library, kind, .. } = profile[outer.function];
    let function = builder.function(Function { library, kind, ..profile[frame.function] });
    builder.frame(Frame { function, inline_depth: outer.inline_depth.saturating_add(1), ..frame })
}

/// The address, the symbol and the binary.
pub(super) fn split(line: &str) -> Option<(u64, &str, &str)> {
    let (address, rest) = first_word(line.trim_ascii_start());
    let address = u64::from_str_radix(address, 16).ok().filter(|_| is_hex(address))?;
    let (symbol, binary) = split_binary(rest).unwrap_or((rest, ""));
    let offset = symbol.rsplit_once("+0x").filter(|(_, offset)| is_hex(offset));
    let binary = binary.rsplit_once("+0x").filter(|(_, at)| is_hex(at)).map_or(binary, |b| b.0);
    let binary = binary.strip_suffix(" (deleted)").unwrap_or(binary);
    Some((address, offset.map_or(symbol, |(symbol, _)| symbol), binary))
}

/// Whether a line ends in a binary's name, after which perf prints nothing of a frame.
pub(super) fn ends_in_binary(line: &str) -> bool {
    split_binary(line).is_some_and(|(_, it)| it.starts_with(['/', '[']) || it == "inlined")
}

/// Both may hold parentheses, so the binary is the group that the line's last one closes.
fn split_binary(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_suffix(')')?;
    let mut depth = 1usize;
    let open = inner.bytes().rposition(|byte| {
        depth = depth + usize::from(byte == b')') - usize::from(byte == b'(');
        depth == 0
    })?;
    let (symbol, binary) = (&inner[..open], &inner[open + 1..]);
    (symbol.is_empty() || symbol.ends_with([' ', '\t'])).then(|| (symbol.trim_ascii_end(), binary))
}

fn is_jit_map(binary: &str) -> bool {
    let name = binary.rsplit('/').next().unwrap_or(binary);
    name.starts_with("perf-") && name.ends_with(".map") || name.starts_with("jitted-")
}
