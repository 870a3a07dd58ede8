//! The native transport: blocking requests on threads that start when needed.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::runtime::{Builder, Runtime};
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body, Error, http};

use super::{
    Failure, LONGEST_SILENCE, Refusal, Reply, Request, Transport, Wanted, is_bucket, is_in_store,
    split_origin,
};
use crate::storage::stores::{Bucket, Store};

/// Idle connections kept for reuse.
const CONNECTIONS: usize = 64;

#[derive(Default)]
pub(crate) struct Network {
    agent: OnceLock<Agent>,
    /// Only its threads for blocking are used. A pool that the process shared would not survive a fork.
    threads: OnceLock<Runtime>,
    /// Buckets by their origins, and mounted file systems by their schemes.
    stores: Mutex<HashMap<String, Arc<dyn Store>>>,
}

impl Drop for Network {
    fn drop(&mut self) {
        if let Some(threads) = self.threads.take() {
            threads.shutdown_background();
        }
    }
}

impl Network {
    /// Reads the paths that start with `scheme`, which is `fsspec+NAME://`, from `store`.
    pub fn mount(&self, scheme: String, store: Arc<dyn Store>) {
        self.stores.lock().unwrap_or_else(PoisonError::into_inner).insert(scheme, store);
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.threads.get().is_some()
    }

    async fn unblock<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let threads =
            self.threads.get_or_init(|| Builder::new_current_thread().build().expect("it opens nothing"));
        threads
            .spawn_blocking(work)
            .await
            .unwrap_or_else(|ended| std::panic::resume_unwind(ended.into_panic()))
    }

    fn store(&self, path: &str) -> Option<Arc<dyn Store>> {
        let mut stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        if is_bucket(path) {
            let origin = split_origin(path).0;
            return Some(
                stores.entry(origin.into()).or_insert_with(|| Arc::new(Bucket::new(origin))).clone(),
            );
        }
        stores.iter().find(|(scheme, _)| path.starts_with(*scheme)).map(|(_, store)| store.clone())
    }

    /// Does `work` in the store that holds `path`.
    pub async fn in_store<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&dyn Store) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let unknown =
            || Refusal::Failed(Failure::Lasting("only Python's ckptscope.open reads such a path".into()));
        let store = self.store(path).ok_or_else(unknown)?;
        self.unblock(move || work(&*store)).await
    }
}

pub(crate) fn config() -> ConfigBuilder<AgentScope> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but the other provider is a large C build"
    )]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("ckptscope/", env!("CARGO_PKG_VERSION")))
        .accept_encoding("identity")
        .http_status_as_error(false)
        .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost)
        .timeout_connect(Some(LONGEST_SILENCE))
        .timeout_per_read(Some(LONGEST_SILENCE))
        .max_idle_connections(CONNECTIONS)
        .max_idle_connections_per_host(CONNECTIONS)
}

pub(crate) fn agent() -> Agent {
    config().build().new_agent()
}

impl Transport for Network {
    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<Reply, Failure>> {
        async move {
            if is_in_store(&request.url)
                && let Wanted::Bytes(range) = request.part
            {
                let path = request.url.clone();
                return self
                    .in_store(&request.url, move |store| store.read(&path, range))
                    .await
                    .or_else(Refusal::into_reply);
            }
            let agent = self.agent.get_or_init(agent).clone();
            self.unblock(move || exchange(&agent, &request)).await.map_err(classify)
        }
        .boxed_local()
    }

    fn pause(&self, milliseconds: u32) -> LocalBoxFuture<'_, ()> {
        self.unblock(move || std::thread::sleep(Duration::from_millis(milliseconds.into()))).boxed_local()
    }
}

fn exchange(agent: &Agent, request: &Request) -> Result<Reply, Error> {
    let mut call =
        if let Wanted::Head = request.part { agent.head(&request.url) } else { agent.get(&request.url) };
    if let Some(range) = request.range() {
        call = call.header(http::header::RANGE, range);
    }
    if let Some(credentials) = request.authorization() {
        call = call.header(http::header::AUTHORIZATION, credentials);
    }
    let (head, body) = call.call()?.into_parts();
    receive(&head, body, &request.part)
}

/// Reads as much of an answer as is `wanted`.
pub(crate) fn receive(head: &http::response::Parts, body: Body, wanted: &Wanted) -> Result<Reply, Error> {
    let mut reply =
        Reply::new(head.status.as_u16(), |name| Some(head.headers.get(name)?.to_str().ok()?.into()));
    if let Some(limit) = wanted.body_limit(&reply) {
        reply.body.reserve_exact(body.content_length().unwrap_or(0).min(limit) as usize);
        // Reading past the end is what hands the connection back.
        body.into_reader().take(limit + 1).read_to_end(&mut reply.body)?;
    }
    Ok(reply)
}

/// Some of the client's own messages quote the URL, secrets and all, so only known ones are passed on.
pub(crate) fn classify(error: Error) -> Failure {
    let untrusted = |cause: &dyn std::fmt::Display| {
        Failure::Lasting(format!(
            "{cause}. For a private certificate authority, set SSL_CERT_FILE to its certificate"
        ))
    };
    match error {
        Error::Rustls(cause) => untrusted(&cause),
        Error::Io(cause) if cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            untrusted(&cause)
        }
        Error::Io(cause) if cause.kind() == std::io::ErrorKind::TimedOut => Failure::Silent,
        Error::Io(cause) => Failure::Transient(cause.to_string()),
        Error::Timeout(_) | Error::BodyStalled => Failure::Silent,
        Error::HostNotFound => Failure::Transient("the host's name was not found".into()),
        Error::ConnectionFailed | Error::Protocol(_) => Failure::Transient("the connection failed".into()),
        Error::TooManyRedirects | Error::RedirectFailed => {
            Failure::Lasting("the server's redirects lead nowhere. Check that it needs no sign-in".into())
        }
        Error::ConnectProxyFailed(_) | Error::InvalidProxyUrl => {
            Failure::Lasting("the proxy refused. Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY".into())
        }
        _ => {
            Failure::Lasting("no request could be made of this URL. Escape its spaces and other marks".into())
        }
    }
}
