//! Places that have listings and are not this machine's disk: buckets, and file systems that a program supplies.
//!
//! A [`Store`] makes single attempts. Retrying, reading ahead and noticing a changed file are [`Remote`]'s, as for HTTP.

mod aws;
mod aws_roles;
mod azure;
mod bucket;
mod connector;
mod google;

use std::ops::Range;

pub(crate) use bucket::Bucket;
use futures::{StreamExt, TryStreamExt, stream};

use super::http::network::Network;
use super::http::{Refusal, Remote, Reply, version};
use super::{File, Listing};
use crate::{Error, Result, bail, limits};

/// Folders listed at once.
const OVERLAP: usize = 16;

/// Files in folders. Its calls block, and come from several threads. Paths are whole, with their schemes.
pub trait Store: Send + Sync {
    /// What lies directly in `folder`, which ends in `/`, from where the page with this `token` left off.
    fn list(&self, folder: &str, token: Option<&str>) -> Result<Page, Refusal>;

    /// A range of the file at `path`, as [`Reply::of_range`] gives one. A file that is gone is the status 404.
    fn read(&self, path: &str, range: Range<u64>) -> Result<Reply, Refusal>;
}

/// A part of a folder's listing.
#[derive(Default)]
pub struct Page {
    /// Each file's name, its size, and its `ETag` or whatever else tells its version.
    pub files: Vec<(String, u64, String)>,
    /// The names of subfolders.
    pub folders: Vec<String>,
    /// The names that cannot be read, and why.
    pub unread: Vec<(String, Error)>,
    /// What leads to the next page, if there is one.
    pub token: Option<String>,
}

/// Lists the files in `folder`, which ends in `/`, and in the subfolders whose names `enter` accepts.
pub(crate) async fn list(
    remote: &Remote<Network>,
    folder: &str,
    enter: &dyn Fn(&str) -> bool,
) -> Result<Listing> {
    let mut listing = Listing::default();
    let mut pending = vec![(folder.to_owned(), None)];
    let mut seen = 0;
    while !pending.is_empty() {
        let pages = stream::iter(std::mem::take(&mut pending))
            .map(async |(place, token)| page(remote, &place, token).await.map(|page| (place, page)));
        let mut pages = pages.buffered(OVERLAP);
        while let Some((place, page)) = pages.try_next().await? {
            seen += 1 + page.files.len() + page.folders.len() + page.unread.len();
            limits::check("files", seen as u64, limits::FILES).map_err(|e| e.within(folder))?;
            for (name, size, tag) in page.files {
                listing
                    .files
                    .push(File { version: version(&tag), ..File::new(format!("{place}{name}"), size) });
            }
            listing
                .unread
                .extend(page.unread.into_iter().map(|(name, reason)| (format!("{place}{name}"), reason)));
            let below = page.folders.iter().filter(|name| enter(name));
            pending.extend(below.map(|name| (format!("{place}{name}/"), None)));
            if page.token.is_some() {
                pending.push((place, page.token));
            }
        }
    }
    Ok(listing)
}

async fn page(remote: &Remote<Network>, folder: &str, token: Option<String>) -> Result<Page> {
    let attempt = async || {
        let (place, token) = (folder.to_owned(), token.clone());
        remote.transport.in_store(folder, move |store| store.list(&place, token.as_deref())).await
    };
    let page = remote.persist(attempt).await.map_err(|refusal| refusal.explain(folder))?;
    if token.is_some() && page.token == token {
        bail!(
            Unreachable,
            "{folder}: the store repeats one page of its listing. It must support ListObjectsV2"
        );
    }
    Ok(page)
}

/// The first of these environment variables that is set and not blank. A value that was read from a file may end in a newline.
fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| {
        std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    })
}

fn is_on(name: &str) -> bool {
    variable(&[name]).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
