//! Nesting, closing, shifting and merging lose no slice.

use flamewatch_profile::*;
use proptest::prelude::*;

/// Start, end (`None` if open), and lane. Its position is its name.
type Given = (Time, Option<Time>, Lane);
type Found = (String, Time, Time, bool);

fn given() -> impl Strategy<Value = Vec<Given>> {
    let slice =
        (0..60i64, prop::option::weighted(0.9, 0..30i64), prop::sample::select(&Lane::ALL[..]));
    prop::collection::vec(
        slice.prop_map(|(start, length, lane)| (start, length.map(|l| start + l), lane)),
        0..80,
    )
}

fn one_thread() -> (Builder, ThreadId) {
    let mut builder = Builder::new("test", true);
    let process = builder.add_process(Some(1), "app");
    let thread = builder.add_thread(process, Some(1), "main");
    (builder, thread)
}

fn build(given: &[Given]) -> Profile {
    let (mut builder, thread) = one_thread();
    for (index, &(start, end, lane)) in given.iter().enumerate() {
        let kind = if lane == Lane::Kernel { FunctionKind::Kernel } else { FunctionKind::Label };
        let span = Span {
            start,
            end,
            frame: builder.named_frame(&index.to_string(), kind, None),
            args: StringId::EMPTY,
        };
        match lane {
            Lane::Async => builder.add_async_slice(thread, index as u32 % 3, span),
            lane => builder.add_slice(thread, lane, span),
        }
    }
    builder.finish()
}

fn expected(given: &[Given], lanes: &[Lane], shift: Time) -> Vec<Found> {
    let last = given.iter().map(|&(start, end, _)| end.unwrap_or(start)).max().unwrap_or(0);
    let chosen = given.iter().enumerate().filter(|(_, (.., lane))| lanes.contains(lane));
    sorted(chosen.map(|(i, &(start, end, _))| {
        (i.to_string(), start + shift, end.unwrap_or(last) + shift, end.is_none())
    }))
}

/// Checks the rows' invariants on the way.
fn found(profile: &Profile, lane: Lane) -> Vec<Found> {
    for rows in profile.threads.iter().map(|thread| thread.rows(lane)) {
        for (depth, row) in rows.iter().enumerate() {
            assert!(row.iter().zip(row.iter().skip(1)).all(|(a, b)| a.end <= b.start));
            for slice in row.iter().filter(|slice| profile[slice.stack].parent != StackId::ROOT) {
                let holds = |p: &Slice| {
                    p.stack == profile[slice.stack].parent
                        && p.start <= slice.start
                        && slice.end <= p.end
                };
                assert!(rows[..depth].iter().flat_map(Column::iter).any(holds));
            }
        }
    }
    let slices = profile.threads.iter().flat_map(|thread| thread.slices(lane));
    sorted(
        slices.map(|s| {
            (profile.frame_name(profile[s.stack].frame).into(), s.start, s.end, s.unfinished)
        }),
    )
}

fn sorted(found: impl Iterator<Item = Found>) -> Vec<Found> {
    let mut found: Vec<Found> = found.collect();
    found.sort();
    found
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn nesting_keeps_every_slice_and_closes_open_ones_at_the_end(given in given()) {
        let profile = build(&given);
        for lane in Lane::ALL {
            prop_assert_eq!(found(&profile, lane), expected(&given, &[lane], 0));
        }
    }

    #[test]
    fn begins_and_ends_nest_as_they_were_written(steps in prop::collection::vec((any::<bool>(), 1..4i64), 0..80)) {
        let (mut builder, thread) = one_thread();
        let (mut time, mut open, mut depths, mut strays) = (0, 0usize, Vec::new(), 0);
        for (begins, pause) in steps {
            time += pause;
            if begins {
                let frame = builder.named_frame("slice", FunctionKind::Label, None);
                builder.begin_slice(thread, Lane::User, time, frame, StringId::EMPTY);
                depths.push((time, open));
                open += 1;
            } else {
                builder.end_slice(thread, Lane::User, time, StringId::EMPTY);
                strays += u64::from(open == 0);
                open = open.saturating_sub(1);
            }
        }
        let profile = builder.finish();
        let rows = profile[thread].rows(Lane::User).iter().enumerate();
        let mut placed: Vec<_> = rows.flat_map(|(depth, row)| row.iter().map(move |s| (s.start, depth))).collect();
        placed.sort();
        prop_assert_eq!(placed, depths);
        let count = |kind: &str| profile.warnings.iter().find(|w| w.kind == kind).map_or(0, |w| w.count);
        prop_assert_eq!((count("stray_slice_ends"), count("unfinished_slices")), (strays, open as u64));
    }

    #[test]
    fn kernel_slices_merge_in_among_user_slices(given in given()) {
        let merged = build(&given).with_kernel_slices_merged();
        prop_assert_eq!(found(&merged, Lane::User), expected(&given, &[Lane::User, Lane::Kernel], 0));
        prop_assert!(found(&merged, Lane::Kernel).is_empty());
        prop_assert_eq!(found(&merged, Lane::Async), expected(&given, &[Lane::Async], 0));
    }

    #[test]
    fn merging_shifts_each_file_and_keeps_all(a in given(), b in given(), shift in -100..100i64) {
        let merged = Profile::merge(&[(&build(&a), 0), (&build(&b), shift)]);
        let mut starts = Vec::new();
        for lane in Lane::ALL {
            let both = sorted(expected(&a, &[lane], 0).into_iter().chain(expected(&b, &[lane], shift)));
            starts.extend(both.iter().map(|slice| slice.1));
            prop_assert_eq!(found(&merged, lane), both);
        }
        prop_assert_eq!(merged.meta.origin, starts.into_iter().min().unwrap_or(0));
    }
}

#[test]
fn threads_are_listed_by_process_sort_index_name_and_tid_without_the_empty_ones() {
    let mut builder = Builder::new("test", true);
    let processes = [9, 3].map(|pid| builder.add_process(Some(pid), "app"));
    let frame = builder.named_frame("tick", FunctionKind::Label, None);
    for (process, sort_index, name, tid) in [
        (0, 0, "a", 1),
        (1, 0, "", 2),
        (1, 0, "b", 4),
        (1, 0, "b", 3),
        (1, -1, "z", 5),
        (1, 0, "empty", 6),
    ] {
        let id = builder.add_thread(processes[process], Some(tid), name);
        builder.thread(id).sort_index = sort_index;
        if name != "empty" {
            builder.thread(id).markers.push(Marker { time: tid, frame, args: StringId::EMPTY });
        }
    }
    let profile = builder.finish();
    let listed: Vec<_> = profile
        .listed_threads()
        .into_iter()
        .map(|id| (profile[id].label(), profile[id].tid.unwrap()))
        .collect();
    assert_eq!(
        listed,
        [("z", 5), ("b", 3), ("b", 4), ("Thread 2", 2), ("a", 1)]
            .map(|(name, tid)| (name.to_owned(), tid))
    );
    assert_eq!(profile.bounds(), Some(1..5));
}

#[test]
fn a_compacted_copy_can_keep_the_ids_of_functions() {
    let profile = build(&[(0, Some(1), Lane::User), (5, Some(6), Lane::User)]);
    let mut builder = Builder::default();
    builder.adopt_functions(&profile);
    builder.absorb(&profile, &Part { range: Some(5..9), ..Part::default() });
    let copy = builder.snapshot();
    let functions: Vec<_> = copy.frames.iter().map(|frame| frame.function).collect();
    assert_eq!(functions, [FunctionId(1)]);
    assert_eq!(&copy[copy[FunctionId(1)].name], "1");
}
