//! The answer to a query that keeps changing.

use std::sync::Arc;

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{Answer, Query};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::{Link, LinkState};

/// Asks again when the query changes or the profile grows. One request is in flight at a time and
/// the newest query goes next, so a slow answer never builds a queue.
pub struct Feed<T: 'static> {
    query: Memo<Option<Query>>,
    answered: RwSignal<Option<Query>>,
    answer: RwSignal<Option<Arc<T>>>,
}

impl<T> Clone for Feed<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Feed<T> {}

impl<T: TryFrom<Answer> + Send + Sync> Feed<T> {
    /// While `query` gives `None`, nothing is asked and the last answer stays.
    pub fn new(
        profile: ProfileId,
        query: impl Fn() -> Option<Query> + Send + Sync + 'static,
    ) -> Self {
        let link = expect_context::<Link>();
        let feed = Self {
            query: Memo::new(move |_| query()),
            answered: RwSignal::new(None),
            answer: RwSignal::new(None),
        };
        let generation = Memo::new(move |_| {
            let generation =
                link.profiles.read().iter().find(|open| open.id == profile)?.generation;
            (link.state.get() == LinkState::Online).then_some(generation)
        });
        let in_flight = RwSignal::new(false);
        Effect::new(move |asked: Option<Option<(Query, u64)>>| {
            let (asked, wanted) = (asked.flatten(), feed.query.get().zip(generation.get()));
            if in_flight.get() {
                return asked;
            }
            if let Some((query, _)) = wanted.clone().filter(|_| wanted != asked) {
                *in_flight.write_untracked() = true;
                spawn_local(async move {
                    feed.receive(link, profile, query).await;
                    in_flight.try_set(false);
                });
            }
            wanted
        });
        feed
    }

    /// The component may be gone by the time that the answer comes.
    async fn receive(self, link: Link, profile: ProfileId, query: Query) {
        match link.ask(profile, query.clone()).await {
            Some(Ok(answer)) => _ = self.answer.try_set(T::try_from(answer).ok().map(Arc::new)),
            Some(Err(error)) if !self.answer.is_disposed() => link.report(error),
            _ => return,
        }
        self.answered.try_set(Some(query));
    }

    /// The last answer, which may be to an earlier query.
    pub fn get(self) -> Option<Arc<T>> {
        self.answer.get()
    }

    /// The answer to the present query, once it has come.
    pub fn current(self) -> Option<Arc<T>> {
        self.get().filter(|_| !self.is_busy())
    }

    pub fn is_busy(self) -> bool {
        self.query.read().is_none() || *self.query.read() != *self.answered.read()
    }

    pub fn has_answered(self, is_it: impl Fn(&Query) -> bool) -> bool {
        self.answered.read().as_ref().is_some_and(is_it)
    }
}
