//! Who may ask.

use std::sync::Mutex;

use axum::http::HeaderMap;

use super::lock;
use crate::storage::http::served::{QUERY_TYPE, Resource, Target, host_name};
use crate::{Result, error};

/// The token, and the names by which the server may be reached.
pub(crate) struct Access {
    pub token: String,
    hosts: Vec<String>,
    /// Those that the user has added. A proxy under one of them may rewrite `Host`.
    proxies: Vec<String>,
    /// For a viewer in a notebook, which does not know the name of its hub: a secret that admits the name under which it
    /// is shown. It opens nothing else.
    pub invitation: Option<String>,
    invited: Mutex<Vec<String>>,
}

/// Names that an invitation admits.
const MOST_INVITED: usize = 16;

/// Takes the same time wherever a guess goes wrong.
fn is_secret(given: &str, secret: &str) -> bool {
    subtle::ConstantTimeEq::ct_eq(given.as_bytes(), secret.as_bytes()).into()
}

/// 128 random bits, as text.
pub(super) fn secret() -> Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random)
        .map_err(|cause| error!(Unreachable, "no random token could be made: {cause}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(random)))
}

impl Access {
    /// With a new token, for the loopback names, the server's own `address`, and the `allowed` names.
    pub fn new(address: &str, allowed: &[String], is_embedded: bool) -> Result<Self> {
        let proxies: Vec<String> = allowed.iter().map(|host| host_name(host)).collect();
        let hosts =
            ["localhost", "127.0.0.1", "[::1]", address].map(host_name).into_iter().chain(proxies.clone());
        let invitation = is_embedded.then(secret).transpose()?;
        Ok(Self { token: secret()?, hosts: hosts.collect(), proxies, invitation, invited: Mutex::default() })
    }

    /// The policy on which pages may show the viewer in a frame.
    pub(super) fn framing(&self) -> &'static str {
        match self.invitation {
            Some(_) => {
                "frame-ancestors 'self' http://localhost:* http://127.0.0.1:* https://localhost:* https://127.0.0.1:*"
            }
            None => "frame-ancestors 'self'",
        }
    }

    fn admits_host(&self, name: String, target: &Target<'_>) -> bool {
        let mut invited = lock(&self.invited);
        if self.hosts.contains(&name) || invited.contains(&name) {
            return true;
        }
        let is_invited =
            self.invitation.as_ref().is_some_and(|secret| is_secret(target.invitation(), secret));
        if is_invited && invited.len() < MOST_INVITED {
            invited.push(name);
            return true;
        }
        false
    }

    /// Why a request is refused, if it is.
    pub(super) fn admit(&self, headers: &HeaderMap, target: &Target<'_>) -> Result<(), &'static str> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        // Another site can point a name of its own at this address, but cannot send one of ours.
        let Some(host) = header("host").filter(|host| self.admits_host(host_name(host), target)) else {
            return Err("This host name is not allowed. Start ckptscope serve with --allow-host NAME.");
        };
        // A download's ticket is a secret of its own.
        if matches!(target.resource, Resource::Page(_) | Resource::Download(_)) {
            return Ok(());
        }
        if !is_secret(target.token(), &self.token) {
            return Err("Use the link that ckptscope serve printed, with its token.");
        }
        let is_own_origin = match (header("sec-fetch-site"), header("origin")) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, origin)| {
                origin.eq_ignore_ascii_case(host) || self.proxies.contains(&host_name(origin))
            }),
            (None, None) => true,
        };
        let is_query = matches!(target.resource, Resource::Query(_));
        if is_query && !(is_own_origin && header("content-type") == Some(QUERY_TYPE)) {
            return Err("Only this server's own page, and the command, may send a query.");
        }
        Ok(())
    }
}
