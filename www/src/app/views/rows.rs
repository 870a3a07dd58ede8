//! All of a table's rows, or the ids that its filter holds back.

use ckptscope::engine::views::table::Describe;
use ckptscope::engine::{RowSet, TableAt};
use ckptscope::table::IdKind;
use ckptscope::text;
use yew::prelude::*;

use super::row_list::RowList;
use super::table::TabProps;
use crate::app::ask::use_query;
use crate::app::{use_env, widgets};

#[component]
pub(super) fn RowsTab(props: &TabProps) -> Html {
    let env = use_env();
    let route = env.route();
    let held_back = props.summary.filtered_rows;
    let table = TableAt { filtered: held_back > 0 && route.get("filtered").is_some(), ..props.table.clone() };
    let filtered = use_query(table.filtered.then(|| Describe(table.clone())));
    let Some(summary) = (if table.filtered { filtered.reply } else { Some(props.summary.clone()) }) else {
        return filtered.standing.view("Opening");
    };
    let shown = TabProps { table, summary, ids: props.ids.clone() };
    let partition =
        route.parsed::<usize>("partition").and_then(|number| shown.summary.partitions.get(number)?.first_row);
    let typed = route.get("row").map(widgets::number);
    let router = env.router.clone();
    let base = route.with("partition", "").with("row", "");
    let choose = Callback::from(move |on: bool| router.go(base.with("filtered", if on { "1" } else { "" })));
    html! {
        <>
            <div class="toolbar">
                { widgets::field(if matches!(shown.summary.id_kind, IdKind::Values(_)) { "Go to line" } else { "Go to row" }, route.get("row").unwrap_or_default(), "number", env.router.setting("row")) }
                if typed == Some(None) {
                    <span class="state damaged" role="alert">{ "Expected a row number from 0 up." }</span>
                }
                if held_back > 0 {
                    { widgets::checkbox("List the filtered ids", shown.table.filtered, choose) }
                    <span class="muted">{ format!("The admission filter holds back {}.", text::counted(held_back, "id")) }</span>
                }
            </div>
            { match shown.summary.rows {
                Some(0) if shown.summary.missing.is_empty() => html! { <p class="empty">{ "There are no rows." }</p> },
                None | Some(0) => html! { <p class="empty">{ "No row can be read." }</p> },
                Some(rows) => html! { <RowList columns={shown.columns()} table={shown.table} list={RowSet::All} {rows} top={typed.flatten().or(partition)} /> },
            } }
        </>
    }
}
