use flamewatch_profile::Column;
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
}
