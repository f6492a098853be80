//! `flamewatch doctor`.

use std::io::{self, Write};

use flamewatch_recorder::{Capabilities, Feature, Sampler};

use crate::failure::Failure;
use crate::terminal;

pub fn run() -> Result<(), Failure> {
    let found = flamewatch_recorder::capabilities();
    terminal::print(|out| describe(&found, out))?;
    let nothing = || Failure::Input("Nothing can be recorded here. Files still open.".into());
    found.sampler.map(drop).ok_or_else(nothing)
}

fn describe(found: &Capabilities, out: &mut dyn Write) -> io::Result<()> {
    let answer = |allowed| if allowed { "yes" } else { "no" };
    writeln!(out, "Sampler  {}", found.sampler.map_or("none", Sampler::name))?;
    writeln!(out, "Launch   {}", answer(found.sampler.is_some()))?;
    writeln!(out, "Attach   {}", answer(found.attach))?;
    if !found.events.is_empty() {
        writeln!(out, "Events   {}", found.events.join(", "))?;
    }
    writeln!(out, "\nFeatures")?;
    for feature in Feature::ALL {
        let allowed = answer(found.features.contains(&feature));
        writeln!(out, "  {allowed:<4}{feature:<13}{}", feature.description())?;
    }
    for limit in &found.limits {
        writeln!(out, "\n{}\n  {}", limit.effect, limit.cause)?;
        if let Some(command) = &limit.command {
            writeln!(out, "  To allow it: {command}")?;
        }
    }
    Ok(())
}
