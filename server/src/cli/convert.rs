//! `flamewatch convert`.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser};
use flamewatch_formats::ExportFormat;

use super::report::note_warnings;
use crate::code::Folders;
use crate::failure::Failure;
use crate::files::{self, Destination};
use crate::selection::{self, SelectionOptions, parse_milliseconds};

#[derive(clap::Args)]
pub struct Convert {
    /// Profiles in any format, merged if there are several; - is standard input
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,
    /// The file to write, compressed if it ends in .gz; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The format to write [default: by OUT's extension]
    #[arg(long, value_name = "FORMAT", value_parser = formats())]
    to: Option<String>,
    /// Move each input in time by this many milliseconds
    #[arg(long, value_name = "MS,MS…", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_milliseconds)]
    offset: Vec<f64>,
    /// Start the inputs together, instead of trusting their clocks
    #[arg(long)]
    align_starts: bool,
    /// Start each stack with its thread's name, in folded stacks and SVG
    #[arg(long)]
    by_thread: bool,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    folders: Folders,
}

fn formats() -> PossibleValuesParser {
    let value = |format: &ExportFormat| {
        PossibleValue::new(format.name).help(format!("{} ({})", format.label, format.extensions[0]))
    };
    PossibleValuesParser::new(ExportFormat::ALL.iter().map(value))
}

impl Convert {
    pub fn run(self) -> Result<(), Failure> {
        let mut destination = Destination::new(&self.output, self.format()?);
        destination.options.by_thread = self.by_thread;
        let mut inputs = self
            .inputs
            .iter()
            .map(|path| files::load(path, &self.folders))
            .collect::<Result<Vec<_>, _>>()?;
        let whole = if inputs.len() == 1 && self.offset.is_empty() && !self.align_starts {
            inputs.remove(0)
        } else {
            selection::merge(&inputs.iter().collect::<Vec<_>>(), &self.offset, self.align_starts)?
        };
        drop(inputs);
        destination.save(&self.selection.apply(&whole)?)?;
        note_warnings(&whole);
        Ok(())
    }

    fn format(&self) -> Result<&'static ExportFormat, Failure> {
        let name = self.output.to_string_lossy();
        match &self.to {
            Some(format) => files::format_named(format),
            None => ExportFormat::for_file(&name).ok_or_else(|| {
                let names = files::format_names();
                Failure::Usage(format!("{name:?} names no format. Add --to with one of {names}."))
            }),
        }
    }
}
