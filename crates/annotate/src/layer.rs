//! Turns `tracing`'s spans and events into labels, tags and markers.

use std::cell::RefCell;
use std::fmt::{Debug, Write};

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::{CategoryPair, Label, Tag, end_async_slice, id_of, system};

/// A span is a label while it is entered. One that is entered more than once, as a future's is,
/// is also an async slice over its whole life. An event is a marker.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    tags: Vec<&'static str>,
    category: Option<fn(&Metadata<'_>) -> Option<CategoryPair>>,
}

struct Life {
    start: u64,
    entries: u64,
    tags: Vec<(&'static str, String)>,
}

thread_local! {
    static ENTERED: RefCell<Vec<(Label<'static>, Vec<Tag<'static>>)>> = RefCell::default();
}

impl Layer {
    /// While a span with this field is entered, samples carry the field as a tag.
    pub fn with_tag(mut self, field: &'static str) -> Self {
        self.tags.push(field);
        self
    }

    /// Without it, samples keep the category of their code.
    pub fn with_categories(self, category: fn(&Metadata<'_>) -> Option<CategoryPair>) -> Self {
        Self { category: Some(category), ..self }
    }

    fn category_of(&self, span: &Metadata<'_>) -> Option<CategoryPair> {
        self.category.and_then(|category| category(span))
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let mut life = Life { start: system::now(), entries: 0, tags: Vec::new() };
        attributes.record(&mut Chosen { fields: &self.tags, tags: &mut life.tags });
        span.extensions_mut().replace(life);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        if let Some(life) = span.extensions_mut().get_mut::<Life>() {
            values.record(&mut Chosen { fields: &self.tags, tags: &mut life.tags });
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let mut tags = Vec::new();
        if let Some(life) = span.extensions_mut().get_mut::<Life>() {
            life.entries += 1;
            tags.extend(life.tags.iter().map(|(key, value)| crate::tag(key, value)));
        }
        let label = crate::label(span.name(), self.category_of(span.metadata()));
        _ = ENTERED.try_with(|entered| entered.borrow_mut().push((label, tags)));
    }

    fn on_exit(&self, _: &Id, _: Context<'_, S>) {
        _ = ENTERED.try_with(|entered| drop(entered.borrow_mut().pop()));
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(span) = context.span(&id) else { return };
        if let Some(life) = span.extensions().get::<Life>().filter(|life| life.entries > 1) {
            let category = id_of(self.category_of(span.metadata()));
            end_async_slice(span.name().as_bytes(), category, life.start);
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if crate::is_recording() {
            let mut text = String::new();
            event.record(&mut |field: &Field, value: &dyn Debug| {
                _ = match field.name() {
                    "message" => write!(text, "{value:?} "),
                    name => write!(text, "{name}={value:?} "),
                };
            });
            crate::marker(if text.is_empty() { event.metadata().name() } else { text.trim_end() });
        }
    }
}

struct Chosen<'a> {
    fields: &'a [&'static str],
    tags: &'a mut Vec<(&'static str, String)>,
}

impl Visit for Chosen<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if self.fields.contains(&field.name()) {
            self.tags.retain(|&(key, _)| key != field.name());
            self.tags.push((field.name(), format!("{value:?}")));
        }
    }
}
