//! Version 1 left some facts to the name of the source format and to the kind of a warning.

use flamewatch_profile::{Address, Frame, FunctionKind, Profile, StackId};

/// Puts those facts where later versions keep them. Every id must have been checked.
pub fn upgrade(profile: &mut Profile) {
    let estimate = profile.warnings.iter().find(|warning| warning.kind == "estimated_tree");
    profile.meta.estimate = estimate.map(|warning| warning.message.clone());

    let (has_file_offsets, has_return_addresses) = match profile.meta.format.as_str() {
        "perf-script" => (true, true),
        "pprof" => (true, false),
        "gecko" => (false, true),
        _ => return,
    };
    let callers = callers(profile);
    for (row, is_caller) in callers.into_iter().enumerate() {
        let frame = profile.frames[row];
        let Some(Address { value, .. }) = frame.address else { continue };
        // Naming a frame made its address relative, and moved a caller's into the call.
        if profile[profile[frame.function].name] != format!("{value:#x}") {
            continue;
        }
        let address =
            if has_file_offsets { Address::file_offset } else { Address::relative }(value);
        let address = Address { is_return: has_return_addresses && is_caller, ..address };
        profile.frames.set(row, Frame { address: Some(address), ..frame });
    }
}

/// By frame. Code below a kernel frame was interrupted there, and called nothing.
fn callers(profile: &Profile) -> Vec<bool> {
    let mut callers = vec![false; profile.frames.len()];
    for stack in profile.stacks.iter().filter(|stack| stack.parent != StackId::ROOT) {
        let is_call = profile[profile[stack.frame].function].kind != FunctionKind::Kernel;
        callers[profile[stack.parent].frame.index()] |= is_call;
    }
    callers
}
