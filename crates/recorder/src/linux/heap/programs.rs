//! Finds the programs and libraries that hold an allocator of their own, whose calls never reach the hook.

use std::fs::File;
use std::path::Path;

use flamewatch_assemble::Map;
use flamewatch_profile::Builder;
use flamewatch_symbols::Binary;
use hashbrown::HashMap;
use memchr::memmem;

use crate::linux::proc;

/// How each starts its messages, which a stripped program still holds.
const ALLOCATORS: [(&str, &str); 4] = [
    ("jemalloc", "<jemalloc>: "),
    ("mimalloc", "mimalloc: "),
    ("TCMalloc", "tcmalloc: "),
    ("Go's allocator", "runtime: cannot allocate memory"),
];
/// `flamewatch_annotate::Sampled` looks this function up.
const WRAPPER: &str = "flamewatch_heap_enter";
const MOST_BINARIES: usize = 4096;
const MOST_CONSTANTS: u64 = 64 << 20;

/// By path, whether each binary that has been looked at has an allocator.
#[derive(Default)]
pub(super) struct Programs(HashMap<String, bool>);

impl Programs {
    /// Says whether the mapping holds such an allocator.
    pub fn notice(&mut self, tid: u32, map: &Map, builder: &mut Builder) -> bool {
        let path = map.file_path();
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_file = path.starts_with('/') && !path.starts_with("//");
        if !is_file || self.0.len() == MOST_BINARIES || self.0.contains_key(path) {
            return self.0.get(path) == Some(&true);
        }
        let places = [proc::root(tid).join(&path[1..]), path.into()];
        let file = places.iter().filter(|it| it.is_file()).find_map(|it| File::open(it).ok());
        let binary = file.and_then(|file| Binary::from_file(file, Path::new("/"), Path::new(path)));
        let allocator = binary.and_then(|it| own_allocator(&it, name.contains(".so")));
        self.0.insert(path.into(), allocator.is_some());
        if let Some(allocator) = allocator {
            builder.warn("static_allocator", 1, || {
                format!(
                    "The heap's metrics miss most of what {name} allocates, since it has {allocator} \
                     built in. Use the metric resident, or in Rust wrap the allocator in \
                     flamewatch_annotate::Sampled."
                )
            });
        }
        allocator.is_some()
    }
}

fn own_allocator(binary: &Binary, is_library: bool) -> Option<&'static str> {
    let [malloc, python] = binary.exports(["malloc", "Py_Initialize"]);
    // The hook stands in front of a library's `malloc`.
    if is_library && malloc.is_some() {
        return None;
    }
    let section = binary.section(".rodata")?;
    let constants =
        binary.initial_bytes(section.start..section.end.min(section.start + MOST_CONSTANTS))?;
    let holds = |text: &str| memmem::find(&constants, text.as_bytes()).is_some();
    // Python carries mimalloc, and usually leaves it unused.
    if python.is_some() || holds(WRAPPER) {
        return None;
    }
    let known = ALLOCATORS.into_iter().find(|(_, mark)| holds(mark)).map(|(name, _)| name);
    known.or(malloc.map(|_| "a malloc of its own"))
}
