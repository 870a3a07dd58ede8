//! A checkpoint's size, split into weights, optimizer state and the rest.

use ckptscope::checkpoint::sizes::Purpose;
use ckptscope::text;
use yew::prelude::*;

use crate::app::ask::use_query;
use crate::app::use_env;
use crate::queries::model::Weigh;

/// The class that gives a purpose its colour.
pub(super) fn class(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Weights => "for-weights",
        Purpose::Optimizer => "for-optimizer",
        Purpose::Ids => "for-ids",
        Purpose::Other => "for-other",
    }
}

/// A purpose in a legend.
pub(super) fn key(purpose: Purpose) -> Html {
    html! { <><span class={classes!("dot", class(purpose))} />{ purpose.label() }</> }
}

#[component]
pub(super) fn SizeSplit() -> Html {
    let env = use_env();
    let sizes = use_query(Some(Weigh(env.at))).latest.map(|sizes| *sizes).unwrap_or_default();
    let bar = |(purpose, bytes)| html! { <div class={class(purpose)} style={format!("flex:{bytes}")} /> };
    let share = |(purpose, bytes)| {
        html! { <li>{ key(purpose) }{ " " }<strong>{ text::bytes(bytes) }</strong>{ " " }<span class="muted">{ text::percent(bytes, sizes.total()) }</span></li> }
    };
    html! {
        <div class="split">
            <div class="parts">{ for sizes.shares().map(bar) }</div>
            <ul aria-label="Size by purpose">{ for sizes.shares().map(share) }</ul>
        </div>
    }
}
