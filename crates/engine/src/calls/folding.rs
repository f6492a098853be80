//! Which frames the first view folds: they fill rows and say nothing about the program.

use flamewatch_profile::{FunctionId, Profile};
use flamewatch_protocol::NodeKey;

/// Parts of the names between the start of a Rust thread and its first function, a dozen rows deep.
const STARTUP_NAMES: [&str; 8] = [
    "std::rt::lang_start",
    "std::panic",
    "core::panic::unwind_safe",
    "core::ops::function::",
    "::spawn_unchecked",
    "__rust_begin_short_backtrace",
    "__rust_try",
    "std::thread::lifecycle",
];

/// The same by source file, since inline frames may have only a bare name.
const STARTUP_FILES: [&str; 8] = [
    "std/src/rt.rs",
    "std/src/panic.rs",
    "std/src/panicking.rs",
    "std/src/sys/backtrace.rs",
    "std/src/thread/lifecycle.rs",
    "core/src/ops/function.rs",
    "core/src/panic/unwind_safe.rs",
    "alloc/src/boxed.rs",
];

/// The node that stands for this frame and those like it, when called from `caller`.
pub fn folded_key(profile: &Profile, function: FunctionId, caller: NodeKey) -> Option<NodeKey> {
    let function = &profile[function];
    if function.unnamed {
        return Some(NodeKey::Unnamed(function.library.map(|library| library.0)));
    }
    let (name, file) = (&profile[function.name], &profile[function.file]);
    let is_startup = if caller == NodeKey::Startup {
        STARTUP_NAMES.iter().any(|part| name.contains(part))
            || STARTUP_FILES.iter().any(|end| file.ends_with(end))
    } else {
        name.starts_with("std::rt::lang_start")
            || (name.ends_with("::thread_start") && name.contains("std::sys"))
    };
    is_startup.then_some(NodeKey::Startup)
}
