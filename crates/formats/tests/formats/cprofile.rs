use expect_test::expect;

use crate::check::{check_bytes, check_cuts, outcome};

/// Each word is a value as `marshal` writes it: `(N` starts a tuple, `@N` repeats the Nth value that
/// had a `&` before it, a number with a point is a float, and any other word is a string.
fn marshal(words: &str) -> Vec<u8> {
    let value = |word: &str| match (word.split_at(1), word.parse::<i32>(), word.parse::<f64>()) {
        (("{", ""), ..) => b"{".to_vec(),
        (("}", ""), ..) => b"0".to_vec(),
        (("(", count), ..) => vec![b')', count.parse().unwrap()],
        (("@", number), ..) => vec![b'r', number.parse().unwrap(), 0, 0, 0],
        (_, Ok(integer), _) => [&b"i"[..], &integer.to_le_bytes()].concat(),
        (_, _, Ok(float)) => [&b"g"[..], &float.to_le_bytes()].concat(),
        _ => [&[b'z', word.len() as u8], word.as_bytes()].concat(),
    };
    let marked = |word: &str| {
        let mut bytes = value(word.trim_start_matches('&'));
        bytes[0] |= if word.starts_with('&') { 0x80 } else { 0 };
        bytes
    };
    words.split_whitespace().flat_map(marked).collect()
}

/// `exec` runs the script, which imports a module through `exec`. Both call `sort`.
pub fn dump() -> Vec<u8> {
    marshal(
        "&{
        &(3 ~ 0 exec            (5 1 2 0.0 10.0 { &(3 shop.py 1 script (4 1 1 0.0 3.0 }
        @2                      (5 1 1 1.0 10.0 { @1 (4 1 1 1.0 10.0 }
        &(3 cart.py 1 module    (5 1 1 1.0 3.0 { @1 (4 1 1 1.0 3.0 }
        (3 cart.py 7 sort       (5 4 4 8.0 8.0 { @2 (4 3 3 6.0 6.0 @3 (4 1 1 2.0 2.0 }
        }",
    )
}

#[test]
fn imports_stay_under_the_script_and_callers_share_by_time() {
    check_bytes(
        &dump(),
        expect![[r#"
        cprofile: time (nanoseconds), calls (calls)
        by time, from None
        thread -/- "All stacks" in ""
          0 [2.0] exec > script {shop.py:1, Python} > exec
          0 [1000000000.0, 1.0] exec > script {shop.py:1, Python}
          0 [1000000000.0, 1.0] exec > script {shop.py:1, Python} > exec > module {cart.py:1, Python}
          0 [6000000000.0, 3.0] exec > script {shop.py:1, Python} > sort {cart.py:7, Python}
          0 [2000000000.0, 1.0] exec > script {shop.py:1, Python} > exec > module {cart.py:1, Python} > sort {cart.py:7, Python}
        warning estimated_tree 1
    "#]],
    );
}

#[test]
fn the_module_profile_only_counts_callers() {
    let file =
        marshal("{ (3 a.py 1 f (5 4 4 8.0 8.0 { (3 a.py 2 g 3 (3 a.py 3 h 1 } (1 __sampled__ 1 }");
    check_bytes(
        &file,
        expect![[r#"
        cprofile: time (nanoseconds), calls (calls)
        by time, from None
        thread -/- "All stacks" in ""
          0 [6000000000.0, 3.0] g {a.py:2, Python} > f {a.py:1, Python}
          0 [2000000000.0, 1.0] h {a.py:3, Python} > f {a.py:1, Python}
        warning skipped_rows 1
        warning estimated_tree 1
    "#]],
    );
}

#[test]
fn python_2_repeats_interned_strings() {
    let key = |name: &[u8]| [b"(\x03\0\0\0", name, b"i\x01\0\0\0R\0\0\0\0"].concat();
    let file = [b"{", &key(b"t\x01\0\0\0f")[..], &marshal("(5 1 1 2.0 2.0 { } }")].concat();
    assert!(outcome(&file[..]).contains("[2000000000.0, 1.0] f {f:1, Python}"));
}

#[test]
fn cuts_and_damage_are_told() {
    let file = dump();
    check_cuts(&file, 3..file.len());
    for (words, cause) in
        [("{ (3 @9", "repeats a value"), ("{ (3 (1 (1 (1 (1 (1 (1 (1 (1 1", "deep")]
    {
        assert!(outcome(&marshal(words)[..]).contains(cause));
    }
    assert!(outcome(&marshal("&{ }")[..]).starts_with("cProfile saw no calls"));
}
