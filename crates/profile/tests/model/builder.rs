use std::collections::HashMap;

use flamewatch_profile::*;
use proptest::collection::vec;
use proptest::prelude::*;

/// A time, a stack, a set of tags and two weights.
type Row = (Time, u32, u32, [i64; 2]);

fn rows_of(mut samples: Samples) -> Vec<Row> {
    samples.sort();
    let row = |row: usize| {
        let weights = [0, 1].map(|metric| samples.weights(MetricId(metric)).get(row));
        (samples.times().at(row), samples.stacks().at(row).0, samples.tags().get(row).0, weights)
    };
    (0..samples.len()).map(row).collect()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn stacks_get_the_rows_that_a_plain_map_gives(
        paths in vec((vec(0..3u32, 0..6), prop::bool::weighted(0.1)), 0..40)
    ) {
        let (mut builder, mut twin) = (Builder::default(), HashMap::new());
        for (path, resumes) in paths {
            if resumes {
                builder = Builder::resume(builder.snapshot());
            }
            let expected = path.iter().fold(0, |parent, &frame| {
                let next = twin.len() as u32 + 1;
                *twin.entry((parent, frame)).or_insert(next)
            });
            prop_assert_eq!(builder.stack_of(path.into_iter().map(FrameId)).0, expected);
            prop_assert_eq!(builder.profile().stacks.len(), twin.len() + 1);
        }
    }

    #[test]
    fn samples_added_by_column_equal_those_added_by_row(
        runs in vec((0..2u32, 1..400usize, vec((0..9i64, 0..9u32, 0..2u32, 0..2i64), 0..4)), 0..6)
    ) {
        let (mut by_column, mut by_row) = (Samples::default(), Samples::default());
        for (metric, repeats, rows) in runs {
            let rows = rows.into_iter().flat_map(|row| std::iter::repeat_n(row, repeats));
            let rows = rows.map(|(t, stack, tags, weight)| (t, StackId(stack), TagsId(tags), weight));
            for (time, stack, tags, weight) in rows.clone() {
                by_row.push(time, stack, &[(MetricId(metric), weight)], tags);
            }
            let (times, stacks, tags, weights): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = rows.collect();
            by_column.extend(&times, &vec![0; times.len()], &stacks, &[(MetricId(metric), weights)], &tags);
        }
        prop_assert_eq!(rows_of(by_column), rows_of(by_row));
    }
}

#[test]
fn growth_is_stopped_at_its_limit_and_only_within_limited() {
    use flamewatch_profile::growth::{Growth, limited};

    let build = |depth: usize, name: &str, processes: usize| {
        let mut builder = Builder::default();
        let frame = builder.named_frame(name, FunctionKind::Native, None);
        // Rows that are there already count once.
        for _ in 0..2 {
            builder.stack_of(std::iter::repeat_n(frame, depth));
        }
        (0..processes).for_each(|_| _ = builder.add_process(None, ""));
    };
    assert_eq!(limited(|_| 4, || build(4, "main", 4)), Ok(()));
    assert_eq!(limited(|_| 4, || build(5, "main", 4)), Err(Growth::StackRows));
    assert_eq!(limited(|_| 4, || build(4, "parse", 4)), Err(Growth::NameBytes));
    assert_eq!(limited(|_| 4, || build(4, "main", 5)), Err(Growth::Tracks));
    build(5, "parse", 5);
}
