//! The slow part of naming an address, packed so that any thread can run it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use flamewatch_symbols::{Binary, Names, Place};

pub struct Lookup {
    pub(crate) ticket: u64,
    pub(crate) image: Arc<Image>,
    /// Relative in a binary, and absolute in the kernel.
    pub(crate) address: u64,
    /// Names a function that has no symbol.
    pub(crate) library: String,
    /// A kernel module does not move with the kernel, so only names from the same boot fit it.
    pub(crate) needs_same_boot: bool,
}

pub struct Answer {
    pub(crate) ticket: u64,
    /// `None` if the kernel's symbols cannot be read.
    pub(crate) places: Option<Vec<Place>>,
}

/// One build of a binary or of the kernel. Its names load with the first look-up.
pub(crate) struct Image {
    pub build: Build,
    loaded: Mutex<Option<Option<Loaded>>>,
    /// Apart from `loaded`, whose lock a look-up may hold for seconds.
    is_stale: AtomicBool,
}

pub(crate) enum Build {
    Binary(Arc<Binary>),
    Kernel {
        build_id: String,
        /// A symbol and its address when recorded. The kernel lies elsewhere after each boot.
        anchor: Option<(String, u64)>,
    },
}

struct Loaded {
    names: Names,
    /// What to add to a recorded address to look it up.
    shift: u64,
}

impl Lookup {
    /// Can take seconds. `kallsyms` gives that text for the kernel with a build id, which may be empty.
    pub fn run(
        self,
        names: impl FnOnce(Arc<Binary>) -> Names,
        kallsyms: impl FnOnce(&str) -> Option<String>,
    ) -> Answer {
        let mut loaded = self.image.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.take_if(|_| self.image.is_stale.swap(false, Ordering::Relaxed));
        let loaded = loaded.get_or_insert_with(|| match &self.image.build {
            Build::Binary(binary) => Some(Loaded { names: names(binary.clone()), shift: 0 }),
            Build::Kernel { build_id, anchor } => {
                load_kernel(&kallsyms(build_id)?, anchor.as_ref())
            }
        });
        let places = loaded.as_ref().map(|Loaded { names, shift }| match shift {
            1.. if self.needs_same_boot => Vec::new(),
            _ => names.places(self.address.wrapping_add(*shift), &self.library),
        });
        Answer { ticket: self.ticket, places }
    }
}

impl Image {
    pub fn new(build: Build) -> Arc<Self> {
        Arc::new(Self { build, loaded: Mutex::default(), is_stale: false.into() })
    }

    /// The next look-up searches for debug files again.
    pub fn forget_names(&self) {
        self.is_stale.store(true, Ordering::Relaxed);
    }

    pub fn binary(&self) -> Option<&Arc<Binary>> {
        match &self.build {
            Build::Binary(binary) => Some(binary),
            Build::Kernel { .. } => None,
        }
    }
}

/// `None` if the addresses are hidden, which makes them all zero.
fn load_kernel(kallsyms: &str, anchor: Option<&(String, u64)>) -> Option<Loaded> {
    let (symbol, recorded) = anchor.map_or(("_stext", None), |(name, at)| (name, Some(*at)));
    let line = kallsyms.lines().find(|line| line.split(' ').nth(2) == Some(symbol))?;
    let listed = u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&at| at != 0)?;
    let shift = listed.wrapping_sub(recorded.unwrap_or(listed));
    Some(Loaded { names: Names::of_kernel(kallsyms), shift })
}
