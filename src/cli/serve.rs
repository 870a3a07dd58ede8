//! `ckptscope serve`

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};

use super::session::RoomArgs;
use super::{Outcome, Output, signals};
use crate::server::{self, Access, ServedFiles, page};
use crate::{Result, error, text};

const USUAL_PORT: u16 = 8642;

/// Serve the viewer and a folder's checkpoints, read-only, to browse them from another machine
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ckptscope serve runs/ctr                      then, at your desk: ssh -L 8642:127.0.0.1:8642 HOST
  ckptscope serve runs --port 9000 --allow-host hub.example.com
  ckptscope serve s3://models/ctr               with this machine's credentials")]
pub(super) struct Args {
    /// A folder, or the prefix of one checkpoint, on this machine or in an object store
    path: String,
    /// The port; 0 takes any free one [default: 8642, or any if that is taken]
    #[arg(long)]
    port: Option<u16>,
    /// The address to listen on. Traffic is not encrypted, so prefer forwarding the port
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    /// Accept this name in the Host header too, such as a proxy's. May be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// For a notebook: let pages on this machine frame the viewer, give an invitation under --json, and end with standard input
    #[arg(long)]
    embedded: bool,
    #[command(flatten)]
    room: RoomArgs,
}

pub(super) fn run(args: &Args, out: &mut Output) -> Result<Outcome> {
    let files = ServedFiles::new(&args.path)?;
    let served = files.list()?;
    let listener = match args.port {
        Some(port) => TcpListener::bind((args.bind, port)),
        None => TcpListener::bind((args.bind, USUAL_PORT)).or_else(|_| TcpListener::bind((args.bind, 0))),
    };
    let cannot_listen =
        |cause| error!(Unreachable, "cannot listen on {}: {cause}. Choose another --port", args.bind);
    let listener = listener.map_err(cannot_listen)?;
    let port = listener.local_addr().map_err(cannot_listen)?.port();
    let ip = if args.bind.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { args.bind };
    let address = SocketAddr::new(ip, port).to_string();
    let access = Access::new(&address, &args.allow_host, args.embedded)?;

    let count = text::counted(served.entries().len() as u64, "file");
    out.note(format!("Serving {count} of checkpoints in {}, read-only. Stop with Ctrl-C.", args.path));
    served.notes.iter().for_each(|note| out.note(note));
    if args.bind.is_loopback() {
        out.note(format!("From another machine, forward the port first: ssh -L {port}:{address} HOST"));
    } else {
        out.note("Other machines can connect, and nothing is encrypted. Give the name that they use to --allow-host.");
    }
    if page::asset("/").is_none() {
        out.note(page::MISSING);
    }
    let link = format!("http://{address}/#token={}", access.token);
    if out.json {
        let mut fields = serde_json::json!({ "url": link, "port": port });
        if let Some(invitation) = &access.invitation {
            fields["invitation"] = invitation.clone().into();
        }
        out.json(&fields)
    } else {
        out.line(&link)
    }
    out.write(|stdout| stdout.flush());
    if args.embedded {
        std::thread::spawn(|| {
            _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            signals::clean_up_and_exit();
        });
    }
    server::run(listener, access, files, args.room.settings()).map(|()| Outcome::Fine)
}
