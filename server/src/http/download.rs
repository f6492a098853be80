//! Streams an export to a client while it is being written.

use std::io::{self, Write};

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use flamewatch_formats::ExportFormat;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::exchange::blocking;
use crate::failure::Failure;
use crate::files::{format_of_file, plain_name};

/// An error before the first byte is a refusal. A later one breaks the connection, so that the
/// client does not take part of a file for the whole.
pub async fn download(
    name: &str,
    format: &'static ExportFormat,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Result<Response, Failure> {
    let (sender, mut chunks) = mpsc::channel(4);
    let mut out = Chunks(sender.clone());
    tokio::spawn(async move {
        let write = move || {
            fill(&mut out)
                .map_err(|error| Failure::Input(format!("Cannot export the profile: {error}.")))
        };
        if let Err(failure) = blocking(write).await {
            _ = sender.send(Err(failure)).await;
        }
    });
    let first = chunks.recv().await.transpose()?;
    let rest = stream::poll_fn(move |context| chunks.poll_recv(context));
    let disposition = format!("attachment; filename=\"{}\"", file_name(name, format));
    let headers =
        [(header::CONTENT_TYPE, format.media_type), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, Body::from_stream(stream::iter(first.map(Ok)).chain(rest))).into_response())
}

fn file_name(name: &str, format: &ExportFormat) -> String {
    let mut stem = name;
    for _ in 0..2 {
        let is_extension = |end: &str| {
            ["gz", "zst", "txt", "cpuprofile"].contains(&end)
                || format_of_file(&format!(".{end}")).is_some()
        };
        stem = stem.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(stem, |cut| cut.0);
    }
    plain_name(stem) + format.extensions[0]
}

struct Chunks(mpsc::Sender<Result<Bytes, Failure>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
