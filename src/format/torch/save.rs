//! A `torch.save` file: any value, usually nested dicts, whose tensors are named by the keys that lead to them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::archive::{Archive, SavedTensor};
use super::pickle::{Content, Object, Pickle, Value};
use super::zip;
use crate::format::discover::foreign::StandIn;
use crate::format::saves::{Contents, data_files};
use crate::storage::File;
use crate::stored::{Cells, Reader};
use crate::table::Tensor;
use crate::{Result, bail, limits};

/// How a file from before torch 1.6 starts.
pub(in crate::format) const OLDER_MAGIC: &[u8] = b"\x80\x02\x8a\x0a";
/// The dicts in which a pickled module keeps its parts. A state dict leaves them out of its names.
const MODULE_PARTS: [&str; 3] = ["_modules", "_parameters", "_buffers"];

/// Whether a file that starts with `head` is one, of any age.
pub(in crate::format) fn is_one(head: &[u8]) -> bool {
    const PICKLE: &[u8] = b"/data.pkl";
    head.starts_with(OLDER_MAGIC)
        || head.starts_with(zip::MAGIC) && head.windows(PICKLE.len()).any(|bytes| bytes == PICKLE)
}

/// Lists what `file` holds, with `prefix` before each name.
pub(in crate::format) async fn open(reader: &Reader, file: &File, prefix: &str) -> Result<Contents> {
    let name = file.name();
    let head = reader.source.head(file, zip::MAGIC.len() as u64).await?;
    if head == OLDER_MAGIC {
        bail!(
            BadRequest,
            "{name} is in the format from before torch 1.6, which ckptscope does not read. Load it with torch, and save it again"
        );
    } else if head != zip::MAGIC {
        let found = StandIn::read(&*reader.source, file)
            .await
            .map_or("no zip archive, as torch.save writes".into(), |text| text.to_string());
        bail!(Damaged, "{name} is {found}");
    }
    read(reader, file, prefix).await.map_err(|reason| data_files::damaged(reason, name))
}

async fn read(reader: &Reader, file: &File, prefix: &str) -> Result<Contents> {
    let data = data_files::present(file, None);
    let archive = Archive::open(reader, &data, 0..file.size).await?;
    let mut walk = Walk::default();
    walk.visit(Pickle::parse(&archive.pickle(reader).await?)?.root(), &mut String::new())?;
    let metadata = walk.others.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)).collect();
    let mut contents = Contents { metadata, ..Contents::default() };
    let reader = reader.holding(Vec::from_iter(archive.headers()).iter()).await;
    // A storage that several tensors share goes by the first one's name.
    let mut storages: HashMap<&str, Arc<str>> = HashMap::new();
    for (name, saved) in &walk.tensors {
        let name: Arc<str> = format!("{prefix}{name}").into();
        let storage = storages.entry(&saved.storage).or_insert_with(|| name.clone());
        let cells = match archive.cells(&reader, saved, storage).await {
            Ok(cells) => cells,
            Err(reason) => Cells::unreadable(
                saved.dtype,
                saved.shape.iter().product(),
                contents.bad_entry(&name, file, reason)?,
            ),
        };
        contents.bundle.tensors.push(Tensor::whole(name, &saved.shape, cells));
    }
    contents.bundle.shards.push(data);
    Ok(contents)
}

#[derive(Default)]
struct Walk {
    tensors: Vec<(String, SavedTensor)>,
    /// The other values, as text.
    others: Vec<(String, String)>,
    /// How often each tensor's name has come up. Keys can have dots, so two paths can give the same.
    taken: HashMap<String, usize>,
    /// The values that lead to the current one.
    ancestors: HashSet<u32>,
}

impl Walk {
    fn visit(&mut self, value: Value<'_>, path: &mut String) -> Result<()> {
        value.charge(path.len())?;
        limits::check("bytes in a name", path.len() as u64, limits::NAME_BYTES)?;
        limits::check("levels in a pickle", self.ancestors.len() as u64, limits::PICKLE_DEPTH)?;
        limits::check("entries", (self.tensors.len() + self.others.len()) as u64, limits::INDEX_ENTRIES)?;
        if let Some(tensor) = SavedTensor::of(value).map_err(|reason| reason.within(&*path))? {
            let name = if path.is_empty() { "tensor" } else { path };
            let count = self.taken.entry(name.into()).or_default();
            *count += 1;
            self.tensors.push((if *count > 1 { format!("{name}~{count}") } else { name.into() }, tensor));
        } else if self.ancestors.insert(value.id) {
            let (tensors, others) = (self.tensors.len(), self.others.len());
            let content = value.content()?;
            let is_list = matches!(content, Content::Sequence(_));
            let is_dict = matches!(&content, Content::Dict(_))
                || matches!(&content, Content::Object(object) if object.class == "OrderedDict");
            let mut has_dicts = false;
            for (key, part) in parts(content)? {
                let len = path.len();
                path.extend([if len > 0 && !key.is_empty() { "." } else { "" }, &key]);
                has_dicts |= is_list && matches!(part.content()?, Content::Dict(_));
                self.visit(part, path)?;
                path.truncate(len);
            }
            // What holds no tensor is one value, unless it has keys to name its parts by.
            if self.tensors.len() == tensors && !is_dict && !has_dicts {
                self.others.truncate(others);
                self.others
                    .push((if path.is_empty() { "value".into() } else { path.clone() }, value.shown()?));
            }
            self.ancestors.remove(&value.id);
        }
        Ok(())
    }
}

/// The parts of a value that may hold tensors, each with what it adds to a name.
fn parts(content: Content<'_>) -> Result<Vec<(String, Value<'_>)>> {
    Ok(match content {
        Content::Sequence(items) => numbered(items)?,
        Content::Dict(entries) => keyed(entries)?,
        Content::Object(Object { class, arguments, state, entries, appended }) => {
            match (&*class, &arguments[..]) {
                ("_rebuild_parameter" | "_rebuild_parameter_with_state", [tensor, ..]) => {
                    vec![(String::new(), *tensor)]
                }
                // A state dict's own state is only the versions of its modules.
                ("OrderedDict", []) => keyed(entries)?,
                _ => {
                    let state = state.map(|state| (String::new(), state));
                    [numbered([arguments, appended].concat())?, keyed(entries)?, Vec::from_iter(state)]
                        .concat()
                }
            }
        }
        _ => Vec::new(),
    })
}

/// The `items` that have parts, by their positions.
fn numbered(items: Vec<Value<'_>>) -> Result<Vec<(String, Value<'_>)>> {
    let mut parts = Vec::new();
    for (position, item) in items.into_iter().enumerate() {
        if matches!(
            item.content()?,
            Content::Sequence(_) | Content::Dict(_) | Content::Object(_) | Content::Persistent(_)
        ) {
            parts.push((position.to_string(), item));
        }
    }
    Ok(parts)
}

fn keyed<'a>(entries: Vec<(Value<'a>, Value<'a>)>) -> Result<Vec<(String, Value<'a>)>> {
    let name = |key: Value<'_>| match key.content()? {
        Content::Text(key) if MODULE_PARTS.contains(&&*key) => Ok(String::new()),
        Content::Text(key) => Ok(key.into_owned()),
        _ => key.shown(),
    };
    entries.into_iter().map(|(key, value)| Ok((name(key)?, value))).collect()
}
