//! Queries to the engine in a worker, which is started when it is needed, and again if it dies.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use ckptscope::engine::dropped::DroppedFile;
use ckptscope::engine::{Event, Request};
use ckptscope::storage::File;
use ckptscope::storage::http::Address;
use js_sys::Array;
use wasm_bindgen::JsValue;

use super::Heard;
use crate::wire::{Link, Order, Report};

type Listener = Rc<dyn Fn(Heard)>;

#[derive(Default)]
struct State {
    engine: Option<Link>,
    drops: Vec<(Vec<DroppedFile>, Array)>,
    address: Option<Address>,
    listeners: HashMap<u32, Listener>,
    last_id: u32,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

pub(super) fn wake() {
    if STATE.with_borrow(|state| state.engine.is_some()) {
        return;
    }
    match Link::start(hear) {
        Ok(engine) => STATE.with_borrow_mut(|state| {
            state.drops.iter().for_each(|(files, blobs)| send_drop(&engine, files, blobs));
            engine.send(&Order::Address(state.address.clone()), &JsValue::NULL);
            engine.send(&Order::Lead, &JsValue::NULL);
            state.engine = Some(engine);
        }),
        Err(reason) => hear(Report::Died(reason), JsValue::NULL),
    }
}

/// Sends an order to the engine, if it is running.
fn order(order: &Order, attachment: &JsValue) {
    STATE.with_borrow(|state| {
        if let Some(engine) = &state.engine {
            engine.send(order, attachment);
        }
    });
}

/// Sends the `blobs` in orders that each take little time to post.
fn send_drop(engine: &Link, files: &[DroppedFile], blobs: &Array) {
    const TOGETHER: u32 = 64;
    let last = blobs.length().saturating_sub(1) / TOGETHER * TOGETHER;
    for first in (0..last).step_by(TOGETHER as usize) {
        engine.send(&Order::Drop(Vec::new()), &blobs.slice(first, first + TOGETHER));
    }
    engine.send(&Order::Drop(files.to_vec()), &blobs.slice(last, blobs.length()));
}

/// Adds the files of one drop, each with its path.
pub fn add_files(dropped: &[(String, web_sys::File)]) {
    let earlier: usize = STATE.with_borrow(|state| state.drops.iter().map(|(files, _)| files.len()).sum());
    let describe = |(version, (path, blob)): (u64, &(String, web_sys::File))| DroppedFile {
        file: File { version, ..File::new(&**path, blob.size() as u64) },
        modified: blob.last_modified() as i64,
    };
    let files: Vec<DroppedFile> = (earlier as u64 + 1..).zip(dropped).map(describe).collect();
    let blobs: Array = dropped.iter().map(|(_, blob)| blob).collect();
    STATE.with_borrow_mut(|state| {
        if let Some(engine) = &state.engine {
            send_drop(engine, &files, &blobs);
        }
        state.drops.push((files, blobs));
    });
}

pub(super) fn set_address(address: Option<Address>) {
    let earlier = STATE.with_borrow_mut(|state| std::mem::replace(&mut state.address, address.clone()));
    if earlier.is_some() || address.is_some() {
        order(&Order::Address(address), &JsValue::NULL);
    }
}

/// Lets a query that was [costly](Heard::Costly) go on.
pub fn proceed(id: u32) {
    order(&Order::Proceed { id }, &JsValue::NULL);
}

pub(super) fn close() {
    STATE.with_borrow_mut(|state| (state.engine, state.drops) = Default::default());
}

fn hear(report: Report, attachment: JsValue) {
    let (id, heard) = match report {
        Report::Query { id, event } => (id, Heard::Event(event, attachment)),
        Report::Costly { id, bytes } => (id, Heard::Costly { id, bytes }),
        Report::Died(reason) => {
            let (engine, listeners) =
                STATE.with_borrow_mut(|state| (state.engine.take(), std::mem::take(&mut state.listeners)));
            // Its listener is running, so it is dropped later.
            wasm_bindgen_futures::spawn_local(async move { drop(engine) });
            let failure = || Heard::Event(Event::End(Err(reason.clone())), JsValue::NULL);
            for listener in listeners.into_values() {
                listener(failure());
            }
            return;
        }
        _ => return,
    };
    let listener = STATE.with_borrow_mut(|state| match heard {
        Heard::Event(Event::End(_), _) => state.listeners.remove(&id),
        _ => state.listeners.get(&id).cloned(),
    });
    if let Some(listener) = listener {
        listener(heard);
    }
}

/// Sends `request`, and gives the means to cancel it.
pub(super) fn send<L: Fn(Heard) + 'static>(
    request: Request,
    given: &JsValue,
    listener: L,
) -> impl FnOnce() + use<L> {
    let id = STATE.with_borrow_mut(|state| {
        state.last_id += 1;
        state.listeners.insert(state.last_id, Rc::new(listener));
        state.last_id
    });
    wake();
    order(&Order::Ask { id, request }, given);
    move || {
        if STATE.with_borrow_mut(|state| state.listeners.remove(&id)).is_some() {
            order(&Order::Cancel { id }, &JsValue::NULL);
        }
    }
}
