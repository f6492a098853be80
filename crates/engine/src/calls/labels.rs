//! What nodes are called.

use std::borrow::Cow;

use flamewatch_profile::{
    FoldRule, Function, FunctionId, FunctionKind, LibraryId, ProcessId, Profile, StringId, ThreadId,
};
use flamewatch_protocol::{NodeKey, NodeLabel};
use hashbrown::HashMap;

pub fn name(profile: &Profile, key: NodeKey) -> Cow<'_, str> {
    match key {
        NodeKey::All => "All".into(),
        NodeKey::Function(id) => profile[profile[FunctionId(id)].name].into(),
        NodeKey::Unnamed(library) => match library.map(|id| &*profile[LibraryId(id)].name) {
            None | Some("") => "[unnamed]".into(),
            Some(name) => format!("[{}]", name.trim_matches(['[', ']'])).into(),
        },
        NodeKey::Library(id) => profile[LibraryId(id)].name.as_str().into(),
        NodeKey::Tag(value) => value.map_or("[no tag]", |id| &profile[StringId(id)]).into(),
        NodeKey::Folded { rule, .. } => FoldRule(rule).name().into(),
        NodeKey::Thread(id) => profile[ThreadId(id)].label().into(),
        NodeKey::Process(id) => {
            let process = &profile[ProcessId(id)];
            let name = if process.name.is_empty() { "Process" } else { &process.name };
            process.pid.map_or(name.into(), |pid| format!("{name} {pid}").into())
        }
    }
}

pub fn library(profile: &Profile, key: NodeKey) -> Option<LibraryId> {
    match key {
        NodeKey::Function(id) => profile[FunctionId(id)].library,
        NodeKey::Unnamed(library) => library.map(LibraryId),
        NodeKey::Library(id) => Some(LibraryId(id)),
        _ => None,
    }
}

pub fn function(profile: &Profile, key: NodeKey) -> Option<&Function> {
    match key {
        NodeKey::Function(id) => Some(&profile[FunctionId(id)]),
        _ => None,
    }
}

pub fn kind(profile: &Profile, key: NodeKey) -> FunctionKind {
    function(profile, key).map_or(FunctionKind::Native, |function| function.kind)
}

pub fn label(profile: &Profile, key: NodeKey) -> NodeLabel {
    let source = function(profile, key).map_or(String::new(), |function| {
        match (&profile[function.file], function.line, function.column) {
            (file @ "", ..) | (file, 0, _) => file.into(),
            (file, line, 0) => format!("{file}:{line}"),
            (file, line, column) => format!("{file}:{line}:{column}"),
        }
    });
    let library = library(profile, key);
    NodeLabel {
        key,
        name: name(profile, key).into_owned(),
        library: library.map(|id| profile[id].name.clone()).unwrap_or_default(),
        library_id: library.map(|id| id.0),
        source,
        is_script: kind(profile, key).is_script(),
    }
}

/// Where a key's label is in an answer's list, which gets it if it is new.
pub fn place_in(
    list: &mut Vec<NodeLabel>,
    places: &mut HashMap<NodeKey, u32>,
    profile: &Profile,
    key: NodeKey,
) -> u32 {
    *places.entry(key).or_insert_with(|| {
        list.push(label(profile, key));
        list.len() as u32 - 1
    })
}
