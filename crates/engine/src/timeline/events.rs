//! One slice or marker: its row in a table, its self time and its flows.

use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::{self as protocol, EventDetails, EventRef, EventRow, FlowArrow};

use super::runs::length;
use super::skip_while;

const MAX_FLOWS: usize = 100;

pub fn model_lane(lane: protocol::Lane) -> Lane {
    match lane {
        protocol::Lane::User => Lane::User,
        protocol::Lane::Kernel => Lane::Kernel,
        protocol::Lane::Async => Lane::Async,
    }
}

pub fn marker_pair(profile: &Profile, marker: &Marker) -> PairId {
    profile[marker.frame].category.unwrap_or(CategoryPair::Other.into())
}

pub fn event_details(profile: &Profile, classifier: &Classifier, event: EventRef) -> EventDetails {
    let Some(mut row) = event_row(profile, classifier, event) else {
        return EventDetails::default();
    };
    if let Some((lane, depth)) = event.row {
        let rows = profile[ThreadId(event.thread)].rows(model_lane(lane));
        let index = event.index as usize - rows[depth as usize].dropped();
        let within = row.time.start..row.time.end.saturating_add(1);
        row.self_time = SelfTimes::new(profile, rows, &within).get(depth as usize, index);
    }
    let is_here = |end: &FlowEnd| {
        end.thread.0 == event.thread
            && (row.time.start..=row.time.end).contains(&end.time)
            && slice_at(profile, *end) == Some(event)
    };
    let flows = profile.flows.iter().filter_map(|flow| {
        let outgoing = is_here(&flow.from);
        let other = if outgoing { flow.to } else { flow.from };
        (outgoing || is_here(&flow.to)).then(|| FlowArrow {
            name: profile[flow.name].into(),
            outgoing,
            from_time: flow.from.time,
            to_time: flow.to.time,
            other_thread: other.thread.0,
            other: slice_at(profile, other).and_then(|event| event_row(profile, classifier, event)),
        })
    });
    let flows = flows.take(MAX_FLOWS).collect();
    EventDetails { row: Some(row), flows }
}

/// Leaves the self time at 0.
pub fn event_row(profile: &Profile, classifier: &Classifier, event: EventRef) -> Option<EventRow> {
    fn nth<T>(row: &Column<T>, index: u32) -> Option<&T> {
        row.get((index as usize).checked_sub(row.dropped())?)
    }
    let thread = profile.threads.get(event.thread as usize)?;
    let (frame, pair, time, args, unfinished) = match event.row {
        Some((lane, row)) => {
            let slice = nth(thread.rows(model_lane(lane)).get(row as usize)?, event.index)?;
            let pair = classifier.of_stack(slice.stack);
            (profile[slice.stack].frame, pair, slice.start..slice.end, slice.args, slice.unfinished)
        }
        None => {
            let marker = nth(&thread.markers, event.index)?;
            (
                marker.frame,
                marker_pair(profile, marker),
                marker.time..marker.time,
                marker.args,
                false,
            )
        }
    };
    Some(EventRow {
        event,
        name: profile.frame_name(frame).into(),
        category: profile.categories.category(pair).0,
        thread: thread.label(),
        time,
        self_time: 0,
        unfinished,
        args: profile[args].into(),
    })
}

/// The innermost user slice that covers a flow's end.
fn slice_at(profile: &Profile, end: FlowEnd) -> Option<EventRef> {
    let rows = profile[end.thread].rows(Lane::User).iter().enumerate();
    let covering = rows.filter_map(|(depth, row)| {
        let index = row.partition_point(|slice| slice.start <= end.time).checked_sub(1)?;
        let slice = &row[index];
        // A slice that only ends there loses to one that goes on.
        let rank = (slice.end > end.time || slice.start == end.time, depth);
        (slice.end >= end.time).then_some((rank, row.dropped() + index))
    });
    let ((_, depth), index) = covering.max()?;
    Some(EventRef {
        thread: end.thread.0,
        row: Some((protocol::Lane::User, depth as u32)),
        index: index as u32,
    })
}

/// For the slices of a lane that touch a range: their length less their children's in that range.
pub struct SelfTimes(Vec<(usize, Vec<Time>)>);

impl SelfTimes {
    pub fn new(profile: &Profile, rows: &[Column<Slice>], range: &Range<Time>) -> Self {
        Self::counting(profile, rows, range, length)
    }

    /// `counted` gives how much of a slice's time counts.
    pub fn counting(
        profile: &Profile,
        rows: &[Column<Slice>],
        range: &Range<Time>,
        counted: impl Fn(&Range<Time>) -> Time,
    ) -> Self {
        let mut times: Vec<(usize, Vec<Time>)> = Vec::with_capacity(rows.len());
        for (depth, row) in rows.iter().enumerate() {
            let touching = Slice::rows_in(row, range);
            let mut own = Vec::with_capacity(touching.len());
            let mut started = 0;
            for slice in row.range(touching.clone()) {
                let time = counted(&(slice.start..slice.end));
                own.push(time);
                if let Some((depth, index)) =
                    parent_of(profile, &rows[..depth], slice, &mut started)
                    && let (first, parents) = &mut times[depth]
                    && let Some(parent) =
                        index.checked_sub(*first).and_then(|index| parents.get_mut(index))
                {
                    *parent = (*parent - time).max(0);
                }
            }
            times.push((touching.start, own));
        }
        Self(times)
    }

    pub fn get(&self, depth: usize, index: usize) -> Time {
        let (first, times) = &self.0[depth];
        index.checked_sub(*first).and_then(|index| times.get(index)).copied().unwrap_or(0)
    }
}

/// It is in the row just above, unless slices overlap. `started` counts that row's slices that start
/// no later than the last one asked about.
fn parent_of(
    profile: &Profile,
    above: &[Column<Slice>],
    slice: &Slice,
    started: &mut usize,
) -> Option<(usize, usize)> {
    let stack = Some(profile[slice.stack].parent).filter(|&parent| parent != StackId::ROOT)?;
    let has_started = |other: &Slice| other.start <= slice.start;
    let nearest = above.last()?;
    *started = skip_while(nearest, *started..nearest.len(), has_started);
    above.iter().enumerate().rev().find_map(|(depth, row)| {
        let is_nearest = depth + 1 == above.len();
        let count = if is_nearest { *started } else { row.partition_point(has_started) };
        let index = count.checked_sub(1)?;
        (row[index].stack == stack && row[index].end >= slice.end).then_some((depth, index))
    })
}
