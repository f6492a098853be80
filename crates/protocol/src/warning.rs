//! What is missing or wrong in a profile.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WarningInfo {
    /// A stable name in snake case, such as `truncated_stacks`.
    pub kind: String,
    pub count: u64,
    /// The cause and, if there is one, the cure.
    pub message: String,
    /// How much of the default metric it touches, from 0 to 1, if that can be measured.
    pub share: Option<f64>,
    /// The runtime whose functions have no names.
    pub runtime: Option<String>,
    /// Where it is, largest first, without the minor ones.
    pub libraries: Vec<LibraryShare>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LibraryShare {
    pub name: String,
    /// Empty if unknown.
    pub build_id: String,
    /// Of the whole profile.
    pub share: f64,
}

impl WarningInfo {
    pub const MINOR_SHARE: f64 = 0.01;

    /// A minor warning is shown only to those who ask for all.
    pub fn is_minor(&self) -> bool {
        self.share.is_some_and(|share| share < Self::MINOR_SHARE)
    }

    /// Such as `24% of the profile, in libz.so 20%, libm.so 4.0%`, or else the count.
    pub fn extent(&self) -> String {
        let Some(share) = self.share else { return self.count.to_string() };
        let whole = Self::percent(share);
        let place = |library: &LibraryShare| match Self::percent(library.share) {
            part if part == whole => library.name.clone(),
            part => format!("{} {part}", library.name),
        };
        match self.libraries.iter().map(place).collect::<Vec<_>>().join(", ") {
            places if places.is_empty() => format!("{whole} of the profile"),
            places => format!("{whole} of the profile, in {places}"),
        }
    }

    pub fn percent(share: f64) -> String {
        match 100.0 * share {
            ..0.05 => "<0.1%".into(),
            percent @ ..9.95 => format!("{percent:.1}%"),
            percent => format!("{percent:.0}%"),
        }
    }
}
