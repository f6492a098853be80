//! `flamewatch report`.

use std::path::{Path, PathBuf};

use flamewatch_profile::Profile;

use crate::code::{CodeFinder, Folders, Trust};
use crate::failure::Failure;
use crate::files;
use crate::report::findings::Findings;
use crate::report::source::CodeAccess;
use crate::report::{Analysis, Queries, ReportOptions, describe_warnings, everything};
use crate::terminal::output::Output;
use crate::terminal::{self, note};

#[derive(clap::Args)]
pub struct Report {
    /// A profile in any format; - is standard input
    file: PathBuf,
    #[command(flatten)]
    reporting: Reporting,
}

/// The options that `ctl report` takes too.
#[derive(clap::Args)]
pub struct Reporting {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    pub folders: Folders,
    #[command(flatten)]
    options: ReportOptions,
}

impl Report {
    pub fn run(self) -> Result<(), Failure> {
        let Self { file, reporting } = self;
        let (title, trust) = (files::short_name(&file), Trust::new(false));
        if let Some((profile, pages)) = files::load_lazily(&file, &reporting.folders)? {
            let analysis = reporting.analyse(profile, &trust);
            if !pages.have_failed() {
                return reporting.show(&analysis?, &title, command_for(&file));
            }
        }
        reporting.print(files::load(&file, &reporting.folders)?, &trust, &title, command_for(&file))
    }
}

impl Reporting {
    /// `start` are the words of a command that reports on the same profile.
    pub fn print(
        &self,
        profile: Profile,
        trust: &Trust,
        title: &str,
        start: Vec<String>,
    ) -> Result<(), Failure> {
        self.show(&self.analyse(profile, trust)?, title, start)
    }

    fn analyse(&self, mut profile: Profile, trust: &Trust) -> Result<Analysis, Failure> {
        let Self { output, folders, options } = self;
        output.leave_out_arguments(&mut profile);
        let (finder, here) = (&CodeFinder::new(folders.clone()), std::env::current_dir().ok());
        let code = CodeAccess { finder, trust, working_folder: here.as_deref() };
        Analysis::new(&profile, options, &code, (!output.json).then(|| output.width()))
    }

    fn show(&self, analysis: &Analysis, title: &str, start: Vec<String>) -> Result<(), Failure> {
        let start = [start, CodeFinder::new(self.folders.clone()).arguments()].concat();
        match self.output.json {
            true => terminal::print_json(analysis),
            false => self.output.print(&analysis.document(title, &self.options, &start)),
        }
    }
}

/// The words that report on this file. Standard input cannot be read twice.
fn command_for(file: &Path) -> Vec<String> {
    let file = match file.to_string_lossy() {
        _ if files::is_standard_stream(file) => "FILE".into(),
        name if name.starts_with('-') => format!("./{name}"),
        name => name.into(),
    };
    vec!["flamewatch".into(), "report".into(), file]
}

pub fn note_warnings(profile: &Profile) {
    for text in describe_warnings(&flamewatch_engine::warnings(profile)) {
        note(format_args!("warning: {text}"));
    }
}

/// With the commands that show more, if `file` holds all of the profile.
pub fn note_findings(profile: &Profile, file: Option<&Path>, code: &CodeFinder) {
    let findings = Findings::new(&mut Queries::new(profile, everything()));
    let start = file.map(|file| [command_for(file), code.arguments()].concat());
    Output::default().note(&findings.blocks(start.as_deref()));
}
