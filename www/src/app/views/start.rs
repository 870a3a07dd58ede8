//! The first screen.

use yew::prelude::*;

use crate::app::{Intake, theme, widgets};

#[derive(PartialEq, Properties)]
pub(in crate::app) struct Props {
    pub intake: Intake,
    /// Whether there are files that hold no checkpoint yet.
    pub has_files: bool,
    pub children: Html,
}

#[component]
pub(in crate::app) fn Start(Props { intake, has_files, children }: &Props) -> Html {
    html! {
        <main class="start">
            { theme::button() }
            <h1 class="brand">{ widgets::brand() }</h1>
            <p class="lead">{ "Look inside TensorFlow and PyTorch checkpoints and their embedding tables, at any size." }</p>
            <div class="drop-zone">
                <strong>{ "Drop a checkpoint's files or its folder here" }</strong>
                <span class="muted">{ "They are read where they are. Nothing is uploaded." }</span>
                <div class="toolbar">
                    <button class="primary" onclick={&intake.pick_folder}>{ "Choose a folder" }</button>
                    <button onclick={&intake.pick_files}>{ "Choose files" }</button>
                    if *has_files {
                        <button onclick={&intake.close}>{ "Start over" }</button>
                    } else {
                        <button onclick={&intake.open_sample}>{ "Open a sample" }</button>
                    }
                </div>
            </div>
            { children.clone() }
                        <p class="muted">
                { "DeepRec hash tables and EmbeddingVariables · TFRA · lookup tables" }<br />
                { "TorchRec and TorchEasyRec · RecIS · dynamicemb" }<br />
                { "TensorFlow 1 and 2 · SavedModels · torch.save · distributed checkpoints · safetensors" }
            </p>
        </main>
    }
}
