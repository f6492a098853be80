//! Between a gprofng experiment in a tar archive and one run of bytes, in which each file may grow.

use std::io::Read;

const FILES: [&str; 6] =
    ["log.xml", "map.xml", "data.frameinfo", "profile", "heaptrace", "synctrace"];
const SEPARATOR: &[u8] = b"NEXT FILE";
/// Longer than any packet's zeros, and shorter than the padding of a file.
const ZEROS_KEPT: usize = 64;

pub fn to_archive(mut files: &[u8]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for name in FILES {
        let end = memchr::memmem::find(files, SEPARATOR).unwrap_or(files.len());
        let mut header = tar::Header::new_gnu();
        header.set_size(end as u64);
        archive.append_data(&mut header, name, &files[..end]).unwrap();
        files = files.get(end + SEPARATOR.len()..).unwrap_or_default();
    }
    archive.into_inner().unwrap()
}

pub fn of(archive: &[u8]) -> Option<Vec<u8>> {
    let mut files = FILES.map(|_| Vec::new());
    for entry in tar::Archive::new(archive).entries().ok()? {
        let mut entry = entry.ok()?;
        let path = entry.path().ok()?;
        if let Some(index) = FILES.iter().position(|name| path.ends_with(name)) {
            let file = &mut files[index];
            entry.read_to_end(file).ok()?;
            file.truncate(file.iter().rposition(|&byte| byte != 0).unwrap_or(0) + ZEROS_KEPT);
        }
    }
    (!files[0].is_empty()).then(|| files.join(SEPARATOR))
}
