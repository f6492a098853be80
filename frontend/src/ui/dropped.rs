//! What was dropped on the page, as files. A folder becomes a tar that refers to its files, so
//! nothing is read before it is sent.

use js_sys::{Array, Function, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{DataTransfer, File};

const BLOCK_BYTES: u64 = 512;
/// The server refuses an archive of more files.
const MAX_FILES: usize = 100_000;

#[wasm_bindgen]
extern "C" {
    type Item;
    #[wasm_bindgen(method, js_name = getAsFile)]
    fn file(item: &Item) -> Option<File>;
    #[wasm_bindgen(method, js_name = webkitGetAsEntry)]
    fn entry(item: &Item) -> Option<Entry>;

    pub type Entry;
    #[wasm_bindgen(method, getter, js_name = isDirectory)]
    fn is_folder(entry: &Entry) -> bool;
    #[wasm_bindgen(method, getter, js_name = fullPath)]
    fn path(entry: &Entry) -> String;
    #[wasm_bindgen(method)]
    fn file(entry: &Entry, resolve: &Function, reject: &Function);
    #[wasm_bindgen(method, js_name = createReader)]
    fn reader(entry: &Entry) -> Reader;

    type Reader;
    #[wasm_bindgen(method, js_name = readEntries)]
    fn next_batch(reader: &Reader, resolve: &Function, reject: &Function);
}

pub enum Dropped {
    File(File),
    Folder(Entry),
}

impl Dropped {
    /// The browser gives them only while the drop event lasts.
    pub fn all(data: &DataTransfer) -> Vec<Self> {
        let items = js_sys::Reflect::get(data, &"items".into()).map(|items| Array::from(&items));
        let items = items.into_iter().flatten().map(Item::unchecked_from_js);
        let folder = |item: &Item| item.entry().filter(Entry::is_folder).map(Self::Folder);
        items.filter_map(|item| folder(&item).or_else(|| item.file().map(Self::File))).collect()
    }

    pub async fn into_file(self) -> Result<File, String> {
        let folder = match self {
            Self::File(file) => return Ok(file),
            Self::Folder(folder) => folder,
        };
        let name = folder.path().trim_start_matches('/').to_owned();
        let file = match tar_parts(folder).await {
            Ok(Some(parts)) if parts.length() == 0 => {
                return Err(format!(
                    "The folder {name} holds no files. Drop one with profiles in it."
                ));
            }
            Ok(Some(parts)) => {
                parts.push(&zeros(2 * BLOCK_BYTES));
                File::new_with_blob_sequence(&parts, &name)
            }
            Ok(None) => {
                return Err(format!("{name} holds over 100,000 files. Drop only the profiles."));
            }
            Err(error) => Err(error),
        };
        file.map_err(|_| format!("The browser could not read {name}. Check its permissions."))
    }
}

/// All of a tar but its end. `None` if there are too many files.
async fn tar_parts(folder: Entry) -> Result<Option<Array>, JsValue> {
    let (parts, mut unvisited, mut found) = (Array::new(), vec![folder], 0);
    while let Some(entry) = unvisited.pop() {
        if !entry.is_folder() {
            let file = File::from(outcome(|resolve, reject| entry.file(resolve, reject)).await?);
            let size = file.size() as u64;
            let header =
                header(entry.path().trim_start_matches('/'), size).map_err(JsError::from)?;
            parts.push(&Uint8Array::from(&header[..]));
            parts.push(&file);
            parts.push(&zeros(size.next_multiple_of(BLOCK_BYTES) - size));
            continue;
        }
        let reader = entry.reader();
        loop {
            let batch =
                Array::from(&outcome(|resolve, reject| reader.next_batch(resolve, reject)).await?);
            found += batch.length() as usize;
            match batch.length() {
                0 => break,
                _ if found > MAX_FILES => return Ok(None),
                _ => unvisited.extend(batch.into_iter().map(Entry::unchecked_from_js)),
            }
        }
    }
    Ok(Some(parts))
}

fn zeros(count: u64) -> Uint8Array {
    Uint8Array::new_with_length(count as u32)
}

async fn outcome(start: impl Fn(&Function, &Function)) -> Result<JsValue, JsValue> {
    JsFuture::from(Promise::new(&mut |resolve, reject| start(&resolve, &reject))).await
}

/// All the blocks that come before a file's bytes.
fn header(path: &str, size: u64) -> std::io::Result<Vec<u8>> {
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(size);
    builder.append_data(&mut header, path, std::io::empty())?;
    Ok(std::mem::take(builder.get_mut()))
}
