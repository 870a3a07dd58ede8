//! The pages of a checkpoint, and a searchable list of its tables and tensors.

use ckptscope::bundle::short_name;
use ckptscope::problem::Severity;
use ckptscope::text;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use crate::app::ask::use_query;
use crate::app::widgets::grid::{Grid, Window};
use crate::app::{use_env, views, widgets};
use crate::queries::checkpoint::{Entries, Entry};

const ROW_HEIGHT: u32 = 42;

#[component]
pub(super) fn Sidebar() -> Html {
    let env = use_env();
    let (search, window, cursor) =
        (use_state(String::new), use_state_eq(Window::default), use_state_eq(|| None));
    let page = use_query(Some(Entries {
        at: env.at.clone(),
        search: (*search).clone(),
        range: window.with_margin(),
    }))
    .latest;
    let (route, total) = (env.route(), page.as_ref().map_or(0, |page| page.total));
    let entry = {
        let page = page.clone();
        move |number: u64| -> Option<Entry> {
            page.as_ref().and_then(|page| page.entries.get(number.checked_sub(page.first)? as usize).cloned())
        }
    };
    let line = |number: u64| {
        let Some(Entry { name, kind, detail, bytes, .. }) = entry(number) else {
            return html! { <div class="entry" /> };
        };
        let (current, class) =
            (route.get("name") == Some(&name), if kind.is_none() { "dot table" } else { "dot tensor" });
        html! {
            <div class={classes!("entry", (*cursor == Some(number)).then_some("cursor"))} role="option" aria-selected={current.to_string()}
                title={text::printable(&name).into_owned()} onclick={env.router.to(views::item_route(route, &name))}>
                <span {class} />
                <span class="name">{ widgets::name(short_name(&name)) }</span>
                <span class="detail"><span>{ detail }</span><span>{ text::bytes(bytes) }</span></span>
            </div>
        }
    };
    let lines: Html = window.rows.clone().take_while(|number| *number < total).map(line).collect();
    let open = {
        let router = env.router.clone();
        Callback::from(move |number| {
            _ = entry(number).map(|entry| router.go(views::item_route(&router.route, &entry.name)))
        })
    };
    let oninput = {
        let (search, cursor) = (search.clone(), cursor.clone());
        move |event: InputEvent| {
            search.set(event.target_unchecked_into::<HtmlInputElement>().value());
            cursor.set(None);
        }
    };
    let first = open.clone();
    let open_first = move |event: KeyboardEvent| _ = (event.key() == "Enter").then(|| first.emit(0));
    let errors = env.overview.problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    let page_link = |(tab, title): &(&str, &'static str)| {
        let current = route.get("name").is_none() && route.get("tab").unwrap_or_default() == *tab;
        let badge = (tab.is_empty() && errors > 0)
            .then(|| html! { <span class="badge error">{ text::counted(errors as u64, "error") }</span> });
        env.router.link(route.home().with("tab", tab), "", current, html! { <>{ *title }{ badge }</> })
    };
    html! {
        <aside aria-label="Contents">
            <nav aria-label="Checkpoint pages">{ for views::PAGES.iter().map(page_link) }</nav>
            <input type="search" aria-label="Search tables and tensors" placeholder="Search tables and tensors" {oninput} onkeydown={open_first} />
            if page.is_some() && total == 0 {
                <p class="muted">{ if search.is_empty() { "This checkpoint holds no tensors." } else { "No name holds these words." } }</p>
            } else {
                <Grid key={(*search).clone()} label="Tables and tensors" role="listbox" rows={total} row_height={ROW_HEIGHT} selected={*cursor}
                    on_window={widgets::setter(&window)} on_select={move |number| cursor.set(Some(number))} on_open={open}>
                    { lines }
                </Grid>
            }
        </aside>
    }
}
