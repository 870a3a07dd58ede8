//! The Embedding Projector's config, which is a protobuf message in text form.

use crate::format::tensorflow::state::unescape;

pub(crate) const CONFIG: &str = "projector_config.pbtxt";

/// For each block `embeddings { … }`, its tensor and the last part of the path of its metadata. The rest of that
/// path is the writer's.
pub(super) fn embeddings(config: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut tensor = None;
    let mut metadata = None;
    let mut depth = 0;
    let mut rest = config;
    while let Some(start) = rest.find(['"', '\'', '#', '{', '}']) {
        let field = rest[..start].trim_end().trim_end_matches(':').trim_end();
        let mark = &rest[start..=start];
        rest = &rest[start + 1..];
        match mark {
            "{" => depth += 1,
            "}" => depth -= 1,
            "#" => rest = rest.split_once('\n').map_or("", |(_, after)| after),
            quote => {
                let Some((text, after)) = rest.split_once(quote) else { break };
                rest = after;
                if field.ends_with("tensor_name") {
                    tensor = Some(unescape(text).trim_end_matches(":0").to_owned());
                } else if field.ends_with("metadata_path") {
                    metadata = text.replace(r"\\", "/").rsplit('/').next().map(unescape);
                }
            }
        }
        if depth == 0 {
            found.extend(tensor.take().zip(metadata.take()));
        }
    }
    found
}

#[cfg(test)]
#[test]
fn blocks_are_read_whatever_their_order_and_paths() {
    let config = r#"model_checkpoint_path: "a" # embeddings {
        embeddings { tensor_name: "unlabelled" }
        embeddings { metadata_path: "C:\\logs\\words.tsv" sprite { image_path: "s.png" } tensor_name: 'words:0' }
        embeddings: { tensor_name: "songs" metadata_path: "/logs/songs.tsv" }"#;
    let pair = |tensor: &str, file: &str| (tensor.to_owned(), file.to_owned());
    assert_eq!(embeddings(config), [pair("words", "words.tsv"), pair("songs", "songs.tsv")]);
}
