//! How a recording says what threads wait on, and who keeps them waiting.
//!
//! A waiter's rows in the metric `blocked` and its holder's rows in `caused` name the same lock in
//! their tag `waits-on`. The holder's rows are written while the wait lasts, or as it ends.

use crate::{Marker, Metric, Profile, StringId, Tag, TagsId, ThreadId, Time};

impl Metric {
    pub const CAUSED: &str = "caused";
}

impl Tag {
    pub const WAITS_ON: &str = "waits-on";
}

impl Marker {
    pub const DEADLOCK: &str = "Deadlock";
}

impl Profile {
    pub fn wait_target(&self, tags: TagsId) -> Option<StringId> {
        self[tags].iter().find(|tag| &self[tag.key] == Tag::WAITS_ON).map(|tag| tag.value)
    }

    /// When the thread was found in a deadlock, if that is the last that is known of it.
    pub fn deadlocked_at(&self, thread: ThreadId) -> Option<Time> {
        let marker = self[thread].markers.last()?;
        (self.frame_name(marker.frame) == Marker::DEADLOCK).then_some(marker.time)
    }
}
