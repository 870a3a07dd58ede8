//! The frame around an open checkpoint: the top bar, the sidebar, and the choice of view.

mod find;
mod sidebar;

use std::rc::Rc;

use ckptscope::source::split_path;
use ckptscope::table::family::Types;
use find::FindBox;
use gloo::utils::{document, document_element, window};
use sidebar::Sidebar;
use yew::prelude::*;

use super::ask::use_query;
use super::route::Router;
use super::{Env, Intake, views, widgets};
use crate::queries::At;
use crate::queries::checkpoint::Open;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub router: Router,
    pub steps: Rc<Vec<String>>,
    pub drop: u32,
    pub intake: Intake,
    /// For a source by URL, what takes the place of the buttons that add files.
    pub controls: Option<Html>,
    /// Told which data files the checkpoint lacks.
    pub on_missing: Callback<Vec<String>>,
    pub children: Html,
}

#[component]
pub(super) fn Shell(Props { router, steps, drop, intake, controls, on_missing, children }: &Props) -> Html {
    let label = steps.iter().find(|label| router.route.get("step") == Some(label)).unwrap_or(&steps[0]);
    let gone = router.route.get("step").filter(|step| controls.is_some() && step != label);
    let gone = gone.map(|step| ckptscope::error!("{step} is not on the server any more. This is {label}"));
    let types = use_state(Vec::<Types>::new);
    let at = At { label: label.clone(), graph: false, types: (*types).clone(), drop: *drop };
    let quick = use_query(Some(Open(at.clone())));
    // A large graph is read behind the first view, which is then redrawn with what it adds.
    let with_graph = At { graph: true, ..at.clone() };
    let full =
        use_query(quick.reply.as_ref().filter(|quick| quick.graph_pending).map(|_| Open(with_graph.clone())));
    let opened = full
        .reply
        .clone()
        .map(|overview| (with_graph, overview))
        .or(quick.reply.clone().map(|overview| (at, overview)));
    on_missing.emit(opened.iter().flat_map(|(_, overview)| overview.missing_files.clone()).collect());
    use_effect_with(label.clone(), |label| {
        document().set_title(&format!("{} · ckptscope", split_path(label).1));
        || document().set_title("ckptscope")
    });
    let set_types = Callback::from(move |new: Types| {
        types.set(types.iter().filter(|old| old.table != new.table).cloned().chain([new.clone()]).collect())
    });
    let env = opened.map(|(at, overview)| Env {
        router: router.clone(),
        at,
        steps: steps.clone(),
        overview,
        set_types,
    });
    let within = |content: Html| {
        env.clone()
            .map(|env| html! { <ContextProvider<Env> context={env}>{ content }</ContextProvider<Env>> })
    };
    let choices = steps.iter().map(|step| (step.clone(), views::step_name(steps, step).to_owned()));
    html! {
        <div class="shell">
            <header>
                { router.link(router.route.home(), "brand", false, widgets::brand()) }
                { widgets::select("Checkpoint", choices, label, router.setting("step")) }
                <div class="grow">{ within(html! { <FindBox /> }) }</div>
                if let Some(controls) = controls {
                    { controls.clone() }
                } else {
                    <button onclick={&intake.pick_files}>{ "Add files" }</button>
                    <button onclick={&intake.pick_folder}>{ "Add a folder" }</button>
                }
                <button onclick={&intake.close}>{ "Close" }</button>
                { theme_button() }
            </header>
            { within(html! { <Sidebar /> }) }
            <main>
                { children.clone() }
                { gone.as_ref().map(widgets::failure) }
                { quick.standing.view("Reading the index") }
                { full.standing.view("Reading the graph") }
                { within(html! { <views::Current /> }) }
            </main>
        </div>
    }
}

/// Applies the `chosen` theme and remembers it, or else the one that was chosen before.
pub(super) fn apply_theme(chosen: Option<&str>) {
    let storage = window().local_storage().ok().flatten();
    _ = storage.as_ref().zip(chosen).map(|(storage, theme)| storage.set_item("ckptscope-theme", theme));
    let theme = chosen.map(String::from).or_else(|| storage?.get_item("ckptscope-theme").ok()?);
    _ = theme.map(|theme| document_element().set_attribute("data-theme", &theme));
}

pub(super) fn theme_button() -> Html {
    let onclick = |_| {
        let system_dark = window()
            .match_media("(prefers-color-scheme: dark)")
            .ok()
            .flatten()
            .is_some_and(|query| query.matches());
        let dark =
            document_element().get_attribute("data-theme").map_or(system_dark, |theme| theme == "dark");
        apply_theme(Some(if dark { "light" } else { "dark" }));
    };
    html! { <button class="theme" {onclick} aria-label="Switch between light and dark" title="Switch between light and dark" /> }
}
