//! The files that the user has dropped or picked.

use ckptscope::{Result, limits};
use gloo::timers::future::TimeoutFuture;
use js_sys::{Array, Date, Function, Promise, Uint8Array};
use serde_bytes::ByteBuf;
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{DataTransfer, File, FileList, FileSystemDirectoryEntry, FileSystemEntry, FileSystemFileEntry};

use crate::wire::{TURN_MILLISECONDS, js_error};

/// Files with their paths.
pub type DroppedFiles = Vec<(String, File)>;

/// Files with these paths and bytes.
pub fn made_of(contents: &[(String, ByteBuf)]) -> DroppedFiles {
    let file = |(path, bytes): &(String, ByteBuf)| {
        let parts = Array::of1(&Uint8Array::from(&bytes[..]));
        Some((path.clone(), File::new_with_u8_array_sequence(&parts, path).ok()?))
    };
    contents.iter().filter_map(file).collect()
}

/// The files from a picker. A folder picker gives each its path.
pub fn picked(list: &FileList) -> DroppedFiles {
    let named = |file: File| {
        let path =
            js_sys::Reflect::get(&file, &"webkitRelativePath".into()).ok().and_then(|path| path.as_string());
        (path.filter(|path| !path.is_empty()).unwrap_or_else(|| file.name()), file)
    };
    (0..list.length()).filter_map(|index| list.get(index)).map(named).collect()
}

/// Has the browser look up the size of each of `files`, a few at a time. It does so when one is first used, and the
/// page waits meanwhile.
pub async fn look_up(files: &DroppedFiles) {
    let mut started = Date::now();
    for (_, file) in files {
        file.size();
        if Date::now() - started > TURN_MILLISECONDS {
            TimeoutFuture::new(0).await;
            started = Date::now();
        }
    }
}

/// The files of a drop, folders included. The items are taken now, because they vanish when the event ends.
pub fn dropped(transfer: &DataTransfer) -> impl Future<Output = Result<DroppedFiles>> + use<> {
    let items = transfer.items();
    let mut pending: Vec<FileSystemEntry> =
        (0..items.length()).filter_map(|index| items.get(index)?.webkit_get_as_entry().ok()?).collect();
    let mut batch =
        transfer.files().filter(|_| pending.is_empty()).map(|list| picked(&list)).unwrap_or_default();
    async move {
        while let Some(entry) = pending.pop() {
            let path = entry.full_path().trim_start_matches('/').to_owned();
            let failed = |thrown: JsValue| js_error(&thrown).within(&path);
            if entry.is_file() {
                let entry: FileSystemFileEntry = entry.unchecked_into();
                let file = called_back(|done, failed| entry.file_with_callback_and_callback(done, failed))
                    .await
                    .map_err(failed)?;
                batch.push((path, file.unchecked_into()));
            } else {
                // A reader gives a hundred entries at a time, and then none.
                let reader = entry.unchecked_into::<FileSystemDirectoryEntry>().create_reader();
                loop {
                    let entries = called_back(|done, failed| {
                        _ = reader.read_entries_with_callback_and_callback(done, failed)
                    })
                    .await;
                    match entries.map_err(failed)?.unchecked_into::<Array>() {
                        entries if entries.length() == 0 => break,
                        entries => pending.extend(entries.iter().map(JsCast::unchecked_into)),
                    }
                }
            }
            limits::check("files", (batch.len() + pending.len()) as u64, limits::FILES)?;
        }
        Ok(batch)
    }
}

fn called_back(mut call: impl FnMut(&Function, &Function)) -> JsFuture {
    Promise::new(&mut |done, failed| call(&done, &failed)).into()
}
