//! The open profiles. A recording is one of them, and is replaced by each of its snapshots.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use flamewatch_engine::{Cancellation, Engine};
use flamewatch_profile::Profile;
use flamewatch_protocol::control::{OpenProfile, ProfileId, Push};
use flamewatch_protocol::{Answer, Query};
use parking_lot::Mutex;

use crate::allocator;
use crate::code::Trust;
use crate::failure::Failure;
use crate::state::broadcast::Broadcast;

pub struct OpenProfiles {
    table: Mutex<Table>,
    broadcast: Arc<Broadcast>,
}

#[derive(Default)]
struct Table {
    open: BTreeMap<ProfileId, Open>,
    last_id: ProfileId,
}

#[derive(Clone)]
pub struct Open {
    pub listing: OpenProfile,
    pub profile: Arc<Profile>,
    pub trust: Arc<Trust>,
    /// Each is taken out while it answers, so that a panic leaves no half-built cache behind.
    engines: Arc<[Mutex<Option<Engine>>; Engine::PER_PROFILE]>,
}

impl OpenProfiles {
    pub fn new(broadcast: Arc<Broadcast>) -> Self {
        Self { table: Mutex::default(), broadcast }
    }

    /// The name that [`Self::add`] would give it.
    pub fn distinct_name(&self, name: String) -> String {
        self.table.lock().distinct_name(name)
    }

    pub fn add(&self, name: String, profile: Arc<Profile>, live: bool) -> ProfileId {
        let mut table = self.table.lock();
        table.last_id += 1;
        let (id, name) = (table.last_id, table.distinct_name(name));
        let listing = OpenProfile { id, name, live, generation: 0 };
        let trust = Trust::new(live).into();
        table.open.insert(id, Open { listing, profile, trust, engines: Arc::default() });
        self.broadcast.publish(table.listing());
        id
    }

    pub fn update(&self, id: ProfileId, snapshot: Arc<Profile>, live: bool) {
        let mut table = self.table.lock();
        if let Some(open) = table.open.get_mut(&id) {
            open.profile = snapshot;
            open.listing.live = live;
            open.listing.generation += 1;
            self.broadcast.publish(table.listing());
        }
    }

    pub fn close(&self, id: ProfileId) -> Result<(), Failure> {
        // This clone outlives the lock, so a large profile is freed without holding others up.
        let open = self.get(id)?;
        if open.listing.live {
            let message = "This profile is still being recorded. Stop the recording first.";
            return Err(Failure::Conflict(message.into()));
        }
        let mut table = self.table.lock();
        table.open.remove(&id);
        self.broadcast.publish(table.listing());
        drop((table, open));
        allocator::give_back_memory();
        Ok(())
    }

    pub fn get(&self, id: ProfileId) -> Result<Open, Failure> {
        let open = self.table.lock().open.get(&id).cloned();
        open.ok_or_else(|| Failure::Missing(format!("No profile {id} is open.")))
    }

    pub fn list(&self) -> Vec<OpenProfile> {
        self.table.lock().list()
    }

    /// Builds the first call tree, which a page would only ask for once it has the summary.
    pub fn prepare_first_view(&self, id: ProfileId) {
        let query = Query::Totals { filter: Default::default() };
        self.answer(id, &query, &Cancellation::default()).ok();
    }

    /// Blocks while an engine works, and while it works on other queries of the kind.
    pub fn answer(
        &self,
        id: ProfileId,
        query: &Query,
        cancellation: &Cancellation,
    ) -> Result<Answer, String> {
        let is_wanted = || (!cancellation.is_cancelled()).then_some(()).ok_or("Cancelled.");
        let engines = self.get(id).map_err(|failure| failure.to_string())?.engines;
        let mut slot = engines[Engine::index_for(query)].lock();
        is_wanted()?;
        let mut engine = slot.take().unwrap_or_default();
        engine.set_cancellation(cancellation.clone());
        // Taken under the lock, so that the engine never sees an older snapshot after a newer one.
        let answer = engine.answer_among(id, |id| Some(self.get(id).ok()?.profile), query);
        *slot = Some(engine);
        is_wanted()?;
        answer
    }
}

impl Table {
    /// While `app` is open, the next is `app (2)`, and while that is open too, `app (3)`.
    fn distinct_name(&self, mut name: String) -> String {
        let taken: HashSet<&str> = self.open.values().map(|it| it.listing.name.as_str()).collect();
        let numbered = name.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
        let numbered =
            numbered.and_then(|(stem, number)| Some((stem, number.parse::<u16>().ok()?)));
        let (stem, number) = numbered.unwrap_or((&name, 1));
        let (stem, mut number) = (stem.to_owned(), u32::from(number));
        while taken.contains(name.as_str()) {
            number += 1;
            name = format!("{stem} ({number})");
        }
        name
    }

    fn list(&self) -> Vec<OpenProfile> {
        self.open.values().map(|open| open.listing.clone()).collect()
    }

    fn listing(&self) -> Push {
        Push::Profiles { profiles: self.list() }
    }
}
