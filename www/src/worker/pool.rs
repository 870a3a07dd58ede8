//! The workers that scan.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::{self, Arc};

use ckptscope::Result;
use ckptscope::job::{AnyRound, Done, Executor};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use serde_bytes::ByteBuf;
use wasm_bindgen::JsValue;

use super::{blob, network};
use crate::wire::{self, Link, Order, Report};

/// More than this many readers gain nothing: the browser serves files from one process.
const MOST_WORKERS: usize = 6;

type Reply = oneshot::Sender<Result<ByteBuf>>;

struct Member {
    link: Link,
    /// The round that it was last sent.
    round: sync::Weak<AnyRound>,
    busy: Option<Reply>,
}

#[derive(Default)]
struct State {
    members: Vec<Option<Member>>,
    queue: VecDeque<(Arc<AnyRound>, usize, Reply)>,
}

/// Runs tasks in workers, one at a time in each. A worker that dies fails its task and is replaced.
#[derive(Clone, Default)]
pub struct Pool(Rc<RefCell<State>>);

impl Pool {
    /// Starts the workers ahead of their first task.
    pub fn fill(&self) {
        let members = (0..self.width()).map(|number| self.hire(number).ok()).collect();
        self.0.borrow_mut().members = members;
    }

    /// Tells the workers that the files have changed.
    pub fn send_files(&self) {
        self.0.borrow().members.iter().flatten().for_each(|member| send_files(&member.link));
    }

    fn hire(&self, number: usize) -> Result<Member> {
        let pool: Weak<RefCell<State>> = Rc::downgrade(&self.0);
        let link =
            Link::start(move |report, _| _ = pool.upgrade().map(|pool| Pool(pool).hear(number, report)))?;
        send_files(&link);
        Ok(Member { link, round: sync::Weak::new(), busy: None })
    }

    fn hear(&self, number: usize, report: Report) {
        let busy = self.0.borrow_mut().members[number].as_mut().and_then(|member| member.busy.take());
        let reply = match report {
            Report::Reply { reply, .. } => reply,
            Report::Died(reason) => {
                // Its listener is running, so it is dropped later.
                let dead = self.0.borrow_mut().members[number].take();
                wasm_bindgen_futures::spawn_local(async move { drop(dead) });
                Err(reason)
            }
            _ => return,
        };
        _ = busy.map(|busy| busy.send(reply));
        self.dispatch();
    }

    fn dispatch(&self) {
        let State { members, queue } = &mut *self.0.borrow_mut();
        queue.retain(|(.., reply)| !reply.is_canceled());
        members.resize_with(self.width(), || None);
        for (number, seat) in members
            .iter_mut()
            .enumerate()
            .filter(|(_, seat)| seat.as_ref().is_none_or(|member| member.busy.is_none()))
        {
            // Rounds take turns, so that a lookup does not wait for a scan.
            let last = seat.as_ref().map(|member| member.round.as_ptr());
            let turn = queue.iter().position(|(round, ..)| Some(Arc::as_ptr(round)) != last).unwrap_or(0);
            let Some((round, task, reply)) = queue.remove(turn) else { return };
            match seat.take().map_or_else(|| self.hire(number), Ok) {
                Ok(Member { link, .. }) => {
                    let unsent = (Some(Arc::as_ptr(&round)) != last).then(|| wire::encode(&*round));
                    link.send(&Order::Run { round: unsent, task }, &JsValue::NULL);
                    *seat = Some(Member { link, round: Arc::downgrade(&round), busy: Some(reply) });
                }
                Err(reason) => _ = reply.send(Err(reason)),
            }
        }
    }
}

fn send_files(link: &Link) {
    let (paths, files) = blob::dropped();
    link.send(&Order::Files(paths), &files);
    link.send(&Order::Address(network::open().map(|(address, _)| address)), &JsValue::NULL);
}

impl Executor for Pool {
    fn width(&self) -> usize {
        (super::scope().navigator().hardware_concurrency() as usize).clamp(1, MOST_WORKERS)
    }

    fn spawn(&self, round: Arc<AnyRound>, task: usize) -> LocalBoxFuture<'_, Result<Done>> {
        let (reply, receiver) = oneshot::channel();
        self.0.borrow_mut().queue.push_back((round, task, reply));
        self.dispatch();
        receiver.map(|reply| wire::decode(&reply.map_err(|_| wire::stopped("it was closed"))??)).boxed_local()
    }
}
