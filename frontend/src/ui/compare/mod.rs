//! Comparing: choosing the sides, the bar with the verdict, and changes in tables and cards.

mod bar;
mod choice;
mod figures;

pub use bar::{ComparisonBar, PinnedRange};
pub use choice::{CompareMenu, RecordAgain, RunsDialog};
pub use figures::{ChangeFigures, FlameLegend, change_cells, change_headings, paint_change};

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{Filter, Query, Verdict};
use leptos::prelude::*;

use super::link::{Feed, Link};

/// The verdict on the filter's comparison. `None` with no comparison, and until the first answer.
pub fn follow_verdict(profile: ProfileId, filter: Memo<Filter>) -> Memo<Option<Verdict>> {
    let feed = Feed::<Verdict>::new(profile, move || {
        let filter = Filter { search: String::new(), ..filter.get() };
        filter.compare.is_some().then_some(Query::Verdict { filter })
    });
    Memo::new(move |_| {
        filter.read().compare.as_ref()?;
        feed.get().map(|verdict| Verdict::clone(&verdict))
    })
}

fn name_of(link: Link, profile: ProfileId) -> Option<String> {
    link.profiles.read().iter().find(|open| open.id == profile).map(|open| open.name.clone())
}
