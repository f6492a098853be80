//! What nodes are called.

use std::borrow::Cow;

use flamewatch_profile::{FunctionId, LibraryId, ProcessId, Profile, ThreadId};
use flamewatch_protocol::{NodeKey, NodeLabel};

pub fn name(profile: &Profile, key: NodeKey) -> Cow<'_, str> {
    match key {
        NodeKey::All => "All".into(),
        NodeKey::Function(id) => profile[profile[FunctionId(id)].name].into(),
        NodeKey::Unnamed(library) => match library.map(|id| &*profile[LibraryId(id)].name) {
            None | Some("") => "[unnamed]".into(),
            Some(name) => format!("[{}]", name.trim_matches(['[', ']'])).into(),
        },
        NodeKey::Startup => "[Rust start-up]".into(),
        NodeKey::Thread(id) => profile[ThreadId(id)].label().into(),
        NodeKey::Process(id) => {
            let process = &profile[ProcessId(id)];
            let name = if process.name.is_empty() { "Process" } else { &process.name };
            process.pid.map_or(name.into(), |pid| format!("{name} {pid}").into())
        }
    }
}

pub fn label(profile: &Profile, key: NodeKey) -> NodeLabel {
    let (library, source) = match key {
        NodeKey::Function(id) => {
            let function = &profile[FunctionId(id)];
            let source = match (&profile[function.file], function.line) {
                ("", _) => String::new(),
                (file, 0) => file.into(),
                (file, line) => format!("{file}:{line}"),
            };
            (function.library, source)
        }
        NodeKey::Unnamed(library) => (library.map(LibraryId), String::new()),
        _ => (None, String::new()),
    };
    let library = library.map(|id| profile[id].name.clone()).unwrap_or_default();
    NodeLabel { key, name: name(profile, key).into_owned(), library, source }
}
