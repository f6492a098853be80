//! Keeps names apart that would become equal once their private parts are gone.

use hashbrown::HashMap;

#[derive(Default)]
pub(super) struct DistinctNames {
    /// By original name.
    given: HashMap<String, String>,
    /// By given name: how many original names have asked for it.
    uses: HashMap<String, usize>,
}

impl DistinctNames {
    /// `short` for the first name that asks for it, and `numbered(2)` and so on for the others.
    pub fn give(
        &mut self,
        original: &str,
        short: &str,
        numbered: impl Fn(usize) -> String,
    ) -> String {
        if let Some(name) = self.given.get(original) {
            return name.clone();
        }
        let mut name = short.to_owned();
        while self.uses.contains_key(&name) {
            let uses = self.uses.entry_ref(short).or_default();
            *uses += 1;
            name = numbered(*uses);
        }
        self.uses.insert(name.clone(), 1);
        self.given.insert(original.into(), name.clone());
        name
    }
}
