//! The box for ids. It is always at hand, and searches the table in view.

use gloo::events::{EventListener, EventListenerOptions};
use gloo::timers::callback::Timeout;
use gloo::utils::document;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlTextAreaElement};
use yew::prelude::*;

use crate::app::{Env, use_env, widgets};

/// Milliseconds without typing after which the search starts.
const PAUSE: u32 = 250;
/// Longer text is searched but kept out of the box, where thousands of lines would freeze the page.
const LONGEST_SHOWN: usize = 8000;

/// Stands for every table, where a name could.
const ALL_TABLES: &str = "";

/// The names and labels of what can be searched. A tensor can, by row number, where nothing else could be meant.
fn tables(env: &Env) -> Vec<(String, String)> {
    let mut tables = env.overview.largest_tables.clone();
    let meant = tables.is_empty() || env.route().get("tab") == Some("lookup");
    let in_view = match (env.route().get("name"), env.entry.as_deref()) {
        (_, Some(entry)) => (entry.is_table() || entry.is_matrix || meant && !entry.sparse)
            .then_some((&*entry.name, &*entry.label)),
        // Until the engine has said what it is, ids must not go to another table.
        (name, None) => name.zip(name).filter(|_| meant || tables.len() < env.overview.table_count),
    };
    let unlisted = in_view.filter(|(shown, _)| !tables.iter().any(|(name, _)| name == shown));
    tables.extend(unlisted.map(|(name, label)| (name.into(), label.into())));
    if tables.len() > 1 {
        tables.push((ALL_TABLES.into(), "all tables".into()));
    }
    tables
}

#[component]
pub(super) fn FindBox() -> Html {
    let env = use_env();
    let timer = use_mut_ref(|| None::<Timeout>);
    let route = env.route();
    let tables = tables(&env);
    let in_view = route.get("name").or((route.get("tab") == Some("find")).then_some(ALL_TABLES));
    let table = tables.iter().find(|(name, _)| in_view == Some(name)).or(tables.first());
    let table = table.map(|(name, _)| name.clone());
    let held = route.get("ids").filter(|ids| ids.len() > LONGEST_SHOWN);
    let shown = route.get("ids").filter(|_| held.is_none()).unwrap_or_default().to_owned();
    let placeholder = if held.is_some() {
        "A long list is pasted. Type or paste to replace it"
    } else {
        "Find ids: paste one or thousands ( / )"
    };
    let text_box = widgets::typing::use_text_box(&shown);
    let area = text_box.node.clone();
    use_slash_key(area.clone());
    let search_for = {
        let (router, timer) = (env.router.clone(), timer.clone());
        Callback::from(move |(table, ids): (String, String)| {
            timer.take();
            let is_in_view = router.route.get("name").unwrap_or(ALL_TABLES) == table;
            let tab = router.route.get("tab").filter(|_| is_in_view);
            let refining = matches!(tab, Some("lookup" | "map" | "find"));
            let route = match tab {
                // A map marks the ids where it is.
                Some("map") => router.route.clone(),
                _ if table == ALL_TABLES => router.route.home().with("tab", "find"),
                _ if is_in_view => router.route.tab("lookup"),
                _ => router.route.item(&table).with("tab", "lookup"),
            };
            let route = route.with("ids", ids);
            if refining { router.replace(route) } else { router.go(route) }
        })
    };
    use_long_paste(
        area.clone(),
        table.clone().map(|table| search_for.reform(move |ids| (table.clone(), ids))),
    );
    let Some(table) = table else { return Html::default() };
    let search = {
        let held = held.unwrap_or_default().to_owned();
        search_for.reform(move |table| {
            let typed = text_box.take();
            (table, if typed.is_empty() { held.clone() } else { typed })
        })
    };
    let oninput = {
        let (search, table) = (search.clone(), table.clone());
        move |event: InputEvent| {
            let (search, table) = (search.clone(), table.clone());
            let pause = if event.input_type() == "insertFromPaste" { 0 } else { PAUSE };
            timer.replace(Some(Timeout::new(pause, move || {
                wasm_bindgen_futures::spawn_local(async move { search.emit(table) })
            })));
        }
    };
    let onkeydown = {
        let (search, table) = (search.clone(), table.clone());
        move |event: KeyboardEvent| {
            if event.key() == "Enter" && !event.shift_key() && !event.is_composing() {
                event.prevent_default();
                search.emit(table.clone());
            }
        }
    };
    html! {
        <div class="find" role="search">
            <textarea ref={area} rows="1" aria-label="Find ids" {placeholder} spellcheck="false" {oninput} {onkeydown} />
            if tables.len() > 1 {
                { widgets::select("Table to search", tables.iter().map(|(name, label)| (name.clone(), format!("in {label}"))), &table, search) }
            }
        </div>
    }
}

/// Makes `/` move the focus to `area`, unless the user is typing elsewhere.
#[hook]
fn use_slash_key(area: NodeRef) {
    use_effect_with(area, |area| {
        let area = area.clone();
        let listener = EventListener::new_with_options(
            &document(),
            "keydown",
            EventListenerOptions::enable_prevent_default(),
            move |event| {
                let typing = event
                    .target()
                    .and_then(|target| target.dyn_into::<Element>().ok())
                    .is_some_and(|target| target.matches("input, textarea, select") == Ok(true));
                if let Some(area) = area
                    .cast::<HtmlTextAreaElement>()
                    .filter(|_| !typing && event.unchecked_ref::<KeyboardEvent>().key() == "/")
                {
                    event.prevent_default();
                    _ = area.focus();
                    area.select();
                }
            },
        );
        move || drop(listener)
    });
}

/// Hands a long paste to `search`, with what was typed before it, and keeps it out of `area`.
#[hook]
fn use_long_paste(area: NodeRef, search: Option<Callback<String>>) {
    use_effect(move || {
        let listener = area.cast::<HtmlTextAreaElement>().zip(search).map(|(area, search)| {
            let target = area.clone();
            let options = EventListenerOptions::enable_prevent_default();
            EventListener::new_with_options(&target, "beforeinput", options, move |event| {
                let pasted = event.unchecked_ref::<InputEvent>().data();
                let Some(pasted) = pasted.filter(|pasted| pasted.len() > LONGEST_SHOWN) else { return };
                event.prevent_default();
                _ = area.set_range_text("");
                let typed = area.value();
                area.set_value("");
                search.emit(if typed.is_empty() { pasted } else { format!("{typed}\n{pasted}") });
            })
        });
        move || drop(listener)
    });
}
