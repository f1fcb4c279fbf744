//! From an editor's content blocks to one message with files.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use url::Url;

use crate::domain::text;
use crate::model::json_rpc::{Fault, INVALID_PARAMS};

const MOST_FILES: usize = 20;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(super) enum Block {
    Text { text: String },
    Image { data: String, mime_type: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a resource needs `uri`, and `text` or `blob`")]
pub(super) enum Resource {
    Text { uri: String, text: String },
    Blob { uri: String, blob: String },
}

#[derive(Default)]
pub(super) struct Prompt {
    pub(super) text: String,
    /// Names and contents.
    pub(super) files: Vec<(String, Vec<u8>)>,
}

/// A resource is named where it stands in the sentence, and its text follows the message.
pub(super) fn read(blocks: Vec<Block>) -> Result<Prompt, Fault> {
    let (mut prompt, mut contents) = (Prompt::default(), String::new());
    for block in blocks {
        match block {
            Block::Text { text } => prompt.write(&text),
            Block::Image { data, mime_type } => prompt.attach(&mime_type.replace('/', "."), &data)?,
            Block::ResourceLink { uri } => prompt.write(&mention(&uri)),
            Block::Resource { resource: Resource::Text { uri, text } } => {
                let (name, plain) =
                    (mention(&uri), text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
                prompt.write(&name);
                contents += &format!("\n\n{name}, as the editor has it:\n{}", text::code_block(&plain));
            }
            Block::Resource { resource: Resource::Blob { uri, blob } } => {
                prompt.write(&mention(&uri));
                prompt.attach(uri.rsplit('/').next().unwrap_or_default(), &blob)?;
            }
        }
    }
    prompt.text += &contents;
    Ok(prompt)
}

impl Prompt {
    fn write(&mut self, words: &str) {
        if self.text.ends_with(|last: char| !last.is_whitespace()) && !words.starts_with(char::is_whitespace)
        {
            self.text.push(' ');
        }
        self.text += words;
    }

    fn attach(&mut self, name: &str, data: &str) -> Result<(), Fault> {
        if self.files.len() >= MOST_FILES {
            return Err(Fault::new(
                INVALID_PARAMS,
                format!("a prompt may have {MOST_FILES} images and files"),
            ));
        }
        let garbled =
            |error| Fault::new(INVALID_PARAMS, format!("an image or a blob is not Base64: {error}"));
        self.files.push((name.to_owned(), BASE64_STANDARD.decode(data).map_err(garbled)?));
        Ok(())
    }
}

/// A file's address becomes a path that tools take. Its fragment names the selected lines.
fn mention(uri: &str) -> String {
    let file = Url::parse(uri).ok().filter(|url| url.scheme() == "file").and_then(|url| {
        let lines = url.fragment().map(|lines| format!(" ({lines})")).unwrap_or_default();
        Some(format!("`{}`{lines}", url.to_file_path().ok()?.display()))
    });
    file.unwrap_or_else(|| format!("<{uri}>"))
}
