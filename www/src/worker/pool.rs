//! The workers that scan.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::{self, Arc};

use ckptscope::Result;
use ckptscope::run::{AnyRound, Executor, News, Task};
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedSender};
use futures::stream::LocalBoxStream;
use wasm_bindgen::JsValue;

use super::{blob, network};
use crate::wire::{Link, Order, Report};

/// More than this many readers gain nothing: the browser serves files from one process.
const MOST_WORKERS: usize = 6;

struct QueuedTask {
    id: u32,
    round: Arc<AnyRound>,
    numbers: Range<usize>,
    news: UnboundedSender<News>,
}

struct Member {
    link: Link,
    /// The round that it was last sent.
    round: sync::Weak<AnyRound>,
    tasks: HashMap<u32, QueuedTask>,
}

#[derive(Default)]
struct State {
    members: Vec<Option<Member>>,
    queue: VecDeque<QueuedTask>,
    last_id: u32,
}

/// Runs tasks in workers. A worker that dies fails its tasks and is replaced.
///
/// A worker takes several tasks of a round at once, as far as the round's memory allows. While it works on one,
/// the others' bytes pile up, and the browser then hands them over in fewer and longer pieces at half the cost.
/// Each round has room of its own, so a lookup does not wait for a scan.
#[derive(Clone, Default)]
pub struct Pool(Rc<RefCell<State>>);

impl Pool {
    /// Starts the workers ahead of their first task.
    pub fn fill(&self) {
        let members = (0..self.width()).map(|number| self.hire(number).ok()).collect();
        self.0.borrow_mut().members = members;
    }

    /// Passes an order on to all workers.
    pub fn send_all(&self, order: &Order, attachment: &JsValue) {
        self.0.borrow().members.iter().flatten().for_each(|member| member.link.send(order, attachment));
    }

    fn hire(&self, seat: usize) -> Result<Member> {
        let pool: Weak<RefCell<State>> = Rc::downgrade(&self.0);
        let link = Link::start(move |report, _| {
            if let Some(pool) = pool.upgrade() {
                Pool(pool).hear(seat, report);
            }
        })?;
        link.send(&Order::Drop(Vec::new()), &blob::all());
        link.send(&Order::Address(network::open().map(|(address, _)| address)), &JsValue::NULL);
        for (number, content) in blob::all_temporary() {
            link.send(&Order::Temporary(number), &content);
        }
        Ok(Member { link, round: sync::Weak::new(), tasks: HashMap::new() })
    }

    fn hear(&self, seat: usize, report: Report) {
        let mut state = self.0.borrow_mut();
        let Some(Member { tasks, .. }) = &mut state.members[seat] else { return };
        let tell = |task: &QueuedTask, news| _ = task.news.unbounded_send(news);
        match report {
            Report::TaskRead { id, bytes } => {
                if let Some(task) = tasks.get(&id) {
                    tell(task, News::Read(bytes));
                }
            }
            Report::TaskDone { id, done } => {
                if let Some(task) = tasks.remove(&id) {
                    tell(&task, News::Ended(Ok(*done)));
                }
            }
            Report::Died(reason) => {
                tasks.values().for_each(|task| tell(task, News::Ended(Err(reason.clone()))));
                // Its listener is running, so it is dropped later.
                let dead = state.members[seat].take();
                wasm_bindgen_futures::spawn_local(async move { drop(dead) });
            }
            _ => {}
        }
        drop(state);
        self.dispatch();
    }

    fn dispatch(&self) {
        let State { members, queue, .. } = &mut *self.0.borrow_mut();
        let width = self.width();
        members.resize_with(width, || None);
        for task in std::mem::take(queue) {
            let load = |seat: &usize| {
                let all = members[*seat].iter().flat_map(|member| member.tasks.values());
                (all.clone().filter(|other| Arc::ptr_eq(&other.round, &task.round)).count(), all.count())
            };
            let room = (task.round.at_once() / width).max(1);
            let Some(seat) = (0..width).filter(|seat| load(seat).0 < room).min_by_key(load) else {
                queue.push_back(task);
                continue;
            };
            match members[seat].take().map_or_else(|| self.hire(seat), Ok) {
                Ok(member) => members[seat].insert(member).start(task),
                Err(reason) => _ = task.news.unbounded_send(News::Ended(Err(reason))),
            }
        }
    }
}

impl Member {
    fn start(&mut self, task: QueuedTask) {
        let last = std::mem::replace(&mut self.round, Arc::downgrade(&task.round));
        let round = (!last.ptr_eq(&self.round)).then(|| task.round.encode().into());
        self.link.send(&Order::Run { id: task.id, round, tasks: task.numbers.clone() }, &JsValue::NULL);
        self.tasks.insert(task.id, task);
    }
}

/// Stops a task that nobody waits for any more.
struct Ticket<'a>(&'a Pool, u32);

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let State { members, queue, .. } = &mut *self.0.0.borrow_mut();
        let id = self.1;
        queue.retain(|task| task.id != id);
        for member in members.iter_mut().flatten() {
            member.tasks.remove(&id).inspect(|_| member.link.send(&Order::Cancel { id }, &JsValue::NULL));
        }
    }
}

impl Executor for Pool {
    fn width(&self) -> usize {
        (super::scope().navigator().hardware_concurrency() as usize).clamp(1, MOST_WORKERS)
    }

    fn joins_tasks(&self) -> bool {
        network::open().is_none()
    }

    fn spawn(&self, Task { round, numbers, .. }: Task) -> LocalBoxStream<'_, News> {
        let (news, receiver) = mpsc::unbounded();
        let mut state = self.0.borrow_mut();
        state.last_id += 1;
        let ticket = Ticket(self, state.last_id);
        state.queue.push_back(QueuedTask { id: ticket.1, round, numbers, news });
        drop(state);
        self.dispatch();
        receiver.inspect(move |_| _ = &ticket).boxed_local()
    }
}
