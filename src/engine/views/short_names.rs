//! Long names made short. Real ones differ in the middle (`dnn/input_layer/user_id/embedding_weights`), so cutting
//! either end makes them look alike. A label leaves out the parts that most other names have too.
//! PyTorch's dotted names differ near the end, so there it is an ending that no other name has.

use std::collections::{HashMap, HashSet};

use crate::format::{name_endings, short_name};

/// Characters that fit in the sidebar.
const ROOM: usize = 30;
/// A last part up to this long, such as `kernel` or `Adam_1`, is always kept.
const LONGEST_ENDING: usize = 16;

fn is_dotted(name: &str) -> bool {
    name.matches('.').count() > name.matches('/').count()
}

/// What the long names have in common.
#[derive(serde::Serialize)]
pub struct ShortNames {
    /// How many of those with slashes have each part.
    uses: HashMap<String, usize>,
    /// The endings of more than one dotted name.
    shared_endings: HashSet<String>,
}

impl ShortNames {
    pub fn among<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut parts: HashMap<&str, usize> = HashMap::new();
        let mut endings: HashMap<&str, usize> = HashMap::new();
        for name in names.into_iter().map(short_name) {
            if is_dotted(name) {
                name_endings(name).for_each(|ending| *endings.entry(ending).or_default() += 1);
            } else if name.chars().count() > ROOM {
                name.split('/').for_each(|part| *parts.entry(part).or_default() += 1);
            }
        }
        let shared = |all: HashMap<&'a str, usize>| all.into_iter().filter(|(_, uses)| *uses > 1);
        Self {
            uses: shared(parts).map(|(part, uses)| (part.into(), uses)).collect(),
            shared_endings: shared(endings).map(|(ending, _)| ending.into()).collect(),
        }
    }

    /// The label for `name`.
    pub fn of(&self, name: &str) -> String {
        let name = short_name(name);
        if is_dotted(name) { self.own_ending(name) } else { self.rarest_parts(name) }
    }

    /// The longest ending of `name` that fits with room to spare, and at least the shortest that is its own.
    fn own_ending(&self, name: &str) -> String {
        const SPARE: usize = 6;
        let mut own = name_endings(name).filter(|ending| !self.shared_endings.contains(*ending));
        let shortest = own.next().unwrap_or(name);
        let ending =
            own.take_while(|ending| ending.chars().count() + SPARE <= ROOM).last().unwrap_or(shortest);
        if ending == name || name.chars().count() <= ROOM { name.into() } else { format!("…{ending}") }
    }

    /// `name`, with `…` for the commonest of its parts, as far as it takes to fit. The rarest always stay.
    fn rarest_parts(&self, name: &str) -> String {
        let mut parts: Vec<&str> = name.split('/').collect();
        let uses: Vec<usize> = parts.iter().map(|part| self.uses.get(*part).copied().unwrap_or(1)).collect();
        let ending = parts.last().is_some_and(|last| last.len() <= LONGEST_ENDING);
        let inner = &uses[..uses.len() - usize::from(ending)];
        let rarest = inner.iter().copied().min().unwrap_or(0);
        let mut common: Vec<usize> = (0..inner.len()).filter(|part| uses[*part] > rarest).collect();
        common.sort_by_key(|part| (uses[*part], parts[*part].len()));
        loop {
            let mut shown = parts.clone();
            shown.dedup_by(|a, b| *a == "…" && *b == "…");
            let label = shown.join("/");
            // Each try copies the name, so one with absurdly many parts is left whole.
            const MOST_PARTS: usize = 64;
            match common.pop() {
                Some(part) if label.chars().count() > ROOM && parts.len() <= MOST_PARTS => parts[part] = "…",
                _ => return label,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels<const N: usize>(names: [&str; N]) -> [String; N] {
        names.map(|name| ShortNames::among(names).of(name))
    }

    #[test]
    fn labels_keep_what_tells_names_apart() {
        let columns = [
            "dnn/input_from_feature_columns/user_id_embedding/embedding_weights",
            "dnn/input_from_feature_columns/user_id_embedding/embedding_weights/Adam",
            "dnn/input_from_feature_columns/item_id_embedding/embedding_weights",
            "dnn/logits/bias",
        ];
        assert_eq!(
            labels(columns),
            [
                "dnn/…/user_id_embedding/…",
                "dnn/…/user_id_embedding/…/Adam",
                "dnn/…/item_id_embedding/…",
                "dnn/logits/bias"
            ]
        );
        let slots = [
            "wide/kernel/.OPTIMIZER_SLOT/optimizer/m/.ATTRIBUTES/VARIABLE_VALUE",
            "deep/kernel/.OPTIMIZER_SLOT/optimizer/m/.ATTRIBUTES/VARIABLE_VALUE",
        ];
        assert_eq!(labels(slots), ["wide/kernel/…/optimizer/m", "deep/kernel/…/optimizer/m"]);
    }

    #[test]
    fn dotted_names_keep_an_ending_of_their_own() {
        let names = [
            "model/model.mc_ebc._embedding_module.embedding_bags.track_id_emb",
            "encoder.layer.0.attention.self.query.weight",
            "encoder.layer.1.attention.self.query.weight",
            "head.weight",
        ];
        let short = [
            "…track_id_emb",
            "…0.attention.self.query.weight",
            "…1.attention.self.query.weight",
            "head.weight",
        ];
        assert_eq!(labels(names), short);
    }
}
