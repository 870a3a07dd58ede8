//! One id's old row, new row and their difference.

use ckptscope::engine::Ids;
use ckptscope::engine::TableAt;
use ckptscope::engine::queries::diff::DiffIds;
use ckptscope::error;
use ckptscope::job::diff::{CellDiff, IdChange};
use yew::prelude::*;

use super::{pair_for, short};
use crate::app::ask::use_query;
use crate::app::use_env;
use crate::app::widgets::{self, cell};

/// Elements that are listed until the user asks for more.
const PAGE: usize = 128;

#[derive(PartialEq, Properties)]
pub struct Props {
    pub table: TableAt,
    pub id: Ids,
}

#[component]
pub fn SideBySide(Props { table, id }: &Props) -> Html {
    let env = use_env();
    let listed = use_state(|| PAGE);
    let asked = use_query(pair_for(&env, table).map(|pair| DiffIds {
        pair,
        name: table.name.clone(),
        ids: id.clone(),
    }));
    let Some(compared) = asked.reply else { return asked.standing.view("Searching") };
    let [diff] = &compared.ids[..] else { return widgets::failure(&error!(BadRequest, "Expected one id")) };
    let section = |column: &CellDiff| {
        let differences = column.differences().unwrap_or_default();
        let len = column.sides.iter().flatten().map(|array| array.len()).max()?;
        let largest = differences
            .iter()
            .filter(|gap| gap.is_finite())
            .fold(f64::MIN_POSITIVE, |largest, gap| gap.abs().max(largest));
        let line = |at: usize| {
            let [old, new] = column.sides.each_ref().map(|side| {
                widgets::maybe(
                    side.as_ref()
                        .filter(|array| at < array.len())
                        .map(|array| widgets::name(&array.get(at).to_string())),
                )
            });
            let gap = differences.get(at).map(|gap| {
                let (class, style) = cell::tint(*gap, largest);
                html! { <div {class} {style}>{ short(Some(*gap)) }</div> }
            });
            vec![html! { <span class="muted">{ at }</span> }, old, new, widgets::maybe(gap)]
        };
        let moved = column.distance().map(|distance| {
            if column.changed {
                format!(" · moved {}", short(Some(distance)))
            } else {
                " · unchanged".into()
            }
        });
        Some(html! {
            <section>
                <h3>{ widgets::name(&column.name) }<span class="muted">{ moved }</span></h3>
                { widgets::table(&column.name, &["#", ">Old", ">New", ">Difference"], (0..len.min(*listed)).map(line)) }
                { widgets::show_more(&listed, len) }
            </section>
        })
    };
    html! {
        <>
            <p><span class={classes!("badge", diff.status().name())} role="status">{ if diff.status() == IdChange::Absent { "in neither checkpoint" } else { diff.status().name() } }</span></p>
            { diff.doubt.clone().map(|doubt| widgets::failure(&error!(BadRequest, "{doubt}"))) }
            <div class="side-by-side">{ for diff.columns.iter().filter_map(section) }</div>
        </>
    }
}
