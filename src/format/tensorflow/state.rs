//! The text file called `checkpoint`, which names the newest save.

use crate::Result;
use crate::storage::{File, Source, spell_name};

/// The entry that matters is the first line.
const HEAD_BYTES: u64 = 16 << 10;
/// Room for tens of thousands of steps.
const WHOLE_BYTES: u64 = 4 << 20;

/// The base name of the prefix that a state file calls the newest. Its folder is often another machine's.
pub(crate) async fn newest(source: &dyn Source, file: &File) -> Result<Option<String>> {
    Ok(parse(&String::from_utf8_lossy(&source.head(file, HEAD_BYTES).await?)))
}

/// The base names of all the prefixes that a state file lists, from the newest to the oldest.
pub(crate) async fn all(source: &dyn Source, file: &File) -> Result<Vec<String>> {
    let bytes = source.head(file, WHOLE_BYTES).await?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(parse(&text).into_iter().chain(base_names(&text, "all_model_checkpoint_paths").rev()).collect())
}

fn parse(text: &str) -> Option<String> {
    base_names(text, "model_checkpoint_path").next()
}

fn base_names(text: &str, wanted: &str) -> impl DoubleEndedIterator<Item = String> {
    let fields = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once(':'));
    fields.filter(move |(field, _)| field.trim() == wanted).filter_map(|(_, value)| base_name(value))
}

fn base_name(value: &str) -> Option<String> {
    let path = unescape(value.trim().strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?);
    path.rsplit(['/', '\\']).next().map(String::from)
}

/// Undoes the C escapes that paths have: octal bytes, quotes and backslashes.
pub(crate) fn unescape(text: &str) -> String {
    let mut rest = text.as_bytes();
    let mut bytes = Vec::new();
    loop {
        let (byte, taken) = match rest {
            [] => return spell_name(&bytes),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 3) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', byte @ (b'\\' | b'"' | b'\''), ..] => (*byte, 2),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[taken..];
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn foreign_paths_give_their_base_name() {
        assert_eq!(parse(r#"model_checkpoint_path: "C:\\runs\\model-7""#).unwrap(), "model-7");
        assert_eq!(parse("model_checkpoint_path: \"/a/\\346\\250\\241-1\"\r\n").unwrap(), "模-1");
        assert_eq!(parse("all_model_checkpoint_paths: \"a\""), None);
    }
}
