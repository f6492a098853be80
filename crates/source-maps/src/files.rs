//! Reads scripts, maps and sources through the caller, up to a limit for them all.

use std::fmt;
use std::sync::Arc;

/// A profile can name one large file in any number of ways.
pub(crate) const MOST_BYTES: usize = 512 << 20;

/// Gives the file that a path or URL stands for, if it may be read. It never fetches a URL.
#[derive(Clone)]
pub struct Reader(pub Arc<Read>);

type Read = dyn Fn(&str) -> Option<String> + Send + Sync;

pub(crate) struct Files {
    reader: Reader,
    bytes: usize,
}

impl Files {
    pub fn new(reader: Reader) -> Self {
        Self { reader, bytes: 0 }
    }

    pub fn read(&mut self, location: &str) -> Option<String> {
        let text = (!self.is_at_limit()).then(|| self.reader.0(location))??;
        self.bytes += text.len();
        Some(text)
    }

    pub fn is_at_limit(&self) -> bool {
        self.bytes >= MOST_BYTES
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Reader")
    }
}

impl PartialEq for Reader {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Reader {}
