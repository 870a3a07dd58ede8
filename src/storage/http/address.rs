//! URLs, split into the part that may be shown and the secrets that may not.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::served;
use crate::{Result, bail};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'@');

/// A URL that the user gave. It has no `Debug`, so that its secrets cannot reach a message.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// The scheme, host and unescaped path. Files' paths, and so all messages, are made from this alone.
    pub path: String,
    /// What followed the `?`: a token or a signature, sent with every request.
    pub(super) query: Option<String>,
    /// The `user:password` before the host, still escaped.
    pub(super) login: Option<String>,
}

fn has_scheme(path: &str, schemes: &[&str]) -> bool {
    let scheme = path.split_once("://").map_or("", |(scheme, _)| scheme);
    schemes.iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

/// Whether `path` is in an object store.
pub fn is_bucket(path: &str) -> bool {
    has_scheme(path, &["s3", "s3a", "gs", "az", "abfs", "abfss"])
}

/// Whether `path` is in an object store, or in a file system that a program has mounted under `fsspec+NAME://`.
pub fn is_in_store(path: &str) -> bool {
    is_bucket(path) || path.starts_with("fsspec+") && path.contains("://")
}

/// Whether `path` is a URL of a kind that can be read.
pub fn is_url(path: &str) -> bool {
    has_scheme(path, &["http", "https"]) || is_in_store(path)
}

/// Splits a URL that has no query into its scheme and host, and the rest.
pub fn split_origin(url: &str) -> (&str, &str) {
    let host = url.find("://").map_or(0, |at| at + 3);
    url.split_at(url[host..].find('/').map_or(url.len(), |slash| host + slash))
}

/// Undoes a URL's escapes.
pub fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// The URL of the file at `path`, without secrets.
pub fn public_url(path: &str) -> String {
    match split_origin(path) {
        _ if is_in_store(path) => path.into(),
        (origin, rest) => {
            format!("{origin}{}", stored_name(&utf8_percent_encode(rest, ESCAPED).to_string()))
        }
    }
}

/// A URL's path as it is shown: unescaped but for `%2F`, which servers tell from a slash.
fn shown_path(path: &str) -> String {
    let pieces: Vec<String> =
        path.replace("%2f", "%2F").split("%2F").map(|piece| shown_name(&unescape(piece))).collect();
    pieces.join("%2F")
}

/// A name in a path that is shown. What would be taken for an escape is escaped.
pub(crate) fn shown_name(name: &str) -> String {
    name.replace("%25", "%2525").replace("%2F", "%252F")
}

/// Undoes [`shown_name`].
pub(crate) fn stored_name(shown: &str) -> String {
    shown.replace("%252F", "%2F").replace("%2525", "%25")
}

impl Address {
    /// Reads a URL. The link that `ckptscope serve` prints stands for the folder that it serves.
    pub fn parse(url: &str) -> Result<Self> {
        let Some((scheme, rest)) = url.trim().split_once("://").filter(|_| is_url(url.trim())) else {
            bail!(BadRequest, "Expected a URL that starts with http:// or https://");
        };
        let scheme = scheme.to_ascii_lowercase();
        if is_in_store(url.trim()) {
            return Self::in_store(&scheme, rest);
        }
        let split = |text, mark| {
            str::split_once(text, mark).map_or((text, None), |(before, after)| (before, Some(after)))
        };
        let (rest, fragment) = split(rest, '#');
        let (rest, query) = split(rest, '?');
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(a, b)| (Some(a), b));
        let port = host.rsplit_once(':').filter(|_| !host.ends_with(']')).map(|(_, port)| port);
        let plain = |c: char| c.is_alphanumeric() || "-._:[]".contains(c);
        if host.is_empty() || !host.chars().all(plain) || port.is_some_and(|p| p.parse::<u16>().is_err()) {
            bail!(BadRequest, "The URL has no valid host. In a password, write / ? # as %2F %3F %23");
        }
        let address = Self {
            path: format!("{scheme}://{}/{}", host.to_lowercase(), shown_path(path)),
            query: query.filter(|query| !query.is_empty()).map(String::from),
            login: login.map(String::from),
        };
        let token = fragment.and_then(|all| all.split('&').find_map(|pair| pair.strip_prefix("token=")));
        Ok(match token {
            Some(token) => Self { path: served::linked(&address.path)?, ..address }.with_token(token),
            None => address,
        })
    }

    /// An object's key is not escaped, and may hold `?` and `#`.
    fn in_store(scheme: &str, rest: &str) -> Result<Self> {
        let mut path = format!("{scheme}://{rest}");
        if is_bucket(&path) {
            let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
            // Azure's names are CONTAINER@ACCOUNT.
            let is_plain =
                |c: char| c.is_alphanumeric() || "-._".contains(c) || c == '@' && scheme.starts_with('a');
            if name.is_empty() || !name.chars().all(is_plain) {
                bail!(
                    BadRequest,
                    "The URL names no valid bucket. Give credentials in the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and not in the URL"
                );
            }
            path = format!("{scheme}://{name}/{key}");
        }
        Ok(Self { path, query: None, login: None })
    }

    /// The same place, asked for with a token of `ckptscope serve`.
    pub(crate) fn with_token(self, token: &str) -> Self {
        Self { query: Some(format!("{}={token}", served::TOKEN_PARAMETER)), ..self }
    }

    /// Whether it has a token, a signature or a password.
    pub fn has_secrets(&self) -> bool {
        self.query.is_some() || self.login.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_stay_out_of_the_path() {
        let address = Address::parse("HTTPS://me:p@ss@Host:8443/a%20b/m.index?sig=x/y#top").unwrap();
        assert_eq!(address.path, "https://host:8443/a b/m.index");
        assert_eq!((address.login.unwrap(), address.query.unwrap()), ("me:p@ss".into(), "sig=x/y".into()));
        assert_eq!(public_url("http://h/a b/50%?#"), "http://h/a%20b/50%25%3F%23");
        assert_eq!(Address::parse("s3://bucket/a%20?b").unwrap().path, "s3://bucket/a%20?b");
        for unclear in ["http://me:secret/word@host/a", "s3://key:secret@bucket/a", "ftp://me:secret@h"] {
            assert!(!Address::parse(unclear).err().unwrap().message.contains("secret"));
        }
    }

    #[test]
    fn escaped_slashes_and_percent_signs_are_sent_as_given() {
        for url in
            ["http://h/refs%2Fpr%2F1/a%20b", "http://h/a%252Fb", "http://h/a%2525/%25%2F", "http://h/%25252F"]
        {
            assert_eq!(public_url(&Address::parse(url).unwrap().path), url);
        }
    }

    #[test]
    fn a_served_link_means_its_folder() {
        let address = Address::parse("http://[::1]:80/proxy/#token=abc").unwrap();
        assert_eq!(address.path, "http://[::1]:80/proxy/~files/");
        assert_eq!(address.query.unwrap(), "access=abc");
    }
}
