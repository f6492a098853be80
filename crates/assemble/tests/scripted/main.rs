//! Plays events to an assembler, with no scheduler, clock or file involved.

mod addresses;
mod memory;
mod names;
mod ring;
mod script;
mod tasks;
mod time;
mod waits;
