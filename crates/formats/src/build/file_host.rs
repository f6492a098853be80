//! Answers the assembler's questions for a file that holds bare addresses and their mappings.

use std::collections::BTreeSet;

use flamewatch_assemble::{
    Answer, Assembler, Gap, Host, JitFile, JitProcess, Lookup, Map, Options,
};
use flamewatch_profile::{Builder, Time};
use flamewatch_symbols::{Arch, JitFormat, JitReader, JitTable, Located};
use hashbrown::HashMap;

use super::code_source::{CodeSource, Machine};
use super::names;

pub(crate) struct FileHost<'a> {
    source: &'a dyn CodeSource,
    pub machine: Machine,
    pub arch: Arch,
    /// The times in a jitdump file are on the clock of the samples.
    pub shares_clock: bool,
    /// Says why stacks are cut, and what helps.
    truncation: &'static str,
    /// By pid, each with whether it has been read. Only a process that has samples reads them.
    jit_files: HashMap<u32, HashMap<String, (JitFormat, bool)>>,
    missing: BTreeSet<String>,
}

impl<'a> FileHost<'a> {
    pub fn assembler(
        format: &str,
        source: &'a dyn CodeSource,
        truncation: &'static str,
    ) -> Assembler<Self> {
        let (machine, jit_files, missing) = Default::default();
        let (arch, shares_clock) = (Arch::NATIVE, false);
        let host = Self { source, machine, arch, shares_clock, truncation, jit_files, missing };
        Assembler::new(Options::of_file(format), host)
    }

    pub fn finish(assembler: Assembler<Self>) -> Builder {
        let (mut builder, Self { missing, .. }) = assembler.into_parts();
        builder.warn("missing_binaries", missing.len() as u64, || {
            format!(
                "Code is shown by library and offset, because the build that was recorded is not \
                 here: {}. --symbol-dir can name a folder of copies.",
                names::listed(missing.iter(), ", ")
            )
        });
        builder
    }
}

impl Host for FileHost<'_> {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn binary(&self, _: u32, map: &Map) -> Option<Located> {
        self.source.binary(&self.machine, map.file_path(), &map.file)
    }

    fn look_up(&mut self, lookup: Lookup) -> Option<Answer> {
        let kallsyms = |build_id: &str| self.source.kallsyms(&self.machine, build_id);
        Some(lookup.run(|binary| self.source.names(binary), kallsyms))
    }

    fn follow_jit_file(&mut self, process: JitProcess, file: JitFile<'_>, _: &mut JitTable) {
        let (path, format) = match file {
            JitFile::PerfMap => (format!("/tmp/perf-{}.map", process.pid), JitFormat::PerfMap),
            JitFile::Jitdump(path) => (path.into(), JitFormat::Jitdump),
        };
        self.jit_files.entry(process.pid).or_default().entry(path).or_insert((format, false));
    }

    fn read_jit_files(&mut self, process: JitProcess, _: Time, table: &mut JitTable) {
        for (path, (format, is_read)) in self.jit_files.entry(process.pid).or_default() {
            if !std::mem::replace(is_read, true) {
                let bytes = self.source.jit_file(&self.machine, path).unwrap_or_default();
                JitReader::new(*format).feed(&bytes, 0, table);
            }
        }
        if !self.shares_clock {
            table.advance(Time::MAX);
        }
    }

    fn close_jit_files(&mut self, process: JitProcess, _: &mut JitTable) {
        self.jit_files.remove(&process.pid);
    }

    fn warn(&mut self, builder: &mut Builder, gap: Gap<'_>) {
        match gap {
            Gap::Binary(library) => _ = self.missing.insert(library.name.clone()),
            Gap::KernelSymbols => builder.warn("missing_kernel_symbols", 1, || {
                "Kernel code is shown by offset. Its names need the kernel that was recorded, and \
                 the right to read the addresses in /proc/kallsyms."
                    .into()
            }),
            Gap::Root => builder.warn("truncated_stacks", 1, || self.truncation.into()),
        }
    }
}
