//! Rows of the tables that all threads share.

use crate::{FrameId, FunctionId, LibraryId, PairId, StackId, StringId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Library {
    /// The file name, or a tag such as `[vdso]`.
    pub name: String,
    pub path: String,
    /// Lower-case hex; empty if unknown.
    pub build_id: String,
}

impl Library {
    /// Whether its name is that of a shared library or of the system's code, and not of a program.
    pub fn is_shared(&self) -> bool {
        self.name.starts_with('[')
            || self.name.contains(".so.")
            || [".so", ".dylib", ".dll"].iter().any(|suffix| self.name.ends_with(suffix))
    }

    pub fn at(path: &str) -> Self {
        let name = if path.starts_with('[') { None } else { path.rsplit(['/', '\\']).next() };
        Self { name: name.unwrap_or(path).into(), path: path.into(), build_id: String::new() }
    }
}

/// Equal rows are one function, and one box in a flame graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// Bare and demangled: no offset, no location.
    pub name: StringId,
    pub library: Option<LibraryId>,
    /// Source path or URL.
    pub file: StringId,
    /// Where it is declared, counted from 1; 0 if unknown. It tells anonymous functions apart.
    pub line: u32,
    /// Counted from 1; 0 if unknown. It tells apart the functions on one line of minified code.
    pub column: u32,
    pub kind: FunctionKind,
    /// No symbol is known, and `name` is an address or a placeholder.
    pub unnamed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum FunctionKind {
    #[default]
    Native,
    Kernel,
    JavaScript,
    Python,
    Java,
    /// Generated or interpreted code of another or unknown language.
    Script,
    /// Not code: a label, a slice's or marker's name, or a root such as `[truncated]`.
    Label,
}

impl FunctionKind {
    pub fn is_script(self) -> bool {
        !matches!(self, Self::Native | Self::Kernel | Self::Label)
    }
}

/// A place in a function.
///
/// One address can be several frames. If `main` inlines `mix`, a stack holds the frame for `mix`,
/// with depth 1, and that frame's `outer` is the frame for `main`, with depth 0. A file that lists
/// inline frames as stack entries of their own sets the depth and leaves `outer` empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    /// Counted from 1; 0 if unknown.
    pub line: u32,
    pub address: Option<Address>,
    /// Given by a label or by the file. It outranks the pattern rules, here and in all callees.
    pub category: Option<PairId>,
    pub inline_depth: u16,
    /// Always has a smaller `inline_depth`, so a chain ends.
    pub outer: Option<FrameId>,
}

impl Frame {
    pub const fn of(function: FunctionId) -> Self {
        Self { function, line: 0, address: None, category: None, inline_depth: 0, outer: None }
    }
}

/// A place in a library's machine code. If the function has no library, it is an address in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub value: u64,
    pub kind: AddressKind,
    /// It is the instruction after a call. The call's own function and line are one byte earlier.
    pub is_return: bool,
}

/// The two kinds differ where a binary's code is not linked at its offset in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressKind {
    /// The distance from the library's first loaded byte.
    Relative,
    /// The distance from the start of the library's file.
    FileOffset,
}

impl Address {
    pub const fn relative(value: u64) -> Self {
        Self { value, kind: AddressKind::Relative, is_return: false }
    }

    pub const fn file_offset(value: u64) -> Self {
        Self { value, kind: AddressKind::FileOffset, is_return: false }
    }

    pub const fn returned_to(self) -> Self {
        Self { is_return: true, ..self }
    }

    /// A byte of the instruction that was running, or of the call that was in progress.
    pub const fn instruction(self) -> u64 {
        self.value.saturating_sub(self.is_return as u64)
    }

    /// [`Self::instruction`] as a relative address, if that is known without the binary.
    pub fn relative_instruction(self) -> Option<u64> {
        (self.kind == AddressKind::Relative).then(|| self.instruction())
    }
}

/// A parent's row comes before its children's: inheriting is one forward loop, summing one backward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    pub parent: StackId,
    pub frame: FrameId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag {
    pub key: StringId,
    pub value: StringId,
}
