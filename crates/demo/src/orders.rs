//! Two threads that fight over one lock during each rush, and one that writes a file.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read, Seek, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use flamewatch_annotate::{counter, marker, tag};

use super::{Clock, Dice, Tick, say};

/// Turns at the lock between two looks at the clock.
const BATCH: u32 = 100;

#[derive(Default)]
pub struct Ledger {
    pub orders: u64,
    balance: u64,
}

fn is_rush(clock: Clock) -> bool {
    clock.seconds() % 8.0 > 5.0
}

fn rush(clock: Clock) -> f64 {
    if is_rush(clock) { 0.7 } else { 0.06 }
}

#[inline(never)]
pub fn take_orders(clock: Clock, ledger: &Mutex<Ledger>) {
    let (mut dice, mut in_rush) = (Dice(2), false);
    while clock.is_running() {
        if in_rush != is_rush(clock) {
            in_rush = !in_rush;
            marker(if in_rush { "A rush begins" } else { "The rush is over" });
        }
        let _traffic = tag("traffic", if in_rush { "rush" } else { "calm" });
        let (tick, mut orders) = (Tick::busy_for(rush(clock)), 0);
        while tick.wants_more() {
            orders += BATCH;
            for _ in 0..BATCH {
                let price = price_basket(&mut dice);
                let mut ledger = wait_for_ledger(ledger);
                ledger.orders += 1;
                ledger.balance ^= price ^ charge_card(&mut dice);
            }
        }
        counter("Orders a second", f64::from(orders) / tick.start.elapsed().as_secs_f64());
    }
}

#[inline(never)]
pub fn audit_accounts(clock: Clock, ledger: &Mutex<Ledger>) {
    let mut dice = Dice(3);
    while clock.is_running() {
        let tick = Tick::busy_for(rush(clock));
        while tick.wants_more() {
            for _ in 0..BATCH {
                let mut ledger = wait_for_ledger(ledger);
                ledger.balance ^= price_basket(&mut dice);
            }
        }
    }
}

#[inline(never)]
fn wait_for_ledger(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline(never)]
fn price_basket(dice: &mut Dice) -> u64 {
    let mut cents = 0;
    for _ in 0..8 {
        cents += dice.roll() % 5000;
    }
    cents
}

#[inline(never)]
fn charge_card(dice: &mut Dice) -> u64 {
    let mut signature = 0;
    for _ in 0..16 {
        signature ^= dice.roll();
    }
    signature
}

#[inline(never)]
pub fn keep_journal(clock: Clock) {
    while clock.is_running() {
        let tick = Tick::busy_for(if clock.seconds() % 3.0 < 1.0 { 0.7 } else { 0.0 });
        while tick.wants_more() {
            if let Err(error) = write_and_verify() {
                return say(&format!("The journal cannot be kept: {error}"));
            }
        }
    }
}

#[inline(never)]
fn write_and_verify() -> io::Result<()> {
    let mut file = tempfile::tempfile()?;
    append_entries(&mut file)?;
    file.rewind()?;
    black_box(read_back(&mut file)?);
    Ok(())
}

#[inline(never)]
fn append_entries(file: &mut File) -> io::Result<()> {
    for entry in 0..400 {
        file.write_all(&[entry as u8; 512])?;
    }
    Ok(())
}

#[inline(never)]
fn read_back(file: &mut File) -> io::Result<u64> {
    let (mut entry, mut sum) = ([0; 512], 0);
    while file.read(&mut entry)? > 0 {
        sum += u64::from(entry[0]);
    }
    Ok(sum)
}
