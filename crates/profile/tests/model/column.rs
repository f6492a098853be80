use flamewatch_profile::{Column, Packed};
use proptest::prelude::*;

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

    #[test]
    fn behaves_as_a_vector_and_clones_keep_their_rows(
        steps in prop::collection::vec((0..3000usize, 0..3000usize, any::<prop::sample::Index>()), 1..8)
    ) {
        let (mut column, mut twin, mut next) = (Column::default(), Vec::new(), 0usize);
        for (pushed, dropped, probe) in steps {
            let (snapshot, before) = (column.clone(), twin.clone());
            for value in next..next + pushed {
                column.push(2 * value);
                twin.push(2 * value);
            }
            next += pushed;
            column.drop_front(dropped);
            twin.drain(..dropped.min(twin.len()));
            let at = probe.index(twin.len() + 1);
            if let Some(value) = twin.get_mut(at) {
                *value |= 1;
                column.set(at, *value);
                prop_assert_eq!(column.partition_point(|row| row < value), at);
            }
            prop_assert_eq!(column.get(at), twin.get(at));
            prop_assert!(column.range(at..usize::MAX).eq(&twin[at..]));
            prop_assert!(column.iter().eq(&twin) && snapshot.iter().eq(&before));
            prop_assert_eq!(column.dropped() + column.len(), next);
        }
    }

    #[test]
    fn a_packed_column_holds_what_a_vector_holds(
        steps in prop::collection::vec((0..5000i64, 0..3000usize, 0..=64u32, any::<i64>(), any::<bool>()), 1..6)
    ) {
        let (mut column, mut twin) = (Packed::default(), Vec::<i64>::new());
        for (count, dropped, bits, seed, rises) in steps {
            let (snapshot, before) = (column.clone(), twin.clone());
            let noise = |row: i64| (row.wrapping_mul(seed | 1) as u64).unbounded_shr(64 - bits) as i64;
            let mut rows = Vec::from_iter((0..count).map(|row| seed.wrapping_add(noise(row))));
            if rises {
                rows.sort_unstable();
            }
            column.extend_from_slice(&rows);
            twin.extend(rows);
            prop_assert!(column.starts_with(&snapshot));
            column.drop_front(dropped);
            twin.drain(..dropped.min(twin.len()));
            prop_assert!(column.iter().eq(twin.clone()) && snapshot.iter().eq(before));
            prop_assert!((0..twin.len()).all(|row| column.at(row) == twin[row]));
            prop_assert_eq!((column.first(), column.last()), (twin.first().copied(), twin.last().copied()));
            let (middle, mut runs) = (twin.len() / 3..twin.len() / 2, Vec::new());
            column.each_run(middle.clone(), |run| runs.extend_from_slice(run));
            prop_assert_eq!(&runs[..], &twin[middle]);

            let mut sorted = twin.clone();
            sorted.sort_unstable();
            let packed = Packed::from_iter(sorted.clone());
            for &probe in sorted.iter().step_by(701).chain(sorted.last()) {
                prop_assert_eq!(packed.partition_point(|it| it <= probe), sorted.partition_point(|&it| it <= probe));
            }
        }
    }
}
