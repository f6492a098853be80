//! The page's files, which `build.rs` has gathered and packed with gzip.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::bufread::GzDecoder;

#[derive(rust_embed::Embed)]
#[folder = "$OUT_DIR/packed"]
struct Files;

pub struct File {
    pub gzip: Cow<'static, [u8]>,
    pub sha256: [u8; 32],
}

impl File {
    /// One of the page that the server gives out.
    pub fn served(name: &str) -> Option<Self> {
        Self::at(&format!("web/{name}"))
    }

    /// One that only a shared page has.
    pub fn shared(name: &str) -> Option<Self> {
        Self::at(&format!("shared/{name}"))
    }

    fn at(path: &str) -> Option<Self> {
        Files::get(path).map(|file| Self { sha256: file.metadata.sha256_hash(), gzip: file.data })
    }

    pub fn unpacked(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        GzDecoder::new(&*self.gzip).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
