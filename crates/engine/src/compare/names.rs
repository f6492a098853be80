//! Function names without the parts that differ from one build or run to the next.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Recordings have none of the first four, but folded stacks and older saved profiles do.
const UNSTABLE: [&str; 8] = [
    // Rust's hashes: of a symbol, and of a crate.
    r"::h[0-9a-f]{16}\b",
    r"\[[0-9a-f]{12,16}\]",
    // A compiler's copies and fragments. Some marks are also words, and count only with a number.
    r" \[clone \.[^\]]*\]| \(\.(?:llvm|__uniq)\.[0-9]+\)",
    r"(?:\.(?:isra|constprop|part|lto_priv|llvm|__uniq|specialized|cold)\.[0-9A-F]+|\.cold|\.localalias|\.abi0)+$",
    r"\+0x[0-9a-f]+$",
    // How folded stacks mark kernel, compiled, inlined and interpreted frames.
    r"_\[[kji01]\]$",
    // The JVM numbers its lambdas, and gives their address.
    r"(?<keep>\$\$Lambda|LambdaForm\$[A-Z]+)(?:\$[0-9]+)?(?:[./+](?:0x[0-9a-f]+|[0-9]+))*",
    // A position in a script, as in `run (app.py:12)`.
    r"(?<script>\.(?:py|rb|php|lua|[cm]?js|ts))(?::[0-9]+){1,2}(?<end>\)?)$",
];

static PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&UNSTABLE.join("|")).expect("the patterns are valid"));

pub fn stable_name(name: &str) -> Cow<'_, str> {
    // One suffix can hide another, as in `parse.isra.0+0x1f_[k]`.
    const MOST_SUFFIXES: usize = 4;
    let mut stable = Cow::Borrowed(name);
    for _ in 0..MOST_SUFFIXES {
        match PATTERN.replace_all(&stable, "${keep}${script}${end}") {
            Cow::Owned(shorter) if !shorter.is_empty() => stable = shorter.into(),
            _ => break,
        }
    }
    stable
}

/// Without what tells the C++ lambdas of one function apart: a number or a position, which an edit
/// moves, and the parameters, which are unknown where the lambda is only ever inlined.
pub fn without_lambda_marks(name: &str) -> Cow<'_, str> {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        let parameters = r"(?:\((?:[^()]|\([^()]*\))*\))";
        let gcc = r"\{lambda(?:\([^{}]*\)#[0-9]+|@[0-9]+:[0-9]+)\}";
        let clang = r"\$_[0-9]+|'lambda[0-9]*'";
        let pattern = format!("(?:{parameters}(?: const)?)?::(?:{gcc}|{clang})");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    MARKS.replace_all(name, "::{lambda}")
}

pub fn is_address(name: &str) -> bool {
    name.strip_prefix("0x").is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_build_changes_is_dropped() {
        for (name, stable) in [
            ("core::fmt::write::h0123456789abcdef", "core::fmt::write"),
            ("core::fmt::write::h0123456789abcdef.llvm.8812", "core::fmt::write"),
            ("core::fmt::write::h0123456789abcdef (.llvm.8812)", "core::fmt::write"),
            ("<alloc[5f3a9c0d12e4b7a8]::Vec>::push", "<alloc::Vec>::push"),
            ("parse.constprop.0.isra.12", "parse"),
            ("parse.isra.0+0x1f_[k]", "parse"),
            ("parse.part.3.cold", "parse"),
            ("Lexer::next() [clone .isra.0] [clone .cold]", "Lexer::next()"),
            ("App$$Lambda$14/0x0000000800c03000.run", "App$$Lambda.run"),
            ("App$$Lambda$88+0x0000000800c0a208.1234567.run", "App$$Lambda.run"),
            ("run (app.py:12)", "run (app.py)"),
        ] {
            assert_eq!(stable_name(name), stable);
        }
        for name in ["main.run.func1.2", "mime.part", "sha::h256", "buffer[16]", ".cold", "step2"] {
            assert_eq!(stable_name(name), name);
        }
    }
}
