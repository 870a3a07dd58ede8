//! What is stored for the ids in the box.

use ckptscope::array::DType;
use ckptscope::engine::views::lines::Count;
use ckptscope::engine::{Ids, RowSet};
use ckptscope::table::IdKind;
use ckptscope::text;
use yew::prelude::*;

use super::row_list::RowList;
use super::table::TabProps;
use crate::app::ask::use_query;
use crate::app::{use_env, widgets};

#[component]
pub(super) fn LookupTab(props: &TabProps) -> Html {
    let env = use_env();
    let strings = props.ids.sought_type == DType::String;
    let hashable = !strings && env.entry.as_ref().is_some_and(|entry| entry.is_table());
    let features = hashable && env.route().get("features").is_some();
    let list = env
        .route()
        .get("ids")
        .filter(|ids| !ids.trim().is_empty())
        .map(|ids| RowSet::Ids(Ids { pasted: Some(ids.into()), features, ..Ids::default() }));
    let counted = use_query(list.clone().map(|list| Count(props.table.clone(), list)));
    let hint = match strings || features {
        _ if matches!(props.ids.sought, IdKind::Values(_)) => {
            "Type or paste the model's values in the box above, one to a line."
        }
        true => "Type or paste strings in the box above, one to a line.",
        false if !hashable => "Type or paste row numbers in the box above.",
        false => {
            "Type or paste ids in the box above: decimal, hex or unsigned, split by commas, spaces or lines."
        }
    };
    let tally = counted.reply.iter().flat_map(|counted| &counted.statuses).map(|(status, count)| {
        html! { <span class={classes!("badge", widgets::status_class(*status))}>{ format!("{} {}", text::count(*count), status.name()) }</span> }
    });
    let as_features = env.router.setting("features").reform(|on| if on { "1".into() } else { String::new() });
    html! {
        <>
            <div class="toolbar">
                <span role="status">{ for tally }</span>
                if hashable { { widgets::checkbox("These are feature strings; hash them as the model does", features, as_features) } }
            </div>
            { counted.standing.view("Searching") }
            { match list.zip(counted.reply.as_ref()).filter(|(_, counted)| counted.rows > 0) {
                Some((list, counted)) => html! {
                    <>
                        { widgets::notes(counted.notes.iter().take(4)) }
                        <RowList table={props.table.clone()} columns={props.columns()} {list} rows={counted.rows} selected={Some(0)} />
                    </>
                },
                None => html! { if !counted.standing.running { <p class="empty">{ hint }</p> } },
            } }
        </>
    }
}
