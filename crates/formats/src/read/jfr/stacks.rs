//! A chunk's stack traces, methods and classes as stacks, functions and names.

use flamewatch_profile::{
    Builder, Frame, Function, FunctionId, FunctionKind, Library, StackId, Tag, TagsId,
};
use flamewatch_symbols::{is_generated_class, java_name};
use hashbrown::HashMap;

use super::chunk::Value;
use crate::build::names::{UNKNOWN, missing_function, native_function, truncated_frame};

/// Each map is by the identity of a constant, so it holds for one chunk.
#[derive(Default)]
pub(super) struct Stacks {
    /// With whether the JVM cut it short.
    stacks: HashMap<usize, (StackId, bool)>,
    functions: HashMap<usize, FunctionId>,
    classes: HashMap<usize, TagsId>,
}

impl Stacks {
    pub fn of_event(&mut self, builder: &mut Builder, event: Value) -> StackId {
        let Some(trace) = event.field("stackTrace") else { return StackId::ROOT };
        let known = self.stacks.get(&trace.identity()).copied();
        let (stack, is_truncated) = known.unwrap_or_else(|| self.add(builder, trace));
        builder.warn("truncated_stacks", is_truncated.into(), || {
            "The JVM cut stacks short, so they start at [truncated]. Record with \
             -XX:FlightRecorderOptions:stackdepth=2048 to keep more."
                .into()
        });
        stack
    }

    fn add(&mut self, builder: &mut Builder, trace: Value) -> (StackId, bool) {
        let is_truncated = trace.integer("truncated").is_some_and(|flag| flag != 0);
        let mut stack = StackId::ROOT;
        if is_truncated {
            let root = truncated_frame(builder);
            stack = builder.stack(stack, root);
        }
        for frame in trace.array("frames").unwrap_or_default().into_iter().rev() {
            let kind = frame.text("type").unwrap_or_default();
            let function = match frame.field("method") {
                Some(method) => *self
                    .functions
                    .entry(method.identity())
                    .or_insert_with(|| function(builder, method, &kind)),
                None => missing_function(builder),
            };
            let line = frame.integer("lineNumber").and_then(|line| line.try_into().ok());
            let (line, inline_depth) = (line.unwrap_or(0), (kind == "Inlined").into());
            let frame = builder.frame(Frame { line, inline_depth, ..Frame::of(function) });
            stack = builder.stack(stack, frame);
        }
        self.stacks.insert(trace.identity(), (stack, is_truncated));
        (stack, is_truncated)
    }

    /// The tag `class`.
    pub fn tags(&mut self, builder: &mut Builder, class: Option<Value>) -> TagsId {
        let Some(class) = class else { return TagsId::NONE };
        *self.classes.entry(class.identity()).or_insert_with(|| {
            let tag =
                Tag { key: builder.string("class"), value: builder.string(&class_name(class)) };
            builder.tags(vec![tag])
        })
    }
}

fn function(builder: &mut Builder, method: Value, frame_kind: &str) -> FunctionId {
    let Some(name) = method.text("name") else { return missing_function(builder) };
    let class = method.field("type").and_then(|class| class.text("name")).unwrap_or_default();
    // async-profiler records native code too, with its library as the class.
    let is_native = matches!(frame_kind, "C++" | "Kernel")
        || class.is_empty()
        || frame_kind == "Native" && class.contains('.');
    let function = if is_native {
        let library = (!class.is_empty()).then(|| builder.library(Library::at(&class)));
        let kind = if frame_kind == "Kernel" { FunctionKind::Kernel } else { FunctionKind::Native };
        Function { kind, ..native_function(builder, &name, library) }
    } else {
        // The recording has no file names, but a class is nearly always in the file named after it.
        let file = format!("{}.java", class.split('$').next().unwrap_or_default());
        Function {
            name: builder.string(&java_name(&class, &name)),
            file: builder.string(if is_generated_class(&class) { "" } else { &file }),
            kind: FunctionKind::Java,
            ..Function::default()
        }
    };
    builder.function(function)
}

/// As in Java source: `[[Ljava/lang/String;` is `java.lang.String[][]`.
pub(super) fn class_name(class: Value) -> String {
    let name = class.text("name").unwrap_or(UNKNOWN.into());
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => element.strip_prefix('L').unwrap_or(element).trim_end_matches(';'),
    };
    element.replace('/', ".") + &"[]".repeat(dimensions)
}
