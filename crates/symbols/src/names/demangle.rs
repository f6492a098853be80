//! Gives a function one name, whichever compiler or tool spelled its symbol.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::LazyLock;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use flamewatch_profile::growth::{self, Growth};
use regex::Regex;

use super::cpp20;

/// Back references let a short symbol stand for a name of any length. A longer one stays mangled.
const LONGEST_NAME: usize = 64 << 10;

/// Levels of recursion. V8's compiler nests templates past the usual limit, and this fits a
/// thread's stack.
const DEEPEST: u32 = 256;

/// What compilers append, with a number, to a copy or a fragment of a function.
const COPY_MARKS: [&str; 8] =
    ["cold", "constprop", "isra", "part", "lto_priv", "llvm", "__uniq", "specialized"];

/// For a name in any language. Only what a compiler must have written is changed: mangling, Rust's
/// hashes, and numbered suffixes such as `.isra.0`.
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    around_plt(symbol, |symbol| unmangled(without_copy_marks(symbol, &[".abi0"])))
}

/// For the symbol of a compiled function, which a tool may have demangled already. It also drops
/// what could be part of a name elsewhere: `.cold`, a version, parameters and a return type.
pub fn function_name(symbol: &str) -> Cow<'_, str> {
    around_plt(symbol, |symbol| {
        let symbol = symbol.split_once(" [clone .").map_or(symbol, |(bare, _)| bare);
        let symbol = symbol.split_once(" (.").map_or(symbol, |(bare, _)| bare);
        let symbol = without_signature(without_version(symbol));
        unmangled(without_copy_marks(symbol, &[".abi0", ".cold", ".localalias"]))
    })
}

/// As in `memcpy@GLIBC_2.2.5`. Go's names can hold an `@` in a module's path.
pub(super) fn without_version(symbol: &str) -> &str {
    symbol.split_once('@').filter(|_| !symbol.contains('/')).map_or(symbol, |(bare, _)| bare)
}

fn around_plt<'a>(symbol: &'a str, name: impl Fn(&'a str) -> Cow<'a, str>) -> Cow<'a, str> {
    let target = symbol.strip_suffix("@plt");
    let name = target.map_or_else(|| name(symbol), |it| format!("{}@plt", name(it)).into());
    if name.is_empty() { symbol.into() } else { name }
}

fn without_copy_marks<'a>(mut symbol: &'a str, unnumbered: &[&str]) -> &'a str {
    let numbered = |symbol: &'a str| {
        let digits = symbol.trim_end_matches(|c: char| c.is_ascii_digit());
        let (rest, mark) = digits.strip_suffix('.')?.rsplit_once('.')?;
        (digits.len() < symbol.len() && COPY_MARKS.contains(&mark)).then_some(rest)
    };
    while let Some(rest) =
        numbered(symbol).or_else(|| unnumbered.iter().find_map(|mark| symbol.strip_suffix(mark)))
    {
        symbol = rest;
    }
    symbol
}

fn unmangled(symbol: &str) -> Cow<'_, str> {
    if let Some(path) = without_rust_hash(symbol) {
        // perf and bpftrace read Rust's symbols as C++, which leaves escapes such as `$LT$`.
        let parts = path.split("::").map(|part| format!("{}{part}", part.len()));
        let escaped = path.contains('$').then(|| format!("_ZN{}E", parts.collect::<String>()));
        return escaped.and_then(|symbol| rust(&symbol)).map_or(path.into(), Cow::Owned);
    }
    // macOS adds an underscore.
    if !["_Z", "__Z", "_R", "__R"].iter().any(|start| symbol.starts_with(start)) {
        return symbol.into();
    }
    // A C++ variable can pass for Rust, but not a C++ function, whose parameters follow the `E`.
    let name = rust(symbol).or_else(|| cpp(symbol)).or_else(|| cpp(&cpp20::simplified(symbol)?));
    name.map_or(symbol.into(), Cow::Owned)
}

fn without_rust_hash(symbol: &str) -> Option<&str> {
    let (path, hash) = symbol.split_at_checked(symbol.len().checked_sub(16)?)?;
    path.strip_suffix("::h").filter(|_| hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

fn rust(symbol: &str) -> Option<String> {
    let mut name = Bounded::default();
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok().map(|()| name.0)
}

fn cpp(symbol: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type();
    let mut name = Bounded::default();
    let symbol = Symbol::new_with_options(symbol, &parse_options()).ok()?;
    symbol.structured_demangle(&mut name, &options.recursion_limit(DEEPEST)).ok()?;
    Some(RESPELLINGS.iter().fold(name.0, |name, (pattern, gnu)| {
        if pattern.is_match(&name) { pattern.replace_all(&name, *gnu).into() } else { name }
    }))
}

pub(super) fn parse_options() -> ParseOptions {
    ParseOptions::default().recursion_limit(DEEPEST)
}

/// Where `cpp_demangle` differs from GNU's demangler, whose names perf and bpftrace print.
static RESPELLINGS: LazyLock<[(Regex, &str); 9]> = LazyLock::new(|| {
    let respellings = [
        (r"( const| volatile| &&?)+$", ""),
        // An empty pack of arguments.
        (r"(, )+([>)])", "$2"),
        (r"([<(]|, )(, )+", "$1"),
        (r"\(unsigned int\)([0-9]+)", "${1}u"),
        (r"\(long\)(-?[0-9]+)", "${1}l"),
        (r"\(unsigned long\)([0-9]+)", "${1}ul"),
        (r"\(long long\)(-?[0-9]+)", "${1}ll"),
        (r"\(unsigned long long\)([0-9]+)", "${1}ull"),
        // The type of a function that returns an instance of a template.
        (r">(\([^()]*\)[,>])", "> $1"),
    ];
    respellings.map(|(pattern, gnu)| (Regex::new(pattern).expect("the pattern is valid"), gnu))
});

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let was_within = self.0.len() <= LONGEST_NAME;
        self.0.push_str(text);
        if self.0.len() <= LONGEST_NAME {
            return Ok(());
        }
        growth::count(Growth::HugeSymbols, was_within.into());
        Err(fmt::Error)
    }
}

/// `int ns::sum<int>(int) const` becomes `ns::sum<int>`.
fn without_signature(name: &str) -> &str {
    let unqualified = name.trim_end_matches(['&', ' ']).trim_end_matches(" volatile");
    let Some(inner) = unqualified.trim_end_matches(" const").strip_suffix(')') else { return name };
    let mut depth = 1usize;
    let open = inner.bytes().rposition(|byte| {
        depth = depth + usize::from(byte == b')') - usize::from(byte == b'(');
        depth == 0
    });
    match &name[..open.unwrap_or(0)] {
        head if head.is_empty() || head.ends_with(' ') || head.ends_with("::operator") => name,
        "operator" => name,
        // Only the symbols of templates have a return type.
        head if head.ends_with('>') => without_return_type(head),
        head => head,
    }
}

fn without_return_type(name: &str) -> &str {
    let (mut start, mut parentheses, mut angles) = (0, 0, 0);
    for (at, c) in name.char_indices() {
        let (rest, is_outside) = (&name[at..], parentheses == 0 && angles == 0);
        match c {
            '(' => parentheses += 1,
            ')' => parentheses -= 1,
            '<' if parentheses == 0 => angles += 1,
            '>' if parentheses == 0 => angles -= 1,
            // The spaces and brackets in an operator's name separate nothing.
            ':' | ' ' if is_outside && rest[1..].starts_with("operator") => {
                return &name[if c == ' ' { at + 1 } else { start }..];
            }
            ' ' if is_outside && !rest.starts_with(" const::") => start = at + 1,
            _ => {}
        }
    }
    &name[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(cases: &[(&str, &str)]) {
        for (symbol, name) in cases {
            assert_eq!(function_name(symbol), *name, "{symbol}");
            assert_eq!(function_name(name), *name, "a second pass changes {name}");
        }
    }

    #[test]
    fn a_symbol_gives_a_bare_name() {
        check(&[
            ("malloc", "malloc"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("parse.constprop.0.isra.0", "parse"),
            ("parse.part.3.cold", "parse"),
            ("_ZN5shape6Circle4areaEv", "shape::Circle::area"),
            ("_Z3maxIiET_S0_S0_.part.0", "max<int>"),
            ("_Znwm@plt", "operator new@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvCs1234_4demo4spin", "demo::spin"),
            ("runtime.goexit.abi0", "runtime.goexit"),
            ("main.run.func1.2", "main.run.func1.2"),
            ("main.part", "main.part"),
            ("main.(*Cart).total", "main.(*Cart).total"),
            (".cold", ".cold"),
            ("_Z", "_Z"),
        ]);
    }

    #[test]
    fn a_name_in_any_language_keeps_what_may_be_its_own() {
        for name in ["Weather.cold", "area(int)", "user@host", "sha::h256", "fib (job.py:9)"] {
            assert_eq!(demangle(name), name);
        }
    }

    /// Each second symbol is what GNU's demangler makes of the first.
    #[test]
    fn a_symbol_and_another_tools_spelling_of_it_give_one_name() {
        for (symbol, spelled, name) in [
            ("_ZNK4Cart5totalEi.cold", "Cart::total(int) const [clone .cold]", "Cart::total"),
            ("_Z3sumIiJEEPKcT_", "char const* sum<int>(int)", "sum<int>"),
            ("_ZN4RingILm8EE3popEv", "Ring<8ul>::pop()", "Ring<8ul>::pop"),
            ("_ZN1AltIiEEbT_", "bool A::operator< <int>(int)", "A::operator< <int>"),
            ("_ZNK1AcvjEv", "A::operator unsigned int() const", "A::operator unsigned int"),
            (
                "_ZN12_GLOBAL__N_14stepEv",
                "(anonymous namespace)::step()",
                "(anonymous namespace)::step",
            ),
            (
                "_ZZ4workiENKUlcE0_clEc",
                "work(int)::{lambda(char)#2}::operator()(char) const",
                "work(int)::{lambda(char)#2}::operator()",
            ),
            (
                "_ZN4shop14Table$LT$T$GT$4grow28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
                "shop::Table$LT$T$GT$::grow::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef",
                "shop::Table<T>::grow::{{closure}}",
            ),
        ] {
            check(&[(symbol, name), (spelled, name)]);
        }
    }

    #[test]
    fn cpp20_symbols_are_demangled() {
        check(&[
            ("_Z4workITkSt8integraliEvT_", "work<int>"),
            ("_Z4workIiEvT_Q8integralIS0_E", "work<int>"),
            ("_Z4workIiQ8integralIT_EEvS0_", "work<int>"),
            ("_Z4workITnDaLi3EEvv", "work<3>"),
            ("_ZW4demo4spinv", "spin"),
            ("_ZNH1S3getERS_", "S::get"),
            ("_ZL4spinv.__uniq.123456", "spin"),
            ("_ZN1n1WIiE1kIiQrQTL0___XplfL0p_fL0p_EEEvT_", "n::W<int>::k<int>"),
            ("_ZZ4mainENKUlTyT_E_clIiEEDaS_", "main::{lambda(auto:1)#1}::operator()<int>"),
            ("_ZN1n1fITtTyENS_1VEEEvv", "n::f<n::V>"),
            // The back references after a concept still mean what they did.
            ("_ZN1n1fITkNS_3AnyENS_1AETkNS_4SameIT_EES1_EEvS3_T0_", "n::f<n::A, n::A>"),
            ("_ZN1n1gITkNS_1m3BigILi1EEENS_1AES3_EEvT_", "n::g<n::A, n::A>"),
        ]);
    }

    #[test]
    fn a_symbol_that_expands_or_nests_without_end_stays_as_it_is() {
        let doubled = "0123456789ABCDEFGHIJKLMNOP".chars().map(|it| format!("S0_IS{it}_S{it}_E"));
        let bomb = format!("_Z1fI1pIiiE{}Evv", doubled.skip(1).collect::<String>());
        assert!(demangle(&format!("{}Evv", &bomb[..22])).starts_with("f<p<int, int>, p<p<"));
        let nested =
            ["P", "1aI", "Z", "Xng", "Fv", "Tk1aI"].map(|it| format!("_Z1fI{}", it.repeat(1500)));
        assert_eq!(growth::limited(|_| 0, || demangle(&bomb)), Err(Growth::HugeSymbols));
        for symbol in nested.iter().chain([&bomb]) {
            assert_eq!(demangle(symbol), *symbol);
        }
    }
}
