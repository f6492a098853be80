//! How an importer asks for what a profile only refers to. The caller decides what may be read.

use std::sync::Arc;

use flamewatch_symbols::{Binary, FileId, Located, Names};

/// Every argument comes from the profile, and so may be hostile.
pub trait CodeSource {
    fn binary(&self, machine: &Machine, path: &str, id: &FileId) -> Option<Located>;

    fn names(&self, binary: Arc<Binary>) -> Names;

    /// The text of that kernel's `/proc/kallsyms`, from any of its boots. `build_id` may be empty.
    fn kallsyms(&self, machine: &Machine, build_id: &str) -> Option<String>;

    /// A perf map or a jitdump file.
    fn jit_file(&self, machine: &Machine, path: &str) -> Option<Vec<u8>>;
}

/// Where a profile was recorded. What is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Machine {
    pub host: String,
    pub kernel_release: String,
}

/// Reads nothing from this machine.
pub(crate) struct NoCode;

impl CodeSource for NoCode {
    fn binary(&self, _: &Machine, _: &str, _: &FileId) -> Option<Located> {
        None
    }

    /// For a binary that came with the profile.
    fn names(&self, binary: Arc<Binary>) -> Names {
        Names::load(binary, &[])
    }

    fn kallsyms(&self, _: &Machine, _: &str) -> Option<String> {
        None
    }

    fn jit_file(&self, _: &Machine, _: &str) -> Option<Vec<u8>> {
        None
    }
}
