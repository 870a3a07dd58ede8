//! Sources by URL. The route names a source without its secrets; those stay in this tab's session storage, where
//! an entry also records that the user chose to read from that place.

use std::cell::RefCell;
use std::collections::HashMap;

use ckptscope::storage::http::{self, Address, served};
use ckptscope::{Result, bail, error};
use gloo::utils::window;
use web_sys::{HtmlInputElement, Url};
use yew::prelude::*;

use super::route::{Route, Router};
use super::{client, widgets};

thread_local! {
    /// Stands in for session storage where the browser denies that.
    static CHOSEN: RefCell<HashMap<String, String>> = RefCell::default();
}

fn remember(source: &str, url: &str) {
    CHOSEN.with_borrow_mut(|chosen| chosen.insert(source.into(), url.into()));
    _ = window()
        .session_storage()
        .ok()
        .flatten()
        .map(|storage| storage.set_item(&format!("ckptscope {source}"), url));
}

fn recall(source: &str) -> Option<String> {
    let stored = || window().session_storage().ok()??.get_item(&format!("ckptscope {source}")).ok()?;
    CHOSEN.with_borrow(|chosen| chosen.get(source).cloned()).or_else(stored)
}

/// Reads `url` as the browser would, so that the origin that is judged is the one that is asked.
fn resolve(url: &str) -> Result<Address> {
    if ckptscope::storage::http::is_in_store(url) || url.starts_with("oss:") {
        bail!(
            BadRequest,
            "The page cannot sign requests to a store. Give the bucket's https:// URL, or use the command"
        );
    }
    let page = window().location().href().unwrap_or_default();
    Address::parse(
        &Url::new_with_base(url, &page).map_err(|_| error!(BadRequest, "That is not a URL"))?.href(),
    )
}

/// What a link says for `address`. It is relative where it can be, so that it holds under another port.
fn source_of(address: &Address) -> String {
    let url = http::public_url(&address.path);
    let here = resolve("./").map(|here| http::public_url(&here.path));
    here.ok().and_then(|here| url.strip_prefix(&here).map(|rest| format!("./{rest}"))).unwrap_or(url)
}

/// The source in the route, as far as it has been opened.
pub struct Opened {
    /// If a source is open: a number that changes whenever it is opened anew.
    pub epoch: Option<u32>,
    /// For the start screen: the field for a URL, a question or an error.
    pub prompt: Html,
    /// For the top bar, if a source is open.
    pub controls: Option<Html>,
}

/// Opens the route's source, unless files have been dropped.
#[hook]
pub fn use_remote(router: &Router, has_files: bool) -> Opened {
    let attempt = use_state(|| 0);
    let failure = use_state(|| None);
    let epochs = use_mut_ref(|| 0);
    let enter = {
        let (router, attempt, failure) = (router.clone(), attempt.clone(), failure.clone());
        Callback::from(move |(url, view): (String, Option<Route>)| match resolve(&url) {
            Ok(address) => {
                let source = source_of(&address);
                remember(&source, &url);
                match view
                    .or_else(|| (router.route.get("source") == Some(&source)).then(|| router.route.clone()))
                {
                    Some(view) => router.replace(view.with("token", "").with("source", source)),
                    None => router.go(Route::default().with("source", source)),
                }
                failure.set(None);
                attempt.set(*attempt + 1);
            }
            Err(reason) => failure.set(Some(reason)),
        })
    };
    let route = &router.route;
    let token = router.route.get("token");
    let source = route.get("source").filter(|_| !has_files && token.is_none());
    let chosen = source.and_then(recall);
    let address = chosen.as_deref().or(source).map(resolve);
    let origin = |address: &Address| http::split_origin(&address.path).0.to_owned();
    let foreign = |address: &Address| chosen.is_none() && window().origin() != origin(address);
    let given = address.as_ref().and_then(|address| address.as_ref().ok());
    let asking = given.filter(|given| foreign(given));
    let open = given.filter(|given| !foreign(given));
    let epoch = *use_memo((open.cloned(), *attempt), |(open, _)| {
        client::set_address(open.clone());
        epochs.replace_with(|epoch| *epoch + 1)
    });

    // The route is put right once drawn: secrets move out of it.
    let secret = token.map(|token| format!("./#token={token}"));
    let secret = secret
        .or(source.filter(|_| chosen.is_none() && open.is_some_and(Address::has_secrets)).map(String::from));
    let stale = has_files && route.get("source").is_some();
    {
        let (router, enter) = (router.clone(), enter.clone());
        use_effect_with((secret, stale), move |fixes| match fixes {
            (Some(url), ..) => enter.emit((url.clone(), Some(router.route.clone()))),
            (.., true) => router.replace(Route::default()),
            _ => {}
        });
    }
    let question = asking.zip(source).map(|(address, source)| {
        let link = (source.to_owned(), Some(route.clone()));
        html! {
            <div class="notice question" role="alert">
                <span>
                    { "This link reads a checkpoint from " }<strong>{ origin(address) }</strong>
                    { ". Nothing has been fetched yet." }<br /><code>{ &address.path }</code>
                </span>
                <button class="primary" onclick={enter.reform(move |_| link.clone())}>{ "Fetch it" }</button>
                <button onclick={router.to(Route::default())}>{ "Cancel" }</button>
            </div>
        }
    });
    let failure = (*failure).clone().or(address.clone().and_then(Result::err));
    let refresh = Callback::from(move |_| attempt.set(*attempt + 1));
    Opened {
        epoch: open.map(|_| epoch),
        prompt: html! {
            if !has_files {
                <UrlForm on_enter={enter.reform(|url| (url, None))} />
                { question }
                { failure.as_ref().map(widgets::failure) }
            }
        },
        controls: open
            .map(|address| html! { <Controls address={address.clone()} route={route.clone()} {refresh} /> }),
    }
}

#[derive(PartialEq, Properties)]
struct FormProps {
    on_enter: Callback<String>,
}

#[component]
fn UrlForm(FormProps { on_enter }: &FormProps) -> Html {
    let field = use_node_ref();
    let input = field.clone();
    let onsubmit = on_enter.reform(move |event: SubmitEvent| {
        event.prevent_default();
        input.cast::<HtmlInputElement>().map(|input| input.value()).unwrap_or_default()
    });
    html! {
        <form class="url" {onsubmit}>
            <input ref={field} type="url" required=true autocomplete="off" spellcheck="false" aria-label="URL of a checkpoint"
                placeholder="or paste the URL of a folder, a prefix or an index" />
            <button>{ "Open URL" }</button>
        </form>
    }
}

#[derive(PartialEq, Properties)]
struct ControlsProps {
    address: Address,
    route: Route,
    refresh: Callback<MouseEvent>,
}

#[component]
fn Controls(ControlsProps { address, route, refresh }: &ControlsProps) -> Html {
    let link = format!(
        "{}{}{}",
        window().origin(),
        window().location().pathname().unwrap_or_default(),
        route.href()
    );
    let hint = address.has_secrets().then_some("The link leaves out your token or signature");
    let place = served::split(&address.path).map_or(&*address.path, |(root, _)| http::split_origin(root).0);
    html! {
        <>
            <button onclick={refresh} title={format!("Look at {place} again")}>{ "Refresh" }</button>
            <widgets::CopyButton title="Copy link" {hint} text={move |()| link.clone()} />
        </>
    }
}
