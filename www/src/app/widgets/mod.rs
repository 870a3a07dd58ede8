//! Parts that several views share.

mod axis;
pub mod bars;
pub mod cell;
mod controls;
mod copy;
mod findings;
pub mod grid;
pub mod heatmap;
pub mod lines;
mod notices;
pub mod picture;
mod report;
pub mod slicer;
mod tables;
pub mod text_list;
pub mod treemap;
pub mod typing;

use ckptscope::job::lookup::Status;
use ckptscope::text;
pub use controls::{checkbox, field, number, select, setter, show_more};
pub use copy::{CopyButton, command};
pub use findings::findings;
pub use notices::{failure, failure_with_retry, notes, sentence, unlisted, verdict};
pub use report::report_button;
pub use tables::{facts, table, text_table};
use yew::prelude::*;

/// A name from a file, kept apart from the text around it whatever its script.
pub fn name(name: &str) -> Html {
    html! { <bdi dir="ltr">{ &*text::printable(name) }</bdi> }
}

/// The content, if there is any. It is always one node: a bare `Option` that comes and goes makes Yew rebuild the
/// siblings before it, which lose their state.
pub fn maybe(content: Option<impl Into<Html>>) -> Html {
    content.map(Into::into).unwrap_or_default()
}

/// The class that gives a status its colour.
pub fn status_class(status: Status) -> &'static str {
    if status == Status::OutOfRange { Status::Absent } else { status }.name()
}

pub fn brand() -> Html {
    html! { <><img src="icon.svg" alt="" />{ "ckptscope" }</> }
}

/// A [`name`] that wraps at its slashes.
pub fn path(path: &str) -> Html {
    let printable = text::printable(path);
    let parts = printable.split_inclusive(['/', '.']).map(|part| html! { <>{ part }<wbr /></> });
    html! { <bdi dir="ltr">{ for parts }</bdi> }
}

/// A name on one line. Where room is short it loses its middle, because either end may be what tells it apart.
pub fn label(label: &str) -> Html {
    const ENDING: usize = 9;
    let label = text::printable(label);
    let (start, end) = label.split_at(label.floor_char_boundary(label.len().saturating_sub(ENDING)));
    // As an image it is read out whole, and not in two halves.
    html! { <bdi class="label" dir="ltr" role="img" aria-label={label.to_string()}><span>{ start }</span><span>{ end }</span></bdi> }
}

/// A panel beside a grid. `close` is the name of the button that closes it, and what that does.
pub fn panel(
    label: &'static str,
    title: Html,
    close: (&'static str, Callback<MouseEvent>),
    content: Html,
) -> Html {
    html! {
        <aside class="panel" aria-label={label} tabindex="0">
            <div class="title">
                <h2>{ title }</h2>
                <button class="dismiss" aria-label={close.0} onclick={close.1}>{ "×" }</button>
            </div>
            { content }
        </aside>
    }
}
