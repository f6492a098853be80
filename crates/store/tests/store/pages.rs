//! Threads with so many samples that they are stored in pages.

use std::io::{Seek, SeekFrom, Write};

use flamewatch_profile::*;
use flamewatch_store::{UnreadPages, Writer, read, read_lazily};

use crate::profiles::contents;
use crate::saved;

const ROWS: usize = 20 * Page::ROWS + 7;

fn grow(builder: &mut Builder, rows: std::ops::Range<usize>) {
    let (count, cpu) = (builder.sample_count_metric(), builder.metric("cpu", Metric::NANOSECONDS));
    let tag = Tag { key: builder.string("key"), value: builder.string("value") };
    let tags = [TagsId::NONE, builder.tags(vec![tag])];
    for row in rows {
        let frame =
            builder.named_frame(&format!("f{}", row * row % 101), FunctionKind::Native, None);
        let stack = builder.stack(StackId::ROOT, frame);
        let (time, weights) = (1000 * row + row * row % 997, [(count, 1), (cpu, row as i64 % 13)]);
        builder.thread(ThreadId(0)).samples.push(time as Time, stack, &weights, tags[row % 7 / 6]);
    }
}

fn builder() -> Builder {
    let mut builder = Builder::new("test", true);
    let process = builder.add_process(Some(1), "app");
    builder.add_thread(process, Some(1), "main");
    grow(&mut builder, 0..ROWS);
    builder
}

fn lazily(bytes: &[u8]) -> (Profile, UnreadPages, std::fs::File) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let (profile, pages) = read_lazily(file.try_clone().unwrap()).unwrap();
    (profile, pages, file)
}

fn sums(profile: &Profile) -> [Vec<i64>; 2] {
    [0, 1].map(|metric| profile.stack_weights(MetricId(metric), &[ThreadId(0)], None))
}

#[test]
fn both_readers_give_what_was_written() {
    let profile = builder().finish();
    let file = saved(&profile);
    assert_eq!(contents(&read(&file[..]).unwrap()), contents(&profile));
    let (lazy, pages, _) = lazily(&file);
    assert_eq!((sums(&lazy), contents(&lazy)), (sums(&profile), contents(&profile)));
    assert!(!pages.have_failed());
}

#[test]
fn whole_sums_need_no_page_of_samples_and_a_changed_page_is_noticed() {
    let profile = builder().finish();
    let bytes = saved(&profile);
    let (lazy, pages, mut file) = lazily(&bytes);
    file.seek(SeekFrom::Start(bytes.len() as u64 / 4)).unwrap();
    file.write_all(&vec![0xff; bytes.len() / 2]).unwrap();
    assert_eq!(sums(&lazy), sums(&profile));
    assert!(!pages.have_failed());

    let samples = &lazy.threads[0].samples;
    assert!(samples.times().iter().is_sorted() && pages.have_failed());
    assert!(samples.stacks().iter().all(|stack| stack.index() < lazy.stacks.len()));
}

#[test]
fn a_cut_or_damage_keeps_the_pages_before_it() {
    let profile = builder().finish();
    let (file, all) = (saved(&profile), &profile.threads[0].samples);
    let mut damaged = file.clone();
    damaged[file.len() / 2] ^= 1;
    let cut = &file[..file.len() / 2];
    for (kept, warning) in [
        (read(cut).unwrap(), "cut_off"),
        (lazily(cut).0, "cut_off"),
        (read(&damaged[..]).unwrap(), "damaged_block"),
    ] {
        let samples = &kept.threads[0].samples;
        assert_eq!((&*kept.warnings[0].kind, samples.len()), (warning, 10 * Page::ROWS));
        assert!(
            all.times().starts_with(samples.times()) && all.stacks().starts_with(samples.stacks())
        );
    }
}

#[test]
fn a_recording_goes_on_after_its_pages() {
    let (mut writer, mut builder) = (Writer::new(Vec::new()).unwrap(), builder());
    writer.append(&builder.snapshot()).unwrap();
    grow(&mut builder, ROWS..ROWS + 5000);
    let file = writer.finish(&builder.snapshot()).unwrap();
    let lazy = lazily(&file).0;
    assert_eq!(
        (sums(&lazy), contents(&lazy)),
        (sums(builder.profile()), contents(builder.profile()))
    );
}

/// Never write this file anew: it stands for those that people have saved.
#[test]
fn a_paged_file_of_version_2_still_opens() {
    let (file, profile) = (include_bytes!("version-2-paged.flamewatch"), builder().finish());
    let lazy = lazily(file).0;
    assert_eq!((sums(&lazy), contents(&lazy)), (sums(&profile), contents(&profile)));
    assert_eq!(contents(&read(&file[..]).unwrap()), contents(&profile));
}
