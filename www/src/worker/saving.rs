//! Where an export goes: to a file that the user has picked, or into a `Blob` to download.

use ckptscope::job::export::{Sink, Splice, Splicer};
use ckptscope::{Error, Result, limits};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};
use js_sys::{Array, Function, Promise, Reflect, Uint8Array};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{Blob, FileSystemFileHandle, FileSystemWritableFileStream};

use super::{blob, network};
use crate::wire::js_error;

/// Dropped before it is finished, it leaves nothing behind.
pub struct Saving {
    /// The browser writes this to a file of its own, and moves that into place when it is closed.
    file: Option<(FileSystemFileHandle, FileSystemWritableFileStream)>,
    /// The last write. The next one is queued before this is waited for, so that the browser is never idle.
    writing: Option<JsFuture>,
    parts: Array,
    held: u64,
}

async fn settled(promise: Result<Promise, JsValue>) -> Result<JsValue> {
    JsFuture::from(promise.map_err(unwritten)?).await.map_err(unwritten)
}

fn unwritten(thrown: JsValue) -> Error {
    js_error(&thrown).within("cannot write the file")
}

impl Saving {
    /// Starts to write to `handle`, or to a `Blob` if that is null.
    pub async fn to(handle: JsValue) -> Result<Self> {
        let mut file = None;
        if !handle.is_null() {
            let handle: FileSystemFileHandle = handle.unchecked_into();
            let stream = settled(Ok(handle.create_writable())).await?;
            file = Some((handle, stream.unchecked_into()));
        }
        Ok(Self { file, writing: None, parts: Array::new(), held: 0 })
    }

    /// Waits for the last write, and notes the `next` in its place.
    async fn queue(&mut self, next: Option<Promise>) -> Result<()> {
        match std::mem::replace(&mut self.writing, next.map(JsFuture::from)) {
            Some(last) => last.await.map(drop).map_err(unwritten),
            None => Ok(()),
        }
    }

    /// Completes the file, or gives the `Blob`.
    pub async fn finish(mut self) -> Result<JsValue> {
        self.queue(None).await?;
        match &self.file {
            Some((_, stream)) => settled(Ok(stream.close())).await.inspect(|_| self.file = None),
            None => {
                Blob::new_with_blob_sequence(&self.parts).map(Into::into).map_err(|thrown| js_error(&thrown))
            }
        }
    }
}

impl Sink for Saving {
    fn start<'a>(&'a mut self, _: &'a str) -> LocalBoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed_local()
    }

    fn write(&mut self, bytes: Vec<u8>) -> LocalBoxFuture<'_, Result<()>> {
        let array = Uint8Array::from(&bytes[..]);
        async move {
            if let Some((_, stream)) = &self.file {
                return self.queue(Some(stream.write_with_buffer_source(&array).map_err(unwritten)?)).await;
            }
            // The form refuses by an estimate, which long strings can outrun.
            self.held += u64::from(array.length());
            limits::check("bytes to download", self.held, limits::HELD_EXPORT_BYTES * 3 / 2)?;
            let part =
                Blob::new_with_u8_array_sequence(&Array::of1(&array)).map_err(|thrown| js_error(&thrown))?;
            self.parts.push(&part);
            Ok(())
        }
        .boxed_local()
    }

    /// A download would read the checkpoint later, when nothing is left to report that it has changed.
    fn splicer(&mut self) -> Option<&mut dyn Splicer> {
        (self.file.is_some() && network::open().is_none()).then_some(self)
    }
}

/// The browser copies from file to file without the page, and fails if a file has changed since it was dropped.
impl Splicer for Saving {
    fn write_spliced(&mut self, bytes: Vec<u8>, splices: Vec<Splice>) -> LocalBoxFuture<'_, Result<()>> {
        let write = || {
            let (parts, mut taken) = (Array::new(), 0);
            for Splice { at, file, range } in splices {
                parts.push(&Uint8Array::from(&bytes[std::mem::replace(&mut taken, at)..at]));
                parts.push(&blob::slice(&file.path, &range)?.into());
            }
            parts.push(&Uint8Array::from(&bytes[taken..]));
            let (_, stream) = self.file.as_ref().ok_or_else(|| js_sys::Error::new("it is closed"))?;
            stream.write_with_blob(&Blob::new_with_blob_sequence(&parts)?)
        };
        let written = write().map_err(unwritten);
        async move { self.queue(Some(written?)).await }.boxed_local()
    }
}

impl Drop for Saving {
    fn drop(&mut self) {
        let Some((handle, stream)) = self.file.take() else { return };
        spawn_local(async move {
            _ = settled(Ok(stream.abort())).await;
            // The picker has made an empty file. Not every browser can remove it.
            if let Ok(remove) = Reflect::get(&handle, &"remove".into()).and_then(JsCast::dyn_into::<Function>)
            {
                _ = settled(remove.call0(&handle).map(JsCast::unchecked_into)).await;
            }
        });
    }
}
