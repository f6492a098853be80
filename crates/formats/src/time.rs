//! A file's times as nanoseconds, within a range in which any two can be added or subtracted.

use flamewatch_profile::Time;

use crate::decimal;

/// In the year 2116, counted from 1970.
const LIMIT: Time = Time::MAX / 2;

pub(crate) fn checked(nanoseconds: impl TryInto<Time>) -> Option<Time> {
    nanoseconds.try_into().ok().filter(|time| (-LIMIT..=LIMIT).contains(time))
}

pub(crate) fn add(time: Time, duration: Time) -> Option<Time> {
    checked(time.checked_add(duration)?)
}

pub(crate) fn from_seconds(text: &str) -> Option<Time> {
    checked(decimal::scaled(text, 9)?)
}

pub(crate) fn from_milliseconds(value: f64) -> Option<Time> {
    // Scaling a date in one step would round it to 256 ns.
    let whole = (value.trunc() as i128).checked_mul(1_000_000).filter(|_| value.is_finite())?;
    checked(whole + (value.fract() * 1e6).round() as i128)
}
