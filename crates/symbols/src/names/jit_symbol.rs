//! What the symbols of generated code say: those of V8, Python and the JVM.

use flamewatch_profile::{Builder, Frame, Function, FunctionKind};

use super::demangle::demangle;

/// V8's kinds of code that belong to a JavaScript function.
const V8_KINDS: [&str; 6] =
    ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];

/// `other` is the kind of a symbol that does not show its language. Where the symbol lists inlined
/// methods, this gives the innermost frame and adds those around it to the builder.
pub fn generated_frame(builder: &mut Builder, symbol: &str, other: FunctionKind) -> Frame {
    if let Some((_, rest)) = symbol.split_once(':').filter(|(kind, _)| V8_KINDS.contains(kind)) {
        let (name, position) = javascript_function(rest);
        return frame(builder, name, position, FunctionKind::JavaScript);
    }
    if let Some(python) = symbol.strip_prefix("py::") {
        let (name, file) = python.split_once(':').unwrap_or((python, ""));
        return frame(builder, name, file, FunctionKind::Python);
    }
    let methods: Option<Vec<String>> = symbol.split("->").map(java_method).collect();
    let inner = |outer: Option<Frame>, (inline_depth, name): (u16, String)| {
        let outer = outer.map(|outer| builder.frame(outer));
        Some(Frame { inline_depth, outer, ..frame(builder, &name, "", FunctionKind::Java) })
    };
    let innermost = (0..DEEPEST_INLINING).zip(methods.unwrap_or_default()).fold(None, inner);
    innermost.unwrap_or_else(|| frame(builder, &demangle(symbol), "", other))
}

/// The mark of the interpreter's tier is `~`. A function that can never be optimized has none.
pub(super) fn is_v8_bytecode(symbol: &str) -> bool {
    let is_compiled = |rest| without_loop_mark(rest).starts_with(['^', '+', '*']);
    symbol
        .split_once(':')
        .is_some_and(|(kind, rest)| !is_compiled(rest) && V8_KINDS.contains(&kind))
}

/// Far more than the JVM inlines, and within what a saved profile may hold.
const DEEPEST_INLINING: u16 = 256;

fn frame(builder: &mut Builder, name: &str, position: &str, kind: FunctionKind) -> Frame {
    let (file, line, column) = split_position(position);
    let (name, file) = (builder.string(name), builder.string(file));
    Frame::of(builder.function(Function { name, file, line, column, kind, ..Function::default() }))
}

/// Splits `FILE:LINE:COLUMN`, `FILE:LINE` or `FILE`. A number that is absent is 0.
pub fn split_position(position: &str) -> (&str, u32, u32) {
    fn split(text: &str) -> Option<(&str, u32)> {
        let (rest, number) = text.rsplit_once(':')?;
        Some((rest, number.parse().ok()?))
    }
    let Some((rest, last)) = split(position) else { return (position, 0, 0) };
    split(rest).map_or((rest, last, 0), |(file, line)| (file, line, last))
}

/// An `o` before a tier's mark means that the code was compiled to be entered in the middle of a loop.
fn without_loop_mark(text: &str) -> &str {
    text.strip_prefix('o').filter(|it| it.starts_with(['+', '*'])).unwrap_or(text)
}

/// V8 writes a mark for the tier, the name, a space, and the position.
fn javascript_function(text: &str) -> (&str, &str) {
    let text = without_loop_mark(text).trim_start_matches(['~', '^', '+', '*', '\'']);
    // Names and paths can both hold spaces, so look for where a path starts.
    let starts = [" /", " file:", " node:", " http:", " https:"];
    let path = starts.iter().filter_map(|start| text.find(start)).min();
    let (name, position) = text.split_at(path.or_else(|| text.rfind(' ')).unwrap_or(text.len()));
    (if name.is_empty() { "(anonymous)" } else { name }, position.trim_start())
}

/// `shop.Cart.total`, from the JVM's own `long shop.Cart.total(int)`, from perf-map-agent's
/// `Lshop/Cart;::total`, or from `Lshop/Cart;total(I)J` as perf's agent writes it.
fn java_method(symbol: &str) -> Option<String> {
    let (head, parameters) = symbol.split_once('(').unwrap_or((symbol, ""));
    if let Some((class, method)) = head.strip_prefix('L').and_then(|rest| rest.split_once(';')) {
        return Some(format!("{}.{}", class.replace('/', "."), method.trim_start_matches(':')));
    }
    let (_, name) = head.split_once(' ').filter(|_| parameters.ends_with(')'))?;
    (name.contains('.') && !head.contains(':') && !name.contains(' ')).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Outermost first.
    fn describe(symbol: &str) -> String {
        let mut builder = Builder::default();
        let frame = generated_frame(&mut builder, symbol, FunctionKind::Script);
        let (frame, profile) = (builder.frame(frame), builder.profile());
        let functions = profile.inline_chain(frame).map(|id| {
            let Function { name, file, line, column, kind, .. } = profile[profile[id].function];
            format!("{kind:?} {}|{}|{line}|{column}", &profile[name], &profile[file])
        });
        functions.reduce(|inner, outer| format!("{outer} > {inner}")).unwrap()
    }

    #[test]
    fn tiers_of_one_function_are_one_function() {
        for tier in ["~", "^", "+", "*", "*'", "o*", "o+'"] {
            let symbol = format!("JS:{tier}open /my app/a.js:3:14");
            assert_eq!(describe(&symbol), "JavaScript open|/my app/a.js|3|14");
            assert_eq!(is_v8_bytecode(&symbol), tier == "~");
        }
    }

    #[test]
    fn each_runtime_has_its_own_spelling() {
        for (symbol, expected) in [
            ("LazyCompile:^get size node:fs:12", "JavaScript get size|node:fs|12|0"),
            ("JS:~ [eval]:1:7", "JavaScript (anonymous)|[eval]|1|7"),
            ("py::Shape.area:/srv/a.py", "Python Shape.area|/srv/a.py|0|0"),
            ("long shop.Cart.total(int, java.lang.String)", "Java shop.Cart.total||0|0"),
            ("Lshop/Cart;total(I)J", "Java shop.Cart.total||0|0"),
            (
                "Lshop/Cart;::total->Lshop/Item;::price",
                "Java shop.Cart.total||0|0 > Java shop.Item.price||0|0",
            ),
            ("Builtin:ArrayPush", "Script Builtin:ArrayPush||0|0"),
            ("RegExp:a b.c(d)", "Script RegExp:a b.c(d)||0|0"),
            ("StubRoutines (1)", "Script StubRoutines (1)||0|0"),
        ] {
            assert_eq!(describe(symbol), expected);
        }
    }
}
