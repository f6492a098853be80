//! `flamewatch convert`.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, PossibleValuesParser};
use flamewatch_engine::DiffOptions;
use flamewatch_formats::{Content, ExportFormat};
use flamewatch_profile::Profile;
use flamewatch_protocol::Comparison;

use super::report::note_warnings;
use super::side::{self, Run};
use crate::code::{CodeFinder, Folders, Trust};
use crate::failure::Failure;
use crate::files::{self, Destination};
use crate::save::{Export, HTML, Input, Save, describe_losses};
use crate::selection::{self, SelectionOptions, parse_milliseconds};
use crate::terminal::note;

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
    /// Leave out private text: home paths, command lines, URLs, and the arguments of markers
    #[arg(long)]
    redact: bool,
    /// Keep programs' arguments and the host's name, which only .flamewatch files hold otherwise
    #[arg(long, conflicts_with = "redact")]
    with_arguments: bool,
    /// Put the source of the hot functions into a page, from the folders of --source-dir
    #[arg(long)]
    with_source: bool,
    /// Make the page a comparison with this profile; it and IN may each be a folder or archive of runs
    #[arg(long, value_name = "FILE", conflicts_with_all = ["offset", "align_starts"])]
    before: Option<PathBuf>,
    /// With --before, compare each function's share of its run instead of its weight
    #[arg(long, requires = "before")]
    normalize: bool,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    folders: Folders,
}

fn formats() -> PossibleValuesParser {
    let value = |format: &ExportFormat| {
        PossibleValue::new(format.name).help(format!("{} ({})", format.label, format.extensions[0]))
    };
    PossibleValuesParser::new(files::formats().map(value))
}

impl Convert {
    pub fn run(self) -> Result<(), Failure> {
        let destination = Destination::new(&self.output, self.format()?);
        // Refused before the inputs are read, which can take long.
        destination.check()?;
        self.check_output_is_no_input()?;
        let mut save = Save {
            to: destination.format.name.into(),
            redact: self.redact,
            with_arguments: self.with_arguments,
            source: self.with_source,
            ..Save::default()
        };
        let inputs = match &self.before {
            Some(before) => self.compared(before, &mut save)?,
            None => {
                let names: Vec<_> =
                    self.inputs.iter().map(|path| files::short_name(path)).collect();
                vec![self.input(1, names.join(" + "), self.merged()?)?]
            }
        };
        let whole = inputs[0].whole.clone();
        let mut export = Export::new(save, inputs, &CodeFinder::new(self.folders.clone()))?;
        (export.options.by_thread, export.options.gzip) =
            (self.by_thread, destination.options.gzip);
        destination.write(|out| export.write(out))?;
        note_warnings(&whole);
        self.note_what_is_missing(&export);
        Ok(())
    }

    /// The result may hold less than the input does.
    fn check_output_is_no_input(&self) -> Result<(), Failure> {
        let real = |path: &PathBuf| {
            path.canonicalize()
                .ok()
                .filter(|real| real.is_file() && !files::is_standard_stream(path))
        };
        let mut inputs = self.inputs.iter().chain(&self.before).filter_map(real);
        match real(&self.output).is_some_and(|output| inputs.any(|input| input == output)) {
            true => Err(Failure::Input(format!(
                "Cannot write {}: that file is an input too. Name another.",
                self.output.display()
            ))),
            false => Ok(()),
        }
    }

    /// The runs after and then those before, which `save` gets a view of.
    fn compared(&self, before: &Path, save: &mut Save) -> Result<Vec<Input>, Failure> {
        if save.to != HTML.name {
            return Err(Failure::Usage("Only a page can hold a comparison. Save as html.".into()));
        }
        let mut runs = side::load(before, &self.folders)?;
        let runs_before = runs.len();
        for after in &self.inputs {
            runs.extend(side::load(after, &self.folders)?);
        }
        // The runs of two folders have the same names.
        let names_differ = matches!(&runs[..], [a, b] if a.path.file_name() != b.path.file_name());
        let input = |(id, Run { path, profile }): (u32, Run)| {
            let name = match id as usize <= runs_before {
                _ if names_differ => files::short_name(&path),
                true => format!("Before {id}"),
                false => format!("After {}", id as usize - runs_before),
            };
            self.input(id, name, profile)
        };
        let mut before: Vec<Input> = (1..).zip(runs).map(input).collect::<Result<_, _>>()?;
        let after = before.split_off(runs_before);
        let [old, new] = [&before, &after].map(|runs| {
            Vec::from_iter(
                runs.iter().map(|run| run.selected.as_ref().unwrap_or(&run.whole).clone()),
            )
        });
        let options = DiffOptions { normalize: self.normalize, ..DiffOptions::default() };
        flamewatch_engine::diff(&old, &new, &options)
            .map_err(|refusal| Failure::Input(format!("Cannot compare. {refusal}")))?;
        let ids = |runs: &[Input]| runs.iter().map(|run| run.id).collect();
        save.view.filter.compare = Some(Comparison {
            before: ids(&before),
            more_after: ids(&after[1..]),
            normalize: self.normalize,
            ..Comparison::default()
        });
        Ok(after.into_iter().chain(before).collect())
    }

    fn input(&self, id: u32, name: String, whole: Profile) -> Result<Input, Failure> {
        let selected = self.selection.part_of(&whole)?;
        Ok(Input { id, name, whole: whole.into(), selected, trust: Trust::new(false).into() })
    }

    fn note_what_is_missing(&self, export: &Export) {
        let mut losses = export.format.losses(export.profile());
        losses.retain(|lost| !self.by_thread || lost != Content::Threads.label());
        if !losses.is_empty() {
            note(format!("note: {}: {}", export.format.label, describe_losses(&losses)));
        }
        for path in &export.withheld_files {
            note(format!("note: {path} was not read. Give its folder with --source-dir."));
        }
        if self.with_source && export.withheld_files.is_empty() && export.sources().files.is_empty()
        {
            note("note: no source file of a hot function was found.");
        }
    }

    fn merged(&self) -> Result<Profile, Failure> {
        let mut inputs = self
            .inputs
            .iter()
            .map(|path| files::load(path, &self.folders))
            .collect::<Result<Vec<_>, _>>()?;
        if inputs.len() == 1 && self.offset.is_empty() && !self.align_starts {
            return Ok(inputs.remove(0));
        }
        selection::merge(&inputs.iter().collect::<Vec<_>>(), &self.offset, self.align_starts)
    }

    fn format(&self) -> Result<&'static ExportFormat, Failure> {
        let name = self.output.to_string_lossy();
        match &self.to {
            Some(format) => files::format_named(format),
            None => files::format_of_file(&name).ok_or_else(|| {
                let names = files::format_names();
                Failure::Usage(format!("{name:?} names no format. Add --to with one of {names}."))
            }),
        }
    }
}
