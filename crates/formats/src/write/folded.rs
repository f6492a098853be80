//! Writes folded stacks.

use std::io::{self, Write};

use flamewatch_profile::Profile;

use super::name_tree::{NameTree, foldable};
use super::{ExportOptions, size};
use crate::input::decimal::Decimal;

pub(super) fn write(
    profile: &Profile,
    options: &ExportOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let decimals = profile[profile.meta.default_metric].decimals;
    let tree = NameTree::new(profile, options.by_thread, foldable);
    tree.check_size(size::MOST_BYTES)?;
    tree.fold(|stack, weight| writeln!(out, "{stack} {}", Decimal(weight, decimals)))
}
