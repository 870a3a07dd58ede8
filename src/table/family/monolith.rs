//! ByteDance's Monolith keeps its tables outside the bundle, in a format of its own. They are only named.

use std::collections::BTreeSet;

use super::{Evidence, Found};
use crate::discover::names;
use crate::problem::Problem;
use crate::source::split_path;
use crate::text;

pub(super) fn recognise(evidence: &Evidence<'_>, found: &mut Found) {
    let prefix = &evidence.candidate.prefix;
    let assets = evidence
        .candidate
        .saved_model()
        .map_or(format!("{prefix}.assets/"), |model| format!("{model}assets/"));
    let files =
        evidence.folder.starting_with(&assets).iter().filter(|file| file.name().starts_with("Monolith"));
    let tables: BTreeSet<&str> =
        files.filter_map(|file| Some(split_path(names::shard_suffix(&file.path)?.0).1)).collect();
    if !tables.is_empty() {
        let count = text::counted(tables.len() as u64, "Monolith hash table");
        let message = format!("{count} present but unsupported: {}", text::join(tables));
        let advice = "ckptscope neither shows nor checks them. Read them with Monolith's own tools.";
        found.problems.push(Problem::info("unsupported-tables", message, advice));
    }
}
