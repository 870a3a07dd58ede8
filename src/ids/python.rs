//! What Python prints and people copy from it: prompts, assignments, and lists of strings.

use std::borrow::Cow;

use crate::{Result, bail};

const OPENERS: [char; 3] = ['[', '(', '{'];

/// `text` without the prompts and names that stand before a list, such as `Out[3]:` and `ids =`.
pub(super) fn without_labels(text: &str) -> Cow<'_, str> {
    let lines = text.lines().map(|line| without_name(without_prompt(line)));
    if lines.clone().zip(text.lines()).all(|(kept, line)| kept.len() == line.len()) {
        return text.into();
    }
    lines.collect::<Vec<_>>().join("\n").into()
}

fn without_prompt(line: &str) -> &str {
    let start = line.trim_start();
    let numbered = ["Out[", "Out [", "In[", "In [", "["].iter().find_map(|prompt| {
        let (number, rest) = start.strip_prefix(prompt)?.split_once("]:")?;
        number.bytes().all(|byte| byte.is_ascii_digit()).then_some(rest)
    });
    numbered.or(start.strip_prefix(">>>")).or(start.strip_prefix("...:")).unwrap_or(line)
}

/// Drops words that end in `=` or `:` before an opening bracket, as in an assignment, a JSON member or a log's line.
fn without_name(line: &str) -> &str {
    let Some(opener) = line.rfind(['=', ':']).and_then(|_| first_opener(line)) else { return line };
    let Some(sign) = line[..opener].rfind(['=', ':']) else { return line };
    let (name, value) = line.split_at(sign + 1);
    let is_name = name.trim_start_matches(['{', '"', '\'', ' ']).starts_with(char::is_alphabetic)
        && !["shape=", "numpy=", "dtype="].iter().any(|keyword| name.ends_with(keyword));
    let only_calls = line[sign + 1..opener].trim().chars().all(|c| c.is_alphanumeric() || "._".contains(c));
    if is_name && only_calls { value } else { line }
}

/// Where the first bracket is, leaving out the brace around a JSON object.
fn first_opener(line: &str) -> Option<usize> {
    let skipped = line.len() - line.trim_start().strip_prefix("{\"").unwrap_or(line).len();
    Some(skipped + line[skipped..].find(OPENERS)?)
}

/// The strings in `text`, if it is a list, an array or a tensor of them as Python or JSON prints one.
pub(super) fn strings(text: &str) -> Result<Option<Vec<Vec<u8>>>> {
    if let Ok(list) = serde_json::from_str::<Vec<String>>(text) {
        return Ok(Some(list.into_iter().map(String::into_bytes).collect()));
    }
    let mut rest = text.trim();
    let mut strings = Vec::new();
    let mut is_printed = rest.starts_with("b'") || rest.starts_with("b\"");
    let mut is_shortened = false;
    while let Some(first) = rest.chars().next() {
        if let Some((string, after)) = literal(rest) {
            strings.push(string);
            rest = after;
        } else if first.is_whitespace() || ",])}>".contains(first) || OPENERS.contains(&first) {
            is_printed |= OPENERS.contains(&first);
            rest = &rest[first.len_utf8()..];
        } else if let Some(after) = rest.strip_prefix("...") {
            is_shortened = true;
            rest = after;
        } else if let Some(after) = after_wrapper(rest) {
            rest = after;
        } else {
            return Ok(None);
        }
    }
    if is_printed && is_shortened && !strings.is_empty() {
        bail!(BadRequest, "expected a string, found \"...\". The list was shortened when it was printed");
    }
    Ok(Some(strings).filter(|strings| is_printed && !strings.is_empty()))
}

/// What follows the word that starts `text`, if that is one which Python prints around values.
fn after_wrapper(text: &str) -> Option<&str> {
    if let Some(rest) = text.strip_prefix("shape=(") {
        return Some(rest.split_once(')')?.1);
    } else if text.starts_with("dtype=") {
        return Some(text.trim_start_matches(|c| !matches!(c, ',' | ')')));
    }
    let end = text.find(|c: char| c.is_whitespace() || OPENERS.contains(&c))?;
    super::number::WRAPPERS.contains(&&text[..end]).then(|| &text[end..])
}

/// The string or bytes literal that starts `text`, and what follows it.
fn literal(text: &str) -> Option<(Vec<u8>, &str)> {
    let is_bytes = text.starts_with('b');
    let mut chars = text[usize::from(is_bytes || text.starts_with('u'))..].chars();
    let quote = chars.next().filter(|quote| matches!(quote, '\'' | '"'))?;
    let mut bytes = Vec::new();
    loop {
        let c = match chars.next()? {
            '\n' => return None,
            c if c == quote => return Some((bytes, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' if is_bytes => {
                    bytes.push(hex(&mut chars, 2)? as u8);
                    continue;
                }
                'x' => char::from_u32(hex(&mut chars, 2)?)?,
                'u' => char::from_u32(hex(&mut chars, 4)?)?,
                'U' => char::from_u32(hex(&mut chars, 8)?)?,
                c @ ('\\' | '\'' | '"') => c,
                _ => return None,
            },
            c => c,
        };
        bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
    }
}

fn hex(chars: &mut std::str::Chars<'_>, digits: usize) -> Option<u32> {
    u32::from_str_radix(&chars.take(digits).collect::<String>(), 16).ok()
}
