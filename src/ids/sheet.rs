//! Lines of ids, with the titles, headers and further columns that spreadsheets add.

use std::borrow::Cow;

use super::{Parsed, number};
use crate::{Result, bail, error, text};

/// A line's number from 1, and its text.
pub(super) type SheetLine<'a> = (usize, &'a str);

pub(super) fn lines<'a>(text: &'a str, delimiters: &[u8]) -> Vec<SheetLine<'a>> {
    let blank =
        |line: &str| line.bytes().all(|byte| byte.is_ascii_whitespace() || delimiters.contains(&byte));
    (1..).zip(text.lines()).filter(|(_, line)| !blank(line)).collect()
}

/// A line's fields, without the empty ones at its end.
pub(super) fn fields(line: &str, delimiter: u8) -> Vec<Cow<'_, str>> {
    let mut fields: Vec<Cow<'_, str>> = match line.contains('"') {
        true => {
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .delimiter(delimiter)
                .buffer_capacity(256)
                .from_reader(line.as_bytes());
            reader
                .records()
                .flatten()
                .flat_map(|record| record.iter().map(|field| field.to_owned().into()).collect::<Vec<_>>())
                .collect()
        }
        false => line.split(delimiter as char).map(Cow::from).collect(),
    };
    while fields.last().is_some_and(|field| field.trim().is_empty()) {
        fields.pop();
    }
    fields
}

/// The fields of a row. A field that goes on in the next line would have that line taken for a row.
fn row<'a>((number, line): &SheetLine<'a>, delimiter: u8) -> Result<Vec<Cow<'a, str>>> {
    let is_quoted = || line.split(delimiter as char).any(|field| field.starts_with('"'));
    if line.matches('"').count() % 2 == 1 && is_quoted() {
        bail!(
            BadRequest,
            "line {number}: a quoted field does not end on its line. Keep only the column of ids"
        );
    }
    Ok(fields(line, delimiter))
}

/// The field of each row in one `column`. A sheet may have many others, so those are not kept.
fn column_of<'a>(lines: &[SheetLine<'a>], delimiter: u8, column: usize) -> Result<Vec<Cow<'a, str>>> {
    lines.iter().map(|line| Ok(row(line, delimiter)?.into_iter().nth(column).unwrap_or_default())).collect()
}

/// Whether a heading ends in a word for ids: `user_id`, `userId`, `UID`, `keys`.
pub(super) fn names_ids(heading: &str) -> bool {
    /// What is run together with `id`. Other words end in it by chance, such as `paid` and `bid`.
    const STARTS: [&str; 14] = [
        "", "u", "i", "f", "uu", "gu", "user", "item", "feature", "movie", "product", "customer", "ad", "doc",
    ];
    let word = heading.trim().rsplit(['_', ' ', '-', '.', '/']).next().unwrap_or_default();
    let word = word.strip_suffix('s').unwrap_or(word);
    let is_camel =
        |ending: &str| word.strip_suffix(ending).is_some_and(|start| start.ends_with(char::is_lowercase));
    let lower = word.to_lowercase();
    let lower = lower.strip_suffix('s').unwrap_or(&lower);
    lower == "key"
        || ["Id", "ID", "Key"].into_iter().any(is_camel)
        || lower.strip_suffix("id").is_some_and(|start| STARTS.contains(&start))
}

/// The one column of `count` that holds the ids.
pub(super) fn choose(header: &[Cow<'_, str>], count: usize, asked: Option<&str>) -> Result<usize> {
    let names: Vec<&str> = header.iter().map(|name| name.trim()).collect();
    if let Some(asked) = asked {
        let numbered = || {
            asked.parse::<usize>().ok().filter(|number| (1..=count).contains(number)).map(|number| number - 1)
        };
        return text::position_of_name(&names, asked)
            .or_else(numbered)
            .ok_or_else(|| error!(NotFound, "there is no column {asked:?} among its {count}"));
    }
    let only = |test: &dyn Fn(&str) -> bool| {
        let mut fitting = (0..names.len()).filter(|column| test(names[*column]));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    // pandas writes its index first, under an empty heading.
    only(&names_ids).or_else(|| only(&|name| !name.is_empty()).filter(|_| names.len() == count)).ok_or_else(|| {
        let headings = if names.is_empty() { String::new() } else { format!(" ({})", text::examples(&names)) };
        error!(BadRequest,
            "there are {count} columns{headings}, and it is ambiguous which holds the ids. Keep only that one, or in the \
             command choose with --ids-column NAME, NUMBER or all"
        )
    })
}

pub(super) fn integers(
    text: &str,
    delimiters: &[u8],
    column: Option<&str>,
    parsed: &mut Parsed,
) -> Result<()> {
    let all = lines(text, b"\t;,\"");
    let has_id = |line: &str| {
        number::tokens(line).next().is_some_and(number::is_numeric)
            || line
                .split(['\t', ';', ','])
                .skip(1)
                .any(|field| number::parse(field.trim().trim_matches('"')).is_ok())
    };
    let start =
        all.iter().position(|(_, line)| has_id(line) || number::tokens(line).next().is_none()).unwrap_or(0);
    let (head, body) = all.split_at(start);
    for (number, line) in head {
        if holds_a_list(line) {
            bail!(
                BadRequest,
                "line {number} could be a heading, or hold ids: {line}. Leave only the ids in it, or leave it out"
            );
        }
        parsed.notes.push(format!("Line {number} is a heading, not an id: {line}"));
    }
    let several = all.len() > 1;
    let on_line = |number: usize| {
        move |reason: crate::Error| {
            if several { reason.within(format!("line {number}")) } else { reason }
        }
    };
    // Under a header, commas part columns even in pasted text.
    let delimiters = if head.is_empty() { delimiters } else { b"\t;," };
    let is_list = column == Some("all")
        || column.is_none() && body.first().is_some_and(|(_, line)| starts_a_list(line))
        || head.is_empty() && column.is_none() && (body.len() < 2 || text.contains(['[', '(', '{']));
    let parts_all = |delimiter: &u8| {
        body.iter().filter(|(_, line)| fields(line, *delimiter).len() > 1).count() * 2 > body.len()
    };
    let Some(delimiter) = delimiters.iter().copied().find(parts_all).filter(|_| !is_list) else {
        let is_grouped = |line: &str| [',', ' '].iter().any(|mark| number::is_grouped(line.trim(), *mark));
        let mut blanks = Vec::new();
        for (number, line) in body {
            if !is_list && body.len() > 1 && is_grouped(line) {
                return Err(on_line(*number)(number::thousands(line)));
            }
            let is_bracketed = is_list && (column.is_some() || text.contains(['[', '(', '{']));
            let missing = number::add_list(line, is_bracketed, parsed).map_err(on_line(*number))?;
            blanks.extend(std::iter::repeat_n(*number, missing));
            super::check_count(parsed.ids.len()).map_err(on_line(*number))?;
        }
        parsed.note_blanks(&blanks);
        return Ok(());
    };
    let mut is_filled = Vec::new();
    for line in body {
        let row = row(line, delimiter)?;
        is_filled.resize(is_filled.len().max(row.len()), false);
        is_filled
            .iter_mut()
            .zip(row)
            .for_each(|(is_filled, field)| *is_filled = *is_filled || !field.trim().is_empty());
    }
    let count = is_filled.len();
    // A title may stand above the header, and a row of units below it.
    let heads: Vec<_> = head.iter().map(|(_, line)| fields(line, delimiter)).collect();
    let wide = || heads.iter().filter(|head| head.len() >= count);
    let header =
        wide().rfind(|head| head.iter().any(|name| names_ids(name))).or(wide().next()).or(heads.last());
    let header = header.cloned().unwrap_or_default();
    let filled: Vec<usize> = (0..count).filter(|column| is_filled[*column]).collect();
    let chosen = match filled[..] {
        [only] if column.is_none() => only,
        _ if column.is_none() && !header.is_empty() && header.len() < count => choose(&[], count, None)?,
        _ => choose(&header, count, column)?,
    };
    parsed.notes.push(format!("The ids are taken from column {} of {count}.", chosen + 1));
    let ids = column_of(body, delimiter, chosen)?;
    add_column(body.iter().zip(&ids).map(|((number, _), id)| (*number, &**id)), parsed)
}

/// Adds the id in each of `fields`, which come with their lines' numbers.
pub(super) fn add_column<'a>(
    fields: impl Iterator<Item = (usize, &'a str)>,
    parsed: &mut Parsed,
) -> Result<()> {
    let mut blanks = Vec::new();
    for (number, field) in fields {
        let field = field.trim().trim_matches(['"', '\'']);
        if number::is_missing(field) {
            blanks.push(number);
        } else {
            parsed.ids.push(number::parse(field).map_err(|reason| reason.within(format!("line {number}")))?);
        }
    }
    parsed.note_blanks(&blanks);
    Ok(())
}

/// Whether a line opens a bracket before anything else that is not a wrapper.
fn starts_a_list(line: &str) -> bool {
    line.split_once(['[', '(', '{']).is_some_and(|(before, _)| number::tokens(before).next().is_none())
}

/// Whether words are followed by nothing but ids, as in `wanted [1,` or `ids: 1`. A title may well have a number.
fn holds_a_list(line: &str) -> bool {
    let after = line.rsplit_once(['[', '{', '=', ':']).map_or("", |(_, after)| after);
    let is_time = line
        .strip_suffix(after)
        .is_some_and(|before| before.trim_end_matches(':').ends_with(|c: char| c.is_ascii_digit()));
    let mut tokens = number::tokens(after).peekable();
    !is_time && tokens.peek().is_some() && tokens.all(|token| number::parse(token).is_ok())
}

/// Any text can be a key, so a line is taken as it is unless it is quoted, or a header says that there are columns.
pub(super) fn strings(
    text: &str,
    delimiters: &[u8],
    column: Option<&str>,
    parsed: &mut Parsed,
) -> Result<Vec<String>> {
    let all = lines(text, &[]);
    if all.last().is_some_and(|(_, line)| line.ends_with("dtype: object") || line.ends_with("dtype: str")) {
        bail!(
            BadRequest,
            "this is a column as pandas prints it, with row labels and shortened keys. Print .tolist() of it instead"
        );
    }
    let first = all.first().map_or("", |(_, line)| line);
    let headed = |delimiter: &u8| {
        let header = fields(first, *delimiter);
        all.len() > 1 && header.len() > 1 && (column.is_some() || header.iter().any(|name| names_ids(name)))
    };
    if let Some(delimiter) = delimiters.iter().copied().find(headed) {
        let header = fields(first, delimiter);
        let chosen = choose(&header, header.len(), column)?;
        parsed.notes.push(format!(
            "Line {} is a header. The keys are taken from column {}.",
            all[0].0,
            chosen + 1
        ));
        let keys = column_of(&all[1..], delimiter, chosen)?.into_iter().map(Cow::into_owned);
        let (blanks, keys): (Vec<_>, Vec<_>) = keys.zip(&all[1..]).partition(|(key, _)| key.is_empty());
        parsed.note_blanks(&blanks.iter().map(|(_, (number, _))| *number).collect::<Vec<_>>());
        return Ok(keys.into_iter().map(|(key, _)| key).collect());
    }
    let unquote = |line: &str| {
        line.strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .map_or(line.into(), |inner| inner.replace("\"\"", "\""))
    };
    let header = all.len() > 1 && column.is_some_and(|name| unquote(first).eq_ignore_ascii_case(name));
    if all.len() > 1 && !header && names_ids(&unquote(first)) {
        parsed.notes.push(format!(
            "Line {} looks like a header, but any text can be a key, so it is looked up too.",
            all[0].0
        ));
    }
    Ok(all.iter().skip(header.into()).map(|(_, line)| unquote(line)).collect())
}
