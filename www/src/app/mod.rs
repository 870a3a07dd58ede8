//! The Yew app: takes in files, and shows the start page or a checkpoint.

mod ask;
mod client;
mod env;
mod files;
mod read_failure;
mod remote;
mod route;
mod saving;
mod sheets;
mod shell;
mod steps;
mod theme;
mod views;
mod widgets;

use self::sheets::{Purpose, Sheet};
use ask::use_query;
use ckptscope::engine::views::overview::Sample;
use ckptscope::{Error, ErrorKind, error};
use client::Place;
use env::{Env, use_env};
use files::DroppedFiles;
use read_failure::ReadFailure;
use route::{Route, use_router};
use shell::Shell;
use std::rc::Rc;
use steps::{use_step_in_view, use_steps};
use views::start::Start;
use web_sys::{HtmlElement, HtmlInputElement};
use yew::prelude::*;

/// Draws the app into the page.
pub fn start() {
    theme::apply(None);
    yew::Renderer::<App>::new().render();
}

/// The ways to bring files in, and to let them go.
#[derive(Clone, PartialEq)]
struct Intake {
    pick_files: Callback<MouseEvent>,
    pick_folder: Callback<MouseEvent>,
    open_sample: Callback<MouseEvent>,
    close: Callback<MouseEvent>,
}

#[component]
fn App() -> Html {
    let router = use_router();
    // How often files have been closed, and how often some have been dropped since.
    let closings = use_state(|| 0);
    let drops = use_mut_ref(|| 0);
    let failure = use_state(|| None::<Error>);
    let dragging = use_state_eq(|| false);
    let wants_sample = use_state(|| false);
    let pickers = [use_node_ref(), use_node_ref()];
    let sheet = use_state(|| None::<Rc<Sheet>>);
    let is_at_matrix = use_mut_ref(|| false);
    let add_sheet = {
        let (sheet, failure) = (sheet.setter(), failure.setter());
        Callback::from(move |(file, purpose): (web_sys::File, Option<Purpose>)| {
            let (sheet, failure) = (sheet.clone(), failure.clone());
            wasm_bindgen_futures::spawn_local(async move {
                let read = Sheet::read(&file, purpose).await;
                failure.set(read.as_ref().err().cloned());
                sheet.set(read.ok().map(Rc::new));
            });
        })
    };
    let add_files = {
        let (drops, failure) = (drops.clone(), failure.clone());
        Callback::from(move |files: DroppedFiles| {
            let (drops, failure) = (drops.clone(), failure.clone());
            wasm_bindgen_futures::spawn_local(async move {
                if files.is_empty() {
                    return failure
                        .set(Some(error!(NotFound, "There were no files in that, so nothing was added")));
                }
                files::look_up(&files).await;
                client::add_files(&files);
                *drops.borrow_mut() += 1;
                failure.set(None);
            });
        })
    };
    let sample = use_query(wants_sample.then_some(Sample));
    {
        let (add, wants_sample, sheet) = (add_files.clone(), wants_sample.clone(), sheet.setter());
        let made = sample.reply.clone();
        use_effect_with(made.is_some(), move |_| {
            if let Some(made) = made {
                wants_sample.set(false);
                add.emit(files::made_of(&made.files));
                let (table, name, text) = made.labels.clone();
                sheet.set(Some(Rc::new(Sheet {
                    name,
                    text,
                    table: Some(table),
                    purpose: Some(Purpose::Labels),
                })));
            }
        });
    }
    let has_files = *drops.borrow() > 0;
    let remote = remote::use_remote(&router, has_files);
    // Odd for dropped files and even for addresses, so that no two sources have one number.
    let source = if has_files { Some(2 * *closings + 1) } else { remote.epoch.map(|epoch| 2 * epoch) };
    let listed = use_steps(source, *drops.borrow());
    let in_view = use_step_in_view(&router, listed.steps.as_ref(), &is_at_matrix);
    let add = {
        let (add_sheet, is_open) = (add_sheet.clone(), in_view.step.is_some());
        Callback::from(move |files: DroppedFiles| match sheets::among(&files).filter(|_| is_open) {
            Some(file) => add_sheet.emit((file.clone(), None)),
            None => add_files.emit(files),
        })
    };
    let pick = |picker: NodeRef| {
        Callback::from(move |_| {
            if let Some(picker) = picker.cast::<HtmlElement>() {
                picker.click();
            }
        })
    };
    let close = {
        let (router, sheet) = (router.clone(), sheet.setter());
        Callback::from(move |_| {
            client::close();
            sheet.set(None);
            drops.take();
            closings.set(*closings + 1);
            router.go(Route::default());
        })
    };
    let [pick_files, pick_folder] = pickers.clone().map(pick);
    let intake = Intake {
        pick_files,
        pick_folder,
        close,
        open_sample: Callback::from(move |_| wants_sample.set(true)),
    };
    let onchange = add.reform(|event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        let batch = input.files().map(|list| files::picked(&list)).unwrap_or_default();
        input.set_value("");
        batch
    });
    let holds_files = |event: &DragEvent| {
        event.data_transfer().filter(|transfer| transfer.types().includes(&"Files".into(), 0))
    };
    let drag = |over: bool| {
        let dragging = dragging.clone();
        Callback::from(move |event: DragEvent| {
            if holds_files(&event).is_some() {
                event.prevent_default();
                client::wake();
                dragging.set(over);
            }
        })
    };
    let ondrop = {
        let failure = failure.clone();
        let end = drag(false);
        Callback::from(move |event: DragEvent| {
            if let Some(batch) = holds_files(&event).map(|transfer| files::dropped(&transfer)) {
                let (add, failure) = (add.clone(), failure.clone());
                wasm_bindgen_futures::spawn_local(async move {
                    batch.await.map_or_else(|reason| failure.set(Some(reason)), |batch| add.emit(batch))
                });
            }
            end.emit(event);
        })
    };

    let failure = failure.as_ref().map(widgets::failure);
    let is_served = client::place() == Place::Served;
    let doing = if has_files { "Looking through the files" } else { "Looking for checkpoints" };
    // A served folder is looked at all the time, which is not worth a word.
    let looking = widgets::maybe((!is_served || listed.steps.is_none()).then(|| listed.standing.view(doing)));
    let notice = in_view
        .notice
        .as_ref()
        .map(|notice| html! { <div class="notice warning" role="alert">{ widgets::name(notice) }</div> });
    let body = match listed.steps.clone().filter(|steps| !steps.steps.is_empty()) {
        Some(steps) => html! {
            <Shell {router} {steps} step={in_view.step.clone()} {intake} controls={remote.controls} {sheet} {add_sheet} {is_at_matrix}>
                { failure }
                if has_files { { looking } }
                { notice }
                <ReadFailure look_again={listed.look_again} />
            </Shell>
        },
        None => html! {
            <Start {intake} {has_files}>
                { remote.prompt }
                { failure }
                { looking }
                { notice }
                { listed.steps.as_ref().and_then(|steps| steps.meant().err()).map(|reason| nothing_yet(reason, is_served)) }
                { sample.standing.view("Writing the sample") }
                <ReadFailure look_again={listed.look_again} />
            </Start>
        },
    };
    html! {
        <div class={classes!("app", dragging.then_some("dragging"))} onpointerdown={|_| client::wake()} onfocusin={|_| client::wake()} ondragover={drag(true)} ondragleave={drag(false)} {ondrop}>
            <input ref={&pickers[0]} type="file" multiple=true hidden=true aria-label="Files" onchange={&onchange} />
            <input ref={&pickers[1]} type="file" webkitdirectory=true hidden=true aria-label="Folder" {onchange} />
            { body }
        </div>
    }
}

/// Why there is no checkpoint to show.
fn nothing_yet(reason: Error, is_served: bool) -> Html {
    if is_served && reason.kind == ErrorKind::NotFound {
        let words = "The served folder has no checkpoint yet. The first one will open here when it is saved.";
        return html! { <div class="notice" role="status">{ words }</div> };
    }
    widgets::failure(&reason)
}
