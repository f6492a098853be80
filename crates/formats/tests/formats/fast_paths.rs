//! The readers' short cuts need a long stretch of text, and plain spelling. So a file that arrives
//! a few bytes at a time, or is spelled oddly, is read the slow way and must give the same profile.

use std::io::{self, Read};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::check::outcome;

const NUMBER: &str = "[1-9][0-9]{0,9}(\\.[0-9]{1,9})?(e-1)?|0|-1";
const NAME: &str = r#"(main|f\{\}|é|a\\"b|\\u0041)[0-2]"#;

struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(3);
        self.0.read(&mut buffer[..most])
    }
}

fn assert_same_in_pieces(format: &str, text: &str) {
    let whole = outcome(text.as_bytes());
    assert!(whole.starts_with(format), "{whole}");
    assert_eq!(outcome(Trickle(text.as_bytes())), whole);
}

/// Detection reads this much ahead, so what is tested must come after it.
fn padding() -> String {
    " ".repeat(4200)
}

fn list(item: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (vec(item, 1..20), ", ?").prop_map(|(items, comma)| format!("[{}]", items.join(&comma)))
}

fn gecko_thread() -> impl Strategy<Value = String> {
    let table = |schema: &'static str, row: &'static str| {
        list(row).prop_map(move |data| format!(r#"{{"schema":{{{schema}}},"data":{data}}}"#))
    };
    let samples =
        list(("[0-5]|null", NUMBER).prop_map(|(stack, time)| format!("[{stack},{time}]")));
    let stacks = table(r#""prefix":0,"frame":1"#, "\\[(null|[0-3]),[0-5]\\]");
    let frames = table(r#""location":0,"line":2"#, "\\[[0-5](,(true|\"x\"),([12]|null))?\\]");
    let strings = list(NAME.prop_map(|name| format!("\"{name}\"")));
    (samples, stacks, frames, strings).prop_map(|(samples, stacks, frames, strings)| {
        format!(
            r#"{{"samples":{{"schema":{{"stack":0,"time":1}},"data":{samples}}},
            "stackTable":{stacks},"frameTable":{frames},"stringTable":{strings}}}"#
        )
    })
}

fn chrome_event() -> impl Strategy<Value = String> {
    let rest = r#"(,"args":\{("a":(1|"b"|\[2\]))?\})?(,"cat":(null|"c"|7))?"#;
    ("[XXBEi]", NAME, "[12]|\"t\"", NUMBER, NUMBER, rest).prop_map(
        |(ph, name, tid, ts, dur, rest)| {
            format!(
                r#"{{"ph":"{ph}","name":"{name}","pid":1,"tid":{tid},"ts":{ts},"dur":{dur}{rest}}}"#
            )
        },
    )
}

/// Each has a name and the choice of a parent.
fn v8_profile(nodes: &[(String, usize)], samples: &[usize], id_of: fn(usize) -> i64) -> String {
    let node = |(row, (name, _)): (usize, &(String, usize))| {
        let children = (1..nodes.len()).filter(|&child| nodes[child].1 % child == row).map(id_of);
        let (id, children) = (id_of(row), Vec::from_iter(children));
        format!(r#"{{"id":{id},"callFrame":{{"functionName":"{name}"}},"children":{children:?}}}"#)
    };
    let ids: Vec<i64> = samples.iter().map(|row| id_of(row % nodes.len())).collect();
    let nodes: Vec<String> = nodes.iter().enumerate().map(node).collect();
    format!(r#"{{"nodes":[{}],"samples":{ids:?},"timeDeltas":{samples:?}}}"#, nodes.join(","))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn gecko_tables(threads in vec(gecko_thread(), 1..4)) {
        let text = format!(r#"{{"meta":{{}},{}"threads":[{}]}}"#, padding(), threads.join(","));
        assert_same_in_pieces("gecko", &text);
    }

    #[test]
    fn chrome_events(events in vec(chrome_event(), 0..30)) {
        let first = r#"{"ph":"i","ts":0}"#.to_owned() + &padding();
        assert_same_in_pieces("chrome-trace", &format!("[{first},{}]", events.join(",")));
    }

    /// Negative ids are left to serde, and ids far apart to a hash table.
    #[test]
    fn v8_nodes(nodes in vec((NAME, 0..99usize), 1..40), samples in vec(0..99usize, 1..40)) {
        let with_ids = |id_of| outcome(v8_profile(&nodes, &samples, id_of).as_bytes());
        let slow = with_ids(|row| -1 - row as i64);
        prop_assert!(slow.starts_with("cpuprofile"), "{slow}");
        prop_assert_eq!(&with_ids(|row| row as i64 + 1), &slow);
        prop_assert_eq!(&with_ids(|row| row as i64 * 37 % 101), &slow);
    }

    /// An empty frame at a line's start counts for nothing, and makes it differ from the last.
    #[test]
    fn folded_lines(stacks in vec("(a_function_with_a_long_name[12];){1,4}leaf1{0,2}", 1..30)) {
        let text = |starts: [&str; 2]| {
            let lines = stacks.iter().zip(starts.iter().cycle());
            lines.map(|(stack, start)| format!("{start}{stack} 1\n")).collect::<String>()
        };
        let slow = outcome(text(["", ";"]).as_bytes());
        prop_assert!(slow.starts_with("folded"), "{slow}");
        prop_assert_eq!(outcome(text(["", ""]).as_bytes()), slow);
    }
}
