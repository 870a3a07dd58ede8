//! Which tables have the ids in the box.

use ckptscope::engine::Ids;
use ckptscope::engine::queries::find::Find;
use ckptscope::job::find::Whereabouts;
use ckptscope::text;
use yew::prelude::*;

use crate::app::ask::use_query;
use crate::app::env::use_env;
use crate::app::widgets;

/// How many lines are listed.
const MOST_LINES: usize = 500;

#[component]
pub(super) fn FindView() -> Html {
    let env = use_env();
    let typed = env.route().get("ids").filter(|ids| !ids.trim().is_empty());
    let ids = typed.map(|ids| Ids { pasted: Some(ids.into()), ..Ids::default() });
    let asked = use_query(ids.map(|ids| Find { at: env.at.clone(), ids }));
    let content = asked.reply.map(|found| {
        let searched = text::counted(found.tables.len() as u64, "table");
        let lines_of = |row: &Whereabouts| {
            let id = html! { <span class="mono">{ widgets::name(&row.id) }</span> };
            let mut lines: Vec<Vec<Html>> = Vec::new();
            for (table, status) in found.places(row).take(MOST_LINES) {
                let route = env.route().item(&table.name).with("input", table.input.clone().unwrap_or_default());
                let class = status.split([' ', ':']).next().unwrap_or_default().to_owned();
                let link = env.link(route.lookup_typed(&row.id), widgets::path(&table.shown_name));
                let input = widgets::maybe(table.input.as_ref().map(|input| widgets::name(&format!("by {input}"))));
                lines.push(vec![id.clone(), html! { <>{ link }{ " " }<span class="muted">{ input }</span></> }, html! { <span class={classes!("state", class)}>{ widgets::name(&status) }</span> }]);
            }
            if lines.is_empty() {
                lines.push(vec![id, html! { <span class="muted">{ format!("none of {searched}") }</span> }, html! { <span class="state absent">{ "absent" }</span> }]);
            }
            lines
        };
        let all: usize = found.rows.iter().map(|row| (row.found.len() + row.filtered.len() + row.unknown.len()).max(1)).sum();
        let doubt = |doubt: &String| widgets::failure(&ckptscope::error!(Damaged, "Some tables may be missing: {doubt}"));
        html! {
            <>
                { for found.doubts.iter().map(doubt) }
                { widgets::notes(&found.notes) }
                { widgets::table("Tables with the ids", &["Id", "Table", "Status"], found.rows.iter().flat_map(lines_of).take(MOST_LINES)) }
                { widgets::unlisted(all.saturating_sub(MOST_LINES), "find") }
            </>
        }
    });
    html! {
        <div class="page">
            <h1>{ "In all tables" }</h1>
            { asked.standing.view("Searching") }
            if typed.is_none() {
                <p class="empty">{ "Type or paste ids in the box above. Strings go one to a line." }</p>
            }
            { widgets::maybe(content) }
        </div>
    }
}
