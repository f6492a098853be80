use expect_test::expect;
use flamewatch_formats::import;
use flamewatch_profile::Profile;
use prost::encoding::{bytes, int64};

use crate::check::{check_bytes, outcome};

/// A message of numbers, whose fields are numbered from 1.
fn numbers(values: &[i64]) -> Vec<u8> {
    let mut out = Vec::new();
    (1..).zip(values).for_each(|(field, value)| int64::encode(field, value, &mut out));
    out
}

fn field(number: u32, content: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    bytes::encode(number, &content.to_vec(), &mut out);
    out
}

fn sample(leaf_first: &[i64], values: &[i64], labels: &[&[i64]]) -> Vec<u8> {
    let mut out = Vec::new();
    int64::encode_packed(1, leaf_first, &mut out);
    int64::encode_repeated(2, values, &mut out);
    out.extend(labels.iter().flat_map(|label| field(3, &numbers(label))));
    field(2, &out)
}

fn location(id_mapping_address: [i64; 3], lines: &[[i64; 2]]) -> Vec<u8> {
    let lines = lines.iter().flat_map(|line| field(4, &numbers(line)));
    field(4, &numbers(&id_mapping_address).into_iter().chain(lines).collect::<Vec<u8>>())
}

const STRINGS: &str = ",inuse_objects,count,inuse_space,kilobytes,/bin/app,AB12,main,grow,\
                       _ZN3geo4fillEv,app.go,worker,io,bytes,wait,ms,grow|other";

fn at(text: &str) -> i64 {
    STRINGS.split(',').position(|string| string == text).unwrap() as i64
}

fn fields() -> Vec<Vec<u8>> {
    vec![
        field(1, &numbers(&[at("inuse_objects"), at("count")])),
        field(1, &numbers(&[at("inuse_space"), at("kilobytes")])),
        sample(&[2, 1], &[3, 2], &[&[at("worker"), at("io")], &[at("bytes"), 0, 512]]),
        sample(&[3, 1], &[1, -4], &[&[at("wait"), 0, 12, at("ms")]]),
        sample(&[9], &[5, 0], &[]),
        sample(&[1], &[1], &[]),
        field(3, &numbers(&[1, 0x5000, 0x9000, 0x1000, at("/bin/app"), at("AB12")])),
        location([1, 1, 0x5010], &[[1, 7]]),
        location([2, 1, 0x5020], &[[2, 31], [3, 20]]),
        location([3, 1, 0x5030], &[]),
        field(5, &numbers(&[1, at("main"), 0, at("app.go"), 5])),
        field(5, &numbers(&[2, at("grow"), 0, at("app.go"), 30])),
        field(5, &numbers(&[3, 0, at("_ZN3geo4fillEv")])),
        STRINGS.split(',').flat_map(|string| field(6, string.as_bytes())).collect(),
    ]
}

pub fn heap() -> Vec<u8> {
    fields().concat()
}

fn with_number(field: u32, value: i64) -> Profile {
    let mut file = heap();
    int64::encode(field, &value, &mut file);
    import(&file[..]).unwrap()
}

/// Of each sample that has any.
pub fn tags(profile: &Profile) -> Vec<String> {
    let text =
        |tag: &flamewatch_profile::Tag| format!("{}={}", &profile[tag.key], &profile[tag.value]);
    let sets = profile.threads.iter().flat_map(|thread| {
        (0..thread.samples.len()).map(|row| &profile[thread.samples.tags().get(row)])
    });
    let sets = sets.filter(|set| !set.is_empty());
    sets.map(|set| {
        Vec::from_iter(std::collections::BTreeSet::from_iter(set.iter().map(text))).join(" ")
    })
    .collect()
}

#[test]
fn types_labels_inlined_lines_and_bare_addresses() {
    let expected = check_bytes(
        &heap(),
        expect![[r#"
        pprof: inuse_objects (objects), inuse_space (bytes), samples (samples), inuse_space (negative) (bytes)
        by inuse_space, from None
        Product: /bin/app
        thread -/- "All stacks" in ""
          0 [3.0, 2048.0, 1.0] main {app, app.go:5, line 7} > geo::fill {app, line 20} > grow {app, app.go:30, line 31, inlined}
          0 [1.0, 1.0, 4096.0] main {app, app.go:5, line 7} > 0x1030 {app, unnamed}
          0 [5.0, 1.0] [unknown] {unnamed}
        warning negative_values 1
        warning missing_nodes 1
        warning skipped_rows 1
    "#]],
    );
    let profile = import(&heap()[..]).unwrap();
    assert_eq!(tags(&profile), ["bytes=512 worker=io", "wait=12 ms"]);
    assert_eq!(profile.libraries[0].build_id, "ab12");

    let mut strings_first = fields();
    strings_first.rotate_right(1);
    assert_eq!(outcome(&strings_first.concat()[..]), expected);
}

#[test]
fn the_file_may_name_its_default_type() {
    let profile = with_number(14, at("inuse_objects"));
    assert_eq!(profile[profile.meta.default_metric].name, "inuse_objects");
}

#[test]
fn dropped_frames_give_their_weight_to_the_caller() {
    let profile = with_number(7, at("grow|other"));
    let frames = profile.frames_of(profile.threads[0].samples.stacks().at(0));
    assert_eq!(Vec::from_iter(frames.map(|it| profile.frame_name(it))), ["geo::fill", "main"]);
}

#[test]
fn a_file_that_ends_before_its_names_is_refused() {
    assert!(outcome(&heap()[..60]).starts_with("the file is cut off"));
}

#[test]
fn a_sum_past_63_bits_is_refused() {
    let file = [heap(), sample(&[1], &[i64::MAX, 0], &[])].concat();
    assert!(outcome(&file[..]).starts_with("the sum of a metric is over the limit"));
}
