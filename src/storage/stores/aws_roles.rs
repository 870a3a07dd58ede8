//! Expiring AWS credentials from a program, a container's agent or an assumed role.

use std::fmt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use async_lock::Mutex;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::HttpRequestBody;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use ureq::http::{Request, header};

use super::connector::Connector;
use super::variable;
use crate::storage::http::{Failure, Refusal};

/// Credentials are renewed this long before they expire, or after half of a shorter life.
const MARGIN: TimeDelta = TimeDelta::minutes(5);

/// What gives credentials.
pub(super) enum Issuer {
    /// A program and its arguments.
    Program(Vec<String>),
    /// A container's agent, by its URL.
    Container(String),
    Role(AssumedRole),
}

/// Who assumes a role.
pub(super) enum Identity {
    Keys(AwsCredentialProvider),
    /// The file with a web identity's token. The library would send that in a URL, where logs keep it.
    TokenFile(String),
}

pub(super) struct AssumedRole {
    pub by: Identity,
    pub role: String,
    pub session: Option<String>,
    pub external_id: Option<String>,
    /// The token service's.
    pub endpoint: String,
    pub region: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

/// Credentials that are asked for again before they expire.
pub(super) struct Expiring {
    issuer: Issuer,
    connector: Connector,
    /// With when they are to be renewed.
    held: Mutex<Option<(Arc<AwsCredential>, DateTime<Utc>)>>,
}

impl fmt::Debug for Expiring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Expiring")
    }
}

fn in_library(refusal: Refusal) -> object_store::Error {
    object_store::Error::Generic { store: "S3", source: Box::new(refusal) }
}

/// The words never quote an issuer's output, which holds secrets.
fn failure(words: impl Into<String>) -> object_store::Error {
    in_library(Refusal::Failed(Failure::Lasting(words.into())))
}

/// A token's file is read each time, since it is replaced as the token expires.
fn read_token(file: &str) -> object_store::Result<String> {
    let text = std::fs::read_to_string(file).map_err(|cause| failure(format!("{file}: {cause}")))?;
    Ok(text.trim().into())
}

impl Expiring {
    pub fn new(issuer: Issuer, connector: Connector) -> Self {
        Self { issuer, connector, held: Mutex::default() }
    }

    fn run(words: &[String]) -> object_store::Result<Option<Issued>> {
        let (program, arguments) =
            words.split_first().ok_or_else(|| failure("credential_process is no command"))?;
        let output =
            Command::new(program).args(arguments).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
        match output.map_err(|cause| failure(format!("{program} cannot be run: {cause}")))? {
            output if output.status.success() => Ok(serde_json::from_slice(&output.stdout).ok()),
            output => {
                Err(failure(format!("{program} ended with {}. For SSO, run `aws sso login`", output.status)))
            }
        }
    }

    fn ask_container(&self, url: &str) -> object_store::Result<Option<Issued>> {
        let token = match variable(&["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]) {
            Some(file) => Some(read_token(&file)?),
            None => variable(&["AWS_CONTAINER_AUTHORIZATION_TOKEN"]),
        };
        let mut request = Request::get(url);
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, token);
        }
        let request = request.body(HttpRequestBody::empty());
        let request = request.map_err(|_| failure("the container's URL or token is not valid"))?;
        Ok(serde_json::from_slice(self.connector.send(request).map_err(in_library)?.body()).ok())
    }

    async fn assume(&self, role: &AssumedRole) -> object_store::Result<Option<Issued>> {
        let escaped = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let session = escaped(role.session.as_deref().unwrap_or("ckptscope"));
        let mut form =
            format!("Version=2011-06-15&RoleArn={}&RoleSessionName={session}", escaped(&role.role));
        form += &match (&role.by, &role.external_id) {
            (Identity::TokenFile(file), _) => {
                format!("&Action=AssumeRoleWithWebIdentity&WebIdentityToken={}", escaped(&read_token(file)?))
            }
            (_, Some(id)) => format!("&Action=AssumeRole&ExternalId={}", escaped(id)),
            (_, None) => "&Action=AssumeRole".into(),
        };
        let request =
            Request::post(&role.endpoint).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut request =
            request.body(form.into()).map_err(|_| failure("the token service's URL is not valid"))?;
        if let Identity::Keys(source) = &role.by {
            let keys = source.get_credential().await?;
            AwsAuthorizer::new(&keys, "sts", &role.region).try_authorize(&mut request, None)?;
        }
        let answer = self.connector.send(request).map_err(in_library)?;
        let text = String::from_utf8_lossy(answer.body());
        let credentials =
            text.find("<Credentials>").and_then(|start| quick_xml::de::from_str(&text[start..]).ok());
        Ok(credentials)
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Expiring {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        let now = Utc::now();
        if let Some((credential, _)) = held.as_ref().filter(|(_, due)| now < *due) {
            return Ok(credential.clone());
        }
        let issued = match &self.issuer {
            Issuer::Program(words) => Self::run(words)?,
            Issuer::Container(url) => self.ask_container(url)?,
            Issuer::Role(role) => self.assume(role).await?,
        };
        let issued = issued.ok_or_else(|| failure("their issuer gave no AccessKeyId and SecretAccessKey"))?;
        let due = issued.expiration.map_or(DateTime::<Utc>::MAX_UTC, |end| end - MARGIN.min((end - now) / 2));
        let credential = AwsCredential {
            key_id: issued.access_key_id,
            secret_key: issued.secret_access_key,
            token: issued.session_token,
        };
        Ok(held.insert((Arc::new(credential), due)).0.clone())
    }
}
