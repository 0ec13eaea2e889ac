//! The pages of the manual, whose commands are run as they are printed.

use std::fs;

use crate::tests_folder;

/// A fenced block.
pub struct Block {
    /// What the comment on the line above it says, if there is one.
    pub label: Option<String>,
    /// The word after its fence.
    pub language: String,
    /// What is inside.
    pub text: String,
}

/// The text of a file, by its path in the repository.
pub fn read(path: &str) -> String {
    fs::read_to_string(tests_folder().join("..").join(path)).expect(path)
}

/// The blocks of a page, in order.
pub fn blocks(path: &str) -> Vec<Block> {
    let page = read(path);
    let parts: Vec<_> = page.split("```").collect();
    let block = |[before, inside]: &[&str; 2]| {
        let comment = before.strip_suffix(" -->\n").and_then(|it| it.rsplit_once("<!-- "));
        let (language, text) = inside.split_once('\n').expect("a fence ends its line");
        let label = comment.map(|(_, label)| label.to_owned());
        Block { label, language: language.to_owned(), text: text.to_owned() }
    };
    parts.as_chunks().0.iter().map(block).collect()
}

/// The blocks of a page that have this label, as one script.
pub fn script(path: &str, label: &str) -> String {
    let labelled = blocks(path).into_iter().filter(|it| it.label.as_deref() == Some(label));
    let script: String = labelled.map(|block| block.text).collect();
    assert!(!script.is_empty(), "{path} has no block labelled {label:?}");
    script
}

/// Panics unless `printed` has the lines of `shown` in order. In those, `…` stands for anything.
#[track_caller]
pub fn assert_shows(printed: &str, shown: &str) {
    let mut rest = printed;
    for piece in shown.lines().flat_map(|line| line.split('…')) {
        let Some((_, after)) = rest.split_once(piece) else { panic!("no {piece:?} in\n{printed}") };
        rest = after;
    }
}
