//! What a table's ids are, and the files that the user has given it.

use ckptscope::engine::views::entries::Entry;
use ckptscope::engine::views::table::IdFacts;
use ckptscope::table::KeyedBy;
use ckptscope::text;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use crate::app::env::Env;
use crate::app::sheets::Purpose;
use crate::app::widgets;

/// Stands for row numbers among the names of inputs.
const ROW_NUMBERS: &str = "";

/// The bar under a table's heading. `facts` is `None` while they are unknown, or if a file was refused.
pub(super) fn bar(env: &Env, entry: &Entry, facts: Option<&IdFacts>) -> Html {
    let route = env.route();
    let choice = facts.filter(|facts| !facts.inputs.is_empty()).map(|facts| {
        let inputs = facts.inputs.iter().map(|input| (input.clone(), format!("values of {input}")));
        let chosen = match &facts.keyed_by {
            KeyedBy::Model => &facts.inputs[0],
            KeyedBy::Input(input) => input,
            KeyedBy::RowNumbers => ROW_NUMBERS,
        };
        let (router, route) = (env.router.clone(), route.clone());
        let choose = Callback::from(move |input: String| {
            router.go(if input == ROW_NUMBERS { route.by_row() } else { route.with("keys", "") }
                .with("input", input));
        });
        let choices = inputs.chain([(ROW_NUMBERS.into(), "row numbers".into())]);
        html! { <label>{ "Ids are" }{ widgets::select("Ids are", choices, chosen, choose) }</label> }
    });
    let is_untied = entry.is_matrix && facts.is_some_and(|facts| facts.inputs.is_empty());
    let remark =
        facts.and_then(|facts| facts.remark.as_ref()).filter(|_| entry.is_matrix).map(
            |remark| match is_untied {
                true => format!("Ids are row numbers: {remark}."),
                false => format!("{remark}."),
            },
        );
    let values =
        env.at.values.iter().find(|(name, _)| *name == entry.name).map(|(_, file)| file.name.clone());
    let labels =
        env.table(&entry.name).labels.map(|labels| match facts.and_then(|facts| facts.labels.as_ref()) {
            Some((_, count)) => format!("{}, {}", labels.file.name, text::counted(*count as u64, "id")),
            None => labels.file.name,
        });
    let models = env.steps.steps.iter().filter(|step| step.has_graph && step.label != env.at.label);
    let models: Vec<_> = models.map(|step| (step.label.clone(), step.label.clone())).collect();
    let offers_models = entry.is_matrix
        && !models.is_empty()
        && (env.at.model.is_some() || is_untied && !env.overview.has_graph);
    html! {
        <div class="toolbar keys">
            { widgets::maybe(choice) }
            <span class="muted">{ widgets::maybe(remark.as_deref().map(widgets::name)) }</span>
            if offers_models {
                <label>{ "Vocabulary from" }{ widgets::select("Vocabulary from", [(String::new(), "no other model".into())].into_iter().chain(models), route.get("model").unwrap_or_default(), env.router.setting("model")) }</label>
            }
            if is_untied || values.is_some() {
                { file(env, entry, Purpose::Values, values) }
            }
            { file(env, entry, Purpose::Labels, labels) }
        </div>
    }
}

/// The attached file with a way to remove it, or else a way to add one.
fn file(env: &Env, entry: &Entry, purpose: Purpose, attached: Option<String>) -> Html {
    let (noun, add, hint) = match purpose {
        Purpose::Labels => {
            ("Labels", "Add labels…", "A CSV or TSV file with a column of ids. You can also drop it here")
        }
        Purpose::Values => (
            "Vocabulary",
            "Add a vocabulary…",
            "A file with the value of each row on a line. You can also drop that, or the SavedModel, here",
        ),
    };
    if let Some(name) = attached {
        let without = env.attached.with(&entry.name, purpose, None);
        let remove = env.set_attached.reform(move |_| without.clone());
        return html! {
            <span class="attached">
                <span class="muted">{ noun }</span>{ widgets::name(&name) }
                <button class="dismiss" aria-label={format!("Remove the {}", noun.to_lowercase())} onclick={remove}>{ "×" }</button>
            </span>
        };
    }
    let add_sheet = env.add_sheet.clone();
    let onchange = move |event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        if let Some(file) = input.files().and_then(|files| files.get(0)) {
            add_sheet.emit((file, Some(purpose)));
        }
        input.set_value("");
    };
    html! { <label class="file" title={hint}>{ add }<input type="file" {onchange} /></label> }
}
