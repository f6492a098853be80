//! One field of the view, as a signal of its own.

use std::ops::Deref;

use leptos::prelude::*;

use crate::view::View;

/// Its readers wake only when this field changes. Do not read it while the view is being written.
pub struct ViewField<T: Send + Sync + 'static> {
    view: RwSignal<View>,
    value: Memo<T>,
    write: fn(&mut View, T),
}

impl<T: Clone + PartialEq + Send + Sync> ViewField<T> {
    pub fn new(view: RwSignal<View>, read: fn(&View) -> &T, write: fn(&mut View, T)) -> Self {
        Self { view, value: Memo::new(move |_| read(&view.read()).clone()), write }
    }

    pub fn set(self, value: T) {
        (self.write)(&mut self.view.write(), value);
    }
}

impl<T: Send + Sync> Deref for ViewField<T> {
    type Target = Memo<T>;

    fn deref(&self) -> &Memo<T> {
        &self.value
    }
}

impl<T: Send + Sync> Clone for ViewField<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Send + Sync> Copy for ViewField<T> {}
