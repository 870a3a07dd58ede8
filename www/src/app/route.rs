//! The view, as names and values in the address's fragment, so that back, forward and links work.

use std::collections::BTreeMap;
use std::rc::Rc;

use ckptscope::array::Id;
use ckptscope::ids::{Parsed, Spelling};
use ckptscope::table::KeyedBy;
use gloo::events::EventListener;
use gloo::utils::{history, window};
use web_sys::UrlSearchParams;
use yew::prelude::*;

/// Longer values, such as thousands of ids, stay in the history entry but out of the address.
const LONGEST_IN_ADDRESS: usize = 50_000;
/// What stays when the user moves to another table or page.
const LASTING: &[&str] = &["source", "step", "ids", "features", "since", "tolerance", "model"];
/// The fields that hold ids, or refer to rows by number.
const ABOUT_IDS: [&str; 5] = ["ids", "id", "near", "row", "where"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route(BTreeMap<String, Rc<str>>);

impl Route {
    fn parse(text: &str) -> Self {
        let pairs = UrlSearchParams::new_with_str(text)
            .map(|params| js_sys::Array::from(&params))
            .unwrap_or_default();
        let pair = |pair| {
            let pair = js_sys::Array::from(&pair);
            Some((pair.get(0).as_string()?, pair.get(1).as_string()?.into()))
        };
        let mut fields: BTreeMap<String, Rc<str>> = pairs.iter().filter_map(pair).collect();
        fields.retain(|_, value| !value.is_empty());
        Self(fields)
    }

    fn current() -> Self {
        let kept = history().state().ok().and_then(|state| state.as_string());
        match kept {
            Some(kept) => Self::parse(&kept),
            None => {
                Self::parse(window().location().hash().unwrap_or_default().trim_start_matches('#')).migrated()
            }
        }
    }

    /// Whether it names ids of a table or tensor, and does not say what those are.
    fn has_unstated_keys(&self) -> bool {
        self.get("name").is_some()
            && self.get("keys").is_none()
            && ABOUT_IDS.iter().any(|name| self.get(name).is_some())
    }

    /// In version 1 of links a tensor's ids were always row numbers. Later links state what they are.
    fn migrated(self) -> Self {
        let are_numbers = |name: &str| {
            self.get(name).is_none_or(|ids| Parsed::default().add_pasted(ids, Spelling::Integers).is_ok())
        };
        if self.has_unstated_keys() && ["ids", "id", "near"].into_iter().all(are_numbers) {
            self.by_row()
        } else {
            self
        }
    }

    /// What the ids of the matrix in view are.
    pub fn keyed_by(&self) -> KeyedBy {
        match (self.get("keys"), self.get("input")) {
            (Some("rows"), _) => KeyedBy::RowNumbers,
            (_, Some(input)) => KeyedBy::Input(input.into()),
            _ => KeyedBy::Model,
        }
    }

    /// This route, with row numbers as the ids of a tensor.
    pub fn by_row(&self) -> Self {
        self.with("keys", "rows")
    }

    fn text(&self, longest: usize) -> String {
        let pairs = self.0.iter().filter(|(_, value)| value.len() <= longest);
        let encode = |text: &str| String::from(js_sys::encode_uri_component(text)).replace("%2F", "/");
        pairs.map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect::<Vec<_>>().join("&")
    }

    pub fn href(&self) -> String {
        let stated = if self.has_unstated_keys() { &self.with("keys", "values") } else { self };
        format!("#{}", stated.text(LONGEST_IN_ADDRESS))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| &**value)
    }

    pub fn parsed<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// This route with `name` set, or removed if `value` is empty.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut route = self.clone();
        let value = value.to_string();
        if value.is_empty() {
            route.0.remove(name)
        } else {
            route.0.insert(name.into(), value.into())
        };
        route
    }

    /// The overview of the same checkpoint.
    pub fn home(&self) -> Self {
        Self(LASTING.iter().filter_map(|name| Some(((*name).into(), self.0.get(*name)?.clone()))).collect())
    }

    /// A table or tensor of the same checkpoint.
    pub fn item(&self, name: &str) -> Self {
        self.home().with("name", name)
    }

    /// These `ids` looked up in the table in view.
    pub fn lookup(&self, ids: &[Id]) -> Self {
        // Strings are quoted, so that the box for ids takes any of them whole.
        let spell = |id: &Id| match id {
            Id::Text(_) => format!("\"{}\"", id.to_string().replace('"', "\"\"")),
            _ => id.to_string(),
        };
        self.lookup_typed(&ids.iter().map(spell).collect::<Vec<_>>().join("\n"))
    }

    /// The same for ids as the user typed them.
    pub fn lookup_typed(&self, ids: &str) -> Self {
        self.tab("lookup").with("features", "").with("ids", ids)
    }

    /// The rows of the table in view, from the first of `partition`.
    pub fn partition(&self, partition: usize) -> Self {
        self.tab("rows").with("partition", partition)
    }

    /// Another tab of the same table, tensor or checkpoint.
    pub fn tab(&self, tab: &str) -> Self {
        let keep = |route: Self, name: &str| route.with(name, self.get(name).unwrap_or_default());
        ["name", "keys", "input"].into_iter().fold(self.home(), keep).with("tab", tab)
    }
}

/// The current route, and the means to change it.
#[derive(Clone, PartialEq)]
pub struct Router {
    pub route: Route,
    set: UseStateSetter<Route>,
}

impl Router {
    /// Goes to `route`, as a step that the back button undoes.
    pub fn go(&self, route: Route) {
        if route != Route::current() {
            _ = history().push_state_with_url(&route.text(usize::MAX).into(), "", Some(&route.href()));
        }
        self.set.set(route);
    }

    /// Changes the current step.
    pub fn replace(&self, route: Route) {
        _ = history().replace_state_with_url(&route.text(usize::MAX).into(), "", Some(&route.href()));
        self.set.set(route);
    }

    /// Changes the current step as it is now, which may be later than this router's.
    pub fn amend(&self, change: impl FnOnce(Route) -> Route) {
        self.replace(change(Route::current()));
    }

    /// A handler that goes to `route`.
    pub fn to<E>(&self, route: Route) -> Callback<E> {
        let router = self.clone();
        Callback::from(move |_| router.go(route.clone()))
    }

    /// A handler that sets `name` to the text that it is given.
    pub fn setting(&self, name: &'static str) -> Callback<String> {
        let router = self.clone();
        Callback::from(move |value| router.go(router.route.with(name, value)))
    }

    /// A link. Dropped files belong to this tab, so it opens here whatever key is held.
    pub fn link(&self, route: Route, current: bool, content: Html) -> Html {
        let href = route.with("ids", "").href();
        let onclick = self.to(route).reform(|event: MouseEvent| event.prevent_default());
        html! { <a {href} {onclick} aria-current={current.then_some("page")}>{ content }</a> }
    }
}

/// Follows the browser's history. The app calls this once; views take the [`Router`] from [`super::use_env`].
#[hook]
pub fn use_router() -> Router {
    let route = use_state_eq(Route::current);
    let set = route.setter();
    use_effect_with((), move |()| {
        let listener = EventListener::new(&window(), "popstate", move |_| set.set(Route::current()));
        move || drop(listener)
    });
    Router { route: (*route).clone(), set: route.setter() }
}
