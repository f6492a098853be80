//! Writes the dashboard, an engine and profiles as one HTML file.
//!
//! ```text
//! head:  the policy, the title, the icon, the styles, and the one script that may run
//! body:  <script type="application/gzip"> parts, in base64: two WebAssembly modules,
//!        the worker's script, the JSON of `Shared`, and a .flamewatch file for each profile
//! ```
//!
//! Only the title is text from a profile. All else from one is in base64, where it cannot be markup.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flamewatch_formats::{ExportFormat, ExportOptions};
use flamewatch_profile::Profile;
use flamewatch_protocol::control::OpenProfile;
use flamewatch_protocol::save::Shared;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::View;
use crate::embedded::File;

pub static HTML: ExportFormat = ExportFormat {
    name: "html",
    extensions: &[".html", ".htm"],
    media_type: "text/html; charset=utf-8",
    label: "HTML page to share",
    leaves_out: &[],
    write: write_whole,
};

/// A multiple of 3, so that each line of base64 stands alone.
const LINE_BYTES: usize = 3 << 14;
/// A browser holds no longer text than 512 MiB, which base64 makes of this.
const LARGEST_PART: usize = 380 << 20;

fn write_whole(profile: &Profile, options: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let names = [&options.title, &profile.meta.product];
    let name = names.into_iter().find(|name| !name.is_empty()).map_or("profile", |name| name);
    let mut shared = Shared::<View, Value>::default();
    shared.view.profile = Some(1);
    shared.profiles.push(OpenProfile { id: 1, name: name.into(), ..OpenProfile::default() });
    write(&shared, std::slice::from_ref(profile), out)
}

/// `profiles` are those that `shared` lists.
pub fn write(
    shared: &Shared<View, Value>,
    profiles: &[Profile],
    out: &mut dyn Write,
) -> io::Result<()> {
    let (style, script) = (file("style.css")?.unpacked()?, file("start.js")?.unpacked()?);
    let [style_hash, script_hash] =
        [&style, &script].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let title = shared.profiles[0].name.replace('&', "&amp;").replace('<', "&lt;");
    let icon = BASE64_STANDARD.encode(file("icon.svg")?.unpacked()?);
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script_hash}' 'wasm-unsafe-eval'; worker-src blob:; style-src 'sha256-{style_hash}'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} – flamewatch</title>
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
"#
    )?;
    let head: [&[u8]; 5] =
        [b"<style>", &style, b"</style>\n<script type=\"module\">", &script, b"</script>\n"];
    out.write_all(&head.concat())?;
    writeln!(
        out,
        "</head>\n<body>\n<noscript>This profile needs JavaScript and WebAssembly.</noscript>"
    )?;
    for (id, name) in
        [("dashboard", "flamewatch_bg.wasm"), ("engine", "engine_bg.wasm"), ("worker", "worker.js")]
    {
        write_packed(&mut out, &format!(r#"id="{id}""#), &file(name)?.gzip)?;
    }
    for (listing, profile) in shared.profiles.iter().zip(profiles) {
        let attribute = format!(r#"data-profile="{}""#, listing.id);
        write_part(&mut out, &attribute, |part| flamewatch_store::write(profile, part))?;
    }
    // Last, so that a file that was cut off anywhere says so.
    write_part(&mut out, r#"id="contents""#, |part| part.write_all(&serde_json::to_vec(shared)?))?;
    writeln!(out, "</body>\n</html>")?;
    out.flush()
}

fn write_part(
    out: &mut impl Write,
    attribute: &str,
    fill: impl FnOnce(&mut GzEncoder<Vec<u8>>) -> io::Result<()>,
) -> io::Result<()> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    fill(&mut encoder)?;
    write_packed(out, attribute, &encoder.finish()?)
}

fn write_packed(out: &mut impl Write, attribute: &str, packed: &[u8]) -> io::Result<()> {
    if packed.len() > LARGEST_PART {
        return Err(io::Error::other(
            "no browser opens so large a page. Save a range, or fewer threads",
        ));
    }
    write!(out, r#"<script type="application/gzip" {attribute}>"#)?;
    packed
        .chunks(LINE_BYTES)
        .try_for_each(|line| writeln!(out, "{}", BASE64_STANDARD.encode(line)))?;
    writeln!(out, "</script>")
}

fn file(name: &str) -> io::Result<File> {
    let missing = || {
        io::Error::other(
            "this flamewatch was built with FLAMEWATCH_UI set, so it has no page to share",
        )
    };
    File::shared(name).or_else(|| File::served(name)).ok_or_else(missing)
}
