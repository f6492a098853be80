//! `flamewatch sdk`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::failure::Failure;
use crate::files::output_file::OutputFile;
use crate::terminal::note;

#[derive(Args)]
pub struct Sdk {
    /// The folder to write to; it is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Sdk {
    pub fn run(self) -> Result<(), Failure> {
        let folder = self.folder.display();
        fs::create_dir_all(&self.folder)
            .map_err(|error| Failure::io(format_args!("make the folder {folder}"), &error))?;
        for (name, bytes) in flamewatch_sdk::FILES {
            let path = self.folder.join(name);
            replace(&path, bytes)
                .map_err(|error| Failure::io(format_args!("write {}", path.display()), &error))?;
        }
        let names = flamewatch_sdk::FILES.map(|(name, _)| name).join(", ");
        note(format_args!("Wrote {names} to {folder}"));
        Ok(())
    }
}

/// Writing over a library in place would crash the programs that have it loaded.
fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let draft = OutputFile::create(path)?;
    draft.file().write_all(bytes)?;
    draft.file().set_permissions(fs::Permissions::from_mode(0o644))?;
    draft.commit().map(drop)
}
