//! Parts that several views share.

pub mod axis;
pub mod bars;
pub mod colour;
pub mod export;
pub mod grid;
pub mod heatmap;
pub mod picture;
mod row_detail;
pub mod row_list;
pub mod slicer;
pub mod text_list;
pub mod treemap;

use ckptscope::array::Id;
use ckptscope::problem::Problem;
use ckptscope::{Error, text};
use gloo::timers::callback::Timeout;
use web_sys::{HtmlInputElement, HtmlSelectElement};
use yew::prelude::*;

use super::route::Router;

/// A message as a sentence, with anything unprintable spelled out.
pub fn sentence(message: &str) -> String {
    let message = text::printable(message);
    if message.ends_with(['.', '?']) { message.into() } else { format!("{message}.") }
}

pub fn failure(error: &Error) -> Html {
    html! { <div class="notice error" role="alert">{ sentence(&error.0) }</div> }
}

pub fn notes<'a>(notes: impl IntoIterator<Item = &'a String>) -> Html {
    notes.into_iter().map(|note| html! { <div class="notice">{ sentence(note) }</div> }).collect()
}

/// A name from a file, kept apart from the text around it whatever its script.
pub fn name(name: &str) -> Html {
    html! { <bdi dir="ltr">{ &*text::printable(name) }</bdi> }
}

/// The content, if there is any. It is always one node: a bare `Option` that comes and goes makes Yew rebuild the
/// siblings before it, which lose their state.
pub fn maybe(content: Option<impl Into<Html>>) -> Html {
    content.map(Into::into).unwrap_or_default()
}

/// Ids as the box for them takes them, whether they are integers or any strings.
pub fn id_lines(ids: &[Id]) -> String {
    let line = |id: &Id| {
        if matches!(id, Id::Text(_)) {
            format!("\"{}\"\n", id.to_string().replace('"', "\"\""))
        } else {
            format!("{id}\n")
        }
    };
    ids.iter().map(line).collect()
}

/// A whole number as people type it, with or without separators between thousands.
pub fn number(typed: &str) -> Option<u64> {
    typed.replace([',', '_', ' '], "").parse().ok()
}

pub fn brand() -> Html {
    html! { <><img src="icon.svg" alt="" />{ "ckptscope" }</> }
}

/// A callback that stores what it is given.
pub fn setter<T: 'static>(state: &UseStateHandle<T>) -> Callback<T> {
    let state = state.setter();
    Callback::from(move |value| state.set(value))
}

/// A drop-down list of values with their titles.
pub fn select(
    label: &'static str,
    choices: impl IntoIterator<Item = (String, String)>,
    chosen: &str,
    on_choose: Callback<String>,
) -> Html {
    let choices: Vec<(String, String)> = choices.into_iter().collect();
    html! { <Select {label} {choices} chosen={chosen.to_owned()} {on_choose} /> }
}

#[derive(PartialEq, Properties)]
struct SelectProps {
    label: &'static str,
    choices: Vec<(String, String)>,
    chosen: String,
    on_choose: Callback<String>,
}

#[component]
fn Select(SelectProps { label, choices, chosen, on_choose }: &SelectProps) -> Html {
    let node = use_node_ref();
    // Once the user has chosen, `selected` attributes no longer move the choice.
    use_effect({
        let (node, chosen) = (node.clone(), chosen.clone());
        move || _ = node.cast::<HtmlSelectElement>().inspect(|select| select.set_value(&chosen))
    });
    let onchange =
        on_choose.reform(|event: Event| event.target_unchecked_into::<HtmlSelectElement>().value());
    let option = |(value, title): &(String, String)| html! { <option value={value.clone()}>{ &*text::printable(title) }</option> };
    html! { <select ref={node} aria-label={*label} title={*label} {onchange}>{ for choices.iter().map(option) }</select> }
}

/// A labelled text field, which reports when the user presses Enter or leaves it.
pub fn field(
    label: &'static str,
    value: &str,
    placeholder: &'static str,
    on_change: Callback<String>,
) -> Html {
    let onchange = on_change
        .reform(|event: Event| event.target_unchecked_into::<HtmlInputElement>().value().trim().to_owned());
    html! { <label>{ label }<input type="text" spellcheck="false" value={value.to_owned()} {placeholder} {onchange} /></label> }
}

pub fn checkbox(label: &'static str, checked: bool, on_change: Callback<bool>) -> Html {
    let onchange =
        on_change.reform(|event: Event| event.target_unchecked_into::<HtmlInputElement>().checked());
    html! { <label><input type="checkbox" {checked} {onchange} />{ label }</label> }
}

/// Figures with their names, side by side.
pub fn facts(facts: impl IntoIterator<Item = (impl Into<String>, String)>) -> Html {
    let fact = |(name, value): (String, String)| html! { <div><dt>{ name }</dt><dd>{ &*text::printable(&value) }</dd></div> };
    html! { <dl class="facts">{ for facts.into_iter().map(|(name, value)| fact((name.into(), value))) }</dl> }
}

/// A short table. A heading that starts with `>` is over figures, which align right.
pub fn table(label: &str, headings: &[&str], rows: impl IntoIterator<Item = Vec<Html>>) -> Html {
    let class = |column: usize| headings[column].starts_with('>').then_some("figure");
    let row = |cells: Vec<Html>| html! { <tr>{ for cells.into_iter().enumerate().map(|(column, cell)| html! { <td class={class(column)}>{ cell }</td> }) }</tr> };
    let heading = |(column, heading): (usize, &&str)| html! { <th class={class(column)} scope="col">{ heading.trim_start_matches('>') }</th> };
    html! {
        <table aria-label={label.to_owned()}>
            <thead><tr>{ for headings.iter().enumerate().map(heading) }</tr></thead>
            <tbody>{ for rows.into_iter().map(row) }</tbody>
        </table>
    }
}

/// Links to tabs, each a route name and a title.
pub fn tabs(router: &Router, tabs: &[(&str, &'static str)], current: &str) -> Html {
    let link = |(tab, title): &(&str, &'static str)| {
        router.link(router.route.tab(tab), "", *tab == current, html! { *title })
    };
    html! { <nav class="tabs" aria-label="Views">{ for tabs.iter().map(link) }</nav> }
}

/// Findings, each with a link to what it concerns.
pub fn problems(router: &Router, problems: &[Problem]) -> Html {
    let item = |problem: &Problem| {
        let link = problem.name.as_ref().map(|name| {
            let route = router.route.item(name);
            let (route, title) = match (&problem.ids[..], problem.partition) {
                ([], None) => (route, "Open"),
                ([], Some(partition)) => {
                    (route.with("tab", "rows").with("partition", partition), "Show the rows")
                }
                (ids, _) => (
                    route.with("tab", "lookup").with("features", "").with("ids", id_lines(ids)),
                    "Show the rows",
                ),
            };
            router.link(route, "", false, html! { title })
        });
        html! {
            <li class={problem.severity.name()}>
                <span class={classes!("badge", problem.severity.name())}>{ problem.severity.name() }</span>
                <div>
                    <strong>{ sentence(&problem.message) }</strong>
                    if !problem.ids.is_empty() {
                        <p class="mono">{ &*text::printable(&text::examples(&problem.ids)) }</p>
                    }
                    <p class="muted">{ &*text::printable(&problem.advice) }</p>
                </div>
                { link }
            </li>
        }
    };
    html! { <ul class="problems" aria-label="Findings">{ for problems.iter().map(item) }</ul> }
}

/// The command that does what the view does.
pub fn command(line: String) -> Html {
    html! { <div class="command"><code>{ &line }</code><CopyButton title="Copy the command" text={move |()| line.clone()} /></div> }
}

#[derive(PartialEq, Properties)]
pub struct CopyProps {
    pub title: &'static str,
    /// Makes the text when it is wanted.
    pub text: Callback<(), String>,
}

/// A button that copies, and says whether it did.
#[component]
pub fn CopyButton(CopyProps { title, text }: &CopyProps) -> Html {
    let said = use_state(|| None);
    let onclick = {
        let (said, text) = (said.clone(), text.clone());
        move |_| {
            // A page that is not served over HTTPS or from localhost has no clipboard.
            let clipboard = Some(gloo::utils::window().navigator().clipboard())
                .filter(|clipboard| !clipboard.is_undefined());
            let (written, said) =
                (clipboard.map(|clipboard| clipboard.write_text(&text.emit(()))), said.clone());
            wasm_bindgen_futures::spawn_local(async move {
                let copied = match written {
                    Some(written) => wasm_bindgen_futures::JsFuture::from(written).await.is_ok(),
                    None => false,
                };
                said.set(Some(if copied { "Copied" } else { "The browser refused" }));
                Timeout::new(1500, move || said.set(None)).forget();
            });
        }
    };
    html! { <button {onclick} aria-live="polite">{ said.unwrap_or(title) }</button> }
}
