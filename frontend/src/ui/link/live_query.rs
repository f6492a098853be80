//! The answer to a query that keeps changing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{Answer, Query};
use futures_util::future::{AbortHandle, abortable};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::{Link, LinkState};

/// A query, and the generation of the profile that it is about.
type Asked = (Query, u64);

const RECENT: usize = 4;
/// How long a request may go on once its query has changed. Quicker ones finish, so that a drag
/// shows its course. It doubles each time, so that a query that never rests is answered too.
const CANCEL_AFTER: Duration = Duration::from_millis(300);

/// Asks again when the query changes or the profile grows. One request is in flight at a time and
/// the newest query goes next, so a slow answer never builds a queue. A slow request is cancelled
/// when its query changes, and any request when its component goes. A hidden tab lets the profile
/// grow without asking.
pub struct LiveQuery<T: 'static> {
    query: Memo<Option<Query>>,
    answered: RwSignal<Option<Query>>,
    answer: RwSignal<Option<Arc<T>>>,
    /// Of the last answer.
    generation: RwSignal<Option<u64>>,
    /// The last few answers, each with its query and generation, so that going back asks nothing.
    recent: StoredValue<VecDeque<(Asked, Arc<T>)>>,
}

/// When a query is asked again while its profile grows.
#[derive(Clone, Copy)]
enum Growth {
    AtOnce,
    Paced(Duration),
    /// Once another query has been answered for a new generation.
    After(RwSignal<Option<u64>>),
}

impl<T> Clone for LiveQuery<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for LiveQuery<T> {}

impl<T: TryFrom<Answer> + Send + Sync> LiveQuery<T> {
    /// While `query` gives `None`, nothing is asked and the last answer stays.
    pub fn new(
        profile: ProfileId,
        query: impl Fn() -> Option<Query> + Send + Sync + 'static,
    ) -> Self {
        Self::start(profile, Growth::AtOnce, query)
    }

    /// The same, but a profile that grows is asked about only once in each `pace`.
    pub fn paced(
        profile: ProfileId,
        pace: Duration,
        query: impl Fn() -> Option<Query> + Send + Sync + 'static,
    ) -> Self {
        Self::start(profile, Growth::Paced(pace), query)
    }

    /// For a query that is made from `leader`'s answer, and would else be asked twice as it grows.
    pub fn after<L: Send + Sync>(
        leader: LiveQuery<L>,
        profile: ProfileId,
        query: impl Fn() -> Option<Query> + Send + Sync + 'static,
    ) -> Self {
        Self::start(profile, Growth::After(leader.generation), query)
    }

    fn start(
        profile: ProfileId,
        growth: Growth,
        query: impl Fn() -> Option<Query> + Send + Sync + 'static,
    ) -> Self {
        let link = expect_context::<Link>();
        let live = Self {
            query: Memo::new(move |_| query()),
            answered: RwSignal::new(None),
            answer: RwSignal::new(None),
            generation: RwSignal::new(None),
            recent: StoredValue::default(),
        };
        let generation = Memo::new(move |last: Option<&Option<u64>>| {
            if let Some(&Some(last)) = last.filter(|_| link.is_hidden.get()) {
                return Some(last);
            }
            let profiles = link.profiles.read();
            let of = |id| Some(profiles.iter().find(|open| open.id == id)?.generation + 1);
            // A comparison is also out of date when another of its profiles grows or is closed.
            let query = live.query.read();
            let compared = query.iter().filter_map(|query| query.filter()?.compare.as_ref());
            let others: u64 = compared.flat_map(|it| it.profiles()).filter_map(of).sum();
            let own = match growth {
                Growth::After(leader) => of(profile).and(leader.get())?,
                _ => of(profile)?,
            };
            (link.state.get() == LinkState::Online).then_some(own + others)
        });
        let generation = match growth {
            Growth::Paced(pace) => slowed(generation, pace),
            _ => generation,
        };
        let in_flight = RwSignal::new(None::<InFlight>);
        let cancel_after = StoredValue::new(CANCEL_AFTER);
        Effect::new(move |asked: Option<Option<Asked>>| {
            let (asked, wanted) = (asked.flatten(), live.query.get().zip(generation.get()));
            if let Some(flight) = &*in_flight.read() {
                let is_superseded =
                    asked.as_ref().map(|it| &it.0) != wanted.as_ref().map(|it| &it.0);
                if !is_superseded || !flight.is_overdue.get() {
                    return asked;
                }
                flight.request.abort();
                return None;
            }
            if let Some(query) = wanted.clone().filter(|it| wanted != asked && !live.recall(it)) {
                let (received, request) = abortable(live.receive(link, profile, query));
                *in_flight.write_untracked() =
                    Some(InFlight::new(request, cancel_after.get_value()));
                spawn_local(async move {
                    let is_answered = received.await.is_ok();
                    cancel_after.try_update_value(|it| {
                        *it = if is_answered { CANCEL_AFTER } else { *it * 2 }
                    });
                    in_flight.try_set(None);
                });
            }
            wanted
        });
        live
    }

    /// Says whether the answer was still known.
    fn recall(self, asked: &Asked) -> bool {
        let known = self.recent.with_value(|all| all.iter().find(|it| it.0 == *asked).cloned());
        let Some(((query, _), answer)) = known else { return false };
        self.answer.set(Some(answer));
        self.answered.set(Some(query));
        true
    }

    /// The component may be gone by the time that the answer comes.
    async fn receive(self, link: Link, profile: ProfileId, asked: Asked) {
        let (query, generation) = asked.clone();
        match link.ask(profile, query.clone()).await {
            Some(Ok(answer)) => {
                let answer = T::try_from(answer).ok().map(Arc::new);
                if let Some(answer) = answer.clone().filter(|_| is_recalled(&query)) {
                    self.recent.try_update_value(|recent| {
                        recent.truncate(RECENT - 1);
                        recent.push_front((asked, answer));
                    });
                }
                self.answer.try_set(answer);
            }
            Some(Err(error)) if !self.answer.is_disposed() => link.report(error),
            _ => return,
        }
        self.answered.try_set(Some(query));
        self.generation.try_set(Some(generation));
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

impl Link {
    /// Asks once, for what a click needs to know.
    pub async fn answer<T: TryFrom<Answer>>(self, profile: ProfileId, query: Query) -> Option<T> {
        self.ask(profile, query).await?.map_err(|error| self.report(error)).ok()?.try_into().ok()
    }
}

/// Those that the flame graph's view asks. Their answers are small.
fn is_recalled(query: &Query) -> bool {
    matches!(
        query,
        Query::Flame { .. } | Query::Totals { .. } | Query::Node { .. } | Query::Tracks { .. }
    )
}

/// Follows `source` at once, and then not again for `pace`.
fn slowed(source: Memo<Option<u64>>, pace: Duration) -> Memo<Option<u64>> {
    let is_resting = RwSignal::new(false);
    let slowed = Memo::new(move |last: Option<&Option<u64>>| match last {
        Some(&Some(last)) if is_resting.get() => Some(last),
        _ => source.get(),
    });
    Effect::new(move || {
        slowed.track();
        is_resting.set(true);
        set_timeout(move || _ = is_resting.try_set(false), pace);
    });
    slowed
}

/// A request under way. Dropping it cancels the request.
struct InFlight {
    request: AbortHandle,
    is_overdue: ArcRwSignal<bool>,
    timer: Option<TimeoutHandle>,
}

impl InFlight {
    fn new(request: AbortHandle, cancel_after: Duration) -> Self {
        let is_overdue = ArcRwSignal::new(false);
        let overdue = is_overdue.clone();
        let timer = set_timeout_with_handle(move || overdue.set(true), cancel_after).ok();
        Self { request, is_overdue, timer }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.request.abort();
        self.timer.inspect(TimeoutHandle::clear);
    }
}
