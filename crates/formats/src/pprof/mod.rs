//! pprof's messages and units, which its reader and its writer share.

pub(crate) mod schema;
pub(crate) mod units;
