//! A tiny cache of the values last used.

use std::sync::Arc;

/// Newest last. Keys are compared, not hashed, since there are so few.
pub struct Recent<K, V, const SIZE: usize>(Vec<(K, Arc<V>)>);

impl<K, V, const SIZE: usize> Default for Recent<K, V, SIZE> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq, V, const SIZE: usize> Recent<K, V, SIZE> {
    pub fn get_or_make(&mut self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let known =
            self.0.extract_if(.., |(known, _)| *known == key).next().map(|(_, value)| value);
        // The oldest goes before the new one is made, so that memory peaks lower.
        self.0.drain(..(self.0.len() + 1).saturating_sub(SIZE));
        let value = known.unwrap_or_else(|| Arc::new(make()));
        self.0.push((key, value.clone()));
        value
    }
}
