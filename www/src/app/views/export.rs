//! The form that exports a list of rows.

use std::rc::Rc;

use ckptscope::engine::queries::export::{Delivery, Export, ExportSize};
use ckptscope::engine::{Query, RowSet, TableAt};
use ckptscope::job::export::{ExportOptions, ExportReport, Format};
use ckptscope::table::Column;
use ckptscope::{limits, text};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

use crate::app::ask::{Extras, use_query, use_query_with};
use crate::app::client::{self, Place};
use crate::app::saving::{download, download_url, pick, picker};
use crate::app::widgets::{
    checkbox, command, failure, failure_with_retry, field, name, notes, select, sentence, setter,
};

#[derive(PartialEq, Properties)]
pub struct Props {
    pub table: TableAt,
    pub columns: Rc<[Column]>,
    pub list: RowSet,
    /// The table's partitions, if the user may choose among them.
    #[prop_or_default]
    pub partitions: usize,
}

#[component]
pub fn ExportForm(Props { table, columns, list, partitions }: &Props) -> Html {
    let request = use_state(ExportOptions::default);
    let left_out = use_state(Vec::<String>::new);
    let partition = use_state(String::new);
    let started = use_state(|| None::<(Export, u32, JsValue)>);
    let refused = use_state(|| None);
    let mut chosen: Vec<String> =
        columns.iter().map(|column| column.name.clone()).filter(|name| !left_out.contains(name)).collect();
    match chosen.len() {
        _ if left_out.is_empty() => chosen.clear(),
        0 => chosen.push("id".into()),
        _ => {}
    }
    let number = (!partition.is_empty()).then(|| partition.parse::<usize>());
    let whole = ExportOptions {
        columns: chosen,

        partition: number.clone().and_then(Result::ok),
        per_partition: request.per_partition && request.format != Format::Projector,
        ..(*request).clone()
    };
    let delivery = if client::place() == Place::Dropped && picker().is_some() {
        Delivery::Spliced
    } else {
        Delivery::OneFile
    };
    let order = Export { table: table.clone(), set: list.clone(), options: whole, delivery };
    let garbled = number.is_some_and(|number| number.is_err());
    let size = use_query((!garbled).then(|| ExportSize(order.clone())));
    let attempt = started.as_ref().map_or(0, |(_, attempt, _)| *attempt);
    let extras = Extras {
        given: started.as_ref().map(|(.., given)| given.clone()),
        round: attempt,
        shows_failures: true,
    };
    let written = use_query_with(started.as_ref().map(|(order, ..)| order.clone()), extras);
    let file_name = started.as_ref().map(|(order, ..)| order.file_name()).unwrap_or_default();
    let url = written.standing.ticket.as_deref().and_then(client::download_url);
    use_effect_with((written.standing.attachment.clone(), url), move |ready| match ready {
        (_, Some(url)) => _ = download_url(url, &file_name),
        (blob, None) => {
            if let Some(blob) = blob.dyn_ref() {
                _ = download(blob, &file_name);
            }
        }
    });
    let start = {
        let (order, started, refused) = (order.clone(), started.clone(), refused.clone());
        Callback::from(move |_: MouseEvent| {
            let (order, started, refused) = (order.clone(), started.clone(), refused.clone());
            spawn_local(async move {
                let attempt = started.as_ref().map_or(0, |(_, attempt, _)| attempt + 1);
                let picked = pick(&order.file_name()).await;
                refused.set(picked.clone().err());
                if let Ok(Some(given)) = picked {
                    started.set(Some((order, attempt, given)));
                }
            });
        })
    };
    let change = |set: fn(&mut ExportOptions, bool)| {
        let now = (*request).clone();
        setter(&request).reform(move |on| {
            let mut next = now.clone();
            set(&mut next, on);
            next
        })
    };
    let now = (*request).clone();
    let choose = setter(&request).reform(move |ending: String| ExportOptions {
        format: Format::of_file(&format!(".{ending}")).unwrap_or_default(),
        ..now.clone()
    });
    let formats = Format::ALL.map(|format| (format.ending().to_owned(), format.label().to_owned()));
    let column = |column: &Column| {
        let on = !left_out.contains(&column.name);
        let others = left_out.iter().filter(|name| **name != column.name).cloned();
        let toggled: Vec<String> = others.chain(on.then(|| column.name.clone())).collect();
        html! { <label><input type="checkbox" checked={on} onchange={setter(&left_out).reform(move |_| toggled.clone())} />{ name(&column.name) }</label> }
    };
    let is_held = picker().is_none() && client::place() != Place::Served;
    let too_large = is_held && size.reply.as_ref().is_some_and(|size| size.1 > limits::HELD_EXPORT_BYTES);
    let amount = size
        .reply
        .as_ref()
        .map(|size| format!("{}, about {}", text::counted(size.0, "row"), text::bytes(size.1)));
    let finished = started.as_ref().is_some_and(|(last, ..)| *last == order);
    html! {
        <div class="export">
            <label>{ "Format" }{ select("Format", formats, request.format.ending(), choose) }</label>
            <p class="muted">{ hint(&order.options) }</p>
            <fieldset class="toolbar"><legend>{ "Columns" }</legend>{ for columns.iter().map(column) }</fieldset>
            if *partitions > 1 {
                <div class="toolbar">
                    { field("Partition", &partition, "all", setter(&partition)) }
                    if garbled { <span class="state damaged" role="alert">{ "Expected a partition's number." }</span> }
                    if request.format != Format::Projector {
                        { checkbox("A file for each partition", request.per_partition, change(|request, on| request.per_partition = on)) }
                    }
                </div>
            }
            { checkbox("Salvage: leave out rows that damage touches", request.salvage, change(|request, on| request.salvage = on)) }
            { size.standing.error.as_ref().map_or_else(|| size.standing.view("Checking the rows"), failure) }
            if too_large {
                <div class="notice warning" role="alert">
                    { format!("This browser cannot stream a file to disk, so it exports at most {}. Choose less, use Chrome or Edge, or run the command.", text::bytes(limits::HELD_EXPORT_BYTES)) }
                </div>
            }
            <div class="toolbar">
                <button class="primary" disabled={size.reply.is_none() || too_large || written.standing.running} onclick={&start}>{ "Export" }</button>
                <span class="muted">{ amount }</span>
            </div>
            { refused.as_ref().map(failure) }
            if written.standing.running { { written.standing.view("Exporting") } }
            if finished {
                { written.standing.error.as_ref().map(|reason| { let reason = reason.clone().within("Nothing was written"); if reason.is_read_failure() { failure_with_retry(&reason, start.clone()) } else { failure(&reason) } }) }
                { written.reply.as_deref().map(|exported| outcome(&exported.report)) }
            }
            { order.command().map(command) }
        </div>
    }
}

fn hint(request: &ExportOptions) -> &'static str {
    match request.format {
        _ if request.per_partition => "A ZIP archive with a file for each partition.",
        Format::Parquet => "Ids, and a fixed-size list for each vector. For pandas, DuckDB and Spark.",
        Format::Npy => "One array: records with their ids, or a plain array for a tensor or a single column.",
        Format::Npz => "An array of ids, and one for each column.",
        Format::Safetensors => "An array for each column, in its own type. For torch, and for bfloat16.",
        Format::Jsonl => "An object for each row, with its id as a string.",
        Format::Csv => {
            "A field for each element. Spreadsheets round long ids unless you import them as text."
        }
        Format::Projector => "A ZIP archive of vectors.tsv and metadata.tsv, for the Embedding Projector.",
    }
}

fn outcome(report: &ExportReport) -> Html {
    let lost = |lost: &String| html! { <div class="notice warning">{ sentence(&format!("Left out: {lost}")) }</div> };
    html! {
        <>
            <div class="notice verified" role="status">{ format!("Exported {}, {}.", text::counted(report.rows, "row"), report.checksums()) }</div>
            { for report.left_out.iter().map(lost) }
            { notes(&report.notes) }
        </>
    }
}
