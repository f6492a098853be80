//! The string table.

use std::ops::Index;
use std::sync::Arc;

use crate::StringId;

const PAGE: usize = 512;

/// Strings packed into pages that clones share. Row 0 is the empty string.
#[derive(Clone, Debug)]
pub struct Strings {
    sealed: Vec<Arc<Page>>,
    tail: Page,
}

#[derive(Clone, Debug, Default)]
struct Page {
    text: String,
    ends: Vec<usize>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { sealed: Vec::new(), tail: Page { text: String::new(), ends: vec![0] } }
    }
}

impl Strings {
    pub fn count(&self) -> usize {
        self.sealed.len() * PAGE + self.tail.ends.len()
    }

    /// Appends without looking for an equal string; [`crate::Builder::string`] looks.
    pub fn push(&mut self, text: &str) -> StringId {
        if self.tail.ends.len() == PAGE {
            self.tail.text.shrink_to_fit();
            self.sealed.push(Arc::new(std::mem::take(&mut self.tail)));
        }
        self.tail.text.push_str(text);
        self.tail.ends.push(self.tail.text.len());
        StringId::new(self.count() - 1)
    }

    pub fn bytes(&self) -> usize {
        self.sealed.iter().map(|page| page.text.len()).sum::<usize>()
            + self.tail.text.len()
            + self.count() * size_of::<usize>()
    }
}

impl Index<StringId> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, id: StringId) -> &str {
        let page = self.sealed.get(id.index() / PAGE).map_or(&self.tail, |page| page);
        let row = id.index() % PAGE;
        let start = row.checked_sub(1).map_or(0, |before| page.ends[before]);
        &page.text[start..page.ends[row]]
    }
}
