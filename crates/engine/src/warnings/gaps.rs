//! Works out what each stack lacks.

use flamewatch_profile::*;
use hashbrown::HashMap;

use super::runtimes::{RUNTIMES, Runtime};

const LONGEST_WRITTEN_LINE: u32 = 500;

/// What one stack lacks. A profile has few distinct ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Gaps {
    /// A bit for each of [`RUNTIMES`] that has a frame in the stack.
    pub runtimes: u32,
    /// The same for those with a frame that runs their code.
    pub interpreting: u32,
    pub has_unnamed_generated_code: bool,
    pub has_named_script: bool,
    /// The file of the innermost script function, if that is far along its line.
    pub minified: Option<StringId>,
    /// The library of the innermost frame, if that has no name. Calls into the kernel and the C
    /// library count for their caller.
    pub unnamed: Option<LibraryId>,
    /// The innermost library whose binary was not found.
    pub without_binary: Option<LibraryId>,
    pub is_truncated: bool,
    /// The library of the outermost frame that was found.
    pub truncated_in: Option<LibraryId>,
    pub has_hidden_kernel_callers: bool,
    pub ends_in_unnamed_kernel_code: bool,
}

/// What a function does to the gaps of the stacks that it is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Native { runtimes: u32, interpreting: u32, is_unnamed: bool, is_libc: bool },
    Script { minified: Option<StringId> },
    UnnamedGeneratedCode,
    Truncation,
    HiddenKernel,
    Kernel { is_unnamed: bool },
    Nothing,
}

/// The gaps of one profile's stacks, kept up to date as it grows.
#[derive(Default)]
pub(super) struct StackGaps {
    /// By library, as [`Gaps::runtimes`].
    libraries: Vec<u32>,
    roles: Vec<Role>,
    has_any: bool,
    pub distinct: Vec<Gaps>,
    positions: HashMap<Gaps, u32>,
    /// Positions in `distinct`. It stays empty while no function leaves a gap.
    pub of_stack: Vec<u32>,
}

impl StackGaps {
    pub fn update(&mut self, profile: &Profile) {
        for library in profile.libraries.iter().skip(self.libraries.len()) {
            self.libraries.push(runtime_bits(|runtime| runtime.has_binary(&library.name)));
        }
        for function in profile.functions.range(self.roles.len()..profile.functions.len()) {
            let role = self.role_of(profile, function);
            self.has_any |= role.leaves_gap();
            self.roles.push(role);
        }
        if !self.has_any {
            return;
        }
        if self.of_stack.is_empty() {
            let root = self.position(Gaps::default());
            self.of_stack.push(root);
        }
        for stack in profile.stacks.range(self.of_stack.len()..profile.stacks.len()) {
            let inherited = self.of_stack[stack.parent.index()];
            let caller = self.distinct[inherited as usize];
            let frames = profile.inline_chain(stack.frame);
            let gaps = frames.fold(caller, |gaps, frame| self.step(profile, gaps, &profile[frame]));
            let position = if gaps == caller { inherited } else { self.position(gaps) };
            self.of_stack.push(position);
        }
    }

    fn position(&mut self, gaps: Gaps) -> u32 {
        *self.positions.entry(gaps).or_insert_with(|| {
            self.distinct.push(gaps);
            self.distinct.len() as u32 - 1
        })
    }

    fn step(&self, profile: &Profile, mut gaps: Gaps, frame: &Frame) -> Gaps {
        let library = profile[frame.function].library;
        if gaps.is_truncated {
            gaps.truncated_in = gaps.truncated_in.or(library);
        }
        match self.roles[frame.function.index()] {
            Role::Native { runtimes, interpreting, is_unnamed, is_libc } => {
                gaps.runtimes |= runtimes;
                gaps.interpreting |= interpreting;
                // The time in a stripped interpreter is that of the script function above it.
                let is_unnamed = is_unnamed
                    && !(gaps.has_named_script
                        && runtimes & runtime_bits(|runtime| runtime.is_interpreter) != 0);
                let caller = gaps.unnamed.filter(|_| is_libc && gaps.unnamed != library);
                gaps.unnamed = if is_unnamed { library } else { caller };
                if is_unnamed && frame.address.is_some_and(|it| it.kind == AddressKind::FileOffset)
                {
                    gaps.without_binary = library;
                }
            }
            Role::Script { minified } => {
                (gaps.has_named_script, gaps.minified, gaps.unnamed) = (true, minified, None);
            }
            Role::UnnamedGeneratedCode => {
                (gaps.has_unnamed_generated_code, gaps.unnamed) = (true, None);
            }
            Role::Truncation => gaps.is_truncated = true,
            Role::HiddenKernel => gaps.has_hidden_kernel_callers = true,
            Role::Kernel { is_unnamed } => gaps.ends_in_unnamed_kernel_code = is_unnamed,
            Role::Nothing => {}
        }
        gaps
    }

    fn role_of(&self, profile: &Profile, function: &Function) -> Role {
        let name = &profile[function.name];
        let library = function.library.map_or("", |library| &profile[library].name);
        let is_generated = matches!(library, "[jit]" | "anon")
            || library.starts_with("perf-") && library.ends_with(".map");
        match function.kind {
            _ if name == "[loading names]" => Role::Nothing,
            _ if function.unnamed && is_generated => Role::UnnamedGeneratedCode,
            FunctionKind::Label if name == "[truncated]" => Role::Truncation,
            FunctionKind::Label => Role::Nothing,
            FunctionKind::Kernel if name == "[kernel, no stack]" => Role::HiddenKernel,
            FunctionKind::Kernel => Role::Kernel { is_unnamed: function.unnamed },
            FunctionKind::Native => {
                let interpreting = runtime_bits(|runtime| runtime.functions.contains(&name));
                Role::Native {
                    runtimes: interpreting
                        | function.library.map_or(0, |id| self.libraries[id.index()]),
                    interpreting,
                    // Nothing can be installed to name the kernel's own pages, such as `[vdso]`.
                    is_unnamed: function.unnamed
                        && !library.is_empty()
                        && !library.starts_with('['),
                    is_libc: library.starts_with("libc.so"),
                }
            }
            _ if function.unnamed => Role::Nothing,
            FunctionKind::JavaScript if function.column > LONGEST_WRITTEN_LINE => {
                Role::Script { minified: Some(function.file) }
            }
            _ => Role::Script { minified: None },
        }
    }
}

impl Role {
    fn leaves_gap(self) -> bool {
        match self {
            Self::Native { runtimes, is_unnamed, .. } => runtimes != 0 || is_unnamed,
            Self::Kernel { is_unnamed } => is_unnamed,
            Self::Script { minified } => minified.is_some(),
            Self::Nothing => false,
            Self::UnnamedGeneratedCode | Self::Truncation | Self::HiddenKernel => true,
        }
    }
}

fn runtime_bits(is_set: impl Fn(&Runtime) -> bool) -> u32 {
    RUNTIMES.iter().enumerate().map(|(bit, runtime)| u32::from(is_set(runtime)) << bit).sum()
}
