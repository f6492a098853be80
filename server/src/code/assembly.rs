//! A function's instructions, each with its source line.

use flamewatch_protocol::control::SymbolStatus;
use flamewatch_protocol::{Assembly, Instruction};
use flamewatch_symbols::{Decoded, Names};

use super::{CodeFinder, Subject, as_user};
use crate::failure::Failure;

impl CodeFinder {
    /// An inlined function has a copy in each host. `address` chooses among them.
    pub fn assembly(&self, subject: &Subject, address: Option<u64>) -> Result<Assembly, Failure> {
        let listed = as_user(|| self.list(subject, address))?;
        Ok(listed.unwrap_or_else(|reason| Assembly::Unavailable { reason }))
    }

    fn list(&self, subject: &Subject, address: Option<u64>) -> Result<Assembly, String> {
        let library = subject.function.library.map(|id| &subject.profile[id]);
        let (library, address) = library
            .zip(address.or_else(|| subject.addresses().next()))
            .ok_or("The profile has no machine addresses for this function.")?;
        let (name, path) = (&library.name, &library.path);
        if name.starts_with('[') {
            return Err(format!("The code of {name} is in no file."));
        }
        let found = self.folders.binary(library, subject.trust.recorded).map_err(|status| {
            let cause = match status {
                SymbolStatus::Mismatch => "is not the build that was profiled",
                SymbolStatus::Unverified => "has no build id in the profile to check it by",
                _ => "was not found",
            };
            format!("{path} {cause}. Give the folder of the profiled binary with --symbol-dir.")
        })?;
        self.with_names(&found, |names| {
            let decoded = names
                .instructions(address)
                .map_err(|cause| format!("Cannot list the code in {name}: {cause}."))?;
            Ok(Assembly::Found {
                symbol: names.places(address, name).swap_remove(0).name,
                instructions: decoded.into_iter().map(|it| place(subject, names, it)).collect(),
            })
        })
    }
}

fn place(subject: &Subject, names: &Names, decoded: Decoded) -> Instruction {
    let Decoded { address, size, text, .. } = decoded;
    let Subject { profile, function, .. } = subject;
    let mut places = names.places(address, "");
    places.retain(|place| !place.unnamed);
    // Another profiler may spell the name in its own way. The file still tells which frame it is.
    let own = places.iter().rposition(|place| place.name == profile[function.name]).or_else(|| {
        let is_foreign = subject.trust.recorded.is_none() && profile[function.name].contains('(');
        places.iter().position(|place| is_foreign && place.file == profile[function.file])
    });
    let origin = places.last().filter(|_| own != Some(places.len() - 1)).map(|place| {
        match (place.file.rsplit('/').next(), place.line) {
            (Some(file), line @ 1..) => format!("{file}:{line} {}", place.name),
            _ => place.name.clone(),
        }
    });
    let line = own.map_or(0, |own| places[own].line);
    Instruction { address, size, text, line, origin: origin.unwrap_or_default() }
}
