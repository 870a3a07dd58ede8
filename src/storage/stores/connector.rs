//! Carries `object_store`'s requests as ours are carried: with the same proxies, certificates, timeouts and limits.
//! A request blocks its thread.

use std::error::Error;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::path::Path;
use ureq::Agent;
use ureq::http::{Extensions, HeaderValue, StatusCode, header};

use crate::storage::http::{Failure, Refusal, Wanted, network};

/// The most that a service of credentials may answer.
const CREDENTIALS_BYTES: u64 = 1 << 20;
/// A metadata service answers at once, or is not there.
const METADATA_CONNECT_TIME: Duration = Duration::from_secs(1);
const METADATA_TIME: Duration = Duration::from_secs(5);
/// Starts what stands in a listing for a key that the library has no name for.
const STAND_IN: &str = "\u{f8ff}ckptscope:";

#[derive(Clone, Debug)]
pub(super) struct Connector {
    stores: Agent,
    /// For services on this machine or its link, whose secrets must not pass through a proxy.
    metadata: Agent,
}

impl Default for Connector {
    fn default() -> Self {
        // A signature holds for one host, and Amazon's redirect to another region names none.
        let config = || network::config().max_redirects(0);
        let metadata = config()
            .proxy(None)
            .timeout_connect(Some(METADATA_CONNECT_TIME))
            .timeout_global(Some(METADATA_TIME));
        Self { stores: config().build().new_agent(), metadata: metadata.build().new_agent() }
    }
}

/// Marks a request as one for a bucket's content, and not for credentials.
pub(super) fn asking(wanted: Wanted) -> Extensions {
    let mut extensions = Extensions::new();
    extensions.insert(wanted);
    extensions
}

/// The refusal that made the library fail, if one did.
pub(super) fn refusal_behind(failure: &object_store::Error) -> Option<Refusal> {
    let mut causes = std::iter::successors(Some(failure as &dyn Error), |cause| (*cause).source());
    causes.find_map(|cause| cause.downcast_ref::<Refusal>().cloned())
}

pub(super) fn garbled() -> Refusal {
    let words = "the answer is not that of an object store. Check the endpoint, such as AWS_ENDPOINT_URL";
    Refusal::Failed(Failure::Lasting(words.into()))
}

impl Connector {
    /// The answer, if it is a success.
    pub fn send(&self, request: HttpRequest) -> Result<ureq::http::Response<Vec<u8>>, Refusal> {
        let (head, body) = request.into_parts();
        let wanted = head.extensions.get::<Wanted>().cloned();
        let is_metadata = wanted.is_none() && head.uri.scheme_str() == Some("http");
        let agent = if is_metadata { &self.metadata } else { &self.stores };
        let answer = match head.method {
            ureq::http::Method::GET => agent.run(ureq::http::Request::from_parts(head, ())),
            _ => agent
                .run(ureq::http::Request::from_parts(head, body.as_bytes().map_or(&[][..], |bytes| bytes))),
        };
        let failed = |cause| Refusal::Failed(network::classify(cause));
        let (mut head, body) = answer.map_err(failed)?.into_parts();
        let limit = wanted.clone().unwrap_or(Wanted::Whole(CREDENTIALS_BYTES));
        let mut reply = network::receive(&head, body, &limit).map_err(failed)?;
        match (reply.status, wanted) {
            (200, Some(Wanted::Whole(_))) => {
                reply.body = readable_listing(&reply.body).ok_or_else(garbled)?.into()
            }
            (200, None) => {}
            (206, _) => {
                head.status = StatusCode::PARTIAL_CONTENT;
                // The library requires both, and a proxy may drop them.
                head.headers.insert(header::CONTENT_LENGTH, reply.body.len().into());
                head.headers.entry(header::ETAG).or_insert(HeaderValue::from_static("\"\""));
            }
            // A whole file for a range is for the reader to judge, like any other status.
            _ => return Err(Refusal::Answered(reply.into())),
        }
        Ok(ureq::http::Response::from_parts(head, reply.body))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let answer = self.send(request).map_err(|refusal| HttpError::new(HttpErrorKind::Unknown, refusal))?;
        Ok(answer.map(Into::into))
    }
}

/// Whether the library can name `key`.
pub(super) fn is_nameable(key: &str) -> bool {
    !key.starts_with('/') && Path::parse(key).is_ok()
}

/// The key that `listed` stands in for, if it is a stand-in.
pub(super) fn unnameable(listed: &Path) -> Option<String> {
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(listed.as_ref().strip_prefix(STAND_IN)?).ok()?).ok()
}

/// The listing in `body`, if it is one and can be finished. The library would take any XML for an empty folder, and
/// fail on the whole page for one key that it cannot name.
fn readable_listing(body: &[u8]) -> Option<String> {
    let text = str::from_utf8(body).ok()?;
    let is_cut = text.contains("<IsTruncated>true<") && !text.contains("<NextContinuationToken>");
    if is_cut || !["</ListBucketResult>", "</EnumerationResults>"].iter().any(|end| text.contains(end)) {
        return None;
    }
    let element = |piece: &str| match piece.split_once('>') {
        Some((tag @ ("Key" | "Prefix" | "Name"), key)) if !is_nameable(key) => {
            format!("{tag}>{STAND_IN}{}", BASE64_URL_SAFE_NO_PAD.encode(key))
        }
        _ => piece.into(),
    };
    Some(text.split('<').map(element).collect::<Vec<_>>().join("<"))
}
