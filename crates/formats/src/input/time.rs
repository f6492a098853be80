//! A file's times as nanoseconds, within a range in which any two can be added or subtracted.

use flamewatch_profile::Time;
use serde_json::value::RawValue;

use crate::input::decimal;

/// In the year 2116, counted from 1970.
const LIMIT: Time = Time::MAX / 2;

pub(crate) fn checked(nanoseconds: impl TryInto<Time>) -> Option<Time> {
    nanoseconds.try_into().ok().filter(|time| (-LIMIT..=LIMIT).contains(time))
}

/// Whether it counts from 1970. No machine has been up for as long as 2001 is from then.
pub(crate) fn is_date(time: Time) -> bool {
    time >= 1_000_000_000_000_000_000
}

pub(crate) fn add(time: Time, duration: Time) -> Option<Time> {
    checked(time.checked_add(duration)?)
}

pub(crate) fn from_seconds(text: &str) -> Option<Time> {
    checked(decimal::scaled(text, 9)?)
}

/// From a number or a string that holds one.
pub(crate) fn from_json_microseconds(value: &RawValue) -> Option<Time> {
    from_microseconds_text(value.get())
}

#[inline]
pub(crate) fn from_microseconds_text(json: &str) -> Option<Time> {
    match json.parse::<i64>() {
        Ok(whole) => checked(whole.checked_mul(1000)?),
        Err(_) => checked(decimal::scaled(json.trim_matches('"'), 3)?),
    }
}

pub(crate) fn from_microseconds(value: f64) -> Option<Time> {
    from_float(value, 1000)
}

pub(crate) fn from_milliseconds(value: f64) -> Option<Time> {
    from_float(value, 1_000_000)
}

/// In two parts: scaling a date in one step would round it to 256 ns.
#[inline]
fn from_float(value: f64, unit: Time) -> Option<Time> {
    let whole = value as Time;
    let fraction = (value - whole as f64) * unit as f64;
    let rounded = (fraction + 0.5f64.copysign(fraction)) as Time;
    add(whole.checked_mul(unit).filter(|_| value.is_finite())?, rounded)
}
