//! The engine's temporary files. They are written in the browser's private folder, and read as `Blob`s by every
//! worker.
//!
//! A tab that is closed or crashes cannot remove its files. So each engine keeps a file of its own locked, and a new
//! engine removes the files of all whose lock is free.

use std::rc::Rc;

use ckptscope::storage::scratch::{self, Scratch, TempFile};
use ckptscope::{Error, Result, bail, error, limits, text};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use js_sys::{Array, IteratorNext, Promise, Uint8Array};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{
    Blob, FileSystemDirectoryHandle, FileSystemFileHandle, FileSystemGetDirectoryOptions,
    FileSystemGetFileOptions, FileSystemReadWriteOptions, FileSystemRemoveOptions,
    FileSystemSyncAccessHandle,
};

use super::pool::Pool;
use super::{blob, scope};
use crate::wire::{self, Order, js_error};

/// In the private folder. It has a folder for each engine.
const FOLDER: &str = "ckptscope-spill";
const LOCK: &str = "lock";
/// A file in memory is held twice while it is finished, so only a small one is.
const HELD_BYTES: u64 = 16 << 20;

async fn settled<T: JsCast>(promise: Promise) -> Result<T, JsValue> {
    Ok(JsFuture::from(promise).await?.unchecked_into())
}

async fn subfolder(
    parent: &FileSystemDirectoryHandle,
    name: &str,
) -> Result<FileSystemDirectoryHandle, JsValue> {
    let options = FileSystemGetDirectoryOptions::new();
    options.set_create(true);
    settled(parent.get_directory_handle_with_options(name, &options)).await
}

/// Opens a file for writing, which locks it.
async fn open(
    folder: &FileSystemDirectoryHandle,
    name: &str,
) -> Result<(FileSystemFileHandle, FileSystemSyncAccessHandle), JsValue> {
    let options = FileSystemGetFileOptions::new();
    options.set_create(true);
    let file: FileSystemFileHandle = settled(folder.get_file_handle_with_options(name, &options)).await?;
    let access = settled(file.create_sync_access_handle()).await?;
    Ok((file, access))
}

/// The folder of all engines' folders. A page on plain HTTP has none, nor do some private windows.
async fn common_folder() -> Option<FileSystemDirectoryHandle> {
    let storage = Some(scope().navigator().storage()).filter(|storage| !storage.is_undefined())?;
    subfolder(&settled(storage.get_directory()).await.ok()?, FOLDER).await.ok()
}

/// Removes the files of engines that have ended.
pub async fn clean_up() -> Result<(), JsValue> {
    let Some(common) = common_folder().await else { return Ok(()) };
    let recursive = FileSystemRemoveOptions::new();
    recursive.set_recursive(true);
    let listing = common.keys();
    let mut names = Vec::new();
    while let Some(name) = settled::<IteratorNext>(listing.next()?).await?.value().as_string() {
        names.push(name);
    }
    for name in names {
        if let Ok((_, lock)) = open(&subfolder(&common, &name).await?, LOCK).await {
            lock.close();
            settled::<JsValue>(common.remove_entry_with_options(&name, &recursive)).await?;
        }
    }
    Ok(())
}

/// An engine's folder, and its lock.
type OwnFolder = Rc<(FileSystemDirectoryHandle, FileSystemSyncAccessHandle)>;

async fn own_folder() -> Option<OwnFolder> {
    let name = format!("{}-{}", js_sys::Date::now(), js_sys::Math::random());
    let folder = subfolder(&common_folder().await?, &name).await.ok()?;
    let (_, lock) = open(&folder, LOCK).await.ok()?;
    Some(Rc::new((folder, lock)))
}

/// Temporary files that the workers of a pool can read.
pub struct PrivateFolder {
    pool: Pool,
    /// It is made when it is first needed.
    folder: Shared<LocalBoxFuture<'static, Option<OwnFolder>>>,
}

impl PrivateFolder {
    pub fn new(pool: Pool) -> Self {
        Self { pool, folder: own_folder().boxed_local().shared() }
    }
}

fn unwritten(thrown: JsValue) -> Error {
    error!(
        Unreachable,
        "the browser's private folder has no room for this job's temporary files ({}). Free some disk, or use the command",
        js_error(&thrown)
    )
}

impl Scratch for PrivateFolder {
    fn create(&self, bytes: u64, in_memory: bool) -> LocalBoxFuture<'_, Result<Box<dyn TempFile>>> {
        async move {
            let number = scratch::next_number();
            let content = match if in_memory && bytes <= HELD_BYTES { None } else { self.folder.clone().await } {
                Some(folder) => {
                    let (file, access) = open(&folder.0, &number.to_string()).await.map_err(unwritten)?;
                    Content::Stored { folder, file, access }
                }
                None if bytes > limits::HELD_SPILL_BYTES => bail!(
                    PastLimit,
                    "this job needs {} of temporary space, and the browser gives this page no private folder. Open it \
                     over HTTPS or from localhost, or use the command",
                    text::bytes(bytes)
                ),
                None => Content::Held(Uint8Array::new_with_length(bytes as u32)),
            };
            let file = BrowserFile { pool: self.pool.clone(), number, content };
            if let Content::Stored { access, .. } = &file.content {
                // This fails at once past the browser's quota.
                access.truncate_with_f64(bytes as f64).map_err(unwritten)?;
            }
            Ok(Box::new(file) as _)
        }
        .boxed_local()
    }
}

enum Content {
    Held(Uint8Array),
    Stored { folder: OwnFolder, file: FileSystemFileHandle, access: FileSystemSyncAccessHandle },
}

struct BrowserFile {
    pool: Pool,
    number: u64,
    content: Content,
}

impl BrowserFile {
    /// Gives all workers the file's `Blob`, or takes it away with null.
    fn share(&self, content: &JsValue) {
        blob::set_temporary(self.number, content);
        self.pool.send_all(&Order::Temporary(self.number), content);
    }
}

impl TempFile for BrowserFile {
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        match &mut self.content {
            Content::Held(all) => {
                let end = offset + bytes.len() as u64;
                if end > all.length().into() {
                    limits::check("temporary bytes", end, 2 * limits::HELD_SPILL_BYTES)?;
                    let longer = Uint8Array::new_with_length((end + end / 4) as u32);
                    longer.set(all, 0);
                    *all = longer;
                }
                all.subarray(offset as u32, end as u32).copy_from(bytes);
                Ok(())
            }
            Content::Stored { access, .. } => {
                let options = FileSystemReadWriteOptions::new();
                options.set_at(offset as f64);
                match access.write_with_u8_array_and_options(bytes, &options).map_err(unwritten)? {
                    written if written as usize == bytes.len() => Ok(()),
                    _ => Err(unwritten("a write was cut short".into())),
                }
            }
        }
    }

    fn finish(&mut self) -> LocalBoxFuture<'_, Result<u64>> {
        async move {
            let content = match &mut self.content {
                Content::Held(all) => {
                    let all = std::mem::replace(all, Uint8Array::new_with_length(0));
                    Blob::new_with_u8_array_sequence(&Array::of1(&all)).inspect(|_| wire::free(&all))
                }
                Content::Stored { file, access, .. } => {
                    access.close();
                    settled(file.get_file()).await
                }
            };
            self.share(&content.map_err(unwritten)?.into());
            Ok(self.number)
        }
        .boxed_local()
    }
}

impl Drop for BrowserFile {
    fn drop(&mut self) {
        self.share(&JsValue::NULL);
        if let Content::Stored { folder, access, .. } = &self.content {
            access.close();
            // What cannot be removed now is left to the next engine.
            spawn_local(JsFuture::from(folder.0.remove_entry(&self.number.to_string())).map(drop));
        }
    }
}
