//! Makes a filter permanent: the result's whole call tree is the one that the filter shows.

use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::*;
use flamewatch_protocol::{Filter, NodeKey, Transform};

use super::narrow::{change_slices, copy_samples, narrowed};
use crate::calls::nodes::{CallNode, CallNodes, DROPPED};
use crate::calls::{Cache, labels};
use crate::scope::Scope;
use crate::search::Search;

/// A slice cannot be left out or moved without changing its parent's self time, so a filter that
/// would do so gets samples of this metric instead.
const SELF_TIME: &str = "self time";

/// Stacks keep their lines and addresses unless a transform changes frames.
pub fn on_screen(profile: &Profile, filter: &Filter) -> Profile {
    let merged = filter.merge_kernel.then(|| profile.with_kernel_slices_merged());
    let profile = merged.as_ref().unwrap_or(profile);
    let mut search = Search::default();
    search.update(profile, &filter.search, filter.regex);
    // Leaving samples out would move a peak, and part frees from their allocations.
    let threads = Scope::new(profile, filter, &search).threads;
    let profile = &*profile.with_memory_fixed(&threads, filter.range.as_ref());
    let scope = Scope::new(profile, filter, &search);
    let mut classifier = Classifier::new(profile);
    let nodes = Cache::default().nodes(&scope, &mut classifier);

    let is_selected = |id| scope.threads.binary_search(&id).is_ok();
    let mut builder = Builder::resume(narrowed(profile, is_selected, filter.range.as_slice()));
    let shown = shown_stacks(&scope, &classifier, &nodes, &mut builder);
    let is_filtered = |thread: &ThreadId| {
        let mut slices = Lane::ALL.into_iter().flat_map(|lane| profile[*thread].slices(lane));
        !filter.transforms.is_empty()
            || !filter.tags.is_empty()
            || slices.any(|slice| shown[slice.stack.index()].is_none())
    };
    let weighs_slices = scope.metric.is_some_and(|id| profile[id].source != MetricSource::Samples);
    let self_time = (weighs_slices && scope.threads.iter().any(is_filtered))
        .then(|| builder.metric(SELF_TIME, Metric::NANOSECONDS));
    builder.meta().default_metric = self_time.or(scope.metric).unwrap_or_default();

    let is_visible = |pair| !scope.hides(scope.category(pair));
    for &id in &scope.threads {
        let thread = builder.thread(id);
        let stack_of = |stack: StackId| shown[stack.index()];
        let samples = &profile[id].samples;
        let rows = scope.spans(id).into_iter().flat_map(|span| samples.rows_in(&span));
        let rows = rows.filter(|&row| scope.accepts(samples.tags().get(row)));
        thread.samples = copy_samples(samples, rows, stack_of, |tags| tags);
        if let Some(metric) = self_time.filter(|_| filter.tags.is_empty()) {
            for (stack, time, weight) in self_times(&scope, id) {
                if let Some(stack) = stack_of(stack) {
                    thread.samples.push(time, stack, &[(metric, weight)], TagsId::NONE);
                }
            }
            thread.samples.sort();
        }
        change_slices(thread, |slice| {
            let stays = match self_time {
                Some(_) => stack_of(slice.stack).is_some(),
                None => is_visible(classifier.of_stack(slice.stack)),
            };
            stays.then_some(slice)
        });
        let markers = thread.markers.iter().copied();
        thread.markers =
            markers.filter(|m| profile[m.frame].category.is_none_or(is_visible)).collect();
    }
    builder.snapshot()
}

/// Makes only the filter's search permanent, so that stacks keep their frames and lines.
pub fn only_found(profile: &Profile, filter: &Filter) -> Profile {
    let mut search = Search::default();
    search.update(profile, &filter.search, filter.regex);
    if !search.is_active() {
        return profile.clone();
    }
    let scope = Scope::new(profile, filter, &search);
    let nodes = Cache::default().nodes(&scope, &mut Classifier::new(profile));
    let is_found = found_nodes(&search, &nodes);
    let stack_of = |stack: StackId| {
        let node = nodes.of_stack[stack.index()];
        // What a transform drops is left to it, since a dropped slice is not its parent's self time.
        (node == DROPPED || is_found[node as usize]).then_some(stack)
    };
    let mut found = profile.with_memory_fixed(&scope.threads, filter.range.as_ref()).into_owned();
    for thread in found.threads.iter_mut().map(Arc::make_mut) {
        thread.samples = copy_samples(&thread.samples, 0..thread.samples.len(), stack_of, |it| it);
        change_slices(thread, |slice| stack_of(slice.stack).map(|_| slice));
    }
    found
}

/// By node, whether it or one of its callers matches.
fn found_nodes(search: &Search, nodes: &CallNodes) -> Vec<bool> {
    let mut is_found = vec![!search.is_active(); nodes.nodes.len()];
    for (id, node) in nodes.nodes.iter().enumerate().skip(1) {
        is_found[id] = is_found[node.parent as usize] || search.matches_node(node.key);
    }
    is_found
}

/// By stack, the one that stands for it on screen, if any does.
fn shown_stacks(
    scope: &Scope,
    classifier: &Classifier,
    nodes: &CallNodes,
    builder: &mut Builder,
) -> Vec<Option<StackId>> {
    let is_found = found_nodes(scope.search, nodes);
    let only_drops = |t: &Transform| matches!(t, Transform::Drop(_)) || t.slice_name().is_some();
    let mut of_node = vec![StackId::ROOT];
    let changes_frames = !scope.filter.transforms.iter().all(only_drops);
    for &node in nodes.nodes.iter().skip(1).filter(|_| changes_frames) {
        of_node.push(stack_for(builder, of_node[node.parent as usize], node));
    }
    let show = |(stack, &id): (usize, &u32)| {
        let (stack, pair) = (StackId::new(stack), classifier.of_stack(StackId::new(stack)));
        (id != DROPPED && is_found[id as usize] && scope.shows(pair)).then(|| match id {
            _ if !changes_frames => stack,
            0 => StackId::ROOT,
            // A stack keeps the category that it had before the transforms.
            _ => {
                let node = CallNode { category: pair, ..nodes.nodes[id as usize] };
                stack_for(builder, of_node[node.parent as usize], node)
            }
        })
    };
    nodes.of_stack.iter().enumerate().map(show).collect()
}

fn stack_for(builder: &mut Builder, parent: StackId, node: CallNode) -> StackId {
    let profile = builder.profile();
    let inline_depth = match node.inlined && parent != StackId::ROOT {
        true => profile[profile[parent].frame].inline_depth.saturating_add(1),
        false => 0,
    };
    let function = match node.key {
        NodeKey::Function(id) => FunctionId(id),
        key => {
            let (name, library) =
                (labels::name(profile, key).into_owned(), labels::library(profile, key));
            let (name, unnamed) = (builder.string(&name), matches!(key, NodeKey::Unnamed(_)));
            builder.function(Function { name, library, unnamed, ..Function::default() })
        }
    };
    let frame = Frame { category: Some(node.category), inline_depth, ..Frame::of(function) };
    let frame = builder.frame(frame);
    builder.stack(parent, frame)
}

/// The start and length of each stretch in which a slice of this stack is the innermost.
fn self_times(scope: &Scope, thread: ThreadId) -> Vec<(StackId, Time, i64)> {
    let mut edges: Vec<(StackId, Time, i8)> = Vec::new();
    for span in scope.spans(thread) {
        scope.profile.each_self_span(thread, &span, |stack, Range { start, end }, sign| {
            edges.extend([(stack, start, sign), (stack, end, -sign)]);
        });
    }
    edges.sort_unstable();
    // Each stack's edges add up to 0, so no stretch runs from one stack into the next.
    let (mut stretches, mut open) = (Vec::new(), 0i64);
    for (&(stack, start, step), &(_, end, _)) in edges.iter().zip(edges.iter().skip(1)) {
        open += i64::from(step);
        if open > 0 && end > start {
            stretches.push((stack, start, end.saturating_sub(start).saturating_mul(open)));
        }
    }
    stretches
}
