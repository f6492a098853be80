//! What a symbol's or a library's name says about a function.

use flamewatch_profile::{
    Builder, Frame, FrameId, Function, FunctionId, FunctionKind, LibraryId, Stack, StackId,
};
pub(crate) use flamewatch_symbols::split_position;
use flamewatch_symbols::{demangle, function_name};

/// The function that a linker's symbol belongs to, named as in a recording.
pub(crate) fn symbol_function(
    builder: &mut Builder,
    symbol: &str,
    library: Option<LibraryId>,
) -> Function {
    native_function(builder, &function_name(symbol), library)
}

/// A function that the file has named, in any language. A mangled name is demangled.
pub(crate) fn native_function(
    builder: &mut Builder,
    symbol: &str,
    library: Option<LibraryId>,
) -> Function {
    let in_kernel = library.is_some_and(|id| is_kernel(&builder.profile()[id].name));
    Function {
        name: builder.string(&demangle(symbol)),
        library,
        kind: if in_kernel { FunctionKind::Kernel } else { FunctionKind::Native },
        unnamed: symbol == UNKNOWN || hex_address(symbol).is_some(),
        ..Function::default()
    }
}

/// Stands in for a frame that the file refers to and lacks.
pub(crate) fn missing_frame(builder: &mut Builder) -> FrameId {
    let function = missing_function(builder);
    builder.frame(Frame::of(function))
}

pub(crate) fn missing_function(builder: &mut Builder) -> FunctionId {
    builder.warn("missing_nodes", 1, || {
        format!("Stacks name frames that the file lacks. They are shown as {UNKNOWN}.")
    });
    let function = native_function(builder, UNKNOWN, None);
    builder.function(function)
}

/// The root of a stack that could not be followed to its real one.
pub(crate) fn truncated_frame(builder: &mut Builder) -> FrameId {
    builder.named_frame("[truncated]", FunctionKind::Label, None)
}

pub(crate) const UNKNOWN: &str = "[unknown]";
pub(crate) const ANONYMOUS: &str = "(anonymous)";

/// For a message: the first few, and how many more there are.
pub(crate) fn listed<'a>(names: impl ExactSizeIterator<Item = &'a String>, joint: &str) -> String {
    const SHOWN: usize = 10;
    let more = names.len().saturating_sub(SHOWN);
    let shown = names.take(SHOWN).map(String::as_str).collect::<Vec<_>>().join(joint);
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

pub(crate) fn hex_address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

fn is_kernel(library: &str) -> bool {
    ["[kernel", "[guest.kernel", "kernel.kallsyms", "vmlinu"].iter().any(|s| library.starts_with(s))
        || library.ends_with(".ko")
        || library.contains(".ko.")
}

/// `stack` as the caller of `callee`: if it ends in a bare address, that is a return address.
pub(crate) fn as_caller(builder: &mut Builder, stack: StackId, callee: FrameId) -> StackId {
    let profile = builder.profile();
    let Stack { parent, frame } = profile[stack];
    let Some(&caller) = profile.frames.get(frame.index()) else { return stack };
    // Code below a kernel frame was interrupted there, and called nothing.
    let is_call = || profile[profile[callee].function].kind != FunctionKind::Kernel;
    let Some(address) = caller.address.filter(|_| stack != StackId::ROOT && is_call()) else {
        return stack;
    };
    let frame = builder.frame(Frame { address: Some(address.returned_to()), ..caller });
    builder.stack(parent, frame)
}
