//! Long names made short. Real ones differ in the middle (`dnn/input_layer/user_id/embedding_weights`), so cutting
//! either end makes them look alike. A label leaves out the parts that most other names have too.

use std::collections::HashMap;

use crate::format::short_name;

/// Characters that fit in the sidebar.
const ROOM: usize = 30;
/// A last part up to this long, such as `kernel` or `Adam_1`, is always kept.
const LONGEST_ENDING: usize = 16;

/// What parts `name`: slashes in TensorFlow, and dots in PyTorch.
fn separator(name: &str) -> &'static str {
    if name.matches('.').count() > name.matches('/').count() { "." } else { "/" }
}

/// How many of the long names have each part.
#[derive(serde::Serialize)]
pub struct ShortNames(HashMap<String, usize>);

impl ShortNames {
    pub fn among<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut uses: HashMap<&str, usize> = HashMap::new();
        let long = names.into_iter().map(short_name).filter(|name| name.chars().count() > ROOM);
        for part in long.flat_map(|name| name.split(separator(name))) {
            *uses.entry(part).or_default() += 1;
        }
        Self(uses.into_iter().filter(|(_, uses)| *uses > 1).map(|(part, uses)| (part.into(), uses)).collect())
    }

    /// `name`, with `…` for the commonest of its parts, as far as it takes to fit. The rarest always stay.
    pub fn of(&self, name: &str) -> String {
        let name = short_name(name);
        let mut parts: Vec<&str> = name.split(separator(name)).collect();
        let uses: Vec<usize> = parts.iter().map(|part| self.0.get(*part).copied().unwrap_or(1)).collect();
        let ending = parts.last().is_some_and(|last| last.len() <= LONGEST_ENDING);
        let inner = &uses[..uses.len() - usize::from(ending)];
        let rarest = inner.iter().copied().min().unwrap_or(0);
        let mut common: Vec<usize> = (0..inner.len()).filter(|part| uses[*part] > rarest).collect();
        common.sort_by_key(|part| (uses[*part], parts[*part].len()));
        loop {
            let mut shown = parts.clone();
            shown.dedup_by(|a, b| *a == "…" && *b == "…");
            let label = shown.join(separator(name));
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
}
