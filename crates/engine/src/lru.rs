//! Tiny caches that evict the least recently used value.

use std::sync::Arc;

/// Newest last. Keys are compared, not hashed, since there are so few.
pub struct Lru<K, V, const SIZE: usize>(Vec<(K, V)>);

/// A cache of values that are shared and never change.
pub type SharedLru<K, V, const SIZE: usize> = Lru<K, Arc<V>, SIZE>;

impl<K, V, const SIZE: usize> Default for Lru<K, V, SIZE> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq, V, const SIZE: usize> Lru<K, V, SIZE> {
    pub fn slot(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let known =
            self.0.extract_if(.., |(known, _)| *known == key).next().map(|(_, value)| value);
        // The oldest goes before the new one is made, so that memory peaks lower.
        self.0.drain(..(self.0.len() + 1).saturating_sub(SIZE));
        &mut self.0.push_mut((key, known.unwrap_or_else(make))).1
    }

    /// Newest first.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.0.iter_mut().rev().map(|(key, value)| (&*key, value))
    }
}

impl<K: PartialEq, V, const SIZE: usize> SharedLru<K, V, SIZE> {
    pub fn get_or_make(&mut self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        self.slot(key, || Arc::new(make())).clone()
    }
}
