//! S3 and stores like it: settings, signed URLs and listings.

use std::time::Duration;

use configparser::ini::Ini;
use futures::{StreamExt, TryStreamExt, stream};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};

use super::network::Network;
use crate::remote::{self, Part, Remote, Request};
use crate::source::{File, split_path};
use crate::{Result, bail, error, limits};

/// Every request is signed anew; this only has to cover its retries and a wrong clock.
const SIGNATURE_LIFE: Duration = Duration::from_secs(900);
/// A page of a listing has at most 1,000 keys of 1 KiB.
const PAGE_BYTES: u64 = 16 << 20;
/// Folders listed at once.
const OVERLAP: usize = 16;
/// Stores that take the bucket only in the host's name.
const VIRTUAL_HOSTS: [&str; 3] = [".amazonaws.com", ".aliyuncs.com", ".myqcloud.com"];

pub(super) struct Store {
    endpoint: String,
    region: String,
    style: Option<String>,
    credentials: Option<Credentials>,
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// One of the AWS tools' two files, or an empty one.
fn settings(override_name: &str, name: &str) -> Result<Ini> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(name));
    let mut ini = Ini::new_cs();
    if let Some(path) = variable(&[override_name]).map(Into::into).or_else(usual).filter(|path| path.exists())
    {
        // The parser's message could quote a secret.
        ini.load(&path).map_err(|_| error!("{} cannot be read as an INI file", path.display()))?;
    }
    Ok(ini)
}

impl Store {
    /// Takes each setting from the environment, or else from the profile, as the AWS tools do.
    pub fn from_environment() -> Result<Self> {
        let profile = variable(&["AWS_PROFILE"]).unwrap_or_else(|| "default".into());
        let section = if profile == "default" { profile.clone() } else { format!("profile {profile}") };
        let secrets = settings("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let config = settings("AWS_CONFIG_FILE", "config")?;
        if profile != "default"
            && !secrets.sections().contains(&profile)
            && !config.sections().contains(&section)
        {
            bail!(
                "AWS_PROFILE is {profile}, but neither ~/.aws/credentials nor ~/.aws/config has that profile"
            );
        }
        let setting = |key: &str| secrets.get(&profile, key).or_else(|| config.get(&section, key));
        let keys = |get: &dyn Fn(&str) -> Option<String>| {
            let (key, secret) = (get("aws_access_key_id")?, get("aws_secret_access_key")?);
            Some(match get("aws_session_token") {
                Some(token) => Credentials::new_with_token(key, secret, token),
                None => Credentials::new(key, secret),
            })
        };
        let credentials = keys(&|name| variable(&[&name.to_uppercase()])).or_else(|| keys(&setting));
        let indirect = ["role_arn", "sso_session", "sso_start_url", "credential_process"];
        if let Some(key) = indirect.iter().find(|key| credentials.is_none() && setting(key).is_some()) {
            bail!(
                "ckptscope does not follow a profile's {key}. Run: eval \"$(aws configure export-credentials --format env)\""
            );
        }
        let region = variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]).or_else(|| setting("region"));
        let region = region.unwrap_or_else(|| "us-east-1".into());
        let given = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT"]);
        if given.is_none() && setting("services").is_some() {
            bail!("ckptscope does not read a profile's services section. Set AWS_ENDPOINT_URL");
        }
        let endpoint = match given.or_else(|| setting("endpoint_url")) {
            Some(url) if url.contains("://") => url,
            // TensorFlow's S3_ENDPOINT is a bare host.
            Some(host) if variable(&["S3_USE_HTTPS"]).is_some_and(|on| on == "0") => format!("http://{host}"),
            Some(host) => format!("https://{host}"),
            None if region.starts_with("cn-") => format!("https://s3.{region}.amazonaws.com.cn"),
            None => format!("https://s3.{region}.amazonaws.com"),
        };
        Ok(Self { endpoint, region, style: setting("addressing_style"), credentials })
    }

    /// The bucket and key of an `s3://` path.
    fn locate<'a>(&self, path: &'a str) -> Result<(Bucket, &'a str)> {
        let (origin, key) = remote::split_origin(path);
        let name = origin.trim_start_matches("s3://");
        let in_host = match self.style.as_deref() {
            Some("virtual") => true,
            Some("path") => false,
            // A certificate's wildcard does not cover a name with dots.
            _ => !name.contains('.') && VIRTUAL_HOSTS.iter().any(|host| self.endpoint.contains(host)),
        };
        let style = if in_host { UrlStyle::VirtualHost } else { UrlStyle::Path };
        let bucket = |endpoint| Bucket::new(endpoint, style, name.to_owned(), self.region.clone()).ok();
        let bucket = self.endpoint.parse().ok().and_then(bucket);
        let bucket =
            bucket.ok_or_else(|| error!("{origin}: the bucket's name or the endpoint's URL is not valid"))?;
        Ok((bucket, key.strip_prefix('/').unwrap_or(key)))
    }

    pub fn object_url(&self, path: &str) -> Result<String> {
        let (bucket, key) = self.locate(path)?;
        Ok(bucket.get_object(self.credentials.as_ref(), key).sign(SIGNATURE_LIFE).into())
    }
}

/// Lists the objects in `folder`, which ends in `/`, and in the subfolders whose names `enter` accepts.
pub(super) async fn list(
    remote: &Remote<Network>,
    folder: &str,
    enter: &dyn Fn(&str) -> bool,
) -> Result<Vec<File>> {
    let (mut files, mut pending, mut seen) = (Vec::new(), vec![(folder.to_owned(), None)], 0);
    while !pending.is_empty() {
        let pages = stream::iter(std::mem::take(&mut pending))
            .map(async |(folder, token)| page(remote, &folder, token).await.map(|page| (folder, page)));
        let mut pages = pages.buffered(OVERLAP);
        while let Some((place, page)) = pages.try_next().await? {
            seen += 1 + page.contents.len() + page.common_prefixes.len();
            limits::check("files", seen as u64, limits::FILES).map_err(|e| e.within(folder))?;
            let path = |key: &str| format!("{}/{key}", remote::split_origin(folder).0);
            files.extend(page.contents.iter().filter(|object| !object.key.ends_with('/')).map(|object| {
                File {
                    version: object.etag.as_deref().map_or(0, remote::version),
                    ..File::new(path(&object.key), object.size.unwrap_or(0))
                }
            }));
            let below = page.common_prefixes.iter().map(|below| path(&below.prefix));
            let wanted = |below: &String| {
                below.len() > place.len() && enter(split_path(below.trim_end_matches('/')).1)
            };
            pending.extend(below.filter(wanted).map(|below| (below, None)));
            pending.extend(page.next_continuation_token.map(|token| (place, Some(token))));
        }
    }
    Ok(files)
}

async fn page(
    remote: &Remote<Network>,
    folder: &str,
    token: Option<String>,
) -> Result<rusty_s3::actions::ListObjectsV2Response> {
    let store = remote.transport.store()?;
    let (bucket, prefix) = store.locate(folder)?;
    let mut action = bucket.list_objects_v2(store.credentials.as_ref());
    action.with_prefix(prefix);
    action.with_delimiter("/");
    if let Some(token) = token {
        action.with_continuation_token(token);
    }
    let request =
        Request { url: action.sign(SIGNATURE_LIFE).into(), login: None, part: Part::Whole(PAGE_BYTES) };
    let text = remote.document(folder, request).await.map_err(|reason| match store.credentials {
        Some(_) => reason,
        None => error!("{reason}. No credentials were found, so the request was anonymous"),
    })?;
    // OSS may answer in no XML namespace or its own, and the parser knows only Amazon's.
    let body = text.split_once("<ListBucketResult").and_then(|(_, rest)| rest.split_once('>'));
    let text = body.map(|(_, body)| {
        format!("<ListBucketResult xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">{body}")
    });
    text.and_then(|text| ListObjectsV2::parse_response(&text).ok())
        .ok_or_else(|| error!("{folder}: the answer is not an S3 listing. Check AWS_ENDPOINT_URL"))
}
