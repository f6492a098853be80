//! `flamewatch guide`: one page of the manual, for those who have only the binary.

use crate::failure::Failure;
use crate::terminal;

pub fn run() -> Result<(), Failure> {
    terminal::print(|out| out.write_all(include_bytes!("../../../docs/guide.md")))
}
