//! The built-in categories, and those that a file defines.

use hashbrown::HashMap;

include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairInfo {
    pub category: Category,
    /// The position among its category's subcategories; 0 is the default.
    pub subcategory: u8,
    pub label: &'static str,
}

/// A category and subcategory: a [`CategoryPair`]'s id, or one that the profile defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PairId(pub u16);

/// A position in one profile's list of categories, which starts with [`Category::ALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CategoryId(pub u16);

impl From<CategoryPair> for PairId {
    fn from(pair: CategoryPair) -> Self {
        Self(pair as u16)
    }
}

impl From<Category> for CategoryId {
    fn from(category: Category) -> Self {
        Self(category as u16)
    }
}

/// One profile's categories. An id that it does not know reads as Other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Categories {
    /// Label and colour name.
    categories: Vec<(String, String)>,
    /// Row `n` has the id `ID_LIMIT + n`.
    defined: Vec<(CategoryId, String)>,
    category_ids: HashMap<(String, String), CategoryId>,
    pair_ids: HashMap<(CategoryId, String), PairId>,
}

impl Default for Categories {
    fn default() -> Self {
        let named = |c: Category| (c.label().to_owned(), c.color().to_owned());
        let pair_key = |info: PairInfo| (info.category.into(), info.label.to_owned());
        Self {
            categories: Category::ALL.map(named).into(),
            defined: Vec::new(),
            category_ids: Category::ALL.map(|c| (named(c), c.into())).into(),
            pair_ids: CategoryPair::ALL.map(|pair| (pair_key(pair.info()), pair.into())).into(),
        }
    }
}

impl Categories {
    /// Finds or defines a pair. An empty `color` leaves the hue to the dashboard, and an empty
    /// `subcategory` means the default.
    pub fn pair(&mut self, category: &str, color: &str, subcategory: &str) -> PairId {
        let subcategory = if subcategory.is_empty() { "Other" } else { subcategory };
        let known = self.category_ids.get(&(category.to_owned(), color.to_owned()));
        let known = known.and_then(|&id| self.pair_ids.get(&(id, subcategory.to_owned()))).copied();
        known.unwrap_or_else(|| self.define(category, color, subcategory))
    }

    /// Takes the next id even if the pair is known, so that replaying [`Self::defined`] restores
    /// the same ids. When ids run out, the pair is Other.
    pub fn define(&mut self, category: &str, color: &str, subcategory: &str) -> PairId {
        // The last id is left for callers that need one that is no pair's.
        let next = u16::try_from(usize::from(ID_LIMIT) + self.defined.len());
        let Some(id) = next.ok().filter(|&id| id < u16::MAX) else {
            return CategoryPair::Other.into();
        };
        let key = (category.to_owned(), color.to_owned());
        let category = *self.category_ids.entry(key.clone()).or_insert_with(|| {
            self.categories.push(key);
            CategoryId(self.categories.len() as u16 - 1)
        });
        self.defined.push((category, subcategory.into()));
        self.pair_ids.entry((category, subcategory.into())).or_insert(PairId(id));
        PairId(id)
    }

    /// The category, colour and subcategory of each pair that is not built in, by id.
    pub fn defined(&self) -> impl ExactSizeIterator<Item = (&str, &str, &str)> {
        self.defined.iter().map(|(id, label)| (self.label(*id), self.color(*id), label.as_str()))
    }

    pub fn count(&self) -> usize {
        self.categories.len()
    }

    pub fn category(&self, pair: PairId) -> CategoryId {
        self.lookup(pair).0
    }

    pub fn subcategory_label(&self, pair: PairId) -> &str {
        self.lookup(pair).1
    }

    pub fn label(&self, category: CategoryId) -> &str {
        &self.categories[usize::from(category.0)].0
    }

    pub fn color(&self, category: CategoryId) -> &str {
        &self.categories[usize::from(category.0)].1
    }

    /// Files disagree on Idle's colour, so its label decides.
    pub fn is_idle(&self, category: CategoryId) -> bool {
        self.label(category) == Category::Idle.label()
    }

    fn lookup(&self, pair: PairId) -> (CategoryId, &str) {
        let defined = pair.0.checked_sub(ID_LIMIT).and_then(|n| self.defined.get(usize::from(n)));
        if let Some((category, label)) = defined {
            return (*category, label);
        }
        let info = CategoryPair::from_id(pair.0).unwrap_or(CategoryPair::Other).info();
        (info.category.into(), info.label)
    }
}
