//! A bucket of Amazon's, Google's or Azure's kind, read through `object_store`.
//!
//! Where no setting gives credentials, requests are anonymous. Only once one is refused is the machine's metadata
//! service asked for a role, since away from a cloud that costs a timeout.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use futures::executor::block_on;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{CredentialProvider, GetOptions, ObjectStore, RetryConfig};

use super::connector::{self, refusal_behind};
use super::{Page, Store, aws, azure, google};
use crate::storage::http::{Failure, Refusal, Reply, Wanted, split_origin};
use crate::{Error, Result, error};

/// A page of a listing has at most 5,000 keys of 1 KiB.
const PAGE_BYTES: u64 = 16 << 20;

pub(crate) struct Bucket {
    /// Its scheme and name, as in `s3://models`.
    origin: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    client: Option<Arc<Client>>,
    learnt: Learnt,
    has_asked_machine: bool,
}

/// What refusals have shown of a bucket.
#[derive(Clone, Default)]
pub(super) struct Learnt {
    /// Its region, if the settings have another.
    pub region: Option<String>,
    /// Whether to take the machine's own role, where no setting gives credentials.
    pub needs_role: bool,
}

trait Objects: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> Objects for T {}

type Authorize = Box<dyn Fn() -> object_store::Result<()> + Send + Sync>;

pub(super) struct Client {
    objects: Box<dyn Objects>,
    /// Gets credentials, or finds that those in hand still hold. Without it, requests are anonymous.
    authorize: Option<Authorize>,
    /// The region that it signs for.
    pub region: Option<String>,
}

impl Client {
    pub fn new<C: 'static>(
        objects: impl ObjectStore + PaginatedListStore,
        credentials: Option<Arc<dyn CredentialProvider<Credential = C>>>,
    ) -> Self {
        let authorize = |provider: Arc<dyn CredentialProvider<Credential = C>>| -> Authorize {
            Box::new(move || block_on(provider.get_credential()).map(drop))
        };
        Self { objects: Box::new(objects), authorize: credentials.map(authorize), region: None }
    }

    fn require_credentials(&self) -> Result<(), Refusal> {
        let Some(Err(cause)) = self.authorize.as_ref().map(|authorize| authorize()) else { return Ok(()) };
        let words = |cause: &str| format!("no credentials could be had: {cause}");
        Err(Refusal::Failed(match refusal_behind(&cause) {
            Some(Refusal::Answered(reply)) if reply.is_transient() => {
                Failure::Transient(words(&format!("their service answered {}", reply.status_text())))
            }
            Some(Refusal::Answered(reply)) => Failure::Lasting(words(&format!(
                "their service answered {}. Check the role",
                reply.status_text()
            ))),
            Some(Refusal::Failed(Failure::Transient(cause))) => Failure::Transient(words(&cause)),
            Some(Refusal::Failed(Failure::Lasting(cause))) => Failure::Lasting(words(&cause)),
            Some(Refusal::Failed(_)) => Failure::Lasting(words("their service does not answer")),
            None => Failure::Lasting(words("a token's file or their service's answer cannot be read")),
        }))
    }
}

/// [`Remote`](crate::storage::http::Remote) retries, and the library's pauses would need a runtime.
pub(super) fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// The error for settings from which no client can be made.
pub(super) fn bad_settings(cause: object_store::Error) -> Error {
    error!(BadRequest, "the store's settings do not hold: {cause}")
}

impl Bucket {
    /// Nothing is read or sent until it is used.
    pub fn new(origin: &str) -> Self {
        Self { origin: origin.into(), state: Mutex::default() }
    }

    fn connect(&self, learnt: &Learnt) -> Result<Arc<Client>, Refusal> {
        let client = match self.origin.split_once("://").unwrap_or_default() {
            ("s3" | "s3a", name) => aws::client(name, learnt),
            ("gs", name) => google::client(name, learnt),
            _ => azure::client(&self.origin, learnt),
        };
        client.map(Arc::new).map_err(|reason| Refusal::Failed(Failure::Lasting(reason.message)))
    }

    fn client(&self) -> Result<Arc<Client>, Refusal> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let client = state.client.clone().map_or_else(|| self.connect(&state.learnt), Ok)?;
        Ok(state.client.insert(client).clone())
    }

    /// Replaces the client that got `reply`, and says whether another may do better.
    fn renew(&self, refused: &Arc<Client>, reply: &Reply, is_first: bool) -> Result<bool, Refusal> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.client.as_ref().is_none_or(|current| !Arc::ptr_eq(current, refused)) {
            return Ok(true);
        }
        let is_plain = |region: &&str| region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let region = reply.header("x-amz-bucket-region").filter(is_plain);
        if matches!(reply.status, 301 | 307 | 400) && region.is_some() && region != refused.region.as_deref()
        {
            state.learnt.region = region.map(String::from);
        } else if !self.is_denial(refused, reply) {
            return Ok(false);
        } else if refused.authorize.is_none() {
            if std::mem::replace(&mut state.has_asked_machine, true) {
                return Ok(false);
            }
            let learnt = Learnt { needs_role: true, ..state.learnt.clone() };
            let client = self.connect(&learnt)?;
            if client.authorize.is_none() || client.require_credentials().is_err() {
                return Ok(false);
            }
            state.learnt = learnt;
            state.client = Some(client);
            return Ok(true);
        } else if !is_first {
            return Ok(false);
        }
        // Settings are read anew, since keys in a file are replaced as they expire.
        state.client = None;
        Ok(true)
    }

    fn is_denial(&self, client: &Client, reply: &Reply) -> bool {
        // Azure tells a stranger that a private container does not exist, or that its account forbids strangers.
        let is_azure = !self.origin.starts_with("s3") && !self.origin.starts_with("gs");
        let is_hidden = is_azure && client.authorize.is_none() && matches!(reply.status, 404 | 409);
        is_hidden || matches!(reply.status, 400 | 401 | 403)
    }

    /// Does `work` with a client, and again with another for as long as a refusal shows how to do better.
    fn attempt<T>(&self, work: impl Fn(&dyn Objects) -> object_store::Result<T>) -> Result<T, Refusal> {
        const MOST_CLIENTS: usize = 4;
        let mut tried = 0;
        loop {
            let client = self.client()?;
            client.require_credentials()?;
            tried += 1;
            // The library's own messages quote URLs, which may hold a signature.
            let reply = match work(&*client.objects).map_err(|cause| refusal_behind(&cause)) {
                Ok(done) => return Ok(done),
                Err(Some(Refusal::Answered(reply))) => reply,
                Err(refusal) => return Err(refusal.unwrap_or_else(connector::garbled)),
            };
            if tried < MOST_CLIENTS && self.renew(&client, &reply, tried == 1)? {
                continue;
            } else if client.authorize.is_none() && self.is_denial(&client, &reply) {
                let words = reply.words(&self.origin);
                let words = format!("{words}. No credentials were found, so the request was anonymous");
                return Err(Refusal::Failed(Failure::Lasting(words)));
            }
            return Err(Refusal::Answered(reply));
        }
    }
}

fn key_of(path: &str) -> &str {
    split_origin(path).1.strip_prefix('/').unwrap_or_default()
}

const UNNAMEABLE: &str = "a key with an empty part (//), a part that is . or .., or a control character cannot be read. \
    Copy it to a plain name";

impl Store for Bucket {
    fn list(&self, folder: &str, token: Option<&str>) -> Result<Page, Refusal> {
        let prefix = key_of(folder);
        if !connector::is_nameable(prefix) {
            return Err(Refusal::Failed(Failure::Lasting(UNNAMEABLE.into())));
        }
        let options = PaginatedListOptions {
            delimiter: Some("/".into()),
            page_token: token.map(String::from),
            extensions: connector::asking(Wanted::Whole(PAGE_BYTES)),
            ..PaginatedListOptions::default()
        };
        let listed = self.attempt(|objects| {
            block_on(
                objects.list_paginated(Some(prefix).filter(|prefix| !prefix.is_empty()), options.clone()),
            )
        })?;
        let mut page = Page { token: listed.page_token, ..Page::default() };
        // The object that marks the folder itself has lost its closing slash, and so has no name in it.
        let mut name = |key: &Path| match connector::unnameable(key) {
            Some(key) => {
                page.unread.push((key.strip_prefix(prefix)?.into(), error!(Unreachable, "{UNNAMEABLE}")));
                None
            }
            None => key.as_ref().strip_prefix(prefix).filter(|name| !name.is_empty()).map(String::from),
        };
        for object in listed.result.objects {
            page.files.extend(
                name(&object.location).map(|name| (name, object.size, object.e_tag.unwrap_or_default())),
            );
        }
        page.folders.extend(listed.result.common_prefixes.iter().filter_map(name));
        Ok(page)
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Reply, Refusal> {
        let key =
            Path::parse(key_of(path)).map_err(|_| Refusal::Failed(Failure::Lasting(UNNAMEABLE.into())))?;
        let options = GetOptions {
            range: Some(range.clone().into()),
            extensions: connector::asking(Wanted::Bytes(range)),
            ..GetOptions::default()
        };
        let get = async |objects: &dyn Objects| {
            let got = objects.get_opts(&key, options.clone()).await?;
            let (start, size) = (got.range.start, got.meta.size);
            let tag = got.meta.e_tag.clone().unwrap_or_default();
            Ok(Reply::of_range(got.bytes().await?.into(), start, size, &tag))
        };
        self.attempt(|objects| block_on(get(objects)))
    }
}
