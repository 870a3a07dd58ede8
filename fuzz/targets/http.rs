//! Servers' replies and listings, and the requests that `serve` gets. Nothing here opens a socket.
//!
//! An input is a URL, then replies: each a status, the end of a URL, headers, an empty line and a body. A file of
//! a fixture answers where no reply does. If the URL is a path, it is a request, and a Host and a Range follow.

use std::cell::Cell;

use ckptscope::engine::frames::Decoder;
use ckptscope::format::names;
use ckptscope::storage::http::served::{Target, byte_range, host_name};
use ckptscope::storage::http::{Address, Failure, Remote, Reply, Request, Transport, Wanted, unescape};
use ckptscope::storage::{Memory, Source};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{LocalBoxFuture, ready};

use super::fixture::Fixture;
use super::pieces;

/// A server may lead its reader on for as long as the limits allow, which would only measure time.
const MOST_REQUESTS: u32 = 100;

pub fn seeds() -> Vec<Vec<u8>> {
    let state =
        "206 checkpoint\ncontent-range: bytes 0-27/28\netag: W/\"1\"\n\nmodel_checkpoint_path: \"m-1\"";
    let seeds = [
        "/a%20b/~files/m.index?x=1&access=ff\n@@[::1]:80\n@@bytes=5-9".into(),
        "/\n@@localhost\n@@bytes=-9".into(),
        format!("http://h/\n@@{state}\n@@206 m-1.index\ncontent-length: 1\n\n.\n@@200 m-1.index\ncontent-length: 9\n\n"),
        "http://h/#token=t\n@@200 /?access=t\n\n[{\"path\":\"m.index\",\"size\":2,\"etag\":\"e\"}]\n@@206 t\n\n..".into(),
        "http://tfra.tf1_side_files/\n@@503 .meta\nretry-after: 1\n\n\n@@403 -keys\n\n<Code>No</Code>".into(),
        "http://embedding-variable.ssd/\n@@200 .meta\ncontent-type: text/html\n\n".into(),
        "http://deeprec-hash-table.idle-server/\n@@416 .meta\n\n".into(),
        ];
    seeds.map(String::into_bytes).into()
}

struct Script<'a> {
    replies: &'a [&'a [u8]],
    files: Memory,
    sent: Cell<u32>,
}

impl Script<'_> {
    fn scripted(&self, request: &Request) -> Option<Reply> {
        self.replies.iter().find_map(|reply| {
            let (head, body) = reply.split_at(reply.windows(2).position(|pair| pair == b"\n\n")?);
            let mut lines = str::from_utf8(head).ok()?.lines();
            let (status, ending) = lines.next()?.split_once(' ')?;
            let header =
                |name: &str| lines.clone().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
            let fits =
                request.url.ends_with(ending) && (!matches!(request.part, Wanted::Head) || body.len() == 2);
            let mut reply =
                Reply::new(status.parse().ok().filter(|_| fits)?, |name| header(name).map(String::from));
            reply.body = body[2..].into();
            Some(reply)
        })
    }

    fn file(&self, request: &Request) -> Option<Reply> {
        let (Wanted::Bytes(range), path) = (&request.part, request.url.splitn(4, '/').nth(3)?) else {
            return None;
        };
        let bytes = self.files.0.get(&unescape(path))?;
        let sent = format!("bytes {}-0/{}", range.start, bytes.len());
        let mut reply = Reply::new(206, |name| (name == "content-range").then(|| sent.clone()));
        reply.body = bytes.get(range.start as usize..bytes.len().min(range.end as usize))?.into();
        Some(reply)
    }
}

impl Transport for Script<'_> {
    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<Reply, Failure>> {
        self.sent.update(|sent| sent + 1);
        let reply = self.scripted(&request).or_else(|| self.file(&request));
        let mut reply = reply.unwrap_or_else(|| Reply::new(404, |_| None));
        _ = request.range();
        reply.body.truncate(request.body_limit(&reply).map_or(0, |limit| limit.saturating_add(1) as usize));
        let gone = || Failure::Lasting("the server has gone".into());
        ready((self.sent.get() < MOST_REQUESTS).then_some(reply).ok_or_else(gone)).boxed_local()
    }

    fn pause(&self, _: u32) -> LocalBoxFuture<'_, ()> {
        ready(()).boxed_local()
    }
}

pub fn run(input: &[u8]) -> Option<()> {
    let pieces = pieces(input);
    let text = |number: usize| str::from_utf8(pieces.get(number)?).ok();
    if text(0)?.starts_with('/') {
        _ = (Target::parse(text(0)?), host_name(text(1)?));
        let mut frames = Decoder::default();
        frames.push(pieces.first()?);
        while frames.pop().is_some() {}
        let range = byte_range(text(2)?, 100)?;
        assert!(range.is_empty() || range.end <= 100);
        return Some(());
    }
    let address = Address::parse(text(0)?).ok()?;
    let fixture = Fixture::named(address.path.split('/').nth(2)?.replace('.', "/").as_bytes());
    let files = fixture.map(Fixture::write).unwrap_or_default();
    let remote = Remote::new(Script { replies: &pieces[1..], files, sent: Cell::new(0) }, names::file_role);
    block_on(async {
        let discovery = remote.find(&address).await.ok()?;
        let (folder, candidate) = (discovery.folder, discovery.meant.ok()?);
        _ = remote.complete(&folder, &candidate).await;
        for file in folder.files().iter().take(3) {
            _ = (&remote as &dyn Source).read(file, file.size.saturating_sub(2)..file.size).await;
        }
        Some(())
    })
}
