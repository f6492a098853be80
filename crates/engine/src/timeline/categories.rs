//! The categories that slices and markers use, kept up from the new ones alone.

use std::collections::BTreeSet;

use flamewatch_profile::{CategoryId, Classifier, Column, Lane, PairId, Profile};
use hashbrown::HashMap;

use super::events::marker_pair;

/// By thread, then by lane and row; `None` is the markers.
#[derive(Default)]
pub struct EventCategories(HashMap<(usize, Option<(Lane, usize)>), Uses>);

/// Events are counted from the row's first ever, so that the counts hold while a ring turns.
#[derive(Default)]
struct Uses {
    seen: usize,
    /// The last event of each category.
    last: Vec<(PairId, usize)>,
}

impl EventCategories {
    pub fn update(&mut self, profile: &Profile, classifier: &Classifier) -> Vec<CategoryId> {
        let mut pairs = BTreeSet::new();
        for (id, thread) in profile.threads.iter().enumerate() {
            for lane in Lane::ALL {
                for (depth, row) in thread.rows(lane).iter().enumerate() {
                    let uses = self.0.entry((id, Some((lane, depth)))).or_default();
                    pairs.extend(uses.update(row, |slice| classifier.of_stack(slice.stack)));
                }
            }
            if !thread.markers.is_empty() {
                let uses = self.0.entry((id, None)).or_default();
                pairs.extend(uses.update(&thread.markers, |marker| marker_pair(profile, marker)));
            }
        }
        pairs.into_iter().map(|pair| profile.categories.category(pair)).collect()
    }
}

impl Uses {
    fn update<T>(
        &mut self,
        row: &Column<T>,
        pair_of: impl Fn(&T) -> PairId,
    ) -> impl Iterator<Item = PairId> {
        self.seen = self.seen.max(row.dropped());
        row.range(self.seen - row.dropped()..row.len()).map(pair_of).for_each(|pair| {
            match self.last.iter_mut().find(|(known, _)| *known == pair) {
                Some((_, last)) => *last = self.seen,
                None => self.last.push((pair, self.seen)),
            }
            self.seen += 1;
        });
        self.last.retain(|&(_, last)| last >= row.dropped());
        self.last.iter().map(|&(pair, _)| pair)
    }
}
