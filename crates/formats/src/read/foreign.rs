//! Recognises formats that have no reader and no magic number, so that the error can say how to
//! convert them.

use prost::Message;

use crate::input::protobuf::messages;

/// As Go serves with `?debug=1`, and as gperftools and the Java agents of pprof write.
pub(crate) fn is_pprof_text(head: &str) -> bool {
    let is_remark = |line: &&str| line.is_empty() || line.starts_with('#');
    let first = head.lines().find(|line| !is_remark(line)).unwrap_or_default();
    let total = first.split_once(" profile: total ");
    let starts = ["heap profile:", "--- contention", "--- mutex:", "--- threadz ", "--- heapz "];
    starts.iter().any(|start| first.starts_with(start))
        || first.starts_with("--- Thread ") && first.ends_with(" stack: ---")
        || first == "--- symbol"
        || total.is_some_and(|(name, count)| !name.contains(' ') && count.parse::<u64>().is_ok())
}

/// Its header may follow progress messages.
pub(crate) fn is_vtune(head: &str) -> bool {
    rows(head).any(|cells| {
        matches!(
            cells[0],
            "Function Stack" | "Function" | "Source Function" | "Source Function Stack"
        ) && cells.iter().any(|cell| cell.starts_with("CPU Time") || cell.starts_with("Clockticks"))
    })
}

pub(crate) fn is_visual_studio(head: &str) -> bool {
    let is_cost =
        |cell: &&str| ["Inclusive", "Total CPU", "Total ["].iter().any(|it| cell.contains(it));
    rows(head).any(|cells| cells.contains(&"Function Name") && cells.iter().any(is_cost))
}

/// The first rows of a table, with any usual separator.
fn rows(head: &str) -> impl Iterator<Item = Vec<&str>> {
    head.lines().take(30).filter(|line| !line.starts_with([' ', '\t'])).map(|line| {
        line.split([',', ';', '\t']).map(|cell| cell.trim_matches([' ', '"'])).collect()
    })
}

pub(crate) fn is_pstats_text(head: &str) -> bool {
    let is_total = |line: &str| {
        let calls = line.trim_ascii_start().split_once(" function calls ");
        calls.is_some_and(|(count, _)| count.parse::<u64>().is_ok())
    };
    head.lines().any(is_total) && head.contains("ncalls  tottime  percall")
}

pub(crate) fn is_otlp_json(key: &str, _: &str) -> bool {
    matches!(key, "resourceProfiles" | "resource_profiles")
}

// What every version so far starts a profile with: its sample type, as two indexes of strings.
messages! {
    ValueType {
        name: i64 = (int64, tag = "1"),
        unit: i64 = (int64, tag = "2"),
    }
}

/// `ProfilesData` starts with `ResourceProfiles`, whose field 2 is `ScopeProfiles`, whose field 2 is
/// a `Profile`. Each can be longer than `head`.
pub(crate) fn is_otlp(head: &[u8]) -> bool {
    let profile = [1, 2, 2].into_iter().try_fold(head, inner_message);
    let sample_type = profile.and_then(|profile| inner_message(profile, 1));
    sample_type.is_some_and(|bytes| {
        let is_type =
            |it: ValueType| it.name > 0 && it.unit > 0 && it.encoded_len() + 2 >= bytes.len();
        head.iter().any(|&byte| byte < b'\t') && ValueType::decode(bytes).is_ok_and(is_type)
    })
}

/// As much of the field as has arrived. It comes first, or right after a field 1 that is a message.
fn inner_message(mut bytes: &[u8], number: u8) -> Option<&[u8]> {
    for _ in 0..2 {
        let key = *bytes.split_off_first()?;
        let length = prost::decode_length_delimiter(&mut bytes).ok()?;
        if key == number << 3 | 2 {
            return Some(&bytes[..length.min(bytes.len())]);
        }
        bytes = bytes.get(length..).filter(|_| key == 1 << 3 | 2)?;
    }
    None
}
