//! What a stem says of its table: `V[/part_N][/blockK][/slot][/int8_data]`.

use std::collections::HashSet;

use crate::format::tensorflow::family::optimizers::{optimizer_named, without_scopes};
use crate::format::tensorflow::names::digits;
use crate::limits;

/// The last segments that offline quantisation adds to a stem.
const QUANTISED: [&str; 3] = ["/int8_data", "/bf16_data", "/fp16_data"];

/// Which column of its table a stem is. The embedding sorts first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Member {
    pub slot: Option<String>,
    pub block: u32,
}

impl Member {
    pub fn label(&self) -> String {
        match (self.block, &self.slot) {
            (0, Some(slot)) => slot.clone(),
            (block, Some(slot)) => format!("block{block}/{slot}"),
            (block, None) => format!("block{block}"),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct StemPlace {
    pub table: String,
    pub part: Option<usize>,
    pub member: Member,
}

/// Where `stem` belongs, given all the `stems` of the checkpoint.
pub(super) fn place(stem: &str, stems: &HashSet<&str>) -> StemPlace {
    let exists = |stem: &str| {
        stems.contains(stem) || QUANTISED.iter().any(|end| stems.contains(&*format!("{stem}{end}")))
    };
    let stem = QUANTISED.iter().find_map(|end| stem.strip_suffix(end)).unwrap_or(stem);
    let numbered = |stem: &str| number_after(stem, "/part_").or(number_after(stem, "/block")).is_some();
    // A part's slots stay slots when the part itself is missing.
    let is_owner = |owner: &str| exists(owner) || numbered(owner) && has_sibling(owner, &exists);
    let slot = stem.rsplit_once('/').filter(|_| !numbered(stem)).and_then(|(named, slot)| {
        // Without such a sign, `model/user/embedding` would be a slot of `user`.
        let is_scoped = |scopes: &str, owner: &str| {
            owner.starts_with(scopes) || numbered(owner) || optimizer_named(slot).is_some()
        };
        let (_, owner) =
            without_scopes(named).find(|(scopes, owner)| is_scoped(scopes, owner) && is_owner(owner))?;
        Some((owner.to_owned(), slot.to_owned()))
    });
    let (owner, slot) = match slot.or_else(|| deepray_slot(stem, &exists)) {
        Some((owner, slot)) => (owner, Some(slot)),
        None => (stem.to_owned(), None),
    };
    let blocks = number_after(&owner, "/block").filter(|(variable, _)| exists(&format!("{variable}/block0")));
    let (owner, block) = blocks.unwrap_or((&owner, 0));
    let (table, part) =
        number_after(owner, "/part_").map_or((owner, None), |(table, part)| (table, Some(part as usize)));
    StemPlace { table: table.into(), part, member: Member { slot, block } }
}

/// The name under which DeepRec's restore looks for the first part of `stem`, whose own part is `part`. It takes
/// the first `part_` in a name for the start of the part's number, even inside a word.
pub(super) fn first_part_sought(stem: &str, part: usize) -> Option<String> {
    let (before, rest) = stem.split_once("part_")?;
    Some(format!("{before}part_0{}", rest.get(part.to_string().len()..).unwrap_or_default()))
}

/// Whether one of the table's first parts exists, or a neighbour of `part`.
fn has_sibling(part: &str, exists: &dyn Fn(&str) -> bool) -> bool {
    const FIRST_PARTS: u32 = 64;
    number_after(part, "/part_").is_some_and(|(table, number)| {
        let mut others = (0..number.min(FIRST_PARTS)).chain(number.saturating_sub(1)..=number + 1);
        others.any(|other| exists(&format!("{table}/part_{other}")))
    })
}

/// Splits off a last segment of `word` and a number.
fn number_after<'a>(stem: &'a str, word: &str) -> Option<(&'a str, u32)> {
    let (rest, number) = stem.rsplit_once(word)?;
    Some((rest, digits(number).filter(|number| u64::from(*number) < limits::SLICES)?))
}

/// deepray names the slots of `T:0` as `<optimizer>/T/<slot>:0`.
fn deepray_slot(stem: &str, exists: &dyn Fn(&str) -> bool) -> Option<(String, String)> {
    let (mut rest, slot) = stem.strip_suffix(":0")?.rsplit_once('/')?;
    loop {
        rest = rest.split_once('/')?.1;
        let owner = format!("{rest}:0");
        if exists(&owner) {
            return Some((owner, slot.into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stems_find_their_table() {
        let stems = HashSet::from([
            "v/part_10",
            "v/part_10/Adam_1",
            "depart_1",
            "d/block0",
            "d/block1",
            "d/block1/Ftrl",
            "q/part_0/int8_data",
            "dnn/e",
        ]);
        let place = |stem| {
            let StemPlace { table, part, member } = place(stem, &stems);
            format!("{table} {part:?} {}", member.label())
        };
        assert_eq!(place("v/part_10/Adam_1"), "v Some(10) Adam_1");
        assert_eq!(place("v/part_3/Adam_1"), "v/part_3/Adam_1 None block0");
        assert_eq!(place("v/part_9/Adam_1"), "v Some(9) Adam_1");
        assert_eq!(place("opt/v/part_10/Mine"), "v Some(10) Mine");
        assert_eq!(place("dnn/dnn/e/Mine"), "dnn/e None Mine");
        assert_eq!(place("train/dnn/e/Adam_1"), "dnn/e None Adam_1");
        assert_eq!(place("other/dnn/e/weights"), "other/dnn/e/weights None block0");
        assert_eq!(place("depart_1"), "depart_1 None block0");
        assert_eq!(place("d/block1/Ftrl"), "d None block1/Ftrl");
        assert_eq!(place("q/part_0/int8_data"), "q Some(0) block0");
    }
}
