//! Two threads that fight over one lock during each rush, and one that writes a file.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read, Seek, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Clock, Dice, say};

#[derive(Default)]
pub struct Ledger {
    pub orders: u64,
    balance: u64,
}

fn rush(clock: Clock) -> f64 {
    if clock.seconds() % 8.0 > 5.0 { 0.7 } else { 0.06 }
}

#[inline(never)]
pub fn take_orders(clock: Clock, ledger: &Mutex<Ledger>) {
    let mut dice = Dice(2);
    while clock.is_running() {
        clock.tick(rush(clock), || {
            let price = price_basket(&mut dice, 60);
            let mut ledger = wait_for_ledger(ledger);
            ledger.orders += 1;
            ledger.balance ^= price ^ charge_card(&mut dice);
        });
    }
}

#[inline(never)]
pub fn audit_accounts(clock: Clock, ledger: &Mutex<Ledger>) {
    let mut dice = Dice(3);
    while clock.is_running() {
        clock.tick(rush(clock), || wait_for_ledger(ledger).balance ^= price_basket(&mut dice, 200));
    }
}

#[inline(never)]
fn wait_for_ledger(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline(never)]
fn price_basket(dice: &mut Dice, items: u32) -> u64 {
    (0..items).map(|_| dice.roll() % 5000).sum()
}

#[inline(never)]
fn charge_card(dice: &mut Dice) -> u64 {
    (0..200).fold(0, |signature: u64, _| signature.rotate_left(5) ^ dice.roll())
}

#[inline(never)]
pub fn keep_journal(clock: Clock) {
    while clock.is_running() {
        let mut result = Ok(());
        let is_due = clock.seconds() % 3.0 < 0.8;
        clock.tick(if is_due { 0.6 } else { 0.0 }, || result = write_and_verify());
        if let Err(error) = result {
            return say(&format!("The journal cannot be kept: {error}"));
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
    (0..400).try_for_each(|entry| file.write_all(&[entry as u8; 512]))
}

#[inline(never)]
fn read_back(file: &mut File) -> io::Result<u64> {
    let (mut entry, mut sum) = ([0; 512], 0);
    while file.read(&mut entry)? > 0 {
        sum += u64::from(entry[0]);
    }
    Ok(sum)
}
